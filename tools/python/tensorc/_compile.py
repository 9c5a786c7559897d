"""`compile`: functions that are made from text."""

from __future__ import annotations

import inspect
import keyword
from collections.abc import Iterable
from typing import Any

from tensorc import _core
from tensorc._core import Error
from tensorc._expr import Expr, to_node, with_literals_if_needed
from tensorc._function import Function, Options, _restore_text, check_among
from tensorc._trees import is_nested_kind, is_static_kind, not_an_array


class _TextFunction(Function):
    _may_adapt = True

    def __init__(self, text: str, options: Options) -> None:
        program = _core.parse(text)
        names = program.input_names

        def body(*positional: Any, **named: Any) -> Expr | tuple[Expr, ...]:
            inputs = [*positional, *(named[name] for name in names[len(positional) :])]
            results = tuple(map(Expr, with_literals_if_needed(program.apply, tuple(map(to_node, inputs)))))
            return results[0] if len(results) == 1 else results

        super().__init__(body, **options._asdict())
        self._text = text
        self._names = names

    def __repr__(self) -> str:
        return f"tensorc.compile({self._text!r}{self._options})({', '.join(self._names)})"

    @property
    def __signature__(self) -> inspect.Signature:
        """An input that is named like a keyword of Python's, or like `out`, can only be given by position."""
        parameter = inspect.Parameter
        last = max((n for n, name in enumerate(self._names) if keyword.iskeyword(name) or name == "out"), default=-1)
        kinds = parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature([parameter(name, kinds[n > last]) for n, name in enumerate(self._names)])

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_text, (self._text, *self._options)

    def _by_position(self, positional: tuple[Any, ...], named: dict[str, Any]) -> tuple[Function, list[Any]]:
        for label, argument in (*enumerate(positional), *named.items()):
            if is_nested_kind(type(argument)) or is_static_kind(type(argument)):
                raise Error(f"input {label}: {not_an_array(type(argument))}")
        return super()._by_position(positional, named)

    def _check_input_names(self, names: Iterable[str]) -> None:
        check_among(names, self._names)

    def _name_inputs(self, count: int, keywords: list[str]) -> list[str]:
        positional = self._names[: count - len(keywords)]
        if count != len(self._names) or sorted(positional + keywords) != sorted(self._names):
            given = f"{count - len(keywords)} by position"
            if keywords:
                given += f", and {', '.join(keywords)} by name"
            raise Error(f"the program's inputs are ({', '.join(self._names)}), but it got {given}")
        return positional + keywords


def compile(
    program: str, *, strict: bool = False, tf32: bool = False, device: str = "cpu", never_wait: bool = False
) -> Function:
    """Makes a function of a program in tensorc's language, such as "tril(A) @ B".

    `strict` keeps products grouped as written, and NumPy's inf and NaN where they meet a structural zero.
    `tf32` lets f32 products round their operands to TF32 on GPUs that have it.
    `device`, such as "opencl", is where arrays of the CPU are computed; each call copies them there and back.
    `never_wait` leaves out the identities of linear algebra whose check would make the host wait for a GPU.
    """
    if not isinstance(program, str):
        raise Error(f"compile takes a program's text, but got {type(program).__name__}; for a callable, use jit")
    return _TextFunction(program, Options(strict, tf32, device, never_wait))
