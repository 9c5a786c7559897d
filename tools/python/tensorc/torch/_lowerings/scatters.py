"""Ops that add or write values at indices."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import fx

from tensorc import _core
from tensorc._dtype import DType
from tensorc._expr import Expr, to_node
from tensorc.torch import _nodes as nodes
from tensorc.torch._lowerings.base import (
    Checked,
    Lowering,
    OnGpu,
    Operand,
    UnsupportedError,
    filled,
    is_inexact,
    is_literal,
    ops,
    padded,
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
_MANY_OVERWRITTEN = 1 << 18
"""With so many elements, finding the last value for each takes longer than the call that it saves."""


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


def _last_entries(places: Expr, extent: int) -> Expr:
    """For each of `extent` places, the last position along the last axis of `places` that names it, or else -1."""
    if places.shape[-1] >= 2**31 - 1:
        raise UnsupportedError("there are too many indices")
    batch = "".join(f"b{axis}, " for axis in range(places.ndim - 1))
    program = _core.parse(f"last[{batch}i] = max[k](where(p[{batch}k] == own[i], astype(k + 1, i32), 0))")
    (last,) = program.apply([to_node(places), to_node(ops.arange(extent))])
    return Expr(last) - 1


def _overwritten(x: Expr, last: Expr, values: Expr, axis: int) -> Expr:
    """`last` broadcasts against `x`, and says from where along the axis of `values` each element comes."""
    return ops.where(last >= 0, ops.take_along_axis(values, last, axis, mode="clip"), x)


def _scatter(dtype: DType, x: Expr, dim: int, index: Expr, source: Operand) -> Checked:
    """Of values for one place the last wins, as on a CPU."""
    if x.ndim == 0 or index.ndim != x.ndim or index.size == 0:
        raise UnsupportedError("the index is empty, or has no axis or another rank")
    dim, index = dim % x.ndim, ops.astype(index, DType.i64)
    if isinstance(source, Expr) and source.ndim > 0:
        source = source[tuple(map(slice, index.shape))]
    if _picks_one(x, dim, index):
        return _checked(ops.where(_is_picked(x, dim, index), ops.astype(source, dtype), x), index, x.shape[dim])
    order = [*range(dim), *range(dim + 1, x.ndim), dim]
    last = _last_entries(ops.transpose(index, order), x.shape[dim])
    last = ops.transpose(last, [order.index(axis) for axis in range(x.ndim)])
    values = filled(index.shape, source, dtype)
    for axis in order[:-1]:
        lacking = x.shape[axis] - index.shape[axis]
        last, values = padded(last, axis, 0, lacking, -1), padded(values, axis, 0, lacking)
    return _checked(_overwritten(x, last, values, dim), index, x.shape[dim])


def _put(x: Expr, indices: Sequence[Expr], values: Expr, first: int) -> Expr:
    """As `scatter_add` with the mode "drop", but the last value for a place takes it."""
    before, extents, after = x.shape[:first], x.shape[first : first + len(indices)], x.shape[first + len(indices) :]
    places = ops.astype(0, DType.i64)
    for index, extent in zip(indices, extents, strict=True):
        places = places * extent + ops.where(index < 0, index + extent, index)
    if places.size == 0:
        return x
    count = math.prod(extents)
    last = _last_entries(ops.reshape(places, [places.size]), count)
    while values.ndim > len(before) + places.ndim + len(after) and values.shape[0] == 1:
        values = values[0]
    values = ops.reshape(filled([*before, *places.shape, *after], values, x.dtype), [*before, places.size, *after])
    last = ops.reshape(last, [*[1] * len(before), count, *[1] * len(after)])
    return ops.reshape(_overwritten(ops.reshape(x, [*before, count, *after]), last, values, first), x.shape)


def _put_where(x: Expr, mask: Expr, first: int, value: Expr, accumulate: bool) -> Expr:
    if value.size != 1 or mask.shape != x.shape[first : first + mask.ndim]:
        raise UnsupportedError("the number of values that a mask takes depends on the data")
    mask, value = ops.reshape(mask, [*mask.shape, *[1] * (x.ndim - first - mask.ndim)]), ops.reshape(value, [])
    return ops.where(mask, x + value if accumulate else value, x)


def _index_put(x: Expr, indices: Sequence[Expr | None], values: Expr, accumulate: bool = False) -> Expr | Checked:
    _require_type(x, values)
    *skipped, mask = indices
    if mask is not None and mask.dtype is DType.bool and all(each is None for each in skipped):
        return _put_where(x, mask, len(skipped), values, accumulate)
    given = index_tensors(x, indices)
    if any(x.shape[axis] == 0 for axis in given):
        raise UnsupportedError("an indexed axis is empty")
    order, first = subscripted_order(x.ndim, given)
    operands = ops.transpose(x, order), [*given.values()], values, first
    changed = ops.scatter_add(*operands, mode="drop") if accumulate else _put(*operands)
    result = ops.transpose(changed, [order.index(axis) for axis in range(x.ndim)])
    return Checked(result, any_outside(x, given) & (x.size > 0), OnGpu.ASSERTS)


def _put_slices(x: Expr, dim: int, index: Expr, values: Expr) -> Expr:
    if x.size == 0 or x.ndim == 0 or index.ndim > 1 or index.dtype != DType.i64:
        raise UnsupportedError("the tensor is empty or has no axis, or the indices are no vector of int64")
    return _put(x, [ops.reshape(index, [index.size])], values, dim % x.ndim)


def _index_copy(x: Expr, dim: int, index: Expr, source: Expr) -> Checked:
    if x.ndim == 0 or source.dtype != x.dtype or list(source.shape) != with_extent(x.shape, dim, index.size):
        raise UnsupportedError("the source does not have the type and the shape of its place")
    return _checked(_put_slices(x, dim, index, source), index, x.shape[dim])


def _index_fill(dtype: DType, x: Expr, dim: int, index: Expr, value: Operand) -> Checked:
    result = _put_slices(x, dim, index, ops.astype(value, dtype))
    return Checked(result, any_outside(x, {dim: index}), OnGpu.ASSERTS)


def _histogram(dtype: DType, x: Expr, bins: int = 100, min: float = 0, max: float = 0) -> Expr:
    if not -math.inf < min < max < math.inf or widened(dtype) != dtype:
        raise UnsupportedError("its range comes from the data, or it counts in 16 bits")
    x = ops.reshape(x if is_inexact(dtype) else ops.astype(x, DType.i64), [x.size])
    scaled = (x - min) * bins
    bin = ops.minimum(
        ops.astype(scaled / (max - min) if is_inexact(dtype) else scaled // (max - min), DType.i64), bins - 1
    )
    places = ops.where((x >= min) & (x <= max), bin, bins)
    return ops.scatter_add(filled([bins], 0, DType.i64), places, 1, mode="drop")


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
    if (
        family not in ("index_add", "scatter_add", "index_put", "scatter")
        or torch.are_deterministic_algorithms_enabled()
    ):
        return False
    x, *arguments = fx.map_arg(node.args, nodes.value_of)
    if family == "index_put" and arguments[0][-1] is not None and arguments[0][-1].dtype == torch.bool:
        return False
    values, indices, entries, places = _sizes_of(family, x, *arguments)
    is_wide = values >= _WIDE_SLICE * indices
    if entries <= _FEW_ENTRIES:
        return False
    if family == "scatter" or (family == "index_put" and not any(arguments[2:])):
        return not is_wide and nodes.example(x.numel()) >= _MANY_OVERWRITTEN
    if x.is_cpu:
        return not is_wide and places >= _SPARSE * entries
    sorts_too = family == "index_put"
    return not (sorts_too or (is_wide and values >= _MANY_VALUES) or entries >= _CROWDED * places)


TABLE: dict[str, Lowering] = {
    "index_add.default": untyped(_index_add),
    "scatter_add.default": untyped(_scatter_add),
    "scatter.src": _scatter,
    "scatter.value": _scatter,
    "index_copy.default": untyped(_index_copy),
    "index_fill.int_Scalar": _index_fill,
    "histc.default": _histogram,
    "index_put.default": untyped(_index_put),
    "embedding_dense_backward.default": _embedding_backward,
}
