"""NumPy's arrays through an OpenCL device, and PyOpenCL's own."""

import contextlib
import pickle
import threading

import numpy as np
import pyopencl
import pyopencl.array
import pytest
import tensorc

A = np.arange(12, dtype=np.float32).reshape(3, 4)


def test_arrays_of_the_cpu_go_to_the_device_and_back():
    f = pickle.loads(pickle.dumps(tensorc.compile("tril(A) * s, sum(A)", device="opencl")))
    assert "__kernel" in f.source(A, 2)
    lower, total = f(A, 2)
    assert (lower == 2 * np.tril(A)).all()
    assert total == A.sum()
    out = (np.zeros((4, 3), np.float32).T, np.zeros((), np.float32))
    assert f(A, 3, out=out) is out
    assert (out[0] == 3 * np.tril(A)).all()
    with pytest.raises(tensorc.Error, match="output"):
        f(A, 3, out=out[0])
    with pytest.raises(tensorc.Error, match="unknown device 'metal'"):
        tensorc.jit(abs, device="metal")


def test_arrays_of_pyopencl_are_used_where_they_are():
    context = pyopencl.create_some_context(interactive=False)
    a = pyopencl.array.to_device(pyopencl.CommandQueue(context), A)
    f = tensorc.compile("tril(A) * s")
    result = f(a[1:, ::-1], 2)
    assert result.queue == a.queue
    assert (result.get() == 2 * np.tril(A[1:, ::-1])).all()
    assert f(a[:0], 2).shape == (0, 4)

    other = pyopencl.array.zeros(pyopencl.CommandQueue(context), A.shape, A.dtype)
    f(a, 3, out=other)
    assert (other.get() == 3 * np.tril(A)).all()
    with pytest.raises(tensorc.Error, match="no queue"):
        f(a.with_queue(None), 2)
    with pytest.raises(tensorc.Error, match="is on cpu"):
        f(a, A)


def test_blocks_bring_their_own_queue():
    def ones():
        queue = pyopencl.CommandQueue(pyopencl.create_some_context(interactive=False))
        return pyopencl.array.to_device(queue, np.ones(2, np.float32))

    values = ones()
    blocks = tensorc.BlockSparse.from_values([[2, 1]], [[0]], values)
    tensorc.abs(ones())
    dense = blocks.to_dense()
    assert dense.queue == values.queue
    assert dense.get().tolist() == [1, 1, 0]


@contextlib.contextmanager
def held_up(queue):
    """Nothing that is put on the queue meanwhile starts until a while after the end."""
    gate = pyopencl.UserEvent(queue.context)
    pyopencl.enqueue_barrier(queue, wait_for=[gate])
    try:
        yield
    finally:
        threading.Timer(0.2, gate.set_status, [pyopencl.command_execution_status.COMPLETE]).start()


@pytest.fixture
def queues():
    context = pyopencl.create_some_context(interactive=False)
    return pyopencl.CommandQueue(context), pyopencl.CommandQueue(context)


@pytest.mark.parametrize("kind", ["new", "given", "blocks"])
def test_a_result_can_be_read_on_another_queue(queues, kind):
    a, out = (pyopencl.array.to_device(queues[0], A.ravel()) for _ in range(2))
    given = {"new": None, "given": out, "blocks": tensorc.BlockSparse.from_values([[12]], [[0]], out)}[kind]
    f = tensorc.compile("A * 7")
    f(a + 1, out=given)
    queues[0].finish()
    with held_up(queues[0]):
        result = f(a, out=given)
    assert ((result if given is None else out).get(queue=queues[1]) == 7 * A.ravel()).all()


@pytest.mark.parametrize("has_event", [True, False])
def test_an_input_is_waited_for_on_the_device(queues, has_event):
    a, b = (pyopencl.array.to_device(queue, A) for queue in queues)
    f = tensorc.compile("A + B")
    f(a, b)
    with held_up(queues[0]):
        a.fill(5)
        if not has_event:
            a.events.clear()
        result = f(a.with_queue(queues[1]) if has_event else a, b)
    assert (result.get() == A + 5).all()


def test_an_input_is_read_before_its_own_queue_overwrites_it(queues):
    a, b = (pyopencl.array.to_device(queue, A) for queue in queues)
    f = tensorc.compile("A + B")
    f(a, b)
    with held_up(queues[1]):
        result = f(a, b)
    a += 1
    assert (result.get() == 2 * A).all()
