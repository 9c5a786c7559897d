"""Asks eager PyTorch whether it takes an op's types and numbers, by running the op on a few ones.

Fake tensors let much through that a device's kernel refuses, such as a product of unlike types or 300 as a byte.
"""

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dispatch.python import no_python_dispatcher
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import _disable_current_modes

from tensorc.torch import _nodes as nodes

# These take places or counts, which would not fit smaller tensors.
_UNASKED = (
    *("index", "index_select", "index_put", "embedding", "select_scatter", "slice_scatter", "diagonal_scatter"),
    *("arange", "eye", "native_group_norm", "_linalg_check_errors", "call", "kept", "random_words"),
    *("pixel_shuffle", "pixel_unshuffle", "linalg_cross", "index_copy"),
    *("linalg_solve", "linalg_cholesky", "linalg_lu", "linalg_lu_solve"),
)
_EXTENTS = ("size", "normalized_shape", "repeats", "pad")
_PLACES = ("dim", "diagonal", "offset")
_INDICES = ("index", "target")
_MAX_NUMBERS = 64


def _names_of(op: Any) -> list[str]:
    return [parameter.name for parameter in op._schema.arguments]


def _can_ask(op: Any) -> bool:
    if not isinstance(op, torch._ops.OpOverload) or op.is_view:
        return False
    name = op.overloadpacket.__name__
    return name not in _UNASKED and "backward" not in name and not name.startswith(("_unsafe", "unsafe"))


def _small(extents: Sequence[Any]) -> list[int]:
    """They broadcast as before. A tensor of one element may take a path of its own, so two stay two."""
    return [max(min(nodes.example(extent), 2), 0) for extent in extents]


def _stand_in(name: str, value: Any) -> Any:
    """An index is 0, since 1 could be out of range, and that would end CUDA for the process."""
    if isinstance(value, torch.Tensor):
        return torch.full(_small(value.shape), name not in _INDICES, dtype=value.dtype, device=value.device)
    return min(nodes.example(value), 1) if name == "k" else nodes.example(value)


def refusal(op: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> str | None:
    """The message that the op raises, whatever its tensors hold. They may be fake."""
    given = [*arguments, *keywords.values()]
    if not _can_ask(op) or nodes.depends_on_data(given):
        return None
    names = [*_names_of(op)[: len(arguments)], *keywords]
    with _disable_current_modes(), no_python_dispatcher(), torch._C._DisableAutocast(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        small = [
            _small(value) if name in _EXTENTS else map_aggregate(value, functools.partial(_stand_in, name))
            for name, value in zip(names, given, strict=True)
        ]
        try:
            op(*small[: len(arguments)], **dict(zip(keywords, small[len(arguments) :], strict=True)))
        except torch.linalg.LinAlgError:  # A matrix of ones is singular.
            return None
        except (RuntimeError, IndexError, TypeError, ValueError) as error:
            return str(error).partition("\n")[0]
    return None


def _safe_range(node: fx.Node) -> tuple[float, float]:
    """No op with this node's types refuses a number in this range."""
    tensors = [node, *filter(nodes.is_tensor, node.all_input_nodes)]
    dtypes = {tensor.dtype for each in tensors for tensor in nodes.tensors_of(each)} - {torch.bool} or {torch.uint8}
    floats = {dtype for dtype in dtypes if dtype.is_floating_point or dtype.is_complex}
    highest = min((torch.finfo if dtype in floats else torch.iinfo)(dtype).max for dtype in dtypes)
    return (-highest if floats == dtypes else 1), highest


def _is_number(value: Any) -> bool:
    return isinstance(value, fx.Node) and isinstance(nodes.value_of(value), nodes.SYMBOLIC)


class NumberCheck:
    """Whether PyTorch refuses the number that an op gets in this call, where that is symbolic."""

    def __init__(self, node: fx.Node, number: fx.Node, position: int) -> None:
        self._node, self._number, self._position = node, number, position
        self._lowest, self._highest = _safe_range(node)
        self._is_refused = functools.lru_cache(_MAX_NUMBERS, typed=True)(self._ask)

    @classmethod
    def for_nodes(cls, body: Sequence[fx.Node], arguments: Sequence[fx.Node]) -> list["NumberCheck"]:
        """One for each use of an argument as an element's value."""
        checks: list[NumberCheck] = []
        for node in (each for each in body if _can_ask(each.target)):
            given = {**dict(zip(_names_of(node.target), node.args, strict=False)), **node.kwargs}
            numbers = (value for name, value in given.items() if _is_number(value) and name not in _PLACES)
            checks += (cls(node, number, arguments.index(number)) for number in numbers)
        return checks

    def fails(self, arguments: Sequence[Any]) -> bool:
        value = arguments[self._position]
        return not self._lowest <= value <= self._highest and self._is_refused(value)

    def _ask(self, value: float) -> bool:
        given = self._node.args, self._node.kwargs
        arguments, keywords = fx.map_arg(given, lambda each: value if each is self._number else nodes.value_of(each))
        return refusal(self._node.target, arguments, keywords) is not None
