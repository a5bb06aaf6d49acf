"""Averages, quantiles, covariances and histograms."""

from typing import Any

import numpy as np

from declops.base.dtypes import is_float
from declops.graph.numpy_api.reductions import reduced_as_rows, reduction
from declops.graph.numpy_api.table import (
    asarray,
    axes_of,
    cast,
    contents,
    floating,
    implements,
    operand,
    ops,
    promoted,
    supports,
    traced,
    type_of,
)
from declops.ops.common.assertions import refused_where


@reduction()
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    x = asarray(a)
    if weights is None:
        y = np.mean(x, axis, keepdims=keepdims)
        total = np.asarray(x.size / max(y.size, 1), y.dtype)
    else:
        x, weights = promoted(floating(x), asarray(weights))
        if weights.shape != x.shape:
            axes = axes_of(axis, x.ndim)
            if weights.shape != tuple(x.shape[k] for k in axes):
                raise ValueError(
                    f"weights of shape {weights.shape} do not fit axis {axis} of {x.shape}"
                )
            weights = np.moveaxis(
                weights[(..., *[None] * (x.ndim - len(axes)))], range(len(axes)), axes
            )
        total = np.sum(weights, axis, keepdims=keepdims)
        y = np.sum(x * weights, axis, keepdims=keepdims) / total
        y = refused_where(total == 0, y, message="the weights sum to zero")
    return (y, np.broadcast_to(total, y.shape)) if returned else y


@reduction()
def median(
    a: Any, axis: Any = None, *, overwrite_input: bool = False, keepdims: bool = False
) -> Any:
    def middle(rows: Any) -> Any:
        if not (n := rows.shape[-1]):
            return np.mean(rows, -1)
        y = np.mean(np.stack([ops.nth_element(rows, n=k) for k in {(n - 1) // 2, n // 2}]), 0)
        return np.where(np.isnan(rows).any(-1), np.nan, y)

    return reduced_as_rows(middle, floating(a), axis, keepdims)


_ROUNDINGS = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}


def _quantile(a: Any, q: Any, axis: Any, method: str, keepdims: bool, skips_nan: bool) -> Any:
    supports(method in ("linear", "midpoint", *_ROUNDINGS), f"method={method!r}")
    x, shares = asarray(a), asarray(q, float)
    shares = refused_where(~((shares >= 0) & (shares <= 1)), shares, message="q is out of range")
    blended = np.result_type(floating(x).dtype, type_of(q))

    def pick(rows: Any) -> Any:
        missing, ordered = np.isnan(rows).sum(-1, keepdims=True), np.sort(rows)
        last = np.maximum(rows.shape[-1] - 1 - missing, 0)  # NaN is sorted to the end
        place = last * shares.ravel()

        def element(position: Any) -> Any:
            return np.take_along_axis(ordered, cast(position, np.int64), -1)

        if method in _ROUNDINGS:
            y = element(_ROUNDINGS[method](place))
        else:
            low, high = (cast(element(each(place)), blended) for each in (np.floor, np.ceil))
            part = cast(place - np.floor(place), blended) if method == "linear" else 0.5
            y = low + (high - low) * part
        y = np.where(missing > 0, np.nan, y) if is_float(x.dtype) and not skips_nan else y
        return np.moveaxis(y, -1, 0).reshape(shares.shape + rows.shape[:-1])

    return reduced_as_rows(pick, x, axis, keepdims)


@reduction()
def quantile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Any:
    return _quantile(a, operand(q), axis, method, keepdims, skips_nan=False)


@reduction()
def nanquantile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Any:
    return _quantile(a, operand(q), axis, method, keepdims, skips_nan=True)


@reduction()
def percentile(a: Any, q: Any, axis: Any = None, **named: Any) -> Any:
    return quantile(a, operand(q) / 100, axis, **named)


@reduction()
def nanpercentile(a: Any, q: Any, axis: Any = None, **named: Any) -> Any:
    return nanquantile(a, operand(q) / 100, axis, **named)


@reduction()
def nanmedian(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return nanquantile(a, 0.5, axis, method="midpoint", keepdims=keepdims)


@implements()
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    parts = [asarray(x, dtype or float) for x in (m, y) if x is not None]
    rows = np.concatenate([x.T if x.ndim == 2 and not rowvar else np.atleast_2d(x) for x in parts])
    counts, trust = (
        np.ones(rows.shape[1]) if w is None else asarray(w) for w in (fweights, aweights)
    )
    weights, ddof = counts * trust, int(not bias) if ddof is None else ddof
    freedom = np.maximum(weights.sum() - ddof * np.sum(weights * trust) / weights.sum(), 0)
    if fweights is None and aweights is None:
        weighted = centred = rows - rows.mean(1, keepdims=True)
    else:
        centred = rows - np.average(rows, 1, weights, keepdims=True)
        weighted = centred * weights
    return cast(np.squeeze(centred @ weighted.T / freedom), rows.dtype)


@reduction()
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    covariance = np.cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    spread = np.sqrt(np.diag(covariance))
    return np.clip(covariance / spread[:, None] / spread, -1, 1)


def _binned(bins: Any, count: int, weights: Any) -> Any:
    weights = np.int64(1) if weights is None else np.ravel(weights)
    totals = np.zeros(count, weights.dtype, like=traced(bins))
    np.add.at(totals, bins, weights)
    return totals


@implements()
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    count = len(np.bincount(bins := contents(x), minlength=minlength))
    return _binned(bins, count, None if weights is None else asarray(weights, float))


@implements()
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    supports(not isinstance(bins, str), f"bins={bins!r}")
    if np.ndim(bins := operand(bins)):
        return bins
    x = floating(a)
    low, high = ((x.min(), x.max()) if x.size else (0, 1)) if range is None else range
    low, high, _ = promoted(low, high, x)
    margin = cast(asarray(low == high), low.dtype) / 2
    low = refused_where(
        ~np.isfinite(high - low) | (low > high),
        low,
        message="the range is not finite, or is reversed",
    )
    return np.linspace(low - margin, high + margin, int(bins) + 1)


@implements()
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    x, edges = asarray(a).ravel(), histogram_bin_edges(a, bins, range)
    places = np.searchsorted(edges, x, "right") - (x == edges[-1])
    counts = _binned(places, len(edges) + 1, None if weights is None else asarray(weights))[1:-1]
    return counts / asarray(np.diff(edges), float) / counts.sum() if density else counts, edges


@reduction()
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    edges, side = asarray(bins), "left" if right else "right"
    up, down = (ops.searchsorted(each, x, side=side) for each in (edges, edges[::-1]))
    return np.where(edges[0] > edges[-1], len(edges) - down, up)
