"""The Matrix Market's files and SciPy's archives are read as SciPy reads them."""

from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from cli import assert_refused, assert_same, call, output, sample, through

BANNER = "%%MatrixMarket matrix coordinate real general\n"


def with_holes(dtype, shape):
    return sample(dtype, shape) * sample("bool", shape, seed=1)


@pytest.mark.parametrize("dtype", ["bool", "i16", "f32", "c128"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
def test_every_format_of_scipy(layout, dtype):
    for dense in (with_holes(dtype, (4, 9)), with_holes(dtype, (8, 3)) * False):
        matrix = scipy.sparse.coo_matrix(dense)
        scipy.sparse.save_npz("a.npz", matrix.tobsr((2, 3)) if layout == "bsr" else matrix.asformat(layout))
        assert_same(through("a.npz"), dense)


@pytest.mark.parametrize(
    ("arrays", "wanted"),
    [
        ({"format": "coo", "shape": [2, 2], "data": [1, 2, 4], "row": [1, 0, 1], "col": [0, 1, 0]}, [[0, 2], [5, 0]]),
        ({"format": "coo", "shape": [1], "data": [True] * 256, "coords": [[0] * 256]}, [True]),
        ({"format": "coo", "shape": [1, 2, 2], "data": [7], "coords": [[0], [1], [0]]}, [[[0, 0], [7, 0]]]),
        ({"format": "csr", "shape": [3], "data": [7], "indices": [1], "indptr": [0, 1]}, [0, 7, 0]),
        ({"format": "dia", "shape": [2, 2], "data": [[1, 2, 3], [4, 5, 6]], "offsets": [1, 9]}, [[0, 2], [0, 0]]),
    ],
)
def test_repeats_padding_and_other_ranks(arrays, wanted):
    np.savez("a.npz", **arrays)
    assert_same(through("a.npz"), np.array(wanted))
    assert_same(through("a.npz:data"), np.array(arrays["data"]))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"indices": [0, 2]}, "index 2 is outside"),
        ({"indices": [0, -1]}, "index -1 is outside"),
        ({"indices": [0.0, 1.0]}, "must hold integers"),
        ({"indptr": [0, 3, 2]}, "'indptr' must"),
        ({"indptr": [0, 2]}, "'indptr' must"),
        ({"data": [1.0]}, "1 values, but 2 indices"),
        ({"format": b"lil"}, "'lil'"),
        ({"format": b"bsr"}, "a block for each"),
        ({"shape": [2, -2]}, "-2"),
        ({"shape": [10**13, 2]}, "i64[10000000000000] takes"),
        ({"format": b"coo", "coords": [[0, 1]] * 3, "shape": [10**5] * 3}, "f64[100000,100000,100000] takes"),
    ],
)
def test_faulty_archives(change, cause):
    arrays = {"format": b"csr", "shape": [2, 2], "data": [1.0, 2], "indices": [0, 1], "indptr": [0, 1, 2]}
    np.savez("a.npz", **{**arrays, **change})
    assert_refused(call("run", "sum(A)", "A=a.npz"), "a.npz", cause)


def test_a_sparse_archive_is_one_input():
    scipy.sparse.save_npz("a.npz", scipy.sparse.eye(2))
    assert_refused(call("run", "A", "a.npz"), "A=a.npz")
    assert_refused(call("run", "A", "A=blocks:a.npz"), "without 'blocks:'")


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.coo_matrix])
@pytest.mark.parametrize("dtype", ["i64", "f64", "c128"])
def test_every_kind_of_market_file(store, dtype):
    square = with_holes(dtype, (5, 5))
    kinds = {"general": square[:3], "symmetric": square + square.T}
    kinds |= {"hermitian": square + square.conj().T} if dtype == "c128" else {"skew-symmetric": square - square.T}
    for symmetry, dense in kinds.items():
        scipy.io.mmwrite("a.mtx", store(dense), comment="a\nb", symmetry=symmetry)
        assert_same(through("a.mtx"), dense)


def test_market_files_as_others_write_them():
    text = "\ufeff%%MatrixMarket MATRIX Coordinate Pattern Symmetric\r\n%\r\n\r\n 2\t2  2\r\n1 1\r\n\r\n% c\r\n 2 1 "
    Path("a.mm").write_bytes(text.encode())
    assert_same(through("f32:a.mm"), np.array([[1, 1], [1, 0]], np.float32))
    Path("a.mtx").write_text("%%MatrixMarket vector coordinate real general\n3 2\n2 +1.5D+1\n2 1\n")
    assert_same(through("a.mtx"), np.array([0.0, 16, 0]))


def test_a_long_market_file(monkeypatch):
    monkeypatch.setenv("TENSORC_NUM_THREADS", "5")
    dense = with_holes("f64", (300, 200))
    scipy.io.mmwrite("a.mtx", scipy.sparse.coo_matrix(dense))
    assert_same(through("a.mtx"), dense)


@pytest.mark.parametrize(
    ("content", "causes"),
    [
        ("2 2 1\n1 1 1\n", ["%%MatrixMarket"]),
        (BANNER.replace("real", "text") + "1 1 0\n", ["'text'"]),
        (BANNER, ["ends before"]),
        (BANNER + "2 2\n", ["line 2", "missing"]),
        (BANNER + "2 2 2\n1 1 1\n", ["promise 2 entries", "has 1"]),
        (BANNER + f"2 2 {2**60}\n1 1 1\n", ["has 1"]),
        (BANNER + "2 2 1\n0 1 1\n", ["line 3", "'0'", "from 1 to 2"]),
        (BANNER + "2 2 1\n1 1\n", ["line 3", "missing"]),
        (BANNER + "2 2 1\n1 1 1 0\n", ["line 3", "more than"]),
        (BANNER + "2 2 1\n1 1 1,500\n", ["line 3", "comma"]),
        (BANNER.replace("general", "symmetric") + "2 3 0\n", ["square"]),
        (BANNER + "10000000000000 2 0\n", ["a number for each row", "GiB"]),
        (BANNER + f"{2**62} {2**62} 0\n", [str(2**62)]),
    ],
)
def test_faulty_market_files(content, causes):
    Path("a.mtx").write_text(content)
    assert_refused(call("run", "sum(A)", "A=a.mtx"), "a.mtx", *causes)


@pytest.mark.parametrize("name", ["a.mtx", "a.npz"])
def test_a_huge_matrix_stays_sparse(name):
    side, random = 10**6, np.random.default_rng(0)
    places = random.integers(side, size=(2, 3000))[:, random.integers(3000, size=5000)]
    matrix = scipy.sparse.coo_array((random.integers(-9, 9, 5000).astype(float), places), (side, side))
    (scipy.io.mmwrite if name == "a.mtx" else scipy.sparse.save_npz)(name, matrix)
    x = random.integers(9, size=side).astype(float)
    np.save("x.npy", x)
    output("run", "A.T @ A @ x + s * sum(abs(A), 1)", f"A={name}", "x=x.npy", "s=2", "-o", "y.npy")
    assert_same(np.load("y.npy"), matrix.T @ (matrix @ x) + 2 * abs(matrix.tocsr()).sum(1))
    assert "each row's entries" in output("explain", "A @ x", f"A=f32:{name}", "x=f32[1000000]")
    assert_refused(call("run", "A @ x", f"A={name}", "x=[1,2]"), "f64[1000000,1000000]")


def test_exported_code_takes_a_dense_matrix():
    scipy.io.mmwrite("a.mtx", scipy.sparse.eye(3))
    output("export", "sum(A)", "A=a.mtx", "--name", "total", "-o", "code")
    assert "indptr" not in next(Path("code").glob("*.h")).read_text()
