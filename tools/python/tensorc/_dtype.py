"""The types of elements."""

from __future__ import annotations

import builtins
import enum
import sys
from typing import Any

from tensorc._core import Error


class DType(enum.Enum):
    """The type of a tensor's elements. Its value is its name in NumPy and PyTorch."""

    bool = "bool"
    i8 = "int8"
    i16 = "int16"
    i32 = "int32"
    i64 = "int64"
    u8 = "uint8"
    u16 = "uint16"
    u32 = "uint32"
    u64 = "uint64"
    f16 = "float16"
    bf16 = "bfloat16"
    f32 = "float32"
    f64 = "float64"
    c64 = "complex64"
    c128 = "complex128"

    def __eq__(self, other: object) -> builtins.bool:
        """As in NumPy, it equals every spelling of itself, so that `x.dtype == np.float32` holds in a trace too."""
        try:
            return self.value == other if isinstance(other, str) else self is as_dtype(other)
        except Error:
            return False

    __hash__ = enum.Enum.__hash__

    @property
    def kind(self) -> str:
        """NumPy's letter for bool, signed, unsigned, float or complex."""
        return "f" if self is DType.bf16 else self.name[0]

    @property
    def itemsize(self) -> int:
        return 1 if self is DType.bool else int(self.name.lstrip("biufc")) // 8

    @property
    def dtype(self) -> Any:
        """NumPy's type, by which NumPy takes this one wherever it takes its own."""
        from tensorc._frameworks.numpy import to_numpy_dtype

        return to_numpy_dtype(self.name)

    @property
    def type(self) -> Any:
        """NumPy's class of such scalars."""
        return self.dtype.type

    def __repr__(self) -> str:
        return f"tensorc.{self.name}"

    def __str__(self) -> str:
        return self.name


def dtype_named(name: str) -> DType:
    """The type that NumPy or PyTorch calls so."""
    try:
        return DType(name)
    except ValueError:
        raise Error(f"tensorc has no type for {name}") from None


def as_dtype(value: Any) -> DType | None:
    """The type that a value stands for in any framework, or None if it is no type."""
    if isinstance(value, DType):
        return value
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.dtype):
        return dtype_named(str(value).removeprefix("torch."))
    if isinstance(value, type) or ((loaded := sys.modules.get("numpy")) and isinstance(value, loaded.dtype)):
        import numpy as np

        return dtype_named(np.dtype(value).name)
    return None


def is_numpy_scalar(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.generic)
