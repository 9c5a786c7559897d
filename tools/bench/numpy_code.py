"""Times functions that were written for NumPy, under `jit` and as they are.

Usage: python tools/bench/numpy_code.py
"""

import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import tensorc

Array = Any
Form = tuple[str, Callable[..., Any], tuple[Any, ...], dict[str, Any]]
"""A name, a function of NumPy's arrays, its arguments, and the options of `jit`."""


def forms(size: int) -> Iterator[Form]:
    x, scale, shift = np.random.default_rng(0).normal(size=(3, size, size)).astype(np.float32)

    def update(x: Array, step: Array) -> None:
        x -= 1e-6 * step

    yield "three arrays", lambda x, a, b: x * a + b, (x, scale, shift), {}
    yield "a dict of parameters", lambda p, x: x * p["a"] + p["b"], ({"a": scale, "b": shift}, x), {}
    yield "a dict of results", lambda x, a: {"sum": x + a, "product": x * a}, (x, scale), {}
    yield "two captured arrays", lambda x: x * scale + shift, (x,), {}
    yield "an axis as an argument", lambda x, axis: (x * x).sum(axis), (x, 1), {}
    yield "a static axis", lambda x, axis: (x * x).sum(axis), (x, 1), {"static_argnames": "axis"}
    yield "a string as an argument", lambda x, kind: x * x if kind == "square" else x, (x, "square"), {}
    yield "a write to an argument", update, (x.copy(), shift), {}


def gravity(places: Array, masses: Array) -> Array:
    x, y, z = (places[:, n : n + 1].T - places[:, n : n + 1] for n in range(3))
    pull = x**2 + y**2 + z**2
    pull[pull > 0] = pull[pull > 0] ** -1.5
    return np.hstack([(each * pull) @ masses for each in (x, y, z)])


def k_means(points: Array, centers: Array) -> Array:
    labels = ((points[:, None] - centers) ** 2).sum(-1).argmin(1)
    return np.array([points[labels == n].mean(0) for n in range(len(centers))])


def nearest(points: Array, queries: Array) -> Array:
    return np.argsort(np.linalg.norm(queries[:, None] - points, axis=2), 1)[:, :5]


def jacobi(a: Array) -> Array:
    a = a.copy()
    for _ in range(20):
        a[1:-1, 1:-1] = 0.25 * (a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
    return a


def cross_entropy(logits: Array, labels: Array) -> Array:
    p = np.exp(logits - logits.max(1, keepdims=True))
    p /= p.sum(1, keepdims=True)
    p[np.arange(len(labels)), labels] -= 1
    return p


def overlaps(a: Array, b: Array) -> Array:
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    return np.clip(sides, 0, None).prod(2)


def drawdown(returns: Array) -> Array:
    wealth = np.cumprod(1 + 1e-3 * returns)
    return (1 - wealth / np.maximum.accumulate(wealth)).max()


def programs() -> Iterator[Form]:
    random = np.random.default_rng(0)
    normal = random.standard_normal
    yield "gravity of 1,000 bodies", gravity, (normal((1000, 3)), normal((1000, 1))), {}
    yield "a step of k-means, 20,000 x 16", k_means, (normal((20000, 16)), normal((8, 16))), {}
    yield "5 nearest of 3,000 points", nearest, (normal((3000, 16)), normal((200, 16))), {}
    yield "20 sweeps of Jacobi, 700 x 700", jacobi, (normal((700, 700)),), {}
    yield "gradient of cross-entropy", cross_entropy, (normal((2000, 1000)), random.integers(1000, size=2000)), {}
    yield "overlaps of 1,000 boxes", overlaps, tuple(normal((2, 1000, 4))), {}
    yield "drawdown of a million returns", drawdown, (normal(10**6),), {}
    yield "median of a million", lambda x: np.median(x), (normal(10**6),), {}
    yield "argsort of a million", lambda x: np.argsort(x), (normal(10**6),), {}
    yield "sort of a million", lambda x: np.sort(x), (normal(10**6),), {}
    yield "sort of 10,000 rows of 100", lambda x: np.sort(x), (normal((10**4, 100)),), {}


def least_us(call: Callable[[], object], count: int, batches: int) -> float:
    call()
    return min(timeit.repeat(call, number=count, repeat=batches)) / count * 1e6


def main() -> None:
    tables = [("f32[4,4]", forms(4), 200, 200), ("f32[1024,1024]", forms(1024), 2, 200), ("f64", programs(), 1, 20)]
    for title, rows, count, batches in tables:
        print(f"\n| {title} | tensorc, µs | NumPy, µs |\n|---|--:|--:|")
        for name, body, arguments, options in rows:
            calls = [partial(each, *arguments) for each in (tensorc.jit(body, **options), body)]
            ours, theirs = (least_us(call, count, batches) for call in calls)
            print(f"| {name} | {ours:.1f} | {theirs:.1f} |")


if __name__ == "__main__":
    main()
