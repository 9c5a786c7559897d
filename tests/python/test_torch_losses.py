"""Gathers, and the losses that pick one class of each row."""

import logging

import pytest
from compiled import assert_matches_eager, compiled, normal, on_each_device, seeded, torch  # noqa: F401

F = torch.nn.functional


@on_each_device
def test_gather(device):
    def gather(x, i):
        return x.gather(0, i), x.gather(-1, i[:1]), x.transpose(1, 2).gather(1, i[:, :, :0])

    indices = torch.randint(3, (5, 2, 3), device=device)
    assert "gather" not in assert_matches_eager(gather, normal(3, 4, 6, device=device, grad=True), indices).left


@on_each_device
@pytest.mark.parametrize("shape", [(5,), (6, 5), (2, 5, 3)])
def test_cross_entropy(shape, device):
    def losses(x, y, weight):
        options = ({}, {"weight": weight, "ignore_index": 1}, {"weight": weight, "label_smoothing": 0.1})
        return [F.cross_entropy(x, y, reduction=how, **each) for how in ("none", "mean", "sum") for each in options]

    x, weight = normal(*shape, device=device, grad=True), normal(5, device=device).abs()
    y = torch.randint(5, shape[:1] + shape[2:] if len(shape) > 1 else (), device=device)
    left = assert_matches_eager(losses, x, y, weight).left
    # The mean of a single sample is left to PyTorch, whose devices disagree on it.
    assert {"nll_loss_forward", "nll_loss2d_forward"} & set(left) == ({"nll_loss_forward"} if shape == (5,) else set())


def test_ignored_rows_may_hold_anything():
    x, fast = torch.tensor([[torch.nan, 1], [2, 3]]), compiled(F.nll_loss)
    for targets in ([-100, 1], [-100, -100]):
        assert_matches_eager(F.nll_loss, x, torch.tensor(targets), through=fast)


LOSSES = {
    "classes": lambda s, y: F.cross_entropy(s, y, label_smoothing=0.1),
    "gather": lambda s, y: s.log_softmax(1).gather(1, y[:, None]),
    "pairs": lambda s, y: s.logsumexp(0) + s.logsumexp(1) - 2 * s.diagonal(),
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_does_not_store_its_logits(name):
    def loss(h, w, y):
        return LOSSES[name](h @ w.T, y)

    inputs = normal(2048, 32), normal(2048, 32), torch.randint(2048, (2048,))
    report = assert_matches_eager(loss, *inputs, level=logging.DEBUG)
    assert report.regions == [1]
    assert report.find("streamed in tiles")


def test_a_sure_class_has_no_loss_in_bf16():
    """The logit of the class has to cancel, so it must be rounded as the others are."""
    w = normal(2048, 64, dtype=torch.bfloat16)
    loss = compiled(lambda w, y: F.cross_entropy((w @ w.T).float(), y, reduction="none"))
    assert loss(w, torch.arange(2048)).abs().median() < 1e-3
