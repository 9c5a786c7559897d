"""A step of the Muon optimizer, which makes its update nearly orthogonal by five Newton-Schulz iterations.

Two of the three products in each are symmetric, so half of them is computed. The same function runs on NumPy's arrays.
"""

from typing import Any

import numpy as np
import tensorc


def step(weight: Any, momentum: Any, gradient: Any, rate: Any, ops: Any = tensorc) -> tuple[Any, Any]:
    momentum = 0.95 * momentum + gradient
    x = momentum / ops.sqrt(ops.sum(momentum * momentum))
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * (gram @ gram) - 4.775 * gram) @ x
    return weight - rate * x, momentum


weight, momentum, gradient = np.random.default_rng(0).standard_normal((3, 512, 768), np.float32)
wanted = step(weight, momentum, gradient, 0.02, ops=np)

tensorc.jit(step)(weight, momentum, gradient, 0.02, out=(weight, momentum))

np.testing.assert_allclose((weight, momentum), wanted, atol=1e-5)
print("the weights and the momentum, both updated in place, agree with NumPy's")
