"""Turns the least finite number in a constant mask into -inf, where a softmax cannot tell the two apart.

Only then can the compiler skip what the mask hides. In a row that is hidden whole they differ, so there must be none.
"""

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from tensorc.torch import _nodes as nodes
from tensorc.torch._constants import is_true_of

_aten = torch.ops.aten
_MOST_ELEMENTS = 1 << 26
_PASSING = ("_to_copy", "clone", "alias", "detach", "expand", "unsqueeze")


def _literal(value: object) -> object:
    if not isinstance(value, fx.Node):
        return value
    if nodes.family_of(value) == "zeros":
        return 0
    return value.args[-1] if nodes.family_of(value) in ("full", "scalar_tensor") else None


def _keeps_columns(node: fx.Node, source: fx.Node) -> bool:
    after, before = nodes.value_of(node), nodes.value_of(source)
    return bool(after.is_floating_point() and statically_known_true(sym_eq(after.shape[-1:], before.shape[-1:])))


def _reaches_only_softmaxes(node: fx.Node) -> bool:
    """Along its last axis, and with nothing on the way that could make -inf NaN."""

    def is_fine(user: fx.Node) -> bool:
        if nodes.family_of(user) in nodes.SOFTMAXES:
            return bool(user.args[1] in (-1, nodes.value_of(user).ndim - 1))
        return nodes.family_of(user) in _PASSING and _keeps_columns(user, node) and _reaches_only_softmaxes(user)

    return all(map(is_fine, node.users))


def _is_only_added(node: fx.Node) -> bool:
    """To scores that have no other mask."""

    def is_fine(user: fx.Node) -> bool:
        if user.target is _aten.add.Tensor and not user.kwargs:
            others = [each for each in user.all_input_nodes if each is not node]
            return all(map(_is_scaled_product, others)) and _reaches_only_softmaxes(user)
        return nodes.family_of(user) in (*_PASSING, "slice") and _keeps_columns(user, node) and _is_only_added(user)

    return all(map(is_fine, node.users))


def _is_scaled_product(node: fx.Node) -> bool:
    while nodes.is_view(node) or nodes.family_of(node) in ("_to_copy", "mul", "div", "tanh"):
        node = node.args[0]
    return nodes.family_of(node) in nodes.PRODUCTS


def _shows_some_of_each_row(condition: fx.Node) -> bool:
    while nodes.family_of(condition) == "expand":
        condition = condition.args[0]
    return is_true_of(condition, lambda shown: shown.ndim > 0 and shown.any(-1).all(), _MOST_ELEMENTS)


def make_masks_infinite(graph: fx.Graph) -> None:
    for node in graph.find_nodes(op="call_function", target=_aten.where.self):
        value, (condition, shown, hidden) = nodes.value_of(node), node.args
        if not value.is_floating_point() or _literal(shown) != 0 or _literal(hidden) != torch.finfo(value.dtype).min:
            continue
        is_static = all(isinstance(extent, int) for extent in value.shape)
        if is_static and value.dtype != torch.float16 and _is_only_added(node) and _shows_some_of_each_row(condition):
            options = {"dtype": value.dtype, "device": value.device}
            fill = nodes.insert_after(node.prev, _aten.full.default, ([], -torch.inf), value.new_empty(()), **options)
            node.update_arg(2, fill)
