"""Compiled functions. The extension's `Dispatcher` makes each call, and comes back here only to trace."""

from __future__ import annotations

import functools
import inspect
import operator
import sys
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, SupportsIndex, TypeAlias, TypeVar

from tensorc import _core
from tensorc._compressed import Compressed
from tensorc._core import Error, IncompleteTraceError
from tensorc._expr import Expr, to_node
from tensorc._trace import checked, current_trace, derivative_count, in_new_trace, surroundings
from tensorc._trees import (
    Static,
    Structure,
    apply_edits,
    count_leaves,
    flatten,
    is_static_kind,
    items_of,
    packer,
    unflatten,
    with_edits,
)

if TYPE_CHECKING:
    from tensorc._adaptation import Adaptation

_T = TypeVar("_T")
_MOST_REMEMBERED = 4096
"""A call that trains leaves a few for each signature."""
_MOST_RECENT = 4

NO_RESULTS = "the function returned None, and not its results"

Planner: TypeAlias = Callable[["Function", tuple[Any, ...], dict[str, Any]], _T]

Packing: TypeAlias = Callable[[Any], Any] | None
"""What nests a sequence of results as the body did, or None for a lone one."""


def split_arguments(values: Sequence[_T], keywords: Sequence[str]) -> tuple[Sequence[_T], dict[str, _T]]:
    """The positional arguments, and the last ones by their keywords."""
    count = len(values) - len(keywords)
    return values[:count], dict(zip(keywords, values[count:], strict=True))


def is_read_by_dynamo() -> bool:
    """Whether `torch.compile` is reading the caller. It needs no PyTorch, and costs next to nothing."""
    return False


is_read_by_dynamo._torchdynamo_inline = lambda: True  # type: ignore[attr-defined]


def _unseen_by_dynamo(run: Callable[..., Any], *arguments: Any) -> Any:
    """After a break in its graph, Dynamo reads each Python function that the extension calls."""
    from tensorc._frameworks import torch_dynamo

    return torch_dynamo.outside_graph(run, *arguments)


def copied(argument: Any) -> Any:
    """What a body may assign to without changing `argument`."""
    return Expr(to_node(argument)) if isinstance(argument, Expr) else argument


def _apart(argument: Any) -> Any:
    return Expr(_core.variable(to_node(argument))) if isinstance(argument, Expr) else argument


def check_among(names: Iterable[str], inputs: Collection[str] | None) -> None:
    for name in names:
        if inputs is not None and name not in inputs:
            raise Error(f"there are dynamic axes for '{name}', but the inputs are ({', '.join(inputs)})")


class Options(NamedTuple):
    """Pickles hold them in this order, so a new one goes last."""

    strict: bool = False
    tf32: bool = False
    device: str = "cpu"
    never_wait: bool = False

    def __str__(self) -> str:
        """Those that are set, as further arguments."""
        given = self._asdict().items()
        return "".join(f", {name}={value!r}" for name, value in given if value != self._field_defaults[name])


class Function(_core.Dispatcher):
    """A program for arrays of any types, shapes and strides, made by `compile` or `jit`.

    Call it with arrays and numbers, by position or by name; `out=` takes the arrays to write. The first call with each
    signature compiles, and later ones only launch. It is safe to share between threads, and can be pickled.
    """

    _may_adapt = False
    """Whether the body is a user's, which may need more than the types and shapes of its arguments."""

    _keeps_constants = True
    """If not, each call looks anew for the arrays that the body uses."""

    _recent: tuple[tuple[Structure, Function], ...] = ()
    """What the latest structures of arguments went to. The extension recognizes them faster than `flatten` runs."""

    _recent_with_sparse: tuple[tuple[Structure, Function], ...] = ()
    """The same for positional arguments of which only sparse matrices have parts. Those calls stay in the extension."""

    def __init__(
        self,
        body: Callable[..., Any],
        *,
        strict: bool = False,
        tf32: bool = False,
        device: str = "cpu",
        never_wait: bool = False,
    ) -> None:
        self._options = Options(bool(strict), bool(tf32), str(device), bool(never_wait))
        super().__init__(*self._options)
        self._body = body
        self._remembered: dict[Hashable, Any] = {}

    def __call__(self, /, *inputs: Any, out: Any = None, **named_inputs: Any) -> Any:
        """`torch.compile` reads this. A call that Python makes goes straight to the extension."""
        if is_read_by_dynamo():
            from tensorc._frameworks import torch_dynamo

            return torch_dynamo.call_anywhere(torch_dynamo.token_for(id(self)), inputs, named_inputs, out)
        return _core.Dispatcher.__call__(self, *inputs, out=out, **named_inputs)

    def __init_subclass__(cls) -> None:
        if cls.__call__ is Function.__call__:
            _core.call_directly(cls)

    def source(
        self,
        /,
        *inputs: Any,
        target: str | None = None,
        stage: Literal["ir", "plan", "tiles", "loops", "source", "asm"] = "source",
        **named_inputs: Any,
    ) -> str:
        """The code for such inputs, on a target such as "cpu" or "sm_90", or else where they are. It needs no GPU."""
        return self._described(inputs, named_inputs, stage, target)

    def explain(self, /, *inputs: Any, target: str | None = None, **named_inputs: Any) -> str:
        """A picture of where each matrix is zero or never read, and the steps for such inputs with their reasons."""
        return self._described(inputs, named_inputs, None, target)

    def _described(self, inputs: tuple[Any, ...], named: dict[str, Any], stage: str | None, target: str | None) -> str:
        def describe(function: Function, positional: tuple[Any, ...], named: dict[str, Any]) -> str:
            return function._describe(positional, named, stage, target)

        return self._planned(inputs, named, describe)

    def with_dynamic_axes(self, /, **axes: Sequence[str | None]) -> Function:
        """The same function, whose plans serve a range of sizes from the first call on.

        Each keyword is an input, with a name for each axis that varies, and None for the others: `x=("n", None)`.
        """
        for name, each in axes.items():
            if isinstance(each, str) or not all(axis is None or isinstance(axis, str) for axis in each):
                raise Error(f"the dynamic axes of '{name}' must be a sequence of names and None, but are {each!r}")
        self._check_input_names(axes)
        twin = type(self).__new__(type(self))
        _core.Dispatcher.__init__(twin, *self._options)
        twin.__dict__.update(
            self.__dict__,
            _remembered={},
            _recent=(),
            _recent_with_sparse=(),
            _static_twin=self.__dict__.get("_static_twin", self),
        )
        twin.__dict__.pop("_adaptation", None)
        twin._is_adapted = self._may_adapt
        twin._diverts_blocks = self._diverts_blocks
        twin._dynamic_axes = {name: [axis or "" for axis in each] for name, each in axes.items()}
        return twin

    def _check_input_names(self, names: Iterable[str]) -> None:
        parameters = inspect.signature(self._body).parameters
        takes_any = any(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in parameters.values())
        check_among(names, None if takes_any else parameters)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if not self._dynamic_axes:
            return self.__reduce__()
        return _restore_dynamic, (self.__dict__["_static_twin"], self._dynamic_axes)

    def __repr__(self) -> str:
        return f"tensorc.jit({self._body!r}{self._options})"

    def __reduce__(self) -> tuple[Any, ...]:
        # As a decorator, this took its body's place in their module. Pickle must look for the body where it is now.
        name = getattr(self._body, "__qualname__", "")
        module: object = sys.modules.get(getattr(self._body, "__module__", ""))
        if functools.reduce(lambda scope, part: getattr(scope, part, None), name.split("."), module) is self:
            self._body.__qualname__ = f"{name}.__wrapped__"
        return (
            _restore_jit,
            (self._body, *self._options),
            None if self._keeps_constants else {"_keeps_constants": False},
        )

    def _name_inputs(self, count: int, keywords: list[str]) -> list[str]:
        """Checks one way of calling, in which the last inputs have keywords, and gives each input a name."""
        signature = inspect.signature(self._body)
        positional, named = split_arguments(range(count), keywords)
        try:
            bound = signature.bind(*positional, **named)
        except TypeError as error:
            raise Error(f"{error}; the inputs are ({', '.join(signature.parameters)})") from None
        names = {position: name for name, position in bound.arguments.items() if isinstance(position, int)}
        return [names.get(position, f"x{position}") for position in positional] + keywords

    def _remember(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """What is derived from a function lives with it, so that it keeps its plans."""
        known: _T | None = self._remembered.get(key)
        if known is None:
            if len(self._remembered) >= _MOST_REMEMBERED:
                self._remembered.clear()
            known = self._remembered.setdefault(key, make())
        return known

    def _trace(self, inputs: list[_core.Node], keywords: list[str]) -> tuple[list[_core.Node], Packing]:
        return in_new_trace(lambda: self._run([*map(Expr, inputs)], keywords))

    def _run(self, inputs: Sequence[Any], keywords: Sequence[str] = ()) -> tuple[list[_core.Node], Packing]:
        """The body as the whole of a function, which changes none of its inputs."""
        arguments = [*map(copied, inputs)]
        for each in arguments:
            if self._may_adapt and isinstance(each, Expr):
                each._is_array = not each._is_number  # If it is written, the adaptation looks at the argument itself.
        positional, named = split_arguments(arguments, keywords)
        try:
            returned = checked(self._body(*positional, **named))
            pairs = zip(arguments, inputs, strict=True)
            if self._may_adapt and any(isinstance(x, Expr) and x._node is not given._node for x, given in pairs):
                raise IncompleteTraceError("the function writes to an argument")
            results, packing = self._flatten_results(returned)
            return [to_node(each) for each in results], packing
        except Exception as error:
            trace = current_trace.get()
            if self._may_adapt and trace and trace.refusal and not isinstance(error, IncompleteTraceError):
                raise IncompleteTraceError(*error.args) from error
            raise

    @functools.cached_property
    def _adaptation(self) -> Adaptation:
        from tensorc._adaptation import Adaptation

        return Adaptation(self)

    def _adapt(self) -> bool:
        """The extension calls this after an incomplete trace. If it is true, all calls go to `_call_adapted`."""
        if self._may_adapt:
            self._is_adapted = self._adaptation.is_needed = True
        return self._may_adapt

    def _allow_adaptation(self, keeps_constants: bool = True) -> None:
        """The first call then asks the adaptation whether it is needed."""
        self._may_adapt = self._is_adapted = True
        self._keeps_constants = keeps_constants

    def _users_code(self) -> Any:
        """All that the body calls."""
        return self._body

    def _call_adapted(self, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if is_read_by_dynamo():
            return _unseen_by_dynamo(self._call_adapted, positional, named)
        adaptation = self._adaptation
        if len(named) > ("out" in named):
            if adaptation.is_needed or adaptation.is_doubtful():
                return self._call_nested(positional, named)
        elif adaptation.is_needed or adaptation.is_wanted(positional):
            return adaptation.call(positional, named.get("out"))
        results = self._call_unadapted(positional, named)
        self._is_adapted = adaptation.sees_further_calls()
        return results

    def _flatten_results(self, results: Any, sequences: tuple[type, ...] = (tuple, list)) -> tuple[list[Any], Packing]:
        """One of `sequences` that has only tensors comes back as a tuple."""
        if results is None:
            raise Error(NO_RESULTS)
        leaves: list[Any] = []
        structure = flatten(results, leaves)
        if structure is None:
            return leaves, None
        if structure[0] in sequences and not any(structure[2]):
            return leaves, tuple
        return leaves, packer(structure)

    def _by_position(self, positional: tuple[Any, ...], named: dict[str, Any]) -> tuple[Function, list[Any]]:
        """A function that takes the leaves of these arguments, and the leaves."""
        if known := _core.first_match(self._recent, (positional, named)):
            return known
        leaves: list[Any] = []
        structure = flatten((positional, named), leaves, is_static_kind)
        try:
            function = self._remember(structure, lambda: _OnLeaves(self, structure))
        except TypeError as error:
            raise Error(f"an argument that is a callable is compiled in, so it must be hashable: {error}") from None
        by_position = items_of(structure)[0]
        if not named and {each and each[0] for each in items_of(by_position)} - {None} == {Compressed}:
            self._recent_with_sparse = ((by_position, function), *self._recent_with_sparse)[:_MOST_RECENT]
            self._meets_sparse = True
        others = (each for each in self._recent if each[1] is not function)
        self._recent = ((structure, function), *others)[:_MOST_RECENT]
        return function, leaves

    def _planned(
        self, positional: tuple[Any, ...], named: dict[str, Any], plan: Planner[_T], bakes_arrays: bool = False
    ) -> _T:
        """Calls `plan` with the function that such a call goes to, and its arguments by position and by name.

        With `bakes_arrays`, the numbers that the body reads from arrays are compiled in, if that is all it needs.
        """
        function, leaves = self._by_position(positional, named)
        is_flat = len(leaves) == len(positional) + len(named) and all(
            map(operator.is_, leaves, (*positional, *named.values()))
        )
        try:
            if bakes_arrays or not (self._may_adapt and function._adaptation.is_wanted(leaves)):
                return plan(self, positional, named) if is_flat else plan(function, tuple(leaves), {})
        except IncompleteTraceError:
            if not self._may_adapt:
                raise
        route, arrays = function._adaptation.route(leaves)
        return plan(route.function, (*leaves, *route.beside(leaves, arrays)), {})

    def _call_nested(self, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if is_read_by_dynamo():
            return _unseen_by_dynamo(self._call_nested, positional, named)
        out = named.pop("out", None)
        function, leaves = self._by_position(positional, named)
        if current_trace.get() is not None and not any(hasattr(each, "__dlpack__") for each in leaves):
            results = function._inline(tuple(leaves), {"out": out})
        else:
            results = function(*leaves) if out is None else function(*leaves, out=out)
        return apply_edits(results, (positional, named))

    def _inline(self, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
        """A call from inside another function's trace, of which this becomes a part."""
        if named.pop("out", None) is not None:
            raise Error("out= cannot be used on traced tensors")
        self._name_inputs(len(positional) + len(named), list(named))
        body, before = surroundings().rebound(self._body), derivative_count.get()
        unchanged = [*map(copied, (*positional, *named.values()))]
        results = body(*positional, **named)
        if derivative_count.get() == before:
            return results
        # A derivative by one argument must not count the others, which the caller may have made from it.
        derivative_count.set(before)
        try:
            by_position, by_name = split_arguments([*map(_apart, unchanged)], list(named))
            return body(*by_position, **by_name)
        finally:
            derivative_count.set(before)


_core.call_directly(Function)


class _OnLeaves(Function):
    """Another function, for one structure of its arguments."""

    def __init__(self, whole: Function, structure: Structure) -> None:
        super().__init__(self._call_whole, **whole._options._asdict())
        self._whole, self._structure = whole, structure
        self._dynamic_axes = whole._dynamic_axes
        if whole._may_adapt:
            self._allow_adaptation(whole._keeps_constants)
        positional, named = items_of(structure)
        arguments = (*items_of(positional), *items_of(named))
        keywords = list(unflatten(named, range(count_leaves(named))))
        self._names: list[str] = []
        for name, each in zip(whole._name_inputs(len(arguments), keywords), arguments, strict=True):
            self._names += [name] if each is None else [f"{name}_{n}" for n in range(count_leaves(each))]
        self._is_nested = any(each is not None and each[0] not in (Static, Compressed) for each in arguments)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return _OnLeaves, (self._whole, self._structure)

    def _call_whole(self, *leaves: Any) -> Any:
        positional, named = unflatten(self._structure, leaves)
        call = surroundings().rebound(functools.partial(self._whole._body, *positional, **named))
        return with_edits(
            (call.args[len(call.args) - len(positional) :], {key: call.keywords[key] for key in named}), call
        )

    def _users_code(self) -> Any:
        return self._whole._body, unflatten(self._structure, [0] * len(self._names))

    def _name_inputs(self, count: int, keywords: list[str]) -> list[str]:
        return self._names

    def _flatten_results(self, results: Any, sequences: tuple[type, ...] = (tuple, list)) -> tuple[list[Any], Packing]:
        return self._whole._flatten_results(results, (tuple,) if self._is_nested else sequences)


# Pickles name these.
def _restore_dynamic(function: Function, axes: dict[str, list[str]]) -> Function:
    return function.with_dynamic_axes(**axes)


def _restore_jit(body: Callable[..., Any], *options: Any) -> Function:
    from tensorc._jit import jit

    return jit(body, **Options(*options)._asdict())


# A worker is sent the same function with each task, and should keep its plans.
@functools.lru_cache(maxsize=128)
def _restore_text(text: str, *options: Any) -> Function:
    from tensorc._compile import compile

    return compile(text, **Options(*options)._asdict())
