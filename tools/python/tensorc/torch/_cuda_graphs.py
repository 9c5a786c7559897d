"""Replays passes as CUDA graphs. PyTorch's trees of graphs hold their memory, as they do for Inductor."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._guards import TracingContext

from tensorc._core import Error
from tensorc.torch import _nodes as nodes
from tensorc.torch._region import log
from tensorc.torch._roles import Roles

Boxed = Callable[[list[Any]], Any]
"""Takes its arguments out of the list, so that each is freed after its last use."""

_USES_GRAPHS = {
    "default": False,
    "lite": False,
    "reduce-overhead": True,
    "max-autotune": True,
    "max-autotune-no-cudagraphs": False,
}


def _obstacle(module: fx.GraphModule, roles: Roles, devices: set[Any]) -> str | None:
    from torch._inductor.utils import get_first_incompatible_cudagraph_node

    if len(devices) != 1 or next(iter(devices)).type != "cuda":
        return "its tensors are not all on one GPU"
    node = next(iter(roles.waiting), None) or get_first_incompatible_cudagraph_node(module)
    return f"{node.target} waits for the GPU" if node else None


def _static_inputs(name: str, module: fx.GraphModule) -> list[int]:
    """Those that stay in their places: parameters, buffers and what was saved. The others are copied."""
    from torch._inductor.utils import count_tangents

    if name == "backward":
        return list(range(count_tangents(module)))
    return list(TracingContext.get().fw_metadata.static_input_indices)


class Recorder:
    """Serves the passes of one of Dynamo's graphs."""

    def __init__(self, mode: str | None) -> None:
        if mode is not None and mode not in _USES_GRAPHS:
            raise Error(f"unknown mode '{mode}': the modes are {', '.join(_USES_GRAPHS)}")
        self.is_on = mode is not None and _USES_GRAPHS[mode]
        self._gpu: int | None = None
        """Where the first pass is recorded."""

    def wrapper(self, name: str, module: fx.GraphModule, roles: Roles) -> Callable[[Boxed], Boxed]:
        """Call it while the pass is being compiled."""
        if not self.is_on or (name == "backward" and self._gpu is None):
            return lambda run: run
        devices = {each.device for node in module.graph.nodes for each in nodes.tensors_of(node)}
        if obstacle := _obstacle(module, roles, devices):
            log.info("%s: no CUDA graph, since %s", name, obstacle)
            return self._unrecorded_backward if name == "backward" else lambda run: run
        self._gpu = devices.pop().index
        return functools.partial(self._recorded, name, module, _static_inputs(name, module))

    def _recorded(self, name: str, module: fx.GraphModule, static: list[int], run: Boxed) -> Boxed:
        from torch._dynamo.backends.cudagraphs import get_stack_traces
        from torch._inductor.cudagraph_trees import cudagraphify_impl
        from torch._inductor.cudagraph_utils import get_placeholder_info

        # Each value of the integers among the inputs gets a graph of its own.
        inputs = map(nodes.value_of, module.graph.find_nodes(op="placeholder"))
        replay: Boxed = cudagraphify_impl(
            lambda box: list(run(box)),
            [0 if isinstance(each, torch.SymInt) else each for each in inputs],
            static,
            device_index=self._gpu,
            is_backward=name == "backward",
            is_inference=name == "inference",
            stack_traces=get_stack_traces(module),
            placeholders=tuple(get_placeholder_info(module.graph)),
        )
        if name != "backward":
            return replay
        # A recorded pass may write over what was saved, which a retained graph needs again.
        retaining = self._unrecorded_backward(run)
        return lambda box: (retaining if torch._C._autograd._get_current_graph_task_keep_graph() else replay)(box)

    def _unrecorded_backward(self, run: Boxed) -> Boxed:
        """The trees must still learn that the forward pass has had its backward pass."""
        from torch._inductor.cudagraph_trees import get_manager

        def announced(box: list[Any]) -> Any:
            get_manager(self._gpu).set_to_running_backward()
            return run(box)

        return announced
