"""Sums of products."""

import string
from typing import Any

from tensorc._core import Error
from tensorc._expr import Expr, ops
from tensorc._numpy.base import dtype_or, extents, integers, only, tensor
from tensorc._numpy.shapes import atleast_1d, diagonal, moveaxis, ravel
from tensorc._numpy.statistics import sum
from tensorc._views import View

__all__ = ["convolve", "correlate", "cross", "dot", "einsum", "inner", "kron", "matmul", "matvec", "outer", "polyval"]
__all__ += ["tensordot", "trace", "vdot", "vecdot", "vecmat"]


def matmul(x1: Any, x2: Any, /, *, dtype: Any = None) -> Expr:
    wanted = dtype_or(dtype)
    return tensor(x1, wanted) @ tensor(x2, wanted)


def dot(a: Any, b: Any) -> Expr:
    a, b = tensor(a), tensor(b)
    if not a.ndim or not b.ndim:
        return tensor(a * b)
    return a @ b if b.ndim <= 2 else ops.tensordot(a, b, (-1, -2))


def inner(a: Any, b: Any, /) -> Expr:
    a, b = tensor(a), tensor(b)
    return ops.tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Expr:
    return (ops.conj(moveaxis(x1, axis, -1))[..., None, :] @ moveaxis(x2, axis, -1)[..., None])[..., 0, 0]


def vdot(a: Any, b: Any, /) -> Expr:
    return ops.conj(ravel(a)) @ ravel(b)


def matvec(x1: Any, x2: Any, /) -> Expr:
    return (tensor(x1) @ tensor(x2)[..., None])[..., 0]


def vecmat(x1: Any, x2: Any, /) -> Expr:
    return (ops.conj(tensor(x1))[..., None, :] @ tensor(x2))[..., 0, :]


def outer(a: Any, b: Any) -> Expr:
    return ops.outer(tensor(a), tensor(b))


def kron(a: Any, b: Any) -> Expr:
    return ops.kron(tensor(a), tensor(b))


def tensordot(a: Any, b: Any, axes: Any = 2) -> Expr:
    return ops.tensordot(tensor(a), tensor(b), [*map(integers, axes)] if isinstance(axes, list | tuple) else axes)


def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Expr:
    if axis is not None:
        axisa = axisb = axisc = axis
    return moveaxis(ops.cross(moveaxis(a, axisa, -1), moveaxis(b, axisb, -1)), -1, axisc)


def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Expr:
    return sum(diagonal(a, offset, axis1, axis2), -1, dtype)


def _letters(labels: Any) -> str:
    return "".join("..." if each is ... else (string.ascii_uppercase + string.ascii_lowercase)[each] for each in labels)


def einsum(*operands: Any, optimize: Any = False, dtype: Any = None) -> Expr:
    """The compiler orders the products whatever `optimize` says."""
    subscripts, *tensors = operands
    if not isinstance(subscripts, str):
        output = f"->{_letters(operands[-1])}" if len(operands) % 2 else ""
        subscripts, tensors = ",".join(map(_letters, operands[1::2])) + output, [*operands[:-1:2]]
    factors = [tensor(each, dtype_or(dtype)) for each in tensors]
    result = ops.einsum(subscripts, *factors)
    given, arrow, kept = subscripts.partition("->")
    if len(factors) > 1 or not (set(given) <= {*kept, " "} if arrow else result.ndim == factors[0].ndim):
        return result
    return View(factors[0], lambda node: ops.einsum(subscripts, Expr(node))._node, None, False).tensor()


def convolve(a: Any, v: Any, mode: str = "full") -> Expr:
    only("mode", mode, "full", "same", "valid")
    signal, taps = atleast_1d(a), atleast_1d(v)
    if signal.ndim != 1 or taps.ndim != 1 or 0 in (*extents(signal), *extents(taps)):
        raise Error(f"convolve: needs vectors that are not empty, but got {signal!r} and {taps!r}")
    if extents(taps)[0] > extents(signal)[0]:
        signal, taps = taps, signal
    reach = extents(taps)[0] - 1
    widths = {"full": (reach, reach), "same": (reach - reach // 2, reach // 2), "valid": (0, 0)}[mode]
    return matmul(ops.sliding_window(ops.pad(signal, [widths], constant_values=False), reach + 1), taps[::-1])


def correlate(a: Any, v: Any, mode: str = "valid") -> Expr:
    a, v = atleast_1d(a), ops.conj(atleast_1d(v))
    return convolve(v, a[::-1], mode)[::-1] if extents(v)[0] > extents(a)[0] else convolve(a, v[::-1], mode)


def polyval(p: Any, x: Any) -> Expr:
    x = tensor(x)
    value = ops.zeros(extents(x), x.dtype)
    for coefficient in tensor(p):
        value = value * x + coefficient
    return value
