"""NumPy's ufuncs, and the other functions of single elements."""

import functools
import math
from collections.abc import Callable
from typing import Any

from tensorc._core import Error
from tensorc._dtype import DType
from tensorc._expr import Expr, call_op, ops, value_of
from tensorc._numpy.base import dtype_of, inexact, operand, tensor
from tensorc._numpy.types import finfo
from tensorc._views import rearranged

Rule = Callable[..., Any]


def _truth(x: Any) -> Expr:
    return ops.astype(x, DType.bool)


def _floating(x: Any) -> Expr:
    """In the type of `sqrt(x)`."""
    return ops.astype(x, ops.sqrt(x).dtype)


def _skipping_nan(choose: Rule) -> Rule:
    return lambda x, y: ops.where(ops.isnan(x), y, ops.where(ops.isnan(y), x, choose(x, y)))


def _fmod(x: Any, y: Any) -> Expr:
    rest = ops.abs(x) % ops.abs(y)
    return ops.copysign(rest, x) if rest.dtype.kind == "f" else ops.where(x < 0, -rest, rest)


def _heaviside(x: Any, at_zero: Any) -> Expr:
    return ops.where(x == 0, at_zero, ops.maximum(ops.sign(_floating(x)), 0))


_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//", "remainder": "%"}
_OPERATORS |= {
    "pow": "**",
    "negative": "-",
    "positive": "+",
    "bitwise_invert": "~",
    "bitwise_and": "&",
    "bitwise_or": "|",
}
_OPERATORS |= {
    "bitwise_xor": "^",
    "bitwise_left_shift": "<<",
    "bitwise_right_shift": ">>",
    "equal": "==",
    "not_equal": "!=",
}
_OPERATORS |= {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
_OPS = """abs sign sqrt cbrt exp expm1 log log1p log2 log10 logaddexp sin cos tan asin acos atan atan2 sinh cosh tanh
    asinh acosh atanh hypot floor ceil trunc copysign nextafter minimum maximum isnan isinf isfinite signbit conj"""


def _calling(name: str) -> Rule:
    return lambda *operands: call_op(name, operands, {})


_RULES: dict[str, Rule] = {
    **{name: _calling(name) for name in _OPS.split()},
    **{name: _calling(symbol) for name, symbol in _OPERATORS.items()},
    "logical_and": lambda x, y: _truth(x) & _truth(y),
    "logical_or": lambda x, y: _truth(x) | _truth(y),
    "logical_xor": lambda x, y: _truth(x) ^ _truth(y),
    "logical_not": lambda x: ~_truth(x),
    "square": lambda x: x**2,
    "reciprocal": lambda x: ops.astype(1 / x, x.dtype),
    "float_power": lambda x, y: (x * tensor(1.0)) ** y,
    "exp2": lambda x: 2 ** _floating(x),
    "fabs": lambda x: ops.abs(_floating(x)),
    "rint": lambda x: ops.round(_floating(x)),
    "deg2rad": lambda x: _floating(x) * (math.pi / 180),
    "rad2deg": lambda x: _floating(x) * (180 / math.pi),
    "fmax": _skipping_nan(ops.maximum),
    "fmin": _skipping_nan(ops.minimum),
    "fmod": _fmod,
    "heaviside": _heaviside,
    "divmod": lambda x, y: (x // y, x % y),
    "modf": lambda x: (ops.copysign(ops.where(ops.isinf(x), 0, x - ops.trunc(x)), x), ops.trunc(_floating(x))),
}

_OTHER_NAMES = {"absolute": "abs", "true_divide": "divide", "mod": "remainder", "power": "pow", "conjugate": "conj"}
_OTHER_NAMES |= {
    "invert": "bitwise_invert",
    "bitwise_not": "bitwise_invert",
    "radians": "deg2rad",
    "degrees": "rad2deg",
}
_OTHER_NAMES |= {"left_shift": "bitwise_left_shift", "right_shift": "bitwise_right_shift"}
_OTHER_NAMES |= {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")}


def _is_number(value: Any) -> bool:
    return not isinstance(value, Expr) or value._is_weak


def _apply(rule: Rule, /, *given: Any, dtype: Any = None) -> Any:
    operands = [operand(each) if dtype is None else tensor(each, dtype_of(dtype)) for each in given]
    return rule(*map(tensor, operands)) if all(map(_is_number, operands)) else rule(*operands)


def ufuncs_of(rules: dict[str, Rule]) -> dict[str, Rule]:
    return {name: functools.partial(_apply, rule) for name, rule in rules.items()}


UFUNCS = ufuncs_of(_RULES)
UFUNCS |= {other: UFUNCS[name] for other, name in _OTHER_NAMES.items()}
globals().update(UFUNCS)  # Some hide builtins, such as `abs`, which this module therefore must not use.


def real(val: Any) -> Expr:
    x = tensor(val)
    return _part(x, "real") if x.dtype.kind == "c" else x


def imag(val: Any) -> Expr:
    return _part(tensor(val), "imag")


def _part(x: Expr, name: str) -> Expr:
    return call_op(name, (x,), {}) if x._is_picked else rearranged(x, (name,), None)


def angle(z: Any, deg: bool = False) -> Expr:
    radians = ops.atan2(imag(z), real(z))
    return radians * (180 / math.pi) if deg else radians


def round(a: Any, decimals: int = 0) -> Expr:
    return ops.round(tensor(a), decimals)


around, fix = round, UFUNCS["trunc"]


def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Expr:
    limits = (a_min if min is None else min, a_max if max is None else max)
    return ops.clip(tensor(a), *(None if each is None else operand(each) for each in limits))


def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return nonzero(condition)
    if len(choices) != 2:
        raise Error("where: needs both of the tensors to choose from")
    return tensor(ops.where(tensor(condition), *map(operand, choices)))


def nonzero(a: Any) -> tuple[Expr, ...]:
    wish = "the number of its nonzero elements is unknown: use np.where(condition, x, y), or np.count_nonzero"
    return tuple(map(tensor, value_of(tensor(a), wish).nonzero()))


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Expr:
    chosen = operand(default)
    for condition, choice in reversed([*zip(condlist, choicelist, strict=True)]):
        chosen = ops.where(tensor(condition), operand(choice), chosen)
    return tensor(chosen)


def piecewise(x: Any, condlist: Any, funclist: Any) -> Expr:
    """Each function gets all of `x`, so it must work element by element."""
    x, conditions = tensor(x), condlist if isinstance(condlist, list | tuple) else [condlist]
    pieces = [each(x) if callable(each) else each for each in funclist]
    default = pieces.pop() if len(pieces) > len(conditions) else 0
    return ops.astype(select(conditions[::-1], pieces[::-1], default), x.dtype)


def isposinf(x: Any) -> Expr:
    return tensor(x) == math.inf


def isneginf(x: Any) -> Expr:
    return tensor(x) == -math.inf


def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Expr:
    x = tensor(x)
    if x.dtype.kind == "c":
        parts = [nan_to_num(each, nan=nan, posinf=posinf, neginf=neginf) for each in (real(x), imag(x))]
        return parts[0] + 1j * parts[1]
    if x.dtype.kind != "f":
        return tensor(+x)
    ends = finfo(x).max if posinf is None else posinf, finfo(x).min if neginf is None else neginf
    return ops.astype(select([ops.isnan(x), isposinf(x), isneginf(x)], [nan, *ends], x), x.dtype)


def sinc(x: Any) -> Expr:
    turned = inexact(x) * math.pi
    return ops.where(turned == 0, 1, ops.sin(turned) / turned)


def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Expr:
    a, b = operand(a), operand(b) * 1.0
    is_close: Expr = ((ops.abs(a - b) <= atol + rtol * ops.abs(b)) & ops.isfinite(b)) | (a == b)
    return is_close | (ops.isnan(a) & ops.isnan(b)) if equal_nan else is_close


__all__ = [
    *UFUNCS,
    "angle",
    "around",
    "clip",
    "fix",
    "imag",
    "isclose",
    "isneginf",
    "isposinf",
    "nan_to_num",
    "nonzero",
]
__all__ += ["piecewise", "real", "round", "select", "sinc", "where"]
