"""Pytrees: nested lists, tuples and dicts, as a list of leaves and a hashable structure."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

# None for a leaf; otherwise (the container's type, a dict's keys, the children's structures).
Structure: TypeAlias = tuple[Any, tuple[Any, ...], tuple["Structure", ...]] | None

_CONTAINERS = list, tuple, dict


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _gather(tree, leaves)


def _gather(tree: Any, leaves: list[Any]) -> Structure:
    kind, keys = type(tree), ()
    if isinstance(tree, dict):
        kind = OrderedDict if isinstance(tree, OrderedDict) else dict
        keys, tree = tuple(tree), tree.values()
    elif not isinstance(tree, _CONTAINERS):
        leaves.append(tree)
        return None
    children: list[Structure] = []
    for child in tree:  # every compiled call comes here, so a leaf is spared the recursion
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


def leaves(tree: Any) -> list[Any]:
    return flatten(tree)[0]


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    found, structure = flatten(tree)
    return unflatten(structure, map(function, found))


def leaves_like(structure: Structure, tree: Any) -> list[Any] | None:
    """The leaves of `tree` in the order of `structure`, or None if it is built differently.

    The order of a dict's keys does not matter, nor whether a sequence is a list or a tuple.
    """
    if structure is None:
        return None if isinstance(tree, list | tuple | dict) else [tree]
    kind, keys, children = structure
    if issubclass(kind, dict):
        if not isinstance(tree, dict) or tree.keys() != set(keys):
            return None
        tree = [tree[key] for key in keys]
    if not isinstance(tree, list | tuple) or len(tree) != len(children):
        return None
    parts = list(map(leaves_like, children, tree))
    if any(part is None for part in parts):
        return None
    return [leaf for part in parts for leaf in part or ()]
