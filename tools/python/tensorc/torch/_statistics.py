"""Variances and the norms that rest on them, as decompositions. Eager PyTorch's are exact on constant data."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._prims_common import get_computation_dtype
from torch.fx.experimental.symbolic_shapes import guard_or_true

_aten = torch.ops.aten
_batch_norm_in_evaluation = decomposition_table[_aten._native_batch_norm_legit_functional.default]
_QUICK_AT_F64 = ((7, 0), (8, 0), (9, 0), (10, 0))
"""The compute capabilities whose f64 is half as fast as their f32, and not a 64th."""


def _widened(x: Any) -> Any:
    return x.to(get_computation_dtype(x.dtype))


def _with_range(x: Any) -> Any:
    """On a CPU eager PyTorch sums some squares in f64, where no square of an f32 overflows or underflows."""
    return x.to(torch.promote_types(x.dtype, torch.float64)) if x.is_cpu and x.dtype != torch.float16 else _widened(x)


def _first(x: Any, axes: Sequence[int]) -> Any:
    for axis in axes:
        x = _aten.slice(x, axis, 0, 1)
    return x


def _moments(x: Any, axes: Sequence[int]) -> tuple[Any, Any]:
    """The biased variance and the mean. Differences from a first element leave nothing to round in a constant."""
    pivot = _first(x, axes)
    mean = pivot + (x - pivot).mean(axes, keepdim=True)
    deviation = (x - mean).abs() if x.is_complex() else x - mean
    return (deviation * deviation).mean(axes, keepdim=True), mean


def _takes_one_pass(x: Any, axes: Sequence[int]) -> bool:
    """Whether f64 has digits to spare and is quick. A GPU has a row at hand anyway, but reads a column twice."""
    if x.is_complex() or x.dtype == torch.float64 or x.is_cpu:
        return bool(x.dtype in (torch.float32, torch.bfloat16))
    has_quick_f64 = x.is_cuda and torch.cuda.get_device_capability(x.device) in _QUICK_AT_F64
    return bool(has_quick_f64 and any(axis % x.ndim == 0 for axis in axes))


def _moments_in_one_pass(x: Any, axes: Sequence[int]) -> tuple[Any, Any]:
    """The same in f64. The subtraction can lose only as many digits as the count has."""
    x = x.to(torch.float64)
    pivot = _first(x, axes)
    offset = x - pivot
    shift = offset.mean(axes, keepdim=True)
    return ((offset * offset).mean(axes, keepdim=True) - shift * shift).clamp(min=0), pivot + shift


def _moments_with_range(x: Any, axes: Sequence[int]) -> tuple[Any, Any]:
    return _moments_in_one_pass(x, axes) if _takes_one_pass(x, axes) else _moments(_with_range(x), axes)


def _spread(takes_root: bool, with_mean: bool) -> Callable[..., Any]:
    def decomposition(x: Any, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
        if x.ndim == 0 or guard_or_true(x.numel() == 0):
            return NotImplemented
        axes = list(dim or range(x.ndim))
        spread, mean = _moments_with_range(x, axes)
        if with_mean and mean.dtype == x.dtype:  # A first element that is an outlier has cost the mean some digits.
            rest = (x - mean).mean(axes, keepdim=True)
            mean = torch.where(mean - mean == 0, mean + rest, mean)  # `isfinite` of complex numbers works in place.
        if correction != 0:
            count, lost = math.prod(x.shape[axis] for axis in axes), 1 if correction is None else correction
            spread = spread * (count / (count - lost) if count > lost else math.inf)
        results = (spread.sqrt() if takes_root else spread).to(x.dtype.to_real()), mean.to(x.dtype)
        spread, mean = (each if keepdim else each.squeeze(axes) for each in results)
        return (spread, mean) if with_mean else spread

    return decomposition


def _normalized(x: Any, axes: Sequence[int], eps: float) -> tuple[Any, Any, Any]:
    x = _widened(x)
    variance, mean = _moments(x, axes)
    scale = (variance + eps).rsqrt()
    return (x - mean) * scale, mean, scale


def _affine(x: Any, weight: Any, bias: Any) -> Any:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _type_of_parameters(x: Any, *parameters: Any) -> Any:
    """They all have that of x, or all that in which it is computed. Otherwise this is None."""
    dtypes = {each.dtype for each in parameters if each is not None} or {x.dtype}
    return dtypes.pop() if dtypes in ({x.dtype}, {get_computation_dtype(x.dtype)}) else None


def _layer_norm(x: Any, shape: Sequence[Any], weight: Any, bias: Any, eps: float) -> Any:
    if guard_or_true(x.numel() == 0):
        return NotImplemented
    result, mean, scale = _normalized(x.contiguous(), list(range(x.ndim - len(shape), x.ndim)), eps)
    saved = _type_of_parameters(x, weight, bias) if x.is_cpu else mean.dtype
    return _affine(result, weight, bias).to(x.dtype), mean.to(saved), scale.to(saved)


def _group_norm(x: Any, weight: Any, bias: Any, items: Any, channels: Any, size: Any, groups: int, eps: float) -> Any:
    saved = _type_of_parameters(x, weight, bias)
    if guard_or_true(x.numel() == 0) or saved is None or (saved != x.dtype and not x.is_cpu):
        return NotImplemented
    result, mean, scale = _normalized(x.reshape(items, groups, channels // groups, size), [2, 3], eps)
    weight, bias = (None if each is None else each.reshape(groups, -1, 1) for each in (weight, bias))
    result = _affine(result, weight, bias).to(x.dtype).reshape(x.shape)
    return result, mean.squeeze((2, 3)).to(saved), scale.squeeze((2, 3)).to(saved)


def _group_norm_backward(gradient: Any, x: Any, mean: Any, scale: Any, weight: Any, *sizes: Any) -> Any:
    """PyTorch's own multiplies before it subtracts the mean, and so loses the digits of data that is far from zero."""
    items, channels, size, groups, wanted = sizes
    shape = (items, groups, channels // groups, size)
    gradient, scale = _widened(gradient).reshape(shape), scale[..., None, None]
    unit = (_widened(x).reshape(shape) - mean[..., None, None]) * scale
    sums = [each.sum(3, keepdim=True) for each in (gradient * unit, gradient)]
    weight = 1 if weight is None else weight.reshape(groups, -1, 1)
    slope, shift = ((each * weight).mean(2, keepdim=True) / size for each in sums)
    of_x = (gradient * weight - shift - unit * slope) * scale
    of_weight, of_bias = (each.sum(0).reshape(channels).to(mean.dtype) for each in sums)
    results = of_x.to(x.dtype).reshape(x.shape), of_weight, of_bias
    return tuple(each if is_wanted else None for each, is_wanted in zip(results, wanted, strict=True))


def _batch_norm(x: Any, weight: Any, bias: Any, old_mean: Any, old_variance: Any, *settings: Any) -> Any:
    """With the new running mean and variance, if there are old ones."""
    is_training, momentum, eps = settings
    if not is_training:
        return _batch_norm_in_evaluation(x, weight, bias, old_mean, old_variance, *settings)
    saved = _type_of_parameters(x, weight, bias, old_mean, old_variance)
    if guard_or_true(x.numel() == 0) or saved is None:
        return NotImplemented
    wide, count = get_computation_dtype(x.dtype), x.numel() // x.shape[1]
    variance, mean = _moments_with_range(x, [0, *range(2, x.ndim)])
    mean, scale = mean.to(wide), (variance + eps).rsqrt().to(wide)
    weight, bias = (None if each is None else each.reshape(mean.shape) for each in (weight, bias))
    result = _affine((x - mean) * scale, weight, bias).to(x.dtype)
    statistics = [each.flatten().to(saved if x.is_cpu else wide) for each in (mean, scale)]
    if old_mean is None:
        return result, *statistics
    unbiased = variance * (count / (count - 1))
    pairs = (old_mean, mean), (old_variance, unbiased)
    running = (((1 - momentum) * _widened(old) + momentum * new.flatten()).to(old.dtype) for old, new in pairs)
    return result, *statistics, *running


def _batch_norm_without_history(x: Any, weight: Any, bias: Any, *settings: Any) -> Any:
    return _batch_norm(x, weight, bias, None, None, *settings)


def _vector_norm(x: Any, ord: float = 2, dim: Any = None, keepdim: bool = False, **options: Any) -> Any:
    """PyTorch's own keeps an axis of extent 1 if that is counted from the end."""
    axes = [axis % max(x.ndim, 1) for axis in dim] if dim else None
    return decomposition_table[_aten.linalg_vector_norm.default](x, ord, axes, keepdim, **options)


STATISTICS: dict[Any, Callable[..., Any]] = {
    _aten.var.correction: _spread(takes_root=False, with_mean=False),
    _aten.var_mean.correction: _spread(takes_root=False, with_mean=True),
    _aten.std.correction: _spread(takes_root=True, with_mean=False),
    _aten.std_mean.correction: _spread(takes_root=True, with_mean=True),
    _aten._native_batch_norm_legit_functional.default: _batch_norm,
    _aten._native_batch_norm_legit.no_stats: _batch_norm_without_history,
    _aten.linalg_vector_norm.default: _vector_norm,
    _aten.native_layer_norm.default: _layer_norm,
    _aten.native_group_norm.default: _group_norm,
    _aten.native_group_norm_backward.default: _group_norm_backward,
}
