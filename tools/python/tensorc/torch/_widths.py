"""Finds the 16-bit values of a region that can stay in f32.

PyTorch multiplies a 16-bit tensor by a number in f32, and rounds the result. If a softmax then widens that again, the
rounding only loses accuracy, and takes a sixth of the time of fused attention.
"""

from collections.abc import Sequence

import torch
from torch import fx

from tensorc.torch import _nodes as nodes

_SMOOTH = ("add", "sub", "mul", "div.Tensor", "div.Scalar", "neg", "tanh", "where.self", "masked_fill.Scalar")


def _widens(node: fx.Node) -> bool:
    family = nodes.family_of(node)
    return family in nodes.SOFTMAXES or (family == "_to_copy" and nodes.tensors_of(node)[0].dtype == torch.float32)


def kept_wide(body: Sequence[fx.Node], outputs: Sequence[fx.Node]) -> set[fx.Node]:
    """The results of smooth ops that go, through other such ops, only into ops that widen them."""
    widening = set(filter(_widens, body))
    wide: set[fx.Node] = set()
    for node in reversed(body):
        is_smooth = nodes.name_of(node) in _SMOOTH or nodes.family_of(node) in _SMOOTH
        must_round = node in outputs or "is_rounded" in node.meta
        is_widened = all(user in wide or user in widening for user in node.users)
        if is_smooth and nodes.has_16_bit_floats(node) and is_widened and not must_round:
            wide.add(node)
    return wide
