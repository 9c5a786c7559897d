"""A function in plain PyTorch as a body of tensorc's: it is traced to ATen's ops, and each of those is lowered."""

import concurrent.futures
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException, FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_map_only

from tensorc._core import Error
from tensorc._expr import Expr
from tensorc._flat import Types
from tensorc.torch import _nodes as nodes
from tensorc.torch._attention import attention
from tensorc.torch._faults import drop_anchors
from tensorc.torch._linalg import spell_out_solves
from tensorc.torch._lowerings import lower
from tensorc.torch._lowerings.base import Checked, to_torch
from tensorc.torch._rewrites import prepare
from tensorc.torch._roles import Role, Roles
from tensorc.torch._slopes import DECOMPOSITIONS, mark_derivatives
from tensorc.torch._widths import kept_wide

_THREAD_NAME = "tensorc-aten-trace"
_MOST_LITERALS = 256
_DEPENDENCE_ON_DATA = (GuardOnDataDependentSymNode, DataDependentOutputException, DynamicOutputShapeException)


class Setting(NamedTuple):
    """What a trace depends on, other than its arguments."""

    device: Any
    autocast: Any
    """The type that it casts to, or None."""
    default_dtype: Any


def is_tracing() -> bool:
    return threading.current_thread().name.startswith(_THREAD_NAME)


class _StoppingGradients(TorchDispatchMode):  # type: ignore[misc]
    """A graph of the forward pass does not show which of its ops ran under `no_grad`."""

    def __torch_dispatch__(self, op: Any, _types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        if not torch._C._is_fwd_grad_enabled():
            raise Error("it calls a torch.autograd.Function, whose backward tensorc cannot take into its program")
        results = op(*arguments, **keywords or {})
        if torch.is_grad_enabled() or op._schema.is_mutable:
            return results
        return tree_map_only(torch.Tensor, torch.detach, results)


class _SpellingOutAttention(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, function: Any, _types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        is_attention = function is torch.nn.functional.scaled_dot_product_attention
        return (attention if is_attention else function)(*arguments, **keywords or {})


def _make_graph(body: Callable[..., Sequence[Any]], types: Types, setting: Setting) -> fx.GraphModule:
    def run(*tensors: Any) -> Sequence[Any]:
        autocast = torch.autocast(setting.device.type, setting.autocast, enabled=setting.autocast is not None)
        with (
            enable_python_dispatcher(),
            setting.device,
            autocast,
            sdpa_kernel(SDPBackend.MATH),
            _SpellingOutAttention(),
            _StoppingGradients(),
        ):
            return body(*tensors)

    with FakeTensorMode(allow_non_fake_inputs=True):
        tensors = [torch.empty(each.shape, dtype=to_torch(each.dtype), device=setting.device) for each in types]
    try:
        module = make_fx(run, DECOMPOSITIONS, tracing_mode="fake")(*tensors)
    except _DEPENDENCE_ON_DATA as error:
        raise Error(f"Python or a shape depends on the values in a tensor: {str(error).splitlines()[0]}") from error
    if any(node.target._schema.is_mutable for node in module.graph.nodes if hasattr(node.target, "_schema")):
        module = make_fx(torch.func.functionalize(module), DECOMPOSITIONS, tracing_mode="fake")(*tensors)
    mark_derivatives(module.graph)
    _spell_out_constants(module)
    return module


def _spell_out_constants(module: fx.GraphModule) -> None:
    """`torch.tensor` of a short list."""
    for node in module.graph.find_nodes(op="call_function", target=torch.ops.aten.lift_fresh_copy.default):
        tensor = getattr(module, node.args[0].target) if node.args[0].op == "get_attr" else None
        if tensor is not None and tensor.ndim and 0 < tensor.numel() <= _MOST_LITERALS:
            arguments = tensor.flatten().tolist(), list(tensor.shape)
            node.replace_all_uses_with(nodes.insert_after(node, literals, arguments, nodes.value_of(node)))


def literals(values: Sequence[Any], shape: Sequence[int]) -> Any:
    """As a node, it has a lowering under this name."""
    return torch.tensor(values).view(shape)


def _check(graph: fx.Graph) -> None:
    roles = Roles(graph)
    for node in graph.nodes:
        if node.op == "get_attr":
            raise Error("it reads a tensor that is neither an argument nor a parameter or buffer of one: pass it")
        if nodes.family_of(node) == "copy_":
            raise Error("it changes an argument, a parameter or a buffer in place: return the new values")
        if node.op == "call_function" and roles[node] is Role.LEFT:
            raise Error(f"it uses {node.target}, but {roles.reasons.get(node, 'tensorc has no such op')}")


def _lowerable_graph(body: Callable[..., Sequence[Any]], types: Types, setting: Setting) -> fx.Graph:
    module = _make_graph(body, types, setting)
    spell_out_solves(module.graph)
    prepare(module)
    drop_anchors(module.graph)
    _check(module.graph)
    return module.graph


def trace(body: Callable[..., Sequence[Any]], types: Types, setting: Setting) -> fx.Graph:
    """On a new thread, which is in none of the modes and transformations that the caller may be in."""
    with concurrent.futures.ThreadPoolExecutor(1, _THREAD_NAME) as executor:
        return executor.submit(_lowerable_graph, body, types, setting).result()


def lower_graph(graph: fx.Graph, inputs: Sequence[Expr]) -> tuple[list[Expr], list[Checked]]:
    values: dict[fx.Node, Any] = dict(zip(graph.find_nodes(op="placeholder"), inputs, strict=True))
    body, results = [node for node in graph.nodes if node.op == "call_function"], nodes.results_of(graph)
    wide = kept_wide(body, results)
    checks: list[Checked] = []
    # Some lowerings ask PyTorch about types, which must not show in a graph that the caller is making.
    with _disable_current_modes(), torch._C.DisableTorchFunction(), torch._C._DisableFuncTorch():
        for node in body:
            values[node] = lower(node, values.__getitem__, checks, wide)
    return [values[node] for node in results], checks
