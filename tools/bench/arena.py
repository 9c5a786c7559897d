"""Measures contestants in this process."""

import ctypes
import gc
import math
import platform
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import torch
from contestants import CONTESTANTS, Call, Contestant
from opencl import OPENCL_CONTESTANTS
from problem import Problem, WrongResultError
from program import Array, UnsupportedError
from results import Outcome, Status
from suite import MEMORY_BOUND_GROUPS, Row
from threadpoolctl import threadpool_info
from timing import seconds_per_call, settle


def _seconds_per_memcpy(target: Array, source: Array) -> float:
    threads = torch.get_num_threads()
    pairs = list(zip(target.chunk(threads), source.chunk(threads), strict=True))
    with ThreadPoolExecutor(threads) as pool:

        def copy() -> None:
            for job in [pool.submit(ctypes.memmove, a.data_ptr(), b.data_ptr(), a.nbytes) for a, b in pairs]:
                job.result()

        return seconds_per_call(copy, lambda _: None)


@cache
def _copy_bytes_per_second(device: str, size: int) -> float:
    """Bytes read and written by a plain copy between buffers that exist: on a CPU, the better of two ways."""
    source = torch.ones(max(size // 4, 1), dtype=torch.float32, device=device)
    target = source.clone()
    seconds = seconds_per_call(lambda: target.copy_(source), CONTESTANTS["torch"](device).wait)
    if device == "cpu":
        settle()
        seconds = min(seconds, _seconds_per_memcpy(target, source))
    return float(2 * source.nbytes / seconds)


def _describe_cpu() -> list[str]:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    lines = [f"{model[1] if model else platform.machine()}, {torch.get_num_threads()} threads"]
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
        self._problem: Problem | None = None
        self._contestants: dict[str, Contestant] = {}
        self._absent: dict[str, Outcome] = {}
        self._blas_owners = dict.fromkeys(_loaded_blas(), "numpy")  # PyTorch has imported it.
        for name in dict.fromkeys(["torch", *names]):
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

    def attempt(self, row: Row, name: str, timed: bool) -> Outcome:
        """Makes the first call, and if `timed`, checks its result and times later ones."""
        if name in self._absent:
            return self._absent[name]
        try:
            problem, contestant = self._load(row), self._contestants[name]
            start = time.perf_counter()
            call = contestant.bind(row, problem.inputs)
            result = call()
            contestant.wait(result)
            first_ms = (time.perf_counter() - start) * 1e3
            if not timed:
                return Outcome(Status.OK, first_ms=first_ms)
            problem.check(contestant.fetch(result))
            del result
            return self._time(problem, contestant, call, first_ms)
        except Exception as error:
            return _failure(error)

    def _load(self, row: Row) -> Problem:
        if self._problem is None or self._problem.row != row:
            self._problem = None
            gc.collect()
            for contestant in self._contestants.values():
                contestant.release()
            self._problem = Problem(row, self._device)
            self._contestants["torch"].wait(None)
        return self._problem

    def _time(self, problem: Problem, contestant: Contestant, call: Call, first_ms: float) -> Outcome:
        if self._device == "cpu":
            settle()
        seconds = seconds_per_call(call, contestant.wait)
        share = None
        if problem.row.group in MEMORY_BOUND_GROUPS:
            # Sizes are rounded to a power of two, so that rows share their copies.
            size = 1 << round(math.log2(max(problem.largest_tensor_bytes, 1)))
            share = problem.bytes_to_move / seconds / _copy_bytes_per_second(self._device, size)
        return Outcome(Status.OK, seconds * 1e6, first_ms, share)
