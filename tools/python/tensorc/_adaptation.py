"""Calls of a body that needs more than the types and shapes of its arguments.

It may need the value of a number, use arrays that are not its arguments, or write to arrays. For each signature, a
trace with stand-ins searches for all that, and the call goes to a `Specialized` function.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Hashable, Sequence
from typing import Any

from tensorc import _core
from tensorc._core import Error, IncompleteTraceError
from tensorc._dtype import is_numpy_scalar
from tensorc._expr import Expr
from tensorc._flat import ask, type_of
from tensorc._frameworks import framework_of
from tensorc._function import Function
from tensorc._rebinding import Rebinder
from tensorc._specialized import Outcome, Recipe, Specialized, run_body
from tensorc._surroundings import Found, NumbersNeeded, Script, Search, can_be_input, is_numpy_array
from tensorc._trace import current_trace

_MOST_SIGNATURES = 1024


def _is_number(value: Any) -> bool:
    return not hasattr(value, "shape") or is_numpy_scalar(value)


def _plain(number: Any) -> Any:
    """PyTorch compiles again for each value of one of its symbols, as this does."""
    return {"SymInt": int, "SymFloat": float, "SymBool": bool}.get(type(number).__name__, lambda same: same)(number)


def _assigned(array: Any, values: Any) -> Any:
    """The array after a body has written to it: itself, or `values` if such arrays never change."""
    framework = framework_of(type(array))
    if not framework.has_mutable_arrays:
        return values
    framework.assign(array, values)
    return array


def _needs_rebinding(function: Function, seen: set[int]) -> bool:
    found = []

    def note(value: Any, _: Any) -> None:
        if isinstance(value, Function) and id(value) not in seen:
            found.append(_needs_rebinding(value, seen))
        found.append(can_be_input(value) or value is isinstance)

    seen.add(id(function))
    Rebinder(note).rebound(function._users_code())
    return any(found)


class Route:
    """Where the calls with one signature go."""

    def __init__(self, base: Function, search: Search, outcome: Outcome, count: int, literals: Any) -> None:
        written = {search.uses[use]: traced for use, traced in search.written().items()}
        roots = [each._node for each in (*outcome.results, *outcome.written_arguments.values(), *written.values())]
        are_read = _core.are_read([each.node for each in search.found], roots)
        kept = [n for n, each in enumerate(search.found) if are_read[n] or n in written or not each.get]
        places = {n: place for place, n in enumerate(kept)}
        targets = outcome.written_arguments | {count + places[n]: traced for n, traced in written.items()}
        returned = tuple(next((n for n, x in targets.items() if x is each), None) for each in outcome.results)
        script = Script(search.rebinds, tuple(map(places.get, search.uses)), tuple(search.answers))
        self.recipe = recipe = Recipe(count, literals, script, outcome.packing, tuple(targets), returned)
        self.function = base._remember(recipe, lambda: Specialized(base, recipe))
        self.used = [search.found[n].array for n in search.uses]

        self._found = [search.found[n] for n in kept]
        self._arrays = [each.array for each in self._found]
        self._named = [(place, each.get) for place, each in enumerate(self._found) if each.get]
        evaluated = (search.found[n] for n in search.evaluated)
        self._evaluated = [(each.get, each.array.shape, each.array.tobytes()) for each in evaluated if each.get]
        self._uploads: tuple[Hashable, dict[int, Any]] = None, {}
        # Any other framework's may be a tracer, or a step of autograd, that the body makes anew each time.
        self.can_be_kept = all(each.get or is_numpy_array(each.array) for each in self._found)

    def arrays(self) -> list[Any] | None:
        """The further inputs as they are now, or None if the search has to be made again."""
        arrays = self._arrays
        try:
            for place, get in self._named:
                if (array := get()) is not arrays[place]:
                    if type_of(array) != type_of(arrays[place]):
                        return None
                    self._arrays = arrays = [*arrays[:place], array, *arrays[place + 1 :]]
            for get, shape, content in self._evaluated:
                if not is_numpy_array(array := get()) or array.shape != shape or array.tobytes() != content:
                    return None
        except (LookupError, AttributeError, TypeError, ValueError):
            return None
        return arrays

    def beside(self, arguments: Sequence[Any], arrays: list[Any]) -> list[Any]:
        """NumPy's arrays go to the device of the first argument: those with a name each time, since they may change."""
        like = next((each for each in (*arguments, *arrays) if not _is_number(each)), None)
        framework = framework_of(type(like))
        if (place := framework.place_of(like)) is None:
            return arrays
        if self._uploads[0] != place:
            self._uploads = place, {}
        uploads = self._uploads[1]

        def moved(n: int, found: Found) -> Any:
            if found.get or n not in uploads:
                uploads[n] = framework.upload(arrays[n], like)
            return uploads[n]

        return [moved(n, each) if is_numpy_array(arrays[n]) else arrays[n] for n, each in enumerate(self._found)]

    def _check_apart(self, inputs: tuple[Any, ...]) -> None:
        """The trace took each input for an array of its own. One that never changes may stand in for another."""
        shared = _core.shared_memory(inputs, self.recipe.written)
        if shared and framework_of(type(inputs[shared[0]])).has_mutable_arrays:
            names = self.function._name_inputs(len(inputs), [])
            written, other = (names[n] for n in shared)
            raise Error(f"the function writes to '{written}', which shares memory with '{other}': pass a copy of one")

    def call_and_write(self, inputs: tuple[Any, ...], sources: Sequence[Any]) -> Any:
        """`sources` has the inputs as the user has them."""
        _, _, _, packing, written, returned = self.recipe
        self._check_apart(inputs)
        targets = [sources[n] for n in written]
        if None not in returned and all(is_numpy_array(inputs[n]) for n in written):
            self.function(*inputs, out=targets)
            new: Any = sources
            results = iter(())
        else:
            # Autograd may save an input, and then refuses a change of it.
            if any(getattr(each, "requires_grad", False) for each in inputs):
                inputs = tuple(x.clone() if n in written and hasattr(x, "clone") else x for n, x in enumerate(inputs))
            results = iter(computed := self.function(*inputs))
            values = zip(written, targets, computed[-len(written) :], strict=True)
            new = {n: _assigned(target, value) for n, target, value in values}
            if not returned and any(map(operator.is_not, new.values(), targets)):
                raise Error("the function returns nothing, and the array that it writes cannot be changed: return it")
        leaves = [next(results) if n is None else new[n] for n in returned]
        return leaves[0] if packing is None else packing(leaves)


class Adaptation:
    """What has been learned about the body of one function, which takes its inputs by position."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._rebinds = function._keeps_constants
        self._literal_positions: tuple[int, ...] = ()
        self._routes: dict[Hashable, Route] = {}
        self.is_needed = False

    @functools.cached_property
    def needs_rebinding(self) -> bool:
        """Whether the body names arrays, or asks for types. A plain trace would then be wrong, and not fail."""
        return self._function._keeps_constants and _needs_rebinding(self._function, set())

    def is_wanted(self, arguments: Sequence[Any]) -> bool:
        """Not if the body does what only a real array can, in which case a plain trace may still succeed."""
        if self.needs_rebinding and not self.is_needed:
            with contextlib.suppress(Exception):
                self.route(arguments)
                self.is_needed = True
        return self.is_needed

    def call(self, arguments: Sequence[Any], out: Any, pinned: Sequence[Any] = ()) -> Any:
        route, arrays = self.route(arguments, pinned)
        inputs = (
            arrays if not arrays or (arguments and is_numpy_array(arguments[0])) else route.beside(arguments, arrays)
        )
        if not route.recipe.written:
            return route.function(*arguments, *inputs) if out is None else route.function(*arguments, *inputs, out=out)
        if out is not None:
            raise Error("out= cannot be used with a function that writes to its arguments")
        return route.call_and_write((*arguments, *inputs), (*arguments, *arrays))

    def route(self, arguments: Sequence[Any], pinned: Sequence[Any] = ()) -> tuple[Route, list[Any]]:
        """With its further inputs."""
        route = self._routes.get(self._signature(arguments))
        arrays = None if route is None else route.arrays()
        if route is None or arrays is None:
            route = self._search(arguments, pinned)
            arrays = route._arrays
            if route.can_be_kept and (self._function._keeps_constants or not route.used):
                if len(self._routes) >= _MOST_SIGNATURES:
                    self._routes.clear()
                self._routes[self._signature(arguments)] = route
        return route, arrays

    def _signature(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        kinds = [(type(x), x.dtype, *map(int, x.shape)) if hasattr(x, "shape") else type(x) for x in arguments]
        return (*kinds, *self._literals(arguments)) if self._literal_positions else tuple(kinds)

    def _literals(self, arguments: Sequence[Any]) -> tuple[tuple[int, type, Any], ...]:
        numbers = [
            (n, _plain(arguments[n]))
            for n in self._literal_positions
            if n < len(arguments) and _is_number(arguments[n])
        ]
        return tuple([(n, type(each), each) for n, each in numbers])

    def _search(self, arguments: Sequence[Any], pinned: Sequence[Any]) -> Route:
        self._function._name_inputs(len(arguments), [])
        while True:
            try:
                route = ask(lambda: self._attempt(arguments, pinned), ())
            except NumbersNeeded as needed:
                self._literal_positions = tuple(sorted({*self._literal_positions, *needed.positions}))
                continue
            if route is not None:
                return route
            self._rebinds = True

    def _attempt(self, arguments: Sequence[Any], pinned: Sequence[Any]) -> Route | None:
        """None if the body may do better as a rebound copy."""
        types = [*map(type_of, arguments)]
        nodes = [_core.placeholder(kind.dtype, [*map(int, kind.shape)]) for kind in types]
        inputs = [
            Expr(_core.as_number(node) if kind.is_weak else node) for node, kind in zip(nodes, types, strict=True)
        ]
        search = Search(self._rebinds, {n: nodes[n] for n, x in enumerate(arguments) if _is_number(x)}, pinned)
        literals = self._literals(arguments)
        try:
            outcome = run_body(self._function, inputs, literals, search)
        except Exception as error:
            trace = current_trace.get()
            refusal = trace and trace.refusal
            if not self._rebinds and (refusal or search.found):
                return None
            if refusal and (isinstance(error, IncompleteTraceError) or refusal in (error.__cause__, error.__context__)):
                raise Error(*refusal.args).with_traceback(error.__traceback__) from None
            raise
        return Route(self._function, search, outcome, len(arguments), literals)
