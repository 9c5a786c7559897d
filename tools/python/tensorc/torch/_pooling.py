"""Pooling and its gradients, as decompositions. A gradient looks up the windows of each place, and scatters nothing."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._prims_common import get_computation_dtype
from torch.fx.experimental.symbolic_shapes import guard_or_true

from tensorc.torch._windows import Axis, along, axes_of, covering, laid_out_like, windows

_aten = torch.ops.aten


def _last(count: int) -> list[int]:
    return list(range(-count, 0))


def _greatest_tap(x: Any, count: int) -> tuple[Any, Any]:
    """Its value, and its number. That may be saved in a byte."""
    taps = x.flatten(-count)
    numbers = taps.argmax(-1).to(torch.uint8 if taps.shape[-1] <= 256 else torch.int32)
    return x.amax(_last(count)), numbers.to(torch.int32)


def _digits(numbers: Any, extents: Sequence[int]) -> list[Any]:
    return [numbers // math.prod(extents[n + 1 :]) % extent for n, extent in enumerate(extents)]


def _flat_places(places: Sequence[Any], extents: Sequence[Any]) -> Any:
    return functools.reduce(torch.add, (each * math.prod(extents[n + 1 :]) for n, each in enumerate(places)))


def _gradient_of_greatest(gradients: Any, places: Any, x: Any, count: int) -> Any:
    """Each has, for each element of `x`, the windows that could have chosen it."""
    extents = x.shape[-count:]
    own = torch.arange(math.prod(extents), device=x.device, dtype=torch.int32).reshape(*extents, *[1] * count)
    return laid_out_like(torch.where(places == own, gradients, 0).sum(_last(count)).to(x.dtype), x)


def _widened(x: Any) -> Any:
    return x.to(get_computation_dtype(x.dtype))


def _max_axes(
    count: int, x: Any, taps: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False
) -> list[Axis]:
    return axes_of(x.shape[-count:], taps, stride or taps, padding, dilation, rounds_up=ceil_mode)


def _max_pool(count: int, x: Any, *settings: Any) -> Any:
    axes = _max_axes(count, x, *settings)
    values, numbers = _greatest_tap(windows(x, axes, -math.inf), count)
    places = []
    for n, (axis, tap) in enumerate(zip(axes, _digits(numbers, [axis.taps for axis in axes]), strict=True)):
        place = along(axis.starts(x.device), n, count) + tap * axis.dilation
        places.append(torch.where(place < 0, place % axis.dilation, place) if axis.padding else place)  # All are -inf.
    return laid_out_like(values, x), laid_out_like(_flat_places(places, x.shape[-count:]).to(torch.int64), x)


def _max_pool_backward(count: int, gradient: Any, x: Any, *settings: Any) -> Any:
    axes, places = _max_axes(count, x, *settings[:-1]), settings[-1].to(torch.int32)
    return _gradient_of_greatest(covering(_widened(gradient), axes), covering(places, axes, -1), x, count)


def _averaging(
    count: int,
    x: Any,
    taps: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: Any = None,
) -> tuple[list[Axis], Any]:
    """The axes, and what each window's sum is divided by."""
    axes = _max_axes(count, x, taps, stride, padding, 1, ceil_mode)
    if divisor is not None or not (ceil_mode or (any(axis.padding for axis in axes) and not counts_padding)):
        return axes, divisor or math.prod(axis.taps for axis in axes)
    lengths = []
    for n, axis in enumerate(axes):
        starts, margin = axis.starts(x.device), axis.padding * counts_padding
        lengths.append(
            along((starts + axis.taps).clamp_max(axis.extent + margin) - starts.clamp_min(-margin), n, count)
        )
    return axes, functools.reduce(torch.mul, lengths)


def _average_pool(count: int, x: Any, *settings: Any) -> Any:
    axes, divisor = _averaging(count, x, *settings)
    return laid_out_like((windows(_widened(x), axes).sum(_last(count)) / divisor).to(x.dtype), x)


def _average_pool_backward(count: int, gradient: Any, x: Any, *settings: Any) -> Any:
    axes, divisor = _averaging(count, x, *settings)
    shares = covering(_widened(gradient) / divisor, axes)
    for n, axis in enumerate(axes):
        if axis.taps % axis.stride:
            phases = (torch.arange(axis.extent, device=x.device) + axis.padding) % axis.stride
            earlier = torch.arange(shares.shape[n - count], device=x.device).flip(0) * axis.stride
            is_covered = along(phases, n, 2 * count) + along(earlier, n, count) < axis.taps
            shares = torch.where(is_covered, shares, 0)
    return laid_out_like(shares.sum(_last(count)).to(x.dtype), x)


def _bounds(extent: Any, count: Any, device: Any) -> tuple[Any, Any]:
    """Of `count` adaptive windows. With the two exchanged, they are those of the windows that cover each place."""
    numbers = torch.arange(count, device=device)
    return numbers * extent // count, ((numbers + 1) * extent + count - 1) // count


def _adaptive_windows(x: Any, counts: Sequence[Any], fill: float) -> Any:
    """As `windows`, each filled up to the length of the longest."""
    for count in counts:
        position = x.ndim - len(counts)
        starts, ends = _bounds(x.shape[position], count, x.device)
        longest = (x.shape[position] + 2 * count - 2) // count
        places = starts[:, None] + torch.arange(longest, device=x.device)
        x = _aten._unsafe_index(x, [*[None] * position, places.clamp_max(x.shape[position] - 1)])
        is_inside = (places < ends[:, None]).reshape(count, *[1] * (len(counts) - 1), longest)
        x = torch.where(is_inside, x.movedim(position + 1, -1), fill)
    return x


def _adaptive_sums(x: Any, counts: Sequence[Any]) -> Any:
    for position, count in enumerate(counts, -len(counts)):
        x = _adaptive_windows(x.movedim(position, -1), [count], 0).sum(-1).movedim(-1, position)
    return x


def _areas(x: Any, counts: Sequence[Any]) -> Any:
    bounds = (_bounds(extent, count, x.device) for extent, count in zip(x.shape[-len(counts) :], counts, strict=True))
    return functools.reduce(
        torch.mul, (along(ends - starts, n, len(counts)) for n, (starts, ends) in enumerate(bounds))
    )


def _even_taps(x: Any, counts: Sequence[Any]) -> list[int] | None:
    """If the windows are all alike, and will stay so."""
    pairs = list(zip(x.shape[-len(counts) :], counts, strict=True))
    is_even = all(isinstance(extent, int) and isinstance(count, int) and extent % count == 0 for extent, count in pairs)
    return [extent // count for extent, count in pairs] if is_even else None


def _adaptive_average(count: int, x: Any, counts: Sequence[Any]) -> Any:
    if guard_or_true(math.prod(counts) == 0):
        return NotImplemented
    if taps := _even_taps(x, counts):
        return _average_pool(count, x, taps)
    sums = _adaptive_sums(_widened(x), counts)
    return laid_out_like((sums / _areas(x, counts)).to(x.dtype), x)


def _adaptive_average_backward(count: int, gradient: Any, x: Any) -> Any:
    counts = gradient.shape[-count:]
    if taps := _even_taps(x, counts):
        return _average_pool_backward(count, gradient, x, taps)
    shares = _adaptive_sums(_widened(gradient) / _areas(x, counts), x.shape[-count:])
    return laid_out_like(shares.to(x.dtype), x)


def _adaptive_max(count: int, x: Any, counts: Sequence[Any]) -> Any:
    if guard_or_true(math.prod(counts) == 0):
        return NotImplemented
    if taps := _even_taps(x, counts):
        return _max_pool(count, x, taps)
    covered, extents = _adaptive_windows(x, counts, -math.inf), x.shape[-count:]
    values, numbers = _greatest_tap(covered, count)
    starts = (along(_bounds(*pair, x.device)[0], n, count) for n, pair in enumerate(zip(extents, counts, strict=True)))
    places = [start + tap for start, tap in zip(starts, _digits(numbers, covered.shape[-count:]), strict=True)]
    return laid_out_like(values, x), laid_out_like(_flat_places(places, extents).to(torch.int64), x)


def _adaptive_max_backward(count: int, gradient: Any, x: Any, places: Any) -> Any:
    if taps := _even_taps(x, gradient.shape[-count:]):
        return _max_pool_backward(count, gradient, x, taps, places)
    extents = x.shape[-count:]
    gradients = _adaptive_windows(_widened(gradient), extents, 0)
    return _gradient_of_greatest(gradients, _adaptive_windows(places.to(torch.int32), extents, -1), x, count)


def _of_floats(decomposition: Any, count: int) -> Callable[..., Any]:
    """The places within one plane must fit in 32 bits."""

    def guarded(*arguments: Any) -> Any:
        tensors = [each for each in arguments if isinstance(each, torch.Tensor)]
        if not tensors[0].is_floating_point() or any(guard_or_true(each.numel() == 0) for each in tensors):
            return NotImplemented
        if any(guard_or_true(math.prod(each.shape[-count:]) >= 2**31) for each in tensors):
            return NotImplemented
        return decomposition(count, *arguments)

    return guarded


POOLING: dict[Any, Callable[..., Any]] = {
    getattr(_aten, name.format(count)).default: _of_floats(decomposition, count)
    for count in (2, 3)
    for name, decomposition in {
        "max_pool{}d_with_indices": _max_pool,
        "max_pool{}d_with_indices_backward": _max_pool_backward,
        "avg_pool{}d": _average_pool,
        "avg_pool{}d_backward": _average_pool_backward,
        "_adaptive_avg_pool{}d": _adaptive_average,
        "_adaptive_avg_pool{}d_backward": _adaptive_average_backward,
        "adaptive_max_pool{}d": _adaptive_max,
        "adaptive_max_pool{}d_backward": _adaptive_max_backward,
    }.items()
}
