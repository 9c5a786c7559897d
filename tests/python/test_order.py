"""Sorting, at sizes and with values that the tests of every op do not reach."""

import numpy as np
import pytest
import tensorc


def awkward(shape, dtype):
    """With ties, and all of a type's special values."""
    random = np.random.default_rng(0)
    if np.dtype(dtype).kind != "f":
        limits = np.iinfo(dtype)
        values, special = random.integers(limits.min, limits.max, shape, dtype), [limits.min, limits.max, 0]
    else:
        limits = np.finfo(dtype)
        values = random.standard_normal(shape).astype(dtype)
        special = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, limits.max, limits.smallest_subnormal, 1]
    return np.where(random.random(shape) < 0.2, random.choice(np.array(special, dtype), shape), values)


def descending_places(a):
    return a.shape[-1] - 1 - np.argsort(a[..., ::-1], kind="stable")[..., ::-1]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int16", "int64", "uint64"])
@pytest.mark.parametrize("shape", [(50, 7), (37, 100), (3, 200), (2, 20_000)])
def test_sorts_are_stable_with_nan_as_the_greatest(shape, dtype):
    a = awkward(shape, dtype)
    values, falling = tensorc.compile("sort(A), argsort(A, descending=True)")(a)
    np.testing.assert_array_equal(values, np.sort(a), strict=True)
    np.testing.assert_array_equal(falling, descending_places(a), strict=True)


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "float64", "int8", "int32", "uint32", "uint64"])
@pytest.mark.parametrize("shape", [(50, 3), (50, 7), (3, 5, 33), (70, 256), (3, 200), (2, 20_000)])
def test_a_sort_keeps_the_signs_of_zeros_and_nans_in_their_order(shape, dtype):
    a = awkward(shape, "int8") > 0 if dtype == "bool" else awkward(shape, dtype)
    rising, falling, columns = tensorc.compile("sort(A), sort(A, descending=True), sort(A.T, 0).T")(a)
    places = np.argsort(a, kind="stable")
    for got, order in ((rising, places), (falling, descending_places(a)), (columns, places)):
        wanted = np.take_along_axis(a, order, -1)
        np.testing.assert_array_equal(got, wanted, strict=True)
        np.testing.assert_array_equal(np.signbit(got), np.signbit(wanted))


def test_a_long_sort_on_a_cpu_needs_no_places():
    a = awkward((3, 1000), "float32")
    for function in (tensorc.compile("sort(A, 1, descending=True)"), tensorc.vmap(lambda row: np.sort(row))):
        assert "its elements in order" in function.source(a, stage="plan")


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize(("length", "k"), [(100, 0), (9, 9), (1001, 1), (50_257, 5), (30_001, 200)])
def test_topk_is_the_start_of_a_sort(length, k, dtype):
    a = awkward((3, length), dtype)
    a[1] = a[1, 0]
    a[2] = np.sort(a[2])
    for largest, places in ((True, descending_places(a)), (False, np.argsort(a, kind="stable"))):
        values, got = tensorc.topk(a.T, k, 0, largest)
        np.testing.assert_array_equal(got.T, places[:, :k], strict=True)
        np.testing.assert_array_equal(values.T, np.take_along_axis(a, places[:, :k], 1), strict=True)


@pytest.mark.parametrize(
    "part", [np.s_[:5], np.s_[-5:], np.s_[:-4:-1], np.s_[2:7:2], np.s_[1], np.s_[-1], np.s_[::500]]
)
@pytest.mark.parametrize("dtype", ["f8", "f4", "i1"])
def test_parts_of_a_sort(part, dtype):
    x = np.random.default_rng(0).integers(-100, 100, (3, 4001)).astype(dtype)
    x[0, ::7], x[1] = np.nan if dtype[0] == "f" else 127, 1

    def ends(x):
        return np.argsort(x, kind="stable")[:, part], np.sort(x.T, 0)[part]

    for got, wanted in zip(tensorc.jit(ends)(x), ends(x), strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("dtype", ["i8", "u8"])
@pytest.mark.parametrize("shape", [(65,), (3, 2, 128), (20, 1000), (300000,)])
def test_keys_that_differ_only_in_their_lowest_bits(shape, dtype):
    random = np.random.default_rng(0)
    x = (random.integers(0, 4, shape, np.uint64) << 62 | random.integers(0, 1 << 7, shape, np.uint64)).view(dtype)
    x[..., :2] = np.iinfo(dtype).max, np.iinfo(dtype).min
    np.testing.assert_array_equal(tensorc.argsort(x), np.argsort(x, kind="stable"))


def test_a_batch_of_sorts_and_its_gradient():
    a = np.random.default_rng(0).standard_normal((3, 20_000))
    slopes = tensorc.vmap(tensorc.grad(lambda row: tensorc.sum(tensorc.sort(row)[:100])))(a)
    np.testing.assert_array_equal(slopes, a <= np.sort(a)[:, 99:100])


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("topk(A, 4)", "k must be from 0 to 3"),
        ("sort(A * 1j)", "complex numbers have no order"),
        ("argsort(A, 2)", "axis"),
        ("topk(A, 1) + 1", "must be a tensor"),
        ("topk(A, 1)[2]", "a tuple of 2 takes a literal from -2 to 1"),
        ("a, b, c = topk(A, 1)", "3 names need 3 values"),
    ],
)
def test_errors(program, message):
    with pytest.raises(tensorc.Error, match=message):
        tensorc.compile(program)(np.ones((2, 3)))
