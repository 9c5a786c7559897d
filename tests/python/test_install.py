"""A git URL and a self-contained wheel each install into a new virtual environment, and run there on their own."""

import os
import re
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
notices = "".join(path.read_text() for path in (package / "licenses").glob("*.txt"))
assert all(name in notices for name in ["The OpenBLAS Project", "LLVM", "Wenzel Jakob", "Thibaut Goetghebuer-Planchon"])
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


def test_self_contained_wheel(folder):
    """tools/check-install shows the same in a system that lacks the libraries."""
    (plain,) = (folder / "cache").rglob("tensorc-*.whl")
    run(sys.executable, ROOT / "tools/packaging/bundle.py", plain, "dist", cwd=folder)
    (wheel,) = (folder / "dist").glob("tensorc-*-manylinux*.whl")
    install(folder / "from_wheel", wheel)
    check(folder / "from_wheel")

    (package,) = (folder / "from_wheel").glob("lib/*/site-packages/tensorc")
    loaded = re.findall(r"=> (\S+)", run("ldd", package / "bin/tensorc", *package.glob("_core*.so"), cwd=folder))
    outside = {Path(path).name.partition(".")[0] for path in loaded if not Path(path).is_relative_to(folder)}
    assert outside <= {"libc", "libm", "libpthread", "libstdc++", "libgcc_s", "libz"}
    index = (package / "licenses/README.txt").read_text()
    bundled = [library.name for library in package.with_suffix(".libs").iterdir()]
    assert {"libzip", "libcsv"} <= {name.partition("-")[0] for name in bundled}
    assert "\nfast-float=" in index
    assert [name for name in bundled if name not in index] == []
    assert all((package / f"licenses/{name}.txt").exists() for name in re.findall(r"^(\S+)=", index, re.MULTILINE))


@pytest.mark.skipif(not shutil.which("dpkg-query"), reason="this is not Debian or Ubuntu")
def test_a_missing_package_stops_the_build_with_one_command(tmp_path):
    query = tmp_path / "dpkg-query"
    query.write_text('#!/bin/sh\ncase "$*" in *g++ | *libcsv-dev | *cmake) exit 1 ;; *) echo installed ;; esac\n')
    query.chmod(0o755)
    command = ["cmake", "-S", ROOT, "-B", tmp_path / "build", "-DSKBUILD=2", f"-DPython_EXECUTABLE={sys.executable}"]
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}", "CXX": "no-such-compiler"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode != 0
    assert "apt-get install --no-install-recommends g++ libcsv-dev\n" in done.stderr
    assert "no-such-compiler" not in done.stderr
