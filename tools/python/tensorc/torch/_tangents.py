"""Spares the backward pass the gradients of results that the loss does not depend on, such as a model's logits.

Autograd would fill a tensor with zeros for each. It is told not to, and one zero stands for all elements.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch._guards import TracingContext

from tensorc.torch import _nodes as nodes
from tensorc.torch._cuda_graphs import Boxed

_LEAST_BYTES = 1 << 18
"""Fewer zeros cost less than looking for them."""


def _is_tangent(node: fx.Node) -> bool:
    return bool(node.op == "placeholder" and node.name.startswith("tangents"))


def _positions_of_sizes(graph: fx.Graph) -> dict[Any, int]:
    """Among its inputs. A backward pass gets all that the shapes of its tangents are made of."""
    values = map(nodes.value_of, graph.find_nodes(op="placeholder"))
    return {each.node.expr: n for n, each in enumerate(values) if isinstance(each, torch.SymInt)}


class AbsentTangents:
    """Serves the passes of one of Dynamo's graphs."""

    def __init__(self) -> None:
        self._are_spared = False
        self._metadata: object = None
        """AOTAutograd's, by which its node in autograd's graph is known. That of a node on subclasses is another."""

    def consider(self, joint: fx.Graph) -> None:
        tangents = [nodes.value_of(node) for node in joint.nodes if _is_tangent(node)]
        if len(tangents) < 2 or not all(isinstance(each, torch.Tensor) for each in tangents):
            return
        if nodes.depends_on_data(tangents) or nodes.addresses_memory(joint) or torch._dynamo.config.compiled_autograd:
            return
        self._are_spared = any(nodes.example(each.numel()) * each.element_size() >= _LEAST_BYTES for each in tangents)

    def note_forward(self) -> None:
        """Call it while the forward pass is being compiled."""
        if self._are_spared:
            self._metadata = TracingContext.get().fw_metadata

    def around_forward(self, run: Callable[..., Sequence[Any]]) -> Callable[..., Sequence[Any]]:
        def run_and_tell(*inputs: Any) -> Sequence[Any]:
            results = run(*inputs)
            for each in results:
                node: Any = getattr(each, "grad_fn", None)
                if getattr(getattr(node, "_forward_cls", None), "metadata", None) is self._metadata:
                    node.set_materialize_grads(False)
                    break
            return results

        return run if self._metadata is None else run_and_tell

    def mark_likely_absent(self, backward: fx.Graph) -> None:
        """If one result is a single number, that is probably the loss."""
        tangents = [node for node in backward.nodes if self._are_spared and _is_tangent(node)]
        others = [node for node in tangents if nodes.value_of(node).ndim > 0]
        for node in others if others != tangents else ():
            node.meta["is_likely_absent"] = True

    def around_backward(self, graph: fx.Graph, run: Boxed) -> Boxed:
        if not self._are_spared:
            return run
        inputs = graph.find_nodes(op="placeholder")
        sizes = _positions_of_sizes(graph)
        tangents = [(n, nodes.value_of(node)) for n, node in enumerate(inputs) if _is_tangent(node)]

        def run_with_zeros(box: list[Any]) -> Any:
            for position, like in tangents:
                if box[position] is None:
                    known = {symbol: box[n] for symbol, n in sizes.items()}
                    shape = [
                        each if isinstance(each, int) else int(each.node.expr.xreplace(known)) for each in like.shape
                    ]
                    box[position] = torch.zeros((), dtype=like.dtype, device=like.device).expand(shape)
            return run(box)

        run_with_zeros._boxed_call = True  # type: ignore[attr-defined]
        return run_with_zeros
