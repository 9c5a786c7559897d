"""Takes the graph of the forward or the backward pass to a function that runs it."""

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

from torch import fx
from torch._guards import TracingContext

from tensorc.torch import _tf32 as tf32
from tensorc.torch._ahead import Preparer
from tensorc.torch._cuda_graphs import Boxed, Recorder
from tensorc.torch._decisions import Decisions
from tensorc.torch._factors import join_solves
from tensorc.torch._faults import drop_anchors, keep_only_effects
from tensorc.torch._layouts import keep_channels_last
from tensorc.torch._linalg import spell_out_solves
from tensorc.torch._partition import partition
from tensorc.torch._report import report_roles
from tensorc.torch._rewrites import copy_stored_views, merge_equal_nodes, prepare, store_only_returned_parts
from tensorc.torch._roles import Roles
from tensorc.torch._stages import hoist_shrinking_nodes


def _boxed(module: fx.GraphModule, graph: fx.Graph) -> Boxed:
    boxed = fx.Graph()
    box = boxed.placeholder("box")
    inputs = enumerate(graph.find_nodes(op="placeholder"))
    copies = {node: boxed.call_function(operator.getitem, (box, position)) for position, node in inputs}
    boxed.call_method("clear", (box,))
    boxed.output(boxed.graph_copy(graph, copies))
    forward: Boxed = fx.GraphModule(module, boxed).forward
    return forward


def _rewrite(module: fx.GraphModule, is_alone: bool, strict: bool) -> Roles:
    """A pass that is not alone comes from a joint graph, in which its layouts were chosen."""
    graph = module.graph
    spell_out_solves(graph)
    prepare(module)
    roles = Roles(graph)
    keep_only_effects(graph, roles)
    merge_equal_nodes(graph, roles)
    if is_alone:
        keep_channels_last(graph, roles)
    join_solves(graph, roles, strict)
    drop_anchors(graph)
    Decisions(graph, roles).fix_bits()
    copy_stored_views(graph, roles)
    store_only_returned_parts(graph, roles)
    hoist_shrinking_nodes(graph, roles)
    return roles


def _keep_saved_tensors_intact() -> None:
    """AOTAutograd expects a backward pass to overwrite them, and would refuse a later `retain_graph=True`."""
    if (context := TracingContext.try_get()) and context.fw_metadata:
        context.fw_metadata.bw_donated_idxs = []


def compile_pass(
    name: str, strict: bool, recorder: Recorder, preparer: Preparer, module: fx.GraphModule, _inputs: Sequence[Any]
) -> Boxed:
    _keep_saved_tensors_intact()
    roles = _rewrite(module, name == "inference", strict)
    recorded = recorder.wrapper(name, module, roles)

    def build(uses_tf32: Mapping[fx.Node, bool]) -> Boxed:
        graph = partition(module.graph, roles, strict, uses_tf32)
        report_roles("backward" if name == "backward" else "forward", graph, roles)
        preparer.add(graph)
        return recorded(_boxed(module, graph))

    wishes = tf32.wishes(module.graph, roles)
    variant = functools.cache(lambda allows_tf32: build(wishes if allows_tf32 else {}))
    variant(bool(wishes) and tf32.is_allowed())

    def run(box: list[Any]) -> Any:
        chosen = variant(bool(wishes) and tf32.is_allowed())
        if preparer.waiting:
            preparer.start()
        return chosen(box)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run
