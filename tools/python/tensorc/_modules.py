"""Tells a user's own code from that of libraries."""

import functools
import sys
import sysconfig

_NEVER_USERS = ("tensorc", "numpy", "torch", "jax", "cupy", *sys.stdlib_module_names)


@functools.cache
def _is_installed(path: str) -> bool:
    return "-packages" in path or path.startswith(sysconfig.get_path("stdlib"))


def package_of(module: str) -> str:
    return module.partition(".")[0]


def may_be_users(module: str) -> bool:
    """Users install their own packages too."""
    return module == "__main__" or package_of(module) not in _NEVER_USERS


def is_users(module: str) -> bool:
    """Whether it is a script, and belongs neither to Python nor to an installed package."""
    if not may_be_users(module):
        return False
    path = getattr(sys.modules.get(module), "__file__", None)
    if path is None:
        return module == "__main__" or module not in sys.modules
    return not _is_installed(path)
