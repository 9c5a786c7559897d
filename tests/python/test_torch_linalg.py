"""`torch.linalg` through the backend: values, gradients, layouts and errors."""

import math

import pytest
import tensorc
from compiled import assert_matches_eager, compiled, normal, on_each_device, reporting, seeded, torch  # noqa: F401

pytest.importorskip("tensorc.torch")

L = torch.linalg
WIDE = torch.float64


def eye(a):
    return torch.eye(a.shape[-1], dtype=a.dtype, device=a.device)


def definite(a):
    return a @ a.mH + eye(a)


def matrices(*shape, device="cpu", dtype=WIDE, grad=False):
    """Well conditioned, though LU has to exchange their rows."""
    a = normal(*shape, device=device, dtype=dtype) / math.sqrt(8 * shape[-1])
    return (a + eye(a).roll(1, 0)).requires_grad_(grad)


def square_root(a, **settings):
    w, v = L.eigh(a, **settings)
    return (v * w.abs().sqrt()[..., None, :]) @ v.mH


def polar(a, **settings):
    u, s, vh = L.svd(a, **settings)
    return u[..., : s.shape[-1]] @ vh[..., : s.shape[-1], :], s


# Each takes square matrices, and matrices with as many rows.
FORMULAS = {
    "solves": lambda a, b: (L.solve(a, b), L.solve(a, b[..., 0]), L.solve(a.mT, b), L.solve_ex(a, b.mT, left=False)[0]),
    "inverses": lambda a, b: (L.inv(a) @ b, torch.inverse(2 * a), L.inv_ex(a.mT).inverse.diagonal(0, -2, -1).sum(-1)),
    "determinants": lambda a, b: (L.det(a), *L.slogdet(a.mT * 2), torch.logdet(definite(a)), L.solve(a, b)),
    "symmetric": lambda a, b: (L.solve(definite(a), b), L.solve(a + a.mH + eye(a) * 0.37, b), L.slogdet(a + a.mH)[1]),
    "cholesky": lambda a, b: (
        torch.cholesky_solve(b, L.cholesky(definite(a))),
        torch.cholesky_inverse(L.cholesky_ex(definite(a), upper=True).L, upper=True),
    ),
    "qr": lambda a, b: (*L.qr(a), *L.qr(b), *L.qr(b.mT)),
    "eigh": lambda a, b: (square_root(a), square_root(a, UPLO="U"), L.eigvalsh(definite(a))),
    "svd": lambda a, b: (*polar(b), *polar(b.mT, full_matrices=False), L.svdvals(a)),
    "norms": lambda a, b: [L.matrix_norm(b, order) for order in ("fro", "nuc", 1, -2, 2, math.inf)],
}
# The order, the batch and the type.
CASES = [(1, (2,), WIDE), (3, (5,), torch.complex128), (40, (), WIDE), (200, (), WIDE)]
SHARING = ["solves", "inverses", "determinants", "symmetric"]


@on_each_device
@pytest.mark.parametrize(
    ("name", "order", "batch", "dtype"),
    [(name, *case) for name in FORMULAS for case in CASES] + [(name, 70, (2,), torch.complex128) for name in SHARING],
)
def test_values_and_gradients(name, order, batch, dtype, device):
    a = matrices(*batch, order, order, device=device, dtype=dtype, grad=True)
    b = normal(*batch, order, 2, device=device, dtype=dtype, grad=True)
    assert assert_matches_eager(FORMULAS[name], a, b, tolerance=1e-7).left == {}


@on_each_device
@pytest.mark.parametrize("name", ["solves", "determinants", "cholesky", "svd"])
def test_sizes_that_change(name, device):
    function = compiled(FORMULAS[name], dynamic=True)
    for count, order in ((4, 3), (5, 40), (4, 80)):
        a, b = (
            matrices(count, order, order, device=device, grad=True),
            normal(count, order, 2, device=device, dtype=WIDE),
        )
        assert assert_matches_eager(FORMULAS[name], a, b, through=function, tolerance=1e-7).left == {}


@on_each_device
@pytest.mark.parametrize("name", ["solves", "determinants", "eigh", "triangle"])
def test_jit_has_the_derivatives_of_pytorch(name, device):
    function = FORMULAS.get(name, lambda a, b: L.cholesky(a + 3 * eye(a)) @ b)
    dtype = WIDE if name == "triangle" else torch.complex128  # There PyTorch's gradient is not Hermitian.
    a, b = (matrices(2, 3, 3, device=device, dtype=dtype, grad=True) for _ in "ab")
    assert_matches_eager(function, a, b, through=tensorc.torch.jit(function), tolerance=1e-9)


@on_each_device
def test_inference_has_the_layouts_of_eager(device):
    def function(a, b):
        factors = *L.qr(b), *L.qr(b, "complete"), L.qr(b, "r").R, *L.eigh(a), *L.svd(b), L.cholesky(definite(a))
        return *factors, L.inv(a), L.solve(a, b), L.solve(a, b.mT, left=False), torch.cholesky_solve(b, a)

    a, b = matrices(2, 5, 5, device=device, dtype=torch.float32), normal(2, 5, 3, device=device)
    with reporting() as report:
        results = compiled(function)(a, b)
    assert report.left == {}
    assert [(each.shape, each.stride()) for each in results] == [(each.shape, each.stride()) for each in function(a, b)]


@on_each_device
@pytest.mark.parametrize("order", [4, 70])
def test_batches_broadcast(order, device):
    def function(a, b, c):
        return (
            L.solve(a, b),
            L.solve(a, b[0, :, 0]),
            L.solve(a[0], c),
            L.solve(a, c[0]),
            L.solve(a[1], c.mT, left=False),
        )

    a = matrices(3, order, order, device=device, grad=True)
    b, c = (normal(*shape, order, 2, device=device, dtype=WIDE, grad=True) for shape in ((1,), (2, 1)))
    assert assert_matches_eager(function, a, b, c, tolerance=1e-9).left == {}


@on_each_device
def test_matrices_made_of_others(device):
    def function(a, b, v):
        return torch.kron(a, b), torch.block_diag(a, v, b.double(), v[0]), torch.diag(v, 1), torch.diag(b, -1)

    inputs = (normal(*shape, device=device, grad=True) for shape in ((2, 3), (4, 2), (3,)))
    assert assert_matches_eager(function, *inputs).left == {}


def test_empty_matrices():
    def function(a, b):
        return L.solve(a, b), L.inv(a), L.det(a), *L.slogdet(a), *L.eigh(a), *L.qr(b), L.svdvals(b), L.cholesky(a)

    assert_matches_eager(function, normal(2, 0, 0), normal(2, 0, 3))
    assert_matches_eager(function, normal(0, 3, 3), normal(0, 3, 2))


def singular(order, device):
    a = matrices(2, order, order, device=device)
    a[1, :, -1] = a[1, -1] = 0
    return a


def message_of(function, *inputs):
    with pytest.raises(L.LinAlgError) as raised:
        function(*inputs)
    return str(raised.value)


RAISING = {
    "solve": lambda a: L.solve(a, a[..., :1]),
    "inverse": lambda a: torch.inverse(a[1]) @ a[0, 0],
    "unread": lambda a: (L.inv(a), a + 1)[1],
    "asked": lambda a: L.solve_ex(a, a, check_errors=True).result,
    "asked of cholesky": lambda a: L.cholesky_ex(a @ a.mT, check_errors=True).L,
    "symmetric": lambda a: L.solve(a @ a.mT, a[..., 0]),
    "kronecker": lambda a: L.inv(torch.kron(a[1], a[0, :2, :2] + 1)).sum(0),
    "low rank": lambda a: L.solve(a[1, :, :1] @ a[1, :, :1].T + torch.diag(a[1].abs().sum(0)), a[0, 0]),
}


@on_each_device
@pytest.mark.parametrize(("order", "grad"), [(3, False), (200, True)])
@pytest.mark.parametrize("name", RAISING)
def test_a_singular_matrix_raises(name, order, grad, device):
    a = singular(order, device).requires_grad_(grad)
    assert message_of(compiled(RAISING[name]), a) == message_of(RAISING[name], a)


@on_each_device
@pytest.mark.parametrize("order", [3, 200])
def test_what_does_not_raise(order, device):
    def function(a, b):
        return L.det(a), *L.slogdet(a.detach()), L.solve(b, a.detach())[0], L.solve(b, a.detach())[1].isnan().any()

    b = matrices(2, order, order, device=device)
    b[1, 0, 0] = math.nan
    assert_matches_eager(function, singular(order, device).requires_grad_(), b, tolerance=1e-9)


@on_each_device
@pytest.mark.parametrize("function", [L.eigvalsh, L.svdvals])
def test_nan_raises_where_it_does_in_eager(function, device):
    def outcome(run):
        try:
            return run(torch.full((3, 3), math.nan, device=device)).isnan().tolist()
        except L.LinAlgError:
            return "raises"

    assert outcome(compiled(function)) == outcome(function)


@on_each_device
@pytest.mark.parametrize("order", [3, 200])
def test_info(order, device):
    def tested(a):
        factor, info = L.cholesky_ex(a @ a.mT)
        return factor[0], info != 0, info.any(), L.inv_ex(a).info == 0, L.solve_ex(a, a).info.sum() > 0

    def exact(a):
        return L.cholesky_ex(a @ a.mT).info, L.inv_ex(a).info

    assert assert_matches_eager(tested, singular(order, device)).left == {}
    for a in (singular(order, device), matrices(2, order, order, device=device)):
        assert set(assert_matches_eager(exact, a).left) == (
            set() if a.is_cpu else {"linalg_cholesky_ex", "linalg_inv_ex"}
        )


def test_pytorch_hands_over_factors_where_it_runs_a_region_again():
    def function(a, b):
        return L.solve(a, b) + L.inv(a) @ b * L.cholesky_ex(-a.detach()).info

    a, b = matrices(80, 80, grad=True), normal(80, 2, dtype=WIDE, grad=True)
    assert assert_matches_eager(function, a, b, tolerance=1e-9).regions == [1, 1]


@pytest.mark.parametrize("function", [L.inv, L.det, L.eigvalsh, L.cholesky, lambda a: L.solve(a, a.float())])
def test_types_that_pytorch_refuses(function):
    with pytest.raises(RuntimeError):
        compiled(function)(torch.eye(3, dtype=torch.bfloat16))


def test_an_input_may_change_after_it_has_been_inverted():
    def gradient(function):
        torch.manual_seed(0)
        leaf = matrices(4, 4, grad=True)
        a = leaf.clone()
        y = function(a)
        a.zero_()
        return torch.autograd.grad(y, leaf)

    def function(a):
        return L.inv(a).sin().sum()

    torch.testing.assert_close(gradient(compiled(function)), gradient(function))


def test_factors_of_ones_own_are_left():
    report = assert_matches_eager(
        lambda a, b: L.lu_solve(*L.lu_factor(a), b), matrices(4, 4), matrices(4, 4, grad=True)
    )
    assert "linalg_lu_solve" in report.left


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_no_wait_where_eager_has_none():
    def function(a, b):
        return L.solve_ex(definite(a), b).result.sum() + torch.logdet(definite(a)) + L.cholesky_ex(a).info.any()

    a, b = matrices(200, 200, device="cuda", grad=True), matrices(200, 200, device="cuda")
    run = compiled(function)
    for is_timed in (False, True):
        torch.cuda._sleep(1 << 30)
        slept = torch.cuda.Event()
        slept.record()
        run(a, b).backward()
        assert not (is_timed and slept.query())
        torch.cuda.synchronize()


@on_each_device
def test_pairs_as_complex_numbers(device):
    def rotate(x, turns):
        pairs = torch.view_as_complex(x.unflatten(-1, (-1, 2)))
        return (
            torch.view_as_real(pairs * turns).flatten(-2) @ x.mT,
            (turns * 2).imag,
            torch.view_as_complex(x[:, :2] * 3),
        )

    turns = normal(5, 3, device=device, dtype=torch.complex64, grad=True)
    assert assert_matches_eager(rotate, normal(5, 6, device=device, grad=True), turns).left == {}
    special = torch.tensor([[1, math.inf], [2, -math.inf], [3, math.nan], [math.inf, 4]], device=device)
    assert_matches_eager(lambda x: torch.view_as_real(torch.view_as_complex(x).clone()), special)
