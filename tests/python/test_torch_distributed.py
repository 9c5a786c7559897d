"""The backend trains under DistributedDataParallel and FSDP, in two processes that talk through gloo."""

import copy

import pytest
from compiled import compiled, reporting, torch

distributed, nn = torch.distributed, torch.nn
PROCESSES, STEPS, WORDS, WIDTH = 2, 3, 50, 256


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH))

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).chunk(3, -1)
        future = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
        x = x + (q @ k.mT / 16).masked_fill(future, -torch.inf).softmax(-1) @ v
        return x + self.mlp(x)


def replicated(model):
    """Its buckets are so small that Dynamo cuts the graph between them."""
    return compiled(nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1), fullgraph=False)


def sharded(model):
    from torch.distributed.fsdp import fully_shard

    mesh = distributed.init_device_mesh("cpu", (PROCESSES,))
    for block in model[1:-1]:
        block.compile(backend="tensorc")
        fully_shard(block, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def sharded_and_compiled_whole(model):
    from torch.distributed.fsdp import fully_shard

    mesh = distributed.init_device_mesh("cpu", (PROCESSES,))
    for part in (*model[1:-1], model):
        fully_shard(part, mesh=mesh)
    return compiled(model, fullgraph=False)


def train(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for ids in batches:
        nn.functional.cross_entropy(model(ids[:, :-1]).flatten(0, 1), ids[:, 1:].flatten()).backward()
        optimizer.step()
        optimizer.zero_grad()


def compare_with_one_eager_process(rank, wrap, store):
    distributed.init_process_group("gloo", init_method=store, rank=rank, world_size=PROCESSES)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(WORDS, WIDTH), Block(), Block(), nn.Linear(WIDTH, WORDS))
    batches, reference = torch.randint(WORDS, (STEPS, 2 * PROCESSES, 21)), copy.deepcopy(model)
    train(reference, batches)
    with reporting() as report:
        train(wrap(model), batches[:, rank::PROCESSES])
    assert report.find(r"^backward: [1-9]")
    for got, wanted in zip(model.parameters(), reference.parameters(), strict=True):
        torch.testing.assert_close(getattr(got, "full_tensor", got.detach)(), wanted, rtol=1e-4, atol=1e-5)
    distributed.destroy_process_group()


@pytest.mark.skipif(not distributed.is_available() or not distributed.is_gloo_available(), reason="no gloo")
@pytest.mark.parametrize("wrap", [replicated, sharded, sharded_and_compiled_whole])
def test_two_processes_train_as_one_does(wrap, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(compare_with_one_eager_process, (wrap, (tmp_path / "store").as_uri()), PROCESSES)
