"""What can be told of a user's functions from their bytecode."""

from __future__ import annotations

import dis
import itertools
import types
from collections.abc import Iterator
from typing import Any

_MAKERS = ("__init__", "__post_init__", "__setstate__")
_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD")
_PADDING = ("PUSH_NULL", "PRECALL", "EXTENDED_ARG", "NOP")
_ADDING = ("append", "extend", "add", "clear")
_REFLECTIVE = frozenset(("vars", "asdict", "astuple", "__dict__"))
"""They read attributes whose names are not spelled."""
_STORES_AT_KEY = ("STORE_SUBSCR", "COPY", "DUP_TOP_TWO")
"""What follows the key in `d["key"] = v`, and in `d["key"] += v`."""


def _codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes_in(constant)


def globals_in(code: types.CodeType) -> Iterator[str]:
    for part in _codes_in(code):
        yield from (each.argval for each in dis.get_instructions(part) if each.opname.endswith(("_GLOBAL", "_NAME")))


def _is_string(step: dis.Instruction) -> bool:
    return step.opname == "LOAD_CONST" and type(step.argval) is str


def _takes_key(steps: list[dis.Instruction]) -> bool:
    """Whether they are those of `["key"]`."""
    if len(steps) < 2 or not _is_string(steps[0]):
        return False
    return steps[1].opname == "BINARY_SUBSCR" or (steps[1].opname, steps[1].argrepr) == ("BINARY_OP", "[]")


class Spelling:
    def __init__(self) -> None:
        self.names: set[str] = set()
        """Of variables, attributes and keys."""
        self.assigned: set[str] = set()
        self.keys: dict[str, set[str]] = {}
        """Those that are spelled after each name, as in `options["rate"]`."""
        self.measured: set[str] = set()
        """The names that stand alone in a `len`."""
        self._used_whole: set[str] = set()
        self.tests_identity_of_bools = False
        self._waiting: list[types.FunctionType] = []

    def read(self, function: types.FunctionType) -> None:
        """A method counts once its name is spelled. One such as `__call__` needs no name."""
        self._waiting.append(function)
        self._read_reached()

    def _read_reached(self) -> None:
        while reached := [each for each in self._waiting if self._is_reached(each)]:
            self._waiting = [each for each in self._waiting if each not in reached]
            for each in reached:
                self._read_code(each.__code__)

    def getattr(self, owner: Any, name: str, /, *default: Any) -> Any:
        """In the place of Python's, whose name is known only when it runs."""
        self.names.add(name)
        self._used_whole.add(name)
        self._read_reached()
        return getattr(owner, name, *default)

    def reads(self, name: str) -> bool:
        """One that the code assigns to is its own state, such as a counter."""
        return (name in self.names or self.reads_whole(name)) and name not in self.assigned

    def reads_whole(self, name: str) -> bool:
        """Whether the code may do more with a container than to take its length or spelled keys, or add to it."""
        return name in self._used_whole or (name not in self.names and not self.names.isdisjoint(_REFLECTIVE))

    def _is_reached(self, function: types.FunctionType) -> bool:
        owner, _, name = function.__qualname__.rpartition(".")
        is_implicit = name.startswith("__") and name not in _MAKERS
        return not owner or owner.endswith("<locals>") or name == "<lambda>" or is_implicit or name in self.names

    def _read_code(self, code: types.CodeType) -> None:
        for part in _codes_in(code):
            self.names.update(part.co_names, part.co_freevars, (each for each in part.co_consts if type(each) is str))
            steps = [each for each in dis.get_instructions(part) if each.opname not in _PADDING]
            before = ""  # The global that was loaded just before the latest chain of attributes.
            for n, step in enumerate(steps):
                if step.opname not in ("LOAD_ATTR", "LOAD_METHOD"):
                    before = steps[n - 1].argval if steps[n - 1].opname == "LOAD_GLOBAL" else ""
                if step.opname in _LOADS or _is_string(step):
                    end = n + 1 + _takes_key(steps[n : n + 2])
                    self._read_use(step.argval, before, steps[end : end + 2])
            for first, second in itertools.pairwise(steps):
                self.tests_identity_of_bools |= isinstance(first.argval, bool) and second.opname == "IS_OP"
                is_own = first.opname == "STORE_DEREF" and first.argval not in code.co_freevars
                is_key = first.opname == "LOAD_CONST" and second.opname in _STORES_AT_KEY
                if (first.opname in _STORES and not is_own) or (is_key and type(first.argval) is str):
                    self.assigned.add(first.argval)

    def _read_use(self, name: str, before: str, after: list[dis.Instruction]) -> None:
        if len(after) < 2:
            self._used_whole.add(name)
            return
        method = after[0].argval if after[0].opname in ("LOAD_ATTR", "LOAD_METHOD") else None
        if method in _ADDING:
            return
        if _is_string(key := after[method == "get"]) and (method or _takes_key(after)):
            self.keys.setdefault(name, set()).add(key.argval)
        elif before == "len" and after[0].opname in ("CALL", "CALL_FUNCTION") and after[0].arg == 1:
            self.measured.add(name)
        else:
            self._used_whole.add(name)
