"""PyTorch's flag for TF32 reaches the backend's matrix products, whenever it is set, and nothing else."""

import pytest
from compiled import compiled, normal, seeded, torch  # noqa: F401
from tensorc.torch import _nodes, _region, _tf32

needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

# Each is of a positive definite matrix and another.
EXACT = {
    "mul and sum": lambda a, b: (a[:, :, None] * b[None]).sum(1),
    "expanded": lambda a, b: (a[:, None].repeat(1, len(a), 1) * 2 * b.expand(len(a), -1, -1)).mean(2),
    "cholesky": lambda a, b: torch.linalg.cholesky(a),
    "solve": lambda a, b: torch.linalg.solve_triangular(a, b, upper=False),
}


@pytest.fixture
def set_precision():
    before = torch.backends.cuda.matmul.fp32_precision
    yield lambda precision: setattr(torch.backends.cuda.matmul, "fp32_precision", precision)
    torch.backends.cuda.matmul.fp32_precision = before


@pytest.fixture
def calls(monkeypatch):
    """Whether each region that runs has TF32, and its ops, if the CPU were a GPU."""
    seen, run = [], _region.Region.run

    def note_and_run(region, *arguments):
        seen.append((region._options.tf32, set(map(_nodes.family_of, region.body))))
        return run(region, *arguments)

    monkeypatch.setattr(_tf32, "_could_be_rounded", lambda node: True)
    monkeypatch.setattr(_region.Region, "run", note_and_run)
    return seen


def operands(n, device="cpu"):
    x = normal(n, n, device=device)
    return x @ x.T / n + torch.eye(n, device=device), normal(n, n, device=device)


@pytest.mark.parametrize("name", EXACT)
def test_only_regions_of_products_have_tf32(name, calls, set_precision):
    def function(a, b):
        return b.triu() @ EXACT[name](a @ a.T, b)

    inputs, fast = operands(8), compiled(function)
    for precision, wanted in [("tf32", [True, False, True]), ("ieee", [False])] * 2:
        set_precision(precision)
        torch.testing.assert_close(fast(*inputs), function(*inputs), rtol=1e-3, atol=1e-3)
        assert [has_tf32 for has_tf32, _ in calls] == wanted
        assert {"triu", "mm"} <= calls[-1][1]
        calls.clear()


def test_norms_and_softmax_cut_no_region(calls, set_precision):
    def function(x, w):
        return (torch.nn.functional.layer_norm(x @ w, (8,), w[0]) @ w).softmax(1).sum()

    set_precision("tf32")
    compiled(function)(normal(6, 8, grad=True), normal(8, 8, grad=True)).backward()
    assert [has_tf32 for has_tf32, _ in calls] == [True, True]


def test_the_backward_pass_follows_the_flag_of_its_own_time(calls, set_precision):
    set_precision("tf32")
    total = compiled(lambda x: (x @ x).sum())(normal(8, 8, grad=True))
    set_precision("ieee")
    total.backward()
    assert [has_tf32 for has_tf32, _ in calls] == [True, False]


def error_of(got, exact):
    return ((got - exact).abs().max() / exact.abs().max()).item()


@needs_a_gpu
@pytest.mark.parametrize("name", EXACT)
def test_only_products_are_rounded(name, set_precision):
    def function(a, b):
        return EXACT[name](a, b), a @ b

    inputs, fast = operands(512, "cuda"), compiled(function)
    exact = function(*(each.double() for each in inputs))
    for precision in ("tf32", "ieee", "tf32"):
        set_precision(precision)
        other, product = map(error_of, fast(*inputs), exact)
        assert other < 1e-5
        assert (product > 1e-5) == (precision == "tf32")
