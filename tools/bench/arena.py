"""Measures contestants in this process."""

import gc
import math
import platform
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch
from contestants import CONTESTANTS, Call, Contestant
from formula_problem import FormulaProblem
from limits import copy_bytes_per_second, peak_cpu_flops
from memory import peak_bytes
from opencl import OPENCL_CONTESTANTS
from problem import Problem, WrongResultError
from program import UnsupportedError
from results import Outcome, Status
from suite import MEMORY_BOUND_GROUPS, AnyRow, FormulaRow
from threadpoolctl import threadpool_info
from timing import seconds_per_call, settle


def _describe_cpu() -> list[str]:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    lines = [f"{model[1] if model else platform.machine()}, {torch.get_num_threads()} threads"]
    if peak := peak_cpu_flops():
        lines.append(f"FMA peak: {peak / 1e9:.0f} Gflop/s in f32")
    return lines + [
        f"BLAS built into torch: {name}" for name in re.findall(r"BLAS_INFO=(\w+)", torch.__config__.show())
    ]


def _loaded_blas() -> Iterator[str]:
    for library in threadpool_info():
        if library["user_api"] == "blas":
            kernels = f", {library['architecture']} kernels" if library.get("architecture") else ""
            yield f"{library['internal_api']} {library['version']}{kernels}"


def _failure(error: Exception) -> Outcome:
    message = " ".join(str(error).split())[:300]
    if isinstance(error, UnsupportedError):
        return Outcome(Status.UNSUPPORTED, note=message)
    if isinstance(error, ModuleNotFoundError):
        return Outcome(Status.ABSENT, note=message)
    if isinstance(error, WrongResultError):
        return Outcome(Status.WRONG, note=message)
    return Outcome(Status.FAILED, note=f"{type(error).__name__}: {message}")


class Arena:
    def __init__(self, device: str, names: list[str]) -> None:
        torch.set_float32_matmul_precision("highest")
        kinds = CONTESTANTS
        if device == "opencl":  # PyTorch makes the inputs and checks the results wherever it can.
            kinds, device = CONTESTANTS | OPENCL_CONTESTANTS, "cuda" if torch.cuda.is_available() else "cpu"
        self._device = device
        self._gpu = torch.cuda.get_device_name() if device == "cuda" else None
        self._problem: Problem | FormulaProblem | None = None
        self._contestants: dict[str, Contestant] = {}
        self._absent: dict[str, Outcome] = {}
        self._blas_owners = dict.fromkeys(_loaded_blas(), "numpy")  # PyTorch has imported it.
        for name in dict.fromkeys(each for each in ["torch", *names] if each in kinds):  # A row brings its specialists.
            try:
                self._contestants[name] = kinds[name](device)
            except Exception as error:
                self._absent[name] = Outcome(Status.ABSENT, note=_failure(error).note)
            for blas in _loaded_blas():
                self._blas_owners.setdefault(blas, name)
        gc.freeze()  # The frameworks' own objects would make each collection slow.

    def describe(self) -> list[str]:
        """The hardware and the libraries."""
        modules = {each.package: each.module for each in self._contestants.values()}
        versions = ", ".join(f"{name} {getattr(module, '__version__', '')}".strip() for name, module in modules.items())
        if self._gpu:
            return [self._gpu, versions]
        return [
            *_describe_cpu(),
            *(f"BLAS loaded by {who}: {blas}" for blas, who in self._blas_owners.items()),
            *([f"BLAS built into tensorc: {modules['tensorc']._core.describe_blas()}"] if "tensorc" in modules else []),
            versions,
        ]

    def is_healthy(self) -> bool:
        """One bad access ends CUDA for the whole process."""
        try:
            self._contestants["torch"].wait(None)
        except RuntimeError:
            return False
        return True

    def attempt(self, row: AnyRow, name: str, timed: bool) -> Outcome:
        """Makes the first call, and if `timed`, checks its result and times later ones."""
        if name in self._absent:
            return self._absent[name]
        try:
            problem = self._load(row)
            contestant = self._contestants[name if isinstance(problem, Problem) else "torch"]
            start = time.perf_counter()
            call = contestant.bind(problem.row, problem.inputs) if isinstance(problem, Problem) else problem.bind(name)
            result = call()
            contestant.wait(result)
            first_ms = (time.perf_counter() - start) * 1e3
            if not timed:
                return Outcome(Status.OK, first_ms=first_ms)
            relative_error = problem.check(contestant.fetch(result))
            del result
            return replace(self._time(problem, contestant, call), first_ms=first_ms, error=relative_error)
        except Exception as error:
            return _failure(error)

    def _load(self, row: AnyRow) -> Problem | FormulaProblem:
        if self._problem is None or self._problem.row != row:
            self._problem = None
            gc.collect()
            for contestant in self._contestants.values():
                contestant.release()
            self._problem = (
                FormulaProblem(row, self._device) if isinstance(row, FormulaRow) else Problem(row, self._device)
            )
            self._contestants["torch"].wait(None)
        return self._problem

    def _time(self, problem: Problem | FormulaProblem, contestant: Contestant, call: Call) -> Outcome:
        if self._device == "cpu":
            settle()
        seconds = seconds_per_call(call, contestant.wait)
        outcome = Outcome(Status.OK, seconds * 1e6)
        if isinstance(problem, FormulaProblem):
            peak = peak_cpu_flops() if self._device == "cpu" else None
            share = problem.flops / seconds / peak if problem.flops and peak else None
            return replace(outcome, fma_share=share, peak_mib=peak_bytes(call, self._device) / 2**20)
        if problem.row.group in MEMORY_BOUND_GROUPS:
            # Sizes are rounded to a power of two, so that rows share their copies.
            size = 1 << round(math.log2(max(problem.largest_tensor_bytes, 1)))
            share = problem.bytes_to_move / seconds / copy_bytes_per_second(self._device, size)
            return replace(outcome, copy_share=share)
        return outcome
