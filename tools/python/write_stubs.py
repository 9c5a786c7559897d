"""Writes the type stubs of tensorc.ops, from the table in the library that was just built.

Usage: write_stubs.py FOLDER    where FOLDER holds the built package
"""

import importlib
import inspect
import sys
from pathlib import Path


class Unquoted(str):
    def __repr__(self) -> str:
        return str(self)


def declared(parameter: inspect.Parameter) -> inspect.Parameter:
    is_plain = parameter.default is parameter.empty or isinstance(parameter.default, int | str | tuple | None)
    return parameter.replace(annotation=Unquoted("Any"), default=parameter.default if is_plain else Unquoted("..."))


def main() -> None:
    folder = sys.argv[1]
    sys.path.insert(0, folder)
    ops = importlib.import_module("tensorc.ops")
    lines = ["from typing import Any", "", f"__all__ = {ops.__all__}", ""]
    for name in ops.__all__:
        op = getattr(ops, name)
        signature = inspect.Signature([declared(each) for each in inspect.signature(op).parameters.values()])
        lines += [f"def {name}{signature} -> Any:", f'    """{op.__doc__}"""', ""]
    Path(folder, "tensorc", "ops.pyi").write_text("\n".join(lines))


if __name__ == "__main__":
    main()
