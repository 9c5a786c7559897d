"""What has been released stays as it is. `released.txt` may only grow: by new lines, and by optional parameters."""

import dataclasses
import enum
import importlib
import inspect
import pickle
import pkgutil
from pathlib import Path

import numpy as np
import pytest
import tensorc
from tensorc import codegen

NEEDS = {"tensorc.torch": "torch", "tensorc.webgpu": "wgpu"}
MODULES = ["tensorc", "tensorc.codegen", *NEEDS]
# Only tensorc makes these.
OPAQUE = ["CacheInfo", "DType", "Error", "Expr", "Function", *codegen.__all__]
RELEASED = Path(__file__).with_name("released.txt").read_text().splitlines()


def spelled(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def members_of(kind):
    if issubclass(kind, enum.Enum):
        yield from (f".{member.name} = {member.value}" for member in kind)
    elif dataclasses.is_dataclass(kind):
        yield from (f".{field.name}" for field in dataclasses.fields(kind))
    else:
        for name in sorted(name for name in vars(kind) if not name.startswith("_")):
            member = getattr(kind, name)
            yield f".{name}{spelled(member) if inspect.isfunction(member) else ''}"


def surface_of(module):
    for name in module.__all__:
        value, prefix = getattr(module, name), f"{module.__name__}:{name}"
        if inspect.isclass(value):
            yield prefix + ("" if name in OPAQUE else spelled(value))
            yield from (prefix + member for member in members_of(value))
        else:
            yield prefix + (spelled(value) if callable(value) else "")


@pytest.mark.parametrize("name", MODULES)
def test_names_and_signatures(name):
    pytest.importorskip(NEEDS.get(name, "numpy"))
    released = {line for line in RELEASED if line.startswith(f"{name}:")}
    present = set(surface_of(importlib.import_module(name)))
    assert not released - present, "released, but changed or gone"
    assert not present - released, "new, and to be added to released.txt"


def test_no_other_module_is_public():
    found = {f"tensorc.{each.name}" for each in pkgutil.iter_modules(tensorc.__path__) if not each.name.startswith("_")}
    assert found == {*MODULES, "tensorc.ops"} - {"tensorc"}
    assert set(tensorc.ops.__all__) < set(tensorc.__all__)


@pytest.mark.parametrize(
    "saved",
    [
        b"ctensorc._function\n_restore_text\n(Vabs(x)\nI01\nI00\nVcpu\ntR.",
        b"ctensorc._function\n_restore_jit\n(ctensorc.ops\nabs\nI01\nI00\nVcpu\ntR.",
    ],
)
def test_old_pickles_load(saved):
    function = pickle.loads(saved)
    assert function(np.array([-2])).tolist() == [2]
    assert "strict=True)" in repr(function)
