"""Keeps each matrix's structure, or else its factorization, from one pass or region to the next."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

from tensorc import _core
from tensorc._expr import to_node
from tensorc.torch import _linalg as linalg
from tensorc.torch import _nodes as nodes
from tensorc.torch import _tf32 as tf32
from tensorc.torch._costs import JointProgram, options_for
from tensorc.torch._faults import keep_after
from tensorc.torch._roles import Role, Roles

_aten = torch.ops.aten
_WITH_ARBITRARY_SIGNS = (_aten._linalg_eigh.default, _aten._linalg_svd.default, _aten.linalg_qr.default)


class _Factoring(NamedTuple):
    """What the compiler makes of a node's matrix. A small one is neither structured nor dense."""

    is_structured: bool
    is_dense: bool
    first: fx.Node
    """The first node that has this matrix, or else its adjoint."""
    is_adjoint: bool


def _inverting_nodes(graph: fx.Graph, roles: Roles) -> list[fx.Node]:
    inverting = (node for node in graph.nodes if node.target in (linalg.solve, *linalg.DETERMINANTS))
    return [node for node in inverting if roles[node] is Role.COMPUTED]


def _factorings(
    sites: Sequence[fx.Node], joint: JointProgram, *, strict: bool, may_wait: bool
) -> dict[fx.Node, _Factoring]:
    matrices = [to_node(joint.value_of(site.args[0])) for site in sites]
    answers = _core.factorings_of(matrices, options_for(sites, strict=strict, may_wait=may_wait))
    return {
        site: _Factoring(is_structured, is_dense, sites[first], is_adjoint)
        for site, (is_structured, is_dense, first, is_adjoint) in zip(sites, answers, strict=True)
    }


def _is_only_multiplied(node: fx.Node, forward: set[fx.Node], results: set[fx.Node]) -> bool:
    return node not in results and all(
        _is_only_multiplied(user, forward, results)
        if nodes.is_view(user) or nodes.is_item(user)
        else nodes.family_of(user) in (*nodes.PRODUCTS, "mv", "addmv")
        for user in forward.intersection(node.users)
    )


def _save(node: fx.Node, roles: Roles) -> None:
    """Only for what the forward pass has, or is made to keep, does the partitioner heed that."""
    for each in (node, *filter(nodes.is_item, node.users)):
        each.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    keep_after(node, [node])
    roles.add(node.next)


class _Sharer:
    """Lets the backward pass solve with the forward pass's factors of dense matrices."""

    def __init__(self, roles: Roles, forward: set[fx.Node], results: set[fx.Node]) -> None:
        self._roles, self._forward, self._results = roles, forward, results
        self._factors: dict[fx.Node, list[fx.Node]] = {}

    def share(self, site: fx.Node, factoring: _Factoring) -> None:
        matrix, b, left, adjoint, _ = site.args
        x = linalg.item_of(site, 0)
        if site in self._forward and (b is not None or not _is_only_multiplied(x, self._forward, self._results)):
            return
        readers = [user for user in x.users if user not in self._forward]
        if site not in self._forward and b is None and matrix < factoring.first:
            # Only the forward pass knows whether Cholesky has served, with which an inverse takes half of the work.
            factoring.first.append(site)
            site.append(x)
            _save(site, self._roles)
        elif readers and nodes.shape_of(matrix) == nodes.shape_of(factoring.first.args[0]):
            arguments = *self._factors_of(factoring.first), b, left, adjoint != factoring.is_adjoint
            solved = nodes.insert_after(min(readers).prev, linalg.lu_solve, arguments, nodes.value_of(x))
            solved.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
            self._roles.add(solved)
            for reader in readers:
                reader.replace_input_with(x, solved)

    def _factors_of(self, first: fx.Node) -> list[fx.Node]:
        if first not in self._factors:
            a = nodes.value_of(first.args[0])
            values = a.new_empty(a.shape), a.new_empty(a.shape[:-1], dtype=torch.int32)
            lu = nodes.insert_after(first.prev, linalg.lu, first.args[:1], values)
            self._factors[first] = [linalg.item_of(lu, position) for position in range(len(values))]
            for node in (lu, *self._factors[first]):
                self._roles.add(node)
            _save(lu, self._roles)
        return self._factors[first]


def share_factors(graph: fx.Graph, roles: Roles, result_count: int, strict: bool) -> None:
    """For a joint graph. The costs of saving see to it that a structured matrix is made again from its parts."""
    results = set(nodes.results_of(graph, result_count))
    forward = nodes.ancestors(results)
    for node in forward:
        # The cotangents belong to these very vectors, and so not even a checkpoint may make them again.
        if node.target in _WITH_ARBITRARY_SIGNS:
            _save(node, roles)

    sites = sorted(_inverting_nodes(graph, roles), key=lambda site: site not in forward)
    if not sites:
        return
    joint = JointProgram(graph, roles, result_count)
    factorings = _factorings(sites, joint, strict=strict, may_wait=roles.may_wait)
    unchecked = _factorings(sites, joint, strict=strict, may_wait=False) if roles.may_wait else factorings
    sharer = _Sharer(roles, forward, results)
    for site, factoring in factorings.items():
        if factoring.is_structured and not unchecked[site].is_structured:
            site.meta["may_wait"] = True
        is_shared = factoring.is_dense and factoring.first in forward and "recompute" not in factoring.first.meta
        if is_shared and site.target is linalg.solve:
            sharer.share(site, factoring)
    graph.eliminate_dead_code()


def _formula_of(matrix: fx.Node, roles: Roles) -> list[fx.Node]:
    """The nodes as large as it is that it is made by, as far back as a factorization."""
    elements = nodes.shape_of(matrix)[-1] ** 2

    def is_part(node: fx.Node) -> bool:
        is_ours = roles[node] is not Role.LEFT and not nodes.is_item(node) and node not in roles.fallible
        return is_ours and nodes.is_tensor(node) and nodes.element_count(node) >= elements

    return sorted(filter(is_part, nodes.reach([matrix], is_part)))


def _products_of(node: fx.Node) -> Iterator[fx.Node]:
    """Those that read it, or what is made of it with as many elements."""
    found, open_nodes = {node}, [node]
    while open_nodes:
        for user in open_nodes.pop().users.keys() - found:
            found.add(user)
            if nodes.family_of(user) in nodes.PRODUCTS:
                yield user
            if nodes.is_tensor(user) and nodes.element_count(user) >= nodes.element_count(node):
                open_nodes.append(user)


def keep_structure(graph: fx.Graph, roles: Roles, strict: bool) -> None:
    """For one pass. Each solve gets its own copy of a structured matrix's formula, so that no region ends between them.

    The products around it do without TF32, for the same reason.
    """
    sites = _inverting_nodes(graph, roles)
    if not sites or not (roles.reasons or tf32.concerns(sites)):
        return
    joint = JointProgram(graph, roles, len(nodes.results_of(graph)))
    for site, factoring in _factorings(sites, joint, strict=strict, may_wait=roles.may_wait).items():
        if not factoring.is_structured:
            continue
        copies: dict[fx.Node, fx.Node] = {}
        for node in _formula_of(site.args[0], roles):
            with graph.inserting_before(site):
                copies[node] = graph.node_copy(node, lambda each: copies.get(each, each))  # noqa: B023
            roles.add(copies[node])
        site.update_arg(0, copies.get(site.args[0], site.args[0]))
        for node in (*copies.values(), *(_products_of(site) if site.args[1:2] == (None,) else ())):
            node.meta["is_exact"] = True
    graph.eliminate_dead_code()
