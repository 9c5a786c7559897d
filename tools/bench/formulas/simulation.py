"""The steps of simulations and of data analysis."""

import torch
from program import Array
from torch.nn import functional

from formulas import Formula, Maker


def _field(m: Maker, *leading: int) -> Array:
    return m.normal(*leading, *m.choose(small=(100, 130), cpu=(1000, 1300), gpu=(4000, 5000)))


def _count(m: Maker, elements: int) -> int:
    """How many items to take that have so many elements each."""
    return m.choose(small=30_000, cpu=2_000_000, gpu=30_000_000) // elements


def _periodic_laplacian(u: Array) -> Array:
    return u.roll(1, 0) + u.roll(-1, 0) + u.roll(1, 1) + u.roll(-1, 1) - 4 * u


def reaction_diffusion(m: Maker) -> Formula:
    def formula(u: Array, v: Array) -> tuple[Array, Array]:
        reaction = u * v * v
        return (
            u + 0.16 * _periodic_laplacian(u) - reaction + 0.035 * (1 - u),
            v + 0.08 * _periodic_laplacian(v) + reaction - 0.1 * v,
        )

    return Formula(formula, (_field(m), _field(m)))


def wave(m: Maker) -> Formula:
    """Fourth order in space, with zeros beyond the edges."""

    def formula(now: Array, before: Array, speed: Array) -> Array:
        u = functional.pad(now, (2, 2, 2, 2))
        near = u[1:-3, 2:-2] + u[3:-1, 2:-2] + u[2:-2, 1:-3] + u[2:-2, 3:-1]
        far = u[:-4, 2:-2] + u[4:, 2:-2] + u[2:-2, :-4] + u[2:-2, 4:]
        return 2 * now - before + speed * (4 / 3 * near - far / 12 - 5 * now)

    return Formula(formula, (_field(m), _field(m), _field(m)), trained=(0, 2))


def jacobi(m: Maker) -> Formula:
    """One sweep that keeps the boundary, and its residual."""

    def formula(u: Array, source: Array) -> tuple[Array, Array]:
        new = u.clone()
        new[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - source[1:-1, 1:-1]) / 4
        return new, (new - u).abs().max()

    return Formula(formula, (_field(m).double(), _field(m).double()))


def lattice_boltzmann(m: Maker) -> Formula:
    steps = [(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)]

    def formula(f: Array, directions: Array, weights: Array) -> Array:
        density = f.sum(0)
        velocity = (directions[..., None, None] * f[:, None]).sum(0) / density
        along = 3 * (directions[..., None, None] * velocity).sum(1)
        rest = weights[:, None, None] * density * (1 + along + along**2 / 2 - 1.5 * (velocity**2).sum(0))
        relaxed = f.lerp(rest, 0.6)
        return torch.stack([relaxed[n].roll(step, (0, 1)) for n, step in enumerate(steps)])

    f = m.normal(9, *m.choose(small=(40, 100), cpu=(400, 600), gpu=(1500, 2500))).abs() + 1
    return Formula(formula, (f, torch.tensor(steps).to(f), m.normal(9).abs()))


def total_variation(m: Maker) -> Formula:
    def formula(u: Array) -> Array:
        return (u.diff(dim=0)[:, :-1].square() + u.diff(dim=1)[:-1].square() + 1e-3).sqrt().sum()

    return Formula(formula, (_field(m),), trained=(0,))


def gravity(m: Maker) -> Formula:
    def formula(position: Array, mass: Array) -> Array:
        apart = position[None] - position[:, None]
        return (apart * (mass * (apart.square().sum(-1) + 0.01).rsqrt() ** 3)[..., None]).sum(1)

    n = m.choose(small=200, cpu=1500, gpu=8000)
    return Formula(formula, (m.normal(n, 3), m.normal(n).abs()))


def neighbour_forces(m: Maker) -> Formula:
    def formula(position: Array, neighbours: Array) -> Array:
        apart = position[neighbours] - position[:, None]
        apart = apart - 5 * (apart / 5).round()
        inverse = 1 / (apart.square().sum(-1, keepdim=True) + 0.5)
        return (apart * inverse**4 * (2 * inverse**3 - 1)).sum(1)

    n = _count(m, 96)
    near = (torch.arange(n, device=m.device)[:, None] + (m.normal(n, 32) * 100).long()) % n
    return Formula(formula, (m.normal(n, 3), near))


def boris_push(m: Maker) -> Formula:
    """Charged particles in electric and magnetic fields."""

    def formula(position: Array, velocity: Array, electric: Array, magnetic: Array) -> tuple[Array, Array]:
        kicked = velocity + 0.1 * electric
        turned = kicked + torch.linalg.cross(kicked, magnetic)
        velocity = kicked + torch.linalg.cross(turned, 2 * magnetic / (1 + magnetic.square().sum(-1, keepdim=True)))
        return position + 0.2 * velocity, velocity + 0.1 * electric

    return Formula(formula, tuple(m.normal(_count(m, 9), 3) for _ in range(4)))


def skinning(m: Maker) -> Formula:
    def formula(points: Array, weights: Array, bones: Array) -> Array:
        return torch.einsum("vb,bij,vj->vi", weights, bones, functional.pad(points, (0, 1), value=1))

    n = _count(m, 32)
    return Formula(formula, (m.normal(n, 3), m.normal(n, 24), m.normal(24, 3, 4)), trained=(0, 1, 2))


def covariances(m: Maker) -> Formula:
    """Those of Gaussian splats, seen through a camera."""

    def formula(rotation: Array, scale: Array, camera: Array) -> Array:
        axes = camera @ (rotation * scale.exp()[:, None])
        return axes @ axes.mT

    n = _count(m, 18)
    return Formula(formula, (m.normal(n, 3, 3), m.normal(n, 3), m.normal(n, 2, 3)), trained=(0, 1))


def spectral_elements(m: Maker) -> Formula:
    def formula(u: Array, d: Array, metric: Array) -> Array:
        slopes = (torch.einsum(f"{spec}->eijk", d, u) for spec in ("il,eljk", "jl,eilk", "kl,eijl"))
        return sum(metric[n] * slope for n, slope in enumerate(slopes))

    n = _count(m, 1024)
    return Formula(formula, (m.normal(n, 8, 8, 8), m.normal(8, 8), m.normal(3, n, 8, 8, 8)))


def volume_rendering(m: Maker) -> Formula:
    def formula(density: Array, colour: Array) -> Array:
        depth = functional.softplus(density) / 16
        weights = (1 - torch.exp(-depth)) * torch.exp(depth - depth.cumsum(-1))
        return (weights[..., None] * colour.sigmoid()).sum(1)

    rays = _count(m, 4 * 96)
    return Formula(formula, (m.normal(rays, 96), m.normal(rays, 96, 3)), trained=(0, 1))


def asian_option(m: Maker) -> Formula:
    def formula(noise: Array) -> Array:
        prices = 100 * (0.0002 + 0.01 * noise).cumsum(-1).exp()
        return (prices.mean(-1) - 100).relu().mean()

    return Formula(formula, (m.normal(_count(m, 252), 252),))


def black_scholes(m: Maker) -> Formula:
    def formula(price: Array, strike: Array, years: Array) -> tuple[Array, Array]:
        spread = 0.3 * years.sqrt()
        upper = ((price / strike).log() + 0.065 * years) / spread
        discounted = strike * torch.exp(-0.02 * years)
        call = price * torch.special.ndtr(upper) - discounted * torch.special.ndtr(upper - spread)
        return call, call - price + discounted

    return Formula(formula, tuple(m.normal(_count(m, 3)).abs() + 0.5 for _ in range(3)))


def box_overlaps(m: Maker) -> Formula:
    def formula(a: Array, b: Array) -> Array:
        sides = torch.minimum(a[:, None, 2:], b[:, 2:]) - torch.maximum(a[:, None, :2], b[:, :2])
        common = sides.clamp(min=0).prod(-1)
        return common / ((a[:, 2:] - a[:, :2]).prod(-1)[:, None] + (b[:, 2:] - b[:, :2]).prod(-1) - common)

    corners = (m.normal(n, 2) for n in m.choose(small=(100, 150), cpu=(1000, 1500), gpu=(5000, 7000)))
    return Formula(formula, tuple(torch.cat((corner, corner + 1), -1) for corner in corners))


def mixture(m: Maker) -> Formula:
    """The likelihood of points under 20 Gaussians."""

    def formula(x: Array, means: Array, log_scales: Array) -> Array:
        distances = ((x[:, None] - means) * torch.exp(-log_scales)).square().sum(-1)
        return (-distances / 2 - log_scales.sum(-1)).logsumexp(-1).mean()

    return Formula(formula, (m.normal(_count(m, 100), 10), m.normal(20, 10), m.normal(20, 10) / 4), trained=(1, 2))


def standardize(m: Maker) -> Formula:
    return Formula(lambda x: ((x - x.mean(0)) / x.std(0)).clamp(-3, 3), (m.normal(_count(m, 54), 54),))


def conjugate_gradient(m: Maker) -> Formula:
    """What an iteration does after its product."""

    def formula(x: Array, residual: Array, direction: Array, image: Array) -> tuple[Array, ...]:
        norm = residual @ residual
        step = norm / (direction @ image)
        residual = residual - step * image
        return x + step * direction, residual, residual + residual @ residual / norm * direction

    return Formula(formula, tuple(m.normal(_count(m, 4), dtype=torch.float64).abs() for _ in range(4)))
