"""Cuts what could be one region where one program would not do."""

import bisect
from collections.abc import Iterator, Mapping

import torch
from torch import fx

from tensorc.torch import _nodes as nodes
from tensorc.torch._roles import Role, Roles

Members = list[fx.Node]

_LEAST_FREED_BYTES = 32 << 20
"""Less is not worth another call."""
_LEAST_REUSED_BYTES = 1 << 20
"""A region that writes over saved tensors needs a second plan for a graph that is retained."""
_FEWEST_PRODUCTS = 4
"""A shorter region has little to free before its last, and may be a chain that is better regrouped."""
_FREED_PER_STORED = 4
"""What crosses a cut is stored, and loses its structure, so it must be small beside what the cut frees."""


def by_order(members: Members, roles: Roles, uses_tf32: Mapping[fx.Node, bool]) -> Iterator[Members]:
    """A node that is marked as stored comes before its readers, and nodes that disagree on TF32 are kept apart."""
    wishes = [uses_tf32[node] for node in members if node in uses_tf32]
    stages: dict[fx.Node, int] = {}
    readers: dict[fx.Node, Members] = {node: [] for node in members}
    bound: set[fx.Node] = set()
    for node in members:
        sources = [each for each in roles.sources(node) if each in readers]
        waits = not nodes.is_item(node)
        stages[node] = max((stages[each] + (waits and "is_stored" in each.meta) for each in sources), default=0)
        if len(set(wishes)) > 1 and node in uses_tf32:
            stages[node] += (stages[node] + (uses_tf32[node] != wishes[0])) % 2
        if node in uses_tf32 or "is_stored" in node.meta or not bound.isdisjoint(sources):
            bound.add(node)
        for each in sources:
            readers[each].append(node)
    # The others go with their first reader, which thus sees their masks.
    for node in reversed(members):
        if node not in bound and readers[node]:
            stages[node] = min(stages[each] for each in readers[node])
    for node in filter(nodes.is_item, members):
        stages[node] = stages[node.args[0]]
    for stage in sorted(set(stages.values())):
        yield [node for node in members if stages[node] == stage]


def _bytes_of(node: fx.Node) -> int:
    return sum(int(nodes.example(each.numel())) * each.element_size() for each in nodes.tensors_of(node))


def _move_before(barrier: fx.Node, node: fx.Node) -> None:
    """With the views and constants that it reads."""
    for each in sorted(each for each in nodes.reach([node], lambda each: barrier < each) if barrier < each):
        barrier.prepend(each)


def hoist_shrinking_nodes(graph: fx.Graph, roles: Roles) -> None:
    """A node that makes a tensor smaller joins the region that computes it, which then may not have to store it."""
    barriers = [node for node in graph.nodes if node in roles.reasons]
    for node in list(graph.nodes) if barriers else ():
        if roles[node] is not Role.COMPUTED or nodes.is_item(node) or node in roles.fallible:
            continue
        sources = roles.sources(node)
        computed = [each for each in sources if roles[each] is Role.COMPUTED]
        if not computed or 2 * _bytes_of(node) > max(map(_bytes_of, computed)):
            continue
        position = bisect.bisect(barriers, max(sources))
        if position < len(barriers):
            _move_before(barriers[position], node)


def is_worth_reusing(node: fx.Node) -> bool:
    return _bytes_of(node) >= _LEAST_REUSED_BYTES


def _is_freed_after_use(node: fx.Node) -> bool:
    """The caller keeps the inputs and the results."""
    if not isinstance(nodes.value_of(node), torch.Tensor) or nodes.has_unknown_size(node):
        return False
    return "is_activation" in node.meta if node.op == "placeholder" else node.op == "call_function"


def by_lifetime(members: Members, roles: Roles, readers: Mapping[fx.Node, set[fx.Node]]) -> Iterator[Members]:
    """A call holds all of its arguments to its end, so one that is through with large ones ends early."""
    last_reader = {source: node for node in members for source in roles.sources(node)}
    start, freed, crossing = 0, 0, set[fx.Node]()
    for end, node in enumerate(members, 1):
        for source in (each for each in roles.sources(node) if last_reader[each] is node):
            if source not in crossing and max(readers[source]) is node and _is_freed_after_use(source):
                freed += _bytes_of(source)
            crossing.discard(source)
        if node in last_reader:
            crossing.add(node)
        if freed < _LEAST_FREED_BYTES or end == len(members) or nodes.is_item(members[end]):
            continue
        if freed >= _FREED_PER_STORED * sum(map(_bytes_of, crossing)):
            yield members[start:end]
            start, freed, crossing = end, 0, set()
    yield members[start:]


def before_last_product(members: Members, roles: Roles, readers: Mapping[fx.Node, set[fx.Node]]) -> list[Members]:
    """A call holds its results from its start. So a product that is the bulk of them, as logits are, gets its own."""
    inside = set(members)
    products = [node for node in members if nodes.family_of(node) in nodes.PRODUCTS]
    if len(products) < _FEWEST_PRODUCTS or not inside.isdisjoint(readers[last := products[-1]]):
        return [members]
    sources = roles.sources(last)
    other_results = (node for node in members if node is not last and not readers[node] <= inside)
    if _bytes_of(last) < max(_LEAST_FREED_BYTES, sum(map(_bytes_of, {*sources, *other_results})) + 1):
        return [members]
    own = (each for each in inside.intersection(sources) if readers[each] == {last})
    later = {last, *(each for each in own if inside.isdisjoint(roles.sources(each)))}
    return [[node for node in members if node not in later], sorted(later)]
