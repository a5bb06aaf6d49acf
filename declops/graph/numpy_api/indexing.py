"""Reading and writing by arrays of integers and by masks."""

import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from declops.base.dtypes import is_float
from declops.graph.keys import entries_of, has_arrays
from declops.graph.numpy_api.creation import shape_from
from declops.graph.numpy_api.table import (
    Gives,
    asarray,
    cast,
    contents,
    implements,
    key_along,
    operand,
    ops,
    promoted,
    selected,
    supports,
    traced,
    type_of,
)
from declops.graph.refusals import ContentsNeeded
from declops.graph.traced import Kind, kind_of
from declops.ops.movement._positions import flat_positions

writes = functools.partial(implements, gives=Gives.NOTHING)


class ArrayKey(NamedTuple):
    """An index with arrays in it, taken apart."""

    view: Any  # by its other entries, with the axes that the arrays index moved to the front
    arrays: list[Any]
    place: int  # of the arrays' own axes in the result

    @property
    def mask(self) -> Any:
        """If that is the only array."""
        first, *others = self.arrays
        return first if first.dtype == bool and not others else None

    def indices(self) -> Any:
        """An array of integers for each of those axes, all in one shape."""
        lists = [np.nonzero(contents(x)) if x.dtype == bool else [x] for x in self.arrays]
        return np.broadcast_arrays(*[cast(x, np.int64) for each in lists for x in each])


def _as_index(entry: Any) -> Any:
    if entry is None or entry is ...:
        return entry
    if type(entry) is slice:
        ends = entry.start, entry.stop, entry.step
        return slice(*[None if end is None else operator.index(end) for end in ends])
    index = asarray(entry)
    if is_float(index.dtype) and (index.size or type(entry) is not list):
        raise IndexError(f"an index must be of integers or of bools, not of {index.dtype}")
    return index


def _axes_taken(entry: Any) -> int:
    if entry is None or entry is ...:
        return 0
    return int(entry.ndim) if type(entry) is not slice and entry.dtype == bool else 1


def read_array_key(x: Any, key: Any) -> ArrayKey:
    entries = list(map(_as_index, entries_of(key)))
    basic, arrays, axes, places = list[Any](), list[Any](), list[int](), dict[int, int]()
    axis = 0  # of the view
    for k, entry in enumerate(entries):
        if entry is None or entry is ... or type(entry) is slice:
            basic.append(entry)
            axis += x.ndim - sum(map(_axes_taken, entries)) if entry is ... else 1
            continue
        places[k] = axis
        if entry.dtype != bool and not entry.ndim:
            basic.append(entry[()])
            continue
        count = _axes_taken(entry)
        basic += [slice(None)] * count or [None]
        arrays.append(entry if count else entry[None])
        axes += range(axis, axis := axis + max(count, 1))
    view = x if all(type(each) is slice and each == slice(None) for each in basic) else x[*basic]
    view = view if axes == list(range(len(axes))) else np.moveaxis(view, axes, range(len(axes)))
    start = 0
    for array in arrays:
        if array.dtype == bool and array.shape != view.shape[start : start + array.ndim]:
            raise IndexError(f"a mask of shape {array.shape} does not fit the shape {x.shape}")
        start += _axes_taken(array)
    are_adjacent = max(places) - min(places) < len(places)
    return ArrayKey(view, arrays, min(places.values()) if are_adjacent else 0)


def merged(key: ArrayKey) -> Any:
    """The view, with the axes of its mask as one, in the place where NumPy puts it."""
    rows = key.view.reshape(key.mask.size, *key.view.shape[key.mask.ndim :])
    return np.moveaxis(rows, 0, key.place) if key.place else rows


@implements(gives=Gives.SCALAR, module="operator")
def getitem(x: Any, index: Any) -> Any:
    key = read_array_key(x, index)
    try:
        first, *others = key.indices()
    except ContentsNeeded:
        if key.mask is None:
            raise
        return selected(merged(key), key.mask.ravel(), key.place)
    if others:
        y = ops.gather_nd(key.view, np.stack([first, *others], -1), allow_negative=True)
    else:
        y = ops.gather(key.view, first, allow_negative=True)
    axes = range(first.ndim)
    return np.moveaxis(y, axes, [key.place + k for k in axes]) if key.place else y


def _fitted(value: Any, dtype: Any, ndim: int) -> Any:
    """With so many axes. As in an assignment, it may have had further ones of length 1."""
    y = asarray(cast(operand(value), dtype))
    surplus = max(y.ndim - ndim, 0)
    return y.reshape((1,) * (ndim - y.ndim) + y.shape[surplus:])


def scatter(op: Any, x: Any, index: Any, value: Any) -> None:
    if not has_arrays(index):  # give it one, for a new axis
        x, index = x[None], ([0], *entries_of(index))
    key = read_array_key(x, index)
    indices = key.indices()
    shape, depth = indices[0].shape, len(indices)
    rest = key.view.shape[depth:]
    updates = _fitted(value, x.dtype, len(shape) + len(rest))
    updates = np.moveaxis(updates, range(key.place, key.place + len(shape)), range(len(shape)))
    rows = key.view.reshape(math.prod(key.view.shape[:depth]), *rest)
    if depth > 1:
        indices = [flat_positions(np.stack(indices, -1), shape=key.view.shape, allow_negative=True)]
    updates = np.broadcast_to(updates, shape + rest).reshape(math.prod(shape), *rest)
    y = op(rows, indices[0].ravel(), updates, allow_negative=True)
    key.view[...] = y.reshape(key.view.shape)


def write_where(key: ArrayKey, value: Any) -> None:
    """`value` broadcasts to the shape of `merged(key)`."""
    mask, view = key.mask, key.view
    y = np.moveaxis(_fitted(value, view.dtype, view.ndim - mask.ndim + 1), key.place, 0)
    y = y.reshape((mask.shape if len(y) > 1 else (1,) * mask.ndim) + y.shape[1:])
    view[...] = np.where(mask.reshape(mask.shape + (1,) * (view.ndim - mask.ndim)), y, view)


@writes(module="operator")
def setitem(x: Any, index: Any, value: Any) -> None:
    key, value = read_array_key(x, index), operand(value)
    if key.mask is not None and key.mask.size:
        axis = key.place - (key.view.ndim - key.mask.ndim + 1)
        if np.ndim(value) < -axis or np.shape(value)[axis] == 1:
            return write_where(key, value)
    return scatter(ops.scatter_upd, x, index, value)


def _in_range(indices: Any, length: int, mode: str) -> Any:
    supports(mode in ("raise", "wrap", "clip"), f"mode={mode!r}")
    positions = asarray(indices, np.int64)
    if mode == "clip":
        return np.clip(positions, 0, length - 1)
    return positions % length if mode == "wrap" else positions


@implements(gives=Gives.SCALAR)
def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    x = asarray(a).ravel() if axis is None else asarray(a)
    axis = normalize_axis_index(axis or 0, x.ndim)
    return ops.gather(
        x, _in_range(_as_index(indices), x.shape[axis], mode), axis=axis, allow_negative=True
    )


@implements()
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    return ops.take_along_axis(np.ravel(arr) if axis is None else arr, indices, axis=axis or 0)


@writes()
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    x, updates = arr.ravel() if axis is None else arr, cast(operand(values), arr.dtype)
    arr[...] = ops.put_along_axis(x, indices, updates, axis=axis or 0).reshape(arr.shape)


@writes()
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    flat, positions = a.flatten(), _in_range(ind, a.size, mode).ravel()
    flat[positions] = np.resize(asarray(v), positions.size)
    a[...] = flat.reshape(a.shape)


@writes()
def putmask(a: Any, mask: Any, values: Any) -> None:
    copyto(a, np.resize(asarray(values), a.shape), "unsafe", np.reshape(mask, a.shape))


@writes()
def place(arr: Any, mask: Any, vals: Any) -> None:
    chosen = asarray(mask, bool).reshape(arr.shape)
    turns = np.cumsum(chosen).reshape(arr.shape) - 1
    copyto(arr, np.take(traced(vals), turns, mode="wrap"), "unsafe", chosen)


@writes()
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    src = operand(src)
    sample = type_of(src) if kind_of(src) is Kind.NUMBER else np.empty(0, src.dtype)
    np.copyto(np.empty(0, dst.dtype), sample, casting)  # which raises if NumPy would
    value = _fitted(src, dst.dtype, dst.ndim)
    dst[...] = value if where is True else np.where(where, value, dst)


@writes()
def fill_diagonal(a: Any, val: Any) -> None:
    count = min(a.shape)
    a[(np.arange(count),) * a.ndim] = np.resize(asarray(val), count)


@implements(gives=Gives.SCALAR)
def choose(a: Any, choices: Any, *, mode: str = "raise") -> Any:
    index, *arrays = np.broadcast_arrays(_in_range(a, len(choices), mode), *promoted(*choices))
    index = np.where(index < 0, len(arrays), index)  # which is refused, as it is by NumPy
    return np.take_along_axis(np.stack(arrays), index[None], 0)[0]


@implements()
def compress(condition: Any, a: Any, axis: int | None = None) -> Any:
    x, mask = traced(a).ravel() if axis is None else traced(a), asarray(condition, bool)
    axis = normalize_axis_index(axis or 0, x.ndim)
    return x[key_along(axis, slice(len(mask)))][key_along(axis, mask)]


@implements()
def extract(condition: Any, arr: Any) -> Any:
    return compress(np.ravel(condition), arr)


@implements()
def nonzero(a: Any) -> Any:
    mask = asarray(a, bool)
    lines = np.ix_(*map(np.arange, mask.shape))
    return tuple(traced(line).broadcast_to(mask.shape)[mask] for line in lines)


@implements()
def flatnonzero(a: Any) -> Any:
    return traced(np.arange(a.size))[asarray(a, bool).ravel()]


@implements()
def argwhere(a: Any) -> Any:
    return np.argwhere(contents(a))


@implements(gives=Gives.SCALAR)
def unravel_index(indices: Any, shape: Any) -> Any:
    shape = shape_from(shape)
    positions: Any = flat_positions(asarray(indices)[..., None], shape=(math.prod(shape),))
    return tuple(positions // math.prod(shape[k + 1 :]) % n for k, n in enumerate(shape))


@implements(gives=Gives.SCALAR)
def ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    return flat_positions(np.stack(np.broadcast_arrays(*multi_index), -1), shape=shape_from(dims))


@implements()
def ix__(*args: Any) -> Any:
    lines = [np.flatnonzero(contents(x)) if x.dtype == bool else x for x in map(asarray, args)]
    return np.meshgrid(*lines, indexing="ij", sparse=True)
