"""PyOpenCL. It has no current queue, so a call takes the queue and the allocator of its last array."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pyopencl.array

from tensorc._blocks import arrays_of
from tensorc._core import Error, opencl_device
from tensorc._frameworks.base import Framework, Memory
from tensorc._frameworks.numpy import from_numpy_dtype, to_numpy_dtype
from tensorc._function import Function


def _arrays_in(arguments: list[Any]) -> list[Any]:
    """Without the numbers, and with the arrays of block-sparse tensors."""
    arrays = (array for each in arguments for array in arrays_of(each))
    return [array for array in arrays if isinstance(array, pyopencl.array.Array)]


_identity = Function(lambda array: array)


class PyOpenCL(Framework):
    def __init__(self) -> None:
        super().__init__("PyOpenCL")
        self._latest = threading.local()

    def export_input(self, array: Any) -> tuple[Any, ...]:
        return self.export_output(array), 0

    def export_output(self, array: Any) -> Memory:
        queue = array.queue
        if queue is None:
            raise Error("it has no queue: give it one with with_queue")
        if not isinstance(array.base_data, pyopencl.MemoryObjectHolder | None):
            raise Error("it is in shared virtual memory, and not in a buffer")
        gpu = opencl_device(queue.context.int_ptr, queue.device.int_ptr)
        return (self.address(array), from_numpy_dtype(array.dtype), array.shape, array.strides, gpu, array.offset)

    def before_call(self, inputs: list[Any], outputs: list[Any]) -> None:
        """Has the call's queue wait for the arrays' events, and for all that is on their own queues."""
        arrays = _arrays_in(inputs + outputs)
        if not arrays:  # The call is on blocks that `from_dense` has just copied, and stays on that queue.
            return
        queue = self._latest.queue = arrays[-1].queue
        self._latest.allocator = arrays[-1].allocator
        events = [event for array in arrays for event in array.events]
        for other in {array.queue for array in arrays} - {queue}:
            events.append(pyopencl.enqueue_marker(other))
            other.flush()
        if events:
            pyopencl.enqueue_barrier(queue, wait_for=events)

    def after_call(self, inputs: list[Any], outputs: list[Any]) -> None:
        """An input of another queue gets the event too, so that it is not overwritten there before it is read."""
        queue = self._latest.queue
        done = pyopencl.enqueue_marker(queue)
        queue.flush()  # Only then may another queue wait for it.
        arrays = _arrays_in(outputs) + [array for array in _arrays_in(inputs) if array.queue != queue]
        # Views share their events.
        for array in {id(array.events): array for array in arrays}.values():
            array.add_event(done)

    def current_stream(self, gpu: int) -> int:
        return int(self._latest.queue.int_ptr)

    def factory(self, dtype: str, shape: tuple[int, ...], gpu: int) -> Callable[[], Any]:
        numpy_dtype = to_numpy_dtype(dtype)
        return lambda: pyopencl.array.empty(self._latest.queue, shape, numpy_dtype, allocator=self._latest.allocator)

    def place_of(self, array: Any) -> Hashable:
        return int(array.context.int_ptr)

    def upload(self, array: Any, like: Any) -> Any:
        return pyopencl.array.to_device(like.queue, np.array(array, order="C"))

    def assign(self, array: Any, values: Any) -> None:
        _identity(values, out=array)

    def full(self, number: Any, dtype: str, gpu: int) -> Any:
        return pyopencl.array.to_device(self._latest.queue, np.array(number, to_numpy_dtype(dtype)))

    def address(self, array: Any) -> int:
        return 0 if array.base_data is None else int(array.base_data.int_ptr)
