"""NumPy's functions and methods give on traced tensors what they give on arrays."""

import re

import numpy as np
import pytest
import tensorc
from numpy_support import assert_as_in_numpy
from tensorc._numpy.elementwise import UFUNCS

RANDOM = np.random.default_rng(0)
INPUTS = {
    "a": RANDOM.normal(size=(4, 5)),
    "b": RANDOM.normal(size=(4, 5)),
    "f": RANDOM.normal(size=(4, 5)).astype("f4"),
    "t": RANDOM.normal(size=(2, 3, 4)),
    "v": RANDOM.normal(size=5),
    "w": RANDOM.normal(size=9),
    "s": RANDOM.normal(size=(4, 4)) + 4 * np.eye(4),
    "z": RANDOM.normal(size=(4, 5)) + 1j * RANDOM.normal(size=(4, 5)),
    "k": RANDOM.integers(-9, 9, size=(4, 5)).astype("i4"),
    "i": np.array([3, 0, -1, 3, 2]),
    "m": RANDOM.random((4, 5)) < 0.5,
    "g": np.array([[1, np.nan, 3, -np.inf], [np.nan] * 4, [np.inf, 0, np.nan, 2]]),
    "h": np.array([[1, np.nan, 3, -4], [5, 6, 7, 8], [0.5, 0, np.nan, 2]]),
}

EXPRESSIONS = """
a.sum(0); a.sum(axis=(0, 1), keepdims=True); k.sum(); k.sum(1, np.int8); m.sum(-1); a.sum(where=m); a.sum(1, initial=2)
a.prod(1); a.mean(); k.mean(0); f.mean(1, dtype="float64"); a.mean(1, where=m); a.var(0, ddof=1); z.std()
z.std(1, where=m)
a.max(1); a.min(); k.max(0, initial=3); a.max(1, where=m, initial=-1); a[:0].max(0, initial=1.5)
np.amax(a, 0, None, True)
m.any(0); m.all(); np.all(a, where=m); a.argmax(); a.argmin(1); np.argmax(a, 0, keepdims=True); np.ptp(a, 1)
a.cumsum(); k.cumsum(1, "int32"); a.cumprod(0); np.cumulative_sum(v, include_initial=True)
np.cumulative_prod(a, axis=1, include_initial=True); np.count_nonzero(k, 1); np.average(a, 1, v ** 2); np.average(k)
np.average(a, weights=b ** 2, returned=True); np.median(a); np.median(f, 0); np.median(k, 1, keepdims=True)
np.median(h, 1)
np.quantile(t, [0, 0.3, 1], (0, 2)); np.percentile(w, 37.5); np.percentile(a, [5, 95], axis=1, keepdims=True)
np.nansum(h, 1); np.nanmean(h, 0); np.nanmax(g, 1); np.nanmin(g); np.nanstd(h, 1, ddof=1); np.nanvar(h); np.nanprod(h)
np.nanargmax(h, 1); np.nanargmin(h); np.nancumsum(h, 1); np.nan_to_num(g); np.nan_to_num(g, nan=-1, posinf=9)
np.diff(a); np.diff(a, 2, 0); np.diff(m); np.diff(v, prepend=0); np.diff(a, axis=0, append=b[:2]); np.gradient(a)
np.gradient(v, 0.5, edge_order=2); np.gradient(a, np.cumsum(v ** 2), axis=1, edge_order=2); np.gradient(k, 2, 3)
np.trapezoid(a, v); np.trapezoid(a, dx=0.1, axis=0); np.cov(a); np.cov(v, v ** 2); np.cov(f, rowvar=False, bias=True)
np.cov(v); np.cov(z); np.corrcoef(a, b); np.allclose(a, a + 1e-9); np.isclose(g, g.T.T); np.array_equal(g, g, True)
a.reshape(2, 10); a.reshape((-1,)); t.reshape(4, 6, order="F"); np.reshape(a, -1); a.ravel(); a.flatten("F"); a.T.copy()
t.transpose(); t.transpose(1, 0, 2); t.transpose((2, 0, 1)); t.swapaxes(0, -1); np.moveaxis(t, (0, 1), (2, 0)); t.mT
np.permute_dims(t, (1, 2, 0)); np.matrix_transpose(t); a[:1].squeeze(); np.squeeze(a[:1, :1], 1)
np.expand_dims(a, (0, -1))
np.atleast_1d(a[0, 0]); np.atleast_2d(v, a); np.broadcast_to(v, (2, 5)); np.broadcast_arrays(v, a[:, :1])
t.diagonal(); np.diagonal(t, 1, 1, 2); np.trace(t); t.trace(0, 1, 2); np.diag(v, 1); np.diag(a, -1)
np.diagflat(a[:2, :2])
np.tril(a, -1); np.triu(m); np.tril(v); np.flip(a); np.flip(t, (0, 2)); np.fliplr(a); np.flipud(a); np.rot90(a)
np.rot90(t, -1, (1, 2))
np.roll(a, 3); np.roll(a, -1, 0); np.roll(t, (1, 7), (0, 2)); np.roll(a, (1, 2), 1); np.roll(a[:0], 1, 0)
a.repeat(2); np.repeat(a, 3, 0); np.repeat(v, [1, 0, 2, 1, 3]); np.tile(v, 2); np.tile(v, (2, 1, 3)); np.tile(t, (2, 1))
np.pad(a, 1); np.pad(k, ((0, 1), (2, 0)), constant_values=7.5); np.pad(a, (7, 9), "reflect"); np.pad(a, 6, "symmetric")
np.pad(a, [(1, 2), (0, 3)], mode="edge"); np.pad(a, 11, "wrap"); np.pad(m, 1); np.pad(a[:1], 2, "reflect")
np.concatenate([a, f]); np.concatenate((v, [1, 2])); np.concatenate([a, k], None); np.concat(t, axis=1)
np.stack([a, k], -1)
np.stack([v.sum(), 1]); np.vstack([a, v]); np.hstack([v, 2, w]); np.hstack([a, b]); np.dstack([v, v])
np.column_stack([v, a.T])
np.block([[s, a], [a.T, np.eye(5)]]); np.append(v, 1); np.delete(a, [0, 2], 1); np.delete(v, slice(2))
np.insert(v, 0, 9)
np.insert(a, 1, v, 0); np.insert(a, -1, 1, axis=1); np.split(a, 2); np.split(w, [2, 7]); np.array_split(w, 4)
np.hsplit(a, [1])
np.vsplit(a, 4); np.unstack(t, axis=1); np.lib.stride_tricks.sliding_window_view(a, (2, 3)); list(a)
np.zeros_like(k); np.ones_like(f, shape=3); np.full_like(k, 2.5); np.empty_like(a).shape; np.copy(a)
np.array(a, "f4", ndmin=3)
np.asarray(k, dtype=float); np.array([v[0], v[1] * 2, 3]); np.array([[v[0], 0], [0, v[1]]]); np.ascontiguousarray(a.T)
v + np.arange(5); f + np.arange(2, 7, dtype="f4"); v * np.arange(1, 0, -0.2); v + np.linspace(0, 1, 5)
s + np.eye(4, k=1)
np.linspace(v[0], v[1], 7, retstep=True); np.linspace(v, 1, 3, False, axis=1); v * np.logspace(0, 2, 5); s * np.tri(4)
np.meshgrid(v, w); np.meshgrid(v, w, i, indexing="ij", sparse=True); a + np.indices((4, 5)).sum(0); np.vander(v, 3)
np.full((2, 5), v); np.r_[v, 0, w]; np.c_[v, v]; a + np.mgrid[:4, :5][1]; np.sum([v, v], 0); np.exp([v[0], 1])
a.astype(int); k.astype("float32"); a.astype(np.float16); f.astype(a.dtype); z.real; z.imag; a.imag; z.conj()
np.angle(z)
a.round(1); np.round(k, -1); np.around(a * 10); round(v[0], 2); a.clip(0); a.clip(max=0); np.clip(f, -0.5, b)
np.clip(k, None, 2); np.where(m, a, 0); np.where(m, 1, 2.5); np.where(k, f, -1); np.select([a > 1, a < 0], [a, -a], 9)
np.sinc(a); np.isposinf(g); np.isneginf(g); divmod(a, 0.3); k ^ 5; k << 2; 1 << abs(k); k >> k; a * [1, 2, 3, 4, 5]
np.add(f, f, dtype=float); np.float32(2) * a; np.sqrt(2) * f; f * np.pi; np.iscomplexobj(z); np.size(a, 1); np.ndim(t)
a[i]; a[:, i]; a[i, i]; a[[0, 2]]; a[:, [4, 0]]; a[[], :]; t[0, :, i]; a[np.arange(4), i[:4]]; a[i[0]]
a[np.triu_indices(4, 1)]
a[np.eye(4, 5, dtype=bool)]; t[:, np.array([True, False, True])]; a[np.ix_([0, 2], [1, 3])]; np.arange(9.0)[i]
a.take(i); np.take(a, i, 1, mode="clip"); np.take_along_axis(a, a.argsort(1), 1); np.compress([1, 0, 1], a, 0)
np.choose(abs(k) % 2, [a, 7]); np.unravel_index(a.argmax(), a.shape); np.sort(a, 0); np.sort(g, None)
k.argsort(stable=True)
np.partition(w, 3)[3]; w[np.argpartition(w, 3)[3]]; np.searchsorted(np.sort(w), a)
np.searchsorted([-1, 0, 1], k, "right")
np.searchsorted(np.sort(g, None), g); w.searchsorted(v, sorter=w.argsort()); np.digitize(a, [-1, 0, 1])
np.digitize(k, [3, 0], True)
np.isin(k, i); np.isin(k, np.arange(0, 100, 2), invert=True); np.interp(a, np.sort(w), w)
np.interp(k, [0, 2], [5, 1], left=-1)
np.histogram(a); np.histogram(k, 4, (-8, 8), weights=a); np.histogram(w, [-1, 0, 0.5, 2], density=True)
a[m].sum(); a[a > 0].mean(); np.exp(a[m] * 2).max(); k[m].min(); (a[m] - b[m]).std(ddof=1); a[m[:, 0]].mean(0)
np.all(a[m] < 9)
a.dot(v); np.dot(t, t.mT); np.dot(2, v); np.inner(a, b); np.vdot(z, z); np.vecdot(z, a, axis=0); np.outer(v, w)
np.kron(v, a)
np.matmul(a, v); np.tensordot(t, s, 1); np.tensordot(a, b, ([0], [0])); np.cross(t[..., :3], v[:3])
np.cross(t, t ** 2, axis=1)
np.einsum("ij,kj->ik", a, b, optimize=True); np.einsum(a, [0, 1], v, [1], [0]); np.einsum(s, [0, 0]); np.polyval(v, a)
np.convolve(w, v); np.convolve(w, v[:4], "same"); np.convolve(v[:4], w, "same"); np.convolve(k[0], [1, 2], "valid")
np.correlate(w, v); np.correlate(v[:4], w, "same"); np.correlate(w, v[:4], "same"); np.correlate(z[0], z[1, :2], "full")
np.add.reduce(a); np.maximum.reduce(a, 1, keepdims=True); np.logaddexp.reduce(v); np.bitwise_or.reduce(k, 1)
np.add.accumulate(a)
np.maximum.accumulate(w); np.logical_xor.accumulate(m, 1); np.subtract.outer(v, w); np.multiply.outer(a, [1, 2])
np.apply_along_axis(np.sum, 0, a); np.apply_along_axis(lambda r: np.outer(r, r), 1, t); np.resize(v, (2, 4))
np.lexsort([a, k])
np.ravel_multi_index((i % 4, i % 2), (4, 5)); np.piecewise(a, [a < 0, a < -1], [np.exp, 2, np.sqrt])
s[np.triu_indices_from(s)]
np.linalg.solve(s, a); np.linalg.inv(s); np.linalg.det(s); np.linalg.slogdet(s).logabsdet
np.linalg.cholesky(s @ s.T, upper=True)
np.linalg.eigh(s).eigenvalues; np.linalg.eigvalsh(s, "U"); abs(np.linalg.qr(a).R); np.linalg.svd(a, compute_uv=False)
np.linalg.svd(t).S; np.linalg.svdvals(z); np.linalg.pinv(a); np.linalg.pinv(np.outer(v, w), 1e-10)
np.linalg.matrix_rank(np.outer(v, w))
np.linalg.matrix_rank(t, 1.0); np.linalg.matrix_power(s, 5); np.linalg.matrix_power(s, -3)
np.linalg.matrix_power(k[:, :4], 0)
np.linalg.lstsq(a.T, v)[0]; np.linalg.lstsq(a.T, v)[2:]; np.linalg.multi_dot([s, a, v]); np.linalg.cond(s)
np.linalg.cond(s, 1)
np.linalg.norm(a); np.linalg.norm(a, np.inf, 1); np.linalg.matrix_norm(t, ord="nuc")
np.linalg.vector_norm(t, axis=(0, 2), ord=3)
np.linalg.vector_norm(t, keepdims=True); np.linalg.trace(t); np.linalg.diagonal(t, offset=1); np.linalg.outer(v, w)
np.linalg.cross(t[..., :3], v[:3]); v * np.fft.fft(np.arange(5)).real; v[: np.unique(np.arange(6) // 2).size]
"""


def as_function(expression):
    names = [name for name in INPUTS if re.search(rf"(?<![\w.\"]){name}\b(?![\"=])", expression)]
    return eval(f"lambda {', '.join(names)}: {expression}", {"np": np}), [INPUTS[name] for name in names]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("expression", re.split(r"; |\n", EXPRESSIONS.strip()))
def test_expression(expression):
    body, arguments = as_function(expression)
    assert_as_in_numpy(body, *arguments)


EDGES = np.array([0.0, -0.0, 1e-30, 0.25, -0.5, 1, -1, 1.5, 2.5, -8, 30, 1000, 1e30, np.inf, -np.inf, np.nan])
OWN = sorted(name for name in UFUNCS if hasattr(np, name) and getattr(np, name).__name__ == name)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "int16", "uint8"])
@pytest.mark.parametrize("name", OWN)
def test_ufunc(name, dtype):
    ufunc, is_float = getattr(np, name), dtype.startswith("float")
    with np.errstate(all="ignore"):
        x = (EDGES if is_float else np.array([0, 1, 2, 7, 9, 17, 100, -1, -6])).astype(dtype)
        operands = [x] if ufunc.nin == 1 else [x[:, None], x if is_float or "power" not in name else abs(x)]
        if name == "reciprocal" and not is_float:
            operands = [x[1:]]
        try:
            ufunc(*operands)
        except TypeError:
            with pytest.raises(tensorc.Error):
                tensorc.jit(ufunc_of(name))(*operands)
            return
    assert_as_in_numpy(ufunc_of(name), *operands)


def ufunc_of(name):
    return lambda *operands: getattr(np, name)(*operands)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("a if a.sum() > 0 else -a", r"Python cannot branch on it: use np.where"),
        ("a * float(v[0])", r"float\(\) and the math module cannot take it"),
        ("a[m]", "number of elements that it picks is unknown: use np.where"),
        ("len(a[m])", "np.count_nonzero"),
        ("a[m[0]]", r"the mask Expr\(bool\[5\]\) does not match"),
        ("np.where(m)", "use np.where.condition, x, y."),
        ("np.unique(k)", "the shape that np.unique gives is unknown"),
        ("np.bincount(i)", "np.add.at"),
        ("np.fft.fft(v)", "np.fft.fft cannot take it, as tensorc lacks that function"),
        ("np.emath.sqrt(v)", "lacks that function"),
        ("np.zeros(i[0])", "pass a Python int"),
        ("a[: i[0]]", "a slice's bound"),
        ("v.tolist()", "return the tensor"),
        ("f'{v[0]:.2f}'", "cannot be printed"),
        ("np.quantile(a, 0.5, weights=b)", "unexpected keyword argument .weights"),
        ("np.quantile(a, 0.5, method='lower')", "takes only 'linear'"),
        ("np.quantile(a, 2)", "q must be from 0 to 1"),
        ("np.quantile(a, v)", "from 0 to 1"),
        ("np.repeat(v, i)", "the length that np.repeat gives is unknown"),
        ("np.linalg.lstsq(a.T, v)", "residuals"),
        ("np.subtract.reduce(a)", "not associative"),
        ("np.split(v, 2)", "array_split"),
        ("np.add(a, b, out=k)", "cannot hold the result"),
        ("a + np.random.normal(size=5)", "random numbers would be drawn once"),
        ("a + np.random.default_rng().normal(size=5)", "pass them as an argument"),
        ("a ^ 2", r"for a power, write \*\*"),
    ],
)
def test_what_cannot_be_traced_says_why(expression, message):
    body, arguments = as_function(expression)
    with pytest.raises(tensorc.Error, match=message):
        tensorc.jit(body)(*arguments)
