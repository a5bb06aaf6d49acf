"""New arrays, and what can be asked about one. A constructor comes here by its `like=`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from declops.base.dtypes import is_float
from declops.graph.numpy_api import table
from declops.graph.numpy_api.table import (
    TABLE,
    Entry,
    Gives,
    cast,
    floating,
    implements,
    operand,
    ops,
    promoted,
    supports,
    traced,
    type_of,
)
from declops.graph.traced import Traced


def shape_from(shape: Any) -> tuple[int, ...]:
    return tuple(map(int, shape)) if np.ndim(shape) else (int(shape),)


def _in_order(y: Any, order: Any) -> Any:
    """Only a write through a later reshape can tell the layout."""
    if order == "F":
        return traced(y).T.copy().T
    return y.copy() if order == "C" else y


@implements()
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Any:
    value = traced(fill_value if dtype is None else cast(operand(fill_value), dtype))
    return _in_order(value.broadcast_to(shape_from(shape)), order)


@implements("empty")
def zeros(shape: Any, dtype: Any = None, order: str = "C") -> Any:
    return full(shape, 0, dtype or float, order)


@implements()
def ones(shape: Any, dtype: Any = None, order: str = "C") -> Any:
    return full(shape, 1, dtype or float, order)


@implements()
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", *, shape: Any = None
) -> Any:
    x = table.asarray(a)
    value = traced(table.asarray(fill_value, dtype or x.dtype))
    return _in_order(value.broadcast_to(x.shape if shape is None else shape_from(shape)), order)


@implements("empty_like")
def zeros_like(a: Any, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Any:
    return full_like(a, 0, dtype, order, shape=shape)


@implements()
def ones_like(a: Any, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Any:
    return full_like(a, 1, dtype, order, shape=shape)


@implements()
def copy(a: Any, order: str = "K") -> Any:
    return _in_order(table.asarray(a), order)


@implements("asanyarray", gives=Gives.VIEW)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None) -> Any:
    y = traced(table.asarray(a, dtype))
    is_in_order = (y.T if order == "F" else y).is_in_c_order
    return np.copy(y, order or "K") if copy or (order in ("C", "F") and not is_in_order) else y


@implements(gives=Gives.VIEW)
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    return np.atleast_1d(asarray(a, dtype, "C"))


@implements(gives=Gives.VIEW)
def array(
    object: Any, dtype: Any = None, *, copy: bool | None = True, order: Any = None, ndmin: int = 0
) -> Any:
    y = asarray(object, dtype, order, copy=copy)
    return y.reshape((1,) * (ndmin - y.ndim) + y.shape) if ndmin > y.ndim else y


@implements(gives=Gives.VIEW)
def astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    return x.astype(dtype, copy=copy)


def _constant(function: Callable[..., Any]) -> Entry:
    return Entry(lambda *args, **named: function(*args, **named), Gives.NEW)


TABLE.update(
    {f"numpy.{f.__name__}": _constant(f) for f in (np.arange, np.eye, np.identity, np.tri)}
)


@implements(gives=Gives.SCALAR)
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    first, last, _ = map(floating, promoted(start, stop, 1.0))
    intervals = num - 1 if endpoint else num
    step = (last - first) / max(intervals, 1)
    y = np.arange(num, dtype=step.dtype).reshape(-1, *[1] * step.ndim) * step + first
    if endpoint and num > 1:
        y[-1] = last
    if dtype is not None:
        y = cast(y if is_float(np.dtype(dtype)) else np.floor(y), dtype)
    y = np.moveaxis(y, 0, axis)
    return (y, step if intervals > 0 else math.nan) if retstep else y


@implements()
def logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    supports(not np.ndim(base), "an array as the base")
    return np.power(base, np.linspace(start, stop, num, endpoint))


@implements()
def geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    first, last = (table.asarray(x, float) for x in (start, stop))
    sign = np.sign(first)
    y = sign * np.logspace(np.log10(abs(first)), np.log10(last * sign), num, endpoint)
    y[:1] = first
    if endpoint and num > 1:
        y[-1] = last
    return y


@implements()
def meshgrid(*xi: Any, indexing: str = "xy", sparse: bool = False) -> Any:
    supports(indexing in ("xy", "ij"), f"indexing={indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    lines = [
        table.asarray(x).reshape([-1 if k == axis else 1 for k in range(len(xi))])
        for x, axis in zip(xi, axes, strict=True)
    ]
    return tuple(lines) if sparse else np.broadcast_arrays(*lines)


@implements()
def diagflat(v: Any, k: int = 0) -> Any:
    y, n = ops.matrix_diag(np.ravel(v)), abs(k)
    return np.pad(y, [(0, n), (n, 0)] if k > 0 else [(n, 0), (0, n)]) if k else y


@implements(gives=Gives.VIEW)
def diag(v: Any, k: int = 0) -> Any:
    if np.ndim(v) not in (1, 2):
        raise ValueError(f"numpy.diag takes a vector or a matrix, not the shape {np.shape(v)}")
    return np.diagflat(v, k) if np.ndim(v) == 1 else np.diagonal(v, k)


@implements()
def tril(m: Any, k: int = 0) -> Any:
    return ops.tril(table.asarray(m), diagonal=k)


@implements()
def triu(m: Any, k: int = 0) -> Any:
    return ops.triu(table.asarray(m), diagonal=k)


@implements()
def vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:
    powers = np.arange(len(x) if N is None else N)
    return np.power.outer(x, powers if increasing else powers[::-1])


def _inquiry(function: Callable[..., Any]) -> Entry:
    """For a function that reads only shapes and types."""

    def stand_in(x: Any) -> Any:
        if isinstance(x, list | tuple) or (type(x) is Traced and x.dtype is type_of(x)):
            x = table.asarray(x)
            return np.broadcast_to(np.zeros((), x.dtype), x.shape)
        return type_of(x) if type(x) is Traced else x

    return Entry(lambda *args, **named: function(*map(stand_in, args), **named), Gives.VIEW)


_INQUIRIES = """shape ndim size result_type can_cast common_type iscomplexobj isrealobj
diag_indices_from tril_indices_from triu_indices_from"""
TABLE.update({f"numpy.{name}": _inquiry(getattr(np, name)) for name in _INQUIRIES.split()})


@implements("real_if_close", gives=Gives.VIEW)
def real(val: Any) -> Any:
    return val


@implements(gives=Gives.SCALAR)
def imag(val: Any) -> Any:
    return zeros_like(val)


@implements(gives=Gives.SCALAR)
def isreal(x: Any) -> Any:
    return ones_like(x, bool)


@implements(gives=Gives.SCALAR)
def iscomplex(x: Any) -> Any:
    return zeros_like(x, bool)
