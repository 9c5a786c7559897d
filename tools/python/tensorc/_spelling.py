"""What can be told of a user's functions from their bytecode."""

from __future__ import annotations

import dis
import itertools
import types
from collections.abc import Iterator

_MAKERS = ("__init__", "__post_init__", "__setstate__")
_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
_STORES_AT_KEY = ("STORE_SUBSCR", "COPY", "DUP_TOP_TWO")
"""What follows the key in `d["key"] = v`, and in `d["key"] += v`."""


def codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_in(constant)


class Spelling:
    def __init__(self) -> None:
        self.names: set[str] = set()
        """Of variables, attributes and keys."""
        self.assigned: set[str] = set()
        self.tests_identity_of_bools = False
        self._waiting: list[types.FunctionType] = []

    def read(self, function: types.FunctionType) -> None:
        """A method counts once its name is spelled. One such as `__call__` needs no name."""
        self._waiting.append(function)
        while reached := [each for each in self._waiting if self._is_reached(each)]:
            self._waiting = [each for each in self._waiting if each not in reached]
            for each in reached:
                self._read_code(each.__code__)

    def _is_reached(self, function: types.FunctionType) -> bool:
        owner, _, name = function.__qualname__.rpartition(".")
        is_implicit = name.startswith("__") and name not in _MAKERS
        return not owner or owner.endswith("<locals>") or name == "<lambda>" or is_implicit or name in self.names

    def _read_code(self, code: types.CodeType) -> None:
        for part in codes_in(code):
            self.names.update(part.co_names, part.co_freevars, (each for each in part.co_consts if type(each) is str))
            for first, second in itertools.pairwise(dis.get_instructions(part)):
                self.tests_identity_of_bools |= isinstance(first.argval, bool) and second.opname == "IS_OP"
                is_own = first.opname == "STORE_DEREF" and first.argval not in code.co_freevars
                is_key = first.opname == "LOAD_CONST" and second.opname in _STORES_AT_KEY
                if (first.opname in _STORES and not is_own) or (is_key and type(first.argval) is str):
                    self.assigned.add(first.argval)
