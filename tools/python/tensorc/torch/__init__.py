"""The backend of `torch.compile(model, backend="tensorc")`, and `jit` for one layer of any model.

AOTAutograd turns each graph of Dynamo's into graphs of ATen ops, for the forward and the backward pass. In each, the
ops that have a lowering are gathered into regions, and each region is one tensorc function.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd

from tensorc._core import Error
from tensorc._frameworks import torch_autograd  # noqa: F401 (it completes the op that saved programs call)
from tensorc.torch._ahead import Preparer
from tensorc.torch._attention import spell_out_attention
from tensorc.torch._cuda_graphs import Recorder
from tensorc.torch._decompositions import DECOMPOSITIONS, decompose_before_autograd
from tensorc.torch._dropout import DROPOUT
from tensorc.torch._faults import keep_unread
from tensorc.torch._jit import jit
from tensorc.torch._parameters import align_parameters
from tensorc.torch._passes import compile_pass
from tensorc.torch._saving import split_passes
from tensorc.torch._shifts import detach_shifts
from tensorc.torch._tangents import AbsentTangents

__all__ = ["backend", "jit"]


def backend(
    module: fx.GraphModule, inputs: Sequence[Any], *, options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Callable[..., Any]:
    """Compiles one of Dynamo's graphs. The only option is `strict`, as for `tensorc.compile`."""
    options = options or {}
    if torch.__version__ < (2, 9):  # Its graphs do not say which inputs are mutated.
        raise Error(f"the backend needs PyTorch 2.9 or later, and this is {torch.__version__}")
    recorder = Recorder(mode)
    if unknown := sorted(options.keys() - {"strict"}):
        raise Error(f"unknown option '{unknown[0]}': tensorc's only option is 'strict'")
    strict = bool(options.get("strict"))
    align_parameters(inputs)
    keep_unread(module.graph)
    decompose_before_autograd(module.graph)
    spell_out_attention(module.graph)
    detach_shifts(module.graph)
    module.recompile()
    tangents, preparer = AbsentTangents(), Preparer()

    def partition(joint: fx.GraphModule, *others: Any, **named: Any) -> Any:
        if not recorder.is_on:  # A recorded pass always has the same layouts.
            tangents.consider(joint.graph)
        return split_passes(strict, joint, *others, **named)

    def compile_forward(forward: fx.GraphModule, examples: Sequence[Any]) -> Any:
        tangents.note_forward()
        return compile_pass("forward", strict, recorder, preparer, forward, examples)

    def compile_backward(backward: fx.GraphModule, examples: Sequence[Any]) -> Any:
        tangents.mark_likely_absent(backward.graph)
        run = compile_pass("backward", strict, recorder, preparer, backward, examples)
        return tangents.around_backward(backward.graph, run)

    compile_passes = aot_autograd(
        fw_compiler=compile_forward,
        inference_compiler=functools.partial(compile_pass, "inference", strict, recorder, preparer),
        bw_compiler=compile_backward,
        partition_fn=partition,
        decompositions=DECOMPOSITIONS if strict else DECOMPOSITIONS | DROPOUT,
    )
    with torch._functorch.config.patch({"force_non_lazy_backward_lowering": True} if preparer.is_on else {}):
        return tangents.around_forward(compile_passes(module, inputs))
