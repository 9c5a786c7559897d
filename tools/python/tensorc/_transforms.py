"""Transformations of functions, with JAX's signatures. Each traces its function as a part of its own program."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from tensorc._core import Error
from tensorc._expr import Expr, call_op
from tensorc._function import Function, Options, copied
from tensorc._gradients import Gradients
from tensorc._jit import WithStatics
from tensorc._trace import current_trace, derivative_count
from tensorc._traced import batched, is_inexact, moved_axis, pull_back, push_forward, to_expr, variable, zeros
from tensorc._trees import flatten, leaves_like, unflatten


def _on_copies(transform: Callable[..., Any], /, *positional: Any, **named: Any) -> Any:
    """A transformed function never writes to its arguments."""
    leaves: list[Any] = []
    structure = flatten((positional, named), leaves)
    positional, named = unflatten(structure, map(copied, leaves))
    return transform(*positional, **named)


def _transformed(
    name: str, fun: Any, transform: Callable[..., Any], *settings: Hashable, chosen: Callable[..., Any] | None = None
) -> Function:
    """Only a `Function` has promised that its traces may be kept, so only it remembers what is made of it.

    `chosen` is as for `Gradients`.
    """
    if not callable(fun):
        raise Error(f"{name} takes a function, but got {type(fun).__name__}")

    def make() -> Function:
        body = functools.partial(_on_copies, transform, name, fun, *settings)
        options = fun._options if isinstance(fun, Function) else Options()
        whole = Gradients(body, chosen, name == "grad", options) if chosen else Function(body, **options._asdict())
        whole._allow_adaptation(isinstance(fun, Function) and fun._keeps_constants)
        return WithStatics(whole, fun.statics) if isinstance(fun, WithStatics) and name not in ("vjp", "jvp") else whole

    return fun._remember((name, transform, *settings), make) if isinstance(fun, Function) else make()


def _call(function: Function, *arguments: Any, pinned: Sequence[Any] = ()) -> Any:
    """The arguments are nested, so that the results keep their lists. `pinned` is as for `Search`."""
    if not pinned:
        return function(arguments)
    flat, leaves = function._by_position((arguments,), {})
    return (
        function(arguments)
        if any(isinstance(each, Expr) for each in leaves)
        else flat._adaptation.call(leaves, None, pinned)
    )


def _arrays_used(function: Function, *arguments: Any) -> Sequence[Any]:
    """Those that a call which has been made takes from the closure of a plain callable."""
    flat, leaves = function._by_position((arguments,), {})
    return flat._adaptation.route(leaves)[0].used if flat._adaptation.is_needed and not flat._keeps_constants else ()


def _without_aux(name: str, results: Any, has_aux: bool) -> tuple[Any, tuple[Any, ...]]:
    """The results to differentiate, and a tuple of the others or of nothing."""
    if not has_aux:
        return results, ()
    if not isinstance(results, tuple | list) or len(results) != 2:
        raise Error(f"{name}: with has_aux, the function must return a pair, but gave {results!r}")
    return results[0], (results[1],)


class _Linearized:
    """A function that has been traced on variables of its own."""

    def __init__(self, name: str, fun: Callable[..., Any], primals: Sequence[Any], has_aux: bool) -> None:
        self._name = name
        leaves: list[Any] = []
        self._arguments = flatten(tuple(primals), leaves)
        self.inputs = [variable(each) if is_inexact(to_expr(each).dtype) else each for each in leaves]
        results, self.aux = _without_aux(name, fun(*unflatten(self._arguments, map(copied, self.inputs))), has_aux)
        self._results = flatten(results, leaves := [])
        self._outputs = [*map(to_expr, leaves)]
        self.value = unflatten(self._results, self._outputs)

    def pull_back(self, cotangent: Any) -> tuple[Any, ...]:
        cotangents = leaves_like(self._results, cotangent, f"{self._name}: the cotangent")
        gradients = pull_back(self._outputs, [*map(to_expr, self.inputs)], cotangents)
        nested: tuple[Any, ...] = unflatten(self._arguments, gradients)
        return nested

    def push_forward(self, tangent: Sequence[Any]) -> Any:
        tangents = leaves_like(self._arguments, tangent, f"{self._name}: the tangents")
        return unflatten(self._results, push_forward(self._outputs, [*map(to_expr, self.inputs)], tangents))


def _positions(name: str, argnums: int | tuple[int, ...], count: int) -> list[int]:
    listed = argnums if isinstance(argnums, tuple) else (argnums,)
    if any(not -count <= each < count for each in listed):
        raise Error(f"{name}: argnums is {argnums}, but the call has {count} positional argument{'s' * (count != 1)}")
    positions = [each % count for each in listed]
    if len(set(positions)) < len(positions):
        raise Error(f"{name}: argnums {argnums} names an argument twice")
    return positions


def _gradient(
    name: str, fun: Any, argnums: Any, has_aux: bool, holomorphic: bool, /, *arguments: Any, **named: Any
) -> Any:
    positions = _positions(name, argnums, len(arguments))

    def of_chosen(*chosen: Any) -> Any:
        replaced = dict(zip(positions, chosen, strict=True))
        return fun(*(replaced.get(n, each) for n, each in enumerate(arguments)), **named)

    linear = _Linearized(name, of_chosen, [arguments[n] for n in positions], has_aux)
    for x in map(to_expr, linear.inputs):
        if not is_inexact(x.dtype) or (holomorphic and x.dtype.name[0] != "c"):
            raise Error(f"{name}: the arguments must be {'complex' if holomorphic else 'floats'}, but one is {x!r}")
    y = linear.value
    if not isinstance(y, Expr) or y.shape or not is_inexact(y.dtype) or (y.dtype.name[0] == "c") != holomorphic:
        kind = "complex" if holomorphic else "real"
        raise Error(f"{name}: the function must return one {kind} number, but gave {y!r}; for any other, use vjp")
    gradients = linear.pull_back(1)
    if holomorphic:
        leaves: list[Expr] = []
        structure = flatten(gradients, leaves)
        gradients = unflatten(structure, [call_op("conj", (each,), {}) for each in leaves])
    gradient = gradients if isinstance(argnums, tuple) else gradients[0]
    if name == "grad":
        return (gradient, *linear.aux) if has_aux else gradient
    return ((y, *linear.aux) if has_aux else y), gradient


def _chosen(argnums: Any, arguments: tuple[Any, ...]) -> list[Any]:
    return [arguments[n] for n in _positions("grad", argnums, len(arguments))]


def _gradient_function(name: str, fun: Any, argnums: Any, has_aux: bool, holomorphic: bool) -> Function:
    try:
        argnums = tuple(map(operator.index, argnums)) if isinstance(argnums, Sequence) else operator.index(argnums)
    except TypeError:
        raise Error(f"{name}: argnums must be an integer or a sequence of them, but is {argnums!r}") from None
    return _transformed(
        name, fun, _gradient, argnums, bool(has_aux), bool(holomorphic), chosen=functools.partial(_chosen, argnums)
    )


def _of_tensors(name: str, *arguments: Any) -> Any:
    derivative_count.set(derivative_count.get() + 1)
    return call_op(name, arguments, {})


def grad(fun: Any, argnums: Any = 0, has_aux: bool = False, holomorphic: bool = False) -> Any:
    """The function that gives the gradient of `fun`, which returns one number, by its arguments at `argnums`.

    With `has_aux`, `fun` returns a pair, and the new function gives the gradient and the pair's second item.
    Inside `jit`, `grad(y, x)` is the gradient of one traced tensor by another.
    """
    if isinstance(fun, Expr):
        return _of_tensors("grad", fun, argnums)
    return _gradient_function("grad", fun, argnums, has_aux, holomorphic)


def value_and_grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Function:
    """As `grad`, but the function gives what `fun` returns, and then the gradient."""
    return _gradient_function("value_and_grad", fun, argnums, has_aux, holomorphic)


def _value(name: str, fun: Any, has_aux: bool, /, arguments: Sequence[Any]) -> Any:
    results, aux = _without_aux(name, fun(*arguments), has_aux)
    return results, *aux


def _primals(arguments: tuple[Any, ...]) -> Any:
    return arguments[0][0]


def _pulled_back(name: str, fun: Any, has_aux: bool, /, arguments: Sequence[Any]) -> Any:
    return _Linearized(name, fun, arguments[0], has_aux).pull_back(arguments[1])


def vjp(fun: Any, *primals: Any, has_aux: bool = False) -> Any:
    """Gives `fun(*primals)`, and a function from a cotangent of that to a tuple of those of the primals.

    With `has_aux`, `fun` returns a pair, whose second item comes third.
    Inside `jit`, `vjp(y, x, cotangent)` is the op on traced tensors.
    """
    if isinstance(fun, Expr):
        return _of_tensors("vjp", fun, *primals)
    if callable(fun) and current_trace.get() is not None:
        linear = _Linearized("vjp", fun, primals, has_aux)
        return linear.value, linear.pull_back, *linear.aux
    forward = _transformed("vjp", fun, _value, has_aux)
    value, *aux = _call(forward, *primals)
    pull_back = _transformed("vjp", fun, _pulled_back, has_aux, chosen=_primals)
    return value, functools.partial(_call, pull_back, primals, pinned=_arrays_used(forward, *primals)), *aux


def _pushed_forward(name: str, fun: Any, has_aux: bool, /, arguments: Sequence[Any]) -> Any:
    linear = _Linearized(name, fun, arguments[0], has_aux)
    return linear.value, linear.push_forward(arguments[1]), *linear.aux


def jvp(fun: Any, primals: Any, tangents: Any, has_aux: bool = False) -> Any:
    """Gives `fun(*primals)`, and its derivative in the direction of `tangents`.

    With `has_aux`, `fun` returns a pair, whose second item comes third.
    Inside `jit`, `jvp(y, x, tangent)` is the op on traced tensors.
    """
    if isinstance(fun, Expr):
        return _of_tensors("jvp", fun, primals, tangents)
    function = _transformed("jvp", fun, _pushed_forward, has_aux)
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise Error("jvp: the primals and the tangents must be tuples or lists, with an item for each argument")
    return _call(function, primals, tangents)


def _frozen(name: str, axes: Any) -> Hashable:
    leaves: list[Any] = []
    structure = flatten(axes, leaves)
    if any(isinstance(each, bool) or not hasattr(each, "__index__") for each in leaves):
        raise Error(f"vmap: {name} must hold only integers and None, but is {axes!r}")
    return structure, tuple(map(operator.index, leaves))


def _mapped(
    name: str, fun: Any, in_axes: Any, out_axes: Any, size: int | None, /, *arguments: Any, **named: Any
) -> Any:
    inputs: list[Any] = []
    structure = flatten((arguments, named), inputs)
    axes = leaves_like(flatten(arguments, []), unflatten(*in_axes), f"{name}: in_axes", is_prefix=True)
    axes += [0] * (len(inputs) - len(axes))
    if size is not None:
        inputs, axes = [*inputs, zeros(to_expr(0).dtype, (size,))], [*axes, 0]
    results = None

    def for_one(*items: Any) -> list[Any]:
        nonlocal results
        positional, keywords = unflatten(structure, map(copied, items))
        leaves: list[Any] = []
        results = flatten(fun(*positional, **keywords), leaves)
        return leaves

    outputs, are_mapped, count = batched(for_one, inputs, axes)
    places = leaves_like(results, unflatten(*out_axes), f"{name}: out_axes", is_prefix=True)
    for n, (output, is_mapped, place) in enumerate(zip(outputs, are_mapped, places, strict=True)):
        if place is None and is_mapped:
            raise Error(f"{name}: out_axes is None for a result that depends on a mapped argument")
        if place is not None:
            whole = output if is_mapped else call_op("broadcast_to", (output, (count, *output.shape)), {})
            outputs[n] = moved_axis(whole, 0, place)
    return unflatten(results, outputs)


def vmap(fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None) -> Function:
    """The function that applies `fun` to each item along an axis of its arguments, as one batched program.

    `in_axes` has that axis for each positional argument, or None for one that all items share. `out_axes` says where
    it goes in the results. One axis may stand for all that is nested in its place. Named arguments are mapped along 0.
    """
    return _transformed("vmap", fun, _mapped, _frozen("in_axes", in_axes), _frozen("out_axes", out_axes), axis_size)
