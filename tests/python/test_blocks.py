"""Block-sparse tensors, against the same programs on dense arrays."""

import itertools
import pickle
import string

import numpy as np
import pytest
import tensorc
from places import TORCH, on
from support import assert_same
from tensorc import BlockSparse

SECTIONS = [[4, 2, 3, 4, 5], [2, 3, 7]]
COORDINATES = [(0, 0), (0, 2), (1, 1), (2, 1), (2, 2), (3, 0), (4, 1), (4, 2)]
TILED = np.kron([[1, 0, 2], [0, 0, 0], [0, 3, 0]], np.arange(1.0, 7).reshape(2, 3))
TILED_SECTIONS, TILED_COORDINATES = [[2] * 3, [3] * 3], [(0, 0), (0, 2), (2, 1)]


def numbers(rng, shape, dtype):
    """Small whole numbers, so that all results are exact."""
    values = rng.integers(1, 4, shape) * rng.choice([-1, 1], shape)
    return (values + 1j * rng.integers(-2, 3, shape) if np.dtype(dtype).kind == "c" else values).astype(dtype)


def cut(rng, extent):
    return np.diff([0, *sorted(rng.integers(0, extent + 1, rng.integers(0, 5))), extent]).tolist()


def sparse(rng, sections, dtype="f4", layout=np.ascontiguousarray, share=0.5):
    grid = [at for at in itertools.product(*(range(len(each)) for each in sections)) if rng.random() < share]
    chosen = [grid[n] for n in rng.permutation(len(grid))] or [(0,) * len(sections)]
    shapes = [[each[n] for each, n in zip(sections, at, strict=True)] for at in chosen]
    blocks = [numbers(rng, shape, dtype) for shape in shapes]
    if layout is None:
        return BlockSparse.from_values(sections, chosen, np.concatenate([each.ravel() for each in blocks]))
    return BlockSparse(sections, dict(zip(chosen, map(layout, blocks), strict=True)))


def dense(x):
    if not isinstance(x, BlockSparse):
        return x
    whole = np.zeros(x.shape, x.dtype.value)
    for where, block in zip(places(x), x.blocks.values(), strict=True):
        whole[where] = block
    return whole


def places(x):
    starts = [np.cumsum([0, *each]) for each in x.sections]
    return [tuple(slice(s[n], s[n + 1]) for s, n in zip(starts, at, strict=True)) for at in x.blocks]


def example():
    return BlockSparse(SECTIONS, {(i, j): np.ones((SECTIONS[0][i], SECTIONS[1][j])) for i, j in COORDINATES})


def test_conversions():
    a = example()
    assert (a.sections, list(a.blocks), a.shape, a.dtype) == (SECTIONS, COORDINATES, (18, 12), tensorc.f64)
    np.testing.assert_array_equal(a.to_dense(), dense(a))
    for copy in (BlockSparse.from_dense(dense(a), SECTIONS), pickle.loads(pickle.dumps(a)), tensorc.to_blocks(a)):
        assert (copy.sections, list(copy.blocks)) == (SECTIONS, COORDINATES)
        np.testing.assert_array_equal(dense(copy), dense(a))
    a.blocks[1, 1][...] = 7
    assert a.to_dense()[4, 2] == 7
    assert not BlockSparse(SECTIONS, {}).to_dense().any()
    assert list(tensorc.to_blocks(np.ones((2, 3))).blocks) == [(0, 0)]


def test_a_call_sees_what_the_blocks_hold_then():
    for dtype in (np.dtype("f4"), np.dtype("f4").newbyteorder()):
        block = np.ones(2, dtype)
        a = BlockSparse([[2, 1]], {0: block})
        block[1] = 5
        assert a.to_dense().tolist() == [1, 5, 0]
    with pytest.raises(TypeError):
        a.blocks[1,] = np.ones(1, "f4")


def test_conversions_stay_in_their_place(place):
    a = BlockSparse.from_dense(place.put(TILED), TILED_SECTIONS)
    assert list(a.blocks) == TILED_COORDINATES
    assert_same(place.get(a.blocks[2, 1]), TILED[4:, 3:6])
    assert_same(place.get(a.to_dense()), TILED)
    assert_same(place.get(tensorc.compile("to_blocks(A @ A.mT)")(a).to_dense()), TILED @ TILED.T)


def check_bsr(matrix, get):
    a = BlockSparse.from_bsr(matrix)
    assert (a.sections, list(a.blocks)) == (TILED_SECTIONS, TILED_COORDINATES)
    assert_same(get(a.to_dense()), TILED)
    assert_same(get(tensorc.compile("A @ A.mT")(a)), TILED @ TILED.T)


def test_scipy_s_bsr():
    check_bsr(pytest.importorskip("scipy.sparse").bsr_array(TILED, blocksize=(2, 3)), lambda array: array)


@on(*TORCH)
def test_pytorch_s_bsr(place):
    check_bsr(place.put(TILED).to_sparse_bsr((2, 3)), place.get)


@on(*TORCH)
def test_from_dense_applies_lazy_conjugates_and_negations(place):
    z = TILED * (1 + 2j)
    for tensor, array in [(place.put(z).conj(), z.conj()), (place.put(z).conj().imag, -z.imag)]:
        a = BlockSparse.from_dense(tensor, TILED_SECTIONS)
        assert list(a.blocks) == TILED_COORDINATES
        assert_same(place.get(a.to_dense()), array)


@on(*TORCH)
def test_blocks_follow_a_storage_that_moves(place):
    values = place.put(np.ones(2))
    tensors = BlockSparse([[2, 1]], {0: values}), BlockSparse.from_values([[2, 1]], [[0]], values)
    values.untyped_storage().resize_(0)
    for a in tensors:
        with pytest.raises(tensorc.Error, match="its storage has none"):
            a.to_dense()
    values.untyped_storage().resize_(1 << 20)
    for n, a in enumerate(tensors):
        values.fill_(n)
        assert place.get(a.to_dense()).tolist() == [n, n, 0]


PROGRAMS = [
    "A @ B",
    "D @ A.mT",
    "gemm(A, D, B, alpha=2, beta=3, conj_a=True, trans_b=True)",
    "2 * A - B.mT + tril(A, 1)",
    "tril(A) @ B + diag_embed(diagonal(A @ B))",
    "sum(A, 0) * max(real(B), 1) + trace(A) + diagonal(D @ A)",
    "A * (D @ D.mT)",
    "A * (D @ D) - B * (D @ D).mT",
    'einsum("ij,jk,kl->li", A, D, B)',
    "concat((A[2:, 1:], B[:3, :-1]), 0)",
    "cumsum(A, 1) + flip(B, 0) + reshape(A @ B, (-1,))[3] + 1",
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_matrices_agree_with_dense(program):
    rng = np.random.default_rng(PROGRAMS.index(program))
    f, in_blocks = tensorc.compile(program), tensorc.compile(f"to_blocks({program})")
    for dtype, layout in [("f4", None), ("c16", np.asfortranarray)]:
        given = {name: sparse(rng, [cut(rng, 21), cut(rng, 21)], dtype, layout) for name in "AB"}
        given["D"] = numbers(rng, (21, 21), dtype)
        inputs = {name: x for name, x in given.items() if name in program}
        wanted = f(**{name: dense(x) for name, x in inputs.items()})
        np.testing.assert_array_equal(f(**inputs), wanted)
        np.testing.assert_array_equal(dense(in_blocks(**inputs)), wanted)
        out = sparse(rng, [cut(rng, n) for n in wanted.shape], wanted.dtype, layout)
        assert f(**inputs, out=out) is out
        for where, block in zip(places(out), out.blocks.values(), strict=True):
            np.testing.assert_array_equal(block, wanted[where])


@pytest.mark.parametrize("rank", range(1, 9))
def test_contractions_of_each_rank(rank):
    rng = np.random.default_rng(rank)
    extents = dict(zip(string.ascii_lowercase, rng.integers(2, 5 if rank > 4 else 12, 16).tolist(), strict=False))
    left = rng.permutation(list(extents)[:rank])
    right = rng.permutation(list(extents)[rank // 2 : rank // 2 + rank])
    result = rng.permutation(sorted(set(left) ^ set(right)))
    labels = f"{''.join(left)},{''.join(right)}->{''.join(result)}"
    dtype = ["f2", "f4", "f8", "c8"][rank % 4]
    a, b = (sparse(rng, [cut(rng, extents[n])[:2] for n in side], dtype) for side in (left, right))
    a, b = (
        BlockSparse([[*s, extents[n] - sum(s)] for s, n in zip(x.sections, side, strict=True)], x.blocks)
        for x, side in ((a, left), (b, right))
    )
    got = tensorc.compile(f'to_blocks(einsum("{labels}", A, B))')(a, b)
    np.testing.assert_array_equal(dense(got), np.einsum(labels, dense(a), dense(b), optimize=True))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("program", ["(A - mean(A, 0)) @ x", "(A + outer(x, x)) @ x", "x @ (A + diag_embed(x))"])
def test_sums_inside_products(program, dtype):
    rng = np.random.default_rng(5)
    a, x = sparse(rng, [[20] * 60] * 2, dtype, None, 0.02), rng.standard_normal(1200).astype(dtype)
    f = tensorc.compile(f"lambda A, x: {program}")
    wanted = f(dense(a).astype("f8"), x.astype("f8"))
    np.testing.assert_allclose(f(a, x), wanted, atol=100 * np.finfo(dtype).eps * abs(wanted).max())


def test_results_that_share_a_dense_product_keep_their_own_sections():
    rng = np.random.default_rng(2)
    a, b, x = sparse(rng, [[4, 5], [2, 7]]), sparse(rng, [[1, 6, 2], [3, 6]]), numbers(rng, (9, 3), "f4")
    results = tensorc.compile("T = X @ X.mT; to_blocks(A * T), to_blocks(B * T)")(X=x, A=a, B=b)
    for got, given in zip(results, (a, b), strict=True):
        assert (got.sections, list(got.blocks)) == (given.sections, sorted(given.blocks))
        np.testing.assert_array_equal(dense(got), dense(given) * (x @ x.T))


def test_an_output_may_be_an_input():
    rng = np.random.default_rng(0)
    a = sparse(rng, [[3, 4], [3, 4]], share=1)
    wanted = dense(a) @ dense(a).T + dense(a)
    tensorc.compile("A @ A.mT + A")(a, out=a)
    np.testing.assert_array_equal(dense(a), wanted)


def test_absent_blocks_meet_nan_only_under_strict():
    a, x = BlockSparse([[1, 1], [1, 1]], {(0, 0): np.ones((1, 1))}), np.array([[1, 1], [np.nan, 1]])
    np.testing.assert_array_equal(tensorc.compile("A @ X")(a, x), [[1, 1], [0, 0]])
    np.testing.assert_array_equal(tensorc.compile("A @ X", strict=True)(a, x), dense(a) @ x)


@pytest.mark.parametrize(
    "program",
    [
        "sum(X * tril(M), 1) + sum(A)",
        "(X * tril(M)) @ M + A",
        "A * (X * sqrt(tril(M)))[:1] + X * diag_embed(M[0])",
        "A * tril(M)",
        "sum(A * tril(M), 0)",
        "A / A",
        "A / A.mT",
        "A / tril(M)",
        "A / 0",
        "A * inf",
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_arithmetic_beside_blocks_keeps_nan(program, dtype):
    m = np.ones((4, 4), dtype)
    x = m.copy()
    x[1, 3] = np.nan
    a = BlockSparse([[2, 2]] * 2, {(0, 0): m[:2, :2], (0, 1): x[:2, 2:]})
    inputs = {name: value for name, value in {"A": a, "X": x, "M": m}.items() if name in program}
    names = {"sum": np.sum, "tril": np.tril, "sqrt": np.sqrt, "diag_embed": np.diag, "inf": np.inf}
    with np.errstate(all="ignore"):
        wanted = eval(program, names, inputs | {"A": dense(a)})
    assert (np.isnan(tensorc.compile(program)(**inputs)) == np.isnan(wanted)).all()


@pytest.mark.parametrize(
    "program", ["tril(A) * X", "A * tril(X)", "A / X", "A / sum(A, 1)[:, None]", "where(A != 0, A / A, 0)", "A * 2 / 3"]
)
def test_absent_blocks_stay_absent_in_arithmetic(program):
    inputs = {"A": BlockSparse([[2, 2]] * 2, {(1, 0): np.ones((2, 2))}), "X": np.ones((4, 4))}
    result = tensorc.compile(f"to_blocks({program})")(**{name: inputs[name] for name in inputs if name in program})
    assert list(result.blocks) == [(1, 0)]


def test_an_absent_block_is_zero_in_a_given_output_too():
    a, x = BlockSparse([[2, 2]] * 2, {(0, 0): np.ones((2, 2))}), np.ones((4, 2))
    out = BlockSparse.from_dense(np.full((4, 4), 9.0), a.sections)
    for program in ("A / (X @ X.mT)", "A * log(X @ X.mT)"):
        f = tensorc.compile(program)
        np.testing.assert_array_equal(dense(f(a, x, out=out)), f(dense(a), x))


def test_new_patterns_soon_compile_nothing():
    rng = np.random.default_rng(1)
    f = tensorc.compile("C = A @ B; to_blocks(tril(C) + A), mean(A, 1), trace(A @ B)")
    counts = []
    for extent in rng.integers(7, 300, 60):
        f(*(sparse(rng, [cut(rng, extent), cut(rng, extent)], layout=None, share=rng.uniform(0.1, 0.7)) for _ in "AB"))
        counts.append(tensorc.cache_info().compilations)
    assert counts[-1] - counts[29] <= 6


@pytest.mark.parametrize("hidden", ["where(M, S, -inf)", "where(~M, -inf, S)", "tril(where(M, S, -inf), fill=-inf)"])
@pytest.mark.parametrize("sections", [[128] * 5, [100, 7, 300, 61, 132]])
def test_attention_under_a_mask_of_blocks(hidden, sections, place):
    rng = np.random.default_rng(3)
    blocks = {
        (i, j): rng.random((sections[i], sections[j])) < share for i, j, share in [(2, 0, 1), (4, 1, 0.5), (0, 3, 0)]
    }
    blocks |= {(n, n): np.tri(extent, dtype=bool) for n, extent in enumerate(sections)}
    q, k, v = rng.standard_normal((3, 2, sum(sections), 32), np.float32)
    f = tensorc.compile(f"S = Q @ K.mT / 4; O = softmax({hidden}, -1) @ V; L = sum(O * O); O, grad(L, Q), grad(L, V)")
    wanted = f(q, k, dense(BlockSparse([sections] * 2, blocks)), v)
    mask = BlockSparse([sections] * 2, {at: place.put(block) for at, block in blocks.items()})
    for got, expected in zip(f(place.put(q), place.put(k), mask, place.put(v)), wanted, strict=True):
        np.testing.assert_allclose(place.get(got), expected, rtol=2e-3, atol=2e-4)


def test_a_mask_of_numbers_with_a_pattern_for_each_head():
    rng = np.random.default_rng(4)
    mask = sparse(rng, [[1, 1], [90, 38], [200, 312, 40]], "f4", np.asfortranarray)
    scores, v = rng.standard_normal((2, 128, 552), np.float32), rng.standard_normal((552, 16), np.float32)
    f = tensorc.compile("softmax(where(M == 0, -1e9, S), -1) @ V")
    np.testing.assert_allclose(f(mask, scores, v), f(dense(mask), scores, v), rtol=1e-4, atol=1e-5)


def test_complex_blocks_may_be_half_an_element_apart():
    def blocks_in(memory):
        return BlockSparse([[2, 2]], {(0,): memory[:4].view("c8"), (1,): memory[5:].view("c8")})

    given, written = np.arange(9, dtype="f4"), np.zeros(9, "f4")
    tensorc.compile("2 * A")(blocks_in(given), out=blocks_in(written))
    assert written.tolist() == [0, 2, 4, 6, 0, 10, 12, 14, 16]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: BlockSparse(SECTIONS, [((1, 1), np.ones((2, 3)))] * 2), r"block \(1, 1\) is given twice"),
        (lambda: BlockSparse(SECTIONS, {(1, 3): np.ones((2, 3))}), r"block \(1, 3\) is out of range: axis 1 has 3"),
        (lambda: BlockSparse(SECTIONS, {(-1, 0): np.ones((5, 2))}), r"block \(-1, 0\) is out of range"),
        (lambda: BlockSparse(SECTIONS, {(1,): np.ones(2)}), r"block \(1,\) has 1 coordinates"),
        (lambda: BlockSparse(SECTIONS, {(1, 1): np.ones((3, 2))}), r"block \(1, 1\) has shape \(3, 2\).* \(2, 3\)"),
        (lambda: BlockSparse(SECTIONS, {(1, 1): [1]}), r"block \(1, 1\): expected an array"),
        (lambda: BlockSparse([[1, 1]], {0: np.ones(1), 1: np.ones(1, "f4")}), r"block \(1,\) is f32, but block \(0,\)"),
        (lambda: BlockSparse.from_values(SECTIONS, COORDINATES, np.ones(40)), r"run out in block \(1, 1\)"),
        (lambda: BlockSparse.from_dense(np.ones((18, 13)), SECTIONS), "sections of axis 1 add up to 12"),
        (lambda: BlockSparse([[2, -1]], {}), "section 1 of axis 0 has the negative extent"),
        (lambda: BlockSparse([[1]] * 9, {}), "at most 8 axes"),
        (lambda: np.asarray(example()), "to_dense"),
        (lambda: tensorc.matmul(example(), np.ones((13, 2))), "12 and 13"),
        (
            lambda: tensorc.abs(np.ones(2), out=BlockSparse([[1, 1]], dict.fromkeys([0, 1], np.ones(1)))),
            r"block \(0,\) overlaps block \(1,\)",
        ),
    ],
)
def test_faults_are_named(make, message):
    with pytest.raises(tensorc.Error, match=message):
        make()


@on("torch-cpu")
def test_autograd_is_never_misled(place):
    torch = place.module
    given, saved = (tensorc.BlockSparse([[2]], {(0,): torch.ones(2)}) for _ in range(2))
    weight = torch.ones(2, requires_grad=True)
    for _ in range(2):
        loss = (weight * saved.blocks[0,]).sum()
        tensorc.compile("2 * x")(given, out=saved)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    with torch.no_grad():
        trained = tensorc.BlockSparse([[2]], {(0,): weight})
    assert trained.to_dense().requires_grad
    with pytest.raises(tensorc.Error, match="requires gradients"):
        tensorc.compile("2 * x")(given, out=trained)
