"""The layers, losses and optimizer steps that lie between a network's products."""

import math

import torch
from program import Array
from torch.nn import functional

from formulas import Formula, Maker


def _tokens(m: Maker, width: int) -> Array:
    """Activations with one row for each token."""
    return m.normal(m.choose(small=96, cpu=(1 << 21) // width, gpu=(1 << 25) // width), width, dtype=m.half)


def _images(m: Maker) -> Array:
    return m.normal(*m.choose(small=(4, 32, 14, 14), cpu=(8, 64, 56, 56), gpu=(64, 192, 56, 56)), dtype=m.half)


def _heads(m: Maker, width: int) -> Array:
    """Batch, position, head and channel."""
    return m.normal(*m.choose(small=(1, 77, 8), cpu=(2, 1024, 12), gpu=(8, 2048, 24)), width, dtype=m.half)


def _weights(m: Maker, count: int) -> tuple[Array, ...]:
    shape = m.choose(small=(384, 130), cpu=(2048, 768), gpu=(11008, 2048))
    return tuple(m.normal(*shape) for _ in range(count))


def rms_norm(m: Maker) -> Formula:
    def formula(x: Array, weight: Array) -> Array:
        wide = x.float()
        return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)

    return Formula(formula, (_tokens(m, 4096), m.normal(4096, dtype=m.half)), trained=(0, 1))


def add_norm(m: Maker) -> Formula:
    """A residual stream in f32, which goes on beside its normalised copy."""

    def formula(stream: Array, x: Array, bias: Array, scale: Array, shift: Array) -> tuple[Array, Array]:
        stream = stream + (x + bias.to(x.dtype))
        return stream, functional.layer_norm(stream, scale.shape, scale, shift).to(x.dtype)

    inputs = (_tokens(m, 768).float(), _tokens(m, 768), m.normal(768), m.normal(768), m.normal(768))
    return Formula(formula, inputs, trained=(0, 1, 2, 3, 4))


def modulated_norm(m: Maker) -> Formula:
    def formula(x: Array, scale: Array, shift: Array) -> Array:
        return functional.layer_norm(x, x.shape[-1:]) * (1 + scale[:, None]) + shift[:, None]

    x = _tokens(m, 1152)
    x = x[: len(x) // 4 * 4].view(4, -1, 1152)
    return Formula(formula, (x, *(m.normal(4, 1152, dtype=m.half) for _ in range(2))), trained=(0, 1, 2))


def head_norm(m: Maker) -> Formula:
    inputs = (_heads(m, 64), m.normal(64, dtype=m.half))
    return Formula(lambda x, w: functional.rms_norm(x, w.shape, w, 1e-6).transpose(1, 2), inputs, trained=(0, 1))


def _channel_inputs(m: Maker) -> tuple[Array, ...]:
    x = _images(m)
    return x, m.normal(x.shape[1], dtype=m.half), m.normal(x.shape[1], dtype=m.half)


def group_norm(m: Maker) -> Formula:
    inputs = _channel_inputs(m)
    return Formula(lambda x, w, b: functional.silu(functional.group_norm(x, 32, w, b)), inputs, trained=(0, 1, 2))


def _batch_norm(x: Array, scale: Array, shift: Array) -> Array:
    return functional.hardswish(functional.batch_norm(x, None, None, scale, shift, training=True))


def batch_norm(m: Maker) -> Formula:
    return Formula(_batch_norm, _channel_inputs(m), trained=(0, 1, 2))


def batch_norm_last(m: Maker) -> Formula:
    x, *rest = _channel_inputs(m)
    return Formula(_batch_norm, (x.contiguous(memory_format=torch.channels_last), *rest), trained=(0, 1, 2))


def norm_pool(m: Maker) -> Formula:
    """What follows a convolution whose channels are last."""

    def formula(x: Array, scale: Array, shift: Array) -> Array:
        return functional.max_pool2d(functional.batch_norm(x, None, None, scale, shift, training=True).relu(), 2)

    x = m.normal(*m.choose(small=(4, 32, 14, 14), cpu=(8, 64, 56, 56), gpu=(64, 128, 128, 128)), dtype=m.half)
    inputs = (x.contiguous(memory_format=torch.channels_last), m.normal(x.shape[1]), m.normal(x.shape[1]))
    return Formula(formula, inputs, trained=(0, 1, 2))


def channel_norm(m: Maker) -> Formula:
    def formula(x: Array, scale: Array, shift: Array) -> Array:
        centred = x - x.mean(1, keepdim=True)
        normal = centred / torch.sqrt(centred.pow(2).mean(1, keepdim=True) + 1e-6)
        return scale[:, None, None] * normal + shift[:, None, None]

    return Formula(formula, _channel_inputs(m), trained=(0, 1, 2))


def _angles(m: Maker, x: Array, width: int) -> tuple[Array, Array]:
    angles = m.normal(x.shape[1], 1, width)
    return angles.cos().to(x.dtype), angles.sin().to(x.dtype)


def rotary(m: Maker) -> Formula:
    def formula(x: Array, cos: Array, sin: Array) -> Array:
        first, second = x.chunk(2, -1)
        return (x * cos + torch.cat((-second, first), -1) * sin).transpose(1, 2).contiguous()

    x = _heads(m, 128)
    return Formula(formula, (x, *_angles(m, x, 128)), trained=(0,))


def rotary_pairs(m: Maker) -> Formula:
    def formula(x: Array, cos: Array, sin: Array) -> Array:
        even, odd = x[..., ::2], x[..., 1::2]
        return torch.stack((even * cos - odd * sin, odd * cos + even * sin), -1).flatten(-2)

    x = _heads(m, 128)
    return Formula(formula, (x, *_angles(m, x, 64)), trained=(0,))


def gated_halves(m: Maker) -> Formula:
    def formula(x: Array) -> Array:
        gate, value = x.chunk(2, -1)
        return functional.silu(gate) * value

    return Formula(formula, (_tokens(m, 5504),), trained=(0,))


def gated_gelu(m: Maker) -> Formula:
    inputs = (_tokens(m, 3072), _tokens(m, 3072))
    return Formula(lambda gate, x: functional.gelu(gate, approximate="tanh") * x, inputs, trained=(0, 1))


def bias_gelu(m: Maker) -> Formula:
    inputs = (_tokens(m, 3072), m.normal(3072, dtype=m.half))
    return Formula(lambda x, bias: functional.gelu(x + bias), inputs, trained=(0, 1))


def mixed_linear(m: Maker) -> Formula:
    """Weights in f32 that are multiplied in 16 bits, as under autocast."""
    x = m.normal(m.choose(small=96, cpu=512, gpu=8192), 768, dtype=m.half)
    inputs = (x, m.normal(2304, 768, scale=0.03), m.normal(2304))
    return Formula(lambda x, w, b: functional.linear(x, w.to(x.dtype), b.to(x.dtype)), inputs, trained=(0, 1, 2))


def lstm_cell(m: Maker) -> Formula:
    def formula(gates: Array, cell: Array) -> tuple[Array, Array]:
        admit, keep, value, emit = gates.chunk(4, -1)
        cell = keep.sigmoid() * cell + admit.sigmoid() * value.tanh()
        return emit.sigmoid() * cell.tanh(), cell

    gates = _tokens(m, 2048)
    return Formula(formula, (gates, m.normal(len(gates), 512, dtype=m.half)), trained=(0, 1))


def masked_softmax(m: Maker) -> Formula:
    batch, heads, n = m.choose(small=(2, 4, 50), cpu=(4, 12, 197), gpu=(96, 12, 197))
    hidden = m.normal(batch, 1, 1, n) > 1
    inputs = (m.normal(batch, heads, n, n, dtype=m.half), hidden)
    return Formula(lambda x, hidden: (x / 8).masked_fill(hidden, -math.inf).softmax(-1), inputs, trained=(0,))


def router(m: Maker) -> Formula:
    """The probabilities of 8 experts, and the loss that balances them."""

    def formula(logits: Array) -> tuple[Array, Array]:
        shares = logits.softmax(-1)
        return shares, shares.mean(0).square().sum() + logits.logsumexp(-1).square().mean()

    return Formula(formula, (m.normal(m.choose(small=500, cpu=100_000, gpu=2_000_000), 8),), trained=(0,))


def distillation(m: Maker) -> Formula:
    def formula(student: Array, teacher: Array) -> Array:
        own, wanted = ((each.float() / 2).log_softmax(-1) for each in (student, teacher))
        return functional.kl_div(own, wanted, reduction="batchmean", log_target=True)

    shape = m.choose(small=(16, 1000), cpu=(64, 32000), gpu=(2048, 32000))
    return Formula(formula, tuple(m.normal(*shape, dtype=m.half) for _ in range(2)), trained=(0,))


def focal_loss(m: Maker) -> Formula:
    def formula(logits: Array, labels: Array) -> Array:
        p = logits.sigmoid()
        entropy = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")
        return (entropy * (1 - p * labels - (1 - p) * (1 - labels)) ** 2).mean()

    n = m.choose(small=300, cpu=20_000, gpu=300_000)
    return Formula(formula, (m.normal(n, 91), (m.normal(n, 91) > 1).float()), trained=(0,))


def dice_loss(m: Maker) -> Formula:
    def formula(logits: Array, labels: Array) -> Array:
        p = logits.softmax(1)
        return 1 - (2 * (p * labels).sum((0, 2, 3)) / (p + labels).sum((0, 2, 3))).mean()

    shape = m.choose(small=(2, 5, 48, 48), cpu=(4, 21, 128, 128), gpu=(16, 21, 256, 256))
    return Formula(formula, (m.normal(*shape), (m.normal(*shape) > 1).float()), trained=(0,))


def cosine(m: Maker) -> Formula:
    inputs = (_tokens(m, 384), _tokens(m, 384))
    return Formula(lambda a, b: functional.cosine_similarity(a, b, -1), inputs, trained=(0, 1))


def masked_mean(m: Maker) -> Formula:
    def formula(x: Array, mask: Array) -> Array:
        return functional.normalize((x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True), dim=-1)

    batch, length = m.choose(small=(4, 40), cpu=(16, 200), gpu=(128, 400))
    mask = (m.normal(batch, length) > -1).to(m.half)
    return Formula(formula, (m.normal(batch, length, 768, dtype=m.half), mask), trained=(0,))


def squeeze_excite(m: Maker) -> Formula:
    def formula(x: Array, down: Array, up: Array) -> Array:
        return x * (functional.silu(x.mean((2, 3)) @ down) @ up).sigmoid()[..., None, None]

    x = _images(m)
    inputs = (x, m.normal(x.shape[1], 8, dtype=m.half), m.normal(8, x.shape[1], dtype=m.half))
    return Formula(formula, inputs, trained=(0, 1, 2))


def adamw(m: Maker) -> Formula:
    def formula(weight: Array, gradient: Array, first: Array, second: Array) -> tuple[Array, ...]:
        first, second = first.lerp(gradient, 0.1), 0.999 * second + 0.001 * gradient * gradient
        return weight * 0.9999 - 1e-3 * first / (second.sqrt() / 0.3 + 1e-8), first, second

    *rest, second = _weights(m, 4)
    return Formula(formula, (*rest, second.abs()))


def lamb(m: Maker) -> Formula:
    def formula(weight: Array, gradient: Array, momentum: Array) -> tuple[Array, ...]:
        momentum = 0.9 * momentum + gradient / gradient.norm().clamp(min=1)
        step = momentum + 0.01 * weight
        return weight - 1e-2 * weight.norm() / step.norm() * step, momentum

    return Formula(formula, _weights(m, 3))


def adafactor(m: Maker) -> Formula:
    def formula(weight: Array, gradient: Array, rows: Array, columns: Array) -> tuple[Array, ...]:
        squares = gradient * gradient + 1e-30
        rows, columns = rows.lerp(squares.mean(1), 0.2), columns.lerp(squares.mean(0), 0.2)
        step = gradient * (rows / rows.mean()).rsqrt()[:, None] * columns.rsqrt()
        return weight - 1e-2 * step / step.square().mean().sqrt().clamp(min=1), rows, columns

    weight, gradient = _weights(m, 2)
    return Formula(formula, (weight, gradient, *(m.normal(n).abs() for n in weight.shape)))


def quantize(m: Maker) -> Formula:
    def formula(x: Array) -> tuple[Array, Array]:
        groups = x.float().unflatten(-1, (-1, 128))
        scales = groups.abs().amax(-1, keepdim=True) / 127
        return (groups / scales).round().to(torch.int8).flatten(-2), scales

    return Formula(formula, (_tokens(m, 4096),))


def dequantize(m: Maker) -> Formula:
    """Two weights of four bits in each byte."""

    def formula(packed: Array, scales: Array) -> Array:
        weights = torch.stack((packed & 15, packed >> 4), -1).flatten(-2).to(scales.dtype) - 8
        return (weights.unflatten(-1, (-1, 64)) * scales[..., None]).flatten(-2)

    packed = (_tokens(m, 2048).abs() * 40).to(torch.uint8)
    return Formula(formula, (packed, m.normal(len(packed), 64, dtype=m.half)))


def shifted_windows(m: Maker) -> Formula:
    def formula(x: Array) -> Array:
        batch, side, _, width = x.shape
        windows = x.roll((-3, -3), (1, 2)).view(batch, side // 7, 7, side // 7, 7, width)
        return windows.transpose(2, 3).reshape(-1, 49, width)

    return Formula(formula, (_images(m).permute(0, 2, 3, 1).contiguous(),), trained=(0,))


def pixel_shuffle(m: Maker) -> Formula:
    return Formula(lambda x: functional.leaky_relu(functional.pixel_shuffle(x, 2), 0.2), (_images(m),), trained=(0,))


def split_heads(m: Maker) -> Formula:
    def formula(x: Array, bias: Array) -> tuple[Array, ...]:
        parts = (x + bias).unflatten(-1, (3, 64)).permute(3, 0, 2, 1, 4)
        return tuple(part.contiguous() for part in parts)

    x = _heads(m, 192)
    return Formula(formula, (x, m.normal(*x.shape[2:], dtype=m.half)), trained=(0, 1))


def token_shift(m: Maker) -> Formula:
    """A causal filter of four taps for each channel."""

    def formula(x: Array, taps: Array) -> Array:
        padded = functional.pad(x, (0, 0, 3, 0))
        return functional.silu(sum(padded[n : n + len(x)] * taps[n] for n in range(4)))

    return Formula(formula, (_tokens(m, 1536), m.normal(4, 1536, dtype=m.half)), trained=(0, 1))
