"""Sparse matrices of SciPy, CuPy and PyTorch. As an argument, each is the arrays that the op `csr` takes."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from tensorc._core import Error


class Compressed(NamedTuple):
    """How a matrix is made of its parts: values, indices, starts, and an array that has the length of a line."""

    by_columns: bool
    needs_check: bool

    def matrix(self, parts: Sequence[Any]) -> Any:
        from tensorc._expr import call_op, to_node

        *arrays, line = parts
        matrix = call_op("csr", (*arrays, to_node(line).extents[0], self.needs_check), {})
        return matrix.mT if self.by_columns else matrix


Parts: TypeAlias = tuple[Compressed, tuple[Any, ...]]

_BY_ROWS, _BY_COLUMNS = Compressed(False, True), Compressed(True, True)


def _check_places(shape: Sequence[int], count: int, *coordinates: Any) -> None:
    """Conversions trust the indices."""
    for places, extent in zip(coordinates, shape, strict=True):
        if len(places) != count or (count and not 0 <= places.min() <= places.max() < extent):
            raise Error(f"a sparse matrix of shape {tuple(shape)} needs a place inside it for each value")


def _converted(matrix: Any) -> Any:
    if matrix.format == "coo":
        _check_places(matrix.shape, len(matrix.data), matrix.row, matrix.col)
    elif matrix.format == "bsr":
        try:
            matrix.check_format()
        except ValueError as error:
            raise Error(f"a sparse matrix has bad indices: {error}") from None
    return matrix.tocsr()


def _of_scipy(matrix: Any) -> Parts:
    shape, layout = matrix.shape, matrix.format
    if len(shape) != 2:
        raise Error(f"a sparse array must be a matrix, but has shape {shape}: reshape it, or pass its .toarray()")
    if layout != "csr" and layout != "csc":
        return _of_scipy(_converted(matrix))
    form, lines, length = (_BY_ROWS, shape[0], shape[1]) if layout == "csr" else (_BY_COLUMNS, shape[1], shape[0])
    values, starts = matrix.data, matrix.indptr
    if len(starts) != lines + 1:
        raise Error(f"the indptr of a {layout} matrix of shape {shape} has {len(starts)} elements, not {lines + 1}")
    return form, (values, matrix.indices, starts, values[:0].reshape(length, 0))


@functools.lru_cache(maxsize=256)
def _torch_line(length: int, device: Any) -> Any:
    import torch

    with torch.inference_mode(False):
        return torch.empty((), dtype=torch.uint8, device=device).expand(length)


@functools.cache
def _checker() -> Callable[..., Any]:
    from tensorc._function import Function

    return Function(lambda *parts: (_BY_ROWS.matrix(parts), parts[1][:0])[1])


_checked_versions: dict[int, int] = {}
"""By the identity of each living tensor that has passed."""


def check_once(tensor: Any, parts: tuple[Any, ...]) -> None:
    """A check makes the host wait for a GPU, so it is made again only after PyTorch has seen the tensor change."""
    known = _checked_versions.get(id(tensor))
    if known != tensor._version:
        _checker()(parts[0].detach(), *parts[1:])
        if known is None:
            weakref.finalize(tensor, _checked_versions.pop, id(tensor), None)
        _checked_versions[id(tensor)] = tensor._version


def _of_torch(torch: Any, tensor: Any) -> Parts | None:
    layout = tensor.layout
    if layout is torch.strided or tensor.is_nested or tensor.is_mkldnn:
        return None
    shape = tensor.shape
    if len(shape) != 2 or tensor.dense_dim():
        raise Error(f"a sparse tensor must be a matrix with two sparse axes, but has shape {tuple(shape)}")
    if layout is torch.sparse_csr:
        form, indices, starts = _BY_ROWS, tensor.col_indices(), tensor.crow_indices()
    elif layout is torch.sparse_csc:
        form, indices, starts = _BY_COLUMNS, tensor.row_indices(), tensor.ccol_indices()
    elif layout is torch.sparse_coo:
        _check_places(shape, tensor._nnz(), *tensor._indices())
        return _of_torch(torch, tensor.to_sparse_csr())
    else:
        raise Error(f"a tensor in the layout {layout} must be converted first: pass CSR, CSC or COO")
    if starts.shape[0] != shape[form.by_columns] + 1:
        raise Error(f"a sparse tensor of shape {tuple(shape)} cannot have {starts.shape[0]} compressed indices")
    parts = tensor.values(), indices, starts, _torch_line(shape[not form.by_columns], tensor.device)
    if tensor.is_cpu or tensor.is_inference():
        return form, parts
    check_once(tensor, parts)
    return Compressed(form.by_columns, False), parts


def is_sparse_kind(kind: type) -> bool:
    """PyTorch's have the type of its dense tensors, and so do not count."""
    return hasattr(kind, "tocsr") and any(
        base.__module__.startswith(("scipy.sparse", "cupyx.scipy.sparse")) for base in kind.__mro__
    )


@functools.cache
def _reader_for(kind: type) -> Callable[[Any], Parts | None] | None:
    if any((base.__module__, base.__name__) == ("torch", "Tensor") for base in kind.__mro__):
        import torch

        return functools.partial(_of_torch, torch)
    return _of_scipy if is_sparse_kind(kind) else None


def parts_of(argument: Any) -> Parts | None:
    """None unless it is a sparse matrix."""
    read = _reader_for(argument.__class__)
    return None if read is None else read(argument)
