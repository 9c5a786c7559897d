"""The ops that are formulas of others keep their digits, and NumPy's special values, over the whole range of a type."""

import numpy as np
import pytest
import tensorc
from formulas import OF_ONE, OF_TWO, assert_within, exactly, landmarks, pairs, singles, spread, ulps
from support import INTEGER, assert_same

FLOATS = [np.float16, np.float32, np.float64]
ANALYTIC = ["tan", "sinh", "cosh", "asin", "acos", "atan", "asinh", "acosh", "atanh", "log2", "log10"]
INVERSES = ANALYTIC[3:9]


@pytest.fixture(params=["cpu", "opencl"])
def run(request):
    def run(program, *arguments):
        return tensorc.compile(program, device=request.param)(*arguments)

    # OpenCL's own functions may be off by 4 to 6 ulp.
    run.slack = 0 if request.param == "cpu" else 6
    return run


def assert_same_signs(got, wanted):
    assert_same(got, wanted)
    assert_same(np.signbit(got) | np.isnan(got), np.signbit(wanted) | np.isnan(wanted))


def from_parts(x, y):
    return np.stack([x, y], -1).view(np.result_type(x, np.complex64))[..., 0]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", OF_ONE | OF_TWO)
def test_real_numbers(name, dtype, run):
    arguments = singles(dtype) if name in OF_ONE else pairs(dtype)
    got = run(f"{name}(x)" if name in OF_ONE else f"{name}(x, y)", *arguments)
    most = (OF_ONE | OF_TWO)[name]
    assert_within(ulps(got, exactly(name, *arguments)), most and most + run.slack, *arguments)


@pytest.mark.parametrize("dtype", FLOATS)
def test_logaddexp(dtype, run):
    """Its terms may cancel, so the error is that of the greater one."""
    x, y = pairs(dtype)
    tolerance = 2 * np.finfo(dtype).eps
    np.testing.assert_allclose(run("logaddexp(x, y)", x, y), exactly("logaddexp", x, y), tolerance, tolerance)


@pytest.mark.parametrize("dtype", FLOATS)
def test_neighbours_and_classes(dtype, run):
    x, y = pairs(dtype)
    got = run("nextafter(x, y), isinf(x), isfinite(x), signbit(x)", x, y)
    with np.errstate(all="ignore"):
        # NumPy's f16 alone gives x for zeros of opposite signs.
        assert_same_signs(got[0], np.where(x == y, y, np.nextafter(x, y)))
    assert_same(got[1:], np.array([np.isinf(x), np.isfinite(x), np.signbit(x)]))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_16_bit_number_has_its_neighbours(dtype):
    torch = pytest.importorskip("torch")
    x = torch.arange(-(2**15), 2**15).short().view(getattr(torch, dtype))
    for goal in (-np.inf, np.inf):
        y = torch.full_like(x, goal)
        torch.testing.assert_close(tensorc.nextafter(x, y), torch.nextafter(x, y), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_whole_results_are_exact(dtype, run):
    limits = np.finfo(dtype)
    n = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    assert_same(run("log2(x)", np.ldexp(dtype(1), n)), n.astype(dtype))
    n = np.arange(int(np.log10(limits.tiny)), int(np.log10(limits.max)) + 1)
    assert_same(run("log10(x)", np.array([f"1e{each}" for each in n], dtype)), n.astype(dtype))
    n = np.arange(-(top := 2 ** (limits.nmant // 3)), top).astype(dtype)
    assert_same(run("cbrt(x)", n * n * n), n)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", INVERSES)
def test_each_part_of_an_inverse_function(name, dtype, run):
    """Where one part is NaN, C leaves some signs open. A part below the normal numbers has few digits."""
    z = from_parts(*pairs(dtype))
    z = z[~np.isnan(z)]
    got, exact, limits = run(f"{name}(z)", z), exactly(name, z), np.finfo(dtype)
    is_subnormal = (np.minimum(abs(z.real), abs(z.imag)) < limits.tiny / limits.eps) & (z.real != 0) & (z.imag != 0)
    for part in (np.real, np.imag):
        is_tiny = np.isclose(part(got), part(exact), 0, limits.tiny)
        is_tiny &= np.signbit(part(got)) == np.signbit(part(exact))
        assert_within(np.where(is_tiny | is_subnormal, 0, ulps(part(got), part(exact))), 8 + 2 * run.slack, z)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", [name for name in ANALYTIC if name not in INVERSES] + ["round"])
def test_other_complex_functions(name, dtype):
    parts = np.array([0, 1e-20, 1e-3, 0.5, 1.5, 2.5, 7, 60], dtype)
    z = from_parts(*np.meshgrid(*[np.concat([parts, -parts])] * 2))
    z = z[z != 0]
    got, exact = getattr(tensorc, name)(z), exactly(name, z)
    np.testing.assert_allclose(got, exact, 8 * np.finfo(dtype).eps)
    for part in (np.real, np.imag):
        assert_same(np.signbit(part(got)), np.signbit(part(exact)))


def test_an_infinite_part_leaves_the_other_alone():
    z = from_parts(*np.meshgrid(np.array([np.inf, -np.inf]), np.array([0.0, 2.5])))
    for name, argument in [("sinh", z), ("cosh", z), ("log2", z), ("round", z), ("tan", from_parts(z.imag, z.real))]:
        got, exact = getattr(tensorc, name)(argument), exactly(name, argument)
        np.testing.assert_allclose([got.real, got.imag], [exact.real, exact.imag], 1e-15)


SLOPES = {
    "tan": lambda x: 1 / np.cos(x) ** 2,
    "sinh": np.cosh,
    "cosh": np.sinh,
    "asin": lambda x: 1 / np.sqrt((1 - x) * (1 + x)),
    "acos": lambda x: -1 / np.sqrt((1 - x) * (1 + x)),
    "atan": lambda x: 1 / (1 + x * x),
    "asinh": lambda x: 1 / np.sqrt(1 + x * x),
    "acosh": lambda x: 1 / (np.sqrt(x - 1) * np.sqrt(x + 1)),
    "atanh": lambda x: 1 / ((1 - x) * (1 + x)),
    "log2": lambda x: 1 / (x * np.log(np.longdouble(2))),
    "log10": lambda x: 1 / (x * np.log(np.longdouble(10))),
    "cbrt": lambda x: 1 / (3 * np.cbrt(x) ** 2),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", SLOPES)
def test_slopes(name, dtype):
    """Wherever the function is defined, also at zero, at the ends of its domain, and far out."""
    (x,) = singles(dtype)
    limits = np.finfo(dtype)
    x = x[~np.isnan(exactly(name, x)) & np.isfinite(x) & ((abs(x) >= limits.tiny) | (x == 0))]
    with np.errstate(all="ignore"):
        exact = SLOPES[name](x.astype(np.longdouble)).astype(dtype)
    got = tensorc.compile(f"grad(sum({name}(x)), x)")(x)
    got, exact = (np.clip(each, -limits.max / 2, limits.max / 2) for each in (got, exact))  # A step may overflow.
    np.testing.assert_allclose(got, exact, 16 * limits.eps, 16 * limits.tiny)


def test_slopes_at_kinks():
    x, y = np.array([0, 0, 3, -np.inf, 1e300]), np.array([0, -2, 3, 1, 1e300])

    def slope(name):
        return tensorc.compile(f"grad(sum({name}(x, y)), x)")(x, y)

    np.testing.assert_allclose(slope("logaddexp"), [0.5, 1 / (1 + np.exp(-2)), 0.5, 0, 0.5])
    np.testing.assert_allclose(slope("hypot")[[0, 1, 2, 4]], [0, 0, 0.5**0.5, 0.5**0.5])
    np.testing.assert_allclose(slope("atan2"), [0, -0.5, 1 / 6, 0, 0.5e-300])


@pytest.mark.parametrize("decimals", [1, 3, -1, -2])
def test_rounding_to_decimals(decimals):
    x = spread(np.float64)
    x = x[abs(x) < 1e300]
    assert_same_signs(tensorc.round(x, decimals), np.round(x, decimals))


def test_rounding_does_not_overflow():
    x = landmarks(np.float32)
    assert_same_signs(tensorc.round(x, 400), x)
    assert_same_signs(tensorc.round(x, -400), np.where(np.isfinite(x), np.copysign(np.float32(0), x), x))
    assert_same(tensorc.round(np.float32([3e38, -3e38]), 2), np.float32([3e38, -3e38]))


def extremes(dtype):
    limits = np.iinfo(dtype)
    values = [*range(-66, 67), limits.min, limits.min + 5, limits.max, limits.max - 12, limits.max // 3]
    return np.array([each for each in values if limits.min <= each <= limits.max], dtype)


@pytest.mark.parametrize("dtype", INTEGER)
def test_integers_round_with_all_their_digits(dtype):
    x = extremes(dtype)
    for decimals in (2, -1, -2, -18, -30):
        wrapped = np.array([round(int(each), decimals) % 2**64 for each in x], np.uint64).astype(dtype)
        assert_same(tensorc.round(x, decimals), wrapped)


@pytest.mark.parametrize("dtype", INTEGER)
def test_shifts_past_the_width(dtype, run):
    x, n = np.meshgrid(extremes(dtype), extremes(dtype))
    wanted = [x << n, x >> n, x ^ n, x << 3, x >> 7, x << 64, x >> 64]
    assert_same(run("x << n, x >> n, x ^ n, x << 3, x >> 7, x << 64, x >> 64", x, n), np.array(wanted))


def test_shifts_and_exclusive_or_make_subscripts(run):
    x, p, i = np.arange(16.0) ** 2, extremes("uint8")[-8:], np.arange(8)
    program = "a[i < 8] = x[i >> 1] + x[i << 1] + x[i ^ 9] + x[p[i] >> 4] + x[1 << (p[i] & 3)]"
    assert_same(run(program, x, p), x[i >> 1] + x[i << 1] + x[i ^ 9] + x[p >> 4] + x[1 << (p & 3)])
    with pytest.raises(tensorc.Error, match=r"bounds|reach"):
        run("a[i < 8] = x[i ^ 16]", x)


def test_counts_at_the_ends_of_64_bits():
    x = np.arange(6)
    for n in (5, 6):
        for shift in (-(2**63), 1 - 2**63, 2**63 - 1):
            assert_same(tensorc.roll(x[:n], shift), np.roll(x[:n], shift % n))
    assert_same(tensorc.arange(2**63 - 7, 2**63 - 1), x + (2**63 - 7))
    for start in (-(2**63), 2**63):
        with pytest.raises(tensorc.Error, match=f"arange: {start} is not below"):
            tensorc.arange(start, start + 2)


def test_limits_beyond_a_type_clip_nothing():
    x = extremes("uint8")
    assert_same(tensorc.clip(x, -1, 300), x)
    assert_same(tensorc.clip(x, -1, 9), np.minimum(x, 9))
    with pytest.raises(tensorc.Error, match="300 does not fit in u8"):
        tensorc.clip(x, 300, 400)


def test_searching_among_special_values(run):
    a = np.array([-np.inf, -1, -0.0, 0, 2, 2, np.inf, np.nan, np.nan])
    values = landmarks(np.float64)
    for n in range(len(a) + 1):
        wanted = [np.searchsorted(a[:n], values, side) for side in ("left", "right")]
        assert_same(run('searchsorted(a, v), searchsorted(a, v, "right")', a[:n], values), np.array(wanted))


def test_lines_through_infinite_heights():
    x = np.array([np.nan, -np.inf, np.inf, *np.arange(-1, 8, 0.5)])
    xp, fp = np.array([0.0, 1, 2, 3, 4, 4, 5, 6]), np.array([1, np.inf, np.inf, -np.inf, 2, 3, np.nan, 4])
    assert_same(tensorc.interp(x, xp, fp), np.interp(x, xp, fp))
