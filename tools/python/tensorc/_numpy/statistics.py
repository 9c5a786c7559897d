"""Reductions, running totals and differences. Some hide builtins, such as `sum`, which this module must not use."""

import math
from collections.abc import Callable
from typing import Any

from tensorc._core import Error
from tensorc._dtype import DType
from tensorc._expr import Expr, call_op, ops
from tensorc._numpy import shapes
from tensorc._numpy.base import axes_in, axis_in, dtype_of, dtype_or, extents, inexact, only, operand, tensor
from tensorc._numpy.elementwise import isclose
from tensorc._numpy.shapes import atleast_1d, atleast_2d, moveaxis
from tensorc._picked import Picked, masked_reduction

__all__ = ["all", "allclose", "amax", "amin", "any", "array_equal", "average", "corrcoef", "count_nonzero", "cov"]
__all__ += [
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "diff",
    "gradient",
    "max",
    "mean",
    "median",
    "min",
]
__all__ += [
    "nanargmax",
    "nanargmin",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
]
__all__ += ["percentile", "prod", "ptp", "quantile", "std", "sum", "trapezoid", "var"]

_JOINS: dict[str, Callable[[Expr, Any], Expr]] = {
    "sum": lambda a, b: a + b,
    "prod": lambda a, b: a * b,
    "min": ops.minimum,
    "max": ops.maximum,
}


def _reduce(
    name: str, a: Any, axis: Any, dtype: Any, keepdims: Any, where: Any, initial: Any = None, **more: Any
) -> Expr:
    wanted = dtype_or(dtype)
    a = tensor(a, wanted)
    axis = None if axis is None else axes_in(a.ndim, axis) if not a._is_picked else axis
    if initial is not None and not a._is_picked and math.prod(extents(a)[n] for n in axes_in(a.ndim, axis)) == 0:
        result = ops.sum(a, axis, keepdims)
        return ops.full(extents(result), initial, wanted or (a if name in ("min", "max") else result).dtype)
    if where is not True:
        result = masked_reduction(name, a, tensor(where), axis, keepdims, **more)
    elif isinstance(a, Picked) and a._is_picked and initial is not None:
        reduced = a.reduced(name, axis, keepdims=keepdims, may_be_empty=True)
        result = call_op(name, (a, axis, keepdims), {}) if reduced is None else reduced
    else:
        result = call_op(name, (a, axis), {"keepdims": keepdims, **more})
    if initial is not None:
        result = _JOINS[name](result, tensor(initial, result.dtype))
    return result if wanted is None or name in ("var", "std") else ops.astype(result, wanted)


def _total(name: str) -> Callable[..., Expr]:
    def total(
        a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, initial: Any = None, where: Any = True
    ) -> Expr:
        return _reduce(name, a, axis, dtype, keepdims, where, initial)

    return total


def _extremum(name: str) -> Callable[..., Expr]:
    def extremum(a: Any, axis: Any = None, *, keepdims: Any = False, initial: Any = None, where: Any = True) -> Expr:
        return _reduce(name, a, axis, None, keepdims, where, initial)

    return extremum


def _spread(name: str) -> Callable[..., Expr]:
    def spread(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        *,
        ddof: Any = 0,
        keepdims: Any = False,
        where: Any = True,
        correction: Any = None,
    ) -> Expr:
        return _reduce(name, a, axis, dtype, keepdims, where, ddof=ddof if correction is None else correction)

    return spread


sum, prod, mean = _total("sum"), _total("prod"), _total("mean")
min, max, any, all = _extremum("min"), _extremum("max"), _extremum("any"), _extremum("all")
var, std = _spread("var"), _spread("std")
amin, amax = min, max


def _without_nan(reduce: Callable[..., Expr]) -> Callable[..., Expr]:
    def skipping(a: Any, axis: Any = None, *more: Any, where: Any = True, **named: Any) -> Expr:
        a = tensor(a)
        is_kept = ~ops.isnan(a) & operand(where)
        result = reduce(a, axis, *more, where=is_kept, **named)
        if reduce not in (min, max) or a.dtype.kind not in "fc" or "initial" in named:
            return result
        return ops.where(any(is_kept, axis, keepdims=named.get("keepdims", False)), result, math.nan)

    return skipping


nansum, nanprod, nanmean, nanvar, nanstd, nanmin, nanmax = map(_without_nan, (sum, prod, mean, var, std, min, max))


def _with_nan_as(value: float, a: Any) -> Expr:
    a = tensor(a)
    return ops.where(ops.isnan(a), value, a) if a.dtype.kind in "fc" else a


def nanargmax(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Expr:
    return ops.argmax(_with_nan_as(-math.inf, a), axis, keepdims)


def nanargmin(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Expr:
    return ops.argmin(_with_nan_as(math.inf, a), axis, keepdims)


def nancumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Expr:
    return cumsum(_with_nan_as(0, a), axis, dtype)


def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Expr:
    return max(a, axis, keepdims=keepdims) - min(a, axis, keepdims=keepdims)


def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Expr:
    return sum(tensor(a, DType.bool), axis, keepdims=keepdims)


def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Expr:
    return all(isclose(a, b, rtol, atol, equal_nan))


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    a1, a2 = tensor(a1), tensor(a2)
    return extents(a1) == extents(a2) and all((a1 == a2) | (ops.isnan(a1) & ops.isnan(a2) & equal_nan))


def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    a = inexact(a)
    weights = ops.ones(extents(a), a.dtype) if weights is None else tensor(weights)
    if extents(weights) != extents(a):
        axes = axes_in(a.ndim, axis)
        if extents(weights) != tuple(extents(a)[n] for n in axes):
            raise Error(f"average: the weights {weights!r} fit neither {a!r} nor its axes {axis}")
        weights = moveaxis(weights[(..., *[None] * (a.ndim - len(axes)))], range(len(axes)), axes)
    total = sum(a * weights, axis, keepdims=keepdims)
    scale = sum(ops.broadcast_to(weights, extents(a)), axis, total.dtype, keepdims=keepdims)
    return (total / scale, scale) if returned else total / scale


def quantile(a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False) -> Expr:
    only("the method of a quantile", method, "linear")
    return ops.quantile(a := tensor(a), operand(q), axes_in(a.ndim, axis), keepdims)


def percentile(a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False) -> Expr:
    return quantile(a, operand(q) / 100, axis, method=method, keepdims=keepdims)


def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Expr:
    return quantile(a, 0.5, axis, keepdims=keepdims)


def _running(name: str) -> tuple[Callable[..., Expr], Callable[..., Expr]]:
    """NumPy's older function, and the array API's."""

    def flattening(a: Any, axis: int | None = None, dtype: Any = None) -> Expr:
        wanted = dtype_or(dtype)
        return tensor(call_op(name, (tensor(a, wanted), axis), {}), wanted)

    def standard(x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False) -> Expr:
        x = atleast_1d(x)
        if axis is None and x.ndim > 1:
            raise ValueError(f"{x!r} has several axes, so a running total needs one of them")
        totals = flattening(x, axis, dtype)
        widths = [(int(include_initial and n == axis_in(x.ndim, axis or 0)), 0) for n in range(x.ndim)]
        return ops.pad(totals, widths, constant_values=name == "cumprod") if include_initial else totals

    return flattening, standard


cumsum, cumulative_sum = _running("cumsum")
cumprod, cumulative_prod = _running("cumprod")


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Expr:
    a = tensor(a)
    ends = [tensor(each) for each in (prepend, a, append) if each is not None]
    edge = [1 if each == axis_in(a.ndim, axis) else extent for each, extent in enumerate(extents(a))]
    return ops.diff(ops.concat([x if x.ndim else ops.broadcast_to(x, edge) for x in ends], axis) if n else a, n, axis)


def _slope(f: Expr, axis: int, spacing: Any, edge_order: int) -> Expr:
    if extents(f)[axis] <= edge_order:
        raise Error(f"gradient: axis {axis} of {f!r} needs more than {edge_order} elements")
    f, spacing = moveaxis(f, axis, -1), operand(spacing)
    if getattr(spacing, "ndim", 0):
        steps = ops.diff(inexact(spacing))
        rises = ops.diff(f) / steps
        bends = ops.diff(rises) / (steps[:-1] + steps[1:])
        inner, ends = rises[..., :-1] + bends * steps[:-1], (steps[0], steps[-1])
    else:
        rises = ops.diff(f) / spacing
        bends = ops.diff(rises) / (2 * spacing)
        inner, ends = (f[..., 2:] - f[..., :-2]) / (2.0 * spacing), (spacing, spacing)
    first, last = rises[..., :1], rises[..., -1:]
    if edge_order == 2:
        first, last = first - bends[..., :1] * ends[0], last + bends[..., -1:] * ends[1]
    return ops.astype(moveaxis(ops.concat([first, inner, last], -1), -1, axis), f.dtype)


def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    only("edge_order", int(edge_order), 1, 2)
    f = inexact(f)
    axes = axes_in(f.ndim, axis)
    spacings = varargs if len(varargs) > 1 else (varargs or (1.0,)) * len(axes)
    slopes = tuple(_slope(f, each, spacing, int(edge_order)) for each, spacing in zip(axes, spacings, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Expr:
    y = moveaxis(y, axis, -1)
    if x is not None:
        dx = ops.diff(x if (x := tensor(x)).ndim == 1 else moveaxis(x, axis, -1))
    return sum(operand(dx) * (y[..., 1:] + y[..., :-1]) / 2.0, -1)


def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None, *, dtype: Any = None) -> Expr:
    parts = [x.T if not rowvar and x.ndim == 2 else atleast_2d(x) for x in map(tensor, (m,) if y is None else (m, y))]
    rows = ops.concat(parts)
    if rows.ndim != 2:
        raise Error(f"cov: needs vectors or matrices, but got {rows!r}")
    rows = rows * tensor(1.0) if dtype is None else tensor(rows, dtype_of(dtype))
    centered = rows - mean(rows, 1, keepdims=True)
    freedom = ops.maximum(extents(rows)[1] - (int(not bias) if ddof is None else ddof), 0)
    return shapes.squeeze(centered @ centered.mH / freedom)


def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Expr:
    covariances = cov(x, y, rowvar, dtype=dtype)
    if not covariances.ndim:
        return covariances / covariances
    deviations = ops.sqrt(ops.real(ops.diagonal(covariances)))
    ratios = covariances / deviations[:, None] / deviations
    return ratios if ratios.dtype.kind == "c" else ops.clip(ratios, -1, 1)
