"""The most memory that one call takes beyond what is held before it, its results included."""

import ctypes
import re
import sys
from pathlib import Path

import torch
from contestants import Call


def _resident_peak() -> int:
    return int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) << 10


def peak_bytes(call: Call, device: str) -> int:
    """On a GPU this is what PyTorch's allocator hands out, and on a CPU the growth of resident memory."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        held = torch.cuda.memory_allocated()
        call()
        return int(torch.cuda.max_memory_allocated() - held)
    # Memory that is kept for reuse would hide what the call needs.
    if tensorc := sys.modules.get("tensorc"):
        tensorc.release_memory()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Linux then counts the peak anew.
    held = _resident_peak()
    call()
    return max(_resident_peak() - held, 0)
