"""Counting the values that share a bin. Counts are int64."""

from __future__ import annotations

from math import inf
from typing import Annotated, Any

from declops import ops
from declops.base import dtypes
from declops.base.errors import Status, require
from declops.calls.call import RawCall
from declops.declaration import declare
from declops.ops.common.checks import check_shape, require_all
from declops.ops.common.moving import Count, Positive, progression
from declops.ops.common.reducing import Reducer, reduce_over, sum_dtype
from declops.ops.pointwise.comparisons import boolean_and, isfinite
from declops.ops.pointwise.elementary import clipbyvalue
from declops.planning import Tensor, empty, full, launch
from declops.schema.annotations import AS_INPUT, I_ARG, Floats, IArg, Raw
from declops.validators import validate_input_dimensions_match

_PIECE = 1 << 15  # values; fewer are not worth a histogram of their own


def count_bins(bins: Tensor, length: int, weights: Tensor | None = None) -> Tensor:
    """In int64 or float64. No bin is negative, and those from `length` on are dropped."""
    has_float_weights = weights is not None and dtypes.is_float(weights.dtype)
    working = dtypes.FLOAT64 if has_float_weights else dtypes.INT64
    bins = bins if bins.dtype.kind in "iu" else bins.astype(dtypes.INT64)
    piece = max(_PIECE, 16 * length)
    histograms = empty((max(-(-bins.size // piece), 1), length), working)
    launch(
        "histogram_pieces",
        working,
        bins=bins,
        bin_bytes=bins.dtype.itemsize,
        weights=None if weights is None else weights.astype(working),
        y=histograms,
        count=bins.size,
        piece=piece,
        pieces=histograms.shape[0],
        length=length,
    )
    return (reduce_over(Reducer.SUM, histograms, (0,)) if piece < bins.size else histograms)[0]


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
    bins = ops.floor(values.astype(dtypes.FLOAT64))
    taken = ops.gather(grad, ops.minimum(bins, y.shape[0] - 1), axis=0)
    return None, ops.where(bins < y.shape[0], taken, 0)


def _without_weights(raw: RawCall) -> RawCall:
    """Of three inputs, the last two are the lengths."""
    if len(raw.inputs) != 3:
        return raw
    return raw._replace(inputs=[raw.inputs[0], None, *raw.inputs[1:]])


@declare(
    validators=[validate_input_dimensions_match], adapt=_without_weights, gradient=_weights_gradient
)
def bincount(
    values: Raw,
    weights: Raw | None = None,
    *,
    min_length: Annotated[IArg, AS_INPUT] = 0,
    max_length: Annotated[Count | None, AS_INPUT] = None,
    dtype: Annotated[dtypes.DType | None, I_ARG] = None,
) -> Tensor:
    """How many values fall in each bin, or the sum of their `weights`. That of `v` is `floor(v)`.

    The result reaches to the highest bin in use, or to `min_length`, but `max_length` cuts it off
    and drops the values beyond. Sums have the type of `numpy.sum`, and `dtype` is that of counts.
    A value that is negative or not finite is refused.

    >>> ops.bincount([0, 2, 2, 2.5], min_length=4)
    array([1, 0, 3, 0])
    """
    length = max(_bins_needed(values), min_length)
    total = count_bins(values, length if max_length is None else min(length, max_length), weights)
    return total.astype((dtype or dtypes.INT64) if weights is None else sum_dtype(weights.dtype))


@declare(outputs=["counts"])
def histogram(x: Floats, *, bins: Positive) -> Tensor:
    """How many elements fall in each of `bins` equal parts of their range, as in NumPy.

    A bin holds its lower edge, and the last one its upper edge too. The range of equal elements
    reaches 0.5 to either side. An element that is not finite is refused.

    libnd4j truncates the width of a bin for integers.

    >>> ops.histogram([0, 1, 1, 3], bins=2)
    array([3, 1])
    """
    if not x.size:
        return full([bins], 0, dtypes.INT64)
    low, high = ops.reduce_min(x), ops.reduce_max(x)
    require_all(isfinite(ops.maximum(abs(low), abs(high))), "x holds a NaN or an infinity")
    margin = (low == high).astype(x.dtype) / 2
    low, high = (low - margin) / 2, (high + margin) / 2  # halved, their distance cannot overflow
    edges = 2 * (progression(bins - 1, start=1).astype(x.dtype) * ((high - low) / bins) + low)
    places = empty(x.shape, dtypes.INT64)
    sizes: dict[str, Any] = {"length": edges.size, "count": x.size, "right": True}
    kernel = "search_edges" if bins > 2 else "searchsorted"
    launch(kernel, x.dtype, sorted=edges, values=x, positions=places, **sizes)
    return count_bins(places, bins)


@declare(outputs=["counts"])
def histogram_fixed_width(
    x: Raw, bounds: Raw, *, bins: Annotated[Positive, AS_INPUT] = 100
) -> Tensor:
    """How many elements fall in each of `bins` equal parts of the range from `bounds[0]` up to
    `bounds[1]`. Those outside it go to the first or the last bin, and NaN is refused.

    >>> ops.histogram_fixed_width([-9.0, 0.5, 1.0, 9.0], [0, 3], bins=3)
    array([2, 1, 1])
    """
    check_shape(bounds, [2], "bounds")
    low, high = bounds.astype(dtypes.FLOAT64)
    span = high - low
    require_all(boolean_and(span > 0, span < inf), "bounds must be finite, and rise")
    require_all(x == x, "x holds a NaN")
    scaled = (x.astype(dtypes.FLOAT64) - low) * bins / span
    return count_bins(clipbyvalue(scaled, 0, bins - 1), bins)
