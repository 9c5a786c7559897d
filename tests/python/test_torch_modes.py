"""The modes of `torch.compile`, of which two replay CUDA graphs."""

import copy

import pytest
from compiled import assert_matches_eager, compiled, normal, on_each_device, reporting, seeded, torch  # noqa: F401
from tensorc.torch import _stages
from tensorc.torch._region import Region

nn = torch.nn
on_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture
def runs(monkeypatch):
    """A replay does not run the regions."""
    regions, run = [], Region.run
    monkeypatch.setattr(Region, "run", lambda self, *arguments: regions.append(self) or run(self, *arguments))
    return regions


def classifier():
    layers = nn.Embedding(50, 64), nn.Linear(64, 96), nn.GELU(), nn.LayerNorm(96), nn.Linear(96, 50)
    return nn.Sequential(*layers).cuda()


def loss_of(model):
    return lambda ids: nn.functional.cross_entropy(model(ids), ids)


@on_each_device
@pytest.mark.parametrize("mode", ["default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"])
def test_each_mode_gives_the_same(mode, device):
    def function(x):
        return (x.tril() @ x).sin()

    assert_matches_eager(function, normal(6, 6, device=device, grad=True), through=compiled(function, mode=mode))


@on_a_gpu
@pytest.mark.parametrize("dynamic", [False, True])
def test_training_is_replayed(dynamic, runs):
    model = classifier()
    reference, counts = copy.deepcopy(model), []
    losses = compiled(loss_of(model), mode="reduce-overhead", dynamic=dynamic), loss_of(reference)
    optimizer = torch.optim.SGD([*model.parameters(), *reference.parameters()], lr=0.1)
    for step in range(10):
        ids = torch.randint(50, (40 + 8 * (dynamic and step % 2),), device="cuda")
        for loss in losses:
            loss(ids).backward()
        optimizer.step()
        optimizer.zero_grad()
        counts.append(len(runs))
    assert counts[0] > 0
    assert counts[-1] == counts[-4]
    torch.testing.assert_close(list(model.parameters()), list(reference.parameters()), rtol=1e-4, atol=1e-4)


@on_a_gpu
def test_inference_is_replayed(runs):
    model = classifier()
    function = compiled(loss_of(model), mode="reduce-overhead")
    with torch.no_grad():
        for _ in range(8):
            ids = torch.randint(50, (40,), device="cuda")
            torch.testing.assert_close(function(ids), loss_of(model)(ids))
    assert 0 < len(runs) < 8


@on_a_gpu
def test_a_retained_graph_keeps_what_was_saved(monkeypatch):
    monkeypatch.setattr(_stages, "_LEAST_REUSED_BYTES", 0)
    model, ids = classifier(), torch.randint(50, (40,), device="cuda")
    function = compiled(loss_of(model), mode="reduce-overhead")
    wanted = torch.autograd.grad(loss_of(model)(ids), model[1].weight)
    for passes in (1, 1, 1, 2, 2, 1):
        loss = function(ids)
        for left in reversed(range(passes)):
            torch.testing.assert_close(torch.autograd.grad(loss, model[1].weight, retain_graph=left > 0), wanted)


@on_a_gpu
def test_a_pass_that_waits_is_not_recorded():
    function, x = compiled(torch.linalg.cholesky, mode="reduce-overhead"), torch.eye(4, device="cuda")
    with reporting() as report:
        for _ in range(3):
            torch.testing.assert_close(function(4 * x), 2 * x)
    assert report.find("no CUDA graph, since .* waits for the GPU")
    with pytest.raises(torch.linalg.LinAlgError):
        function(-x)
