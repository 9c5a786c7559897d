"""A model whose lengths keep changing is planned and compiled once."""

import math

import pytest
import tensorc

torch = pytest.importorskip("torch")
F = torch.nn.functional

WIDTH, WORDS = 16, 50


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = torch.nn.Embedding(WORDS, WIDTH), torch.nn.Embedding(200, WIDTH)
        self.norm, self.qkv = torch.nn.LayerNorm(WIDTH), torch.nn.Linear(WIDTH, 3 * WIDTH)

    def forward(self, ids, past=None):
        start = 0 if past is None else past[0].shape[2]
        x = self.words(ids) + self.places(torch.arange(start, start + ids.shape[1]))
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        if past is not None:
            k, v = torch.cat((past[0], k), 2), torch.cat((past[1], v), 2)
        hidden = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).triu(start + 1)
        x = x + ((q @ k.mT).masked_fill(hidden, -math.inf).softmax(-1) @ v).transpose(1, 2).flatten(2)
        return x @ self.words.weight.T, (k, v)


def loss_of(model, ids):
    logits = model(ids)[0]
    return F.cross_entropy(logits[:, :-1].flatten(0, 1), ids[:, 1:].flatten()) + logits.mean(1).square().mean()


@pytest.fixture
def traces(monkeypatch):
    from tensorc.torch._region import Region

    torch._dynamo.reset()
    torch.manual_seed(0)
    seen, trace = [], Region._trace
    monkeypatch.setattr(Region, "_trace", lambda *arguments: seen.append(None) or trace(*arguments))
    return lambda: (len(seen), tensorc.cache_info().compilations)


@torch.no_grad()
def test_generation(traces):
    model = Model()
    compiled = torch.compile(model, backend="tensorc")
    ids, past, settled = torch.randint(WORDS, (1, 5)), None, None
    for step in range(80):
        wanted = model(ids, past)
        logits, past = compiled(ids, past)
        torch.testing.assert_close((logits, past), wanted, atol=1e-4, rtol=1e-4)
        ids = logits[:, -1:].argmax(-1)
        settled = traces() if step == 3 else settled
    assert traces() == settled


def test_training(traces):
    model = Model()
    compiled = torch.compile(loss_of, backend="tensorc")
    settled = None
    for step, shape in enumerate([(3, 21), (5, 37), (2, 64), (6, 150), (4, 16), (2, 9), (7, 7)]):
        ids = torch.randint(WORDS, shape)
        results = [(y := f(model, ids), *torch.autograd.grad(y, [*model.parameters()])) for f in (compiled, loss_of)]
        torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)
        settled = traces() if step == 1 else settled
    assert traces() == settled


def test_a_size_that_no_tensor_has(traces):
    compiled = torch.compile(lambda x, n: (torch.arange(n, 2 * n) * x).tril(), backend="tensorc", dynamic=True)
    x = torch.randn(3, 1)
    compiled(x, 7)
    settled = traces()
    for n in (8, 30, 100):
        torch.testing.assert_close(compiled(x, n), (torch.arange(n, 2 * n) * x).tril())
    assert traces() == settled
