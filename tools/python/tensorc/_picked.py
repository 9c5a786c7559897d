"""`x[mask]`, whose length depends on the data.

Elementwise ops work on the whole of `x` instead, and reductions and `y[mask] = ...` apply the mask last. Any other use
needs the mask's values.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from tensorc import _core
from tensorc._core import Error
from tensorc._dtype import DType
from tensorc._expr import Expr, as_operand, call_op, ops, to_node, value_of

_ELEMENTWISE = {name for name, _, _, family in _core.list_ops() if family == "elementwise"}
_ELEMENTWISE |= {"+", "-", "*", "/", "//", "%", "**", "~", "&", "|", "^", "<<", ">>", "<", "<=", ">", ">=", "==", "!="}
REDUCTIONS = ("sum", "prod", "min", "max", "any", "all", "mean", "var", "std")


def _check_mask(mask: Expr, x: Expr, first: int) -> None:
    if x._node.extents[first : first + mask.ndim] != mask._node.extents:
        raise Error(f"subscript: the mask {mask!r} does not match its axes of {x!r}")


def indices_of(mask: Expr, x: Expr, first: int) -> list[Expr]:
    """For the axes of `x` from `first` on."""
    _check_mask(mask, x, first)
    wish = "the number of elements that it picks is unknown: use np.where, or np.count_nonzero for that number"
    chosen = value_of(mask, wish)
    if not mask.ndim:
        raise Error("a subscript cannot be one True or False: use np.where")
    return [as_operand(each.tolist()) if each.size else ops.zeros(0, DType.i64) for each in chosen.nonzero()]


def _identity(name: str, dtype: DType) -> complex:
    if name not in ("min", "max"):
        return name in ("prod", "all")
    if dtype.kind in "fc":
        return math.inf if name == "min" else -math.inf
    if dtype.kind == "b":
        return name == "min"
    half: int = 2 ** (8 * dtype.itemsize - 1)
    return (half - 1 if name == "min" else -half) + half * (dtype.kind == "u")


def masked_reduction(name: str, x: Expr, mask: Expr, axis: Any, keepdims: Any, ddof: Any = 0) -> Expr:
    """Of the elements where the mask holds."""
    if name not in ("mean", "var", "std"):
        return call_op(name, (ops.where(mask, x, _identity(name, x.dtype)), axis, keepdims), {})
    dtype = x.dtype if x.dtype.kind in "fc" else DType.f64
    x = ops.astype(x, DType.f32 if dtype.itemsize == 2 else dtype)

    def average(values: Expr, lost: Any, keeps: Any) -> Expr:
        count = ops.astype(ops.sum(ops.broadcast_to(mask, x._node.extents), axis, keeps), ops.real(values).dtype)
        return ops.sum(ops.where(mask, values, 0), axis, keeps) / ops.maximum(count - lost, 0)

    if name == "mean":
        return ops.astype(average(x, 0, keepdims), dtype)
    variance = average(abs(x - average(x, 0, True)) ** 2, ddof, keepdims)
    return ops.astype(ops.sqrt(variance) if name == "std" else variance, ops.real(ops.astype(0, dtype)).dtype)


class Picked(Expr):
    """The mask is for the leading axes of the whole tensor."""

    __slots__ = ("mask", "whole")

    def __init__(self, whole: _core.Node, mask: Expr) -> None:
        super().__init__(whole)
        self.whole, self.mask = Expr(whole), mask
        _check_mask(mask, self.whole, 0)

    @property
    def _is_picked(self) -> bool:  # type: ignore[override]
        return self._latest is self.whole._node

    @property
    def _node(self) -> _core.Node:
        if self._is_picked:
            self._latest = self._latest.subscript(tuple(map(to_node, indices_of(self.mask, self.whole, 0))))
        return self._latest

    @property
    def dtype(self) -> DType:
        return self.whole.dtype

    @property
    def ndim(self) -> int:
        return self.whole.ndim - self.mask.ndim + 1

    def __repr__(self) -> str:
        return f"{self.whole!r}[mask]"

    def replace(self, whole: Expr) -> None:
        self.whole, self._latest = whole, whole._node

    def _spread_mask(self) -> Expr:
        return self.mask[(..., *[None] * (self.ndim - 1))]

    def fits(self, mask: Expr, rank: int) -> bool:
        """Whether it is as what that mask picks from a tensor of that rank."""
        return self._is_picked and self.whole.ndim == rank and _core.are_same(to_node(self.mask), to_node(mask))

    def written_into(self, x: Expr) -> Expr:
        _check_mask(self.mask, x, 0)
        result = x.__copy__()
        result[...] = ops.where(self._spread_mask(), ops.astype(self.whole, x.dtype), x)
        return result

    def reduced(self, name: str, axis: Any = None, *rest: Any, may_be_empty: bool = False, **named: Any) -> Expr | None:
        if axis is not None and (not isinstance(axis, int) or axis not in (0, -self.ndim)):
            return None
        options = (
            dict(zip(("ddof", "keepdims") if name in ("var", "std") else ("keepdims",), rest, strict=False)) | named
        )
        axes = None if axis is None else tuple(range(self.mask.ndim))
        ddof = options.get("correction") or options.get("ddof", 0)
        if name in ("min", "max") and not may_be_empty:
            demand = f"{name}: the mask must pick something, so the last position in x[mask] must be 0 or more"
            _core.require_not_negative(to_node(ops.astype(ops.any(self.mask), DType.i32) - 1), demand)
        result = masked_reduction(name, self.whole, self._spread_mask(), axes, False, ddof)
        return result[(None,) * (self.ndim - result.ndim)] if options.get("keepdims") else result


def deferred_op(name: str, positional: Sequence[Any], named: Mapping[str, Any]) -> Expr | None:
    """None if the op needs to know which elements are picked."""
    first = next(each for each in positional if isinstance(each, Picked) and each._is_picked)
    if name in REDUCTIONS and first is positional[0]:
        reduced: Expr | None = first.reduced(name, *positional[1:], **named)
        return reduced
    if name not in _ELEMENTWISE:
        return None
    wholes = []
    for each in (*positional, *named.values()):
        if isinstance(each, Picked) and each.fits(first.mask, first.whole.ndim):
            wholes.append(each.whole)
        elif isinstance(each, type) or getattr(each, "ndim", 0) < first.ndim:
            wholes.append(each)
        else:
            return None
    whole = call_op(name, wholes[: len(positional)], dict(zip(named, wholes[len(positional) :], strict=True)))
    return Picked(whole._node, first.mask)
