"""Makes a wheel self-contained: copies in the libraries that it links, and adds the notices of all that it holds.

Usage: bundle.py WHEEL OUTPUT_FOLDER    It needs the tools of requirements.txt, and the Debian or Ubuntu that built it.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections import defaultdict
from pathlib import Path

PACKAGE_LISTS = Path(__file__).parents[1] / "packages.sh"
COMMON_LICENSES = Path("/usr/share/common-licenses")
INDEX = """\
This wheel holds code of the projects below, and was compiled with the headers of some more. Each has its notice in this
folder, and those refer to the texts in common-licenses. On {system}, `apt-get source NAME=VERSION` gives
a project's sources. The libraries in tensorc.libs differ only in their names and search paths, and may be replaced.

"""


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def run_module(*words: str | Path) -> None:
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]  # patchelf is there.
    subprocess.run([sys.executable, "-m", *words], env={**os.environ, "PATH": path}, check=True)


def development_packages() -> list[str]:
    """Their headers and static libraries may be compiled in."""
    listed = output_of("bash", "-c", 'source "$0"; echo "${build_packages[@]}"', PACKAGE_LISTS).split()
    return [package for package in listed if package.endswith("-dev")]


def package_of(library: Path) -> str:
    """auditwheel has put a hash into the name of its copy."""
    name = re.sub(r"-[0-9a-f]{8}(?=\.)", "", library.name)
    found = subprocess.run(["dpkg-query", "--search", f"*/{name}"], capture_output=True, text=True)
    if found.returncode != 0:
        sys.exit(f"The wheel needs {name}, whose licence is unknown since no package of the system owns it.")
    return found.stdout.partition(":")[0]


def write_notices(tree: Path) -> None:
    """One for each source package."""
    libraries = defaultdict(list)
    for library in sorted(tree.glob("tensorc.libs/*")):
        libraries[package_of(library)].append(library.name)
    sources: dict[tuple[str, str], list[str]] = defaultdict(list)
    for package in [*development_packages(), *libraries]:
        words = output_of(
            "dpkg-query", "--show", "--showformat", "${source:Package} ${source:Version}\n", package
        ).split()
        sources[words[0], words[1]].append(package)

    folder = tree / "tensorc" / "licenses"
    for included in ("OPENBLAS.txt", "LLVM.txt"):  # They come again, under their packages' names.
        (folder / included).unlink(missing_ok=True)
    index = INDEX.format(system=platform.freedesktop_os_release()["PRETTY_NAME"])
    for (name, version), packages in sorted(sources.items()):
        shutil.copyfile(f"/usr/share/doc/{packages[0]}/copyright", folder / f"{name}.txt")
        index += " ".join([f"{name}={version}", *(file for package in packages for file in libraries[package])]) + "\n"
    shutil.copytree(COMMON_LICENSES, folder / COMMON_LICENSES.name)
    (folder / "README.txt").write_text(index)


def main(wheel: Path, output: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        run_module("auditwheel", "repair", "--wheel-dir", scratch, wheel)
        run_module("wheel", "unpack", "--dest", scratch / "trees", *scratch.glob("*.whl"))
        (tree,) = (scratch / "trees").iterdir()
        write_notices(tree)
        output.mkdir(parents=True, exist_ok=True)
        run_module("wheel", "pack", "--dest-dir", output, tree)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
