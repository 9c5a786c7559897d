"""Attention and its variants, beside PyTorch's fused kernels."""

import math
from functools import cache, partial

import torch
from program import Array, Function
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from formulas import Formula, Maker

_SDPA_BACKENDS = {
    "flash": SDPBackend.FLASH_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}


def qkv(
    m: Maker, batch: int = 4, heads: int = 16, length: int = 4096, width: int = 128, dtype: Array = None
) -> tuple[Array, ...]:
    shape = m.pick((batch, heads, length, width), (1, 4, length // 2, width))
    return tuple(m.normal(*shape, dtype=dtype or m.half) for _ in "qkv")


def positions(q: Array, k: Array) -> tuple[Array, Array]:
    return torch.arange(q.shape[-2], device=q.device)[:, None], torch.arange(k.shape[-2], device=q.device)


def _scores(q: Array, k: Array) -> Array:
    return q @ k.mT / math.sqrt(q.shape[-1])


def _is_past(i: Array, j: Array) -> Array:
    return j <= i


def _flops(q: Array, k: Array, keep: Function | None = None) -> float:
    pairs = keep(*positions(q, k)).sum() if keep else q.shape[-2] * k.shape[-2]
    return 4.0 * int(pairs) * math.prod(q.shape[:-2]) * int(q.shape[-1])


def _sdpa(**options: bool) -> dict[str, Function]:
    def call(backend: SDPBackend, q: Array, k: Array, v: Array) -> Array:
        with sdpa_kernel(backend):
            return functional.scaled_dot_product_attention(q, k, v, **options)

    return {name: partial(call, backend) for name, backend in _SDPA_BACKENDS.items()}


def _flex(
    q: Array, keep: Function | None = None, change: Function | None = None, **options: bool
) -> dict[str, Function]:
    """FlexAttention, whose block mask is made once, and so is not timed."""
    compiled = torch.compile(flex_attention, dynamic=False)

    @cache
    def mask() -> Array:
        n = q.shape[-2]
        return keep and create_block_mask(lambda b, h, i, j: keep(i, j), None, None, n, n, device=q.device)

    return {"flex": lambda q, k, v, *_: compiled(q, k, v, score_mod=change, block_mask=mask(), **options)}


def full(m: Maker) -> Formula:
    q, k, v = qkv(m)
    return Formula(lambda q, k, v: _scores(q, k).softmax(-1) @ v, (q, k, v), _sdpa() | _flex(q), flops=_flops(q, k))


def _causal(q: Array, k: Array, v: Array) -> Formula:
    def formula(q: Array, k: Array, v: Array) -> Array:
        i, j = positions(q, k)
        return _scores(q, k).masked_fill(j > i, -math.inf).softmax(-1) @ v

    return Formula(formula, (q, k, v), _sdpa(is_causal=True) | _flex(q, _is_past), (0, 1, 2), _flops(q, k, _is_past))


def causal(m: Maker) -> Formula:
    return _causal(*qkv(m))


def causal_64(m: Maker) -> Formula:
    return _causal(*qkv(m, heads=32, width=64))


def causal_f32(m: Maker) -> Formula:
    return _causal(*qkv(m, batch=1, width=64, dtype=torch.float32))


def window(m: Maker) -> Formula:
    def formula(q: Array, k: Array, v: Array) -> Array:
        i, j = positions(q, k)
        return _scores(q, k).masked_fill((j > i) | (i - j >= 512), -math.inf).softmax(-1) @ v

    def keep(i: Array, j: Array) -> Array:
        return (j <= i) & (i - j < 512)

    q, k, v = qkv(m, batch=1, length=8192)
    return Formula(formula, (q, k, v), _flex(q, keep), (0, 1, 2), _flops(q, k, keep))


def softcap(m: Maker) -> Formula:
    def formula(q: Array, k: Array, v: Array) -> Array:
        i, j = positions(q, k)
        return (50 * (_scores(q, k) / 50).tanh()).masked_fill(j > i, -math.inf).softmax(-1) @ v

    q, k, v = qkv(m)
    flex = _flex(q, _is_past, lambda s, b, h, i, j: 50 * (s / 50).tanh())
    return Formula(formula, (q, k, v), flex, flops=_flops(q, k, _is_past))


def documents(m: Maker) -> Formula:
    def formula(q: Array, k: Array, v: Array, doc: Array) -> Array:
        i, j = positions(q, k)
        return _scores(q, k).masked_fill((j > i) | (doc[:, None] != doc), -math.inf).softmax(-1) @ v

    def keep(i: Array, j: Array) -> Array:
        return (j <= i) & (doc[i] == doc[j])

    q, k, v = qkv(m, batch=1, length=8192)
    doc = (torch.rand(q.shape[-2], device=m.device) < 1 / 700).cumsum(0)
    return Formula(formula, (q, k, v, doc), _flex(q, keep), (0, 1, 2), _flops(q, k, keep))


def decode(m: Maker) -> Formula:
    def formula(q: Array, k: Array, v: Array) -> Array:
        k, v = k.repeat_interleave(4, 1), v.repeat_interleave(4, 1)
        return _scores(q, k).softmax(-1) @ v

    batch, length = m.pick((8, 16384), (1, 4096))
    q, k, v = (m.normal(batch, heads, n, 128, dtype=m.half) for heads, n in ((32, 1), (8, length), (8, length)))
    return Formula(formula, (q, k, v), _sdpa(enable_gqa=True) | _flex(q, enable_gqa=True))


def pair_bias(m: Maker) -> Formula:
    """AlphaFold's triangle attention: one learned bias for all rows."""
    n = m.pick(384, 128)
    q, k, v = (m.normal(n, 4, n, 32, dtype=m.half) for _ in "qkv")
    return Formula(
        lambda q, k, v, bias: (_scores(q, k) + bias).softmax(-1) @ v,
        (q, k, v, m.normal(1, 4, n, n, dtype=m.half)),
        {"sdpa": functional.scaled_dot_product_attention},
        (0, 1, 2, 3),
        _flops(q, k),
    )


def sigmoid(m: Maker) -> Formula:
    q, k, v = qkv(m)
    return Formula(lambda q, k, v: (_scores(q, k) - 8).sigmoid().tril() @ v, (q, k, v), flops=_flops(q, k, _is_past))


def column_sums(m: Maker) -> Formula:
    """The result, and how much weight each key got, by which a cache evicts."""

    def formula(q: Array, k: Array, v: Array) -> Array:
        i, j = positions(q, k)
        p = _scores(q, k).masked_fill(j > i, -math.inf).softmax(-1)
        return torch.cat((p @ v, p.sum(-2)[..., None]), -1)

    q, k, v = qkv(m)
    return Formula(formula, (q, k, v), flops=_flops(q, k, _is_past))


def tangent(m: Maker) -> Formula:
    """Attention and its forward derivative, which consistency models train on."""

    def formula(q: Array, k: Array, v: Array, dq: Array, dk: Array, dv: Array) -> Array:
        p, ds = _scores(q, k).softmax(-1), _scores(dq, k) + _scores(q, dk)
        dp = p * (ds - (p * ds).sum(-1, keepdim=True))
        return torch.stack((p @ v, dp @ v + p @ dv))

    inputs = qkv(m, width=64) + qkv(m, width=64)
    return Formula(formula, inputs, flops=3 * _flops(*inputs[:2]))
