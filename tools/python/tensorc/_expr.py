"""Tensors in a function that is being traced."""

from __future__ import annotations

import functools
import importlib
import math
import opcode
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import EllipsisType, ModuleType
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

from tensorc import _core
from tensorc._core import Error
from tensorc._dtype import DType, as_dtype, is_numpy_scalar
from tensorc._trace import NoValueError, current_trace, refuse, surroundings

if TYPE_CHECKING:
    from tensorc._views import View

Subscript: TypeAlias = "SupportsIndex | slice | EllipsisType | Expr | Sequence[Any] | None"


def is_array(value: Any) -> bool:
    """Of any framework, be it block-sparse or one of JAX's tracers."""
    return (
        hasattr(value, "shape")
        and hasattr(value, "dtype")
        and not isinstance(value, Expr | type)
        and not is_numpy_scalar(value)
    )


@functools.cache
def _module(name: str) -> ModuleType:
    """These build on this one. Those under `_numpy` import NumPy, so they wait until a body needs them."""
    return importlib.import_module(f"tensorc.{name}")


def _prefix(symbol: str) -> Callable[[Expr], Expr]:
    return lambda self: call_op(symbol, (self,), {})


def _infix(symbol: str) -> Callable[[Expr, Any], Expr]:
    return lambda self, other: call_op(symbol, (self, as_operand(other)), {})


def _is_python_bool(value: Any) -> bool:
    """Python adds those as integers."""
    return isinstance(value, bool) or (isinstance(value, Expr) and value._is_number and value.dtype is DType.bool)


def _arithmetic(symbol: str) -> tuple[Callable[[Expr, Any], Expr], ...]:
    """`a + b`, `b + a` and `a += b`."""

    def in_place(self: Expr, other: Any) -> Expr:
        updated: Expr = _module("_views").updated(self, apply(self, other))
        return updated

    def apply(left: Any, right: Any) -> Expr:
        if symbol in "+-" and _is_python_bool(left) and _is_python_bool(right):
            left = left * 1
        return call_op(symbol, (as_operand(left), as_operand(right)), {})

    return apply, lambda self, other: apply(other, self), in_place


def _equality(symbol: str) -> Callable[[Expr, Any], Expr]:
    return lambda self, other: NotImplemented if isinstance(other, str | None) else _infix(symbol)(self, other)


def _like_function(name: str) -> Callable[..., Any]:
    """The method that takes the arguments of NumPy's function."""
    return lambda *positional, **named: _module("_numpy.dispatch").call_method(name, positional, named)


def _converted(convert: Callable[[Any], Any], wish: str) -> Callable[[Expr], Any]:
    return lambda self: convert(_number_of(self, wish).item())


def example_of(x: Expr) -> Any:
    """A value of the type that a body would have in its place, if it ran on NumPy's arrays."""
    import numpy as np

    if x.ndim or x._is_array:
        return np.empty(0)
    number = x.dtype.type(0)
    return number.item() if x._is_number else number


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
    """A tensor inside a `jit` function. It has a type and a shape but no values yet, and acts as NumPy's arrays do."""

    __slots__ = ("_is_array", "_latest", "_trace", "_view")
    _is_picked = False
    device = "any"
    """A trace serves every device."""

    def __init__(self, node: _core.Node, view: View | None = None) -> None:
        self._latest, self._view = node, view
        self._trace = current_trace.get()
        self._is_array = False
        """Whether it can be written even if its rank is 0, where the result of an op is a number."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Python asks for this when a test of the type has failed. In a `match`, it passes for what it stands for."""
        caller = sys._getframe(1)
        is_matched = caller.f_code.co_code[caller.f_lasti] == opcode.opmap["MATCH_CLASS"]
        return type(example_of(self) if is_matched else self)

    @property
    def _node(self) -> _core.Node:
        """What it is now, after any assignments to it or to a tensor that shares its elements."""
        if self._view is not None:
            self._latest = self._view.refreshed(self._latest)
        return self._latest

    @property
    def _is_weak(self) -> bool:
        """Whether it takes the type of what it meets. `x[mask]` never does, and needs no values to tell."""
        return not self._is_picked and self._node.is_weak

    @property
    def _is_number(self) -> bool:
        """Whether it stands for one of Python's."""
        return not self.ndim and self._is_weak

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
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def T(self) -> Expr:
        """All axes reversed."""
        return self._transposed(".T")

    @property
    def mT(self) -> Expr:
        """The last two axes swapped."""
        return self._transposed(".mT")

    @property
    def mH(self) -> Expr:
        """The last two axes swapped, and the elements conjugated."""
        return call_op(".mH", (self,), {})

    @property
    def real(self) -> Expr:
        part: Expr = _module("_numpy").real(self)
        return part

    @property
    def imag(self) -> Expr:
        part: Expr = _module("_numpy").imag(self)
        return part

    def _transposed(self, name: str) -> Expr:
        view: Expr = _module("_views").rearranged(self, (name,), (name,))
        return view

    __pos__, __neg__, __invert__, __abs__ = _prefix("+"), _prefix("-"), _prefix("~"), _prefix("abs")
    __add__, __radd__, __iadd__ = _arithmetic("+")
    __sub__, __rsub__, __isub__ = _arithmetic("-")
    __mul__, __rmul__, __imul__ = _arithmetic("*")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("/")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("//")
    __mod__, __rmod__, __imod__ = _arithmetic("%")
    __pow__, __rpow__, __ipow__ = _arithmetic("**")
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic("@")
    __and__, __rand__, __iand__ = _arithmetic("&")
    __or__, __ror__, __ior__ = _arithmetic("|")
    __xor__, __rxor__, __ixor__ = _arithmetic("^")
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("<<")
    __rshift__, __rrshift__, __irshift__ = _arithmetic(">>")
    __lt__, __le__, __gt__, __ge__ = _infix("<"), _infix("<="), _infix(">"), _infix(">=")
    __eq__, __ne__ = _equality("=="), _equality("!=")  # type: ignore[assignment]

    def __divmod__(self, other: Any) -> tuple[Expr, Expr]:
        return self // other, self % other

    def __round__(self, digits: int | None = None) -> Any:
        return round(float(self)) if digits is None else self.round(digits)

    all = _like_function("all")
    any = _like_function("any")
    argmax = _like_function("argmax")
    argmin = _like_function("argmin")
    argpartition = _like_function("argpartition")
    argsort = _like_function("argsort")
    astype = _like_function("astype")
    clip = _like_function("clip")
    compress = _like_function("compress")
    conj = _like_function("conj")
    conjugate = _like_function("conjugate")
    copy = _like_function("copy")
    cumprod = _like_function("cumprod")
    cumsum = _like_function("cumsum")
    diagonal = _like_function("diagonal")
    dot = _like_function("dot")
    fill = _like_function("fill")
    flatten = _like_function("flatten")
    max = _like_function("max")
    mean = _like_function("mean")
    min = _like_function("min")
    nonzero = _like_function("nonzero")
    prod = _like_function("prod")
    ravel = _like_function("ravel")
    repeat = _like_function("repeat")
    reshape = _like_function("reshape")
    round = _like_function("round")
    searchsorted = _like_function("searchsorted")
    sort = _like_function("sort")
    squeeze = _like_function("squeeze")
    std = _like_function("std")
    sum = _like_function("sum")
    swapaxes = _like_function("swapaxes")
    take = _like_function("take")
    to_device = _like_function("to_device")
    trace = _like_function("trace")
    transpose = _like_function("transpose")
    var = _like_function("var")

    def __copy__(self) -> Expr:
        return Expr(to_node(self))

    def __deepcopy__(self, _memo: object) -> Expr:
        return Expr(to_node(self))

    def __getitem__(self, key: Subscript | tuple[Subscript, ...]) -> Expr:
        part: Expr = _module("_views").subscripted(self, key if isinstance(key, tuple) else (key,))
        return part

    def __setitem__(self, key: Subscript | tuple[Subscript, ...], values: Any) -> None:
        _module("_views").assign(self, key if isinstance(key, tuple) else (key,), as_operand(values))

    def __len__(self) -> int:
        if not self.ndim:
            raise NoValueError("a tensor of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Expr]:
        return (self[n] for n in range(len(self)))

    def __bool__(self) -> bool:
        return bool(_number_of(self, "Python cannot branch on it: use np.where or tensorc.where, and & or | to join"))

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "biu":
            raise NoValueError(f"{self!r} is no integer")
        return int(
            value_of(self, "it cannot be a shape, an axis, a slice's bound or a count: pass a Python int").item()
        )

    __int__ = _converted(int, "int() cannot take it: use .astype(int)")
    __float__ = _converted(float, "float() and the math module cannot take it: use NumPy's functions, such as np.exp")
    __complex__ = _converted(complex, "complex() cannot take it: use .astype(complex)")
    item = _converted(lambda number: number, ".item() cannot give it: leave that out")

    def tolist(self) -> Any:
        return value_of(self, ".tolist() cannot give it: return the tensor, or use list(x) for its rows").tolist()

    def __format__(self, spec: str) -> str:
        if not (spec or self._is_number):
            return repr(self)
        return format(value_of(self, "it cannot be printed: return it").tolist(), spec)

    def __str__(self) -> str:
        return format(self)

    def __hash__(self) -> int:
        if not self._is_number:
            raise TypeError(f"{self!r} is unhashable, as an array is")
        return hash(value_of(self, "it cannot be a key").item())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        wish = (
            "it cannot become one of NumPy's own arrays. To change its type, use .astype. Call a library that needs "
            "real arrays outside the jit; for SciPy, try SCIPY_ARRAY_API=1"
        )
        return value_of(self, wish).astype(dtype or self.dtype.dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, /, *operands: Any, **named: Any) -> Any:
        return _module("_numpy.dispatch").call_ufunc(ufunc, method, operands, named)

    def __array_function__(self, function: Any, _types: Any, positional: Any, named: Any) -> Any:
        return _module("_numpy.dispatch").call_function(function, positional, named)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        """The functions of the Python array API and of NumPy, for traced tensors."""
        namespace = _module("_numpy")
        if api_version is not None and not "2021.12" <= api_version <= namespace.__array_api_version__:
            raise ValueError(f"tensorc has the array API up to {namespace.__array_api_version__}, not {api_version}")
        return namespace

    def __repr__(self) -> str:
        return f"Expr({self.dtype}[{','.join(map(repr, self._node.extents))}])"


def value_of(x: Expr, consequence: str, *, is_due: bool = True) -> Any:
    """Its elements as an array of NumPy's, which it has if they do not depend on an array that is an argument.

    `is_due` says whether a real array would give what the body has asked for.
    """
    if (value := surroundings().value_of(to_node(x))) is not None:
        return value
    error = NoValueError(f"{x!r} depends on an argument and has no value while it is traced, so {consequence}")
    if is_due and (trace := current_trace.get()):
        trace.denials.append(error)
    refuse(error)


def _number_of(x: Expr, consequence: str) -> Any:
    """NumPy refuses an array of several elements too, and a body may count on that."""
    return value_of(x, consequence, is_due=x.size == 1)


def as_operand(value: Any) -> Any:
    """A list is a tensor here, and not a tuple of arguments."""
    return _module("_numpy").asarray(value) if isinstance(value, list | tuple | range) else value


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
        return surroundings().stand_in(value)._node
    raise Error(f"expected an array or a number, but got {type(value).__name__}")


def _to_argument(value: Any) -> _core._Argument:
    if isinstance(value, Expr):
        return to_node(value)
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, tuple | list | range):
        return tuple(map(_to_argument, tuple.__iter__(value) if isinstance(value, _PlainShape) else value))
    return as_dtype(value) or to_node(value)


def _as_literal(argument: _core._Argument, error: Error) -> _core._Argument:
    """The same argument, or the numbers that it is known to hold."""
    if isinstance(argument, tuple):
        items = tuple(_as_literal(each, error) for each in argument)
        return argument if all(map(operator.is_, items, argument)) else items
    if not isinstance(argument, _core.Node) or argument.is_literal or argument.extents:
        return argument
    if (value := surroundings().value_of(argument)) is not None:
        return to_node(value.item() if argument.is_weak else value[()])
    if trace := current_trace.get():
        trace.refusal = error
    return argument


def with_literals_if_needed(call: Callable[[Any], Any], arguments: tuple[_core._Argument, ...]) -> Any:
    """A number stays an input, whose values all share one kernel, unless it has to be a literal, as an axis does."""
    try:
        return call(arguments)
    except Error as error:
        literals = _as_literal(arguments, error)
        if literals is arguments:
            raise
    return call(literals)


def results_of_op(name: str, positional: Sequence[Any], named: Mapping[str, Any]) -> Expr | tuple[Expr, ...]:
    if any(isinstance(each, Expr) and each._is_picked for each in positional):
        deferred: Expr | None = _module("_picked").deferred_op(name, positional, named)
        if deferred is not None:
            return deferred
    arguments = tuple(_to_argument(value) for value in (*positional, *named.values()))
    results = with_literals_if_needed(lambda given: _core.call_op(name, given, list(named)), arguments)
    return tuple(map(Expr, results)) if isinstance(results, list) else Expr(results)


def call_op(name: str, positional: Sequence[Any], named: Mapping[str, Any]) -> Expr:
    """For an op with one result."""
    result = results_of_op(name, positional, named)
    assert isinstance(result, Expr)
    return result


class _Ops:
    """The language's ops with one result, on traced tensors and literals."""

    def __getattr__(self, name: str) -> Callable[..., Expr]:
        return lambda *positional, **named: call_op(name, positional, named)


ops = _Ops()
