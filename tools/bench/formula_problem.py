"""A formula's inputs on the device, its contestants, and what their results must be."""

import importlib
from functools import cached_property

import torch
from contestants import Call
from formulas import Formula, Maker
from problem import WrongResultError
from program import Array, Function
from results import SUBJECT
from suite import FormulaRow

_COMPILERS = {"torch.compile": "inductor", SUBJECT: "tensorc"}
# Specialists round at other places than the formula does, so errors are taken over a whole result.
_TOLERANCES = {torch.bfloat16: 3e-2, torch.float32: 1e-3, torch.float64: 1e-8}


class FormulaProblem:
    def __init__(self, row: FormulaRow, device: str) -> None:
        importlib.import_module("torch._inductor.compile_fx")  # Slow, and no part of anybody's first call.
        torch.compiler.reset()  # After too many variants of one function, PyTorch would run it eagerly.
        self.row = row
        make = getattr(importlib.import_module(f"formulas.{row.group}"), row.formula)
        self._formula: Formula = make(Maker(row, device))
        trained = self._formula.trained if row.has_gradients else ()
        self._trained = [self._formula.inputs[n].requires_grad_() for n in trained]
        self._result_gradients: list[Array] = []

    @property
    def flops(self) -> float | None:
        """The gradient of a product is two more of its size."""
        return self._formula.flops and self._formula.flops * (3 if self._trained else 1)

    def bind(self, contestant: str) -> Call:
        function = self._formula.function
        if contestant in _COMPILERS:
            function = torch.compile(function, backend=_COMPILERS[contestant], dynamic=False)
        elif contestant != "torch":
            function = self._formula.specialists[contestant]
        return lambda: self._results(function)

    def _results(self, function: Function) -> tuple[Array, ...]:
        result = function(*self._formula.inputs)
        results = result if isinstance(result, tuple) else (result,)
        if not self._trained:
            return results
        if not self._result_gradients:
            generator = torch.Generator().manual_seed(1)
            self._result_gradients = [torch.randn(each.shape, generator=generator).to(each) for each in results]
        gradients = torch.autograd.grad(results, self._trained, self._result_gradients)
        return (*(each.detach() for each in results), *gradients)

    @cached_property
    def _reference(self) -> tuple[Array, ...]:
        return self._results(self._formula.function)

    def check(self, results: tuple[Array, ...]) -> float:
        """Returns the greatest relative error against eager PyTorch, in the Frobenius norm."""
        tolerance = max(_TOLERANCES.get(each.dtype, 0) for each in self._formula.inputs)
        errors = []
        for got, wanted in zip(results, self._reference, strict=True):
            if got.shape != wanted.shape:
                raise WrongResultError(f"{list(got.shape)}, not {list(wanted.shape)}")
            errors.append(float((got.double() - wanted.double()).norm() / wanted.double().norm()))
            if not errors[-1] <= tolerance:
                raise WrongResultError(f"a relative error of {errors[-1]:.0e} against PyTorch's result")
        return max(errors)
