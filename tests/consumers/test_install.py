"""The installed package, and programs that are built on it."""

import re
import shutil
from pathlib import Path

import pytest
from consumer import (
    BUILD,
    HERE,
    PRODUCT_AND_FAULT,
    ROOT,
    WARNINGS,
    build_app,
    exported_symbols,
    has_hopper,
    needs_nvcc,
    pkg_config,
    run,
    skip_without_gpu,
)


@pytest.mark.parametrize("name", ["package", "c"])
def test_cmake_package(name):
    assert run(build_app(name)) == PRODUCT_AND_FAULT


def test_pkg_config():
    shutil.copy(HERE / "c/main.c", ".")
    run("cc", "-std=c99", *WARNINGS, "main.c", *pkg_config("--cflags", "--libs"))
    assert run("./a.out") == PRODUCT_AND_FAULT
    assert run("tensorc", "--version").split()[1:] == pkg_config("--modversion")


def test_a_fork_may_race_the_first_call():
    options = [*pkg_config("--cflags", "--libs"), "-pthread"]
    run("cc", "-std=c99", *WARNINGS, HERE / "fork/main.c", *options)
    assert run("./a.out") == "0 failures\n"


def test_cpu_host():
    assert (
        run(build_app("cpu_host")) == "mixed: BLAS, 0 wrong\ngenerated: no BLAS, 0 wrong\ngeneral: formulas, 0 wrong\n"
    )


@needs_nvcc
def test_cuda_host():
    app = build_app("cuda_host")
    skip_without_gpu()
    assert run(app) == "product: 0 wrong\nattention: 0 wrong\n"
    if has_hopper():
        assert run(app, "sm_90a") == "product: 0 wrong\nattention with wgmma: 0 wrong\n"


def test_nothing_leads_back_to_the_checkout(prefix, library):
    texts = [path.read_text() for pattern in ("*.cmake", "*.pc") for path in prefix.rglob(pattern)]
    texts += [run("readelf", "--dynamic", binary) for binary in (library, prefix / "bin/tensorc")]
    assert [text for text in texts if f"{ROOT}/" in text or str(BUILD) in text] == []
    loaded = run("ldd", prefix / "bin/tensorc")
    assert Path(re.search(r"libtensorc\S+ => (\S+)", loaded)[1]).samefile(library)
    assert "LLVM" not in loaded


def test_only_the_public_api_is_exported(prefix, library):
    headers = "".join(path.read_text() for path in (prefix / "include/tensorc").iterdir())
    declared = set(re.findall(r"(?:class|struct) TENSORC_API (\w+)", headers))
    declared |= set(re.findall(r"TENSORC_API [^;({]*?(\w+)\W*\(", headers))
    symbols = exported_symbols(library)

    def is_public(symbol):
        name = re.match(
            r"(?:[a-z ]+ for )?(?:tensorc::(?:codegen::|opencl::|detail::)?|(?=tensorc_))(\w+)(::Impl\b)?", symbol
        )
        return name and name[1] in declared and not name[2]

    assert [symbol for symbol in symbols if not is_public(symbol)] == []
    assert [name for name in declared if name.startswith("tensorc_") and name not in symbols] == []


def test_cpack_archive():
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", Path.cwd())
    (archive,) = Path().glob("tensorc-*.tar.gz")
    run("tar", "--extract", "--strip-components=1", "--file", archive)
    assert run("bin/tensorc", "run", "tril(A) @ v", "A=[[1, 2], [3, 4]]", "v=[1, 2]") == "[ 1. 11.]\n"
    assert Path("include/tensorc/tensorc.h").exists()
    assert "The OpenBLAS Project" in Path("share/licenses/tensorc/OPENBLAS.txt").read_text()
    assert "LLVM" in Path("share/licenses/tensorc/LLVM.txt").read_text()
