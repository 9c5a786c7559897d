import contextlib
import os

import pytest
from places import JAX, KINDS, MUTABLE

# JAX would otherwise take most of a GPU's memory from the other frameworks.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# SciPy reads this once, when it is imported.
os.environ["SCIPY_ARRAY_API"] = "1"


@pytest.fixture(params=MUTABLE + JAX)
def place(request):
    kind, device = request.param.split("-")
    made = KINDS[kind](device)
    with made.module.enable_x64(True) if kind == "jax" else contextlib.nullcontext():
        yield made
