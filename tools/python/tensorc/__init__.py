"""A just-in-time compiler for tensor expressions, on the arrays of NumPy, PyTorch, JAX and CuPy."""

from tensorc import _core
from tensorc._blocks import BlockSparse as BlockSparse
from tensorc._core import Error as Error
from tensorc._dtype import DType as DType
from tensorc._expr import Expr as Expr
from tensorc._function import CacheInfo as CacheInfo
from tensorc._function import Function as Function
from tensorc._function import cache_info as cache_info
from tensorc._function import compile as compile
from tensorc._function import jit as jit
from tensorc._function import release_memory as release_memory
from tensorc.ops import *  # noqa: F403

__version__: str = _core.version()

bool = DType.bool
i8, i16, i32, i64 = DType.i8, DType.i16, DType.i32, DType.i64
u8, u16, u32, u64 = DType.u8, DType.u16, DType.u32, DType.u64
f16, bf16, f32, f64 = DType.f16, DType.bf16, DType.f32, DType.f64
c64, c128 = DType.c64, DType.c128
