"""Linear algebra as a textbook writes it, beside an expert's rewrite."""

import math

import torch
from program import Array

from formulas import Formula, Maker


def _eye(n: int, like: Array) -> Array:
    return torch.eye(n, dtype=like.dtype, device=like.device)


def small_solves(m: Maker) -> Formula:
    n = m.pick(1 << 18, 1 << 14)
    a = m.normal(n, 8, 8)
    return Formula(lambda a, b: torch.linalg.solve(a, b), (a + 6 * _eye(8, a), m.normal(n, 8, 2)))


def small_eigh(m: Maker) -> Formula:
    """The square root of each of many 3 x 3 covariances."""

    def formula(a: Array) -> Array:
        w, v = torch.linalg.eigh(a)
        return v * w.sqrt()[..., None, :] @ v.mT

    return Formula(formula, (m.positive_definite(m.pick(1 << 14, 1 << 14), 3, dtype=torch.float32),))


def textbook_kalman(m: Maker) -> Formula:
    def formula(p: Array, h: Array, r: Array) -> Array:
        gain = p @ h.mT @ torch.linalg.inv(h @ p @ h.mT + r)
        return p - gain @ h @ p

    n = m.pick(1 << 18, 1 << 14)
    return Formula(
        formula, (m.positive_definite(n, 8), m.normal(n, 4, 8, dtype=torch.float64), m.positive_definite(n, 4))
    )


def ridge(m: Maker) -> Formula:
    def by_hand(x: Array, y: Array) -> Array:
        return torch.cholesky_solve(x.T @ y, torch.linalg.cholesky_ex(x.T @ x + _eye(x.shape[1], x)).L)

    n, width = m.pick((32768, 4096), (4096, 1024))
    return Formula(
        lambda x, y: torch.linalg.inv(x.T @ x + _eye(x.shape[1], x)) @ x.T @ y,
        (m.normal(n, width, dtype=torch.float64), m.normal(n, 1, dtype=torch.float64)),
        {"by_hand": by_hand},
    )


def kronecker_solve(m: Maker) -> Formula:
    n = m.pick(96, 48)
    return Formula(
        lambda a, b, y: torch.linalg.solve(torch.kron(a, b), y),
        (m.positive_definite(n), m.positive_definite(n), m.normal(n * n, dtype=torch.float64)),
        {"by_hand": lambda a, b, y: torch.linalg.solve(b, torch.linalg.solve(a, y.view(n, n)).T).T.flatten()},
    )


def low_rank_gaussian(m: Maker) -> Formula:
    """The log-density of factor analysis."""

    def formula(w: Array, d: Array, y: Array) -> Array:
        c = w @ w.T + torch.diag(d.exp())
        return y @ torch.linalg.solve(c, y) + torch.logdet(c)

    def by_hand(w: Array, d: Array, y: Array) -> Array:
        normal = torch.distributions.LowRankMultivariateNormal(torch.zeros_like(y), w, d.exp(), validate_args=False)
        return -2 * normal.log_prob(y) - len(y) * math.log(2 * math.pi)

    n = m.pick(8192, 2048)
    inputs = tuple(m.normal(*shape, dtype=torch.float64, scale=0.3) for shape in ((n, 32), (n,), (n,)))
    return Formula(formula, inputs, {"by_hand": by_hand}, (0, 1))


def gaussian_process(m: Maker) -> Formula:
    def formula(x: Array, scale: Array, noise: Array, y: Array) -> Array:
        z = x * scale
        k = (-(z[:, None] - z).square().sum(-1)).exp() + noise * _eye(len(x), x)
        return y @ torch.linalg.solve(k, y) + torch.logdet(k)

    def by_hand(x: Array, scale: Array, noise: Array, y: Array) -> Array:
        z = x * scale
        square = (z * z).sum(-1)
        factor = torch.linalg.cholesky_ex((2 * z @ z.T - square - square[:, None]).exp() + noise * _eye(len(x), x)).L
        whitened = torch.linalg.solve_triangular(factor, y[:, None], upper=False)
        return whitened.square().sum() + 2 * factor.diagonal().log().sum()

    n, wide = m.pick(8192, 1536), {"dtype": torch.float64, "device": m.device}
    inputs = (torch.randn(n, 4, **wide), torch.ones(4, **wide), torch.tensor(0.5, **wide), torch.randn(n, **wide))
    return Formula(formula, inputs, {"by_hand": by_hand}, (1, 2))
