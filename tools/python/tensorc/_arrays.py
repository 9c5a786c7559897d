"""Which values from outside a body are arrays that it can take as inputs."""

import sys
from typing import Any

from tensorc._core import Error
from tensorc._dtype import as_dtype
from tensorc._expr import is_array


def is_numpy_array(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and type(value) in (numpy.ndarray, numpy.memmap)


def can_be_input(value: Any) -> bool:
    """Subclasses of NumPy's array, such as `matrix`, have arithmetic of their own."""
    is_foreign = type(value).__module__.partition(".")[0] in ("torch", "jax", "jaxlib", "cupy", "pyopencl", "tensorc")
    if not (is_numpy_array(value) or (is_foreign and is_array(value))):
        return False
    try:
        return as_dtype(value.dtype) is not None
    except Error:
        return False


def is_opaque_array(value: Any) -> bool:
    """One of NumPy's that cannot be an input, such as a structured array or a `matrix`."""
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray) and not can_be_input(value)
