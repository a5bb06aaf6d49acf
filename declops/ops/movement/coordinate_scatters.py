"""Combining the slices or elements of an array with updates, at coordinates.

Each row of `indices` [..., d] addresses a slice by the first d axes of `x`, as in `gather_nd`, so
`updates` has the shape `indices.shape[:-1] + x.shape[d:]`. Repeated and negative indices, and the
order of the updates, are as for `scatter_add`.
"""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Annotated, Any, Literal

from declops import ops
from declops.base.dtypes import BOOL, FLOAT32, widened
from declops.declaration import declare
from declops.ops.common.checks import check_shape
from declops.ops.common.gradient_rules import unbroadcast
from declops.ops.movement import _scatter_gradients as gradients
from declops.ops.movement._positions import along_axis, flat_positions, on_axis
from declops.ops.movement.indexing import gather_nd
from declops.ops.movement.scatters import scatter_in_batches, scatter_rows
from declops.planning import Tensor, full, integers_in
from declops.schema.annotations import I_ARG, IArg, Numbers, Promoted, Raw
from declops.schema.descriptor import GradientRule

Mode = Annotated[Literal["set", "add", "multiply", "max", "min"], I_ARG]

scatter = partial(declare, idle_b_args=["lock", "check_indices"])
updating = partial(scatter, family="plain", inplace=True)


def _as_rows(x: Any, depth: int) -> Any:
    return x.reshape((prod(x.shape[:depth]), *x.shape[depth:]))


def _scatter(
    mode: str, x: Tensor, indices: Tensor, updates: Tensor, allow_negative: bool
) -> Tensor:
    positions = flat_positions(indices, shape=x.shape, allow_negative=allow_negative)
    depth = indices.shape[-1]
    check_shape(updates, positions.shape + x.shape[depth:], "updates")
    return scatter_rows(mode, _as_rows(x, depth), positions, updates).reshape(x.shape)


def _gradient(mode: str) -> GradientRule:
    def rule(grad: Any, y: Any, x: Any, indices: Any, updates: Any, *, allow_negative: bool) -> Any:
        positions = flat_positions(indices, shape=x.shape, allow_negative=allow_negative)
        rows = [_as_rows(each, indices.shape[-1]) for each in (grad, y, x)]
        grad_x, _, grad_updates = gradients.BY_MODE[mode](*rows, positions, updates)
        return grad_x.reshape(x.shape), None, grad_updates

    return rule


@scatter(
    gradient=lambda grad, y, indices, *_, **named: (None, gather_nd(grad, indices, **named)),
    bools="int64",
)
def scatter_nd(
    indices: Raw, updates: Numbers, shape: Raw, *, allow_negative: bool = False
) -> Tensor:
    """Zeros of a shape, with the updates added.

    >>> ops.scatter_nd([[0, 1], [1, 0], [0, 1]], [1, 20, 300], [2, 2])
    array([[  0, 301],
           [ 20,   0]])
    """
    zeros = full(integers_in(shape, "shape"), 0, updates.dtype)
    return _scatter("add", zeros, indices, updates, allow_negative)


@updating(gradient=_gradient("add"), bools="int64")
def scatter_nd_add(
    x: Numbers, indices: Raw, updates: Numbers, *, allow_negative: bool = False
) -> Tensor:
    """Add updates to slices.

    >>> ops.scatter_nd_add([[1, 2], [3, 4]], [[1, 0]], [10])
    array([[ 1,  2],
           [13,  4]])
    """
    return _scatter("add", x, indices, updates, allow_negative)


@updating(gradient=_gradient("subtract"), bools="int64")
def scatter_nd_sub(
    x: Numbers, indices: Raw, updates: Numbers, *, allow_negative: bool = False
) -> Tensor:
    """Subtract updates from slices.

    >>> ops.scatter_nd_sub([[1, 2], [3, 4]], [[1]], [[3, 1]])
    array([[1, 2],
           [0, 3]])
    """
    return _scatter("subtract", x, indices, updates, allow_negative)


@updating(gradient=_gradient("set"))
def scatter_nd_update(
    x: Promoted, indices: Raw, updates: Promoted, *, allow_negative: bool = False
) -> Tensor:
    """Replace slices by updates. Of those with one index, the last wins.

    >>> ops.scatter_nd_update([[1, 2], [3, 4]], [[0, 1]], [9])
    array([[1, 9],
           [3, 4]])
    """
    return _scatter("set", x, indices, updates, allow_negative)


def _put_gradient(
    grad: Any, y: Any, x: Any, indices: Any, updates: Any, *, axis: int, mode: str
) -> Any:
    positions = along_axis(indices, shape=x.shape, axis=axis)
    flat = [each.reshape((x.size,)) for each in (grad, y, x)]
    stretched = ops.tile_to_shape(updates, shape=positions.shape)
    grad_x, _, grad_updates = gradients.BY_MODE[mode](*flat, positions, stretched)
    return grad_x.reshape(x.shape), None, unbroadcast(grad_updates, updates)


@declare(inplace=True, gradient=_put_gradient)
def put_along_axis(
    x: Promoted, indices: Raw, updates: Promoted, *, axis: IArg = -1, mode: Mode = "set"
) -> Tensor:
    """`x` with updates at the elements that `take_along_axis` would take, to which they broadcast.

    An update replaces its element, or by `mode` is combined with it. Unlike NumPy's function, this
    changes `x` only with `inplace=True`.

    >>> ops.put_along_axis([[1, 2, 3], [4, 5, 6]], [[2], [-3]], 0)
    array([[1, 2, 0],
           [0, 5, 6]])
    """
    positions = along_axis(indices, shape=x.shape, axis=axis)
    # A float sum of bools never wraps around to false.
    working = x.dtype if mode == "set" else FLOAT32 if x.dtype == BOOL else widened(x.dtype)
    stretched = updates.astype(working).broadcast_to(positions.shape)
    lines, length = prod(x.shape[:-1]), x.shape[-1]
    if axis in (-1, x.ndim - 1) and lines > 1 and indices.shape[:-1] == x.shape[:-1]:
        places = on_axis(
            indices.reshape(lines, indices.shape[-1]), length=length, allow_negative=True
        )
        y = scatter_in_batches(mode, x.astype(working).reshape(lines, length), places, stretched)
    else:
        y = scatter_rows(mode, x.astype(working).ravel(), positions, stretched)
    return y.astype(x.dtype).reshape(x.shape)
