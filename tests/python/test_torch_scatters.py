"""Ops that add values at indices, and the gradients of gathers."""

import logging

import pytest
from compiled import assert_matches_eager, compiled, normal, on_each_device, seeded, torch  # noqa: F401

F = torch.nn.functional

# Of x, which is 4 x 5 x 6, and indices of 3 x 4 from 0 to 3.
PROGRAMS = {
    "index_add": lambda x, i: (x.index_add(1, i[0], x[:, 1:], alpha=-2), x.index_add(-1, i[0, 0].int(), x[..., :1])),
    "scatter_add": lambda x, i: (
        x.scatter_add(2, i[None], x.detach()),
        x[0].scatter_add(0, i[:, :1].expand(3, 6), x[1, :3]),
    ),
    "index_put": lambda x, i: (
        x.index_put((i - 2, i[0]), x[None, :1, 0], accumulate=True),
        torch.ops.aten.index_put(x, [i[0], None, -i[1]], x[:, :, 0], True),
        torch.ops.aten.index_put(x, [None, i], x.sum(), True),
    ),
    "subscripts": lambda x, i: (x[i, i[0]], x[i[0], :, -i[1]], x[:, i, i[:, :1].int()], x[0, 0][i[:0]]),
    "embedding": lambda x, i: (F.embedding(i, x[0], padding_idx=1), F.embedding(i, x[1], scale_grad_by_freq=True)),
    "one of each line": lambda x, i: (
        x[:3, :4].scatter(2, i[:, :, None], x[1:, 1:, :1]),
        x[0, :3].scatter(-1, i[:, :1], 2.5),
        x.max(1).values,
    ),
    "gathers": lambda x, i: (x.index_select(1, i[0]), x.gather(1, i[:, :, None]), x[:1].gather(0, i[None] * 0)),
}


@on_each_device
@pytest.mark.parametrize("name", PROGRAMS)
def test_both_passes(name, device):
    x, indices = normal(4, 5, 6, device=device, grad=True), torch.randint(4, (3, 4), device=device)
    assert not assert_matches_eager(PROGRAMS[name], x, indices).left


@on_each_device
@pytest.mark.parametrize("dtype", [torch.int8, torch.int64, torch.bool, torch.bfloat16, torch.complex64])
def test_types(dtype, device):
    def add(x, i):
        return x.index_add(0, i, x), x.index_put((i,), x, accumulate=True)

    x, indices = torch.randint(3, (9, 2), device=device).to(dtype), torch.randint(9, (9,), device=device)
    assert_matches_eager(add, x, indices, tolerance=0)


@on_each_device
def test_sizes_may_change(device):
    fast = compiled(F.embedding, dynamic=True)
    for count in (7, 300):
        indices, table = torch.randint(50, (count,), device=device), normal(50, 40, device=device, grad=True)
        assert_matches_eager(F.embedding, indices, table, through=fast)


def test_an_expanded_index_is_not_sorted_for_each_column():
    def add(x, i, values):
        return x.scatter_add(0, i[:, None].expand_as(values), values)

    report = assert_matches_eager(
        add, normal(3000, 256), torch.randint(3000, (2000,)), normal(2000, 256), level=logging.DEBUG
    )
    assert report.find("a permutation")
    assert not report.left


@on_each_device
def test_few_values_for_a_long_vector_are_left_unless_the_order_counts(device):
    inputs = normal(10_000, device=device), torch.randint(10_000, (100,), device=device), normal(100, device=device)

    def add(x, i, values):
        return x.index_add(0, i, values)

    assert list(assert_matches_eager(add, *inputs).left) == ["index_add"]
    torch.use_deterministic_algorithms(True)
    try:
        assert not assert_matches_eager(add, *inputs).left
    finally:
        torch.use_deterministic_algorithms(False)
