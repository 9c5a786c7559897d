"""Plans for WebGPU as plain data: `codegen::generate` of <tensorc/codegen.hpp>, which gives each member's meaning."""

from __future__ import annotations

from typing import Any, Literal

from tensorc._core import Address, Check, Descriptor, Error, Fill, Kernel, Launch, Plan, Step
from tensorc._function import Function

__all__ = ["Address", "Check", "Descriptor", "Fill", "Kernel", "Launch", "Plan", "Step", "generate"]


def generate(function: Function, /, *inputs: Any, target: Literal["wgsl", "wgsl-f16"], **named_inputs: Any) -> Plan:
    """The plan for arrays of these types, shapes and strides. Its inputs are numbered in the order given here."""
    if target not in ("wgsl", "wgsl-f16"):
        raise Error(f"from Python, the target of a plan is wgsl or wgsl-f16, not {target!r}")
    function, inputs, named_inputs = function._without_nesting(inputs, named_inputs)
    return function._generate(inputs, named_inputs, target)
