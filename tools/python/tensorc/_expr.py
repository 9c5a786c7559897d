"""Tensors in a function that is being traced."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from types import EllipsisType
from typing import Any, NoReturn, SupportsIndex, TypeAlias

from tensorc import _core
from tensorc._core import Error
from tensorc._dtype import DType, as_dtype, is_numpy_scalar

Subscript: TypeAlias = "SupportsIndex | slice | EllipsisType | Expr | None"

current_trace: ContextVar[object | None] = ContextVar("current_trace", default=None)
"""Stands for the run of a body that is under way."""


derivative_count: ContextVar[int] = ContextVar("derivative_count", default=0)
"""How many derivatives of one traced tensor by another have been taken."""

current_capture: ContextVar[tuple[object, Callable[[Any], Expr]] | None] = ContextVar("current_capture", default=None)
"""A trace whose body may use arrays that are not its arguments, and what gives the input that stands for one."""


class UnknownArrayError(Error):
    """A body has used an array that is not one of its inputs."""


def _captured(value: Any) -> Expr:
    capture = current_capture.get()
    if capture is None or capture[0] is not current_trace.get():
        kind = type(value).__name__
        raise UnknownArrayError(
            f"expected a traced tensor or a number, but got {kind}; an array must be one of the inputs"
        )
    return capture[1](value)


def is_array(value: Any) -> bool:
    """Of any framework, be it block-sparse or one of JAX's tracers."""
    return (
        hasattr(value, "shape")
        and hasattr(value, "dtype")
        and not isinstance(value, Expr | type)
        and not is_numpy_scalar(value)
    )


def _prefix(symbol: str) -> Callable[[Expr], Expr]:
    return lambda self: Expr(_core.call_op(symbol, (to_node(self),), ()))


def _infix(symbol: str) -> Callable[[Expr, Expr | complex], Expr]:
    return lambda self, other: Expr(_core.call_op(symbol, (to_node(self), to_node(other)), ()))


def _reflected(symbol: str) -> Callable[[Expr, Expr | complex], Expr]:
    return lambda self, other: Expr(_core.call_op(symbol, (to_node(other), to_node(self)), ()))


class _PlainShape(tuple[int, ...]):
    """Shows plain ints to a body that has not asked for symbols. Those that it reads are fixed in its plan."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return _PlainShape(found) if isinstance(found, tuple) else int(found)

    def __iter__(self) -> Iterator[int]:
        return map(int, super().__iter__())

    def __add__(self, other: Any) -> Any:
        return (*self, *other)

    def __radd__(self, other: Any) -> Any:
        return (*other, *self)

    def __repr__(self) -> str:
        return repr((*self,))


class Expr:
    """A tensor inside a `jit` function: it has a type and a shape, and no values yet."""

    __slots__ = ("_node", "_trace")
    __array_ufunc__ = None  # NumPy's operators then leave the work to ours.

    def __init__(self, node: _core.Node) -> None:
        self._node = node
        self._trace = current_trace.get()

    @property
    def dtype(self) -> DType:
        return DType[self._node.dtype]

    @property
    def shape(self) -> tuple[int, ...]:
        """An axis that `with_dynamic_axes` has named has a symbolic extent, which acts as an int."""
        extents = self._node.extents
        is_guessed = any(isinstance(each, _core.Size) and not each.is_declared for each in extents)
        return _PlainShape(extents) if is_guessed else extents

    @property
    def ndim(self) -> int:
        return len(self._node.extents)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Expr:
        """All axes reversed."""
        return call_op(".T", (self,), {})

    @property
    def mT(self) -> Expr:
        """The last two axes swapped."""
        return call_op(".mT", (self,), {})

    @property
    def mH(self) -> Expr:
        """The last two axes swapped, and the elements conjugated."""
        return call_op(".mH", (self,), {})

    __pos__, __neg__, __invert__, __abs__ = _prefix("+"), _prefix("-"), _prefix("~"), _prefix("abs")
    __add__, __radd__ = _infix("+"), _reflected("+")
    __sub__, __rsub__ = _infix("-"), _reflected("-")
    __mul__, __rmul__ = _infix("*"), _reflected("*")
    __truediv__, __rtruediv__ = _infix("/"), _reflected("/")
    __floordiv__, __rfloordiv__ = _infix("//"), _reflected("//")
    __mod__, __rmod__ = _infix("%"), _reflected("%")
    __pow__, __rpow__ = _infix("**"), _reflected("**")
    __matmul__, __rmatmul__ = _infix("@"), _reflected("@")
    __and__, __rand__ = _infix("&"), _reflected("&")
    __or__, __ror__ = _infix("|"), _reflected("|")
    __lt__, __le__, __gt__, __ge__ = _infix("<"), _infix("<="), _infix(">"), _infix(">=")
    __eq__, __ne__ = _infix("=="), _infix("!=")  # type: ignore[assignment]

    def __getitem__(self, key: Subscript | tuple[Subscript, ...]) -> Expr:
        keys = key if isinstance(key, tuple) else (key,)
        return Expr(to_node(self).subscript(tuple(_to_subscript(each) for each in keys)))

    def __len__(self) -> int:
        if not self.ndim:
            raise Error("a tensor of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Expr]:
        return (self[n] for n in range(len(self)))

    def __bool__(self) -> NoReturn:
        raise Error("a traced tensor has no value yet, so Python cannot branch on it: use tensorc.where")

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise Error("a traced tensor has no value yet, so NumPy cannot take it: use tensorc's ops")

    def __repr__(self) -> str:
        return f"Expr({self.dtype}[{','.join(map(repr, self._node.extents))}])"


def _to_index(value: Any) -> int:
    if isinstance(value, list) or (not isinstance(value, Expr) and getattr(value, "ndim", 0) > 0):
        raise Error(f"a subscript has a {type(value).__name__}; an array of indices must be one of the inputs")
    if isinstance(value, bool) or not isinstance(value, SupportsIndex):
        raise Error(f"a subscript must be an integer, a slice of them, a traced tensor, None or ..., but has {value!r}")
    # No extent comes near the limits, so the meaning stays.
    return max(-(2**63) + 1, min(operator.index(value), 2**63 - 1))


def _to_limit(value: Any) -> int | None:
    return value if value is None or isinstance(value, _core.Size) else _to_index(value)


def _to_subscript(key: Subscript) -> int | slice | EllipsisType | _core.Node | None:
    if isinstance(key, Expr) or (is_array(key) and getattr(key, "ndim", 0) > 0):
        return to_node(key)
    if key is None or isinstance(key, EllipsisType):
        return key
    if isinstance(key, slice):
        return slice(*map(_to_limit, (key.start, key.stop, key.step)))
    return _to_index(key)


def to_node(value: Any) -> _core.Node:
    """A traced tensor or a number. A Python number takes the type that it meets, and NumPy's keep theirs."""
    if isinstance(value, Expr):
        # The compiler tells inputs apart by position and type, so it would take those of another trace for ours.
        if value._trace is not current_trace.get():
            raise Error("a traced tensor was kept from another trace, or taken to another thread")
        return value._node
    if is_numpy_scalar(value):
        dtype = as_dtype(value.dtype)
        typed: _core.Node = _core.call_op("astype", (_core.literal(value.item()), dtype), ())
        return typed
    if isinstance(value, int | float | complex | _core.Size):
        return _core.literal(value)
    if is_array(value):
        return _captured(value)._node
    raise Error(
        f"expected a traced tensor or a number, but got {type(value).__name__}; an array must be one of the inputs"
    )


def _to_argument(value: Any) -> _core._Argument:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, tuple | list):
        return tuple(map(_to_argument, tuple.__iter__(value) if isinstance(value, _PlainShape) else value))
    return as_dtype(value) or to_node(value)


def results_of_op(name: str, positional: Sequence[Any], named: Mapping[str, Any]) -> Expr | tuple[Expr, ...]:
    arguments = tuple(_to_argument(value) for value in (*positional, *named.values()))
    results = _core.call_op(name, arguments, list(named))
    return tuple(map(Expr, results)) if isinstance(results, list) else Expr(results)


def call_op(name: str, positional: Sequence[Any], named: Mapping[str, Any]) -> Expr:
    """For an op with one result."""
    result = results_of_op(name, positional, named)
    assert isinstance(result, Expr)
    return result
