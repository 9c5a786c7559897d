"""Formulas with a large intermediate that need never be stored."""

import math

import torch
from program import Array
from torch.nn import functional

from formulas import Formula, Maker, specialists
from formulas.attention import positions, qkv


def cross_entropy(m: Maker) -> Formula:
    n, width, words = m.pick((8192, 2048, 128256), (1024, 256, 32000))
    hidden, weights = m.normal(n, width, dtype=m.half), m.normal(words, width, dtype=m.half, scale=0.02)
    return Formula(
        lambda h, w, y: functional.cross_entropy((h @ w.T).float(), y),
        (hidden, weights, torch.randint(words, (n,), device=m.device)),
        {"cce": specialists.cut_cross_entropy, "liger": specialists.liger_cross_entropy},
        (0, 1),
        2 * n * width * words,
    )


def contrastive(m: Maker) -> Formula:
    def formula(a: Array, b: Array) -> Array:
        s = (a @ b.T).float() * 10
        return (s.logsumexp(0) + s.logsumexp(1) - 2 * s.diagonal()).mean()

    n, width = m.pick(32768, 4096), 256
    inputs = tuple(functional.normalize(m.normal(n, width)).to(m.half) for _ in "ab")
    return Formula(formula, inputs, trained=(0, 1), flops=2 * n * n * width)


def kernel_matvec(m: Maker) -> Formula:
    n = m.pick(32768, 8192)
    return Formula(
        lambda x, y, v: (-(x[:, None] - y).square().sum(-1)).exp() @ v,
        (m.normal(n, 3), m.normal(n, 3), m.normal(n, 8)),
        {"keops": specialists.keops_gaussian},
    )


def nearest(m: Maker) -> Formula:
    n, centres, width = m.pick((1 << 19, 4096, 64), (1 << 15, 1024, 64))
    inputs = (m.normal(n, width, dtype=m.half), m.normal(centres, width, dtype=m.half))
    return Formula(lambda x, c: ((c * c).sum(-1) - 2 * x @ c.T).amin(-1), inputs, flops=2 * n * centres * width)


def swiglu(m: Maker) -> Formula:
    n, width, wide = m.pick((16384, 1024, 4096), (1024, 512, 2048))
    inputs = (m.normal(n, width, dtype=m.half), *(m.normal(wide, width, dtype=m.half, scale=0.03) for _ in "gu"))
    return Formula(lambda x, gate, up: functional.silu(x @ gate.T) * (x @ up.T), inputs, flops=4 * n * width * wide)


def linear_attention(m: Maker) -> Formula:
    return Formula(
        lambda q, k, v: (q @ k.mT).tril() @ v / 1024,
        qkv(m, batch=1, length=8192),
        {"fla": specialists.fla_linear},
        (0, 1, 2),
    )


def decayed_attention(m: Maker) -> Formula:
    """Mamba-2 and gated linear attention, in their quadratic form."""

    def formula(q: Array, k: Array, v: Array, a: Array) -> Array:
        i, j = positions(q, k)
        s = a.cumsum(-1)
        decay = (s[..., :, None] - s[..., None, :]).masked_fill(j > i, -math.inf).exp()
        return (decay.to(q.dtype) * (q @ k.mT)) @ v

    q, k, v = qkv(m, batch=1, length=8192)
    return Formula(
        formula,
        (q, k, v, -0.1 * torch.rand(q.shape[:-1], device=m.device)),
        {"fla": specialists.fla_decayed, "fla.gla": specialists.fla_gated},
        (0, 1, 2, 3),
    )
