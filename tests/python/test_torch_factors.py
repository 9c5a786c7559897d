"""What a backward pass gets of a matrix: the parts of a structured one, and the factors of a dense one."""

import logging
import re

import numpy as np
import pytest
import tensorc
from compiled import assert_matches_eager, compiled, normal, on_each_device, reporting, seeded, torch  # noqa: F401
from tensorc import _flat

pytest.importorskip("tensorc.torch")

L = torch.linalg
N = 576


def eye(like):
    return torch.eye(N, dtype=like.dtype, device=like.device)


def shifted(a):
    return a / a.shape[-1] + torch.eye(a.shape[-1], dtype=a.dtype, device=a.device)


def kernel(x):
    return (-(x[:, None] - x).square().sum(-1)).exp()


# Each has the shapes of its parts.
STRUCTURED = {
    "low rank": (lambda w, d: w @ w.T + torch.diag(d.exp()), (N, 4), (N,)),
    "kronecker": (lambda a, b: torch.kron(shifted(a), shifted(b)), (24, 24), (24, 24)),
    "kronecker of three": (lambda a, b: torch.kron(torch.kron(shifted(a), shifted(b)), shifted(-a)), (6, 6), (16, 16)),
    "band": (lambda d, e: torch.diag(d.exp() + 3) + torch.diag(e.tanh(), 1) + torch.diag(e.cos(), -1), (N,), (N - 1,)),
    "triangle": (lambda x: (kernel(x) / N + eye(x)).tril(), (N, 2)),
    "blocks": (lambda a: torch.block_diag(*shifted(a)), (8, 72, 72)),
}
DENSE = {
    "general": (lambda a: a / 99 + eye(a).roll(1, 0), (N, N)),
    "definite": (lambda x: kernel(x) + eye(x), (N, 3)),
    "indefinite": (lambda x: kernel(x) / N + torch.diag(torch.arange(N, device=x.device) % 2 * 4.0 - 2), (N, 3)),
    "scaled": (lambda x, s: s.exp() * (kernel(x) + eye(x)), (N, 3), ()),
}
USES = {
    "solve": lambda a, y: L.solve(a, y),
    "inverse": lambda a, y: L.inv(a) @ y,
    "density": lambda a, y: y @ L.solve(a, y) + L.slogdet(a)[1],
}
WAYS = {"backend": compiled, "jit": tensorc.torch.jit}


each_use = pytest.mark.parametrize(
    ("use", "way"),
    [("solve", "backend"), ("inverse", "backend"), ("density", "backend"), ("inverse", "jit"), ("density", "jit")],
)


def problem(matrix, use, device="cpu"):
    make, *shapes = matrix
    inputs = [normal(*shape, dtype=torch.float64, device=device, grad=True) for shape in ((N,), *shapes)]
    return lambda y, *parts: USES[use](make(*parts), y), inputs


def saved_by(function, inputs):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each) or each, lambda each: each):
        function(*inputs)
    return saved


def backward_plan(way, function, inputs, monkeypatch):
    """After its gradients have been compared with eager PyTorch's."""
    plans, call = [], _flat.Backward.compute

    def note(self, *arguments):
        plans.append((self, [torch.empty(each.shape, dtype=to_torch(each.dtype)) for each in arguments]))
        return call(self, *arguments)

    monkeypatch.setattr(_flat.Backward, "compute", note)
    through = WAYS[way](function)
    report = assert_matches_eager(function, *inputs, through=through, tolerance=1e-7, level=logging.DEBUG)
    assert report.left == {}
    return through, report.buffer[-1].getMessage() if way == "backend" else plans[0][0].explain(*plans[0][1])


def to_torch(dtype):
    return getattr(torch, dtype.value)


# A step of 10 Mflop or more.
WHOLE = r"(?m)^(?:lu|cholesky) +library +\d\d+\.?\d* Mflop"


@each_use
@pytest.mark.parametrize("name", STRUCTURED)
def test_a_structured_matrix_is_made_again_from_its_parts(name, use, way, monkeypatch):
    function, inputs = problem(STRUCTURED[name], use)
    through, plan = backward_plan(way, function, inputs, monkeypatch)
    assert not re.search(WHOLE, plan)
    assert max(each.numel() for each in saved_by(through, inputs)) < N * N / 4


@each_use
@pytest.mark.parametrize("name", DENSE)
def test_a_dense_matrix_is_factored_once(name, use, way, monkeypatch):
    function, inputs = problem(DENSE[name], use)
    assert not re.search(WHOLE, backward_plan(way, function, inputs, monkeypatch)[1])
    if way == "backend":
        with reporting(logging.DEBUG) as report:
            compiled(function)(*inputs)
        assert len(report.find(WHOLE)) == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", [*STRUCTURED, *DENSE])
def test_gradients_on_a_gpu(name, way):
    function, inputs = problem((STRUCTURED | DENSE)[name], "density", "cuda")
    assert_matches_eager(function, *inputs, through=WAYS[way](function), tolerance=1e-7)


@pytest.mark.parametrize("name", ["low rank", "general"])
def test_an_op_that_is_left_between_two_solves(name):
    make, *_ = matrix = (STRUCTURED | DENSE)[name]

    def function(y, *parts):
        a = make(*parts)
        return L.solve(a, L.solve(a, y).cummax(0).values)

    inputs = [each.detach() for each in problem(matrix, "solve")[1]]
    report = assert_matches_eager(function, *inputs, tolerance=1e-7, level=logging.DEBUG)
    assert len(report.find(WHOLE)) == (name == "general")


@pytest.mark.parametrize("way", WAYS)
def test_a_product_that_is_never_formed_is_not_saved(way, monkeypatch):
    def ridge(x, y):
        return L.inv(x.T @ x + eye(x)) @ x.T @ y

    inputs = [normal(*shape, dtype=torch.float64, grad=True) for shape in ((700, N), (700,))]
    through, plan = backward_plan(way, ridge, inputs, monkeypatch)
    assert not re.search(WHOLE, plan)
    assert [each.numel() for each in saved_by(through, inputs)].count(700 * N) == 1


@pytest.mark.parametrize("name", ["general", "definite"])
def test_a_quadratic_form_needs_no_factors(name):
    def function(y, *parts):
        a, columns = DENSE[name][0](*parts), torch.stack([y, y.cos()], 1)
        return y @ L.solve(a, y), (columns * L.solve(a, columns)).sum()

    through, inputs = compiled(function), problem(DENSE[name], "solve")[1]
    assert_matches_eager(function, *inputs, through=through, tolerance=1e-7)
    assert max(each.numel() for each in saved_by(through, inputs)) < N * N / 4


def test_adding_to_a_diagonal_in_place(monkeypatch):
    def function(y, w, d):
        a = w @ w.T
        a.diagonal().add_(d.exp())
        a.diagonal(dim1=-2, dim2=-1).add_(0.5)
        return L.solve(a, y)

    through, _ = backward_plan("backend", function, inputs := problem(STRUCTURED["low rank"], "solve")[1], monkeypatch)
    assert max(each.numel() for each in saved_by(through, inputs)) < N * N / 4


def test_a_saved_triangle_is_still_one(monkeypatch):
    def function(y, x):
        return L.solve(L.cholesky(kernel(x) + eye(x)), y)

    assert not re.search(
        WHOLE, backward_plan("backend", function, problem(DENSE["definite"], "solve")[1], monkeypatch)[1]
    )


def test_jax_saves_factors_too():
    jax = pytest.importorskip("jax")
    a, y = np.eye(N, dtype=np.float32) + np.tri(N, dtype=np.float32).T[::-1] / N, np.ones(N, np.float32)
    pull_back = jax.vjp(tensorc.compile("solve(A, y)"), a, y)[1]
    assert any(each.dtype == np.int32 for each in jax.tree.leaves(pull_back))
    np.testing.assert_allclose(pull_back(y)[1], np.linalg.solve(a.T, y), rtol=1e-4)


def decomposed(a):
    return L.eigh(a + a.mT).eigenvectors * L.svd(a).U


@pytest.mark.parametrize(
    "through",
    [
        lambda: compiled(decomposed),
        lambda: compiled(lambda a: torch.utils.checkpoint.checkpoint(decomposed, a, use_reentrant=False)),
        lambda: tensorc.torch.jit(decomposed),
    ],
    ids=["backend", "checkpoint", "jit"],
)
def test_vectors_with_arbitrary_signs_are_saved(through):
    a = normal(50, 3, 3, dtype=torch.float64, grad=True)
    saved = [each.abs() for each in saved_by(through(), [a]) if each.shape == a.shape]
    for vectors in (L.eigh(a + a.mT).eigenvectors.abs(), L.svd(a).U.abs()):
        assert any(torch.allclose(each, vectors) or torch.allclose(each.mT, vectors) for each in saved)


def test_never_wait_leaves_out_what_is_checked_on_a_gpu():
    a, y = np.empty((4096, 4)), np.empty(4096)
    for never_wait in (False, True):
        function = tensorc.compile("solve(W @ W.mT + eye(4096), y)", never_wait=never_wait)
        assert ("Woodbury" in function.explain(a, y, target="sm_90")) != never_wait
        assert "Woodbury" in function.explain(a, y, target="cpu")
