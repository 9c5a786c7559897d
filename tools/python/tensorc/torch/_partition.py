"""Cuts a graph into regions and the ops that are left between them."""

import operator
from collections.abc import Iterator, Mapping

from torch import fx

from tensorc.torch import _nodes as nodes
from tensorc.torch._region import Options, Region
from tensorc.torch._roles import Role, Roles
from tensorc.torch._stages import Members, before_last_product, by_lifetime, by_order, is_worth_reusing


def _connected(seeds: Members, waiting: dict[fx.Node, Members]) -> Members:
    """Removes from `waiting`, which gives each node's neighbours, all that the seeds are connected to."""
    members, open_nodes = [], list(seeds)
    while open_nodes:
        if (node := open_nodes.pop()) in waiting:
            members.append(node)
            open_nodes += waiting.pop(node)
    return members


def _by_device(members: Members) -> Iterator[Members]:
    groups: dict[object, Members] = {}
    for node in members:
        groups.setdefault(nodes.tensors_of(node)[0].device, []).append(node)
    yield from groups.values()


def _schedule(graph: fx.Graph, roles: Roles) -> Iterator[fx.Node | Members]:
    """PyTorch's ops keep their order, and with it their random numbers. A region grows until one of them needs it."""
    waiting: dict[fx.Node, Members] = {}

    last_to_invert: dict[fx.Node, fx.Node] = {}

    def wait(node: fx.Node) -> None:
        neighbours = roles.sources(node)
        if nodes.family_of(node) in nodes.INVERTING:
            matrix = nodes.base_of(node.args[0])
            neighbours += [last_to_invert[matrix]] if matrix in last_to_invert else []
            last_to_invert[matrix] = node
        waiting[node] = [each for each in neighbours if each in waiting]
        for source in waiting[node]:
            waiting[source].append(node)

    for node in graph.nodes:
        if roles[node] is Role.LEFT:
            needed = [each for each in roles.sources(node) if each in waiting]
            if needed or node.op == "output":
                needed += sorted(roles.fallible.intersection(waiting))  # Also those whose results nothing reads.
            yield from _by_device(sorted(_connected(needed, waiting)))
            yield node
        elif roles[node] is Role.COMPUTED and not nodes.is_item(node):
            for member in (node, *filter(nodes.is_item, node.users)):
                wait(member)


class _Builder:
    """Makes the graph that PyTorch runs."""

    def __init__(self, graph: fx.Graph, roles: Roles) -> None:
        self.graph = fx.Graph()
        self._roles = roles
        self._copies: dict[fx.Node, fx.Node] = {}
        self._done: set[fx.Node] = set()
        """What the regions so far compute."""
        self._readers: dict[fx.Node, set[fx.Node]] = {node: set() for node in graph.nodes}
        for node in graph.nodes:
            for source in roles.sources(node) if roles[node] is not Role.REPEATED else ():
                self._readers[source].add(node)

    def add_node(self, node: fx.Node) -> None:
        for each in self._with_repeated([node]):
            if each not in self._copies:
                self._copies[each] = self.graph.node_copy(each, self._copies.__getitem__)

    def add_regions(self, members: Members, strict: bool, uses_tf32: Mapping[fx.Node, bool]) -> None:
        for stage in by_order(members, self._roles, uses_tf32):
            spans = by_lifetime(stage, self._roles, self._readers)
            for part in (part for span in spans for part in before_last_product(span, self._roles, self._readers)):
                self._add_region(part, Options(strict, any(map(uses_tf32.get, part)), not self._roles.may_wait))

    def _add_region(self, members: Members, options: Options) -> None:
        body, inside = self._with_repeated(members), set(members)
        outputs = [node for node in body if node in inside and not self._readers[node] <= inside]
        self._done |= inside
        if not outputs and self._roles.fallible.isdisjoint(members):
            return
        if not any(
            nodes.is_tensor(each) and each not in inside for node in members for each in self._roles.sources(node)
        ):
            for node in members:  # A call runs where its tensors are, and this would have none.
                self.add_node(node)
            return
        spent = {each for node in members for each in self._roles.sources(node) if self._is_spent(each)}
        region = Region(body, outputs, options, spent)
        call = self.graph.call_function(region.run, tuple(self._copies[node] for node in region.arguments))
        call.meta["region"] = region
        for position, node in enumerate(outputs):
            self._copies[node] = self.graph.call_function(operator.getitem, (call, position))

    def _is_spent(self, source: fx.Node) -> bool:
        """Whether it is a saved tensor or an intermediate with its own memory, which only the regions so far read."""
        maker = source.args[0] if nodes.is_item(source) else source
        is_fresh = self._roles[source] is Role.COMPUTED or nodes.family_of(maker).startswith("convolution")
        if not (is_fresh or "owns_memory" in source.meta) or nodes.has_unknown_size(source):
            return False
        return is_worth_reusing(source) and self._readers[source] <= self._done

    def _with_repeated(self, members: Members) -> Members:
        """With the views and constants that they read, in the order of the graph."""
        found, open_nodes = set(members), list(members)
        while open_nodes:
            for argument in open_nodes.pop().all_input_nodes:
                if self._roles[argument] is Role.REPEATED and argument not in found:
                    found.add(argument)
                    open_nodes.append(argument)
        return sorted(found)


def partition(graph: fx.Graph, roles: Roles, strict: bool, uses_tf32: Mapping[fx.Node, bool]) -> fx.Graph:
    """An equal graph in which each region is one call, with the region in its `meta`."""
    builder = _Builder(graph, roles)
    for step in _schedule(graph, roles):
        if isinstance(step, list):
            builder.add_regions(step, strict, uses_tf32)
        else:
            builder.add_node(step)
    return builder.graph
