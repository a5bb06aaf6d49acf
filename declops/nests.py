"""Nested lists, tuples and dicts, whose leaves are anything else."""

import copy
from collections.abc import Callable, Iterator
from typing import Any


def leaves(nest: Any) -> Iterator[Any]:
    if isinstance(nest, list | tuple | dict):
        for branch in nest.values() if isinstance(nest, dict) else nest:
            yield from leaves(branch)
    else:
        yield nest


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    """A nest of the same types and keys, with each leaf replaced, in the order of `leaves`."""
    if isinstance(nest, dict):
        mapped = copy.copy(nest)
        for key, branch in nest.items():
            mapped[key] = map_leaves(function, branch)
        return mapped
    if isinstance(nest, list | tuple):
        branches = [map_leaves(function, branch) for branch in nest]
        return getattr(nest, "_make", type(nest))(branches)
    return function(nest)
