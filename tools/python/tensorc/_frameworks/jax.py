"""JAX. A call on tracers becomes a step of XLA's program.

Outside such a program JAX lends no stream, so there a call on a GPU runs on the default stream, and is waited for.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np

from tensorc._core import Buffer, Error
from tensorc._frameworks.base import Form, Framework, Memory, are_outputs_new
from tensorc._frameworks.numpy import to_numpy_dtype

_DLPACK_CPU = 1
_DLPACK_CUDA = 2
_LEGACY_DEFAULT_STREAM = 1
_WIDE = {"i64", "u64", "f64", "c128"}
_MOST_KEPT_BYTES = 64 << 20


class _Producer:
    """JAX takes no bare capsule."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: object) -> object:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU, 0


def _keeps_range(wide: Any, dtype: Any) -> Any:
    """For an array of JAX or NumPy."""
    if dtype.kind in "iu":
        return (wide.astype(dtype) == wide).all()
    limits = np.finfo(dtype)
    size = wide.__array_namespace__().maximum(abs(wide.real), abs(wide.imag))
    return ~(((size > limits.max) & (size < np.inf)) | ((size < limits.tiny) & (size > 0))).any()


_keeps_range_compiled = jax.jit(_keeps_range, static_argnums=1)


def _narrow(array: Any, has_doubles: bool) -> Any:
    """Unless they are enabled, JAX has no 64-bit types. Floats that it would itself compute in 32 bits just round."""
    dtype = jax.dtypes.canonicalize_dtype(array.dtype)
    if dtype == array.dtype:
        return array
    with jax.core.eval_context(), jax.enable_x64(True):
        if has_doubles or dtype.kind in "iu":
            if array.device.platform == "cpu":
                fits = _keeps_range(np.asarray(array), dtype)
            else:
                fits = jax.device_get(_keeps_range_compiled(array, dtype))
            if not fits:
                raise Error(
                    f"a result of type {array.dtype} has values outside the range of {dtype}, to which JAX would "
                    "narrow it: set jax_enable_x64, or give the result a type with astype"
                )
        return jax.lax.convert_element_type(array, dtype)


@functools.lru_cache(maxsize=512)
def _factory(dtype: str, shape: tuple[int, ...], device: Any) -> Callable[[], Any]:
    """Each run of a compiled function gives new memory, which nobody else has seen."""
    sharding = jax.sharding.SingleDeviceSharding(device)
    compiled = jax.jit(lambda: jax.lax.empty(shape, to_numpy_dtype(dtype)), out_shardings=sharding)

    def empty() -> Any:
        # A call on constants may be made while JAX traces, and needs real memory even so.
        with jax.core.eval_context(), jax.enable_x64(True):
            return compiled()

    return empty


class Jax(Framework):
    has_streams = False
    has_mutable_arrays = False
    finish = staticmethod(_narrow)

    def __init__(self) -> None:
        super().__init__("JAX")
        # JAX takes longer to allocate than a small product to run. Calls have ended when they give a workspace back.
        self._spare: dict[int, tuple[int, Any]] = {}

    def export_input(self, array: Any) -> tuple[Any, ...]:
        try:
            form = Form.WEAK if getattr(array, "weak_type", False) else 0
            # JAX makes the stream wait until the array is ready, or without a stream waits itself.
            on_gpu = array.__dlpack_device__()[0] == _DLPACK_CUDA
            return array.__dlpack__(stream=_LEGACY_DEFAULT_STREAM if on_gpu else None), form
        except (AttributeError, BufferError, RuntimeError, TypeError) as error:
            cause = "it was deleted or donated" if array.is_deleted() else error
            raise Error(f"JAX cannot share its memory: {cause}") from error

    def export_output(self, array: Any) -> Memory:
        if are_outputs_new.get():
            return self.export_input(array)[0]
        raise Error("it is read-only, as all of JAX's arrays are")

    def from_capsule(self, capsule: object) -> Any:
        if Buffer(capsule).dtype not in _WIDE:
            return jax.dlpack.from_dlpack(_Producer(capsule))
        with jax.enable_x64(True):  # It keeps its type until `finish`.
            return jax.dlpack.from_dlpack(_Producer(capsule))

    def current_stream(self, gpu: int) -> int:
        return 0

    def factory(self, dtype: str, shape: tuple[int, ...], gpu: int) -> Callable[[], Any]:
        return _factory(dtype, shape, self._device(gpu))

    def place_of(self, array: Any) -> Hashable | None:
        device, *_ = array.devices()
        return None if device.platform == "cpu" else device

    def upload(self, array: Any, like: Any) -> Any:
        with jax.core.eval_context(), jax.enable_x64(True):
            return jax.device_put(array, self.place_of(like))

    def full(self, number: Any, dtype: str, gpu: int) -> Any:
        with jax.core.eval_context(), jax.enable_x64(True):
            return jax.device_put(np.asarray(number, to_numpy_dtype(dtype)), self._device(gpu))

    def address(self, array: Any) -> int:
        return int(array.block_until_ready().unsafe_buffer_pointer())

    def borrow(self, size: int, gpu: int, stream: int) -> tuple[int, Any]:
        loan = self._spare.pop(gpu, None)
        if loan is None or loan[1].size < size:
            loan = super().borrow(size, gpu, stream)
        return loan[0], (gpu, loan)

    def give_back(self, receipt: Any) -> None:
        gpu, loan = receipt
        if loan[1].size <= _MOST_KEPT_BYTES:
            self._spare[gpu] = loan

    @staticmethod
    def _device(gpu: int) -> Any:
        return next(device for device in jax.local_devices(backend="cuda") if device.local_hardware_id == gpu)


class JaxTracers(Framework):
    is_watched = staticmethod(lambda _: True)
    has_mutable_arrays = False

    def __init__(self) -> None:
        super().__init__("JAX")

    def divert(self, function: Any, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
        from tensorc._frameworks import jax_primitive

        return jax_primitive.call(function, positional, named)

    def export_input(self, array: Any) -> tuple[Any, ...]:
        raise Error("JAX is tracing it, so it has no memory yet")
