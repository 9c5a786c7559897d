"""`scaled_dot_product_attention` as its formula, which tensorc streams."""

from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import is_concrete_int

from tensorc.torch import _nodes as nodes

_WIDEST_HEAD = 128
_STREAMED_LENGTH_PER_WIDTH = 4
"""Scores are surely not saved once both lengths are this many times the width of a head."""


def attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """PyTorch's own formula widens its factors to f32 and scales two of them, which makes copies."""
    if enable_gqa:
        key, value = (each.repeat_interleave(query.shape[-3] // each.shape[-3], -3) for each in (key, value))
    scores = query @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        scores = scores.masked_fill(
            torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).triu(1), -torch.inf
        )
    if attn_mask is None:
        weights = scores.softmax(-1)
    else:
        scores = scores.masked_fill(~attn_mask, -torch.inf) if attn_mask.dtype == torch.bool else scores + attn_mask
        weights = torch._safe_softmax(scores, -1)
    return (torch.nn.functional.dropout(weights, dropout_p) if dropout_p else weights).to(value.dtype) @ value


def _attention_in_order(order: list[int], *arguments: Any, **keywords: Any) -> Any:
    """Models take views of the result that only the library's order of axes allows."""
    stored = attention(*arguments, **keywords).permute(order).contiguous()
    return stored.permute([order.index(axis) for axis in sorted(order)])


def _suits_all_sizes(result: Any, query: Any, key: Any, value: Any) -> bool:
    """Only the batch and the lengths may change. What is saved is chosen once, so the scores must not seem small."""
    tensors = query, key, value
    if not all(is_concrete_int(extent) for each in tensors for extent in (*each.shape[1:-2], each.shape[-1])):
        return False
    lengths = query.shape[-2], key.shape[-2]
    if not result.requires_grad or all(map(is_concrete_int, lengths)):
        return True
    return bool(min(map(nodes.example, lengths)) >= _STREAMED_LENGTH_PER_WIDTH * nodes.example(query.shape[-1]))


def _is_faster_than_library(node: fx.Node) -> bool:
    """A GPU's library is as fast without a mask, but it cuts the region, and with one it skips no work."""
    tensors = [each.meta.get("example_value") for each in (node, *node.all_input_nodes)]
    if not all(isinstance(each, torch.Tensor) and not each.is_nested for each in tensors):
        return False
    if nodes.depends_on_data(tensors) or any(0 in map(nodes.example, each.shape) for each in tensors):
        return False
    operands = [*node.args, *(node.kwargs.get(name) for name in ("query", "key", "value")[len(node.args) :])]
    query, key, value = (each.meta["example_value"] for each in operands[:3])
    if not _suits_all_sizes(tensors[0], query, key, value):
        return False
    if tensors[0].is_cpu:
        return tensors[0].dtype in (torch.float32, torch.float64)
    widths = [nodes.example(each.shape[-1]) for each in (query, value)]
    return tensors[0].element_size() == 2 and all(width % 16 == 0 and width <= _WIDEST_HEAD for width in widths)


def spell_out_attention(graph: fx.Graph) -> None:
    """For a graph of Dynamo's."""
    for node in graph.find_nodes(op="call_function", target=torch.nn.functional.scaled_dot_product_attention):
        if _is_faster_than_library(node):
            order = nodes.memory_order(node.meta["example_value"])
            nodes.replace_call(node, _attention_in_order, (order, *node.args))
