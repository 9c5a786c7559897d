"""Factorizations, solves and determinants."""

from collections.abc import Callable, Sequence
from typing import Any

from tensorc import _core
from tensorc._dtype import DType
from tensorc._expr import Expr, results_of_op, to_node
from tensorc.torch._lowerings.base import Checked, Lowering, OnGpu, UnsupportedError, filled, ops, untyped

_FACTORED_TYPES = (DType.f32, DType.f64, DType.c64, DType.c128)


def _require_types(first: Expr, *others: Expr | None) -> None:
    if first.dtype not in _FACTORED_TYPES or any(each is not None and each.dtype != first.dtype for each in others):
        raise UnsupportedError("PyTorch is to raise its error about the types")


def _results_of(op: str, *arguments: Any) -> list[Expr]:
    results = results_of_op(op, arguments, {})
    return [results] if isinstance(results, Expr) else [*results]


def _absent(like: Expr) -> Expr:
    """ATen's result for what was not asked for."""
    return filled((0,), 0, like.dtype)


def _with_info(result: Expr, has_failed: Expr, check: str | None) -> list[Expr] | Checked:
    if check is None:
        return [result, has_failed]
    return Checked([result, filled(has_failed.shape, 0, DType.i32)], has_failed, OnGpu.RAISES)


def _on_either_side(solve: Callable[[Expr, bool], Expr], b: Expr, left: bool, adjoint: bool) -> Expr:
    """A matrix and its adjoint share a factorization, which its transpose does not."""
    return solve(b, adjoint) if left else solve(b.mH, not adjoint).mH


def _are_vectors(a: Expr, b: Expr) -> bool:
    return b.ndim == 1 or (b.ndim == a.ndim - 1 and b.shape == a.shape[:-1])


def _solution(solve: Callable[[Expr, bool], Expr], a: Expr, b: Expr, left: bool, adjoint: bool) -> Expr:
    if _are_vectors(a, b):
        return _on_either_side(solve, b[..., None], left, adjoint)[..., 0]
    return _on_either_side(solve, b, left, adjoint)


def _solve(a: Expr, b: Expr | None, left: bool, adjoint: bool, check: str | None) -> list[Expr] | Checked:
    _require_types(a, b)
    if b is None:
        x = ops.inv(a).mH if adjoint else ops.inv(a)
    else:
        x = _solution(lambda b, is_adjoint: ops.solve(a.mH if is_adjoint else a, b), a, b, left, adjoint)
    return _with_info(x, _results_of("slogdet", a)[0] == 0, check)


def _lu_solve(triangles: Expr, order: Expr, b: Expr | None, left: bool, adjoint: bool) -> Expr:
    def solve(b: Expr | None, is_adjoint: bool) -> Expr:
        return Expr(_core.lu_solve(to_node(triangles), to_node(order), None if b is None else to_node(b), is_adjoint))

    return solve(None, adjoint) if b is None else _solution(solve, triangles, b, left, adjoint)


def _cholesky(a: Expr, upper: bool, check: str | None) -> list[Expr] | Checked:
    _require_types(a)
    factor = ops.cholesky(a.mH).mH if upper else ops.cholesky(a)
    return _with_info(factor, ops.any(ops.isnan(ops.diagonal(factor)), -1), check)


def _solve_triangular(t: Expr, b: Expr, *, upper: bool, left: bool = True, unitriangular: bool = False) -> Expr:
    if left:
        return ops.solve_triangular(t, b, lower=not upper, unit=unitriangular)
    return ops.solve_triangular(t.mT, b.mT, lower=upper, unit=unitriangular).mT


def _cholesky_solve(b: Expr, factor: Expr, upper: bool = False) -> Expr:
    lower = factor.mH if upper else factor
    return ops.solve_triangular(lower.mH, ops.solve_triangular(lower, b), lower=False)


def _cholesky_inverse(factor: Expr, upper: bool = False) -> Checked:
    inverse = _cholesky_solve(ops.eye(factor.shape[-1], dtype=factor.dtype), factor, upper)
    return Checked(inverse, ops.diagonal(factor) == 0, OnGpu.IGNORES)


def _qr(a: Expr, mode: str = "reduced") -> Sequence[Expr]:
    q, r = _results_of("qr", a, "reduced" if mode == "r" else mode)
    return _absent(a) if mode == "r" else q, r


def _eigh(a: Expr, UPLO: str = "L", compute_v: bool = True) -> Checked:
    """Whether a matrix that is not finite raises an error depends on the library."""
    values, vectors = _results_of("eigh", a, UPLO.upper())
    return Checked([values, vectors if compute_v else _absent(a)], ops.isnan(values), OnGpu.RAISES)


def _svd(a: Expr, full_matrices: bool = False, compute_uv: bool = True, *, driver: str | None = None) -> Checked:
    u, values, vh = _results_of("svd", a, full_matrices)
    results = [u, values, vh] if compute_uv else [_absent(a), values, _absent(a)]
    return Checked(results, ops.isnan(values), OnGpu.RAISES)


def _needing_more(*_: Any, **__: Any) -> Expr:
    raise UnsupportedError("the row at which it fails, or its pivots, are read")


TABLE: dict[str, Lowering] = {
    "tensorc.linalg_solve": untyped(_solve),
    "tensorc.linalg_cholesky": untyped(_cholesky),
    "tensorc.linalg_lu": untyped(lambda a: [*map(Expr, _core.lu_factors(to_node(a)))]),
    "tensorc.linalg_lu_solve": untyped(_lu_solve),
    **dict.fromkeys(("_linalg_solve_ex", "linalg_inv_ex", "linalg_cholesky_ex"), _needing_more),
    "linalg_solve_triangular": untyped(_solve_triangular),
    "cholesky_solve": untyped(_cholesky_solve),
    "cholesky_inverse": untyped(_cholesky_inverse),
    "_linalg_det": untyped(lambda a: [ops.det(a)]),
    "_linalg_slogdet": untyped(lambda a: _results_of("slogdet", a)),
    "linalg_qr": untyped(_qr),
    "_linalg_eigh": untyped(_eigh),
    "_linalg_svd": untyped(_svd),
}
