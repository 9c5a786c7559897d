"""Ops that make a tensor of nothing but numbers. Where it lies in memory is no concern of theirs."""

import math
from collections.abc import Sequence
from typing import Any

from tensorc._core import Size
from tensorc._dtype import DType
from tensorc._expr import Expr
from tensorc.torch._lowerings.base import Lowering, filled, ops


def _full(dtype: DType, shape: Sequence[int], value: complex, /, **_: Any) -> Expr:
    return filled(shape, value, dtype)


def _zeros(dtype: DType, shape: Sequence[int], /, **_: Any) -> Expr:
    return filled(shape, 0, dtype)


def _arange(_: DType, start: float, end: float, step: float = 1, /, **__: Any) -> Expr:
    """PyTorch steps by `step` itself, where NumPy takes the rounded distance between its first two floats."""
    if all(isinstance(each, int | Size) for each in (start, end, step)):
        return ops.arange(start, end, step)
    return ops.arange(math.ceil((end - start) / step)) * step + start


TABLE: dict[str, Lowering] = {
    "full.default": _full,
    "full_like": lambda dtype, like, value, /, **_: filled(like.shape, value, dtype),
    "ones.default": lambda dtype, shape, /, **_: filled(shape, 1, dtype),
    **dict.fromkeys(("zeros.default", "_efficientzerotensor", "empty.memory_format"), _zeros),
    "empty_like": lambda dtype, like, /, **_: filled(like.shape, 0, dtype),
    "scalar_tensor": lambda dtype, value, /, **_: filled((), value, dtype),
    "eye": lambda dtype, /, *extents, **_: ops.eye(*extents, dtype=dtype),
    "arange.default": lambda dtype, end, /, **_: _arange(dtype, 0, end),
    "arange.start": _arange,
    "arange.start_step": _arange,
}
