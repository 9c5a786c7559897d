"""Turns a program into a plain Python function over a peer's ops, which tracing compilers can take whole."""

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

Array = Any
Function = Callable[..., Any]

_TRANSPOSES = ("T", "mT", "mH")
_CONSTANTS = {"inf": math.inf, "nan": math.nan}
# With no other syntax, no attribute and no unknown name, a program can reach nothing but its inputs and the ops.
_SYNTAX = (
    *(ast.Module, ast.Assign, ast.Expr, ast.Name, ast.Constant, ast.Tuple, ast.Subscript, ast.Slice, ast.Call),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.keyword, ast.operator, ast.unaryop, ast.cmpop, ast.expr_context),
)


class UnsupportedError(Exception):
    """A contestant cannot express a row."""


class _Translator(ast.NodeTransformer):
    """Refuses whatever is not common to the two languages, and spells transposes as calls."""

    def __init__(self, inputs: Sequence[str], ops: Mapping[str, Function]) -> None:
        self._ops = ops
        self._names = {*inputs, *ops, *_CONSTANTS}

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if isinstance(node.ctx, ast.Store):
            self._names.add(node.id)
        elif node.id not in self._names:
            raise UnsupportedError(f"no {node.id}")
        return node

    def generic_visit(self, node: ast.AST) -> ast.AST:
        indexed = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
        if indexed or not isinstance(node, _SYNTAX):
            raise UnsupportedError(f"cannot translate {ast.unparse(node)}")
        if isinstance(node, ast.Call) and ast.unparse(node.func) not in self._ops:
            raise UnsupportedError(f"no {ast.unparse(node.func)}")
        return super().generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if node.attr not in _TRANSPOSES or not isinstance(node.ctx, ast.Load):
            raise UnsupportedError(f"cannot translate {ast.unparse(node)}")
        return _call(f".{node.attr}", self.visit(node.value))


def _call(name: str, argument: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(_global_name(name), ast.Load()), [argument], [])


def _global_name(op: str) -> str:
    """Ops that a program cannot call by name start with a dot."""
    return op.replace(".", "_op_")


def translate(program: str, inputs: Sequence[str], ops: Mapping[str, Function]) -> Function:
    """A function of the inputs that returns a dense row-major result, or a tuple of them."""
    try:
        *statements, last = _Translator(inputs, ops).visit(ast.parse(program.strip())).body
    except SyntaxError as error:
        raise UnsupportedError(f"cannot translate {program}") from error
    if isinstance(last, ast.Assign):
        statements.append(last)
        last = ast.parse(ast.unparse(last.targets[0])).body[0]
    if isinstance(last.value, ast.Tuple):
        result: ast.expr = ast.Tuple([_call(".dense", each) for each in last.value.elts], ast.Load())
    else:
        result = _call(".dense", last.value)

    module: Any = ast.parse("def program(): pass")
    module.body[0].args.args = [ast.arg(name) for name in inputs]
    module.body[0].body = [*statements, ast.Return(result)]
    scope: dict[str, Any] = {"__name__": __name__, **_CONSTANTS}
    scope.update((_global_name(name), op) for name, op in ops.items())
    exec(compile(ast.fix_missing_locations(module), "<program>", "exec"), scope)
    function: Function = scope["program"]
    return function
