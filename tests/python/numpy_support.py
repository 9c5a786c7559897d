"""Compares a function under `jit` with the same function in NumPy."""

import copy

import numpy as np
import tensorc

TOLERANCES = {2: 4e-3, 4: 2e-5, 8: 1e-11}  # By the bytes of a real number.


def assert_like(got, wanted):
    if isinstance(wanted, dict):
        assert list(got) == list(wanted)
        got, wanted = [*got.values()], [*wanted.values()]
    if isinstance(wanted, tuple | list):
        assert len(got) == len(wanted)
        for pair in zip(got, wanted, strict=True):
            assert_like(*pair)
        return
    if wanted is None:
        assert got is None
        return
    got, wanted = np.asarray(got), np.asarray(wanted)
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    tolerance = TOLERANCES[wanted.real.itemsize] if wanted.dtype.kind in "fc" else 0
    np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)


def assert_as_in_numpy(body, *arguments, **named):
    """Twice, since the first call may take another way. What it does to its arguments counts too."""
    function = tensorc.jit(body)
    for _ in range(2):
        ours, theirs = copy.deepcopy((arguments, named)), copy.deepcopy((arguments, named))
        with np.errstate(all="ignore"):
            wanted = body(*theirs[0], **theirs[1])
        assert_like(function(*ours[0], **ours[1]), wanted)
        for got, expected in zip(ours[0], theirs[0], strict=True):
            if isinstance(got, np.ndarray | dict):
                assert_like(got, expected)
    return function
