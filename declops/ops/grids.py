"""Grids of coordinates."""

from __future__ import annotations

from math import prod
from typing import Any

from declops.declaration import declare
from declops.layouts import Shape
from declops.ops.arithmetic_gradients import assign_bp
from declops.planning import Tensor
from declops.signature import Flag, Raw
from declops.status import Status, require


def _axes(count: int, cartesian: bool) -> list[int]:
    """The axis of each array; and, since at most two change places, the array of each axis."""
    return [1, 0, *range(2, count)] if cartesian and count > 1 else list(range(count))


def _line(x: Any, axis: int, rank: int) -> Shape:
    return (prod(x.shape), *[1] * (rank - 1 - axis))


def _gradient(grads: Any, grids: Any, *arrays: Any, cartesian: bool) -> list[Any]:
    def summed(x: Any, axis: int, grad: Any) -> Any:
        return assign_bp(grad, x.reshape(_line(x, axis, len(arrays))), grad)[1].reshape(x.shape)

    triples = zip(arrays, _axes(len(arrays), cartesian), grads, strict=True)
    return [None if grad is None else summed(x, axis, grad) for x, axis, grad in triples]


@declare(outputs=["*grids"], gradient=_gradient)
def meshgrid(*arrays: Raw, cartesian: Flag = True) -> list[Tensor]:
    """For each array, read flat, a grid in which it runs along one axis and repeats along the rest.

    Array k runs along axis k and keeps its type. With `cartesian`, which is NumPy's
    `indexing="xy"`, the first two axes change places.

    >>> ops.meshgrid([1, 2, 3], [7])
    ResultSet([array([[1, 2, 3]]), array([[7, 7, 7]])])
    """
    require(arrays, Status.BAD_INPUT, "at least one array is needed")
    axes = _axes(len(arrays), cartesian)
    shape = [arrays[k].size for k in axes]
    pairs = zip(arrays, axes, strict=True)
    return [x.reshape(_line(x, axis, len(shape))).broadcast_to(shape) for x, axis in pairs]
