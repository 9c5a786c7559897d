"""One plan for a range of sizes."""

import pickle

import numpy as np
import pytest
import tensorc as tc

rng = np.random.default_rng(0)


def random(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def counted(body):
    traces = []

    def traced(x):
        traces.append(None)
        return body(x)

    return tc.jit(traced), traces


def test_a_declared_axis_needs_one_trace_and_no_more_kernels():
    function, traces = counted(lambda x: tc.mean(x * x, 0) + x.shape[0])
    function = function.with_dynamic_axes(x=("n", None))
    function(random(9, 6))
    before = tc.cache_info().compilations
    for n in (2, 3, 16, 63, 64, 65, 500):
        x = random(n, 6)
        np.testing.assert_allclose(function(x), (x * x).mean(0) + n, rtol=1e-5)
    assert (len(traces), tc.cache_info().compilations) == (1, before)
    for n in (1, 513, 5000):
        np.testing.assert_allclose(function(np.ones((n, 6), np.float32)), np.full(6, 1 + n))


def test_calls_that_no_range_serves_do_not_end_the_sharing_of_plans():
    function, traces = counted(lambda x: x * (int(x.shape[0]) if x.shape[0] < 10 else 2))
    function = function.with_dynamic_axes(x=("n",))
    for n in range(2, 80):
        np.testing.assert_array_equal(function(np.ones(n)), np.full(n, n if n < 10 else 2))
    before = len(traces)
    for n in range(80, 120):
        with pytest.raises(tc.Error, match="output 0"):
            function(np.ones(n), out=np.ones(3))
    failed = len(traces) - before
    for n in range(120, 160):
        function(np.ones(n))
    assert len(traces) == before + failed


def test_an_extent_that_keeps_changing_becomes_a_symbol():
    function, traces = counted(lambda x: tc.softmax(x / x.shape[-1] ** 0.5, 0))
    for n in range(2, 100):
        x = random(n, 4)
        np.testing.assert_allclose(function(x), np.exp(x / 2) / np.exp(x / 2).sum(0), rtol=1e-5)
    assert len(traces) == 8


def test_a_body_that_has_not_asked_for_symbols_sees_plain_ints():
    def body(x):
        rows, _ = x.shape
        assert type(rows) is int
        return x * rows if rows % 3 == 0 else x

    function = tc.jit(body)
    for n in range(1, 30):
        np.testing.assert_array_equal(function(np.ones((n, 2))), np.full((n, 2), n if n % 3 == 0 else 1))


def test_a_branch_on_a_size_is_guarded():
    function, traces = counted(lambda x: x[1:] - x[:-1] if x.shape[0] > 10 else -x)
    function = function.with_dynamic_axes(x=("n",))
    for n in (20, 11, 10, 3, 300):
        x = random(n)
        np.testing.assert_array_equal(function(x), np.diff(x) if n > 10 else -x)
    assert len(traces) == 2


def test_extents_that_are_made_of_others():
    function = tc.jit(lambda x, y: tc.reshape(x, (-1, 3)) + y).with_dynamic_axes(x=("b", "t", None), y=("rows", None))
    function(random(3, 7, 3), random(21, 3))
    before = tc.cache_info().compilations
    for b, t in ((2, 2), (40, 300), (5, 64)):
        x, y = random(b, t, 3), random(b * t, 3)
        np.testing.assert_array_equal(function(x, y), x.reshape(-1, 3) + y)
    assert tc.cache_info().compilations == before
    with pytest.raises(tc.Error, match=r"\(6, 3\) and \(7, 3\)"):
        function(random(2, 3, 3), random(7, 3))


def test_strided_inputs_and_outputs():
    function = tc.compile("tril(A) @ B").with_dynamic_axes(A=("n", "n"), B=("n", None))
    for n in (5, 6, 70, 33):
        a, b, out = random(n + 2, 2 * n)[1:-1, ::-2], random(4, n).T, np.empty((n, 8), np.float32)[:, ::2]
        np.testing.assert_allclose(function(a, b), np.tril(a) @ b, atol=1e-4)
        np.testing.assert_allclose(function(a, b, out=out), np.tril(a) @ b, atol=1e-4)


def test_a_check_names_the_size_of_its_own_call():
    function = tc.compile("take(x, i)").with_dynamic_axes(x=("n",))
    assert function(np.arange(9.0), np.array([8])) == 8
    with pytest.raises(tc.Error, match=r"n = 5.*8 is out of range"):
        function(np.arange(5.0), np.array([8]))


def test_faulty_declarations():
    function = tc.compile("A + 1")
    with pytest.raises(tc.Error, match="dynamic axes for 'B'"):
        function.with_dynamic_axes(B=("n",))
    with pytest.raises(tc.Error, match="sequence of names"):
        function.with_dynamic_axes(A="n")
    with pytest.raises(tc.Error, match="rank 1, but it has rank 2"):
        function.with_dynamic_axes(A=("n",))(random(2, 2))


def test_a_pickle_keeps_the_axes():
    function = pickle.loads(pickle.dumps(tc.compile("sum(A * 3)").with_dynamic_axes(A=("n",))))
    function(random(5))
    before = tc.cache_info().compilations
    assert function(np.ones(7, np.float32)) == 21
    assert tc.cache_info().compilations == before
