"""A git URL and a wheel each install into a new virtual environment, and run there on their own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

SAME_FLAGS = os.environ.get("TENSORC_SAME_FLAGS")
pytestmark = pytest.mark.skipif(not SAME_FLAGS, reason="it builds tensorc again, which is quick only under CTest")

SCRIPT = """
import importlib.metadata, pathlib, sys, numpy as np, tensorc
a, b = np.arange(9.0).reshape(3, 3), np.ones((3, 2))
assert (tensorc.compile("tril(A) @ B")(a, b) == np.tril(a) @ b).all()
package = pathlib.Path(tensorc.__file__).parent
assert package.is_relative_to(sys.prefix)
assert all((package / name).exists() for name in ["py.typed", "_core.pyi", "ops.pyi"])
assert importlib.metadata.entry_points(group="torch_dynamo_backends")["tensorc"].value == "tensorc.torch:backend"
assert (package / "torch" / "__init__.py").exists()
assert "The OpenBLAS Project" in (package / "licenses" / "OPENBLAS.txt").read_text()
libraries = {line.split()[-1] for line in open("/proc/self/maps") if "libtensorc" in line}
assert libraries == {str(package.resolve() / "lib" / "libtensorc.so")}, libraries
"""


def run(*command, cwd, **variables):
    inherited = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")}
    return subprocess.check_output(command, cwd=cwd, env={**inherited, **variables}, text=True)


def commit_working_tree(folder):
    """Gives the URL of a new repository with the checkout's files as they are now."""
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, folder / name)
    run("git", "init", "--quiet", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm", "Snapshot", cwd=folder)
    return f"git+{folder.as_uri()}@{run('git', 'rev-parse', 'HEAD', cwd=folder).strip()}"


def install(environment, *arguments, **variables):
    run(sys.executable, "-m", "venv", environment, cwd=environment.parent)
    run(environment / "bin" / "pip", "install", "--no-compile", *arguments, cwd=environment, **variables)


def check(environment):
    run(environment / "bin" / "python", "-c", SCRIPT, cwd=environment)
    inputs = ["A=[[1, 2], [3, 4]]", "B=[1, 1]"]
    printed = run("tensorc", "run", "tril(A) @ B", *inputs, cwd=environment, PATH=str(environment / "bin"))
    assert printed == "[1. 7.]\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds an environment that was installed from git, and in pip's cache the wheel that it built on the way."""
    folder = Path(tmp_path_factory.mktemp("install"))
    url = commit_working_tree(folder / "repository")
    install(folder / "from_git", "--cache-dir", folder / "cache", url, SKBUILD_CMAKE_ARGS=f"-C{SAME_FLAGS}")
    shutil.rmtree(folder / "repository")
    return folder


def test_git_url(folder):
    check(folder / "from_git")


def test_wheel(folder):
    (wheel,) = (folder / "cache").rglob("tensorc-*.whl")
    install(folder / "from_wheel", wheel)
    check(folder / "from_wheel")
