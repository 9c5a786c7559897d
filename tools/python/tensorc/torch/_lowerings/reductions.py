"""Ops that combine elements along axes."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tensorc._dtype import DType
from tensorc._expr import Expr
from tensorc.torch._lowerings.base import Lowering, ops, positions_along, to_torch, untyped, widened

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


def _testing(test: Reduce) -> Reduce:
    """Unlike the others, `any` and `all` take an empty list of axes at its word."""

    def lowering(x: Expr, dim: Dims = None, keepdim: bool = False) -> Expr:
        return test(x, _axes(x, dim) if dim is None or isinstance(dim, int) or dim else [], keepdim)

    return lowering


def _placing(place: Reduce) -> Reduce:
    return lambda x, dim=None, keepdim=False: place(x, dim if x.ndim else None, keepdim)


def _locating(extremum: Reduce, place: Reduce) -> Callable[..., list[Expr]]:
    """The extremum, and the first place where it is."""
    return lambda x, dim, keepdim=False: [extremum(x, _axes(x, dim), keepdim), _placing(place)(x, dim, keepdim)]


def _scanning(scan: Reduce) -> Lowering:
    return lambda result, x, dim, **_: scan(ops.astype(x, result), dim) if x.ndim else x


def _attains(x: Expr, extremum: Expr, axis: int, is_greatest: bool) -> Expr:
    place = (ops.argmax if is_greatest else ops.argmin)(x, axis, True)
    return (x == extremum) | (positions_along(x, axis) == place)


def _softmax(result: DType, x: Expr, dim: int, _half_to_float: bool) -> Expr:
    return ops.softmax(ops.astype(x, result), _axes(x, dim))


def _safe_softmax(result: DType, x: Expr, dim: int, _dtype: Any = None) -> Expr:
    """A row of only -inf gives zeros. Any other has a sum of at least 1."""
    x, axes = ops.astype(ops.astype(x, result), widened(result)), _axes(x, dim)
    powers = ops.exp(x - ops.maximum(ops.max(x, axes, True), torch.finfo(to_torch(x.dtype)).min))
    return powers / ops.maximum(ops.sum(powers, axes, True), 1)


TABLE: dict[str, Lowering] = {
    **dict.fromkeys(("sum.default", "sum.dim_IntList"), _reducing(ops.sum)),
    **dict.fromkeys(("mean.default", "mean.dim"), _reducing(ops.mean)),
    **dict.fromkeys(("prod.default", "prod.dim_int"), _reducing(ops.prod)),
    **dict.fromkeys(("amax", "max.default"), _reducing(ops.max)),
    **dict.fromkeys(("amin", "min.default"), _reducing(ops.min)),
    "logsumexp.default": _reducing(ops.logsumexp),
    "max.dim": untyped(_locating(ops.max, ops.argmax)),
    "min.dim": untyped(_locating(ops.min, ops.argmin)),
    "argmax": untyped(_placing(ops.argmax)),
    "argmin": untyped(_placing(ops.argmin)),
    "any": untyped(_testing(ops.any)),
    "all": untyped(_testing(ops.all)),
    "cumsum.default": _scanning(ops.cumsum),
    "cumprod.default": _scanning(ops.cumprod),
    "attains": untyped(_attains),
    "_softmax": _softmax,
    "_safe_softmax": _safe_softmax,
    "softmax_shift": untyped(lambda x, axis: ops.max(x, axis, True)),
}
