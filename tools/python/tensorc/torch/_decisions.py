"""Makes each comparison see the bits that all other readers of its operands see.

Three things could give one value two sets of bits. The compiler rounds a 16-bit intermediate only if it stores it. It
may compute a sum twice, in two orders. And the backward pass may compute again what the forward pass has compared.
"""

import torch
from torch import fx

from tensorc.torch import _nodes as nodes
from tensorc.torch._roles import Role, Roles

_EQUALITIES = ("eq", "ne")
_EXTREMA = ("amax", "amin", "max", "min")
_JUMPING = (
    *nodes.COMPARISONS,
    *("sign", "sgn", "floor", "ceil", "trunc", "round", "floor_divide", "remainder", "isinf", "isposinf", "isneginf"),
)
_SUMS = (
    *nodes.PRODUCTS,
    *nodes.SOLVERS,
    *nodes.SUMS,
    *nodes.SCATTERS,
    "prod",
    "cumsum",
    "cumprod",
    *nodes.SOFTMAXES,
    "logsumexp",
)


def _is_locating(node: fx.Node) -> bool:
    """Whether it finds the place of an extremum, and that place is read."""
    if nodes.name_of(node) in ("max.dim", "min.dim"):
        return any(nodes.is_item(user) and user.args[1] == 1 and user.users for user in node.users)
    return nodes.family_of(node) in ("argmax", "argmin", "sort", "topk")


def _is_float(node: fx.Node) -> bool:
    return any(each.is_floating_point() or each.is_complex() for each in nodes.tensors_of(node))


def _picks_elements(node: fx.Node) -> bool:
    """Whether it gives values and their indices, as sorting and pooling do."""
    results = nodes.tensors_of(node)
    return len(results) == 2 and results[1].dtype == torch.int64


def _decides(node: fx.Node) -> bool:
    """Whether the last bit of an operand can change its result by a step."""
    if not nodes.is_tensor(node) or not any(map(_is_float, node.all_input_nodes)):
        return False
    jumps = nodes.family_of(node) in _JUMPING or node.kwargs.get("rounding_mode") is not None
    return jumps or _is_locating(node) or not (_is_float(node) or nodes.is_item(node))


class Decisions:
    def __init__(self, graph: fx.Graph, roles: Roles) -> None:
        self._graph = graph
        self._roles = roles
        self._deciding = [node for node in graph.nodes if node not in roles.constants and _decides(node)]
        self._returned = set(map(nodes.base_of, nodes.results_of(graph)))
        self._from_sums = self._spreading_from(_SUMS)
        self._from_extrema = self._spreading_from(_EXTREMA)

    def _is_elementwise(self, node: fx.Node) -> bool:
        """Whether tensorc computes it, to the same bits in whatever order."""
        return self._roles[node] is not Role.LEFT and nodes.family_of(node) not in _SUMS

    def _spreading_from(self, families: tuple[str, ...]) -> set[fx.Node]:
        found: set[fx.Node] = set()
        for node in self._graph.nodes:
            is_start = nodes.family_of(node) in families and self._roles[node] is Role.COMPUTED
            if is_start or (self._is_elementwise(node) and not found.isdisjoint(node.all_input_nodes)):
                found.add(node)
        return found

    def _met_twice(self, decision: fx.Node) -> set[fx.Node]:
        """What it compares with an extremum of itself, or finds a place in that others may look for again."""
        operands = decision.all_input_nodes
        if _is_locating(decision):
            return {each for each in operands if nodes.base_of(each) in self._returned}
        if self._from_extrema.isdisjoint(operands) or nodes.name_of(decision) == "attains":
            return set()
        direct = nodes.reach(
            operands, lambda node: self._is_elementwise(node) and nodes.family_of(node) not in _EXTREMA
        )
        extrema = (node for node in direct if nodes.family_of(node) in _EXTREMA)
        reduced = (each for node in extrema for each in node.all_input_nodes)
        return direct & nodes.reach(reduced, lambda node: self._is_elementwise(node) and node not in direct)

    def fix_bits(self) -> None:
        """Marks what is to be stored before it is read, and what is to be rounded as in eager PyTorch."""
        for decision in self._deciding:
            for node in self._met_twice(decision) & self._from_sums:
                node.meta["is_stored"] = True
        deciding = [node for node in self._deciding if self._roles[node] is not Role.LEFT]
        deciding += filter(_picks_elements, self._roles.reasons)
        operands = (each for node in deciding for each in node.all_input_nodes)
        for node in nodes.reach(operands, self._is_elementwise):
            if nodes.has_16_bit_floats(node) and self._roles[node] is Role.COMPUTED:
                node.meta["is_rounded"] = True

    def equated(self, forward: set[fx.Node]) -> set[fx.Node]:
        """The last nodes of the forward pass on the way to a test of what must equal its own extremum."""
        tests = (each for each in self._deciding if nodes.family_of(each) in _EQUALITIES)
        return self._last_before(set(filter(self._met_twice, tests)), forward)

    def read_by_pytorch(self, forward: set[fx.Node]) -> set[fx.Node]:
        """The same for the ops that are left, which may compare anything."""
        return self._last_before({node for node in self._roles.reasons if node not in forward}, forward)

    def compared(self, forward: set[fx.Node]) -> set[fx.Node]:
        """The same for all decisions."""
        return self._last_before(set(self._deciding), forward)

    def _last_before(self, deciding: set[fx.Node], forward: set[fx.Node]) -> set[fx.Node]:
        gradients: set[fx.Node] = set()
        for node in self._graph.nodes:
            if node.name.startswith("tangents") or not gradients.isdisjoint(node.all_input_nodes):
                gradients.add(node)

        def passes(node: fx.Node) -> bool:
            if node in forward:
                return nodes.is_view(node) or nodes.is_item(node)
            return node in deciding or node not in gradients

        reached = nodes.reach(deciding, passes) & forward
        return {node for node in reached if self._roles[node] is not Role.REPEATED and nodes.is_tensor(node)}
