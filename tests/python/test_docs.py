"""Runs the Python examples of each page, in order, as one script, and each script in docs/examples."""

import re
import subprocess
import sys

import pytest
from support import ROOT

OPTIONAL = ["torch", "jax", "cupy", "dask"]


def script_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))


PAGES = [page for page in sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")]) if script_of(page)]


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("docs/examples/*.py"))], ids=lambda page: page.name)
def test_examples(page, tmp_path):
    script = page.read_text() if page.suffix == ".py" else script_of(page)
    for module in OPTIONAL:
        if re.search(rf"^\s*(import|from) {module}\b", script, re.MULTILINE):
            pytest.importorskip(module)
    (tmp_path / "examples.py").write_text(script)
    subprocess.run([sys.executable, "-B", "examples.py"], cwd=tmp_path, check=True, timeout=300)
