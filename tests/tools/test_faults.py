"""A machine that lacks memory, threads, a driver or a library gives an error that says what to do."""

import os
import resource
from pathlib import Path

import pytest
from cli import assert_refused, call, output

PRODUCT = ("run", "exp(tril(A) @ A / 99)", "A=f32[512,512]", "-o", "out.npy")


def within(mebibytes, *words):
    return call(*words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (mebibytes << 20,) * 2))


def test_any_limit_on_memory_gives_the_result_or_an_error(monkeypatch):
    monkeypatch.setenv("TENSORC_NUM_THREADS", "2")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    monkeypatch.setenv("TENSORC_CACHE_DIR", "")
    if within(2000, "--version").returncode != 0:
        pytest.skip("sanitizers need more address space")
    assert within(2000, *PRODUCT).returncode == 0
    failures = [done for size in range(180, 700, 65) if (done := within(size, *PRODUCT)).returncode != 0]
    assert failures
    for done in failures:
        assert_refused(done, "out of memory", "Free some", status=1)


def test_one_thread_does_the_work_if_no_more_can_start(mock, monkeypatch):
    words = ("run", "sum(exp(A)), tril(A)", "A=f32[700,700]")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    monkeypatch.delenv("TENSORC_NUM_THREADS", raising=False)
    wanted = output(*words)
    monkeypatch.setenv("LD_PRELOAD", str(mock("no_threads.c")))
    monkeypatch.setenv("ASAN_OPTIONS", "verify_asan_link_order=0")
    assert output(*words) == wanted


@pytest.fixture
def install(mock, monkeypatch):
    """Puts a mock where the loader looks first, under the names of libraries."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path.cwd()), prepend=os.pathsep)
    monkeypatch.setenv("TENSORC_CACHE_DIR", "")

    def install(source, *names):
        for name in names:
            Path(name).unlink(missing_ok=True)
            Path(name).write_bytes(mock(source).read_bytes())

    return install


@pytest.fixture
def _cuda(install):
    install("cuda.c", "libcuda.so.1", "libnvrtc.so.13", "libcublas.so.13")
    if "Mock" not in output("devices"):
        pytest.skip("this build has no CUDA")


@pytest.mark.usefixtures("_cuda")
@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        ("cuGetProcAddress=34", "stub"),
        ("cuLaunchKernel=-1", "lacks cuLaunchKernel: update the NVIDIA driver"),
        ("cuInit=3", "spawn the process"),
        ("cuInit=100", "CUDA_VISIBLE_DEVICES"),
        ("cuInit=803", "Reboot"),
        ("cuDevicePrimaryCtxRetain=2", "Free memory"),
        ("cuDevicePrimaryCtxRetain=46", "choose another"),
        ("cuMemAlloc=2", "Free memory"),
        ("cuModuleLoadData=2", "Free memory"),
        ("cuModuleLoadData=200", "Update the driver"),
        ("cuStreamSynchronize=700", "restarts"),
        ("nvrtcCompileProgram=5", "install a CUDA Toolkit"),
        ("nvrtcCompileProgram=7", "libnvrtc-builtins.so.13.0: install it"),
        ("cublasCreate_v2=1", "free some memory"),
    ],
)
def test_faults_of_cuda(fault, advice, monkeypatch):
    monkeypatch.setenv("MOCK_FAULTS", f" {fault}")
    assert_refused(call(*PRODUCT, "--device", "cuda"), advice, status=1)
    assert not Path("out.npy").exists()


@pytest.mark.usefixtures("_cuda")
@pytest.mark.parametrize(
    ("library", "content", "advice"),
    [
        ("libcuda.so.1", None, "version 525 or newer"),
        ("libcuda.so.1", "empty.c", "update the NVIDIA driver to version 525"),
        ("libnvrtc.so.13", "empty.c", "reinstall the CUDA Toolkit"),
        ("libcublas.so.13", "empty.c", "reinstall the CUDA Toolkit"),
    ],
)
def test_cuda_libraries_that_are_damaged_or_lack_symbols(library, content, advice, install):
    if content:
        install(content, library)
    else:
        Path(library).write_text("no library")
    assert_refused(call(*PRODUCT, "--device", "cuda"), library, advice, status=1)
    assert output("run", "A + 1", "A=1") == "2.0\n"


def test_opencl_without_its_libraries(install, monkeypatch):
    if "opencl:0" not in output("devices"):
        pytest.skip("there is no OpenCL device")
    words = ("run", "A @ A", "A=[[1, 2], [3, 4]]", "--device", "opencl")
    install("empty.c", "libclblast.so.1")
    assert "without CLBlast" in output("devices")
    assert output(*words) == output(*words[:3])
    monkeypatch.setenv("OCL_ICD_VENDORS", str(Path.cwd()))
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    assert_refused(call(*words), "install your GPU's OpenCL driver", status=1)
    install("empty.c", "libOpenCL.so.1")
    assert_refused(call(*words), "libOpenCL.so.1", "update it", status=1)
    Path("libOpenCL.so.1").write_text("no library")
    assert_refused(call(*words), "needs an ICD loader", status=1)


def test_an_index_without_its_sum():
    assert_refused(call("run", "C[i,j] = A[i,k] * B[k,j]", "A=f32[2,2]", "B=f32[2,2]"), "sum[k]")
    assert_refused(call("run", "y[i] = A[i,k]", "A=f32[2,2]"), "missing input 'k'", "sum[k]")
