"""What the tests of the Python package share."""

import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]

INTEGER = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
REAL = ["float16", "float32", "float64"]
INEXACT = [*REAL, "complex64", "complex128"]
EVERY = ["bool", *INTEGER, *INEXACT]


def sample(shape, dtype="float32", seed=0):
    """Small integers, whose sums and products are exact."""
    random = np.random.default_rng(seed)
    kind = np.dtype(dtype).kind
    values = random.integers(0 if kind in "ub" else -3, 2 if kind == "b" else 4, shape)
    if kind == "c":
        values = values + 1j * random.integers(-3, 4, shape)
    return np.array(values, dtype)


def assert_same(got, wanted):
    np.testing.assert_array_equal(got, wanted, strict=True)


def run_python(*arguments):
    """What a new interpreter prints. It must end well, and say nothing on standard error."""
    done = subprocess.run([sys.executable, "-B", *arguments], capture_output=True, text=True, timeout=120, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout
