"""Plain PyTorch formulas, as a paper would print them. Each row of formulas.tsv is a function in its group's module."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import torch
from program import Array, Function
from suite import FormulaRow

Sizes = TypeVar("Sizes")


@dataclass(frozen=True)
class Formula:
    function: Function
    inputs: tuple[Array, ...]
    specialists: Mapping[str, Function] = field(default_factory=dict)
    """The calls that people use in its place. formulas.tsv says which of them run on each device."""
    trained: tuple[int, ...] = ()
    """The inputs whose gradients a row named NAME_grad computes too."""
    flops: float | None = None
    """What its products need, where they are most of the work. Masked terms do not count."""


class Maker:
    """Makes a row's seeded inputs."""

    def __init__(self, row: FormulaRow, device: str) -> None:
        self._row = row
        self.device = device
        self.half = torch.bfloat16 if device == "cuda" else torch.float32
        torch.manual_seed(0)

    def pick(self, gpu: Sizes, cpu: Sizes) -> Sizes:
        """An extent, or nested tuples of them, for this device and the row's size."""

        def resized(sizes: Any) -> Any:  # noqa: ANN401
            return self._row.resize(sizes) if isinstance(sizes, int) else tuple(map(resized, sizes))

        return cast(Sizes, resized(gpu if self.device == "cuda" else cpu))

    def choose(self, small: Sizes, cpu: Sizes, gpu: Sizes) -> Sizes:
        """The same, for a formula that has a row named NAME_small too."""
        return self.pick(small, small) if self._row.is_small else self.pick(gpu, cpu)

    def normal(self, *shape: int, dtype: Array = torch.float32, scale: float = 1) -> Array:
        return (torch.randn(shape, device=self.device) * scale).to(dtype)

    def positive_definite(self, *shape: int, dtype: Array = torch.float64) -> Array:
        a = self.normal(*shape, shape[-1], dtype=dtype)
        return a @ a.mT / shape[-1] + torch.eye(shape[-1], dtype=dtype, device=self.device)
