"""PyTorch's own derivatives, where they are not those of an op's lowering: at kinks and ties, and by an op's options.

The backend gets them from autograd. But under `tensorc.torch.jit`, tensorc differentiates the lowerings.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from tensorc._core import Error
from tensorc.torch import _decompositions
from tensorc.torch import _nodes as nodes

_aten = torch.ops.aten


def _flat_at_zero(decomposition: Callable[..., Any]) -> Callable[..., Any]:
    """The slope of a norm or a deviation is 0 where it is 0, though that of the root is infinite."""

    def flattened(*arguments: Any, **keywords: Any) -> Any:
        results = decomposition(*arguments, **keywords)
        if results is NotImplemented:
            return results
        root = results[0] if isinstance(results, tuple) else results
        root = torch.where(root == 0, 0, root)
        return (root, *results[1:]) if isinstance(results, tuple) else root

    return flattened


def _vector_norm(x: Any, ord: float = 2, *axes: Any, **named: Any) -> Any:
    """Below the first power, each term's slope at 0 is infinite too."""
    norm = _decompositions.DECOMPOSITIONS[_aten.linalg_vector_norm.default]
    return norm(torch.where(x == 0, 0, x) if 0 < ord < 1 else x, ord, *axes, **named)


def _bounded(x: Any, bound: Any, is_beyond: Callable[[Any, Any], Any]) -> Any:
    if bound is None:
        return x
    if isinstance(bound, torch.Tensor):
        return torch.where(is_beyond(x, bound) | bound.isnan(), bound, x)
    return x + bound if math.isnan(bound) else torch.where(is_beyond(x, bound), bound, x)


def _clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    """At a bound, the slope is 1."""
    return _bounded(_bounded(x, min, torch.lt), max, torch.gt)


def _clamp_max(x: Any, max: Any) -> Any:
    return _clamp(x, None, max)


def _hardtanh(x: Any, min_val: float | None = -1, max_val: float | None = 1) -> Any:
    """At a bound, the slope is 0."""
    return _bounded(_bounded(x, min_val, torch.le), max_val, torch.ge)


def _hardsigmoid(x: Any) -> Any:
    return _hardtanh(x.to(torch.promote_types(x.dtype, torch.float32)) + 3, 0, 6) / 6


def _of_floats(decomposition: Callable[..., Any], other: Callable[..., Any] | None) -> Callable[..., Any]:
    def chosen(x: Any, *arguments: Any, **keywords: Any) -> Any:
        if x.is_floating_point():
            return decomposition(x, *arguments, **keywords)
        return other(x, *arguments, **keywords) if other else NotImplemented

    return chosen


_KINKS: dict[Any, Callable[..., Any]] = {
    _aten.relu.default: lambda x: _hardtanh(x, 0, None),
    _aten.hardtanh.default: _hardtanh,
    _aten.hardsigmoid.default: lambda x: _hardsigmoid(x).to(x.dtype),
    _aten.hardswish.default: lambda x: (x * _hardsigmoid(x)).to(x.dtype),
    **dict.fromkeys((_aten.clamp.default, _aten.clamp.Tensor, _aten.clamp_min.default, _aten.clamp_min.Tensor), _clamp),
    _aten.clamp_max.default: _clamp_max,
    _aten.clamp_max.Tensor: _clamp_max,
}
_ROOTS = (_aten.linalg_vector_norm, _aten.std, _aten.std_mean, _aten._cdist_forward, _aten._euclidean_dist)
_SHARED = _decompositions.DECOMPOSITIONS | {_aten.linalg_vector_norm.default: _vector_norm}
# Their windows would share the derivative among equal elements, where PyTorch gives it to the first.
_SHARED = {op: each for op, each in _SHARED.items() if "max_pool" not in op.__name__}
DECOMPOSITIONS = {op: _flat_at_zero(each) if op.overloadpacket in _ROOTS else each for op, each in _SHARED.items()}
DECOMPOSITIONS |= {op: _of_floats(each, _SHARED.get(op)) for op, each in _KINKS.items()}


# As nodes, these have lowerings under their names.
def stop_gradient(x: Any) -> Any:
    return x.detach()


def favouring_first(x: Any) -> Any:
    return x


def as_hermitian(x: Any) -> Any:
    return x


def fixing_padding(rows: Any, indices: Any, padding: int) -> Any:
    return torch.where((indices == padding)[..., None], rows.detach(), rows)


def _follow(node: fx.Node, target: Callable[..., Any], *arguments: Any) -> None:
    """What read the node now reads `target` of it."""
    follower = nodes.insert_after(node, target, (node, *arguments), nodes.value_of(node))
    node.replace_all_uses_with(follower, lambda user: user is not follower)


def _precede(node: fx.Node, target: Callable[..., Any]) -> None:
    """It now reads `target` of its first argument."""
    node.update_arg(0, nodes.insert_after(node.prev, target, node.args[:1], nodes.value_of(node.args[0])))


def mark_derivatives(graph: fx.Graph) -> None:
    for node in list(graph.nodes):
        if node.target is _aten.detach.default:
            node.replace_all_uses_with(nodes.insert_after(node, stop_gradient, node.args, nodes.value_of(node)))
        elif node.target in (_aten.max.dim, _aten.min.dim):
            _precede(node, favouring_first)
        elif node.target in (_aten.linalg_cholesky_ex.default, _aten._linalg_eigh.default):
            _precede(node, as_hermitian)
        elif node.target is _aten.embedding.default:
            _, indices, padding, scales_by_frequency = (*node.args, *(-1, False)[len(node.args) - 2 :])[:4]
            if scales_by_frequency:
                raise Error("it uses an embedding with scale_grad_by_freq")
            if padding >= 0:
                _follow(node, fixing_padding, indices, padding)
