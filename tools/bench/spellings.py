"""Each op as a user of PyTorch, or of a library like NumPy, would write it."""

import importlib
from collections.abc import Sequence
from functools import partial
from types import ModuleType

import numpy as np
import torch
from program import Array, Function

Ops = dict[str, Function]
Axes = int | Sequence[int] | None

# These have one name and one meaning everywhere.
_COMMON = (
    *("abs", "sign", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "floor", "ceil", "isnan"),
    *("conj", "real", "imag", "where", "minimum", "maximum", "matmul", "outer", "tensordot", "reshape", "broadcast_to"),
)


def torch_ops() -> Ops:
    def triangle(keep: Function) -> Function:
        def op(a: Array, k: int = 0, fill: float = 0) -> Array:
            if fill == 0:
                return keep(a, k)
            return torch.where(keep(torch.ones(a.shape[-2:], dtype=torch.bool, device=a.device), k), a, fill)

        return op

    def reduction(reduce: Function) -> Function:
        def op(a: Array, axis: Axes = None, keepdims: bool = False) -> Array:
            return reduce(a, () if axis is None else axis, keepdims)

        return op

    def diagonal(a: Array, offset: int = 0, axis1: int = -2, axis2: int = -1) -> Array:
        return torch.diagonal(a, offset, axis1, axis2)

    def pack_tril(a: Array, k: int = 0) -> Array:
        indices = torch.tril_indices(a.shape[-2], a.shape[-1], k, device=a.device)
        return a[..., indices[0], indices[1]]

    def solve_triangular(t: Array, b: Array, lower: bool = True, unit: bool = False) -> Array:
        return torch.linalg.solve_triangular(t, b, upper=not lower, unitriangular=unit)

    return {
        **{name: getattr(torch, name) for name in (*_COMMON, "einsum", "cumsum", "softmax", "diag_embed", "concat")},
        ".T": lambda a: a.permute(tuple(reversed(range(a.ndim)))),
        ".mT": lambda a: a.mT,
        ".mH": lambda a: a.mH,
        ".dense": lambda a: a.contiguous().resolve_conj() if a.is_complex() else a.contiguous(),
        "to_blocks": lambda a: a,
        "tril": triangle(torch.tril),
        "triu": triangle(torch.triu),
        "pack_tril": pack_tril,
        "diagonal": diagonal,
        "trace": lambda a, *args, **kwargs: diagonal(a, *args, **kwargs).sum(-1),
        "transpose": lambda a, axes: a.permute(axes),
        "sum": reduction(torch.sum),
        "mean": reduction(torch.mean),
        "max": reduction(torch.amax),
        "min": reduction(torch.amin),
        # Plain cholesky would wait for the device, to raise its error.
        "cholesky": lambda a: torch.linalg.cholesky_ex(a)[0],
        "solve_triangular": solve_triangular,
    }


def numpy_like_ops(xp: ModuleType, scipy_linalg: str) -> Ops:
    """For NumPy, CuPy and jax.numpy, each with the name of its counterpart of scipy.linalg."""

    def triangle(keep: Function) -> Function:
        def op(a: Array, k: int = 0, fill: float = 0) -> Array:
            if fill == 0:
                return keep(a, k)
            return xp.where(keep(xp.ones(a.shape[-2:], bool), k), a, a.dtype.type(fill))

        return op

    def diagonal(a: Array, offset: int = 0, axis1: int = -2, axis2: int = -1) -> Array:
        return xp.diagonal(a, offset, axis1, axis2)

    def diag_embed(v: Array, offset: int = 0) -> Array:
        size = v.shape[-1] + abs(offset)
        result = xp.zeros((*v.shape[:-1], size, size), v.dtype)
        steps = xp.arange(v.shape[-1])
        result[..., steps + max(-offset, 0), steps + max(offset, 0)] = v
        return result

    def pack_tril(a: Array, k: int = 0) -> Array:
        rows, columns = np.tril_indices(a.shape[-2], k, a.shape[-1])
        return a[..., xp.asarray(rows), xp.asarray(columns)]

    def einsum(labels: str, *operands: Array) -> Array:
        if xp is np and len(operands) > 1:
            return importlib.import_module("opt_einsum").contract(labels, *operands)
        return xp.einsum(labels, *operands, optimize=True) if len(operands) > 2 else xp.einsum(labels, *operands)

    def softmax(a: Array, axis: int) -> Array:
        powers = xp.exp(a - a.max(axis, keepdims=True))
        return powers / powers.sum(axis, keepdims=True)

    def solve_triangular(t: Array, b: Array, lower: bool = True, unit: bool = False) -> Array:
        return importlib.import_module(scipy_linalg).solve_triangular(t, b, lower=lower, unit_diagonal=unit)

    return {
        **{name: getattr(xp, name) for name in (*_COMMON, "transpose", "cumsum", "sum", "mean", "max", "min")},
        ".T": lambda a: a.T,
        ".mT": lambda a: a.swapaxes(-1, -2),
        ".mH": lambda a: a.swapaxes(-1, -2).conj(),
        ".dense": lambda a: xp.asarray(a, order="C"),
        "tril": triangle(xp.tril),
        "triu": triangle(xp.triu),
        "pack_tril": pack_tril,
        "diagonal": diagonal,
        "diag_embed": diag_embed,
        "trace": lambda a, *args, **kwargs: diagonal(a, *args, **kwargs).sum(-1),
        "concat": xp.concatenate,
        "einsum": einsum,
        "softmax": softmax,
        "cholesky": xp.linalg.cholesky,
        "solve_triangular": solve_triangular,
    }


def jax_ops(jax: ModuleType) -> Ops:
    def diag_embed(v: Array, offset: int = 0) -> Array:
        embed = partial(jax.numpy.diag, k=offset)
        for _ in range(v.ndim - 1):
            embed = jax.vmap(embed)
        return embed(v)

    return {
        **numpy_like_ops(jax.numpy, "jax.scipy.linalg"),
        ".dense": lambda a: a,
        "diag_embed": diag_embed,
        "softmax": jax.nn.softmax,
        "cholesky": partial(jax.lax.linalg.cholesky, symmetrize_input=False),
    }
