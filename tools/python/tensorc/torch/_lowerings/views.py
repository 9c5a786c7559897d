"""Ops that share their argument's memory in PyTorch."""

import itertools
import math
from collections.abc import Sequence

from tensorc._dtype import DType
from tensorc._expr import Expr
from tensorc.torch._lowerings.base import Lowering, UnsupportedError, along, ops, untyped


def _transpose(x: Expr, a: int, b: int) -> Expr:
    order = list(range(x.ndim))
    if order:
        order[a], order[b] = order[b], order[a]
    return ops.transpose(x, order)


def _expand(x: Expr, shape: Sequence[int], implicit: bool = False) -> Expr:
    return ops.broadcast_to(x, [x.shape[axis - len(shape)] if n == -1 else n for axis, n in enumerate(shape)])


def _squeeze(x: Expr, axes: int | Sequence[int] | None = None) -> Expr:
    listed = range(x.ndim) if axes is None else [axes] if isinstance(axes, int) else axes
    dropped = {axis % max(x.ndim, 1) for axis in listed}
    return ops.reshape(x, [n for axis, n in enumerate(x.shape) if n != 1 or axis not in dropped])


def _slice(x: Expr, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Expr:
    return along(x, dim, slice(start, end, step))


def _split_with_sizes(x: Expr, sizes: Sequence[int], dim: int = 0) -> list[Expr]:
    return [_slice(x, dim, *ends) for ends in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


def _split(x: Expr, size: int, dim: int = 0) -> list[Expr]:
    return [_slice(x, dim, start, start + size) for start in range(0, max(x.shape[dim], 1), max(size, 1))]


def _unfold(x: Expr, dim: int, size: int, step: int) -> Expr:
    if x.ndim == 0:
        raise UnsupportedError("the tensor has no axis")
    return along(ops.sliding_window(x, size, dim), dim % x.ndim, slice(None, None, step))


def _as_complex(dtype: DType, pairs: Expr) -> Expr:
    """A product of 1j and what is not finite would have NaN for its real part."""
    real, imaginary = pairs[..., 0], pairs[..., 1]
    turned = ops.where(ops.isnan(imaginary), complex(0, math.nan), imaginary * 1j)
    for infinity in (math.inf, -math.inf):
        turned = ops.where(imaginary == infinity, complex(0, infinity), turned)
    return ops.astype(real, dtype) + turned


def _diagonal(x: Expr, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Expr:
    return ops.diagonal(x, offset, dim1, dim2)


def _broadcast_in_dim(x: Expr, shape: Sequence[int], axes: Sequence[int]) -> Expr:
    extents = dict(zip(axes, x.shape, strict=True))
    return ops.broadcast_to(ops.reshape(x, [extents.get(axis, 1) for axis in range(len(shape))]), shape)


TABLE: dict[str, Lowering] = {
    "alias": untyped(lambda x: x),
    "detach": untyped(lambda x: x),
    "_conj": untyped(ops.conj),
    "view_as_complex": _as_complex,
    "view_as_real": untyped(lambda x: ops.stack([ops.real(x), ops.imag(x)], -1)),
    "view.default": untyped(ops.reshape),
    "_unsafe_view": untyped(ops.reshape),
    "t": untyped(ops.transpose),
    "permute": untyped(ops.transpose),
    "transpose.int": untyped(_transpose),
    "expand": untyped(_expand),
    "prims.broadcast_in_dim": untyped(_broadcast_in_dim),
    "prims.copy_strided": untyped(lambda x, _strides: x),
    "squeeze": untyped(_squeeze),
    "unsqueeze": untyped(lambda x, dim: along(x, dim, None)),
    "select.int": untyped(along),
    "slice.Tensor": untyped(_slice),
    "split.Tensor": untyped(_split),
    "unsafe_split.Tensor": untyped(_split),
    "split_with_sizes": untyped(_split_with_sizes),
    "unbind.int": untyped(lambda x, dim=0: [along(x, dim, n) for n in range(x.shape[dim])]),
    "unfold.default": untyped(_unfold),
    "diagonal.default": untyped(_diagonal),
    "diagonal_copy": untyped(_diagonal),
}
