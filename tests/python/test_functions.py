"""`compile`, `jit` and eager ops, on NumPy's arrays."""

import collections
import gc
import inspect
import itertools
import weakref
from pathlib import Path

import numpy as np
import pytest
import tensorc
from support import assert_same, sample

A, B = sample((5, 5)), sample((5, 3), seed=1)
TEXT = tensorc.compile("tril(A) @ B")


@tensorc.jit
def traced(A, B):
    """A triangular product."""
    return tensorc.tril(A) @ B


@pytest.mark.parametrize("f", [TEXT, traced])
def test_inputs_by_position_and_name(f):
    for got in [f(A, B), f(A, B=B), f(B=B, A=A), f(A, B, out=None)]:
        assert_same(got, np.tril(A) @ B)


@pytest.mark.parametrize("f", [TEXT, traced])
@pytest.mark.parametrize(("positional", "named"), [(1, ""), (3, ""), (1, "A"), (1, "C"), (2, "B")])
def test_wrong_inputs_are_refused(f, positional, named):
    with pytest.raises(tensorc.Error, match=r"inputs are \(A, B\)"):
        f(*[A] * positional, **dict.fromkeys(named, A))


def test_repr_shows_the_options_that_are_set():
    assert repr(TEXT) == "tensorc.compile('tril(A) @ B')(A, B)"
    assert repr(tensorc.compile("A", strict=True)) == "tensorc.compile('A', strict=True)(A)"


@pytest.mark.parametrize(
    ("program", "signature"),
    [
        ("A @ v + B @ v", "(A, v, B)"),
        ("lambda A, B, v: A @ v + B @ v", "(A, B, v)"),
        ("a + in * b", "(a, in, /, b)"),
        ("out - x", "(out, /, x)"),
        ("1 + 2", "()"),
    ],
)
def test_a_program_shows_the_order_of_its_inputs(program, signature):
    f = tensorc.compile(program)
    assert str(inspect.signature(f)) == signature
    assert repr(f).endswith(signature.replace(", /", ""))


def test_arguments_that_are_nested_nearly_alike_are_told_apart():
    f = tensorc.jit(lambda tree: len(repr(tree)))
    pair = collections.namedtuple("pair", "first second")
    trees = [{"a": A, "b": B}, {"b": A, "aa": B}, {"a": A}, {"a": (A,)}, {"a": [A]}, {"a": None}, (A, B), pair(A, B)]
    trees += [(A, "one"), (A, "three"), (A, b"one"), (A, ()), (A, {}), collections.OrderedDict(a=A)]
    wanted = [int(tensorc.jit(lambda tree: len(repr(tree)))(tree)) for tree in trees]
    for first, second in itertools.permutations(range(len(trees)), 2):
        assert (f(trees[first]), f(trees[second])) == (wanted[first], wanted[second])

    g = tensorc.jit(lambda x, option: x * len(repr(option)), static_argnames="option")
    for option in [1, 1.0, True, (1, 2), (1, 2.0), ((1,), 2), None, "1"] * 2:
        assert g(1.0, option) == g(1.0, option=option) == len(repr(option))


def test_jit_looks_like_its_body():
    assert (traced.__name__, traced.__doc__) == ("traced", "A triangular product.")
    assert list(inspect.signature(traced).parameters) == ["A", "B"]


def test_jit_takes_defaults_and_any_number_of_inputs():
    f = tensorc.jit(lambda *terms, k=1: tensorc.tril(sum(terms), k))
    assert_same(f(A), np.tril(A, 1))
    assert_same(f(A, A, A), np.tril(3 * A, 1))


def test_jit_traces_once_for_each_signature():
    seen = []

    @tensorc.jit(strict=True)
    def f(a):
        seen.append((a.dtype, a.shape, a.ndim, a.size, len(a), repr(a)))
        return -abs(a.T)

    for a in [A, A, B]:
        assert_same(f(a), -abs(a.T))
    assert seen == [
        (tensorc.f32, (5, 5), 2, 25, 5, "Expr(f32[5,5])"),
        (tensorc.f32, (5, 3), 2, 15, 5, "Expr(f32[5,3])"),
    ]


def test_strict_keeps_nan():
    b = np.full((5, 3), np.inf, np.float32)
    for f in [tensorc.compile("tril(A) @ B", strict=True), tensorc.jit(traced.__wrapped__, strict=True)]:
        assert np.isnan(f(np.ones_like(A), b)[0]).all()


def test_functions_nest():
    f = tensorc.jit(lambda a, b: TEXT(a, B=b) + traced(a + tensorc.eye(5, dtype=a.dtype), b))
    assert_same(f(A, B), 2 * np.tril(A) @ B + B)


@pytest.mark.parametrize("use", [lambda x: x, lambda x: -x, lambda x: 1 + x, lambda x: x[0], tensorc.tril])
def test_a_tensor_of_another_trace_is_not_taken_for_an_input(use):
    kept = []
    tensorc.jit(lambda a: kept.append(a) or a)(A)
    with pytest.raises(tensorc.Error, match="another trace"):
        tensorc.jit(lambda a: use(kept[0]))(A)
    untraced = itertools.repeat(A)
    with pytest.raises(tensorc.Error, match="another trace"):
        tensorc.jit(lambda outer: tensorc.jit(lambda inner: use(outer))(next(untraced)))(A)
    assert_same(tensorc.jit(lambda outer: tensorc.jit(lambda inner: use(outer))(B))(A), use(A))


def test_several_results_are_a_tuple():
    for f in [tensorc.compile("tril(A), sum(A)"), tensorc.jit(lambda a: [tensorc.tril(a), tensorc.sum(a)])]:
        results = f(A)
        assert isinstance(results, tuple)
        assert_same(results[0], np.tril(A))
        assert_same(results[1], np.asarray(A.sum()))
    assert isinstance(tensorc.jit(lambda a: (a,))(A), tuple)


def test_numbers_promote_like_literals_and_compile_once():
    for f in [tensorc.compile("maximum(A, s)"), tensorc.jit(lambda a, s: tensorc.maximum(a, s)), tensorc.maximum]:
        f(A, 0.25)
        before = tensorc.cache_info().compilations
        for s in [0.5, -1.5, 2.0]:
            assert_same(f(A, s), np.maximum(A, s))
        assert tensorc.cache_info().compilations == before


@pytest.mark.parametrize("number", [True, 3, 2**63, 0.5, 2j, np.float64(0.5), np.int64(3), np.float16(2)])
def test_kinds_of_numbers(number):
    assert_same(tensorc.compile("A * s")(A, number), A * number)
    assert_same(tensorc.jit(lambda a: number * a)(A), number * A)


@pytest.mark.parametrize("dtype", [tensorc.i16, np.int16, np.dtype("int16")])
def test_spellings_of_types(dtype):
    assert_same(tensorc.astype(A, dtype), A.astype(np.int16))
    assert tensorc.i16 == dtype
    assert tensorc.i32 != dtype


def test_eager_ops_tell_literals_apart():
    mask = A > 0
    for number in [True, 1, 1.0, np.True_, np.int8(1), np.uint64(1)]:
        assert_same(tensorc.maximum(mask, number), np.maximum(mask, number))


@pytest.mark.parametrize("kind", [np.int8, np.int64, np.uint64])
def test_numpy_s_integers_are_literals_that_keep_their_types(kind):
    def body(a, ops=tensorc):
        return ops.sum(ops.maximum(a, kind(2)), axis=kind(1))

    for f in [body, tensorc.jit(body)]:
        assert_same(f(A), body(A, np))


def test_out():
    whole = np.zeros((3, 10), np.float32)
    out = whole[:, ::-2].T
    assert TEXT(A, B, out=out) is out
    assert_same(out, np.tril(A) @ B)
    assert not whole[:, ::2].any()

    outs = (np.empty_like(A), np.empty_like(A))
    assert tensorc.compile("tril(A), triu(A)")(A, out=outs) is outs
    assert_same(outs[1], np.triu(A))


def test_out_may_be_an_input():
    a = A.copy()
    tensorc.transpose(a, out=a)
    assert_same(a, A.T)


def test_results_own_their_memory():
    results = [TEXT(A, B * n)[1:] for n in range(4)]
    tensorc.release_memory()
    for n, result in enumerate(results):
        assert result.flags.writeable
        assert_same(result, (np.tril(A) @ B * n)[1:])


def awkward_arrays():
    records = np.zeros(4, [("value", "c8"), ("gap", "f4")])
    misaligned = np.zeros(17, np.uint8)[1:].view(np.float32)
    for array in [np.zeros(4, np.dtype("f4").newbyteorder()), records["value"], misaligned]:
        array[:] = [1, 2, 3, 4]
        yield array


@pytest.mark.parametrize("array", list(awkward_arrays()))
def test_awkward_memory_is_read_but_not_written(array):
    assert tensorc.flip(array).tolist() == [4, 3, 2, 1]
    with pytest.raises(tensorc.Error, match="output 0: its elements are"):
        tensorc.flip(array, out=array)


def test_bf16():
    bf16 = pytest.importorskip("ml_dtypes").bfloat16
    a = A.astype(bf16)[::-1]
    assert_same(tensorc.tril(a), np.tril(a))
    assert_same(tensorc.astype(A, bf16, out=np.empty_like(a)), A.astype(bf16))


def test_any_producer_of_dlpack():
    class Foreign:
        __dlpack__, __dlpack_device__ = A.T.__dlpack__, A.T.__dlpack_device__

    assert_same(tensorc.tril(Foreign()), np.tril(A.T))


def test_a_producer_s_copy_is_no_output():
    class Copier:
        __dlpack_device__ = A.__dlpack_device__

        def __dlpack__(self, copy=None, **options):
            if copy is False:
                raise BufferError("only a copy can be given")
            return A.copy().__dlpack__(**options)

    assert_same(tensorc.tril(Copier()), np.tril(A))
    with pytest.raises(tensorc.Error, match="output 0"):
        tensorc.tril(A, out=Copier())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tensorc.compile("tril(A"), r"\^"),
        (lambda: tensorc.compile(len), "use jit"),
        (lambda: tensorc.jit("A"), "use compile"),
        (lambda: TEXT(B, B), r"5,3"),
        (lambda: TEXT(A, [1, 2]), "input 1: expected an array or a number, but got list"),
        (lambda: TEXT(A, B=np.array(["x"])), "input B: tensorc has no type for str"),
        (lambda: TEXT(np.ma.array(A), B), "mask"),
        (lambda: TEXT(A, 2**70), "64 bits"),
        (lambda: TEXT(A, B, out=A), "output 0 is f32"),
        (lambda: TEXT(A, B, out=np.broadcast_to(B, B.shape)), "read-only"),
        (lambda: TEXT(A, B, out=1.0), "cannot be written"),
        (lambda: TEXT(A, B, out=()), "number of outputs"),
        (lambda: TEXT.source(A, B, stage="binary"), "unknown stage"),
        (lambda: tensorc.tril(A, q=1), "no parameter 'q'"),
        (lambda: tensorc.tril(A, 0.5), "integer literal"),
        (lambda: tensorc.jit(lambda a: a if a else -a)(A), "tensorc.where"),
        (lambda: tensorc.jit(lambda a: a[a])(A), "subscript"),
        (lambda: tensorc.jit(lambda a: None)(A), "returned None"),
    ],
)
def test_faults(call, message):
    with pytest.raises(tensorc.Error, match=message):
        call()


def test_a_body_s_own_exception_passes():
    with pytest.raises(ZeroDivisionError):
        tensorc.jit(lambda a: a * (1 // 0))(A)


def test_source():
    f = tensorc.compile("tril(A)")
    assert "define " in f.source(A)
    assert "__global__" in f.source(A=A, target="sm_90")
    assert "where(" in f.source(A, stage="ir")


def test_explain():
    text = tensorc.compile("tril(A) @ B").explain(A, B=B)
    assert "tril(A) @ B" in text
    assert "read: lower part" in text
    assert "symmetric" in tensorc.jit(lambda a: a @ a.mT).explain(A, target="sm_90")


def test_cache_info_counts_compilations():
    before = tensorc.cache_info()
    tensorc.compile("A * 12345 + 678")(A)
    assert tensorc.cache_info().compilations == before.compilations + 1
    tensorc.compile("A * 12345 + 678")(A)
    after = tensorc.cache_info()
    assert (after.compilations, after.hits) == (before.compilations + 1, before.hits + 1)


def test_nothing_outlives_its_use():
    def make():
        f = tensorc.jit(lambda a: a + len([f]))
        return f

    f, a = make(), A.copy()
    result = f(a)
    references = [weakref.ref(each) for each in (f, a, result)]
    del f, a, result
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_stubs_declare_every_op():
    stubs = (Path(tensorc.__file__).parent / "ops.pyi").read_text()
    declared = {}
    exec(stubs, declared)
    for name in tensorc.ops.__all__:
        assert (
            inspect.signature(declared[name]).parameters.keys()
            == inspect.signature(getattr(tensorc, name)).parameters.keys()
        )
