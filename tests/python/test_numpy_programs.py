"""Whole NumPy functions, unchanged: assignment, views, arrays that are not arguments, and numbers that steer."""

import argparse
import collections
import copy
import dataclasses
import functools
import math
import pickle
import random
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


weights = A.copy()
layers = {"first": [A.copy(), X[:4].copy()], "name": "layers"}
sizes = np.array([2, 3])


def helper(x):
    return np.exp(weights).dot(x) + layers["first"][0] @ x + layers["first"][1]


def uses_globals(x, rows):
    return helper(x)[rows], weights[rows], x[: sizes[0]]


def test_named_arrays_are_read_as_they_are_now(monkeypatch):
    f = tensorc.jit(uses_globals)
    changes = [
        lambda: None,
        lambda: monkeypatch.setitem(globals(), "weights", weights * 2),
        lambda: weights.fill(0.5),
        lambda: monkeypatch.setitem(layers, "first", [A * 3, X[1:]]),
        lambda: monkeypatch.setitem(globals(), "sizes", sizes + 1),
        lambda: sizes.fill(1),
        lambda: monkeypatch.setitem(globals(), "weights", weights.astype("f4")[::-1]),
    ]
    for change in changes:
        change()
        assert_like(f(X, PLACES)[1:], uses_globals(X, PLACES)[1:])
        np.testing.assert_allclose(f(X, PLACES)[0], uses_globals(X, PLACES)[0], rtol=1e-6)
    assert_like(pickle.loads(pickle.dumps(f))(X, PLACES), f(X, PLACES))


def test_a_new_array_of_the_same_shape_traces_nothing():
    table, traces = A, []
    f = tensorc.jit(lambda x: traces.append(0) or table @ x)
    f(X)
    traces.clear()
    table = A * 2
    assert_like(f(X), 2 * A @ X)
    assert not traces


@dataclasses.dataclass
class Layer:
    w: np.ndarray
    calls: int = 0

    def __call__(self, x):
        self.calls += 1
        return np.asarray(x) @ self.w


class Model:
    def __init__(self):
        self.layers, self.state = [Layer(A.T.copy()), Layer(A.copy())], np.zeros(5)
        self.options = types.SimpleNamespace(shift=X.copy())

    def predict(self, x):
        return functools.reduce(lambda x, layer: layer(x), self.layers, x) + self.options.shift

    def step(self, x):
        self.state += self.predict(x)

    def rebind(self, x):
        self.state = self.state + x
        return x


def test_methods_and_attributes():
    model, twin = Model(), Model()
    predict, step = tensorc.jit(model.predict), tensorc.jit(model.step)
    for _ in range(2):
        assert_like(predict(X), twin.predict(X))
        assert step(X) is twin.step(X)
        assert_like(model.state, twin.state)
        model.layers[1].w, twin.layers[1].w = A * 3, A * 3
        model.options.shift = twin.options.shift = -X
    assert model.layers[0].calls > 0
    assert type(model.state) is np.ndarray
    with pytest.raises(tensorc.Error, match="keeps a traced tensor in 'state'"):
        tensorc.jit(model.rebind)(X)


class Scaler:
    offsets = X.copy()

    def __init__(self):
        self.is_training, self.mean = True, np.float64(1)

    def fit(self, x):
        self.mean = x.mean()

    @property
    def shift(self):
        return self.mean + self.offsets

    @staticmethod
    def padded(x):
        import numpy

        wide = numpy.zeros(7)
        wide[1:-1] = x + Scaler.offsets
        return wide

    @np.errstate(all="ignore")
    def apply(self, x):
        return self.padded((x - self.shift) * (2 if self.is_training else 1))

    @tensorc.jit
    def twice(self, x):
        return self.once(x) * 2

    @tensorc.jit
    def once(self, x):
        return x - self.mean


@dataclasses.dataclass(slots=True)
class Slotted:
    w: np.ndarray


def test_all_that_lies_outside_is_read_as_it_is_now(monkeypatch):
    scaler, slotted, rate, bias = Scaler(), Slotted(X.copy()), 0.5, None
    best = history = [X.copy()]
    table = collections.defaultdict(float, w=X.copy(), power=2)
    bodies = [
        lambda x: scaler.apply(x),
        scaler.apply,
        lambda x: x * rate if bias is None else x + bias,
        lambda x: x * (slotted.w + 1) + history[-1] * 2 - best[0] * 3,
        lambda x: (table["w"] + 1) * x ** table["power"],
    ]
    functions = [*map(tensorc.jit, bodies)]

    def check():
        for function, body in zip(functions, bodies, strict=True):
            assert_like(function(X), body(X))
        assert_like(scaler.twice(X), 2 * (X - scaler.mean))

    changes = [lambda: None, lambda: scaler.fit(A), lambda: setattr(scaler, "is_training", False)]
    changes += [lambda: slotted.w.fill(3), lambda: history.append(-X), lambda: table.update(w=-X, power=3)]
    for change in (*changes, lambda: monkeypatch.setattr(Scaler, "offsets", -X)):
        change()
        check()
    rate, best = 0.25, [X * 5]
    check()
    bias = X
    check()
    twin = copy.copy(scaler)
    twin.mean = 9
    assert_like(twin.once(X), X - 9)


def test_the_objects_that_a_body_meets_are_left_as_they_were():
    registered, chain, options = [], None, argparse.Namespace(rate=2)

    @dataclasses.dataclass(frozen=True)
    class Link:
        rest: object = None

        def __init_subclass__(cls):
            registered.append(cls)

    for _ in range(5000):
        chain = Link(chain)
    last = Link()

    def body(x):
        return X * x * options.rate * (last == Link() and type(last) is Link and chain is not last)

    f = tensorc.jit(body)
    for options.rate in (2, 3):
        assert_like(f(X), X * X * options.rate)
    assert not registered


def test_side_effects_happen_once_for_each_trace():
    count, log = 0, []

    def body(x):
        nonlocal count
        count += 1
        log.append(len(log))
        return (A * x).sum(0)

    f = tensorc.jit(body)
    assert_like((f(X), f(X)), [(A * X).sum(0)] * 2)
    assert (count, log) == (1, [0])


class Optimizer:
    def __init__(self):
        self.t, self.weights, self.history = 0, [X.copy()], []

    def decay(self, x):
        self.t += 1
        return x * self.weights[0] * 0.9**self.t

    def replace(self, x):
        self.weights[0] = self.weights[0] - x
        return x

    def record(self, x):
        self.history.append(self.weights[0] @ x)
        return x


@pytest.mark.parametrize(
    ("name", "message"),
    [("decay", "changes 't' and depends on it"), ("replace", "tensor in a list"), ("record", "tensor in a list")],
)
def test_state_that_one_trace_cannot_follow_is_refused_and_kept(name, message):
    optimizer = Optimizer()
    with pytest.raises(tensorc.Error, match=message):
        tensorc.jit(getattr(optimizer, name))(X)
    assert_like(vars(optimizer), vars(Optimizer()))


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


def test_a_write_to_a_named_array_is_made_once():
    momentum, factors = np.ones(5), np.array([0.5, 2.0])

    def step(gradient):
        momentum[...] *= 0.5
        momentum[...] += gradient

    f, scaled = tensorc.jit(step), tensorc.jit(lambda x: x * factors[0])
    f.explain(X)
    f(X)
    assert_like(momentum, 0.5 + X)
    with pytest.raises(tensorc.Error):
        scaled(X, X)
    for factors[0] in (3, 4):
        assert_like(scaled(X), X * factors[0])


def test_a_body_may_read_numbers_from_any_array():
    torch = pytest.importorskip("torch")
    scale, factors = torch.tensor(2.0), np.array([0.5], "f4")
    assert_like(tensorc.jit(lambda x: x * scale.item())(X), 2 * X)
    assert codegen.generate(tensorc.jit(lambda x: x * factors[0]), X.astype("f4"), target="wgsl").steps


@pytest.mark.parametrize(
    "draw", [lambda: RANDOM.random(5), lambda: RANDOM.normal(), lambda: np.random.rand(), lambda: random.random()]
)
def test_a_generator_of_random_numbers_is_refused(draw):
    with pytest.raises(tensorc.Error, match="drawn once"):
        tensorc.jit(lambda x: x * draw())(X)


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


def test_sizes_that_change_share_their_plan():
    f = tensorc.jit(lambda x, axis: np.tanh(x @ A).sum(axis) + np.ones(1))
    for n in range(100, 130):
        if n == 120:
            before = tensorc.cache_info()
        assert_like(f(x := np.ones((n, 4)), 1), np.tanh(x @ A).sum(1) + 1)
    assert tensorc.cache_info() == before


def test_constants_in_pytorch():
    torch = pytest.importorskip("torch")
    scale = torch.tensor(X[:4], requires_grad=True)
    f = tensorc.jit(lambda x, axis: (np.tanh(x @ A.T) * scale).sum(axis))
    x = torch.tensor(A, requires_grad=True)
    wanted = (torch.tanh(x @ torch.tensor(A.T)) * scale).sum(1)
    gradients = torch.autograd.grad(wanted.sum(), (x, scale))
    torch.testing.assert_close(torch.autograd.grad(f(x, 1).sum(), (x, scale)), gradients)
    g = tensorc.jit(lambda x, axis: np.tanh(x @ A.T).sum(axis))
    for backend in ("aot_eager", "tensorc"):
        compiled = torch.compile(lambda x: g(x * 2, 1) + 1, backend=backend, fullgraph=True)
        torch.testing.assert_close(compiled(x), torch.tanh(2 * x @ torch.tensor(A.T)).sum(1) + 1)


def test_constants_in_jax():
    jax = pytest.importorskip("jax")
    a = A.astype("f4")
    f = tensorc.jit(lambda x, axis: (x @ a.T).sum(axis))
    assert_like(jax.jit(jax.grad(lambda x: f(x, 0)))(jax.numpy.asarray(X, "float32")), a.sum(0))


def test_constants_go_to_the_device():
    opencl, arrays = pytest.importorskip("pyopencl"), pytest.importorskip("pyopencl.array")
    queue = opencl.CommandQueue(opencl.create_some_context(interactive=False))
    table = A.copy()

    def body(x):
        x[0] = 1
        return table @ x + np.hanning(4)

    f = tensorc.jit(body)
    for _ in range(2):
        assert_like((f(x := arrays.to_device(queue, X)).get(), x.get()), (body(y := X.copy()), y))
        table *= 2
