"""Ops that add or write values at indices."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import fx

from tensorc._dtype import DType
from tensorc._expr import Expr
from tensorc.torch import _nodes as nodes
from tensorc.torch._lowerings.base import (
    Checked,
    Lowering,
    OnGpu,
    Operand,
    UnsupportedError,
    filled,
    is_literal,
    ops,
    positions_along,
    untyped,
    widened,
    with_extent,
)
from tensorc.torch._lowerings.indexing import any_outside, index_tensors, subscripted_order

_FEW_ENTRIES = 16
"""So few for each element are compared with its index where it is read, and nothing is stored."""
_WIDE_SLICE, _MANY_VALUES = 64, 1 << 24
"""From these on, sorting the indices takes a GPU less time than the atomic additions that it saves."""
_CROWDED = 1 << 12
"""With so many values for each element, a GPU's atomic additions wait for one another."""
_SPARSE = 8
"""With so many elements for each single value, clearing and reading their sums takes longer than adding them up."""


def _checked(result: Expr, index: Expr, extent: int) -> Checked:
    return Checked(result, ((index < 0) | (index >= extent)) & (result.size > 0), OnGpu.ASSERTS)


def _require_type(x: Expr, values: Expr) -> None:
    if x.ndim == 0 or widened(values.dtype) != widened(x.dtype):
        raise UnsupportedError("the tensor has no axis, or another type than the values")


def _index_add(x: Expr, dim: int, index: Expr, source: Expr, *, alpha: Operand = 1) -> Checked:
    _require_type(x, source)
    if index.ndim > 1 or list(source.shape) != with_extent(x.shape, dim, index.size):
        raise UnsupportedError("the source does not have the shape of its place")
    index = ops.reshape(ops.astype(index, DType.i64), [index.size])
    if not is_literal(alpha, 1):
        source = ops.astype(source, widened(x.dtype)) * ops.astype(alpha, widened(x.dtype))
    return _checked(ops.scatter_add(x, index, source, dim, mode="drop"), index, x.shape[dim])


def _picks_one(x: Expr, dim: int, index: Expr) -> bool:
    """With one index for each line nothing can collide, so a scatter is a map, which is computed where it is read."""
    return x.ndim > 0 and list(index.shape) == with_extent(x.shape, dim, 1)


def _is_picked(x: Expr, dim: int, index: Expr) -> Expr:
    word = DType.i32 if x.shape[dim] < 2**31 else DType.i64
    return ops.astype(positions_along(x, dim), word) == ops.astype(index, word)


def _scatter_add(x: Expr, dim: int, index: Expr, source: Expr) -> Checked:
    """On the other axes the index may be shorter than the tensor, and on all it may be shorter than the source."""
    _require_type(x, source)
    if not x.ndim == index.ndim == source.ndim:
        raise UnsupportedError("the index or the source has another rank")
    index, source = ops.astype(index, DType.i64), source[tuple(map(slice, index.shape))]
    if _picks_one(x, dim, index):
        return _checked(x + ops.where(_is_picked(x, dim, index), source, ops.astype(0, x.dtype)), index, x.shape[dim])
    places = [positions_along(index, axis) for axis in range(x.ndim)]
    places[dim] = index
    return _checked(ops.scatter_add(x, places, source, mode="drop"), index, x.shape[dim])


def _scatter_one(dtype: DType, x: Expr, dim: int, index: Expr, source: Operand) -> Checked:
    if not _picks_one(x, dim, index):
        raise UnsupportedError("tensorc overwrites just one element of each line")
    if isinstance(source, Expr) and source.ndim > 0:
        source = source[tuple(map(slice, index.shape))]
    return _checked(ops.where(_is_picked(x, dim, index), ops.astype(source, dtype), x), index, x.shape[dim])


def _index_put(x: Expr, indices: Sequence[Expr | None], values: Expr, accumulate: bool = False) -> Checked:
    if not accumulate:
        raise UnsupportedError("tensorc only accumulates")
    _require_type(x, values)
    given = index_tensors(x, indices)
    if any(x.shape[axis] == 0 for axis in given):
        raise UnsupportedError("an indexed axis is empty")
    order, first = subscripted_order(x.ndim, given)
    sums = ops.scatter_add(ops.transpose(x, order), [*given.values()], values, first, mode="drop")
    result = ops.transpose(sums, [order.index(axis) for axis in range(x.ndim)])
    return Checked(result, any_outside(x, given) & (x.size > 0), OnGpu.ASSERTS)


def _embedding_backward(dtype: DType, gradient: Expr, indices: Expr, rows: int, padding: int, scales: bool) -> Expr:
    """The forward pass has checked the indices."""
    if padding >= 0:
        indices = ops.where(indices == padding, rows, indices)
    sums = ops.scatter_add(filled([rows, gradient.shape[-1]], 0, widened(dtype)), indices, gradient, mode="drop")
    if not scales:
        return sums
    counts = ops.scatter_add(filled([rows], 0, DType.i32), indices, 1, mode="drop")
    return sums / ops.astype(ops.maximum(counts, 1), sums.dtype)[:, None]


class _Sizes(NamedTuple):
    values: int
    indices: int
    """Those that are not just repeated along an axis."""
    entries: int
    """The values that could go to one element."""
    places: int
    """The elements that one value could go to."""


def _sizes_of(family: str, x: Any, *arguments: Any) -> _Sizes:
    """The arguments are those of a node that has a lowering."""
    extents = [*map(nodes.example, x.shape)]
    if family == "index_put":
        given = {axis: [*map(nodes.example, each.shape)] for axis, each in enumerate(arguments[0]) if each is not None}
        entries, places = math.prod(torch.broadcast_shapes(*given.values())), math.prod(extents[axis] for axis in given)
        return _Sizes(entries * math.prod(extents) // places, entries, entries, places)
    dim, index, source = arguments
    shape = [*map(nodes.example, (source if family == "index_add" else index).shape)]
    own = (nodes.example(n) for n, step in zip(index.shape, index.stride(), strict=True) if nodes.example(step))
    return _Sizes(math.prod(shape), math.prod(own), shape[dim], extents[dim])


def is_faster_in_pytorch(node: fx.Node) -> bool:
    """Whether it is a scatter that eager PyTorch makes in one quick pass, which on a GPU adds in no fixed order."""
    family = nodes.family_of(node)
    if family not in ("index_add", "scatter_add", "index_put") or torch.are_deterministic_algorithms_enabled():
        return False
    x, *arguments = fx.map_arg(node.args, nodes.value_of)
    values, indices, entries, places = _sizes_of(family, x, *arguments)
    is_wide = values >= _WIDE_SLICE * indices
    if entries <= _FEW_ENTRIES:
        return False
    if x.is_cpu:
        return not is_wide and places >= _SPARSE * entries
    sorts_too = family == "index_put"
    return not (sorts_too or (is_wide and values >= _MANY_VALUES) or entries >= _CROWDED * places)


TABLE: dict[str, Lowering] = {
    "index_add.default": untyped(_index_add),
    "scatter_add.default": untyped(_scatter_add),
    "scatter.src": _scatter_one,
    "scatter.value": _scatter_one,
    "index_put.default": untyped(_index_put),
    "embedding_dense_backward.default": _embedding_backward,
}
