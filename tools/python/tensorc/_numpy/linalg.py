"""`numpy.linalg`, and the array API's extension of that name."""

import functools
import math
import operator
from typing import Any, NamedTuple

from tensorc._core import Error
from tensorc._dtype import DType
from tensorc._expr import Expr, ops, results_of_op
from tensorc._numpy import products, shapes
from tensorc._numpy.base import axes_in, extents, inexact, operand, tensor
from tensorc._numpy.products import matmul, tensordot, vecdot
from tensorc._numpy.shapes import matrix_transpose
from tensorc._numpy.types import finfo

__all__ = ["cholesky", "cond", "cross", "det", "diagonal", "eigh", "eigvalsh", "inv", "lstsq", "matmul", "matrix_norm"]
__all__ += ["matrix_power", "matrix_rank", "matrix_transpose", "multi_dot", "norm", "outer", "pinv", "qr", "slogdet"]
__all__ += ["solve", "svd", "svdvals", "tensordot", "trace", "vecdot", "vector_norm"]


class EighResult(NamedTuple):
    eigenvalues: Expr
    eigenvectors: Expr


class QRResult(NamedTuple):
    Q: Expr
    R: Expr


class SlogdetResult(NamedTuple):
    sign: Expr
    logabsdet: Expr


class SVDResult(NamedTuple):
    U: Expr
    S: Expr
    Vh: Expr


def _named(kind: Any, name: str, a: Any, *arguments: Any) -> Any:
    results = results_of_op(name, (tensor(a), *arguments), {})
    return results if isinstance(results, Expr) else kind(*results)


def cholesky(a: Any, /, *, upper: bool = False) -> Expr:
    return ops.cholesky(tensor(a).mH).mH if upper else ops.cholesky(tensor(a))


def solve(a: Any, b: Any) -> Expr:
    return ops.solve(tensor(a), tensor(b))


def inv(a: Any) -> Expr:
    return ops.inv(tensor(a))


def det(a: Any) -> Expr:
    return ops.det(tensor(a))


def slogdet(a: Any) -> Any:
    return _named(SlogdetResult, "slogdet", a)


def qr(a: Any, mode: str = "reduced") -> Any:
    return _named(QRResult, "qr", a, mode)


def eigh(a: Any, UPLO: str = "L") -> Any:
    return _named(EighResult, "eigh", a, UPLO)


def eigvalsh(a: Any, UPLO: str = "L") -> Expr:
    return ops.eigvalsh(tensor(a), UPLO)


def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    return _named(SVDResult, "svd", a, full_matrices, compute_uv)


def svdvals(x: Any, /) -> Expr:
    return ops.svdvals(tensor(x))


def matrix_power(a: Any, n: int) -> Expr:
    return ops.matrix_power(tensor(a), n)


def multi_dot(arrays: Any) -> Expr:
    """The compiler orders the chain."""
    return functools.reduce(operator.matmul, map(tensor, arrays))


def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = 1e-15) -> Expr:
    fraction = rtol if rcond is None else rcond
    return ops.pinv(tensor(a), None if fraction is None else operand(fraction))


def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Expr:
    A = tensor(A)
    if A.ndim < 2:
        return ops.sum(ops.any(A))
    if tol is not None:
        return ops.sum(svdvals(A) > tensor(tol)[..., None], -1)
    return ops.matrix_rank(A, None if rtol is None else operand(rtol))


class _Residuals:
    """NumPy gives none if the rank is not full."""

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "dtype") or not name.startswith("_"):
            raise Error("the number of lstsq's residuals depends on the data: compute ((a @ x - b) ** 2).sum(0)")
        raise AttributeError(name)


def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, ...]:
    a = inexact(a)
    fraction = None if rcond is None else ops.where(rcond < 0, finfo(a).eps / 2, rcond)
    return (
        ops.pinv(a, fraction) @ tensor(b),
        _Residuals(),
        ops.astype(ops.matrix_rank(a, fraction), DType.i32),
        svdvals(a),
    )


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Expr:
    return ops.norm(tensor(x), ord, axis, keepdims)


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Expr:
    return norm(x, ord, (-2, -1), keepdims)


def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Expr:
    x = tensor(x)
    axes = axes_in(x.ndim, axis)
    if len(axes) == 1:
        return norm(x, ord, axes, keepdims)
    rows = shapes.moveaxis(x, axes, range(x.ndim - len(axes), x.ndim))
    kept = extents(rows)[: x.ndim - len(axes)]
    norms = norm(ops.reshape(rows, (*kept, math.prod(extents(rows)[len(kept) :]))), ord, -1)
    return shapes.expand_dims(norms, axes) if keepdims else norms


def cond(x: Any, p: Any = None) -> Expr:
    if p is not None and p not in (2, -2):
        return matrix_norm(x, ord=p) * matrix_norm(inv(x), ord=p)
    values = svdvals(x)
    return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]


def diagonal(x: Any, /, *, offset: int = 0) -> Expr:
    return shapes.diagonal(x, offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Expr:
    return products.trace(x, offset, -2, -1, dtype)


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Expr:
    return products.cross(x1, x2, axis=axis)


def outer(x1: Any, x2: Any, /) -> Expr:
    if tensor(x1).ndim != 1 or tensor(x2).ndim != 1:
        raise Error(f"linalg.outer: needs two vectors, but got {x1!r} and {x2!r}")
    return products.outer(x1, x2)
