"""The ops that are written in terms of others before they come to be lowered."""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._decomp import get_decompositions

# PyTorch's own decompositions, where all that they give has a lowering.
_COMPOSITE = (
    *("addcdiv", "addcmul", "addr", "lerp", "rsub", "nan_to_num", "logaddexp", "logit", "logit_backward", "xlogy"),
    *("elu", "elu_backward", "gelu", "gelu_backward", "glu", "glu_backward", "hardsigmoid", "hardsigmoid_backward"),
    *("hardswish", "hardswish_backward", "hardtanh", "hardtanh_backward", "leaky_relu", "leaky_relu_backward"),
    *("log_sigmoid_forward", "log_sigmoid_backward", "mish", "mish_backward", "silu", "silu_backward"),
    *("softplus", "softplus_backward", "sigmoid_backward", "tanh_backward", "threshold", "threshold_backward"),
    *("_log_softmax", "_log_softmax_backward_data", "_safe_softmax", "_softmax_backward_data", "logsumexp"),
    *("native_layer_norm", "native_layer_norm_backward", "native_group_norm", "native_group_norm_backward"),
    *("_fused_rms_norm", "_fused_rms_norm_backward", "native_batch_norm_backward"),
    *("_native_batch_norm_legit", "_native_batch_norm_legit_functional", "_native_batch_norm_legit_no_training"),
    *("linalg_vector_norm", "std", "std_mean", "native_dropout_backward"),
    *("binary_cross_entropy_with_logits", "huber_loss", "huber_loss_backward", "mse_loss", "mse_loss_backward"),
    *("smooth_l1_loss", "smooth_l1_loss_backward"),
    *("diagonal_backward", "select_backward", "slice_backward", "stack"),
    *("new_full", "new_ones", "new_zeros"),
)


def _full_like(like: Any, value: Any, *, memory_format: Any = None, **options: Any) -> Any:
    """A constant must not seem to depend on the tensor whose shape it has."""
    if not like.is_contiguous() or memory_format not in (None, torch.preserve_format, torch.contiguous_format):
        return NotImplemented
    dtype, device = options.get("dtype") or like.dtype, options.get("device") or like.device
    return torch.full(like.shape, value, dtype=dtype, device=device)


def _filling_with(value: int) -> Callable[..., Any]:
    return lambda like, **options: torch.full_like(like, value, **options)


_aten = torch.ops.aten
DECOMPOSITIONS = {
    **get_decompositions([getattr(_aten, name) for name in _COMPOSITE if hasattr(_aten, name)]),
    _aten.full_like.default: _full_like,
    _aten.ones_like.default: _filling_with(1),
    _aten.zeros_like.default: _filling_with(0),
}


def _trace(input: Any) -> Any:
    return input.diagonal().sum()


def spell_out_traces(module: fx.GraphModule) -> None:
    """The gradient of `trace` scatters, which hides its diagonal. So this must come before autograd does."""
    graph = module.graph
    for op, target in [("call_method", "trace"), ("call_function", torch.trace)]:
        for node in graph.find_nodes(op=op, target=target):
            with graph.inserting_after(node):
                replacement = graph.call_function(_trace, node.args, node.kwargs)
            node.replace_all_uses_with(replacement, propagate_meta=True)
            graph.erase_node(node)
    module.recompile()
