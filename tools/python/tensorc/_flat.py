"""Functions from a list of tensors to a tuple of them, as the frameworks' primitives are.

The derivatives and the batches of one are others, so that a framework's transformations nest to any order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from tensorc import _core
from tensorc._dtype import DType, as_dtype
from tensorc._expr import Expr, call_op
from tensorc._function import Function, Options, Packing
from tensorc._trace import in_new_trace
from tensorc._traced import batched, is_inexact, nodes_of, pull_back, push_forward, variable, zeros

_T = TypeVar("_T")
_F = TypeVar("_F", bound="Flat")
_NUMBERS = ((bool, DType.bool), (float, DType.f64), (complex, DType.c128))


class Type(NamedTuple):
    dtype: DType
    shape: tuple[int, ...]
    is_weak: bool = False
    """Whether it promotes as a Python number does."""


Types: TypeAlias = tuple[Type, ...]
Positions: TypeAlias = tuple[int, ...]
Inference: TypeAlias = Callable[["Plain", Types], Types]
"""Gives the types of a function's results, perhaps with symbolic shapes."""


def input_like(kind: Type, node: _core.Node) -> Expr:
    return Expr(_core.as_number(node) if kind.is_weak else node)


def type_of(value: Any) -> Type:
    """Of a traced tensor, an array or a number."""
    if not hasattr(value, "shape"):
        return Type(next((dtype for kind, dtype in _NUMBERS if isinstance(value, kind)), DType.i64), (), is_weak=True)
    dtype = as_dtype(value.dtype)
    if dtype is None:
        raise _core.Error(f"an array has the type {value.dtype}, which tensorc lacks")
    return Type(dtype, tuple(value.shape), getattr(value, "weak_type", False))


def on_nodes(body: Callable[..., Sequence[Any]], types: Types) -> Callable[[list[_core.Node]], list[_core.Node]]:
    """As the whole of a trace."""

    def trace(nodes: list[_core.Node]) -> list[_core.Node]:
        return in_new_trace(lambda: nodes_of(body(*(input_like(*each) for each in zip(types, nodes, strict=True)))))

    return trace


def ask(question: Callable[..., _T], types: Types) -> _T:
    """Calls it on traced tensors of these types."""
    answers: list[_T] = []

    def body(*inputs: Expr) -> list[int]:
        answers.append(question(*inputs))
        return [0]

    _core.trace(on_nodes(body, types), types)
    return answers[0]


def traced_apart(body: Callable[..., Sequence[Expr]], inputs: Sequence[Any]) -> list[Expr]:
    nodes = _core.traced_apart(lambda stand_ins: nodes_of(body(*map(Expr, stand_ins))), nodes_of(inputs))
    return [*map(Expr, nodes)]


class Flat(Function):
    """It is made by `derive`, of another function and of settings, which are plain values."""

    has_shortcut = False
    """Whether `compute` differs from `define`."""

    def __init__(self, base: Any, *settings: Any) -> None:
        super().__init__(self.compute, **base._options._asdict())
        self.base, self._settings = base, settings
        self.root: Plain = base.root if isinstance(base, Flat) else self  # type: ignore[assignment]

    @classmethod
    def derive(cls: type[_F], base: Function, *settings: Any) -> _F:
        key: Any = cls, settings
        return base._remember(key, lambda: cls(base, *settings))

    def __repr__(self) -> str:
        """As a framework's graphs show it."""
        if self is self.root:
            return str(getattr(self.base, "__name__", "function"))
        return f"{type(self).__name__.lower()}({self.base!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).derive, (self.base, *self._settings)

    def define(self, *inputs: Expr) -> list[Expr]:
        """What its derivatives are those of."""
        raise NotImplementedError

    def compute(self, *inputs: Expr) -> list[Expr]:
        """The same results, but with what one pass saves for the other, which has no derivative."""
        return self.define(*inputs)

    def result_types(self, types: Types, infer: Inference) -> Types:
        raise NotImplementedError

    def giving(self, results: Types) -> Flat:
        """Itself, or its like whose results have these types."""
        return self


class Outline(NamedTuple):
    results: Types
    packing: Packing
    size: int
    """The number of tensors in the program."""


class Plain(Flat):
    """A user's function, which takes its inputs by position."""

    is_saved = False
    """Whether it is a part of a program that other processes may load."""

    def __init__(self, base: Function, input_count: int, *settings: Any) -> None:
        base._name_inputs(input_count, [])
        super().__init__(base, input_count, *settings)
        self.gives_blocks = False
        self.packings: set[Packing] = set()
        """Those of its traces so far. Hardly any function has two."""

    def define(self, *inputs: Expr) -> list[Expr]:
        return self._flatten(inputs)[0]

    def result_types(self, types: Types, infer: Inference) -> Types:
        return infer(self, types)

    def traced_types(self, types: Types) -> Types:
        return self.outline(types).results

    def outline(self, types: Types) -> Outline:
        def question(*inputs: Expr) -> Outline:
            results, packing = self._flatten(inputs)
            self.gives_blocks |= any(map(_core.is_in_blocks, nodes_of(results)))
            return Outline(tuple(map(type_of, results)), packing, _core.count_tensors(nodes_of(results)))

        return self._remember((Outline, types), lambda: ask(question, types))

    def _flatten(self, inputs: Sequence[Any]) -> tuple[list[Expr], Packing]:
        results, packing = self.base._run(inputs)
        self.packings.add(packing)
        return [*map(Expr, results)], packing


class Batched(Flat):
    """Each result has the batch's axis in front."""

    def __init__(self, base: Flat, axes: tuple[int | None, ...]) -> None:
        super().__init__(base, axes)
        self._axes, self.has_shortcut = axes, base.has_shortcut

    def define(self, *inputs: Expr) -> list[Expr]:
        return self._map(self.base.define, inputs)

    def compute(self, *inputs: Expr) -> list[Expr]:
        return self._map(self.base.compute, inputs)

    def _map(self, body: Callable[..., list[Expr]], inputs: Sequence[Expr]) -> list[Expr]:
        results, are_mapped, count = batched(body, inputs, self._axes)
        pairs = zip(results, are_mapped, strict=True)
        return [y if is_mapped else call_op("broadcast_to", (y, (count, *y.shape)), {}) for y, is_mapped in pairs]

    def result_types(self, types: Types, infer: Inference) -> Types:
        items = list(types)
        for n, axis in enumerate(self._axes):
            if axis is not None:
                shape = list(types[n].shape)
                count = shape.pop(axis)
                items[n] = Type(types[n].dtype, tuple(shape))
        return tuple(Type(each.dtype, (count, *each.shape)) for each in self.base.result_types(tuple(items), infer))


class Split(NamedTuple):
    """How a forward and a backward pass share the work. It holds for inputs of any shapes, but for `unread`."""

    input_count: int
    wanted: Positions
    """The inputs that may get a gradient."""
    active: Positions
    """The results that may have a cotangent."""
    device: str = "cpu"
    saved_results: Positions = ()
    extra_count: int = 0
    """Of the further tensors that the forward pass gives, and the backward pass takes."""
    unread: tuple[tuple[int, Type], ...] = ()
    """The inputs that the backward pass does not take, by position."""


def _linearized(function: Flat, inputs: Sequence[Expr], wanted: Positions) -> tuple[list[Expr], list[Expr]]:
    """The inputs, with variables for those that are wanted, and the results."""
    xs = [variable(x) if n in wanted else x for n, x in enumerate(inputs)]
    return xs, [*map(Expr, _core.with_rounding_fixed(nodes_of(function.define(*xs))))]


def _at(positions: Positions, items: Sequence[_T]) -> list[_T]:
    return [items[n] for n in positions]


def _options_of(function: Flat, split: Split) -> Options:
    return function._options._replace(device=split.device)


def _residuals(
    function: Flat, split: Split, inputs: Sequence[Expr], xs: Sequence[Expr], ys: Sequence[Expr]
) -> list[Expr]:
    """What is worth saving, other than the inputs and the numbers that they are read as."""
    wanted = nodes_of(_at(split.wanted, xs))
    chosen = map(Expr, _core.residuals(nodes_of(_at(split.active, ys)), wanted, _options_of(function, split)))
    worthy = (each for each in chosen if each.shape or any(_core.are_read(wanted, [each._node])))
    return [each for each in worthy if not any(_core.are_same(each._node, x) for x in nodes_of([*inputs, *xs]))]


def _holder(residual: Expr, ys: Sequence[Expr], among: Iterable[int]) -> int | None:
    """The position of a result that is the residual, in its own shape or in another."""
    for n in (n for n in among if ys[n].size == residual.size):
        forms = residual, _reshaped(residual, ys[n].shape)
        if any(_core.are_same(ys[n]._node, each) for each in nodes_of(forms)):
            return n
    return None


def _reshaped(x: Expr, shape: tuple[int, ...]) -> Expr:
    return x if x.shape == shape else call_op("reshape", (x, shape), {})


def _extras(split: Split, residuals: Sequence[Expr], ys: Sequence[Expr], slots: Types) -> list[Expr | None]:
    """A residual for each slot, if one has its type. A graph that serves many shapes has guessed the slots."""
    left = [each for each in residuals if _holder(each, ys, split.saved_results) is None]
    filled: list[Expr | None] = []
    for slot in slots:
        position = next((n for n, each in enumerate(left) if type_of(each) == slot), None)
        filled.append(None if position is None else left.pop(position))
    return filled


def choose_split(function: Flat, types: Types, wanted: Positions, device: str | None) -> tuple[Split, Types]:
    """With the types of the extra tensors. Without a device, the backward pass makes all again from the inputs."""
    results = function.result_types(types, Plain.traced_types)

    def question(*given: Expr) -> tuple[Split, Types]:
        inputs, cotangents = given[: len(types)], given[len(types) :]
        xs, ys = _linearized(function, inputs, wanted)
        variables = nodes_of(_at(wanted, xs))
        reads = {n: _core.are_read(variables, [y._node]) for n, y in enumerate(ys) if is_inexact(y.dtype)}
        used = tuple(position for n, position in enumerate(wanted) if any(each[n] for each in reads.values()))
        split = Split(len(types), used, tuple(n for n, each in reads.items() if any(each)), device or "cpu")
        gradients = pull_back(_at(split.active, ys), _at(used, xs), _at(split.active, cotangents))
        are_read = _core.are_read(nodes_of(inputs), nodes_of(gradients))
        unread = tuple((n, kind) for n, kind in enumerate(types) if not are_read[n] and not kind.is_weak)
        residuals = _residuals(function, split, inputs, xs, ys) if device and used and not function.has_shortcut else []
        holders = [_holder(each, ys, range(len(ys))) for each in residuals]
        saved = tuple(sorted({n for n in holders if n is not None}))
        extras = tuple(type_of(each) for each, n in zip(residuals, holders, strict=True) if n is None)
        return split._replace(saved_results=saved, extra_count=len(extras), unread=unread), extras

    return function._remember((choose_split, types, wanted, device), lambda: ask(question, (*types, *results)))


class Forward(Flat):
    """The results, and then the extra tensors that the backward pass takes."""

    has_shortcut = True

    def __init__(self, base: Flat, split: Split, slots: Types) -> None:
        super().__init__(base, split, slots)
        self._split, self._slots = split, slots

    def define(self, *inputs: Expr) -> list[Expr]:
        return [*self.base.define(*inputs), *(zeros(slot.dtype, slot.shape) for slot in self._slots)]

    def compute(self, *inputs: Expr) -> list[Expr]:
        def body(*inputs: Expr) -> list[Expr]:
            xs, ys = _linearized(self.base, inputs, self._split.wanted)
            extras = _extras(self._split, _residuals(self, self._split, inputs, xs, ys), ys, self._slots)
            pairs = zip(extras, self._slots, strict=True)
            return [*ys, *(zeros(slot.dtype, slot.shape) if extra is None else extra for extra, slot in pairs)]

        return traced_apart(body, inputs)

    def result_types(self, types: Types, infer: Inference) -> Types:
        return (*self.base.result_types(types, infer), *self._slots)

    def giving(self, results: Types) -> Flat:
        return Forward.derive(self.base, self._split, results[len(results) - self._split.extra_count :])


class Backward(Flat):
    """Takes the inputs that are read, the saved results, the extra tensors, and the cotangents of the results `given`.

    Gives the gradients that are `needed`. JAX's are those of the transpose, which are PyTorch's conjugated.
    """

    def __init__(self, base: Flat, split: Split, given: Positions, needed: Positions, transposes: bool) -> None:
        super().__init__(base, split, given, needed, transposes)
        self._split, self._given, self._needed, self._transposes = split, given, needed, transposes
        self._saved_count = len(split.saved_results) + split.extra_count
        self.has_shortcut = self._saved_count > 0

    def define(self, *arguments: Expr) -> list[Expr]:
        return self._pull_back(False, *self._with_unread(arguments, lambda kind: zeros(kind.dtype, kind.shape)))

    def compute(self, *arguments: Expr) -> list[Expr]:
        arguments = self._with_unread(arguments, lambda kind: zeros(kind.dtype, kind.shape))
        return traced_apart(lambda *stand_ins: self._pull_back(True, *stand_ins), arguments)

    def result_types(self, types: Types, infer: Inference) -> Types:
        return tuple(_at(self._needed, self._with_unread(types, lambda kind: kind)))

    def _with_unread(self, arguments: Sequence[_T], make: Callable[[Type], _T]) -> tuple[_T, ...]:
        whole = list(arguments)
        for position, kind in self._split.unread:
            whole.insert(position, make(kind))
        return tuple(whole)

    def _conjugated(self, tensors: Sequence[Expr]) -> list[Expr]:
        return [call_op("conj", (x,), {}) if self._transposes and x.dtype.name[0] == "c" else x for x in tensors]

    def _paired(self, residuals: list[Expr], ys: list[Expr], values: Sequence[Expr]) -> list[tuple[Expr, Expr]]:
        """Each residual that has been saved, with its value."""
        results = dict(zip(self._split.saved_results, values, strict=False))
        held = ((each, _holder(each, ys, results)) for each in residuals)
        pairs = [(each, _reshaped(results[n], each.shape)) for each, n in held if n is not None]
        extras = values[len(results) :]
        filled = _extras(self._split, residuals, ys, tuple(map(type_of, extras)))
        return pairs + [(each, value) for each, value in zip(filled, extras, strict=True) if each is not None]

    def _pull_back(self, reads_saved: bool, *arguments: Expr) -> list[Expr]:
        split = self._split
        inputs, rest = arguments[: split.input_count], arguments[split.input_count :]
        values, cotangents = rest[: self._saved_count], rest[self._saved_count :]
        # The forward pass has checked the data.
        xs, ys = _core.without_checks(lambda: _linearized(self.base, inputs, split.wanted))
        saved = self._paired(_residuals(self, split, inputs, xs, ys), ys, values) if reads_saved and values else []

        def vjp(results: list[_core.Node], variables: list[_core.Node], given: list[_core.Node]) -> list[_core.Node]:
            if not saved:
                return _core.vjp(results, variables, given)
            pairs = [(residual._node, value._node) for residual, value in saved]
            return _core.vjp_from_saved(results, variables, given, pairs, _options_of(self, split))

        gradients = pull_back(_at(self._given, ys), _at(self._needed, xs), self._conjugated(cotangents), vjp)
        return self._conjugated(gradients)


class Tangent(Flat):
    """Takes the inputs, what the forward pass saves, and the tangents of those that are wanted.

    Gives those of the active results. It has what is saved only to hand it to its transpose.
    """

    def __init__(self, base: Flat, split: Split) -> None:
        super().__init__(base, split)
        self.split = split

    def define(self, *arguments: Expr) -> list[Expr]:
        split = self.split
        xs, ys = _core.without_checks(lambda: _linearized(self.base, arguments[: split.input_count], split.wanted))
        tangents = arguments[len(arguments) - len(split.wanted) :]
        return push_forward(_at(split.active, ys), _at(split.wanted, xs), tangents)

    def result_types(self, types: Types, infer: Inference) -> Types:
        return tuple(_at(self.split.active, self.base.result_types(types[: self.split.input_count], infer)))
