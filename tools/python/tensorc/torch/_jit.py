"""`tensorc.torch.jit`, which makes one tensorc function of a function in plain PyTorch."""

import contextlib
import functools
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx, nn
from torch._C import _functorch
from torch.nn.utils.stateless import _reparametrize_module

from tensorc._core import Error
from tensorc._expr import Expr
from tensorc._flat import Types, type_of
from tensorc._frameworks import torch_dynamo, torch_op
from tensorc._function import Function, Options
from tensorc._trees import Structure, flatten, unflatten
from tensorc.torch import _aten_trace as aten_trace
from tensorc.torch._lowerings.base import OnGpu
from tensorc.torch._region import is_sound

_MOST_FUNCTIONS = 256
_MOST_GRAPHS = 64


class _Module(NamedTuple):
    """Stands for a module among the arguments."""

    token: str
    modes: str
    """Whether each of its parts is training."""
    tensors: dict[str, Any]


def _opened(module: nn.Module) -> _Module:
    token = (
        torch_dynamo.token_for(id(module)) if torch.compiler.is_dynamo_compiling() else torch_dynamo.token_of(module)
    )
    modes = "".join(["t" if each.training else "e" for each in module.modules()])
    return _Module(token, modes, {**dict(module.named_parameters()), **dict(module.named_buffers())})


def _call_with_modules(
    function: Callable[..., Any], positional: Sequence[Any], named: dict[str, Any], module_for: Callable[[str], Any]
) -> Any:
    def closed(argument: Any) -> Any:
        return module_for(argument.token) if isinstance(argument, _Module) else argument

    return function(*map(closed, positional), **{name: closed(each) for name, each in named.items()})


class _Body:
    """The user's function for one value of each argument that is no tensor. It takes the tensors."""

    def __init__(
        self,
        function: Callable[..., Any],
        structure: Structure,
        fixed: Sequence[Any],
        setting: aten_trace.Setting,
        modules: dict[str, nn.Module] | None = None,
    ) -> None:
        """`fixed` has None in the place of each tensor. Without `modules`, their tokens are those of this process."""
        self._function, self._structure, self._fixed, self._setting = function, structure, fixed, setting
        self._modules = modules
        self._graph_for = functools.lru_cache(_MOST_GRAPHS)(self._trace)

    def __reduce__(self) -> tuple[Any, ...]:
        modules = {each.token: self._module(each.token) for each in self._arguments([None] * len(self._fixed))[2]}
        return _Body, (self._function, self._structure, self._fixed, self._setting, modules)

    def _module(self, token: str) -> nn.Module:
        return self._modules[token] if self._modules else torch_dynamo.object_of(token)

    def _arguments(self, tensors: Sequence[Any]) -> tuple[list[Any], dict[str, Any], list[_Module]]:
        given = iter(tensors)
        positional, named = unflatten(self._structure, [next(given) if each is None else each for each in self._fixed])
        return positional, named, [each for each in (*positional, *named.values()) if isinstance(each, _Module)]

    def _trace(self, kinds: Types) -> tuple[fx.Graph, Structure]:
        structures: list[Structure] = []

        def run(*tensors: Any) -> list[Any]:
            positional, named, modules = self._arguments(tensors)
            with contextlib.ExitStack() as stack:
                for each in modules:
                    stack.enter_context(_as_it_was(self._module(each.token), each))
                results = _call_with_modules(self._function, positional, named, self._module)
            leaves: list[Any] = []
            structures.append(flatten(results, leaves))
            if not leaves or not all(isinstance(each, torch.Tensor) for each in leaves):
                raise Error("it must return tensors, or tuples, lists and dicts of them")
            return leaves

        try:
            return aten_trace.trace(run, kinds, self._setting), structures[0]
        except Error as error:
            name = getattr(self._function, "__qualname__", "the function")
            raise Error(f"{name} cannot be one tensorc function: {error}") from error

    def __call__(self, *inputs: Expr) -> dict[str, Any]:
        """The results, and whether the data was sound for the ops that are waited for and for those that are not."""
        graph, structure = self._graph_for(tuple(map(type_of, inputs)))
        results, checks = aten_trace.lower_graph(graph, inputs)
        waited = [self._setting.device.type == "cpu" or each.on_gpu is OnGpu.RAISES for each in checks]
        verdicts = {
            waits: is_sound([each for each, w in zip(checks, waited, strict=True) if w == waits])
            for waits in sorted(set(waited))
        }
        return {"results": unflatten(structure, results), "verdicts": verdicts}


@contextlib.contextmanager
def _as_it_was(module: nn.Module, state: _Module) -> Iterator[None]:
    """The backward pass may trace it again, after its mode has changed."""
    modes = [(part, part.training) for part in module.modules()]
    try:
        for (part, _), mode in zip(modes, state.modes, strict=True):
            part.training = mode == "t"
        with _reparametrize_module(module, dict(state.tensors), tie_weights=True):
            yield
    finally:
        for part, was_training in modes:
            part.training = was_training


def _fixed(value: Any) -> Hashable:
    for symbolic, plain in ((torch.SymInt, int), (torch.SymFloat, float), (torch.SymBool, bool)):
        if isinstance(value, symbolic):
            return plain(value)
    if not isinstance(value, Hashable):
        raise Error(
            f"an argument that is no tensor is compiled in, and must be hashable, unlike a {type(value).__name__}"
        )
    return value


class _Decorated:
    def __init__(self, function: Callable[..., Any], strict: bool, tf32: bool, never_wait: bool = False) -> None:
        self._function, self._options = function, Options(strict, tf32, never_wait=never_wait)
        self._function_for = functools.lru_cache(_MOST_FUNCTIONS)(self._make_function)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Decorated, (self._function, self._options.strict, self._options.tf32, self._options.never_wait)

    def _make_function(
        self, structure: Structure, fixed: tuple[Any, ...], _kinds: Any, setting: aten_trace.Setting
    ) -> Function:
        function = Function(_Body(self._function, structure, fixed, setting), **self._options._asdict())
        function.__name__ = getattr(self._function, "__name__", "function")  # type: ignore[attr-defined]
        return function

    def enter(self, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
        is_read = torch.compiler.is_dynamo_compiling()
        if not is_read and aten_trace.is_tracing():
            return self._function(*positional, **named)
        positional = tuple([_opened(each) if isinstance(each, nn.Module) else each for each in positional])
        named = {name: _opened(each) if isinstance(each, nn.Module) else each for name, each in named.items()}
        if is_read:
            return torch_dynamo.call(torch_dynamo.token_for(id(self)), positional, named)
        return self(*positional, **named)

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        leaves: list[Any] = []
        structure = flatten((positional, named), leaves)
        tensors = [each for each in leaves if isinstance(each, torch.Tensor)]
        if not tensors:
            raise Error(f"{getattr(self._function, '__name__', 'the function')} must get a tensor of PyTorch's")
        fixed = tuple([None if isinstance(each, torch.Tensor) else _fixed(each) for each in leaves])
        device = torch.device("cpu") if tensors[0].is_meta else tensors[0].device
        autocast = torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else None
        setting = aten_trace.Setting(device, autocast, torch.get_default_dtype())
        given = self._function_for(structure, fixed, tuple(map(type, fixed)), setting)(*tensors)
        for waits, verdict in given["verdicts"].items():
            self._judge(verdict, waits, positional, named)
        return given["results"]

    def _judge(self, verdict: Any, waits: bool, positional: Sequence[Any], named: dict[str, Any]) -> None:
        """If the data was not sound, PyTorch runs the function and raises its own error."""
        if not waits or torch_op.is_abstract(verdict) or torch_op.is_tracing():
            with torch._C._DisableFuncTorch():
                while _functorch.is_functorch_wrapped_tensor(verdict):
                    verdict = _functorch.get_unwrapped(verdict)
                torch._assert_async(verdict.all(), "an index is out of range, or an op has failed on its data")
        elif not verdict:
            _call_with_modules(self._function, positional, named, torch_dynamo.object_of)


def jit(function: Any = None, /, *, strict: bool = False, tf32: bool = False, never_wait: bool = False) -> Any:
    """Makes one tensorc function, with its derivatives, of a function or a method in plain PyTorch.

    Tensors among its arguments are inputs, as are the parameters and buffers of a module among them. Other arguments
    are compiled in. Given a module, it does this to the module's `forward`, and returns the module. The options are
    those of `tensorc.compile`.
    """
    decorate = functools.partial(jit, strict=strict, tf32=tf32, never_wait=never_wait)
    if function is None:
        return decorate
    if isinstance(function, nn.Module):
        function.forward = decorate(function.forward)
        return function
    if isinstance(function, types.MethodType):
        return types.MethodType(decorate(function.__func__), function.__self__)
    if not callable(function):
        raise Error(f"jit takes a callable, but got {type(function).__name__}")
    decorated = _Decorated(function, bool(strict), bool(tf32), bool(never_wait))

    @functools.wraps(function)
    def call(*positional: Any, **named: Any) -> Any:
        return decorated.enter(positional, named)

    return call
