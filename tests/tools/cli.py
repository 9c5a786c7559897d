"""Runs the command line, which is $TENSORC_CLI or else the default build's."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

CLI = Path(os.environ.get("TENSORC_CLI", Path(__file__).parents[2] / "build/bin/tensorc")).resolve()

NUMPY_TYPES = {
    "bool": np.bool_,
    **{f"i{bits}": np.dtype(f"int{bits}").type for bits in (8, 16, 32, 64)},
    **{f"u{bits}": np.dtype(f"uint{bits}").type for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}").type for bits in (16, 32, 64)},
    **{f"c{bits}": np.dtype(f"complex{bits}").type for bits in (64, 128)},
}


def call(*words, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run([CLI, *words], text=True, errors="replace", timeout=300, **options)


def output(*words, **options):
    done = call(*words, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def records(program, *words):
    return [json.loads(line) for line in output("run", program, *words, "--json").splitlines()]


def saved(**arrays):
    """Saves each array with NumPy, and returns the arguments that name the files."""
    for name, array in arrays.items():
        np.save(f"{name}.npy", array)
    return [f"{name}={name}.npy" for name in arrays]


def results(program, *words):
    output("run", program, *words, "-o", "results.npz")
    with np.load("results.npz") as archive:
        return list(archive.values())


def through(text, *words):
    """An INPUT as the command line reads it."""
    output("run", "A", f"A={text}", *words, "-o", "out.npy")
    return np.load("out.npy")


def sample(dtype, shape, seed=0):
    """Small numbers, which are whole or quarters, so that sums and products of a few are exact."""
    generator = np.random.default_rng(seed)
    kind = np.dtype(NUMPY_TYPES[dtype]).kind
    values = generator.integers(0 if kind in "bu" else -9, 2 if kind == "b" else 10, shape)
    if kind == "c":
        values = values + 1j * generator.integers(-9, 10, shape)
    return np.asarray(values / 4 if kind in "fc" else values).astype(NUMPY_TYPES[dtype])


def assert_same(got, wanted):
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    np.testing.assert_array_equal(got, wanted)


def assert_refused(done, *causes, status=2):
    assert done.returncode == status, done.stderr
    assert [cause for cause in causes if cause not in done.stderr] == [], done.stderr
