"""PyTorch. `__dlpack__`, `current_stream` and `empty` cost as much as a small kernel, so this calls their parts.

Results on a GPU do not come through DLPack's allocator: PyTorch would take their memory for a stranger's, and ignore
`record_stream` on it.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.utils.dlpack import to_dlpack

from tensorc._core import Error, TorchInputs, TorchResults
from tensorc._dtype import DType, is_numpy_scalar
from tensorc._frameworks.base import Form, Framework, Memory
from tensorc._frameworks.torch_autograd import divert, has_derivatives
from tensorc._frameworks.torch_op import MODE_PROBES, is_abstract, is_tracing


def _to_torch_dtype(name: str) -> Any:
    return getattr(torch, DType[name].value)


class _InputParts:
    """What the extension reads plain tensors with."""

    exchange_api = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
    tensor = torch.Tensor
    parameter = torch.nn.Parameter
    is_grad_enabled = torch.is_grad_enabled
    forward_ad = forward_ad


class _ResultParts:
    """What the extension makes results with."""

    dtype_named = _to_torch_dtype
    empty = torch._C._dynamo.guards._empty_strided_cpu
    empty_on_gpu = getattr(torch._C._dynamo.guards, "_empty_strided_cuda", None)
    current_gpu = getattr(torch._C, "_cuda_getDevice", None)
    address = torch.Tensor.data_ptr
    storage = torch.UntypedStorage
    set = torch.Tensor.set_
    watchers = (torch._C._len_torch_dispatch_stack, torch._C._are_functorch_transforms_active)
    """These tell of those who would take `set` for the user's own write."""

    @staticmethod
    def set_unseen(tensor: Any, *place: Any) -> Any:
        with torch._C._DisableTorchDispatch(), torch._C._DisableFuncTorch():
            return tensor.set_(*place)


_SPARSE_LAYOUTS = {torch.sparse_coo, torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc}


def _is_sparse(tensor: Any) -> bool:
    return tensor.layout in _SPARSE_LAYOUTS


def _is_watched(tensor: Any) -> bool:
    return _is_sparse(tensor) or has_derivatives(tensor) or is_abstract(tensor)


def _divert(function: Any, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
    if any(isinstance(each, torch.Tensor) and _is_sparse(each) for each in (*positional, *named.values())):
        return function._call_nested(positional, named)
    return divert(function, positional, named)


def _check_memory(tensor: Any) -> None:
    """A storage can be shrunk under its tensors, as FSDP does to free it. That of a fake tensor has no memory."""
    if tensor.layout != torch.strided or tensor.is_nested:
        raise BufferError("it is sparse, nested, or otherwise not strided")
    if tensor.numel() == 0:
        return
    first, element = tensor.storage_offset(), tensor.element_size()
    if tensor.data_ptr() == first * element:
        raise BufferError("its storage has none")
    last = first + sum((extent - 1) * stride for extent, stride in zip(tensor.shape, tensor.stride(), strict=True))
    needed, size = (last + 1) * element, tensor.untyped_storage().nbytes()
    if size < needed:
        raise BufferError(f"its storage has {size} of the {needed} bytes that it needs")


def is_misaligned(tensor: Any) -> bool:
    """The weights of older safetensors files are, since they are mapped from wherever the file's header ends."""
    return bool(tensor.data_ptr() % (tensor.element_size() // (2 if tensor.is_complex() else 1)))


def _export(tensor: Any) -> tuple[Memory, int]:
    """With its `Form`. Each of these views clears the bit that is set."""
    form = 0
    if tensor.is_conj():
        tensor, form = tensor.conj(), form | Form.CONJUGATED
    if tensor.is_neg():
        tensor, form = torch._neg_view(tensor), form | Form.NEGATED
    return to_dlpack(tensor), form


@functools.lru_cache(maxsize=512)
def _factory(dtype: str, shape: tuple[int, ...], gpu: int) -> Callable[[], Any]:
    anywhere = functools.partial(torch.empty, shape, dtype=_to_torch_dtype(dtype), device=torch.device("cuda", gpu))
    # The code that PyTorch's own compiler generates allocates with this. It knows only the current GPU.
    undispatched = _ResultParts.empty_on_gpu
    if undispatched is None:
        return anywhere
    here = functools.partial(undispatched, shape, anywhere(device="meta").stride(), _to_torch_dtype(dtype))
    if torch.cuda.device_count() == 1:
        return here
    current_gpu = torch._C._cuda_getDevice
    return lambda: here() if current_gpu() == gpu else anywhere()


def _borrow(size: int, gpu: int, stream: int) -> tuple[int, int]:
    """With no tensor around it, which would cost more than the allocation."""
    if torch._C._cuda_getDevice() == gpu:
        address = torch._C._cuda_cudaCachingAllocator_raw_alloc(size, stream)
    else:
        address = torch.cuda.caching_allocator_alloc(size, gpu, stream)
    return address, address


class PyTorch(Framework):
    knows_graphs = True
    mode_probes = MODE_PROBES
    is_tracing = staticmethod(is_tracing)
    is_watched = staticmethod(_is_watched)
    divert = staticmethod(_divert)
    torch_inputs = TorchInputs(_InputParts)
    note_writes = staticmethod(torch.autograd.graph.increment_version)  # Autograd may have saved the old values.
    torch_results = TorchResults(_ResultParts)
    factory = staticmethod(_factory)
    address = staticmethod(torch.Tensor.data_ptr)
    borrow = staticmethod(_borrow)
    if hasattr(torch._C, "_cuda_getCurrentRawStream"):
        current_stream = staticmethod(torch._C._cuda_getCurrentRawStream)
        give_back = staticmethod(torch._C._cuda_cudaCachingAllocator_raw_delete)

    def __init__(self) -> None:
        super().__init__("PyTorch")

    def export_input(self, array: Any) -> tuple[Any, ...]:
        try:
            _check_memory(array)
            return _export(array.clone() if is_misaligned(array) else array)
        except (BufferError, RuntimeError) as error:
            raise Error(f"PyTorch cannot share its memory: {error}") from error

    def export_output(self, array: Any) -> Memory:
        if has_derivatives(array):
            raise Error("it requires gradients, and autograd cannot record a write by out=")
        memory, form = self.export_input(array)
        if form:
            raise Error("it is a lazily conjugated or negated view")
        if is_misaligned(array):
            raise Error("its elements are misaligned")
        return memory

    def watch(self, arrays: Sequence[Any]) -> Callable[[], bool]:
        """`resize_` and `share_memory_` move a storage's memory, whoever views it."""
        storages = {array.untyped_storage() for array in arrays}

        def places() -> list[tuple[int, int]]:
            return [(storage.data_ptr(), storage.nbytes()) for storage in storages]

        known, any_was_copied = places(), any(map(is_misaligned, arrays))
        return lambda: any_was_copied or places() != known

    def place_of(self, array: Any) -> Hashable | None:
        if is_tracing() or is_abstract(array):
            return object()  # Each graph makes its own constants.
        return None if array.is_cpu else array.device

    def upload(self, array: Any, like: Any) -> Any:
        if array.dtype.name == "bfloat16":
            return self.upload(array.view("int16"), like).view(torch.bfloat16)
        return torch.tensor(array.astype(array.dtype.newbyteorder("="), order="C"), device=like.device)

    def full(self, number: Any, dtype: str, gpu: int) -> Any:
        value = number.item() if is_numpy_scalar(number) else number
        return _factory(dtype, (), gpu)().fill_(value)

    def free_cache(self, gpu: int) -> None:
        if not torch.cuda.is_current_stream_capturing():
            torch.cuda.empty_cache()


class SymbolicNumbers(Framework):
    is_watched = staticmethod(lambda _: True)
    divert = staticmethod(divert)

    def __init__(self) -> None:
        super().__init__("PyTorch")

    def export_input(self, array: Any) -> tuple[Any, ...]:
        raise Error("PyTorch is tracing it, so it has no value yet")
