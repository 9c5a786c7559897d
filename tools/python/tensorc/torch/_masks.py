"""Spares a product the elements that a mask hides, where the mask is multiplied with it or added to it.

Only products may skip NaN. Whatever else takes part keeps IEEE's arithmetic, so a stored NaN comes through.
"""

import functools
import math
import operator
from typing import Any

import torch
from torch import fx

from tensorc.torch import _nodes as nodes
from tensorc.torch._roles import Role, Roles

_aten = torch.ops.aten
_MAKING_ZEROS = ("tril", "triu", "eye", "diag_embed", *nodes.COMPARISONS)
_CASTS = ("_to_copy", "prims.convert_element_type", "clone")


def _hidden_value(node: fx.Node, mask: fx.Node, roles: Roles) -> float | None:
    """What the node gives where `mask`, one of its operands, hides the other. None if that is no mask."""
    if mask not in roles.constants or node.kwargs or nodes.value_of(mask).ndim == 0:
        return None
    making = nodes.ancestors([mask])
    if node.target is _aten.mul.Tensor:
        return 0.0 if any(nodes.family_of(each) in _MAKING_ZEROS for each in making) else None
    if node.target is _aten.add.Tensor and nodes.value_of(node).is_floating_point():
        written = (argument for each in making for argument in each.args)
        return -math.inf if any(isinstance(each, float) and each == -math.inf for each in written) else None
    return None


def _made_of_products(graph: fx.Graph, roles: Roles) -> set[fx.Node]:
    """The products that only regions read, and what is computed from those and from numbers, element by element."""
    found: set[fx.Node] = set()
    for node in graph.nodes:
        if roles[node] is Role.LEFT or any(roles[user] is Role.LEFT for user in node.users):
            continue
        tensors = [each for each in node.all_input_nodes if nodes.is_tensor(each) and each not in roles.constants]
        data = [each for each in tensors if each in found or getattr(nodes.value_of(each), "ndim", 1) > 0]
        is_elementwise = nodes.is_pointwise(node) or nodes.is_view(node) or nodes.family_of(node) in _CASTS
        if nodes.family_of(node) in ("mm", "bmm") or (is_elementwise and data and found.issuperset(data)):
            found.add(node)
    return found


def _linear_operands(node: fx.Node) -> list[fx.Node]:
    """Those in which a zero gives no NaN that a finite number would not give."""
    family = nodes.family_of(node)
    if family == "div" and not node.kwargs:
        return node.all_input_nodes[:1] if node.args[0] is not node.args[1] else []
    return node.all_input_nodes if family in ("add", "sub", "mul", "neg", *_CASTS) else []


class _Masking:
    """One use of a mask."""

    def __init__(self, node: fx.Node, mask: fx.Node, fill: float, roles: Roles) -> None:
        self._node, self._mask, self._fill, self._roles = node, mask, fill, roles

    def _add(self, anchor: fx.Node, target: Any, arguments: tuple[Any, ...], value: Any, **keywords: Any) -> fx.Node:
        node = nodes.insert_after(anchor, target, arguments, value, **keywords)
        self._roles.add(node)
        return node

    def _filled(self, anchor: fx.Node, x: fx.Node, fill: float) -> fx.Node:
        """`x` with `fill` where the mask hides it. A triangle hides all that is outside it, whatever it holds."""
        mask = self._mask
        if self._fill == 0 and nodes.family_of(mask) in ("tril", "triu"):
            mask = self._add(anchor, _aten.full_like.default, (mask, 1), nodes.value_of(mask))
            anchor = mask = self._add(mask, self._mask.target, (mask, *self._mask.args[1:]), nodes.value_of(mask))
        is_hidden = self._add(anchor, _aten.eq.Scalar, (mask, self._fill), nodes.value_of(mask) == self._fill)
        return self._add(is_hidden, _aten.masked_fill.Scalar, (x, is_hidden, fill), nodes.value_of(x))

    def select(self) -> None:
        """For an operand that is all product."""
        filled = self._filled(self._node, self._node, self._fill)
        self._node.replace_all_uses_with(filled, functools.partial(operator.is_not, filled))

    def zero_products(self, products: set[fx.Node]) -> None:
        """For one that holds other data too, as `q @ k.T + bias` does."""
        open_nodes = [self._node]
        while open_nodes:
            reader = open_nodes.pop()
            for operand in _linear_operands(reader):
                if operand in products:
                    if nodes.has_shape_of(operand, self._node):
                        reader.replace_input_with(operand, self._filled(reader.prev, operand, 0.0))
                elif len(operand.users) == 1 and self._roles[operand] is Role.COMPUTED:
                    reader.prepend(operand)  # The mask may have been made after it.
                    open_nodes.append(operand)


def skip_hidden_products(graph: fx.Graph, roles: Roles) -> None:
    products = _made_of_products(graph, roles)
    for node in [node for node in graph.nodes if roles[node] is Role.COMPUTED and len(node.all_input_nodes) == 2]:
        for mask, other in (node.all_input_nodes, node.all_input_nodes[::-1]):
            if (fill := _hidden_value(node, mask, roles)) is not None:
                masking = _Masking(node, mask, fill, roles)
                if other in products:
                    masking.select()
                else:
                    masking.zero_products(products)
