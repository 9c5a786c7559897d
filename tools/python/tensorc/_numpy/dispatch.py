"""The calls that NumPy hands over, and the methods of a traced tensor."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorc import _numpy as namespace
from tensorc._core import Error
from tensorc._expr import Expr, value_of
from tensorc._numpy import creation, indexing, linalg, shapes, special, types, ufunc_methods
from tensorc._numpy.base import target, tensor
from tensorc._numpy.elementwise import UFUNCS
from tensorc._trees import flatten, unflatten
from tensorc._views import can_hold

_MODULES: dict[str, Any] = {"numpy": namespace, "numpy.lib.stride_tricks": namespace, "numpy.linalg": linalg}

_WITHOUT_EFFECT = ("subok", "casting", "like", "overwrite_input", "writeable")
"""Parameters that make no difference to the values."""

_INSTEAD = {
    **dict.fromkeys(("argwhere", "flatnonzero", "extract", "trim_zeros"), "use np.where with three arguments"),
    **dict.fromkeys(
        ("unique", "unique_values", "unique_counts", "unique_inverse", "unique_all"), "sort, and compare neighbours"
    ),
    **dict.fromkeys(("union1d", "intersect1d", "setdiff1d"), "use np.isin"),
    "bincount": "use np.add.at on np.zeros of the length that you want",
}
"""For functions whose results have shapes that depend on the data."""


@functools.cache
def _parameters_of(function: Any) -> list[str]:
    """Those that NumPy takes by position. Ours take them by name from `out` on."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Before NumPy 2.4, those that are written in C have none.
        return []
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]


def _written(out: Any, result: Any, where: Any = True) -> Any:
    if isinstance(result, tuple):
        return tuple(_written(*each, where) for each in zip(out, result, strict=True))
    out = target(out[0] if isinstance(out, tuple) else out)
    if not can_hold(out.dtype, result.dtype):
        raise Error(f"out is {out!r}, which cannot hold the result, {result!r}")
    indexing.copyto(out, result, where=where)
    return out


def _call(label: str, ours: Callable[..., Any], positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
    named = {name: value for name, value in named.items() if name not in _WITHOUT_EFFECT}
    out = named.pop("out", None)
    try:
        inspect.signature(ours).bind(*positional, **named)
    except TypeError as error:
        raise Error(f"{label} on a traced tensor: {error}") from None
    result = ours(*positional, **named)
    return result if out is None else _written(out, result)


def _on_values(label: str, function: Any, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """NumPy itself computes what tensorc lacks, if that depends on no argument."""
    instead = _INSTEAD.get(label.rpartition(".")[2])
    if instead:
        consequence = f"the shape that {label} gives is unknown: {instead}"
    else:
        consequence = f"{label} cannot take it, as tensorc lacks that function: call it outside the jit"
    leaves: list[Any] = []
    structure = flatten((tuple(positional), dict(named)), leaves)
    values = [value_of(each, consequence) if isinstance(each, Expr) else each for each in leaves]
    for each, value in zip(leaves, values, strict=True):
        if isinstance(each, Expr):
            value.setflags(write=False)  # It is a copy, so a write to it would be lost.
    positional, named = unflatten(structure, values)
    return as_traced(function(*positional, **named))


def as_traced(result: Any) -> Any:
    """The arrays that one of NumPy's functions has made, as tensors that traced values can be assigned to."""
    if type(result) in (tuple, list):
        return type(result)(map(as_traced, result))
    return tensor(result) if type(result) is np.ndarray and result.ndim and result.dtype.kind in "biufc" else result


def own_form_of(function: Any) -> Callable[..., Any] | None:
    module = _MODULES.get(getattr(function, "__module__", ""))
    ours = getattr(module, function.__name__, None) if module else None
    return ours if callable(ours) else None


def special_form_of(function: Any) -> Callable[..., Any] | None:
    """Of one of `scipy.special`'s functions."""
    name = getattr(function, "__name__", "")
    if name not in special.__all__:
        return None
    # Where SciPy follows the array API, a function of Python's stands in front of each ufunc.
    homes = (sys.modules.get("scipy.special"), sys.modules.get("scipy.special._ufuncs"))
    return getattr(special, name) if any(getattr(home, name, None) is function for home in homes) else None


def call_function(function: Any, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
    label = f"{function.__module__.replace('numpy', 'np', 1)}.{function.__name__}"
    if (ours := own_form_of(function)) is None:
        return _on_values(label, function, positional, named)
    names = _parameters_of(function)
    if "out" in names[: len(positional)]:
        count = names.index("out")
        positional, named = positional[:count], {**dict(zip(names[count:], positional[count:], strict=False)), **named}
    return _call(label, ours, positional, named)


def call_ufunc(ufunc: Any, method: str, operands: Sequence[Any], named: dict[str, Any]) -> Any:
    name = ufunc.__name__
    is_numpys = getattr(np, name, None) is ufunc or name == "clip"
    label = f"np.{name}" if is_numpys else name
    if method != "__call__":
        if is_numpys and name in UFUNCS and method in ufunc_methods.METHODS:
            return _call(f"{label}.{method}", functools.partial(ufunc_methods.METHODS[method], name), operands, named)
        return _on_values(f"{label}.{method}", getattr(ufunc, method), operands, named)
    ours = getattr(namespace, name, None) if is_numpys else special_form_of(ufunc)
    if ours is None:
        return _on_values(label, ufunc, operands, named)
    out, where = named.pop("out", None), named.pop("where", True)
    result = _call(label, ours, operands, {key: value for key, value in named.items() if key != "order"})
    return result if out is None else _written(out, result, where)


def _spread(given: tuple[Any, ...]) -> Any:
    """`x.reshape(2, 3)` is `x.reshape((2, 3))`."""
    return given[0] if len(given) == 1 else given


def _fill(a: Expr, value: Any) -> None:
    a[...] = value


def _sort(a: Expr, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    a[...] = indexing.sort(a, axis)


def _astype(a: Expr, dtype: Any, order: Any = None, *, copy: bool = True) -> Expr:
    return types.astype(a, dtype, copy=copy)


def _clip(a: Expr, min: Any = None, max: Any = None) -> Any:
    return np.clip(a, min, max)


_METHODS: dict[str, Callable[..., Any]] = {
    "astype": _astype,
    "clip": _clip,
    "compress": lambda a, condition, axis=None: indexing.compress(condition, a, axis),
    "conj": UFUNCS["conj"],
    "conjugate": UFUNCS["conj"],
    "fill": _fill,
    "flatten": lambda a, order="C": creation.copy(shapes.ravel(a, order)),
    "reshape": lambda a, *shape, order="C", copy=None: shapes.reshape(a, _spread(shape), order, copy=copy),
    "sort": _sort,
    "to_device": lambda a, device, /, *, stream=None: a,
    "transpose": lambda a, *axes: shapes.transpose(a, _spread(axes) if axes else None),
}
"""Those that differ from the function of their name."""


def call_method(name: str, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
    if name in _METHODS:
        return _call(f".{name}", _METHODS[name], positional, named)
    return call_function(getattr(np, name), positional, named)
