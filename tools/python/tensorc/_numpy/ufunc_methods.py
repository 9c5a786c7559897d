"""`np.add.reduce`, `np.maximum.accumulate` and the like."""

from collections.abc import Callable
from typing import Any

from tensorc._core import Error
from tensorc._expr import Expr, ops
from tensorc._numpy import statistics
from tensorc._numpy.base import along, extents, operand, target, tensor
from tensorc._numpy.elementwise import UFUNCS
from tensorc._numpy.shapes import moveaxis

_REDUCTIONS: dict[str, Callable[..., Expr]] = {
    "add": statistics.sum,
    "multiply": statistics.prod,
    "minimum": statistics.min,
    "maximum": statistics.max,
    "fmin": statistics.nanmin,
    "fmax": statistics.nanmax,
    "logical_and": statistics.all,
    "logical_or": statistics.any,
    "logaddexp": lambda a, axis, keepdims=False: ops.logsumexp(tensor(a), axis, keepdims),
}
_ASSOCIATIVE = (*_REDUCTIONS, "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor", "hypot")


def reduce(name: str, array: Any, axis: Any = 0, dtype: Any = None, **named: Any) -> Expr:
    if name in _REDUCTIONS:
        return _REDUCTIONS[name](array, axis, **named, **({} if dtype is None else {"dtype": dtype}))
    return along(accumulate(name, array, axis, dtype, **named), axis, -1)


def accumulate(name: str, array: Any, axis: int = 0, dtype: Any = None) -> Expr:
    if name in ("add", "multiply"):
        return (statistics.cumsum if name == "add" else statistics.cumprod)(array, axis, dtype)
    if name not in _ASSOCIATIVE:
        raise Error(f"np.{name} is not associative, so it cannot reduce or accumulate: write the loop")
    # After each round, an element has taken in twice as many of those before it.
    totals, reach = moveaxis(array, axis, -1), 1
    while reach < extents(totals)[-1]:
        later = UFUNCS[name](totals[..., :-reach], totals[..., reach:], dtype=dtype)
        totals, reach = ops.concat([ops.astype(totals[..., :reach], later.dtype), later], -1), 2 * reach
    return moveaxis(totals, -1, axis)


def outer(name: str, A: Any, B: Any, **named: Any) -> Any:
    return UFUNCS[name](tensor(A)[(..., *[None] * tensor(B).ndim)], tensor(B), **named)


def at(name: str, a: Any, indices: Any, b: Any) -> None:
    if name not in ("add", "subtract"):
        raise Error(f"tensorc has np.add.at and np.subtract.at, but not np.{name}.at")
    a, values = target(a), operand(b) if name == "add" else -operand(b)
    keys = indices if isinstance(indices, tuple) else (indices,)
    if all(not isinstance(key, slice | None | type(...)) and tensor(key).dtype.kind != "b" for key in keys):
        a[...] = ops.scatter_add(a, [*map(tensor, keys)], values)
    else:
        places = ops.reshape(ops.arange(a.size), extents(a))[keys]
        a[...] = ops.reshape(ops.scatter_add(ops.reshape(a, -1), places, values), extents(a))


METHODS: dict[str, Callable[..., Any]] = {"reduce": reduce, "accumulate": accumulate, "outer": outer, "at": at}
