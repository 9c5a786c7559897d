"""Trains a model with an attention of its own in JAX. Each head learns how far back to look."""

import jax
import jax.numpy as jnp
import tensorc

TOKENS, HEADS, WIDTH, DELAY = 16, 2, 32, 3
Parameters = dict[str, jax.Array]

# Within a window of 16, a score is a bounded product, less the square of the distance from the head's own lag.
attend = tensorc.compile("""
    S[h, i, j] = where((j <= i) & (i - j < 16),
                       tanh(sum[d](Q[i, h, d] * K[j, h, d])) - focus[h] * (i - j - lag[h]) ** 2, -inf)
    P = softmax(S, -1)
    Y[i, h, d] = sum[j](P[h, i, j] * V[j, h, d])
""")


def loss_of_one(parameters: Parameters, tokens: jax.Array) -> jax.Array:
    """The task is to recall an earlier token."""
    q, k, v = parameters["embed"][:, tokens]
    mixed = attend(Q=q, K=k, V=v, focus=parameters["focus"], lag=parameters["lag"])
    scores = jax.nn.log_softmax(mixed.reshape(-1, WIDTH) @ parameters["predict"])
    return -jnp.take_along_axis(scores[DELAY:], tokens[:-DELAY, None], 1).mean()


def step(parameters: Parameters, key: jax.Array) -> tuple[Parameters, jax.Array]:
    tokens = jax.random.randint(key, (8, 64), 0, TOKENS)
    loss, gradients = jax.value_and_grad(lambda p: jax.vmap(loss_of_one, (None, 0))(p, tokens).mean())(parameters)
    return jax.tree.map(lambda value, gradient: value - 0.03 * jnp.sign(gradient), parameters, gradients), loss


first, *keys = jax.random.split(jax.random.key(0), 151)
parameters = {
    "embed": 0.3 * jax.random.normal(first, (3, TOKENS, HEADS, WIDTH // HEADS)),
    "focus": jnp.full(HEADS, 0.2, jnp.float32),
    "lag": jnp.array([1.0, 6.0]),
    "predict": jnp.zeros((WIDTH, TOKENS)),
}
compiled_step = jax.jit(step)
for key in keys:
    parameters, loss = compiled_step(parameters, key)

lag = parameters["lag"]
print(f"the loss is {loss:.4f}, and the heads look back by {lag[0]:.1f} and {lag[1]:.1f}")
assert loss < 0.05
assert abs(lag - DELAY).min() < 0.5
