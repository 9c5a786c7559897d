"""The plain function that an adapted call goes to.

It has the numbers that the body needs as literals, the other arrays that it uses as further inputs, and what it writes
as further results.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

from tensorc._core import Error
from tensorc._expr import Expr, to_node
from tensorc._function import NO_RESULTS, Function, Packing
from tensorc._surroundings import Giving, Replay, Script
from tensorc._trace import checked
from tensorc._traced import to_expr

Literals = tuple[tuple[int, type, Any], ...]
"""The position, the type and the value of each."""


class Outcome(NamedTuple):
    results: list[Expr]
    packing: Packing
    arguments: list[Any]
    written_arguments: dict[int, Expr]


def _nothing(_: Any) -> None:
    """The packing of a body that only writes."""


def run_body(
    function: Function, inputs: Sequence[Any], literals: Literals, arrays: Collection[int], surroundings: Giving
) -> Outcome:
    """`arrays` has the positions of the arguments that are no numbers."""
    values = {position: value for position, _, value in literals}
    arguments = [values[n] if n in values else to_expr(each) for n, each in enumerate(inputs)]
    first = {n: each._node for n, each in enumerate(arguments) if isinstance(each, Expr)}
    for n in first:
        arguments[n]._is_array = n in arrays
    with surroundings.entered(function._users_code()):
        returned = checked(surroundings.rebound(function._body)(*arguments))
        leaves, packing = ([], _nothing) if returned is None else function._flatten_results(returned)
        results = [each if type(each) is Expr else Expr(to_node(each)) for each in leaves]
    written = {n: arguments[n] for n, node in first.items() if arguments[n]._node is not node}
    if returned is None and not written and not surroundings.written():
        raise Error(NO_RESULTS)
    return Outcome(results, packing, arguments, written)


class Recipe(NamedTuple):
    """Positions count the arguments, and then the further inputs."""

    argument_count: int
    literals: Literals
    arrays: tuple[int, ...]
    settings: tuple[Hashable, ...]
    """What tells their values apart, which a trace reads for itself."""
    script: Script
    packing: Packing
    written: tuple[int, ...]
    returned: tuple[int | None, ...]
    """For each result, the position of the input that it is, if it is one and the body writes to any."""


class Specialized(Function):
    """If it writes, it gives a tuple: the results that are no inputs, and then the new elements of each written one."""

    def __init__(self, base: Function, recipe: Recipe) -> None:
        super().__init__(self._replay, **base._options._asdict())
        self._base, self._recipe = base, recipe
        self._dynamic_axes = base._dynamic_axes
        self.__name__ = getattr(base, "__name__", "function")

    def __reduce_ex__(self, protocol: Any) -> Any:
        return Specialized, (self._base, self._recipe)

    def _name_inputs(self, count: int, keywords: list[str]) -> list[str]:
        names = self._base._name_inputs(self._recipe.argument_count, [])
        return names + [f"constant_{n}" for n in range(count - len(names))]

    def _flatten_results(self, results: Any, sequences: tuple[type, ...] = (tuple, list)) -> tuple[list[Any], Packing]:
        return results, tuple if self._recipe.written else self._recipe.packing

    def _replay(self, *inputs: Any) -> list[Expr]:
        count, literals, arrays, _, script, _, written, returned = self._recipe
        replay = Replay(script, [*map(to_expr, inputs[count:])])
        results, _, _, now = run_body(self._base, inputs[:count], literals, arrays, replay)
        now |= {count + (script.uses[use] or 0): traced for use, traced in replay.written().items()}
        return [*(each for each, n in zip(results, returned, strict=True) if n is None), *(now[n] for n in written)]
