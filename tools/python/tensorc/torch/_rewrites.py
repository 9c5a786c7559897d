"""Changes to an ATen graph that let its regions be larger, and do less."""

import functools
import operator
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from tensorc.torch import _nodes as nodes
from tensorc.torch._constants import fold_constants
from tensorc.torch._dropout import draw_seeds_together
from tensorc.torch._masks import make_masks_infinite
from tensorc.torch._roles import Role, Roles
from tensorc.torch._softmax import spell_out_softmax_gradients

_aten = torch.ops.aten
_SELECTING = ("diagonal", "select", "slice")


def _replace(node: fx.Node, target: Any, arguments: tuple[Any, ...], **keywords: Any) -> None:
    node.replace_all_uses_with(nodes.insert_after(node, target, arguments, nodes.value_of(node), **keywords))


def _compute_sizes_from_inputs(graph: fx.Graph) -> None:
    """To ask a tensor for its size would have it stored, and end its region."""
    tracer = fx.proxy.GraphAppendingTracer(graph)
    symbols = {
        nodes.value_of(node).node.expr: fx.Proxy(node, tracer)
        for node in graph.find_nodes(op="placeholder")
        if isinstance(nodes.value_of(node), torch.SymInt)
    }
    for node in list(graph.nodes):
        size = nodes.value_of(node)
        if nodes.family_of(node) not in ("sym_size", "sym_numel") or not isinstance(size, torch.SymInt):
            continue
        if size.node.expr.free_symbols and size.node.expr.free_symbols <= symbols.keys():
            with graph.inserting_before(node):
                computed = sympy_interp(PythonReferenceAnalysis, symbols, size.node.expr).node
            computed.meta["val"] = size
            node.replace_all_uses_with(computed)


def spell_out_literals(module: fx.GraphModule) -> None:
    """`torch.tensor(0.0)` is a constant, like the number."""
    for node in module.graph.find_nodes(op="call_function", target=_aten.lift_fresh_copy.default):
        value = nodes.value_of(node)
        if node.args[0].op == "get_attr" and value.numel() == 0:  # As a cache of keys starts.
            _replace(node, _aten.full.default, (list(value.shape), 0), dtype=value.dtype, device=value.device)
        elif node.args[0].op == "get_attr" and value.ndim == 0:
            tensor = operator.attrgetter(node.args[0].target)(module)
            with unset_fake_temporarily():
                _replace(node, _aten.full.default, ((), tensor.item()), dtype=tensor.dtype, device=tensor.device)
    for node in module.graph.find_nodes(op="call_function", target=_aten.masked_fill.Tensor):
        if (value := node.args[2]).target is _aten.full.default and isinstance(value.args[1], int | float):
            with unset_fake_temporarily():
                number = torch.tensor(value.args[1], dtype=torch.float64).to(nodes.value_of(value).dtype).item()
            if number == value.args[1]:
                _replace(node, _aten.masked_fill.Scalar, (*node.args[:2], number))


def pack_tril(x: Any, offset: int) -> Any:
    """As a node, it has a lowering under this name."""
    rows, columns = torch.tril_indices(*x.shape[-2:], offset, device=x.device)
    return x[..., rows, columns]


def _packed_offset(x: fx.Node, subscripts: Sequence[fx.Node | None]) -> Any:
    """The offset, if these are the two rows of `tril_indices` for the last two axes, and otherwise None."""
    shape, given = nodes.value_of(x).shape, [each for each in subscripts if each is not None]
    if len(subscripts) != len(shape) or len(given) != 2 or given != list(subscripts[-2:]):
        return None
    table = nodes.base_of(given[0])
    if nodes.family_of(table) != "tril_indices":
        return None
    if [(each.target, *each.args) for each in given] != [(_aten.select.int, table, 0, row) for row in (0, 1)]:
        return None
    rows, columns, offset = (*table.args, 0)[:3]
    return offset if statically_known_true(sym_eq(fx.map_arg((rows, columns), nodes.value_of), shape[-2:])) else None


def _spell_out_packing(graph: fx.Graph) -> None:
    """`x[..., rows, columns]` reads only a triangle if those come from `tril_indices`."""
    for node in graph.find_nodes(op="call_function", target=_aten.index.Tensor):
        if (offset := _packed_offset(*node.args)) is not None:
            _replace(node, pack_tril, (node.args[0], offset))


def _is_number_for(argument: fx.Node, result: Any) -> bool:
    """Integers stay literals unless they meet floats, since they may be the edges of masks."""
    value = nodes.value_of(argument)
    if isinstance(value, torch.Tensor):
        is_literal = nodes.family_of(argument) in ("full", "scalar_tensor")
        return value.ndim == 0 and value.is_cpu and not result.is_cpu and not is_literal
    return isinstance(value, torch.SymFloat) or (isinstance(value, torch.SymInt) and result.is_floating_point())


def _mark_numbers(graph: fx.Graph) -> None:
    """Pointwise ops take symbolic numbers, and on a GPU the CPU's tensors of rank 0."""
    for node in list(graph.nodes):
        if not nodes.is_pointwise(node) or not isinstance(nodes.value_of(node), torch.Tensor):
            continue
        for argument in node.all_input_nodes:
            if _is_number_for(argument, nodes.value_of(node)):
                number = nodes.insert_after(node.prev, nodes.as_number, (argument,), nodes.value_of(argument))
                node.replace_input_with(argument, number)


def _is_whole(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and not value.is_floating_point() and not value.is_complex()


def spell_out_default_types(graph: fx.Graph) -> None:
    """The default type may have changed by the time that the backward pass makes a node again."""
    for node in list(graph.nodes):
        result = nodes.value_of(node)
        if getattr(node.target, "namespace", None) != "aten" or not isinstance(result, torch.Tensor):
            continue
        operands = fx.map_arg(node.args, nodes.value_of)
        tensors = [each for each in node.all_input_nodes if nodes.is_tensor(each)]
        if not tensors and any(each.name == "dtype" and each.kwarg_only for each in node.target._schema.arguments):
            node.update_kwarg("dtype", result.dtype)
        elif nodes.is_pointwise(node) and all(_is_whole(nodes.value_of(each)) for each in tensors):
            dtype = torch.result_type(*operands) if nodes.family_of(node) in nodes.COMPARISONS else result.dtype
            for operand in tensors if dtype.is_floating_point or dtype.is_complex else ():
                converted = nodes.value_of(operand).to(dtype)
                cast = nodes.insert_after(node.prev, _aten._to_copy.default, (operand,), converted, dtype=dtype)
                node.replace_input_with(operand, cast)


def prepare(module: fx.GraphModule) -> None:
    fold_constants(module.graph)
    draw_seeds_together(module.graph)
    spell_out_softmax_gradients(module.graph, {})
    _compute_sizes_from_inputs(module.graph)
    spell_out_literals(module)
    make_masks_infinite(module.graph)
    _spell_out_packing(module.graph)
    _mark_numbers(module.graph)
    module.graph.eliminate_dead_code()


def merge_equal_nodes(graph: fx.Graph, roles: Roles) -> None:
    """Two copies of a value might be computed in two ways. PyTorch's own pass also merges some random ops."""
    returned = set(map(nodes.base_of, graph.output_node().all_input_nodes))
    first: dict[tuple[Any, str], fx.Node] = {}
    for node in list(graph.nodes):
        if roles[node] is Role.LEFT or "recompute" in node.meta:
            continue
        twin = first.setdefault((node.target, repr((node.args, node.kwargs))), node)
        if twin is not node and not returned >= {nodes.base_of(node), nodes.base_of(twin)}:
            returned.update([nodes.base_of(twin)] if nodes.base_of(node) in returned else [])
            twin.meta = node.meta | twin.meta
            node.replace_all_uses_with(twin)
            graph.erase_node(node)


def _is_part_of_base(node: fx.Node, roles: Roles) -> bool:
    chain = []
    while nodes.is_view(node) and roles[node] is Role.REPEATED:
        chain.append(nodes.family_of(node))
        node = node.args[0]
    return roles[node] is Role.COMPUTED and "expand" not in chain and any(name in _SELECTING for name in chain)


def copy_stored_views(graph: fx.Graph, roles: Roles) -> None:
    """A view that is to be stored becomes a copy if nothing else reads its base. Otherwise the base is stored."""
    for view in [node for node in graph.nodes if "is_stored" in node.meta and nodes.is_view(node)]:
        stored = nodes.base_of(view)
        chain = nodes.reach([view], nodes.is_view) - {view}
        if _is_part_of_base(view, roles) and not roles.addresses_memory and all(len(each.users) == 1 for each in chain):
            stored = nodes.insert_after(view, _aten.clone.default, (view,), nodes.value_of(view))
            view.replace_all_uses_with(stored, functools.partial(operator.is_not, stored))
            roles.add(stored)
        stored.meta["is_stored"] = True


def store_only_returned_parts(graph: fx.Graph, roles: Roles) -> None:
    """Returns `(a @ b).diagonal()` as a copy, so that the rest is not computed, if no one could tell it from a view."""
    if roles.addresses_memory:
        return
    output = graph.output_node()
    left = (node for node in graph.nodes if roles[node] is Role.LEFT and node is not output)
    seen = [*(each for node in left for each in node.all_input_nodes), *output.args[0]]
    sightings = Counter(nodes.base_of(each) for each in seen if isinstance(each, fx.Node))
    for view in output.all_input_nodes:
        if sightings[nodes.base_of(view)] == 1 and _is_part_of_base(view, roles):
            copy = nodes.insert_after(view, _aten.clone.default, (view,), nodes.value_of(view))
            output.replace_input_with(view, copy)
            roles.add(copy)
