"""Triangles, diagonals and products."""

import itertools
from collections.abc import Sequence

from tensorc._dtype import DType
from tensorc._expr import Expr
from tensorc.torch._lowerings.base import Lowering, UnsupportedError, is_inexact, ops, padded, untyped


def _scaled(x: Expr, factor: complex) -> Expr:
    return x if factor == 1 else (factor if is_inexact(x.dtype) else ops.astype(factor, x.dtype)) * x


def _add_product(c: Expr, a: Expr, b: Expr, *, beta: complex = 1, alpha: complex = 1) -> Expr:
    """With a beta of 0, even NaN in `c` has no effect."""
    if alpha == 0:
        raise UnsupportedError("whether an alpha of 0 hides NaN depends on the library")
    product = _scaled(a @ b, alpha)
    return product if beta == 0 else product + _scaled(c, beta)


def _block_diag(dtype: DType, blocks: Sequence[Expr]) -> Expr:
    matrices = [ops.astype(each, dtype)[(None,) * (2 - each.ndim)] for each in blocks]
    starts = [*itertools.accumulate((each.shape[1] for each in matrices), initial=0)]
    return ops.concat([padded(each, 1, starts[n], starts[-1] - starts[n + 1]) for n, each in enumerate(matrices)], 0)


TABLE: dict[str, Lowering] = {
    "tril": untyped(ops.tril),
    "triu": untyped(ops.triu),
    "pack_tril": untyped(ops.pack_tril),
    "diag_embed": untyped(ops.diag_embed),
    "trace": untyped(ops.trace),
    **dict.fromkeys(("mm.default", "bmm.default", "mv", "dot"), untyped(ops.matmul)),
    **dict.fromkeys(("addmm.default", "baddbmm.default", "addmv"), untyped(_add_product)),
    "vdot": untyped(lambda a, b: ops.conj(a) @ b),
    "block_diag": _block_diag,
}
