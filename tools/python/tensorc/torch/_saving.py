"""Chooses what the forward pass saves for the backward pass. A tensor that is saved loses its structure."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import fx
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import CheckpointPolicy

from tensorc.torch import _nodes as nodes
from tensorc.torch._constants import fold_constants
from tensorc.torch._costs import mark_by_cost
from tensorc.torch._decisions import Decisions
from tensorc.torch._dropout import draw_seeds_together
from tensorc.torch._factors import share_factors
from tensorc.torch._faults import drop_repeated_checks, keep_only_effects
from tensorc.torch._layouts import keep_channels_last
from tensorc.torch._linalg import drop_checks_of_solves, spell_out_solves
from tensorc.torch._masks import make_masks_infinite
from tensorc.torch._rewrites import merge_equal_nodes, spell_out_default_types, spell_out_literals
from tensorc.torch._roles import Role, Roles
from tensorc.torch._softmax import spell_out_softmax
from tensorc.torch._ties import loosen_ties

_aten = torch.ops.aten
_MASKING = ("tril", "triu", "diag_embed")
_MASKING_BY_A_CONSTANT = ("where", "masked_fill", "mul")


def _is_mask(node: fx.Node, roles: Roles) -> bool:
    if nodes.family_of(node) in _MASKING_BY_A_CONSTANT:
        return any(each in roles.constants and nodes.value_of(each).ndim >= 2 for each in node.all_input_nodes)
    return nodes.family_of(node) in _MASKING


def _computed_only_for(mask: fx.Node, forward: set[fx.Node], roles: Roles) -> Iterator[fx.Node]:
    """What feeds nothing but a mask, as far back as a product. To save any of it would have it computed in full."""
    open_nodes = list(mask.all_input_nodes)
    while open_nodes:
        node = open_nodes.pop()
        if roles[node] is Role.LEFT or len(forward.intersection(node.users)) > 1:
            continue
        if nodes.family_of(node) in nodes.PLAIN_PRODUCTS:
            yield node
        elif nodes.is_pointwise(node) or nodes.is_view(node):
            yield node
            open_nodes += node.all_input_nodes


def _views_of(node: fx.Node) -> Iterator[fx.Node]:
    yield node
    for user in filter(nodes.is_view, node.users):
        yield from _views_of(user)


def _storage_of(node: fx.Node) -> Any:
    tensor = nodes.value_of(node)
    is_strided = isinstance(tensor, torch.Tensor) and tensor.layout == torch.strided
    return StorageWeakRef(tensor.untyped_storage()) if is_strided else node


def _overwritten(graph: fx.Graph) -> set[fx.Node]:
    """The inputs that the forward pass mutates, and those that share their memory, and so their version."""
    outputs = tree_leaves(graph.output_node().meta.get("desc"))
    mutated = [each.mutated_input for each in outputs if hasattr(each, "mutated_input")]
    inputs = graph.find_nodes(op="placeholder")
    storages = {_storage_of(node) for node in inputs if node.meta.get("desc") in mutated}
    return {node for node in inputs if _storage_of(node) in storages}


def _mark_changeable(graph: fx.Graph, result_count: int) -> None:
    """Marks the inputs and results that eager PyTorch does not save, and so lets the caller change at once."""
    results = nodes.results_of(graph, result_count)
    forward = nodes.ancestors(results)
    readers = (node for node in graph.nodes if node not in forward or "recompute" in node.meta)
    read = (each for node in readers if node.op != "output" and nodes.is_tensor(node) for each in node.all_input_nodes)
    shown = {*graph.find_nodes(op="placeholder"), *results}
    for node in set(map(nodes.base_of, shown)) - set(map(nodes.base_of, read)) | _overwritten(graph):
        node.meta["may_change"] = True


def _save_copies(forward: fx.Graph, result_count: int, *, keeps_gaps: bool) -> None:
    output = forward.output_node()
    results = list(output.args[0])
    for position, saved in enumerate(results[result_count:], result_count):
        if not nodes.is_tensor(saved) or "may_change" not in nodes.base_of(saved).meta:
            continue
        if not (keeps_gaps and nodes.has_gaps(nodes.value_of(saved))):
            results[position] = nodes.insert_after(output.prev, _aten.clone.default, (saved,), nodes.value_of(saved))
    output.args = (tuple(results),)


def _lay_out_gradients_as_inputs(graph: fx.Graph, roles: Roles) -> None:
    """A transposed product is written as quickly one way as the other, and autograd copies one that lies otherwise."""
    output = graph.output_node()
    inputs = {node.meta.get("desc"): nodes.value_of(node) for node in graph.find_nodes(op="placeholder")}
    shown = Counter(map(nodes.base_of, nodes.results_of(graph)))
    for gradient, role in zip(tree_leaves(output.args), tree_leaves(output.meta.get("desc")), strict=False):
        like = inputs.get(getattr(role, "grad_of", role))
        if not isinstance(gradient, fx.Node) or not isinstance(like, torch.Tensor) or not nodes.is_view(gradient):
            continue
        base, value = nodes.base_of(gradient), nodes.value_of(gradient)
        if nodes.family_of(base) not in nodes.PLAIN_PRODUCTS or roles[base] is not Role.COMPUTED or shown[base] > 1:
            continue
        if not nodes.has_gaps(like) and nodes.memory_order(like) != nodes.memory_order(value):
            copy = nodes.insert_after(
                gradient, _aten.clone.default, (gradient,), torch.empty_like(like, dtype=value.dtype)
            )
            output.replace_input_with(gradient, copy)
            roles.add(copy)


def _mark_sole_owners(forward: fx.Graph, backward: fx.Graph, result_count: int) -> None:
    """Marks the saved tensors whose memory nothing else has: no input, no result, and no other that is saved."""
    shown = nodes.results_of(forward)
    owners = Counter(map(_storage_of, (*forward.find_nodes(op="placeholder"), *shown)))
    saved = shown[len(nodes.results_of(forward, result_count)) :]
    sole = {node.name for node in saved if owners[_storage_of(node)] == 1 and nodes.base_of(node).op == "call_function"}
    for node in backward.find_nodes(op="placeholder"):
        if node.name in sole:
            node.meta["owns_memory"] = True


def _mark_activations(forward: set[fx.Node]) -> None:
    """If one of these is saved, the backward pass alone holds its memory."""
    for node in forward:
        if nodes.base_of(node).op != "placeholder":
            node.meta["is_activation"] = True


def _choose_what_is_made_again(
    graph: fx.Graph, forward: set[fx.Node], roles: Roles, result_count: int, strict: bool
) -> None:
    decisions = Decisions(graph, roles)
    decisions.fix_bits()
    # Not even a checkpoint may make again what has to equal a saved value.
    for node in decisions.equated(forward):
        node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    for node in decisions.read_by_pytorch(forward):
        node.meta.setdefault("recompute", CheckpointPolicy.MUST_SAVE)

    again = forward & roles.constants
    for mask in (node for node in forward if roles[node] is Role.COMPUTED and _is_mask(node, roles)):
        again.update(_views_of(mask), _computed_only_for(mask, forward, roles))
    compared = decisions.compared(forward)
    for node in again & forward - compared:
        node.meta.setdefault("recompute", CheckpointPolicy.MUST_RECOMPUTE)
    mark_by_cost(graph, roles, result_count, compared, strict)
    # A tuple cannot be saved, so one of its items is made again only by running its op again.
    for item in filter(nodes.is_item, forward):
        if item.meta.get("recompute") is CheckpointPolicy.MUST_RECOMPUTE:
            item.args[0].meta.setdefault("recompute", CheckpointPolicy.MUST_RECOMPUTE)


def split_passes(
    strict: bool, joint: fx.GraphModule, inputs: Sequence[Any], *, num_fwd_outputs: int, **options: Any
) -> Any:
    """The backward pass remakes constants and masked tensors. Costs decide the rest, but for what is compared."""
    graph = joint.graph
    spell_out_solves(graph)
    fold_constants(graph)
    draw_seeds_together(graph)
    spell_out_literals(joint)
    make_masks_infinite(graph)
    spell_out_softmax(graph)
    loosen_ties(graph, nodes.ancestors(nodes.results_of(graph, num_fwd_outputs)))
    spell_out_default_types(graph)
    roles = Roles(graph)
    keep_only_effects(graph, roles, num_fwd_outputs)
    _mark_changeable(graph, num_fwd_outputs)
    merge_equal_nodes(graph, roles)
    share_factors(graph, roles, num_fwd_outputs, strict)
    keep_channels_last(graph, roles)
    if not roles.addresses_memory:
        _lay_out_gradients_as_inputs(graph, roles)
    needed = nodes.ancestors(nodes.results_of(graph, num_fwd_outputs))
    _mark_activations(needed)
    _choose_what_is_made_again(graph, needed, roles, num_fwd_outputs, strict)
    # A parameter costs nothing to save, unless it has to be copied.
    primals = graph.find_nodes(op="placeholder")
    free = [n for n in options.get("static_lifetime_input_indices") or () if "may_change" not in primals[n].meta]
    options["static_lifetime_input_indices"] = free
    with torch._functorch.config.patch(cse=False):
        passes = min_cut_rematerialization_partition(joint, inputs, num_fwd_outputs=num_fwd_outputs, **options)
    forward, backward = (each.graph for each in passes)
    drop_repeated_checks(backward, {node.name for node in forward.nodes})
    drop_checks_of_solves(backward)
    _mark_sole_owners(forward, backward, num_fwd_outputs)
    _save_copies(forward, num_fwd_outputs, keeps_gaps=nodes.addresses_memory(backward))
    for each in passes:
        each.recompile()
    return passes
