"""Functions under JAX's transformations, against the same mathematics in `jax.numpy`."""

import numpy as np
import pytest
import tensorc
from places import JAX, on
from support import run_python

jax = pytest.importorskip("jax")
jnp = jax.numpy
pytestmark = on(*JAX)

ATTENTION = tensorc.compile("softmax(tril(Q @ K.mT + bias, fill=-inf), -1) @ V")


def attention(q, k, bias, v):
    scores = q @ k.mT + bias
    return jax.nn.softmax(jnp.where(jnp.tri(*scores.shape[-2:], dtype=bool), scores, -jnp.inf)) @ v


def arrays(place, *shapes, dtype=np.float64):
    random = np.random.default_rng(0)
    parts = (1, 1j) if np.dtype(dtype).kind == "c" else (1,)
    return [place.put(sum(random.normal(size=shape) * part for part in parts).astype(dtype)) for shape in shapes]


def assert_close(got, wanted, tolerance=1e-9):
    assert jax.tree.structure(got) == jax.tree.structure(wanted)
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        np.testing.assert_allclose(np.asarray(a).astype(complex), np.asarray(b).astype(complex), tolerance, tolerance)


def loss(f):
    return lambda *inputs: jnp.sum(jnp.sin(f(*inputs)))


def over(axes, f):
    return lambda *inputs: jax.vmap(f, axes)(
        *(x if a is None else jnp.stack([x, 2 * x], a) for x, a in zip(inputs, axes, strict=True))
    )


def scanned(f):
    return lambda q, *rest: jax.lax.scan(lambda x, _: (f(x, *rest), None), q, length=2)[0]


ALL = (0, 1, 2, 3)
TRANSFORMS = {
    "jit": jax.jit,
    "grad": lambda f: jax.grad(loss(f), ALL),
    "jit of grad of one": lambda f: jax.jit(jax.value_and_grad(loss(f), 2)),
    "grad of jit": lambda f: jax.grad(loss(jax.jit(f)), (0, 3)),
    "jvp": lambda f: lambda *inputs: jax.jvp(f, inputs, inputs),
    "vmap": lambda f: over((1, None, None, 0), f),
    "vmap of grad": lambda f: over((0, None, None, None), jax.grad(loss(f), ALL)),
    "grad of vmap": lambda f: jax.grad(loss(over((None, 2, None, 0), f)), ALL),
    "jacrev": jax.jacrev,
    "hessian": lambda f: jax.jit(jax.hessian(loss(f), (0, 3))),
    "grad of grad": lambda f: jax.grad(loss(jax.grad(loss(f))), ALL),
    "grad of vmap of jvp": lambda f: jax.grad(loss(jax.jacfwd(f)), ALL),
    "linearize": lambda f: lambda *inputs: jax.linearize(f, *inputs)[1](*inputs),
    "checkpoint": lambda f: jax.jit(jax.grad(loss(jax.checkpoint(f)), ALL)),
    "scan": lambda f: jax.grad(loss(scanned(f)), ALL),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transformations(place, name):
    inputs = arrays(place, (5, 3), (5, 3), (5, 5), (5, 3))
    assert_close(TRANSFORMS[name](ATTENTION)(*inputs), jax.jit(TRANSFORMS[name](attention))(*inputs))


def test_complex_numbers_follow_jax(place):
    a, b, direction = arrays(place, (3, 3), (3, 3), (3, 3), dtype=np.complex128)

    def derivatives(f):
        gradient = jax.grad(lambda *inputs: jnp.sum(abs(f(*inputs))), (0, 1))
        return jax.vjp(f, a, b)[1](direction), jax.jvp(gradient, (a, b), (direction, direction))

    assert_close(derivatives(tensorc.compile("exp(A) @ B.mH")), derivatives(lambda a, b: jnp.exp(a) @ b.conj().T))


def test_a_linear_function_can_be_transposed(place):
    a, x = arrays(place, (4, 4), (4,), dtype=np.complex128)
    assert_close(jax.linear_transpose(lambda v: tensorc.compile("tril(A) @ v")(a, v), x)(x)[0], jnp.tril(a).T @ x)


def test_nested_arguments_numbers_and_integers(place):
    @tensorc.jit
    def f(tree, scale, power):
        rows = tensorc.take(tree["table"], tree["places"], 0)
        return {"y": tensorc.sum(rows**power) * scale, "place": tensorc.argmax(rows)}

    (table,), places = arrays(place, (4, 3), dtype=np.float32), np.array([1, 1, 3])

    def run(table, scale):
        results = f({"table": table, "places": places}, scale, power=2)
        return results["y"], results["place"]

    (value, found), gradients = jax.jit(jax.value_and_grad(run, (0, 1), has_aux=True))(table, 0.5)
    wanted = jax.value_and_grad(lambda table, scale: jnp.sum(table[places] ** 2) * scale, (0, 1))(table, 0.5)
    assert_close((value, gradients), wanted, 1e-5)
    assert found == table[places].argmax()


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_without_64_bits(place, dtype):
    with jax.enable_x64(False):
        x = arrays(place, (6, 6), dtype=np.float32)[0].astype(dtype)
        f = tensorc.compile("sum(tril(x) * s) * mean(argmax(x, 0)), sum(x > 0)")
        assert [each.dtype for each in jax.jit(f)(x, 2.0)] == [np.float32, np.int32]
        gradient = jax.grad(lambda x: f(x, 2.0)[0])(x)
        assert_close(gradient, jnp.tri(6, dtype=dtype) * 2 * x.argmax(0).mean().astype(dtype), 1e-2)


def test_it_is_a_step_of_xla_s_program(place):
    inputs = arrays(place, (5, 3), (5, 3), (5, 5), (5, 3))
    text = jax.jit(jax.grad(loss(ATTENTION), ALL)).lower(*inputs).as_text()
    assert text.count("custom_call @tensorc_call") == 2
    assert "callback" not in text
    assert "backward(" in str(jax.make_jaxpr(jax.grad(loss(ATTENTION)))(*inputs))


def test_programs_are_told_apart_by_their_content(place):
    (x,) = arrays(place, (3,))
    texts = [jax.jit(lambda x, n=n: tensorc.jit(lambda x: x * n)(x)).lower(x).as_text() for n in (2, 3, 2)]
    assert texts[0] == texts[2] != texts[1]


def test_subnormal_numbers_stay(place):
    tiny = place.put(np.full(4, 1e-30, np.float32))
    assert place.get(jax.jit(tensorc.compile("x * y"))(tiny, np.float32(1e-10))).view(np.int32).all()


SHARDED = """
import jax, numpy as np, tensorc
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

jax.config.update("jax_num_cpu_devices", 2)
x, w = jax.random.normal(jax.random.key(0), (2, 4, 4))

def gradients(f, x):
    return jax.jit(jax.grad(lambda x, w: jax.numpy.sin(f(x, w)).sum(), (0, 1)))(x, w)

for kind in (AxisType.Auto, AxisType.Explicit):
    with jax.set_mesh(mesh := jax.make_mesh((2,), ("rows",), axis_types=(kind,))):
        rows = jax.device_put(x, NamedSharding(mesh, P("rows")))
        apart = jax.shard_map(tensorc.matmul, in_specs=(P("rows"), P()), out_specs=P("rows"))
        for f in (tensorc.matmul, apart):
            np.testing.assert_allclose(gradients(f, rows), gradients(jax.numpy.matmul, rows), atol=1e-5)
        np.testing.assert_allclose(jax.jit(lambda w: tensorc.matmul(rows, w))(w), x @ w, atol=1e-5)
"""


def test_on_two_devices(place, monkeypatch):
    if place.device.platform != "cpu":
        pytest.skip("it is about the CPU")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    run_python("-c", SHARDED)


def test_faults(place):
    (x,) = arrays(place, (4,))
    with pytest.raises(Exception, match=r"tensorc: take: .* 4 is out of range"):
        jax.jit(tensorc.take)(x, place.put(np.array([4]))).block_until_ready()
    with pytest.raises(tensorc.Error, match="out= cannot"):
        jax.jit(lambda x: tensorc.exp(x, out=x))(x)
    with pytest.raises(tensorc.Error, match="rank 2"):
        jax.jit(tensorc.tril)(x)
    with pytest.raises(tensorc.Error, match="inputs are"):
        jax.jit(ATTENTION)(x)


def test_it_is_queued_among_xla_s_own_work(place):
    """Each product needs a workspace, and must neither overtake nor be overtaken by the steps around it."""
    f = tensorc.compile("sin(A @ B) @ cos(B @ A)")

    def chain(f):
        step = lambda x, _: (jnp.tanh(f(x @ x.T / 512, x) / 16), None)  # noqa: E731
        return jax.jit(lambda x: jax.lax.scan(step, x, length=4)[0])

    (x,) = arrays(place, (512, 512))
    assert_close(chain(f)(x / 8), chain(lambda a, b: jnp.sin(a @ b) @ jnp.cos(b @ a))(x / 8), 1e-7)
