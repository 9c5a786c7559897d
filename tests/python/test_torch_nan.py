"""A mask that is multiplied or added spares a product its hidden elements, and hides no NaN that is stored."""

import logging
import math

import pytest
from compiled import assert_matches_eager, compiled, normal, on_each_device, seeded, torch  # noqa: F401

F = torch.nn.functional


def times(x):
    return x * torch.ones(x.shape[-2:], device=x.device).tril()


def plus(x):
    return x + torch.full(x.shape[-2:], -math.inf, dtype=x.dtype, device=x.device).triu(1)


# Each is of a matrix with something bad above its diagonal, and of a sound one.
STORED = {
    "times": lambda x, q: times(x),
    "sum": lambda x, q: times(x).sum(1),
    "plus": lambda x, q: plus(x),
    "softmax": lambda x, q: plus(x).softmax(-1) @ q,
    "bias": lambda x, q: (times(q @ q.T + x), plus(q @ q.T / 2 + x).softmax(-1) @ q),
    "product": lambda x, q: times(x) @ q,
    "factor": lambda x, q: times((q @ q.T) * x),
    "logarithm": lambda x, q: times((q @ q.T * 0.01 + 1).log() + x),
    "padding": lambda x, q: F.pad(q[:, :2], (0, 4)) * x,
}


@on_each_device
@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.parametrize("name", STORED)
def test_what_is_stored_comes_through(name, bad, device):
    x = normal(6, 6, device=device)
    x[1, 4] = bad
    assert_matches_eager(STORED[name], x, normal(6, 6, device=device))


@on_each_device
def test_a_gradient_keeps_its_nan(device):
    x, weights = normal(3, 3, device=device, grad=True), torch.full((3, 3), math.nan, device=device)
    assert torch.autograd.grad(compiled(times)(x), x, weights)[0].isnan().all()


@on_each_device
def test_a_complex_mask_keeps_the_imaginary_part(device):
    z = normal(3, 3, device=device, dtype=torch.complex64)
    assert_matches_eager(lambda z: (plus(z).exp(), plus(z @ z).exp()), z)


def test_strict_computes_what_is_hidden():
    function = lambda x: (times(x @ x), plus(x @ x))  # noqa: E731
    assert_matches_eager(function, torch.full((3, 3), math.nan), through=compiled(function, options={"strict": True}))


N = 1024
# With the most work that each pass may do, in products.
SKIPPING = {
    "times": (lambda q, k, bias: times(q @ k.T), [0.65, 1.3]),
    "decay": (
        lambda q, k, bias: (q @ k.T) * (torch.arange(N)[:, None] - torch.arange(N)).div(-N).exp().tril(),
        [0.65, 1.3],
    ),
    "function": (lambda q, k, bias: times((q @ k.T / N).tanh()), [0.65, 2]),
    "linear attention": (lambda q, k, bias: times(q[:, :16] @ k[:, :16].T * 0.25) @ k[:, -16:], [0.006, 0.02]),
    "attention": (lambda q, k, bias: plus(q @ k.T / 32).softmax(-1) @ k, [1.3]),
    "temperature": (lambda q, k, bias: plus(q @ k.T * bias[0, 0].abs() / 32).softmax(-1) @ k, [1.3]),
    "bias": (lambda q, k, bias: plus(q @ k.T / 32 + bias).softmax(-1) @ k, [1.3]),
}


@pytest.mark.parametrize("name", SKIPPING)
def test_hidden_elements_are_not_computed(name):
    function, shares = SKIPPING[name]
    inputs = *(normal(N, N, grad=len(shares) > 1) for _ in range(2)), normal(N, N)
    report = assert_matches_eager(function, *inputs, level=logging.DEBUG, tolerance=2e-3)
    assert not report.left
    for flops, share in zip(report.flops, shares, strict=True):
        assert flops < share * 2 * N**3
