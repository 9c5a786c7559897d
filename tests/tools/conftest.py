import functools
import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def mock(tmp_path_factory):
    """Builds a file of mocks/ as a shared library."""

    @functools.cache
    def build(name):
        library = tmp_path_factory.mktemp("mock") / "mock.so"
        source = Path(__file__).parent / "mocks" / name
        subprocess.run([os.environ.get("CC", "cc"), "-shared", "-fPIC", "-o", library, source], check=True)
        return library

    return build
