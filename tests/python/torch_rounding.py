"""Runs PyTorch in f64 with random rounding to a narrower type, to show what rounding alone can do to a result."""

from compiled import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten
_SUMS = (aten.sum, aten.mean, aten.cumsum, aten.mm, aten.bmm, aten.mv, aten.dot, aten.addmm)
_NORMS = [aten.native_layer_norm, aten.native_group_norm, aten.native_batch_norm_backward, aten.linalg_vector_norm]
_PARTS = {**core_aten_decompositions(), **get_decompositions([*_NORMS, aten._softmax, aten._log_softmax])}
_PARTS = {op: parts for op, parts in _PARTS.items() if op.overloadpacket is not aten.eye}  # That one fails when large.


class RandomRounding(TorchDispatchMode):
    """Equal values are rounded alike, so ties stay, and a value that the type holds stays as it is."""

    def __init__(self, dtype, seed):
        super().__init__()
        self._dtype, self._eps, self._seed = dtype, torch.finfo(dtype).eps, seed

    def _noise(self, x):
        """From -1 to 1, as a function of the value."""
        bits = (x.contiguous().view(torch.int64) + self._seed) * 0x2545F4914F6CDD1D
        return ((bits ^ (bits >> 29)) * 0x2545F4914F6CDD1D).double() / 2.0**63

    def _holds(self, x):
        return (x.to(self._dtype) == x) & (self._dtype != torch.float64)

    def _rounded(self, x, sizes=None):
        """With `sizes`, it is a sum of terms of that size in all, which may overflow both ways."""
        if x.dtype != torch.float64:
            return x
        is_exact, spread = self._holds(x), x.abs() * max(self._eps / 2, torch.finfo(torch.float64).eps)
        if sizes is not None:
            is_exact &= self._holds(sizes)
            spread += sizes * min(self._eps, torch.finfo(torch.float32).eps)
        narrow = x.where(is_exact | ~x.isfinite(), x + self._noise(x) * spread).to(self._dtype)
        if sizes is not None and self._dtype != torch.float16:
            narrow[sizes.to(self._dtype).isinf()] = torch.nan
        return x.copy_(narrow)

    def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
        keywords = keywords or {}
        if op.is_view or op._schema.is_mutable or op is aten._unsafe_view.default:
            return op(*arguments, **keywords)
        if op.overloadpacket in _SUMS and arguments[0].dtype == torch.float64:
            sizes = op(*tree_map_only(torch.Tensor, torch.abs, arguments), **keywords).nan_to_num(0, 0, 0)
            return self._rounded(op(*arguments, **keywords), sizes)
        if (op in _PARTS and torch.Tag.pointwise not in op.tags) or ("backward" in op.name() and op in _PARTS):
            with self:
                if (results := _PARTS[op](*arguments, **keywords)) is not NotImplemented:
                    return results
        results = op(*arguments, **keywords)
        is_exact = op.overloadpacket in (aten.amax, aten.amin, aten.max, aten.min, aten.abs, aten.clone, aten.neg)
        return results if is_exact else tree_map_only(torch.Tensor, self._rounded, results)
