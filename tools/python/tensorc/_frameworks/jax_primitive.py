"""A function as a primitive of JAX's. XLA calls it through its foreign function interface."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.extend.core
import numpy as np
from jax.interpreters import ad, batching, mlir

from tensorc import _core
from tensorc._core import Error
from tensorc._dtype import DType, dtype_named
from tensorc._expr import Expr, call_op, to_node
from tensorc._flat import Backward, Batched, Flat, Forward, Plain, Split, Tangent, Type, Types, choose_split, on_nodes
from tensorc._frameworks.numpy import to_numpy_dtype
from tensorc._function import Function, Packing
from tensorc._traced import is_inexact

_TARGET = "tensorc_call"
_NARROWED = {DType.i64: DType.i32, DType.u64: DType.u32, DType.f64: DType.f32, DType.c128: DType.c64}

_call = jax.extend.core.Primitive("tensorc")
_call.multiple_results = True


class _InJax(Plain):
    """With JAX's types. Python's integers are literals, which come with their positions."""

    def __init__(
        self, base: Function, input_count: int, weak: tuple[int, ...], literals: tuple[Any, ...], is_wide: bool
    ) -> None:
        super().__init__(base, input_count, weak, literals, is_wide)
        self._weak, self._literals, self._is_wide = weak, literals, is_wide

    def _flatten(self, inputs: Sequence[Any]) -> tuple[list[Expr], Packing]:
        arguments = [Expr(_core.as_number(to_node(x))) if n in self._weak else x for n, x in enumerate(inputs)]
        for position, _, number in self._literals:
            arguments.insert(position, Expr(to_node(number)))
        results, packing = super()._flatten(arguments)
        if not self._is_wide:
            results = [call_op("astype", (y, _NARROWED[y.dtype]), {}) if y.dtype in _NARROWED else y for y in results]
        return results, packing


def _types_of(values: Sequence[Any]) -> Types:
    """Of arrays or of JAX's types for them."""
    if not all(isinstance(extent, int) for each in values for extent in each.shape):
        raise Error("JAX is tracing symbolic shapes, but a plan needs their values")
    return tuple(Type(dtype_named(each.dtype.name), tuple(each.shape)) for each in values)


def _varying_axes(array: Any) -> frozenset[Any]:
    kind = jax.typeof(array)
    return frozenset(kind.mat.varying if hasattr(kind, "mat") else getattr(kind, "vma", ()))


def _whole(value: Any) -> Any:
    """A sharding that is a part of its type would also have to be a part of its cotangent's."""
    array = jax.numpy.asarray(value)
    is_split = any(jax.typeof(array).sharding.spec)
    return jax.sharding.reshard(array, jax.sharding.PartitionSpec()) if is_split else array


def _varying_alike(arrays: list[Any]) -> list[Any]:
    """Inside `shard_map`, each result differs between the devices on which any input does."""
    axes = frozenset().union(*map(_varying_axes, arrays))
    return [jax.lax.pcast(x, tuple(rest), to="varying") if (rest := axes - _varying_axes(x)) else x for x in arrays]


def call(function: Function, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
    if named.pop("out", None) is not None:
        raise Error("out= cannot be used while JAX traces")
    function, inputs = function._by_position(positional, named) if named else (function, list(positional))
    if any(hasattr(each, "_view_to_read") for each in inputs):
        raise Error("a BlockSparse cannot be a part of a program of JAX's: pass its .to_dense()")
    literals = tuple((n, type(each), each) for n, each in enumerate(inputs) if isinstance(each, int))
    arrays = _varying_alike([_whole(each) for each in inputs if not isinstance(each, int)])
    weak = tuple(n for n, each in enumerate(arrays) if jax.typeof(each).weak_type)
    flat = _InJax.derive(function, len(inputs), weak, literals, jax.dtypes.canonicalize_dtype(np.float64) == np.float64)
    packing = flat.outline(_types_of(arrays)).packing
    results = _call.bind(*arrays, function=flat)
    return results[0] if packing is None else packing(results)


def _result_types(*kinds: Any, function: Flat) -> list[Any]:
    like = kinds[0]
    whole = like.sharding.update(spec=jax.sharding.PartitionSpec())
    results = function.result_types(_types_of(kinds), Plain.traced_types)
    return [
        like.update(shape=shape, dtype=np.dtype(to_numpy_dtype(dtype.name)), weak_type=False, sharding=whole)
        for dtype, shape, _ in results
    ]


def _run(*arrays: Any, function: Flat) -> Any:
    with jax.disable_jit(False):
        return function._remember(_run, lambda: jax.jit(functools.partial(_call.bind, function=function)))(*arrays)


def _lower(context: Any, *operands: Any, function: Flat) -> Any:
    types = _types_of(context.avals_in)
    callee = _core.register_with_xla(on_nodes(function.compute, types), types, *function._options)
    return jax.ffi.ffi_lowering(_TARGET)(context, *operands, callee=callee)


def _batch(arrays: Sequence[Any], axes: Sequence[int | None], *, function: Flat) -> tuple[Any, list[int]]:
    results = _call.bind(*arrays, function=Batched.derive(function, tuple(axes)))
    return results, [0] * len(results)


def _likely_device() -> str:
    """A trace does not say where it will run, and a wrong guess only costs time."""
    device = jax.local_devices()[0]
    return f"cuda:{device.local_hardware_id}" if device.platform == "gpu" else "cpu"


def _zero_like(array: Any) -> Any:
    return ad.Zero(jax.typeof(array).to_tangent_aval())


def _differentiate(primals: Sequence[Any], tangents: Sequence[Any], *, function: Flat) -> tuple[Any, Any]:
    types = _types_of(primals)
    wanted = tuple(n for n, each in enumerate(tangents) if type(each) is not ad.Zero and is_inexact(types[n].dtype))
    split, slots = choose_split(function, types, wanted, _likely_device())
    slots = tuple(each for each in slots if each.dtype not in _NARROWED or function.root._is_wide)  # type: ignore[attr-defined]
    split = split._replace(extra_count=len(slots), unread=())
    given = _call.bind(*primals, function=Forward.derive(function, split, slots) if slots else function)
    results, extras = given[: len(given) - len(slots)], given[len(given) - len(slots) :]
    moved = {}
    if split.active:
        saved = [*(results[n] for n in split.saved_results), *extras]
        tangent = Tangent.derive(function, split)
        found = _call.bind(*primals, *saved, *(tangents[n] for n in split.wanted), function=tangent)
        moved = dict(zip(split.active, found, strict=True))
    return results, [moved[n] if n in moved else _zero_like(each) for n, each in enumerate(results)]


def _transpose(cotangents: Sequence[Any], *arguments: Any, function: Flat) -> list[Any]:
    """The function is linear in the arguments that are not known. That is so of a `Tangent`, but may be of any."""
    linear = tuple(n for n, each in enumerate(arguments) if ad.is_undefined_primal(each))
    given = tuple(n for n, each in enumerate(cotangents) if type(each) is not ad.Zero and each.dtype != jax.float0)
    if not given:
        return [None] * len(arguments)
    if isinstance(function, Tangent) and linear[0] >= (first := len(arguments) - len(function.split.wanted)):
        split, known = function.split, list(arguments[:first])
        results, needed = tuple(split.active[n] for n in given), tuple(split.wanted[n - first] for n in linear)
        backward = Backward.derive(function.base, split, results, needed, True)
    else:
        known = [each for n, each in enumerate(arguments) if n not in linear]
        unread = tuple(zip(linear, _types_of([arguments[n].aval for n in linear]), strict=True))
        backward = Backward.derive(function, Split(len(arguments), linear, given, unread=unread), given, linear, True)
    found = dict(zip(linear, _call.bind(*known, *(cotangents[n] for n in given), function=backward), strict=True))
    return [found.get(n) for n in range(len(arguments))]


_call.def_abstract_eval(_result_types)
_call.def_impl(_run)
batching.primitive_batchers[_call] = _batch
ad.primitive_jvps[_call] = _differentiate
ad.primitive_transposes[_call] = _transpose
for _platform, _handler in _core.xla_handlers().items():
    jax.ffi.register_ffi_target(_TARGET, _handler, platform=_platform)
    mlir.register_lowering(_call, _lower, platform=_platform.lower())
