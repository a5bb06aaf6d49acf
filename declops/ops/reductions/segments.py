"""Reductions over the rows that share an id, where the ids are sorted.

A segment op takes `x` [N, ...] and N `segment_ids`, which start at 0 or above and never decrease.
Row `s` of the result combines the rows of `x` whose id is `s`, and the last id decides how many
rows there are. The row of an id that nothing has is 0, or 1 for a product.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from math import prod
from typing import Any

import numpy as np

from declops import ops
from declops.base import dtypes
from declops.base.errors import OpError, Status, require
from declops.declaration import declare
from declops.ops.common.checks import check_min_rank
from declops.ops.common.multiplying import product_by_id, product_by_id_bp
from declops.ops.common.reducing import Reducer, sum_dtype
from declops.planning import Tensor, as_indices, empty, launch
from declops.schema.annotations import Floats, Promoted, Raw
from declops.schema.splitting import Shapes, Split, labelled


def _by_columns(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    x, y = labelled([inputs[0], outputs[0]], lambda axis, rank: axis or None)
    return Split([x, (None,) * len(inputs[1] or ())], [y])


segment_op = partial(declare, split=_by_columns)


def _count_segments(ids: Tensor) -> int:
    values = ids.values()
    if (falls := np.flatnonzero(values[1:] < values[:-1])).size:
        at = falls[0] + 1
        found = f"{values[at]} follows {values[at - 1]} at position {at}"
        raise OpError(Status.BAD_INPUT, f"segment_ids must not decrease, but {found}")
    return int(values[-1]) + 1 if values.size else 0


def _reduce_segments(how: Reducer, x: Tensor, segment_ids: Tensor, *, mean: bool = False) -> Tensor:
    check_min_rank(x, 1)
    rows, *rest = x.shape
    message = f"x has {rows} rows, but there are {segment_ids.size} segment_ids"
    require(segment_ids.size == rows, Status.BAD_SHAPE, message)
    ids = as_indices(segment_ids.ravel(), "segment_ids", low=0)
    working = dtypes.widened(sum_dtype(x.dtype))
    if how == Reducer.PRODUCT and dtypes.is_float(working):
        return product_by_id(x.astype(working), ids, _count_segments(ids)).value().astype(x.dtype)
    y = empty((_count_segments(ids), *rest), working)
    sizes: dict[str, Any] = {"rows": rows, "segments": y.shape[0], "width": prod(rest)}
    launch(
        "reduce_segments",
        working,
        x=x.astype(working),
        ids=ids,
        y=y,
        reducer=how,
        mean=mean,
        **sizes,
    )
    return y.astype(sum_dtype(x.dtype) if how in (Reducer.SUM, Reducer.PRODUCT) else x.dtype)


def _for_rows(per_segment: Any, ids: Any) -> Any:
    return ops.gather(per_segment, ids.reshape((prod(ids.shape),)), axis=0)


def _indicator(x: Any, value: Any) -> Any:
    """1 where `x` equals `value` and 0 elsewhere, in the type of `x`."""
    return ops.equals(x, value) * ops.ones_as(x)


def _mean_gradient(grad: Any, y: Any, x: Any, ids: Any) -> Any:
    return _for_rows(grad / segment_sum(ops.ones_as(x), ids), ids)


def _extreme_gradient(grad: Any, y: Any, x: Any, ids: Any) -> Any:
    is_tied = _indicator(x, _for_rows(y, ids))
    return ops.where(is_tied, _for_rows(grad / segment_sum(is_tied, ids), ids), 0)


@segment_op(gradient=lambda grad, y, x, ids: _for_rows(grad, ids))
def segment_sum(x: Promoted, segment_ids: Raw) -> Tensor:
    """The sum of the rows of each segment, in the type of `numpy.sum`.

    >>> ops.segment_sum([1, 2, 30], [0, 0, 2])
    array([ 3,  0, 30])
    """
    return _reduce_segments(Reducer.SUM, x, segment_ids)


@segment_op(gradient=_mean_gradient)
def segment_mean(x: Floats, segment_ids: Raw) -> Tensor:
    """The mean of the rows of each segment.

    >>> ops.segment_mean([1, 2, 30], [0, 0, 2])
    array([ 1.5,  0. , 30. ])
    """
    return _reduce_segments(Reducer.SUM, x, segment_ids, mean=True)


@segment_op(gradient=lambda grad, y, x, ids: product_by_id_bp(x, ids, grad))
def segment_prod(x: Promoted, segment_ids: Raw) -> Tensor:
    """The product of the rows of each segment, in the type of `numpy.prod`.

    libnd4j can leave 0 for an id that nothing has.

    >>> ops.segment_prod([4, 2, 30], [0, 0, 2])
    array([ 8,  1, 30])
    """
    return _reduce_segments(Reducer.PRODUCT, x, segment_ids)


@segment_op(gradient=_extreme_gradient)
def segment_max(x: Promoted, segment_ids: Raw) -> Tensor:
    """The maximum of the rows of each segment, element by element. NaN propagates.

    >>> ops.segment_max([1, 2, -30], [0, 0, 2])
    array([  2,   0, -30])
    """
    return _reduce_segments(Reducer.MAXIMUM, x, segment_ids)


@segment_op(gradient=_extreme_gradient)
def segment_min(x: Promoted, segment_ids: Raw) -> Tensor:
    """The minimum of the rows of each segment, element by element. NaN propagates.

    >>> ops.segment_min([1, 2, 30], [0, 0, 2])
    array([ 1,  0, 30])
    """
    return _reduce_segments(Reducer.MINIMUM, x, segment_ids)
