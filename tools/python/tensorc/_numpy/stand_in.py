"""NumPy as a rebound body sees it: its functions take lists of traced tensors, and give traced tensors."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorc._core import Error
from tensorc._expr import Expr
from tensorc._numpy.base import dtype_of, holds_traced, tensor
from tensorc._numpy.dispatch import as_traced, call_function, own_form_of, special_form_of
from tensorc._trace import RandomNumbers

_STRUCTURED = ("zeros", "ones", "empty", "full", "eye", "identity", "tri", "arange", "linspace", "indices")
"""What these make is an expression, whose zeros and triangles the compiler sees, and no array."""

_CONVERTING = ("array", "asarray", "asanyarray")
_SEEDED = ("default_rng", "RandomState", "SeedSequence", "seed")


def _has_types_of_ours(positional: tuple[Any, ...], named: dict[str, Any]) -> bool:
    """NumPy's functions also make arrays of strings, dates and objects."""
    try:
        types = [each for each in positional[1:] if isinstance(each, str | type | np.dtype)]
        return all(map(dtype_of, [*types, named.get("dtype", float)]))
    except (Error, TypeError):
        return False


def _call(function: Any, /, *positional: Any, **named: Any) -> Any:
    is_ours = function.__name__ in _STRUCTURED and _has_types_of_ours(positional, named) and own_form_of(function)
    if is_ours or holds_traced([*positional, *named.values()]):
        return call_function(function, positional, named)
    result = function(*positional, **named)
    is_short_list = function.__name__ in _CONVERTING and isinstance(positional[0], list | tuple)
    traced = as_traced(result)
    return tensor(result.tolist(), traced.dtype) if is_short_list and traced is not result else traced


class _Ufunc:
    def __init__(self, ufunc: np.ufunc) -> None:
        self._ufunc = ufunc

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._ufunc, name)
        return functools.partial(self._call, member) if callable(member) else member

    def __call__(self, *operands: Any, **named: Any) -> Any:
        return self._call(self._ufunc, *operands, **named)

    @staticmethod
    def _call(member: Callable[..., Any], /, *operands: Any, **named: Any) -> Any:
        return as_traced(
            member(
                *(tensor(each) if isinstance(each, list) and holds_traced(each) else each for each in operands), **named
            )
        )


class _Joining:
    """`np.r_` and `np.c_`."""

    def __init__(self, original: Any, join: str) -> None:
        self._original, self._join = original, join

    def __getitem__(self, key: Any) -> Any:
        parts = key if isinstance(key, tuple) else (key,)
        if not holds_traced(parts):
            return as_traced(self._original[key])
        if any(isinstance(each, str) for each in parts):
            raise Error("np.r_ and np.c_ take no string beside traced tensors: use np.concatenate")
        parts = tuple(np.r_[each] if isinstance(each, slice) else each for each in parts)
        dtype = np.result_type(*(tensor(each) if isinstance(each, list | tuple) else each for each in parts))
        return call_function(getattr(np, self._join), ([tensor(each, dtype_of(dtype)) for each in parts],), {})


class _Grid:
    """`np.mgrid` and `np.ogrid`."""

    def __init__(self, original: Any) -> None:
        self._original = original

    def __getitem__(self, key: Any) -> Any:
        return as_traced(self._original[key])


class _Random:
    """Numbers from a seed that the body sets are constants."""

    _is_seeded = False

    def __getattr__(self, name: str) -> Any:
        member = getattr(np.random, name)
        return (
            functools.partial(self._call, name, member) if name in _SEEDED or not isinstance(member, type) else member
        )

    def _call(self, name: str, member: Callable[..., Any], /, *positional: Any, **named: Any) -> Any:
        has_seed = any(each is not None for each in (*positional, *named.values()))
        if not (has_seed if name in _SEEDED else self._is_seeded):
            RandomNumbers()()
        self._is_seeded |= name == "seed"
        seeds = (int(each) if isinstance(each, Expr) and name in _SEEDED else each for each in positional)
        return as_traced(member(*seeds, **named))


class _Module:
    def __init__(self, module: types.ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._module, name)
        setattr(self, name, stand_in := member if (ours := of(member)) is None else ours)
        return stand_in


def of(value: Any) -> Any:
    """What stands for a module, a function or a generator of NumPy's or of `scipy.special`. None for anything else."""
    if isinstance(value, types.ModuleType):
        is_known = value.__name__.partition(".")[0] == "numpy" or value.__name__ in ("scipy", "scipy.special")
        return None if not is_known else _Random() if value.__name__ == "numpy.random" else _Module(value)
    if type(value).__module__.startswith("numpy.random"):
        return RandomNumbers()
    if isinstance(value, np.ufunc):
        return _Ufunc(value)
    if value is np.r_ or value is np.c_:
        return _Joining(value, "hstack" if value is np.r_ else "column_stack")
    if value is np.mgrid or value is np.ogrid:
        return _Grid(value)
    is_function = inspect.isroutine(value) or type(value) is type(np.sum)
    if is_function and (special := special_form_of(value)):
        return special
    if is_function and type(getattr(value, "__self__", None)).__module__.startswith("numpy.random"):
        return RandomNumbers()
    is_numpys = is_function and (getattr(value, "__module__", None) or "").partition(".")[0] == "numpy"
    return functools.partial(_call, value) if is_numpys else None
