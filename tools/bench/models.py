"""Measures whole models under tensorc's backend of torch.compile, beside Inductor. See docs/benchmark.md."""

import argparse
import fnmatch
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import warnings
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path

from architectures import ARCHITECTURES
from model_trial import MODES, Figures, Trial

BACKENDS = ("inductor", "tensorc")

Results = dict[str, dict[str, dict[str, Figures]]]
"""By model, backend and mode."""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python tools/bench/models.py", description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", default=["*"], help=f"with wildcards (default: all of {', '.join(ARCHITECTURES)})")
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--backends", nargs="*", choices=BACKENDS, default=BACKENDS, help="the others keep their earlier figures")
    add("--layers", type=int, default=2, help="default: %(default)s")
    add("--jobs", type=int, default=1, help="models that compile side by side; they are timed one at a time")
    add("--cpu-time", action="store_true", help="use one thread, and count its time, which suits a busy machine")
    add("--warm", action="store_true", help="keep the compilers' usual caches, which shortens the first calls")
    add("-o", "--output", type=Path, default=Path("build/bench"), metavar="FOLDER", help="default: %(default)s")
    arguments = parser.parse_args()
    if unknown := [pattern for pattern in arguments.models if not fnmatch.filter(ARCHITECTURES, pattern)]:
        parser.error(f"no model is called {unknown[0]}")
    if min(arguments.layers, arguments.jobs) < 1:
        parser.error("--layers and --jobs must be at least 1")
    return arguments


def _serve(pipe: Connection, name: str, backend: str, arguments: argparse.Namespace) -> None:
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        for compiler in () if arguments.warm else ("TENSORC", "TORCHINDUCTOR", "TRITON"):
            os.environ[f"{compiler}_CACHE_DIR"] = f"{folder}/{compiler}"
        trial = Trial(name, backend, arguments.device, arguments.layers, arguments.cpu_time)
        for mode in MODES:
            trial.compile(mode)
        pipe.send("compiled")
        pipe.recv()
        pipe.send({mode: trial.measure(mode) for mode in MODES})


def _measure_together(
    names: list[str], backend: str, arguments: argparse.Namespace
) -> Iterator[tuple[str, dict[str, Figures]]]:
    """Each has a process of its own. One that fails prints why, and gives no figures."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["model_trial", "torch._dynamo", "transformers.modeling_utils"])
    pipes = {}
    for name in names:
        pipes[name], theirs = context.Pipe()
        context.Process(target=_serve, args=(theirs, name, backend, arguments)).start()
        theirs.close()
    for pipe in pipes.values():
        pipe.poll(None)
    for name, pipe in pipes.items():
        try:
            pipe.recv()
            pipe.send("measure")
            yield name, pipe.recv()
        except (EOFError, ConnectionError):
            yield name, {}


def read_results(path: Path) -> Results:
    stored = json.loads(path.read_text()) if path.exists() else {}
    return {
        name: {backend: {mode: Figures(*row) for mode, row in modes.items()} for backend, modes in backends.items()}
        for name, backends in stored.items()
    }


def table(results: Results, mode: str) -> str:
    """In Markdown. A ratio above 1 is in tensorc's favour."""
    columns = "eager, ms | Inductor | tensorc | ratio | Inductor, MiB | tensorc | Inductor's first call, s | tensorc's"
    lines = [f"| {mode} | {columns} |", "|---" + "|--:" * 8 + "|"]
    ratios = []
    for name, backends in results.items():
        if not all(backends.get(each) for each in BACKENDS):
            continue
        theirs, ours = (backends[each][mode] for each in BACKENDS)
        ratios.append(theirs.step / ours.step)
        cells = [f"{1e3 * seconds:.2f}" for seconds in (ours.eager_step, theirs.step, ours.step)]
        cells.append(f"{ratios[-1]:.2f}")
        cells += (f"{each.peak_bytes / 2**20:,.0f}" for each in (theirs, ours))
        cells += (f"{each.first_call:.1f}" for each in (theirs, ours))
        lines.append(f"| {name} | {' | '.join(cells)} |")
    if ratios:
        lines.append(f"| geometric mean | | | | {statistics.geometric_mean(ratios):.2f} | | | | |")
    return "\n".join(lines)


def main(arguments: argparse.Namespace) -> int:
    """Fails if a model does, or if its results are much less accurate than eager PyTorch's."""
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # A process that has started CUDA cannot be forked.
    if arguments.cpu_time:
        for variable in ("OMP_NUM_THREADS", "TENSORC_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"):
            os.environ[variable] = "1"
    names = [name for name in ARCHITECTURES if any(fnmatch.fnmatch(name, each) for each in arguments.models)]
    arguments.output.mkdir(parents=True, exist_ok=True)
    path = arguments.output / f"models-{arguments.device}-{arguments.layers}.json"
    results, has_failed = read_results(path), False
    for backend in arguments.backends:
        for start in range(0, len(names), arguments.jobs):
            for name, figures in _measure_together(names[start : start + arguments.jobs], backend, arguments):
                results.setdefault(name, {})[backend] = figures
                path.write_text(json.dumps(results))
                errors = [each.error for each in figures.values() if each.error is not None]
                is_right = bool(figures) and all(error <= 1 for error in errors)
                has_failed |= not is_right
                shares = " and ".join(f"{error:.0%}" for error in errors)
                note = f"{shares} of the allowed error" if figures else "no figures"
                print(f"{name} under {backend}: {note}{'' if is_right else '; FAILED'}", file=sys.stderr)
    print(*(table({name: results.get(name, {}) for name in names}, mode) for mode in MODES), sep="\n\n")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main(parse_arguments()))
