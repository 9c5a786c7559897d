"""Values that are added at indices. `index_add` is PyTorch's quickest way, and on a GPU adds in no fixed order."""

import torch
from program import Array

from formulas import Formula, Maker


def _added(m: Maker, places: int, indices: Array, *slice_shape: int, dtype: Array = torch.float32) -> Formula:
    return Formula(
        lambda values, p: values.new_zeros(places, *slice_shape).index_put((p,), values, accumulate=True),
        (m.normal(len(indices), *slice_shape, dtype=dtype), indices.to(m.device)),
        {"index_add": lambda values, p: values.new_zeros(places, *slice_shape).index_add_(0, p, values)},
    )


def _uniform(m: Maker, places: int, count: int, *slice_shape: int) -> Formula:
    return _added(m, places, torch.randint(places, (count,)), *slice_shape)


def embedding(m: Maker) -> Formula:
    return _uniform(m, *m.pick((50257, 32768, 1024), (50257, 8192, 256)))


def embedding_zipf(m: Maker) -> Formula:
    words, tokens, width = m.pick((50257, 32768, 1024), (50257, 8192, 256))
    ranks = torch.multinomial(1 / torch.arange(1, words + 1), tokens, replacement=True)
    return _added(m, words, torch.randperm(words)[ranks], width)


def messages(m: Maker) -> Formula:
    """Along the edges of a graph."""
    return _uniform(m, *m.pick((100_000, 1_000_000, 128), (20_000, 200_000, 32)))


def assembly(m: Maker) -> Formula:
    """The stiffness matrix of bilinear elements on a square mesh, as the nine diagonals of each node."""
    side = m.pick(700, 400)
    rows, columns = torch.tensor([0, 0, 1, 1]), torch.tensor([0, 1, 0, 1])
    first = (torch.arange(side)[:, None] * (side + 1) + torch.arange(side)).reshape(-1, 1, 1)
    node = first + (rows * (side + 1) + columns)[:, None]
    diagonal = 3 * (rows - rows[:, None] + 1) + columns - columns[:, None] + 1
    return _added(m, 9 * (side + 1) ** 2, (9 * node + diagonal).flatten(), dtype=torch.float64)


def histogram(m: Maker) -> Formula:
    return _uniform(m, 256, m.pick(1 << 24, 1 << 22))


def small_scatter(m: Maker) -> Formula:
    return _uniform(m, 100, m.pick(1000, 1000))
