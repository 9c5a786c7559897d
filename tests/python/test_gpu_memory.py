"""What calls take of a GPU's memory. Each test has a process of its own, and needs the GPU to itself."""

import inspect

import tensorc
from places import on
from support import run_python

MIB = 2**20


def in_new_process(body):
    prelude = f"import tensorc\nMIB = {MIB}\n{inspect.getsource(fill_torch_s_cache)}"
    run_python("-c", f"{prelude}\n{inspect.getsource(body)}\n{body.__name__}()")


def fill_torch_s_cache(torch):
    held = []
    for size in [1024 * MIB, 64 * MIB, 12 * MIB]:
        try:
            while True:
                held.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
        except torch.OutOfMemoryError:
            pass
    assert torch.cuda.mem_get_info()[0] < 32 * MIB


def product_on_a_new_stream():
    import torch

    f, a, side = tensorc.compile("A @ A"), torch.ones(1024, 1024, device="cuda"), torch.cuda.Stream()
    out = f(a).zero_()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        fill_torch_s_cache(torch)
        reserved, allocated = torch.cuda.memory_reserved(), torch.cuda.memory_allocated()
        f(a, out=out)
        assert (torch.cuda.memory_reserved(), torch.cuda.memory_allocated()) == (reserved, allocated)
        assert (out.cpu() == 1024).all()


def first_product():
    import torch

    a = torch.ones(1024, 1024, device="cuda")
    fill_torch_s_cache(torch)
    assert (tensorc.matmul(a, a).cpu() == 1024).all()


def graphs_in_one_pool():
    import torch

    f, a = tensorc.compile("abs(A @ A) @ A"), torch.eye(4096, device="cuda")
    out = f(a)
    workspace = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    torch.cuda.empty_cache()
    before, pool = torch.cuda.mem_get_info()[0], torch.cuda.graph_pool_handle()
    graphs = [torch.cuda.CUDAGraph() for _ in range(10)]
    for graph in graphs:
        with torch.cuda.graph(graph, pool=pool):
            f(a, out=out)
    assert before - torch.cuda.mem_get_info()[0] < 3 * workspace  # Two workspaces, of ten.
    a *= 2
    for graph in graphs:
        out.zero_()
        graph.replay()
        assert torch.equal(out, a * 4)


def destroyed_streams():
    import cupy

    f, a = tensorc.compile("cholesky(A @ A)"), cupy.eye(1024, dtype="float32")
    out = f(a)
    cupy.cuda.runtime.deviceSynchronize()
    before = cupy.cuda.runtime.memGetInfo()[0]
    for stream in [cupy.cuda.Stream() for _ in range(64)]:
        with stream:
            f(a, out=out)
        stream.synchronize()
    cupy.get_default_memory_pool().free_all_blocks()
    assert before - cupy.cuda.runtime.memGetInfo()[0] < 256 * MIB


@on("torch-cuda")
def test_the_library_s_workspace_comes_from_torch_s_cache(place):
    in_new_process(product_on_a_new_stream)


@on("torch-cuda")
def test_torch_s_cache_makes_room_for_the_library_to_start(place):
    in_new_process(first_product)


@on("torch-cuda")
def test_graphs_in_one_pool_share_their_workspace(place):
    in_new_process(graphs_in_one_pool)


@on("cupy-cuda")
def test_destroyed_streams_leave_no_memory_behind(place):
    in_new_process(destroyed_streams)
