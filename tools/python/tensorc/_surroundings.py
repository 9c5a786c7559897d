"""What a body gets that needs more than its arguments' types: a search for what it needs, and the replay of that."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from tensorc import _core
from tensorc._arrays import can_be_input, is_numpy_array
from tensorc._core import Error
from tensorc._expr import Expr, ops
from tensorc._flat import input_like, type_of
from tensorc._rebinding import Rebinder
from tensorc._settings import Getter, Setting
from tensorc._trace import Surroundings, current_trace, evaluated

_T = TypeVar("_T")


class NumbersNeeded(BaseException):
    """Ends a search, which starts again with these arguments as Python's numbers. No body catches it by mistake."""

    def __init__(self, positions: set[int]) -> None:
        self.positions = positions


class Answer(NamedTuple):
    """The value of a traced tensor, in a form that can be compared."""

    dtype: Any
    shape: tuple[int, ...]
    content: bytes


class Script(NamedTuple):
    """What a search gave a body, in the order in which it asked."""

    rebinds: bool
    uses: tuple[int | None, ...]
    """For each array that it met, the position of its input among the further ones, or None if nothing reads it."""
    answers: tuple[Answer | None, ...]


class Giving(Surroundings):
    """Gives stand-ins for the arrays that a body meets. If it `rebinds`, the body is a `Rebinder`'s copy."""

    def __init__(self, rebinds: bool) -> None:
        self.rebinds = rebinds
        self._rebinder = Rebinder(self._named) if rebinds else None
        self.guards = self._rebinder.guards if self._rebinder else []
        self.counters: list[Any] = []
        """The names outside the body whose numbers it has changed."""
        self._named_uses: list[tuple[int, Expr, _core.Node]] = []
        """For each array that has a name: the number of its use, its stand-in, and the first node of that."""
        self._use_count = 0
        self._on_exit = contextlib.ExitStack()

    def _input_for(self, array: Any, get: Getter | None) -> _core.Node:
        raise NotImplementedError

    def _use(self, array: Any, get: Getter | None) -> Expr:
        node = self._input_for(array, get)
        self._use_count += 1
        return input_like(type_of(array), node)

    def _named(self, value: Any, get: Getter) -> Expr | None:
        if not can_be_input(value):
            return None
        traced = self._use(value, get)
        traced._is_array = True
        self._named_uses.append((self._use_count - 1, traced, traced._node))
        return traced

    def stand_in(self, array: Any) -> Expr:
        return self._use(array, None)

    def rebound(self, function: _T) -> _T:
        return self._rebinder.rebound(function) if self._rebinder else function

    @contextlib.contextmanager
    def entered(self, code: Any) -> Iterator[None]:
        """`code` is all that the body calls."""
        trace = current_trace.get()
        assert trace is not None
        outer, trace.surroundings = trace.surroundings, self
        try:
            with self._on_exit:
                if self._rebinder:
                    self._rebinder.start(code)
                yield
            if self._rebinder:
                self.counters = self._rebinder.finish()
        except BaseException:
            self.undo()
            raise
        finally:
            trace.surroundings = outer

    def settings(self) -> list[Setting]:
        return self._rebinder.settings.all() if self._rebinder else []

    def undo(self) -> None:
        """Takes back the body's assignments to what lies outside it."""
        if self._rebinder:
            self._rebinder.undo()

    def written(self) -> dict[int, Expr]:
        """The named arrays that the body has assigned to, by the number of their use."""
        return {use: traced for use, traced, first in self._named_uses if traced._node is not first}


class Found(NamedTuple):
    array: Any
    get: Getter | None
    """None for an array that has no name."""
    node: _core.Node


class Search(Giving):
    """`numbers` has the inputs that stand for Python's numbers, by position. `pinned` replaces the arrays in turn."""

    def __init__(self, rebinds: bool, numbers: dict[int, _core.Node], pinned: Sequence[Any]) -> None:
        super().__init__(rebinds)
        self._numbers, self._pinned = numbers, iter(pinned)
        self._positions: dict[int, tuple[Any, int]] = {}
        self.found: list[Found] = []
        self.uses: list[int] = []
        self.answers: list[Answer | None] = []
        self.evaluated: set[int] = set()
        """The positions in `found` of the arrays that the answers depend on."""

    def _held(self, array: Any) -> Any:
        """The body may go on to change an array of its own. It gets a copy, or if it is not rebound, an error."""
        if not is_numpy_array(array):
            return array
        if self._rebinder:
            return array.copy(order="K")
        if array.flags.writeable:
            array.setflags(write=False)
            self._on_exit.callback(array.setflags, write=True)
        return array

    def _input_for(self, array: Any, get: Getter | None) -> _core.Node:
        array = next(self._pinned, array)
        position = None if get else self._positions.get(id(array), (None, None))[1]
        if position is not None and self._rebinder and is_numpy_array(array):
            position = position if array.tobytes() == self.found[position].array.tobytes() else None
        if position is None:
            position = len(self.found)
            self.found.append(Found(array if get else self._held(array), get, _core.placeholder(*type_of(array)[:2])))
            if not get:
                self._positions[id(array)] = array, position
        self.uses.append(position)
        return self.found[position].node

    def value_of(self, node: _core.Node) -> Any:
        are_read = _core.are_read([each.node for each in self.found], [node])
        read = [n for n, each in enumerate(self.found) if are_read[n] and is_numpy_array(each.array)]
        inputs, arrays = [self.found[n].node for n in read], [self.found[n].array for n in read]
        value = evaluated(node, inputs, arrays)
        if value is None:
            self._ask_for_numbers(node, inputs)
        else:
            self.evaluated.update(read)
        self.answers.append(None if value is None else Answer(value.dtype, value.shape, value.tobytes()))
        return value

    def _ask_for_numbers(self, node: _core.Node, known: list[_core.Node]) -> None:
        numbers = [*self._numbers.values()]
        if _core.reads_only(node, [*known, *numbers]):
            are_read = _core.are_read(numbers, [node])
            raise NumbersNeeded(
                {position for position, is_read in zip(self._numbers, are_read, strict=True) if is_read}
            )


class Replay(Giving):
    def __init__(self, script: Script, inputs: Sequence[Expr]) -> None:
        super().__init__(script.rebinds)
        self._inputs = [each._node for each in inputs]
        self._uses, self._answers = iter(script.uses), iter(script.answers)

    @staticmethod
    def _next(items: Iterator[_T]) -> _T:
        for item in items:
            return item
        raise Error("the function uses other arrays each time that it is traced: make them its arguments")

    def _input_for(self, array: Any, get: Getter | None) -> _core.Node:
        position = self._next(self._uses)
        return ops.zeros(array.shape, array.dtype)._node if position is None else self._inputs[position]

    def value_of(self, node: _core.Node) -> Any:
        import numpy as np

        answer = self._next(self._answers)
        return answer and np.frombuffer(answer.content, answer.dtype).reshape(answer.shape).copy()
