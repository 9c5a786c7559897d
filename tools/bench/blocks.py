"""Block-sparse inputs, and their form for each contestant."""

import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass

import torch
from program import Array
from suite import Input


@dataclass(frozen=True)
class Blocks:
    """A matrix as `tensorc.BlockSparse.from_values` takes it."""

    sections: list[list[int]]
    coordinates: list[tuple[int, int]]
    values: Array

    def arrays(self) -> list[Array]:
        shapes = [(self.sections[0][i], self.sections[1][j]) for i, j in self.coordinates]
        pieces = self.values.split([rows * columns for rows, columns in shapes])
        return [piece.view(shape) for piece, shape in zip(pieces, shapes, strict=True)]

    def to_dense(self) -> Array:
        rows, columns = ([0, *itertools.accumulate(extents)] for extents in self.sections)
        dense = self.values.new_zeros(rows[-1], columns[-1])
        for (i, j), block in zip(self.coordinates, self.arrays(), strict=True):
            dense[rows[i] : rows[i + 1], columns[j] : columns[j + 1]] = block
        return dense


def _unequal_extents(label: str, count: int) -> list[int]:
    generator = random.Random(label)
    return [int(8 * 2 ** (5 * generator.random())) for _ in range(count)]


def random_blocks(spec: Input, make_values: Callable[[int], Array]) -> Blocks:
    if spec.is_block_diagonal:
        sections = [_unequal_extents(label, min(spec.shape)) for label in spec.blocks]
        coordinates = [(n, n) for n in range(min(spec.shape))]
    else:
        side, share = spec.blocks.split(":")
        sections = [[min(int(side), extent - start) for start in range(0, extent, int(side))] for extent in spec.shape]
        generator = random.Random(spec.name)
        grid = itertools.product(range(len(sections[0])), range(len(sections[1])))
        coordinates = [at for at in grid if generator.random() < float(share)] or [(0, 0)]
    return Blocks(sections, coordinates, make_values(sum(sections[0][i] * sections[1][j] for i, j in coordinates)))


def densified(inputs: list[Array]) -> list[Array]:
    return [each.to_dense() if isinstance(each, Blocks) else each for each in inputs]


def for_each_block(function: Callable[..., Array], inputs: list[Blocks]) -> Callable[[], list[Array]]:
    """A program over block-diagonal matrices, as a loop."""
    operands = list(zip(*(each.arrays() for each in inputs), strict=True))
    return lambda: [function(*each) for each in operands]


def flattened(blocks: list[Array]) -> Array:
    return torch.cat([torch.as_tensor(each).reshape(-1) for each in blocks])
