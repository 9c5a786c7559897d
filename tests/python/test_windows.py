"""Derivatives of reads that rearrange a tensor or slide over it, as those of convolutions and pools do."""

import numpy as np
import pytest
import tensorc


@pytest.mark.parametrize("seed", range(24))
def test_the_gradient_of_a_convolution_is_its_transpose(seed):
    random = np.random.default_rng(seed)
    stride, spacing, width, count, start = (
        int(random.integers(*each)) for each in [(1, 5), (1, 3), (1, 7), (1, 9), (-3, 3)]
    )
    channels, filters, length = int(random.choice([1, 3, 12])), int(random.choice([2, 9])), int(random.integers(1, 30))
    place = f"{stride} * i + {spacing} * k + {start}"
    place = f"{length} - ({place})" if seed % 3 == 0 else place
    term = f"where(({place} >= 0) & ({place} < {length}), w[o, c, k] * x[c, {place}], 0)"
    f = tensorc.compile(f"y[o, i < {count}] = sum[c, k]({term}); g = vjp(y, x, u); y, g, vjp(g, u, x)")
    w, x, u = (random.normal(size=each) for each in [(filters, channels, width), (channels, length), (filters, count)])
    y, g, again = f(w=w, x=x, u=u)
    expected = np.zeros_like(x)
    for i, k in np.ndindex(count, width):
        if 0 <= (at := eval(place, {"i": i, "k": k})) < length:
            expected[:, at] += u[:, i] @ w[:, :, k]
    np.testing.assert_allclose(g, expected, atol=1e-12)
    np.testing.assert_allclose(again, y, atol=1e-12)


def test_the_gradient_of_a_pool_goes_to_each_window_s_maximum():
    x = np.random.default_rng(0).normal(size=(10, 11))
    x[-1] = np.nan
    expected = np.zeros_like(x)
    for i, j in np.ndindex(4, 3):
        p, q = divmod(x[2 * i : 2 * i + 3, 3 * j : 3 * j + 5].argmax(), 5)
        expected[2 * i + p, 3 * j + q] += 2 * x[2 * i + p, 3 * j + q]
    f = tensorc.compile("s = x * abs(x); y[i < 4, j < 3] = max[p < 3, q < 5](s[2 * i + p, 3 * j + q]); grad(sum(y), x)")
    np.testing.assert_allclose(f(x), abs(expected))


def test_a_stride_saves_as_much_in_the_gradient():
    f = tensorc.compile("y[o, i < 99] = sum[c, k](w[o, c, k] * x[c, 2 * i + k]); vjp(y, x, u)")
    definitions = f.source(w=np.ones((64, 32, 5)), x=np.ones((32, 201)), u=np.ones((64, 99)), stage="ir")
    product, overlap = (line for line in definitions.splitlines() if "sum[" in line)
    assert "where" not in product
    assert "< 3]" in overlap.split("sum")[1]


@pytest.mark.parametrize(
    ("read", "place"),
    [
        ("B[h, i < 9, j < 6] = T[h, minimum(maximum(i - j, -2), 2) + 2]", lambda d, p: d.clip(-2, 2) + 2),
        (
            "B[h, i < 9, j < 6] = where(j <= i, T[h, minimum(i - j, 3)], 0)",
            lambda d, p: np.where(d < 0, 5, d.clip(0, 3)),
        ),
        ("n[i < 9] = i; B = T[:, minimum(abs(n[:, None] - n[:6]), 4)]", lambda d, p: abs(d).clip(0, 4)),
        ("d[i < 9, j < 6] = p[j - i + 8]; B = T[:, d]", lambda d, p: p[8 - d]),
    ],
)
def test_a_table_of_relative_positions_gets_the_sums_of_diagonals(read, place):
    random = np.random.default_rng(0)
    inputs = {"T": np.ones((2, 5)), "G": random.normal(size=(2, 9, 6)), "p": random.integers(5, size=14)}
    expected = np.zeros((2, 6))
    np.add.at(expected, (slice(None), place(np.arange(9)[:, None] - np.arange(6), inputs["p"])), inputs["G"])
    f = tensorc.compile(f"unused = p; {read}; vjp(B, T, G)")
    np.testing.assert_allclose(f(**inputs), expected[:, :5])
    (scatter,) = (line for line in f.source(**inputs, stage="ir").splitlines() if "a scatter" in line)
    assert "sum[k < 14]" in scatter


@pytest.mark.parametrize("shapes", [((3, 64, 21), (63, 8, 8)), ((35, 21, 6), (21, 5, 42)), ((1, 21, 6, 5), (18, 35))])
def test_the_derivatives_of_a_reshape_only_move_elements(shapes):
    x, c = (np.arange(np.prod(shape), dtype=float).reshape(shape) for shape in shapes)
    f = tensorc.compile(f"g = vjp(reshape(x, {c.shape}), x, c); h = vjp(g, c, x); g, h, vjp(h, x, c)")
    assert all((each.ravel() == x.ravel()).all() for each in f(x, c))
    assert "sum" not in f.source(x, c, stage="ir")
