"""Copies of a user's functions, in which NumPy makes traced tensors and the arrays that they name are traced too.

NumPy hands a call over only if an operand is ours, which in `np.zeros(n)`, `np.asarray(x)` and `table[x]` none is.
So such a body is traced as a copy whose globals and closure have stand-ins. What it assigns there is passed on.
"""

from __future__ import annotations

import abc
import builtins
import copy
import functools
import inspect
import operator
import random
import sys
import types
from collections import deque
from collections.abc import Callable
from typing import Any

from tensorc._builtins import Copy, TypeOf, dispatching, is_generic, is_instance
from tensorc._core import Error
from tensorc._expr import Expr
from tensorc._modules import is_users, may_be_users, package_of
from tensorc._scopes import Cells, Names, Scope, Slots, names_in
from tensorc._settings import MOST_ITEMS, NAMESPACES, Getter, Settings, constant
from tensorc._spelling import Spelling, globals_in
from tensorc._trace import RandomNumbers
from tensorc._trees import flatten

# Past these, objects stay as they are.
_MOST_OBJECTS = 20000
_MOST_DEPTH = 32


def _step(get: Getter | None, take: Callable[[Any, Any], Any], holder: Any, key: Any) -> Getter:
    return functools.partial(take, holder, key) if get is None else lambda: take(get(), key)


def _contents(cell: types.CellType, _name: str) -> Any:
    return cell.cell_contents


def _in_place_of_library(value: Any) -> Any:
    owner = getattr(value, "__self__", None) if inspect.isroutine(value) else None
    if value is random or isinstance(owner, random.Random):
        return RandomNumbers()
    if "numpy" not in sys.modules:
        return None
    from tensorc._numpy import stand_in

    return stand_in.of(value)


def _holds_traced(value: Any) -> bool:
    leaves: list[Any] = []
    flatten(value, leaves)
    return any(isinstance(each, Expr) for each in leaves)


class _Members:
    """A module or a class of the user's, whose members are rebound as they are read."""

    def __init__(self, original: Any, read: Callable[[str], Any]) -> None:
        vars(self).update(_Members__original=original, _Members__read=functools.cache(read))

    def __getattr__(self, name: str) -> Any:
        return self.__read(name)

    def __setattr__(self, name: str, value: Any) -> None:
        raise Error(f"the function assigns to {self.__original.__name__}.{name}, and later calls would not: return it")

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        return self.__original(*positional, **named)

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value, self.__original)


class Rebinder:
    """For one trace. `stand_in` gives the traced tensor for an array, or None if it has to stay as it is."""

    def __init__(self, stand_in: Callable[[Any, Getter], Expr | None]) -> None:
        self._stand_in = stand_in
        self._packages: set[str] = set()
        self._copies: dict[int, tuple[Any, Any]] = {}
        """By the address of the original, which this keeps."""
        self._subclasses: dict[type, type] = {}
        self._scopes: list[Scope] = []
        self._outside_scopes, self._has_started = 0, False
        self._globals: dict[int, tuple[Scope, set[str]]] = {}
        self._array_count = self._depth = 0
        self._holders: dict[int, Getter] = {}
        """Of each container and object that holds an array, by its address."""

        self.guards: list[Callable[[], bool]] = []
        """They hold as long as the getters still lead to all the arrays that the body would meet."""
        self.spelling = Spelling()
        self.settings = Settings(self.spelling)
        own = {"getattr": self.spelling.getattr, "isinstance": is_instance, "type": TypeOf, "__import__": self._import}
        self._builtins = vars(builtins) | own
        self._modules: list[tuple[types.ModuleType, _Members]] = []

    def start(self, code: Any) -> None:
        """Rebinds all that is there before the body runs. What it meets later may be its own."""
        self.rebound(code)
        for module, members in self._modules:
            for name in sorted(self.spelling.names & vars(module).keys()):
                getattr(members, name)
        self._outside_scopes, self._has_started = len(self._scopes), True
        self.settings.read_containers()

    def rebound(self, value: Any, get: Getter | None = None) -> Any:
        """`get` is None for what was given to be traced, whose package then counts as the user's."""
        if isinstance(value, int | float | str | Expr | None):
            return value
        if (traced := self._stand_in(value, get or constant(value))) is not None:
            self._array_count += 1
            return traced
        if (library_part := _in_place_of_library(value)) is not None:
            return library_part
        if id(value) not in self._copies:
            self._copies[id(value)] = value, value  # For a cycle.
            count = self._array_count
            self._copies[id(value)] = value, self._copy(value, get)
            if get and self._array_count > count and not inspect.isroutine(value):
                self._holders[id(value)] = get
                if isinstance(value, dict | list | tuple | deque):
                    length = len(value)
                    self.guards.append(lambda: len(get()) == length)
        elif get and (first := self._holders.get(id(value))):
            self._array_count += 1
            self.guards.append(lambda: get() is first())
        return self._copies[id(value)][1]

    def _rebound_member(
        self, holder: Any, name: Any, take: Callable[[Any, Any], Any], get: Getter | None = None
    ) -> Any:
        """`get` gives the holder, unless that always stays the same."""
        value, step = take(holder, name), _step(get, take, holder, name)
        self.settings.note(name, step, value)
        return self.rebound(value, step)

    def finish(self) -> list[Any]:
        """Passes the body's assignments on to the originals, and gives the names whose numbers it has changed."""
        originals = {id(duplicate): original for original, duplicate in self._copies.values()}
        counters = []
        for position, scope in enumerate(self._scopes):
            if scope.copy is scope.original and position >= self._outside_scopes:
                continue
            assigned = {name: originals.get(id(value), value) for name, value in scope.assigned().items()}
            for name, value in assigned.items():
                if _holds_traced(value):
                    raise Error(
                        f"the function keeps a traced tensor in {'a list' if type(name) is int else repr(name)}, where "
                        "later calls would not change it: return it, or write into an array there with [...] ="
                    )
                if isinstance(scope.saved.get(name), int | float) and scope.saved[name] != value:
                    counters.append(name)
            scope.write(assigned, scope.deleted())
        self.settings.drop_changed()
        return counters

    def undo(self) -> None:
        for scope in self._scopes:
            scope.undo()

    def _import(self, /, *positional: Any, **named: Any) -> Any:
        module = __import__(*positional, **named)
        return _in_place_of_library(module) or module

    def _is_users(self, module: str | None, get: Getter | None) -> bool:
        module = module or ""
        if get is None and may_be_users(module):
            self._packages.add(package_of(module))
        return package_of(module) in self._packages or is_users(module)

    def _copy(self, value: Any, get: Getter | None) -> Any:
        if isinstance(value, types.MethodType) or (get is None and isinstance(value, types.FunctionType)):
            self.spelling.names.add(value.__name__)
        if is_generic(value) and self._is_users(value.__module__, get):
            return dispatching(value, {each: self.rebound(each, constant(each)) for each in value.registry.values()})
        if isinstance(value, types.FunctionType):
            if self._is_users(value.__globals__.get("__name__"), get):
                return self._function(value, self._rebound_globals)
            # A library's decorator, such as `np.errstate`, has the user's function in its closure.
            inner = inspect.unwrap(value)
            is_decorator = inner is not value and self._is_users(
                getattr(inner, "__module__", "builtins"), lambda: inner
            )
            return self._function(value, lambda _: value.__globals__) if is_decorator else value
        if isinstance(value, types.MethodType):
            owner = self.rebound(value.__self__, get and _step(get, getattr, value, "__self__"))
            return types.MethodType(self.rebound(value.__func__, get and (lambda: value.__func__)), owner)
        if type(value) is functools.partial:
            parts = (
                self.rebound(getattr(value, name), get and _step(get, getattr, value, name))
                for name in ("func", "args", "keywords")
            )
            function, positional, named = parts
            if get or not self._has_started:  # Any other holds the arguments of this call.
                self.settings.note_arguments(*value.args, *value.keywords.values())
            return functools.partial(function, *positional, **named)
        if isinstance(value, types.ModuleType | type):
            return self._members(value)
        is_tuple = type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_make"))
        is_container = is_tuple or isinstance(value, dict | list | deque)
        is_large = is_container and len(value) > MOST_ITEMS
        if is_large or self._depth > _MOST_DEPTH or len(self._copies) > _MOST_OBJECTS:
            return value
        self._depth += 1
        try:
            return self._container(value, get) if is_container else self._instance(value, get)
        finally:
            self._depth -= 1

    def _members(self, owner: Any) -> Any:
        """A class stays itself unless it has arrays or static methods, since `super` and `except` need a real one."""

        def member(name: str) -> Any:
            return self._rebound_member(owner, name, getattr)

        is_class = isinstance(owner, type)
        if not self._is_users(owner.__module__ if is_class else owner.__name__, lambda: owner):
            return owner
        if is_class:
            count = self._array_count
            members = {name: each for name, each in vars(owner).items() if not name.startswith("__")}
            for name in (name for name, each in members.items() if not hasattr(each, "__get__")):
                member(name)
            static = [member(name) for name, each in members.items() if isinstance(each, staticmethod)]
            if type(owner) is not type or (self._array_count == count and not static):
                return owner
        proxy = _Members(owner, member)
        if not is_class:
            self._modules.append((owner, proxy))
        return proxy

    def _rebound_items(
        self, items: Names, get: Getter | None, holder: Any, take: Callable[[Any, Any], Any]
    ) -> dict[Any, Any]:
        """Only those that differ."""
        pairs = [
            (key, each, self._rebound_member(holder, key, take, get) if get else self.rebound(each))
            for key, each in [*items.items()]
        ]
        return {key: new for key, old, new in pairs if new is not old}

    def _container(self, value: Any, get: Getter | None) -> Any:
        changed = self._rebound_items(names_in(value), get, value, operator.getitem)
        if isinstance(value, tuple):
            items = [changed.get(n, each) for n, each in enumerate(value)]
            return value if not changed else value._make(items) if hasattr(value, "_make") else tuple(items)
        original = names_in(value)
        if not changed:
            self._scopes.append(Scope(original, original))
            return value
        duplicate = copy.copy(value)
        names_in(duplicate).update(changed)
        self._scopes.append(Scope(original, names_in(duplicate)))
        return duplicate

    def _subclass(self, kind: type) -> type:
        """With the members rebound."""
        if kind not in self._subclasses:
            self._subclasses[kind] = subclass = type(kind.__name__, (Copy, kind), {})
            members = {name: each for base in reversed(kind.__mro__[:-1]) for name, each in vars(base).items()}
            for name, each in members.items():
                if name not in vars(Copy) and (new := self._member_of_class(kind, name, each)) is not each:
                    setattr(subclass, name, new)
        return self._subclasses[kind]

    def _member_of_class(self, kind: type, name: str, member: Any) -> Any:
        if isinstance(member, staticmethod | classmethod):
            return type(member)(self.rebound(member.__func__, lambda: member.__func__))
        if type(member) is property:
            return member.getter(self.rebound(member.fget, lambda: member.fget))
        is_data = not hasattr(member, "__get__") and not name.startswith(("__", "_abc_"))
        return self._rebound_member(kind, name, getattr) if is_data or inspect.isfunction(member) else member

    def _instance(self, value: Any, get: Getter | None) -> Any:
        kind = type(value)
        if kind in NAMESPACES:
            attributes = self.rebound(vars(value), _step(get, getattr, value, "__dict__"))
            if attributes is vars(value):
                return value
            self._scopes[-1].copy = vars(namespace := kind(**attributes))
            return namespace
        if type(kind) not in (type, abc.ABCMeta) or not self._is_users(kind.__module__, get):
            return value
        try:
            duplicate: Any = object.__new__(self._subclass(kind))
        except TypeError:  # It has a base that is written in C, or one that forbids subclasses.
            return value
        self._copies[id(value)] = value, duplicate
        if hasattr(value, "__dict__"):
            object.__setattr__(duplicate, "__dict__", self.rebound(vars(value), _step(get, getattr, value, "__dict__")))
            self.settings.note_attributes(get or constant(value), value)
        if slots := Slots(value):
            Slots(duplicate).update({**slots, **self._rebound_items(slots, get or constant(value), value, getattr)})
            self._scopes.append(Scope(slots, Slots(duplicate)))
        return duplicate

    def _rebound_globals(self, module: dict[str, Any]) -> dict[str, Any]:
        if id(module) not in self._globals:
            self._scopes.append(Scope(module, module | {"__builtins__": self._builtins}))
            self._globals[id(module)] = self._scopes[-1], set()
        names = self._globals[id(module)][0].copy
        assert isinstance(names, dict)
        return names

    def _function(self, function: types.FunctionType, globals_for: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
        code, module = function.__code__, function.__globals__
        originals = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        # `super()` reads the cell `__class__`.
        fresh = {name: cell for name, cell in originals.items() if id(cell) not in self._copies and name != "__class__"}
        self._copies |= {id(cell): (cell, types.CellType()) for cell in fresh.values()}
        cells = {name: self._copies.get(id(cell), (cell, cell))[1] for name, cell in originals.items()}
        duplicate = types.FunctionType(code, globals_for(module), function.__name__, None, tuple(cells.values()))
        self._copies[id(function)] = function, duplicate
        duplicate.__dict__.update(function.__dict__)
        for name in ("__defaults__", "__kwdefaults__"):
            setattr(duplicate, name, self.rebound(getattr(function, name), _step(None, getattr, function, name)))
        self.settings.note_arguments(*function.__defaults__ or (), *(function.__kwdefaults__ or {}).values())

        variables = Cells({name: cells[name] for name in fresh})
        for name in Cells(fresh):
            variables[name] = self._rebound_member(fresh[name], name, _contents)
        self._scopes.append(Scope(Cells(fresh), variables))
        if duplicate.__globals__ is not module:
            self._rebind_names(function)
        return duplicate

    def _rebind_names(self, function: types.FunctionType) -> None:
        code, module = function.__code__, function.__globals__
        scope, done = self._globals[id(module)]
        self.spelling.read(function)
        for name in globals_in(code):
            if name in module and name not in done:
                done.add(name)
                scope.rebind(name, self._rebound_member(module, name, operator.getitem))
