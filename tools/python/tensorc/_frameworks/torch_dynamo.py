"""How Dynamo, which reads Python for `torch.compile`, gets a call into its graph.

It reads `takes` and `call`, and runs the functions that are marked constant. Its graph can hold no object of ours, so
a token stands for each. Nor does any of its caches keep a graph with a function that it has not read.
"""

import ctypes
import itertools
import types
import weakref
from collections.abc import Callable
from typing import Any

import torch

from tensorc import ops
from tensorc._dtype import DType
from tensorc._trees import Structure, flatten, unflatten

_objects: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_tokens: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
_numbers = itertools.count()

_call_tokens: dict[tuple[str, Structure], str] = {}
_calls: dict[str, tuple[str, Structure]] = {}
_latest_results: dict[str, Structure] = {}
_structure_names: dict[Structure, str] = {}
_structures = types.SimpleNamespace()
"""By name. Dynamo takes a constant that has types in it only from a place that it can guard."""


def token_of(value: Any) -> str:
    if value not in _tokens:
        token = _tokens[value] = f"#{next(_numbers)}"
        _objects[token] = value
    return _tokens[value]


def object_of(token: str) -> Any:
    """An op's token is its name."""
    return _objects[token] if token.startswith("#") else getattr(ops, token)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def token_for(address: int) -> str:
    """Dynamo passes an object to no such function, but does pass its `id`. It holds the object, and guards on it."""
    return token_of(ctypes.cast(address, ctypes.py_object).value)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _token_for_call(callee: str, structure: Structure) -> str:
    token = _call_tokens.setdefault((callee, structure), f"call {len(_call_tokens)}")
    _calls[token] = callee, structure
    return token


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call_tensorc(token: str, *leaves: Any) -> tuple[Any, ...]:
    callee, structure = _calls[token]
    positional, named = unflatten(structure, leaves)
    results: list[Any] = []
    _latest_results[token] = flatten(object_of(callee)(*positional, **named), results)
    return tuple(results)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _name_of_results(token: str) -> str:
    """Dynamo has just made the call on fake tensors."""
    name = _structure_names.setdefault(_latest_results[token], f"structure_{len(_structure_names)}")
    setattr(_structures, name, _latest_results[token])
    return name


def takes(positional: tuple[Any, ...], named: dict[str, Any]) -> bool:
    """Whether the call is on PyTorch's tensors, and on nothing that a graph cannot hold."""
    leaves: list[Any] = []
    flatten((positional, named), leaves)
    kinds = (torch.Tensor, int, float, complex, str, torch.dtype, DType)
    return any(isinstance(each, torch.Tensor) for each in leaves) and all(isinstance(each, kinds) for each in leaves)


def call(callee: str, positional: tuple[Any, ...], named: dict[str, Any], out: Any = None) -> Any:
    leaves: list[Any] = []
    token = _token_for_call(callee, flatten((positional, named if out is None else {**named, "out": out}), leaves))
    results = call_tensorc(token, *[getattr(torch, each.value) if isinstance(each, DType) else each for each in leaves])
    return unflatten(getattr(_structures, _name_of_results(token)), results) if out is None else out


@torch.compiler.disable  # type: ignore[untyped-decorator]
def outside_graph(run: Callable[..., Any], *arguments: Any) -> Any:
    """Keeps Dynamo from reading on into tensorc's own machinery."""
    return run(*arguments)


def _call_object(callee: str, positional: tuple[Any, ...], named: dict[str, Any], out: Any) -> Any:
    return object_of(callee)(*positional, **named, out=out)


def call_anywhere(callee: str, positional: tuple[Any, ...], named: dict[str, Any], out: Any) -> Any:
    if takes(positional, named):
        return call(callee, positional, named, out)
    return outside_graph(_call_object, callee, positional, named, out)
