"""Arguments, literals and random inputs; each command; and what is said about each fault."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from cli import NUMPY_TYPES, assert_refused, assert_same, call, output, records, results


@pytest.mark.parametrize(
    ("text", "dtype", "shape", "data"),
    [
        ("-2.5", "f32", [], [-2.5]),
        (" [ [1, 2e1,], [+.5, True] ] ", "f32", [2, 2], [1, 20, 0.5, 1]),
        ("[[], []]", "f32", [2, 0], []),
        ("f64:[0.1, 1e-320, 1e999]", "f64", [3], [0.1, 1e-320, "inf"]),
        ("f16:[0.1, 70000]", "f16", [2], [float(np.float16(0.1)), "inf"]),
        ("bf16:257", "bf16", [], [256]),
        (f"i64:[{-(2**63)}, {2**63 - 1}, 1e3]", "i64", [3], [-(2**63), 2**63 - 1, 1000]),
        (f"u64:{2**64 - 1}", "u64", [], [2**64 - 1]),
        ("i8:[-128, 127, -0]", "i8", [3], [-128, 127, 0]),
        ("bool:[False, 2]", "bool", [2], [False, True]),
        ("c128:[1e+2-3e-1j, (1 + 2j), -2j, nan]", "c128", [4], [[100, -0.3], [1, 2], [0, -2], ["nan", 0]]),
    ],
)
def test_literals(text, dtype, shape, data):
    assert records("A", f"A={text}") == [{"dtype": dtype, "shape": shape, "data": data}]


@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_random_inputs_are_seeded_by_name(dtype):
    inputs = [f"A={dtype}[600, 500]", f"B={dtype}[600,500]"]
    a, b = results("A, B", *inputs)
    assert (a.dtype, a.shape) == (NUMPY_TYPES[dtype], (600, 500))
    assert (a != b).any()
    assert_same(results("B, A", *inputs)[1], a)
    if a.dtype.kind in "fc":
        values = a.real.astype(float)
        moments = [values.mean(), values.var(), (values**4).mean() / 3]
        np.testing.assert_allclose(moments, [0, 1, 1], atol=0.02)


@pytest.mark.parametrize(
    "words",
    [
        ["-A", "A=2"],
        ["-ones", "ones=2"],
        ["--strict", "--tf32", "-h * 2", "--device=cpu", "h=1"],
        ["--", "---A", "A=2"],
        ["astype(-2, f32)"],
        ["b - ops", "ops=3", "b=1"],
        ["my program.tc", "A=2"],
    ],
)
def test_ways_to_give_a_program(words):
    Path("my program.tc").write_text("# Negates.\nB = -A\nB\n")
    assert output("run", *words) == "-2.0\n"


@pytest.mark.parametrize(
    ("words", "causes"),
    [
        ([], ["command", "run"]),
        (["walk"], ["walk"]),
        (["run"], ["PROGRAM"]),
        (["run", "A", "A=1", "--fast"], ["--fast"]),
        (["run", "A", "A=1", "--device", "tpu"], ["tpu"]),
        (["dump", "A", "A=1", "--stage", "tokens"], ["tokens", "loops"]),
        (["dump", "A", "A=1", "--target", "z80"], ["z80"]),
        (["run", "gone.tc"], ["gone.tc"]),
        (["run", "A + * A", "A=1"], ["A + * A", "^"]),
        (["run", "A @ B", "A=f32[100000,100003]", "B=f32[100019,2]"], ["100003", "100019"]),
        (["run", "A + bias + gain", "A=1"], ["missing", "bias", "gain"]),
        (["run", "A", "A=1", "bias=2"], ["unknown", "bias"]),
        (["run", "bias", "bias=1", "bias=2"], ["twice", "bias"]),
        (["run", "A", "a.npy"], ["NAME=INPUT", "a.npy"]),
        (["run", "A, A", "A=1", "-o", "two.npy"], ["2 results", ".npz"]),
        (["run", "A", "A=1", "-o", "gone/out.npy"], ["gone/out.npy"]),
        (["run", "A", "A=1", "-o", "gone/out.npz"], ["gone/out.npz"]),
        (["run", "A", "A=1", "-o", "."], ["cannot write"]),
    ],
)
def test_faulty_arguments(words, causes):
    assert_refused(call(*words), *causes)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "expected a value"),
        ("gone.npy", "No such file"),
        ("gone.npz:x", "No such file"),
        (".", "directory"),
        ("abc", "abc"),
        ("[[1, 2], [3]]", "ragged"),
        ("[1, [2]]", "ragged"),
        ("[1, 2", "']'"),
        ("[1 2]", "1 2"),
        ("[1]]", "the end"),
        ("[1, x]", "'x'"),
        ("[" * 5000, "nested"),
        ("[2j]", "c64:"),
        ("i8:128", "range"),
        ("u8:[-1]", "range"),
        (f"u64:{2**64}", "range"),
        ("i32:1.5", "whole"),
        ("i32:nan", "whole"),
        ("i64:1e18", "exact"),
        ("float:[1]", "'float'"),
        ("f33[2]", "'f33'"),
        ("f32[2,-1]", "-1"),
        ("f32[2.5]", "2.5"),
        (f"f32[{2**40},{2**40}]", str(2**40)),
    ],
    ids=lambda value: value[:20],
)
def test_faulty_inputs(text, cause):
    assert_refused(call("run", "prices", f"prices={text}"), "prices", cause)


def test_faults_of_the_machine():
    assert_refused(call("run", "A", "A=1", "--device", "cuda:99"), "cuda", status=1)
    assert_refused(call("run", "A", f"A=u8[{2**60}]"), "memory", status=1)


def test_check_passes():
    done = call("run", "exp(A) @ A, A > 0", "A=f32[40,40]", "--check")
    assert done.returncode == 0, done.stderr
    assert re.fullmatch(r"check: result 0 agrees .* at \[\d+, \d+\].*\ncheck: result 1 equals .*\n", done.stderr)


def test_check_names_the_worst_element():
    # The reference works in double precision, so it keeps the 1 that f32 loses.
    done = call("run", "(A + B) - B", "A=[[16, 32], [1, 64]]", "B=1e8", "--check", "--strict")
    assert_refused(done, "1 of 4", "[1, 0]", "0.0 for 1.0", status=1)


@pytest.mark.parametrize("target", ["cpu", "cuda", "sm_80"])
def test_dump_stages(target):
    def dump(*stage):
        return output("dump", "tril(prices)", "prices=f32[100000,100000]", "--target", target, *stage)

    assert all(text in dump("--stage", "ir") for text in ("where(", "prices"))
    assert "(output0, input0)" in dump("--stage", "plan")
    assert "in0[" in dump("--stage", "loops")
    assert ("define " if target == "cpu" else "__global__") in dump()
    assert dump("--stage", "source") == dump()


@pytest.mark.parametrize(("target", "mark"), [("cpu", ".globl"), ("sm_80", ".target sm_80")])
def test_dump_assembly(target, mark):
    done = call("dump", "tril(A)", "A=f32[64,64]", "--target", target, "--stage", "asm")
    if target != "cpu" and done.returncode == 1 and "CUDA" in done.stderr:
        pytest.skip(done.stderr)
    assert mark in done.stdout, done.stderr


def test_bench_figures_are_consistent():
    speed = json.loads(output("bench", "A @ B", "A=f32[64,32]", "B=f32[32,16]", "--json"))
    assert list(speed) == ["compile_ms", "median_us", "gb_per_s", "gflop_per_s", "copy_gb_per_s"]
    assert min(speed.values()) > 0
    assert speed["gflop_per_s"] * speed["median_us"] * 1e3 == pytest.approx(2 * 64 * 32 * 16)
    assert speed["gb_per_s"] * speed["median_us"] * 1e3 == pytest.approx(4 * (64 * 32 + 32 * 16 + 64 * 16))
    assert "GB/s" in output("bench", "eye(3)")


def test_listings():
    assert "tril(A, k=0" in output("ops")
    assert output("devices").startswith("cpu ")
    assert re.fullmatch(r"tensorc \d+\.\d+\.\d+\n", output("--version"))
    assert "bench" in output("--help")
    for command, option in [("run", "--check"), ("dump", "--stage"), ("bench", "--device")]:
        assert option in output(command, "--help")


def test_opencl_is_a_target_without_assembly():
    arguments = ["dump", "tril(A)", "A=f16[100,100]", "--target", "opencl"]
    assert "__kernel" in output(*arguments)
    assert_refused(call(*arguments, "--stage", "asm"), "no assembly")


def test_blas_kernels_follow_the_processor_s_instructions(monkeypatch):
    flags = set(Path("/proc/cpuinfo").read_text().split())
    if "avx2" not in flags:
        pytest.skip("OpenBLAS chooses for itself")
    monkeypatch.delenv("OPENBLAS_CORETYPE", raising=False)
    assert ("SkylakeX" if "avx512vl" in flags else "Haswell") in output("devices")
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Nehalem")
    assert "Nehalem" in output("devices")
