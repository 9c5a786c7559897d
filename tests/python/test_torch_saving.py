"""What the backend saves for the backward pass is safe from the caller's changes, and is freed after its last use."""

import pytest
from compiled import assert_matches_eager, compiled, normal, on_each_device, seeded, torch  # noqa: F401
from tensorc.torch import _region, _stages
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils.checkpoint import checkpoint

F = torch.nn.functional

# Eager PyTorch saves neither x nor the first result.
UNSAVED = {
    "masked": lambda x, w: (x + 1, x.tril() @ x.tril() @ w),
    "scaled": lambda x, w: (x + 1, (x * 2).sin() * w),
    "sliced": lambda x, w: (x + 1, (x.T[1:] + 1).cos() @ w),
    "result": lambda x, w: (y := x @ w.detach().exp(), (y + 1).sin() * (y - 1).cos()),
}


@on_each_device
@pytest.mark.parametrize("name", UNSAVED)
def test_what_eager_does_not_save_may_change_between_the_passes(name, device):
    leaves = normal(4, 4, device=device, grad=True), normal(4, 4, device=device, grad=True)

    def gradient(function):
        x = leaves[0] * 1
        first, second = function(x, leaves[1])
        x.mul_(3)
        first.mul_(3)
        return torch.autograd.grad(first.sum() + second.sum(), leaves, allow_unused=True)

    torch.testing.assert_close(gradient(compiled(UNSAVED[name])), gradient(UNSAVED[name]), rtol=1e-4, atol=1e-4)


@on_each_device
@pytest.mark.parametrize("read", [torch.tril, lambda b: b], ids=["masked", "plain"])
def test_the_function_may_change_another_view_of_a_saved_input(read, device):
    def step(a, b):
        a.add_(1)
        return (a * 2) @ read(b)

    leaf = normal(2, 4, 4, device=device, grad=True)

    def gradient(function):
        both = leaf * 1
        return torch.autograd.grad(function(both[0], both[1]).sum(), leaf)

    torch.testing.assert_close(gradient(compiled(step)), gradient(step))


def test_an_input_that_eager_saves_is_not_copied():
    x, w, saved = normal(4, 4, grad=True), normal(4, 4, grad=True), set()
    with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.add(each.data_ptr()), lambda _: None):
        compiled(lambda x, w: F.linear(x, w))(x, w)
    assert saved == {x.data_ptr(), w.data_ptr()}


def test_a_large_parameter_is_not_copied_for_a_few_of_its_rows():
    table, sizes = torch.nn.Parameter(normal(1000, 8)), []
    with torch.autograd.graph.saved_tensors_hooks(lambda each: sizes.append(each.numel()), lambda _: None):
        compiled(lambda rows: (table[rows] + table[:2]).sin())(torch.tensor([5, 7]))
    assert max(sizes) == 16


def test_random_numbers_are_drawn_as_often_as_in_eager():
    def noisy(x):
        return (
            checkpoint(lambda x: F.dropout(x).sin(), x, use_reentrant=False) * torch.randn_like(x) * torch.randn_like(x)
        )

    assert_matches_eager(noisy, normal(4, 4, grad=True))


def test_a_graph_may_be_retained_after_one_was_not():
    fast, x = compiled(lambda x: (x @ x).sin()), normal(4, 4, grad=True)
    wanted, total = torch.autograd.grad(fast(x).sum(), x), fast(x).sum()
    for _ in range(2):
        torch.testing.assert_close(torch.autograd.grad(total, x, retain_graph=True), wanted)


LAYERS = {
    "left to PyTorch": lambda x, w: F.conv1d(x[..., None], w[..., None])[..., 0].tanh(),
    "all taken": lambda x, w: (x @ w).tanh(),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_activations_are_freed_as_the_backward_pass_goes(layer, monkeypatch):
    def model(x, weights):
        for w in weights:
            x = LAYERS[layer](x, w)
        return x.sum()

    x, weights = normal(512, 8), [(normal(8, 8) / 3).requires_grad_() for _ in range(24)]
    saved, counts, run = [], [], _region.Region.run

    def note(tensor):
        if tensor.numel() == x.numel():
            saved.append(StorageWeakRef(tensor.untyped_storage()))
        return tensor.detach()

    def count_and_run(*arguments):
        counts.append(sum(not each.expired() for each in saved))
        return run(*arguments)

    monkeypatch.setattr(_stages, "_LEAST_FREED_BYTES", x.nbytes)
    monkeypatch.setattr(_region.Region, "run", count_and_run)
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        loss = compiled(model)(x, weights)
    got = torch.autograd.grad(loss, weights)
    assert len(saved) >= len(weights)
    assert counts[-1] <= len(saved) / 3
    torch.testing.assert_close(got, torch.autograd.grad(model(x, weights), weights), rtol=1e-3, atol=1e-3)
