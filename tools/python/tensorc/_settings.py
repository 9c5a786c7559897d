"""What a body reads from outside itself that is compiled in, and the tests of whether that is still the same."""

from __future__ import annotations

import argparse
import enum
import numbers
import operator
import types
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, TypeAlias

from tensorc._arrays import can_be_input, is_opaque_array
from tensorc._dtype import is_numpy_scalar
from tensorc._expr import Expr, is_array
from tensorc._modules import is_users
from tensorc._spelling import Spelling
from tensorc._trace import UntraceableError

Getter: TypeAlias = Callable[[], Any]
"""Gives what a name, or an item or attribute of what it names, is now."""

MOST_ITEMS = 4096
"""The arrays in a longer container get no stand-ins, so that a data set does not hold up the first call."""

_CONTAINERS = (dict, list, tuple, deque, set, frozenset)
NAMESPACES = (types.SimpleNamespace, argparse.Namespace)


def constant(value: Any) -> Getter:
    return lambda: value


def _is_plain(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_plain, value))
    return isinstance(value, numbers.Number | str | bytes | range | enum.Enum | None) or is_numpy_scalar(value)


class _Value(NamedTuple):
    """A number, a string or the like."""

    get: Getter
    value: Any

    @property
    def key(self) -> Hashable:
        return repr(self.value)

    def holds(self) -> bool:
        now = self.get()
        return now is self.value or (type(now) is type(self.value) and _is_plain(now) and bool(now == self.value))


class _Identity:
    """Equals that of the same object, which it keeps alive. A method is made anew each time that it is read."""

    def __init__(self, value: Any) -> None:
        self._parts = (value.__self__, value.__func__) if isinstance(value, types.MethodType) else (value,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and all(map(operator.is_, self._parts, other._parts))

    def __hash__(self) -> int:
        return hash(tuple(map(id, self._parts)))

    def __reduce__(self) -> tuple[Any, ...]:
        return object, ()  # In another process it equals nothing.


def _identity_of(value: Any) -> _Identity:
    """The attributes of a user's object have guards of their own, so another of its class may take its place."""
    kind = type(value)
    is_followed = kind in NAMESPACES or (is_users(kind.__module__) and not isinstance(value, type))
    return _Identity(kind if is_followed else value)


class _Object(NamedTuple):
    """A function, a type or any other object."""

    get: Getter
    value: Any
    key: _Identity

    def holds(self) -> bool:
        now = self.get()
        return now is self.value or _identity_of(now) == self.key


def _members(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else [*container]


class _Snapshot:
    """What nested containers hold, except for those arrays that can be inputs."""

    def __init__(self, root: Any, *, is_followed: bool) -> None:
        self._root, self._has_bytes = root, False
        self._containers: dict[int, tuple[Any, list[Any]]] = {}
        self.has_lost_arrays = False
        """Whether it has arrays that get no stand-ins."""
        self.is_needed = False
        """Not if it has only what other guards follow."""
        self.key: Hashable = self._described(root, is_followed=is_followed)

    def is_surely_of(self, root: Any) -> bool:
        """By the identity of each member, which is quick."""
        if root is not self._root or self._has_bytes:
            return False
        for container, before in self._containers.values():
            now = _members(container)
            if len(now) != len(before) or not all(map(operator.is_, now, before)):
                return False
        return True

    def _described(self, value: Any, *, is_followed: bool) -> Any:
        if isinstance(value, _CONTAINERS) and id(value) not in self._containers:
            members = _members(value)
            self._containers[id(value)] = value, members
            self.is_needed |= not members
            is_followed &= len(value) <= MOST_ITEMS
            return type(value), *[self._described(each, is_followed=is_followed) for each in members]
        if _is_plain(value):
            self.is_needed = True
            return type(value), repr(value)  # Unlike the number, this tells -0.0 from 0.0, and equals itself for NaN.
        if is_opaque_array(value):
            self.is_needed = self._has_bytes = True
            return type(value), value.dtype, value.shape, value.tobytes()
        if is_array(value) or isinstance(value, (Expr, *_CONTAINERS)):
            self.has_lost_arrays |= not is_followed and is_array(value)
            return None
        self.is_needed = True
        return _identity_of(value)


class _Contents:
    def __init__(self, get: Getter, first: _Snapshot) -> None:
        self._get, self._latest, self.key = get, first, first.key

    def holds(self) -> bool:
        if not self._latest.is_surely_of(root := self._get()):
            now = _Snapshot(root, is_followed=True)
            if now.key != self.key:
                return False
            self._latest = now
        return True


def _guard_of_contents(name: str, get: Getter, *, is_followed: bool = True) -> Iterator[_Contents]:
    snapshot = _Snapshot(get(), is_followed=is_followed)
    if snapshot.has_lost_arrays:
        raise UntraceableError(
            f"{name!r} has arrays among more than {MOST_ITEMS} items, whose changes later calls would miss: "
            "stack them into one array, or pass those that the function needs as arguments"
        )
    if snapshot.is_needed:
        yield _Contents(get, snapshot)


Setting: TypeAlias = _Value | _Object | _Contents


def _guard_of_key(name: str, get: Getter, key: str) -> Iterator[Setting]:
    """The items of a short dict are noted by their own names."""
    if key not in get():
        yield _Value(lambda: key in get(), False)
    elif len(get()) > MOST_ITEMS:
        yield from _guard_of_contents(name, lambda: get()[key], is_followed=False)


class Settings:
    """Hears of all that a body could reach, and keeps those parts that its code spells."""

    def __init__(self, spelling: Spelling) -> None:
        self._spelling = spelling
        self._waiting: list[tuple[str, Getter, Any]] = []
        self._values: list[tuple[str, Setting]] = []
        self._contents: list[Setting] = []

    def note(self, name: Any, get: Getter, value: Any) -> None:
        if type(name) is not str:
            return
        if _is_plain(value):
            self._values.append((name, _Value(get, value)))
        elif isinstance(value, _CONTAINERS) or is_opaque_array(value):
            self._waiting.append((name, get, value))
        elif not (isinstance(value, types.ModuleType | Expr) or can_be_input(value)):
            self._values.append((name, _Object(get, value, _identity_of(value))))

    def note_arguments(self, *arguments: Any) -> None:
        """A function's defaults, or what a `partial` holds. Only the mutable containers among them can change."""
        for argument in arguments:
            if isinstance(argument, tuple):
                self.note_arguments(*argument)
            elif isinstance(argument, _CONTAINERS) or is_opaque_array(argument):
                self._contents += _guard_of_contents("a default", constant(argument))

    def note_attributes(self, get: Getter, owner: Any) -> None:
        """A new one may hide a default in the object's class, or answer a test for it."""
        members = (pair for base in type(owner).__mro__[:-1] for pair in vars(base).items())
        defaults = (name for name, each in members if not (name.startswith("__") or hasattr(each, "__get__")))
        for name in ("getattr", "hasattr", *defaults):
            if name not in vars(owner):
                self.note(name, lambda: len(vars(get())), len(vars(owner)))

    def read_containers(self) -> None:
        """Notes what they hold now, if the code that has been seen so far uses them."""
        waiting, self._waiting = self._waiting, []
        for name, get, value in waiting:
            if self._spelling.reads(name):
                self._contents += self._guards_of(name, get, value)
            else:
                self._waiting.append((name, get, value))

    def _guards_of(self, name: str, get: Getter, value: Any) -> Iterator[Setting]:
        if self._spelling.reads_whole(name) or not isinstance(value, _CONTAINERS):
            yield from _guard_of_contents(name, get)
            return
        if name in self._spelling.measured:
            yield _Value(lambda: len(get()), len(value))
        for key in sorted(self._spelling.keys.get(name, ())):
            if isinstance(value, dict) and self._spelling.reads(key):
                yield from _guard_of_key(name, get, key)

    def drop_changed(self) -> None:
        """After the body has run. A container that it changes itself, such as a log or a cache, is no setting."""
        self._contents = [each for each in self._contents if each.holds()]
        self.read_containers()

    def all(self) -> list[Setting]:
        return [*(each for name, each in self._values if self._spelling.reads(name)), *self._contents]
