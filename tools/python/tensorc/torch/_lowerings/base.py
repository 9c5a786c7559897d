"""What the lowerings share."""

import enum
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch

from tensorc import _core
from tensorc._dtype import DType, dtype_named
from tensorc._expr import Expr, to_node
from tensorc._expr import ops as ops


class OnGpu(enum.Enum):
    """What eager PyTorch does on a GPU about a fault in data. On a CPU it always raises an error."""

    RAISES = enum.auto()
    """It waits for the GPU to learn of it."""
    ASSERTS = enum.auto()
    """The kernel fails, and a later call raises an error."""
    IGNORES = enum.auto()


class Checked(NamedTuple):
    """The result of an op that fails if any element of `is_faulty` is true."""

    result: Expr | Sequence[Expr]
    is_faulty: Expr
    on_gpu: OnGpu


Lowering: TypeAlias = Callable[..., Expr | Sequence[Expr] | Checked]
"""Takes the type of the first result, and then ATen's arguments. Its results are converted to their types later."""

Operand: TypeAlias = Expr | complex


class UnsupportedError(Exception):
    """Says why an op is left to PyTorch."""


def dtype_of(dtype: Any) -> DType:
    return dtype_named(str(dtype).removeprefix("torch."))


def to_torch(dtype: DType) -> Any:
    return getattr(torch, dtype.value)


def is_inexact(dtype: DType) -> bool:
    return bool(to_torch(dtype).is_floating_point or to_torch(dtype).is_complex)


def widened(dtype: DType) -> DType:
    """The type that PyTorch computes in."""
    return DType.f32 if dtype in (DType.f16, DType.bf16) else dtype


def untyped(function: Lowering) -> Lowering:
    """For an op that does not need the type of its result."""
    return lambda _, /, *arguments, **keywords: function(*arguments, **keywords)


def is_literal(value: Operand, number: complex) -> bool:
    return not isinstance(value, Expr | _core.Size) and value == number


def filled(shape: Sequence[int], value: Operand, dtype: DType) -> Expr:
    return ops.broadcast_to(ops.astype(value, dtype), shape)


def applied(text: str, /, **inputs: Operand) -> Expr:
    """The result of a program in index notation."""
    program = _core.parse(text)
    return Expr(program.apply([to_node(inputs[name]) for name in program.input_names])[0])


def positions_along(x: Expr, axis: int) -> Expr:
    """Each element's position on one axis, in a shape that broadcasts against `x`."""
    return ops.reshape(ops.arange(x.shape[axis]), with_extent([1] * x.ndim, axis, x.shape[axis]))


def with_extent(shape: Sequence[int], axis: int, extent: int) -> list[int]:
    changed = list(shape)
    changed[axis] = extent
    return changed


def along(x: Expr, axis: int, subscript: int | slice | None) -> Expr:
    """A subscript on one axis. None makes a new one, whose position is counted in the result."""
    rank = x.ndim + (subscript is None)
    return x[(*[slice(None)] * (axis % rank), subscript)]


def padded(x: Expr, axis: int, before: int, after: int, value: Operand = 0) -> Expr:
    """A negative width cuts."""
    if before > 0 or after > 0:
        widths = [(0, 0)] * x.ndim
        widths[axis] = (max(before, 0), max(after, 0))
        x = ops.pad(x, widths, constant_values=ops.astype(value, x.dtype))
    if before < 0 or after < 0:
        x = along(x, axis, slice(max(-before, 0), x.shape[axis] + min(after, 0)))
    return x
