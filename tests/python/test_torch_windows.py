"""Pooling and convolutions in the backend."""

import functools
from unittest.mock import patch

import pytest
from compiled import assert_matches_eager, compiled, normal, on_each_device, seeded, torch  # noqa: F401
from tensorc.torch import _convolutions, _region

F = torch.nn.functional

POOLS = {
    "max": lambda x: F.max_pool2d(x, 2),
    "max with overlaps": lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True),
    "max with gaps": lambda x: F.max_pool2d(x, (2, 3), (3, 1), (1, 0), (2, 1), ceil_mode=True, return_indices=True),
    "wide max": lambda x: F.max_pool2d(x, 5, 2, 2, return_indices=True),
    "max in one dimension": lambda x: F.max_pool1d(x[0], 3, 2),
    "max in three": lambda x: F.max_pool3d(x, 2, return_indices=True),
    "average": lambda x: F.avg_pool2d(x, 2),
    "average with overlaps": lambda x: F.avg_pool2d(x, (3, 5), 2, 1, ceil_mode=True),
    "average within": lambda x: F.avg_pool2d(x, 3, (1, 4), 1, count_include_pad=False),
    "average by a divisor": lambda x: F.avg_pool3d(x, 2, 1, divisor_override=3),
    "even adaptive average": lambda x: F.adaptive_avg_pool2d(x, (3, 7)),
    "adaptive average": lambda x: F.adaptive_avg_pool2d(x, (4, 17)),
    "adaptive average in three": lambda x: F.adaptive_avg_pool3d(x, (2, 4, 5)),
    "even adaptive max": lambda x: F.adaptive_max_pool2d(x, (1, 2), return_indices=True),
    "adaptive max": lambda x: F.adaptive_max_pool2d(x, (5, 3), return_indices=True),
    "pixel shuffles": lambda x: F.pixel_shuffle(F.pixel_unshuffle(x[:, :, 1:], 2).sin(), 2),
    "unfold": lambda x: x.detach().unfold(2, 4, 3) * 2,
}


@on_each_device
@pytest.mark.parametrize("name", POOLS)
def test_pooling(name, device):
    report = assert_matches_eager(POOLS[name], normal(2, 3, 9, 14, device=device, grad=True))
    assert not report.left
    assert set(report.regions) == {1}


@on_each_device
@pytest.mark.parametrize("name", ["max with overlaps", "wide max", "adaptive max"])
def test_ties_and_infinities_choose_as_in_eager(name, device):
    x = normal(2, 3, 9, 14, device=device).round()
    x[0, 0], x[1, 1, 4, 4] = -torch.inf, torch.nan
    assert_matches_eager(POOLS[name], x.requires_grad_())


def test_pooling_at_any_size():
    def pools(x):
        return F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 3, 2, 1, count_include_pad=False), F.adaptive_avg_pool2d(x, 4)

    function = compiled(pools, dynamic=True)
    for side in (9, 12):
        assert_matches_eager(pools, normal(2, 3, side, side + 2, grad=True), through=function)


CONVOLUTIONS = {
    "depthwise": (F.conv2d, (6, 1, 3, 3), {"padding": 1, "groups": 6}),
    "strided depthwise": (
        F.conv2d,
        (6, 1, 3, 2),
        {"stride": (2, 3), "padding": (3, 0), "dilation": (2, 1), "groups": 6},
    ),
    "causal": (F.conv1d, (6, 1, 4), {"padding": 3, "groups": 6}),
    "pointwise": (F.conv2d, (5, 6, 1, 1), {}),
    "patches": (F.conv2d, (5, 6, 2, 4), {"stride": (2, 4)}),
    "wide": (F.conv2d, (5, 6, 3, 3), {"padding": 1}),
    "grouped": (F.conv2d, (4, 3, 3, 3), {"groups": 2}),
    "transposed": (F.conv_transpose2d, (6, 5, 2, 2), {"stride": 2}),
}
LEFT_FORWARD = "wide", "grouped", "transposed"
TAKEN_BACKWARD = "causal", "patches"


@on_each_device
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution(name, device, monkeypatch):
    monkeypatch.setattr(_convolutions, "_format_for_library", lambda _: torch.channels_last)
    function, shape, settings = CONVOLUTIONS[name]
    make = functools.partial(normal, device=device, dtype=torch.float64, grad=True)
    inputs = make(2, 6, *(9, 14)[: len(shape) - 2]), make(*shape), make(shape[name == "transposed"])
    report = assert_matches_eager(lambda *tensors: function(*tensors, **settings).tanh(), *inputs)
    assert ("convolution" in report.left) == (name in LEFT_FORWARD)
    assert ("convolution_backward" not in report.left) == (name in TAKEN_BACKWARD)


@on_each_device
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_results_lie_in_memory_as_in_eager(layout, device):
    def layers(x, depthwise, pointwise, wide):
        convolved = F.conv2d(x, depthwise, groups=8), F.conv2d(x, pointwise), F.conv2d(x, wide, wide[:, 0, 0, 0])
        return *convolved, F.max_pool2d(x, 2), F.avg_pool2d(x, 2), F.pixel_shuffle(x, 2)

    dtype = torch.float32 if device == "cpu" else torch.float16
    shapes = (2, 8, 6, 6), (8, 1, 3, 3), (4, 8, 1, 1), (4, 8, 3, 3)
    x, *weights = (normal(*shape, device=device, dtype=dtype) for shape in shapes)
    inputs = x.contiguous(memory_format=layout), *weights
    torch.testing.assert_close(compiled(layers)(*inputs), layers(*inputs), check_stride=True, atol=0.02, rtol=0.01)


def test_a_bias_with_its_heads_last_does_not_turn_attention():
    def attention(q, bias):
        return (q @ q.mT + bias.permute(2, 0, 1)[None]).softmax(-1) @ q

    marked = []
    with patch.object(_region.Region, "_log_plan", lambda region, *_: marked.extend(region.body)):
        compiled(attention)(normal(2, 3, 20, 8), normal(20, 20, 3))
    assert marked
    assert not any("has_channels_last" in node.meta for node in marked)
