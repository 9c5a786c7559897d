"""Lets the gradient of a large `amax` do with scores that are made again, whose last bits may differ."""

from typing import Any

import torch
from torch import fx

from tensorc.torch import _nodes as nodes

_aten = torch.ops.aten
_LEAST_ELEMENTS = 1 << 22
"""Fewer are saved, which finds every tie."""


def attains(x: Any, extremum: Any, axis: int, is_greatest: bool) -> Any:
    """As `x == extremum`, but true somewhere in each row in any case. As a node, it has a lowering under this name."""
    place = (x.argmax if is_greatest else x.argmin)(axis, keepdim=True)
    return (x == extremum).scatter(axis, place, True)


def _extremum_of(x: fx.Node, shown: fx.Node) -> fx.Node | None:
    """The `amax` or `amin` of x along one axis, if `shown` is that with the axis kept."""
    extremum = nodes.base_of(shown)
    if nodes.family_of(extremum) not in ("amax", "amin") or extremum.args[0] is not x:
        return None
    return extremum if len(extremum.args) > 1 and len(extremum.args[1]) == 1 else None


def loosen_ties(joint: fx.Graph, forward: set[fx.Node]) -> None:
    for node in joint.find_nodes(op="call_function", target=_aten.eq.Tensor):
        shown, x = node.args
        if node in forward or node.meta.get("partitioner_tag") != "is_backward" or nodes.has_unknown_size(node):
            continue
        extremum = _extremum_of(x, shown)
        if extremum is None or nodes.example(nodes.value_of(x).numel()) < _LEAST_ELEMENTS:
            continue
        # Only the backward pass of the extremum itself is known to want no more than that.
        if node.meta.get("seq_nr", -1) == extremum.meta.get("seq_nr"):
            node.target, node.args = attains, (x, shown, extremum.args[1][0], nodes.family_of(extremum) == "amax")
