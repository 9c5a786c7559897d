"""Scatters and tensors as subscripts, where they meet the rest of the package."""

import numpy as np
import pytest
import tensorc


def added_at(a, key, values):
    sums = a.copy()
    np.add.at(sums, key, values)
    return sums


def test_a_matrix_is_assembled_from_its_elements():
    rng = np.random.default_rng(0)
    nodes, local, zeros = rng.integers(300, size=(500, 3)), rng.normal(size=(500, 3, 3)), np.zeros((300, 300))
    assemble = tensorc.compile("scatter_add(K, (e[:, :, None], e[:, None, :]), local)")
    wanted = added_at(zeros, (nodes[:, :, None], nodes[:, None, :]), local)
    np.testing.assert_allclose(assemble(zeros, nodes, local), wanted, rtol=1e-13, atol=1e-15)


def test_an_index_out_of_range_leaves_the_output_unwritten():
    out = np.full(5, 7.0)
    with pytest.raises(tensorc.Error, match="must be from -5 to 4, but 5 is out of range"):
        tensorc.scatter_add(np.zeros(5), np.arange(6), 1.0, out=out)
    assert (out == 7).all()


def test_the_result_may_replace_the_input():
    sums, places = np.ones(100), np.arange(1000) % 100
    tensorc.scatter_add(sums, places, 2.0, out=sums)
    assert (sums == 21).all()


def test_block_sparse_operands():
    rng = np.random.default_rng(0)
    dense = np.kron(np.eye(3), np.ones((40, 2))) * rng.normal(size=(120, 6))
    blocks = tensorc.BlockSparse.from_dense(dense, ([40] * 3, [2] * 3))
    places, other = rng.integers(120, size=120), rng.normal(size=(120, 6))
    program = tensorc.compile("scatter_add(A, p, B), scatter_add(B, p, 2 * A), scatter_add(A, (p[0], p % 6), p), A[p]")
    wanted = (
        added_at(dense, places, other),
        added_at(other, places, 2 * dense),
        added_at(dense, (places[0], places % 6), places),
        dense[places],
    )
    for got, expected in zip(program(blocks, places, other), wanted, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize("key", [[0, 1], np.array([0, 1])])
def test_indices_may_be_constants(key):
    x = np.arange(6.0).reshape(3, 2)
    np.testing.assert_array_equal(tensorc.jit(lambda x: x[key])(x), x[key])
