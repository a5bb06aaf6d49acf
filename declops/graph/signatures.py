"""Sorting a compiled function's arguments: into arrays, numbers, and what is fixed into a graph."""

from array import ArrayType
from collections.abc import Hashable
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy import ndarray

from declops.base.array_list import NDArrayList
from declops.base.arrays import as_array, is_dask_type
from declops.base.rng import RandomGenerator
from declops.base.trees import flatten
from declops.graph.numbers import Number, plain

# How a leaf is described. An array is by its shape and type, and one of the prologue's by its type.
LIST = "list"

_PROLOGUE_TYPES = int, float, RandomGenerator, np.random.Generator


class Fixed(NamedTuple):
    kind: type
    value: Hashable  # or the id of an object that has no other equality


@attrs.define(weakref_slot=False)
class Arguments:
    tree: Any  # (args, kwargs)
    leaves: list[Any]
    operands: list[Any]  # the inputs of the graph
    numbers: list[Any]  # and of its prologue, which takes the generators too
    objects: list[Any]  # those that are fixed
    signature: tuple[Any, ...]  # how they are nested, and a description of each leaf


def _is_array_like(kind: type) -> bool:
    is_buffer = kind in (memoryview, ArrayType)
    return (
        is_buffer or hasattr(kind, "__array__") or hasattr(kind, "__dlpack__") or is_dask_type(kind)
    )


def is_known_by_identity(item: Any) -> bool:
    kind: Any = type(item)
    return kind.__hash__ is None or kind.__eq__ is object.__eq__


def sort_arguments(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
    tree = args, kwargs
    leaves, structure = flatten(tree)
    operands, numbers, objects = list[Any](), list[Any](), list[Any]()
    signature: list[Any] = [structure]
    for leaf in leaves:
        kind = type(leaf)
        if kind is Number:  # it was kept, or is another thread's
            leaf, kind = plain(leaf), leaf.__class__
        if kind is ndarray:
            operands.append(leaf := as_array(leaf, "an argument"))
            signature.append((leaf.shape, leaf.dtype))
        elif kind in _PROLOGUE_TYPES or isinstance(leaf, np.number | np.bool_):
            numbers.append(leaf)
            signature.append(kind)
        elif isinstance(leaf, NDArrayList):
            operands.append(leaf)
            signature.append(LIST)
        elif _is_array_like(kind) and not isinstance(leaf, str):
            operands.append(leaf := as_array(leaf, "an argument"))
            signature.append((leaf.shape, leaf.dtype))
        else:
            objects.append(leaf)
            signature.append(Fixed(kind, id(leaf) if is_known_by_identity(leaf) else leaf))
    return Arguments(tree, leaves, operands, numbers, objects, tuple(signature))
