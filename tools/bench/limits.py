"""What the machine can do at best: copying, and multiplying and adding."""

import ctypes
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import torch
from contestants import CONTESTANTS
from program import Array
from timing import seconds_per_call, settle

_FMA_SOURCE = Path(__file__).with_name("peak_fma.c")
_FMA_ROUNDS = 2_000_000


def _seconds_per_memcpy(target: Array, source: Array) -> float:
    threads = torch.get_num_threads()
    pairs = list(zip(target.chunk(threads), source.chunk(threads), strict=True))
    with ThreadPoolExecutor(threads) as pool:

        def copy() -> None:
            for job in [pool.submit(ctypes.memmove, a.data_ptr(), b.data_ptr(), a.nbytes) for a, b in pairs]:
                job.result()

        return seconds_per_call(copy, lambda _: None)


@cache
def copy_bytes_per_second(device: str, size: int) -> float:
    """Bytes read and written by a plain copy between buffers that exist: on a CPU, the better of two ways."""
    source = torch.ones(max(size // 4, 1), dtype=torch.float32, device=device)
    target = source.clone()
    seconds = seconds_per_call(lambda: target.copy_(source), CONTESTANTS["torch"](device).wait)
    if device == "cpu":
        settle()
        seconds = min(seconds, _seconds_per_memcpy(target, source))
    return float(2 * source.nbytes / seconds)


@cache
def peak_cpu_flops() -> float | None:
    """In f32, on as many threads as PyTorch has. None without a C compiler."""
    if not shutil.which("cc"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/peak_fma.so"
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, _FMA_SOURCE, "-o", library], check=True)
        multiply_add = ctypes.CDLL(library).multiply_add
    multiply_add.argtypes, multiply_add.restype = [ctypes.c_long], ctypes.c_long
    threads = torch.get_num_threads()
    settle()
    with ThreadPoolExecutor(threads) as pool:

        def rate() -> float:
            start = time.perf_counter()
            flops: int = sum(pool.map(multiply_add, [_FMA_ROUNDS] * threads))
            return flops / (time.perf_counter() - start)

        return max(rate() for _ in range(100))  # Whatever else runs can only lower a rate.
