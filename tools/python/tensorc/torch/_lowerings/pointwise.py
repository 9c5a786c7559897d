"""Elementwise ops. The operands are first given one type, by PyTorch's rules, so the language's own never apply."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from tensorc._dtype import DType
from tensorc._expr import Expr
from tensorc.torch._lowerings.base import (
    Checked,
    Lowering,
    OnGpu,
    Operand,
    UnsupportedError,
    dtype_of,
    filled,
    is_inexact,
    is_literal,
    ops,
    to_torch,
    untyped,
    widened,
)


def _fits_16_bits(number: complex) -> bool:
    """Whether both f16 and bf16 hold it exactly."""
    if isinstance(number, complex) or not (number == 0 or 2**-14 <= abs(number) < 2**15):
        return False
    return (math.frexp(number)[0] * 2**8).is_integer()


def _promoted(dtype: DType, *operands: Operand) -> list[Expr]:
    """Beside 16-bit floats, PyTorch keeps a number in f32."""
    is_exact = all(each.dtype == dtype if isinstance(each, Expr) else _fits_16_bits(each) for each in operands)
    return [ops.astype(each, dtype if is_exact else widened(dtype)) for each in operands]


def _promoting(function: Callable[..., Expr]) -> Lowering:
    return lambda dtype, *operands: function(*_promoted(dtype, *operands))


def _selecting(function: Callable[..., Expr]) -> Lowering:
    """For ops whose result is one of their operands."""
    return lambda dtype, *operands: function(*(ops.astype(each, dtype) for each in operands))


def _comparing(function: Callable[..., Expr]) -> Lowering:
    def stand_in(operand: Operand) -> Any:
        if not isinstance(operand, Expr):
            return operand
        return torch.empty([1] * min(operand.ndim, 1), dtype=to_torch(operand.dtype), device="meta")

    def compare(_: DType, a: Operand, b: Operand) -> Expr:
        dtype = dtype_of(torch.result_type(stand_in(a), stand_in(b)))
        return function(ops.astype(a, dtype), ops.astype(b, dtype))

    return compare


def _adding(function: Callable[[Expr, Expr], Expr]) -> Lowering:
    def add(dtype: DType, a: Operand, b: Operand, alpha: Operand = 1) -> Expr:
        if is_literal(alpha, 1):
            return function(*_promoted(dtype, a, b))
        x, y, scale = _promoted(dtype, a, b, alpha)
        return function(x, scale * y)

    return add


def _dividing(divide: Callable[..., Expr]) -> Lowering:
    """A number that is zero has been refused before."""

    def lowering(dtype: DType, a: Operand, b: Operand, **keywords: Any) -> Expr | Checked:
        result = divide(dtype, a, b, **keywords)
        if is_inexact(dtype) or not isinstance(b, Expr):
            return result
        return Checked(result, (ops.astype(b, dtype) == 0) & (result.size > 0), OnGpu.IGNORES)

    return lowering


def _remainder(dtype: DType, a: Operand, b: Operand) -> Expr:
    """Unlike the rest of arithmetic, it rounds a number to 16 bits."""
    return ops.astype(a, dtype) % ops.astype(b, dtype)


def _divide(dtype: DType, a: Operand, b: Operand, rounding_mode: str | None = None) -> Expr:
    x, y = _promoted(dtype, a, b)
    if rounding_mode is None:
        return x / y
    if rounding_mode == "floor":
        return x // y
    if is_inexact(dtype):
        return ops.trunc(x / y)
    return x // y + ops.astype(((x < 0) != (y < 0)) & (x % y != 0), dtype)


def _power(dtype: DType, base: Operand, exponent: Operand) -> Expr:
    if not is_inexact(dtype) and isinstance(exponent, Expr):
        raise UnsupportedError("an integer's exponent may be negative")
    x, y = _promoted(dtype, base, exponent)
    return ops.rsqrt(x) if is_literal(exponent, -0.5) and not to_torch(dtype).is_complex else x**y


def _clamp(dtype: DType, x: Expr, min: Operand | None = None, max: Operand | None = None) -> Expr:
    return ops.clip(*(None if each is None else ops.astype(each, dtype) for each in (x, min, max)))


def _sign(x: Expr) -> Expr:
    """That of NaN is 0."""
    return ops.sign(x) if to_torch(x.dtype).is_complex else ops.where(x > 0, 1, ops.where(x < 0, -1, 0))


def _where(dtype: DType, condition: Expr, x: Operand, y: Operand) -> Expr:
    return ops.where(condition, ops.astype(x, dtype), ops.astype(y, dtype))


def _masked_fill(dtype: DType, x: Expr, mask: Expr, value: Operand) -> Expr | Checked:
    """A tensor as the value must fit, like a number."""
    result = _where(dtype, mask, value, x)
    if not isinstance(value, Expr) or value.dtype == dtype:
        return result
    changed = ops.astype(ops.astype(value, dtype), value.dtype)
    is_lost = ops.isinf(changed) & ~ops.isinf(value) if is_inexact(dtype) else changed != value
    return Checked(result, is_lost, OnGpu.RAISES)


def _shifting(function: Callable[[Expr, Expr], Expr]) -> Lowering:
    def shift(dtype: DType, x: Operand, count: Operand) -> Expr:
        if is_inexact(dtype) or dtype is DType.bool:
            raise UnsupportedError("tensorc shifts only integers")
        return function(ops.astype(x, dtype), ops.astype(count, dtype))

    return shift


def _copy(x: Expr, *_: Any, **__: Any) -> Expr:
    return x


_FUNCTIONS = (
    *("sqrt", "rsqrt", "exp", "expm1", "log", "log1p", "log2", "log10"),
    *("sin", "cos", "tanh", "erf", "sigmoid", "floor", "ceil", "trunc"),
)
_LOGIC: dict[str, Callable[..., Expr]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
}

TABLE: dict[str, Lowering] = {
    **{name: _promoting(getattr(ops, name)) for name in _FUNCTIONS},
    **{name: _comparing(getattr(operator, name)) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{f"{kind}_{name}": _selecting(rule) for kind in ("bitwise", "logical") for name, rule in _LOGIC.items()},
    "add": _adding(operator.add),
    "sub": _adding(operator.sub),
    "mul": _promoting(operator.mul),
    "div": _dividing(_divide),
    "true_divide": _divide,
    "floor_divide": _dividing(functools.partial(_divide, rounding_mode="floor")),
    "remainder": _dividing(_remainder),
    "pow": _power,
    "neg": _promoting(operator.neg),
    "reciprocal": _promoting(lambda x: 1 / x),
    "exp2": _promoting(lambda x: 2**x),
    "round.default": untyped(ops.round),
    **dict.fromkeys(("__lshift__", "bitwise_left_shift"), _shifting(operator.lshift)),
    **dict.fromkeys(("__rshift__", "bitwise_right_shift"), _shifting(operator.rshift)),
    "abs": untyped(ops.abs),
    "sign": untyped(_sign),
    "sgn": untyped(_sign),
    "_conj_physical": untyped(ops.conj),
    "isnan": untyped(ops.isnan),
    "isinf": untyped(ops.isinf),
    "isposinf": untyped(lambda x: x == math.inf),
    "isneginf": untyped(lambda x: x == -math.inf),
    "maximum": _selecting(ops.maximum),
    "minimum": _selecting(ops.minimum),
    "relu": lambda dtype, x: _clamp(dtype, x, 0),
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda dtype, x, max: _clamp(dtype, x, None, max),
    "where.self": _where,
    "masked_fill.Scalar": lambda dtype, x, mask, value: _where(dtype, mask, value, x),
    "masked_fill.Tensor": _masked_fill,
    "fill": lambda dtype, x, value: filled(x.shape, value, dtype),
    "zero": lambda dtype, x: filled(x.shape, 0, dtype),
    "copy.default": lambda dtype, x, source, non_blocking=False: filled(x.shape, source, dtype),
    **dict.fromkeys(("clone", "_to_copy", "prims.convert_element_type"), untyped(_copy)),
}
