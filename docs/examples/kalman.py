"""The measurement update of 10,000 Kalman filters, each with 8 states and 4 measurements, as one program."""

import numpy as np
import tensorc

update = tensorc.compile("""
    L = cholesky(H @ P @ H.mT + diag_embed(r))    # of the innovation's covariance
    W = solve_triangular(L, H @ P)
    x + W.mT @ solve_triangular(L, z - H @ x), P - W.mT @ W
""")

count, states, measurements = 10_000, 8, 4
random = np.random.default_rng(0)
root = random.normal(size=(count, states, states))
x, p = random.normal(size=(count, states, 1)), root @ root.swapaxes(1, 2)
h, z = random.normal(size=(count, measurements, states)), random.normal(size=(count, measurements, 1))
r = random.uniform(0.5, 1.5, (count, measurements))

mean, covariance = update(x=x, P=p, H=h, z=z, r=r)

gain = p @ h.swapaxes(1, 2) @ np.linalg.inv(h @ p @ h.swapaxes(1, 2) + r[..., None] * np.eye(measurements))
np.testing.assert_allclose(mean, x + gain @ (z - h @ x), atol=1e-9)
np.testing.assert_allclose(covariance, p - gain @ h @ p, atol=1e-9)
print(f"{count} means and covariances agree with NumPy's")
