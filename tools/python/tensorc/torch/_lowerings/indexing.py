"""Ops that move elements to new memory."""

import functools
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from torch._decomp.decompositions import Reduction

from tensorc._dtype import DType
from tensorc._expr import Expr, to_node
from tensorc.torch._lowerings import views
from tensorc.torch._lowerings.base import (
    Checked,
    Lowering,
    OnGpu,
    Operand,
    UnsupportedError,
    along,
    applied,
    filled,
    ops,
    padded,
    positions_along,
    untyped,
    widened,
)


def _cat(dtype: DType, parts: Sequence[Expr], dim: int = 0) -> Expr:
    """A tensor of shape (0,) joins any other."""
    kept = [ops.astype(part, dtype) for part in parts if part.shape != (0,)]
    return ops.concat(kept, dim) if kept else parts[0]


def _pad(x: Expr, widths: Sequence[int], value: complex = 0) -> Expr:
    for n, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True)):
        x = padded(x, -1 - n, before, after, value)
    return x


def _scattering(view: str, scatter: Callable[..., Expr]) -> Lowering:
    """The source takes the type of its place, so that the other elements stay as they are."""

    def lowering(dtype: DType, x: Expr, source: Expr, *place: Any, **named: Any) -> Expr:
        viewed = views.TABLE[view](dtype, x, *place, **named)
        if not isinstance(viewed, Expr) or viewed.shape != source.shape:
            raise UnsupportedError("the source does not have the shape of its place")
        return scatter(x, ops.astype(source, dtype), *place, **named)

    return lowering


def _assigned(x: Expr, axis: int, subscript: int | slice, source: Expr) -> Expr:
    return Expr(to_node(x).assigned((*[slice(None)] * (axis % x.ndim), subscript), to_node(source)))


def _select_scatter(x: Expr, source: Expr, dim: int, index: int) -> Expr:
    return _assigned(x, dim, int(index), source)


def _slice_scatter(
    x: Expr, source: Expr, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Expr:
    return _assigned(x, dim, slice(start, end, int(step)), source)


def _diagonal_scatter(x: Expr, source: Expr, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Expr:
    square = ops.diag_embed(source, offset, dim1, dim2)
    for dim in (dim1, dim2):
        square = padded(square, dim, 0, x.shape[dim] - square.shape[dim])
    return ops.where(positions_along(x, dim2) - positions_along(x, dim1) == offset, square, x)


def _take(x: Expr, indices: Expr, axis: int) -> Checked:
    if indices.dtype not in (DType.i32, DType.i64):
        raise UnsupportedError("the indices are neither int32 nor int64")
    extent, indices = x.shape[axis], ops.astype(indices, DType.i64)
    result = ops.take(x, indices, axis, mode="clip")
    return Checked(result, ((indices < 0) | (indices >= extent)) & (result.size > 0), OnGpu.ASSERTS)


def _index_select(x: Expr, dim: int, indices: Expr) -> Checked:
    if x.ndim == 0 or indices.ndim > 1:
        raise UnsupportedError("the tensor has no axis, or the indices have several")
    return _take(x, ops.reshape(indices, [indices.size]), dim)


def index_tensors(x: Expr, indices: Sequence[Expr | None]) -> dict[int, Expr]:
    """The subscripts that are tensors, by axis."""
    given = {axis: each for axis, each in enumerate(indices) if each is not None}
    if not given or len(indices) > x.ndim or any(each.dtype not in (DType.i32, DType.i64) for each in given.values()):
        raise UnsupportedError("tensorc takes only tensors of int32 or int64 as subscripts")
    return {axis: ops.astype(each, DType.i64) for axis, each in given.items()}


def any_outside(x: Expr, given: Mapping[int, Expr]) -> Expr:
    """Whether a subscript is out of range, where negative ones count from the end."""
    return functools.reduce(
        operator.or_, ((each < -x.shape[axis]) | (each >= x.shape[axis]) for axis, each in given.items())
    )


def subscripted_order(rank: int, given: Collection[int]) -> tuple[list[int], int]:
    """The axes in the order of a subscript's result, and where the `given` ones start: at 0, unless they adjoin."""
    first = min(given) if max(given) - min(given) < len(given) else 0
    others = [axis for axis in range(rank) if axis not in given]
    return [*others[:first], *given, *others[first:]], first


def _index(x: Expr, indices: Sequence[Expr | None]) -> Checked:
    """In index notation, since the language's own subscript would make a check of its own, and wait for it."""
    given = index_tensors(x, indices)
    is_faulty = any_outside(x, given)
    order, first = subscripted_order(x.ndim, given)
    joint = [f"j{n}" for n in range(is_faulty.ndim)]
    axes = [f"i{axis}" for axis in order if axis not in given]
    places = [
        f"minimum(maximum(p{axis}[{', '.join(joint)}], 0), last{axis})" if axis in given else f"i{axis}"
        for axis in range(x.ndim)
    ]
    inputs: dict[str, Operand] = {"x": x}
    for axis, each in given.items():
        inputs[f"p{axis}"] = ops.broadcast_to(ops.where(each < 0, each + x.shape[axis], each), is_faulty.shape)
        inputs[f"last{axis}"] = x.shape[axis] - 1
    result = applied(f"index[{', '.join([*axes[:first], *joint, *axes[first:]])}] = x[{', '.join(places)}]", **inputs)
    return Checked(result, is_faulty & (result.size > 0), OnGpu.ASSERTS)


def _take_along(x: Expr, dim: int, indices: Expr) -> Expr:
    """Clips the indices. On the other axes they may be shorter than the tensor."""
    if indices.dtype != DType.i64 or not 0 < x.ndim == indices.ndim or x.size == 0:
        raise UnsupportedError("the indices are not int64, or the tensor is empty or has no axis")
    axes = [f"i{axis}" for axis in range(x.ndim)]
    bounded = ", ".join(f"{axis} < count_{axis}" for axis in axes)
    counts = {f"count_{axis}": count for axis, count in zip(axes, indices.shape, strict=True)}
    axes[dim] = f"minimum(maximum(indices[{', '.join(axes)}], 0), last)"
    return applied(f"gather[{bounded}] = x[{', '.join(axes)}]", x=x, indices=indices, last=x.shape[dim] - 1, **counts)


def _gather(x: Expr, dim: int, indices: Expr, **_: Any) -> Checked:
    return Checked(_take_along(x, dim, indices), (indices < 0) | (indices >= x.shape[dim]), OnGpu.ASSERTS)


def _nll_loss(dtype: DType, x: Expr, target: Expr, weight: Expr | None, reduction: int, ignore_index: int) -> Checked:
    """Gives the loss, and the sum of the weights that a mean divides by."""
    if x.ndim == 1 and reduction == Reduction.MEAN.value:
        raise UnsupportedError("PyTorch's mean of one ignored sample is NaN on a CPU, and 0 on a GPU")
    wide, axis = widened(dtype), min(x.ndim - 1, 1)
    target = ops.reshape(target, x.shape[:axis] + x.shape[axis + 1 :])
    counts = target != ignore_index
    picked = along(_take_along(x, axis, along(target, axis, None)), axis, 0)
    scale = ops.astype(1 if weight is None else ops.take(weight, target, mode="clip"), wide)
    losses = ops.where(counts, -ops.astype(picked, wide) * scale, 0)
    total = ops.sum(ops.where(counts, scale, 0))
    if reduction == Reduction.NONE.value:
        results = [losses, total if x.ndim == 1 else filled((), 0, wide)]
    else:
        results = [ops.sum(losses) / total if reduction == Reduction.MEAN.value else ops.sum(losses), total]
    return Checked(results, ((target < 0) | (target >= x.shape[axis])) & counts, OnGpu.ASSERTS)


TABLE: dict[str, Lowering] = {
    "cat.default": _cat,
    "constant_pad_nd": untyped(_pad),
    "flip": untyped(lambda x, dims: ops.flip(x, dims) if x.ndim else x),
    "roll": untyped(lambda x, shifts, dims=(): ops.roll(x, shifts, dims or None)),
    "repeat": untyped(ops.tile),
    "select_scatter": _scattering("select.int", _select_scatter),
    "slice_scatter": _scattering("slice.Tensor", _slice_scatter),
    "diagonal_scatter": _scattering("diagonal.default", _diagonal_scatter),
    "embedding": untyped(lambda table, indices, *_: _take(table, indices, 0)),
    "index_select.default": untyped(_index_select),
    "index.Tensor": untyped(_index),
    "_unsafe_index.Tensor": untyped(lambda x, indices: _index(x, indices).result),
    "gather.default": untyped(_gather),
    "nll_loss_forward.default": _nll_loss,
    "nll_loss2d_forward.default": _nll_loss,
}
