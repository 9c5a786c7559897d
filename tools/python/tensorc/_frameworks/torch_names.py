"""The names by which PyTorch's graphs refer to functions.

A graph says nothing of what a function computes but the types of its results, so a cache of compiled graphs holds
nothing that could go stale: a name is looked up in the process that runs it. In an exported program, the name also
carries the pickled function.
"""

import base64
import collections
import contextlib
import io
import pickle
import sys
import types
import uuid
from collections.abc import Iterator
from typing import Any

import torch

from tensorc._core import Error
from tensorc._flat import Flat
from tensorc._modules import is_users

# Nothing says when the last graph with a name has gone.
_functions: dict[str, Flat] = {}
_names: dict[tuple[Flat, bool], str] = {}
_counts: collections.Counter[str] = collections.Counter()


def _is_users(module: types.ModuleType) -> bool:
    """Whether another process may lack it."""
    return hasattr(module, "__file__") and is_users(module.__name__)


def _pickle(function: Flat, by_value: bool) -> bytes:
    try:
        import cloudpickle
    except ImportError:
        return pickle.dumps(function)
    registered = contextlib.ExitStack()

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, torch.Tensor):  # A body cannot read it, but may see a model that has it.
                return torch.empty, (0,)
            module = sys.modules.get(value.__module__) if isinstance(value, types.FunctionType | type) else None
            if (
                by_value
                and module
                and _is_users(module)
                and module.__name__ not in cloudpickle.list_registry_pickle_by_value()
            ):
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
            return super().reducer_override(value)

    with registered, io.BytesIO() as file:
        Pickler(file).dump(function)
        return file.getvalue()


def _attempts_to_pickle(function: Flat) -> Iterator[str]:
    for by_value in (True, False):
        with contextlib.suppress(pickle.PicklingError, TypeError, AttributeError):
            yield " " + base64.b64encode(_pickle(function, by_value)).decode()


def name_of(function: Flat) -> str:
    function.root.is_saved |= torch.compiler.is_exporting() or torch.jit.is_tracing()
    key = function, function.root.is_saved
    if key not in _names:
        label = "".join(filter(str.isidentifier, repr(function.root)))
        _counts[label] += 1
        pickled = next(_attempts_to_pickle(function), "") if function.root.is_saved else ""
        # A saved program must not find a function of another process that merely has the same number.
        suffix = pickled or (f"@{uuid.uuid4().hex}" if function.root.is_saved else "")
        _names[key] = name = f"{label}#{_counts[label]}{suffix}"
        _functions[name] = function
    return _names[key]


def function_named(name: str) -> Flat:
    if name not in _functions:
        label, _, pickled = name.partition(" ")
        if not pickled:
            raise Error(
                f"the program calls {label}, which another process made: it must come from torch.export, "
                "and its function must be one that can be pickled"
            )
        function: Flat = pickle.loads(base64.b64decode(pickled))
        function.root.is_saved = True
        _functions[name], _names[function, True] = function, name
    return _functions[name]
