"""Random bits as a function of seeds and a place.

Each row and each column has a word from SplitMix64. An element mixes the two in six operations, which is few enough for
the inner loop of attention.
"""

import math
from collections.abc import Sequence

from tensorc._dtype import DType
from tensorc._expr import Expr
from tensorc.torch._lowerings.base import Lowering, ops, untyped

_GOLDEN_GAMMA = 0x9E3779B97F4A7C15
_SPLITMIX64 = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)
_FIRST_OF_MURMUR3 = ((16, 0x85EBCA6B),)


def _mixed(x: Expr, rounds: Sequence[tuple[int, int]]) -> Expr:
    """Each round is a shift and a factor. No two words give the same."""
    for shift, factor in rounds:
        x = (x ^ (x >> shift)) * factor
    return x


def random_words(seed: Expr, shape: Sequence[int]) -> Expr:
    """Each has 64 bits, and is odd."""
    counts = ops.astype(ops.reshape(ops.arange(math.prod(shape)), shape) + 1, DType.u64)
    return ops.astype(_mixed(ops.astype(seed, DType.u64) + counts * _GOLDEN_GAMMA, _SPLITMIX64) | 1, DType.i64)


def _upper_half(words: Expr) -> Expr:
    return ops.astype(ops.astype(words, DType.u64) >> 32, DType.u32)


def kept_elements(rows: Expr, columns: Expr, probability: float) -> Expr:
    """Each is false with that probability."""
    bits = _mixed((_upper_half(columns) + _upper_half(rows)) * ops.astype(rows, DType.u32), _FIRST_OF_MURMUR3)
    return bits >= min(round(probability * 2**32), 2**32 - 1)


TABLE: dict[str, Lowering] = {"tensorc.random_words": untyped(random_words), "tensorc.kept": untyped(kept_elements)}
