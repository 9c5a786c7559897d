"""`torch.ops.tensorc.call`, which is how a function shows in PyTorch's graphs, and runs on tensors without memory."""

import functools
import itertools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor

from tensorc import _flat
from tensorc._core import Error
from tensorc._dtype import DType, dtype_named, is_numpy_scalar
from tensorc._flat import Flat, Type, Types
from tensorc._frameworks import torch_shapes
from tensorc._frameworks.torch_names import function_named, name_of

_TENSOR, _INTEGER = "tensor", "integer"

_is_jit_tracing = torch._C._is_tracing
_count_dispatch_modes = torch._C._len_torch_dispatch_stack
_count_function_modes = torch._C._len_torch_function_stack
_ABSTRACT_TYPES = frozenset((FakeTensor, FunctionalTensor))
MODE_PROBES = (_is_jit_tracing, _count_dispatch_modes, _count_function_modes)


def _is_fx_tracing() -> bool:
    proxy = torch._C._TorchDispatchModeKey.PROXY
    return (torch._C._get_dispatch_mode(proxy) or torch._ops._get_dispatch_mode_pre_dispatch(proxy)) is not None


def is_tracing() -> bool:
    """These may run on real tensors, and see only PyTorch's ops."""
    return bool(_is_jit_tracing() or ((_count_dispatch_modes() or _count_function_modes()) and _is_fx_tracing()))


def is_abstract(tensor: Any) -> bool:
    """Whether only PyTorch's dispatcher knows its values, if it has any."""
    if type(tensor) in _ABSTRACT_TYPES or tensor.is_meta or tensor._is_zerotensor():
        return True
    functorch = torch._C._functorch
    return bool(
        functorch.is_functorch_wrapped_tensor(tensor)
        or functorch.is_legacy_batchedtensor(tensor)
        or torch._is_functional_tensor(tensor)
    )


def _plain(extent: Any) -> Any:
    return int(extent) if isinstance(extent, torch.SymInt) and extent.node.expr.is_number else extent


def type_of(value: Any) -> Type:
    kind = _flat.type_of(value)
    return kind._replace(shape=tuple(map(_plain, kind.shape)))


def _spelled(value: Any) -> Any:
    """A number is a part of the description."""
    if isinstance(value, torch.Tensor):
        return _TENSOR
    if isinstance(value, torch.SymInt):
        return _INTEGER
    if is_numpy_scalar(value):
        return {"type": value.dtype.name, "value": _spelled(value.item())}
    return [value.real, value.imag] if isinstance(value, complex) else value


def _read(spelled: Any) -> Any:
    if isinstance(spelled, dict):
        from tensorc._frameworks.numpy import to_numpy_dtype

        return to_numpy_dtype(dtype_named(spelled["type"]).name).type(_read(spelled["value"]))
    return complex(*spelled) if isinstance(spelled, list) else spelled


class Description(NamedTuple):
    """The op's first argument."""

    name: str
    inputs: list[Any]
    results: list[tuple[DType, int]]
    """Their types and ranks."""

    @staticmethod
    @functools.lru_cache(maxsize=4096)
    def parse(text: str) -> "Description":
        name, inputs, results = json.loads(text)
        return Description(name, [*map(_read, inputs)], [(DType[dtype], rank) for dtype, rank in results])

    def arguments(self, tensors: Sequence[Any], integers: Sequence[Any]) -> list[Any]:
        given = {_TENSOR: iter(tensors), _INTEGER: iter(integers)}
        return [next(given[each]) if isinstance(each, str) else each for each in self.inputs]

    def result_types(self, extents: Sequence[Any]) -> Types:
        left = iter(extents)
        return tuple(Type(dtype, tuple(itertools.islice(left, rank))) for dtype, rank in self.results)


@functools.lru_cache(maxsize=4096)
def resolve(text: str, extents: tuple[int, ...]) -> tuple[Description, Flat, Types]:
    description = Description.parse(text)
    types = description.result_types(extents)
    return description, function_named(description.name).giving(types), types


def check_results(found: Sequence[Any], expected: Types) -> None:
    if len(found) != len(expected) or any(y.shape != each.shape for y, each in zip(found, expected, strict=True)):
        raise Error(
            f"the results have the shapes {[tuple(y.shape) for y in found]}, but were taken to have "
            f"{[each.shape for each in expected]} when the graph was made: make it with static shapes"
        )


def _run(text: str, tensors: list[Any], integers: list[int], extents: list[int]) -> list[Any]:
    description, function, types = resolve(text, tuple(extents))
    if torch.is_grad_enabled():
        tensors = [each.detach() if each.requires_grad else each for each in tensors]
    results = function(*description.arguments(tensors, integers))
    check_results(results, types)
    return list(results)


def _make_empty(text: str, tensors: list[Any], _integers: list[Any], extents: list[Any]) -> list[Any]:
    for n, tensor in enumerate(tensors):
        if tensor.device != tensors[0].device:
            raise Error(f"tensor {n} is on {tensor.device}, but the first is on {tensors[0].device}")
    types = Description.parse(text).result_types(extents)
    return [tensors[0].new_empty(each.shape, dtype=getattr(torch, each.dtype.value)) for each in types]


library = torch.library.Library("tensorc", "FRAGMENT")
library.define(
    "call(str description, Tensor[] tensors, SymInt[] integers, SymInt[] extents) -> Tensor[]",
    tags=(torch.Tag.pt2_compliant_tag,),
)
library.impl("call", _run, "CompositeExplicitAutograd")
torch.library.register_fake("tensorc::call", _make_empty, lib=library)
OP = torch.ops.tensorc.call.default


def call(function: Flat, inputs: Sequence[Any], results: Types | None = None) -> tuple[Any, ...]:
    results = results or function.result_types(tuple(map(type_of, inputs)), torch_shapes.infer)
    kinds = [(each.dtype.name, len(each.shape)) for each in results]
    text = json.dumps([name_of(function), [*map(_spelled, inputs)], kinds])
    tensors, integers = ([each for each in inputs if isinstance(each, kind)] for kind in (torch.Tensor, torch.SymInt))
    return tuple(OP(text, tensors, integers, [extent for each in results for extent in each.shape]))
