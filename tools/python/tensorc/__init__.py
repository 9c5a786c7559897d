"""A just-in-time compiler for tensor expressions, on the arrays of NumPy, PyTorch, JAX and CuPy."""

from tensorc import _core, _cuda, ops
from tensorc._blocks import BlockSparse
from tensorc._compile import compile
from tensorc._core import Error
from tensorc._dtype import DType
from tensorc._expr import Expr
from tensorc._function import Function
from tensorc._jit import jit
from tensorc._process import CacheInfo, cache_info, release_memory
from tensorc._transforms import value_and_grad, vmap
from tensorc.ops import *  # noqa: F403

__all__ = ["BlockSparse", "CacheInfo", "DType", "Error", "Expr", "Function"]
__all__ += ["cache_info", "compile", "jit", "release_memory"]
__all__ += ["value_and_grad", "vmap"]
__all__ += ["bf16", "bool", "c64", "c128", "f16", "f32", "f64", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]
__all__ += ops.__all__

__version__: str = _core.version()
_core.set_cuda_folders(_cuda.library_folders())

bool = DType.bool
i8, i16, i32, i64 = DType.i8, DType.i16, DType.i32, DType.i64
u8, u16, u32, u64 = DType.u8, DType.u16, DType.u32, DType.u64
f16, bf16, f32, f64 = DType.f16, DType.bf16, DType.f32, DType.f64
c64, c128 = DType.c64, DType.c128
