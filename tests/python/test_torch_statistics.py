"""The backend's variances and norms are as right as eager PyTorch's, also on hard data."""

import pytest
from compiled import assert_matches_eager, compiled, normal, on_each_device, seeded, torch  # noqa: F401

F = torch.nn.functional
pytestmark = on_each_device

# Each is of x[6, 4, 250] and w[4].
STATISTICS = {
    "var": lambda x, w: [x.var(), x.var(2), x.var((0, 2), correction=0), *torch.var_mean(x, 0, keepdim=True)],
    "std": lambda x, w: [x.std(), x.std(-1, correction=0.5), *torch.std_mean(x, (0, 2))],
    "layer": lambda x, w: [F.layer_norm(x, (4, 250)), F.layer_norm(x.mT, (4,), w, w)],
    "group": lambda x, w: [F.group_norm(x, 2), F.group_norm(x, 2, w, w)],
    "batch": lambda x, w: [F.batch_norm(x.mT.contiguous().mT, None, None, w, w, training=True), F.instance_norm(x)],
    "root": lambda x, w: [F.rms_norm(x, (250,)), x.norm(dim=2), x.norm(1), F.normalize(x)],
}
DATA = {
    "constant": lambda x: x * 0 + 1000.1,
    "vast constant": lambda x: x * 0 + 1e37,
    "offset": lambda x: x + 1e4,
    "outlier": lambda x: x.index_fill(2, torch.tensor([0], device=x.device), 1e6),
    "vast": lambda x: x * 1e20,
    "tiny": lambda x: x * 1e-25,
}


@pytest.mark.parametrize("name", STATISTICS)
def test_hard_data(name, device):
    function, w = STATISTICS[name], normal(4, device=device)
    fast = compiled(function)
    for kind, harden in DATA.items():
        x = harden(normal(6, 4, 250, device=device))
        for got, eager, exact in zip(fast(x, w), function(x, w), function(x.double(), w.double()), strict=True):
            allowed = 4 * (eager - exact).abs().max() + 1e-6 * exact.abs().max()
            assert not allowed.isfinite() or (got - exact).abs().max() <= allowed, kind


@pytest.mark.parametrize("name", STATISTICS)
def test_gradients(name, device):
    inputs = normal(6, 4, 250, device=device, grad=True), normal(4, device=device, grad=True)
    assert not assert_matches_eager(STATISTICS[name], *inputs, tolerance=1e-3).left


@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64], ids=str
)
def test_a_constant_has_no_spread(dtype, device):
    spread, mean = compiled(lambda x: torch.std_mean(x, 0))(x := torch.full((1000, 3), 0.1, dtype=dtype, device=device))
    assert not spread.any()
    assert torch.equal(mean, x[0])


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
def test_too_few_elements(device):
    assert_matches_eager(
        lambda x: (x[:1].var(0), x.std(0, correction=3), x[:0].var(), x[0, 0].std()), normal(3, 2).to(device)
    )


def test_a_first_element_that_is_an_outlier_costs_the_mean_no_digits(device):
    x = torch.ones(4096, dtype=torch.float64, device=device) / 3
    x[0] = 1e9
    torch.testing.assert_close(compiled(torch.var_mean)(x)[1], x.mean(), rtol=2e-15, atol=0)


def test_a_norm_along_an_axis_of_one_element(device):
    assert_matches_eager(lambda x: x.norm(2, -1) + 1, normal(3, 1, device=device, grad=True))


def test_one_graph_serves_all_sizes(device):
    def function(x):
        return x.var(1) + F.layer_norm(x, x.shape[1:]).std(1) + F.group_norm(x[:, None], 1).amax((1, 2))

    fast = compiled(function, dynamic=True)
    reports = [assert_matches_eager(function, normal(n, n + 2, device=device, grad=True), through=fast) for n in (3, 6)]
    assert [len(report.regions) for report in reports] == [2, 0]
