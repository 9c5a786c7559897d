"""PyTorch's flag for TF32 is about its matrix products alone, while tensorc's option is about a whole program."""

from collections.abc import Iterable

import torch
from torch import fx

from tensorc.torch import _nodes as nodes
from tensorc.torch._roles import Role, Roles


def is_allowed() -> bool:
    return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")


def _could_be_rounded(node: fx.Node) -> bool:
    return any(each.is_cuda and each.dtype in (torch.float32, torch.complex64) for each in nodes.tensors_of(node))


def concerns(some: Iterable[fx.Node]) -> bool:
    return any(map(_could_be_rounded, some))


def _sums_of_outer_products(graph: fx.Graph, roles: Roles) -> set[fx.Node]:
    """The sums in which the compiler may find a matrix product, with all from their multiplication on.

    It is one in which every tensor is repeated along some axis.
    """
    largest: dict[fx.Node, int] = {}
    outer: set[fx.Node] = set()
    sums = []
    for node in (each for each in graph.nodes if nodes.is_tensor(each) and not nodes.has_unknown_size(each)):
        operands, family = [each for each in node.all_input_nodes if each in largest], nodes.family_of(node)
        largest[node] = nodes.element_count(node)
        if roles[node] is Role.LEFT or family in (*nodes.PRODUCTS, *nodes.SOLVERS):
            continue
        if family in nodes.SUMS:
            sums.append(node)
            continue
        largest[node] = min(largest[node], max((largest[each] for each in operands), default=0))
        multiplies = (
            family in ("mul", "div", "pow")
            and largest[node] < nodes.element_count(node)
            and node not in roles.constants
        )
        if multiplies or not outer.isdisjoint(operands):
            outer.add(node)
    found = [node for node in sums if not outer.isdisjoint(node.all_input_nodes)]
    return nodes.reach(found, lambda node: node in outer or node in found) & {*outer, *found}


def wishes(graph: fx.Graph, roles: Roles) -> dict[fx.Node, bool]:
    """Whether each node that has a stake in it may use TF32 when PyTorch allows that. Empty if none may."""
    computed = [node for node in graph.nodes if roles[node] is Role.COMPUTED]
    products = [node for node in computed if nodes.family_of(node) in nodes.PRODUCTS and _could_be_rounded(node)]
    if not products:
        return {}
    exact = {node for node in computed if nodes.family_of(node) in nodes.SOLVERS and _could_be_rounded(node)}
    rounded = {node: "is_exact" not in node.meta for node in products}
    return {**dict.fromkeys(exact | _sums_of_outer_products(graph, roles), False), **rounded}
