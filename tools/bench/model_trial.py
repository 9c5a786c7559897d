"""One model under one backend of `torch.compile`."""

import functools
import os
import statistics
import time
from typing import Any, NamedTuple

import torch
from architectures import Scale, build
from memory import peak_bytes

MODES = ("inference", "training")
_REPEATS = 20


class Figures(NamedTuple):
    """Times are in seconds."""

    step: float
    eager_step: float
    first_call: float
    peak_bytes: int
    error: float | None
    """As a share of the greatest logit or gradient of eager PyTorch. None where they are random."""


def _cpu_time() -> float:
    """With that of the compilers that have run."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _greatest(tensors: list[Any]) -> float:
    return float(torch.stack([each.float().abs().max() for each in tensors]).max())


def _error(got: list[Any], wanted: list[Any]) -> float:
    return _greatest([a - b for a, b in zip(got, wanted, strict=True)]) / _greatest(wanted)


class Trial:
    def __init__(self, name: str, backend: str, device: str, layers: int, counts_cpu_time: bool) -> None:
        self._device = device
        self._clock = _cpu_time if counts_cpu_time else time.perf_counter
        self.model, self._inputs = build(name, device, Scale(device == "cuda", layers))
        self.compiled = torch.compile(self.model, backend=backend)
        self._first_calls: dict[str, float] = {}
        torch.compile(lambda x: x + 1, backend="aot_eager")(torch.ones(2))  # Dynamo's imports are no backend's cost.

    def step(self, function: Any, mode: str) -> list[Any]:  # noqa: ANN401
        """Gives the logits, or the gradients. A GPU runs under autocast."""
        is_training = mode == "training"
        if self.model.training != is_training:
            self.model.train(is_training)
        with torch.autocast("cuda", torch.bfloat16, self._device == "cuda"), torch.set_grad_enabled(is_training):
            if not is_training:
                return [function(**{key: value for key, value in self._inputs.items() if key != "labels"})["logits"]]
            loss = function(**self._inputs)["loss"]
        self.model.zero_grad()
        loss.backward()
        return [each.grad for each in self.model.parameters() if each.grad is not None]

    def _seconds(self, function: object, mode: str) -> float:
        wait = torch.cuda.synchronize if self._device == "cuda" else lambda: None
        wait()
        start = self._clock()
        self.step(function, mode)
        wait()
        return self._clock() - start

    def _median(self, function: object, mode: str) -> float:
        return statistics.median(self._seconds(function, mode) for _ in range(_REPEATS))

    def _peak_bytes(self, mode: str) -> int:
        """On a GPU this counts the weights, and in training the last step's gradients."""
        held = torch.cuda.memory_allocated() if self._device == "cuda" else 0
        return int(held) + peak_bytes(functools.partial(self.step, self.compiled, mode), self._device)

    def _compare(self, mode: str) -> float | None:
        wanted = self.step(self.model, mode)
        is_random = mode == "training" and any(getattr(each, "p", 0) for each in self.model.modules())
        return None if is_random else _error(self.step(self.compiled, mode), wanted)

    def compile(self, mode: str) -> None:
        """Leaves as much memory as it can to other processes."""
        self._first_calls[mode] = self._seconds(self.compiled, mode)
        self.model.zero_grad()
        torch.cuda.empty_cache()

    def measure(self, mode: str) -> Figures:
        error = self._compare(mode)
        eager_step, step = self._median(self.model, mode), self._median(self.compiled, mode)
        return Figures(step, eager_step, self._first_calls[mode], self._peak_bytes(mode), error)
