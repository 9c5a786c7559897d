"""Questions about the nodes of an ATen graph."""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols
from torch.utils._pytree import tree_leaves

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
PLAIN_PRODUCTS = ("mm", "bmm")
PRODUCTS = (*PLAIN_PRODUCTS, "addmm", "baddbmm")
SCATTERS = ("index_add", "scatter_add", "index_put", "embedding_dense_backward")
SUMS = ("sum", "mean", "trace", "mv", "addmv", "dot", "vdot")
SOFTMAXES = ("_softmax", "_safe_softmax")
INVERTING = ("tensorc.linalg_solve", "tensorc.linalg_lu", "_linalg_det", "_linalg_slogdet")
"""Those that share a factorization of their first argument."""
SOLVERS = (
    *INVERTING,
    *("tensorc.linalg_cholesky", "tensorc.linalg_lu_solve", "linalg_solve_triangular"),
    *("cholesky_solve", "cholesky_inverse", "linalg_qr", "_linalg_eigh", "_linalg_svd"),
)


@functools.cache
def _name_of_op(op: Any) -> str:
    return str(op).removeprefix("aten.")


def name_of(node: fx.Node) -> str:
    """Such as "add.Tensor", or "prims.iota.default" outside ATen."""
    if isinstance(node.target, torch._ops.OpOverload):
        return _name_of_op(node.target)
    return str(getattr(node.target, "__name__", node.target))


def family_of(node: fx.Node) -> str:
    """The name without its overload."""
    return name_of(node).rpartition(".")[0]


def value_of(node: fx.Node) -> Any:
    """A fake tensor, a number or a sequence of them, or None if unknown."""
    return node.meta.get("val")


def tensors_of(node: fx.Node) -> list[Any]:
    value = value_of(node)
    return [each for each in (value if isinstance(value, tuple | list) else [value]) if isinstance(each, torch.Tensor)]


def is_item(node: fx.Node) -> bool:
    """Whether it picks one of the results of an op that has several."""
    return node.target is operator.getitem


def is_pointwise(node: fx.Node) -> bool:
    return torch.Tag.pointwise in getattr(node.target, "tags", ())


def is_view(node: fx.Node) -> bool:
    """Whether it shares the memory of its first argument."""
    if is_item(node):
        return is_view(node.args[0])
    return bool(getattr(node.target, "is_view", False)) or family_of(node) in ("_unsafe_view", "unsafe_split")


def base_of(node: fx.Node) -> fx.Node:
    """The node whose memory this one has."""
    while is_view(node):
        node = node.args[0]
    return node


def reach(starts: Iterable[fx.Node], passes: Callable[[fx.Node], bool]) -> set[fx.Node]:
    """The starts, and the operands of each node found that passes."""
    found: set[fx.Node] = set()
    open_nodes = list(starts)
    while open_nodes:
        if (node := open_nodes.pop()) not in found:
            found.add(node)
            open_nodes += node.all_input_nodes if passes(node) else ()
    return found


def ancestors(results: Iterable[fx.Node]) -> set[fx.Node]:
    """They, and all that they depend on."""
    return reach(results, lambda _: True)


def results_of(graph: fx.Graph, count: int | None = None) -> list[fx.Node]:
    """The nodes among its first results."""
    return [each for each in tree_leaves(graph.output_node().args)[:count] if isinstance(each, fx.Node)]


def depends_on_data(values: Any) -> bool:
    """Whether a shape or a number among them depends on the values in a tensor."""
    if isinstance(values, tuple | list):
        return any(map(depends_on_data, values))
    is_symbolic = (
        values._has_symbolic_sizes_strides if isinstance(values, torch.Tensor) else isinstance(values, SYMBOLIC)
    )
    return bool(is_symbolic and has_free_unbacked_symbols(values))


def has_unknown_size(node: fx.Node) -> bool:
    return depends_on_data(value_of(node))


def example(number: Any) -> Any:
    """What a symbolic number was in the call that is being compiled. Asking adds no guard."""
    return number.node.hint if isinstance(number, SYMBOLIC) else number


def shape_of(node: fx.Node) -> list[int]:
    """Of its first tensor, in the call that is being compiled."""
    return [*map(example, tensors_of(node)[0].shape)]


def element_count(node: fx.Node) -> int:
    return math.prod(shape_of(node))


def memory_order(tensor: Any) -> list[int]:
    """The axes from the outermost in memory. One of extent 1 goes within another of the same stride."""
    shape, strides = [*map(example, tensor.shape)], [*map(example, tensor.stride())]
    return sorted(range(tensor.ndim), key=lambda axis: (-strides[axis], shape[axis] == 1))


def has_gaps(tensor: Any) -> bool:
    """Whether it is anything but a row-major tensor with its axes permuted."""
    expected = 1
    for axis in reversed(memory_order(tensor)):
        extent = example(tensor.shape[axis])
        if extent > 1 and example(tensor.stride(axis)) != expected:
            return True
        expected *= extent
    return bool(example(tensor.storage_offset()) != 0)


def addresses_memory(graph: fx.Graph) -> bool:
    """Whether an op may read between the elements of a tensor."""
    return any("as_strided" in name_of(node) for node in graph.nodes)


def as_number(value: Any) -> Any:
    """As a node, it marks a number that regions take as an input, so that a new value compiles nothing."""
    return value


def is_tensor(node: fx.Node) -> bool:
    """Whether it gives tensors, and not a number."""
    return node.target is not as_number and bool(tensors_of(node))


def has_16_bit_floats(node: fx.Node) -> bool:
    return any(each.dtype in (torch.float16, torch.bfloat16) for each in tensors_of(node))


def replace_call(node: fx.Node, target: Any, arguments: tuple[Any, ...]) -> None:
    """The new call keeps the keywords and the marks."""
    with node.graph.inserting_after(node):
        replacement = node.graph.call_function(target, arguments, node.kwargs)
    node.replace_all_uses_with(replacement, propagate_meta=True)
    node.graph.erase_node(node)


def insert_after(anchor: fx.Node, target: Any, arguments: tuple[Any, ...], value: Any, **keywords: Any) -> fx.Node:
    with anchor.graph.inserting_after(anchor):
        node = anchor.graph.call_function(target, arguments, keywords)
    node.meta["val"] = value
    return node
