"""Exchange with PyTorch, JAX and CuPy. Each test is skipped where its framework or a GPU is absent."""

import contextlib
import functools
import importlib.util

import numpy as np
import pytest
import tensorc
from support import EVERY, assert_same, run_python, sample

A, B = sample((70, 70)), sample((70, 33), seed=1)
PRODUCT = tensorc.compile("tril(A) @ B")
# It needs a library call, workspace, and a number.
CHAIN = tensorc.compile("tril(abs(A @ A)) @ A * s")
BIG = sample((512, 512), "float64")


def chain(a, s):
    return np.tril(abs(a @ a)) @ a * s


class Torch:
    def __init__(self, device):
        self.module = pytest.importorskip("torch")
        if device == "cuda" and not self.module.cuda.is_available():
            pytest.skip("PyTorch sees no GPU")
        self.device = device

    def put(self, array):
        return self.module.tensor(array, device=self.device)

    def get(self, tensor):
        assert type(tensor) is self.module.Tensor
        assert tensor.device.type == self.device
        return tensor.cpu().numpy()


class Jax:
    def __init__(self, backend):
        self.module = pytest.importorskip("jax")
        try:
            self.device = self.module.devices(backend)[0]
        except RuntimeError:
            pytest.skip("JAX sees no GPU")

    def put(self, array):
        return self.module.device_put(array, self.device)

    def get(self, array):
        assert isinstance(array, self.module.Array)
        assert array.devices() == {self.device}
        return np.asarray(array)


class CuPy:
    def __init__(self, _):
        self.module = pytest.importorskip("cupy")
        if not self.module.cuda.is_available():
            pytest.skip("CuPy sees no GPU")

    def put(self, array):
        return self.module.asarray(array)

    def get(self, array):
        assert isinstance(array, self.module.ndarray)
        return array.get()


KINDS = {"torch": Torch, "jax": Jax, "cupy": CuPy}
TORCH, JAX = ["torch-cpu", "torch-cuda"], ["jax-cpu", "jax-cuda"]
MUTABLE = [*TORCH, "cupy-cuda"]


def on(*places):
    return pytest.mark.parametrize("place", places, indirect=True)


@pytest.fixture(params=MUTABLE + JAX)
def place(request):
    kind, device = request.param.split("-")
    made = KINDS[kind](device)
    with made.module.enable_x64(True) if kind == "jax" else contextlib.nullcontext():
        yield made


def test_results_are_of_the_kind_given(place):
    assert_same(place.get(PRODUCT(place.put(A), place.put(B))), np.tril(A) @ B)
    assert_same(place.get(CHAIN(place.put(BIG), 0.5)), chain(BIG, 0.5))


def test_types(place):
    for dtype in EVERY:
        a = sample((3, 4), dtype)
        assert_same(place.get(tensorc.tril(place.put(a))), np.tril(a))


def test_bf16(place):
    pytest.importorskip("ml_dtypes")
    narrow = tensorc.astype(place.put(A), tensorc.bf16)
    assert "bfloat16" in str(narrow.dtype)
    assert_same(place.get(tensorc.astype(narrow, tensorc.f32)), A)


def test_empty_and_rank_0(place):
    total, doubled = tensorc.compile("sum(A), 2 * A")(place.put(A[:0]))
    assert_same(place.get(doubled), A[:0])
    assert_same(place.get(tensorc.exp(total)), np.ones((), np.float32))


def test_numbers(place):
    f = tensorc.compile("s * A")
    for number in [True, 3, 0.5, 2j, np.float64(0.5), np.int16(-2)]:
        assert_same(place.get(f(number, place.put(A))), number * A)


def test_views(place):
    for view in [lambda a: a.T, lambda a: a[1:, 3:], lambda a: a[5::3, 1::2].T, lambda a: a[3:4, :, None]]:
        assert_same(place.get(tensorc.tril(view(place.put(A)))), np.tril(view(A)))


@on("cupy-cuda")
def test_negative_strides(place):
    assert_same(place.get(tensorc.tril(place.put(A)[::-1, ::-2])), np.tril(A[::-1, ::-2]))


@on(*MUTABLE)
def test_out_is_written_in_place(place):
    whole, wanted = place.put(np.zeros((33, 141), np.float32)), np.zeros((33, 141), np.float32)
    PRODUCT(place.put(A), place.put(B), out=whole[:, 1::2].T)
    wanted[:, 1::2] = (np.tril(A) @ B).T
    assert_same(place.get(whole), wanted)

    a = place.put(A)
    assert tensorc.transpose(a, out=a) is a
    assert_same(place.get(a), A.T)


@on("torch-cpu", "jax-cpu")
def test_kinds_mix_on_the_cpu(place):
    assert_same(place.get(PRODUCT(place.put(A), B)), np.tril(A) @ B)
    assert_same(PRODUCT(A, place.put(B)), np.tril(A) @ B)


@on("torch-cuda", "jax-cuda", "cupy-cuda")
def test_devices_do_not_mix(place):
    with pytest.raises(tensorc.Error, match="input 1: it is on cpu, but the first array is on cuda"):
        PRODUCT(place.put(A), B)


def test_kinds_do_not_mix_on_a_gpu():
    with pytest.raises(tensorc.Error, match="PyTorch and CuPy"):
        PRODUCT(Torch("cuda").put(A), CuPy("cuda").put(B))


@on(*TORCH)
def test_lazy_conjugates_and_negations(place):
    z = sample((4, 4), "complex64")
    lazy = place.put(z).conj()
    assert lazy.is_conj()
    assert lazy.imag.is_neg()
    for tensor, array in [(place.put(z), z), (lazy, z.conj()), (lazy.imag, -z.imag), (lazy._neg_view(), -z.conj())]:
        assert_same(place.get(tensorc.tril(tensor)), np.tril(array))
    with pytest.raises(tensorc.Error, match="lazily"):
        tensorc.tril(place.put(z), out=lazy)


@on(*TORCH)
def test_autograd_is_never_misled(place):
    weight, saved = place.put(A).requires_grad_(), place.put(A)
    for call in [lambda: tensorc.tril(weight), lambda: tensorc.tril(saved, out=weight)]:
        with pytest.raises(tensorc.Error, match="requires gradients"):
            call()
    loss = (weight * saved).sum()
    tensorc.tril(weight.detach(), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@on(*TORCH)
def test_inference_mode_and_torch_types(place):
    with place.module.inference_mode():
        out = place.put(np.zeros(A.shape))
        tensorc.astype(place.put(A), place.module.float64, out=out)
        assert_same(place.get(out), A.astype(np.float64))


@on("torch-cpu")
def test_tensors_without_plain_memory(place):
    for tensor in [place.put(A).to_sparse(), place.put(A).to("meta"), place.put(A).to(place.module.float8_e5m2)]:
        with pytest.raises(tensorc.Error, match="input 0"):
            tensorc.tril(tensor)


@on(*TORCH)
@pytest.mark.filterwarnings("ignore:.*data pointer")
def test_views_of_no_memory(place):
    torch, freed = place.module, place.put(A)
    view = freed[1:]
    freed.untyped_storage().resize_(0)
    fake = torch._subclasses.FakeTensorMode().from_tensor(place.put(A))[1:]
    for call in [
        lambda: tensorc.tril(view),
        lambda: tensorc.tril(place.put(A)[1:], out=view),
        lambda: tensorc.tril(fake),
        lambda: torch.func.functionalize(lambda x: tensorc.tril(x[1:]))(place.put(A)),
    ]:
        with pytest.raises(tensorc.Error, match="cannot share its memory"):
            call()


@on(*TORCH)
def test_a_tangent_is_never_dropped(place):
    forward_ad, a = place.module.autograd.forward_ad, place.put(A)
    with forward_ad.dual_level():
        assert_same(place.get(tensorc.tril(a)), np.tril(A))
        with pytest.raises(tensorc.Error, match="requires gradients"):
            tensorc.tril(forward_ad.make_dual(a, a))


@on("torch-cuda")
def test_pinned_memory_is_the_cpu_s(place):
    assert_same(tensorc.tril(place.module.tensor(A).pin_memory()).numpy(), np.tril(A))


@on(*JAX)
def test_jax_s_limits(place):
    a = place.put(A)
    with pytest.raises(tensorc.Error, match="read-only"):
        tensorc.tril(a, out=a)
    with pytest.raises(tensorc.Error, match=r"outside jax\.jit"):
        place.module.jit(lambda x: tensorc.tril(x))(a)
    with place.module.enable_x64(False):
        assert_same(place.get(tensorc.sum(place.put(A.astype(np.int32)), 0)), A.sum(0).astype(np.int32))


@on(*JAX)
def test_jax_s_queued_work_comes_first(place):
    flip = place.put(np.eye(512)[::-1])
    results = [tensorc.tril(functools.reduce(lambda x, _: x @ flip, range(10), place.put(BIG + n))) for n in range(3)]
    for n, result in enumerate(results):
        assert_same(place.get(result + 1), np.tril(BIG + n) + 1)


@on("torch-cuda")
def test_torch_side_stream(place):
    torch = place.module
    a, zeros = place.put(BIG), place.put(np.zeros_like(BIG))
    CHAIN(a, 1.0)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # Work on any other stream would see the zeros.
        torch.cuda._sleep(200_000_000)
        zeros.copy_(a)
        results = [CHAIN(zeros + n, 2.0) + 1 for n in range(3)]
        for n, result in enumerate(results):
            assert_same(place.get(result), chain(BIG + n, 2) + 1)


@on("cupy-cuda")
def test_cupy_side_stream(place):
    cupy = place.module
    delay = cupy.RawKernel(
        'extern "C" __global__ void delay() { for (long long t = clock64(); clock64() - t < 200000000;) {} }', "delay"
    )
    a, zeros = place.put(BIG), place.put(np.zeros_like(BIG))
    CHAIN(a + 1, 1.0)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        delay((1,), (1,), ())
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


@pytest.mark.parametrize("name", ["torch", "jax"])
def test_a_framework_can_be_imported_after_tensorc(name):
    if not importlib.util.find_spec(name):
        pytest.skip(f"there is no {name}")
    assert run_python("-c", f"import tensorc, {name}") == ""
