import os
from pathlib import Path

import pytest
from consumer import BUILD, run


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installation that has been moved since, or else the one at $TENSORC_PREFIX."""
    if "TENSORC_PREFIX" in os.environ:
        return Path(os.environ["TENSORC_PREFIX"]).resolve()
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="session")
def library(prefix):
    return next(prefix.rglob("libtensorc.so"))


@pytest.fixture(autouse=True)
def _as_a_user(prefix, library, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(prefix / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("TENSORC_CACHE_DIR", "")
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    monkeypatch.setenv("CMAKE_PREFIX_PATH", str(prefix))
    monkeypatch.setenv("PKG_CONFIG_PATH", str(library.parent / "pkgconfig"))
