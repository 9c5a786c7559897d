"""The stopwatch."""

import gc
import math
import statistics
import time

from program import Function

RUNS = 5
SHORTEST_RUN = 0.040


def settle() -> None:
    """Waits, for a second at most, until the thread pools that ran last have stopped spinning."""
    pause = 0.01
    for _ in range(100):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return


def _run(call: Function, wait: Function, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls - 1):
        call()
    wait(call())
    return time.perf_counter() - start


def seconds_per_call(call: Function, wait: Function) -> float:
    """The median of several runs of calls back to back. The runs that prove too short are the warm-up."""
    times: list[float] = []
    calls = 1
    gc.disable()
    try:
        while len(times) < RUNS:
            elapsed = _run(call, wait, calls)
            if elapsed >= SHORTEST_RUN:
                times.append(elapsed / calls)
            else:
                calls = math.ceil(calls * min(1.1 * SHORTEST_RUN / elapsed, 16))
    finally:
        gc.enable()
    return statistics.median(times)
