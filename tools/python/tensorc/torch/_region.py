"""A part of a graph as a tensorc function."""

import functools
import logging
import operator
import os
from collections.abc import Sequence, Set
from concurrent.futures import Executor, Future, wait
from typing import Any, NamedTuple

import torch
from torch import fx

from tensorc import _core
from tensorc._dtype import DType
from tensorc._expr import Expr, to_node
from tensorc._function import Function
from tensorc.torch import _nodes as nodes
from tensorc.torch._lowerings import lower
from tensorc.torch._lowerings.base import Checked, OnGpu, dtype_of, ops
from tensorc.torch._refusals import NumberCheck
from tensorc.torch._sizes import RegionSizes, carrier
from tensorc.torch._widths import kept_wide

log = logging.getLogger("tensorc.torch")

_MAX_FUNCTIONS = 512
_ALIGNED_ADDRESS = 1 << 12


class Options(NamedTuple):
    strict: bool
    tf32: bool
    never_wait: bool


def _input_as(node: fx.Node, given: Expr) -> Expr:
    """A number that was a tensor of rank 0 gets its type back."""
    tensors = nodes.tensors_of(node)
    return ops.astype(given, dtype_of(tensors[0].dtype)) if tensors else given


def _transposed(x: Expr, order: list[int]) -> Expr:
    """A transposition of something that is also read would be a copy."""
    return x if order == sorted(order) else ops.transpose(x, order)


def _expected_layout(tensor: Any, *, is_broadcast: bool = False) -> tuple[Any, ...]:
    """For `Function._prepare`. The tensor may be fake."""
    size = tensor.element_size()
    address = _ALIGNED_ADDRESS + size * nodes.example(tensor.storage_offset())
    strides = [0 if is_broadcast else size * nodes.example(each) for each in tensor.stride()]
    return address, dtype_of(tensor.dtype), [*map(nodes.example, tensor.shape)], strides, tensor.device.index


def is_sound(checks: Sequence[Checked]) -> Expr:
    faults = (ops.max(each.is_faulty) for each in checks if each.is_faulty.size)
    return ~functools.reduce(operator.or_, faults, ops.astype(False, DType.bool))


class Region:
    """Computes `outputs`, each with its axes in the order in memory that PyTorch would give them.

    The checks of its ops are one more result of its program. If one fails, PyTorch runs the ops and raises.
    """

    def __init__(
        self, body: Sequence[fx.Node], outputs: Sequence[fx.Node], options: Options, spent: Set[fx.Node]
    ) -> None:
        """It may write over the tensors that are `spent`, unless they were saved in a graph that is retained."""
        inside = set(body)
        read = dict.fromkeys(each for node in body for each in node.all_input_nodes if each not in inside)
        tensors = [node for node in read if nodes.is_tensor(node)]
        self._sizes = RegionSizes(tensors, [node for node in read if node not in tensors])
        numbers = [node for node in self._sizes.literals if node.target is nodes.as_number]
        self._literals = [node for node in self._sizes.literals if node not in numbers]
        self._inputs = [*tensors, *self._sizes.carried, *numbers]
        self._carried = range(len(tensors), len(tensors) + len(self._sizes.carried))
        self._device = nodes.tensors_of(body[-1])[0].device
        passed = [*self._literals, *self._inputs]
        self._passed = slice(len(self._literals), len(passed))
        self.arguments = [*passed, *(node for node in read if node not in passed)]
        """PyTorch needs the last ones if it is to raise an error."""
        self._on_host = [
            n for n, node in enumerate(self._inputs) if not nodes.is_tensor(node) and nodes.tensors_of(node)
        ]
        self._spent = [n for n, node in enumerate(self._inputs) if node in spent]
        self._spends_saved = any(self._inputs[n].op == "placeholder" for n in self._spent)
        self.body = body
        self._wide = kept_wide(body, outputs)
        self._orders = {node: nodes.memory_order(nodes.value_of(node)) for node in outputs}
        self._numbers = NumberCheck.for_nodes(body, self.arguments)
        self._verdicts: list[bool] = []
        """For each result after the outputs, whether to wait for it."""
        self._options = options
        self._function_for = functools.lru_cache(_MAX_FUNCTIONS)(self._make_function)
        self._is_newly_planned = False
        self._preparation: tuple[Future[None], int] | None = None
        """With the process that works on it."""

    def prepare_on(self, workers: Executor) -> None:
        """Starts on the plan for the layouts that the graph promises. The call itself raises any error."""
        if self._sizes.literals or self._on_host:
            return
        layouts = [
            _expected_layout(carrier(nodes.example(nodes.value_of(node)), self._device))
            if position in self._carried
            else _expected_layout(nodes.value_of(node), is_broadcast="is_likely_absent" in node.meta)
            for position, node in enumerate(self._inputs)
        ]
        self._preparation = workers.submit(self._function_for((), True)._prepare, layouts), os.getpid()

    def run(self, *arguments: Any) -> tuple[Any, ...]:
        """AOTAutograd records the gradients, and calls this with them turned off."""
        if preparation := self._preparation:
            future, process = preparation
            wait([future] if process == os.getpid() else [])
            self._preparation = None
        for check in self._numbers:
            if check.fails(arguments):
                return self._run_in_pytorch(arguments)

        donates = not (self._spends_saved and torch._C._autograd._get_current_graph_task_keep_graph())
        function = self._function_for(arguments[: self._passed.start], donates)
        inputs = arguments[self._passed]
        if self._on_host or self._carried:
            inputs = self._converted(inputs)
        results: tuple[Any, ...] | None = function._call_in_order(inputs)
        if results is None:
            results = self._in_order(function(*inputs))
        if self._is_newly_planned:
            self._log_plan(function, inputs)
        if self._verdicts and not self._passes(results[len(self._orders) :]):
            return self._run_in_pytorch(arguments)
        return results

    def _converted(self, inputs: Sequence[Any]) -> tuple[Any, ...]:
        changed = list(inputs)
        for position in self._on_host:
            changed[position] = changed[position].item()
        for position in self._carried:
            changed[position] = carrier(changed[position], self._device)
        return tuple(changed)

    def _in_order(self, results: tuple[Any, ...]) -> tuple[Any, ...]:
        for result, order in zip(results, self._orders.values(), strict=False):
            if order != sorted(order):
                # In place, since autograd forbids changing a view that was made in here.
                view = result.permute([order.index(axis) for axis in sorted(order)])
                result.as_strided_(view.shape, view.stride())
        return results

    def _passes(self, verdicts: Sequence[Any]) -> bool:
        for verdict, waits in zip(verdicts, self._verdicts, strict=True):
            if not waits:
                torch._assert_async(verdict, "index out of range")
            elif not verdict:
                return False
        return True

    def _run_in_pytorch(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        values = dict(zip(self.arguments, arguments, strict=True))
        for node in self.body:
            positional, named = fx.map_arg((node.args, node.kwargs), values.__getitem__)
            values[node] = node.target(*positional, **named)
        return tuple(values[node] for node in self._orders)

    def _make_function(self, literals: tuple[Any, ...], donates: bool) -> Function:
        function = Function(lambda *inputs: self._trace(literals, inputs, donates), **self._options._asdict())
        function._memory_orders = list(self._orders.values())
        function._dynamic_axes = self._sizes.dynamic_axes()
        return function

    def _trace(self, literals: tuple[Any, ...], inputs: Sequence[Expr], donates: bool) -> list[Expr]:
        values = dict(zip(self.arguments, (*literals, *map(_input_as, self._inputs, inputs)), strict=False))
        for node, size in self._sizes.values(inputs).items():
            values[node] = Expr(to_node(size)) if node.target is nodes.as_number else size
        checks: list[Checked] = []
        for node in self.body:
            values[node] = lower(node, values.__getitem__, checks, self._wide)
        is_on_cpu = nodes.tensors_of(self.body[-1])[0].is_cpu
        groups: dict[bool, list[Checked]] = {}
        for check in checks:
            groups.setdefault(is_on_cpu or check.on_gpu is OnGpu.RAISES, []).append(check)
        may_run_again = any(groups)  # In PyTorch, after a check that is waited for has failed.
        for position in self._spent if donates and not may_run_again else ():
            _core.donate(to_node(inputs[position]))
        self._verdicts = list(groups)
        self._is_newly_planned = True
        outputs = [_transposed(values[node], order) for node, order in self._orders.items()]
        return [*outputs, *map(is_sound, groups.values())]

    def _log_plan(self, function: Function, inputs: Sequence[Any]) -> None:
        if log.isEnabledFor(logging.DEBUG):
            log.debug("the plan for %s\n%s", ", ".join(map(str, self._orders)), function.explain(*inputs))
        self._is_newly_planned = False
