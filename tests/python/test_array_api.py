"""Code that others wrote for any array API namespace, and the namespace itself."""

import functools
import inspect
import os

import numpy as np
import pytest
import tensorc
from numpy_support import assert_as_in_numpy, assert_like

RANDOM = np.random.default_rng(20)
A, B = RANDOM.normal(size=(2, 4, 6))
P = RANDOM.uniform(0.05, 0.95, (4, 6))
V = RANDOM.normal(size=7)
IMAGES = RANDOM.normal(size=(2, 3, 4, 6)).astype(np.float32)
EDGES = np.array([-np.inf, -800, -1, -0.0, 0, 1e-300, 0.5, 1, 800, np.inf, np.nan])

# Their shapes depend on the data.
ABSENT = {"unique_all", "unique_counts", "unique_inverse", "unique_values"}


@functools.cache
def namespace():
    found = []
    tensorc.jit(lambda x: found.append(x.__array_namespace__()) or x)(A)
    return found[0]


def functions_of(module):
    return {name: each for name, each in vars(module).items() if inspect.isfunction(each) and name[0] != "_"}


@pytest.mark.parametrize("part", ["", "linalg"])
def test_the_namespace_has_each_function_of_the_standard(part):
    strict = pytest.importorskip("array_api_strict")
    theirs, ours = (getattr(strict, part), getattr(namespace(), part)) if part else (strict, namespace())
    names = {name for name in functions_of(theirs) if name in theirs.__all__ and "array_api_strict" not in name}
    assert {name for name in names if not hasattr(ours, name)} == (ABSENT if not part else {"eig", "eigvals"} & names)

    for name in names & set(dir(ours)):
        parameters = inspect.signature(getattr(theirs, name)).parameters.values()
        keywords = {each.name: None for each in parameters if each.kind is each.KEYWORD_ONLY}
        inspect.signature(getattr(ours, name)).bind_partial(**keywords)


@pytest.fixture(scope="module")
def scipy():
    assert os.environ["SCIPY_ARRAY_API"] == "1"
    for name in ("special", "stats", "integrate", "linalg", "optimize", "spatial.transform", "constants"):
        pytest.importorskip(f"scipy.{name}")
    return pytest.importorskip("scipy", "1.16")


@pytest.mark.parametrize(
    "expression",
    [
        "special.logsumexp(a, axis=1)",
        "special.logsumexp(a, axis=0, b=p, keepdims=True)",
        "special.softmax(a, axis=0)",
        "special.log_softmax(a)",
        "special.erf(a) + special.expit(a) + special.entr(p) + special.logit(p)",
        "stats.zscore(a, axis=1, ddof=1)",
        "stats.gmean(p, axis=1)",
        "integrate.trapezoid(a, dx=0.5)",
        "integrate.simpson(v)",
        "integrate.cumulative_trapezoid(a, axis=0)",
        "linalg.block_diag(a, b)",
        "optimize.rosen(v)",
        "optimize.rosen_der(v)",
        "optimize.rosen_hess_prod(v, v * 2)",
        "constants.convert_temperature(a, 'Celsius', 'Fahrenheit')",
        "spatial.transform.Rotation.from_quat(a[:, :4]).as_matrix()",
        "spatial.transform.Rotation.from_rotvec(a[:, :3]).apply(b[:, :3])",
    ],
)
def test_scipy(scipy, expression):
    # SciPy's own code runs, since the function is found only while the body does.
    def body(a, b, p, v):
        return eval(expression, dict(vars(__import__("scipy"))), {"a": a, "b": b, "p": p, "v": v})

    assert_as_in_numpy(body, A, B, P, V)


def test_scipy_is_differentiated(scipy):
    assert_like(tensorc.grad(scipy.optimize.rosen)(V), scipy.optimize.rosen_der(V))


@pytest.mark.parametrize(
    "name", ["erf", "expit", "logit", "log_expit", "entr", "softplus", "xlogy", "xlog1py", "rel_entr"]
)
def test_special_functions_at_the_edges(scipy, name):
    namespace()
    from tensorc._numpy import special

    operands = (EDGES[:, None], EDGES) if name in ("xlogy", "xlog1py", "rel_entr") else (EDGES,)
    with np.errstate(all="ignore"):
        wanted = getattr(scipy.special, name)(*operands)
    assert_like(tensorc.jit(lambda *given: getattr(special, name)(*given))(*operands), wanted)


def test_scipys_special_functions_meet_numpys_own(scipy):
    special = scipy.special

    def body(a, p):
        shifted = a + np.asarray(p)
        signed = special.logsumexp(shifted, 1, p - 0.5, return_sign=True)
        return special.softmax(shifted), special.log_softmax(shifted, 1), special.logsumexp(shifted, (0, 1)), *signed

    assert_as_in_numpy(body, A, P)


@pytest.mark.parametrize("module", ["einops", "einops.array_api"])
@pytest.mark.parametrize(
    "expression",
    [
        "rearrange(x, 'b c (h p) (w q) -> b (h w) (c p q)', p=2, q=3)",
        "rearrange([x, 2 * x], 'n b ... -> (b n) ...')",
        "reduce(x, 'b c (h 2) (w 2) -> b c h w', 'max')",
        "reduce(x, 'b c h w -> b () c', 'mean')",
        "repeat(x, 'b c h w -> b c (h 2) w k', k=3)",
        "pack([x, x[:, 0]], 'b * w')[0]",
        "unpack(x, [(1,), (2,)], 'b * h w')",
    ],
)
def test_einops(module, expression):
    names = vars(pytest.importorskip(module))
    assert_as_in_numpy(lambda x: eval(expression, dict(names), {"x": x}), IMAGES)


def test_einops_einsum():
    einops = pytest.importorskip("einops")
    assert_as_in_numpy(lambda a, b: einops.einsum(a, b, "query width, key width -> query key"), A, B)
