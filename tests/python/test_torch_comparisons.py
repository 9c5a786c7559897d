"""What the backend compares has the same bits wherever it is read, in either pass."""

import pytest
from compiled import assert_matches_eager, compiled, gradients, normal, on_each_device, seeded, torch  # noqa: F401
from torch.utils.checkpoint import checkpoint

F = torch.nn.functional
pytestmark = on_each_device
in_16_bits = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)

CHOICES = {
    "max": lambda y: y.max() + y.min(),
    "amax": lambda y: y.amax(1) - y.amin(1),
    "norm": lambda y: y.norm(torch.inf, 1) + y.norm(-torch.inf, 1),
    "maximum": lambda y: torch.maximum(y, y.flip(0)) + torch.minimum(y, y.T),
    "clamp": lambda y: y.clamp(0.25, 1) + (y - 1).relu(),
    "median": lambda y: y.median(),
    "pooling": lambda y: F.max_pool1d(y, 2),
    "topk": lambda y: y.topk(3).values,
    "cummax": lambda y: y.cummax(0).values,
}


@in_16_bits
@pytest.mark.parametrize("choice", CHOICES)
def test_a_gradient_goes_where_eager_sends_it(choice, dtype, device):
    def function(x, shift):
        return CHOICES[choice](x * x + x + shift)

    # So coarse that rounding makes many ties. The gradient of the shift shows the choice itself.
    x = (normal(64, 64, device=device) / 64 + 0.62).to(dtype)
    inputs = x, torch.zeros_like(x)
    torch.testing.assert_close(gradients(compiled(function), *inputs)[1], gradients(function, *inputs)[1])


SCORES = {
    "triangle": lambda q, k: (q @ k.T).tril(),
    "scaled": lambda q, k: q @ k.T * 0.3,
    "multiplied": lambda q, k: q @ k.T * torch.ones(len(q), len(q), device=q.device).triu(),
    "diagonal": lambda q, k: (q @ k.T).diagonal(),
    "row": lambda q, k: (q @ k.T)[3],
    "gram": lambda q, k: (q @ q.T).tril(-1) + k.sum(),
    "checkpoint": lambda q, k: checkpoint(lambda q, k: (q @ k.T).tril() * 0.3, q, k, use_reentrant=False),
}


@pytest.mark.parametrize("scores", SCORES)
def test_the_extremum_of_a_product(scores, device):
    inputs = normal(96, 80, device=device, grad=True), normal(96, 80, device=device, grad=True)
    assert_matches_eager(lambda q, k: SCORES[scores](q, k).amax(-1), *inputs, tolerance=1e-3)


@in_16_bits
def test_each_row_has_its_whole_gradient_under_autocast(dtype, device):
    def best(x, w, shift):
        with torch.autocast(device, dtype):
            return (F.linear(x, w).tril() * 0.3 + shift.to(dtype)).amax(1)

    inputs = normal(48, 32, device=device), normal(48, 32, device=device), torch.zeros(48, 48, device=device)
    shares = gradients(compiled(best), *inputs)[2]
    torch.testing.assert_close(shares.sum(1), torch.ones(48, device=device), rtol=0.01, atol=0)


@in_16_bits
def test_a_value_equals_its_own_extremum(dtype, device):
    def locate(x):
        y = x * x + x
        return y == y.amax(1, keepdim=True), x * x + x >= y.max(), y.argmax(0), y.min(1).indices, y.floor(), y.int()

    assert_matches_eager(locate, normal(40, 700, device=device, dtype=dtype), tolerance=0)


@in_16_bits
def test_scaled_scores_reach_a_softmax_unrounded_unless_they_are_seen(device, dtype):
    def scaled(x):
        return (x / 1.1).masked_fill(torch.arange(40, device=device) % 7 == 0, -torch.inf)

    x = (torch.randn(50, 40, device=device) + 900).to(dtype)
    exact = scaled(x.double()).softmax(-1).to(dtype)
    torch.testing.assert_close(compiled(lambda x: scaled(x).softmax(-1))(x), exact)
    torch.testing.assert_close(compiled(lambda x: scaled(x).softmax(-1, dtype=torch.float32))(x).to(dtype), exact)
    scores, weights = compiled(lambda x: (seen := scaled(x), seen.softmax(-1)))(x)
    torch.testing.assert_close(weights, scores.softmax(-1))
