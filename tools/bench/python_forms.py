"""Times warm calls through each way in which Python can pass arguments, beside NumPy running the same function.

Usage: python tools/bench/python_forms.py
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


def least_us(call: Callable[[], object], count: int) -> float:
    call()
    return min(timeit.repeat(call, number=count, repeat=200)) / count * 1e6


def main() -> None:
    print("| form | shape | tensorc, µs | NumPy, µs |\n|---|---|--:|--:|")
    for size, count in ((4, 200), (1024, 2)):
        for name, body, arguments, options in forms(size):
            times = [least_us(partial(each, *arguments), count) for each in (tensorc.jit(body, **options), body)]
            print(f"| {name} | f32[{size},{size}] | {times[0]:.1f} | {times[1]:.1f} |")


if __name__ == "__main__":
    main()
