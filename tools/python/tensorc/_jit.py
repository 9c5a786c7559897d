"""`jit`, and the functions that see to their arguments before each call."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar, overload

from tensorc import _core
from tensorc._core import Error
from tensorc._expr import Expr, is_array
from tensorc._function import Function, Options, Planner, is_read_by_dynamo
from tensorc._trace import current_trace, surroundings
from tensorc._trees import Static, apply_edits

_T = TypeVar("_T")


class Wrapper(Function):
    """Another function, whose arguments Python sees to before each call."""

    def __init__(self, whole: Function) -> None:
        super().__init__(whole._body, **whole._options._asdict())
        self.whole = whole

    def __call__(self, /, *inputs: Any, out: Any = None, **named_inputs: Any) -> Any:
        if is_read_by_dynamo():
            from tensorc._frameworks import torch_dynamo

            return torch_dynamo.call_anywhere(torch_dynamo.token_for(id(self)), inputs, named_inputs, out)
        return self._call_whole(inputs, named_inputs, out)

    def with_dynamic_axes(self, /, **axes: Sequence[str | None]) -> Function:
        twin = super().with_dynamic_axes(**axes)
        twin.__dict__["whole"] = self.whole.with_dynamic_axes(**axes)
        return twin

    def _call_whole(self, positional: tuple[Any, ...], named: dict[str, Any], out: Any) -> Any:
        positional, named = self._prepared(positional, named)
        return self.whole._call_nested(positional, {**named, "out": out})

    def _prepared(self, positional: tuple[Any, ...], named: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        raise NotImplementedError

    def _planned(
        self, positional: tuple[Any, ...], named: dict[str, Any], plan: Planner[_T], bakes_arrays: bool = False
    ) -> _T:
        return self.whole._planned(*self._prepared(positional, named), plan, bakes_arrays)


Statics: TypeAlias = dict[int | str, str]
"""The names of the arguments that are compiled in, by each position and keyword with which one may be given."""


def _statics_of(body: Callable[..., Any], names: str | Iterable[str]) -> Statics:
    listed = [*names] if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    parameters = inspect.signature(body).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    for name in listed:
        if not isinstance(name, str) or not (takes_any or name in parameters):
            raise Error(f"static_argnames has {name!r}, but the inputs are ({', '.join(parameters)})")
    positional = [name for name, each in parameters.items() if each.kind <= each.POSITIONAL_OR_KEYWORD]
    by_position: Statics = {position: name for position, name in enumerate(positional) if name in listed}
    return by_position | {name: name for name in listed}


def _static(name: str, value: Any) -> Static:
    if type(value).__name__ == "SymInt":  # PyTorch compiles again for each value, as this does.
        value = int(value)
    if isinstance(value, Expr) or is_array(value):
        raise Error(f"'{name}' is static, so it cannot be an array or a traced tensor")
    try:
        hash(value)
    except TypeError as error:
        raise Error(f"'{name}' is static, so it must be hashable, as a tuple is: {error}") from None
    return Static(value)


def _has_own_out(body: Callable[..., Any]) -> bool:
    return inspect.isfunction(getattr(body, "__func__", body)) and "out" in inspect.signature(body).parameters


class WithStatics(Wrapper):
    def __init__(self, whole: Function, statics: Statics) -> None:
        super().__init__(whole)
        self.statics = statics
        self._has_own_out = _has_own_out(whole._body)

    def __reduce__(self) -> tuple[Any, ...]:
        super().__reduce__()  # A decorated body learns where it is now.
        return type(self), (self.whole, self.statics)

    def _call_whole(self, positional: tuple[Any, ...], named: dict[str, Any], out: Any) -> Any:
        if self._has_own_out and out is not None:
            positional, named, out = self._with_own_out(positional, named, out)
        is_plain = out is None and current_trace.get() is None
        if is_plain and (known := _core.first_match(self.whole._recent, (positional, named))):
            function, leaves = known
            return apply_edits(function(*leaves), (positional, named))
        return super()._call_whole(positional, named, out)

    def _with_own_out(
        self, positional: tuple[Any, ...], named: dict[str, Any], out: Any
    ) -> tuple[tuple[Any, ...], dict[str, Any], Any]:
        """`out=` is the body's own argument, unless that is given by position."""
        try:
            bound = inspect.signature(self._body).bind(*positional, **named, out=out)
        except TypeError:
            return positional, named, out
        bound.apply_defaults()
        if "out" in bound.kwargs:
            raise Error("the function's parameter 'out' is keyword-only, and out= is tensorc's own: rename it")
        return bound.args, bound.kwargs, None

    def _prepared(self, positional: tuple[Any, ...], named: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        def marked(key: int | str, value: Any) -> Any:
            return _static(self.statics[key], value) if key in self.statics else value

        return tuple([marked(*each) for each in enumerate(positional)]), {key: marked(key, named[key]) for key in named}


class _Method(WithStatics):
    """Each object gets a function of its own, which finds the object's arrays as it finds those of a closure."""

    def __get__(self, owner: Any, _kind: type | None = None) -> Any:
        if owner is None:
            return self
        method = types.MethodType(self._body, owner)
        if current_trace.get() is not None:
            return surroundings().rebound(method)
        key, attributes = f"_tensorc_{self._body.__qualname__}", vars(owner)
        if key not in attributes or getattr(attributes[key]._body, "__self__", None) is not owner:  # As in a copy.
            attributes[key] = jit(method, static_argnames=set(self.statics.values()), **self._options._asdict())
        return attributes[key]


@overload
def jit(
    body: Callable[..., Any],
    /,
    *,
    strict: bool = False,
    tf32: bool = False,
    device: str = "cpu",
    static_argnames: str | Iterable[str] = (),
    never_wait: bool = False,
) -> Function: ...
@overload
def jit(
    *,
    strict: bool = False,
    tf32: bool = False,
    device: str = "cpu",
    static_argnames: str | Iterable[str] = (),
    never_wait: bool = False,
) -> Callable[[Callable[..., Any]], Function]: ...
def jit(
    body: Callable[..., Any] | None = None,
    /,
    *,
    strict: bool = False,
    tf32: bool = False,
    device: str = "cpu",
    static_argnames: str | Iterable[str] = (),
    never_wait: bool = False,
) -> Function | Callable[[Callable[..., Any]], Function]:
    """Makes a function of a callable, which gets an `Expr` for each input and returns `Expr`s.

    Arguments and results may be nested tuples, lists, dicts and dataclasses. The callable runs again for each new
    signature, and for each new value of the arguments in `static_argnames`, which it gets as they are. The options
    are those of `compile`.
    """
    options = Options(strict, tf32, device, never_wait)._asdict()
    if body is None:
        return lambda body: jit(body, static_argnames=static_argnames, **options)
    if not callable(body):
        raise Error(f"jit takes a callable, but got {type(body).__name__}; for a program's text, use compile")
    function = Function(body, **options)
    function._allow_adaptation()
    functools.update_wrapper(function, body, updated=())
    is_method = inspect.isfunction(body) and next(iter(inspect.signature(body).parameters), None) == "self"
    if is_method or static_argnames or _has_own_out(body):
        function = (_Method if is_method else WithStatics)(function, _statics_of(body, static_argnames))
        functools.update_wrapper(function, body, updated=())
    return function
