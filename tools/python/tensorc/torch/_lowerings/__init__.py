"""ATen's ops in tensorc's language. Each family has a table, by the name of an op or of one of its overloads."""

from collections.abc import Callable, Set
from typing import Any

from torch import fx

from tensorc._dtype import DType
from tensorc._expr import Expr
from tensorc.torch import _nodes as nodes
from tensorc.torch._lowerings import (
    calls,
    constants,
    indexing,
    linalg,
    matrices,
    order,
    pointwise,
    random,
    reductions,
    scatters,
    views,
)
from tensorc.torch._lowerings.base import Checked, Lowering, OnGpu, dtype_of, ops, widened

_TABLE = constants.TABLE | indexing.TABLE | matrices.TABLE | pointwise.TABLE | reductions.TABLE | views.TABLE
_TABLE |= calls.TABLE | linalg.TABLE | order.TABLE | random.TABLE | scatters.TABLE


def lowering_of(node: fx.Node) -> Lowering | None:
    return _TABLE.get(nodes.name_of(node)) or _TABLE.get(nodes.family_of(node))


def is_better_in_pytorch(node: fx.Node) -> bool:
    """For a node that has a lowering."""
    return order.is_better_in_pytorch(node) or scatters.is_faster_in_pytorch(node)


def _converted(result: Expr, dtype: DType, node: fx.Node) -> Expr:
    """The compiler rounds a 16-bit intermediate only where it is narrowed."""
    return ops.astype(ops.astype(result, widened(dtype)) if "is_rounded" in node.meta else result, dtype)


def _with_channels_last(operand: Any, rank: int) -> Any:
    """What the compiler stores is row-major, so an op is made on tensors whose axes are in the order of memory."""
    if not isinstance(operand, Expr) or operand.ndim == 0:
        return operand
    return ops.transpose(operand[(None,) * (rank - operand.ndim)], [0, *range(2, rank), 1, *range(rank, operand.ndim)])


def lower(
    node: fx.Node, value_of: Callable[[fx.Node], Any], checks: list[Checked], wide: Set[fx.Node] = frozenset()
) -> Expr | list[Expr]:
    """The results of a node that has a lowering: in f32 if it is `wide`, or else in the types that PyTorch gives them.

    Adds its check, if any.
    """
    arguments, keywords = fx.map_arg((node.args, node.kwargs), value_of)
    if nodes.is_item(node):
        item: Expr = arguments[0][arguments[1]]
        return item
    lowering = lowering_of(node)
    assert lowering is not None
    tensors = nodes.tensors_of(node)
    rank = tensors[0].ndim
    if has_channels_last := "has_channels_last" in node.meta:
        arguments = [_with_channels_last(each, rank) for each in arguments]
        keywords = {name: _with_channels_last(each, rank) for name, each in keywords.items()}
    dtypes = [dtype_of(tensor.dtype) for tensor in tensors]
    if node in wide:
        dtypes = [widened(dtypes[0])]
    results = lowering(
        dtypes[0] if wide.isdisjoint(node.all_input_nodes) else widened(dtypes[0]), *arguments, **keywords
    )
    if isinstance(results, Checked):
        if tensors[0].is_cpu or results.on_gpu is not OnGpu.IGNORES:
            checks.append(results)
        results = results.result
    if isinstance(results, Expr):
        result = _converted(results, dtypes[0], node)
        return ops.transpose(result, [0, rank - 1, *range(1, rank - 1)]) if has_channels_last else result
    return [_converted(result, dtype, node) for result, dtype in zip(results, dtypes, strict=False)]
