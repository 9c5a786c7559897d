"""Decides who computes each node."""

import enum
from typing import Any

import torch
from torch import fx

from tensorc._core import Error
from tensorc._expr import Expr
from tensorc.torch import _nodes as nodes
from tensorc.torch._lowerings import is_better_in_pytorch, lower, lowering_of
from tensorc.torch._lowerings.base import Checked, OnGpu, UnsupportedError, dtype_of, filled
from tensorc.torch._refusals import refusal

_INDEX_TYPES = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
"""An op of PyTorch's that reads integers may find an index out of range, or a divisor of zero."""


class Role(enum.Enum):
    LEFT = enum.auto()
    """PyTorch provides it."""
    COMPUTED = enum.auto()
    """One region computes it."""
    REPEATED = enum.auto()
    """A view or a constant. Whoever reads it makes it anew, so that each region sees its structure."""


def stand_in(node: fx.Node) -> Any:
    """A number, or a traced tensor of the node's type and shape."""
    value = nodes.value_of(node)
    if isinstance(value, torch.Tensor):
        return filled([*map(nodes.example, value.shape)], 0, dtype_of(value.dtype))
    if node.target is nodes.as_number:
        return filled((), 0, dtype_of(torch.float64))
    if not isinstance(value, (*nodes.SYMBOLIC, int, float)):
        raise UnsupportedError("an argument is neither a tensor nor a number")
    return nodes.example(value)


class Roles:
    def __init__(self, graph: fx.Graph) -> None:
        self._roles: dict[fx.Node, Role] = {}
        self.constants: set[fx.Node] = set()
        """Those that depend on no tensor's values."""
        self.reasons: dict[fx.Node, str] = {}
        """Why each op that is left is."""
        self.fallible: set[fx.Node] = set()
        """Those that may raise an error."""
        self.waiting: set[fx.Node] = set()
        """Those that may wait for a GPU, to learn whether they have failed."""
        self.addresses_memory = nodes.addresses_memory(graph)
        for node in graph.nodes:
            self.add(node)

    def __getitem__(self, node: fx.Node) -> Role:
        return self._roles[node]

    @property
    def may_wait(self) -> bool:
        """Whether the pass waits for a GPU in any case, so that its regions may check identities that they try."""
        return any(self[node] is not Role.LEFT for node in self.waiting)

    def add(self, node: fx.Node) -> None:
        """Its arguments must have been added."""
        role = self._roles[node] = self._role_of(node)
        if role is not Role.LEFT and node not in self.fallible and self._reads_only_constants(node):
            self._roles[node] = Role.REPEATED
            self.constants.add(node)

    def sources(self, node: fx.Node) -> list[fx.Node]:
        """What it reads, itself or through nodes that are repeated."""
        found: dict[fx.Node, None] = {}
        open_nodes = [node]
        while open_nodes:
            for argument in open_nodes.pop().all_input_nodes:
                if argument not in found and self[argument] is Role.REPEATED:
                    open_nodes.append(argument)
                found[argument] = None
        return [each for each in found if self[each] is not Role.REPEATED]

    def _reads_only_constants(self, node: fx.Node) -> bool:
        return all(each in self.constants for each in node.all_input_nodes if nodes.is_tensor(each))

    def _role_of(self, node: fx.Node) -> Role:
        if node.op != "call_function" or not nodes.is_tensor(node) or "is_seed" in node.meta:
            return Role.LEFT
        if nodes.is_item(node):
            return self[node.args[0]]
        try:
            self._check(node)
        except (UnsupportedError, Error) as error:
            self.reasons[node] = str(error)
            if nodes.family_of(node) == "tensorc.call" or "linalg" in nodes.family_of(node):
                self.waiting.add(node)
            if any(
                each.dtype in _INDEX_TYPES for operand in node.all_input_nodes for each in nodes.tensors_of(operand)
            ):
                self.fallible.add(node)
            return Role.LEFT
        return Role.REPEATED if nodes.is_view(node) else Role.COMPUTED

    def _check(self, node: fx.Node) -> None:
        if lowering_of(node) is None:
            raise UnsupportedError("tensorc has no such op")
        if any(map(nodes.has_unknown_size, [node, *node.all_input_nodes])):
            raise UnsupportedError("a size depends on the data")
        read = [each for each in node.all_input_nodes if nodes.is_tensor(each) and each not in self.constants]
        tensors = [tensor for each in (node, *read) for tensor in nodes.tensors_of(each)]
        if any(each.layout != torch.strided or each.device.type not in ("cpu", "cuda") for each in tensors):
            raise UnsupportedError("a tensor is sparse, or on neither the CPU nor a CUDA device")
        if len({each.device for each in tensors}) > 1:
            raise UnsupportedError("it crosses devices")
        if self.addresses_memory and not nodes.is_view(node) and any(map(nodes.has_gaps, nodes.tensors_of(node))):
            raise UnsupportedError("as_strided may rely on the gaps in its result")
        if message := refusal(node.target, *fx.map_arg((node.args, node.kwargs), nodes.value_of)):
            self.fallible.add(node)
            raise UnsupportedError(f"PyTorch is to raise its error: {message}")
        self._rehearse(node)
        if is_better_in_pytorch(node):
            raise UnsupportedError("PyTorch's own is better at this size and type")

    def _rehearse(self, node: fx.Node) -> None:
        """Lowers it, so that the language itself says which types and arguments it takes."""
        checks: list[Checked] = []
        lowered = lower(node, stand_in, checks)
        raises = any(each.on_gpu is OnGpu.RAISES for each in checks)
        if raises or nodes.family_of(node) == "tensorc.call" or "may_wait" in node.meta:
            self.waiting.add(node)
        if checks:
            self.fallible.add(node)
        results = [lowered] if isinstance(lowered, Expr) else lowered
        if any(nodes.is_item(user) and user.users and user.args[1] >= len(results) for user in node.users):
            raise UnsupportedError("tensorc does not give all of the results that are used")
        for result, wanted in zip(results, nodes.tensors_of(node), strict=False):
            if result.shape != tuple(map(nodes.example, wanted.shape)):
                raise UnsupportedError(f"tensorc's result would have the shape {result.shape}")
