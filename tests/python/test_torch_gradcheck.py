"""The first and second derivatives of every op, in both modes, agree with finite differences."""

import pytest
import tensorc

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")

# A and B are 3 by 3, C is 2 by 3 by 3, and v has 3 elements. The real parts lie between 0.25 and 1.25.
SHAPES = {"A": (3, 3), "B": (3, 3), "C": (2, 3, 3), "v": (3,)}
PLACES = torch.tensor([[2, 0, 2], [1, 1, 0], [0, 2, 2]])

OF_ONE_NUMBER = "abs sign sqrt rsqrt exp expm1 log log1p sin cos tanh sigmoid conj real variable"
OF_ONE_NUMBER += " sinh cosh asinh atan log2 log10 round"
REDUCTIONS = "sum prod mean var std cumsum cumprod"
ANY_NUMBERS = {
    **{name: f"{name}(v)" for name in OF_ONE_NUMBER.split()},
    **{name: f"{name}(C, 1)" for name in REDUCTIONS.split()},
    **{name: f"{name}(v - 0.75)" for name in ["tan", "asin", "acos", "atanh"]},
    "acosh": "acosh(v + 1)",
    "imag": "imag(v) + v",
    "tril": "tril(C, -1, v[0])",
    "triu": "triu(C, axes=(2, 0))",
    "symmetric": "symmetric(C), symmetric(A[..., None] * B, axes=(0, 1, 2))",
    "antisymmetric": "antisymmetric(C), antisymmetric(A[..., None] * B, False, (2, 0, 1))",
    "pack_tril": "pack_tril(C)",
    "unpack_tril": "unpack_tril(A)",
    "diagonal": "diagonal(C, 1)",
    "diag_embed": "diag_embed(A, -1)",
    "trace": "trace(C)",
    "extract_diagonal": "extract_diagonal(C, 1, 2)",
    "embed_diagonal": "embed_diagonal(A, 0, 2)",
    "matmul": "matmul(C, A)",
    "einsum": "einsum('bii,ij,j->bj', C, A, v)",
    "tensordot": "tensordot(C, A)",
    "outer": "outer(v, A)",
    "gemm": "gemm(A, B, A, v[0], v[1], trans_a=True, conj_b=True)",
    "transpose": "transpose(C, (2, 0, 1))",
    "reshape": "reshape(C.mT, (9, 2))",
    "broadcast_to": "broadcast_to(v[:, None], (2, 3, 2))",
    "flip": "flip(C, 1)",
    "concat": "concat((A, B[1:], A))",
    "pad": "pad(A, (1, 2), constant_values=v[0]), pad(A, 4, 'edge'), pad(A, 4, 'reflect'), pad(v, 4, 'wrap')",
    "stack": "stack((A, B, A), 1)",
    "roll": "roll(C, 4), roll(C, (1, 2), (0, 2))",
    "repeat": "repeat(A, 2, 0)",
    "tile": "tile(A, (2, 1, 3))",
    "sliding_window": "sliding_window(C, 2, 1)",
    "full": "full((2, 3), v)",
    "linspace": "linspace(v, A, 4)",
    "diff": "diff(C, 2, 1)",
    "cross": "cross(A, v)",
    "matrix_power": "matrix_power(A, 3), matrix_power(A + eye(3), -2)",
    "pinv": "pinv(C[:, :2] + eye(2, 3))",
    "take": "take(C, p, 1)",
    "take_along_axis": "take_along_axis(A, p)",
    "scatter_add": "scatter_add(A, p[0], B)",
    "astype": "astype(v, c128)",
    "where": "where(p > 0, A, v)",
    "recurrence": "recurrence(A, C)",
    "cholesky": "cholesky(A @ A.mH + eye(3))",
    "solve_triangular": "solve_triangular(A + eye(3), C), solve_triangular(A, v, lower=False, unit=True)",
    "solve": "solve(A + eye(3), C), solve(C + eye(3), v)",
    **{name: f"{name}(C + eye(3))" for name in ["inv", "det", "slogdet", "adjugate", "posdef", "eigvalsh", "svdvals"]},
    "qr": "qr(C[:, :, :2] + eye(3, 2))[0], qr(A + eye(3))[1], qr(A[:2] + eye(2, 3))[1]",
    "eigh": "abs(eigh(C)[1]) ** 2",
    "svd": "U, s, V = svd(C[:, :, :2], False); U @ V, abs(svd(A[:2])[0]) ** 2",
    "norm": "norm(C), norm(A, 2), norm(v, 3)",
    "kron": "kron(A, v)",
    "block": "block([[A, B], [B, zeros((3, 3))]])",
    "grad": "grad(sum(abs(A @ v) ** 3), v)",
    "vjp": "vjp(sin(A @ v), A, v)",
    "jvp": "jvp(sin(A @ v), A, B)",
    "operators": "+A + v, A - v, -A * v, A / v, A ** v, A ** 3, 2 ** v, C @ v, A.T, C.mH, C[1, ::-2, None]",
}
REAL_NUMBERS = {
    **{name: f"{name}(v)" for name in ["erf", "floor", "ceil", "trunc", "cbrt"]},
    **{name: f"{name}(C, 1)" for name in ["max", "min", "logsumexp", "softmax", "log_softmax", "sort"]},
    "topk": "topk(C, 2, 1)[0]",
    **{name: f"{name}(A, v)" for name in ["minimum", "maximum"]},
    **{name: f"{name}(A - 0.75, v - 0.75)" for name in ["atan2", "hypot", "logaddexp", "copysign"]},
    "nextafter": "nextafter(A, v)",
    "clip": "clip(C, A - 0.25, v)",
    "quantile": "quantile(C, v / 2, 1)",
    "interp": "interp(A, cumsum(v) / 2, B[0])",
    "remainders": "A % v, A // v",
}
WITHOUT_A_CASE = {
    *("eye", "zeros", "ones", "arange", "isnan", "isinf", "isfinite", "signbit", "any", "all"),
    *("argmax", "argmin", "argsort", "searchsorted", "matrix_rank"),
    "csr",  # It needs indices, and is in test_sparse.py.
    # These are tested elsewhere: finite differences see through one, and cannot take the result of the other.
    *("stop_gradient", "to_blocks"),
}


def test_every_op_has_a_case():
    assert set(tensorc.ops.__all__) - WITHOUT_A_CASE == (ANY_NUMBERS | REAL_NUMBERS).keys() - {
        "operators",
        "remainders",
    }


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, "float64") for name in ANY_NUMBERS | REAL_NUMBERS), *((name, "complex128") for name in ANY_NUMBERS)],
)
def test_op(name, dtype):
    function = tensorc.compile((ANY_NUMBERS | REAL_NUMBERS)[name])
    torch.manual_seed(0)
    names = [each for each in function._names if each in SHAPES]
    inputs = [(torch.rand(SHAPES[each], dtype=getattr(torch, dtype)) + 0.25).requires_grad_() for each in names]
    places = {"p": PLACES} if "p" in function._names else {}

    def f(*tensors):
        return function(**dict(zip(names, tensors, strict=True)), **places)

    assert torch.autograd.gradcheck(f, inputs, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(f, inputs, check_fwd_over_rev=True, fast_mode=True)
