"""One model under one backend of `torch.compile`."""

import functools
import math
import os
import statistics
import time
from typing import Any, NamedTuple

import torch
from architectures import Scale, build
from memory import peak_bytes

MODES = ("inference", "training")
_REPEATS = 20
_TIMES_EAGER_ERROR = 2
_LEAST_ERROR = 1e-3
"""As a share of the tensor, or of a typical one if that is greater."""


class Figures(NamedTuple):
    """Times are in seconds."""

    step: float
    eager_step: float
    first_call: float
    peak_bytes: int
    error: float | None
    """Of the logits or of the worst gradient, as a share of what is allowed. None where they are random."""


def _cpu_time() -> float:
    """With that of the compilers that have run."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _magnitude(tensor: Any) -> float:  # noqa: ANN401
    """The root of the mean square."""
    return float(torch.linalg.vector_norm(tensor, dtype=torch.float32) / math.sqrt(tensor.numel()))


def share_of_allowed_error(got: list[Any], eager: list[Any], exact: list[Any]) -> float:
    """Each tensor may be a few times as far from the `exact` one as eager PyTorch's is in the same precision.

    No fixed bound suits 16 bits, where rounding sends a few tokens to other experts, and some gradients are noise.
    """
    typical = statistics.median(map(_magnitude, exact))
    shares = []
    for ours, theirs, wanted in zip(got, eager, exact, strict=True):
        allowed = _TIMES_EAGER_ERROR * _magnitude(theirs - wanted) + _LEAST_ERROR * max(_magnitude(wanted), typical)
        shares.append(_magnitude(ours - wanted) / allowed)
    return math.nan if any(map(math.isnan, shares)) else max(shares)


class Trial:
    def __init__(self, name: str, backend: str, device: str, layers: int, counts_cpu_time: bool) -> None:
        self._device = device
        self._clock = _cpu_time if counts_cpu_time else time.perf_counter
        self.model, self._inputs = build(name, device, Scale(device == "cuda", layers))
        self.compiled = torch.compile(self.model, backend=backend)
        self._first_calls: dict[str, float] = {}
        torch.compile(lambda x: x + 1, backend="aot_eager")(torch.ones(2))  # Dynamo's imports are no backend's cost.

    def step(self, function: Any, mode: str, *, is_exact: bool = False) -> list[Any]:  # noqa: ANN401
        """Gives the logits, or the gradients. A GPU runs under autocast, unless the step `is_exact`."""
        is_training = mode == "training"
        if self.model.training != is_training:
            self.model.train(is_training)
        autocast = torch.autocast("cuda", torch.bfloat16, self._device == "cuda" and not is_exact)
        with autocast, torch.set_grad_enabled(is_training):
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
        if mode == "training" and any(getattr(each, "p", 0) for each in self.model.modules()):
            return None
        exact = self.step(self.model, mode, is_exact=True)
        return share_of_allowed_error(self.step(self.compiled, mode), self.step(self.model, mode), exact)

    def compile(self, mode: str) -> None:
        """Leaves as much memory as it can to other processes."""
        self._first_calls[mode] = self._seconds(self.compiled, mode)
        self.model.zero_grad()
        torch.cuda.empty_cache()

    def measure(self, mode: str) -> Figures:
        error = self._compare(mode)
        eager_step, step = self._median(self.model, mode), self._median(self.compiled, mode)
        return Figures(step, eager_step, self._first_calls[mode], self._peak_bytes(mode), error)
