"""The same elements in another shape or order."""

import functools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from declops.graph.numpy_api.creation import shape_from
from declops.graph.numpy_api.table import (
    Gives,
    asarray,
    axes_of,
    implements,
    ops,
    supports,
    traced,
)
from declops.graph.traced import Traced

view = functools.partial(implements, gives=Gives.VIEW)


@view()
def reshape(a: Any, shape: Any, order: str = "C") -> Any:
    supports(order in ("C", "F"), f"order={order!r}")
    shape = shape_from(shape)
    return a.reshaped(shape) if order == "C" else a.T.reshaped(shape[::-1]).T


@view()
def ravel(a: Any, order: str = "C") -> Any:
    supports(order in ("C", "F") or a.is_in_c_order, f"order={order!r} for an unknown layout")
    return (a.T if order == "F" else a).ravel()


@view()
def transpose(a: Any, axes: Any = None) -> Any:
    return a.permuted(range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim))


@view("linalg.matrix_transpose")
def matrix_transpose(x: Any) -> Any:
    return np.swapaxes(x, -1, -2)


@view()
def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    first, second = normalize_axis_tuple((axis1, axis2), a.ndim, allow_duplicate=True)
    return a.permuted([{first: second, second: first}.get(k, k) for k in range(a.ndim)])


@view()
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    moved = dict(zip(axes_of(destination, a.ndim), axes_of(source, a.ndim), strict=True))
    others = (k for k in range(a.ndim) if k not in moved.values())
    return a.permuted([moved[k] if k in moved else next(others) for k in range(a.ndim)])


@view()
def rollaxis(a: Any, axis: int, start: int = 0) -> Any:
    axis, start = normalize_axis_index(axis, a.ndim), start + a.ndim * (start < 0)
    return np.moveaxis(a, axis, start - (axis < start))


@view()
def squeeze(a: Any, axis: Any = None) -> Any:
    axes = [k for k in axes_of(axis, a.ndim) if axis is not None or a.shape[k] == 1]
    if any(a.shape[k] != 1 for k in axes):
        raise ValueError(f"cannot squeeze axis {axis} out of the shape {a.shape}")
    return a[(*[0 if k in axes else slice(None) for k in range(a.ndim)], ...)]


@view()
def expand_dims(a: Any, axis: Any) -> Any:
    ndim = a.ndim + np.size(axis)
    axes = axes_of(axis, ndim)
    return asarray(a)[(*[None if k in axes else slice(None) for k in range(ndim)], ...)]


def _at_least(ndim: int, arrays: Any) -> Any:
    def raised(x: Any) -> Any:
        if ndim == 3 and x.ndim in (1, 2):
            x = x[..., None]
        return x[(None,) * (ndim - x.ndim)] if x.ndim < ndim else x

    results = tuple(raised(asarray(x)) for x in arrays)
    return results[0] if len(results) == 1 else results


@view()
def atleast_1d(*arys: Any) -> Any:
    return _at_least(1, arys)


@view()
def atleast_2d(*arys: Any) -> Any:
    return _at_least(2, arys)


@view()
def atleast_3d(*arys: Any) -> Any:
    return _at_least(3, arys)


@implements(gives=Gives.ALIAS)
def broadcast_to(array: Any, shape: Any) -> Any:
    return array.broadcast_to(shape_from(shape))


@view()
def broadcast_arrays(*args: Any) -> Any:
    arrays = list(map(asarray, args))
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    return tuple(x if x.shape == shape else np.broadcast_to(x, shape) for x in arrays)


@view()
def flip(m: Any, axis: Any = None) -> Any:
    axes = axes_of(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if k in axes else None) for k in range(m.ndim))]


@view()
def fliplr(m: Any) -> Any:
    return flip(m, 1)


@view()
def flipud(m: Any) -> Any:
    return flip(m, 0)


@view()
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    m = m[...]
    for _ in range(k % 4):
        m = np.swapaxes(np.flip(m, axes[1]), *axes)
    return m


@implements()
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return np.roll(np.ravel(a), shift, 0).reshape(a.shape)
    if type(shift := asarray(shift)) is Traced and not np.ndim(axis) + shift.ndim:
        return np.take(a, (np.arange(a.shape[axis]) - shift) % max(a.shape[axis], 1), axis)
    shifts, axes = np.broadcast_arrays(np.atleast_1d(np.asarray(shift)), axis)
    return ops.roll(a, shift=tuple(shifts.tolist()), axis=tuple(axes.tolist()))


@implements(module="numpy.fft")
def fftshift(x: Any, axes: Any = None) -> Any:
    axes = axes_of(axes, x.ndim)
    return np.roll(x, [x.shape[k] // 2 for k in axes], axes)


@implements(module="numpy.fft")
def ifftshift(x: Any, axes: Any = None) -> Any:
    axes = axes_of(axes, x.ndim)
    return np.roll(x, [-(x.shape[k] // 2) for k in axes], axes)


@implements(gives=Gives.ALIAS)
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    x = np.moveaxis(a, (axis1, axis2), (-2, -1))
    return ops.matrix_diag_part(x[..., max(-offset, 0) :, max(offset, 0) :] if offset else x)


@implements(gives=Gives.ALIAS, module="numpy.lib.stride_tricks")
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, None, True)
    for k, size in zip(axes, shape_from(window_shape), strict=True):
        if size > x.shape[k]:
            raise ValueError(f"a window of {size} does not fit an axis of {x.shape[k]}")
        positions = traced(np.arange(x.shape[k] - size + 1))[:, None] + np.arange(size)
        x = np.moveaxis(np.take(x, positions, k), k + 1, -1)
    return x


@implements()
def resize(a: Any, new_shape: Any) -> Any:
    return np.take(a, np.resize(np.arange(a.size), new_shape))
