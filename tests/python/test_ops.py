"""Every op gives NumPy's type, shape and values, on random shapes, types and strides."""

import inspect
import itertools
import math
import operator

import numpy as np
import pytest
import tensorc
from support import EVERY, INEXACT, INTEGER, REAL, sample

hypothesis = pytest.importorskip("hypothesis")
st = hypothesis.strategies

NUMERIC = INTEGER + INEXACT
ORDERED = INTEGER + REAL
TOLERANCES = {2: 1e-2, 4: 1e-5, 8: 1e-12}  # By the bytes of a real number.
EXTENTS = [3, 2, 1, 5, 8, 17]
SEEDED = hypothesis.settings(
    max_examples=10, derandomize=True, database=None, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
)


class Draw:
    """Random arguments."""

    def __init__(self, data):
        self.draw = data.draw

    def pick(self, *choices):
        return self.draw(st.sampled_from(choices))

    def integer(self, low=-3, high=3):
        return self.draw(st.integers(low, high))

    def flag(self):
        return self.draw(st.booleans())

    def shape(self, low=0, high=3, empty=True):
        return tuple(self.pick(*EXTENTS, *[0] * empty) for _ in range(self.integer(low, high)))

    def axes(self, rank, count=None):
        order = self.draw(st.permutations(range(rank)))
        return tuple(axis - rank * self.flag() for axis in order[: self.integer(0, rank) if count is None else count])

    def array(self, shape, types=EVERY):
        """A view with its axes in any order, and with steps, reversals, an offset and repeats."""
        order = self.draw(st.permutations(range(len(shape))))
        steps = [self.pick(1, 1, -1, 2, -3, 0) for _ in shape]
        extents = [extent * abs(step) + 1 if step else 1 for extent, step in zip(shape, steps, strict=True)]
        base = sample([extents[axis] for axis in order], self.pick(*types), self.integer(0, 99))
        view = base.transpose(np.argsort(order))
        view = view[(*(slice(1, None) if step else slice(None) for step in steps), ...)]
        return np.broadcast_to(view[(*(slice(None, None, step or 1) for step in steps), ...)], shape)

    def any(self, types=EVERY, low=0, empty=True):
        return self.array(self.shape(low, empty=empty), types)

    def broadcast(self, *types):
        shape = self.shape()
        parts = [shape[self.integer(0, len(shape)) :] if self.flag() else shape for _ in types]
        return [
            self.array([self.pick(extent, extent, 1) for extent in part], each)
            for part, each in zip(parts, types, strict=True)
        ]


# A case draws an op's arguments, and gives them with NumPy's result.


def like_numpy(function, draw_arguments):
    def case(d):
        arguments = draw_arguments(d)
        return arguments, function(*arguments)

    return case


def unary(function, types):
    return like_numpy(function, lambda d: [d.any(types)])


def binary(function, types):
    return like_numpy(function, lambda d: d.broadcast(types, types))


def triangle(keeps):
    def case(d):
        a = d.any(low=2)
        k, fill, (row, column) = d.integer(), d.pick(False, True), d.axes(a.ndim, 2)
        index = np.indices(a.shape)
        return (a, k, fill, (row, column)), np.where(keeps(index[column] - index[row], k), a, fill)

    return case


def reflection(sign):
    def case(d):
        count, lower = d.pick(2, 2, 3, 4), d.flag()
        shape = [*d.shape(high=1), *[d.pick(*EXTENTS[: 8 - count])] * count]
        order = d.draw(st.permutations(range(len(shape))))
        a = d.array(shape, EVERY if sign > 0 else NUMERIC).transpose(order)
        axes = tuple(order.index(axis) for axis in range(len(shape) - count, len(shape)))
        index = np.indices(a.shape)
        pairs = list(itertools.combinations(index[list(axes if lower else axes[::-1])], 2))
        ordered = np.sort(index[list(axes)], axis=0)
        index[list(axes)] = ordered[::-1] if lower else ordered
        expected = a[tuple(index)]
        if sign < 0:
            expected = np.where(sum(i < j for i, j in pairs) % 2 == 1, -expected, expected)
            expected[sum(i == j for i, j in pairs) > 0] = 0
        return (a, lower, axes), expected

    return case


def pack_tril(d):
    a, k = d.any(low=2), d.integer()
    return (a, k), a[(..., *np.tril_indices(a.shape[-2], k, a.shape[-1]))]


def unpack_tril(d):
    k = d.integer()
    n = d.pick(*EXTENTS) + max(-k, 0)
    places = np.tril_indices(n, k)
    v = d.array((*d.shape(high=1), len(places[0])))
    result = np.zeros((*v.shape[:-1], n, n), v.dtype)
    result[(..., *places)] = v
    return (v, k), result


def take(d):
    a, places = d.any(low=1, empty=False), d.array(d.shape(high=2), INTEGER)
    axis = d.pick(None, *d.axes(a.ndim, 1))
    n = a.size if axis is None else a.shape[axis]
    mode = d.pick("fill", "clip", "wrap")
    if mode != "fill":
        moved = np.clip(places.astype(object), 0, n - 1) if mode == "clip" else places.astype(object) % n
        return (a, places, axis, mode), np.take(a, np.asarray(moved, int), axis)
    inside = (places >= -n) & (places < n)
    taken = np.take(a, np.where(inside, places, 0).astype(int), axis)
    after = 0 if axis is None else a.ndim - 1 - axis % a.ndim
    missing = np.array(np.nan if a.dtype.kind in "fc" else 0, a.dtype)
    return (a, places, axis, mode), np.where(np.reshape(inside, places.shape + (1,) * after), taken, missing)


def places_in(d, shape, extent):
    return d.array(shape, ["int8", "int32", "int64"]) % (2 * extent) - extent


def take_along_axis(d):
    a = d.any(low=1, empty=False)
    (axis,) = d.axes(a.ndim, 1)
    shape = [d.pick(extent, 1) for extent in a.shape]
    shape[axis] = d.pick(*EXTENTS, 0)
    places = places_in(d, tuple(shape), a.shape[axis])
    return (a, places, axis), np.take_along_axis(a, places, axis)


def scatter_add(d):
    a = d.any([dtype for dtype in EVERY if dtype != "float16"], low=1, empty=False)
    axis, inner = d.integer(0, a.ndim - 1), d.shape(high=2)
    places = tuple(places_in(d, inner, extent) for extent in a.shape[axis : axis + d.integer(1, 2)])
    key = (*[slice(None)] * axis, *places)
    values = d.array(np.shape(a[key])[d.integer(0, 1) :], [a.dtype.name])
    wanted = a.copy()
    np.add.at(wanted, key, np.broadcast_to(values, np.shape(a[key])))
    return (a, tuple(map(np.asarray, places)), values, axis), wanted


def topk(d):
    a = d.any(REAL, low=1)
    axis = d.integer(0, a.ndim - 1)
    k = d.integer(0, a.shape[axis])
    places = np.argsort(a, axis, kind="stable").take(range(k), axis)
    return (a, k, axis, False), (np.take_along_axis(a, places, axis), places)


def dominant(d, n):
    """Matrices whose diagonals outweigh the rest, even as ones."""
    a = d.array((*d.shape(high=1), n, n), INEXACT)
    return a / (16 * n + 16) + 2 * np.eye(n, dtype=a.dtype)


def cholesky(d):
    a = dominant(d, d.pick(*EXTENTS, 0, 70))
    return (a,), np.linalg.cholesky(a.astype(np.result_type(a, float))).astype(a.dtype)


def solve_triangular(d):
    n, lower, unit = d.pick(*EXTENTS, 0, 70), d.flag(), d.flag()
    t = dominant(d, n)
    b = d.array(d.pick((*t.shape[:-2], n, 3), (2, 1, n, 17), (n,)), INEXACT)
    read = np.tril(t, -unit) if lower else np.triu(t, +unit)
    return (t, b, lower, unit), np.linalg.solve(read + unit * np.eye(n), b.astype(np.result_type(b, float))).astype(
        np.result_type(t, b)
    )


def widened(function):
    """NumPy's linalg has no float16."""

    def typed(result, dtype):
        return np.asarray(result).astype(dtype if np.iscomplexobj(result) else np.empty(0, dtype).real.dtype)

    def call(*arguments):
        dtype = np.result_type(*(each for each in arguments if isinstance(each, np.ndarray)))
        results = function(*(each + np.float64(0) if isinstance(each, np.ndarray) else each for each in arguments))
        return tuple(typed(each, dtype) for each in results) if isinstance(results, tuple) else typed(results, dtype)

    return call


def of_square(function, *options):
    return like_numpy(widened(function), lambda d: (dominant(d, d.pick(*EXTENTS, 0, 70)) / 2, *map(d.draw, options)))


def solve(d):
    a = dominant(d, n := d.pick(*EXTENTS, 0, 70))
    b = d.array(d.pick((*a.shape[:-2], n, 3), (2, 1, n, 17), (n,)), INEXACT)
    return (a, b), widened(np.linalg.solve)(a, b)


def oblong(d):
    return d.array((*d.shape(high=1), d.pick(*EXTENTS, 0, 70), d.pick(*EXTENTS, 0, 40)), INEXACT) / 16


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def factors_of(a, like, product, unitary):
    """Checks factors that have no one right value, by their types, shapes and product."""

    def check(got):
        assert [(each.dtype, each.shape) for each in got] == [(each.dtype, each.shape) for each in like]
        wide = [each + np.float64(0) for each in got]
        assert_close(product(*wide).astype(a.dtype), a)
        for q in unitary(*wide):
            squares = (adjoint(q) @ q).astype(a.dtype)
            assert_close(squares, np.broadcast_to(np.eye(q.shape[-1], dtype=a.dtype), squares.shape))

    return check


def qr(d):
    a, mode = oblong(d), d.pick("reduced", "complete")
    return (a, mode), factors_of(a, widened(np.linalg.qr)(a, mode), lambda q, r: q @ np.triu(r), lambda q, _: [q])


def eigh(d):
    a = dominant(d, d.pick(*EXTENTS, 0, 70))
    whole = a + adjoint(a)
    like = widened(np.linalg.eigh)(whole)
    return (np.triu(whole), "U"), factors_of(
        whole, like, lambda w, v: v * w[..., None, :] @ adjoint(v), lambda _, v: [v]
    )


def svd(d):
    def product(u, s, vh):
        return u[..., : s.shape[-1]] * s[..., None, :] @ vh[..., : s.shape[-1], :]

    a, full = oblong(d), d.flag()
    return (a, full), factors_of(a, widened(np.linalg.svd)(a, full), product, lambda u, _, vh: [u, adjoint(vh)])


def norm_arguments(d):
    a, count = d.any(INEXACT, low=2, empty=False), d.integer(1, 2)
    orders = [None, 1, -1, 2, np.inf, -np.inf, *([0, 3, 1.5] if count == 1 else ["fro", "nuc"])]
    return a / 4, d.pick(*orders), d.axes(a.ndim, count), d.flag()


def block_arguments(d):
    heights, widths, batch = d.shape(1), d.shape(1), d.shape(high=1)
    return ([[d.array((*batch, height, width)) for width in widths] for height in heights],)


def diagonal_arguments(d):
    a = d.any(low=2)
    return a, d.integer(), *d.axes(a.ndim, 2)


def embedded(v, offset=0):
    """The last axis, as a diagonal of the last two."""
    n, along = v.shape[-1] + abs(offset), np.arange(v.shape[-1])
    result = np.zeros((*v.shape[:-1], n, n), v.dtype)
    result[..., along + max(-offset, 0), along + max(offset, 0)] = v
    return result


def diag_embed(d):
    v = d.any(low=1)
    offset, axes = d.integer(), d.axes(v.ndim + 1, 2)
    return (v, offset, *axes), np.moveaxis(embedded(v, offset), (-2, -1), axes)


def extract_diagonal(d):
    shape = list(d.shape(2))
    a, b = (axis % len(shape) for axis in d.axes(len(shape), 2))
    shape[b] = shape[a]
    x = d.array(shape)
    return (x, a, b), np.moveaxis(np.diagonal(x, 0, a, b), -1, a - (b < a))


def embed_diagonal(d):
    x = d.any(low=1)
    a, b = d.integer(0, x.ndim - 1), d.integer(0, x.ndim)
    return (x, a, b), np.moveaxis(embedded(np.moveaxis(x, a, -1)), (-2, -1), (a + (b <= a), b))


def matmul_arguments(d):
    m, k, n = d.shape(3, 3)
    batch = d.shape(high=1)
    return d.array(d.pick((*batch, m, k), (k,))), d.array(d.pick((*batch, k, n), (k, n), (k,)))


def einsum_arguments(d):
    subscripts = d.pick("ij,jk->ki", "bii->bi", "i,ij,j", "bij,bkj->bik", "ij->", "ij,jk,kb->ib")
    extents = dict(zip("bijk", d.shape(4, 4), strict=True))
    dtype = [d.pick("int32", "int64", "float32", "float64", "complex64")]
    terms = subscripts.partition("->")[0].split(",")
    return subscripts, *(d.array([extents[label] for label in term], dtype) for term in terms)


def tensordot_arguments(d):
    shared = d.shape(high=2)
    return d.array(d.shape(high=1) + shared, NUMERIC), d.array(shared + d.shape(high=1), NUMERIC), len(shared)


def gemm(d):
    m, k, n = d.shape(3, 3)
    types = [d.pick(*INEXACT)]
    trans_a, trans_b, conj_a, conj_b, conj_c = (d.flag() for _ in range(5))
    a, b, c = d.array((m, k), types), d.array((k, n), types), d.array((m, n), types)
    alpha, beta = d.pick(1, -2, 0.5), d.pick(0, 1, 0.0, 1.5)
    x, y, z = (each.conj() if flag else each for each, flag in [(a, conj_a), (b, conj_b), (c, conj_c)])
    operands = (a.T if trans_a else a, b.T if trans_b else b, c)
    return (*operands, alpha, beta, trans_a, trans_b, conj_a, conj_b, conj_c), alpha * (x @ y) + beta * z


def with_array(draw_rest, **kind):
    def draw_arguments(d):
        a = d.any(**kind)
        return a, *draw_rest(d, a)

    return draw_arguments


def concat_arguments(d):
    shape = d.shape(1)
    axis = d.integer(0, len(shape) - 1)
    shapes = [(*shape[:axis], *d.shape(1, 1), *shape[axis + 1 :]) for _ in range(d.integer(1, 3))]
    return [d.array(each) for each in shapes], axis


def reduction(function, **kind):
    arguments = with_array(lambda d, a: [d.pick(None, d.axes(a.ndim)), d.flag()], **kind)
    return like_numpy(lambda a, axis, keepdims: function(a, axis, keepdims=keepdims), arguments)


def softmax(a, axis):
    powers = np.exp(a.astype(float))
    return (powers / powers.sum(axis, keepdims=True)).astype(a.dtype)


def logsumexp(a, axis, keepdims):
    return np.log(np.exp(a.astype(float)).sum(axis, keepdims=keepdims)).astype(a.dtype)


def log_softmax(a, axis):
    return (a - logsumexp(a.astype(float), axis, True)).astype(a.dtype)


def place(function):
    arguments = with_array(lambda d, a: [d.pick(None, *d.axes(a.ndim)), d.flag()], empty=False)
    return like_numpy(lambda a, axis, keepdims: function(a, axis, keepdims=keepdims), arguments)


def spread(function):
    def wanted(a, axis, ddof, keepdims):
        wide = function(a.astype(complex), axis, ddof=ddof, keepdims=keepdims)
        return wide.astype(a.real.dtype if a.dtype.kind in "fc" else float)

    return like_numpy(
        wanted, with_array(lambda d, a: [d.pick(None, d.axes(a.ndim)), d.pick(0, 0.5), d.flag()], empty=False)
    )


def recurrence(d):
    b = d.any(["int32", "float32", "float64", "complex64"], low=1)
    a, (axis,) = np.sign(d.array(b.shape[d.integer(0, b.ndim) :], [b.dtype.name])), one_axis(d, b)
    h = np.moveaxis(b.astype(np.cumsum(b).dtype), axis, 0)
    for t in range(1, len(h)):
        h[t] += np.moveaxis(np.broadcast_to(a, b.shape), axis, 0)[t] * h[t - 1]
    return (a, b, axis), np.moveaxis(h, 0, axis)


def one_axis(d, a):
    return d.axes(a.ndim, 1)


def pad_arguments(d):
    mode = d.pick("constant", "edge", "reflect", "symmetric", "wrap")
    a = d.any(low=1, empty=mode == "constant")
    return a, [d.shape(2, 2) for _ in a.shape], mode


def stack_arguments(d):
    shape = d.shape()
    return [d.array(shape) for _ in range(d.integer(1, 3))], *d.axes(len(shape) + 1, 1)


def roll_arguments(d):
    a = d.any(low=1)
    axes = d.axes(a.ndim, d.integer(1, a.ndim))
    return a, d.pick(d.integer(-20, 20), tuple(d.integer(-20, 20) for _ in axes)), d.pick(None, axes)


def sliding_window_arguments(d):
    a = d.any(low=1)
    (axis,) = one_axis(d, a)
    return a, d.integer(0, a.shape[axis]), axis


def cross_arguments(d):
    shape = d.shape(high=2)
    axis = d.integer(0, len(shape))
    return *(d.array((*shape[:axis], 3, *shape[axis:]), NUMERIC) for _ in range(2)), axis


def searchsorted_arguments(d):
    return np.sort(d.array(d.shape(1, 1))), d.any(), d.pick("left", "right")


def quantile(d):
    a = d.any([*INTEGER, "float32", "float64"], empty=False)
    q = d.pick(0.0, 0.3, 0.5, 1.0, np.array([[0.9], [0.125]]))
    axis, keepdims = d.pick(None, d.axes(a.ndim)), d.flag()
    return (a, q, axis, keepdims), np.quantile(a, q, axis, keepdims=keepdims)


def interp_arguments(d):
    shape = d.shape(1, 1, empty=False)
    return d.any(REAL) / 4 * 3, np.sort(d.array(shape, ORDERED)), d.array(shape, NUMERIC)


def deficient(d):
    """Matrices whose rank is at most that of the diagonal in the middle, and whose other singular values are near 1."""
    m, n = d.shape(2, 2)
    wide = np.eye(m, n) * (np.arange(n) < d.integer(0, 5))
    dtype = d.pick("float32", "float64", "complex64", "complex128")
    left, right = (d.array((2, k, k), [dtype]) / (16 * k + 16) + np.eye(k) for k in (m, n))
    return (left @ wide @ right).astype(dtype)


def of_deficient(function):
    return like_numpy(lambda a, rtol: function(a, rtol=rtol), lambda d: (deficient(d), 1e-3))


CASES = {
    "tril": triangle(operator.le),
    "triu": triangle(operator.ge),
    "symmetric": reflection(1),
    "antisymmetric": reflection(-1),
    "pack_tril": pack_tril,
    "unpack_tril": unpack_tril,
    "diagonal": like_numpy(np.diagonal, diagonal_arguments),
    "trace": like_numpy(np.trace, diagonal_arguments),
    "diag_embed": diag_embed,
    "eye": like_numpy(np.eye, lambda d: [*d.shape(2, 2), d.integer(), np.dtype(d.pick(*EVERY))]),
    "extract_diagonal": extract_diagonal,
    "embed_diagonal": embed_diagonal,
    "matmul": like_numpy(np.matmul, matmul_arguments),
    "einsum": like_numpy(np.einsum, einsum_arguments),
    "tensordot": like_numpy(np.tensordot, tensordot_arguments),
    "outer": like_numpy(np.outer, lambda d: [d.array(d.shape(high=2)), d.array(d.shape(high=2))]),
    "gemm": gemm,
    "transpose": like_numpy(np.transpose, with_array(lambda d, a: [d.axes(a.ndim, a.ndim)])),
    "reshape": like_numpy(np.reshape, with_array(lambda d, a: [d.pick(a.shape[::-1], (1, a.size))])),
    "broadcast_to": like_numpy(np.broadcast_to, with_array(lambda d, a: [d.shape(high=2) + a.shape])),
    "flip": like_numpy(np.flip, with_array(lambda d, a: [d.axes(a.ndim)])),
    "concat": like_numpy(np.concat, concat_arguments),
    "pad": like_numpy(np.pad, pad_arguments),
    "stack": like_numpy(np.stack, stack_arguments),
    "roll": like_numpy(np.roll, roll_arguments),
    "repeat": like_numpy(np.repeat, with_array(lambda d, a: [d.integer(0, 3), d.pick(None, *d.axes(a.ndim))])),
    "tile": like_numpy(np.tile, with_array(lambda d, a: [[d.integer(0, 3) for _ in range(d.integer(1, 4))]])),
    "sliding_window": like_numpy(np.lib.stride_tricks.sliding_window_view, sliding_window_arguments),
    "cross": like_numpy(lambda a, b, axis: np.cross(a, b, axis=axis), cross_arguments),
    "searchsorted": like_numpy(np.searchsorted, searchsorted_arguments),
    "quantile": quantile,
    "interp": like_numpy(np.interp, interp_arguments),
    "take": take,
    "take_along_axis": take_along_axis,
    "scatter_add": scatter_add,
    "sort": like_numpy(np.sort, with_array(one_axis, types=[*INTEGER, *REAL], low=1)),
    "argsort": like_numpy(
        lambda a, axis: np.argsort(a, axis, kind="stable"), with_array(one_axis, types=["bool", *REAL], low=1)
    ),
    "topk": topk,
    "astype": like_numpy(
        np.astype, with_array(lambda d, a: [np.dtype(d.pick("bool", "int16", *INEXACT))], types=ORDERED)
    ),
    "where": like_numpy(np.where, lambda d: d.broadcast(["bool"], EVERY, EVERY)),
    **{name: unary(getattr(np, name), NUMERIC) for name in ["abs", "sign", "isnan", "conj", "real", "imag"]},
    **{name: unary(getattr(np, name), NUMERIC) for name in ["exp", "expm1", "sin", "cos", "tanh"]},
    **{name: unary(getattr(np, name), ORDERED) for name in ["sqrt", "log", "log1p"]},
    **{name: like_numpy(getattr(np, name), lambda d: [np.asarray(d.any(REAL) / 2)]) for name in ["floor", "ceil"]},
    **{name: unary(getattr(np, name), EVERY) for name in ["tan", "sinh", "cosh", "isinf", "isfinite"]},
    **{name: unary(getattr(np, name), EVERY) for name in ["asin", "acos", "atan", "asinh", "acosh", "atanh"]},
    **{name: unary(getattr(np, name), EVERY) for name in ["log2", "log10"]},
    **{name: unary(getattr(np, name), ["bool", *ORDERED]) for name in ["cbrt", "signbit"]},
    **{name: binary(getattr(np, name), ["bool", *ORDERED]) for name in ["atan2", "hypot", "logaddexp", "copysign"]},
    "nextafter": binary(np.nextafter, ORDERED),
    "trunc": like_numpy(np.trunc, lambda d: [np.asarray(d.any(ORDERED) * d.pick(1, 0.75))]),
    "round": like_numpy(np.round, lambda d: [np.asarray(d.any(NUMERIC) * d.pick(5, 0.5, 1.125)), d.integer(-1, 2)]),
    "clip": like_numpy(np.clip, lambda d: d.broadcast(ORDERED, ORDERED, ORDERED)),
    "rsqrt": unary(lambda x: 1 / np.sqrt(x), REAL),
    "erf": unary(lambda x: np.vectorize(math.erf, otypes=[x.dtype])(x), REAL),
    "sigmoid": unary(lambda x: 1 / (1 + np.exp(-x)), REAL),
    "minimum": binary(np.minimum, ["bool", *ORDERED]),
    "maximum": binary(np.maximum, ["bool", *ORDERED]),
    "sum": reduction(np.sum),
    "prod": reduction(np.prod, types=["bool", *INTEGER]),
    "max": reduction(np.max, types=["bool", *ORDERED], empty=False),
    "min": reduction(np.min, types=["bool", *ORDERED], empty=False),
    "mean": reduction(np.mean, empty=False),
    "cumsum": like_numpy(np.cumsum, with_array(one_axis, low=1)),
    "softmax": like_numpy(softmax, with_array(one_axis, types=REAL, low=1, empty=False)),
    "log_softmax": like_numpy(log_softmax, with_array(one_axis, types=REAL, low=1)),
    "logsumexp": reduction(logsumexp, types=REAL),
    "argmax": place(np.argmax),
    "argmin": place(np.argmin),
    "var": spread(np.var),
    "std": spread(np.std),
    "any": reduction(np.any),
    "all": reduction(np.all),
    "cumprod": like_numpy(np.cumprod, with_array(one_axis, types=["bool", *INTEGER, "float32", "complex128"], low=1)),
    "diff": like_numpy(np.diff, with_array(lambda d, a: [d.integer(0, 3), *one_axis(d, a)], low=1)),
    "recurrence": recurrence,
    "cholesky": cholesky,
    "solve_triangular": solve_triangular,
    "solve": solve,
    "inv": of_square(np.linalg.inv),
    "det": of_square(np.linalg.det),
    "slogdet": of_square(lambda a: tuple(np.linalg.slogdet(a))),
    "adjugate": of_square(lambda a: np.linalg.det(a)[..., None, None] * np.linalg.inv(a)),
    "posdef": of_square(lambda a: np.tril(a, -1) + adjoint(np.tril(a, -1)) + a.real * np.eye(a.shape[-1])),
    "eigvalsh": of_square(np.linalg.eigvalsh, st.sampled_from("LU")),
    "qr": qr,
    "eigh": eigh,
    "svd": svd,
    "svdvals": like_numpy(widened(np.linalg.svdvals), lambda d: (oblong(d),)),
    "matrix_power": of_square(np.linalg.matrix_power, st.integers(-5, 6)),
    "pinv": of_deficient(np.linalg.pinv),
    "matrix_rank": of_deficient(np.linalg.matrix_rank),
    "norm": like_numpy(widened(np.linalg.norm), norm_arguments),
    "kron": like_numpy(np.kron, lambda d: (d.any(NUMERIC, low=1), d.any(NUMERIC, low=1)[..., :3])),
    "block": like_numpy(np.block, block_arguments),
    "zeros": like_numpy(np.zeros, lambda d: (d.shape(), np.dtype(d.pick(*EVERY)))),
    "ones": like_numpy(np.ones, lambda d: (d.shape(), np.dtype(d.pick(*EVERY)))),
    "full": like_numpy(np.full, lambda d: (shape := d.shape(), d.pick(True, 3, d.array(shape[1:])))),
    "arange": like_numpy(np.arange, lambda d: (d.integer(-9, 9), d.integer(-9, 30), d.pick(1, 4, -1, -3))),
    "linspace": like_numpy(np.linspace, lambda d: (*d.broadcast(NUMERIC, NUMERIC), d.pick(*EXTENTS, 0), d.flag())),
}

OPERATORS = {
    **dict.fromkeys(["add", "sub", "mul", "eq", "ne"], NUMERIC),
    **dict.fromkeys(["truediv", "floordiv", "mod", "lt", "le", "gt", "ge"], ORDERED),
    **dict.fromkeys(["and_", "or_"], ("bool", "int8", "uint16", "int64")),
    "pow": ["uint8", "uint32", *REAL],
}


def assert_close(got, wanted):
    if callable(wanted):
        wanted(got)
        return

    if isinstance(wanted, tuple):
        for pair in zip(got, wanted, strict=True):
            assert_close(*pair)
        return
    wanted = np.asarray(wanted)
    if wanted.dtype.kind in "fc":
        tolerance = TOLERANCES[wanted.real.dtype.itemsize]
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance, strict=True)
    else:
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_every_op_has_a_case():
    not_in_numpy = {"to_blocks", "csr", "grad", "vjp", "jvp", "stop_gradient", "variable"}
    assert {*CASES, *not_in_numpy} == set(tensorc.ops.__all__)


@pytest.mark.parametrize("name", CASES)
@SEEDED
@hypothesis.given(data=st.data())
def test_op(name, data):
    with np.errstate(all="ignore"):
        arguments, wanted = CASES[name](Draw(data))
    op = getattr(tensorc, name)
    inspect.signature(op).bind(*arguments)
    assert_close(op(*arguments), wanted)


@pytest.mark.parametrize("name", OPERATORS)
@SEEDED
@hypothesis.given(data=st.data())
def test_operator(name, data):
    function = getattr(operator, name)

    def program(a, b):
        return function(a, b), function(a, 2), function(3, b)

    a, b = Draw(data).broadcast(OPERATORS[name], OPERATORS[name])
    with np.errstate(all="ignore"):
        expected = program(a, b)
    for got, wanted in zip(tensorc.jit(program)(a, b), expected, strict=True):
        assert_close(got, wanted)


@hypothesis.settings(SEEDED, max_examples=30)
@hypothesis.given(data=st.data())
def test_subscripts(data):
    from hypothesis.extra.numpy import basic_indices

    a = Draw(data).any(low=1)
    key = data.draw(basic_indices(a.shape, allow_newaxis=True, max_dims=4))
    assert_close(tensorc.jit(lambda x: x[key])(a), a[key])


@hypothesis.settings(SEEDED, max_examples=40)
@hypothesis.given(data=st.data())
def test_subscripts_with_tensors(data):
    d = Draw(data)
    a, joint = d.any(low=2, empty=False), d.shape(1, 2)
    items = [d.pick(0, slice(None), slice(None, None, -2), "tensor", "tensor") for _ in a.shape]
    tensors = [
        places_in(d, joint[d.integer(0, len(joint) - 1) :], extent)
        for item, extent in zip(items, a.shape, strict=True)
        if item == "tensor"
    ]
    for extra in d.pick((), (None,), (...,)):
        items.insert(d.integer(0, len(items)), extra)

    def subscripted(x, *given):
        rest = iter(given)
        return x[tuple(next(rest) if item == "tensor" else item for item in items)]

    assert_close(tensorc.jit(subscripted)(a, *tensors), subscripted(a, *tensors))
