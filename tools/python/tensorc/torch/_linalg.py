"""Writes ATen's solves in terms of their matrices, whose structure the compiler can see, and not of LU and pivots."""

import functools
import operator
from typing import Any

import torch
from torch import fx
from torch.utils._python_dispatch import _disable_current_modes

from tensorc.torch import _nodes as nodes
from tensorc.torch._faults import check_info, keep, keep_after

_aten = torch.ops.aten
_EXACT = ""
"""As a `check`: `info` is exact. With None it need only be 0 or not, and a function's name raises that one's error."""


def _checked(result: Any, info: Any, check: str | None) -> tuple[Any, Any]:
    if check:
        _aten._linalg_check_errors(info, check, is_matrix=info.ndim == 0)
    return result, info


def _solve(a: Any, b: Any, left: bool, adjoint: bool, check: str | None) -> tuple[Any, Any]:
    a = a.mH if adjoint else a
    result, info = torch.linalg.inv_ex(a) if b is None else torch.linalg.solve_ex(a, b, left=left)
    return _checked(result, info, check)


def _cholesky(a: Any, upper: bool, check: str | None) -> tuple[Any, Any]:
    factor, info = torch.linalg.cholesky_ex(a, upper=upper)
    return _checked(factor, info, check)


def _lu(a: Any) -> tuple[Any, Any]:
    triangles, pivots, _ = torch.linalg.lu_factor_ex(a)
    permutation = torch.lu_unpack(triangles, pivots, unpack_data=False).P
    return triangles, permutation.real.argmax(-2).int()


def _lu_solve(triangles: Any, order: Any, b: Any, left: bool, adjoint: bool) -> Any:
    identity = torch.eye(order.shape[-1], dtype=triangles.dtype, device=triangles.device)
    a = identity[order].mT @ (triangles.tril(-1) + identity) @ triangles.triu()
    return _solve(a, b, left, adjoint, None)[0]


_library = torch.library.Library("tensorc", "FRAGMENT")


def _define(name: str, signature: str, function: Any) -> Any:
    """PyTorch runs the function only where a region has failed a check, or cannot be formed."""
    _library.define(name + signature)
    _library.impl(name, function, "CompositeExplicitAutograd")
    return getattr(torch.ops.tensorc, name).default


solve = _define(
    "linalg_solve", "(Tensor a, Tensor? b, bool left, bool adjoint, str? check) -> (Tensor, Tensor)", _solve
)
"""Without `b`, it inverts. Its second result is `info`."""
cholesky = _define("linalg_cholesky", "(Tensor a, bool upper, str? check) -> (Tensor, Tensor)", _cholesky)
lu = _define("linalg_lu", "(Tensor a) -> (Tensor, Tensor)", _lu)
"""The triangles, and the order of the rows."""
lu_solve = _define(
    "linalg_lu_solve", "(Tensor lu, Tensor order, Tensor? b, bool left, bool adjoint) -> Tensor", _lu_solve
)

DETERMINANTS = _aten._linalg_det.default, _aten._linalg_slogdet.default
_NAMES = {
    _aten._linalg_solve_ex.default: "torch.linalg.solve_ex",
    _aten.linalg_inv_ex.default: "linalg.inv_ex",
    _aten.linalg_cholesky_ex.default: "linalg.cholesky_ex",
}
_ZERO_TESTS = {("eq", 0), ("ne", 0), ("gt", 0), ("le", 0), ("lt", 1), ("ge", 1)}


def item_of(node: fx.Node, position: int) -> fx.Node:
    found = (user for user in node.users if nodes.is_item(user) and user.args[1] == position)
    value = nodes.value_of(node)[position]
    return next(found, None) or nodes.insert_after(node, operator.getitem, (node, position), value)


@functools.cache
def _may_factor_transpose(op: Any) -> bool:
    with _disable_current_modes():
        a = torch.ones(2, 2, dtype=torch.float32, device="cpu").triu()
        triangles = op(a)[-2] if op in DETERMINANTS else op(a, a)[1]
        return bool(triangles[0, 1] == 0)


def _factors_transpose(node: fx.Node) -> bool:
    """LAPACK's matrices are column-major, and some versions of PyTorch spare a copy in this way."""
    a = nodes.value_of(node.args[0])
    return _may_factor_transpose(node.target) and not a.is_complex() and a.is_contiguous()


def _diagonal_in(node: fx.Node) -> fx.Node | None:
    """The vectors, if it is their diagonal matrices."""
    if node.target is _aten.transpose.int and node.args[1:] == (-2, -1):
        node = node.args[0]
    return node.args[0] if node.target is _aten.diag_embed.default and len(node.args) == 1 else None


def _solve_again(node: fx.Node, factoring: fx.Node) -> fx.Node:
    """For an `lu_solve` with the factors that another op has left, as in the gradients of solves and determinants."""
    a, b, value = factoring.args[0], node.args[2], nodes.value_of(node)
    left, adjoint = node.kwargs.get("left", True), node.kwargs.get("adjoint", False) != _factors_transpose(factoring)

    def add(target: Any, arguments: tuple[Any, ...], value: Any) -> fx.Node:
        return nodes.insert_after(node.prev, target, arguments, value)

    diagonal = _diagonal_in(b) if left and factoring.target in DETERMINANTS else None
    info = nodes.value_of(a).new_empty(nodes.value_of(a).shape[:-2], dtype=torch.int32)
    x = item_of(add(solve, (a, None if diagonal else b, left, adjoint, None), (value, info)), 0)
    if diagonal:
        row = add(_aten.unsqueeze.default, (diagonal, -2), nodes.value_of(diagonal).unsqueeze(-2))
        x = add(_aten.mul.Tensor, (x, row), torch.empty_like(value))
    if factoring.target is _aten._linalg_det.default:
        # PyTorch moves each pivot off 0, so that a singular matrix gets a gradient of 0.
        is_singular = item_of(factoring, 0)
        for target, argument in ((_aten.eq.Scalar, 0), (_aten.unsqueeze.default, -1), (_aten.unsqueeze.default, -1)):
            is_singular = add(target, (is_singular, argument), target(nodes.value_of(is_singular), argument))
        x = add(_aten.masked_fill.Scalar, (x, is_singular, 0), torch.empty_like(value))
    return x


def _is_only_tested(info: fx.Node) -> bool:
    """Whether it matters only where it is 0. It is never negative."""

    def tests(user: fx.Node) -> bool:
        family = nodes.family_of(user)
        if user.target in (keep, check_info) or family in ("any", "all", "logical_not"):
            return True
        if family in nodes.COMPARISONS:
            return (family, user.args[1]) in _ZERO_TESTS
        if family == "_to_copy":
            return bool(user.kwargs.get("dtype") == torch.bool)
        keeps_zeros = nodes.is_view(user) or family in ("abs", "amax", "sum") or nodes.name_of(user) == "max.default"
        return keeps_zeros and _is_only_tested(user)

    return all(map(tests, info.users))


def _join_check(node: fx.Node) -> None:
    """tensorc can tell that a factorization has failed, but not at which row. For that, PyTorch runs it again."""
    values = nodes.value_of(node)
    last = len(values) - 1
    if any(user.target is not keep and (not nodes.is_item(user) or 0 < user.args[1] < last) for user in node.users):
        return
    infos = [user for user in node.users if nodes.is_item(user) and user.args[1] == last]
    checks = [user for info in infos for user in info.users if user.target is check_info]
    check = checks[0].args[1] if checks else _NAMES[node.target] if node.kwargs.get("check_errors") else None
    if check is None and not all(map(_is_only_tested, infos)):
        if not values[0].is_cpu:  # That would take a wait.
            return
        check = _EXACT
    if node.target is _aten.linalg_cholesky_ex.default:
        node.target, node.args = cholesky, (node.args[0], node.kwargs.get("upper", False), check)
    else:
        node.target, node.args = solve, (*(*node.args, None)[:2], node.kwargs.get("left", True), False, check)
    node.kwargs, node.meta["val"] = {}, (values[0], values[last])
    for info in infos:
        info.update_arg(1, 1)
    for each in checks:
        node.graph.erase_node(each)
    if check:
        keep_after(node, [node])


def spell_out_solves(graph: fx.Graph) -> None:
    for node in graph.find_nodes(op="call_function", target=_aten.linalg_lu_solve.default):
        pivots = nodes.base_of(node.args[1])
        factoring = pivots.args[0] if nodes.is_item(pivots) else pivots
        if factoring.target in (_aten._linalg_solve_ex.default, *DETERMINANTS) and not nodes.has_unknown_size(node):
            node.replace_all_uses_with(_solve_again(node, factoring))
    factorings = [node for node in graph.nodes if node.target in (*_NAMES, *DETERMINANTS)]
    if factorings:
        graph.eliminate_dead_code(lambda node: node in factorings or node.is_impure())
    for node in factorings:
        if node.target in _NAMES:
            _join_check(node)


def drop_checks_of_solves(backward: fx.Graph) -> None:
    """The forward pass has made them."""
    for node in backward.nodes:
        if node.target in (solve, cholesky) and node.args[-1] and node.meta.get("partitioner_tag") != "is_backward":
            node.update_arg(len(node.args) - 1, None)
