"""CuPy. Its arrays are read by their attributes, since some versions export negative strides wrongly in DLPack."""

from collections.abc import Callable
from typing import Any

import cupy

from tensorc._frameworks.base import Framework, Memory
from tensorc._frameworks.numpy import from_numpy_dtype, to_numpy_dtype


class CuPy(Framework):
    def __init__(self) -> None:
        super().__init__("CuPy")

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
        numpy_dtype = to_numpy_dtype(dtype)

        def empty() -> Any:
            with cupy.cuda.Device(gpu):
                return cupy.empty(shape, numpy_dtype)

        return empty

    def full(self, number: Any, dtype: str, gpu: int) -> Any:
        with cupy.cuda.Device(gpu):
            array = cupy.empty((), to_numpy_dtype(dtype))
            array.fill(number)
        return array

    def address(self, array: Any) -> int:
        return int(array.data.ptr)
