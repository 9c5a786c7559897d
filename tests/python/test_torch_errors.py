"""The backend raises what eager PyTorch raises, and waits for a GPU only where that does."""

import re
import subprocess
import sys

import pytest
from compiled import assert_matches_eager, compiled, normal, on_each_device, reporting, seeded, torch  # noqa: F401

F = torch.nn.functional
needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def assert_raises_as_eager(function, *inputs, through=None):
    with pytest.raises((RuntimeError, IndexError)) as wanted:
        function(*inputs)
    with pytest.raises(wanted.type, match=re.escape(str(wanted.value).partition("\n")[0])):
        (through or compiled(function))(*inputs)


# What becomes of an op's result, and of another tensor.
USES = {
    "returned": lambda y, x: y,
    "partly read": lambda y, x: y.flatten()[:1] + 1,
    "unread": lambda y, x: x + 1,
    "only its shape": lambda y, x: torch.zeros_like(y),
}
# With a second operand that is sound, and those that are not.
FAULTS = {
    "embedding": (lambda x, i: F.embedding(i, x), [0, 2], [[0, 3], [0, -1]]),
    "index_select": (lambda x, i: x.index_select(1, i.int()), [0, 1], [[0, 2], [0, -1]]),
    "subscript": (lambda x, i: x[i], [2, -3], [[0, 3], [0, -4], [0, 2**40]]),
    "integers": (lambda x, i: x.long()[:, i], [1, -2], [[0, 2]]),
    "gather": (lambda x, i: x.gather(0, i[None]), [2, 0], [[0, 3], [0, -1]]),
    "subscripts": (lambda x, i: x[i, i], [1, -2], [[0, 2], [0, -3]]),
    "index_add": (lambda x, i: x.index_add(0, i, x[:2]), [2, 2], [[0, 3], [0, -1]]),
    "scatter_add": (lambda x, i: x.scatter_add(0, i[None], x[:1]), [2, 0], [[0, 3], [0, -1]]),
    "scatter": (lambda x, i: x.scatter(0, i[None], 1.5), [2, 0], [[0, 3], [0, -1], [0, 2**32]]),
    "index_put": (lambda x, i: x.index_put((i,), x[0], accumulate=True), [2, -3], [[0, 3], [0, -4]]),
    "cross_entropy": (lambda x, i: F.cross_entropy(x.T, i), [2, -100], [[0, 3], [0, -1]]),
    "one_hot": (lambda x, i: F.one_hot(i, 3), [2, 0], [[0, 3], [0, -1]]),
    "floor_divide": (lambda x, i: x.long() // i, [2, -3], [[1, 0]]),
    "truncation": (lambda x, i: x.long().div(i, rounding_mode="trunc"), [2, -3], [[1, 0]]),
    "remainder": (lambda x, i: 7 % i, [2, -3], [[1, 0]]),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_in_integers(name, use):
    if use == "unread" and name in ("subscript", "subscripts", "integers"):
        pytest.skip("Dynamo drops an unread subscript before any backend sees it")
    op, sound, faulty = FAULTS[name]
    function = lambda x, i: USES[use](op(x, i), x)  # noqa: E731
    fast, x = compiled(function), normal(3, 2, grad=True)
    for each in faulty:
        assert_raises_as_eager(function, x, torch.tensor(each), through=fast)
    assert_matches_eager(function, x, torch.tensor(sound), through=fast)


@on_each_device
@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.parametrize("use", USES)
def test_an_indefinite_matrix(use, grad, device):
    function = lambda a: USES[use](torch.linalg.cholesky(a * 2, upper=grad), a)  # noqa: E731
    fast, a = compiled(function), torch.tensor([[[2.0, 1], [1, 2]], [[1, 2], [2, 1]]], device=device)
    assert not assert_matches_eager(function, (a @ a).requires_grad_(grad), through=fast).left
    assert_raises_as_eager(function, a.requires_grad_(grad), through=fast)


@on_each_device
def test_a_singular_matrix_in_an_op_that_is_left(device):
    assert_raises_as_eager(lambda a: torch.linalg.inv(a + 1) * 2, torch.zeros(3, 3, device=device, requires_grad=True))


# Each is of a tensor of f32.
REFUSED = {
    "clamp": lambda x: x.byte().clamp(0, 300),
    "masked_fill": lambda x: x.half().masked_fill(x > 1, -1e9),
    "masked_fill by a tensor": lambda x: x.half().masked_fill(x > 1, x.abs().sum() * 1e9),
    "masked_fill by a literal": lambda x: x.half().masked_fill(x > 1, torch.tensor(1e9)),
    "full": lambda x: x + torch.full((3,), 300, dtype=torch.int8, device=x.device),
    "pad": lambda x: F.pad(x.half(), (1, 1), value=1e9),
    "alpha": lambda x: torch.add(x.char(), x.char(), alpha=300),
    "hardtanh": lambda x: F.hardtanh(x.half(), -1e9, 1e9),
    "power": lambda x: x.long() ** -1,
    "unlike product": lambda x: x.long() @ x,
    "unlike linear": lambda x: F.linear(x, x.double(), x[0]),
    "unlike solve": lambda x: torch.linalg.solve_triangular(x.half(), x.half(), upper=True),
    "unlike norm": lambda x: F.layer_norm(x, (3,), x[0].double()),
    "scatter past the end": lambda x: x.select_scatter(x[0], 0, 7),
    "scatter of another shape": lambda x: x.slice_scatter(x[:1], 0, 0, 2),
    "softmax of integers": lambda x: x.long().softmax(0),
    "unread": lambda x: (x.long() @ x, x + 1)[1],
}


@on_each_device
@pytest.mark.parametrize("name", REFUSED)
def test_what_eager_refuses_whatever_the_data(name, device):
    function, x = REFUSED[name], normal(3, 3, device=device)
    try:
        function(x)
    except (RuntimeError, IndexError):
        with pytest.raises((RuntimeError, IndexError)):
            compiled(function)(x)
    else:
        assert device == "cuda", "only a GPU lets some of these through"
        assert_matches_eager(function, x, tolerance=0.01)


SYMBOLIC = {
    "clamp": (lambda x, n: x.byte().clamp(0, n), 300),
    "masked_fill": (lambda x, n: x.half().masked_fill(x > 1, n), 70_000),
    "full": (lambda x, n: x + torch.full((3,), n, dtype=torch.int8), -200),
    "power": (lambda x, n: x.long() ** n, -2),
    "divisor": (lambda x, n: x.long() // (n - 9), 9),
}


@pytest.mark.parametrize("name", SYMBOLIC)
def test_a_symbolic_number(name):
    function, refused = SYMBOLIC[name]
    fast, x = compiled(function, dynamic=True), normal(3).abs() * 9
    assert not assert_matches_eager(function, x, 2, through=fast).left
    assert_raises_as_eager(function, x, refused, through=fast)
    assert_matches_eager(function, x, 3, through=fast)


def test_a_fault_in_constants():
    assert_raises_as_eager(lambda x: x + 6 // torch.arange(3), normal(3))
    assert_matches_eager(lambda x: x + torch.arange(3.0)[2 // torch.arange(1, 4)], normal(3))


def test_dead_code_that_cannot_fail_is_dropped():
    with reporting() as report:
        compiled(lambda x: ((x @ x).sort(), x.sin() @ x, x + 1)[-1])(normal(3, 3))
    assert report.find("^forward: (.*)") == ["1 op in 1 region, and 0 left to PyTorch"]


@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.parametrize("draw", [lambda x: torch.rand(5), torch.randn_like, lambda x: x.sigmoid().bernoulli()])
def test_unread_random_numbers_are_still_drawn(draw, grad):
    def function(x):
        draw(x)
        return x * torch.rand(3, 3)

    def observe(each):
        torch.manual_seed(0)
        result = each(torch.ones(3, 3, requires_grad=grad))
        if grad:
            result.sum().backward()
        return result, torch.rand(1)

    torch.testing.assert_close(observe(compiled(function)), observe(function))


@needs_a_gpu
def test_gathers_and_divisions_do_not_wait_for_a_gpu():
    def function(x, i):
        return F.embedding(i, x) + x[-i] + (i // (i + 1))[:, None], torch.linalg.cholesky_ex(x @ x.T + 1).L

    fast, inputs = compiled(function), (normal(3, 4, device="cuda"), torch.tensor([0, 2], device="cuda"))
    wanted = function(*inputs)
    fast(*inputs)
    torch.cuda.set_sync_debug_mode("error")
    try:
        got = fast(*inputs)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close(got, wanted, rtol=1e-3, atol=1e-3)


@needs_a_gpu
def test_an_index_out_of_range_fails_on_the_gpu():
    """In a process of its own, for which it ends CUDA."""
    script = (
        "import torch\n"
        "x, i = torch.ones(3, 2, device='cuda'), torch.tensor([0, 3], device='cuda')\n"
        "torch.compile(lambda x, i: x[i].sum(), backend='tensorc')(x, i).item()"
    )
    assert "device-side assert" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
