"""Sorting, scatters that overwrite, and masks made from positions, in the backend."""

import logging

import pytest
from compiled import assert_matches_eager, compiled, normal, on_each_device, seeded, torch  # noqa: F401


def assign(x, key, values):
    y = x.clone()
    y[key] = values
    return y


def routed(x, places):
    """As a mixture of experts does."""
    weights, experts = x.softmax(-1).topk(2)
    experts, order = experts.flatten().sort(stable=True)
    counts = torch.histc(experts.float(), x.shape[1], 0, x.shape[1] - 1)
    return (
        weights.flatten()[order],
        counts,
        torch.empty_like(order).index_copy(0, order, torch.arange(80, device=x.device)),
    )


PROGRAMS = {
    "sort": lambda x, _: (*x.sort(0), *x.round().sort(stable=True, descending=True), x.argsort()),
    "topk": lambda x, _: (*x.topk(3), *x.topk(5, 0, largest=False), *x.flatten().topk(2)),
    "routing": routed,
    "rows": lambda x, p: assign(x, p, x[:20] * 2),
    "from the end": lambda x, p: assign(x.T, (slice(None), p - 40), x[0, :20]),
    "elements": lambda x, p: assign(x, (p[:, None], p[:3] % 30), 1.5),
    "a mask": lambda x, _: (assign(x, x > 0, 2.0), assign(x, x[:, 0] > 0, 0.0)),
    "scatter": lambda x, p: x.scatter(0, torch.stack([p, p.flip(0)], 1), x[:20, :2].sin()),
    "scatter of a number": lambda x, _: x.scatter(1, x.argsort()[:, :4], -1.0),
    "slices": lambda x, p: (x.T.index_copy(1, p, x.T[:, 20:]), x.index_fill(0, p - 40, 3.0)),
    "bits": lambda x, p: (
        (p - 20) >> 2,
        p << 3,
        (x * 2).floor().div(2).round(),
        torch.linalg.cross(x[:, :3], x[:, 3:6]),
    ),
}


@on_each_device
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_round_takes_halves_to_the_even_side_and_keeps_signs(dtype, device):
    eps = torch.finfo(dtype).eps
    edges = [0, 0.3, 0.5 - eps / 4, 1 / eps - 0.5, 1 / eps + 1, torch.finfo(dtype).max, torch.inf]
    x = torch.cat([torch.arange(40) / 4, torch.tensor(edges, dtype=torch.float64)]).to(device, dtype)
    x = torch.cat([x, -x])
    rounded = torch.compile(lambda x: x.round(), backend="tensorc")(x)
    assert torch.equal(rounded, x.round())
    assert torch.equal(rounded.signbit(), x.signbit())


@on_each_device
@pytest.mark.parametrize("name", PROGRAMS)
def test_nothing_is_left(name, device):
    places = torch.randperm(40)[:20].to(device)
    report = assert_matches_eager(PROGRAMS[name], normal(40, 30, device=device, grad=True), places)
    assert not report.left
    assert set(report.regions) == ({1, 2} if name == "routing" else {1})  # What is ranked is not computed twice.


@on_each_device
@pytest.mark.parametrize("count", [5, 3000])
def test_the_last_value_for_a_place_wins(count, device):
    places = torch.randint(count // 2, (count,))
    wanted = {place: position for position, place in enumerate(places.tolist())}
    inputs = torch.full((count,), -1), places, torch.arange(count)
    got = compiled(assign)(*(each.to(device) for each in inputs))
    assert got.tolist() == [wanted.get(place, -1) for place in range(count)]


@pytest.mark.parametrize("name", ["rows", "scatter", "slices"])
def test_a_place_out_of_range_raises(name):
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        compiled(PROGRAMS[name])(normal(40, 30), torch.arange(21, 41))


def test_long_rows_are_left_to_pytorch():
    assert "sort" in assert_matches_eager(lambda x: x.sort(), normal(3, 5000)).left


def packed_product(x):
    """A causal mask as the package transformers makes it, with documents that start where the positions do."""
    positions = torch.arange(len(x), device=x.device)
    documents = (positions.diff(prepend=positions[:1] - 1) != 1).cumsum(0)
    rows, columns = positions[:, None], positions[None]
    return torch.where((positions[columns] <= positions[rows]) & (documents[rows] == documents[columns]), x @ x.T, 0)


def test_a_mask_is_seen_through_subscripts_of_positions():
    report = assert_matches_eager(packed_product, normal(512, 64), level=logging.DEBUG)
    assert not report.left
    assert report.flops[0] < 0.7 * 2 * 512 * 512 * 64


@on_each_device
def test_such_a_mask_at_any_size(device):
    function = compiled(packed_product, dynamic=True)
    for length in (20, 30):
        assert not assert_matches_eager(packed_product, normal(length, 8, device=device), through=function).left


def test_a_constant_subscript_out_of_range_raises():
    with pytest.raises(IndexError):
        compiled(lambda x: x + torch.arange(4)[torch.arange(4) + 1])(normal(4))


def attend_under_finite_mask(x, offset):
    positions = torch.arange(len(x))
    mask = torch.where(positions[:, None] + offset >= positions, torch.tensor(0.0), torch.finfo(x.dtype).min)
    return (x @ x.T / 8 + mask).softmax(-1) @ x


@pytest.mark.parametrize(("offset", "skips"), [(0, True), (-1, False)])
def test_a_finite_mask_saves_work_unless_it_hides_a_whole_row(offset, skips):
    x = normal(1024, 16, grad=True)
    report = assert_matches_eager(lambda x: attend_under_finite_mask(x, offset), x, level=logging.DEBUG, tolerance=1e-3)
    assert (report.flops[0] < 0.8 * 4 * 1024 * 1024 * 16) == skips
