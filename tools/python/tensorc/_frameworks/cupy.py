"""CuPy. Its arrays are read by their attributes, since some versions export negative strides wrongly in DLPack.

Its pool reuses memory by a stream's handle, or by an address that stands for the thread. A new stream or thread may
inherit either while the old one's work still uses a call's freed temporaries. So until that work is done, this keeps a
stream from being destroyed, and the temporaries of a per-thread stream in a pool of the thread's own.
"""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any

import cupy

from tensorc._frameworks.base import Framework, Memory
from tensorc._frameworks.numpy import from_numpy_dtype, to_numpy_dtype

_PER_THREAD = cupy.cuda.runtime.streamPerThread
_MOST_KEPT_BYTES = 64 << 20


class _ThreadPool:
    """The temporaries of one thread's default stream on one GPU. It answers about its work as a stream does."""

    def __init__(self, gpu: int) -> None:
        self._gpu = gpu
        self._pool = cupy.cuda.MemoryPool(cupy.cuda.alloc)
        self._latest_use = cupy.cuda.Event(disable_timing=True)

    @property
    def done(self) -> bool:
        return bool(self._latest_use.done)

    def is_capturing(self) -> bool:
        return False

    def allocate(self, size: int) -> Any:
        if self._pool.total_bytes() > _MOST_KEPT_BYTES and self.done:
            self._pool.free_all_blocks()
        return self._pool.malloc(size)

    def note_use(self) -> None:
        _on(self._gpu, self._latest_use.record, cupy.cuda.Stream.ptds)


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.pools: dict[int, _ThreadPool] = {}  # By GPU.
        self.keeper: Any = None  # The stream or pool that must outlive the work of the call under way.


def _on(gpu: int, action: Callable[..., Any], *arguments: Any) -> Any:
    if cupy.cuda.runtime.getDevice() == gpu:
        return action(*arguments)
    with cupy.cuda.Device(gpu):
        return action(*arguments)


class CuPy(Framework):
    def __init__(self) -> None:
        super().__init__("CuPy")
        self._thread = _ThreadState()
        self._lock = threading.Lock()
        self._kept: dict[int, Any] = {}  # By `id`.

    def export_input(self, array: Any) -> tuple[Any, ...]:
        return self.export_output(array), 0

    def export_output(self, array: Any) -> Memory:
        data = array.data
        # An empty array may have no memory, and so no device.
        gpu = data.device_id if data.device_id >= 0 else cupy.cuda.runtime.getDevice()
        return (data.ptr, from_numpy_dtype(array.dtype), array.shape, array.strides, gpu)

    def current_stream(self, gpu: int) -> int:
        return int(cupy.cuda.get_current_stream(gpu).ptr)

    def factory(self, dtype: str, shape: tuple[int, ...], gpu: int) -> Callable[[], Any]:
        return functools.partial(_on, gpu, cupy.empty, shape, to_numpy_dtype(dtype))

    def place_of(self, array: Any) -> Hashable:
        return int(array.device.id)

    def upload(self, array: Any, like: Any) -> Any:
        return _on(like.device.id, functools.partial(cupy.array, blocking=True), array)

    def full(self, number: Any, dtype: str, gpu: int) -> Any:
        numpy_dtype = to_numpy_dtype(dtype)
        array = cupy.ndarray((), numpy_dtype, _on(gpu, self._temporary, numpy_dtype.itemsize, gpu))
        _on(gpu, array.fill, number)
        return array

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def borrow(self, size: int, gpu: int, stream: int) -> tuple[int, Any]:
        memory = _on(gpu, self._temporary, size, gpu)
        return memory.ptr, memory

    def after_call(self, inputs: list[Any], outputs: list[Any]) -> None:
        keeper = self._thread.keeper
        if keeper is None:
            return
        self._thread.keeper = None
        with self._lock:
            if isinstance(keeper, _ThreadPool):
                keeper.note_use()
            if id(keeper) not in self._kept:
                # A query spoils the capture of that stream, and in some modes that of any.
                if not keeper.is_capturing():
                    self._kept = {key: each for key, each in self._kept.items() if each.is_capturing() or not each.done}
                self._kept[id(keeper)] = keeper

    def free_cache(self, gpu: int) -> None:
        _on(gpu, cupy.get_default_memory_pool().free_all_blocks)

    def _temporary(self, size: int, gpu: int) -> Any:
        stream = cupy.cuda.get_current_stream(gpu)
        if stream.ptr != _PER_THREAD:
            if stream.ptr > _PER_THREAD and isinstance(stream, cupy.cuda.Stream):  # No other is CuPy's to destroy.
                self._thread.keeper = stream
            return cupy.cuda.alloc(size)
        if stream.is_capturing():
            return cupy.cuda.alloc(size)
        pools = self._thread.pools
        pool = self._thread.keeper = pools.get(gpu) or pools.setdefault(gpu, _ThreadPool(gpu))
        return pool.allocate(size)
