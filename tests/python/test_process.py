"""Threads, pickling, Dask, and the interpreter's start and end."""

import contextlib
import ctypes
import functools
import gc
import operator
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorc
from support import assert_same, run_python, sample

A = sample((6, 6))


@tensorc.jit(strict=True)
def decorated(a):
    return tensorc.tril(a) @ a


def plain(a):
    return tensorc.tril(a) @ a


def test_threads_race_to_trace_and_call():
    f = tensorc.jit(lambda a, s: tensorc.tril(a) * s)
    start = threading.Barrier(8)

    def work(thread):
        start.wait()
        for n in range(100):
            a = sample((2 + n % 3, 4), seed=thread)
            assert_same(f(a, float(n)), np.tril(a) * n)
            assert_same(tensorc.triu(a), np.triu(a))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_one_thread_calls_while_another_traces():
    with ThreadPoolExecutor(1) as pool:

        @tensorc.jit
        def f(a):
            if a.shape == A.shape:
                assert_same(pool.submit(f, A[0]).result(timeout=60), -A[0])
            return -a

        assert_same(f(A), -A)


def test_calls_release_the_gil():
    """With forced switches off, the other thread can only run during a call."""
    f, a = tensorc.compile("exp(A)"), sample((500, 500))
    f(a)
    go, ran = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: (go.wait(), ran.set()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        go.set()
        assert any(f(a) is not None and ran.is_set() for _ in range(10_000))
    finally:
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.parametrize("f", [tensorc.compile("tril(A) @ A", strict=True), decorated, tensorc.jit(plain, strict=True)])
def test_pickle_keeps_the_program_and_its_options(f):
    for _ in range(2):
        copy = pickle.loads(pickle.dumps(f))
        assert_same(copy(A), np.tril(A) @ A)
        assert np.isnan(copy(np.array([[1, np.inf], [np.inf, 1]]))[0, 0])


def test_ops_types_and_errors_pickle():
    assert pickle.loads(pickle.dumps((tensorc.tril, tensorc.f32))) == (tensorc.tril, tensorc.f32)
    assert isinstance(pickle.loads(pickle.dumps(tensorc.Error("x"))), tensorc.Error)


def test_cloudpickle_carries_functions_out_of_main():
    pytest.importorskip("cloudpickle")
    script = """
import cloudpickle, tensorc
K = 1
@tensorc.jit
def inner(a): return tensorc.tril(a, K)
@tensorc.jit
def outer(a): return inner(a) * 2
print(cloudpickle.dumps(outer).hex())
"""
    assert_same(pickle.loads(bytes.fromhex(run_python("-c", script)))(A), np.tril(A, 1) * 2)


def test_no_framework_is_imported_unasked():
    script = """
import sys, tensorc
loaded = lambda: sorted({"numpy", "torch", "jax", "cupy", "ml_dtypes"} & set(sys.modules))
print(loaded())
tensorc.tril(tensorc.eye(3))
print(loaded())
"""
    assert run_python("-c", script) == "[]\n['numpy']\n"


def test_another_blas_in_the_process_is_not_called(tmp_path):
    (tmp_path / "other.c").write_text("void abort(void); void cblas_dgemm(void) { abort(); }")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", tmp_path / "other.so", tmp_path / "other.c"], check=True)
    script = """
import ctypes, sys, numpy
ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
import tensorc
a = numpy.ones((300, 300))
print(tensorc.compile("A @ B")(a, a)[0, 0])
"""
    assert run_python("-c", script, str(tmp_path / "other.so")) == "300.0\n"


def test_the_openblas_of_other_users_is_left_alone(monkeypatch):
    monkeypatch.setenv("TENSORC_NUM_THREADS", "3")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    script = """
import ctypes, threading
count = ctypes.CDLL("libopenblas.so.0", ctypes.RTLD_GLOBAL).openblas_get_num_threads
seen = {count()}
import numpy, tensorc
call = threading.Thread(target=tensorc.compile("tril(A) @ A, A @ A"), args=[numpy.ones((1500, 1500))])
call.start()
while call.is_alive(): seen.add(count())
print(len(seen))
"""
    assert run_python("-c", script) == "1\n"


def test_the_openblas_of_the_system_is_not_loaded_and_threads_start_only_at_need():
    script = """
import os, tensorc
print("libopenblas" in open("/proc/self/maps").read(), len(os.listdir("/proc/self/task")))
"""
    assert run_python("-c", script) == "False 1\n"


@pytest.mark.parametrize(
    ("program", "shape", "last"),
    [
        ("y[i] = sum[j](sin(A[i] * A[j]))", (1_000_000,), 841_471),
        ("A @ A", (8000, 8000), 8003),
        ("tril(A) @ A", (8000, 8000), 8003),
        ("solve_triangular(A, A)", (8000, 8000), 0.5),
        ("cholesky(A)", (12_000, 12_000), 1),
    ],
)
def test_ctrl_c_stops_a_long_call_and_the_next_one_works(program, shape, last, monkeypatch):
    """The signal comes once the call has begun to write. Had it run to its end, its last element would be `last`."""
    monkeypatch.setenv("TENSORC_NUM_THREADS", "2")
    script = f"""
import os, signal, threading, time, numpy, tensorc
f = tensorc.compile({program!r})
a = numpy.ones({shape}, numpy.float32)
if a.ndim == 2: numpy.fill_diagonal(a, 2)
out = numpy.full_like(a, -1)
def press():
    while (out.ravel()[::1009] == -1).all(): time.sleep(0.001)
    os.kill(os.getpid(), signal.SIGINT)
threading.Thread(target=press).start()
try:
    f(a, out=out)
except KeyboardInterrupt:
    print(numpy.isclose(out.flat[-1], {last}, rtol=0.01), end=" ")
    print(tensorc.compile("tril(A) @ A")(numpy.ones((300, 300)))[-1, -1])
"""
    assert run_python("-c", script) == "False 300.0\n"


@pytest.mark.parametrize("threads", ["1", "2"])
def test_ctrl_c_stops_one_sum_that_would_take_hours(threads, monkeypatch):
    monkeypatch.setenv("TENSORC_NUM_THREADS", threads)
    script = """
import signal, numpy, tensorc
f = tensorc.compile("sum[i, j](sin(x[i] * x[j]))")
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.alarm(1)
try:
    f(numpy.ones(3_000_000))
except KeyboardInterrupt:
    print(round(float(f(numpy.ones(10)))))
"""
    assert run_python("-c", script) == "84\n"


def test_a_call_goes_on_after_a_handler_that_calls_tensorc():
    script = """
import signal, numpy, tensorc
f, small = tensorc.compile("A @ A"), numpy.ones((300, 300))
g, x = tensorc.compile("y[i] = sum[j](exp(x[i] * x[j]))"), numpy.zeros(30_000)
seen = {f(small)[0, 0]}
signal.signal(signal.SIGALRM, lambda *_: (seen.add(f(small)[0, 0]), signal.setitimer(signal.ITIMER_REAL, 0.02)))
signal.setitimer(signal.ITIMER_REAL, 0.02)
print((f(numpy.ones((3000, 3000))) == 3000).all(), (g(x) == 30_000).all(), *seen)
signal.signal(signal.SIGALRM, signal.SIG_IGN)
"""
    assert run_python("-c", script) == "True True 300.0\n"


def test_fork_among_threads_that_multiply():
    script = """
import os, signal, threading, numpy, tensorc
signal.alarm(100)
f, a = tensorc.compile("A @ A"), numpy.ones((200, 200))
started = threading.Barrier(5)
def work():
    f(a)
    started.wait()
    while True: f(a)
for _ in range(4): threading.Thread(target=work, daemon=True).start()
started.wait()
for _ in range(3):
    if os.fork() == 0:
        signal.alarm(100)
        os._exit(int(f(a)[0, 0]))
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
os._exit(0)
"""
    assert run_python("-W", "ignore", "-c", script) == "200\n" * 3


def test_exit_is_clean_with_live_objects_and_busy_threads():
    script = """
import threading, numpy, tensorc
kept = []
@tensorc.jit
def f(a):
    kept.append(a)
    return a + 1
a = f(numpy.ones(1000))
f(a)
started = threading.Barrier(4)
def work():
    started.wait()
    while True: f(a)
for _ in range(3): threading.Thread(target=work, daemon=True).start()
started.wait()
"""
    assert run_python("-c", script) == ""


def test_calls_shapes_and_faults_leak_nothing():
    class Heap(ctypes.Structure):
        _fields_ = (("others", ctypes.c_size_t * 7), ("used", ctypes.c_size_t), ("rest", ctypes.c_size_t * 2))

    heap = ctypes.CDLL(None).mallinfo2
    heap.restype = Heap
    f, x = tensorc.jit(lambda a, s: a * s), np.ones(2000)

    def use_after(sizes):
        for size in sizes:
            for _ in range(5):
                f(x[:size], 2.0)
            with contextlib.suppress(tensorc.Error):
                f(x[:size], x)
        tensorc.release_memory()
        gc.collect()
        return np.array([heap().used / 16, sys.getallocatedblocks(), sys.getrefcount(x)])

    before = use_after(range(100, 700))  # This fills the function's cache of plans.
    assert (use_after(range(700, 1700)) - before < 1000).all()


@pytest.fixture(scope="module")
def dask_array():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 2, "processes": True, "host": "127.0.0.1"}
    with distributed.LocalCluster(**options, dashboard_address=None) as cluster, distributed.Client(cluster):
        yield pytest.importorskip("dask.array")


def test_dask_map_blocks(dask_array):
    x = sample((10, 6, 6))
    blocks = dask_array.from_array(x, chunks=(3, 6, 6))
    for f in [tensorc.compile("tril(A) @ A"), tensorc.jit(lambda a: tensorc.tril(a) @ a)]:
        assert_same(blocks.map_blocks(f).compute(), np.tril(x) @ x)


def test_dask_blocked_product(dask_array):
    a, b = sample((40, 40)), sample((40, 24), seed=1)
    x, y = dask_array.from_array(a, chunks=16), dask_array.from_array(b, chunks=(16, 24))
    on_diagonal, below = tensorc.compile("tril(A) @ B"), tensorc.compile("A @ B")

    def term(i, k):
        f = on_diagonal if i == k else below
        return dask_array.blockwise(f, "ij", x.blocks[i, k], "ik", y.blocks[k], "kj", concatenate=True, dtype=a.dtype)

    rows = [functools.reduce(operator.add, [term(i, k) for k in range(i + 1)]) for i in range(3)]
    assert_same(dask_array.concatenate(rows).compute(), np.tril(a) @ b)
