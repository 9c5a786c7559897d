"""Python's own functions as a rebound body sees them. A traced tensor passes for the number or the array behind it."""

from typing import Any

from tensorc._expr import Expr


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


def _example_of(x: Expr) -> Any:
    import numpy as np

    if x.ndim or x._is_array:
        return np.empty(0)
    number = x.dtype.type(0)
    return number.item() if x._is_number else number


def is_instance(value: Any, kinds: Any) -> bool:
    return isinstance(value, kinds) or (isinstance(value, Expr) and isinstance(_example_of(value), kinds))


class _Type(type):
    def __call__(cls, value: Any, /, *rest: Any) -> Any:
        if isinstance(value, Copy):
            return value.__class__
        return type(value, *rest) if rest else type(_example_of(value) if isinstance(value, Expr) else value)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, type)


class TypeOf(metaclass=_Type):
    """In the place of `type`."""
