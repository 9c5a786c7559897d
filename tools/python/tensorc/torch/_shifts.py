"""Takes no gradient through the maximum in `softmax(x - x.max(axis))`, where it is 0 but for rounding.

It would cost a search for the maximum's place in the forward pass, and two more sweeps in the backward pass.
"""

from typing import Any

from torch import fx

_SOFTMAXES = ("softmax", "log_softmax")
_MAXIMA = ("amax", "max")


def _name_of(node: Any) -> str | None:
    """The same for a method, a function of torch or of its `functional`, and an operator."""
    if not isinstance(node, fx.Node) or node.op not in ("call_function", "call_method"):
        return None
    if isinstance(node.target, str):
        return node.target
    is_known = (getattr(node.target, "__module__", None) or "").startswith(("torch", "_operator", "builtins"))
    return getattr(node.target, "__name__", None) if is_known else None


def _is_maximum_of(shift: Any, x: fx.Node) -> bool:
    while _name_of(shift) in ("getitem", "getattr", "unsqueeze"):
        shift = shift.args[0]
    return _name_of(shift) in _MAXIMA and shift.args[:1] == (x,) and shift.all_input_nodes == [x]


def _is_blind_to(reader: fx.Node, shift: fx.Node) -> bool:
    """Whether it is a softmax along an axis that the shift does not have."""
    axis = reader.args[1] if len(reader.args) > 1 else reader.kwargs.get("dim")
    if _name_of(reader) not in _SOFTMAXES or not isinstance(axis, int) or "example_value" not in shift.meta:
        return False
    rank, shape = reader.meta["example_value"].ndim, shift.meta["example_value"].shape
    extent = ((1,) * (rank - len(shape)) + tuple(shape) or (1,))[axis]
    return isinstance(extent, int) and extent == 1


def detach_shifts(graph: fx.Graph) -> None:
    """For a graph of Dynamo's."""
    for node in graph.nodes:
        if _name_of(node) != "sub" or len(node.args) != 2:
            continue
        x, shift = node.args
        if _is_maximum_of(shift, x) and all(_is_blind_to(reader, shift) for reader in node.users):
            with graph.inserting_before(node):
                node.update_arg(1, graph.call_method("detach", (shift,)))
