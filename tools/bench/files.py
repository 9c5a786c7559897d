"""Times the command line's readers and writers beside those of NumPy, pandas, SciPy and safetensors.

Usage: python tools/bench/files.py [FOLDER]    It needs those four packages, and writes 1 GB in a folder inside FOLDER.
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy
import scipy.io
import scipy.sparse

CLI = Path(os.environ.get("TENSORC_CLI", Path(__file__).parents[2] / "build/bin/tensorc")).resolve()
Action = Callable[[], object]
Row = tuple[str, dict[str, Action]]


def command(*words: str) -> Action:
    return partial(subprocess.run, [CLI, "run", *words], check=True, stdout=subprocess.DEVNULL)


def least_ms(actions: dict[str, Action], rounds: int) -> dict[str, float]:
    """They take turns, so that a busy spell of the machine falls on all."""
    least = dict.fromkeys(actions, float("inf"))
    for _ in range(rounds):
        for name, action in actions.items():
            start = time.perf_counter()
            action()
            least[name] = min(least[name], (time.perf_counter() - start) * 1e3)
    return least


def reading(path: str, **peers: Callable[[str], object]) -> Row:
    ours = {"tensorc": command("A.ndim", f"A={path}"), "without": command("A.ndim", "A=[1]")}
    return f"read {path}", ours | {name: partial(read, path) for name, read in peers.items()}


def writing(path: str, source: str, **peers: Callable[[str], object]) -> Row:
    def stored(write: Callable[[str], object]) -> None:
        write(path)
        with Path(path).open("rb") as file:
            os.fsync(file)

    ours = {"tensorc": command("A", f"A={source}", "-o", path), "without": command("A", f"A={source}")}
    return f"write {path}", ours | {name: partial(stored, write) for name, write in peers.items()}


def rows(order: int) -> Iterator[Row]:
    random = np.random.default_rng(0)
    dense, table = random.normal(size=(order, order)), random.normal(size=(order // 4, order // 4))
    sparse = scipy.sparse.random(order, order, density=0.1, format="csr", rng=random)
    np.save("dense.npy", dense)
    np.save("table.npy", table)
    np.savetxt("short.csv", table * 100, "%.2f", ",")
    np.savetxt("wide.csv", table.reshape(10, -1) * 100, "%.2f", ",")
    frame = pd.DataFrame(table.reshape(-1, 20).round(3)).add_prefix("V").rename(index=str)
    frame.mask(frame > 1.5).to_csv("from_r.csv", quoting=csv.QUOTE_NONNUMERIC, na_rep="NA")
    scipy.io.mmwrite("a.mtx", sparse)
    scipy.sparse.save_npz("csr.npz", sparse)
    text_readers = {"NumPy": partial(np.loadtxt, delimiter=","), "pandas": partial(pd.read_csv, header=None)}

    yield writing("a.npy", "dense.npy", NumPy=lambda path: np.save(path, dense))
    yield reading("a.npy", NumPy=np.load)
    yield writing("a.npz", "dense.npy", NumPy=lambda path: np.savez(path, A=dense))
    yield reading("a.npz", NumPy=lambda path: np.load(path)["A"])
    yield writing("a.safetensors", "dense.npy", safetensors=partial(safetensors.numpy.save_file, {"A": dense}))
    yield reading("a.safetensors", safetensors=safetensors.numpy.load_file)
    yield writing(
        "a.csv",
        "table.npy",
        NumPy=lambda path: np.savetxt(path, table, "%.17g", ","),
        pandas=lambda path: pd.DataFrame(table).to_csv(path, header=False, index=False),
    )
    yield reading("a.csv", **text_readers)
    yield reading("short.csv", **text_readers)
    yield reading("wide.csv", NumPy=text_readers["NumPy"])
    yield reading("from_r.csv", pandas=partial(pd.read_csv, index_col=0))
    yield reading("from_r.csv:V1,V3", pandas=lambda _: pd.read_csv("from_r.csv", usecols=["V1", "V3"]))
    yield reading("a.mtx", SciPy=lambda path: scipy.io.mmread(path, spmatrix=False).toarray())
    yield reading("csr.npz", SciPy=lambda path: scipy.sparse.load_npz(path).toarray())


def main(folder: str) -> None:
    with tempfile.TemporaryDirectory(dir=Path(folder).resolve()) as scratch:
        os.chdir(scratch)
        for order, rounds in [(40, 60), (4000, 5)]:
            for label, actions in rows(order):
                times = least_ms(actions, rounds)
                start = times.pop("without")
                times["tensorc"] -= start
                size = Path(label.split()[1].partition(":")[0]).stat().st_size / 1e6
                figures = ", ".join(f"{name} {ms:.2f}" for name, ms in times.items())
                print(f"{label:22} {size:8.3f} MB   ms: {figures}; the rest of the command {start:.1f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else ".")
