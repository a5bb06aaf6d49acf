"""Reductions over the rows that share an id, where the ids come in any order.

`segment_ids` has the leading axes of `x`, usually one, and holds ids below `num_segments`. Row `s`
of the result combines the rows of `x` whose id is `s`. Any other id, a negative one too, is
refused.
"""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from declops import ops
from declops.base import dtypes
from declops.base.errors import Status, require
from declops.declaration import declare
from declops.ops.common.moving import Count
from declops.ops.common.multiplying import product_by_id, product_by_id_bp
from declops.ops.common.reducing import sum_dtype
from declops.ops.movement.indexing import gather
from declops.ops.movement.scatters import scatter_rows
from declops.ops.pointwise.arithmetic import divide
from declops.ops.pointwise.conditions import where
from declops.planning import Tensor, as_indices, constant, full
from declops.schema.annotations import AS_INPUT, Floats, Promoted, Raw

Segments = Annotated[Count, AS_INPUT]


def _rows(x: Any, ids: Any) -> Any:
    return x.reshape((ids.size, *x.shape[ids.ndim :]))


def _checked(x: Tensor, ids: Tensor, count: int) -> Tensor:
    message = f"segment_ids has shape {ids.shape}, with which that of x, {x.shape}, must begin"
    require(x.shape[: ids.ndim] == ids.shape, Status.BAD_SHAPE, message)
    return as_indices(ids, "segment_ids", 0, count - 1)


def _combine(mode: str, start: float, x: Tensor, ids: Tensor, count: int) -> Tensor:
    y = full((count, *x.shape[ids.ndim :]), start, x.dtype)
    return scatter_rows(mode, y, _checked(x, ids, count), x)


def _sizes(ids: Any, y: Any) -> Any:
    """The number of rows in each segment, in the shape that broadcasts against the result `y`."""
    sizes = unsorted_segment_sum(ops.ones_as(ids, dtype="int64"), ids, num_segments=len(y))
    return sizes.reshape((len(y), *[1] * (y.ndim - 1)))


def _over_sizes(y: Any, ids: Any, power: float) -> Tensor:
    return divide(y, (ops.maximum(_sizes(ids, y), 1) ** power).astype(y.dtype))


@declare(gradient=lambda grad, y, x, ids, **_: gather(grad, ids))
def unsorted_segment_sum(x: Promoted, segment_ids: Raw, *, num_segments: Segments) -> Tensor:
    """The sum of the rows of each segment, in the type of `numpy.sum`; 0 for an empty one.

    >>> ops.unsorted_segment_sum([1, 20, 300], [2, 0, 2], 3)
    array([ 20,   0, 301])
    """
    dtype = sum_dtype(x.dtype)
    sums = _combine("add", 0, x.astype(dtypes.widened(dtype)), segment_ids, num_segments)
    return sums.astype(dtype)


def _scaled_sum(x: Tensor, ids: Tensor, count: int, power: float) -> Tensor:
    """In float64, where a float32 sum cannot overflow before it is divided."""
    sums = _combine("add", 0, x.astype(dtypes.FLOAT64), ids, count)
    return _over_sizes(sums, ids, power).astype(x.dtype)


@declare(gradient=lambda grad, y, x, ids, **_: gather(_over_sizes(grad, ids, 1), ids))
def unsorted_segment_mean(x: Floats, segment_ids: Raw, *, num_segments: Segments) -> Tensor:
    """The mean of the rows of each segment; 0 for an empty one.

    >>> ops.unsorted_segment_mean([1, 20, 4], [2, 0, 2], 3)
    array([20. ,  0. ,  2.5])
    """
    return _scaled_sum(x, segment_ids, num_segments, 1)


@declare(gradient=lambda grad, y, x, ids, **_: gather(_over_sizes(grad, ids, 0.5), ids))
def unsorted_segment_sqrt_n(x: Floats, segment_ids: Raw, *, num_segments: Segments) -> Tensor:
    """The sum of the rows of each segment over the root of their number; 0 for an empty one.

    >>> ops.unsorted_segment_sqrt_n([1, 2, 3, 4], [1, 1, 1, 1], 2)
    array([0., 5.])
    """
    return _scaled_sum(x, segment_ids, num_segments, 0.5)


def _product_gradient(grad: Any, y: Any, x: Any, ids: Any, **_: Any) -> Any:
    return product_by_id_bp(_rows(x, ids), ids, grad).reshape(x.shape)


@declare(gradient=_product_gradient)
def unsorted_segment_prod(x: Promoted, segment_ids: Raw, *, num_segments: Segments) -> Tensor:
    """The product of the rows of each segment, in the type of `numpy.prod`; 1 for an empty one.

    >>> ops.unsorted_segment_prod([2, 20, 4], [2, 0, 2], 3)
    array([20,  1,  8])
    """
    if not dtypes.is_float(x.dtype):
        return _combine("multiply", 1, x.astype(sum_dtype(x.dtype)), segment_ids, num_segments)
    ids = _checked(x, segment_ids, num_segments)
    product = product_by_id(_rows(x, ids).astype(dtypes.widened(x.dtype)), ids, num_segments)
    return product.value().astype(x.dtype)


def _extreme(mode: str, x: Tensor, ids: Tensor, count: int) -> Tensor:
    working = dtypes.UINT8 if x.dtype == dtypes.BOOL else x.dtype
    sign = -1 if mode == "max" else 1
    largest = dtypes.largest(working) if dtypes.is_float(working) else np.iinfo(working).max
    y = _combine(mode, sign * np.inf, x.astype(dtypes.widened(working)), ids, count)
    of_nothing = constant(dtypes.cast_scalar(sign * largest, working))
    return where(_sizes(ids, y), y, of_nothing).astype(x.dtype)


def _extreme_gradient(grad: Any, y: Any, x: Any, ids: Any, **arguments: Any) -> Any:
    is_tied = x == gather(y, ids)
    ties = unsorted_segment_sum(is_tied.astype(grad.dtype), ids, **arguments)
    return where(is_tied, gather(grad, ids) / gather(ties, ids), 0)


@declare(gradient=_extreme_gradient)
def unsorted_segment_max(x: Promoted, segment_ids: Raw, *, num_segments: Segments) -> Tensor:
    """The maximum of the rows of each segment, element by element. NaN propagates.

    An empty one gives minus the type's largest value, or 0 if the type has no sign.

    >>> ops.unsorted_segment_max(np.int8([1, 20, 4]), [2, 0, 2], 3)
    array([  20, -127,    4], dtype=int8)
    """
    return _extreme("max", x, segment_ids, num_segments)


@declare(gradient=_extreme_gradient)
def unsorted_segment_min(x: Promoted, segment_ids: Raw, *, num_segments: Segments) -> Tensor:
    """The minimum of the rows of each segment, element by element. NaN propagates.

    An empty one gives the type's largest value.

    >>> ops.unsorted_segment_min(np.int8([1, 20, 4]), [2, 0, 2], 3)
    array([ 20, 127,   1], dtype=int8)
    """
    return _extreme("min", x, segment_ids, num_segments)
