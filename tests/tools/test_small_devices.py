"""OpenCL devices with less than the usual: small work-groups, no use for CLBlast, or no 64-bit integers."""

import numpy as np
import pytest
from cli import assert_refused, assert_same, call, output, results, sample, saved


@pytest.fixture(autouse=True)
def _lesser_device(mock, monkeypatch):
    if "opencl:0" not in output("devices"):
        pytest.skip("there is no OpenCL device")
    monkeypatch.setenv("OPENCL_LAYERS", str(mock("opencl_layer.c")))


def assert_products_are_right():
    a, b = sample("f32", (2, 130, 130)), sample("f32", (130, 71), seed=1)
    program = "A @ B, 2 * (A[1, 1:].mT @ B[1:]) + B, sum(A, -1)"
    got = results(program, *saved(A=a, B=b), "--device", "opencl")
    for result, wanted in zip(got, [a @ b, 2 * (a[1, 1:].T @ b[1:]) + b, np.sum(a, -1)], strict=True):
        assert_same(result, wanted)


def test_work_groups_too_small_for_clblast(monkeypatch):
    monkeypatch.setenv("POCL_MAX_WORK_GROUP_SIZE", "24")
    assert_products_are_right()


def test_clblast_fails_to_launch(monkeypatch):
    monkeypatch.setenv("MOCK_ONE_DIMENSION", "1")
    assert_products_are_right()


def test_local_memory_too_small_for_clblast(monkeypatch):
    monkeypatch.setenv("MOCK_LOCAL_BYTES", "1024")
    assert "without CLBlast" in output("devices")
    assert_products_are_right()


def test_kernels_that_allow_fewer_threads_than_the_device(monkeypatch):
    monkeypatch.setenv("MOCK_KERNEL_THREADS", "96")
    assert_products_are_right()


def test_solvers_in_little_local_memory(monkeypatch):
    monkeypatch.setenv("MOCK_LOCAL_BYTES", "1024")
    a = sample("f64", (20, 20)) + 50 * np.eye(20)
    [inverse] = results("solve_triangular(cholesky(A @ A.mT), eye(20))", *saved(A=a), "--device", "opencl")
    np.testing.assert_allclose(inverse @ np.linalg.cholesky(a @ a.T), np.eye(20), atol=1e-12)


def test_the_embedded_profile_needs_its_64_bit_integers(monkeypatch):
    words = ("run", "A + 1", "A=[1]", "--device", "opencl")
    monkeypatch.setenv("MOCK_EXTENSIONS", "cl_khr_fp16 cles_khr_int64")
    assert output(*words) == "[2.]\n"
    monkeypatch.setenv("MOCK_EXTENSIONS", "cl_khr_fp16")
    assert_refused(call(*words), "embedded profile", "64-bit integers", status=1)
    assert "opencl:0" not in output("devices")
