"""Dropout in the backend: its masks are random, follow PyTorch's seed, and are the same in both passes."""

import itertools
import math

import pytest
import tensorc
from compiled import assert_matches_eager, compiled, normal, on_each_device, reporting, seeded, torch  # noqa: F401
from torch.utils.checkpoint import checkpoint

F = torch.nn.functional


def assert_is_share(flags, share):
    """To within five standard deviations."""
    assert abs(flags.double().mean().item() - share) < 5 * math.sqrt(share * (1 - share) / flags.numel())


@on_each_device
@pytest.mark.parametrize("shape", [(4, 256, 512), (1 << 19,), (1 << 17, 4)])
@pytest.mark.parametrize("probability", [0.1, 0.5])
def test_elements_are_dropped_independently(shape, probability, device):
    function = compiled(lambda x: (F.dropout(x, probability), F.dropout(x, probability)))
    results = [each for _ in range(2) for each in function(torch.ones(shape, device=device))]
    torch.testing.assert_close(results[0].unique().tolist(), [0.0, 1 / (1 - probability)], rtol=1e-6, atol=0)
    masks = [each == 0 for each in results]
    for first, second in itertools.combinations(masks, 2):
        assert_is_share(first & second, probability**2)
    mask = masks[0].reshape(-1, shape[-1] if len(shape) > 1 else 512)
    assert_is_share(mask, probability)
    assert_is_share(mask[::2] & mask[1::2], probability**2)
    assert_is_share(mask[:, ::2] & mask[:, 1::2], probability**2)
    corners = mask[::2, ::2] ^ mask[::2, 1::2] ^ mask[1::2, ::2] ^ mask[1::2, 1::2]
    assert_is_share(corners, (1 - (1 - 2 * probability) ** 4) / 2)


def test_no_two_rows_or_columns_are_related():
    signs = compiled(lambda x: F.dropout(x, 0.5) - 1)(torch.ones(1024, 1024))
    for products in (signs @ signs.T, signs.T @ signs):
        assert products.fill_diagonal_(0).abs().max() < 6 * math.sqrt(1024)


@on_each_device
def test_masks_follow_the_seed(device):
    function, x = compiled(lambda x: F.dropout(x, 0.5)), normal(50, 50, device=device)
    results = []
    for seed in (1, 2, 1):
        torch.manual_seed(seed)
        results.append(function(x))
    assert torch.equal(results[0], results[2])
    assert not torch.equal(results[0], results[1])


def two_layers(x):
    return F.dropout(F.dropout(x, 0.3) * 3, 0.2)


WAYS = {
    "plain": lambda: compiled(two_layers),
    "any size": lambda: compiled(two_layers, dynamic=True),
    "a checkpoint inside": lambda: compiled(lambda x: checkpoint(two_layers, x, use_reentrant=False)),
    "a checkpoint around": lambda: lambda x: checkpoint(compiled(two_layers), x, use_reentrant=True),
    "graphs": lambda: compiled(two_layers, mode="reduce-overhead"),
}


@on_each_device
@pytest.mark.parametrize("way", WAYS)
def test_both_passes_drop_the_same(way, device):
    function, seen = WAYS[way](), []
    with reporting() as report:
        for _ in range(4):
            x = torch.ones(30, 70, device=device, requires_grad=True)
            y = function(x)
            seen.append(y.detach().clone())
            y.sum().backward()
            torch.testing.assert_close(x.grad, seen[-1])
    assert not any(torch.equal(*pair) for pair in itertools.combinations(seen, 2))
    assert not report.left
    assert set(report.regions) == {1}


def test_attention_saves_no_matrix():
    def attention(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, dropout_p=0.25, is_causal=True)

    length, sizes = 512, []
    q, k, v = (normal(1, 2, length, 16, grad=True) for _ in range(3))
    with torch.autograd.graph.saved_tensors_hooks(lambda each: sizes.append(each.numel()) or each, lambda each: each):
        y = compiled(attention)(q, k, v)
    assert max(sizes) < length * length
    # The result is linear in v, so this holds only if both passes have one mask.
    weights = normal(*y.shape)
    (gradient,) = torch.autograd.grad(y, v, weights)
    torch.testing.assert_close((gradient * v).sum(), (weights * y).sum(), rtol=1e-3, atol=1e-3)


@on_each_device
def test_strict_keeps_the_masks_of_eager_pytorch(device):
    strict = compiled(two_layers, options={"strict": True})
    assert_matches_eager(two_layers, normal(30, 70, device=device, grad=True), through=strict)


def test_layers_share_their_kernels():
    def kernels_after(layers):
        def model(x, weight):
            for _ in range(layers):
                x = torch.nn.functional.dropout((x @ weight).sin(), 0.25)
            return x

        compiled(model)(normal(512, 256, grad=True), normal(256, 256)).sum().backward()
        return tensorc.cache_info().kernels

    before = kernels_after(4)
    assert kernels_after(16) - before < 6  # Small kernels may be joined in other ways.
