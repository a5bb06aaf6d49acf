"""Reading and writing by index."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from declops.onnx.reading import supports
from declops.onnx.table import (
    cast,
    known,
    number,
    on_axis,
    operator,
    ops,
    sized,
)

_MODES = {"none": "set", "add": "add", "mul": "multiply", "max": "max", "min": "min"}


@operator("Gather")
def gather(x: Any, indices: Any, *, axis: int = 0) -> Any:
    if type(indices) is np.ndarray and not indices.ndim:
        return x[(*[slice(None)] * normalize_axis_index(axis, x.ndim), indices.item(), ...)]
    return ops.gather(x, indices, axis=axis, allow_negative=True)


def _from_start(indices: Any, lengths: Any) -> Any:
    indices = cast(indices, np.int64)
    return ops.where(ops.less(indices, 0), ops.add(indices, lengths), indices)


def _corner(x: Any, indices: Any, axis: int) -> tuple[slice, ...]:
    """The part of x that the indices cover on the other axes."""
    return tuple(slice(None if k == axis % x.ndim else n) for k, n in enumerate(indices.shape))


@operator("GatherElements")
def gather_elements(x: Any, indices: Any, *, axis: int = 0) -> Any:
    return ops.take_along_axis(
        x[_corner(x, indices, axis)], _from_start(indices, x.shape[axis]), axis=axis
    )


@operator("GatherND")
def gather_nd(x: Any, indices: Any, *, batch_dims: int = 0) -> Any:
    if batch_dims:
        places = np.indices(indices.shape[:-1], np.int64)[:batch_dims]
        indices = ops.concat(np.moveaxis(places, 0, -1), indices, axis=-1)
    return ops.gather_nd(x, indices, allow_negative=True)


@operator("ScatterElements", "Scatter")
def scatter_elements(
    x: Any, indices: Any, updates: Any, *, axis: int = 0, reduction: str = "none"
) -> Any:
    supports(reduction in _MODES, f"the reduction {reduction!r}")
    corner, positions = _corner(x, indices, axis), _from_start(indices, x.shape[axis])
    part = ops.put_along_axis(x[corner], positions, updates, axis=axis, mode=_MODES[reduction])
    if part.shape == x.shape:
        return part
    whole = np.array(x, like=part)
    whole[corner] = part
    return whole


@operator("ScatterND")
def scatter_nd(x: Any, indices: Any, updates: Any, *, reduction: str = "none") -> Any:
    if reduction in ("none", "add"):
        scatter = ops.scatter_nd_add if reduction == "add" else ops.scatter_nd_update
        return cast(scatter(x, indices, updates, allow_negative=True), x.dtype)
    supports(reduction in _MODES, f"the reduction {reduction!r}")
    leading, rest = x.shape[: indices.shape[-1]], x.shape[indices.shape[-1] :]
    rows = gather_nd(np.arange(math.prod(leading)).reshape(leading), indices)
    scatter = getattr(ops, f"scatter_{reduction}")
    y = scatter(x.reshape(math.prod(leading), *rest), rows, updates)
    return cast(y, x.dtype).reshape(x.shape)


@operator("TensorScatter")
def tensor_scatter(
    cache: Any, update: Any, starts: Any = None, *, axis: int = -2, mode: str = "linear"
) -> Any:
    places = on_axis(np.arange(update.shape[axis]), axis, cache.ndim)
    places = places if starts is None else ops.add(places, on_axis(starts, 0, cache.ndim))
    places = ops.floormod(places, cache.shape[axis]) if mode == "circular" else places
    return ops.put_along_axis(cache, np.broadcast_to(places, update.shape), update, axis=axis)


@operator("Compress")
def compress(x: Any, condition: Any, *, axis: int | None = None) -> Any:
    return ops.gather(
        x.reshape(-1) if axis is None else x, np.flatnonzero(known(condition)), axis=axis or 0
    )


@operator("NonZero")
def non_zero(x: Any) -> Any:
    return np.argwhere(known(x)).T


@operator("OneHot")
def one_hot(indices: Any, depth: Any, values: Any, *, axis: int = -1) -> Any:
    *_, count = sized([*indices.shape, int(number(depth))])
    is_hot = ops.equals(_from_start(indices, count)[..., None], np.arange(count))
    return np.moveaxis(ops.where(is_hot, values[1, ...], values[0, ...]), -1, axis)
