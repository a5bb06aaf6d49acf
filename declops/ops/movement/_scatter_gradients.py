"""The gradient rules of the scatters. Each gives those of `x`, `indices` and `updates`."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any, TypeAlias

import numpy as np

from declops import ops
from declops.base.layouts import Shape
from declops.ops.common.moving import inverse_order
from declops.ops.common.multiplying import product_by_id_bp

_Gradients: TypeAlias = tuple[Any, None, Any]


def _rows_for(updates: Any, array: Any, indices: Any) -> Any:
    """The row of `array` that each update went to."""
    return ops.gather(array, indices, axis=0).reshape(updates.shape)


def _indicator(condition: Any, like: Any) -> Any:
    """1 where the condition holds and 0 elsewhere, in the type of `like`."""
    return ops.cast(condition, dtype=like.dtype)


def _of_add(grad: Any, y: Any, x: Any, indices: Any, updates: Any) -> _Gradients:
    return grad, None, _rows_for(updates, grad, indices)


def _of_subtract(grad: Any, y: Any, x: Any, indices: Any, updates: Any) -> _Gradients:
    return grad, None, -_rows_for(updates, grad, indices)


def _of_multiply(grad: Any, y: Any, x: Any, indices: Any, updates: Any) -> _Gradients:
    # A row's first value is one more of its factors.
    rows, count = x.shape[0], prod(indices.shape)
    factors = ops.concat(x, updates.reshape((count, *x.shape[1:])))
    ids = ops.concat(ops.range(stop=rows), ops.cast(indices, dtype="int64").reshape((count,)))
    found = product_by_id_bp(factors, ids, grad)
    return found[:rows], None, found[rows:].reshape(updates.shape)


def _of_divide(grad: Any, y: Any, x: Any, indices: Any, updates: Any) -> _Gradients:
    grad_updates = -_rows_for(updates, grad * y, indices) / updates
    return ops.scatter_div(grad, indices, updates), None, grad_updates


def _of_extremum(grad: Any, y: Any, x: Any, indices: Any, updates: Any) -> _Gradients:
    x_wins = _indicator(ops.equals(x, y), grad)
    update_wins = _indicator(ops.equals(updates, _rows_for(updates, y, indices)), grad)
    share = grad / ops.scatter_add(x_wins, indices, update_wins)
    grad_updates = ops.where(update_wins, _rows_for(updates, share, indices), 0)
    return ops.where(x_wins, share, 0), None, grad_updates


def _of_set(grad: Any, y: Any, x: Any, indices: Any, updates: Any) -> _Gradients:
    count = prod(indices.shape)
    turns, flat = np.arange(count), indices.reshape((count,))
    last_turns = ops.scatter_upd(np.broadcast_to(-1, x.shape[:1]), flat, turns)
    is_last = ops.equals(ops.gather(last_turns, flat, axis=0), turns)
    rows = ops.gather(grad, flat, axis=0)
    zeros = ops.zeros_as(rows)
    grad_updates = ops.select(is_last, rows, zeros).reshape(updates.shape)
    return ops.scatter_upd(grad, flat, zeros), None, grad_updates


def _alternating_signs(grad: Any, indices: Any) -> tuple[Any, Any]:
    """-1 to the power of the updates that come after each row's first value and each update."""
    counts = np.bincount(indices, minlength=grad.shape[0])
    by_row = np.argsort(indices, kind="stable")
    later = np.empty_like(indices)
    later[by_row] = counts.cumsum()[indices[by_row]] - 1 - np.arange(indices.size)
    signs = np.array([[1], [-1]], np.int8)
    return signs[counts % 2], signs[later % 2]


def _of_subtract_from(grad: Any, y: Any, x: Any, indices: Any, updates: Any) -> _Gradients:
    x_signs, update_signs = _alternating_signs(grad, indices)
    return grad * x_signs, None, _rows_for(updates, grad, indices) * update_signs


def _of_divide_into(grad: Any, y: Any, x: Any, indices: Any, updates: Any) -> _Gradients:
    # In logarithms this is subtract_from.
    of_log_x, _, of_log_updates = _of_subtract_from(grad * y, y, x, indices, updates)
    grad_x = ops.scatter_upd(grad, indices, _rows_for(updates, of_log_x / x, indices))
    return grad_x, None, of_log_updates / updates


BY_MODE: dict[str, Callable[..., _Gradients]] = {
    "add": _of_add,
    "subtract": _of_subtract,
    "multiply": _of_multiply,
    "divide": _of_divide,
    "subtract_from": _of_subtract_from,
    "divide_into": _of_divide_into,
    "set": _of_set,
    "max": _of_extremum,
    "min": _of_extremum,
}


def of_slices(
    mode: str, order: Shape, numbering: int, grad: Any, y: Any, x: Any, indices: Any, updates: Any
) -> tuple[Any, Any]:
    """For slices that are rows once the axes are in `order`, of which the first `numbering` count
    the rows. Gives the gradients of `x` and `updates`."""

    def as_rows(array: Any) -> Any:
        turned = ops.permute(array, axis=order)
        return turned.reshape((prod(turned.shape[:numbering]), prod(turned.shape[numbering:])))

    def restored(rows: Any, like: Any) -> Any:
        turned = rows.reshape(tuple(like.shape[axis] for axis in order))
        return ops.permute(turned, axis=inverse_order(order))

    rule = BY_MODE[mode]
    grad_x, _, grad_updates = rule(as_rows(grad), as_rows(y), as_rows(x), indices, as_rows(updates))
    return restored(grad_x, x), restored(grad_updates, updates)
