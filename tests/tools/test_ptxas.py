"""What NVIDIA's assembler makes of tile kernels. A spill or a serialized wgmma leaves them right, and much slower."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli import call, output

pytestmark = pytest.mark.skipif(not shutil.which("ptxas"), reason="there is no ptxas")

WGMMA = "wgmma.mma_async"
CAUSAL = "softmax(tril(Q @ K.mT / 8, fill=-inf), -1) @ V"


def qkv(width):
    return [f"{name}=bf16[16,4096,{width}]" for name in "QKV"]


def gated(width):
    program = "G = X @ A.T; G / (1 + exp(-G)) * (X @ B.T)"
    return [program, f"X=bf16[16384,{width}]", f"A=bf16[4096,{width}]", f"B=bf16[4096,{width}]"]


PROGRAMS = {
    **{f"causal_{width}": [CAUSAL, *qkv(width)] for width in (64, 128, 256)},
    "computed_queries": [CAUSAL.replace("Q", "tanh(Q)"), *qkv(64)],
    "bias": ["softmax(Q @ K.mT / 8 + B, -1) @ V", *qkv(128), "B=bf16[4096,4096]"],
    "documents": [
        "S = Q @ K.mT / 8; T[h, i, j] = where((D[i] == D[j]) & (j <= i), S[h, i, j], -inf); softmax(T, -1) @ V",
        *qkv(128),
        "D=i64[4096]",
    ],
    "cross_entropy": [
        "S = astype(H @ W.T, f32); z = logsumexp(S, -1); r[i] = z[i] - S[i, y[i] % 128256]; mean(r)",
        *("H=bf16[8192,2048]", "W=bf16[128256,2048]", "y=i64[8192]"),
    ],
    "gradients": [f"O = {CAUSAL}; vjp(O, Q, G), vjp(O, K, G), vjp(O, V, G)", *qkv(128), "G=bf16[16,4096,128]"],
    "gated": gated(1024),
    "f32_product": ["A @ B", "A=f32[8192,8192]", "B=f32[8192,8192]"],
    "triangle": ["tril(A) @ B", "A=bf16[4096,4096]", "B=bf16[4096,4096]"],
}


def modules(target, words):
    """The PTX of each kernel."""
    done = call("dump", *words, "--target", target, "--stage", "asm")
    if done.returncode == 1 and "CUDA" in done.stderr and "rejected" not in done.stderr:
        pytest.skip(done.stderr)
    assert done.returncode == 0, done.stderr
    return re.split(r"(?=^\.version)", done.stdout, flags=re.MULTILINE)[1:]


def said_by(*command):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=300)
    assert done.returncode == 0, done.stdout
    return done.stdout


def reports(target, words, instruction):
    """What ptxas says of the kernels that have the instruction."""
    if f"'{target}'" not in said_by("ptxas", "--help"):
        pytest.skip(f"this ptxas does not know {target}")
    said = []
    for ptx in modules(target, words):
        if instruction in ptx:
            Path("kernel.ptx").write_text(ptx)
            said.append(said_by("ptxas", "--verbose", "--fmad=false", f"--gpu-name={target}", "kernel.ptx"))
    assert said, f"no kernel uses {instruction}"
    return "".join(said)


def assert_at_full_speed(said):
    assert not re.search("Potential Performance Loss|serialized", said), said
    assert set(re.findall(r"(\d+) bytes spill", said)) == {"0"}, said


@pytest.mark.parametrize("name", PROGRAMS)
def test_pipelines_neither_spill_nor_are_serialized(name):
    assert_at_full_speed(reports("sm_90a", PROGRAMS[name], WGMMA))


def test_a_block_sparse_product_neither_spills_nor_is_serialized():
    side, sections = 128, 32
    coordinates = np.argwhere(np.random.default_rng(0).random((sections, sections)) < 0.2)
    extents = np.full(sections, side)
    values = np.ones(len(coordinates) * side * side, "f2")
    np.savez("a.npz", sections_0=extents, sections_1=extents, coordinates=coordinates, values=values)
    assert_at_full_speed(reports("sm_90a", ["A @ B", "A=bf16:blocks:a.npz", "B=bf16[4096,4096]"], WGMMA))


# Without TMA, the producer needs more of the registers.
@pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc")
@pytest.mark.parametrize("name", ["causal_64", "causal_128"])
def test_exported_pipelines_neither_spill_nor_are_serialized(name):
    output("export", *PROGRAMS[name], "--target", "sm_90a", "--name", "f", "-o", ".")
    assert WGMMA in Path("f.cu").read_text()
    assert_at_full_speed(
        said_by("nvcc", "-gencode=arch=compute_90a,code=sm_90a", "--fmad=false", "--resource-usage", "--cubin", "f.cu")
    )


# With mma, a gated product of a longer sum is left to cuBLAS.
@pytest.mark.parametrize("target", ["sm_80", "sm_89", "sm_100", "sm_120"])
@pytest.mark.parametrize("words", [[CAUSAL, *qkv(128)], gated(256)], ids=["causal", "gated"])
def test_other_gpus_use_mma(words, target):
    assert f"for '{target}'" in reports(target, words, "mma.sync")
