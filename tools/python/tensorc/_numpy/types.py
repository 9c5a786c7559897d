"""Questions about types and shapes."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from tensorc._dtype import DType, as_dtype
from tensorc._expr import Expr, is_array, ops
from tensorc._numpy.base import dtype_of, tensor

__all__ = ["astype", "can_cast", "finfo", "iinfo", "iscomplexobj", "isdtype", "isrealobj", "ndim", "result_type"]
__all__ += ["isscalar", "shape", "size"]

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


def _type_of(value: Any) -> DType:
    return dtype_of(value.dtype if isinstance(value, Expr) or is_array(value) else value)


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Expr:
    converted = tensor(x, dtype_of(dtype))
    return ops.astype(x, x.dtype) if copy and converted is x else converted


def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    return bool(np.can_cast(_type_of(from_).dtype, dtype_of(to).dtype, casting))


def finfo(dtype: Any, /) -> Any:
    kind = _type_of(dtype)
    info = __import__("ml_dtypes").finfo(kind.dtype) if kind is DType.bf16 else np.finfo(kind.dtype)
    limits = {name: float(getattr(info, name)) for name in ("eps", "max", "min", "smallest_normal", "tiny")}
    return SimpleNamespace(bits=info.bits, dtype=as_dtype(info.dtype), **limits)


def iinfo(dtype: Any, /) -> Any:
    info = np.iinfo(_type_of(dtype).dtype)
    return SimpleNamespace(bits=info.bits, max=info.max, min=info.min, dtype=_type_of(dtype))


def isdtype(dtype: Any, kind: Any) -> bool:
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if isinstance(kind, str) and kind not in _KINDS:
        raise ValueError(f"{kind!r} is no kind of type; the kinds are {', '.join(_KINDS)}")
    return dtype_of(dtype).kind in _KINDS[kind] if isinstance(kind, str) else dtype_of(dtype) is dtype_of(kind)


def result_type(*arrays_and_dtypes: Any) -> DType:
    def number_like(value: Any) -> Any:
        if isinstance(value, Expr) and value._is_weak:
            return value.dtype.type(0).item()
        return value if type(value) in (bool, int, float, complex) else ops.astype(0, _type_of(value))

    return ops.stack([*map(number_like, arrays_and_dtypes)]).dtype


def iscomplexobj(x: Any) -> bool:
    return tensor(x).dtype.kind == "c"


def isrealobj(x: Any) -> bool:
    return not iscomplexobj(x)


def isscalar(element: Any) -> bool:
    return isinstance(element, Expr) and not (element.ndim or element._is_array)


def ndim(a: Any) -> int:
    return tensor(a).ndim


def shape(a: Any) -> tuple[int, ...]:
    return tensor(a).shape


def size(a: Any, axis: int | None = None) -> int:
    return tensor(a).size if axis is None else tensor(a).shape[axis]


class Inspection:
    """The array API's `__array_namespace_info__`."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": False, "data-dependent shapes": False, "max dimensions": 32}

    def default_device(self) -> str:
        return Expr.device

    def devices(self) -> tuple[str]:
        return (Expr.device,)

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        return {
            "real floating": DType.f64,
            "complex floating": DType.c128,
            "integral": DType.i64,
            "indexing": DType.i64,
        }

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        standard = (each for each in DType if each not in (DType.f16, DType.bf16))
        return {each.value: each for each in standard if kind is None or isdtype(each, kind)}
