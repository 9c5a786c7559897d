"""ATen's ops in tensorc's language. Each family has a table, by the name of an op or of one of its overloads."""

from collections.abc import Callable
from typing import Any

from torch import fx

from tensorc._expr import Expr
from tensorc.torch import _nodes as nodes
from tensorc.torch._lowerings import constants, indexing, matrices, pointwise, reductions, views
from tensorc.torch._lowerings.base import Lowering, dtype_of, ops

_TABLE = constants.TABLE | indexing.TABLE | matrices.TABLE | pointwise.TABLE | reductions.TABLE | views.TABLE


def lowering_of(node: fx.Node) -> Lowering | None:
    return _TABLE.get(nodes.name_of(node)) or _TABLE.get(nodes.family_of(node))


def lower(node: fx.Node, value_of: Callable[[fx.Node], Any]) -> Expr | list[Expr]:
    """The results of a node that has a lowering, in the types that PyTorch gives them."""
    arguments, keywords = fx.map_arg((node.args, node.kwargs), value_of)
    if nodes.is_item(node):
        item: Expr = arguments[0][arguments[1]]
        return item
    lowering = lowering_of(node)
    assert lowering is not None
    dtypes = [dtype_of(tensor.dtype) for tensor in nodes.tensors_of(node)]
    results = lowering(dtypes[0], *arguments, **keywords)
    if isinstance(results, Expr):
        return ops.astype(results, dtypes[0])
    return list(map(ops.astype, results, dtypes))
