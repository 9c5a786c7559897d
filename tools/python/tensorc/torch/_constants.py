"""Works out small tensors of integers that depend on no input, such as the positions that masks are made from.

One that proves to be uniform is written as such, and the compiler then sees the mask for what it is. A subscript that
proves to be in range needs no check.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.utils._python_dispatch import _disable_current_modes

from tensorc.torch import _nodes as nodes
from tensorc.torch._lowerings import lowering_of

_aten = torch.ops.aten
_MOST_ELEMENTS = 1 << 18
_OPAQUE = ("index", "index_select", "gather", "cumsum", "cat")
"""The compiler cannot see a condition on indices through these."""


def _can_evaluate(node: fx.Node, most_elements: int) -> bool:
    if (
        not isinstance(node.target, torch._ops.OpOverload)
        or lowering_of(node) is None
        or "empty" in nodes.name_of(node)
    ):
        return False
    value = nodes.value_of(node)
    if not isinstance(value, torch.Tensor) or value.is_floating_point() or value.is_complex():
        return False
    return all(isinstance(extent, int) for extent in value.shape) and 0 < value.numel() <= most_elements


def _evaluated(node: fx.Node, known: dict[fx.Node, Any]) -> Any:
    """On the CPU. None if it fails, which it is then to do in the call."""
    arguments, keywords = fx.map_arg((node.args, node.kwargs), known.__getitem__)
    with unset_fake_temporarily(), _disable_current_modes():
        try:
            return node.target(*arguments, **({**keywords, "device": "cpu"} if "device" in keywords else keywords))
        except (RuntimeError, IndexError):
            return None


def is_true_of(node: fx.Node, test: Callable[[Any], Any], most_elements: int) -> bool:
    """False too if its values cannot be worked out, in tensors of that size."""
    steps = sorted(nodes.ancestors([node]))
    if not all(_can_evaluate(each, most_elements) for each in steps):
        return False
    known: dict[fx.Node, Any] = {}
    for each in steps:
        known[each] = _evaluated(each, known)
        if known[each] is None:
            return False
    with unset_fake_temporarily(), _disable_current_modes():
        return bool(test(known[node]))


def _only_value(values: Any) -> Any:
    with unset_fake_temporarily(), _disable_current_modes():
        return values.min().item() if values.min() == values.max() else None


def _simpler(node: fx.Node, values: Any) -> fx.Node | None:
    value = nodes.value_of(node)
    if nodes.family_of(node) in _OPAQUE and value.is_contiguous() and (only := _only_value(values)) is not None:
        arguments = list(value.shape), only
        return nodes.insert_after(node, _aten.full.default, arguments, value, dtype=value.dtype, device=value.device)
    if node.target is _aten.index.Tensor:
        return nodes.insert_after(node, _aten._unsafe_index.Tensor, node.args, value)
    return None


def fold_constants(graph: fx.Graph) -> None:
    known: dict[fx.Node, Any] = {}
    for node in list(graph.nodes):
        if not _can_evaluate(node, _MOST_ELEMENTS):
            continue
        if not all(each in known for each in node.all_input_nodes) or (values := _evaluated(node, known)) is None:
            continue
        simpler = _simpler(node, values)
        known[simpler or node] = values
        if simpler:
            node.replace_all_uses_with(simpler)
            graph.erase_node(node)
