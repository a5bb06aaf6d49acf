"""Asking for the shape of an array of any type, and working with shapes. The results are int64."""

from __future__ import annotations

from functools import partial
from typing import Annotated

from declops.base.dtypes import INT64, DType
from declops.base.errors import Status, require
from declops.base.layouts import Shape, broadcast_shapes, resolve_axis
from declops.declaration import declare
from declops.ops.common.checks import as_index_type
from declops.planning import Tensor, constant, integers_in
from declops.schema.annotations import I_ARG, IArg, Raw
from declops.schema.descriptor import Trait
from declops.validators import validate_non_empty_input

measuring = partial(declare, traits=Trait.READS_SHAPES_ONLY)


@measuring(aliases=["shape"], outputs=["shape"])
def shape_of(x: Raw, *, dtype: Annotated[DType, I_ARG] = INT64) -> Tensor:
    """The length of each axis, as a vector.

    >>> ops.shape_of(np.zeros((2, 3)))
    array([2, 3])
    """
    return as_index_type(constant(x.shape, INT64), dtype, max(x.shape, default=0) + 1)


@measuring(aliases=["shape_n"], outputs=["*shapes"], validators=[validate_non_empty_input])
def shapes_of(*arrays: Raw) -> list[Tensor]:
    """`shape_of` for each of several arrays.

    >>> list(ops.shapes_of(np.zeros((2, 3)), np.zeros(4)))
    [array([2, 3]), array([4])]
    """
    return [constant(x.shape, INT64) for x in arrays]


@measuring()
def size_at(x: Raw, *, axis: IArg = 0) -> Tensor:
    """The length of one axis, as a 0-d int64.

    >>> ops.size_at(np.zeros((2, 3)), axis=-1)
    array(3)
    """
    return constant(x.shape[resolve_axis(axis, x.ndim)], INT64)


@measuring()
def rank(x: Raw) -> Tensor:
    """The number of axes, as a 0-d int64.

    >>> ops.rank(np.zeros((4, 3)))
    array(2)
    """
    return constant(x.ndim, INT64)


@measuring()
def size(x: Raw) -> Tensor:
    """The number of elements, as a 0-d int64.

    >>> ops.size(np.zeros((4, 3)))
    array(12)
    """
    return constant(x.size, INT64)


def _shape_in(lengths: Tensor, name: str) -> Shape:
    shape = integers_in(lengths, name)
    require(min(shape, default=0) >= 0, Status.BAD_SHAPE, f"{name}, {shape}, has a negative length")
    return shape


@declare(outputs=["shape"])
def broadcast_dynamic_shape(x_shape: Raw, y_shape: Raw) -> Tensor:
    """The shape that arrays of two shapes broadcast to, as an int64 vector.

    libnd4j aligns the shapes at the left, and refuses most pairs.

    >>> ops.broadcast_dynamic_shape([5, 1, 3], [4, 1])
    array([5, 4, 3])
    """
    shapes = _shape_in(x_shape, "x_shape"), _shape_in(y_shape, "y_shape")
    return constant(broadcast_shapes(*shapes), INT64)


@declare(
    aliases=["BroadcastGradientArgs"], family="plain", outputs=["x_axes", "y_axes"], inplace=True
)
def broadcastgradientargs(x_shape: Raw, y_shape: Raw) -> list[Tensor]:
    """For two shapes that broadcast, the axes of the result along which each was stretched.

    Summing a gradient over those axes and reshaping it gives that operand's gradient. The outputs
    are ascending int64 vectors, and include the axes that a shape lacks.

    libnd4j declares this op, but always fails.

    >>> ops.broadcastgradientargs([2, 3, 1], [4])
    ResultSet([array([2]), array([0, 1])])
    """
    shapes = _shape_in(x_shape, "x_shape"), _shape_in(y_shape, "y_shape")
    result = broadcast_shapes(*shapes)

    def stretched(shape: Shape) -> Tensor:
        aligned = (None,) * (len(result) - len(shape)) + shape
        return constant([k for k, n in enumerate(aligned) if n != result[k]], INT64)

    return [stretched(shape) for shape in shapes]
