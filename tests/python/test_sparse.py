"""Sparse matrices of SciPy and PyTorch as arguments."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tensorc
from support import ROOT
from tensorc import Error

sparse = pytest.importorskip("scipy.sparse")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

RANDOM = np.random.default_rng(0)
PRODUCT = tensorc.compile("A @ x")


def untidy(rows, columns, dtype=np.float64, index=np.int32, longest=9):
    """With empty rows, and columns that repeat and are in no order."""
    starts = np.append(0, np.cumsum(RANDOM.integers(longest, size=rows)))
    values = RANDOM.integers(-4, 5, (2, starts[-1]))
    values = values[0] + 1j * values[1] if np.dtype(dtype).kind == "c" else values[0]
    matrix = sparse.csr_array(
        (values.astype(dtype), RANDOM.integers(columns, size=starts[-1]), starts), (rows, columns)
    )
    matrix.indices, matrix.indptr = matrix.indices.astype(index), matrix.indptr.astype(index)
    return matrix


def tidied(matrix):
    matrix = matrix.copy()
    matrix.sum_duplicates()
    return matrix


@pytest.fixture(params=["cpu", "cuda"])
def to_torch(request):
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")

    def convert(given):
        if sparse.issparse(given):
            return torch.sparse_csr_tensor(*map(convert, (given.indptr, given.indices, given.data)), given.shape)
        return torch.tensor(given, device=request.param)

    return convert


@pytest.mark.parametrize("dtype", [np.bool_, np.int16, np.float32, np.float64, np.complex64, np.complex128])
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_products_have_scipys_values_and_types(dtype, index):
    a = untidy(50, 30, dtype, index)
    x, y = RANDOM.integers(-3, 4, (30, 5)).astype(dtype), RANDOM.integers(-3, 4, 50).astype(dtype)
    results = tensorc.jit(lambda a, x, y: (a @ x, a @ x[:, 0], y @ a))(a, x, y)
    for got, wanted in zip(results, (a @ x, a @ x[:, 0], y @ a), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"])
@pytest.mark.parametrize("family", ["array", "matrix"])
def test_every_format_of_scipy(layout, family):
    a, x = tidied(untidy(12, 8)), np.arange(8.0)
    given = getattr(sparse, f"{layout}_{family}")(a)
    for result in (PRODUCT(given, x), PRODUCT(x=x, A=given), tensorc.matmul(given, x)):
        np.testing.assert_array_equal(result, a @ x, strict=True)


@pytest.mark.parametrize("shape", [(0, 0), (0, 4), (4, 0), (4, 3)])
def test_empty_matrices(shape):
    np.testing.assert_array_equal(PRODUCT(sparse.csr_array(shape), np.ones(shape[1])), np.zeros(shape[0]))


@pytest.mark.parametrize(
    "text",
    [
        *("A", "A @ A", "exp(A)", "A * x", "sum(A * A, 0)", "norm(A)", "norm(A, 1)", "max(A, 1)", "min(A, 0)"),
        *("max(A - 0, 0)", "any(A > 1, 1)", "var(A, 1)", "diagonal(A)", "A[7]", "sum(A * A.T)", "(A - A.T) @ x"),
        *("tanh(A) @ x", "(A * outer(x, x)) @ x", "A.T @ A @ x", "solve(A + 99 * eye(40), x)"),
    ],
)
def test_any_formula_gives_what_the_dense_matrix_does(text):
    function = tensorc.compile(f"lambda A, x: {text}")
    a, x = untidy(40, 40), RANDOM.normal(size=40)
    for given in (tidied(a), a):
        np.testing.assert_allclose(function(given, x), function(a.toarray(), x), rtol=1e-12, atol=1e-12)


def test_an_extremum_counts_a_zero_only_where_an_entry_is_missing():
    for dtype in (np.float32, np.int8, np.uint8):
        a = np.array([[-3, -2, -5], [-3, 0, -1], [4, 2, 6], [0, 0, 0], [-128, 0, 127]]).astype(dtype)
        got = tensorc.compile("max(A, 1), min(A, 1), max(A[:1]), min(A, 0)")(sparse.csr_array(a))
        for each, wanted in zip(got, (a.max(1), a.min(1), a[:1].max(), a.min(0)), strict=True):
            np.testing.assert_array_equal(each, wanted, strict=True)
    with_nan = sparse.csr_array([[np.nan, -1], [1, 2.0]])
    np.testing.assert_array_equal(tensorc.compile("max(A, 1), min(A, 1)")(with_nan), [[np.nan, 2], [np.nan, 1]])


def test_a_million_rows_are_never_dense():
    a = untidy(10**6, 10**6, longest=4)
    x = RANDOM.integers(-3, 4, (10**6, 2)).astype(float)
    results = tensorc.compile("A.T @ A @ X, (A * (X @ X.T)) @ X, sum(abs(A), 0), diagonal(A), max(A, 1)")(a, x)
    rows = np.repeat(np.arange(10**6), np.diff(a.indptr))
    sampled = sparse.csr_array((a.data * (x[rows] * x[a.indices]).sum(1), a.indices, a.indptr), a.shape)
    tidy = tidied(a)
    wanted = a.T @ (a @ x), sampled @ x, abs(tidy).sum(0), a.diagonal(), tidy.max(1).toarray()
    for got, each in zip(results, wanted, strict=True):
        np.testing.assert_array_equal(got, each)


def test_subscripts_search_for_their_entries():
    a = untidy(10**6, 10**6, longest=3)
    rows = np.repeat(np.arange(10**6), np.diff(a.indptr))[:50]
    columns = np.append(a.indices[:40], np.arange(10))
    np.testing.assert_array_equal(tensorc.jit(lambda a, i, j: (2 * a)[i, j])(a, rows, columns), 2 * a[rows, columns])


def test_a_missing_entry_skips_nan_in_a_sum_but_not_in_a_dense_result():
    a, x = sparse.csr_array([[1.0, 0], [0, 0]]), np.array([2, np.inf])
    np.testing.assert_array_equal(PRODUCT(a, x), [2, 0])
    np.testing.assert_array_equal(PRODUCT(a[:1], x), [2])
    np.testing.assert_array_equal(PRODUCT(a[:, :1].T, x), [2])
    np.testing.assert_array_equal(PRODUCT(a[:, 1:].T, x), [0])
    np.testing.assert_array_equal(tensorc.compile("(A / sum(A, 1, keepdims=True)) @ x")(a, x), [2, 0])
    np.testing.assert_array_equal(tensorc.compile("A * x")(a, x), [[2, np.nan], [0, np.nan]])
    np.testing.assert_array_equal(tensorc.compile("A @ x", strict=True)(a, x), [np.nan, np.nan])


def test_long_sums_and_cancelling_sums_are_accurate():
    count = 1 << 21
    row = sparse.csr_array((np.full(count, 0.1, np.float32), np.arange(count), [0, count]))
    ones = np.ones(count, np.float32)
    for given in (row, row.tocsc()):
        np.testing.assert_allclose(PRODUCT(given, ones), count * float(np.float32(0.1)), rtol=3e-7)
    a = tidied(untidy(30, 30, np.float32))
    b, x = a * np.float32(1 + 2**-20), RANDOM.random(30, np.float32)
    np.testing.assert_allclose(
        tensorc.compile("(A - B) @ x")(a, b, x), (a - b).astype(float) @ x, rtol=1e-5, atol=1e-13
    )


def test_new_patterns_and_sizes_share_plans():
    traces = []

    @tensorc.jit
    def normal(a, x):
        traces.append(None)
        return a.T @ (a @ x)

    for n in range(60):
        a, x = untidy(300 + n, 200 + 2 * n), np.arange(200.0 + 2 * n)
        np.testing.assert_array_equal(normal(a, x), a.T @ (a @ x))
    assert len(traces) < 25


def test_arguments_are_read_in_place_and_may_be_nested():
    function = tensorc.jit(lambda system, scale: system["b"] - scale * system["a"] @ system["b"])
    a, b = untidy(9, 9), np.arange(9.0)
    for _ in range(3):
        a.data *= 2
        np.testing.assert_array_equal(function({"a": a, "b": b}, 2), b - 2 * a @ b)
    np.testing.assert_array_equal(function({"a": a.toarray(), "b": b}, 2), b - 2 * a @ b)
    out = np.empty(9)
    assert PRODUCT(a, b, out=out) is out
    np.testing.assert_array_equal(out, a @ b)


def test_transformations():
    a, x = untidy(20, 10), np.arange(10.0)
    gradient = tensorc.grad(lambda x, a: ((a @ x) ** 2).sum())(x, a)
    np.testing.assert_array_equal(gradient, 2 * a.T @ (a @ x))

    def product(values, indices, indptr, x):
        return tensorc.csr(values, indices, indptr, 10) @ x

    parts = a.indices, a.indptr, x
    np.testing.assert_array_equal(tensorc.grad(lambda *given: product(*given).sum())(a.data, *parts), x[a.indices])
    batch = tensorc.vmap(product, in_axes=(0, None, None, None))(np.stack([a.data, -a.data]), *parts)
    np.testing.assert_array_equal(batch, [a @ x, -a @ x])
    patterns = np.stack([a.indptr, np.append(np.zeros(20, np.int32), np.int32(a.nnz))])
    batch = tensorc.vmap(product, in_axes=(None, None, 0, None))(a.data, a.indices, patterns, x)
    np.testing.assert_array_equal(batch, [a @ x, np.append(np.zeros(19), (a @ x).sum())])


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize(
    ("part", "place", "value", "message"),
    [
        ("indices", 2, 3, "indices must be from 0 to 2, but 3 is"),
        ("indices", 0, -1, "indices must be from 0 to 2, but -1 is"),
        ("indptr", 0, 1, "indptr must start at 0"),
        ("indptr", 1, 2**31 - 1, "never fall"),
        ("indptr", 2, -7, "never fall"),
        ("indptr", 3, 10, "end at the number of entries"),
    ],
)
def test_bad_indices_raise_before_anything_is_written(index, part, place, value, message):
    a, out = sparse.csr_array(np.ones((3, 3))), np.zeros(3)
    setattr(a, part, getattr(a, part).astype(index))
    getattr(a, part)[place] = value
    with pytest.raises(Error, match=message):
        PRODUCT(a, np.ones(3), out=out)
    assert not out.any()


def test_other_faults_are_named():
    short, listed = sparse.csr_array(np.eye(3)), sparse.coo_array(np.eye(3))
    short.indptr = short.indptr[:-1]
    listed.row[0] = 5
    for given, message in [
        (short, "has 3 elements, not 4"),
        (listed, "a place inside it"),
        (sparse.coo_array(np.ones(3)), "must be a matrix"),
    ]:
        with pytest.raises(Error, match=message):
            PRODUCT(given, np.ones(3))
    with pytest.raises(Error, match="indices must be a vector of i32 or i64"):
        tensorc.csr(np.ones(2), np.ones(2), np.arange(3), 2)


def test_bits_do_not_depend_on_the_threads():
    script = """
import hashlib, numpy as np, scipy.sparse, tensorc
random = np.random.default_rng(0)
a = scipy.sparse.random_array((9000, 900), density=0.05, format="csr", rng=random)
results = tensorc.compile("A.T @ A @ X, A.T @ A @ X[:, 0]")(a, random.random((900, 24)))
print(hashlib.sha1(b"".join(each.tobytes() for each in results)).hexdigest())
"""
    variables = (os.environ | {"TENSORC_NUM_THREADS": threads} for threads in ("1", "3"))
    assert len({subprocess.check_output([sys.executable, "-c", script], env=each) for each in variables}) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_pytorchs_matrices(to_torch, dtype, index):
    a = tidied(sparse.vstack([untidy(3000, 4000, dtype), untidy(6, 4000, dtype, longest=5000)], format="csr"))
    a.indices, a.indptr = a.indices.astype(index), a.indptr.astype(index)
    x = RANDOM.integers(-2, 3, (4000, 12)).astype(dtype)
    function = tensorc.compile("A @ X, A @ X[:, 0], sum(A, 0), sum(A * A, 1)")
    given = to_torch(a)
    for matrix in (given, given, given.to_sparse_csc(), given.to_sparse_coo()):
        results = function(matrix, to_torch(x))
        for got, wanted in zip(results, (a @ x, a @ x[:, 0], a.sum(0), (a * a).sum(1)), strict=True):
            np.testing.assert_array_equal(got.cpu(), wanted)


def test_pytorchs_gradients_stay_sparse(to_torch):
    a, x = tidied(untidy(300_000, 200_000, longest=4)), np.arange(200_000.0) % 5
    matrix, vector = to_torch(a).requires_grad_(), to_torch(x).requires_grad_()
    tensorc.compile("sum((A @ x) ** 2) / 2")(matrix, vector).backward()
    np.testing.assert_array_equal(vector.grad.cpu(), a.T @ (a @ x))
    np.testing.assert_array_equal(matrix.grad.values().cpu(), np.repeat(a @ x, np.diff(a.indptr)) * x[a.indices])


def test_a_body_may_name_a_matrix_of_pytorchs(to_torch):
    matrix = to_torch(sparse.csr_array(np.eye(3) * 2))
    assert tensorc.jit(lambda x: matrix @ x)(to_torch(np.ones(3))).tolist() == [2, 2, 2]


def test_pytorchs_listed_indices_are_checked_before_they_are_converted(to_torch):
    matrix = to_torch(np.eye(3)).to_sparse()
    matrix._indices()[0, 1] = 1 << 40
    with pytest.raises(Error, match="a place inside it"):
        PRODUCT(matrix, to_torch(np.ones(3)))


def test_pytorchs_indices_are_checked_again_after_a_change(to_torch):
    matrix, x = to_torch(sparse.csr_array(np.eye(3))), to_torch(np.ones(3))
    assert PRODUCT(matrix, x).tolist() == [1, 1, 1]
    matrix.col_indices()[1] = 9
    with pytest.raises(Error, match="but 9 is out of range"):
        PRODUCT(matrix, x)


def test_the_benchmark_agrees_with_its_peers():
    pytest.importorskip("torch")
    command = [sys.executable, ROOT / "tools/bench/compressed.py", "*/powerlaw", "--entries", "2000", "--run", "1e-4"]
    rows = subprocess.check_output(command, text=True).splitlines()[2:]
    assert len(rows) == 11
    assert [row for row in rows if "differs" in row] == []
