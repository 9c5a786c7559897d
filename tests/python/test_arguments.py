"""Arguments that are compiled in, and arrays that a transformed function takes from its closure."""

import pickle

import numpy as np
import pytest
import tensorc
from tensorc import codegen

A = np.arange(6.0).reshape(2, 3)
X = np.array([1.0, 2.0, 3.0])


@tensorc.jit(static_argnames=["axis", "mode"])
def spread(x, axis, scale=1, *, mode="sum"):
    return tensorc.sum(getattr(tensorc, mode)(x, axis) ** 2) * scale


def test_static_arguments_are_compiled_in():
    traces = []
    f = tensorc.jit(
        lambda x, shape, by: traces.append(shape) or [tensorc.reshape(x, shape) * by], static_argnames="shape"
    )
    for shape, by in [((3, 2), 1.0), ((6,), 2.0), ((3, 2), 3.0)]:
        results = f(A, shape, by)
        assert isinstance(results, tuple)
        np.testing.assert_array_equal(results[0], A.reshape(shape) * by)
    assert traces == [(3, 2), (6,)]
    assert spread(A, 0) == 83
    assert spread(A, mode="max", scale=2, axis=1) == 58
    assert spread(A, None, out=np.empty(())) == 225


def test_equal_static_values_of_other_types_are_apart():
    f = tensorc.jit(lambda x, by: x * by[0], static_argnames="by")
    assert [f(np.array([True]), (by,)).dtype for by in (1, True, 1.0)] == [np.int64, np.bool_, np.float64]


def test_static_arguments_stay_so():
    expected = np.broadcast_to(2 * A.sum(0), A.shape)
    np.testing.assert_array_equal(tensorc.grad(spread)(A, 0), expected)
    np.testing.assert_array_equal(tensorc.grad(lambda x: spread(x, axis=0))(A), expected)
    np.testing.assert_array_equal(tensorc.vmap(tensorc.grad(spread), (0, None))(A[None], 0)[0], expected)
    assert tensorc.grad(spread, 2)(A, 0, 1.0) == 83
    assert pickle.loads(pickle.dumps(spread))(A, 1, mode="max") == 29
    assert "max" in spread.source(A, 1, mode="max", stage="ir")
    assert codegen.generate(spread, A.astype("f4"), 1, target="wgsl")


def test_static_arguments_in_pytorch():
    torch = pytest.importorskip("torch")
    x = torch.tensor(A, requires_grad=True)
    compiled = torch.compile(lambda x, axis: spread(x, axis, mode="sum"), backend="aot_eager", fullgraph=True)
    for axis in (0, 1):
        for f in (spread, compiled):
            torch.testing.assert_close(torch.autograd.grad(f(x, axis), x)[0], 2 * x.sum(axis, True).expand(2, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tensorc.jit(lambda x: x, static_argnames="n"), r"has 'n', but the inputs are \(x\)"),
        (lambda: tensorc.jit(lambda x: x, static_argnames=1), "has 1"),
        (lambda: spread(A, [0]), "'axis' is static, so it must be hashable"),
        (lambda: spread(A, X), "'axis' is static, so it cannot be an array"),
        (lambda: tensorc.jit(lambda x, n: spread(x, n))(A, 0), "or a traced tensor"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(tensorc.Error, match=message):
        call()


def test_a_transformed_callable_sees_its_closure_s_arrays_as_they_are_now():
    data = A
    gradient = tensorc.grad(lambda x: tensorc.sum((data @ x) * (data @ x)) + x[np.array([0, 0])] @ np.ones(2))
    for data in (A, A + 1, np.eye(3)):
        np.testing.assert_allclose(gradient(X), 2 * data.T @ data @ X + [2, 0, 0])
    before = tensorc.cache_info().compilations
    data = data * 2
    np.testing.assert_allclose(gradient(X), 8 * X + [2, 0, 0])
    assert tensorc.cache_info().compilations == before


def test_transformations_of_closures_nest():
    gradient = tensorc.grad(lambda x: tensorc.sum((A @ x) ** 2))
    np.testing.assert_allclose(tensorc.vmap(lambda v: tensorc.jvp(gradient, (X,), (v,))[1])(np.eye(3)), 2 * A.T @ A)
    np.testing.assert_allclose(tensorc.vmap(gradient)(A), 2 * A @ A.T @ A)
    assert "f64" in gradient.explain(X)


def test_a_pull_back_keeps_the_arrays_that_the_results_came_from():
    pull_backs = [tensorc.vjp(lambda x: x * row, X)[1] for row in A]  # noqa: B023
    np.testing.assert_array_equal([each(X)[0] for each in pull_backs], A * X)


def test_frameworks_see_through_a_closure():
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")

    def loss(a, x):
        return tensorc.grad(lambda x: tensorc.sum(a * x * x))(x).sum()

    a = torch.tensor(X, requires_grad=True)
    torch.testing.assert_close(torch.autograd.grad(loss(a, a.detach()), a)[0], 2 * a)
    x = jax.numpy.asarray(X, "float32")
    np.testing.assert_allclose(jax.jit(jax.grad(loss))(x, x), 2 * X)


def test_a_program_s_derivative_counts_only_its_own_name_wherever_it_is_called():
    f = tensorc.compile("grad(sum(x * y), x)")
    results = tensorc.jit(lambda a: (f(a, a), f(a, 2 * a), f(2 * a, a)))(X)
    np.testing.assert_array_equal(results, [X, 2 * X, X])
    assert tensorc.jit(lambda a: f(2.0, a))(X) == 6
