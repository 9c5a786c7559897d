"""Convolutions and their gradients, as decompositions.

One that keeps its channels apart is a sum over windows, and one whose windows do not overlap is a matrix product. The
rest stay with the library, which gets its channels last, and leaves the bias to the kernels around it.
"""

import enum
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch._prims_common import get_computation_dtype
from torch.fx.experimental.symbolic_shapes import guard_or_true

from tensorc.torch._windows import Axis, along, axes_of, laid_out_like, windows

_aten = torch.ops.aten
_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
_MOST_TAPS = 9
"""With longer windows, the library's depthwise kernels are faster."""


class _Part(enum.Enum):
    RESULT = enum.auto()
    OF_INPUT = enum.auto()
    OF_WEIGHT = enum.auto()


class _Settings(NamedTuple):
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    is_transposed: bool
    output_padding: Sequence[int]
    groups: int


def _widened(x: Any) -> Any:
    return x.to(get_computation_dtype(x.dtype))


class _Convolution:
    """Its methods give the result without the bias, and the gradients of the input and the weight."""

    def __init__(self, x: Any, weight: Any, settings: _Settings) -> None:
        self._x, self._weight, self._settings = x, weight, settings
        self._count = x.ndim - 2

    def _axes(self) -> list[Axis]:
        return axes_of(self._x.shape[2:], self._weight.shape[2:], *self._settings[:3])

    def result(self) -> Any:
        raise NotImplementedError

    def of_input(self, gradient: Any) -> Any:
        raise NotImplementedError

    def of_weight(self, gradient: Any) -> Any:
        raise NotImplementedError


class _Depthwise(_Convolution):
    def _weighted_sums(self, covered: Any, weight: Any) -> Any:
        spread = _widened(weight).reshape(-1, *[1] * self._count, *weight.shape[2:])
        return (covered * spread).sum(list(range(-self._count, 0)))

    def result(self) -> Any:
        return self._weighted_sums(windows(_widened(self._x), self._axes()), self._weight)

    def of_input(self, gradient: Any) -> Any:
        """For a stride of 1, it is the convolution with the weights reversed."""
        axes = [
            each._replace(extent=each.windows, windows=each.extent, padding=each.span - 1 - each.padding)
            for each in self._axes()
        ]
        return self._weighted_sums(windows(_widened(gradient), axes), self._weight.flip(list(range(2, gradient.ndim))))

    def of_weight(self, gradient: Any) -> Any:
        terms = windows(_widened(self._x), self._axes()) * _widened(gradient)[(..., *[None] * self._count)]
        return terms.sum([0, *range(2, gradient.ndim)]).unsqueeze(1)


class _Patches(_Convolution):
    """A row of its left factor is one window, with its channels last."""

    def _rows(self) -> Any:
        return windows(self._x, self._axes()).movedim(1, -1).flatten(-self._count - 1).flatten(0, -2)

    def _matrix(self) -> Any:
        return self._weight.movedim(1, -1).flatten(1)

    def result(self) -> Any:
        product = self._rows() @ self._matrix().T
        return product.unflatten(0, (self._x.shape[0], *(axis.windows for axis in self._axes()))).movedim(-1, 1)

    def of_input(self, gradient: Any) -> Any:
        rows = gradient.movedim(1, -1).flatten(0, -2)
        axes, (batch, channels) = self._axes(), self._x.shape[:2]
        parts = (rows @ self._matrix()).reshape(
            batch, *(each.windows for each in axes), *self._weight.shape[2:], channels
        )
        pairs = (position for n in range(1, self._count + 1) for position in (n, n + self._count))
        whole = parts.permute(0, *pairs, -1).reshape(batch, *(each.windows * each.taps for each in axes), channels)
        rest = [width for each in reversed(axes) for width in (0, each.extent - each.windows * each.taps)]
        return torch.constant_pad_nd(whole.movedim(-1, 1), rest)

    def of_weight(self, gradient: Any) -> Any:
        product = gradient.movedim(1, -1).flatten(0, -2).T @ self._rows()
        return product.reshape(self._weight.movedim(1, -1).shape).movedim(-1, 1)


def _format_for_library(x: Any) -> Any:
    """The quickest kernels take the channels last, and the library would otherwise make copies for them."""
    uses_tf32 = x.dtype == torch.float32 and torch.backends.cudnn.conv.fp32_precision == "tf32"
    gains = x.element_size() == 2 or uses_tf32 or (x.is_cpu and x.dtype == torch.float32)
    return _CHANNELS_LAST.get(x.ndim) if gains else None


def _for_library(*tensors: Any) -> list[Any]:
    chosen = _format_for_library(tensors[0])
    return [each if chosen is None else each.contiguous(memory_format=chosen) for each in tensors]


def _are_same(tensors: Sequence[Any], others: Sequence[Any]) -> bool:
    return all(map(operator.is_, tensors, others))


def _is_sound(x: Any, weight: Any) -> bool:
    """Otherwise the library may have an error to raise."""
    if x.dtype not in _FLOATS or x.dtype != weight.dtype or x.ndim != weight.ndim or x.device != weight.device:
        return False
    return not (guard_or_true(x.numel() == 0) or guard_or_true(weight.numel() == 0))


def _own_way(x: Any, weight: Any, settings: _Settings, part: _Part) -> _Convolution | None:
    """None where the library is faster."""
    if settings.is_transposed:
        return None
    axes, taps = axes_of(x.shape[2:], weight.shape[2:], *settings[:3]), math.prod(weight.shape[2:])
    if settings.groups == x.shape[1] == weight.shape[0]:
        gains = {_Part.OF_INPUT: all(each.stride == 1 for each in axes), _Part.OF_WEIGHT: len(axes) == 1}
        return _Depthwise(x, weight, settings) if taps <= _MOST_TAPS and gains.get(part, True) else None
    are_apart = settings.groups == 1 and all(
        each.taps == each.stride == each.span and not each.padding for each in axes
    )
    loses_tf32 = x.is_cuda and x.dtype == torch.float32  # The library may use it where a matrix product may not.
    return (
        _Patches(x, weight, settings) if are_apart and not loses_tf32 and (taps > 1 or part is _Part.RESULT) else None
    )


def _convolution(x: Any, weight: Any, bias: Any, *settings: Any) -> Any:
    if not _is_sound(x, weight) or (bias is not None and bias.dtype != x.dtype):
        return NotImplemented
    if way := _own_way(x, weight, _Settings(*settings), _Part.RESULT):
        result = way.result()
    else:
        operands = _for_library(x, weight)
        if bias is None and _are_same(operands, (x, weight)):
            return NotImplemented
        result = _aten.convolution(*operands, None, *settings)
    result = result if bias is None else result + along(bias, 0, x.ndim - 1)
    return laid_out_like(result.to(x.dtype), x, weight)


def _convolution_backward(gradient: Any, x: Any, weight: Any, _bias_shape: Any, *others: Any) -> Any:
    *settings, wanted = others
    if not _is_sound(x, weight):
        return NotImplemented
    ways = [_own_way(x, weight, _Settings(*settings), part) for part in (_Part.OF_INPUT, _Part.OF_WEIGHT)]
    left = [*(is_wanted and way is None for is_wanted, way in zip(wanted, ways, strict=False)), False]
    of_input: Any = None
    of_weight: Any = None
    if any(left):
        operands = _for_library(gradient, x, weight)
        if left == list(wanted) and _are_same(operands, (gradient, x, weight)):
            return NotImplemented
        of_input, of_weight, _ = _aten.convolution_backward(*operands, None, *settings, left)
    if wanted[0]:
        of_input = laid_out_like((ways[0].of_input(gradient) if ways[0] else of_input).to(x.dtype), x, weight)
    if wanted[1]:
        of_weight = laid_out_like((ways[1].of_weight(gradient) if ways[1] else of_weight).to(x.dtype), weight)
    return of_input, of_weight, gradient.sum([0, *range(2, x.ndim)]) if wanted[2] else None


CONVOLUTIONS: dict[Any, Callable[..., Any]] = {
    _aten.convolution.default: _convolution,
    _aten.convolution_backward.default: _convolution_backward,
}
