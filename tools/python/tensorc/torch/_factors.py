"""Keeps each matrix's structure, or else its factorization, from one pass or region to the next."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq
from torch.utils.checkpoint import CheckpointPolicy

from tensorc import _core
from tensorc._expr import to_node
from tensorc.torch import _linalg as linalg
from tensorc.torch import _nodes as nodes
from tensorc.torch import _tf32 as tf32
from tensorc.torch._costs import JointProgram, options_for
from tensorc.torch._faults import keep, keep_after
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
    """Lets later regions solve with the factors that an earlier one has made of a dense matrix."""

    def __init__(self, roles: Roles) -> None:
        self._roles = roles
        self.factors: dict[fx.Node, fx.Node] = {}
        """By the first node that inverts the matrix."""

    def solve_for(self, readers: Sequence[fx.Node], site: fx.Node, factoring: _Factoring) -> fx.Node | None:
        """They read the new node in place of the site's result."""
        matrix, b, left, adjoint, _ = site.args
        if not readers or nodes.shape_of(matrix) != nodes.shape_of(factoring.first.args[0]):
            return None
        x, lu = linalg.item_of(site, 0), self._factors_of(factoring.first)
        arguments = linalg.item_of(lu, 0), linalg.item_of(lu, 1), b, left, adjoint != factoring.is_adjoint
        solved = nodes.insert_after(min(readers).prev, linalg.lu_solve, arguments, nodes.value_of(x))
        solved.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
        self._roles.add(solved)
        for reader in readers:
            reader.replace_input_with(x, solved)
        return solved

    def _factors_of(self, first: fx.Node) -> fx.Node:
        if first not in self.factors:
            a = nodes.value_of(first.args[0])
            values = a.new_empty(a.shape).mT, a.new_empty(a.shape[:-1], dtype=torch.int32)
            lu = self.factors[first] = nodes.insert_after(first.prev, linalg.lu, first.args[:1], values)
            for node in (lu, linalg.item_of(lu, 0), linalg.item_of(lu, 1)):
                self._roles.add(node)
        return self.factors[first]


def _is_part_of(matrix: fx.Node, roles: Roles, node: fx.Node) -> bool:
    """Whether it is as large, and neither a factorization nor an op that is left."""
    if roles[node] is Role.LEFT or nodes.is_item(node) or node in roles.fallible:
        return False
    return nodes.is_tensor(node) and nodes.element_count(node) >= nodes.shape_of(matrix)[-1] ** 2


def _parts_of(matrix: fx.Node, roles: Roles) -> list[fx.Node]:
    """With what they read."""
    return sorted(nodes.reach([matrix], functools.partial(_is_part_of, matrix, roles)))


def _mask_triangular_factors(matrix: fx.Node, roles: Roles) -> None:
    """Nothing else shows the zeros of one that another region has stored."""
    for item in filter(nodes.is_item, _parts_of(matrix, roles)):
        op, position = item.args
        if (op.target, position) not in (
            (linalg.cholesky, 0),
            (_aten.linalg_qr.default, 1),
        ) or "is_masked" in item.meta:
            continue
        mask = _aten.triu.default if position == 1 or op.args[1] else _aten.tril.default
        readers = [user for user in item.users if user.op != "output" and not _is_shown(user)]
        masked = nodes.insert_after(item, mask, (item,), nodes.value_of(item))
        item.meta["is_masked"] = True
        roles.add(masked)
        for reader in readers:
            reader.replace_input_with(item, masked)


def _is_shown(view: fx.Node) -> bool:
    """Whether it is a view that a result shares its memory with."""
    return nodes.is_view(view) and any(user.op == "output" or _is_shown(user) for user in view.users)


def _repeat_products(inverse: fx.Node, forward: set[fx.Node], results: set[fx.Node], roles: Roles) -> None:
    """The backward pass gets its own copies of the large products of an inverse that the forward pass never forms."""
    copies: dict[fx.Node, fx.Node] = {}
    for node in sorted(forward):
        is_link = nodes.is_view(node) or nodes.family_of(node) in nodes.PLAIN_PRODUCTS
        if not is_link or not any(each is inverse or each in copies for each in node.all_input_nodes):
            continue
        if _is_part_of(inverse, roles, node) and _is_only_multiplied(node, forward, results):
            with node.graph.inserting_after(node):
                copies[node] = node.graph.node_copy(node, lambda each: copies.get(each, each))
            copies[node].meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
            roles.add(copies[node])
            node.replace_all_uses_with(copies[node], lambda user: user not in forward and user.op != "output")


def _is_constant_along(node: fx.Node, count: int) -> bool:
    """On its last axes."""
    value = nodes.value_of(node)
    is_repeated = nodes.family_of(node) == "expand"
    return all(
        statically_known_true(value.shape[axis] == 1)
        or (is_repeated and statically_known_true(value.stride(axis) == 0))
        for axis in range(max(value.ndim - count, 0), value.ndim)
    )


def _pull_out_scale(site: fx.Node, forward: set[fx.Node], roles: Roles) -> bool:
    """The gradient of `y @ solve(A, y)` solves for a multiple of y, and so can do with the solution for y itself."""
    b = site.args[1]
    is_vector = b.target is _aten.unsqueeze.default and b.args[1] == -1
    product = b.args[0] if is_vector else b
    if product.target is not _aten.mul.Tensor or len(product.all_input_nodes) != 2 or not site.args[2]:
        return False
    scale, known = sorted(product.args, key=lambda each: nodes.base_of(each) in forward)
    if nodes.base_of(known) not in forward or not all(map(nodes.is_tensor, product.args)):
        return False
    value, whole = nodes.value_of(known), nodes.value_of(product)
    is_whole = value.dtype == whole.dtype and statically_known_true(sym_eq(value.shape, whole.shape))
    if not is_whole or not _is_constant_along(scale, 1 if is_vector else 2):
        return False

    def as_right_side(node: fx.Node, anchor: fx.Node) -> fx.Node:
        if is_vector:
            node = nodes.insert_after(anchor, b.target, (node, -1), nodes.value_of(node).unsqueeze(-1))
            roles.add(node)
        return node

    x = linalg.item_of(site, 0)
    site.update_arg(1, as_right_side(known, site.prev))
    scale = as_right_side(scale, x)
    scaled = nodes.insert_after(max(x, scale), _aten.mul.Tensor, (x, scale), torch.empty_like(nodes.value_of(x)))
    x.replace_all_uses_with(scaled, lambda user: user is not scaled)
    roles.add(scaled)
    return True


def _move_to_forward(site: fx.Node, first: fx.Node, roles: Roles) -> None:
    """As near to the first node with its matrix as its operands allow."""
    moved = sorted(nodes.reach([site], lambda node: node is site or (nodes.is_view(node) and first < node)))
    views = [node for node in moved if nodes.is_view(node) and first < node]
    anchor = max(node for node in (first, *moved) if node is not site and node not in views)
    for node in (*views, site, linalg.item_of(site, 0)):
        anchor.append(node)
        anchor = node
    _save(site, roles)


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
    sharer = _Sharer(roles)
    for site, factoring in factorings.items():
        if factoring.is_structured:
            _mask_triangular_factors(site.args[0], roles)
        if factoring.is_structured and not unchecked[site].is_structured:
            site.meta["may_wait"] = True
        first = factoring.first
        is_large = factoring.is_structured or factoring.is_dense
        if not is_large or first not in forward or "recompute" in first.meta or site.target is not linalg.solve:
            continue
        x, inverts = linalg.item_of(site, 0), site.args[1] is None
        if site in forward:
            if not inverts or not _is_only_multiplied(x, forward, results):
                continue
            _repeat_products(x, forward, results, roles)
        # Only the forward pass knows whether Cholesky has served, with which an inverse takes half of the work.
        elif site.args[0] in forward and (
            factoring.is_dense if inverts else not strict and _pull_out_scale(site, forward, roles)
        ):
            _move_to_forward(site, first, roles)
            continue
        if factoring.is_dense:
            sharer.solve_for([user for user in x.users if user not in forward], site, factoring)
    for lu in sharer.factors.values():
        _save(lu, roles)
    graph.eliminate_dead_code()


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


def _repeat_formula(site: fx.Node, roles: Roles) -> None:
    """So that no region ends between the two. The products around it do without TF32, for the same reason."""
    _mask_triangular_factors(site.args[0], roles)
    matrix = site.args[0]
    copies: dict[fx.Node, fx.Node] = {}
    for node in filter(functools.partial(_is_part_of, matrix, roles), _parts_of(matrix, roles)):
        with site.graph.inserting_before(site):
            copies[node] = site.graph.node_copy(node, lambda each: copies.get(each, each))
        roles.add(copies[node])
    site.update_arg(0, copies.get(matrix, matrix))
    for node in (*copies.values(), *(_products_of(site) if site.args[1:2] == (None,) else ())):
        node.meta["is_exact"] = True


def _must_come_later(site: fx.Node, first: fx.Node, roles: Roles) -> bool:
    """Whether it is a solve whose right side an op that is left makes, after the first node has run."""
    if site.target is not linalg.solve or site.args[1] is None:
        return False
    return any(
        first < node and node in roles.reasons for node in nodes.reach([site.args[1]], lambda each: first < each)
    )


def join_solves(graph: fx.Graph, roles: Roles, strict: bool) -> None:
    """For one pass, whose regions would otherwise store a structured matrix, or factor a dense one again."""
    sites = _inverting_nodes(graph, roles)
    if not sites or not (roles.reasons or tf32.concerns(sites)):
        return
    joint, sharer = JointProgram(graph, roles, len(nodes.results_of(graph))), _Sharer(roles)
    for site, factoring in _factorings(sites, joint, strict=strict, may_wait=roles.may_wait).items():
        if factoring.is_structured:
            _repeat_formula(site, roles)
        is_checked = site not in roles.fallible or (factoring.first in roles.fallible and factoring.first.args[-1])
        if factoring.is_dense and is_checked and _must_come_later(site, factoring.first, roles):
            readers = [each for item in site.users if nodes.is_item(item) and item.args[1] == 0 for each in item.users]
            if sharer.solve_for(readers, site, factoring):
                for anchor in [user for user in site.users if user.target is keep]:
                    graph.erase_node(anchor)
    graph.eliminate_dead_code()
