"""The places outside a body that it may assign to: globals, closures, containers and attributes."""

from __future__ import annotations

import types
from collections.abc import Iterator, MutableMapping, MutableSequence
from typing import Any, TypeAlias

Names: TypeAlias = MutableMapping[Any, Any]


class Cells(MutableMapping[str, Any]):
    """Variables of a closure, by name."""

    def __init__(self, cells: dict[str, types.CellType]) -> None:
        self._cells = cells

    def __getitem__(self, name: str) -> Any:
        try:
            return self._cells[name].cell_contents
        except ValueError:
            raise KeyError(name) from None

    def __setitem__(self, name: str, value: Any) -> None:
        self._cells[name].cell_contents = value

    def __delitem__(self, name: str) -> None:
        del self._cells[name].cell_contents

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._cells if name in self)

    def __len__(self) -> int:
        return len([*iter(self)])


class Slots(MutableMapping[str, Any]):
    """The attributes of an object that `__slots__` declares, past any `__setattr__` of its class."""

    def __init__(self, owner: Any) -> None:
        members = (pair for base in type(owner).__mro__ for pair in vars(base).items() if "__slots__" in vars(base))
        self._owner = owner
        self._slots = {name: each for name, each in members if isinstance(each, types.MemberDescriptorType)}

    def __getitem__(self, name: str) -> Any:
        try:
            return self._slots[name].__get__(self._owner)
        except AttributeError:
            raise KeyError(name) from None

    def __setitem__(self, name: str, value: Any) -> None:
        self._slots[name].__set__(self._owner, value)

    def __delitem__(self, name: str) -> None:
        self._slots[name].__delete__(self._owner)

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._slots if name in self)

    def __len__(self) -> int:
        return len([*iter(self)])


class _Positions(MutableMapping[int, Any]):
    """The items of a list. An assignment just past its end appends."""

    def __init__(self, items: MutableSequence[Any]) -> None:
        self._items = items

    def __getitem__(self, position: int) -> Any:
        if position >= len(self._items):
            raise KeyError(position)
        return self._items[position]

    def __setitem__(self, position: int, value: Any) -> None:
        if position == len(self._items):
            self._items.append(value)
        else:
            self._items[position] = value

    def __delitem__(self, position: int) -> None:
        del self._items[position]

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self._items)))

    def __len__(self) -> int:
        return len(self._items)


def names_in(container: Any) -> Names:
    return container if isinstance(container, dict) else _Positions(container)


class Scope:
    """The body works on `copy`, which may be `original` itself."""

    def __init__(self, original: Names, copy: Names) -> None:
        self.original, self.copy = original, copy
        self.saved, self.before = dict(original), dict(copy)

    def rebind(self, name: Any, value: Any) -> None:
        """Before the body reads the name."""
        self.copy[name] = self.before[name] = value

    def assigned(self) -> dict[Any, Any]:
        return {name: now for name, now in self.copy.items() if name not in self.before or self.before[name] is not now}

    def deleted(self) -> list[Any]:
        return [name for name in self.before if name not in self.copy]

    def write(self, assigned: dict[Any, Any], deleted: list[Any]) -> None:
        """Into the original."""
        for name in reversed(deleted):
            self.original.pop(name, None)
        self.original.update(assigned)

    def undo(self) -> None:
        """Gives the original back what it had, wherever the body has changed the copy."""
        changed = [*self.assigned(), *self.deleted()]
        self.write(
            {name: self.saved[name] for name in changed if name in self.saved},
            [name for name in changed if name not in self.saved],
        )
