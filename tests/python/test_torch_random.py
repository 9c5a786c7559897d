"""Random programs give eager PyTorch's values, gradients and errors through the backend.

A run in f64 is the truth, and the backend may be a few times as far from it as eager PyTorch is. Where eager was lucky,
runs with random rounding show how far it might have been. TENSORC_TEST_SEED and TENSORC_TEST_PROGRAMS choose the
programs.
"""

import os

import pytest
from compiled import compiled, on_each_device, torch
from torch_programs import random_program
from torch_rounding import RandomRounding

FIRST = int(os.environ.get("TENSORC_TEST_SEED", "0"))
COUNT = int(os.environ.get("TENSORC_TEST_PROGRAMS", "100"))
SLACK = 4
ULPS = 8
ERROR_OF_THE_TRUTH = 1e-12  # Eager PyTorch's `std` in f64 comes near it where the mean is large.
ROUNDED_RUNS = 12


def observe(function, program, device, seed, *, is_exact=False):
    """The results and gradients by name, or the error."""
    inputs = {name: each.to(device, copy=True) for name, each in program.inputs.items()}
    floats = {name: each.double() if is_exact else each for name, each in inputs.items() if each.is_floating_point()}
    leaves = {
        name: each.requires_grad_() for n, (name, each) in enumerate(floats.items()) if seed % 4 and (seed + n) % 5
    }
    try:
        with torch.autocast(device, program.autocast, enabled=program.autocast is not None and not is_exact):
            results = function(**inputs | floats)
    except (RuntimeError, IndexError) as error:
        return error
    seen = {f"result {n}": each.detach() for n, each in enumerate(results)}
    if roots := [each for each in results if each.requires_grad]:
        generator = torch.Generator().manual_seed(seed)
        weights = [torch.randint(-8, 9, each.shape, generator=generator).to(each) / 4 for each in roots]
        gradients = torch.autograd.grad(roots, [*leaves.values()], weights, materialize_grads=True)
        seen |= {f"gradient of {name}": each for name, each in zip(leaves, gradients, strict=True)}
    return seen


def largest(x, where):
    return x[where].abs().max().item() if where.any() else 0.0


def fault_in(got, peers, exact, program):
    """What is wrong with one tensor, beside eager's and any others. Where those disagree on inf or NaN, it may too."""
    info = torch.finfo(program.autocast or got.dtype)
    every = torch.stack([exact, *(each.double() for each in peers)])
    if not program.may_skip_nan and got[every.isnan().all(0)].isfinite().any():
        return "a NaN is lost"
    if not program.may_skip_nan and got[every.isinf().all(0)].isfinite().any():
        return "an infinity is lost"
    finite = every.isfinite().all(0) & (every.abs().amax(0) < torch.finfo(got.dtype).max / 2)
    if not got[finite].isfinite().all():
        return "a finite value is lost"
    error, of_peers = largest(got - exact, finite), max(largest(each - exact, finite) for each in peers)
    size = max(largest(exact, finite), 16 * info.smallest_normal)
    allowed = SLACK * of_peers + max(ULPS * info.eps, ERROR_OF_THE_TRUTH) * size
    return f"the error is {error:.3g}, where {allowed:.3g} is allowed" if error > allowed else None


@on_each_device
@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_a_random_program(seed, device):
    program = random_program(seed)
    print(program.description)
    function = program.function()
    eager = observe(function, program, "cpu", seed)
    if device != "cpu":
        if isinstance(eager, Exception):
            pytest.skip("an index out of range would end CUDA for the process")
        eager = observe(function, program, device, seed)
    got = observe(compiled(function), program, device, seed)
    if isinstance(eager, Exception):
        # Dynamo finds some errors itself, and wraps them.
        assert isinstance(got, type(eager) | torch._dynamo.exc.TorchRuntimeError), eager
        return
    if isinstance(got, Exception):
        raise got

    exact = observe(function, program, device, seed, is_exact=True)
    rounded = []
    for name, wanted in eager.items():
        assert (got[name].dtype, got[name].shape) == (wanted.dtype, wanted.shape), name
        if fault_in(got[name], [wanted], exact[name], program):
            for run in range(len(rounded), ROUNDED_RUNS):
                with RandomRounding(program.autocast or program.inputs["x"].dtype, run):
                    rounded.append(observe(function, program, device, seed, is_exact=True))
            others = [each[name] for each in rounded if not isinstance(each, Exception)]
            fault = fault_in(got[name], [wanted, *others], exact[name], program)
            assert not fault, f"{name}: {fault}"
