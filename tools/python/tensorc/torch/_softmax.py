"""Spells out softmax and its gradient, so that the backward pass can make the weights again from row statistics."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import fx
from torch._prims_common import get_computation_dtype
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from tensorc.torch import _nodes as nodes
from tensorc.torch._dropout import as_thinning
from tensorc.torch._refusals import refusal

_aten = torch.ops.aten
_RESHAPING = ("view", "_unsafe_view", "expand", "clone", "detach", "alias", "_to_copy", "squeeze", "unsqueeze")


def softmax_shift(x: Any, axis: int) -> Any:
    """As a node, it has a lowering under this name. It is no `amax`, since nothing is compared with it."""
    return x.amax(axis, keepdim=True)


class _Writer:
    """Adds nodes in place of one, with its marks."""

    def __init__(self, node: fx.Node) -> None:
        self._node = node

    def __call__(self, target: Any, *arguments: Any, **keywords: Any) -> fx.Node:
        value = target(*fx.map_arg(arguments, nodes.value_of), **keywords)
        added = nodes.insert_after(self._node.prev, target, arguments, value, **keywords)
        added.meta = {key: each for key, each in self._node.meta.items() if key != "tensor_meta"} | added.meta
        return added

    def converted(self, x: fx.Node, dtype: Any) -> fx.Node:
        return x if nodes.value_of(x).dtype == dtype else self(_aten._to_copy.default, x, dtype=dtype)

    def shape_of(self, x: fx.Node) -> list[Any]:
        extents = enumerate(nodes.value_of(x).shape)
        return [each if isinstance(each, int) else self(_aten.sym_size.int, x, axis) for axis, each in extents]

    def finish(self, result: fx.Node) -> None:
        wanted = nodes.value_of(self._node)
        result = self.converted(result, wanted.dtype)
        if not statically_known_true(sym_eq(nodes.value_of(result).stride(), wanted.stride())):
            result = self(_aten.clone.default, result, memory_format=torch.contiguous_format)
        self._node.replace_all_uses_with(result)
        self._node.graph.erase_node(self._node)


def _can_spell_out(node: fx.Node) -> bool:
    result = nodes.value_of(node)
    if nodes.has_unknown_size(node) or result.ndim == 0 or nodes.example(result.numel()) == 0:
        return False
    return result.is_contiguous() and not refusal(node.target, *fx.map_arg((node.args, node.kwargs), nodes.value_of))


def _keeps_rows(node: fx.Node) -> bool:
    """Whether it has the rows of its first argument, in their order."""
    if nodes.family_of(node) not in _RESHAPING:
        return False
    after, before = nodes.value_of(node), nodes.value_of(node.args[0])
    if after.ndim == 0 or before.ndim == 0 or not after.is_floating_point() or after.device != before.device:
        return False
    return bool(statically_known_true(sym_eq((after.numel(), after.shape[-1]), (before.numel(), before.shape[-1]))))


def _origin(node: fx.Node) -> fx.Node:
    while _keeps_rows(node):
        node = node.args[0]
    return node


def _same_rows(node: fx.Node) -> list[fx.Node]:
    return [node, *(each for user in node.users if _keeps_rows(user) for each in _same_rows(user))]


def _is_transpose_of(node: fx.Node, other: fx.Node) -> bool:
    family, rank = nodes.family_of(node), nodes.value_of(node).ndim
    swaps = family == "t" or (family == "transpose" and {axis % rank for axis in node.args[1:]} == {rank - 2, rank - 1})
    shapes = nodes.value_of(node).mT.shape, nodes.value_of(other).shape
    return swaps and _origin(node.args[0]) is _origin(other) and bool(statically_known_true(sym_eq(*shapes)))


def _weighted_sum(gradient: fx.Node, weights: fx.Node) -> tuple[fx.Node, fx.Node] | None:
    """If the gradient is `G @ V.mT`, and the graph has `weights @ V` with shorter rows: that product, and G."""
    source = _origin(gradient)
    if thinning := as_thinning(source):  # The same holds if both have been through the same dropout.
        readers = (each for rows in _same_rows(_origin(weights)) for user in rows.users for each in user.users)
        twins = (each for each in readers if (other := as_thinning(each)) and other[1:] == thinning[1:])
        return next((_weighted_sum(thinning.source, each) for each in twins if each < source), None)
    if nodes.family_of(source) not in nodes.PLAIN_PRODUCTS:
        return None
    for rows in _same_rows(_origin(weights)):
        for product in rows.users:
            if product.target is not source.target or product.args[0] is not rows or not product < source:
                continue
            width, length = (nodes.example(nodes.value_of(node).shape[-1]) for node in (product, rows))
            if width < length and _is_transpose_of(source.args[1], product.args[1]):
                return product, source.args[0]
    return None


def _spell_out_gradient(node: fx.Node, unrounded: Mapping[fx.Node, fx.Node]) -> None:
    """Each row needs the sum of weights times their gradients. That equals the same sum for `weights @ V`."""
    gradient, rounded, axis, _ = node.args
    write, wide = _Writer(node), get_computation_dtype(nodes.value_of(rounded).dtype)
    is_last = axis % nodes.value_of(node).ndim == nodes.value_of(node).ndim - 1
    shorter = _weighted_sum(gradient, rounded) if is_last else None
    while nodes.family_of(rounded) in ("detach", "alias"):
        rounded = rounded.args[0]
    gradient, weights = write.converted(gradient, wide), unrounded.get(rounded) or write.converted(rounded, wide)
    factors = [write.converted(each, wide) for each in shorter] if shorter else [gradient, weights]
    total = write(_aten.sum.dim_IntList, write(_aten.mul.Tensor, *factors), [-1 if is_last else axis], True)
    if shorter:
        total = write(_aten.view.default, total, [*write.shape_of(gradient)[:-1], 1])
    write.finish(write(_aten.mul.Tensor, weights, write(_aten.sub.Tensor, gradient, total)))


def _spell_out_weights(node: fx.Node) -> tuple[fx.Node, fx.Node]:
    """Gives the node that takes its place, and the same before it is rounded."""
    x, axis = node.args[:2]
    write, user = _Writer(node), next(iter(node.users))
    position = user.all_input_nodes.index(node)
    x = write.converted(x, get_computation_dtype(nodes.value_of(x).dtype))
    is_safe = node.target is _aten._safe_softmax.default  # A row of only -inf then gives zeros.
    shift = write(softmax_shift, x, axis)
    shift = write(_aten.clamp_min.default, shift, torch.finfo(nodes.value_of(x).dtype).min) if is_safe else shift
    powers = write(_aten.exp.default, write(_aten.sub.Tensor, x, shift))
    total = write(_aten.sum.dim_IntList, powers, [axis], True)
    scale = write(_aten.reciprocal.default, write(_aten.clamp_min.default, total, 1) if is_safe else total)
    weights = write(_aten.mul.Tensor, powers, scale)
    write.finish(weights)
    return user.all_input_nodes[position], weights


def spell_out_softmax_gradients(graph: fx.Graph, unrounded: Mapping[fx.Node, fx.Node]) -> None:
    for node in graph.find_nodes(op="call_function", target=_aten._softmax_backward_data.default):
        if _can_spell_out(node):
            _spell_out_gradient(node, unrounded)


def spell_out_softmax(joint: fx.Graph) -> None:
    forward = [node for node in joint.nodes if nodes.family_of(node) in nodes.SOFTMAXES]
    unrounded = dict(_spell_out_weights(node) for node in forward if node.users and _can_spell_out(node))
    spell_out_softmax_gradients(joint, unrounded)
