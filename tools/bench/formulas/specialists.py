"""Hand-written GPU kernels from other packages. Each is imported by its call, and so may be absent."""

from importlib import import_module

from program import Array


def _folded(*tensors: Array) -> list[Array]:
    """FLA wants [batch, time, heads, width]. One head a batch entry is a free view, where a transpose would copy."""
    return [each.flatten(0, 1).unsqueeze(2) for each in tensors]


def fla_linear(q: Array, k: Array, v: Array) -> Array:
    attend = import_module("fla.ops.linear_attn").chunk_linear_attn
    return attend(*_folded(q, k, v), scale=1 / 1024, normalize=False)[0].view(v.shape)


def fla_decayed(q: Array, k: Array, v: Array, a: Array) -> Array:
    attend = import_module("fla.ops.simple_gla").chunk_simple_gla
    return attend(*_folded(q, k, v), g=_folded(a)[0], scale=1.0)[0].view(v.shape)


def fla_gated(q: Array, k: Array, v: Array, a: Array) -> Array:
    """With a gate for each channel of the keys, which is more general than one decay."""
    attend = import_module("fla.ops.gla").chunk_gla
    return attend(*_folded(q, k, v, a[..., None].expand(k.shape)), scale=1.0)[0].view(v.shape)


def cut_cross_entropy(h: Array, w: Array, y: Array) -> Array:
    """Without its default filter, which drops small terms of the gradient."""
    return import_module("cut_cross_entropy").linear_cross_entropy(h, w, y, filter_eps=None)


def liger_cross_entropy(h: Array, w: Array, y: Array) -> Array:
    loss = import_module("liger_kernel.transformers.functional").liger_fused_linear_cross_entropy
    return loss(h, w, y, chunk_mem_const=16)


def keops_gaussian(x: Array, y: Array, v: Array) -> Array:
    lazy = import_module("pykeops.torch").LazyTensor
    return ((-lazy(x[:, None, :]).sqdist(lazy(y[None]))).exp() * lazy(v[None])).sum(1)
