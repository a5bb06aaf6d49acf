"""Reductions, scans and orderings."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from declops.base import dtypes
from declops.onnx.table import (
    cast,
    composite,
    integers,
    known,
    number,
    operator,
    ops,
)


def _log_sum_exp(x: Any, **arguments: Any) -> Any:
    if not x.size:
        return ops.log(ops.reduce_sum(x, **arguments))
    return ops.reduce_logsumexp(x, **arguments)


def _extreme(op: str, sign: int, x: Any, **arguments: Any) -> Any:
    """That of no elements is the far end of the type."""
    if x.size:
        return getattr(ops, op)(x, **arguments)
    end = sign > 0 if x.dtype == bool else dtypes.cast_scalar(sign * math.inf, x.dtype)
    return np.full(np.zeros(x.shape).sum(**arguments).shape, end)


def _enter(name: str, reduce: str | Callable[..., Any]) -> None:
    @operator(f"Reduce{name}")
    def reduction(
        x: Any, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Any:
        axis = (*integers([] if axes is None else axes),) or (() if noop_with_empty_axes else None)
        function = getattr(ops, reduce) if isinstance(reduce, str) else reduce
        return cast(function(x, axis=axis, keepdims=bool(keepdims)), x.dtype)


_enter("Sum", "reduce_sum")
_enter("Mean", "reduce_mean")
_enter("Prod", "reduce_prod")
_enter("L1", "reduce_norm1")
_enter("L2", "reduce_norm2")
_enter("SumSquare", "reduce_sqnorm")
_enter("Max", functools.partial(_extreme, "reduce_max", -1))
_enter("Min", functools.partial(_extreme, "reduce_min", 1))
_enter("LogSum", lambda x, **arguments: ops.log(ops.reduce_sum(x, **arguments)))
_enter("LogSumExp", _log_sum_exp)
composite("LogCumSumExp")


def _position(
    op: str, x: Any, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Any:
    x = ops.reverse(x, axis=axis) if select_last_index else x
    found = getattr(ops, op)(x, axis=axis, keepdims=bool(keepdims))
    return ops.subtract(x.shape[axis] - 1, found) if select_last_index else found


operator("ArgMax")(functools.partial(_position, "argmax"))
operator("ArgMin")(functools.partial(_position, "argmin"))


def _scan(op: str, x: Any, axis: Any, *, exclusive: int = 0, reverse: int = 0) -> Any:
    return cast(
        getattr(ops, op)(x, axis=number(axis), exclusive=exclusive, reverse=reverse), x.dtype
    )


operator("CumSum")(functools.partial(_scan, "cumsum"))
operator("CumProd")(functools.partial(_scan, "cumprod"))


@operator("TopK")
def top_k(x: Any, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> Any:
    rows = np.moveaxis(x, axis, -1)
    keys = rows
    if not largest:  # an integer's bits are flipped, because the least one has no negative
        keys = ops.negative(rows) if dtypes.is_float(x.dtype) else ops.toggle_bits(rows)[0]
    count = number(k)
    positions = ops.top_k(keys, k=count)[1] if count else np.zeros((*rows.shape[:-1], 0), np.int64)
    return [np.moveaxis(y, -1, axis) for y in (ops.take_along_axis(rows, positions), positions)]


@operator("Unique")
def unique(x: Any, *, axis: int | None = None, sorted: int = 1) -> Any:
    _, firsts, inverse, counts = np.unique(known(x), True, True, True, axis)
    order = np.arange(len(firsts)) if sorted else np.argsort(firsts)
    values = ops.gather(x.reshape(-1) if axis is None else x, firsts[order], axis=axis or 0)
    return values, firsts[order], np.argsort(order)[inverse.ravel()], counts[order]
