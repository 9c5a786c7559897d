"""Python's own functions as a rebound body sees them. A traced tensor passes for the number or the array behind it."""

import types
from collections.abc import Callable
from typing import Any

from tensorc._expr import Expr, example_of


class Copy:
    """The first base of a class whose objects stand in for those of its second. They close nothing that those hold."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        """The user's class may keep a register of its subclasses."""

    def __del__(self) -> None:
        pass

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self).__bases__[1]


def is_instance(value: Any, kinds: Any) -> bool:
    return isinstance(value, kinds) or (isinstance(value, Expr) and isinstance(example_of(value), kinds))


class _Type(type):
    def __call__(cls, value: Any, /, *rest: Any) -> Any:
        if isinstance(value, Copy):
            return value.__class__
        return type(value, *rest) if rest else type(example_of(value) if isinstance(value, Expr) else value)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, type)


class TypeOf(metaclass=_Type):
    """In the place of `type`."""


def is_generic(value: Any) -> bool:
    """Whether `functools.singledispatch` has made it."""
    return type(value) is types.FunctionType and hasattr(value, "registry") and hasattr(value, "dispatch")


def dispatching(generic: Any, forms: dict[Any, Any]) -> Callable[..., Any]:
    """In the place of such a function. `forms` has what stands for each that is registered with it."""

    def call(first: Any, /, *rest: Any, **named: Any) -> Any:
        kind = Expr if isinstance(first, Expr) and Expr in generic.registry else TypeOf(first)  # type: ignore[call-arg]
        return forms[generic.dispatch(kind)](first, *rest, **named)

    return call
