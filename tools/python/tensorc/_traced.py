"""Derivatives and batches of flat lists of traced tensors."""

from collections.abc import Callable, Sequence
from typing import Any

from tensorc import _core
from tensorc._core import Error
from tensorc._dtype import DType
from tensorc._expr import Expr, call_op, to_node

_INEXACT = frozenset((DType.f16, DType.bf16, DType.f32, DType.f64, DType.c64, DType.c128))


def is_inexact(dtype: DType) -> bool:
    return dtype in _INEXACT


def to_expr(value: Any) -> Expr:
    return Expr(to_node(value))


def nodes_of(values: Sequence[Any]) -> list[_core.Node]:
    return [to_node(each) for each in values]


def zeros(dtype: DType, shape: tuple[int, ...]) -> Expr:
    return call_op("broadcast_to", (call_op("astype", (0, dtype), {}), shape), {})


def variable(x: Any) -> Expr:
    """The same values, but a derivative by them sees no other use of `x`."""
    return Expr(_core.variable(to_node(x)))


def _directions(what: str, tensors: Sequence[Expr], given: Sequence[Any]) -> dict[int, Expr]:
    """By position, those that are not None and belong to floats."""
    directions = {}
    for n, (tensor, direction) in enumerate(zip(tensors, given, strict=True)):
        if direction is not None and is_inexact(tensor.dtype):
            found = to_expr(direction)
            if found.shape != tensor.shape or (found.dtype.name[0] == "c" and tensor.dtype.name[0] != "c"):
                raise Error(f"a {what} must be like its tensor, but is {found!r} for {tensor!r}")
            directions[n] = call_op("astype", (found, tensor.dtype), {})
    return directions


def _for_floats(tensors: Sequence[Expr], derive: Callable[[list[_core.Node]], list[_core.Node]]) -> list[Expr]:
    """Integers get zeros."""
    derived = iter(derive(nodes_of([each for each in tensors if is_inexact(each.dtype)])))
    return [Expr(next(derived)) if is_inexact(each.dtype) else zeros(each.dtype, each.shape) for each in tensors]


def pull_back(
    ys: Sequence[Expr],
    xs: Sequence[Expr],
    cotangents: Sequence[Any],
    vjp: Callable[[list[_core.Node], list[_core.Node], list[_core.Node]], list[_core.Node]] = _core.vjp,
) -> list[Expr]:
    """A cotangent of None is zero."""
    given = _directions("cotangent", ys, cotangents)
    results, directions = nodes_of([ys[n] for n in given]), nodes_of([*given.values()])
    return _for_floats(xs, lambda inputs: vjp(results, inputs, directions))


def push_forward(ys: Sequence[Expr], xs: Sequence[Expr], tangents: Sequence[Any]) -> list[Expr]:
    """A tangent of None is zero."""
    given = _directions("tangent", xs, tangents)
    inputs, directions = nodes_of([xs[n] for n in given]), nodes_of([*given.values()])
    return _for_floats(ys, lambda results: _core.jvp(results, inputs, directions))


def moved_axis(x: Expr, source: int, destination: int) -> Expr:
    for axis in (source, destination):
        if not -x.ndim <= axis < x.ndim:
            raise Error(f"vmap: axis {axis} is out of range for {x!r}")
    order = [axis for axis in range(x.ndim) if axis != source % x.ndim]
    order.insert(destination % x.ndim, source % x.ndim)
    return x if order == sorted(order) else call_op("transpose", (x, order), {})


def batched(
    body: Callable[..., Sequence[Any]], inputs: Sequence[Any], axes: Sequence[int | None]
) -> tuple[list[Expr], list[bool], int]:
    """The results for all items along `axes`, whether each has got that axis in front, and its extent."""
    batches = {n: moved_axis(to_expr(inputs[n]), axis, 0) for n, axis in enumerate(axes) if axis is not None}
    ranks: list[int] = []

    def for_one(items: list[_core.Node]) -> list[_core.Node]:
        replaced = dict(zip(batches, map(Expr, items), strict=True))
        results = nodes_of(body(*(replaced.get(n, each) for n, each in enumerate(inputs))))
        ranks.extend(len(each.extents) for each in results)
        return results

    results = [*map(Expr, _core.batched(for_one, nodes_of([*batches.values()])))]
    return results, [each.ndim > rank for each, rank in zip(results, ranks, strict=True)], len(batches[min(batches)])
