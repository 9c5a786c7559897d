from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, Final, Literal, TypeAlias

from tensorc._dtype import DType

_Argument: TypeAlias = Node | str | DType | tuple[_Argument, ...] | None

class Error(Exception): ...

class Buffer:
    def __init__(self, capsule: object, /) -> None: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> tuple[int, ...]: ...

class TorchResults:
    def __init__(
        self,
        dtype_named: Callable[[str], Any],
        empty: Callable[[tuple[int, ...], tuple[int, ...], Any], Any],  # From a shape, strides and a type.
        address: Callable[[Any], int],
        storage: type,
        view: Callable[[Any, tuple[int, ...], tuple[int, ...], Any], Any],  # The same, after a storage.
        /,
    ) -> None: ...

class Blocks:
    @staticmethod
    def from_arrays(sections: list[list[int]], coordinates: list[list[int]], arrays: list[Any], /) -> Blocks: ...
    @staticmethod
    def from_values(sections: list[list[int]], coordinates: list[list[int]], values: Any, /) -> Blocks: ...
    @staticmethod
    def from_dense(array: Any, sections: list[list[int]], /) -> Blocks: ...
    def with_values(self, values: Any, /) -> Blocks: ...
    def sections(self) -> list[list[int]]: ...
    def coordinates(self) -> list[tuple[int, ...]]: ...
    def dtype(self) -> str: ...

class Node:
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    def subscript(self, subscripts: tuple[int | slice | EllipsisType | None, ...], /) -> Node: ...

class Program:
    @property
    def input_names(self) -> list[str]: ...
    def apply(self, inputs: Sequence[Node], /) -> list[Node]: ...

class Descriptor:
    dtype: Final[DType]
    shape: Final[tuple[int, ...]]

class Address:
    base: Final[Literal["input", "output", "workspace"]]
    position: Final[int]
    offset: Final[int]

class Launch:
    kernel: Final[int]
    arguments: Final[list[Address]]
    sizes: Final[list[int]]
    blocks: Final[int]
    workgroups: Final[list[int]]

class Fill:
    address: Final[Address]
    bytes: Final[int]

class Step:
    name: Final[str]
    launch: Final[Launch | None]
    fill: Final[Fill | None]

class Kernel:
    name: Final[str]
    source: Final[str]
    threads: Final[int]

class Plan:
    outputs: Final[list[Descriptor]]
    workspace_buffers: Final[list[int]]
    kernels: Final[list[Kernel]]
    steps: Final[list[Step]]

class Dispatcher:
    def __init__(self, strict: bool, tf32: bool, device: str, /) -> None: ...
    def __call__(self, /, *inputs: Any, out: Any = None, **named_inputs: Any) -> Any: ...
    def _generate(self, inputs: tuple[Any, ...], named: dict[str, Any], target: str, /) -> Plan: ...
    def _describe(
        self, inputs: tuple[Any, ...], named: dict[str, Any], stage: str | None, target: str | None, /
    ) -> str: ...

def cache_info() -> tuple[int, int, int]: ...
def call_op(name: str, arguments: tuple[_Argument, ...], keywords: Sequence[str], /) -> Node: ...
def list_ops() -> list[tuple[str, str, str]]: ...
def literal(number: complex, /) -> Node: ...
def opencl_device(context: int, device_id: int, /) -> int: ...
def parse(text: str, /) -> Program: ...
def relabel_bf16(capsule: object, /) -> bool: ...
def release_pool() -> None: ...
def version() -> str: ...
