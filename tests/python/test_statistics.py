"""Places, spreads and running products, on the data that their parallel forms find hard."""

import numpy as np
import pytest
import tensorc

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SHAPES = [(7, 5), (3, 1001), (1001, 70), (2, 300_001)]


def noise(shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf, 0])
def test_the_first_place_wins(shape, special):
    sprinkled = np.round(noise(shape))
    sprinkled.flat[sprinkled.size // 3 :: sprinkled.size // 7] = special
    for a in (sprinkled, np.full_like(sprinkled, special)):
        for axis in (None, 0, 1):
            np.testing.assert_array_equal(tensorc.argmax(a, axis), a.argmax(axis))
            np.testing.assert_array_equal(tensorc.argmin(a, axis), a.argmin(axis))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("mean", "scale"), [(0, 1), (1e6, 1), (1e30, 0), (0.1, 0), (0, 1e15), (1e-14, 1e-17)])
def test_variance_keeps_its_digits(shape, mean, scale):
    a = mean + scale * noise(shape)
    for axis in (None, 0, 1):
        np.testing.assert_allclose(tensorc.var(a, axis), a.astype(float).var(axis), rtol=2e-6, atol=1e-37)


def test_variance_after_an_outlier_and_over_many_elements():
    a = noise(1 << 25)
    a[0] = 1e4
    np.testing.assert_allclose(tensorc.var(a), a.var(dtype=float), rtol=2e-6)


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("length", [1, 2, 5, 200])
def test_variance_of_what_is_not_finite(special, length):
    a = np.where(np.eye(length, dtype=bool), np.float32(special), noise((length, length)))
    assert np.isnan(tensorc.var(a, 0)).all()
    assert np.isnan(tensorc.std(a, 1)).all()


@pytest.mark.parametrize("length", [50, 5000])
def test_zero_survives_factors_that_overflow(length):
    a = np.arange(length, dtype=np.float32) * 1e10
    assert not tensorc.cumprod(a).any()
    assert not tensorc.recurrence(a + 1, np.zeros_like(a)).any()
    a[length // 2] = np.inf
    np.testing.assert_array_equal(tensorc.cumprod(a), np.cumprod(a))


def test_block_sparse_operands():
    a = np.kron(np.eye(3, dtype=np.float32), noise((4, 4)))
    blocks = tensorc.BlockSparse.from_dense(a, [[4, 4, 4]] * 2)
    got = tensorc.compile("argmax(A, 1), var(A * 2, 0), cumprod(A, 1), any(A @ A > 0, 1)")(blocks)
    for found, wanted in zip(got, (a.argmax(1), (a * 2).var(0), a.cumprod(1), (a @ a > 0).any(1)), strict=True):
        np.testing.assert_allclose(
            found.to_dense() if isinstance(found, tensorc.BlockSparse) else found, wanted, rtol=1e-5
        )


def test_logsumexp_at_the_extremes():
    rows = [[1e30, 1e30], [-1e30, -1e30], [-np.inf, -np.inf], [np.inf, 1], [np.inf, -np.inf], [np.nan, np.inf]]
    a = np.array(rows, np.float32)
    np.testing.assert_array_equal(tensorc.logsumexp(a, 1), np.logaddexp.reduce(a, 1))
    np.testing.assert_array_equal(tensorc.log_softmax(np.float32([0, -1000, -np.inf])), [0, -1000, -np.inf])
