"""Transformations of plain callables, which may use arrays from their closures. Those become further inputs."""

from collections.abc import Callable
from typing import Any

from tensorc import _core
from tensorc._core import Error
from tensorc._expr import Expr, UnknownArrayError, current_capture, current_trace
from tensorc._flat import ask, type_of
from tensorc._function import Function, Wrapper
from tensorc._traced import zeros
from tensorc._trees import Static, flatten, unflatten

_CAPTURED = "__captured__"
"""The keyword of the arrays, and of the position among them of the one that each use in turn is of."""


def _capturing(stand_in: Callable[[Any], Expr], run: Callable[[], Any]) -> Any:
    token = current_capture.set((current_trace.get(), stand_in))
    try:
        return run()
    finally:
        current_capture.reset(token)


def call_with_captured(body: Callable[..., Any], /, *positional: Any, **named: Any) -> Any:
    if _CAPTURED not in named:
        return body(*positional, **named)
    inputs, uses = named.pop(_CAPTURED)
    positions = iter(uses)

    def stand_in(array: Any) -> Expr:
        position = next(positions, None)
        if position is None or inputs[position].shape != tuple(array.shape):
            raise Error("the function uses other arrays each time that it is traced: make them its arguments")
        found: Expr = inputs[position]
        return Expr(_core.as_number(found._node)) if type_of(array).is_weak else found

    return _capturing(stand_in, lambda: body(*positional, **named))


class Closure(Wrapper):
    """The body of `whole` is a `call_with_captured`."""

    def __init__(self, whole: Function) -> None:
        super().__init__(whole)
        self._uses_arrays = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Closure, (self.whole,)

    def captured(self, positional: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        """The further argument for a call. A name in a closure may be bound anew at any time, so this traces."""
        leaves: list[Any] = []
        structure = flatten((positional, named), leaves)
        positions: dict[int, int] = {}
        arrays: list[Any] = []
        uses: list[int] = []

        def stand_in(array: Any) -> Expr:
            if positions.setdefault(id(array), len(arrays)) == len(arrays):
                arrays.append(array)
            uses.append(positions[id(array)])
            dtype, shape, is_weak = type_of(array)
            return Expr(_core.as_number(zeros(dtype, shape)._node)) if is_weak else zeros(dtype, shape)

        def run(*inputs: Expr) -> None:
            traced, traced_named = unflatten(structure, inputs)
            _capturing(stand_in, lambda: self._body(*traced, **traced_named))

        ask(run, tuple(map(type_of, leaves)))
        return {_CAPTURED: (arrays, Static(tuple(uses)))}

    def _prepared(self, positional: tuple[Any, ...], named: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return positional, named if _CAPTURED in named else {**named, **self.captured(positional, named)}

    def _call_whole(self, positional: tuple[Any, ...], named: dict[str, Any], out: Any) -> Any:
        if current_trace.get() is not None:
            leaves: list[Any] = []
            flatten((positional, named), leaves)
            if any(isinstance(each, Expr) for each in leaves):
                return self.whole(*positional, out=out, **named)
        if not self._uses_arrays:
            try:
                return self.whole(*positional, out=out, **named)
            except UnknownArrayError:
                self._uses_arrays = True
        return super()._call_whole(positional, named, out)
