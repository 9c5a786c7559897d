"""Finds the framework of an argument. Each is imported only once one of its arrays has been seen."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from tensorc._compressed import is_sparse_kind
from tensorc._core import Error
from tensorc._expr import Expr
from tensorc._frameworks.base import Framework, Role
from tensorc._trees import is_nested_kind, is_static_kind, not_an_array

# By the package and the name of a base class: the module here, and the adapter in it.
_ADAPTERS = {
    ("numpy", "ndarray"): ("numpy", "NumPy"),
    ("numpy", "generic"): ("numpy", "NumPyScalars"),
    ("torch", "Tensor"): ("torch", "PyTorch"),
    ("torch", "SymInt"): ("torch", "SymbolicNumbers"),
    ("torch", "SymFloat"): ("torch", "SymbolicNumbers"),
    ("torch", "SymBool"): ("torch", "SymbolicNumbers"),
    ("cupy", "ndarray"): ("cupy", "CuPy"),
    ("pyopencl", "Array"): ("pyopencl", "PyOpenCL"),
    ("jax", "Array"): ("jax", "Jax"),
    ("jaxlib", "Array"): ("jax", "Jax"),
    ("jaxlib", "ArrayImpl"): ("jax", "Jax"),
}


class _Traced(Framework):
    def divert(self, function: Any, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
        return function._inline(positional, named)


class _Nested(Framework):
    def divert(self, function: Any, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
        return function._call_nested(positional, named)

    def export_input(self, array: Any) -> tuple[Any, ...]:
        raise Error(not_an_array(type(array)))


class _Blocks(Framework):
    is_watched = staticmethod(lambda blocks: blocks._is_watched())


_NUMBERS = Framework("Python", Role.NUMBER)
_TRACED = _Traced("tensorc", Role.TRACED)
_NESTED = _Nested("Python", Role.NESTED)
_BLOCKS = _Blocks("tensorc", Role.BLOCKS)


@functools.cache
def _load(module: str, adapter: str) -> Framework:
    framework: Framework = getattr(importlib.import_module(f"{__name__}.{module}"), adapter)()
    return framework


def _find(kind: type) -> Framework:
    bases = [(base.__module__.partition(".")[0], base.__name__) for base in kind.__mro__]
    if ("numpy", "MaskedArray") in bases:
        raise Error("a masked array would lose its mask: pass its .filled()")
    if ("jax", "Tracer") in bases:
        return _load("jax", "JaxTracers")
    if ("tensorc", "BlockSparse") in bases:
        return _BLOCKS
    for base in bases:
        if base in _ADAPTERS:
            return _load(*_ADAPTERS[base])
    if issubclass(kind, int | float | complex):
        return _NUMBERS
    if issubclass(kind, Expr):
        return _TRACED
    if hasattr(kind, "__dlpack__"):
        return _load("numpy", "DLPackOnCpu")
    if is_nested_kind(kind) or is_static_kind(kind) or is_sparse_kind(kind):
        return _NESTED
    raise Error(not_an_array(kind))


framework_of: Callable[[type], Framework] = functools.cache(_find)


def fallback() -> Framework:
    return _load("numpy", "NumPy")
