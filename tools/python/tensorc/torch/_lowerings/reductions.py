"""Ops that combine elements along axes."""

from collections.abc import Callable, Sequence
from typing import Any

from tensorc._dtype import DType
from tensorc._expr import Expr
from tensorc.torch._lowerings.base import Lowering, ops, positions_along, untyped

Dims = int | Sequence[int] | None
Reduce = Callable[..., Expr]


def _axes(x: Expr, dim: Dims) -> Sequence[int]:
    """No axes mean all of them, and a tensor of rank 0 is taken to have one."""
    listed = [dim] if isinstance(dim, int) else dim
    return listed if listed and x.ndim else list(range(x.ndim))


def _reducing(reduce: Reduce) -> Lowering:
    def lowering(result: DType, x: Expr, dim: Dims = None, keepdim: bool = False, **_: Any) -> Expr:
        return reduce(ops.astype(x, result), _axes(x, dim), keepdim)

    return lowering


def _any(x: Expr, dim: Dims = None, keepdim: bool = False) -> Expr:
    """Unlike the others, it takes an empty list of axes at its word."""
    axes = _axes(x, dim) if dim is None or isinstance(dim, int) or dim else []
    return ops.sum(ops.astype(x, DType.bool), axes, keepdim) > 0


def _all(x: Expr, dim: Dims = None, keepdim: bool = False) -> Expr:
    return ~_any(~ops.astype(x, DType.bool), dim, keepdim)


def _locating(extremum: Reduce) -> Callable[..., list[Expr]]:
    """The extremum, and the first place where it is."""

    def locate(x: Expr, dim: int | None = None, keepdim: bool = False) -> list[Expr]:
        if dim is None or x.ndim == 0:
            results = locate(ops.reshape(x, [x.size]), 0)
            return [ops.reshape(each, [1] * x.ndim if keepdim else []) for each in results]
        is_found = (x == extremum(x, dim, True)) | ops.isnan(x)
        place = ops.min(ops.where(is_found, positions_along(x, dim), x.shape[dim]), dim, keepdim)
        return [extremum(x, dim, keepdim), place]

    return locate


def _cumsum(result: DType, x: Expr, dim: int, **_: Any) -> Expr:
    return ops.cumsum(ops.astype(x, result), dim) if x.ndim else x


def _softmax(result: DType, x: Expr, dim: int, _half_to_float: bool) -> Expr:
    return ops.softmax(ops.astype(x, result), _axes(x, dim))


TABLE: dict[str, Lowering] = {
    **dict.fromkeys(("sum.default", "sum.dim_IntList"), _reducing(ops.sum)),
    **dict.fromkeys(("mean.default", "mean.dim"), _reducing(ops.mean)),
    **dict.fromkeys(("prod.default", "prod.dim_int"), _reducing(ops.prod)),
    **dict.fromkeys(("amax", "max.default"), _reducing(ops.max)),
    **dict.fromkeys(("amin", "min.default"), _reducing(ops.min)),
    "max.dim": untyped(_locating(ops.max)),
    "min.dim": untyped(_locating(ops.min)),
    "argmax": untyped(lambda *arguments: _locating(ops.max)(*arguments)[1]),
    "argmin": untyped(lambda *arguments: _locating(ops.min)(*arguments)[1]),
    "any": untyped(_any),
    "all": untyped(_all),
    "cumsum.default": _cumsum,
    "_softmax": _softmax,
}
