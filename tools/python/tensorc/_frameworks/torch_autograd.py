"""A function as a node of autograd, and under the transformations of `torch.func`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._C import _functorch
from torch._C._dynamo import eval_frame
from torch._functorch.pyfunctorch import retrieve_current_functorch_interpreter
from torch._subclasses.functional_tensor import FunctorchFunctionalizeAPI
from torch.autograd import forward_ad

from tensorc._blocks import BlockSparse, arrays_of
from tensorc._core import Error
from tensorc._dtype import is_numpy_scalar
from tensorc._flat import (
    Backward,
    Batched,
    Flat,
    Forward,
    Outline,
    Plain,
    Positions,
    Split,
    Tangent,
    Types,
    choose_split,
)
from tensorc._frameworks import torch_blocks, torch_op, torch_shapes
from tensorc._frameworks.torch_names import function_named
from tensorc._function import Function
from tensorc._traced import is_inexact

_Tensor = torch.Tensor
_are_transforms_active = torch._C._are_functorch_transforms_active
_has_storage = torch._C._has_storage
_is_whole_backward = torch.autograd.Variable._execution_engine.is_checkpoint_valid
_MOST_OLD_LEVELS = 64
_copy = Function(lambda _kind, array: array)


def has_derivatives(tensor: Any) -> bool:
    return (tensor.requires_grad and torch.is_grad_enabled()) or forward_ad.unpack_dual(tensor).tangent is not None


def _split_for_any_shapes(function: Flat, types: Types, wanted: Positions, device: str | None) -> tuple[Split, Types]:
    """What a body reads may change with the shapes, or by the time that a saved program is loaded."""
    split, slots = choose_split(function, torch_shapes.examples(types), wanted, device)
    results = function.result_types(torch_shapes.examples(types), Plain.traced_types)
    if split.wanted != wanted:
        slots, split = (), split._replace(extra_count=0)
    active = tuple(n for n, each in enumerate(results) if is_inexact(each.dtype))
    return split._replace(wanted=wanted, active=active, unread=()), slots


class _Passes:
    """All that a call with one signature does, in either direction."""

    def __init__(self, function: Flat, inputs: Sequence[Any], wants_all: bool, saves: bool) -> None:
        self.function = function
        self.tensors = [n for n, each in enumerate(inputs) if isinstance(each, _Tensor)]
        types = tuple(map(torch_op.type_of, inputs))
        wanted = tuple(n for n in self.tensors if is_inexact(types[n].dtype) and (wants_all or inputs[n].requires_grad))
        place = inputs[self.tensors[0]].device
        is_symbolic = torch_shapes.is_symbolic(types)
        saves = saves and not (is_symbolic and _are_transforms_active())
        device = (str(place) if place.type == "cuda" else function._options.device) if saves else None
        choose = _split_for_any_shapes if is_symbolic or function.root.is_saved else choose_split
        self.split, slots = choose(function, types, wanted, device)
        results = function.result_types(types, torch_shapes.infer)
        self.result_count = len(results)

        self.forward = Forward.derive(function, self.split, slots) if slots else function
        self.run: Callable[..., tuple[Any, ...]] = self.forward
        if is_symbolic:
            all_results = (*results, *(torch_shapes.guess_like(each, (*types, *results)) for each in slots))
            self.run = lambda *inputs: torch_op.call(self.forward, inputs, all_results)

        extras = range(len(results), len(results) + len(slots))
        self.constants = [n for n in range(extras.stop) if n not in self.split.active]
        self.saved_results = [*self.split.saved_results, *extras]
        read = [n for n in range(len(inputs)) if n not in dict(self.split.unread)]
        self.saved_inputs = [n for n in read if n in self.tensors]
        self.kept_inputs = [(place, n) for place, n in enumerate(read) if n not in self.tensors]
        self.edges = [(n, self.tensors.index(n)) for n in self.split.wanted]
        self.backward = functools.cache(functools.partial(Backward.derive, function, self.split))


def _will_run(node: Any) -> bool:
    """`torch.autograd.grad` may ask for only some of the gradients."""
    try:
        return bool(torch._C._will_engine_execute_node(node))
    except RuntimeError:  # It is a leaf whose gradient is asked for.
        return True


class TensorcCall(torch.autograd.Function):  # type: ignore[misc]
    """Its rules call other functions, which autograd records in their turn."""

    @staticmethod
    def forward(passes: _Passes, *inputs: Any) -> tuple[Any, ...]:
        return passes.run(*inputs)

    @staticmethod
    def setup_context(ctx: Any, arguments: tuple[Any, ...], results: tuple[Any, ...]) -> None:
        passes, *inputs = arguments
        ctx.passes = passes
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*[inputs[n] for n in passes.saved_inputs], *[results[n] for n in passes.saved_results])
        if passes.constants:
            ctx.mark_non_differentiable(*[results[n] for n in passes.constants])
        if len(passes.tensors) < len(inputs):
            ctx.others = [None if isinstance(each, _Tensor) else each for each in inputs]
        if forward_ad._current_level >= 0:
            ctx.save_for_forward(*[inputs[n] for n in passes.tensors])

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        passes, needs, nodes = ctx.passes, ctx.needs_input_grad, ctx.next_functions
        given = tuple([n for n in passes.split.active if cotangents[n] is not None])
        asks_all = len(passes.edges) == 1 or _is_whole_backward()
        needed = tuple([n for n, edge in passes.edges if needs[n + 1] and (asks_all or _will_run(nodes[edge][0]))])
        gradients: list[Any] = [None] * len(needs)
        if given and needed:
            saved = list(ctx.saved_tensors)
            for place, n in passes.kept_inputs:
                saved.insert(place, ctx.others[n])
            found = passes.backward(given, needed, False)(*saved, *[cotangents[n] for n in given])
            for n, gradient in zip(needed, found, strict=True):
                gradients[n + 1] = gradient
        return tuple(gradients)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        passes, tensors = ctx.passes, iter(ctx.saved_tensors)
        inputs = [next(tensors) if n in passes.tensors else ctx.others[n] for n in range(len(tangents))]
        moving, active = tuple(n for n in passes.split.wanted if tangents[n] is not None), passes.split.active
        tangent = Tangent.derive(passes.function, Split(len(inputs), moving, active))
        found = dict(zip(active, tangent(*inputs, *(tangents[n] for n in moving)) if active else (), strict=True))
        return tuple(found.get(n) for n in range(passes.result_count + passes.split.extra_count))

    @staticmethod
    def vmap(_info: Any, axes: tuple[int | None, ...], passes: _Passes, *inputs: Any) -> tuple[Any, Any]:
        results = Batched.derive(passes.forward, axes[1:])(*inputs)
        return results, (0,) * len(results)


# Without `torch.func` at work, all that `apply` does in Python is of no use here, and takes longer than a small call.
_apply_directly = super(torch.autograd.Function, TensorcCall).apply


def _record(function: Flat, inputs: Sequence[Any]) -> tuple[Any, ...]:
    is_transformed = _are_transforms_active()
    wants_all = is_transformed or forward_ad._current_level >= 0
    if is_transformed:
        saves = _functorch.peek_interpreter_stack().key() == _functorch.TransformType.Grad
    else:
        saves = not wants_all or any(getattr(each, "requires_grad", False) for each in inputs)
    kinds = [
        (each.dtype, each.shape, each.requires_grad, each.get_device())
        if isinstance(each, _Tensor)
        else torch_op.type_of(each)
        for each in inputs
    ]
    try:
        key = (wants_all, saves, function.root.is_saved, *kinds)
        passes = function._remembered.get(key) or function._remember(
            key, lambda: _Passes(function, inputs, wants_all, saves)
        )
    except TypeError:
        if not torch_shapes.is_symbolic(tuple(map(torch_op.type_of, inputs))):
            raise
        passes = _Passes(function, inputs, wants_all, saves)
    results: tuple[Any, ...] = (TensorcCall.apply if is_transformed else _apply_directly)(passes, *inputs)
    return results[: passes.result_count]


def _transform(function: Flat, inputs: Sequence[Any]) -> tuple[Any, ...]:
    """`functionalize` has no rule for an autograd function, and nothing to do for this one."""
    if _functorch.peek_interpreter_stack().key() != _functorch.TransformType.Functionalize:
        return _record(function, inputs)
    level = FunctorchFunctionalizeAPI(retrieve_current_functorch_interpreter())
    inputs = level.unwrap_tensors(tuple(inputs))
    with level.redispatch_to_next():
        results = function(*inputs)
    return tuple(level.wrap_tensors(results))


def _call_on_old_batches(function: Flat, inputs: Sequence[Any]) -> tuple[Any, ...]:
    """`is_grads_batched` and `vectorize` use the vmap that came before `torch.func`, which does not tell its level."""

    def opened(each: Any, level: int) -> Any:
        is_batch = isinstance(each, _Tensor) and _functorch.is_legacy_batchedtensor(each)
        return whole if is_batch and (whole := torch._remove_batch_dim(each, level, 0, 0)).shape[0] else None

    for level in range(_MOST_OLD_LEVELS):
        batches = [opened(each, level) for each in inputs]
        if axes := any(each is not None for each in batches) and tuple(None if each is None else 0 for each in batches):
            arguments = [each if batch is None else batch for each, batch in zip(inputs, batches, strict=True)]
            return tuple(torch._add_batch_dim(each, 0, level) for each in Batched.derive(function, axes)(*arguments))
    raise Error("the batch is empty")


def _as_input(value: Any) -> Any:
    """An array of another kind is copied, since autograd could not tell if it were changed before the backward pass."""
    if isinstance(value, _Tensor):
        return _functorch.unwrap_if_dead(value)
    if isinstance(value, torch.SymFloat | torch.SymBool):
        return float(value) if isinstance(value, torch.SymFloat) else bool(value)
    if hasattr(value, "__dlpack__") and not is_numpy_scalar(value):
        return _copy(torch.empty(0), value)
    return value


def _call_on_blocks(function: Flat, inputs: Sequence[Any]) -> tuple[Any, ...]:
    tensors = [part for each in inputs for part in arrays_of(each) if isinstance(part, _Tensor)]
    if torch_op.is_tracing() or _are_transforms_active() or any(map(torch_op.is_abstract, tensors)):
        raise Error("PyTorch is tracing or transforming the call, and cannot see into a BlockSparse: use dense tensors")
    return torch_blocks.record(function, inputs)


def _call(function: Flat, inputs: Sequence[Any]) -> tuple[Any, ...]:
    tensors = [each for each in inputs if isinstance(each, _Tensor)]
    if len(tensors) < len(inputs) or not all(map(_has_storage, tensors)):
        inputs = [*map(_as_input, inputs)]
        tensors = [each for each in inputs if isinstance(each, _Tensor)]
        if any(isinstance(each, BlockSparse) for each in inputs):
            return _call_on_blocks(function, inputs)
        if any(map(_functorch.is_legacy_batchedtensor, tensors)):
            return _call_on_old_batches(function, inputs)
    if _are_transforms_active():
        return _transform(function, inputs)
    if not torch_op.is_tracing():
        if any(map(has_derivatives, tensors)):
            return _record(function, inputs)
        if not any(map(torch_op.is_abstract, tensors)):
            results: tuple[Any, ...] = function(*inputs)
            return results
    return torch_op.call(function, inputs)


def _outline(function: Plain, inputs: Sequence[Any]) -> Outline:
    return function.outline(torch_shapes.examples(tuple(torch_op.type_of(_as_input(each)) for each in inputs)))


def _write(results: Sequence[Any], out: Any) -> Any:
    outputs = out if isinstance(out, tuple | list) else [out]
    if len(outputs) != len(results):
        raise Error(f"the program has {len(results)} results, but the number of outputs given is {len(outputs)}")
    for n, (output, result) in enumerate(zip(outputs, results, strict=True)):
        if not isinstance(output, _Tensor) or output.dtype != result.dtype or output.shape != result.shape:
            raise Error(f"output {n} must be a tensor of {result.dtype} with the shape {tuple(result.shape)}")
        if has_derivatives(result) or has_derivatives(output):
            raise Error(f"output {n} or an input requires gradients, and autograd cannot record a write by out=")
    for output, result in zip(outputs, results, strict=True):
        output.copy_(result)
    return out


def divert(function: Function, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
    if isinstance(function, Flat):
        return _call(function, positional)
    out = named.pop("out", None)
    function, inputs = function._by_position(positional, named) if named else (function, positional)
    plain = Plain.derive(function, len(inputs))
    if not plain.packings:
        _outline(plain, inputs)
    results = (_call_on_blocks if plain.gives_blocks else _call)(plain, inputs)
    if out is not None:
        return _write(results, out)
    (packing,) = plain.packings if len(plain.packings) == 1 else [_outline(plain, inputs).packing]
    return results[0] if packing is None else packing(results)


def _with_autograd(keys: Any, text: str, tensors: list[Any], integers: list[Any], extents: list[Any]) -> Any:
    if any(map(has_derivatives, tensors)):
        description = torch_op.Description.parse(text)
        return list(_record(function_named(description.name), description.arguments(tensors, integers)))
    with torch._C._AutoDispatchBelowAutograd():
        return torch_op.OP.redispatch(keys & torch._C._after_autograd_keyset, text, tensors, integers, extents)


def _with_transforms(text: str, tensors: list[Any], integers: list[Any], _extents: list[Any]) -> Any:
    description = torch_op.Description.parse(text)
    return list(_transform(function_named(description.name), description.arguments(tensors, integers)))


torch_op.library.impl("call", _with_autograd, "Autograd", with_keyset=True)
torch_op.library.impl("call", _with_transforms, "FuncTorchDynamicLayerFrontMode")

# After a break in its graph, `torch.compile` would take these for the user's code.
for _entry in (divert, TensorcCall.backward, TensorcCall.jvp) if hasattr(eval_frame, "_FrameExecStrategy") else ():
    eval_frame.set_code_exec_strategy(
        _entry.__code__, eval_frame._FrameExecStrategy(eval_frame._FrameAction.SKIP, eval_frame._FrameAction.SKIP)
    )
