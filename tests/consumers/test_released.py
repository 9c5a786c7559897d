"""What has been released is still there. docs/compatibility.md says what that is.

released/surface.txt may only grow: by new lines, and by optional parameters of ops and of C++ functions.
For a release, add what is new, with the installation's `bin` first on PATH:

    python3 tests/consumers/test_released.py PREFIX/lib/libtensorc.so >> tests/consumers/released/surface.txt
"""

import json
import re
import sys
import tempfile
from pathlib import Path

from consumer import HERE, exported_symbols, pkg_config, run

RELEASED = (HERE / "released/surface.txt").read_text().splitlines()
PROGRAM = ["A @ A", "A=f32[2,2]"]
TARGETS = ["cpu", "x86-64", "x86-64-v3", "x86-64-v4", "aarch64", "cuda", "sm_90", "opencl", "wgsl", "wgsl-f16"]
PRIVATE = ("BlockSparse::BlockSparse(Tensor)", "Expr::Expr(Expr::Node)", "Expr::literal(")
# What only repeats a default, or names the library's version of a type.
NOISE = re.compile(r", std::(?:allocator|char_traits)<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>|__cxx11::|\[abi:cxx11\]| (?=>)")


def functions(library):
    for symbol in exported_symbols(library):
        name = NOISE.sub("", symbol).replace("tensorc::", "")
        # A caller passes integers and shapes for these as before.
        name = re.sub(r"(?<=[(< ])Size\b", "long", re.sub(r"\bSizes\b", "std::vector<long>", name))
        if ("(" in name or name.startswith("tensorc_")) and not name.startswith(PRIVATE):
            yield f"function {name}"


def command_line():
    for command in re.findall(r"^  (\w+)  ", run("tensorc", "--help").partition("Subcommands:")[2], re.MULTILINE):
        options = run("tensorc", command, "--help").partition("Options:")[2]
        for spellings in re.findall(r"^ +(-\S+)", options, re.MULTILINE):
            yield from (f"flag {command} {flag}" for flag in spellings.split(","))
    for command in ("run", "explain", "bench"):
        record = json.loads(run("tensorc", command, *PROGRAM, "--json"))
        yield from (f"json {command} {key}" for key in record)
        yield from (f"json {command} steps {key}" for step in record.get("steps", []) for key in step)
    yield from (f"op {signature}" for signature in re.findall(r"^  (\w+\(.*)", run("tensorc", "ops"), re.MULTILINE))


def exports():
    for target in ("cpu", "sm_90"):
        with tempfile.TemporaryDirectory() as folder:
            run("tensorc", "export", *PROGRAM, "--target", target, "--name", "f", "-o", folder)
            header = Path(folder, "f.h").read_text()
            yield from (f"export {target} {file.name}" for file in Path(folder).iterdir())
        yield from (
            f"export {target} {line}" for line in re.findall(r"^int f\(.*|f_[A-Z_]+BYTES", header, re.MULTILINE)
        )


def surface(library):
    return {*functions(library), *command_line(), *exports()}


def test_functions_flags_keys_ops_and_exports(library):
    assert sorted(set(RELEASED) - surface(library)) == []


def test_targets():
    for target in TARGETS:
        run("tensorc", "dump", *PROGRAM, "--target", target, "--stage", "plan")


def test_numbers_and_layouts():
    run("c++", "-std=c++20", "-fsyntax-only", *pkg_config("--cflags"), HERE / "released/layouts.cpp")


if __name__ == "__main__":
    sys.stdout.writelines(line + "\n" for line in sorted(surface(sys.argv[1]) - set(RELEASED)))
