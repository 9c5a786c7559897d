"""Every op of the language, made from the library's table. An op builds part of a trace, or runs at once on arrays."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from tensorc import _core, _transforms
from tensorc._dtype import DType, as_dtype, is_numpy_scalar
from tensorc._expr import Expr, results_of_op
from tensorc._function import Function, is_read_by_dynamo, split_arguments
from tensorc._jit import jit
from tensorc._trace import current_trace

_INPUT = ...
_input_types: set[type] = set()


@dataclass(frozen=True)
class _Typed:
    """A bool or one of NumPy's integers as a key, where it is not the int of the same value."""

    kind: type
    value: Any


def _to_pattern(value: Any, inputs: list[Any]) -> Hashable:
    """What a program depends on in an argument. Arrays and floats move to `inputs`, and leave a mark."""
    kind = type(value)
    if kind not in _input_types:
        if value is None or kind is int or isinstance(value, str | _Typed):
            plain: Hashable = value
            return plain
        if isinstance(value, tuple | list):
            return tuple([_to_pattern(each, inputs) for each in value])
        if isinstance(value, int) or (is_numpy_scalar(value) and value.dtype.kind in "biu"):
            return _Typed(kind, value)
        if kind.__name__ == "SymInt":  # PyTorch compiles again for each value, as this does.
            return int(value)
        if dtype := as_dtype(value):
            return dtype
        _input_types.add(kind)
    inputs.append(value)
    return _INPUT


def _from_pattern(pattern: Hashable, inputs: Iterator[Expr]) -> Any:
    if isinstance(pattern, tuple):
        return tuple(_from_pattern(each, inputs) for each in pattern)
    if isinstance(pattern, _Typed):
        return pattern.value
    return next(inputs) if pattern is _INPUT else pattern


def _apply(name: str, pattern: Hashable, keywords: tuple[str, ...], /, *inputs: Expr) -> Expr | tuple[Expr, ...]:
    return results_of_op(name, *split_arguments(_from_pattern(pattern, iter(inputs)), keywords))


@functools.lru_cache(maxsize=1024)
def _function_for(name: str, pattern: Hashable, keywords: tuple[str, ...]) -> Function:
    return jit(functools.partial(_apply, name, pattern, keywords))


def _parse_signature(text: str) -> inspect.Signature:
    """The table spells signatures as Python does."""
    definition = ast.parse(f"def {text}: ...").body[0]
    assert isinstance(definition, ast.FunctionDef)
    listed = definition.args
    defaults = [DType[node.id] if isinstance(node, ast.Name) else ast.literal_eval(node) for node in listed.defaults]
    defaults = [inspect.Parameter.empty] * (len(listed.args) - len(defaults)) + defaults
    parameters = [
        inspect.Parameter(argument.arg, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default)
        for argument, default in zip(listed.args, defaults, strict=True)
    ]
    if listed.vararg:
        parameters.append(inspect.Parameter(listed.vararg.arg, inspect.Parameter.VAR_POSITIONAL))
    return inspect.Signature([*parameters, inspect.Parameter("out", inspect.Parameter.KEYWORD_ONLY, default=None)])


def _make_op(name: str, signature: str, summary: str) -> Callable[..., Any]:
    def op(*positional: Any, out: Any = None, **named: Any) -> Any:
        if is_read_by_dynamo():
            from tensorc._frameworks import torch_dynamo

            return torch_dynamo.call_anywhere(name, positional, named, out)
        if current_trace.get() is not None:
            if out is not None:
                raise _core.Error("out= cannot be used on traced tensors")
            return results_of_op(name, positional, named)
        inputs: list[Any] = []
        pattern = tuple([_to_pattern(each, inputs) for each in (*positional, *named.values())])
        return _function_for(name, pattern, tuple(named))(*inputs, out=out)

    op.__name__ = op.__qualname__ = name
    op.__doc__ = f"{summary}."
    op.__signature__ = _parse_signature(signature)  # type: ignore[attr-defined]
    return op


# Some hide builtins, such as `sum` and `max`, which this module therefore must not use.
_OPS = {name: _make_op(name, signature, summary) for name, signature, summary, _ in _core.list_ops()}
_OPS.update(grad=_transforms.grad, vjp=_transforms.vjp, jvp=_transforms.jvp)  # They take functions as well.
globals().update(_OPS)
__all__ = list(_OPS)
