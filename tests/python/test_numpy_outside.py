"""What a NumPy function takes from outside itself: arrays, numbers, objects and generators."""

import argparse
import collections
import copy
import dataclasses
import functools
import pickle
import random
import types

import numpy as np
import pytest
import tensorc
from numpy_support import assert_like
from tensorc import codegen

RANDOM = np.random.default_rng(1)
A, X = RANDOM.normal(size=(4, 5)), RANDOM.normal(size=5)
PLACES = np.array([3, 0, 3, -2])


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


def test_containers_of_numbers_are_read_as_they_are_now():
    weights, grid, scales, chosen = [1, 2.0], [[1, 2], [3, 4]], {"a": 1.0, 3: 2.0}, {0}
    long, words = [0.5] * 5000, {str(n): n for n in range(5000)}
    records, matrix = np.ones(5, [("mass", float), ("name", "U3")]), np.ma.array(X, copy=True)
    holder, extra = types.SimpleNamespace(items=[], rate=2), {}

    def with_default(x, coefficients=weights):
        return x * coefficients[0]

    bound = functools.partial(lambda x, by: x * by[0], by=weights)
    bodies = [
        lambda x: x * weights[0] + weights[-1],
        lambda x: x[:2] @ np.array(grid),
        lambda x: x * sum(scales.values()),
        lambda x: x * scales[3] + len(holder.items),
        lambda x: x + (1 in chosen) + extra.get("shift", 0),
        lambda x: x * long[77] + words["7"],
        lambda x: x * records["mass"] + matrix.sum(),
        lambda x: x * sum(getattr(holder, name) for name in ["Rate".lower()]),
        with_default,
        lambda x: bound(x),
        bound,
    ]
    functions = [*map(tensorc.jit, bodies)]
    changes = ["pass", "weights[0] = 3", "weights.append(7)", "grid[1][0] = 0.5", "scales[3] = 5", "scales['b'] = 1"]
    changes += ["holder.items.append(X)", "chosen.add(1)", "extra['shift'] = 2", "long[77] = 4", "words['7'] = 1"]
    changes += ["records['mass'][2] = 8", "matrix[0] = 6", "holder.rate = 9", "weights[0] = 1"]
    for change in changes:
        exec(change, globals(), locals())
        for function, body in zip(functions, bodies, strict=True):
            assert_like(function(X), body(X))


def test_a_change_to_what_a_body_does_not_read_traces_nothing():
    state, data, traces = {"rate": 2, "step": 0}, [(X, n) for n in range(5000)], []

    def record(log):
        log.append(1)

    def body(x):
        record(traces)
        return x * state["rate"] / len(data) + A

    f = tensorc.jit(body)
    for state["step"] in range(3):
        data[0] = X, state["step"]
        assert_like(f(X), X * 2 / 5000 + A)
    assert traces == [1]


def test_the_state_of_a_callable_argument_is_read_as_it_is_now():
    class Scale:
        factor, terms = 2, None

        def __call__(self, x):
            return x * self.factor + sum(self.terms)

    f, scale = tensorc.jit(lambda g, x: g(x)), Scale()
    scale.terms = [1]
    for change in ("pass", "scale.factor = 3", "scale.terms.append(2)", "scale.factor = 4"):
        exec(change, globals(), locals())
        assert_like(f(scale, X), scale(X))


def test_arrays_that_are_too_many_to_follow_are_refused(monkeypatch):
    data = [X] * 5000
    monkeypatch.setitem(globals(), "real", data)
    assert_like(tensorc.jit(lambda x: x.real)(X), X)
    with pytest.raises(tensorc.Error, match="'data' has arrays among more than 4096 items"):
        tensorc.jit(lambda x: x + data[3] * 2)(X)


def test_functions_and_other_objects_may_be_replaced():
    class Doubler:
        def apply(self, x):
            return x * 2

    class Halver:
        def apply(self, x):
            return x / 2

    own = types.SimpleNamespace(step=lambda x: x + 1, dtype=np.float64, part=slice(2), powers=range(2), model=Doubler())
    stages = [{"weights": X, "then": np.tanh}]

    def body(x):
        for stage in stages:
            x = stage["then"](x * stage["weights"])
        return own.model.apply(own.step(x).astype(own.dtype)[own.part] * sum(own.powers))

    f = tensorc.jit(body)
    changes = ["pass", "own.dtype = np.float32", "own.part = slice(1, 4)", "own.powers = range(4)"]
    changes += ["own.model = Halver()", "stages[0]['then'] = np.exp", "own.step = Doubler().apply"]
    for change in (*changes, *(f"own.step = lambda x: x + {n}" for n in range(5))):
        exec(change, globals(), locals())
        assert_like(f(X), body(X))


def test_a_method_whose_name_is_computed():
    class Stages:
        def stage_1(self, x):
            return x * self.gain

    stages, number = Stages(), 1
    f = tensorc.jit(lambda x: getattr(stages, f"stage_{number}")(x))
    for stages.gain in (2, 3):
        assert_like(f(X), X * stages.gain)


def test_a_body_that_reads_nothing_outside_has_no_guards_to_check():
    f = tensorc.jit(lambda x, axis=0, *, scale=2: np.exp(x).sum(axis) * scale)
    assert_like(f(X), np.exp(X).sum() * 2)
    assert not f._is_adapted
    g = tensorc.jit(functools.partial(lambda steps, x: steps[0](x), (np.exp, (1, None))))
    assert_like(g(X), np.exp(X))
    assert not g._is_adapted
