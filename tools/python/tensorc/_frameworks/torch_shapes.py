"""Symbolic shapes for the results of a function that can be traced only for known ones.

It is traced for several values of each symbolic extent, and a formula is fitted to each extent of its results. What no
formula fits is fixed, so that PyTorch compiles again for other values.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import torch

from tensorc._flat import Outline, Plain, Type, Types

_EXAMPLE_OF_UNKNOWN = 48
"""For an extent that depends on data."""
_LARGE = 1 << 18
"""Past any constant at which a result is likely to be cut off."""
_LARGEST_DIVISOR = 4096

Formula: TypeAlias = Callable[[Sequence[Any]], Any]


def is_symbolic(types: Types) -> bool:
    return any(isinstance(extent, torch.SymInt) for each in types for extent in each.shape)


def example(extent: Any) -> int:
    """Its value in the call that is being compiled. Asking adds no guard."""
    known: int | None = extent.node.hint if isinstance(extent, torch.SymInt) else extent
    return _EXAMPLE_OF_UNKNOWN if known is None else known


def examples(types: Types) -> Types:
    return tuple(each._replace(shape=tuple(map(example, each.shape))) for each in types)


def _terms(variables: Sequence[int]) -> Iterator[Formula]:
    def of(values: Sequence[Any]) -> list[Any]:
        return [values[n] for n in variables]

    yield lambda values: sum(of(values))
    yield lambda values: math.prod(of(values))
    yield lambda values: functools.reduce(torch.sym_min, of(values))
    yield lambda values: functools.reduce(torch.sym_max, of(values))
    yield lambda values: 2 * of(values)[0] - sum(of(values))
    yield lambda values: of(values)[0] * math.prod(of(values))
    yield lambda values: of(values)[0] * (of(values)[0] + 1)


def _line(term: Formula, samples: dict[tuple[int, ...], int]) -> Formula | None:
    """`(a * term + b) // c`, through the two samples that are farthest apart."""
    points = sorted((term(values), extent) for values, extent in samples.items())
    (first, low), (last, high) = points[0], points[-1]
    if first == last:
        return None
    slope = Fraction(high - low, last - first)
    for limit in (1, 16, _LARGEST_DIVISOR):
        factor, divisor = slope.limit_denominator(limit).as_integer_ratio()
        offset = max(divisor * extent - factor * point for point, extent in points)
        if all((factor * point + offset) // divisor == extent for point, extent in points):
            return lambda values: (factor * term(values) + offset) // divisor
    if all(min(point, high) == extent for point, extent in points):
        return lambda values: torch.sym_min(term(values), high)
    return None


class _Probes:
    """A variable is a set of extents that have to be equal, such as the inner ones of a product."""

    def __init__(self, function: Plain, types: Types) -> None:
        self._function, self._types = function, types
        self._extents = {str(e): e for each in types for e in each.shape if isinstance(e, torch.SymInt)}
        self.first = function.outline(examples(types))
        self._variables = self._find_variables()
        self.symbols = [self._extents[names[0]] for names in self._variables]
        self.start = tuple(map(example, self.symbols))
        self.samples = {self.start: self.first.results}
        for n, (names, value) in enumerate(zip(self._variables, self.start, strict=True)):
            doubled = self._outline(dict.fromkeys(names, 2 * value))
            # A body that loops over an axis would take too long for a large one.
            large = [value * (_LARGE // value + 1)] if doubled and doubled.size == self.first.size else []
            for other in (2 * value, 3 * value, value + 1, value + 2, 2, *large):
                self._sample((*self.start[:n], other, *self.start[n + 1 :]))
        self._sample(tuple(value * (n + 2) for n, value in enumerate(self.start)))

    def _outline(self, values: dict[str, int]) -> Outline | None:
        types = tuple(
            each._replace(shape=tuple(values.get(str(e), example(e)) for e in each.shape)) for each in self._types
        )
        try:
            return self._function.outline(types)
        except Exception:  # The body may raise anything about shapes that it does not take.
            return None

    def _is_like_first(self, outline: Outline) -> bool:
        kinds = [[(each.dtype, len(each.shape)) for each in one.results] for one in (outline, self.first)]
        return outline.packing is self.first.packing and kinds[0] == kinds[1]

    def _can_change(self, names: Sequence[str]) -> bool:
        outline = self._outline({name: 2 * example(self._extents[name]) for name in names})
        return outline is not None and self._is_like_first(outline)

    def _find_variables(self) -> list[list[str]]:
        axes = {str(extent): axis for each in self._types for axis, extent in enumerate(each.shape)}
        variables: list[list[str]] = []
        left = list(self._extents)
        for key in (
            str,
            lambda name: (example(self._extents[name]), axes[name]),
            lambda name: example(self._extents[name]),
        ):
            groups: dict[object, list[str]] = {}
            for name in left:
                groups.setdefault(key(name), []).append(name)
            variables += filter(self._can_change, groups.values())
            left = [name for name in left if not any(name in each for each in variables)]
        for first, *others in variables:
            for name in others:
                torch._check(self._extents[name] == self._extents[first])
        for name in left:
            int(self._extents[name])
        return variables

    def _sample(self, values: tuple[int, ...]) -> None:
        outline = self._outline(
            {name: value for names, value in zip(self._variables, values, strict=True) for name in names}
        )
        if outline is not None and self._is_like_first(outline):
            self.samples[values] = outline.results

    def extent(self, result: int, axis: int) -> Any:
        samples = {values: results[result].shape[axis] for values, results in self.samples.items()}
        changes = [
            [n for n, value in enumerate(values) if value != self.start[n]]
            for values, extent in samples.items()
            if extent != samples[self.start]
        ]
        if not changes:
            return samples[self.start]
        variables = sorted({moved[0] for moved in changes if len(moved) == 1}) or changes[0]
        for term in _terms(variables):
            if formula := _line(term, samples):
                return formula(self.symbols)
        for n in variables:
            int(self.symbols[n])
        return samples[self.start]


def infer(function: Plain, types: Types) -> Types:
    if not is_symbolic(types):
        return function.traced_types(types)
    probes = _Probes(function, types)
    return tuple(
        Type(each.dtype, tuple(probes.extent(n, axis) for axis in range(len(each.shape))))
        for n, each in enumerate(probes.first.results)
    )


def guess_like(known: Type, others: Types) -> Type:
    """With the symbolic extents of the tensor that has most of its own, in their order. So it grows as that does."""

    def borrowed(other: Type) -> list[Any]:
        shape, left = [], list(other.shape)
        for extent in known.shape:
            axis = next((n for n, each in enumerate(left) if example(each) == extent), None)
            shape.append(None if axis is None else left[axis])
            left = left if axis is None else left[axis + 1 :]
        return shape

    best = min(map(borrowed, others), key=lambda shape: sum(each is None for each in shape))
    return Type(known.dtype, tuple(a if b is None else b for a, b in zip(known.shape, best, strict=True)))
