"""With cores to spare, the regions of both passes are planned side by side."""

import threading

import pytest
from compiled import assert_matches_eager, compiled, normal, on_each_device, seeded, torch  # noqa: F401
from tensorc import _core
from tensorc.torch._region import Region


@pytest.fixture
def tracers(monkeypatch):
    """The thread of each trace, on a machine of eight cores."""
    names, trace = [], Region._trace

    def noted(*arguments):
        names.append(threading.current_thread().name)
        return trace(*arguments)

    monkeypatch.setattr(_core, "cpu_threads", lambda: 8)
    monkeypatch.setattr(Region, "_trace", noted)
    return names


def loss_and_logits(x, first, second):
    logits = (x @ first).tanh().cummax(1).values @ second
    return logits.logsumexp(1).mean(), logits


def layers(device):
    return [normal(*shape, device=device, grad=True) for shape in ((300, 8), (8, 16), (16, 256))]


@on_each_device
@pytest.mark.parametrize("dynamic", [False, True])
def test_no_call_has_to_plan(tracers, device, dynamic):
    inputs = layers(device)
    got = torch.autograd.grad(compiled(loss_and_logits, dynamic=dynamic)(*inputs)[0], inputs)
    torch.testing.assert_close(got, torch.autograd.grad(loss_and_logits(*inputs)[0], inputs), rtol=1e-3, atol=1e-4)
    assert len(tracers) >= 3
    assert all(name.startswith("tensorc") for name in tracers)


@on_each_device
def test_a_wrong_guess_changes_no_result(tracers, device):
    assert_matches_eager(loss_and_logits, *layers(device), tolerance=1e-2)
    assert not all(name.startswith("tensorc") for name in tracers)


def test_the_call_raises_the_errors(tracers):
    def look_up(table, ids):
        return table[ids].cummax(0).values * 2

    with pytest.raises(IndexError):
        compiled(look_up)(normal(4, 3), torch.tensor([1, 4]))
    assert tracers
