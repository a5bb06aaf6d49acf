"""Differences, integrals, interpolation, polynomials and convolutions of sampled functions."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.stride_tricks import sliding_window_view

from declops.base.dtypes import is_float
from declops.graph.numpy_api.table import (
    Gives,
    asarray,
    axes_of,
    contents,
    floating,
    implements,
    key_along,
    ops,
    promoted,
    supports,
    traced,
)


@implements()
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ValueError(f"the order must not be negative, but is {n}")
    y = asarray(a)
    axis = normalize_axis_index(axis, y.ndim)
    edge = (*y.shape[:axis], 1, *y.shape[axis + 1 :])
    parts = [asarray(x) for x in (prepend, y, append) if x is not None]
    if n and len(parts) > 1:
        y = np.concatenate([x if x.ndim else np.broadcast_to(x, edge) for x in parts], axis)
    for _ in range(n):
        later, earlier = y[key_along(axis, slice(1, None))], y[key_along(axis, slice(-1))]
        y = later != earlier if y.dtype == bool else later - earlier
    return y


@implements()
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    y = np.diff(np.ravel(ary))
    return np.concatenate(
        [asarray(x, y.dtype) for x in (to_begin, y, to_end) if x is not None], None
    )


def _slope(f: Any, spacing: Any, edge_order: int) -> Any:
    """Along the last axis: that of the parabola through each point and its neighbours."""
    if f.shape[-1] <= edge_order:
        raise ValueError(
            f"a gradient of edge_order {edge_order} needs more than {f.shape[-1]} elements"
        )
    steps = np.diff(floating(spacing)) if np.ndim(spacing) else spacing
    chords = np.diff(f) / steps
    before, after = (steps[:-1], steps[1:]) if np.ndim(spacing) else (1, 1)
    if np.ndim(spacing):
        inner = (chords[..., :-1] * after + chords[..., 1:] * before) / (before + after)
    else:
        inner = (f[..., 2:] - f[..., :-2]) / (2 * steps)
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:  # a parabola's chord has the mean of the slopes at its ends
        first, last = 2 * first - inner[..., :1], 2 * last - inner[..., -1:]
    return np.concatenate([first, inner, last], -1, dtype=f.dtype)


@implements()
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    if edge_order > 2:
        raise ValueError(f"edge_order is {edge_order}, but must be at most 2")
    x = floating(f)
    axes = axes_of(axis, x.ndim)
    spacings = (varargs or (1.0,)) * (len(axes) if len(varargs) < 2 else 1)
    slopes = tuple(
        np.moveaxis(_slope(np.moveaxis(x, k, -1), spacing, edge_order), -1, k)
        for k, spacing in zip(axes, spacings, strict=True)
    )
    return slopes if slopes[1:] else slopes[0]


@implements(gives=Gives.SCALAR)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = asarray(y)
    place = normalize_axis_index(axis, y.ndim)
    if x is not None:
        x = asarray(x)
        dx = np.diff(x, axis=axis) if x.ndim > 1 else np.diff(x)[:, *[None] * (y.ndim - 1 - place)]
    later, earlier = y[key_along(place, slice(1, None))], y[key_along(place, slice(-1))]
    return np.sum(dx * (later + earlier) / 2.0, axis)


@implements(gives=Gives.SCALAR)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    x, xp, fp = (traced(asarray(each, float)) for each in (x, xp, fp))
    if period is not None:
        period = abs(period)
        x, order = x % period, np.argsort(xp % period)
        xp, fp, left, right = (xp % period)[order], np.pad(fp[order], 1, "wrap"), None, None
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
    slopes = np.append(np.diff(fp) / np.diff(xp), [0.0])
    k = np.maximum(np.searchsorted(xp, x, "right") - 1, 0)
    offset, slope = x - np.take(xp, k), np.take(slopes, k)
    is_on_a_point = ((offset == 0) & ~np.isfinite(slope)) | (x >= xp[-1])
    y = np.take(fp, k) + np.where(is_on_a_point, 0, slope * offset)
    y = np.where(x < xp[0], fp[0] if left is None else left, y)
    return y if right is None else np.where(x > xp[-1], right, y)


@implements()
def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> Any:
    supports(is_float(np.result_type(p, period)), "unwrapping integers")
    steps, half = np.diff(p, axis=axis, prepend=np.take(p, [0], axis)), period / 2
    wrapped = (steps + half) % period - half
    wrapped = np.where((wrapped == -half) & (steps > 0), half, wrapped)
    jumps = np.where(abs(steps) < (half if discont is None else discont), 0, wrapped - steps)
    return p + np.cumsum(jumps, axis)


@implements(gives=Gives.SCALAR)
def polyval(p: Any, x: Any) -> Any:
    y = np.zeros_like(x := asarray(x))
    for coefficient in asarray(p):
        y = y * x + coefficient
    return y


@implements()
def polyder(p: Any, m: int = 1) -> Any:
    y = asarray(p)
    for _ in range(m):
        y = y[:-1] * np.arange(len(y) - 1, 0, -1)
    return y


@implements()
def polyint(p: Any) -> Any:
    return np.append(p / np.arange(len(p), 0, -1), [0.0])


def _of_one_degree(*polynomials: Any) -> list[Any]:
    arrays = [asarray(p).ravel() for p in polynomials]
    return [np.pad(p, (max(map(len, arrays)) - len(p), 0)) for p in arrays]


@implements()
def polyadd(a1: Any, a2: Any) -> Any:
    return np.add(*_of_one_degree(a1, a2))


@implements()
def polysub(a1: Any, a2: Any) -> Any:
    return np.subtract(*_of_one_degree(a1, a2))


@implements()
def polymul(a1: Any, a2: Any) -> Any:
    """NumPy drops leading zeros, so the values decide the length."""
    first, second = (
        p[np.argmax(contents(p) != 0) if contents(p).any() else -1 :]
        for p in map(asarray, (a1, a2))
    )
    return np.convolve(first, second)


@implements()
def polyfit(x: Any, y: Any, deg: int, *, w: Any = None) -> Any:
    a, b = np.vander(floating(x), deg + 1), floating(y)
    if w is not None:
        a, b = (a.T * asarray(w)).T, (b.T * asarray(w)).T
    scale = np.sqrt(np.sum(a * a, 0))
    return (np.linalg.lstsq(a / scale, b)[0].T / scale).T


@implements()
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    supports(mode in ("full", "same", "valid"), f"mode={mode!r}")
    x, taps = sorted(promoted(*np.atleast_1d(asarray(a), asarray(v))), key=len, reverse=True)
    reach, taps = len(taps) - 1, taps[::-1]
    widths = {"full": reach, "same": (reach - reach // 2, reach // 2), "valid": 0}[mode]
    x = np.pad(x, widths)  # type: ignore[call-overload]
    if not is_float(x.dtype):
        return np.dot(sliding_window_view(x, len(taps)), taps)
    return ops.conv1d(x[None, None], taps[None, None])[0, 0]


@implements()
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    x, taps = asarray(a), asarray(v)
    return (
        convolve(x, taps[::-1], mode)
        if len(x) >= len(taps)
        else convolve(taps, x[::-1], mode)[::-1]
    )
