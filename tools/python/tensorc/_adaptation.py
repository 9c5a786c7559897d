"""Calls of a body that needs more than the types and shapes of its arguments.

It may need the value of a number, use arrays that are not its arguments, or write to arrays. For each signature, a
trace with stand-ins searches for all that, and the call goes to a `Specialized` function.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from tensorc import _core
from tensorc._arrays import can_be_input, is_numpy_array
from tensorc._builtins import is_generic
from tensorc._core import Error, IncompleteTraceError
from tensorc._dtype import is_numpy_scalar
from tensorc._expr import Expr
from tensorc._flat import ask, input_like, type_of
from tensorc._frameworks import framework_of
from tensorc._function import Function
from tensorc._rebinding import Rebinder
from tensorc._settings import Setting
from tensorc._specialized import Literals, Outcome, Recipe, Specialized, run_body
from tensorc._surroundings import Found, Giving, NumbersNeeded, Replay, Script, Search
from tensorc._trace import UntraceableError, current_trace

_MOST_SIGNATURES = 1024
_GONE = (LookupError, AttributeError, TypeError, ValueError)
"""What a getter raises if its way has changed."""
_MISLEADING_NAMES = frozenset(("getattr", "isinstance", "isscalar", "random", "type"))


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


class _Survey:
    """What can be told of a function's code, and of all that it calls, without running it."""

    def __init__(self, function: Function) -> None:
        self.misleads_plain_trace = self.tests_identity_of_bools = False
        self.settings: list[Setting] = []
        self._seen: set[int] = set()
        self._visit(function)

    def _visit(self, function: Function) -> None:
        self._seen.add(id(function))
        rebinder = Rebinder(self._note)
        rebinder.start(function._users_code())
        spelling = rebinder.spelling
        self.settings += rebinder.settings.all()
        self.tests_identity_of_bools |= spelling.tests_identity_of_bools
        self.misleads_plain_trace |= spelling.tests_identity_of_bools or bool(spelling.names & _MISLEADING_NAMES)

    def settings_hold(self) -> bool:
        try:
            for setting in self.settings:
                if not setting.holds():
                    return False
        except _GONE:
            return False
        return True

    def _note(self, value: Any, _: Any) -> None:
        if isinstance(value, Function) and id(value) not in self._seen:
            self._visit(value)
        is_generator = type(value).__module__.startswith("numpy.random")
        self.misleads_plain_trace |= can_be_input(value) or is_generator or is_generic(value)


def _roots(outcome: Outcome, surroundings: Giving) -> list[_core.Node]:
    written = (*outcome.written_arguments.values(), *surroundings.written().values())
    return [each._node for each in (*outcome.results, *written)]


def _check_repeatable(run: Callable[[Giving], Outcome], search: Search, outcome: Outcome) -> None:
    """A body that has changed a number outside it runs again, and has to compute the same."""
    script = Script(search.rebinds, tuple(search.uses), tuple(search.answers))
    replay = Replay(script, [Expr(each.node) for each in search.found])
    first, second = _roots(outcome, search), _roots(run(replay), replay)
    replay.undo()
    if len(first) != len(second) or not all(map(_core.are_same, first, second)):
        raise UntraceableError(
            f"the function changes {search.counters[0]!r} and depends on it, but a number outside it is read only "
            "while it is traced: make that an argument, or an array"
        )


class Route:
    """Where the calls with one signature go."""

    def __init__(
        self, base: Function, search: Search, outcome: Outcome, literals: Literals, arrays: tuple[int, ...]
    ) -> None:
        count = len(outcome.arguments)
        written = {search.uses[use]: traced for use, traced in search.written().items()}
        are_read = _core.are_read([each.node for each in search.found], _roots(outcome, search))
        kept = [n for n, each in enumerate(search.found) if are_read[n] or n in written or not each.get]
        places = {n: place for place, n in enumerate(kept)}
        targets = outcome.written_arguments | {count + places[n]: traced for n, traced in written.items()}
        given = dict(enumerate(outcome.arguments)) | targets if targets else {}
        returned = tuple(next((n for n, x in given.items() if x is each), None) for each in outcome.results)
        settings = search.settings()
        values = tuple(each.key for each in settings)
        script = Script(search.rebinds, tuple(map(places.get, search.uses)), tuple(search.answers))
        self.recipe = recipe = Recipe(
            count, literals, arrays, values, script, outcome.packing, tuple(targets), returned
        )
        self.function = base._remember(recipe, lambda: Specialized(base, recipe))
        self.used = [search.found[n].array for n in search.uses]

        self._found = [search.found[n] for n in kept]
        self._guards = [*search.guards, *(each.holds for each in settings)]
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
            for holds in self._guards:
                if not holds():
                    return None
            for place, get in self._named:
                if (array := get()) is not arrays[place]:
                    if type_of(array) != type_of(arrays[place]):
                        return None
                    self._arrays = arrays = [*arrays[:place], array, *arrays[place + 1 :]]
            for get, shape, content in self._evaluated:
                if not is_numpy_array(array := get()) or array.shape != shape or array.tobytes() != content:
                    return None
        except _GONE:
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
            written, other = (repr(names[n]) if n < self.recipe.argument_count else "an outside array" for n in shared)
            raise Error(f"the function writes to {written}, which shares memory with {other}: pass a copy of one")

    def call_and_write(self, inputs: tuple[Any, ...], sources: Sequence[Any]) -> Any:
        """`sources` has the inputs as the user has them."""
        *_, packing, written, returned = self.recipe
        self._check_apart(inputs)
        targets = [sources[n] for n in written]
        if None not in returned and all(is_numpy_array(inputs[n]) for n in written):
            self.function(*inputs, out=targets)
            new = {}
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
        leaves = [next(results) if n is None else new.get(n, sources[n]) for n in returned]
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
    def _survey(self) -> _Survey:
        return _Survey(self._function)

    def sees_further_calls(self) -> bool:
        """After a call that went past this has succeeded."""
        if self.is_needed or not self._function._keeps_constants:
            return self.is_needed
        self._survey.misleads_plain_trace = False
        return bool(self._survey.settings)

    def is_doubtful(self) -> bool:
        """Whether plain traces would be wrong: the body names arrays, or asks for types, or a setting has changed."""
        return self._function._keeps_constants and (
            self._survey.misleads_plain_trace or not self._survey.settings_hold()
        )

    def is_wanted(self, arguments: Sequence[Any]) -> bool:
        """Not if the body does what only a real array can, in which case a plain trace may still succeed."""
        if not self.is_needed and self.is_doubtful():
            try:
                self.route(arguments)
            except Exception as error:
                if isinstance(error, UntraceableError) or not self._survey.settings_hold():
                    raise
                return False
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

    def _literals(self, arguments: Sequence[Any]) -> Literals:
        numbers = [
            (n, _plain(arguments[n]))
            for n in self._literal_positions
            if n < len(arguments) and _is_number(arguments[n])
        ]
        return tuple([(n, type(each), each) for n, each in numbers])

    def _compile_in(self, positions: set[int]) -> None:
        self._literal_positions = tuple(sorted({*self._literal_positions, *positions}))

    def _search(self, arguments: Sequence[Any], pinned: Sequence[Any]) -> Route:
        self._function._name_inputs(len(arguments), [])
        if self._function._keeps_constants and self._survey.tests_identity_of_bools:
            self._compile_in({n for n, each in enumerate(arguments) if isinstance(each, bool)})
        while True:
            try:
                route = ask(lambda: self._attempt(arguments, pinned), ())
            except NumbersNeeded as needed:
                self._compile_in(needed.positions)
                continue
            if route is not None:
                return route
            self._rebinds = True

    def _attempt(self, arguments: Sequence[Any], pinned: Sequence[Any]) -> Route | None:
        """None if the body may do better as a rebound copy."""
        types = [*map(type_of, arguments)]
        nodes = [_core.placeholder(kind.dtype, [*map(int, kind.shape)]) for kind in types]
        inputs = [*map(input_like, types, nodes)]
        search = Search(self._rebinds, {n: nodes[n] for n, x in enumerate(arguments) if _is_number(x)}, pinned)
        literals = self._literals(arguments)
        arrays = tuple(n for n, each in enumerate(arguments) if not _is_number(each))
        run = functools.partial(run_body, self._function, inputs, literals, arrays)
        try:
            outcome = run(search)
        except Exception as error:
            trace = current_trace.get()
            refusal = trace and trace.refusal
            if not self._rebinds and (refusal or search.found):
                return None
            if refusal and (isinstance(error, IncompleteTraceError) or refusal in (error.__cause__, error.__context__)):
                raise Error(*refusal.args).with_traceback(error.__traceback__) from None
            raise
        try:
            if search.counters:
                _check_repeatable(run, search, outcome)
        finally:
            search.undo()  # The trace that is compiled has the same effects.
        return Route(self._function, search, outcome, literals, arrays)
