"""Keeps an op in the graph that may raise an error or that draws random numbers, though nothing reads its result.

AOTAutograd drops such ops before the backend sees them, unless they feed one of the two here, which count as effects.
"""

from collections.abc import Collection
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensor

from tensorc.torch import _nodes as nodes
from tensorc.torch._roles import Roles

_aten = torch.ops.aten


def _do_nothing(*_: Any, **__: Any) -> None:
    pass


_library = torch.library.Library("tensorc", "FRAGMENT")
_library.define("keep(Tensor[] unread) -> ()")
_library.impl("keep", _do_nothing, "CompositeExplicitAutograd")
_library.define("check_info(Tensor info, str api_name, *, bool is_matrix) -> ()")
_library.impl("check_info", _aten._linalg_check_errors.default, "CompositeExplicitAutograd")
torch.library.register_fake("tensorc::check_info", _do_nothing, lib=_library)

keep = fx.node.has_side_effect(torch.ops.tensorc.keep.default)
check_info = fx.node.has_side_effect(torch.ops.tensorc.check_info.default)
"""Stands for `_linalg_check_errors`."""


def _reads_only_shapes(node: fx.Node) -> bool:
    name = nodes.name_of(node)
    return name.endswith("_like") or name.startswith("new_") or name in ("size", "numel")


def _is_plain(value: Any) -> bool:
    """Subclasses and the wrappers of `torch.func` know no op of ours."""
    return type(value) is FakeTensor


def keep_after(anchor: fx.Node, unread: list[fx.Node]) -> None:
    with anchor.graph.inserting_after(anchor):
        anchor.graph.call_function(keep, (unread,))


def keep_unread(graph: fx.Graph) -> None:
    """For a graph of Dynamo's."""
    for node in list(graph.nodes):
        is_unread = node.op.startswith("call_") and all(map(_reads_only_shapes, node.users))
        if is_unread and _is_plain(node.meta.get("example_value")):
            keep_after(node, [node])


def _is_random(node: fx.Node) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def keep_only_effects(graph: fx.Graph, roles: Roles, result_count: int | None = None) -> None:
    """Of all that is kept in an ATen graph and that its first results do not need, keeps what may raise or draw."""
    anchors = graph.find_nodes(op="call_function", target=keep)
    needed = nodes.ancestors(nodes.results_of(graph, result_count))
    for node in nodes.ancestors(anchors) - needed:
        if node in roles.fallible or _is_random(node):
            keep_after(node, [node])
            roles.add(node.next)
    for anchor in anchors:
        graph.erase_node(anchor)
    graph.eliminate_dead_code()


def drop_anchors(graph: fx.Graph) -> None:
    """Once no more dead code is to be dropped."""
    for anchor in graph.find_nodes(op="call_function", target=keep):
        graph.erase_node(anchor)


def drop_repeated_checks(backward: fx.Graph, forward_names: Collection[str]) -> None:
    """The partitioner puts an effect into each pass that has its operands."""
    for node in list(backward.nodes):
        if node.target in (keep, check_info) and node.name in forward_names:
            backward.erase_node(node)
    backward.eliminate_dead_code()
