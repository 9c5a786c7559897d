"""Copies of a user's functions, in which NumPy makes traced tensors and the arrays that they name are traced too.

NumPy hands a call over only if an operand is ours, which in `np.zeros(n)`, `np.asarray(x)` and `table[x]` none is.
So such a body is traced as a copy whose globals and closure have stand-ins. Nothing of the user's is changed.
"""

from __future__ import annotations

import abc
import contextlib
import functools
import operator
import sys
import sysconfig
import types
from collections import OrderedDict
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, TypeAlias

from tensorc._core import Error
from tensorc._expr import Expr
from tensorc._trees import flatten

Getter: TypeAlias = Callable[[], Any]
"""Gives what a name, or an item or attribute of what it names, is now."""

_CONTENTS = "cell_contents"


def is_installed(module: types.ModuleType | None) -> bool:
    """Whether it belongs to Python or to a package, and is not a script of the user's."""
    path = getattr(module, "__file__", None)
    if path is None:
        return module is not None and module.__name__ != "__main__"
    return "-packages" in path or path.startswith(sysconfig.get_path("stdlib"))


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _step(get: Getter | None, take: Callable[[Any, Any], Any], holder: Any, key: Any) -> Getter:
    return functools.partial(take, holder, key) if get is None else lambda: take(get(), key)


def _in_place_of_numpy(value: Any) -> Any:
    if "numpy" not in sys.modules:
        return None
    from tensorc._numpy import stand_in

    return stand_in.of(value)


def _is_instance(value: Any, kinds: Any) -> bool:
    """A traced tensor also passes for what it stands for: a number of Python's, or an array of NumPy's."""
    if isinstance(value, kinds):
        return True
    if not isinstance(value, Expr):
        return False
    import numpy as np

    is_number = not value.ndim and value._node.is_weak
    return isinstance(value.dtype.type(0).item() if is_number else np.empty(0), kinds)


def _holds_traced(value: Any) -> bool:
    leaves: list[Any] = []
    flatten(value, leaves)
    return any(isinstance(each, Expr) for each in leaves)


class _Cells(MutableMapping[str, Any]):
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


class _Module:
    """A module of the user's, whose members are rebound as they are read."""

    def __init__(self, read: Callable[[str], Any]) -> None:
        self.__read = functools.cache(read)

    def __getattr__(self, name: str) -> Any:
        return self.__read(name)


class Rebinder:
    """For one trace. `stand_in` gives the traced tensor for an array, or None if it has to stay as it is."""

    def __init__(self, stand_in: Callable[[Any, Getter], Expr | None]) -> None:
        self._stand_in = stand_in
        self._packages: set[str] = set()
        self._copies: dict[int, tuple[Any, Any]] = {}
        """By the address of the original, which this keeps."""
        self._scopes: list[tuple[MutableMapping[Any, Any], MutableMapping[Any, Any], dict[Any, Any]]] = []
        """An original, its copy, and what the copy held before the body ran."""
        self._globals: dict[int, tuple[dict[str, Any], dict[str, Any], set[str]]] = {}

    def rebound(self, value: Any, get: Getter | None = None) -> Any:
        """`get` is None for what was given to be traced, whose package then counts as the user's."""
        if isinstance(value, int | float | str | Expr | type | None):
            return value
        if (traced := self._stand_in(value, get or (lambda: value))) is not None:
            return traced
        if value is isinstance:
            return _is_instance
        if (numpy_part := _in_place_of_numpy(value)) is not None:
            return numpy_part
        if id(value) not in self._copies:
            self._copies[id(value)] = value, value  # For a cycle.
            self._copies[id(value)] = value, self._copy(value, get)
        return self._copies[id(value)][1]

    def finish(self) -> None:
        """Passes the body's assignments to names on to the originals."""
        for original, copy, before in self._scopes:
            for name, value in copy.items():
                if name in before and before[name] is value:
                    continue
                if _holds_traced(value):
                    raise Error(
                        f"the function keeps a traced tensor in '{name}', where later calls would not change it: "
                        "return it, or write into the array that is there with [...] ="
                    )
                original[name] = value

    def _is_users(self, module: str | None, get: Getter | None) -> bool:
        package = (module or "").partition(".")[0]
        if package in ("tensorc", "numpy", "torch", "jax", "cupy", *sys.stdlib_module_names) and package != "__main__":
            return False
        if get is None:
            self._packages.add(package)
        return package in self._packages or not is_installed(sys.modules.get(module or ""))

    def _copy(self, value: Any, get: Getter | None) -> Any:
        if isinstance(value, types.FunctionType):
            return self._function(value) if self._is_users(value.__globals__.get("__name__"), get) else value
        if isinstance(value, types.MethodType):
            owner = self._instance(value.__self__, get and _step(get, getattr, value, "__self__"), is_called=True)
            return types.MethodType(self.rebound(value.__func__, get and (lambda: value.__func__)), owner)
        if type(value) is functools.partial:
            parts = (
                self.rebound(getattr(value, name), get and _step(get, getattr, value, name))
                for name in ("func", "args", "keywords")
            )
            function, positional, named = parts
            return functools.partial(function, *positional, **named)
        if isinstance(value, types.ModuleType):
            if not self._is_users(value.__name__, _step(get, getattr, value, "__name__")):
                return value
            return _Module(lambda name: self.rebound(getattr(value, name), _step(None, getattr, value, name)))
        if type(value) in (dict, OrderedDict, list, tuple) or (isinstance(value, tuple) and hasattr(value, "_make")):
            return self._container(value, get)
        return self._instance(value, get, is_called=callable(value))

    def _container(self, value: Any, get: Getter | None) -> Any:
        pairs = [*(value.items() if isinstance(value, dict) else enumerate(value))]
        items = [self.rebound(each, get and _step(get, operator.getitem, value, key)) for key, each in pairs]
        if all(new is old for new, (_, old) in zip(items, pairs, strict=True)):
            return value
        if not isinstance(value, dict):
            return value._make(items) if hasattr(value, "_make") else type(value)(items)
        copy = type(value)(zip(value, items, strict=True))
        self._scopes.append((value, copy, dict(copy)))
        return copy

    def _instance(self, value: Any, get: Getter | None, is_called: bool) -> Any:
        """Its copy is of a subclass, whose methods are rebound."""
        kind = type(value)
        is_plain = type(kind) in (type, abc.ABCMeta) and hasattr(value, "__dict__") and not isinstance(value, type)
        if not is_plain or not (kind is types.SimpleNamespace or self._is_users(kind.__module__, get)):
            return value
        attributes = self.rebound(vars(value), _step(get, getattr, value, "__dict__"))
        if attributes is vars(value) and not is_called:
            return value
        members = {name: each for base in reversed(kind.__mro__) for name, each in vars(base).items()}
        methods = {
            name: self.rebound(each, _step(None, getattr, kind, name))
            for name, each in members.items()
            if isinstance(each, types.FunctionType)
        }
        if kind is types.SimpleNamespace:
            return kind(**attributes)
        with contextlib.suppress(TypeError):  # It has a base that is written in C.
            copy: Any = object.__new__(type(kind.__name__, (kind,), methods))
            object.__setattr__(copy, "__dict__", attributes)
            return copy
        return value

    def _function(self, function: types.FunctionType) -> types.FunctionType:
        code, module = function.__code__, function.__globals__
        if id(module) not in self._globals:
            self._globals[id(module)] = dict(module), dict(module), set()
            self._scopes.append((module, *self._globals[id(module)][:2]))
        names, before, done = self._globals[id(module)]

        originals = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        fresh = {name: cell for name, cell in originals.items() if id(cell) not in self._copies}
        self._copies |= {id(cell): (cell, types.CellType()) for cell in fresh.values()}
        cells = {name: self._copies[id(cell)][1] for name, cell in originals.items()}
        copy = types.FunctionType(code, names, function.__name__, None, tuple(cells.values()))
        self._copies[id(function)] = function, copy
        copy.__dict__.update(function.__dict__)
        for name in ("__defaults__", "__kwdefaults__"):
            setattr(copy, name, self.rebound(getattr(function, name), _step(None, getattr, function, name)))

        variables = _Cells({name: cells[name] for name in fresh})
        for name, value in _Cells(fresh).items():
            variables[name] = self.rebound(value, _step(None, getattr, fresh[name], _CONTENTS))
        self._scopes.append((_Cells(fresh), variables, dict(variables)))
        for name in _names_in(code):
            if name == "isinstance" and name not in module:
                names[name] = before[name] = self.rebound(isinstance)
            if name in module and name not in done:
                done.add(name)
                names[name] = before[name] = self.rebound(module[name], _step(None, operator.getitem, module, name))
        return copy
