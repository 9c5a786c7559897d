"""Subscripts, assignment, and the sharing of elements that NumPy's views have.

Nodes never change. An assignment gives an `Expr` a new node, and a view follows the node of its base.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, SupportsIndex, TypeAlias

from tensorc import _core
from tensorc._core import Error, Node
from tensorc._dtype import DType
from tensorc._expr import Expr, Subscript, as_operand, call_op, is_array, ops, to_node
from tensorc._picked import Picked, indices_of

Op: TypeAlias = tuple[Any, ...]
"""The name of an op, and its arguments after the first."""


class View:
    """How a tensor follows from its base. `write` takes the base and new elements, and gives the new base."""

    def __init__(
        self, base: Expr, read: Callable[[Node], Node], write: Callable[[Node, Node], Node] | None, is_contiguous: bool
    ) -> None:
        self.base, self.read, self.write = base, read, write
        self.is_contiguous = is_contiguous and _is_contiguous(base)
        self.subscripts: tuple[Any, ...] | None = None
        self.seen = to_node(base)

    def tensor(self) -> Expr:
        return Expr(self.read(self.seen), self)

    def refreshed(self, node: Node) -> Node:
        if (now := self.base._node) is self.seen:
            return node
        self.seen = now
        return self.read(now)


def _is_contiguous(x: Expr) -> bool:
    return x._view is None or x._view.is_contiguous


def _applying(op: Op) -> Callable[[Node], Node]:
    return lambda node: call_op(op[0], (Expr(node), *op[1:]), {})._node


def rearranged(x: Expr, op: Op, inverse: Op | None, *, keeps_order: bool = False) -> Expr:
    """The view that an op gives. Without an inverse it is read-only."""
    write = None if inverse is None else lambda _, node: _applying(inverse)(node)
    return View(x, _applying(op), write, keeps_order).tensor()


def _cuts(extents: Sequence[int]) -> list[int]:
    return [*itertools.accumulate(extents, operator.mul)]


def reshaped(x: Expr, shape: Any) -> Expr:
    """As in NumPy, it is a copy if it joins axes that do not follow one another in memory."""
    result, extents = ops.reshape(x, shape), x._node.extents
    if not _is_contiguous(x) and any(cut not in [1, *_cuts(result._node.extents)] for cut in _cuts(extents)):
        return result
    view = View(
        x, _applying(("reshape", result._node.extents)), lambda _, new: _applying(("reshape", extents))(new), True
    )
    return Expr(result._node, view)


def store(x: Expr, node: Node) -> None:
    """Gives all of `x` new elements, of its own type and shape."""
    if (view := x._view) is not None:
        if view.write is None:
            raise Error(f"{x!r} is a read-only view, as a broadcast or a diagonal is: assign to its .copy()")
        store(view.base, view.write(to_node(view.base), node))
        view.seen = view.base._node
    x._latest = node


def can_hold(target: DType, dtype: DType) -> bool:
    """NumPy's rule `same_kind`."""
    return "buifc".index(dtype.kind) <= "buifc".index(target.kind)


def updated(x: Expr, result: Expr) -> Expr:
    """What `x += y` gives. Where `x` is a number or cannot hold the result, the name alone moves on."""
    if isinstance(x, Picked) and isinstance(result, Picked) and x._is_picked and result.fits(x.mask, x.whole.ndim):
        x.replace(ops.astype(result.whole, x.dtype) if can_hold(x.dtype, result.dtype) else result.whole)
        return x
    if not (x.ndim or x._view or x._is_array):
        return result
    if result._node.extents != x._node.extents or not can_hold(x.dtype, result.dtype):
        if x._view is None:
            return result
        raise Error(f"an operation in place gives {result!r}, which the view {x!r} cannot hold")
    store(x, ops.astype(result, x.dtype)._node)
    return x


def _to_index(value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, SupportsIndex):
        raise Error(f"a subscript must be an integer, a slice of them, an array, None or ..., but has {value!r}")
    # No extent comes near the limits, so the meaning stays.
    return max(-(2**63) + 1, min(operator.index(value), 2**63 - 1))


def _to_limit(value: Any) -> int | None:
    return value if value is None or isinstance(value, _core.Size) else _to_index(value)


def _to_subscript(key: Subscript) -> int | slice | EllipsisType | Node | None:
    if key is None or isinstance(key, EllipsisType):
        return key
    if isinstance(key, slice):
        return slice(*map(_to_limit, (key.start, key.stop, key.step)))
    if isinstance(key, list | tuple | range):
        return to_node(as_operand(key) if key else ops.zeros(0, DType.i64))
    if isinstance(key, Expr) or (is_array(key) and getattr(key, "ndim", 0) > 0):
        return to_node(key)
    return _to_index(key)


def _is_mask(subscript: Any) -> bool:
    return isinstance(subscript, Node) and subscript.dtype == "bool"


def _without_masks(x: Expr, subscripts: tuple[Any, ...]) -> tuple[Any, ...]:
    """Masks whose values are known become indices."""
    widths = [len(each.extents) if _is_mask(each) else each is not None and each is not ... for each in subscripts]
    spelled: list[Any] = []
    for n, each in enumerate(subscripts):
        first = x.ndim - sum(widths[n:]) if any(one is ... for one in subscripts[:n]) else sum(widths[:n])
        spelled += map(to_node, indices_of(Expr(each), x, first)) if _is_mask(each) else [each]
    return tuple(spelled)


def _takes_whole_rows(subscripts: tuple[Any, ...]) -> bool:
    """Whether the result of a contiguous tensor is contiguous."""
    rest = [*itertools.dropwhile(lambda each: isinstance(each, int), (each for each in subscripts if each is not None))]
    if rest and isinstance(rest[0], slice) and rest[0].step in (None, 1):
        del rest[0]
    return all(each is ... or each == slice(None) for each in rest)


def _rows_under_mask(x: Expr, subscripts: tuple[Any, ...]) -> Expr | None:
    """If only the first subscript is a tensor, and is a mask: the view that it picks from."""
    if not subscripts or not _is_mask(subscripts[0]) or any(isinstance(each, Node) for each in subscripts[1:]):
        return None
    return subscripted(x, (*[slice(None)] * len(subscripts[0].extents), *subscripts[1:])) if subscripts[1:] else x


def subscripted(x: Expr, keys: tuple[Subscript, ...]) -> Expr:
    subscripts = tuple(map(_to_subscript, keys))
    if (rows := _rows_under_mask(x, subscripts)) is not None:
        return Picked(to_node(rows), Expr(subscripts[0]))  # type: ignore[arg-type]
    subscripts = _without_masks(x, subscripts)
    result = to_node(x).subscript(subscripts)
    is_gathered = any(isinstance(each, Node) and each.extents for each in subscripts)
    if is_gathered or not (result.extents or ... in subscripts):
        return Expr(result)
    view = View(
        x,
        lambda base: base.subscript(subscripts),
        lambda base, new: base.assigned(subscripts, new),
        _takes_whole_rows(subscripts),
    )
    view.subscripts = subscripts
    return Expr(result, view)


def _with_assigned(x: Expr, subscripts: tuple[Any, ...], values: Any) -> Node:
    masks = [each for each in subscripts if _is_mask(each)]
    try:
        return to_node(x).assigned(subscripts, to_node(values))
    except Error:
        if not masks:
            raise
    return to_node(x).assigned(_without_masks(x, subscripts), to_node(values))


def assign(x: Expr, keys: tuple[Subscript, ...], values: Any) -> None:
    subscripts = tuple(map(_to_subscript, keys))
    rows = _rows_under_mask(x, subscripts) if isinstance(values, Picked) else None
    if rows is not None and values.fits(Expr(subscripts[0]), rows.ndim):  # type: ignore[arg-type]
        return store(rows, values.written_into(rows)._node)
    view = values._view if isinstance(values, Expr) else None
    # After `x[i] += v` has written through the view, Python assigns that view to its own place.
    if view is None or view.base is not x or view.subscripts != subscripts:
        store(x, _with_assigned(x, subscripts, values))
