"""Keeps the channels last from one convolution to the next, in all tensors whose layout nobody else can see."""

import torch
from torch import fx

from tensorc.torch import _nodes as nodes
from tensorc.torch._roles import Role, Roles

_RANKS = 3, 4, 5
_TAKING_ANY_STRIDES = ("unfold", "slice", "permute", "transpose", "unsqueeze", "expand", "detach", "alias")
_KEEPING_AXES = ("constant_pad_nd", "unfold", "slice", "detach", "alias", "cat")


def _is_hidden(node: fx.Node, roles: Roles) -> bool:
    """Whether only regions read it, or views that any layout allows."""
    return all(
        nodes.family_of(user) in _TAKING_ANY_STRIDES and _is_hidden(user, roles)
        if nodes.is_view(user)
        else roles[user] is Role.COMPUTED
        for user in node.users
    )


def _is_needless_copy(node: fx.Node, returned: set[fx.Node]) -> bool:
    """Whether it only was to give or to take a convolution's layout, which its source has already."""
    if nodes.family_of(node) != "clone":
        return False
    source = node.args[0]
    neighbours = [source.args[0] if nodes.is_item(source) else source, *node.users]
    if not any("convolution" in nodes.name_of(each) for each in neighbours) or nodes.has_gaps(nodes.value_of(source)):
        return False
    if node in returned and (len(source.users) > 1 or nodes.is_view(source) or source.op != "call_function"):
        return False
    return nodes.memory_order(nodes.value_of(node)) == nodes.memory_order(nodes.value_of(source))


def _has_channels_last(node: fx.Node) -> bool:
    """A batch of sequences looks like any transposed matrices, unless windows slide along it."""
    tensor = nodes.value_of(node)
    if tensor.ndim not in _RANKS or tensor.layout != torch.strided or 1 in map(nodes.example, tensor.shape[1:3]):
        return False
    readers = (each for user in node.users for each in (user, *user.users))
    is_image = tensor.ndim > min(_RANKS) or any(nodes.family_of(each) == "unfold" for each in readers)
    return is_image and nodes.memory_order(tensor) == [0, *range(2, tensor.ndim), 1]


def _works_place_by_place(node: fx.Node) -> bool:
    """Whether it would give the same if the axes of its result were permuted, in its operands too."""
    if nodes.name_of(node) not in ("sum.dim_IntList", "amax.default", "argmax.default"):
        return nodes.is_pointwise(node) or nodes.family_of(node) == "_to_copy"
    source, given = nodes.value_of(node.args[0]), node.args[1] if len(node.args) > 1 else None
    axes = [given] if isinstance(given, int) else given or ()
    return sorted(axis % source.ndim for axis in axes) == list(range(nodes.value_of(node).ndim, source.ndim))


def _merges_taps(node: fx.Node) -> bool:
    """Whether it reshapes only the axes that windows have added."""
    return nodes.family_of(node) in ("view", "_unsafe_view") and all(
        nodes.family_of(each) == "argmax" for each in node.users
    )


def _scores_in(graph: fx.Graph) -> set[fx.Node]:
    """Batches of products, and what is made of them in their shape. A bias with its heads last is not to turn them."""
    found: set[fx.Node] = set()
    for node in graph.nodes:
        value = nodes.value_of(node)
        if not isinstance(value, torch.Tensor) or nodes.has_unknown_size(node):
            continue
        sides = [*map(nodes.example, value.shape[-2:])]
        earlier = (nodes.value_of(each) for each in found.intersection(node.all_input_nodes))
        if nodes.family_of(node) == "bmm" or any(sides == [*map(nodes.example, each.shape[-2:])] for each in earlier):
            found.add(node)
    return found


def keep_channels_last(graph: fx.Graph, roles: Roles) -> None:
    """Marks the nodes that are to be computed that way."""
    if roles.addresses_memory:
        return
    following: set[fx.Node] = set()
    scores = _scores_in(graph)
    returned = set(map(nodes.base_of, nodes.results_of(graph)))
    for node in list(graph.nodes):
        value = nodes.value_of(node)
        if not isinstance(value, torch.Tensor) or value.ndim < min(_RANKS) or nodes.has_unknown_size(node):
            continue
        if node in scores:
            continue
        is_local = _works_place_by_place(node)
        keeps_axes = is_local or nodes.family_of(node) in _KEEPING_AXES or _merges_taps(node)
        if _has_channels_last(node) or (keeps_axes and not following.isdisjoint(node.all_input_nodes)):
            following.add(node)
        if node in following and value.ndim in _RANKS and roles[node] is Role.COMPUTED:
            if is_local:
                node.meta["has_channels_last"] = True
            if _is_hidden(node, roles):
                node.meta["val"] = value.new_empty(value.movedim(1, -1).shape).movedim(-1, 1)
        if _is_needless_copy(node, returned):
            returned.update(node.args[:1] if node in returned else ())
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)
