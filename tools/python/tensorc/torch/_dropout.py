"""Dropout by a counter-based generator. Its mask is made from a word for each row and column, and is never stored."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._prims_common import get_computation_dtype
from torch.utils.checkpoint import CheckpointPolicy

from tensorc._function import Function
from tensorc.torch import _nodes as nodes
from tensorc.torch._lowerings.random import kept_elements, random_words

_aten, _ours = torch.ops.aten, torch.ops.tensorc
_SEEDS = -(2**63), 2**63 - 1
_FIRST_SEED = 1024
"""A small subscript would be compiled into a kernel, which each layer would then need anew."""
_LEAST_USES = 64
"""A word that goes into so many elements is saved, and any other is made again."""

_library = torch.library.Library("tensorc", "FRAGMENT")


def _define(schema: str, compute: Callable[..., Any], outline: Callable[..., Any], *tags: Any) -> None:
    name = _library.define(schema, tags=tags)
    _library.impl(name, compute, "CompositeExplicitAutograd")
    torch.library.register_fake(f"tensorc::{name}", outline, lib=_library)


@functools.lru_cache(maxsize=64)
def _function_for(body: Callable[..., Any], literal: Any) -> Function:
    return Function(lambda *tensors: body(*tensors, literal))


_define(
    "seed(Device device) -> Tensor",
    lambda device: torch.randint(*_SEEDS, (), device=device),
    lambda device: torch.empty((), dtype=torch.int64, device=device),
    torch.Tag.nondeterministic_seeded,
)
_define(
    "random_words(Tensor seed, SymInt[] shape) -> Tensor",
    lambda seed, shape: _function_for(random_words, tuple(shape))(seed),
    lambda seed, shape: seed.new_empty(shape),
)
_define(
    "kept(Tensor rows, Tensor columns, float probability) -> Tensor",
    lambda rows, columns, probability: _function_for(kept_elements, probability)(rows, columns),
    lambda rows, columns, _: rows.new_empty(torch.broadcast_shapes(rows.shape, columns.shape), dtype=torch.bool),
)


def _thinned(x: Any, kept: Any, scale: float) -> Any:
    return (x.to(get_computation_dtype(x.dtype)) * kept * scale).to(x.dtype)


def _dropout(x: Any, probability: float, is_training: bool | None) -> Any:
    if is_training is False or not x.is_floating_point() or not 0 < probability < 1 or nodes.depends_on_data(x):
        return NotImplemented
    shapes: Sequence[Any] = ([*x.shape[:-1], 1], x.shape[-1:]) if x.ndim else ([], [])
    kept = _ours.kept(*(_ours.random_words(_ours.seed(x.device), shape) for shape in shapes), probability)
    return _thinned(x, kept, 1 / (1 - probability)), kept


DROPOUT = {_aten.native_dropout.default: _dropout, _aten.native_dropout_backward.default: _thinned}


class Thinning(NamedTuple):
    source: fx.Node
    kept: fx.Node
    scale: float


def as_thinning(node: fx.Node) -> Thinning | None:
    """Its parts, if it is dropout or its gradient before that is rounded."""
    if node.target is not _aten.mul.Tensor or not isinstance(node.args[1], float):
        return None
    masked = node.args[0]
    if masked.target is not _aten.mul.Tensor or not isinstance(masked.args[1], fx.Node):
        return None
    kept = nodes.base_of(masked.args[1])
    return Thinning(masked.args[0], kept, node.args[1]) if kept.target is _ours.kept.default else None


def _size_of(node: fx.Node) -> int:
    return int(nodes.example(nodes.value_of(node).numel()))


def _choose_what_is_saved(words: fx.Node) -> None:
    is_shared = all(_size_of(mask) >= _LEAST_USES * _size_of(words) for mask in words.users)
    words.meta["recompute"] = CheckpointPolicy.MUST_SAVE if is_shared else CheckpointPolicy.MUST_RECOMPUTE
    for mask in words.users:
        mask.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE


def draw_seeds_together(graph: fx.Graph) -> None:
    """One draw from PyTorch's generator serves all on a device. Not even a checkpoint draws again."""
    by_device: dict[Any, list[fx.Node]] = {}
    for seed in graph.find_nodes(op="call_function", target=_ours.seed.default):
        by_device.setdefault(nodes.value_of(seed).device, []).append(seed)
    for device, seeds in by_device.items():
        value, first = nodes.value_of(seeds[0]), next(node for node in graph.nodes if node.op != "placeholder")
        shape, options = [_FIRST_SEED + len(seeds)], {"dtype": torch.int64, "device": device}
        drawn = nodes.insert_after(first.prev, _aten.randint.low, (*_SEEDS, shape), value.new_empty(shape), **options)
        drawn.meta |= {"recompute": CheckpointPolicy.MUST_SAVE, "is_seed": True}
        for position, seed in enumerate(seeds, _FIRST_SEED):
            own = nodes.insert_after(seed, _aten.select.int, (drawn, 0, position), nodes.value_of(drawn)[position])
            own.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
            seed.replace_all_uses_with(own)
            graph.erase_node(seed)
            for words in own.users:
                _choose_what_is_saved(words)
