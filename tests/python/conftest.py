import os

# JAX would otherwise take most of a GPU's memory from the other frameworks.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
