"""Each identity of linear algebra is used where it should be, and is as accurate as the form that was written.

The reference is computed in NumPy's longdouble, and the written form is the same program under `strict`.
"""

import re

import numpy as np
import pytest
import tensorc as tc

N = 120
CONDITIONS = [1e1, 1e6, 1e12]
WIDE = np.longdouble
pytestmark = pytest.mark.skipif(np.finfo(WIDE).eps > 1e-18, reason="this machine's longdouble is no wider than double")


def eliminated(a, b):
    """The solution and the logarithm of the determinant's magnitude."""
    n = len(a)
    system = np.column_stack([a, b]).astype(WIDE)
    logarithm = WIDE(0)
    for k in range(n):
        best = k + np.abs(system[k:, k]).argmax()
        system[[k, best]] = system[[best, k]]
        logarithm += np.log(np.abs(system[k, k]))
        system[k] /= system[k, k]
        system[k + 1 :] -= np.outer(system[k + 1 :, k], system[k])
    for k in reversed(range(n)):
        system[:k] -= np.outer(system[:k, k], system[k])
    return system[:, n:], logarithm


def turn(rng, n):
    return np.linalg.qr(rng.standard_normal((n, n)))[0]


def general(rng, n, condition, columns=None):
    k = columns or n
    return (turn(rng, n)[:, :k] * np.geomspace(1, 1 / condition, k)) @ turn(rng, k)


def hermitian(rng, n, condition, signs=1):
    q = turn(rng, n)
    return (q * (signs * np.geomspace(1, 1 / condition, n))) @ q.T


def graded(rng, condition):
    return rng.permutation(np.geomspace(1, 1 / condition, N))


def low_rank(diagonal):
    return lambda rng, c: {"W": general(rng, N, c**0.5, 6), "d": diagonal(rng, c)}


def with_some(count, value):
    return lambda rng, _: np.where(np.arange(N) % (N // count) == 3, value, rng.uniform(1, 2, N))


def tridiagonal(rng, condition):
    """Only pivoting gets past its first element."""
    a = (
        np.diag(rng.standard_normal(N - 1), -1)
        + np.diag(rng.standard_normal(N - 1), 1)
        + np.diag(graded(rng, condition))
    )
    a[0, 0] = 0
    return {"A": a}


def laplacian(rng, condition):
    a = (2 * np.cos(np.pi / (N + 1)) + 4 / condition) * np.eye(N) - np.eye(N, k=-1)
    scales = rng.uniform(1, 2, N)
    return {"A": scales[:, None] * a * scales}


WOODBURY = "W @ W.T + diag_embed(d)"
# For each: the matrix, what `explain` says of it, and its inputs at a condition number.
MATRICES = {
    "general": ("A", "LU factors", lambda rng, c: {"A": general(rng, N, c)}),
    "promised": ("posdef(A)", "since it is positive definite", lambda rng, c: {"A": hermitian(rng, N, c)}),
    "symmetric": ("symmetric(A)", "since it is symmetric", lambda rng, c: {"A": hermitian(rng, N, c)}),
    "indefinite": (
        "symmetric(A)",
        "since it is symmetric",
        lambda rng, c: {"A": hermitian(rng, N, c, rng.choice([-1, 1], N))},
    ),
    "gram": ("X.T @ X", "since it is symmetric", lambda rng, c: {"X": general(rng, 2 * N, c**0.5, N)}),
    "diagonal": ("diag_embed(d)", "it is diagonal", lambda rng, c: {"d": graded(rng, c)}),
    "triangular": ("triu(A)", "it is triangular", lambda rng, c: {"A": np.linalg.qr(general(rng, N, c))[1]}),
    "factored": (
        "tril(A) @ tril(A).T",
        "inverted one by one",
        lambda rng, c: {"A": np.linalg.cholesky(hermitian(rng, N, c))},
    ),
    "band": ("tril(triu(A, -1), 1)", "it is a band", tridiagonal),
    "promised band": ("posdef(triu(A, -1))", "it is a band", laplacian),
    "kronecker": (
        "kron(A, E)",
        "Kronecker product",
        lambda rng, c: {"A": general(rng, 10, c**0.5), "E": general(rng, N // 10, c**0.5)},
    ),
    "equal blocks": (
        "where(same, A, 0)",
        "solved as a batch",
        lambda rng, c: {"A": np.kron(np.ones((3, 3)), general(rng, N // 3, c))},
    ),
    "block triangle": (
        f"block([[A, E], [zeros(({N // 2}, {N // 2})), A.T]])",
        "Two blocks",
        lambda rng, c: {"A": general(rng, N // 2, c**0.5), "E": general(rng, N // 2, 10)},
    ),
    "low rank": (WOODBURY, "Woodbury", low_rank(lambda rng, c: rng.uniform(1, 2, N) / c)),
    "low rank, graded": (WOODBURY, "Woodbury", low_rank(graded)),
    "low rank, a few tiny": (WOODBURY, "Woodbury", lambda rng, c: low_rank(with_some(2, 1 / c))(rng, 1)),
    "low rank, a zero": (WOODBURY, "Woodbury", lambda rng, _: low_rank(with_some(1, 0))(rng, 1)),
    "low rank, indefinite": (
        WOODBURY,
        "Woodbury",
        low_rank(lambda rng, c: rng.choice([-1, 1], N) * rng.uniform(1, 2, N) / c),
    ),
    "low rank, unsymmetric": (
        "diag_embed(d) + W @ V",
        "Woodbury",
        lambda rng, c: {"V": general(rng, N, 10, 6).T, **low_rank(graded)(rng, c)},
    ),
}
SAME_BLOCK = f"same[i < {N}, j < {N}] = i // {N // 3} == j // {N // 3}; "
IN_NUMPY = {
    **vars(np),
    **dict.fromkeys(["posdef", "symmetric"], lambda a: np.tril(a) + np.tril(a, -1).T),
    "diag_embed": np.diag,
    "same": np.arange(N)[:, None] // (N // 3) == np.arange(N) // (N // 3),
}


def program_for(matrix, results):
    return f"{SAME_BLOCK if 'same' in matrix else ''}M = {matrix}; {results}"


def call(program, inputs, **options):
    used = {name: value for name, value in inputs.items() if re.search(rf"\b{name}\b", program)}
    return tc.compile(program, **options)(**used)


def error_of(got, wanted):
    return float(np.linalg.norm(np.ravel(got - wanted).astype(float)) / np.linalg.norm(np.ravel(wanted).astype(float)))


def assert_as_accurate(errors_of, condition):
    """`errors_of(rng, condition)` gives our errors and those of the written form, whose greatest are compared.

    Rounding differs between processors, and in a few trials the written form may be lucky. Further trials then show
    what its error really is.
    """
    greatest = 0
    for seed in range(200):
        ours, written = greatest = np.maximum(greatest, errors_of(np.random.default_rng(seed), condition))
        if seed >= 3 and np.all(ours <= 4 * written + 1e-15):
            return
    pytest.fail(f"at a condition of {condition}, the errors are {ours} against {written}")


def in_wide_numbers(matrix, inputs):
    return eval(matrix, IN_NUMPY | {key: value.astype(WIDE) for key, value in inputs.items()})


@pytest.mark.parametrize("name", MATRICES)
def test_an_identity_is_as_accurate_as_the_written_form(name):
    matrix, reason, make = MATRICES[name]
    uses = ["solve(M, B)", "B.T @ inv(M)", "inv(M)", "diagonal(inv(M))", "slogdet(M)[1]"]
    ours, written = ([tc.compile(program_for(matrix, use), strict=strict) for use in uses] for strict in (False, True))

    def errors_of(rng, condition):
        inputs = make(rng, condition)
        whole = in_wide_numbers(matrix, inputs)
        # The second half has small solutions, in which a wrong order of steps would cancel.
        b = np.column_stack([rng.standard_normal((N, 2)), (whole @ rng.standard_normal((N, 2))).astype(float)])
        found, logarithm = eliminated(whole, np.column_stack([b, np.eye(N)]))
        inverse = found[:, 4:]
        wanted = [found[:, :4], eliminated(whole.T, b)[0].T, inverse, np.diagonal(inverse), logarithm]
        errors = []
        for functions in (ours, written):
            got = [f(**inputs, **({"B": b} if "B" in use else {})) for f, use in zip(functions, uses, strict=True)]
            errors.append([error_of(got[0][:, 2:], wanted[0][:, 2:]), *map(error_of, got, wanted)])
        return errors

    for condition in CONDITIONS:
        assert_as_accurate(errors_of, condition)
    inputs = make(np.random.default_rng(0), 10) | {"B": np.ones((N, 4))}
    assert reason in ours[0].explain(**inputs)
    assert reason in ("LU factors", "since it is positive definite") or reason not in written[0].explain(**inputs)


@pytest.mark.parametrize("name", [name for name in MATRICES if name.startswith("low rank")])
def test_a_low_rank_update_is_solved_for_its_own_factor(name):
    matrix, _, make = MATRICES[name]
    functions = [tc.compile(program_for(matrix, "solve(M, W)"), strict=strict) for strict in (False, True)]

    def errors_of(rng, condition):
        inputs = make(rng, condition)
        wanted = eliminated(in_wide_numbers(matrix, inputs), inputs["W"])[0]
        return [error_of(function(**inputs), wanted) for function in functions]

    for condition in CONDITIONS:
        assert_as_accurate(errors_of, condition)


def with_zero_row(a):
    a = a.copy()
    a[..., 5, :] = a[..., :, 5] = 0
    return a


SINGULAR = {
    "general": lambda x: {"A": with_zero_row(x["A"])},
    "symmetric": lambda _: {"A": np.full((N, N), 2.0)},
    "diagonal": lambda x: {"d": x["d"] * (np.arange(N) != 5)},
    "triangular": lambda x: {"A": with_zero_row(x["A"])},
    "factored": lambda x: {"A": with_zero_row(x["A"])},
    "band": lambda x: {"A": with_zero_row(x["A"])},
    "kronecker": lambda x: x | {"E": with_zero_row(x["E"])},
    "equal blocks": lambda x: {"A": with_zero_row(x["A"])},
    "block triangle": lambda x: x | {"A": with_zero_row(x["A"])},
    "low rank": lambda x: {"W": x["W"] * (np.arange(N) != 5)[:, None], "d": x["d"] * (np.arange(N) != 5)},
}


@pytest.mark.parametrize("name", SINGULAR)
def test_a_singular_matrix_gives_nan_and_a_determinant_of_zero(name):
    matrix, _, make = MATRICES[name]
    inputs = SINGULAR[name](make(np.random.default_rng(0), 10)) | {"B": np.ones((N, 3))}
    x, inverse, value, sign, logarithm = call(
        program_for(matrix, "s, l = slogdet(M); solve(M, B), inv(M), det(M), s, l"), inputs
    )
    assert np.isnan(x).all()
    assert np.isnan(inverse).all()
    assert (value, sign, logarithm) == (0, 0, -np.inf)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64, np.complex128])
@pytest.mark.parametrize("shape", [(5, 2), (17, 3), (17, 8), (70, 3), (3, 17)])
def test_the_whole_bases_of_a_matrix_that_lacks_rank_are_unitary(shape, dtype):
    rng = np.random.default_rng(0)
    left, right = rng.standard_normal((4, shape[0], 2)) @ [1, 1j], rng.standard_normal((4, shape[1]))
    left[1], right[2], right[3] = left[1, 0], 1, 0
    a = left[:, :, None] * right[:, None]
    a = (a.real if dtype is np.float32 else a).astype(dtype)
    q, r = tc.qr(a, "complete")
    u, _, v = tc.svd(a, full_matrices=True)
    tolerance = 200 * np.finfo(dtype).eps
    np.testing.assert_allclose(q @ r, a, atol=tolerance)
    for basis in (*q, *u, *v):
        np.testing.assert_allclose(basis.conj().T @ basis, np.eye(len(basis)), atol=tolerance)


@pytest.mark.parametrize("n", [4, N])
@pytest.mark.parametrize(
    "program", ["inv(A)", "inv(symmetric(A))", "qr(A)[0]", "eigh(A)[1]", "eigvalsh(A)", "svd(A)[2]", "svdvals(A)"]
)
def test_a_matrix_that_fails_spoils_only_its_own_result(program, n):
    a = np.stack([hermitian(np.random.default_rng(seed), n, 10) for seed in range(3)])
    function = tc.compile(program)
    before = np.abs(function(a))
    a[1, 2, 1] = np.nan
    after = np.abs(function(a))
    assert np.isnan(after[1]).all()
    np.testing.assert_allclose(after[::2], before[::2], atol=1e-11)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64, np.float64])
@pytest.mark.parametrize("values", [np.ones(N), np.geomspace(1, 1e-5, N), np.geomspace(1, 1e-14, N), np.arange(N) < 50])
def test_singular_values_are_right_at_any_condition(place, dtype, values):
    rng = np.random.default_rng(0)
    phases = np.exp(1j * np.arange(N)) if dtype is np.complex64 else 1
    a = ((turn(rng, 2 * N)[:, :N] * values) @ turn(rng, N) * phases).astype(dtype)
    u, s, vh = map(place.get, tc.svd(place.put(a), full_matrices=False))
    close = {"rtol": 0, "atol": 100 * np.finfo(dtype).eps}
    np.testing.assert_allclose(u * s @ vh, a, **close)
    np.testing.assert_allclose(u.conj().T @ u, np.eye(N), **close)
    for found in (s, place.get(tc.svdvals(place.put(a)))):
        np.testing.assert_allclose(found, values, **close)


def test_a_function_goes_back_and_forth_between_its_two_plans(place):
    function = tc.compile("solve(symmetric(A), b)")
    b = np.ones(N)
    for sign in (1, -1, 1, -1):
        a = sign * hermitian(np.random.default_rng(0), N, 10)
        np.testing.assert_allclose(place.get(function(place.put(a), place.put(b))), np.linalg.solve(a, b))


def test_one_pair_of_plans_serves_any_number_of_rows():
    rng = np.random.default_rng(0)
    ridge = tc.compile(f"inv(X.T @ X + s * eye({N})) @ X.T @ y").with_dynamic_axes(X=("m", None), y=("m",))
    compilations = []
    for rows, s in [(300, 1.0), (301, -50.0), (333, 2.0), (407, -70.0), (290, 3.0)]:
        x, y = rng.standard_normal((rows, N)), rng.standard_normal(rows)
        np.testing.assert_allclose(ridge(X=x, s=s, y=y), np.linalg.solve(x.T @ x + s * np.eye(N), x.T @ y), atol=1e-9)
        compilations.append(tc.cache_info().compilations)
    assert compilations[1] == compilations[2]


def test_vmap_takes_routines_over_a_batch():
    def whiten(a, b):
        w, v = tc.eigh(a)
        return (v / tc.sqrt(w)) @ v.T @ b, tc.solve(a, b), tc.det(a)

    a = np.stack([hermitian(np.random.default_rng(seed), 5, 10) for seed in range(4)])
    b = np.arange(5.0)
    for got, wanted in zip(tc.vmap(whiten, in_axes=(0, None))(a, b), tc.jit(whiten)(a[2], b), strict=True):
        np.testing.assert_allclose(got[2], wanted)


def test_a_result_may_overwrite_an_input_that_the_second_plan_needs():
    a, b = -hermitian(np.random.default_rng(0), N, 10), np.ones(N)
    wanted = np.linalg.solve(a, b)
    tc.compile("solve(symmetric(A), b)")(a, b, out=b)
    np.testing.assert_allclose(b, wanted)


def test_an_index_from_a_failed_trial_is_no_fault():
    a = -hermitian(np.random.default_rng(0), N, 10)
    program = "x = solve(symmetric(A), b); take(b, astype(where(isnan(x), 1000, 1), i64))"
    np.testing.assert_array_equal(tc.compile(program)(a, np.arange(N) + 0.0), np.ones(N))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ordinary_data_passes_the_check_of_woodbury(dtype):
    """The second plan would need a matrix of 40 GB."""
    rng, n = np.random.default_rng(0), 100_000
    w, d, y = (rng.standard_normal(shape).astype(dtype) for shape in [(n, 8), n, n])
    program = "M = W @ W.T / 900 + diag_embed(exp(d / 3)); x = solve(M, y); l = y @ x + slogdet(M)[1]; x, grad(l, d)"
    x, gradient = tc.compile(program)(W=w, d=d, y=y)
    w, scales = w.astype(float) / 30, np.exp(d.astype(float) / 3)
    reduced = w / scales[:, None]
    small = np.linalg.inv(np.eye(8) + w.T @ reduced)
    wanted = y / scales - reduced @ (small @ (reduced.T @ y))
    tolerance = 500 * np.finfo(dtype).eps
    assert error_of(x, wanted) < tolerance
    assert error_of(gradient, (1 / scales - (reduced @ small * reduced).sum(1) - wanted**2) * scales / 3) < tolerance


def test_a_sum_is_multiplied_out_only_where_that_loses_nothing():
    rng = np.random.default_rng(0)
    a, s, p = general(rng, N, 10), rng.standard_normal((N, 3)), hermitian(rng, 3, 10)
    inputs = {"A": a, "X": np.linalg.inv(a) * (1 + 1e-9), "S": s, "P": p}
    program = f"inv(P) @ S.T @ (eye({N}) - A @ X)"
    wanted = eliminated(p, s.T.astype(WIDE) @ (np.eye(N) - a.astype(WIDE) @ inputs["X"]))[0]
    assert error_of(call(program, inputs), wanted) < 4 * error_of(call(program, inputs, strict=True), wanted)
    assert "multiplied out" in tc.compile(program).explain(**inputs)
    close = {"A": a, "X": a * (1 + 1e-9), "S": s, "P": p}
    assert "multiplied out" not in tc.compile("inv(P) @ S.T @ (A - X + S @ S.T)").explain(**close)


def test_the_residual_of_a_solve_is_computed_as_written():
    rng = np.random.default_rng(0)
    a = general(rng, N, 1e12)
    b = a @ rng.standard_normal((N, 5 * N))
    assert np.abs(tc.compile("A @ solve(A, B) - B")(a, b)).max() < 1e-13


def test_a_chain_that_is_best_as_written_still_has_its_solve_factored():
    rng = np.random.default_rng(0)
    a, b, c = rng.standard_normal((3, 1, 2, 2)), rng.standard_normal((3, 1, 2, 12)), rng.standard_normal((2, 2, 2))
    got = tc.compile("(C @ (solve(A, B) - B))[..., 1:, :]")(A=a, B=b, C=c)
    np.testing.assert_allclose(got, (c @ (np.linalg.solve(a, b) - b))[..., 1:, :])


def test_a_determinant_is_right_wherever_it_is_in_range():
    assert tc.det(np.array([[1, 2], [2, 0]])) == -4
    d = np.repeat([1e30, 1e-30], 20).astype(np.float32)
    np.testing.assert_allclose(tc.compile("det(diag_embed(d))")(d), 1, rtol=1e-3)
    d = np.array([1e-161, 1e145, 1e-161, 1e145])
    np.testing.assert_allclose(tc.det(np.diag(d)), 1e-32, rtol=1e-12)


def cofactors(a):
    n = len(a)
    minors = [[np.linalg.det(np.delete(np.delete(a, i, 0), j, 1)) for j in range(n)] for i in range(n)]
    return minors * (-1.0) ** np.add.outer(np.arange(n), np.arange(n))


@pytest.mark.parametrize(
    "a",
    [
        [[1, 2], [2, 4]],
        [[0, 1], [0, 0]],
        [[0, 2, 3, 1], [0, 0, 5, 2], [0, 0, 4, 1], [0, 0, 0, 0]],
        [[2, 1, 3], [0, 0, 4], [0, 0, 5]],
        np.diag([0, 1e4, 1e-4]),
        np.zeros((4, 4)),
        np.ones((3, 3)),
        1e-25 * np.eye(2),
        1e20 * np.eye(2),
        np.random.default_rng(0).standard_normal((40, 40)) * (np.arange(40) != 7) / 3,
    ],
)
def test_the_gradient_of_a_determinant_is_its_cofactors(place, a):
    wanted = cofactors(np.array(a, float))
    gradient = place.get(tc.compile("grad(det(A), A)")(place.put(np.array(a, np.float32))))
    np.testing.assert_allclose(gradient, wanted, rtol=0, atol=1e-4 * np.abs(wanted).max())


@pytest.mark.parametrize("name", [name for name in SINGULAR if name != "general"])
def test_an_adjugate_uses_the_structure_of_its_matrix(name):
    matrix, _, make = MATRICES[name]
    program = program_for(matrix, "adjugate(M)")
    regular = make(np.random.default_rng(0), 2)
    assert "LU factors a matrix of order 120" not in tc.compile(program).explain(**regular)
    for inputs in (regular, SINGULAR[name](regular)):
        wanted = call(program, inputs, strict=True)
        np.testing.assert_allclose(call(program, inputs), wanted, rtol=0, atol=1e-10 * np.abs(wanted).max())


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize(
    "program",
    [
        "det(tril(A))",
        "slogdet(tril(A) @ tril(A).T)[1]",
        "det(block([[A[:4, :4], zeros((4, 4))], [A[4:, :4], A[4:, 4:]]]))",
        "qr(A.T[:4])[0]",
    ],
)
def test_an_element_that_an_identity_skips_still_spoils_the_result(program, bad):
    a = np.eye(8)
    a[5, 2] = bad
    assert np.isnan(tc.compile(program)(a)).all()


@pytest.mark.parametrize("program", ["(C - A @ B) @ y * det(M)", "(C - solve(diag_embed(diagonal(A)), B)) @ y"])
def test_terms_that_cancel_exactly_are_subtracted_first(program):
    rng = np.random.default_rng(0)
    b, y = rng.standard_normal((N, N)), rng.standard_normal(N)
    inputs = {"A": np.eye(N), "B": b, "C": b + 1e-9 * rng.standard_normal((N, N)), "y": y, "M": np.eye(2)}
    assert error_of(call(program, inputs), (inputs["C"] - b) @ y) < 1e-14
