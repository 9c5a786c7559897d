"""A call is ordered with its framework's own work, on streams and in graphs."""

import contextlib
import functools
import threading

import numpy as np
import pytest
import tensorc
from places import JAX, on
from support import assert_same, sample

A, BIG = sample((70, 70)), sample((512, 512), "float64")
# It needs a library call, workspace, and a number.
CHAIN = tensorc.compile("tril(abs(A @ A)) @ A * s")


def chain(a, s):
    return np.tril(abs(a @ a)) @ a * s


def test_the_steps_of_a_call_keep_their_order(place):
    assert_same(place.get(CHAIN(place.put(BIG), 0.5)), chain(BIG, 0.5))


@on(*JAX)
def test_jax_s_queued_work_comes_first(place):
    flip = place.put(np.eye(512)[::-1])
    results = [tensorc.tril(functools.reduce(lambda x, _: x @ flip, range(10), place.put(BIG + n))) for n in range(3)]
    for n, result in enumerate(results):
        assert_same(place.get(result + 1), np.tril(BIG + n) + 1)


@on("torch-cuda", "cupy-cuda")
def test_side_stream(place):
    a, zeros = place.put(BIG), place.put(np.zeros_like(BIG))
    CHAIN(a + 1, 1.0)
    with place.side_stream():
        place.stall()  # Work on any other stream would see the zeros.
        zeros[...] = a
        results = [CHAIN(zeros + n, 2.0) + 1 for n in range(3)]
        for n, result in enumerate(results):
            assert_same(place.get(result), chain(BIG + n, 2) + 1)


@on("torch-cuda")
def test_torch_graph(place):
    torch = place.module
    a, graph = place.put(BIG), torch.cuda.CUDAGraph()
    CHAIN(a, 2.0)
    with torch.cuda.graph(graph):
        result = CHAIN(a, 2.0)
    for n in range(1, 3):
        a += 1
        other = CHAIN(a, 3.0)
        graph.replay()
        assert_same(place.get(result), chain(BIG + n, 2))
        assert_same(place.get(other), chain(BIG + n, 3))


@on("cupy-cuda")
def test_cupy_graph(place):
    with place.module.cuda.Stream(non_blocking=True) as stream:
        a = place.put(A)
        out = tensorc.tril(a)
        stream.synchronize()
        stream.begin_capture()
        tensorc.tril(a, out=out)
        graph = stream.end_capture()
        a += 1
        graph.launch(stream)
        assert_same(place.get(out), np.tril(A + 1))


def in_new_thread(cupy, work):
    def run():
        with cupy.cuda.Stream.ptds:
            work()

    thread = threading.Thread(target=run)
    thread.start()
    thread.join()


def on_new_stream(cupy, work):
    with cupy.cuda.Stream(non_blocking=True):
        work()


@on("cupy-cuda")
@pytest.mark.parametrize("run", [in_new_thread, on_new_stream])
@pytest.mark.parametrize(
    "program", ["A @ B", "abs(A) @ B", "A @ B * s", "cholesky(A @ B * 0 + s * s * eye(64, dtype=f32))"]
)
def test_streams_that_end_while_their_work_runs(place, run, program):
    cupy, f, length = place.module, tensorc.compile(program), 2_000_000  # cuBLAS splits the sum, in its workspace.
    b = cupy.ones((length, 64), "float32")
    inputs = [cupy.full((64, length), n + 1, "float32") for n in range(4)]
    calls = [functools.partial(f, inputs[n % 4], b, *[n + 1.0] * ("* s" in program)) for n in range(40)]
    wanted = [call().get() for call in calls]
    outs = [cupy.zeros((64, 64), "float32") for _ in calls]
    cupy.cuda.runtime.deviceSynchronize()
    with place.side_stream() as stream:
        place.stall()
        start = stream.record()

    def work(call, out):
        cupy.cuda.get_current_stream().wait_event(start)  # So that all run at once.
        for _ in range(5):
            call(out=out)

    for call, out in zip(calls, outs, strict=True):
        run(cupy, functools.partial(work, call, out))
    cupy.cuda.runtime.deviceSynchronize()
    assert_same(np.stack([out.get() for out in outs]), np.stack(wanted))


def positive_matrices(torch, count, n):
    x = torch.randn(count, n, n, device="cuda")
    return list(x @ x.mT / n + torch.eye(n, device="cuda"))


@on("torch-cuda")
@pytest.mark.parametrize("n", [300, 2048, 5000])
@pytest.mark.parametrize("is_captured", [False, True])
def test_factorizations_side_by_side(place, n, is_captured):
    torch, f = place.module, tensorc.compile("L = cholesky(A); L, solve_triangular(L, A), solve_triangular(L, A[0])")
    inputs = positive_matrices(torch, 8, n)
    wanted, outs = [f(a) for a in inputs], [f(a) for a in inputs]
    calls = [functools.partial(f, a, out=out) for a, out in zip(inputs, outs, strict=True)]
    for number, call in enumerate(calls if is_captured else []):
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            call()
        calls[number] = graph.replay
    streams = [torch.cuda.Stream() for _ in calls]
    for _ in range(5):
        for out in outs:
            out[0].zero_()
        torch.cuda.synchronize()
        for call, stream in zip(calls, streams, strict=True):
            with torch.cuda.stream(stream):
                call()
        torch.cuda.synchronize()
        torch.testing.assert_close(outs, wanted, rtol=1e-4, atol=1e-4)


def diagonal_blocks(a, side, count):
    cuts = [slice(n * side, (n + 1) * side) for n in range(count)]
    sections = [[side] * count + [len(a) - side * count]] * 2
    return tensorc.BlockSparse(sections, {(n, n): a[cut, cut] for n, cut in enumerate(cuts)})


@on("torch-cuda")
@pytest.mark.parametrize("is_on_side_stream", [False, True])
@pytest.mark.parametrize(("side", "count"), [(8, 3), (1, 4000)])
def test_new_blocks_do_not_make_the_host_wait(place, is_on_side_stream, side, count):
    torch, f = place.module, tensorc.compile("A @ v")
    a, v = torch.ones(4096, 4096, device="cuda"), torch.ones(4096, device="cuda")
    with place.side_stream() if is_on_side_stream else contextlib.nullcontext():
        f(diagonal_blocks(a, side, count), v)
        for _ in range(20):
            place.stall()
        stalled = torch.cuda.current_stream().record_event()
        # The last has a new pattern too.
        results = [f(diagonal_blocks(a, side, number), v) for number in [count, count, count - 1]]
        assert not stalled.query()
        assert [int(result.sum()) for result in results] == [side * side * n for n in [count, count, count - 1]]


@on("torch-cuda")
def test_new_blocks_in_a_graph(place):
    torch, f, a = place.module, tensorc.compile("A @ B"), place.put(BIG)
    f(diagonal_blocks(a, 256, 2), a)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = f(diagonal_blocks(a, 256, 2), a)
    for n in range(1, 3):
        a += 1
        graph.replay()
        assert_same(place.get(result), (BIG + n) * np.kron(np.eye(2), np.ones((256, 256))) @ (BIG + n))
