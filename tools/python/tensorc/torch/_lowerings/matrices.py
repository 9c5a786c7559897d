"""Triangles, diagonals, products and solves."""

from tensorc._expr import Expr
from tensorc.torch._lowerings.base import Checked, Lowering, OnGpu, UnsupportedError, is_inexact, ops, untyped


def _scaled(x: Expr, factor: complex) -> Expr:
    return x if factor == 1 else (factor if is_inexact(x.dtype) else ops.astype(factor, x.dtype)) * x


def _add_product(c: Expr, a: Expr, b: Expr, *, beta: complex = 1, alpha: complex = 1) -> Expr:
    """With a beta of 0, even NaN in `c` has no effect."""
    if alpha == 0:
        raise UnsupportedError("whether an alpha of 0 hides NaN depends on the library")
    product = _scaled(a @ b, alpha)
    return product if beta == 0 else product + _scaled(c, beta)


def _factor(a: Expr, upper: bool) -> Expr:
    return ops.cholesky(a.mH).mH if upper else ops.cholesky(a)


def _cholesky(a: Expr, *, upper: bool = False) -> Checked:
    factor = _factor(a, upper)
    return Checked(factor, ops.isnan(ops.diagonal(factor)), OnGpu.RAISES)


def _cholesky_ex(a: Expr, *, upper: bool = False, check_errors: bool = False) -> list[Expr]:
    """Only the factor: tensorc does not tell at which row it failed."""
    if check_errors:
        raise UnsupportedError("it is to raise an error that names the row at which it failed")
    return [_factor(a, upper)]


def _solve_triangular(t: Expr, b: Expr, *, upper: bool, left: bool = True, unitriangular: bool = False) -> Expr:
    if left:
        return ops.solve_triangular(t, b, lower=not upper, unit=unitriangular)
    return ops.solve_triangular(t.mT, b.mT, lower=upper, unit=unitriangular).mT


TABLE: dict[str, Lowering] = {
    "tril": untyped(ops.tril),
    "triu": untyped(ops.triu),
    "pack_tril": untyped(ops.pack_tril),
    "diag_embed": untyped(ops.diag_embed),
    "trace": untyped(ops.trace),
    **dict.fromkeys(("mm.default", "bmm.default", "mv", "dot"), untyped(ops.matmul)),
    **dict.fromkeys(("addmm.default", "baddbmm.default", "addmv"), untyped(_add_product)),
    "vdot": untyped(lambda a, b: ops.conj(a) @ b),
    "linalg_cholesky": untyped(_cholesky),
    "linalg_cholesky_ex": untyped(_cholesky_ex),
    "linalg_solve_triangular": untyped(_solve_triangular),
}
