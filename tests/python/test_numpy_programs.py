"""Whole NumPy functions, unchanged: assignment, views, Python's habits, and numbers that steer."""

import dataclasses
import functools
import math
import types

import numpy as np
import pytest
import tensorc
from numpy import zeros
from numpy_support import assert_as_in_numpy, assert_like
from places import Jax
from tensorc import codegen

RANDOM = np.random.default_rng(1)
A, X = RANDOM.normal(size=(4, 5)), RANDOM.normal(size=5)
PLACES = np.array([3, 0, 3, -2])
WRITES = """
y[1] = 2; y[-1, 1:4] = x[:3]; y[::2, ::-2] = a[:2, :3]; y[..., None, 0] = 7; y[2:2] = 1; y[:] = x; y[0] = a[:1]
np.put(y, i, [1, 2]); np.putmask(y, a > 0, x)
y[1, 1] += 1; y[1:] -= y[:-1]; y[:, 1::3] *= a[:, :2]; y /= 2; y **= 2; y @= np.eye(5)[::-1]; y[0], y[1] = y[1], y[0]
y[i] = a; y[i] += 1; y[i, i] = x[:4]; y[1:3, i] = 5; y[i[:, None], i] = a[:, :4]; y[i, 0] = i; y[[0, 1]] = y[[1, 0]]
y[i[0]] = x
y[i[:0]] = 1; y[i, None, 1:3] = a[:, None, :2]; y[None, i, ..., i] = x[:4, None]; y[np.arange(4), a.argmax(1)] = 0
y[y < 0] = 0; y[a > 0] *= 2; y[a > 0] = np.log(a[a > 0]); y[a[:, 0] > 0] = x; y[:, x > 0] = a[:, :1]; y[1, x > 0] = 3
y[..., x > 0] = 1; y[a[:, 0] > 0] += x; y[a > 0] = a[a > 0].mean(); y[np.eye(4, 5, dtype=bool)] = x[:4]
y[np.tril_indices(4)] = 0
y.T[0] = 1; y[1][2:] = 3; y.reshape(-1)[::3] = 0; y.T.reshape(-1)[::3] = 0; y.ravel()[7] = 1; y.flatten()[7] = 1
y[i][0] = 1
y[:, :4].reshape(4, 2, 2)[:, 0] = 9; y[:, :4].reshape(-1)[:3] = 9; y[1:].reshape(-1)[:3] = 9; np.flip(y, 1)[:, 0] = 2
np.split(y, 2)[1][0] = 4; np.asarray(y)[0] = 1; np.array(y)[0] = 1; y.astype(float)[0] = 1
np.moveaxis(y[None], 0, 2)[1] = 6
y.fill(3); y.sort(); np.fill_diagonal(y, [1, 2]); np.copyto(y, x, where=a > 0); np.put_along_axis(y, i[:, None], -1, 1)
np.exp(a, out=y); np.add(a, 1, y, where=a > 0); np.sum(a, 0, out=y[2]); np.matmul(a, x, out=y[:, 0])
np.clip(y, 0, 1, out=y)
np.add.at(y, i, x); np.subtract.at(y, (i, i), 1); np.add.at(y, (slice(None), i), 2)
"""


@pytest.mark.parametrize("statement", WRITES.strip().replace("\n", "; ").split("; "))
def test_assignment(statement):
    text = f"def body(a, x, i):\n y = a * 2\n row, old = y[1], y[1, 1]\n {statement}\n return y, row, old"
    exec(text, names := {"np": np})
    assert_as_in_numpy(names["body"], A, X, PLACES)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("y[4] = 1", "4 is out of range"),
        ("y[i + 1] = 1", "must be from -4 to 3"),
        ("y[0] = a", "do not broadcast to their place"),
        ("y[a > 0] = x", "np.where"),
        ("y[0] = 1j", "cannot hold"),
        ("i[:2] += 0.5", "cannot hold"),
        ("y.diagonal()[0] = 1", "read-only"),
        ("np.broadcast_to(x, (2, 5))[0] = 1", "read-only"),
    ],
)
def test_wrong_assignment(statement, message):
    exec(f"def body(a, x, i):\n y = a * 2\n {statement}\n return y", names := {"np": np})
    with pytest.raises(tensorc.Error, match=message):
        tensorc.jit(names["body"])(A, X, PLACES.copy())


def jacobi(u, steps):
    u = np.asarray(u, dtype=float)
    new = np.zeros(u.shape)
    for _ in range(steps):
        new[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u, new = new, u.copy()
    return u


def gram_schmidt(a):
    q = zeros(a.shape)
    for n, row in enumerate(a):
        rest = row - q[:n].T @ (q[:n] @ row)
        q[n] = rest / np.linalg.norm(rest)
    return q


def forces(position, softening=0.1):
    gap = position[:, None] - position
    weight = (np.sum(gap**2, -1) + softening) ** -1.5
    weight[np.diag_indices_from(weight)] = 0
    total = np.zeros(position.shape[1])
    total += np.einsum("ijk,ij->k", gap, weight)
    return -(gap * weight[..., None]).sum(1), total


def attention(q, causal=True, scale=None):
    n, width = q.shape
    scores = q @ q.T / (scale or math.sqrt(width))
    if causal:
        scores = np.where(np.tril(np.ones((n, n), dtype=bool)), scores, -np.inf)
    scores -= scores.max(-1, keepdims=True)
    weights = np.exp(scores)
    weights /= weights.sum(-1, keepdims=True)
    return weights @ q


def rotation(angle):
    c, s = np.cos(angle), np.sin(angle)
    return np.array([[c, -s], [s, c]]) @ np.array([1.0, 2.0])


def one_hot(labels, count):
    return np.eye(count)[labels], [labels[n] * n for n in np.arange(3) if n > 0]


def rows_in_turn(x):
    mask, results = np.random.default_rng(3).random(5), []
    for n in range(3):
        mask[n] = 0
        results.append(x @ mask)
    return results


def choice(x, how, dtype=np.float64, then=np.tanh):
    return then({"sum": np.sum, "max": np.max}[how](x, 0)).astype(dtype)


@pytest.mark.parametrize(
    ("body", "arguments"),
    [
        (jacobi, (A, 1)),
        (jacobi, (A, 4)),
        (gram_schmidt, (A,)),
        (forces, (A,)),
        (attention, (A,)),
        (attention, (A, False, 2.0)),
        (rotation, (0.3,)),
        (rotation, (X[0],)),
        (one_hot, (PLACES, 4)),
        (rows_in_turn, (X,)),
        (choice, (A, "max", np.dtype("f4"), np.exp)),
        (lambda p, x: {"y": np.maximum(x @ p["w"].T + p["b"], 0)}, ({"w": A, "b": X[:4]}, X)),
        (lambda x, shape, axis: x.reshape(shape).sum(axis), (A, (2, -1), np.int64(1))),
        (lambda x: (np.arange(3), A, 1.5), (X,)),
    ],
)
def test_program(body, arguments):
    assert_as_in_numpy(body, *arguments)


def test_what_numpy_makes_has_structure():
    made = tensorc.jit(lambda a: np.tril(np.ones((64, 64))) @ (a + np.eye(64)))
    assert "lower" in made.explain(np.ones((64, 64)))
    assert "constant" not in made.source(np.ones((64, 64)), stage="ir")


def test_only_the_numbers_that_steer_are_compiled_in():
    traces = []

    def body(x, axis, scale, centered):
        traces.append(axis)
        return scale * (x - x.mean(axis, keepdims=True) if centered else x)

    f = tensorc.jit(body)
    cases = [(axis, scale, centered) for axis in (0, 1) for scale in (1.5, 2.5) for centered in (True, False)]
    for case in cases:
        assert_like(f(A, *case), body(A, *case))
    traces.clear()
    for axis, scale, centered in cases:
        assert_like(f(A, axis, scale + 7, centered=centered), f(A, axis, scale + 7, centered))
    traces.clear()
    f(A, 0, 0.125, True)
    assert not traces
    assert_like(tensorc.compile("lambda A, k: tril(A, k)")(A, -1), np.tril(A, -1))
    assert_like(tensorc.jit(tensorc.sum)(A, axis=1), A.sum(1))


def descend(parameters, gradient, rate):
    parameters["w"] -= rate * gradient
    parameters["b"][0] = 1


def normalize(x):
    x -= x.mean()
    return x, x.max()


def test_writes_reach_the_arguments():
    assert_as_in_numpy(descend, {"w": A, "b": X}, X[::-1].copy(), 0.5)
    x = X.copy()
    assert assert_as_in_numpy(normalize, X)(x)[0] is x
    assert_like(tensorc.grad(lambda x: normalize(x)[1])(x := X.copy()), np.eye(5)[X.argmax()] - 0.2)
    assert_like(tensorc.vmap(normalize)(a := A.copy())[1], (A - A.mean(1, keepdims=True)).max(1))
    assert_like((x, a), (X, A))
    assert_like(tensorc.jit(lambda x: tensorc.jit(normalize)(y := x * 2)[1] + y)(X), normalize(y := X * 2)[1] + y)
    with pytest.raises(ValueError, match="read-only"):
        tensorc.jit(normalize)(np.broadcast_to(X, X.shape))


def momentum(parameters, state, gradient):
    for name in parameters:
        state["speed"][name] = 0.9 * state["speed"][name] + gradient[name]
        parameters[name] -= state["speed"][name]
    state["log"].append(gradient.pop("w").sum())


def test_assignments_reach_the_lists_and_dicts_among_the_arguments():
    def arguments():
        return {"w": A.copy(), "b": X.copy()}, {"speed": {"w": A * 2, "b": X * 3}, "log": [X]}, {"w": A**2, "b": X**2}

    assert_as_in_numpy(momentum, *arguments())
    wanted = arguments()
    momentum(*wanted)
    tensorc.jit(momentum)(*(given := arguments()))
    assert given[1]["log"][0] is X
    assert_like(tensorc.jit(lambda *trees: tensorc.jit(momentum)(*trees) or trees)(*arguments()), wanted)


def test_a_body_may_ask_what_its_arguments_are():
    def total(x, axes):
        assert isinstance(x, np.ndarray)
        return x.sum((axes,) if isinstance(axes, int) else axes) * (2 if isinstance(axes, tuple) else 1)

    assert_as_in_numpy(total, A, 1)
    assert_as_in_numpy(total, A, (0, 1))


def matched(x, by):
    match by:
        case np.ndarray():
            return x @ by
        case float(scale):
            return x * scale
        case int():
            return x.sum(by)
    return -x


@functools.singledispatch
def dispatched(by, x):
    return -x


dispatched.register(np.ndarray, lambda by, x: x @ by + A[:, 0])
dispatched.register(float, lambda by, x: x * by)


@pytest.mark.parametrize("by", [X, 0.5, 1, "other"])
def test_a_body_may_branch_on_a_type(by):
    assert_as_in_numpy(matched, A, by)
    assert_as_in_numpy(lambda x, by: dispatched(by, x), A, by)


def test_a_caught_refusal_does_not_choose_another_branch():
    def scaled(x, by):
        try:
            return x * float(by)
        except (TypeError, ValueError):
            return x - by

    assert_as_in_numpy(scaled, A, 2.5)
    assert_as_in_numpy(scaled, A, X)
    with pytest.raises(tensorc.Error, match=r"float\(\) and the math module cannot take it"):
        tensorc.jit(scaled)(A, np.array(2.5))


@pytest.mark.parametrize("x", [A, PLACES])
def test_the_extremes_of_an_empty_selection_are_an_error(x):
    for body in (lambda x, least: x[x > least].max(), lambda x, least: np.min(x[x > least], axis=0)):
        assert_as_in_numpy(body, x, 0)
        with pytest.raises(tensorc.Error, match="the mask must pick something"):
            tensorc.jit(body)(x, 9)
    assert_as_in_numpy(lambda x: (x[x > 9].max(initial=-7), np.min(x[x > 0], initial=5)), x)


@dataclasses.dataclass
class Particles:
    places: np.ndarray
    speeds: np.ndarray
    name: str = "gas"

    def __post_init__(self):
        self.mass = float(len(self.places))

    def energy(self):
        return self.mass * (self.speeds**2).sum() / 2


@dataclasses.dataclass(frozen=True, slots=True)
class Affine:
    w: np.ndarray
    b: float


def test_dataclasses_are_nested_as_dicts_are():
    def move(gas, options):
        gas.places += options.step * gas.speeds
        gas.speeds = np.roll(gas.speeds, options.shift)
        return Affine(gas.places * 2, gas.energy())

    f, options = tensorc.jit(move), types.SimpleNamespace(step=0.5, shift=1)
    given, wanted = (Particles(X.copy(), A[0].copy()) for _ in range(2))
    places = given.places
    for options.step in (0.5, 0.25):
        result = f(given, options)
        assert type(result) is Affine
        assert_like(dataclasses.astuple(result), dataclasses.astuple(move(wanted, options)))
        assert_like((given.places, given.speeds), (wanted.places, wanted.speeds))
    assert (given.places is places, given.name, given.mass) == (True, "gas", 5)

    slopes = tensorc.grad(lambda layer, x: (layer.w @ x + layer.b).sum())(Affine(A, 1.0), X)
    assert_like((slopes.w, slopes.b), (np.tile(X, (4, 1)), 4.0))
    rows = tensorc.vmap(lambda layer: layer.w * layer.b, in_axes=(Affine(0, None),))(Affine(A, 2.0))
    assert_like(rows, 2 * A)


def test_a_write_to_shared_memory_is_refused(place):
    def clear_and_add(x, y):
        x[0] = 0
        return x + y

    f, x = tensorc.jit(clear_and_add), place.put(np.arange(1.0, 9.0))
    if isinstance(place, Jax):
        assert place.get(f(x, x))[0] == 1
        return
    with pytest.raises(tensorc.Error, match="writes to 'x', which shares memory with 'y'"):
        f(x[:4], x[:4])
    assert place.get(x)[0] == 1
    assert place.get(f(x[::2], x[1::2])).tolist() == [2, 7, 11, 15]


def test_writes_in_pytorch_and_jax():
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
    f = tensorc.jit(normalize)
    leaf = torch.tensor(X, requires_grad=True)
    x = leaf * 1
    f(x)[1].backward()
    assert_like((x.detach(), leaf.grad), (X - X.mean(), np.eye(5)[X.argmax()] - 0.2))
    fixed = jax.numpy.asarray(X, "float32")
    assert_like((f(fixed)[0], jax.jit(f)(fixed)[0], fixed), (*[(X - X.mean()).astype("f4")] * 2, X.astype("f4")))
    with pytest.raises(tensorc.Error, match="cannot be changed: return it"):
        tensorc.jit(descend)({"w": fixed, "b": fixed}, fixed, 1.0)


def center(values):
    values -= values.mean()


def centered_squares(x):
    picked = x[x > -1]
    center(picked)
    return (picked**2).sum()


def bounce(places, speeds, time):
    speeds[places[:, 0] > 0, 1] *= -1
    time += 1
    return places[speeds[:, 0] > 0, 2].mean()


def accumulate(x, out=None):
    out += x
    return out


def describe(x, n, flag):
    facts = [flag is True, type(n) is int, np.isscalar(n), type(x) is np.ndarray, f"w{n}" == "w2", n in {2: 0}]
    return x * sum(2**place * fact for place, fact in enumerate(facts))


@pytest.mark.parametrize(
    ("body", "arguments"),
    [
        (centered_squares, (X,)),
        (bounce, (A, A[::-1] - 0.1, np.array(0.0))),
        (bounce, (A, A[::-1] - 0.1, np.float64(0))),
        (describe, (X, 2, True)),
        (lambda x, a, b: x * ((a > 0) + (b > 0)), (X, 1.0, 2.0)),
        (lambda x, seed: x + np.random.default_rng(seed).normal(size=5), (X, 3)),
    ],
)
def test_habits_of_python(body, arguments):
    assert_as_in_numpy(body, *arguments)


def test_a_body_keeps_its_own_out():
    total = np.ones(5)
    assert tensorc.jit(accumulate)(X, out=total) is total
    assert_like(total, X + 1)


def test_buffers_that_are_swapped_stay_the_callers():
    def step(u, v, state):
        v[...] = u * 2
        state["t"] += 1
        return v, u

    u, v, state = X.copy(), X.copy(), {"t": 0}
    first, second = tensorc.jit(step)(u, v, state)
    assert (first is v, second is u, repr(state)) == (True, True, "{'t': 1}")


def test_constants_in_transformations():
    energy = tensorc.jit(lambda x: np.sum(np.square(A @ x)) + gram_schmidt(x[None])[0, 0] * 0)
    assert_like(tensorc.grad(energy)(X), 2 * A.T @ A @ X)
    assert_like(tensorc.jit(tensorc.grad(lambda x: np.sum(A.dot(x))))(X), A.sum(0))
    assert_like(tensorc.grad(lambda x: np.sum(A.dot(np.asarray(x))))(X), A.sum(0))
    assert_like(tensorc.vmap(energy)(A), np.square(A @ A.T).sum(0))
    assert_like(tensorc.vmap(rotation)(X), np.array([*map(rotation, X)]))
    assert_like(tensorc.grad(lambda x: np.sum(rows_in_turn(x)))(X), np.sum(rows_in_turn(np.eye(5)), 0))
    assert_like(tensorc.jit(lambda x: energy(x) + 1)(X, out=np.empty(())), energy(X) + 1)
    with pytest.raises(tensorc.Error, match="must take all its arrays as arguments"):
        codegen.generate(energy, X.astype("f4"), target="wgsl")
