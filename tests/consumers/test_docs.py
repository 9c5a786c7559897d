"""Runs the examples in the README and the manual against an installed tensorc, each in a folder of its own.

A fenced block in `cpp` or `c` is a whole program, one in `sh` is a script, and one in `console` has commands after "$ "
with their exact output below. Blocks in `python` have their own test; `text` is only read. After the language may come:

    file=NAME   the block is not run, but is a file for the later blocks of its page
    gpu         it runs only where there is a GPU
    checkout    it builds, installs, tests or benchmarks tensorc itself, as other tests do; its syntax is checked
"""

import re
import textwrap
from pathlib import Path

import pytest
from consumer import ROOT, WARNINGS, pkg_config, run, skip_without_gpu

PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
FENCE = re.compile(r"^ *```(.*)\n((?s:.*?))^ *```$", re.MULTILINE)


def examples():
    for page in PAGES:
        text = page.read_text()
        files = {}
        for block in FENCE.finditer(text):
            language, _, mark = block[1].partition(" ")
            code = textwrap.dedent(block[2])
            if mark.startswith("file="):
                files = {**files, mark.removeprefix("file="): code}
            elif language not in ("python", "text"):
                line = text.count("\n", 0, block.start()) + 1
                yield pytest.param(language, mark, code, files, id=f"{page.name}:{line}")


def shell(script, *options):
    return run("bash", "-euo", "pipefail", *options, "-c", script)


@pytest.mark.parametrize(("language", "mark", "code", "files"), list(examples()))
def test_example(language, mark, code, files):
    assert language in ("cpp", "c", "sh", "console")
    assert mark in ("", "gpu", "checkout")
    for name, content in files.items():
        Path(name).write_text(content)
    if language in ("cpp", "c"):
        Path(f"example.{language}").write_text(code)
        compiler = ["c++", "-std=c++20"] if language == "cpp" else ["cc", "-std=c99"]
        run(*compiler, *WARNINGS, f"example.{language}", *pkg_config("--cflags", "--libs"))
        code = "./a.out"
    if mark == "gpu":
        skip_without_gpu("it needs a GPU")

    if language == "console":
        commands = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", code, re.MULTILINE)
        assert commands
        for command, output in commands:
            assert shell(command) == output
    else:
        shell(code, *(["-n"] if mark == "checkout" else []))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_command_is_outside_a_fence(page):
    assert re.findall(r"^ +\$ .*", FENCE.sub("", page.read_text()), re.MULTILINE) == []
