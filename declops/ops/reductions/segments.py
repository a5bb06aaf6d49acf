"""Reductions over the rows that share an id, and over the values that share a bin.

A segment op takes `x` [N, ...] and N `segment_ids`, which start at 0 or above and never decrease.
Row `s` of the result combines the rows of `x` whose id is `s`, and the last id decides how many
rows there are. The row of an id that nothing has is 0, or 1 for a product.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from math import inf, prod
from typing import Annotated, Any

import numpy as np

from declops import ops
from declops.base import dtypes
from declops.base.errors import OpError, Status, require
from declops.declaration import declare
from declops.ops.common.checks import check_min_rank
from declops.ops.common.multiplying import product_by_id, product_by_id_bp
from declops.ops.common.reducing import Reducer, reduce_over, sum_dtype
from declops.planning import Tensor, as_indices, empty, launch
from declops.registry import registry
from declops.schema.annotations import I_ARG, Floats, IArg, Promoted, Range, Raw
from declops.schema.splitting import Shapes, Split, labelled
from declops.validators import validate_input_dimensions_match

_BIN_PIECE = 1 << 15  # values; fewer are not worth a histogram of their own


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
    working = dtypes.FLOAT32 if x.dtype == dtypes.FLOAT16 else sum_dtype(x.dtype)
    if how == Reducer.PRODUCT and working.kind == "f":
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
    return registry["gather"](per_segment, ids.reshape((prod(ids.shape),)), axis=0)


def _indicator(x: Any, value: Any) -> Any:
    """1 where `x` equals `value` and 0 elsewhere, in the type of `x`."""
    return registry["equals"](x, value) * registry["ones_as"](x)


def _mean_gradient(grad: Any, y: Any, x: Any, ids: Any) -> Any:
    return _for_rows(grad / segment_sum(registry["ones_as"](x), ids), ids)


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


def _bins_needed(values: Tensor) -> int:
    if values.size == 0:
        return 0
    every = tuple(range(values.ndim))
    ends = [
        reduce_over(how, values, every).values().item()
        for how in (Reducer.MINIMUM, Reducer.MAXIMUM)
    ]
    for value in ends:
        message = f"values holds {value}, but all must be finite and not negative"
        require(0 <= value < inf, Status.BAD_INPUT, message)
    return int(ends[1]) + 1


def _weights_gradient(grad: Any, y: Any, values: Any, weights: Any, **arguments: Any) -> Any:
    if weights is None or y.shape == (0,):
        return None
    bins = registry["floor"](registry["cast"](values, dtype="float64"))
    taken = registry["gather"](grad, registry["minimum"](bins, y.shape[0] - 1), axis=0)
    return None, ops.where(bins < y.shape[0], taken, 0)


@declare(validators=[validate_input_dimensions_match], gradient=_weights_gradient)
def bincount(
    values: Raw,
    weights: Raw | None = None,
    *,
    min_length: IArg = 0,
    max_length: Annotated[int | None, I_ARG, Range(0)] = None,
) -> Tensor:
    """How many values fall in each bin, or the sum of their `weights`. That of `v` is `floor(v)`.

    The result reaches to the highest bin in use, or to `min_length`, but `max_length` cuts it off
    and drops the values beyond. Counts are int64, and sums have the type of `numpy.sum`. A value
    that is negative or not finite is refused.

    >>> ops.bincount([0, 2, 2, 2.5], min_length=4)
    array([1, 0, 3, 0])
    """
    length = max(_bins_needed(values), min_length)
    length = length if max_length is None else min(length, max_length)
    dtype = sum_dtype(weights.dtype) if weights is not None else dtypes.INT64
    working = dtypes.FLOAT64 if dtype.kind == "f" else dtypes.INT64
    piece = max(_BIN_PIECE, 16 * length)
    histograms = empty((max(-(-values.size // piece), 1), length), working)
    launch(
        "histogram_pieces",
        working,
        bins=values.astype(dtypes.INT64),
        weights=None if weights is None else weights.astype(working),
        y=histograms,
        count=values.size,
        piece=piece,
        pieces=histograms.shape[0],
        length=length,
    )
    total = reduce_over(Reducer.SUM, histograms, (0,)) if piece < values.size else histograms
    return total[0].astype(dtype)
