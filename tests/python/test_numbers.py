"""Python's integers are inputs, and still compute as literals of the same values do."""

import itertools
import string

import numpy as np
import pytest
import tensorc

PROGRAMS = [
    "A + n * m",
    "minimum(A, n) - m",
    "where(A > 1, n, m + A)",
    "A * (n - m) ** 2",
    "A * 10 ** (n % 30 - 15) + m * 0",
    "A // (-n + m)",
    "A ** (n % 7 - 2) + (m > n)",
    "A * (n // m)",
    "concat((A, reshape(astype(n * m, f64), 1)))",
]
VALUES = [0, 1, -1, 3, 127, 128, 300, -129, 2**31, 2**32, -(2**63), 2**63 - 1, 2**64 - 1]


def outcome(function, **inputs):
    try:
        result = function(**inputs)
    except tensorc.Error:
        return "refused"
    return result.dtype, result.tobytes()


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float64])
@pytest.mark.parametrize("program", PROGRAMS)
def test_integers_give_what_literals_do(program, dtype):
    a, f = np.array([1, 2, 100], dtype), tensorc.compile(program)
    seen = set()
    for n, m in itertools.islice(itertools.product(VALUES, VALUES), 0, None, 2):
        wanted = outcome(tensorc.compile(f"n = {n}; m = {m}; {program}"), A=a)
        assert outcome(f, A=a, n=n, m=m) == wanted, (n, m)
        seen.add(wanted)
    assert len(seen) > 2


def test_an_integer_that_does_not_fit_is_named():
    with pytest.raises(tensorc.Error, match="300 does not fit in u8"):
        tensorc.compile("minimum(A, n)")(np.array([1, 200], np.uint8), 300)


def test_integers_that_fit_compile_nothing_new():
    a, f = np.ones(3, np.int32), tensorc.compile("A * (n * n - 1) + 2 ** n")
    f(a, 1)
    before = tensorc.cache_info()
    assert [f(a, n)[0] for n in range(30)] == [n * n - 1 + 2**n for n in range(30)]
    assert tensorc.cache_info() == before


def test_an_einsum_that_is_split_keeps_range_in_f16():
    """With its ellipsis it has more labels than one sum can."""
    letters = string.ascii_letters
    terms = ["...a", *(first + second for first, second in itertools.pairwise(letters))]
    scales = [2.0**10, 2.0**-10, 2.0**-10] + [1] * 48
    operands = [np.full((1,) * 14, 2**10, np.float16), *(np.full((1, 1), scale, np.float16) for scale in scales)]
    result = tensorc.einsum(",".join(terms) + "->...", *operands)
    assert (result.dtype, result.item()) == (np.float16, 1)
