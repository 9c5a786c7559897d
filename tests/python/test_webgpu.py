"""WGSL on a real device. Without a GPU that is Mesa's lavapipe, from the package mesa-vulkan-drivers."""

import json
import os
import socket
import subprocess

import numpy as np
import pytest
import tensorc as tc
import wgpu
from formulas import OF_ONE, OF_TWO, exactly, pairs, singles
from support import assert_same, sample
from tensorc import codegen, webgpu

os.environ.setdefault("LP_NATIVE_VECTOR_WIDTH", "128")  # Lavapipe compiles narrow vectors sooner.

DEFAULT_LIMITS = {
    "max-buffer-size": 256 << 20,
    "max-compute-invocations-per-workgroup": 256,
    "max-compute-workgroup-size-x": 256,
    "max-compute-workgroup-storage-size": 16 << 10,
    "max-compute-workgroups-per-dimension": 65535,
    "max-storage-buffer-binding-size": 128 << 20,
    "max-storage-buffers-per-shader-stage": 8,
}


@pytest.fixture(scope="module")
def gpu():
    adapters = [each for each in wgpu.gpu.enumerate_adapters_sync() if "shader-f16" in each.features]
    assert adapters, "no WebGPU adapter has f16: install mesa-vulkan-drivers"
    return webgpu.Device(
        adapters[0].request_device_sync(required_features=["shader-f16"], required_limits=DEFAULT_LIMITS)
    )


class Channel:
    """The other end of tests/support/webgpu.cpp."""

    def __init__(self, stream):
        self.stream = stream

    def receive(self):
        return self.stream.read(int.from_bytes(self.stream.read(8), "little"))

    def receive_array(self):
        name, shape, strides, origin = json.loads(self.receive())
        dtype = np.dtype(tc.DType[name].value)
        memory = self.receive()
        if not memory:
            return np.empty(shape, dtype)
        return np.ndarray(shape, dtype, memory, origin, [stride * dtype.itemsize for stride in strides])

    def send(self, messages):
        for message in messages:
            self.stream.write(len(message).to_bytes(8, "little") + message)
        self.stream.flush()


def serve(channel, gpu):
    """Runs programs until no more come, and counts them."""
    count = 0
    while text := channel.receive().decode():
        strict, inputs = json.loads(channel.receive())
        arrays = [channel.receive_array() for _ in range(inputs)]
        try:
            results = gpu.run(tc.compile(text, strict=strict), *arrays)
            channel.send([b"", *(each.tobytes() for each in (results if isinstance(results, tuple) else [results]))])
        except (tc.Error, wgpu.GPUError) as error:
            channel.send([str(error).encode()])
        count += 1
    return count


@pytest.mark.parametrize(
    "chosen",
    [
        "--source-file=*/values_test.cpp,*/wgsl_test.cpp",
        "--test-case=random programs in the types of WGSL*",
    ],
    ids=["fixed", "random"],
)
def test_programs_agree_with_the_interpreter(gpu, chosen):
    ours, theirs = socket.socketpair()
    settings = {"TENSORC_TEST_EXECUTOR": "webgpu", "TENSORC_TEST_WEBGPU": str(theirs.fileno())}
    environment = {"TENSORC_TEST_PROGRAMS": "12", **os.environ, **settings}
    tests = subprocess.Popen([os.environ["TENSORC_TESTS"], chosen], env=environment, pass_fds=[theirs.fileno()])
    theirs.close()
    with tests, ours, ours.makefile("rwb") as stream:
        count = serve(Channel(stream), gpu)
    print(count, "programs ran")
    assert (tests.returncode, count > 0) == (0, True)


def test_functions_take_names_numbers_and_any_layout(gpu):
    a, v = sample((40, 30))[::-1, ::2], sample((100, 15), ">f4")[3]
    assert_same(gpu.run(tc.compile("s * A @ v"), np.float32(2), v=v, A=a), 2 * a @ v)
    traced = tc.jit(lambda x, y: (x + y, x > y))
    for got, wanted in zip(gpu.run(traced, a, np.float32(0.5)), (a + 0.5, a > 0.5), strict=True):
        assert_same(got, wanted)
    assert_same(gpu.run(tc.compile("A * 2"), sample((0, 3))), sample((0, 3)))


@pytest.mark.parametrize("n", [3, 12, 40], ids=["registers", "a team", "the workspace"])
def test_factorizations_need_no_library(gpu, n):
    a = np.random.default_rng(n).standard_normal((3, n, n), np.float32)
    program = "w, V = eigh(A + A.mT); U, s, W = svd(A); (V * w[:, None]) @ V.mT, (U * s[:, None]) @ W, solve(A, A)"
    for got, wanted in zip(gpu.run(tc.compile(program), a), (a + a.swapaxes(1, 2), a, np.eye(n)), strict=True):
        assert np.abs(got - wanted).max() < 1e-3


@pytest.mark.parametrize("name", [*OF_ONE, *OF_TWO, "logaddexp"])
def test_formulas(gpu, name):
    """WGSL promises neither inf, NaN nor subnormal numbers, and its sine only near zero."""
    arguments = singles(np.float32) if name in OF_ONE else pairs(np.float32)
    exact = exactly(name, *arguments)
    sizes = abs(np.array([*arguments, exact]))
    is_promised = ((sizes == 0) | ((sizes > 1e-36) & (sizes < (1.5 if name == "tan" else 1e36)))).all(0)
    got = gpu.run(tc.compile(f"{name}(x)" if name in OF_ONE else f"{name}(x, y)"), *arguments)
    np.testing.assert_allclose(got[is_promised], exact[is_promised], 2e-5, 1e-6 if name == "logaddexp" else 0)


def test_shifts_neighbours_and_searches(gpu):
    x, n = np.meshgrid(*[np.int32([*range(-2, 35), -(2**31), 2**31 - 1])] * 2)
    assert_same(gpu.run(tc.compile("x << n, x >> n, x ^ n"), x, n), np.array([x << n, x >> n, x ^ n]))
    a = np.sort(sample(50) / 3 + 0.1)
    assert_same(gpu.run(tc.compile("nextafter(a, 0)"), a), np.nextafter(a, 0))
    assert_same(gpu.run(tc.compile("astype(searchsorted(a, -a), i32)"), a), np.int32(np.searchsorted(a, -a)))


def test_one_pipeline_serves_many_shapes(gpu):
    function = tc.compile("x * 3 + 1")
    before = gpu._pipeline.cache_info().misses
    for length in (1000, 2000, 5000):
        assert_same(gpu.run(function, sample(length)), sample(length) * 3 + 1)
    assert gpu._pipeline.cache_info().misses == before + 1


def test_a_launch_may_have_more_blocks_than_one_dimension_holds(gpu):
    function = tc.compile("S[i < 270001] = max[j](A[i % 5, j]) + astype(i, f32); S")
    a = sample((5, 256))
    launch = codegen.generate(function, a, target="wgsl").steps[-1].launch
    assert launch.workgroups[1] > 1
    assert_same(gpu.run(function, a), function(a))


def test_large_products_are_tiled(gpu):
    a, b = sample((515, 260)), sample((260, 1030), seed=1)
    function = tc.compile("tril(A) @ B")
    assert "var<workgroup> left" in function.source(a, b, target="wgsl")
    assert_same(gpu.run(function, a, b), np.tril(a) @ b)


def test_factors_and_solves_are_generated(gpu):
    a, b = sample((2, 50, 50)), sample((50, 3))
    function = tc.compile("solve_triangular(cholesky(A / 16 + 50 * eye(50, dtype=f32)), B)")
    np.testing.assert_allclose(gpu.run(function, a, b), function(a, b), atol=1e-6)


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "erf", "sqrt"])
def test_functions_are_accurate_near_zero_and_one(gpu, name):
    magnitudes = np.concatenate([np.geomspace(1e-20, 8, 500), np.linspace(0.3, 2, 500)], dtype=np.float32)
    x = magnitudes if name in ("log", "log1p", "sqrt") else np.concatenate([magnitudes, -magnitudes])
    function = tc.compile(f"{name}(x)")
    np.testing.assert_allclose(gpu.run(function, x), function(x.astype(np.float64)), rtol=2e-6)


def test_faults_name_their_cause(gpu):
    with pytest.raises(tc.Error, match="the input x needs the type f64"):
        gpu.run(tc.compile("x + 1"), np.ones(3))
    with pytest.raises(tc.Error, match="mask"):
        gpu.run(tc.compile("x + 1"), np.ma.array(sample(3)))
    with pytest.raises(tc.Error, match="not a str"):
        gpu.run("x + 1", sample(3))
    with pytest.raises(tc.Error, match="wgsl or wgsl-f16"):
        codegen.generate(tc.compile("x"), sample(3), target="cpu")


def test_an_index_out_of_range_raises(gpu):
    f, a = tc.compile("take(A, p)"), np.arange(3, dtype=np.float32)
    assert gpu.run(f, a, np.int32([-1, 1])).tolist() == [2, 1]
    with pytest.raises(tc.Error, match="from -3 to 2, but -4 is out of range"):
        gpu.run(f, a, np.int32([-4, 1]))


def test_a_scatter_is_sorted(gpu):
    rng = np.random.default_rng(0)
    sums, places = np.ones((9000, 3), np.float32), np.minimum(rng.zipf(1.3, 30_000), 8999).astype(np.int32)
    values = rng.integers(-3, 4, (len(places), 3)).astype(np.float32)
    got = gpu.run(tc.compile("scatter_add(A, p, V)"), sums, places, values)
    np.add.at(sums, places, values)
    np.testing.assert_array_equal(got, sums)


def test_a_loop_that_the_driver_cuts_short_is_an_error(gpu):
    if not gpu._cuts_loops:
        pytest.skip("this driver runs every loop to its end")
    n = 100_000
    function = tc.compile(f"solve(diag_embed(d) - eye({n}, k=1, dtype=f32) - eye({n}, k=-1, dtype=f32), d)")
    with pytest.raises(tc.Error, match="65,535 passes"):
        gpu.run(function, np.full(n, 4, np.float32))
