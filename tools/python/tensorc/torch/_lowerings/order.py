"""Sorting. Of equal elements the first comes first, which PyTorch promises only for a stable sort."""

import math
from typing import Any

from torch import fx

from tensorc._expr import Expr, results_of_op
from tensorc.torch import _nodes as nodes
from tensorc.torch._lowerings.base import Lowering, ops, untyped

_LONGEST_ROW = {"cpu": 1024, "cuda": 64}
"""PyTorch's own sort is faster on longer ones."""
_MOST_PAIRS = 1 << 26
"""So many comparisons take a GPU about as long as the launches of PyTorch's sort."""
_FEW, _MANY_FOR_EACH = 16, 128
"""If so few are wanted of so many, most are read just once."""


def _sort(x: Expr, dim: int = -1, descending: bool = False, **_: Any) -> list[Expr]:
    return [ops.sort(x, dim, descending), ops.argsort(x, dim, descending)]


def _topk(x: Expr, k: int, dim: int = -1, largest: bool = True, _sorted: bool = True) -> list[Expr]:
    results = results_of_op("topk", (x, k, dim, largest), {})
    assert isinstance(results, tuple)
    return list(results)


def is_better_in_pytorch(node: fx.Node) -> bool:
    if nodes.family_of(node) not in ("sort", "topk"):
        return False
    x, *others = fx.map_arg(node.args, nodes.value_of)
    if nodes.family_of(node) == "topk" and x.is_cpu and nodes.has_16_bit_floats(node):
        return True  # Ties are common there, and PyTorch's fall in no order that could be followed.
    count = nodes.example(others.pop(0)) if nodes.family_of(node) == "topk" else math.inf
    length = nodes.example(x.shape[others[0] if others else node.kwargs.get("dim", -1)])
    is_small = x.is_cuda and nodes.example(x.numel()) * length <= _MOST_PAIRS
    longest = _LONGEST_ROW[x.device.type] if count == math.inf else min(_LONGEST_ROW.values())
    return not (length <= longest or count <= min(_FEW, length / _MANY_FOR_EACH) or is_small)


TABLE: dict[str, Lowering] = {
    **dict.fromkeys(("sort.default", "sort.stable"), untyped(_sort)),
    "topk.default": untyped(_topk),
}
