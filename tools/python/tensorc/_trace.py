"""The run of a body that is under way, and what it can learn beyond the types and shapes of its arguments."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from tensorc import _core
from tensorc._core import Error, IncompleteTraceError
from tensorc._modules import is_users

if TYPE_CHECKING:
    from tensorc._expr import Expr

_T = TypeVar("_T")


class NoValueError(IncompleteTraceError, TypeError):
    """A body has asked for the value of a traced tensor. Python and NumPy expect a `TypeError` of a conversion."""


class UntraceableError(Error):
    """A body does what one trace cannot stand for, though a trace of it would not fail."""


class RandomNumbers:
    """In the place of a generator, or of one of its methods."""

    def __getattr__(self, name: str) -> RandomNumbers:
        return self

    def __call__(self, /, *_positional: Any, **_named: Any) -> NoReturn:
        raise UntraceableError(
            "random numbers would be drawn once, and every call would get the same: pass them as an argument"
        )


class Surroundings:
    """What lies outside a body. These give it nothing; `tensorc._adaptation` has those that do."""

    def stand_in(self, array: Any) -> Expr:
        """The input for an array that is not an argument."""
        kind = type(array).__name__
        refuse(IncompleteTraceError(f"expected a traced tensor or a number, but got {kind}; it must be an argument"))

    def value_of(self, node: _core.Node) -> Any:
        """Its elements as an array of NumPy's, or None if they depend on an argument."""
        return evaluated(node, [], [])

    def rebound(self, function: _T) -> _T:
        """The form in which a user's callable is to be traced."""
        return function


class Trace:
    def __init__(self) -> None:
        self.surroundings = Surroundings()
        self.refusal: Exception | None = None
        """The latest. NumPy may put an exception of its own in its place."""
        self.denials: list[Exception] = []
        """The refusals of values that real arrays would have given."""

    def raise_if_caught(self) -> None:
        """A library may probe for values. The user's own `except` would choose steps that real arrays do not take."""
        denials, self.denials = self.denials, []
        for denial in denials:
            catcher = denial.__traceback__ and denial.__traceback__.tb_frame.f_globals.get("__name__")
            if catcher and is_users(catcher):
                self.refusal = denial
                raise denial


current_trace: ContextVar[Trace | None] = ContextVar("current_trace", default=None)

derivative_count: ContextVar[int] = ContextVar("derivative_count", default=0)
"""How many derivatives of one traced tensor by another have been taken."""


def in_new_trace(run: Callable[[], _T]) -> _T:
    if "einops" in sys.modules:
        importlib.import_module("tensorc._einops")
    token = current_trace.set(Trace())
    try:
        return run()
    finally:
        current_trace.reset(token)


def checked(results: _T) -> _T:
    """What a body has returned, unless it has caught a refusal on its way."""
    if trace := current_trace.get():
        trace.raise_if_caught()
    return results


def surroundings() -> Surroundings:
    trace = current_trace.get()
    return trace.surroundings if trace else Surroundings()


def refuse(error: Exception) -> NoReturn:
    if trace := current_trace.get():
        trace.refusal = error
    raise error


def evaluated(node: _core.Node, inputs: list[_core.Node], arrays: list[Any]) -> Any:
    """Its elements, where the inputs are these arrays of NumPy's. None if it reads any other input."""
    from tensorc._frameworks import fallback

    exported = [fallback().export_input(array) for array in arrays]
    capsule = _core.value_of(node, inputs, [each[0] for each in exported])
    return None if capsule is None else fallback().from_capsule(capsule)
