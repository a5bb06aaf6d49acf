"""`reduce`, `accumulate`, `reduceat`, `outer` and `at`, for every ufunc in the table."""

import functools
import itertools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from declops.base.dtypes import is_float
from declops.graph.numpy_api.indexing import scatter
from declops.graph.numpy_api.reductions import reduced_as_rows
from declops.graph.numpy_api.table import (
    Gives,
    asarray,
    axes_of,
    cast,
    contents,
    implements,
    ops,
    supports,
    traced,
)

method = functools.partial(implements, module="numpy.ufunc")

_REDUCTIONS: dict[Any, Any] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.logical_and: np.all,
    np.logical_or: np.any,
    np.logaddexp: lambda x, axis, **named: ops.reduce_logsumexp(x, axis=axis, **named),
}
_ASSOCIATIVE = {
    *_REDUCTIONS, np.fmax, np.fmin, np.logical_xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor,
    np.logaddexp2, np.hypot,
}  # fmt: skip
_SCATTERS: dict[Any, str] = {
    np.add: "scatter_add", np.subtract: "scatter_sub", np.multiply: "scatter_mul",
    np.divide: "scatter_div", np.maximum: "scatter_max", np.minimum: "scatter_min",
}  # fmt: skip


def _in_own_type(ufunc: np.ufunc, array: Any, dtype: Any) -> Any:
    x = asarray(array)
    return cast(x, ufunc.accumulate(np.ones(1, x.dtype), dtype=dtype).dtype)


@method(gives=Gives.SCALAR)
def reduce(
    ufunc: Any, array: Any, axis: Any = 0, dtype: Any = None, keepdims: bool = False, **named: Any
) -> Any:
    x = _in_own_type(ufunc, array, dtype)
    axes = axes_of(axis, x.ndim) if x.ndim else ()
    if ufunc in _REDUCTIONS and not (ufunc is np.logaddexp and named):  # its op has no `initial`
        return cast(_REDUCTIONS[ufunc](x, axis=axes, keepdims=keepdims, **named), x.dtype)
    initial = named.pop("initial", ufunc.identity)
    supports(named.get("where", True) is True, f"`where` in {ufunc.__name__}.reduce")

    def fold(rows: Any) -> Any:
        rows = np.moveaxis(rows, -1, 0)
        if initial is not None:
            rows = np.concatenate([np.full((1, *rows.shape[1:]), asarray(initial, x.dtype)), rows])
        while ufunc in _ASSOCIATIVE and (half := len(rows) // 2):
            rows = np.concatenate([ufunc(rows[:half], rows[half : 2 * half]), rows[2 * half :]])
        return functools.reduce(ufunc, rows[1:], rows[0])

    return reduced_as_rows(fold, x, axes, keepdims)


@method()
def accumulate(ufunc: Any, array: Any, axis: int = 0, dtype: Any = None) -> Any:
    x = _in_own_type(ufunc, array, dtype)
    axis = normalize_axis_index(axis, x.ndim)
    if ufunc in (np.add, np.multiply):
        return (np.cumsum if ufunc is np.add else np.cumprod)(x, axis, x.dtype)
    if ufunc not in _ASSOCIATIVE and x.shape[axis]:
        return np.stack(list(itertools.accumulate(np.unstack(x, axis=axis), ufunc)), axis)
    return np.moveaxis(_scan(ufunc, np.moveaxis(x, axis, 0)), 0, axis)


def _scan(ufunc: np.ufunc, x: Any) -> Any:
    """Along the first axis, in linear work: that of the pairs gives every second result."""
    if len(x) < 2:
        return x
    y = x.copy()
    y[1::2] = pairs = _scan(ufunc, ufunc(x[:-1:2], x[1::2]))
    y[2::2] = ufunc(pairs[: (len(x) - 1) // 2], x[2::2])
    return y


@method()
def reduceat(ufunc: Any, array: Any, indices: Any, axis: int = 0, dtype: Any = None) -> Any:
    x, starts = np.moveaxis(traced(array), axis, 0), contents(indices).tolist()
    if not all(0 <= start < len(x) for start in starts):
        raise IndexError(f"the indices {starts} must be in [0, {len(x)})")
    pairs = itertools.pairwise([*starts, len(x)])
    return np.stack([ufunc.reduce(x[a : max(b, a + 1)], dtype=dtype) for a, b in pairs], axis)


@method(gives=Gives.SCALAR)
def outer(ufunc: np.ufunc, a: Any, b: Any, **named: Any) -> Any:
    x, y = asarray(a), asarray(b)
    return ufunc(x.reshape(x.shape + (1,) * y.ndim), y, **named)


@method(gives=Gives.NOTHING)
def at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None) -> None:
    supports(ufunc in _SCATTERS, f"{ufunc.__name__}.at")
    is_exact = is_float(a.dtype) or (not is_float(asarray(b).dtype) and ufunc is not np.divide)
    supports(is_exact, f"{ufunc.__name__}.at with floats on an array of {a.dtype}")
    scatter(getattr(ops, _SCATTERS[ufunc]), a, indices, b)
