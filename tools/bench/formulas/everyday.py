"""Formulas with no structure to find, where nothing may be lost against Inductor."""

import torch
from program import Array
from torch.nn import functional

from formulas import Formula, Maker


def _halves(m: Maker, *shapes: tuple[int, ...]) -> tuple[Array, ...]:
    return tuple(m.normal(*shape, dtype=m.half) for shape in shapes)


def layer_norm(m: Maker) -> Formula:
    n, width = m.pick((32768, 1600), (2048, 1600))
    inputs = _halves(m, (n, width), (width,), (width,))
    return Formula(lambda x, w, b: functional.layer_norm(x, w.shape, w, b), inputs, trained=(0, 1, 2))


def log_softmax(m: Maker) -> Formula:
    return Formula(lambda x: x.log_softmax(-1), _halves(m, m.pick((4096, 50257), (128, 50257))), trained=(0,))


def mlp(m: Maker) -> Formula:
    batch, length, width, wide = m.pick((8, 1024, 1024, 4096), (2, 256, 512, 2048))
    return Formula(
        lambda x, up, bias, down: x + functional.gelu(functional.linear(x, up / 32, bias)) @ down / 64,
        _halves(m, (batch, length, width), (wide, width), (wide,), (wide, width)),
        trained=(0, 1, 2, 3),
        flops=4 * batch * length * width * wide,
    )


def one_token(m: Maker) -> Formula:
    width, wide = m.pick((4096, 14336), (2048, 8192))
    inputs = _halves(m, (1, width), (wide, width), (width, wide))
    return Formula(lambda x, up, down: functional.silu(x @ up.T / 64) @ down.T, inputs)


def laplace(m: Maker) -> Formula:
    def formula(u: Array) -> Array:
        total = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
        return total + u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:] - 6 * u[1:-1, 1:-1, 1:-1]

    n = m.pick(512, 192)
    return Formula(formula, (m.normal(n, n, n),))


def moments(m: Maker) -> Formula:
    return Formula(lambda x: torch.stack(torch.var_mean(x, 0)), (m.normal(m.pick(4_000_000, 300_000), 37),))


def three_factors(m: Maker) -> Formula:
    n = m.pick(200_000, 20_000)
    inputs = (m.normal(n, 16), m.normal(n, 9), m.normal(16, 9, 16))
    return Formula(lambda x, y, w: torch.einsum("zi,zj,ijk->zk", x, y, w), inputs, trained=(0, 1, 2))


def small_chain(m: Maker) -> Formula:
    n = m.pick(384, 96)
    return Formula(lambda a, b: (a.tril() @ b).relu() @ b.T, (m.normal(n, n), m.normal(n, n)))
