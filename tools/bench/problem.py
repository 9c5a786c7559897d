"""A row's inputs on the device, and what its results must be."""

import math
from dataclasses import replace
from functools import cached_property

import torch
from blocks import densified, flattened, for_each_block, random_blocks
from program import Array, UnsupportedError, translate
from spellings import torch_ops
from suite import DTYPES, Input, Row

# An element's error is taken relative to its own size plus the result's root mean square.
_TOLERANCES = {"bf16": 1e-1, "f16": 2e-2, "f32": 1e-3, "c64": 1e-3}
_DOUBLE_TOLERANCE = 1e-9
_CHUNK = 1 << 22


class WrongResultError(Exception):
    pass


def _random(spec: Input, generator: Array) -> Array:
    if spec.blocks:
        return random_blocks(spec, lambda size: _random(replace(spec, shape=(size,), blocks=""), generator))
    options = {"dtype": getattr(torch, DTYPES[spec.dtype]), "device": generator.device, "generator": generator}
    if options["dtype"].is_floating_point or options["dtype"].is_complex:
        values = torch.randn(spec.shape, **options)
        for pair in spec.antisymmetric_pairs:
            values = values - values.transpose(*pair)
        return values
    return torch.randint(2 if spec.dtype == "bool" else 10, spec.shape, **options)


def _is_inexact(tensor: Array) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def _as_tuple(results: Array) -> tuple[Array, ...]:
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def _chunks(tensor: Array) -> tuple[Array, ...]:
    """Pieces small enough for their temporaries to cost little."""
    return tuple(tensor.reshape(-1).split(_CHUNK))


def _widened(tensor: Array) -> Array:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _root_mean_square(tensor: Array) -> float:
    if not _is_inexact(tensor):
        return 0.0
    finite = (_widened(chunk).abs().nan_to_num(0, 0) for chunk in _chunks(tensor))
    return math.sqrt(sum(chunk.double().square().sum() for chunk in finite) / max(tensor.numel(), 1))


def _count_differences(got: Array, wanted: Array, relative: float, absolute: float) -> int:
    if not _is_inexact(wanted):
        return int((got != wanted).sum())
    pairs = zip(_chunks(got), _chunks(wanted), strict=True)
    close = (torch.isclose(_widened(a), _widened(b), relative, absolute, equal_nan=True) for a, b in pairs)
    return int(wanted.numel() - sum(torch.count_nonzero(chunk) for chunk in close))


class Problem:
    def __init__(self, row: Row, device: str) -> None:
        self.row = row
        generator = torch.Generator(device).manual_seed(0)
        self.inputs = [_random(spec, generator) for spec in row.inputs]

    def _evaluate(self, inputs: list[Array]) -> tuple[Array, ...]:
        try:
            function = translate(self.row.peer_program, [each.name for each in self.row.inputs], torch_ops())
        except UnsupportedError as error:
            raise UnsupportedError(f"no result to check with ({error}): give the row a peer_program") from error
        if self.row.is_block_diagonal:
            return (flattened(for_each_block(function, inputs)()),)
        return _as_tuple(function(*densified(inputs)))

    @cached_property
    def _reference(self) -> list[tuple[Array, float]]:
        return [(result, _root_mean_square(result)) for result in self._evaluate(self.inputs)]

    def check(self, results: Array) -> None:
        """Compares any framework's results with eager PyTorch's, on the device."""
        tolerance = max((_TOLERANCES.get(dtype, _DOUBLE_TOLERANCE) for dtype in self.row.dtypes), default=0.0)
        if self.row.is_block_diagonal:
            results = flattened(results if isinstance(results, list) else list(results.blocks.values()))
        elif hasattr(results, "blocks"):
            results = results.to_dense()
        for result, (wanted, scale) in zip(_as_tuple(results), self._reference, strict=True):
            got = result if isinstance(result, torch.Tensor) else torch.from_dlpack(result)
            if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
                raise WrongResultError(f"{got.dtype}{list(got.shape)}, not {wanted.dtype}{list(wanted.shape)}")
            if not got.is_contiguous():
                raise WrongResultError(f"strides {got.stride()} are not row-major")
            if count := _count_differences(got, wanted, tolerance, tolerance * scale):
                raise WrongResultError(f"{count} of {wanted.numel()} elements differ from PyTorch's")

    @property
    def largest_tensor_bytes(self) -> int:
        return int(max(each.nbytes for each in (*self.inputs, *(result for result, _ in self._reference))))

    @cached_property
    def bytes_to_move(self) -> int:
        """The results, and those elements of the inputs that affect them: the ones with a gradient."""
        inputs = [each.detach().requires_grad_(_is_inexact(each)) for each in self.inputs]
        results = self._evaluate(inputs)
        if smooth := [each for each in results if each.requires_grad]:
            torch.autograd.backward(smooth, [torch.randn_like(each) for each in smooth])
        read = (each.nbytes if each.grad is None else each.grad.count_nonzero() * each.itemsize for each in inputs)
        return int(sum(read) + sum(each.nbytes for each in results))
