"""Coupled-cluster doubles (CCD) in spin orbitals: the whole update of the amplitudes, as a textbook writes it.

The letters i to l are occupied orbitals, and a to d virtual ones. The integrals and the amplitudes change sign when
either pair of indices is swapped. Once tensorc is told so, each ladder term takes an eighth of the work.
"""

from functools import partial
from typing import Any

import numpy as np
import tensorc

ops: Any = tensorc
einsum = partial(np.einsum, optimize=True)


def swap_ab(x: Any) -> Any:
    return x.swapaxes(0, 1)


def swap_ij(x: Any) -> Any:
    return x.swapaxes(2, 3)


def update(t: Any, vvoo: Any, vvvv: Any, oooo: Any, ovvo: Any, gaps: Any) -> tuple[Any, Any]:
    """The new amplitudes t[a, b, i, j], and their correlation energy."""
    holes = oooo + 0.5 * einsum("cdkl,cdij->klij", vvoo, t)
    ladders = 0.5 * einsum("abcd,cdij->abij", vvvv, t) + 0.5 * einsum("klij,abkl->abij", holes, t)
    rings = einsum("kbcj,acik->abij", ovvo + 0.5 * einsum("cdkl,bdjl->kbcj", vvoo, t), t)
    rings = rings - swap_ab(rings)
    occupied = 0.5 * einsum("cdkl,cdjl,abik->abij", vvoo, t, t)
    virtual = 0.5 * einsum("cdkl,bdkl,acij->abij", vvoo, t, t)
    residual = vvoo + ladders + (rings - swap_ij(rings)) - (occupied - swap_ij(occupied)) - (virtual - swap_ab(virtual))
    pair_gaps = gaps[:, None, :, None] + gaps[None, :, None, :]
    amplitudes = -residual / pair_gaps
    return amplitudes, 0.25 * (vvoo * amplitudes).sum()


@tensorc.jit
def compiled_update(t: Any, vvoo: Any, vvvv: Any, oooo: Any, ovvo: Any, gaps: Any) -> tuple[Any, Any]:
    t, vvoo, vvvv, oooo = (ops.antisymmetric(ops.antisymmetric(x), axes=(0, 1)) for x in (t, vvoo, vvvv, oooo))
    return update(t, vvoo, vvvv, oooo, ovvo, gaps)


occupied, virtual = 8, 32
random = np.random.default_rng(0)
integrals = 0.003 * random.normal(size=(occupied + virtual,) * 4)
integrals = integrals + integrals.transpose(2, 3, 0, 1)
integrals = integrals - swap_ab(integrals)
integrals = integrals - swap_ij(integrals)
o, v = slice(occupied), slice(occupied, None)
gaps = random.uniform(1, 2, (virtual, 1)) + random.uniform(1, 2, occupied)
system = (integrals[v, v, o, o], integrals[v, v, v, v], integrals[o, o, o, o], integrals[o, v, v, o], gaps)

t = expected = np.zeros((virtual, virtual, occupied, occupied))
for _ in range(12):
    previous = t
    t, energy = compiled_update(t, *system)
    expected, expected_energy = update(expected, *system)

np.testing.assert_allclose(t, previous, atol=1e-9)
np.testing.assert_allclose(t, expected, atol=1e-14)
np.testing.assert_allclose(energy, expected_energy)
print(f"the amplitudes have converged and agree with NumPy's; the correlation energy is {energy:.6f}")
