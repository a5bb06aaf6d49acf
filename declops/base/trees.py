"""Nested lists, tuples and dicts, as a flat list of leaves and a hashable structure."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

# None for a leaf; otherwise (the container's type, a dict's keys, the children's structures).
Structure: TypeAlias = tuple[Any, tuple[Any, ...], tuple["Structure", ...]] | None

_CONTAINERS = list, tuple, dict


def flatten(nest: Any) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _gather(nest, leaves)


def _gather(nest: Any, leaves: list[Any]) -> Structure:
    kind, keys = type(nest), ()
    if isinstance(nest, dict):
        kind = OrderedDict if isinstance(nest, OrderedDict) else dict
        keys, nest = tuple(nest), nest.values()
    elif not isinstance(nest, _CONTAINERS):
        leaves.append(nest)
        return None
    children: list[Structure] = []
    for child in nest:  # every compiled call comes here, so a leaf is spared the recursion
        if isinstance(child, _CONTAINERS):
            children.append(_gather(child, leaves))
        else:
            children.append(None)
            leaves.append(child)
    return kind, keys, tuple(children)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    values = [_build(child, leaves) if child else next(leaves) for child in children]
    if issubclass(kind, dict):
        return kind(zip(keys, values, strict=True))
    return kind(*values) if hasattr(kind, "_fields") else kind(values)


def leaves(nest: Any) -> list[Any]:
    return flatten(nest)[0]


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    found, structure = flatten(nest)
    return unflatten(structure, map(function, found))


def leaves_like(structure: Structure, nest: Any) -> list[Any] | None:
    """The leaves of `nest` in the order of `structure`, or None if it is built differently.

    The order of a dict's keys does not matter, nor whether a sequence is a list or a tuple.
    """
    if structure is None:
        return None if isinstance(nest, list | tuple | dict) else [nest]
    kind, keys, children = structure
    if issubclass(kind, dict):
        if not isinstance(nest, dict) or nest.keys() != set(keys):
            return None
        nest = [nest[key] for key in keys]
    if not isinstance(nest, list | tuple) or len(nest) != len(children):
        return None
    parts = list(map(leaves_like, children, nest))
    if any(part is None for part in parts):
        return None
    return [leaf for part in parts for leaf in part or ()]
