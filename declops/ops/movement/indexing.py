"""Picking and routing the slices of an array of any type, by index.

Indices are integers or whole floats from 0 to below the length of their axis. With
`allow_negative` they may also count from its end. Any other is refused before anything is written.
"""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from declops.base.dtypes import INT64
from declops.base.errors import Status, require
from declops.base.layouts import Shape, resolve_axis
from declops.declaration import declare
from declops.ops.common.checks import check_min_rank
from declops.ops.common.gradient_rules import scattered_back
from declops.ops.common.moving import chosen_axis, take, whole
from declops.ops.movement._positions import along_axis, flat_positions, on_axis
from declops.planning import Tensor, constant
from declops.schema.annotations import IArg, IArgs, Raw
from declops.schema.splitting import Shapes, Split, except_axis


def _gather_gradient(
    grad: Any,
    y: Any,
    x: Any,
    indices: Any,
    axis_input: Any,
    *,
    axis: int,
    fixed_indices: Shape,
    allow_negative: bool,
) -> Any:
    axis = chosen_axis(axis if axis_input is None else None, axis_input) % x.ndim
    indices = np.array(fixed_indices) if indices is None else indices
    return scattered_back(grad, indices, axis, x.shape[axis], allow_negative)


def _split_gather(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    x, indices, *axis_input = inputs
    if not x or indices is None or any(shape is not None for shape in axis_input):
        return Split(whole(inputs), whole(outputs))
    axis, labels = arguments.get("axis", 0) % len(x), tuple(range(len(outputs[0] or ())))
    end = axis + len(indices)
    return Split([(*labels[:axis], None, *labels[end:]), labels[axis:end], *axis_input], [labels])


@declare(idle_b_args=["check_indices"], gradient=_gather_gradient, split=_split_gather)
def gather(
    x: Raw,
    indices: Raw | None = None,
    axis_input: Raw | None = None,
    *,
    axis: IArg = 0,
    fixed_indices: IArgs = (),
    allow_negative: bool = False,
) -> Tensor:
    """The slices at `indices` along an axis, as by `numpy.take`.

        y.shape = x.shape[:axis] + indices.shape + x.shape[axis + 1:]

    The axis may also be a scalar input, and the indices a vector in `fixed_indices`. The inputs
    win over the arguments.

    >>> ops.gather([[1, 2, 3], [4, 5, 6]], [2, 0], axis=1)
    array([[3, 1],
           [6, 4]])
    """
    require(indices is not None or fixed_indices, Status.BAD_INPUT, "the input indices is missing")
    axis = resolve_axis(chosen_axis(None if axis_input is not None else axis, axis_input), x.ndim)
    indices = constant(fixed_indices, INT64) if indices is None else indices
    return take(x, on_axis(indices, length=x.shape[axis], allow_negative=allow_negative), axis)


@declare(
    kernel="composite",
    gradient=lambda grad, y, table, indices, **_: scattered_back(grad, indices, 0, table.shape[0]),
    split=_split_gather,
)
def embedding_lookup(table: Raw, indices: Raw, *, partition_mode: IArg = 0) -> Tensor:
    """The rows of a table: `table[indices]`. `partition_mode` has no effect.

    >>> ops.embedding_lookup([[1, 2], [3, 4]], [1, 1, 0])
    array([[3, 4],
           [3, 4],
           [1, 2]])
    """
    check_min_rank(table, 1, "table")
    return gather(table, indices)


def _gather_nd_gradient(grad: Any, y: Any, x: Any, indices: Any, *, allow_negative: bool) -> Any:
    positions = flat_positions(indices, shape=x.shape, allow_negative=allow_negative)
    return scattered_back(grad, positions, 0, prod(x.shape[: indices.shape[-1]])).reshape(x.shape)


def _split_gather_nd(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    *batch, depth = inputs[1] or (0,)
    labels = tuple(range(len(outputs[0] or ())))
    return Split([(None,) * depth + labels[len(batch) :], (*labels[: len(batch)], None)], [labels])


@declare(idle_b_args=["check_indices"], gradient=_gather_nd_gradient, split=_split_gather_nd)
def gather_nd(x: Raw, indices: Raw, *, allow_negative: bool = False) -> Tensor:
    """The slices that the rows of `indices` address, each an index into the first d axes.

        y.shape = indices.shape[:-1] + x.shape[d:],  d = indices.shape[-1]

    >>> ops.gather_nd([[1, 2], [3, 4]], [[1, 0], [0, 1]])
    array([3, 2])
    """
    positions = flat_positions(indices, shape=x.shape, allow_negative=allow_negative)
    return take(x, positions, 0, indices.shape[-1])


def _along_axis_gradient(grad: Any, y: Any, x: Any, indices: Any, *, axis: int) -> Any:
    positions = along_axis(indices, shape=x.shape, axis=axis)
    return scattered_back(grad, positions, 0, x.size).reshape(x.shape)


@declare(gradient=_along_axis_gradient, split=except_axis)
def take_along_axis(x: Raw, indices: Raw, *, axis: IArg = -1) -> Tensor:
    """From each line along an axis, the elements at that line's own indices, as in NumPy.

        y[i, j] = x[i, indices[i, j]],  for axis 1

    The two have one rank, and broadcast on the other axes. A negative index counts from the end.

    >>> ops.take_along_axis([[1, 2, 3], [4, 5, 6]], [[2], [-3]])
    array([[3],
           [4]])
    """
    return take(x, along_axis(indices, shape=x.shape, axis=axis), 0, x.ndim)
