"""Nested tuples, lists, dicts and dataclasses. None is one that is empty, and anything else is a leaf."""

import dataclasses
import enum
import functools
import types
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

from tensorc._compressed import Compressed, is_sparse_kind, parts_of
from tensorc._core import Error

_KEPT = ...

Structure: TypeAlias = "tuple[type, tuple[Any, ...] | None, tuple[Structure, ...]] | None"
"""The type, a dict's keys or a record's names, and the items' structures; or None for a leaf."""


class Static:
    """A hashable value that is a part of a structure, and no leaf. `unflatten` gives the value itself."""

    def __init__(self, value: Any) -> None:
        self.value = value


def is_static_kind(kind: type) -> bool:
    """Whether an argument of this type is compiled in without being asked for: a string, a type or a function."""
    is_dtype = any(base.__name__ == "dtype" for base in kind.__mro__)
    return is_dtype or (issubclass(kind, str | bytes | range | enum.Enum | Callable) and not issubclass(kind, int))


def _is_record(kind: type) -> bool:
    """Its attributes are its items. One that can be called and hashed is compiled in, as a function is."""
    if not (dataclasses.is_dataclass(kind) or kind is types.SimpleNamespace) or hasattr(kind, "__dlpack__"):
        return False
    return not (is_static_kind(kind) and issubclass(kind, Hashable))


def is_nested_kind(kind: type) -> bool:
    return (issubclass(kind, tuple | list | dict | None) and not is_sparse_kind(kind)) or _is_record(kind)


def _items(container: Any) -> dict[Any, Any]:
    if isinstance(container, dict | list | tuple):
        return dict(container.items() if isinstance(container, dict) else enumerate(container))
    fields = dataclasses.fields(container) if dataclasses.is_dataclass(container) else ()
    names = [*getattr(container, "__dict__", ()), *(each.name for each in fields)]
    return {name: getattr(container, name) for name in names if hasattr(container, name)}


def _fill(container: Any, items: dict[Any, Any]) -> Any:
    """A record's `__init__` and `__setattr__` have had their say about these values, or would refuse traced ones."""
    if isinstance(container, list):
        container[:] = items.values()
        return container
    if isinstance(container, dict):
        container.clear()
        container.update(items)
        return container
    for name in _items(container).keys() - items.keys():
        object.__delattr__(container, name)
    for name, value in items.items():
        object.__setattr__(container, name, value)
    return container


def _types_in(value: Any) -> Any:
    """They tell 1 from 1.0 and True."""
    return tuple(map(_types_in, value)) if isinstance(value, tuple) else type(value)


def flatten(tree: Any, leaves: list[Any], is_static: Callable[[type], bool] | None = None) -> Structure:
    """Appends its leaves to the list. `is_static` tells the types that are as if they were in a `Static`.

    With that, the tree is a call's arguments, in which a sparse matrix has its parts as leaves.
    """
    if is_static is not None and (sparse := parts_of(tree)):
        leaves += sparse[1]
        return Compressed, sparse[0], (None,) * len(sparse[1])
    if isinstance(tree, dict):
        kind: type = OrderedDict if isinstance(tree, OrderedDict) else dict
        return kind, tuple(tree), tuple([flatten(each, leaves, is_static) for each in tree.values()])
    if isinstance(tree, (tuple, list)):
        kind = list if isinstance(tree, list) else type(tree) if hasattr(tree, "_fields") else tuple
        return kind, None, tuple([flatten(each, leaves, is_static) for each in tree])
    if tree is None:
        return type(None), None, ()
    if isinstance(tree, Static):
        return Static, (tree.value, _types_in(tree.value)), ()
    if not isinstance(tree, str) and _is_record(type(tree)):  # Dynamo cannot tell the type of a token.
        items = _items(tree)
        return tree.__class__, tuple(items), tuple([flatten(each, leaves, is_static) for each in items.values()])
    if is_static is not None and is_static(type(tree)):
        return Static, (tree, type(tree)), ()
    leaves.append(tree)
    return None


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = [_build(each, leaves) for each in children]
    if keys is not None:
        if kind is Static:
            return keys[0]
        if kind is Compressed:  # Numbers stand in for the leaves where only the structure matters.
            return Compressed(*keys).matrix(items) if hasattr(items[0], "shape") else items[0]
        empty = kind() if issubclass(kind, dict | types.SimpleNamespace) else object.__new__(kind)
        return _fill(empty, dict(zip(keys, items, strict=True)))
    return kind(items) if kind is tuple or kind is list else kind(*items)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


@functools.lru_cache(maxsize=1024)
def packer(structure: Structure) -> Callable[[Iterable[Any]], Any]:
    """`unflatten` for one structure. Equal structures get the same object, so that few are kept."""
    return functools.partial(unflatten, structure)


def items_of(structure: Structure) -> tuple[Structure, ...]:
    return () if structure is None else structure[2]


def count_leaves(structure: Structure) -> int:
    return 1 if structure is None else sum(map(count_leaves, structure[2]))


def _outline(structure: Structure) -> str:
    return repr(unflatten(structure, [...] * count_leaves(structure))).replace("Ellipsis", "*")


def _spread(tree: Any, structure: Structure, is_prefix: bool) -> list[Any] | None:
    if tree is None or not is_nested_kind(type(tree)):
        return [tree] * count_leaves(structure) if is_prefix or tree is None or structure is None else None
    if structure is None:
        return None
    _, keys, children = structure
    if _is_record(type(tree)):
        tree = _items(tree)
    if (
        len(tree) != len(children)
        or isinstance(tree, dict) != (keys is not None)
        or any(k not in tree for k in keys or ())
    ):
        return None
    leaves: list[Any] = []
    for item, child in zip(tree if keys is None else [tree[key] for key in keys], children, strict=True):
        if (found := _spread(item, child, is_prefix)) is None:
            return None
        leaves += found
    return leaves


def leaves_like(structure: Structure, tree: Any, what: str, *, is_prefix: bool = False) -> list[Any]:
    """The item of `tree` for each leaf of `structure`. None stands for all below it, as does any leaf of a prefix."""
    leaves = _spread(tree, structure, is_prefix)
    if leaves is None:
        raise Error(f"{what} must be nested as {_outline(structure)}, but got {_outline(flatten(tree, []))}")
    return leaves


def not_an_array(kind: type) -> str:
    """The message for an argument of this type, where nothing can be nested."""
    advice = ": convert it first, as by numpy.asarray" if issubclass(kind, list | tuple | range) else ""
    return f"expected an array or a number, but got {kind.__name__}{advice}"


class _Edited(NamedTuple):
    """What a body gives that has assigned to items of the lists, dicts and records among its arguments."""

    results: Any
    contents: dict[int, Any]
    """By its position in `_containers_in`, each changed container's items. Those that stay are `_KEPT`."""


def apply_edits(given: Any, tree: Any) -> Any:
    """The results in what `with_edits` has given, once the same assignments are made in the caller's tree."""
    if type(given) is not _Edited:
        return given
    containers = [*_containers_in(tree)]
    for position, items in given.contents.items():
        container = containers[position]
        old = _items(container)
        _fill(container, {key: _in_place_of(old.get(key), each) for key, each in items.items()})
    return given.results


def _in_place_of(old: Any, new: Any) -> Any:
    """A number of Python's stays one, so that it still takes the type of what it meets."""
    if new is _KEPT or type(new) is Static:
        return old
    return new.item() if type(old) in (bool, int, float) and hasattr(new, "__array_struct__") and not new.ndim else new


def _containers_in(tree: Any) -> Iterator[Any]:
    if tree is not None and is_nested_kind(type(tree)):
        if not isinstance(tree, tuple):
            yield tree
        for each in _items(tree).values():
            yield from _containers_in(each)


def with_edits(tree: Any, run: Callable[[], Any]) -> Any:
    """What `run` gives, as an `_Edited` if it changes a container of the tree."""
    before = [(each, _items(each)) for each in _containers_in(tree)]
    results = run()
    contents = {}
    for position, (container, old) in enumerate(before):
        new = _items(container)
        kept = {key for key in new if key in old and new[key] is old[key]}
        if not len(kept) == len(old) == len(new):
            contents[position] = {key: Static(_KEPT) if key in kept else each for key, each in new.items()}
    return _Edited(results, contents) if contents else results
