"""Functions that give gradients, each of which is block-sparse if its argument is."""

import functools
from collections.abc import Callable
from typing import Any

from tensorc._blocks import BlockSparse, arrays_of
from tensorc._dtype import DType
from tensorc._flat import Plain, type_of
from tensorc._frameworks.base import filling
from tensorc._function import Function, Options
from tensorc._trace import current_trace
from tensorc._traced import zeros
from tensorc._trees import flatten


@functools.lru_cache(maxsize=256)
def _maker(dtype: DType, shape: tuple[int, ...]) -> Function:
    """Of arrays that are of the kind of its argument, and where that is."""
    return Function(lambda _like: zeros(dtype, shape))


class Gradients(Function):
    def __init__(
        self, body: Callable[..., Any], chosen: Callable[..., Any], come_first: bool, options: Options
    ) -> None:
        """`chosen` picks the arguments that get gradients. Those `come_first` among the results, or else last."""
        super().__init__(body, **options._asdict())
        self._chosen, self._come_first = chosen, come_first
        self._diverts_blocks = True
        self._allow_adaptation()

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            Gradients,
            (self._body, self._chosen, self._come_first, self._options),
            {"_keeps_constants": self._keeps_constants},
        )

    def _call_nested(self, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if named.get("out") is not None or current_trace.get() is not None:
            return super()._call_nested(positional, named)
        named.pop("out", None)
        function, leaves = self._by_position(positional, named)
        if not any(isinstance(each, BlockSparse) for each in leaves):
            return function(*leaves)
        types, packing, _ = Plain.derive(function, len(leaves)).outline(tuple(map(type_of, leaves)))
        chosen: list[Any] = []
        flatten(self._chosen(positional), chosen)
        others = [None] * (len(types) - len(chosen))
        like = next(array for each in leaves for array in arrays_of(each) if hasattr(array, "ndim") and array.ndim)
        outputs = [
            argument.with_values(_maker(dtype, (argument._value_count(),))(like))
            if isinstance(argument, BlockSparse)
            else _maker(dtype, shape)(like)
            for (dtype, shape, _), argument in zip(
                types, chosen + others if self._come_first else others + chosen, strict=True
            )
        ]
        with filling():
            function(*leaves, out=outputs)
        for each in outputs:
            if isinstance(each, BlockSparse):
                each._is_known_writable = False
        return outputs[0] if packing is None else packing(outputs)
