"""Lets einops take traced tensors. It finds its backends among the subclasses of its own."""

from typing import Any

from einops._backends import NumpyBackend

from tensorc._expr import Expr


class Backend(NumpyBackend):  # type: ignore[misc]
    """NumPy hands each of its calls over to the traced tensor."""

    framework_name = "tensorc"

    def is_appropriate_type(self, tensor: Any) -> bool:
        return isinstance(tensor, Expr)

    def is_float_type(self, x: Expr) -> bool:
        return x.dtype.kind == "f"
