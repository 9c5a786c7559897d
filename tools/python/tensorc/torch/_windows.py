"""Sliding windows over the last axes of a tensor, as views, for pooling and convolutions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch._prims_common import suggest_memory_format


class Axis(NamedTuple):
    """Window `o` covers the places `o * stride - padding + k * dilation`, for each `k` below `taps`."""

    extent: Any
    windows: Any
    taps: int
    stride: int
    padding: int
    dilation: int

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def starts(self, device: Any) -> Any:
        return torch.arange(self.windows, device=device, dtype=torch.int32) * self.stride - self.padding


def for_each_axis(numbers: int | Sequence[int], count: int) -> list[int]:
    listed = [numbers] if isinstance(numbers, int) else [*map(int, numbers)]
    return listed * count if len(listed) == 1 else listed


def axes_of(extents: Sequence[Any], *settings: int | Sequence[int], rounds_up: bool = False) -> list[Axis]:
    """The settings are the fields from `taps` on."""
    axes = []
    for extent, *numbers in zip(extents, *(for_each_axis(each, len(extents)) for each in settings), strict=True):
        axis = Axis(extent, 0, *numbers)
        last = (extent + 2 * axis.padding - axis.span + (axis.stride - 1) * rounds_up) // axis.stride
        if rounds_up and last * axis.stride >= extent + axis.padding:  # No window starts in the padding at the end.
            last -= 1
        axes.append(axis._replace(windows=last + 1))
    return axes


def along(vector: Any, axis: int, count: int) -> Any:
    """In a shape that broadcasts along one of the last `count` axes."""
    return vector.reshape(-1, *[1] * (count - 1 - axis))


def windows(x: Any, axes: Sequence[Axis], fill: float = 0) -> Any:
    """The last axes become those of the windows, and the taps of each follow them."""
    ends = [(each.padding, (each.windows - 1) * each.stride + each.span - each.padding - each.extent) for each in axes]
    x = torch.constant_pad_nd(x, [width for pair in reversed(ends) for width in pair], fill)
    for axis in axes:
        x = x.unfold(-len(axes), axis.span, axis.stride)
        x = x[..., :: axis.dilation] if axis.dilation > 1 else x
    return x


def covering(y: Any, axes: Sequence[Axis], fill: float = 0) -> Any:
    """For each place, the values in `y` of all windows that could cover it, along further axes.

    The last along those is the last window that starts at the place or before it.
    """
    reversed_axes = []
    for position, axis in enumerate(axes, y.ndim - len(axes)):
        count = -(-axis.span // axis.stride)
        y = y.repeat_interleave(axis.stride, position) if axis.stride > 1 else y
        padding = (count - 1) * axis.stride - axis.padding
        reversed_axes.append(Axis(y.shape[position], axis.extent, count, 1, padding, axis.stride))
    return windows(y, reversed_axes, fill)


def laid_out_like(result: Any, *operands: Any) -> Any:
    """Its channels are last in memory if those of any operand are, as in PyTorch's own kernels."""
    formats = (suggest_memory_format(each) for each in operands if each.ndim == result.ndim)
    chosen = next((each for each in formats if each != torch.contiguous_format), torch.contiguous_format)
    return result.clone(memory_format=chosen)
