"""What the functions share in reading their arguments."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorc._core import Error, IncompleteTraceError, Size
from tensorc._dtype import DType, as_dtype, dtype_named
from tensorc._expr import Expr, ops, to_node
from tensorc._trace import refuse

_MOST_LITERALS = 16
"""A list of up to this many numbers becomes a part of the kernel, and a longer one an input."""


def dtype_of(spelling: Any) -> DType:
    """Of a type in any spelling, such as "float32" or `int`."""
    return as_dtype(spelling) or dtype_named(np.dtype(spelling).name)


def dtype_or(spelling: Any, otherwise: Any = None) -> Any:
    """For a parameter `dtype`, which may be None."""
    return otherwise if spelling is None else dtype_of(spelling)


def holds_traced(value: Any) -> bool:
    return isinstance(value, Expr) or (isinstance(value, list | tuple) and any(map(holds_traced, value)))


def _of_literals(array: Any) -> Expr:
    return ops.stack([*map(_of_literals, array)]) if array.ndim else Expr(to_node(array[()]))


def _of_items(items: Sequence[Any], dtype: DType | None) -> Expr:
    if holds_traced(items):
        return ops.stack([tensor(each, dtype) for each in items])
    array = np.asarray(items, dtype and dtype.dtype)
    return _of_literals(array) if 0 < array.size <= _MOST_LITERALS else Expr(to_node(array))


def tensor(value: Any, dtype: DType | None = None) -> Expr:
    """As `asarray`: a number gets its default type, and a tensor that has the type is given back itself."""
    if isinstance(value, list | tuple | range):
        return _of_items(value, dtype)
    x = value if isinstance(value, Expr) else Expr(to_node(value))
    if x._is_weak and dtype is not None and x.dtype.kind in "iu":
        return ops.full((), x, dtype) if not x.ndim else ops.astype(x, dtype)  # It refuses a literal that does not fit.
    return ops.astype(x, dtype or x.dtype) if x._is_weak or (dtype or x.dtype) is not x.dtype else x


def operand(value: Any) -> Any:
    """A number stays one, and so takes the type of what it meets."""
    return value if isinstance(value, Expr | int | float | complex | Size) else tensor(value)


def inexact(value: Any) -> Expr:
    x = tensor(value)
    return x if x.dtype.kind in "fc" else ops.astype(x, DType.f64)


def integers(value: Any) -> tuple[int, ...]:
    """One integer, or several. An extent that is symbolic stays so."""
    items = value if isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0 else (value,)
    return tuple(each if isinstance(each, Size) else operator.index(each) for each in items)


def axis_in(rank: int, axis: Any) -> int:
    """Counted from the front."""
    axis = operator.index(axis)
    if not -rank <= axis < rank:
        raise Error(f"axis {axis} is out of range for a tensor of rank {rank}")
    return int(axis % rank)


def axes_in(rank: int, axes: Any) -> tuple[int, ...]:
    found = tuple(range(rank)) if axes is None else tuple(axis_in(rank, each) for each in integers(axes))
    if len(set(found)) < len(found):
        raise Error(f"an axis is given twice in {axes}")
    return found


def extents(x: Expr) -> tuple[int, ...]:
    """Unlike `shape`, they tie no plan to their values."""
    return x._node.extents


def along(x: Expr, axis: Any, subscript: Any) -> Expr:
    return x[(*[slice(None)] * axis_in(x.ndim, axis), subscript, ...)]


def only(what: str, value: Any, *allowed: Any) -> None:
    if not any(value is each or (type(value) is type(each) and value == each) for each in allowed):
        raise Error(f"tensorc takes only {' or '.join(map(repr, allowed))} for {what}, and not {value!r}")


def target(array: Any) -> Expr:
    """What a function is to write into."""
    if not isinstance(array, Expr):
        wish = "make it with np.zeros_like(x, shape=...), or pass it as an argument"
        refuse(IncompleteTraceError(f"a {type(array).__name__} that is not traced cannot take traced values: {wish}"))
    return array
