"""Results on the CPU behave as PyTorch's own tensors do, whether they were copied or stay in the pool's memory."""

import copy
import pickle
import threading

import pytest
import tensorc

torch = pytest.importorskip("torch")

DOUBLE = tensorc.compile("A * 2")
pytestmark = pytest.mark.parametrize("size", [3, 2**20])


def through_the_backend(x):
    return torch.compile(lambda x: x * 2, backend="tensorc")(x)


def through_blocks(x):
    return DOUBLE(tensorc.BlockSparse.from_values([[len(x)]], [[0]], x))


@pytest.mark.parametrize("double", [DOUBLE, through_the_backend, through_blocks], ids=["call", "backend", "blocks"])
def test_resizing(size, double):
    x = torch.arange(size, dtype=torch.float32)
    result = double(x).resize_(3 * size)
    result[size:] = 1
    assert torch.equal(result, torch.cat([x * 2, torch.ones(2 * size)]))

    storage = result.untyped_storage()
    assert storage.resize_(0).nbytes() == 0
    storage.resize_(12 * size)
    assert result.fill_(1).sum() == 3 * size


def test_a_storage_ends_with_its_tensors(size):
    from torch.multiprocessing.reductions import StorageWeakRef

    views = [DOUBLE(torch.ones(size))[1:]]
    storage = StorageWeakRef(views[0].untyped_storage())
    assert not storage.expired()
    thread = threading.Thread(target=views.clear)
    thread.start()
    thread.join()
    assert storage.expired()


def test_copies_and_sharing(size):
    wanted = torch.full((size,), 2.0)
    for use in [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), torch.Tensor.share_memory_, torch._lazy_clone]:
        result = DOUBLE(torch.ones(size))
        assert not result._is_view()
        assert torch.equal(use(result).add_(0), wanted)
        assert torch.equal(result.add_(0), wanted)


def test_live_results_are_apart(size):
    results = [DOUBLE(torch.full((size,), n)) for n in range(4)]
    assert [result.unique().tolist() for result in results] == [[0], [2], [4], [6]]


def test_modes_see_no_write(size):
    from torch.utils._python_dispatch import TorchDispatchMode

    class NoWrites(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            assert not op._schema.is_mutable
            return op(*args, **kwargs or {})

    x = torch.ones(size)
    with NoWrites():
        assert DOUBLE(x).sum() == 2 * size
    assert torch.func.grad(lambda s: s * DOUBLE(x).sum())(torch.tensor(1.0)) == 2 * size


@pytest.mark.filterwarnings("error:Dynamo does not know how to trace .*_empty_strided_cpu")
def test_a_call_at_a_break_in_a_compiled_graph(size):
    f = torch.compile(lambda x: DOUBLE(x + 1) + 1, backend="eager")
    assert [f(torch.full((size,), n)).unique().tolist() for n in range(3)] == [[3], [5], [7]]


def test_fresh_pages_are_not_touched_again(size):
    import resource

    x = torch.ones(16 * size)  # The larger is more than malloc ever keeps.
    DOUBLE(x)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(20):
        DOUBLE(x)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 200
