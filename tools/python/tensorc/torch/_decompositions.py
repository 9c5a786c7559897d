"""The ops that are written in terms of others before they come to be lowered."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._decomp import decomposition_table, get_decompositions
from torch._decomp.decompositions import Reduction
from torch._prims_common import get_computation_dtype
from torch.fx.experimental.symbolic_shapes import guard_or_true, statically_known_true

from tensorc.torch import _nodes as nodes
from tensorc.torch._convolutions import CONVOLUTIONS
from tensorc.torch._faults import check_info
from tensorc.torch._pooling import POOLING
from tensorc.torch._refusals import refusal
from tensorc.torch._statistics import STATISTICS
from tensorc.torch._windows import laid_out_like

# PyTorch's own decompositions, where all that they give has a lowering.
_COMPOSITE = (
    *("addcdiv", "addcmul", "addr", "lerp", "rsub", "logaddexp", "logit", "logit_backward", "xlogy"),
    *("elu", "elu_backward", "gelu", "gelu_backward", "glu", "glu_backward", "hardsigmoid", "hardsigmoid_backward"),
    *("hardswish", "hardswish_backward", "hardtanh", "hardtanh_backward", "leaky_relu", "leaky_relu_backward"),
    *("log_sigmoid_forward", "log_sigmoid_backward", "mish", "mish_backward", "silu", "silu_backward"),
    *("softplus", "softplus_backward", "sigmoid_backward", "tanh_backward", "threshold", "threshold_backward"),
    *("_log_softmax", "_log_softmax_backward_data"),
    *("native_layer_norm_backward", "_fused_rms_norm", "_fused_rms_norm_backward", "native_batch_norm_backward"),
    *("_native_batch_norm_legit", "_native_batch_norm_legit_no_training"),
    *("binary_cross_entropy_with_logits", "huber_loss", "huber_loss_backward", "mse_loss", "mse_loss_backward"),
    *("smooth_l1_loss", "native_dropout_backward"),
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


def _smooth_l1_loss_backward(gradient: Any, x: Any, target: Any, reduction: int, beta: float) -> Any:
    """PyTorch's own turns NaN into 0."""
    wide = get_computation_dtype(x.dtype)
    difference = x.to(wide) - target
    slope = (difference / beta).clamp(-1, 1) if beta else difference.sign()
    return (gradient * (slope / x.numel() if reduction == Reduction.MEAN.value else slope)).to(x.dtype)


def _nll_loss_backward(gradient: Any, x: Any, target: Any, weight: Any, *settings: Any) -> Any:
    """PyTorch's own scatters into zeros, so that no kernel could compute it where it is read."""
    reduction, ignore_index, total_weight = settings
    axis, wide = min(x.ndim - 1, 1), get_computation_dtype(x.dtype)
    if guard_or_true(x.numel() == 0) or target.ndim != x.ndim - 1:
        return NotImplemented
    count = x.shape[axis]
    slope = -gradient.to(wide) / total_weight if reduction == Reduction.MEAN.value else -gradient.to(wide)
    if weight is not None:
        slope = slope * weight.index_select(0, target.clamp(0, count - 1).flatten()).reshape(target.shape)
    slope = torch.where(target != ignore_index, slope, 0).to(x.dtype).unsqueeze(axis)
    classes = torch.arange(count, device=x.device, dtype=torch.int32).reshape(count, *[1] * (x.ndim - 1 - axis))
    return torch.where(classes == target.to(torch.int32).unsqueeze(axis), slope, 0).contiguous()


def _nan_to_num(x: Any, *numbers: Any) -> Any:
    return NotImplemented if x.is_complex() else decomposition_table[_aten.nan_to_num.default](x, *numbers)


def _logsumexp(x: Any, *axes: Any, **named: Any) -> Any:
    """That of real numbers has a lowering."""
    if x.is_floating_point() and not guard_or_true(x.numel() == 0):
        return NotImplemented
    return decomposition_table[_aten.logsumexp.default](x, *axes, **named)


def _euclidean_dist(x: Any, y: Any) -> Any:
    """PyTorch's own appends the squares to both factors, which copies them."""
    wide = get_computation_dtype(x.dtype)
    squares = x.to(wide).square().sum(-1)[..., None] + y.to(wide).square().sum(-1)[..., None, :]
    return (squares - 2 * (x @ y.mT).to(wide)).clamp_min(0).sqrt().to(x.dtype)


def _cdist(x: Any, y: Any, p: float, _mode: int | None) -> Any:
    if guard_or_true(x.shape[-1] == 0):
        return NotImplemented
    return torch.linalg.vector_norm(x[..., None, :] - y[..., None, :, :], p, -1).contiguous()


def _cross(a: Any, b: Any, *, dim: int = -1) -> Any:
    """PyTorch's own checks its indices, which costs a GPU two more launches."""
    places = torch.arange(3, device=a.device)

    def turned(x: Any, steps: int) -> Any:
        wide = x.to(get_computation_dtype(x.dtype))
        return _aten._unsafe_index(wide, [*[None] * (dim % x.ndim), (places + steps) % 3])

    return (turned(a, 1) * turned(b, 2) - turned(a, 2) * turned(b, 1)).to(a.dtype).contiguous()


def _pixel_shuffle(x: Any, factor: int) -> Any:
    parts = x.unflatten(-3, (x.shape[-3] // factor**2, factor, factor)).movedim((-4, -3), (-3, -1))
    return laid_out_like(parts.flatten(-4, -3).flatten(-2), *[x] * x.is_cpu)


def _pixel_unshuffle(x: Any, factor: int) -> Any:
    height, width = ((extent // factor, factor) for extent in x.shape[-2:])
    parts = x.unflatten(-2, height).unflatten(-1, width).movedim((-3, -1), (-4, -3))
    return laid_out_like(parts.flatten(-5, -3), *[x] * x.is_cpu)


def _allclose(*_: Any, **__: Any) -> Any:
    """The gradient of a complex SVD tests that the loss ignores the vectors' phases, which no graph can do."""
    node = torch._C._current_autograd_node()
    return True if node is not None and node.name().startswith("LinalgSvdBackward") else NotImplemented


def _unless_refused(op: Any, decomposition: Callable[..., Any]) -> Callable[..., Any]:
    """An op that eager PyTorch refuses stays whole, and so raises its error."""
    return lambda *given, **named: NotImplemented if refusal(op, given, named) else decomposition(*given, **named)


_aten = torch.ops.aten
_TABLE = {
    **get_decompositions([getattr(_aten, name) for name in _COMPOSITE if hasattr(_aten, name)]),
    **STATISTICS,
    _aten._linalg_check_errors.default: check_info,
    _aten.smooth_l1_loss_backward.default: _smooth_l1_loss_backward,
    _aten.nll_loss_backward.default: _nll_loss_backward,
    _aten.nll_loss2d_backward.default: _nll_loss_backward,
    _aten.nan_to_num.default: _nan_to_num,
    _aten.logsumexp.default: _logsumexp,
    _aten._euclidean_dist.default: _euclidean_dist,
    _aten._cdist_forward.default: _cdist,
    _aten.linalg_cross.default: _cross,
    _aten.pixel_shuffle.default: _pixel_shuffle,
    _aten.pixel_unshuffle.default: _pixel_unshuffle,
    _aten.full_like.default: _full_like,
    _aten.ones_like.default: _filling_with(1),
    _aten.zeros_like.default: _filling_with(0),
}
DECOMPOSITIONS = {op: _unless_refused(op, decomposition) for op, decomposition in _TABLE.items()}
DECOMPOSITIONS[_aten.allclose.default] = _allclose
DECOMPOSITIONS |= CONVOLUTIONS | POOLING  # A few elements would not fill their windows.


def _trace(input: Any) -> Any:
    """The gradient of PyTorch's own scatters, which hides its diagonal. It only gives autocast's type."""
    return input.to(input.detach().trace().dtype).diagonal().sum()


def _one_hot(input: Any, num_classes: int = -1) -> Any:
    """While it is traced, PyTorch's own makes no checks. Under `torch.func` it never does."""
    if num_classes != -1 and not torch._C._functorch.is_functorch_wrapped_tensor(input):
        is_natural, is_known = (input >= 0).all(), (input < num_classes).all()
        torch._assert_async(is_natural, "Class values must be non-negative.")
        torch._assert_async(is_known, "Class values must be smaller than num_classes.")
    return torch.nn.functional.one_hot(input, num_classes)


def _fill_diagonal(input: Any, fill_value: Any, wrap: bool = False) -> Any:
    """PyTorch's own goes by way of `as_strided`, for which the matrix would have to be stored."""
    if input.ndim != 2 or wrap:
        return input.fill_diagonal_(fill_value, wrap)
    rows, columns = (torch.arange(extent, device=input.device) for extent in input.shape)
    return input.masked_fill_(rows[:, None] == columns, fill_value)


def _add_to_diagonal(diagonal: Any, other: Any, *, matrix: Any) -> Any:
    """As a sum, it shows what the matrix is made of. A change through a view would hide that."""
    matrix.add_(torch.diag_embed(other + torch.zeros_like(diagonal)))
    return diagonal


def _changes_diagonal(node: fx.Node) -> bool:
    """Whether it adds to the main diagonal of square matrices that the graph has made."""
    if node.target not in ("add_", operator.iadd) or len(node.args) != 2 or node.kwargs:
        return False
    view = node.args[0]
    if not isinstance(view, fx.Node) or view.target not in ("diagonal", torch.diagonal) or not view.args:
        return False
    matrix = view.args[0].meta.get("example_value")
    if view.args[0].op == "placeholder" or not isinstance(matrix, torch.Tensor) or matrix._is_view():
        return False
    given = {"offset": 0, "dim1": 0, "dim2": 1, **dict(zip(("offset", "dim1", "dim2"), view.args[1:], strict=False))}
    offset, *axes = (given | view.kwargs).values()
    if offset != 0 or not all(isinstance(axis, int) for axis in axes):
        return False
    is_last = {axis % matrix.ndim for axis in axes} == {matrix.ndim - 2, matrix.ndim - 1}
    return is_last and statically_known_true(matrix.shape[-2] == matrix.shape[-1])


def _spell_out_diagonal_sums(graph: fx.Graph) -> None:
    """Only beside solves, since adding 0 elsewhere takes the sign from -0."""
    if any(word in str(node.target) for node in graph.nodes for word in ("linalg", "logdet", "inverse")):
        for node in [*filter(_changes_diagonal, graph.nodes)]:
            node.kwargs = {"matrix": node.args[0].args[0]}
            nodes.replace_call(node, _add_to_diagonal, node.args)


_BEFORE_AUTOGRAD = {
    ("call_method", "fill_diagonal_"): _fill_diagonal,
    ("call_method", "trace"): _trace,
    ("call_function", torch.trace): _trace,
    ("call_function", torch.nn.functional.one_hot): _one_hot,
}


def decompose_before_autograd(graph: fx.Graph) -> None:
    """For a graph of Dynamo's."""
    for (op, target), decomposition in _BEFORE_AUTOGRAD.items():
        for node in graph.find_nodes(op=op, target=target):
            nodes.replace_call(node, decomposition, node.args)
    _spell_out_diagonal_sums(graph)
