"""Asks the compiler's cost model which nodes of a joint graph to save, and which to make again."""

from collections.abc import Iterable
from typing import Any

from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

from tensorc import _core
from tensorc._expr import Expr, to_node
from tensorc._function import Options
from tensorc.torch import _nodes as nodes
from tensorc.torch._lowerings import lower
from tensorc.torch._lowerings.base import dtype_of
from tensorc.torch._roles import Role, Roles, stand_in

_MAKING_AGAIN = (CheckpointPolicy.MUST_RECOMPUTE, CheckpointPolicy.PREFER_RECOMPUTE)


class JointProgram:
    """Both passes as one program. Its inputs are what tensorc does not compute, or may not compute again."""

    def __init__(self, graph: fx.Graph, roles: Roles, result_count: int) -> None:
        results = nodes.results_of(graph, result_count)
        self._forward = nodes.ancestors(results)
        self._values: dict[fx.Node, Any] = {}
        self.late: list[Expr] = []
        self.candidates: dict[fx.Node, Expr] = {}
        stored = list(results)
        needed = nodes.results_of(graph)[len(results) :]
        opaque: set[fx.Node] = set()
        for node in graph.nodes:
            is_fixed = roles[node] is Role.LEFT or node.meta.get("recompute") is CheckpointPolicy.MUST_SAVE
            if not is_fixed and not (nodes.is_item(node) and node.args[0] in opaque):
                self._add(node, lower(node, self.value_of, []))
                continue
            opaque.add(node)
            if roles[node] is Role.LEFT and node.op != "output":
                (stored if self._runs_only_forward(node) else needed).extend(node.all_input_nodes)
        self.stored, self.needed = self._tensors(stored), self._tensors(needed)
        self.kept = self._tensors([each for each in stored if "may_change" not in nodes.base_of(each).meta])

    def _tensors(self, among: list[fx.Node]) -> list[Expr]:
        return [value for node in among if isinstance(value := self._values.get(node), Expr)]

    def _runs_only_forward(self, node: fx.Node) -> bool:
        return node in self._forward and node.meta.get("recompute") not in _MAKING_AGAIN

    def _add(self, node: fx.Node, value: Any) -> None:
        self._values[node] = value
        if isinstance(value, Expr) and self._runs_only_forward(node):
            self.candidates[node] = value

    def value_of(self, node: fx.Node) -> Any:
        if not nodes.is_tensor(node):
            return stand_in(node)
        if node not in self._values:
            tensor = nodes.value_of(node)
            value = Expr(_core.placeholder(dtype_of(tensor.dtype), [*map(nodes.example, tensor.shape)]))
            if not self._runs_only_forward(node):
                self.late.append(value)
            self._add(node, value[None][0] if "may_change" in node.meta else value)  # That is saved as a copy.
        return self._values[node]


def options_for(among: Iterable[fx.Node], *, strict: bool, may_wait: bool) -> Options:
    devices = (each.device for node in among for each in nodes.tensors_of(node))
    device = next((str(each) for each in devices if each.type == "cuda"), "cpu")
    return Options(strict, device=device, never_wait=not may_wait)


def mark_by_cost(graph: fx.Graph, roles: Roles, result_count: int, compared: set[fx.Node], strict: bool) -> None:
    """Gives a policy to each node that the backward pass needs and that has none, and marks what both must round.

    What is `compared` is made again only if it is far larger than what it is made from.
    """
    joint = JointProgram(graph, roles, result_count)
    candidates = list(joint.candidates)
    decided = [value for node, value in joint.candidates.items() if node in compared]
    lists = joint.stored, joint.kept, joint.needed, joint.late, decided
    program = [[*map(to_node, each)] for each in lists]
    offered = [*map(to_node, joint.candidates.values())]
    options = options_for(candidates, strict=strict, may_wait=roles.may_wait)
    saved, again, rounded = _core.choose_saved(program, offered, options)
    for key, value, positions in (
        ("recompute", CheckpointPolicy.MUST_SAVE, saved),
        ("recompute", CheckpointPolicy.MUST_RECOMPUTE, again),
        ("is_rounded", True, rounded),
    ):
        for node in (candidates[n] for n in positions if roles[candidates[n]] is not Role.LEFT):
            node.meta.setdefault(key, value)
