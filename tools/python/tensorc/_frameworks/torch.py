"""PyTorch. `__dlpack__`, `current_stream` and `empty` cost as much as a small kernel, so this calls their parts.

Results on a GPU do not come through DLPack's allocator: PyTorch would take their memory for a stranger's, and ignore
`record_stream` on it.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.utils.dlpack import to_dlpack

from tensorc._core import Error
from tensorc._dtype import DType, is_numpy_scalar
from tensorc._frameworks.base import Form, Framework, Memory


def _to_torch_dtype(name: str) -> Any:
    return getattr(torch, DType[name].value)


def _is_view_of_nothing(tensor: Any) -> bool:
    """A fake, wrapped or freed tensor has no memory, and a view of one would pass its offset for an address."""
    try:
        offset: int = tensor.storage_offset()
        return offset != 0 and tensor.data_ptr() == offset * tensor.element_size()
    except RuntimeError:
        return True


def _has_caveat(array: Any) -> bool:
    return array.requires_grad or array.is_neg() or forward_ad._current_level >= 0 or _is_view_of_nothing(array)


def _export_lazy(tensor: Any) -> tuple[Memory, Form]:
    """Each of these views clears the bit that is set."""
    form = Form(0)
    if tensor.is_conj():
        tensor, form = tensor.conj(), form | Form.CONJUGATED
    if tensor.is_neg():
        tensor, form = torch._neg_view(tensor), form | Form.NEGATED
    return to_dlpack(tensor), form


@functools.lru_cache(maxsize=512)
def _factory(dtype: str, shape: tuple[int, ...], gpu: int) -> Callable[[], Any]:
    anywhere = functools.partial(torch.empty, shape, dtype=_to_torch_dtype(dtype), device=torch.device("cuda", gpu))
    # The code that PyTorch's own compiler generates allocates with this. It knows only the current GPU.
    undispatched = getattr(torch._C._dynamo.guards, "_empty_strided_cuda", None)
    if undispatched is None:
        return anywhere
    here = functools.partial(undispatched, shape, anywhere(device="meta").stride(), _to_torch_dtype(dtype))
    if torch.cuda.device_count() == 1:
        return here
    current_gpu = torch._C._cuda_getDevice
    return lambda: here() if current_gpu() == gpu else anywhere()


class PyTorch(Framework):
    exchange_api = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
    has_caveat = staticmethod(_has_caveat)
    from_capsule = staticmethod(torch._C._from_dlpack)
    factory = staticmethod(_factory)
    address = staticmethod(torch.Tensor.data_ptr)
    if hasattr(torch._C, "_cuda_getCurrentRawStream"):
        current_stream = staticmethod(torch._C._cuda_getCurrentRawStream)

    def __init__(self) -> None:
        super().__init__("PyTorch")

    def export_input(self, array: Any) -> tuple[Any, ...]:
        if array.requires_grad or forward_ad.unpack_dual(array).tangent is not None:
            raise Error("it requires gradients, which this call would not record: pass its .detach()")
        if _is_view_of_nothing(array):
            raise Error("PyTorch cannot share its memory: it has none")
        try:
            if array.is_neg() or array.is_conj():
                return _export_lazy(array)
            return to_dlpack(array), 0
        except (BufferError, RuntimeError) as error:
            raise Error(f"PyTorch cannot share its memory: {error}") from error

    def export_output(self, array: Any) -> Memory:
        memory, form = self.export_input(array)
        if form:
            raise Error("it is a lazily conjugated or negated view")
        # Autograd may have saved the old values.
        torch.autograd.graph.increment_version(array)
        return memory

    def note_writes(self, arrays: list[Any]) -> None:
        torch.autograd.graph.increment_version(arrays)

    def full(self, number: Any, dtype: str, gpu: int) -> Any:
        value = number.item() if is_numpy_scalar(number) else number
        return _factory(dtype, (), gpu)().fill_(value)
