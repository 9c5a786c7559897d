"""NumPy, and through it any other producer of DLPack on the CPU."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorc._core import Buffer, Error, relabel_bf16
from tensorc._dtype import DType, dtype_named
from tensorc._frameworks.base import Framework, Memory, Role


@functools.cache
def to_numpy_dtype(name: str) -> np.dtype[Any]:
    if DType[name] is not DType.bf16:
        return np.dtype(DType[name].value)
    try:
        import ml_dtypes
    except ImportError:
        raise Error("an array of type bf16 needs the package ml_dtypes") from None
    bf16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return bf16


@functools.cache
def from_numpy_dtype(dtype: np.dtype[Any]) -> DType:
    if not dtype.isnative:
        raise Error("its elements are byte-swapped")
    return dtype_named(dtype.name)


def _is_addressable(array: Any) -> bool:
    """Whether its elements are native, aligned, and a whole number of elements apart."""
    dtype = array.dtype
    if not (dtype.isnative and array.flags.aligned):
        return False
    return dtype.kind != "c" or all(stride % dtype.itemsize == 0 for stride in array.strides)


def _memory_of(array: Any) -> Memory:
    dtype = from_numpy_dtype(array.dtype)
    if dtype is DType.bf16:
        return (array.ctypes.data, dtype, array.shape, array.strides, None)
    return array.__array_struct__


class NumPy(Framework):
    def __init__(self, role: Role = Role.ARRAY) -> None:
        super().__init__("NumPy", role)
        self.has_array_struct = type(self) is NumPy

    def export_input(self, array: Any) -> tuple[Any, ...]:
        if not _is_addressable(array):
            array = array.astype(array.dtype.newbyteorder("="), order="C")
        return _memory_of(array), 0, array

    def export_output(self, array: Any) -> Memory:
        if not array.flags.writeable:
            raise Error("it is read-only")
        if not _is_addressable(array):
            raise Error("its elements are byte-swapped, misaligned, or not a whole number of elements apart")
        return _memory_of(array)

    def watch(self, arrays: Sequence[Any]) -> Callable[[], bool]:
        any_was_copied = any(isinstance(array, np.ndarray) and not _is_addressable(array) for array in arrays)
        return lambda: any_was_copied

    def from_capsule(self, capsule: object) -> Any:
        buffer = Buffer(capsule)
        return np.ndarray(buffer.shape, to_numpy_dtype(buffer.dtype), buffer)


class NumPyScalars(NumPy):
    def __init__(self) -> None:
        super().__init__(Role.SCALAR)

    def export_input(self, array: Any) -> tuple[Any, ...]:
        return super().export_input(np.asarray(array))


class _Bits:
    """Stands between a producer and NumPy, which takes no bf16 through DLPack, and passes that off as u16."""

    def __init__(self, producer: Any) -> None:
        self._producer = producer
        self.is_bf16 = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._producer.__dlpack__(**options)
        self.is_bf16 = relabel_bf16(capsule)
        return capsule

    def __dlpack_device__(self) -> Any:
        return self._producer.__dlpack_device__()


class DLPackOnCpu(NumPy):
    def export_input(self, array: Any) -> tuple[Any, ...]:
        return super().export_input(self._view(array))

    def export_output(self, array: Any) -> Memory:
        # Before NumPy 2.1 a copy cannot be forbidden, but every view is read-only.
        forbids_copy = np.lib.NumpyVersion(np.__version__) >= "2.1.0"
        return super().export_output(self._view(array, copy=False) if forbids_copy else self._view(array))

    @staticmethod
    def _view(array: Any, **options: Any) -> Any:
        bits = _Bits(array)
        try:
            view = np.from_dlpack(bits, **options)
        except (BufferError, RuntimeError, TypeError) as error:
            raise Error(f"its memory cannot be shared on the CPU: {error}") from error
        return view.view(to_numpy_dtype("bf16")) if bits.is_bf16 else view
