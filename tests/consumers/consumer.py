"""What the tests of an installed tensorc share. The build to install is $TENSORC_BUILD, or else the default one."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = Path(os.environ.get("TENSORC_BUILD", ROOT / "build")).resolve()
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
# What the programs in package/ and c/ print.
PRODUCT_AND_FAULT = "1 2 15 22 the program takes 2 inputs (A, B), but got 1\n"

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc")


def run(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=1800, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build_app(name, *options):
    """Copies a consumer out of the checkout, builds it, and returns its program."""
    shutil.copytree(HERE / name, name)
    flags = [f"-DCMAKE_{language}_FLAGS={' '.join(WARNINGS)}" for language in ("C", "CXX")]
    run("cmake", "-S", name, "-B", "build", *flags, *options)
    run("cmake", "--build", "build")
    return "build/app"


def pkg_config(*options):
    return run("pkg-config", *options, "tensorc").split()


def exported_symbols(library):
    """Demangled, and without those that are marked as private."""
    lines = run("nm", "--dynamic", "--defined-only", "--demangle", "--just-symbols", library).splitlines()
    symbols = (line.partition("@@") for line in lines if not line.startswith("TENSORC_"))
    return [name for name, _, version in symbols if version != "TENSORC_PRIVATE"]


def has_gpu():
    return "cuda:0" in run("tensorc", "devices")


def gpu_architecture():
    """That of the first GPU, such as sm_90, or None."""
    found = re.search(r"cuda:0.*?(sm_\d+)", run("tensorc", "devices"))
    return found and found[1]


def has_hopper():
    return gpu_architecture() == "sm_90"


def skip_without_gpu(reason="it was built, but there is no GPU to run it"):
    if not has_gpu():
        pytest.skip(reason)
