"""Reductions and running totals, with their forms that skip NaN."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from declops.base.dtypes import is_float, widened
from declops.graph.numpy_api.table import (
    TABLE,
    Entry,
    Gives,
    asarray,
    axes_of,
    cast,
    floating,
    implements,
    operand,
    ops,
    supports,
)
from declops.ops.common.assertions import refused_where

reduction = functools.partial(implements, gives=Gives.SCALAR)


def reduced_as_rows(reduce: Callable[[Any], Any], x: Any, axis: Any, keepdims: bool) -> Any:
    """`reduce` takes the groups along a last axis. It may put further axes in front."""
    axes = axes_of(axis, x.ndim)
    kept = [n for k, n in enumerate(x.shape) if k not in axes]
    moved = np.moveaxis(x, axes, range(len(kept), x.ndim))
    y = reduce(moved.reshape(*kept, math.prod(moved.shape[len(kept) :])))
    return np.expand_dims(y, [k - x.ndim for k in axes]) if keepdims else y


def _masked(x: Any, where: Any, otherwise: Any) -> Any:
    return x if where is True else np.where(where, x, cast(operand(otherwise), x.dtype))


def _total(name: str, ufunc: np.ufunc) -> Callable[..., Any]:
    def total(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        x = _masked(asarray(a, dtype), where, ufunc.identity)
        y = getattr(ops, name)(x, axis=axes_of(axis, x.ndim), keepdims=bool(keepdims))
        y = y if initial is None else ufunc(y, cast(operand(initial), y.dtype))
        return y if dtype is None else cast(y, dtype)

    return total


def _extreme(name: str, ufunc: np.ufunc) -> Callable[..., Any]:
    def extreme(
        a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Any:
        if initial is None and where is not True:
            raise ValueError(f"{ufunc.__name__} has no identity, so `where` needs `initial`")
        x = _masked(asarray(a), where, initial)
        op = getattr(ops, name if x.size or initial is None else "any")
        y = op(x, axis=axes_of(axis, x.ndim), keepdims=bool(keepdims))
        if initial is None:
            return y
        return (
            ufunc(y, cast(operand(initial), x.dtype))
            if x.size
            else np.full_like(y, initial, x.dtype)
        )

    return extreme


def _position(name: str) -> Callable[..., Any]:
    def position(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
        return getattr(ops, name)(asarray(a), axis=axis, keepdims=bool(keepdims))

    return position


def _logical(name: str, identity: bool) -> Callable[..., Any]:
    def logical(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
        x = _masked(asarray(a), where, identity)
        return getattr(ops, name)(x, axis=axes_of(axis, x.ndim), keepdims=bool(keepdims))

    return logical


def _running(name: str) -> Callable[..., Any]:
    def running(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
        x = asarray(a, dtype)
        y = getattr(ops, name)(x.ravel() if axis is None or not x.ndim else x, axis=axis or 0)
        return y if dtype is None else cast(y, dtype)

    return running


def _cumulative(running: Callable[..., Any], identity: int) -> Callable[..., Any]:
    def cumulative(
        x: Any, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
    ) -> Any:
        y = running(x, axis, dtype)
        widths = [(k == normalize_axis_index(axis or 0, y.ndim), 0) for k in range(y.ndim)]
        return np.pad(y, np.array(widths, int), constant_values=identity) if include_initial else y

    return cumulative


def _replacing_nan(function: Callable[..., Any], value: float) -> Callable[..., Any]:
    def skipping(a: Any, *args: Any, **named: Any) -> Any:
        x = asarray(a)
        return function(np.where(np.isnan(x), value, x) if is_float(x.dtype) else x, *args, **named)

    return skipping


def _extreme_but_nan(function: Callable[..., Any], worst: float) -> Callable[..., Any]:
    def skipping(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        y = _replacing_nan(function, worst)(a, axis, keepdims=keepdims)
        if not is_float(y.dtype):
            return y
        return _masked(y, ~np.isnan(a).all(axis, keepdims=keepdims), np.nan)

    return skipping


def _position_but_nan(function: Callable[..., Any], worst: float) -> Callable[..., Any]:
    def skipping(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
        y = _replacing_nan(function, worst)(a, axis, keepdims=keepdims)
        return refused_where(
            np.isnan(a).all(axis, keepdims=keepdims), y, message="a group is all NaN"
        )

    return skipping


def _count(x: Any, axis: Any, keepdims: bool, where: Any) -> Any:
    if where is True:
        return math.prod(x.shape[k] for k in axes_of(axis, x.ndim))
    counted = np.broadcast_to(asarray(where), x.shape).sum(axis, keepdims=keepdims)
    return cast(asarray(counted), x.dtype)


@reduction()
def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    x = floating(asarray(a, dtype))
    if where is True:
        y = ops.reduce_mean(x, axis=axes_of(axis, x.ndim), keepdims=bool(keepdims))
    else:
        wide = cast(x, widened(x.dtype))
        y = np.sum(wide, axis, keepdims=keepdims, where=where) / _count(wide, axis, keepdims, where)
    return cast(y, dtype or x.dtype)


def _spread(name: str, finish: Callable[[Any], Any]) -> Callable[..., Any]:
    def spread(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        *,
        ddof: Any = 0,
        keepdims: bool = False,
        where: Any = True,
        correction: Any = None,
    ) -> Any:
        supports(dtype is None or is_float(np.dtype(dtype)), "a variance in integers")
        x, ddof = floating(asarray(a, dtype)), ddof if correction is None else correction
        if where is True and ddof in (0, 1):
            axes = axes_of(axis, x.ndim)
            return getattr(ops, name)(
                x, axis=axes, keepdims=bool(keepdims), bias_corrected=bool(ddof)
            )
        wide = cast(x, widened(x.dtype))
        squares = (wide - mean(wide, axis, keepdims=True, where=where)) ** 2
        freedom = np.maximum(_count(wide, axis, keepdims, where) - ddof, 0)
        return cast(
            finish(np.sum(squares, axis, keepdims=keepdims, where=where) / freedom), x.dtype
        )

    return spread


def _where_not_nan(function: Callable[..., Any]) -> Callable[..., Any]:
    def skipping(a: Any, axis: Any = None, *args: Any, where: Any = True, **named: Any) -> Any:
        present = ~np.isnan(a) & where
        y = function(a, axis, *args, where=present, **named)
        count = present.sum(axis, keepdims=named.get("keepdims", False))
        return _masked(y, count > named.get("ddof", 0), np.nan)

    return skipping


_REDUCTIONS = {
    "sum": _total("reduce_sum", np.add),
    "prod": _total("reduce_prod", np.multiply),
    **dict.fromkeys(["max", "amax"], _extreme("reduce_max", np.maximum)),
    **dict.fromkeys(["min", "amin"], _extreme("reduce_min", np.minimum)),
    "argmax": _position("argmax"),
    "argmin": _position("argmin"),
    "any": _logical("any", False),
    "all": _logical("all", True),
    "var": _spread("reduce_variance", lambda y: y),
    "std": _spread("reduce_stdev", np.sqrt),
    "cumsum": _running("cumsum"),
    "cumprod": _running("cumprod"),
    "cumulative_sum": _cumulative(np.cumsum, 0),
    "cumulative_prod": _cumulative(np.cumprod, 1),
    "nansum": _replacing_nan(np.sum, 0),
    "nanprod": _replacing_nan(np.prod, 1),
    "nancumsum": _replacing_nan(np.cumsum, 0),
    "nancumprod": _replacing_nan(np.cumprod, 1),
    "nanmax": _extreme_but_nan(np.max, -np.inf),
    "nanmin": _extreme_but_nan(np.min, np.inf),
    "nanargmax": _position_but_nan(np.argmax, -np.inf),
    "nanargmin": _position_but_nan(np.argmin, np.inf),
    "nanmean": _where_not_nan(np.mean),
    "nanvar": _where_not_nan(np.var),
    "nanstd": _where_not_nan(np.std),
}
TABLE.update({f"numpy.{name}": Entry(each, Gives.SCALAR) for name, each in _REDUCTIONS.items()})


@reduction()
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@reduction()
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(asarray(a, bool), axis, keepdims=keepdims)
