"""Joining, splitting, repeating and padding."""

import itertools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from declops.graph.numpy_api.creation import shape_from
from declops.graph.numpy_api.shapes import view
from declops.graph.numpy_api.table import (
    asarray,
    cast,
    contents,
    implements,
    key_along,
    operand,
    ops,
    supports,
    traced,
)


@implements()
def concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None) -> Any:
    parts = [asarray(x, dtype) for x in arrays]
    return ops.concat(*(map(np.ravel, parts) if axis is None else parts), axis=axis or 0)


@implements()
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Any:
    return ops.stack(*[asarray(x, dtype) for x in arrays], axis=axis)


@implements()
def vstack(tup: Any, *, dtype: Any = None) -> Any:
    return concatenate([np.atleast_2d(asarray(x)) for x in tup], 0, dtype=dtype)


@implements()
def hstack(tup: Any, *, dtype: Any = None) -> Any:
    parts = [np.atleast_1d(asarray(x)) for x in tup]
    return concatenate(parts, min(parts[0].ndim - 1, 1), dtype=dtype)


@implements()
def dstack(tup: Any) -> Any:
    return concatenate([np.atleast_3d(asarray(x)) for x in tup], 2)


@implements()
def column_stack(tup: Any) -> Any:
    return concatenate([x.reshape(-1, 1) if x.ndim < 2 else x for x in map(asarray, tup)], 1)


@implements()
def block(arrays: Any) -> Any:
    def depth_of(item: Any) -> int:
        return 1 + depth_of(item[0]) if type(item) is list else 0

    def rank_of(item: Any) -> int:
        return max(map(rank_of, item)) if type(item) is list else np.ndim(item)

    def joined(item: Any) -> Any:
        if type(item) is list:
            return concatenate(map(joined, item), -depth_of(item))
        return asarray(item)[(*[None] * (ndim - np.ndim(item)), ...)]

    ndim = max(depth_of(arrays), rank_of(arrays))
    return joined(arrays)


@implements()
def append(arr: Any, values: Any, axis: int | None = None) -> Any:
    return concatenate([arr, values], axis)


def _with_axis(array: Any, axis: int | None) -> tuple[Any, int]:
    x = asarray(array)
    return (x.ravel(), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))


@implements()
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    """NumPy inserts the values' numbers among the elements', which shows where each one goes."""
    x, axis = _with_axis(arr, axis)
    obj = obj if type(obj) is slice else contents(obj)
    new = asarray(cast(operand(values), x.dtype))
    numbers = np.arange(x.size + new.size)
    old, added = numbers[: x.size].reshape(x.shape), numbers[x.size :].reshape(new.shape)
    return traced(concatenate([x, new], None))[np.insert(old, obj, added, axis)]


@implements()
def delete(arr: Any, obj: Any, axis: int | None = None) -> Any:
    x, axis = _with_axis(arr, axis)
    kept = np.delete(
        np.arange(x.shape[axis]), obj if isinstance(obj, slice | list) else contents(obj)
    )
    return np.take(x, kept, axis)


def _parts(split: Any, x: Any, indices_or_sections: Any, axis: int) -> list[Any]:
    axis, cuts = normalize_axis_index(axis, x.ndim), contents(indices_or_sections)
    if not cuts.ndim:
        cuts = np.cumsum([len(part) for part in split(np.arange(x.shape[axis]), cuts)])[:-1]
    pairs = itertools.pairwise([0, *cuts.tolist(), None])
    return [x[key_along(axis, slice(*pair))] for pair in pairs]


@view()
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    return _parts(np.array_split, ary, indices_or_sections, axis)


@view()
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    return _parts(np.split, ary, indices_or_sections, axis)


@view()
def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    return split(ary, indices_or_sections, 0)


@view()
def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    return split(ary, indices_or_sections, min(ary.ndim - 1, 1))


@view()
def dsplit(ary: Any, indices_or_sections: Any) -> Any:
    return split(ary, indices_or_sections, 2)


@view()
def unstack(x: Any, *, axis: int = 0) -> Any:
    return tuple(np.moveaxis(x, axis, 0))


@implements()
def tile(A: Any, reps: Any) -> Any:
    x, counts = asarray(A), shape_from(reps)
    x = x.reshape((1,) * (len(counts) - x.ndim) + x.shape)
    return ops.tile(x, reps=(1,) * (x.ndim - len(counts)) + counts) if x.ndim else x


@implements()
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    x, axis = _with_axis(a, axis)
    return ops.repeat(x, repeats=shape_from(contents(repeats)), axis=axis)


@implements()
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    supports(mode in ("constant", "edge", "reflect", "symmetric", "wrap"), f"mode={mode!r}")
    x = asarray(array)
    widths = np.broadcast_to(contents(pad_width), (x.ndim, 2))
    if mode == "constant" and type(constant_values) is int and not constant_values:
        return ops.pad(x, widths)
    values = np.broadcast_to(asarray(constant_values, x.dtype), (x.ndim, 2))
    for axis, (before, after) in enumerate(widths.tolist()):
        if mode == "constant":
            shapes = [(*x.shape[:axis], n, *x.shape[axis + 1 :]) for n in (before, after)]
            first, last = map(np.broadcast_to, values[axis], shapes)
        else:
            sources = np.pad(np.arange(x.shape[axis]), (before, after), mode)  # type: ignore[call-overload]
            first, last = (
                np.take(x, k, axis) for k in (sources[:before], sources[len(sources) - after :])
            )
        x = concatenate([first, x, last], axis)
    return x
