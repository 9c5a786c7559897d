"""Block-sparse tensors over the arrays of any framework."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NoReturn, TypeAlias

from tensorc import _core
from tensorc._compile import compile
from tensorc._core import Error
from tensorc._dtype import DType
from tensorc._frameworks import framework_of
from tensorc._frameworks.base import Framework

Coordinates: TypeAlias = tuple[int, ...]

_dense = compile("X")
_packed = compile("to_blocks(X)")


def _integers(numbers: Any, what: str) -> list[int]:
    try:
        integers = [operator.index(number) for number in numbers]
    except TypeError:
        raise Error(f"{what} must be a sequence of integers, not {numbers!r}") from None
    if any(abs(number) >= 2**63 for number in integers):
        raise Error(f"{what} must fit in 64 bits, unlike {numbers!r}")
    return integers


def _sections(sections: Iterable[Iterable[int]]) -> list[list[int]]:
    return [_integers(extents, f"the sections of axis {axis}") for axis, extents in enumerate(sections)]


def _coordinates(rows: Iterable[Any]) -> list[list[int]]:
    return [_integers(row if isinstance(row, Iterable) else [row], "a block's coordinates") for row in rows]


def _is_watched(array: Any) -> bool:
    kind: type = type(array)
    is_watched = framework_of(kind).is_watched
    return is_watched is not None and is_watched(array)


class BlockSparse:
    """A tensor whose axes are cut into sections, and of which only some blocks are stored. The rest is zero.

    It is an input like any array, and can be given as `out=`. It views its blocks without a copy, so a call sees what
    they hold at that time.
    """

    _values: Any = None
    """The vector of packed blocks, if it was made of one."""

    def __init__(
        self,
        sections: Iterable[Iterable[int]],
        blocks: Mapping[Any, Any] | Iterable[tuple[Any, Any]],
    ) -> None:
        """`sections` has the extents for each axis, and `blocks` an array with any strides for some coordinates.

        With no blocks at all it is NumPy's f64; `from_values` can make any other.
        """
        pairs = list(blocks.items() if isinstance(blocks, Mapping) else blocks)
        if not pairs:
            import numpy as np

            self._values = np.empty(0)
            self._adopt(_core.Blocks.from_values(_sections(sections), [], self._values), [self._values])
            return
        rows = _coordinates(at for at, _ in pairs)
        arrays = [array for _, array in pairs]
        self._adopt(_core.Blocks.from_arrays(_sections(sections), rows, arrays), arrays)
        self._arrays = dict(zip(map(tuple, rows), arrays, strict=True))

    @staticmethod
    def from_values(
        sections: Iterable[Iterable[int]], coordinates: Iterable[Sequence[int]], values: Any
    ) -> BlockSparse:
        """Views one vector that has the blocks in the order of `coordinates`, each row-major."""
        return wrap(_core.Blocks.from_values(_sections(sections), _coordinates(coordinates), values), values)

    @staticmethod
    def from_dense(x: Any, sections: Iterable[Iterable[int]]) -> BlockSparse:
        """Copies the blocks of an array that are not all zero."""
        found = wrap(_core.Blocks.from_dense(x, _sections(sections)), None)
        if _is_watched(x) and (rows := found._blocks.coordinates()):
            whole = _dense(x)  # The framework sees this copy, and the slices of it.
            cuts = [
                [slice(*ends) for ends in itertools.pairwise(itertools.accumulate(each, initial=0))]
                for each in found.sections
            ]
            return BlockSparse(found.sections, {at: whole[tuple(map(operator.getitem, cuts, at))] for at in rows})
        copy: BlockSparse = _packed(found)
        return copy

    @staticmethod
    def from_bsr(matrix: Any) -> BlockSparse:
        """Views a BSR matrix of SciPy or PyTorch. It copies values that are not row-major, or that SciPy has twice."""
        if getattr(matrix, "format", None) == "bsr":
            if not matrix.has_canonical_format:
                matrix = matrix.copy()
                matrix.sum_duplicates()
            starts, columns, values = matrix.indptr, matrix.indices, matrix.data[: matrix.indptr[-1]]
        elif str(getattr(matrix, "layout", None)) == "torch.sparse_bsr":
            if matrix.ndim != 2:
                raise Error(f"from_bsr takes one matrix of numbers, but this has shape {tuple(matrix.shape)}")
            starts, columns, values = matrix.crow_indices(), matrix.col_indices(), matrix.values()
        else:
            raise Error(f"from_bsr takes a BSR matrix of SciPy or PyTorch, but got {type(matrix).__name__}")
        sections = [[side] * (extent // side) for extent, side in zip(matrix.shape, values.shape[1:], strict=True)]
        rows = [row for row, (a, b) in enumerate(itertools.pairwise(starts.tolist())) for _ in range(a, b)]
        return BlockSparse.from_values(sections, zip(rows, columns.tolist(), strict=True), values.reshape(-1))

    @property
    def sections(self) -> list[list[int]]:
        return self._blocks.sections()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(sum(extents) for extents in self.sections)

    @property
    def dtype(self) -> DType:
        return DType[self._blocks.dtype()]

    @property
    def blocks(self) -> Mapping[Coordinates, Any]:
        """The arrays by their coordinates. Their elements can be written, but the pattern is fixed."""
        return MappingProxyType(self._arrays)

    @functools.cached_property
    def _arrays(self) -> dict[Coordinates, Any]:
        sections = self.sections
        arrays = {}
        start = 0
        for at in self._blocks.coordinates():
            shape = [extents[n] for extents, n in zip(sections, at, strict=True)]
            arrays[at] = self._values[start : (start := start + math.prod(shape))].reshape(shape)
        return arrays

    def with_values(self, values: Any) -> BlockSparse:
        """The same pattern over a vector as `from_values` takes it, at a cost that does not grow with the blocks."""
        return wrap(self._blocks.with_values(values), values)

    def _value_count(self) -> int:
        if self._values is not None:
            return len(self._values)
        return sum(math.prod(block.shape) for block in self._arrays.values())

    def to_dense(self) -> Any:
        return _dense(self)

    def _adopt(self, blocks: _core.Blocks, arrays: Iterable[Any]) -> None:
        """`blocks` was just made to view these arrays."""
        self._blocks = blocks
        self._viewed: dict[Framework, list[Any]] = {}
        for array in arrays:
            kind: type = type(array)
            self._viewed.setdefault(framework_of(kind), []).append(array)
        self._watches = [framework.watch(each) for framework, each in self._viewed.items()]
        self._is_known_writable = False
        self._requires_grad = any(getattr(array, "requires_grad", False) for array in arrays_of(self))

    def _is_watched(self) -> bool:
        """As `Framework.is_watched`. To ask each of many blocks would take as long as the call."""
        asked = arrays_of(self) if self._requires_grad or self._values is not None else []
        return any(map(_is_watched, asked))

    def _view_to_read(self) -> _core.Blocks:
        if any(is_stale() for is_stale in self._watches):
            make, arguments = self.__reduce__()
            vars(self).update(vars(make(*arguments)))
        return self._blocks

    def _view_to_write(self) -> _core.Blocks:
        blocks = self._view_to_read()
        for framework, arrays in self._viewed.items():
            for array in () if self._is_known_writable and not self._requires_grad else arrays:
                framework.export_output(array)
            framework.note_writes(arrays)
        self._is_known_writable = True
        return blocks

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise Error("a BlockSparse is no NumPy array: use its .to_dense(), or pass it to tensorc's ops")

    def __repr__(self) -> str:
        return f"<tensorc.BlockSparse {self.dtype.name}{list(self.shape)}, {len(self._blocks.coordinates())} blocks>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._values is None:
            return BlockSparse, (self.sections, self._arrays)
        return BlockSparse.from_values, (self.sections, self._blocks.coordinates(), self._values)


def arrays_of(argument: Any) -> list[Any]:
    """Those that a block-sparse tensor views, or else the argument itself."""
    if isinstance(argument, BlockSparse):
        return [array for arrays in argument._viewed.values() for array in arrays]
    return [argument]


def wrap(blocks: _core.Blocks, values: Any) -> BlockSparse:
    """`blocks` views the vector `values`, or else memory of its own."""
    tensor = object.__new__(BlockSparse)
    tensor._values = values
    tensor._adopt(blocks, [] if values is None else [values])
    return tensor
