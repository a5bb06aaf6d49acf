"""Joining and cutting by NumPy, where planning each piece would take far longer than copying it.

Each function gives None for a call that a plan should run, or refuse.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from declops.base.dtypes import Array, is_supported
from declops.ops.common.moving import MAX_OUTPUTS

_ALWAYS_PLANNED = 32
_NEVER_PLANNED = 512  # the plan of more would be too large to keep
_SMALL_BYTES = 1 << 15  # larger pieces gain by threads, and by memory that is reused


def _are_many(count: int, piece: Array) -> bool:
    limit = _ALWAYS_PLANNED if piece.nbytes < _SMALL_BYTES else _NEVER_PLANNED
    return count > limit and is_supported(piece.dtype) and piece.size > 0


def _are_many_rows(arrays: Sequence[Array]) -> bool:
    return bool(arrays) and _are_many(len(arrays), arrays[0]) and arrays[0].flags.c_contiguous


def concatenated(arrays: Sequence[Array], *, axis: int) -> list[Array] | None:
    if not _are_many_rows(arrays):
        return None
    try:
        joined = np.concatenate(arrays, axis, dtype=arrays[0].dtype, casting="no")
    except (TypeError, ValueError, OverflowError, MemoryError):
        return None
    return [np.ascontiguousarray(joined)]


def stacked(arrays: Sequence[Array], *, axis: int) -> list[Array] | None:
    if not _are_many_rows(arrays) or len({x.dtype for x in arrays}) > 1:
        return None
    try:
        return [np.ascontiguousarray(np.moveaxis(np.array(arrays), 0, axis))]
    except (ValueError, OverflowError, MemoryError):
        return None


def _copied(pieces: Array) -> list[Array] | None:
    if len(pieces) > MAX_OUTPUTS or not _are_many(len(pieces), pieces[:1]):
        return None
    return [np.array(piece, order="C") for piece in pieces]


def unstacked(inputs: Sequence[Array], *, axis: int) -> list[Array] | None:
    (x,) = inputs
    if not -x.ndim <= axis < x.ndim or x.shape[axis] <= _ALWAYS_PLANNED:
        return None
    return _copied(np.moveaxis(x, axis, 0))


def evenly_split(inputs: Sequence[Any], *, num_splits: int, axis: int | None) -> list[Array] | None:
    (x, axis_input), axis = inputs, axis or 0
    if axis_input is not None or not -x.ndim <= axis < x.ndim or num_splits <= _ALWAYS_PLANNED:
        return None
    axis %= x.ndim
    length, spare = divmod(x.shape[axis], num_splits)
    if spare or not length:
        return None
    cut = x.reshape(*x.shape[:axis], num_splits, length, *x.shape[axis + 1 :])
    return _copied(np.moveaxis(cut, axis, 0))
