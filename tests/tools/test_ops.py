"""Every op gives NumPy's type, shape and values. With --check, so does the reference interpreter."""

import math
import re

import numpy as np
import pytest
from cli import output, results, sample, saved

REAL = ["f16", "f32", "f64"]
INEXACT = [*REAL, "c64", "c128"]
INTEGER = ["i8", "u16", "i32", "i64", "u64"]
ORDERED = REAL + INTEGER
NUMERIC = INEXACT + INTEGER
EVERY = [*NUMERIC, "bool"]
SOLVED = ["f32", "f64", "c64", "c128", "i32"]

SHAPES = {"A": (2, 4, 5), "B": (2, 4, 5), "M": (5, 3), "S": (3, 4, 4), "v": (5,), "w": (3,)}
TOLERANCES = {2: 4e-3, 4: 2e-6, 8: 1e-13}  # By the bytes of a real number.


def diag_embed(v, offset):
    return np.apply_along_axis(np.diag, -1, v, offset)


def softmax(a, axis):
    powers = np.exp(a - a.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def logsumexp(a, axis):
    return np.logaddexp.reduce(a.astype(float), axis).astype(a.dtype)


def log_softmax(a, axis):
    return (a - np.logaddexp.reduce(a.astype(float), axis, keepdims=True)).astype(a.dtype)


def recurrence(a, b):
    h = b.astype(np.cumsum(b).dtype)
    for t in range(1, b.shape[-1]):
        h[..., t] += a[..., t] * h[..., t - 1]
    return h


def erf(a):
    return np.vectorize(math.erf)(a).astype(a.dtype)


def added_at(a, key, values):
    sums = a.astype(np.float32) if a.dtype == np.float16 else a.copy()
    np.add.at(sums, key, values)
    return sums.astype(a.dtype)


def pack_tril(a, k=0):
    return a[(..., *np.tril_indices(a.shape[-2], k, a.shape[-1]))]


# Rows of types, a program, and the same in Python unless that is the same text.
TABLE = [
    (EVERY, "tril(A), triu(A, 1), tril(A, -2), triu(A, k=9)"),
    (NUMERIC, "tril(A, 1, fill=7)", "where(tri(4, 5, 1, bool), A, 7),"),
    (EVERY, "triu(A, axes=(2, 0))", "triu(A.transpose(1, 2, 0)).transpose(2, 0, 1),"),
    (EVERY, "symmetric(S)", "where(tri(4, dtype=bool), S, S.swapaxes(1, 2)),"),
    (EVERY, "symmetric(S, lower=False)", "where(tri(4, dtype=bool), S.swapaxes(1, 2), S),"),
    (NUMERIC, "antisymmetric(S)", "tril(S, -1) - tril(S, -1).swapaxes(1, 2),"),
    (NUMERIC, "antisymmetric(S, lower=False)", "triu(S, 1) - triu(S, 1).swapaxes(1, 2),"),
    (EVERY, "pack_tril(A), pack_tril(M, -1), pack_tril(S, 2)"),
    (EVERY, "unpack_tril(pack_tril(S, 1), 1), unpack_tril(pack_tril(S, -2), -2)", "tril(S, 1), tril(S, -2)"),
    (
        EVERY,
        "p[i < 3] = 2 * i - 3; take(A, p, 2), take(M, p[:, None])",
        "A[..., [-3, -1, 1]], take(M, [[-3], [-1], [1]])",
    ),
    (
        EVERY,
        "p[i < 3] = 2 * i - 3; take_along_axis(M, p[None, :]), S[p, :, p], scatter_add(S, p, S[:, :3], 1)",
        "take_along_axis(M, p := array([[-3, -1, 1]]), -1), S[p[0], :, p[0]], added_at(S, s_[:, p[0]], S[:, :3])",
    ),
    (EVERY, "csr(M[0, :3], arange(3), arange(4), 4)", "pad(diag(M[0, :3]), ((0, 0), (0, 1))),"),
    (SOLVED, "cholesky(S + 40 * eye(4, dtype=i8))", "linalg.cholesky(S + 40 * eye(4, dtype=int8)),"),
    (
        SOLVED,
        "T = S + 40 * eye(4, dtype=i8); solve_triangular(T, A[0]), solve_triangular(T[0], A, lower=False)",
        "linalg.solve(tril(T := S + 40 * eye(4, dtype=int8)), A[:1]), linalg.solve(triu(T[:1]), A)",
    ),
    (
        SOLVED,
        "T = S / 8 + 4 * eye(4, dtype=i8); solve(T, A[0]), inv(T), det(T), slogdet(T)[1], adjugate(T) / 64",
        "linalg.solve(T := S / 8 + 4 * eye(4, dtype=int8), A[:1]), linalg.inv(T), (D := linalg.det(T)), "
        "linalg.slogdet(T)[1], D[:, None, None] * linalg.inv(T) / 64",
    ),
    (
        ["f64", "c128"],
        "T = S / 8; qr(M)[1], eigvalsh(T), abs(eigh(T, 'U')[1]), svd(M)[1], svdvals(A), norm(M, 2), "
        "eigvalsh(posdef(T), 'U')",
        "linalg.qr(M)[1], (w := linalg.eigvalsh(S / 8)), abs(linalg.eigh(S / 8, 'U')[1]), linalg.svd(M)[1], "
        "linalg.svd(A)[1], linalg.norm(M, 2), w",
    ),
    (NUMERIC, "kron(M, w), block([[M, M], [M[:2], zeros((2, 3), i16)]]), block([v, w])"),
    (EVERY, "diagonal(A, 1, 1, 2), diagonal(A, -1, 2, 0), diagonal(M, 7)"),
    (EVERY, "diag_embed(M, 1), diag_embed(v, -2)"),
    (EVERY, "trace(M), trace(A, 1, -2, -1)"),
    (["f64"], "eye(3), eye(2, 4, 1), eye(4, k=-1, dtype=i16)"),
    (EVERY, "extract_diagonal(S, 2, 1)", "einsum('bii->bi', S),"),
    (EVERY, "embed_diagonal(M, 1, 0)", "diag_embed(M, 0).transpose(1, 0, 2),"),
    (EVERY, "A @ M, v @ M, A @ v, matmul(v, v), outer(v, w)"),
    (NUMERIC, 'einsum("bij,jk,k->ib", A, M, w), einsum("...ii", S), einsum("bij,bkj", A, B)'),
    (NUMERIC, "tensordot(A, M, 1), tensordot(A, B, ((0, 2), (0, 2)))"),
    (NUMERIC, "gemm(M, M, outer(w, w), alpha=2, beta=3, trans_a=True)", "2 * M.T @ M + 3 * outer(w, w),"),
    (["c64", "c128"], "gemm(M, M, trans_b=True, conj_b=True), M.mH", "M @ M.conj().T, M.conj().T"),
    (EVERY, "transpose(A, (1, 2, 0)), reshape(A, (5, -1)), broadcast_to(v, (2, 5)), flip(A, 1), flip(M), M.T"),
    (EVERY, "stack((A, B), 2), roll(A, 7), roll(A, (1, -2), (0, 2)), repeat(M, 2, 1), repeat(v, 3), tile(v, (2, 3))"),
    (EVERY, 'pad(M, (7, 2), "edge"), pad(M, (7, 2), "reflect"), pad(M, (7, 2), "symmetric"), pad(M, (7, 2), "wrap")'),
    (EVERY, "sliding_window(A, 3, 1), diff(A), diff(A, 2, 1), diff(w, 5)"),
    (NUMERIC, "cross(M, w), cross(M.T, M[::-1].T, axis=0), matrix_power(S, 0), matrix_power(S, 2)"),
    (EVERY, "full((2, 5), v), ones((2, 3), v.dtype), full(3, 1, v.dtype), full((), 2.5)"),
    (["f64"], "arange(4), arange(9, -2, -3), arange(0.5, 2, 0.1), arange(3, 1), arange(3, dtype=u8)"),
    (NUMERIC, "linspace(0, 1, 7), linspace(v, A, 4), linspace(2, w, 3, endpoint=False)"),
    (ORDERED, 'searchsorted(sort(v), A), searchsorted(sort(v), A, "right"), interp(A, sort(v), M[:, 0])'),
    (["f32", "f64", "i32", "u16"], "quantile(A, 0.3), quantile(A, linspace(0, 1, 4), (0, 2), keepdims=True)"),
    (
        ["f64", "c128", "i32"],
        "pinv(M), matrix_rank(A), matrix_rank(outer(v, w)), matrix_power(S + 40 * eye(4, dtype=i8), -3)",
        "linalg.pinv(M), linalg.matrix_rank(A), linalg.matrix_rank(outer(v, w)), "
        "linalg.matrix_power(S + 40 * eye(4, dtype=int8), -3)",
    ),
    (["f32"], "to_blocks(A) + 1", "A + 1,"),
    (EVERY, "concat((A, B), 1), pad(M, ((1, 0), (2, 3)))"),
    (EVERY, "A[1, ::-2, None, 1:4], A[..., -1], v[4:1], M[-9:9:2]"),
    (ORDERED, "astype(A, f32), astype(A, bool), astype(A, c128), astype(abs(A), u8)"),
    (NUMERIC, "A + B, A - v, A * B, -A, A / where(B == 0, 1, B), A ** 2, A != B, abs(A), conj(A), real(A), imag(A)"),
    (ORDERED, "A // where(B == 0, 1, B), A % where(B == 0, 1, B), A < B, A >= B, sign(A)"),
    ([*ORDERED, "bool"], "minimum(A, B), maximum(A, v), max(A), min(A, 1), max(A, axis=(0, 2), keepdims=True)"),
    ([*INTEGER, "bool"], "A & B, A | v, A ^ B, ~A, A << B, A >> B"),
    ([*INEXACT, "i32"], "tan(A), sinh(A), cosh(A), log2(A), log10(A), round(A), isinf(A / B), isfinite(A / B)"),
    ([*INEXACT, "i32"], "asin(A), acos(A), atan(A), asinh(A), acosh(A), atanh(A)"),
    (ORDERED, "cbrt(A), trunc(A), round(A, 1), round(A, -1), signbit(A), clip(A, B, 1), clip(A, None, v)"),
    (ORDERED, "atan2(A, B), hypot(A, B), logaddexp(A, B), copysign(A, B), nextafter(A, B)"),
    ([*INEXACT, "i32"], "sqrt(A), exp(A), expm1(A), sin(A), cos(A), tanh(A), log(abs(A) + 1), log1p(abs(A))"),
    (INEXACT, "log(where(A == 0, 1, A)), (abs(A) + 1) ** B, isnan(A / B)"),
    (REAL, "floor(A), ceil(A), erf(A), softmax(A, -1), softmax(A, 0), log(A)"),
    (REAL, "rsqrt(A), sigmoid(A)", "1 / sqrt(A), 1 / (1 + exp(-A))"),
    (EVERY, "sum(A), sum(A, 1, keepdims=True), prod(A, 0), mean(A, (0, 2)), cumsum(A, 1), cumsum(M), sum(v[:0])"),
    (EVERY, "argmax(A), argmin(A, 1), argmax(A, -1, keepdims=True), any(A, (0, 2)), all(A, 1), all(v[:0])"),
    (EVERY, "var(A), var(A, (0, 2), ddof=1), std(A, 1, keepdims=True), cumprod(A, 1), recurrence(v, A)"),
    (
        ORDERED,
        "sort(A), argsort(A, 1), topk(A, 2, 0)[0]",
        "sort(A), argsort(A, 1, kind='stable'), sort(A, 0)[:-3:-1]",
    ),
    (REAL, "logsumexp(A, 1), log_softmax(A, -1)"),
    (REAL, "grad(sum(A * stop_gradient(A)), A), vjp(A * B, A, B), jvp(variable(A) * B, B, A)", "A, B * B, A * A"),
    (NUMERIC, "C[b, i, j] = where(j <= i, sum[k](A[b, i, k] * M[k, j]), 0)", "tril(A @ M),"),
    (NUMERIC, "y[i < 3] = sum[k < 3](w[k] * v[i + k])", "convolve(v, w[::-1], 'valid'),"),
]


def pad(x, widths, mode="constant", **named):
    """NumPy 1.24 wraps wrongly past one period."""
    if mode != "wrap":
        return np.pad(x, widths, mode, **named)
    return x[np.ix_(*(np.arange(-widths[0], extent + widths[1]) % extent for extent in x.shape))]


def quantile(x, *arguments, **named):
    """NumPy 1.24 gives f64 for f32."""
    return np.quantile(x, *arguments, **named).astype(
        x.dtype if x.dtype.kind == "f" and np.isscalar(arguments[0]) else float
    )


NAMES = {
    **vars(np),
    **{"diag_embed": diag_embed, "softmax": softmax, "erf": erf, "concat": np.concatenate, "astype": np.ndarray.astype},
    **{"logsumexp": logsumexp, "log_softmax": log_softmax, "recurrence": recurrence},
    **{"sliding_window": np.lib.stride_tricks.sliding_window_view, "matrix_power": np.linalg.matrix_power},
    **{"pack_tril": pack_tril, "added_at": added_at, "abs": np.abs, "max": np.amax, "min": np.amin, "bool": bool},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{"pad": pad, "quantile": quantile, "trunc": lambda x: np.trunc(x).astype(x.dtype)},
    **{"f32": np.float32, "c128": np.complex128, "u8": np.uint8, "i16": np.int16},
}


def assert_close(got, wanted):
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    if wanted.dtype.kind in "fc":
        tolerance = TOLERANCES[wanted.real.dtype.itemsize]
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize(
    ("dtype", "program", "python"), [(dtype, row[1], row[-1]) for row in TABLE for dtype in row[0]]
)
def test_op(dtype, program, python):
    used = set(re.findall(r"\w+", program))
    inputs = {name: sample(dtype, shape, seed) for seed, (name, shape) in enumerate(SHAPES.items()) if name in used}
    with np.errstate(all="ignore"):
        expected = eval(python, {**NAMES, **inputs})
    for got, wanted in zip(results(program, *saved(**inputs), "--check"), expected, strict=True):
        assert_close(got, np.asarray(wanted))


@pytest.mark.parametrize("dtype", EVERY)
def test_promotion(dtype):
    others = {f"x_{other}": sample(other, (3,), 1) for other in EVERY}
    a = sample(dtype, (3,))
    products = results(", ".join(f"A * {name}" for name in others), *saved(A=a, **others), "--check")
    for got, other in zip(products, others.values(), strict=True):
        assert_close(got, a * other)


def test_the_table_has_every_op():
    listed = set(re.findall(r"^  (\w+)\(", output("ops"), re.MULTILINE))
    tested = set(re.findall(r"(\w+)\(", " ".join(row[1] for row in TABLE)))
    assert listed == tested
