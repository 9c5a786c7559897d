"""Exchange with PyTorch, JAX and CuPy. Each test is skipped where its framework or a GPU is absent."""

import importlib.util

import numpy as np
import pytest
import tensorc
from places import JAX, MUTABLE, TORCH, CuPy, Torch, on
from support import EVERY, assert_same, run_python, sample

A, B = sample((70, 70)), sample((70, 33), seed=1)
PRODUCT = tensorc.compile("tril(A) @ B")


def test_results_are_of_the_kind_given(place):
    assert_same(place.get(PRODUCT(place.put(A), place.put(B))), np.tril(A) @ B)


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
    for call in [lambda: tensorc.tril(weight, out=saved), lambda: tensorc.tril(saved, out=weight)]:
        with pytest.raises(tensorc.Error, match="requires gradients"):
            call()
    loss = (weight * saved).sum()
    tensorc.tril(weight.detach(), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@on(*TORCH)
def test_parameters_are_plain_under_no_grad(place):
    weight = place.module.nn.Parameter(place.put(A))
    with place.module.no_grad():
        assert not tensorc.tril(weight).requires_grad
        tensorc.tril(weight, out=weight)
    assert_same(place.get(weight.detach()), np.tril(A))


@on(*TORCH)
def test_inference_mode_and_torch_types(place):
    with place.module.inference_mode():
        out = place.put(np.zeros(A.shape))
        tensorc.astype(place.put(A), place.module.float64, out=out)
        assert_same(place.get(out), A.astype(np.float64))


@on("torch-cpu")
def test_tensors_without_plain_memory(place):
    nested = place.module.nested.nested_tensor([place.put(A)])
    for tensor in [nested, place.put(A).to(place.module.float8_e5m2)]:
        with pytest.raises(tensorc.Error, match="input 0"):
            tensorc.tril(tensor)


@on(*TORCH)
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("first_row", [0, 1])
def test_a_storage_that_was_shrunk(place, dtype, first_row):
    a = A.astype(dtype)
    for size in [0, 64, a.nbytes - 1]:
        view = place.put(a)[first_row:].T
        view.untyped_storage().resize_(size)
        with pytest.raises(tensorc.Error, match=r"input 0: .* its storage has"):
            tensorc.tril(view)
        with pytest.raises(tensorc.Error, match=r"output 0: .* its storage has"):
            tensorc.tril(place.put(a)[first_row:].T, out=view)


@on(*TORCH)
def test_views_of_no_memory(place):
    torch = place.module
    assert tensorc.tril(torch._subclasses.FakeTensorMode().from_tensor(place.put(A))[1:]).shape == (69, 70)
    assert_same(place.get(torch.func.functionalize(lambda x: tensorc.tril(x[1:]))(place.put(A))), np.tril(A[1:]))


@on(*TORCH)
@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_a_tangent_is_never_dropped(place):
    forward_ad, a = place.module.autograd.forward_ad, place.put(A)
    with forward_ad.dual_level():
        assert_same(place.get(tensorc.tril(a)), np.tril(A))
        assert_same(place.get(forward_ad.unpack_dual(tensorc.tril(forward_ad.make_dual(a, a))).tangent), np.tril(A))
        with pytest.raises(tensorc.Error, match="requires gradients"):
            tensorc.tril(forward_ad.make_dual(a, a), out=place.put(A))


@on("torch-cuda")
def test_pinned_memory_is_the_cpu_s(place):
    assert_same(tensorc.tril(place.module.tensor(A).pin_memory()).numpy(), np.tril(A))


@on(*JAX)
def test_jax_s_limits(place):
    a = place.put(A)
    with pytest.raises(tensorc.Error, match="read-only"):
        tensorc.tril(a, out=a)
    with pytest.raises(tensorc.Error, match="cannot share its memory"):
        tensorc.abs(place.module.random.key(0))
    a.delete()
    with pytest.raises(tensorc.Error, match="deleted"):
        tensorc.tril(a)
    with place.module.enable_x64(False):
        assert_same(place.get(tensorc.sum(place.put(A.astype(np.int32)), 0)), A.sum(0).astype(np.int32))


@on(*JAX)
def test_a_call_on_constants_while_jax_traces(place):
    a, f = place.put(A), tensorc.compile("tril(A) * s, sum(astype(A, i32))")

    def traced(x):
        lower, total = f(tensorc.abs(a), 2.0)
        return x + tensorc.sum(lower) + total

    for is_wide in [True, False]:
        with place.module.enable_x64(is_wide):
            assert place.module.jit(traced)(1.0) == 1 + 2 * np.tril(abs(A)).sum() + abs(A).sum()


@on(*JAX)
def test_jax_s_results_narrow_only_within_range(place):
    with place.module.enable_x64(False):
        large = place.put(np.full(4, 2**30, np.int32))
        assert_same(place.get(tensorc.compile("sum(A - A // 4 * 3)")(large)), np.array(2**30, np.int32))
        assert_same(place.get(tensorc.compile("A / 4")(large)), np.full(4, 2**28, np.float32))
        assert_same(place.get(tensorc.compile("exp(-A / 2 ** 22)")(large)), np.zeros(4, np.float32))
        assert_same(place.get(tensorc.compile("A * s")(large, np.float64("inf"))), np.full(4, np.inf, np.float32))
        assert tensorc.sum(large[:0, None], 1).shape == (0,)
        for program, s in [
            ("sum(A) * s", 1),
            ("sum(-A) * s", 1),
            ("sum(astype(A, u32)) * s", 1),
            ("A * s", np.int64(2)),
            ("A * s", np.float64(1e35)),
            ("A * s", np.float64(1e-60)),
            ("A * s", np.complex128(1e35j)),
        ]:
            with pytest.raises(tensorc.Error, match="jax_enable_x64"):
                tensorc.compile(program)(large, s)


@on(*JAX)
@pytest.mark.parametrize("is_wide", [True, False])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "float16", "bfloat16", "float32", "complex64"])
def test_jax_s_weak_types(place, is_wide, dtype):
    jax, f = place.module, tensorc.compile("t = s + 1; A * t, A * astype(s, c64)")
    with jax.enable_x64(is_wide), jax.default_device(place.device):
        a = jax.numpy.arange(3).astype(dtype)
        for s in [jax.numpy.full(shape, value) for value in [2, 0.5, 2j] for shape in [(), (3,)]]:
            weak, typed = f(A=a, s=s)
            assert_same(place.get(weak), np.asarray(a * (s + 1)))
            assert place.get(typed).dtype == np.complex64


@on(*TORCH)
@pytest.mark.filterwarnings("ignore")
def test_a_call_inside_a_custom_op(place):
    from torch.fx.experimental.proxy_tensor import make_fx

    @place.module.library.custom_op("tests::magnitude", mutates_args=(), schema="(Tensor x) -> Tensor")
    def magnitude(x):
        return tensorc.abs(x)

    for trace in [place.module.jit.trace, lambda f, x: make_fx(f)(x), lambda f, x: make_fx(f, pre_dispatch=True)(x)]:
        traced = trace(lambda x: magnitude(x) + x, place.put(A[0]))
        assert_same(place.get(traced(place.put(A[1]))), abs(A[1]) + A[1])


@on("torch-cpu")
@pytest.mark.parametrize("is_versioned", [True, False])
def test_bf16_of_any_producer_of_dlpack(place, is_versioned):
    pytest.importorskip("ml_dtypes")

    class Foreign:
        def __init__(self, tensor):
            self.__dlpack_device__ = tensor.__dlpack_device__
            self.__dlpack__ = tensor.__dlpack__ if is_versioned else lambda stream=None: tensor.__dlpack__()

        __dlpack__ = None

    a = place.put(A).bfloat16()
    result = tensorc.tril(Foreign(a.T))
    assert result.dtype.name == "bfloat16"
    assert_same(result.astype(np.float32), np.tril(A.T))
    if is_versioned:
        tensorc.triu(result, out=Foreign(a))
        assert_same(place.get(a.float()), np.diag(np.diag(A)))


@pytest.mark.parametrize("name", ["torch", "jax"])
def test_a_framework_can_be_imported_after_tensorc(name):
    if not importlib.util.find_spec(name):
        pytest.skip(f"there is no {name}")
    assert run_python("-c", f"import tensorc, {name}") == ""
