"""`scipy.special`. SciPy also looks here when it is given the array API's namespace."""

import math
from typing import Any

from tensorc._expr import Expr, ops
from tensorc._numpy.base import inexact, tensor
from tensorc._numpy.elementwise import UFUNCS, Rule, ufuncs_of


def _xlogy(x: Any, y: Any) -> Expr:
    return ops.where((x == 0) & ~ops.isnan(y), 0, x * ops.log(y))


def _rel_entr(x: Any, y: Any) -> Expr:
    outside = ops.where((x == 0) & (y >= 0), 0, ops.where(ops.isnan(x) | ops.isnan(y), x + y, math.inf))
    return ops.where((x > 0) & (y > 0), x * ops.log(x / y), outside)


_RULES: dict[str, Rule] = {
    "erf": ops.erf,
    "expit": ops.sigmoid,
    "logit": lambda p: ops.where(ops.abs(p - 0.5) < 0.25, 2 * ops.atanh(2 * p - 1), ops.log(p / (1 - p))),
    "log_expit": lambda x: -ops.logaddexp(0, -x),
    "xlogy": _xlogy,
    "xlog1py": lambda x, y: ops.where((x == 0) & ~ops.isnan(y), 0, x * ops.log1p(y)),
    "entr": lambda x: ops.where(x < 0, -math.inf, 0 - _xlogy(x, x)),
    "rel_entr": _rel_entr,
}
SPECIAL_UFUNCS = ufuncs_of(_RULES) | {name: UFUNCS[name] for name in ("expm1", "log1p", "exp2", "cbrt")}
globals().update(SPECIAL_UFUNCS)


def softplus(x: Any) -> Expr:
    return ops.logaddexp(0, inexact(x))


def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False) -> Any:
    a = inexact(a)
    if b is None and not return_sign:
        return ops.logsumexp(a, axis, keepdims)
    weights = 1 if b is None else tensor(b)
    a = ops.where(weights == 0, -math.inf, a)
    top = ops.stop_gradient(ops.max(a, axis, True))
    top = ops.where(ops.isfinite(top), top, 0)
    total = ops.sum(weights * ops.exp(a - top), axis, keepdims)
    logarithm = ops.log(abs(total) if return_sign else total) + ops.reshape(top, total._node.extents)
    return (logarithm, ops.sign(total)) if return_sign else logarithm


def softmax(x: Any, axis: Any = None) -> Expr:
    return ops.softmax(inexact(x), axis) if isinstance(axis, int) else ops.exp(log_softmax(x, axis))


def log_softmax(x: Any, axis: Any = None) -> Expr:
    x = inexact(x)
    return ops.log_softmax(x, axis) if isinstance(axis, int) else x - ops.logsumexp(x, axis, True)


__all__ = [*SPECIAL_UFUNCS, "log_softmax", "logsumexp", "softmax", "softplus"]
