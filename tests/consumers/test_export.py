"""Exported functions, called from plain C with no tensorc, against NumPy."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from consumer import HERE, WARNINGS, gpu_architecture, has_hopper, needs_nvcc, run, skip_without_gpu


def sample(dtype, *shape):
    """Small whole numbers, so that results are exact."""
    real, imaginary = np.random.default_rng(shape).integers(-2, 3, (2, *shape))
    return np.asarray(real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def case(name, program, reference, options=(), on_gpu=True, **inputs):
    return pytest.param(program, inputs, reference, options, id=name), on_gpu


# nvcc takes seconds for each file, so only some cases are for it too, with products large enough for cuBLAS.
CASES = [
    case(
        "several results",
        "tril(A) @ B, sum(abs(B), 0), diag_embed(diagonal(A)), tril(B, -400)",
        lambda a, b: [np.tril(a) @ b, abs(b).sum(0), np.diag(np.diag(a)), np.tril(b, -400)],
        A=sample("f4", 301, 301),
        B=sample("f4", 301, 130),
    ),
    case(
        "complex batch",
        "2j * (A.mH @ B)",
        lambda a, b: [2j * (a.conj().swapaxes(-1, -2) @ b)],
        A=sample("c16", 2, 1, 400, 280),
        B=sample("c16", 3, 400, 272),
    ),
    case(
        "scales at run time",
        "gemm(A, B, C, alpha=x, beta=y)",
        lambda a, b, c, x, y: [x * (a @ b) + y * c],
        A=np.asfortranarray(sample("f8", 700, 590)),
        B=sample("f8", 590, 610),
        C=sample("f8", 700, 610),
        x=np.float64(3),
        y=np.float64(-2),
    ),
    case(
        "f16",
        "A @ B",
        lambda a, b: [np.float16(np.float32(a) @ b)],
        A=sample("f2", 960, 400),
        B=sample("f2", 400, 1024),
    ),
    case(
        "inputs named like C",
        "int + workspace * stream - f, out0 > NULL",
        lambda a, b, c, d, e, f: [a + b * c - d, e > f],
        on_gpu=False,
        **{
            name: sample("i4", n + 1, 7)[n]
            for n, name in enumerate(["int", "workspace", "stream", "f", "out0", "NULL"])
        },
    ),
    case(
        "scatters",
        "scatter_add(A, p, V), scatter_add(A[:, 0], p, V[:, 0])",
        lambda a, p, v: [sums := a + np.float32(np.arange(len(a))[:, None] == p % len(a)) @ v, sums[:, 0]],
        A=sample("f4", 3000, 128),
        p=sample("i8", 5000),
        V=sample("f4", 5000, 128),
    ),
    case(
        "checked indices",
        "take(A, p, 0) * 2",
        lambda a, p: [a[p] * 2],
        A=sample("f4", 3, 5),
        p=sample("i8", 40),
    ),
    case(
        "small solves, and a band in the workspace",
        "solve(A, B), solve(diag_embed(d) - diag_embed(d[1:], -1), v)",
        lambda a, b, d, v: [np.linalg.solve(a, b), np.cumsum(v)],
        on_gpu=False,
        A=np.triu(sample("f8", 21, 5, 5), 1)[:, ::-1] + np.eye(5)[::-1],
        B=sample("f8", 21, 5, 2),
        d=np.ones(30000),
        v=sample("f8", 30000),
    ),
    case("no BLAS", "A @ A", lambda a: [a @ a], ["--no-blas"], on_gpu=False, A=sample("f4", 130, 130)),
    case("large", "A.T + 1", lambda a: [a.T + 1], on_gpu=False, A=sample("f4", 2048, 2000)),
    case("no inputs", "eye(5)", lambda: [np.eye(5)], on_gpu=False),
    case("empty", "A @ A.T, A", lambda a: [a @ a.T, a], on_gpu=False, A=sample("f4", 9, 0)),
]
FIELDS = ("program", "inputs", "reference", "options")


def export(program, inputs, outputs, *options):
    """Exports `f`, writes the files for main.c, and returns its arguments and the options that compile it."""
    for name, array in inputs.items():
        np.save(name, array)
    run("tensorc", "export", program, *(f"{name}={name}.npy" for name in inputs), *options, "--name", "f", "-o", "a/b")
    contents = [array.tobytes(order="A") for array in inputs.values()] + [b"\xff" * each.nbytes for each in outputs]
    files = [Path(f"{n}.raw") for n in range(len(contents))]
    for file, content in zip(files, contents, strict=True):
        file.write_bytes(content)
    tensors = ",".join(f"tensors[{n}]" for n in range(len(files)))
    return files, ["cc", "-std=c99", *WARNINGS, "-Ia/b", f"-DTENSORS={tensors}", HERE / "export/main.c"]


def check(files, outputs):
    run("./app", *files)
    for file, wanted in zip(files[-len(outputs) :], outputs, strict=True):
        np.testing.assert_array_equal(np.fromfile(file, wanted.dtype).reshape(wanted.shape), wanted)


def build_for_cpu(program, inputs, outputs, options=()):
    files, compile_main = export(program, inputs, outputs, *options)
    run(*compile_main, "a/b/f.o", *([] if "--no-blas" in options else ["-lopenblas"]), "-lm", "-o", "app")
    return files


def nvcc_command():
    """As the header gives it, up to the name of the file."""
    return re.search(r"Compile with: (.*) f\.cu", Path("a/b/f.h").read_text())[1].split()


def compile_for_cuda(target, program, inputs, outputs, options=()):
    files, compile_main = export(program, inputs, outputs, *options, "--target", target)
    headers = re.search(r'INCLUDES="-I([^"]+)', run("sh", "-c", "nvcc --dryrun -c a/b/f.cu 2>&1"))[1]
    run(*compile_main, "-DON_GPU", "-isystem", headers, "-c")
    run(*nvcc_command(), "--Werror=all-warnings", "main.o", "a/b/f.cu", "-lcublas", "-o", "app")
    return files


def build_for_cuda(program, inputs, outputs, options=()):
    architecture = gpu_architecture() or "sm_90"
    files = compile_for_cuda(architecture, program, inputs, outputs, options)
    assert nvcc_command() == ["nvcc", f"-arch={architecture}", "--fmad=false"]
    skip_without_gpu()
    return files


@pytest.mark.parametrize(FIELDS, [each for each, _ in CASES])
def test_cpu(program, inputs, reference, options):
    outputs = reference(*inputs.values())
    check(build_for_cpu(program, inputs, outputs, options), outputs)
    assert run("nm", "--extern-only", "--defined-only", "--just-symbols", "a/b/f.o") == "f\n"


@needs_nvcc
@pytest.mark.parametrize(FIELDS, [each for each, on_gpu in CASES if on_gpu])
def test_cuda(program, inputs, reference, options):
    outputs = reference(*inputs.values())
    check(build_for_cuda(program, inputs, outputs, options), outputs)


@needs_nvcc
@pytest.mark.parametrize(("target", "instruction"), [("sm_90", "mma.sync"), ("sm_90a", "wgmma.mma_async")])
def test_attention_for_hopper(target, instruction):
    q, k, v = np.random.default_rng(0).standard_normal((3, 128, 250, 64), "f4").astype("f2")
    program = "softmax(tril(Q @ K.mT / 8, fill=-inf), -1) @ V"
    files = compile_for_cuda(target, program, {"Q": q, "K": k, "V": v}, [v])
    source = Path("a/b/f.cu").read_text()
    assert instruction in source
    assert "TensorMap" not in source
    assert " ".join(nvcc_command()) in source.splitlines()[0]
    assert ("no GPU of another" in Path("a/b/f.h").read_text()) == (target == "sm_90a")
    if not has_hopper():
        pytest.skip("it was built, but there is no GPU of compute capability 9.0 to run it")

    run("./app", *files)
    weights = np.tril(np.exp(np.float32(q) @ np.float32(k).swapaxes(1, 2) / 8))
    wanted = weights @ np.float32(v) / weights.sum(-1, keepdims=True)
    np.testing.assert_allclose(np.fromfile(files[-1], "f2").reshape(v.shape), wanted, rtol=0, atol=2e-2)


@pytest.mark.parametrize("build", [build_for_cpu, pytest.param(build_for_cuda, marks=needs_nvcc)])
def test_bad_data_is_a_status(build):
    files = build("take(A, p)", {"A": sample("f4", 3), "p": np.array([0, 3])}, [sample("f4", 2)])
    assert subprocess.run(["./app", *files], capture_output=True, text=True).stdout == "bad data\n"


@pytest.mark.parametrize(
    ("target", "machine"),
    [("x86-64", "X86-64"), ("x86-64-v3", "X86-64"), ("x86-64-v4", "X86-64"), ("aarch64", "AArch64")],
)
def test_other_processors(target, machine):
    run("tensorc", "export", "softmax(A @ A)", "A=f16[200,200]", "--target", target, "--name", "f", "-o", ".")
    assert machine in run("readelf", "--file-header", "f.o")
    assert set(re.findall(r"UND (\S+)", run("readelf", "--symbols", "f.o"))) <= {"cblas_sgemm", "memset"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *((["--name", name, "-o", "out"], "not a C identifier") for name in ("", "9f", "a-b", "../f", "f();", "é")),
        *((["--name", name, "-o", "out"], "keyword") for name in ("int", "class")),
        *((["--name", name, "-o", "out"], "reserved") for name in ("main", "sinf", "_f", "cblas_sgemm")),
        *((["--name", name, "-o", "out"], "reserved") for name in ("free", "tan", "float4", "threadIdx")),
        (["--name", "f", "-o", "out", "--target", "z80"], "unknown target"),
        (["--name", "f", "-o", "file/out"], "file/out"),
        (["--name", "f"], "--output"),
        (["-o", "out"], "--name"),
    ],
)
def test_refusals(options, cause):
    Path("file").touch()
    done = subprocess.run(["tensorc", "export", "A + 1", "A=f32[3]", *options], capture_output=True, text=True)
    assert done.returncode == 2
    assert cause in done.stderr
    assert not Path("out").exists()
