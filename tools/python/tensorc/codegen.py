"""Plans for WebGPU as plain data: `codegen::generate` of <tensorc/codegen.hpp>, which gives each member's meaning."""

from __future__ import annotations

from typing import Any, Literal

from tensorc._core import Address, Check, Descriptor, Error, Fill, Kernel, Launch, Plan, Step
from tensorc._function import Function
from tensorc._specialized import Specialized

__all__ = ["Address", "Check", "Descriptor", "Fill", "Kernel", "Launch", "Plan", "Step", "generate"]


def generate(function: Function, /, *inputs: Any, target: Literal["wgsl", "wgsl-f16"], **named_inputs: Any) -> Plan:
    """The plan for arrays of these types, shapes and strides. Its inputs are numbered in the order given here."""
    if target not in ("wgsl", "wgsl-f16"):
        raise Error(f"from Python, the target of a plan is wgsl or wgsl-f16, not {target!r}")

    def plan(planned: Function, positional: tuple[Any, ...], named: dict[str, Any]) -> Plan:
        if isinstance(planned, Specialized) and (
            planned._recipe.written or len(positional) > planned._recipe.argument_count
        ):
            raise Error("a function that becomes a plan must take all its arrays as arguments, and write to none")
        return planned._generate(positional, named, target)

    return function._planned(inputs, named_inputs, plan, bakes_arrays=True)
