"""The sizes of a region that change between calls, as tensorc's symbols."""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch import fx
from torch.utils._sympy import functions

from tensorc._expr import Expr
from tensorc.torch import _nodes as nodes

_MOST_CARRIERS = 4096

_OPERATIONS: dict[type, Callable[..., Any]] = {
    sympy.Add: lambda *terms: sum(terms),
    sympy.Mul: lambda *factors: math.prod(factors),
    functions.FloorDiv: operator.floordiv,
    functions.CleanDiv: operator.floordiv,
    **dict.fromkeys((sympy.Mod, functions.Mod, functions.PythonMod), operator.mod),
    **dict.fromkeys((sympy.Max, functions.Max), max),
    **dict.fromkeys((sympy.Min, functions.Min), min),
}


def _expression_of(value: Any) -> sympy.Expr | None:
    """None unless it is an integer that changes."""
    expression = value.node.expr if isinstance(value, torch.SymInt) else None
    return None if expression is None or expression.is_number else expression


def _operation_of(expression: sympy.Expr) -> tuple[Callable[..., Any], Sequence[sympy.Expr]] | None:
    """The function that gives it, and its operands. None for a symbol, and for what sizes cannot compute."""
    if expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
        return _OPERATIONS[sympy.Mul], [expression.base] * int(expression.exp)
    return (_OPERATIONS[type(expression)], expression.args) if type(expression) in _OPERATIONS else None


def _follows(expression: sympy.Expr, known: Mapping[sympy.Expr, int]) -> bool:
    """Whether `_evaluate` would give a value. This computes none, so those that are known may be stand-ins."""
    if expression.is_Integer or expression in known:
        return True
    found = _operation_of(expression)
    return found is not None and all(_follows(each, known) for each in found[1])


def _evaluate(expression: sympy.Expr, known: Mapping[sympy.Expr, int]) -> int | None:
    """None if it does not follow from what is known."""
    if expression.is_Integer:
        return int(expression)
    if expression in known:
        return known[expression]
    if (found := _operation_of(expression)) is None:
        return None
    operation, operands = found
    parts = [_evaluate(each, known) for each in operands]
    return None if any(each is None for each in parts) else operation(*parts)


def _learn(known: dict[sympy.Expr, int], expression: sympy.Expr, value: int) -> None:
    offset, rest = expression.as_coeff_Add()
    known.setdefault(rest, value - int(offset))


@functools.lru_cache(_MOST_CARRIERS)
def carrier(size: int, device: torch.device) -> torch.Tensor:
    """An empty tensor that brings an integer into a region, as the difference of two extents."""
    return torch.empty_strided((max(size, 0), max(-size, 0), 0), (0, 0, 0), dtype=torch.bool, device=device)


class RegionSizes:
    """Sorts a region's arguments that are no tensors.

    Most follow from the extents of its tensors, and need not be passed. A symbol that no tensor has is `carried` by an
    empty one. The rest are `literals`, for each value of which the region is traced anew.
    """

    def __init__(self, tensors: Sequence[fx.Node], numbers: Sequence[fx.Node]) -> None:
        shapes = [getattr(nodes.value_of(node), "shape", ()) for node in tensors]
        self._shapes = [[*map(_expression_of, shape)] for shape in shapes]
        self._derived: dict[fx.Node, sympy.Expr] = {}
        self.carried: list[fx.Node] = []
        self.literals: list[fx.Node] = []

        known: dict[sympy.Expr, int] = {}
        for expression in (each for shape in self._shapes for each in shape if each is not None):
            _learn(known, expression, 1)
        expressions = {node: _expression_of(nodes.value_of(node)) for node in numbers}
        for node in sorted(numbers, key=lambda node: sympy.count_ops(expressions[node] or 0)):
            if (expression := expressions[node]) is None:
                self.literals.append(node)
            elif _follows(expression, known):
                self._derived[node] = expression
            elif node.target is not nodes.as_number:
                self.carried.append(node)
                self._derived[node] = expression
                _learn(known, expression, 1)
            else:
                self.literals.append(node)

    def dynamic_axes(self) -> dict[str, list[str]]:
        """For the tensors and then the carriers, as the inputs x0, x1 and so on."""
        names: dict[sympy.Expr | None, str] = {None: ""}
        return {
            f"x{position}": [names.setdefault(each, f"n{len(names)}") for each in shape]
            for position, shape in enumerate(
                [*self._shapes, *([self._derived[node], None, None] for node in self.carried)]
            )
            if any(each is not None for each in shape)
        }

    def values(self, inputs: Sequence[Expr]) -> dict[fx.Node, int | None]:
        """What the arguments are that follow from these tensors and carriers."""
        extents = [
            (expression, traced.shape[axis])
            for shape, traced in zip(self._shapes, inputs, strict=False)
            for axis, expression in enumerate(shape)
            if expression is not None
        ]
        for node, empty in zip(self.carried, inputs[len(self._shapes) :], strict=False):
            extents.append((self._derived[node], empty.shape[0] - empty.shape[1]))
        known: dict[sympy.Expr, int] = {}
        for expression, extent in sorted(extents, key=lambda each: sympy.count_ops(each[0])):
            # The comparison shows the compiler which extents are made of others.
            if _evaluate(expression, known) != extent:
                _learn(known, expression, extent)
        return {node: _evaluate(expression, known) for node, expression in self._derived.items()}
