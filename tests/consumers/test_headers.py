"""What the C++ headers offer beside other libraries, none of which they need."""

import re
import shutil
from pathlib import Path

import pytest
from consumer import HERE, WARNINGS, needs_nvcc, pkg_config, run

DERIVATIVES = {"grad", "vjp", "jvp", "stop_gradient", "variable"}


@pytest.fixture
def build_and_run(library):
    def action(source, *options):
        link = [*pkg_config("--cflags", "--libs"), f"-Wl,-rpath,{library.parent}"]
        run("c++", "-std=c++20", *WARNINGS, source, *link, *options)
        return run("./a.out")

    return action


def test_eigen(build_and_run):
    build_and_run(
        HERE / "views/eigen.cpp", "-isystem", run("pkg-config", "--cflags", "eigen3").strip().removeprefix("-I")
    )


@needs_nvcc
def test_mdspan(build_and_run):
    headers = Path(shutil.which("nvcc")).resolve().parents[1] / "include"
    build_and_run(HERE / "views/mdspan.cpp", "-isystem", headers / "cccl", "-isystem", headers)


@needs_nvcc
def test_nvcc_takes_the_headers():
    Path("main.cu").write_text("""
        #include <tensorc/tensorc.hpp>
        tensorc::Tensor f(tensorc::Tensor a) { return tensorc::jit([](tensorc::Expr x) { return -x; })(sum(a * 2, 0)); }
    """)
    run("nvcc", "-std=c++20", "-c", "main.cu", *pkg_config("--cflags"))


def test_fmt_may_be_included_later(build_and_run):
    Path("main.cpp").write_text("""
        #include <tensorc/tensorc.hpp>
        #include <fmt/ranges.h>
        int main() { fmt::print("{}", std::vector{tensorc::Tensor::from_values<int>({1, 2}, {2})}); }
    """)
    assert build_and_run("main.cpp", "-lfmt") == "[[1 2]]"


def test_every_op_runs_on_tensors(prefix):
    def names(header, pattern):
        return set(re.findall(pattern, (prefix / "include/tensorc" / header).read_text(), re.MULTILINE))

    declared = r"^TENSORC_API [^(]*?(\w+)\("
    eager = names("eager.hpp", r"^TENSORC_EAGER\w*\((\w+)") | names("eager.hpp", declared)
    assert names("ops.hpp", declared) - eager == {*DERIVATIVES, "list_ops"}
