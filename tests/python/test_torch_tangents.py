"""Results that the loss does not depend on."""

import pytest
from compiled import compiled, normal, on_each_device, seeded, torch  # noqa: F401
from tensorc.torch._region import Region


def logits_and_loss(x, weight):
    logits = x @ weight
    return logits, logits.logsumexp(-1).mean(), logits.cummax(0).values


@on_each_device
@pytest.mark.parametrize("dynamic", [False, True])
def test_any_of_the_results_may_go_into_the_loss(dynamic, device):
    function = compiled(logits_and_loss, dynamic=dynamic)
    for rows, used in ((300, [1]), (300, [0]), (300, [0, 1, 2]), (310, [2]), (310, [1])):
        inputs = normal(rows, 8, device=device, grad=True), normal(8, 400, device=device, grad=True)
        got, wanted = (
            torch.autograd.grad(sum(results[n].square().mean() for n in used), inputs)
            for results in (function(*inputs), logits_and_loss(*inputs))
        )
        torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-4)


@on_each_device
def test_the_gradient_of_an_unused_result_takes_no_memory(device, monkeypatch):
    seen, run = [], Region.run
    monkeypatch.setattr(Region, "run", lambda self, *arguments: seen.extend(arguments) or run(self, *arguments))
    compiled(lambda x: (x.sin(), x.cos().sum()))(normal(300, 400, device=device, grad=True))[1].backward()
    assert [each.stride() for each in seen if each.ndim == 2].count((0, 0)) == 1


def test_a_gradient_that_is_only_handed_on_can_be_added_to():
    x, y = normal(300, 400, grad=True), normal(3, grad=True)
    for _ in range(2):
        compiled(lambda x, y: (x + 1, y.sum()))(x, y)[1].backward()
    assert torch.equal(x.grad.add_(1), torch.ones(300, 400))
