"""A call of a tensorc function, which joins the region around it, and the nodes that `tensorc.torch.jit` adds."""

from collections.abc import Sequence
from typing import Any

from tensorc import _core
from tensorc._dtype import DType
from tensorc._expr import Expr, to_node
from tensorc._frameworks import torch_op
from tensorc.torch._lowerings.base import Lowering, UnsupportedError, ops, untyped


def _call(text: str, tensors: Sequence[Expr], integers: Sequence[int], extents: Sequence[int]) -> list[Expr]:
    description, function, types = torch_op.resolve(text, tuple(extents))
    if any(
        value != default
        for value, default in zip(function._options, function._options._field_defaults.values(), strict=True)
    ):
        raise UnsupportedError("the function has options of its own")
    nodes = function._trace([to_node(each) for each in description.arguments(tensors, integers)], [])[0]
    torch_op.check_results([*map(Expr, nodes)], types)
    return [*map(Expr, nodes)]


def _literals(dtype: DType, values: Sequence[Any], shape: Sequence[int]) -> Expr:
    return ops.reshape(ops.stack([ops.astype(each, dtype) for each in values]), shape)


def _fixing_padding(rows: Expr, indices: Expr, padding: int) -> Expr:
    return ops.where((indices == padding)[..., None], ops.stop_gradient(rows), rows)


TABLE: dict[str, Lowering] = {
    "tensorc.call": untyped(_call),
    "stop_gradient": untyped(ops.stop_gradient),
    "favouring_first": untyped(lambda x: Expr(_core.favouring_first(to_node(x)))),
    "as_hermitian": untyped(lambda x: Expr(_core.as_hermitian(to_node(x)))),
    "fixing_padding": untyped(_fixing_padding),
    "literals": _literals,
}
