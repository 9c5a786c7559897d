"""A whole run: compiling ahead on many cores, then timing one contestant at a time."""

import os
import queue
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, replace

from results import BACKEND, SUBJECT, Log, Outcome, Status
from suite import AnyRow, FormulaRow
from tqdm import tqdm
from worker import Worker

PEERS = {
    "cpu": ["torch", "torch.compile", "jax.jit", "numpy"],
    "cuda": ["torch", "torch.compile", "jax.jit", "cupy"],
    "opencl": ["cuda", "clblast"],
}
"""Those of programs. A formula has the first two, and its specialists."""
_COMPILING_PEERS = ("torch.compile", "jax.jit", "cupy", "flex", "fla", "fla.gla", "cce", "liger")
_CACHES = (
    *("TENSORC_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"),
    *("JAX_COMPILATION_CACHE_DIR", "CUPY_CACHE_DIR"),
)

FirstCalls = dict[tuple[AnyRow, str], float]


@dataclass(frozen=True)
class Settings:
    device: str
    peers: list[str]
    jobs: int
    budget: float
    timeout: float
    with_backend: bool

    def deadline(self, end: float) -> float:
        return min(time.monotonic() + self.timeout, end)

    def contestants(self, row: AnyRow) -> list[str]:
        if isinstance(row, FormulaRow):
            return [SUBJECT, *(each for each in ("torch", "torch.compile", *row.specialists) if each in self.peers)]
        if row.has_blocks:
            return [SUBJECT, *(["torch", "torch.bsr"] if "torch" in self.peers else [])]
        peers = (each for each in PEERS[self.device] if each in self.peers)
        return [SUBJECT, *([BACKEND] if self.with_backend else []), *peers]


def _environment(device: str, caches: str) -> dict[str, str]:
    """Caches start empty, so that first calls compile. The user's own variables win."""
    defaults = {
        **{name: f"{caches}/{name.lower()}" for name in _CACHES},
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_CPU_ENABLE_ASYNC_DISPATCH": "0",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        # A row has few kernels: a pool of compilers would cost more to start than it saves.
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        **({"JAX_PLATFORMS": "cpu"} if device == "cpu" else {}),
    }
    return {**defaults, **os.environ, "NVIDIA_TF32_OVERRIDE": "0", "CUPY_TF32": "0"}


def _compile_ahead(rows: list[AnyRow], settings: Settings, environment: dict[str, str], end: float) -> FirstCalls:
    """Fills the peers' disk caches from several processes, and returns how long their first calls took."""
    peers = {row: [each for each in settings.contestants(row) if each in _COMPILING_PEERS] for row in rows}
    rows = [row for row in rows if peers[row]]
    names = [name for row in rows for name in peers[row]]
    jobs = min(settings.jobs, len(rows))
    first_calls: FirstCalls = {}
    if jobs < 2:
        return first_calls
    pending: queue.SimpleQueue[AnyRow] = queue.SimpleQueue()
    for row in reversed(rows):  # The longest programs come last in the suite.
        pending.put(row)

    def work() -> None:
        # JAX's own allocator never gives memory back, and these processes share one GPU.
        worker = Worker(settings.device, names, {**environment, "XLA_PYTHON_CLIENT_ALLOCATOR": "platform"})
        with closing(worker), suppress(queue.Empty):
            while True:
                row = pending.get_nowait()
                for peer in peers[row]:
                    if time.monotonic() >= end:
                        return
                    if first_ms := worker.attempt(row, peer, settings.deadline(end), timed=False).first_ms:
                        first_calls[row, peer] = first_ms
                progress.update()

    with tqdm(total=len(rows), desc="compiling peers", unit="row") as progress, ThreadPoolExecutor(jobs) as pool:
        try:
            for job in [pool.submit(work) for _ in range(jobs)]:
                job.result()
        finally:
            end = 0  # Stops the other threads after an interrupt.
    return first_calls


def run(rows: list[AnyRow], settings: Settings, log: Log) -> None:
    start = time.monotonic()
    end = start + settings.budget
    timings = [(row, name) for row in rows for name in settings.contestants(row)]
    with tempfile.TemporaryDirectory(prefix="tensorc-bench-", ignore_cleanup_errors=True) as caches:
        environment = _environment(settings.device, caches)
        with closing(Worker(settings.device, [name for _, name in timings], environment)) as worker:
            first_calls = _compile_ahead(rows, settings, environment, start + settings.budget / 2)
            log.note(worker.describe(settings.deadline(end)))
            progress = tqdm(timings, unit="timing")
            for row, name in progress:
                progress.set_description(f"{row.name}: {name}", refresh=sys.stderr.isatty())
                outcome = Outcome(Status.SKIPPED)
                if time.monotonic() < end:
                    outcome = worker.attempt(row, name, settings.deadline(end))
                if outcome.status is Status.FAILED and time.monotonic() >= end:
                    outcome = Outcome(Status.SKIPPED)
                log.add(row, name, replace(outcome, first_ms=first_calls.get((row, name), outcome.first_ms)))
