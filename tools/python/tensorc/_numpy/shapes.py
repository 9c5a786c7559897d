"""Functions that rearrange, join and split. Each gives a view where NumPy's does."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorc._core import Error
from tensorc._expr import Expr, ops, value_of
from tensorc._numpy.base import along, axes_in, axis_in, dtype_or, extents, integers, only, operand, tensor
from tensorc._traced import batched
from tensorc._views import rearranged, reshaped

__all__ = ["append", "array_split", "atleast_1d", "atleast_2d", "block", "broadcast_arrays", "broadcast_shapes"]
__all__ += [
    "broadcast_to",
    "column_stack",
    "concat",
    "concatenate",
    "delete",
    "diagonal",
    "dstack",
    "expand_dims",
    "flip",
]
__all__ += [
    "fliplr",
    "flipud",
    "hsplit",
    "hstack",
    "insert",
    "matrix_transpose",
    "moveaxis",
    "pad",
    "permute_dims",
    "ravel",
]
__all__ += [
    "repeat",
    "reshape",
    "roll",
    "rot90",
    "sliding_window_view",
    "split",
    "squeeze",
    "stack",
    "swapaxes",
    "tile",
]
__all__ += ["apply_along_axis", "resize", "transpose", "unstack", "vsplit", "vstack"]


def reshape(a: Any, shape: Any, order: str = "C", *, copy: bool | None = None) -> Expr:
    only("order", order, "C", "F")
    if order == "F":
        return reshape(tensor(a).T, integers(shape)[::-1], copy=copy).T
    return ops.reshape(tensor(a), integers(shape)) if copy else reshaped(tensor(a), integers(shape))


def ravel(a: Any, order: str = "C") -> Expr:
    return a if isinstance(a, Expr) and a.ndim == 1 else reshape(a, -1, order)


def transpose(a: Any, axes: Any = None) -> Expr:
    if axes is None:
        return tensor(a).T
    a = tensor(a)
    order = axes_in(a.ndim, axes)
    inverse = sorted(range(len(order)), key=order.__getitem__)
    return rearranged(a, ("transpose", order), ("transpose", inverse), keeps_order=order == tuple(range(a.ndim)))


permute_dims = transpose


def matrix_transpose(x: Any, /) -> Expr:
    return tensor(x).mT


def moveaxis(a: Any, source: Any, destination: Any) -> Expr:
    a = tensor(a)
    sources, destinations = axes_in(a.ndim, source), axes_in(a.ndim, destination)
    if len(sources) != len(destinations):
        raise Error(f"moveaxis: got {len(sources)} axes to move, and {len(destinations)} places for them")
    moved, others = dict(zip(destinations, sources, strict=True)), (n for n in range(a.ndim) if n not in sources)
    return transpose(a, [moved[n] if n in moved else next(others) for n in range(a.ndim)])


def swapaxes(a: Any, axis1: int, axis2: int) -> Expr:
    first, second = (axis_in(tensor(a).ndim, each) for each in (axis1, axis2))
    return transpose(a, [{first: second, second: first}.get(n, n) for n in range(tensor(a).ndim)])


def expand_dims(a: Any, axis: Any = 0) -> Expr:
    x = tensor(a)
    rank = x.ndim + len(integers(axis))
    return x[(*(None if n in axes_in(rank, axis) else slice(None) for n in range(rank)), ...)]


def squeeze(a: Any, axis: Any = None) -> Expr:
    a = tensor(a)
    axes = [n for n, extent in enumerate(extents(a)) if extent == 1] if axis is None else axes_in(a.ndim, axis)
    if any(extents(a)[n] != 1 for n in axes):
        raise Error(f"squeeze: axis {axis} of {a!r} does not have the extent 1")
    return reshape(a, [extent for n, extent in enumerate(extents(a)) if n not in axes])


def _of_rank(rank: int, value: Any) -> Expr:
    x = tensor(value)
    return x[(None,) * (rank - x.ndim)] if x.ndim < rank else x


def atleast_1d(*arys: Any) -> Any:
    return _of_rank(1, *arys) if len(arys) == 1 else tuple(map(atleast_1d, arys))


def atleast_2d(*arys: Any) -> Any:
    return _of_rank(2, *arys) if len(arys) == 1 else tuple(map(atleast_2d, arys))


def broadcast_to(array: Any, shape: Any) -> Expr:
    return rearranged(tensor(array), ("broadcast_to", integers(shape)), None)


def broadcast_shapes(*shapes: Any) -> tuple[int, ...]:
    return extents(sum((ops.zeros(integers(each)) for each in shapes), ops.zeros(())))


def broadcast_arrays(*args: Any) -> tuple[Expr, ...]:
    tensors = [*map(tensor, args)]
    shape = broadcast_shapes(*map(extents, tensors))
    return tuple(x if extents(x) == shape else broadcast_to(x, shape) for x in tensors)


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Expr:
    return rearranged(tensor(a), ("diagonal", offset, axis1, axis2), None)


def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Expr:
    windows = tensor(x)
    axes = range(windows.ndim) if axis is None else [axis_in(windows.ndim, each) for each in integers(axis)]
    if len(axes) != len(sizes := integers(window_shape)):
        raise Error(f"sliding_window_view: got {len(sizes)} window sizes for {len(axes)} axes")
    for size, each in zip(sizes, axes, strict=True):
        windows = rearranged(windows, ("sliding_window", size, each), None)
    return windows


def flip(m: Any, axis: Any = None) -> Expr:
    op = "flip", axes_in(tensor(m).ndim, axis)
    return rearranged(tensor(m), op, op)


def fliplr(m: Any) -> Expr:
    return flip(m, 1)


def flipud(m: Any) -> Expr:
    return flip(m, 0)


def rot90(m: Any, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Expr:
    turned = tensor(m)
    for _ in range(k % 4):
        turned = swapaxes(flip(turned, axes[1]), *axes)
    return turned


def roll(a: Any, shift: Any, axis: Any = None) -> Expr:
    return ops.roll(tensor(a), integers(shift), None if axis is None else integers(axis))


def repeat(a: Any, repeats: Any, axis: int | None = None) -> Expr:
    counts = operand(repeats)
    if getattr(counts, "size", 1) == 1:
        return ops.repeat(tensor(a), *integers(counts), axis)
    known = value_of(counts, "the length that np.repeat gives is unknown: pass one count, or take by indices")
    a = ravel(a) if axis is None else tensor(a)
    return ops.take(a, np.repeat(np.arange(a.shape[axis or 0]), known), axis or 0, "clip")


def tile(A: Any, reps: Any) -> Expr:
    return ops.tile(tensor(A), integers(reps))


def resize(a: Any, new_shape: Any) -> Expr:
    shape = integers(new_shape)
    return ops.reshape(ops.take(tensor(a), ops.arange(math.prod(shape)), mode="wrap"), shape)


def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Expr:
    lines = moveaxis(arr, axis, -1)
    others, first = extents(lines)[:-1], axis_in(lines.ndim, axis)
    rows = ops.reshape(lines, (math.prod(others), extents(lines)[-1]))
    (results,), (is_mapped,), count = batched(lambda row: [tensor(func1d(row, *args, **kwargs))], [rows], [0])
    own = extents(results)[is_mapped:]
    whole = ops.reshape(ops.broadcast_to(results, (count, *own)), (*others, *own))
    return moveaxis(whole, range(len(others), whole.ndim), range(first, first + len(own)))


def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Expr:
    array = tensor(array)
    widths = pad_width.tolist() if hasattr(pad_width, "tolist") else pad_width

    def converted(value: Any) -> Any:
        return [*map(converted, value)] if isinstance(value, list | tuple) else ops.astype(value, array.dtype)

    return ops.pad(array, widths, "constant" if mode == "empty" else mode, converted(constant_values))


def _typed(arrays: Any, dtype: Any) -> list[Expr]:
    return [tensor(each, dtype_or(dtype)) for each in arrays]


def concatenate(arrays: Any, /, axis: int | None = 0, *, dtype: Any = None) -> Expr:
    return ops.concat(_typed(arrays, dtype), axis)


concat = concatenate


def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Expr:
    return ops.stack(_typed(arrays, dtype), axis)


def vstack(tup: Any, *, dtype: Any = None) -> Expr:
    return concatenate([*map(atleast_2d, tup)], dtype=dtype)


def hstack(tup: Any, *, dtype: Any = None) -> Expr:
    parts = [*map(atleast_1d, tup)]
    return concatenate(parts, min(parts[0].ndim - 1, 1), dtype=dtype)


def dstack(tup: Any) -> Expr:
    return concatenate([x[..., None] if x.ndim == 2 else x for x in map(atleast_2d, tup)], 2)


def column_stack(tup: Any) -> Expr:
    return concatenate([x if x.ndim > 1 else atleast_2d(x).T for x in map(tensor, tup)], 1)


def block(arrays: Any) -> Expr:
    def converted(value: Any) -> Any:
        return [*map(converted, value)] if isinstance(value, list) else tensor(value)

    return ops.block(converted(arrays))


def append(arr: Any, values: Any, axis: int | None = None) -> Expr:
    return concatenate([arr, values], axis)


def delete(arr: Any, obj: Any, axis: int | None = None) -> Expr:
    arr, axis = (ravel(arr), 0) if axis is None else (tensor(arr), axis)
    kept = np.delete(np.arange(arr.shape[axis]), obj if isinstance(obj, slice) else np.asarray(obj))
    return ops.take(arr, kept, axis, "clip")


def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Expr:
    arr, axis = (ravel(arr), 0) if axis is None else (tensor(arr), axis)
    place, count = operator.index(obj), arr.shape[axis]
    if not -count <= place <= count:
        raise Error(f"insert: {place} is out of range for axis {axis} of {arr!r}")
    added = moveaxis(_of_rank(arr.ndim, tensor(values, arr.dtype)), 0, axis)
    shape = [added.shape[n] if n == axis % arr.ndim else extent for n, extent in enumerate(arr.shape)]
    return concatenate(
        [along(arr, axis, slice(place)), broadcast_to(added, shape), along(arr, axis, slice(place, None))], axis
    )


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Expr]:
    ary = tensor(ary)
    cuts: Sequence[int] = integers(indices_or_sections)
    if not np.ndim(indices_or_sections):
        if cuts[0] <= 0:
            raise Error(f"split: the number of parts must be positive, but is {cuts[0]}")
        length, longer = divmod(ary.shape[axis], cuts[0])
        cuts = [n * length + min(n, longer) for n in range(1, cuts[0])]
    return [along(ary, axis, slice(start, stop)) for start, stop in itertools.pairwise([0, *cuts, None])]


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Expr]:
    parts = array_split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and extents(parts[0]) != extents(parts[-1]):
        raise Error(f"split: axis {axis} of {ary!r} has no {len(parts)} equal parts; array_split gives unequal ones")
    return parts


def hsplit(ary: Any, indices_or_sections: Any) -> list[Expr]:
    return split(ary, indices_or_sections, min(tensor(ary).ndim - 1, 1))


def vsplit(ary: Any, indices_or_sections: Any) -> list[Expr]:
    return split(ary, indices_or_sections)


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Expr, ...]:
    return tuple(moveaxis(x, axis, 0))
