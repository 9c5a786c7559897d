"""Functions that make tensors."""

from typing import Any

from tensorc._core import Error
from tensorc._dtype import DType
from tensorc._expr import Expr, ops
from tensorc._numpy.base import dtype_or, extents, integers, operand, tensor
from tensorc._numpy.shapes import broadcast_arrays, moveaxis, reshape

__all__ = ["arange", "array", "asanyarray", "asarray", "ascontiguousarray", "copy", "diag", "diagflat", "empty"]
__all__ += ["empty_like", "eye", "from_dlpack", "full", "full_like", "identity", "indices", "linspace", "logspace"]
__all__ += ["meshgrid", "ones", "ones_like", "tri", "tril", "triu", "vander", "zeros", "zeros_like"]


def asarray(a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: bool | None = None) -> Expr:
    x = tensor(a, dtype_or(dtype))
    if copy is False and x is not a:
        raise ValueError(f"{a!r} cannot become {x!r} without a copy")
    return ops.astype(x, x.dtype) if copy else x


def array(object: Any, dtype: Any = None, *, copy: bool | None = True, order: Any = None, ndmin: int = 0) -> Expr:
    x = asarray(object, dtype, copy=copy)
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


def copy(a: Any, order: Any = None) -> Expr:
    return array(a)


def ascontiguousarray(a: Any, dtype: Any = None) -> Expr:
    is_strided = isinstance(a, Expr) and a._view is not None and not a._view.is_contiguous
    return array(a, dtype, copy=is_strided or None, ndmin=1)


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Expr:
    return asarray(x, copy=copy or None)


def zeros(shape: Any, dtype: Any = None, order: Any = None, *, device: Any = None) -> Expr:
    return ops.zeros(integers(shape), dtype_or(dtype, DType.f64))


def ones(shape: Any, dtype: Any = None, order: Any = None, *, device: Any = None) -> Expr:
    return ops.ones(integers(shape), dtype_or(dtype, DType.f64))


def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = None, *, device: Any = None) -> Expr:
    return ops.full(integers(shape), operand(fill_value), dtype_or(dtype))


def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = None, *, shape: Any = None, device: Any = None
) -> Expr:
    a = tensor(a)
    if a._is_picked and shape is None:
        return ops.where(
            True, ops.astype(fill_value, dtype_or(dtype, a.dtype)), ops.astype(a, dtype_or(dtype, a.dtype))
        )
    return full(extents(a) if shape is None else shape, fill_value, dtype_or(dtype, a.dtype))


def zeros_like(a: Any, dtype: Any = None, order: Any = None, *, shape: Any = None, device: Any = None) -> Expr:
    return full_like(a, False, dtype, shape=shape)


def ones_like(a: Any, dtype: Any = None, order: Any = None, *, shape: Any = None, device: Any = None) -> Expr:
    return full_like(a, True, dtype, shape=shape)


asanyarray, empty, empty_like = asarray, zeros, zeros_like


def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None) -> Expr:
    return ops.arange(0 if start is None else start, stop, 1 if step is None else step, dtype_or(dtype))


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    start, stop = operand(start), operand(stop)
    values = moveaxis(ops.linspace(start, stop, num, endpoint), 0, axis)
    dtype = dtype_or(dtype, values.dtype)
    values = ops.astype(ops.floor(values) if dtype.kind in "iu" else values, dtype)
    gaps = num - bool(endpoint)
    return (values, tensor(stop - start) / (gaps if gaps > 0 else float("nan"))) if retstep else values


def logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None) -> Expr:
    return asarray(operand(base) ** linspace(start, stop, num, endpoint), dtype)


def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = None, order: Any = None, *, device: Any = None) -> Expr:
    return ops.eye(N, M, k, dtype_or(dtype, DType.f64))


def identity(n: int, dtype: Any = None) -> Expr:
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = None) -> Expr:
    return ops.tril(ones((N, N if M is None else M), dtype), k)


def _as_matrices(m: Any) -> Expr:
    x = tensor(m)
    return ops.broadcast_to(x, extents(x) * 2) if x.ndim == 1 else x


def tril(m: Any, k: int = 0) -> Expr:
    return ops.tril(_as_matrices(m), k, False)


def triu(m: Any, k: int = 0) -> Expr:
    return ops.triu(_as_matrices(m), k, False)


def diag(v: Any, k: int = 0) -> Expr:
    v = tensor(v)
    if v.ndim not in (1, 2):
        raise Error(f"diag: needs a vector or a matrix, but got {v!r}")
    return ops.diag_embed(v, k) if v.ndim == 1 else ops.diagonal(v, k)


def diagflat(v: Any, k: int = 0) -> Expr:
    return diag(reshape(v, -1), k)


def vander(x: Any, N: int | None = None, increasing: bool = False) -> Expr:
    bases = tensor(x)
    powers = ops.arange(extents(bases)[0] if N is None else N)
    return bases[:, None] ** (powers if increasing else powers[::-1])


def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Expr, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    lines = [reshape(x, [-1 if n == axis else 1 for n in range(len(xi))]) for x, axis in zip(xi, axes, strict=True)]
    return tuple(map(array, lines if sparse else broadcast_arrays(*lines)))


def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    grids = meshgrid(*(arange(n, dtype=dtype) for n in integers(dimensions)), sparse=sparse, indexing="ij")
    return grids if sparse else ops.stack(grids)
