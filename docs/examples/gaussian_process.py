"""A Gaussian process: the log-likelihood of its data, and its variance at new points.

The Cholesky factor reads half of the kernel matrix, so only that half is computed. Of the posterior's covariance, which
is written out in full, only the diagonal is.
"""

import numpy as np
import tensorc

fit = tensorc.compile("""
    K = exp(-sum((X[:, None] - X[None]) ** 2, -1) / 2) + diag_embed(noise)
    L = cholesky(K)
    w = solve_triangular(L, y)
    likelihood = -sum(w * w) / 2 - sum(log(diagonal(L) * sqrt(6.283185307179586)))

    V = solve_triangular(L, exp(-sum((X[:, None] - Z[None]) ** 2, -1) / 2))
    likelihood, 1 - diagonal(V.mT @ V)
""")

random = np.random.default_rng(0)
x, z = random.normal(size=(500, 3)), random.normal(size=(2000, 3))
y, noise = np.sin(x[:, :1]), np.full(len(x), 0.01)

likelihood, variance = fit(X=x, y=y, noise=noise, Z=z)

known, across = (np.exp(-((x[:, None] - other) ** 2).sum(-1) / 2) for other in (x, z))
known += np.diag(noise)
misfit = (y.T @ np.linalg.solve(known, y)).item()
np.testing.assert_allclose(likelihood, -(misfit + np.linalg.slogdet(2 * np.pi * known)[1]) / 2)
np.testing.assert_allclose(variance, 1 - np.diag(across.T @ np.linalg.solve(known, across)), atol=1e-9)
print(f"the log-likelihood of {likelihood:.2f} and {len(z)} variances agree with NumPy's")
