"""Functions that take, put, sort and search."""

import math
from typing import Any

import numpy as np

from tensorc._core import Error
from tensorc._dtype import DType
from tensorc._expr import Expr, ops
from tensorc._numpy.base import along, axis_in, extents, inexact, integers, operand, target, tensor
from tensorc._numpy.shapes import broadcast_arrays, ravel, resize

__all__ = ["argmax", "argmin", "argpartition", "argsort", "choose", "compress", "copyto", "digitize", "fill_diagonal"]
__all__ += ["histogram", "interp", "isin", "partition", "put_along_axis", "searchsorted", "sort", "take"]
__all__ += ["diag_indices_from", "take_along_axis", "tril_indices_from", "unravel_index"]
__all__ += ["lexsort", "put", "putmask", "ravel_multi_index", "triu_indices_from"]

_FEW_TO_COMPARE = 32
"""`isin` compares with each of up to this many values, and searches more."""


def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Expr:
    return ops.take(tensor(a), operand(indices), axis, mode)


def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Expr:
    return ops.take_along_axis(tensor(arr), tensor(indices), axis)


def compress(condition: Any, a: Any, axis: int | None = None) -> Expr:
    a, mask = ravel(a) if axis is None else tensor(a), tensor(condition, DType.bool)
    return along(along(a, axis or 0, slice(extents(mask)[0])), axis or 0, mask)


def choose(a: Any, choices: Any, *, mode: str = "raise") -> Expr:
    index, *options = broadcast_arrays(a, *choices)
    return ops.take_along_axis(ops.stack(options), index[None], 0, mode)[0]


def put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    arr = target(arr)
    places = [ops.arange(extent)[(..., *[None] * (arr.ndim - 1 - n))] for n, extent in enumerate(extents(arr))]
    places[axis_in(arr.ndim, axis)] = tensor(indices)
    arr[tuple(places)] = values


def copyto(dst: Any, src: Any, *, where: Any = True) -> None:
    dst = target(dst)
    dst[...] = src if where is True else ops.where(tensor(where), tensor(src, dst.dtype), dst)


def fill_diagonal(a: Any, val: Any) -> None:
    a, values = target(a), ravel(tensor(val, a.dtype))
    if a.ndim != 2:
        raise Error(f"fill_diagonal: needs a matrix, but got {a!r}")
    rows, columns = extents(a)
    column = ops.take(values, ops.arange(rows), mode="wrap")[:, None]
    a[...] = ops.where(ops.arange(rows)[:, None] == ops.arange(columns), column, a)


def put(a: Any, ind: Any, v: Any) -> None:
    a, places = target(a), ravel(ind)
    flat = ops.reshape(a, -1)
    flat[places] = resize(v, extents(places))
    a[...] = ops.reshape(flat, extents(a))


def putmask(a: Any, mask: Any, values: Any) -> None:
    copyto(a, resize(values, extents(target(a))), where=mask)


def diag_indices_from(arr: Any) -> tuple[Any, ...]:
    return np.diag_indices_from(np.broadcast_to(False, arr.shape))


def tril_indices_from(arr: Any, k: int = 0) -> tuple[Any, ...]:
    return np.tril_indices_from(np.broadcast_to(False, arr.shape), k)


def triu_indices_from(arr: Any, k: int = 0) -> tuple[Any, ...]:
    return np.triu_indices_from(np.broadcast_to(False, arr.shape), k)


def ravel_multi_index(multi_index: Any, dims: Any) -> Expr:
    dims = integers(dims)
    return ops.reshape(ops.arange(math.prod(dims)), dims)[tuple(map(tensor, multi_index))]


def unravel_index(indices: Any, shape: Any) -> tuple[Expr, ...]:
    shape = integers(shape)
    flat = ops.take(ops.arange(math.prod(shape)), tensor(indices))
    return tuple(flat // math.prod(shape[n + 1 :]) % extent for n, extent in enumerate(shape))


def argmax(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Expr:
    return ops.argmax(tensor(a), axis, keepdims)


def argmin(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Expr:
    return ops.argmin(tensor(a), axis, keepdims)


def sort(a: Any, axis: int | None = -1, kind: Any = None, *, descending: bool = False, stable: Any = None) -> Expr:
    return ops.sort(tensor(a), axis, bool(descending))


def argsort(a: Any, axis: int | None = -1, kind: Any = None, *, descending: bool = False, stable: Any = None) -> Expr:
    return ops.argsort(tensor(a), axis, bool(descending))


def lexsort(keys: Any, axis: int = -1) -> Expr:
    first, *others = map(tensor, keys)
    order = argsort(first, axis)
    for key in others:
        order = take_along_axis(order, argsort(take_along_axis(key, order, axis), axis), axis)
    return order


def partition(a: Any, kth: Any, axis: int | None = -1) -> Expr:
    """A sorted tensor is partitioned at every place."""
    return sort(a, axis)


def argpartition(a: Any, kth: Any, axis: int | None = -1) -> Expr:
    return argsort(a, axis)


def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Expr:
    return ops.searchsorted(tensor(a) if sorter is None else take(a, sorter), tensor(v), side)


def digitize(x: Any, bins: Any, right: bool = False) -> Expr:
    bins, side = tensor(bins), "left" if right else "right"
    falls = bins[-1] < bins[0]
    places = searchsorted(ops.where(falls, bins[::-1], bins), x, side)
    return ops.where(falls, extents(bins)[0] - places, places)


def isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Expr:
    element, others = tensor(element), ravel(test_elements)
    if others.size <= _FEW_TO_COMPARE or others.dtype.kind == "c":
        is_found = ops.any(element[..., None] == others, -1)
    else:
        others = sort(others)
        is_found = take(others, searchsorted(others, element), mode="clip") == element
    return is_found != invert


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Expr:
    x, xp = tensor(x), tensor(xp)
    values = ops.interp(x, xp, tensor(fp))
    values = values if left is None else ops.where(x < xp[0], left, values)
    return values if right is None else ops.where(x > xp[-1], right, values)


def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> tuple[Expr, Expr]:
    a = ravel(a)
    if isinstance(bins, str):
        raise Error(f"histogram: the number of bins that {bins!r} gives depends on the data: pass the number")
    if getattr(edges := operand(bins), "ndim", 0) == 0:
        low, high = (inexact(a.min()), inexact(a.max())) if range is None else range
        spread = ops.where(low == high, 0.5, 0.0)
        edges = ops.astype(ops.linspace(low - spread, high + spread, integers(bins)[0] + 1), inexact(a).dtype)
    count = extents(edges)[0] - 1
    places = ops.where(a == edges[-1], count - 1, searchsorted(edges, a, "right") - 1)
    terms = tensor(1 if weights is None else ravel(weights))
    sums = ops.scatter_add(ops.zeros(count, terms.dtype), ops.where(places < 0, count, places), terms, mode="drop")
    return sums / ops.diff(edges) / sums.sum() if density else sums, edges
