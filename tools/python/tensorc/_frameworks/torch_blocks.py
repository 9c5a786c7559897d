"""A call with block-sparse inputs or results as a node of autograd. Their gradients have their patterns."""

from collections.abc import Sequence
from typing import Any

import torch

from tensorc._blocks import BlockSparse, arrays_of, wrap
from tensorc._flat import Backward, Flat, Split, type_of
from tensorc._traced import is_inexact


def _tensors_of(argument: Any) -> list[Any]:
    return [each for each in arrays_of(argument) if isinstance(each, torch.Tensor)]


def _empty_like(argument: Any) -> Any:
    if isinstance(argument, BlockSparse):
        return argument.with_values(_tensors_of(argument)[0].new_empty(argument._value_count()))
    return argument.new_empty(argument.shape)


def _in_parts_like(argument: Any, gradient: Any) -> list[Any]:
    if not isinstance(argument, BlockSparse) or argument._values is not None:
        return _tensors_of(gradient)
    return [gradient.blocks[at] for at, block in argument.blocks.items() if isinstance(block, torch.Tensor)]


class TensorcCallOnBlocks(torch.autograd.Function):  # type: ignore[misc]
    """A block-sparse result passes through autograd as its values."""

    @staticmethod
    def forward(ctx: Any, function: Flat, inputs: Sequence[Any], results: list[Any], *tensors: Any) -> tuple[Any, ...]:
        results += function(*inputs)
        ctx.function, ctx.inputs = function, inputs
        ctx.patterns = [each._blocks if isinstance(each, BlockSparse) else None for each in results]
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors)
        return tuple(arrays_of(each)[0].detach() for each in results)

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        _ = ctx.saved_tensors  # It raises if one has been changed.
        inputs = ctx.inputs
        needed = tuple(n for n, each in enumerate(inputs) if any(part.requires_grad for part in _tensors_of(each)))
        given = {
            n: each if pattern is None else wrap(pattern.with_values(values := each.contiguous()), values)
            for n, (each, pattern) in enumerate(zip(cotangents, ctx.patterns, strict=True))
            if each is not None and is_inexact(type_of(each).dtype)
        }
        backward = Backward.derive(ctx.function, Split(len(inputs), needed, tuple(given)), tuple(given), needed, False)
        found = backward(*inputs, *given.values(), out=[_empty_like(inputs[n]) for n in needed])
        gradients = dict(zip(needed, found, strict=True))
        parts = (
            _in_parts_like(each, gradients[n]) if n in needed else [None] * len(_tensors_of(each))
            for n, each in enumerate(inputs)
        )
        return None, None, None, *(part for each in parts for part in each)


def record(function: Flat, inputs: Sequence[Any]) -> tuple[Any, ...]:
    results: list[Any] = []
    values = TensorcCallOnBlocks.apply(
        function, inputs, results, *(part for each in inputs for part in _tensors_of(each))
    )
    return tuple(
        each.with_values(part) if isinstance(each, BlockSparse) else part
        for each, part in zip(results, values, strict=True)
    )
