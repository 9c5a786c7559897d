"""`grad`, `value_and_grad`, `vjp`, `jvp` and `vmap`, and nested arguments, on NumPy's arrays."""

import collections
import pickle

import numpy as np
import pytest
import tensorc
from numpy.testing import assert_allclose

RANDOM = np.random.default_rng(0)
X, Y, W = RANDOM.normal(size=(5, 4)), RANDOM.normal(size=(5, 3)), RANDOM.normal(size=(4, 3))
Pair = collections.namedtuple("Pair", "first second")


def cubes(x):
    return tensorc.sum(x**3)


def error(parameters, x, y):
    return tensorc.sum((x @ parameters["w"] + parameters["b"][0] - y) ** 2)


def test_nested_arguments_and_results():
    @tensorc.jit
    def f(tree, nothing, scale):
        assert nothing is None
        return {"sum": tree["a"] + tree["b"].first, "list": [tree["b"].second * scale, None], "pair": Pair(scale, ())}

    got = f({"a": X, "b": Pair(X, W)}, None, scale=2.0)
    assert list(got) == ["sum", "list", "pair"]
    assert_allclose(got["sum"], 2 * X)
    assert_allclose(got["list"][0], 2 * W)
    assert got["list"][1] is None
    assert got["pair"] == Pair(2.0, ())
    assert "tree_2" in f.source({"a": X, "b": Pair(X, W)}, None, 2.0, stage="ir")
    assert type(tensorc.jit(lambda arrays: [-each for each in arrays])([X, W])) is list


def test_nested_calls_trace_once_and_take_out():
    traces = []
    f = tensorc.jit(lambda tree: traces.append(1) or {"y": tree[0] @ tree[1]})
    for _ in range(3):
        assert_allclose(f((X, W))["y"], X @ W)
    assert len(traces) == 1
    out = np.empty((5, 3))
    assert f((X, W), out=out) is out
    assert_allclose(out, X @ W)
    assert_allclose(tensorc.jit(lambda x, w: f((x, w))["y"] + 1)(X, W), X @ W + 1)


def test_the_nesting_of_results_may_follow_the_shapes():
    f = tensorc.jit(lambda x: {"rows": list(x)} if len(x) < 5 else x)
    for _ in range(2):
        assert len(f(X[:2])["rows"]) == 2
        assert len(f(X[:3])["rows"]) == 3
        assert f(X).shape == X.shape


def test_gradients_of_nested_arguments():
    parameters = {"w": W, "b": [Y[0]]}
    residual = X @ W + Y[0] - Y
    value, (of_parameters, of_y) = tensorc.value_and_grad(error, argnums=(0, -1))(parameters, X, Y)
    assert_allclose(value, (residual**2).sum())
    assert_allclose(of_parameters["w"], 2 * X.T @ residual)
    assert type(of_parameters["b"]) is list
    assert_allclose(of_parameters["b"][0], 2 * residual.sum(0))
    assert_allclose(of_y, -2 * residual)
    assert_allclose(tensorc.grad(error, 1)(parameters, X, y=Y), 2 * residual @ W.T)
    assert_allclose(tensorc.grad(tensorc.compile("sum(A @ B)"), 1)(X, W), X.T @ np.ones((5, 3)))


def test_has_aux():
    def f(x):
        return cubes(x), {"double": 2 * x}

    gradient, aux = tensorc.grad(f, has_aux=True)(X)
    (value, same), again = tensorc.value_and_grad(f, has_aux=True)(X)
    _, pull_back, third = tensorc.vjp(f, X, has_aux=True)
    _, slope, fourth = tensorc.jvp(f, (X,), (X,), has_aux=True)
    assert_allclose([value, slope / 3], (X**3).sum())
    assert_allclose([gradient, again, pull_back(1.0)[0]], [3 * X**2] * 3)
    assert_allclose([each["double"] for each in (aux, same, third, fourth)], [2 * X] * 4)


def test_any_order_on_numbers():
    f = tensorc.sin
    for expected in [np.cos(0.5), -np.sin(0.5), -np.cos(0.5), np.sin(0.5)]:
        f = tensorc.grad(f)
        assert_allclose(f(0.5), expected)


def test_an_inner_derivative_sees_no_outer_use():
    assert tensorc.grad(lambda x: x * tensorc.grad(lambda y: x + y)(x))(3.0) == 1
    assert tensorc.grad(lambda x: x * tensorc.jvp(lambda y: x * y, (x,), (1.0,))[1])(3.0) == 6
    assert_allclose(tensorc.jit(lambda x: tensorc.grad(lambda a, b: tensorc.sum(a * b * b))(x, x))(X), X**2)


def test_vjp_and_jvp_inside_and_outside_jit():
    def f(x, w, counts):
        return {"y": tensorc.tanh(x @ w) * counts, "place": tensorc.argmax(x)}

    def both(x, w, counts, direction):
        value, pull_back = tensorc.vjp(f, x, w, counts)
        return value, pull_back({"place": None, "y": direction}), tensorc.jvp(f, (x, w, counts), (x, w, None))[1]

    counts = np.arange(3)
    slope = (1 - np.tanh(X @ W) ** 2) * counts
    for run in (both, tensorc.jit(both)):
        value, (of_x, of_w, of_counts), tangent = run(X, W, counts, Y)
        assert value["place"] == X.argmax()
        assert_allclose(of_x, (slope * Y) @ W.T)
        assert_allclose(of_w, X.T @ (slope * Y))
        assert_allclose(tangent["y"], slope * 2 * (X @ W))
        assert not of_counts.any()


def test_the_ops_of_the_same_names():
    @tensorc.jit
    def f(x):
        return tensorc.grad(cubes(x), x), tensorc.vjp(x**3, x, x), tensorc.jvp(x**3, x, x)

    assert_allclose(f(X), [3 * X**2, 3 * X**3, 3 * X**3])


def test_complex_numbers():
    assert_allclose(tensorc.grad(lambda z: abs(z) ** 2)(1 + 2j), 2 + 4j)
    assert_allclose(tensorc.grad(lambda z: z**2, holomorphic=True)(1 + 2j), 2 + 4j)


def test_hessians_and_gradients_for_each_example():
    def hessian(x, directions):
        return tensorc.vmap(lambda v: tensorc.jvp(tensorc.grad(cubes), (x,), (v,))[1])(directions)

    assert_allclose(tensorc.jit(hessian)(X[0], np.eye(4)), np.diag(6 * X[0]))
    each = tensorc.vmap(tensorc.grad(error), (None, 0, 0))({"w": W, "b": [Y[0]]}, X, Y)
    assert_allclose(each["w"], 2 * X[:, :, None] * (X @ W + Y[0] - Y)[:, None])
    assert_allclose(tensorc.grad(lambda x: tensorc.sum(tensorc.vmap(cubes)(x)))(X), 3 * X**2)


def test_vmap_keeps_a_stopped_gradient():
    f = tensorc.vmap(lambda x: x * tensorc.stop_gradient(x))
    assert_allclose(tensorc.grad(lambda x: tensorc.sum(f(x)))(X), X)


@pytest.mark.parametrize(
    "program",
    [
        "tril(A) @ B",
        "softmax(A, 0) + cumsum(B, 1) + cumprod(A, 0) + recurrence(A, B)",
        "var(A, 1) + argmax(B, 0)",
        "solve_triangular(cholesky(A @ A.mT + eye(4)), B)",
        "take(A, argmax(B, 0), 1)",
        "scatter_add(A, argmax(B, 0), B)",
        "y[i] = where(i > 0, A[i - 1, i], 0) + sum[k](B[(i + k) % 4, k]); y",
        "concat((reshape(A, -1), diagonal(B)))",
        "grad(sum(take(A, argmax(B, 0), 1) ** 2), A)",
    ],
)
@pytest.mark.parametrize(("axes", "count"), [((0, 0), 3), ((None, 2), 1), ((1, None), 2), ((0, 0), 0)])
def test_vmap_agrees_with_a_loop(program, axes, count):
    f, items = tensorc.compile(program), RANDOM.normal(size=(2, max(count, 1), 4, 4))
    pairs = list(zip(items, axes, strict=True))
    wanted = np.stack([f(*(each[n if axis is not None else 0] for each, axis in pairs)) for n in range(len(items[0]))])
    got = tensorc.vmap(f, axes)(
        *(each[0] if axis is None else np.moveaxis(each[:count], 0, axis) for each, axis in pairs)
    )
    assert_allclose(got, wanted[:count], atol=1e-12)


def test_vmap_is_one_program():
    f = tensorc.vmap(lambda x, w: x @ w, (0, None))
    sizes = [len(f.source(np.ones((count, 4)), W, stage="ir").splitlines()) for count in (2, 2000)]
    assert sizes[0] == sizes[1] <= 3


def test_vmap_s_axes():
    outer = tensorc.vmap(tensorc.vmap(lambda a, b: a * b, (None, 0)), (0, None), -1)
    assert_allclose(outer(X[0], Y[0]), np.outer(Y[0], X[0]))
    f = tensorc.vmap(
        lambda tree, *, shift: (tree["x"] @ tree["w"] + shift, tree["w"], 1.0), [{"w": None, "x": 0}], (1, None, 0)
    )
    moved, same, ones = f({"x": X, "w": W}, shift=Y)
    assert_allclose(moved, (X @ W + Y).T)
    assert_allclose(same, W)
    assert ones.tolist() == [1] * 5
    assert tensorc.vmap(lambda w: w, None, axis_size=2)(W).shape == (2, 4, 3)
    assert_allclose(tensorc.jit(lambda x: tensorc.vmap(lambda a: tensorc.vmap(lambda b: a @ b)(x))(x))(X), X @ X.T)


def test_vmap_keeps_checks():
    f = tensorc.vmap(lambda row, place: tensorc.take(row, place))
    assert_allclose(f(X, np.array([0, 1, 2, 3, -1])), [*X.diagonal(), X[4, 3]])
    with pytest.raises(tensorc.Error, match="4 is out of range"):
        f(X, np.arange(5))


def test_what_is_made_of_a_function_keeps_its_options_and_plans():
    f = tensorc.jit(cubes, strict=True)
    assert tensorc.grad(f) is tensorc.grad(f)
    assert repr(tensorc.vmap(f)).endswith("strict=True)")
    assert_allclose(pickle.loads(pickle.dumps(tensorc.vmap(tensorc.grad(cubes))))(X), 3 * X**2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tensorc.grad(X), "takes a function, but got ndarray"),
        (lambda: tensorc.grad(tensorc.exp)(X), r"one real number, but gave Expr\(f64\[5,4\]\)"),
        (lambda: tensorc.grad(cubes)(np.arange(3)), "must be floats"),
        (lambda: tensorc.grad(cubes, 1)(X), "argnums is 1, but the call has 1 positional"),
        (lambda: tensorc.grad(cubes, (0, -1))(X), "twice"),
        (lambda: tensorc.grad(cubes, "x"), "argnums must be"),
        (lambda: tensorc.grad(cubes, has_aux=True)(X), "must return a pair"),
        (lambda: tensorc.jvp(cubes, X, X), "tuples or lists"),
        (lambda: tensorc.jvp(cubes, (X,), (W,)), "like its tensor"),
        (lambda: tensorc.jvp(cubes, (X,), (X, X)), r"nested as \(\*,\), but got \(\*, \*\)"),
        (lambda: tensorc.vjp(tensorc.exp, X)[1](W), "like its tensor"),
        (lambda: tensorc.vmap(tensorc.maximum)(X, W), "one extent, but have 5 and 4"),
        (lambda: tensorc.vmap(cubes, None)(X), "no argument is mapped"),
        (lambda: tensorc.vmap(cubes, 2)(X), "axis 2 is out of range"),
        (lambda: tensorc.vmap(cubes, (0, 0))(X), "in_axes must be nested"),
        (lambda: tensorc.vmap(cubes, 0.5), "only integers and None"),
        (lambda: tensorc.vmap(cubes, 0, None)(X), "out_axes is None"),
        (lambda: tensorc.jit(cubes)([X], [X]), "too many positional"),
        (lambda: tensorc.jit(cubes)([{X.size}]), "got set"),
    ],
)
def test_faults(call, message):
    with pytest.raises(tensorc.Error, match=message):
        call()


SECTIONS, ROWS = [[2, 3], [1, 3]], [[1, 1], [0, 0]]
SQUARES = tensorc.compile("sum((A @ W) ** 2)")


def assert_has_pattern(gradient, get=np.asarray):
    a = np.zeros((5, 4))
    a[2:, 1:], a[:2, :1] = X.ravel()[:9].reshape(3, 3), X.ravel()[9:11, None]
    assert list(gradient.blocks) == [(1, 1), (0, 0)]
    assert_allclose(get(gradient.to_dense()), 2 * a @ W @ W.T * (a != 0))


def test_a_block_sparse_argument_has_a_gradient_of_its_pattern(place):
    a, w = tensorc.BlockSparse.from_values(SECTIONS, ROWS, place.put(X.ravel()[:11])), place.put(W)
    assert_has_pattern(tensorc.grad(SQUARES)(a, w), place.get)
    value, (of_w, of_a) = tensorc.value_and_grad(SQUARES, (1, 0))(a, w)
    assert_has_pattern(of_a, place.get)
    assert_allclose((place.get(of_w) * W).sum(), 2 * place.get(value))


def test_block_sparse_arguments_that_are_nested_or_not_packed():
    a = tensorc.BlockSparse(SECTIONS, tensorc.BlockSparse.from_values(SECTIONS, ROWS, X.ravel()[:11]).blocks)
    assert_has_pattern(
        tensorc.grad(lambda tree: (SQUARES(tree["a"], tree["w"]), 1), has_aux=True)({"w": W, "a": a})[0]["a"]
    )
    assert_has_pattern(tensorc.vjp(SQUARES, a, W)[1](1.0)[0])


def test_an_inlined_body_tells_its_arguments_apart():
    slope = tensorc.jit(lambda x, y: tensorc.grad(tensorc.sum(x * y), x))
    np.testing.assert_allclose(tensorc.jit(lambda x: slope(x, x))(X), X)
    np.testing.assert_allclose(tensorc.jit(lambda x: slope(x, y=3 * x))(X), 3 * X)
    np.testing.assert_allclose(tensorc.grad(lambda x: tensorc.sum(slope(x, x * x)))(X), 2 * X)
