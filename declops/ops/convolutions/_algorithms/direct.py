"""Convolution as one matrix product, whose left factor is a strided view of the windows."""

import itertools
from collections.abc import Iterator, Sequence
from math import gcd, prod
from typing import NamedTuple

from declops.ops.convolutions._algorithms.contraction import (
    Pixels,
    contract,
    contract_in_chunks,
    pack_panels,
)
from declops.ops.convolutions._algorithms.geometry import Geometry, by_group, transposed_weights
from declops.ops.convolutions._algorithms.padding import (
    nan_flag_for,
    narrowed,
    pad,
    regions,
    span_of,
)
from declops.ops.convolutions._windows import Axis, is_channels_last
from declops.ops.reductions.reductions import reduce_sum
from declops.planning import Tensor
from declops.planning.epilogue import NO_EPILOGUE, Epilogue
from declops.planning.kernels import lanes_of

_MAX_PHASES = 512
# From here up, the channels of a pixel fill a cache line, and channels-last data reads faster.
_MANY_CHANNELS = 16
_PIXEL_AXES = 4
_FEW_PIXELS = 256


def _product_cost(rows: int, terms: int, columns: int, x: Tensor) -> float:
    vectors = -(-columns // lanes_of(x.dtype))
    return rows * (terms + 8) * max(vectors, 1.4)


def forward_cost(geometry: Geometry, src: Tensor, weights: Tensor) -> float | None:
    _, groups, ins, outs, _ = geometry
    return groups * _product_cost(geometry.pixels, ins * geometry.taps, outs, src)


def data_cost(geometry: Geometry, diff_dst: Tensor, weights: Tensor) -> float | None:
    _, groups, ins, outs, axes = geometry
    phases = prod(min(axis.taps, axis.stride) for axis in axes)
    if phases > _MAX_PHASES:
        return None
    rows = geometry.batch * prod(-(-axis.length // axis.stride) for axis in axes)
    return groups * _product_cost(rows, outs * geometry.taps + 8 * phases, ins, diff_dst)


def weights_cost(geometry: Geometry, src: Tensor, diff_dst: Tensor) -> float | None:
    _, groups, ins, outs, _ = geometry
    return groups * _product_cost(max(ins * geometry.taps, 6), geometry.pixels, outs, src)


def _windows(padded: Tensor, groups: int, axes: Sequence[Axis]) -> Tensor:
    """The view (group, n, *windows, channel, *taps), whose first tap is the first element."""
    x = by_group(padded, 1, groups)
    (batch, _, channels), (n_step, group_step, channel_step, *steps) = x.shape[:3], x.strides
    pairs = list(zip(axes, steps, strict=True))
    shape = groups, batch, *(a.windows for a in axes), channels, *(a.taps for a in axes)
    window_steps = [axis.stride * step for axis, step in pairs]
    tap_steps = [axis.dilation * step for axis, step in pairs]
    return x.restrided(shape, [group_step, n_step, *window_steps, channel_step, *tap_steps])


def _pixels_by_channels(x: Tensor, groups: int) -> Tensor:
    """The view (group, n, *spatial, channel)."""
    return by_group(x, 1, groups).transpose([1, 0, 3, 4, 5, 2])


def _wants_channels_last(x: Tensor) -> bool:
    return is_channels_last(x) or x.shape[1] >= _MANY_CHANNELS


def _has_pixels_in_lanes(geometry: Geometry, src: Tensor, dst: Tensor) -> bool:
    """Whether to write a planar result directly, at the cost of packing windows for weights."""
    across = geometry.axes[-1]
    is_pointwise = all(a.taps == a.stride == 1 and not a.is_padded for a in geometry.axes)
    has_rows = across.stride == 1 and across.windows >= lanes_of(src.dtype)
    packs_quickly = is_pointwise or (has_rows and geometry.in_channels < _MANY_CHANNELS)
    is_planar = geometry.groups == 1 and src.is_contiguous and dst.is_contiguous
    # Each image goes through all the weights, which a small one does not repay.
    least = max(min(geometry.in_channels, geometry.out_channels, 128), 32)
    return is_planar and packs_quickly and prod(dst.shape[2:]) >= least


def _forward_by_planes(
    geometry: Geometry, src: Tensor, weights: Tensor, dst: Tensor, epilogue: Epilogue
) -> Tensor | None:
    axes, nan_flag = geometry.axes, nan_flag_for(geometry.axes)
    padded = pad(src, list(map(span_of, axes)), geometry.taps, channels_last=False)
    windows = _windows(padded, 1, axes)[0]
    filters = weights.contiguous().broadcast_to([geometry.batch, *weights.shape[1:]])
    taps_first = windows.transpose([0, 4, 5, 6, 7, 1, 2, 3])
    contract(filters, taps_first, dst, 1, epilogue, nan_flag, pixels=Pixels.COLUMNS)
    return nan_flag


def forward(
    geometry: Geometry, src: Tensor, weights: Tensor, dst: Tensor, epilogue: Epilogue
) -> list[Tensor | None]:
    if _has_pixels_in_lanes(geometry, src, dst):
        return [_forward_by_planes(geometry, src, weights, dst, epilogue)]
    groups, filters, nan_flags = geometry.groups, weights.moveaxis(1, -1), []
    panels = pack_panels(filters, geometry.pixels)
    for box in regions(geometry, src, dst):
        axes = list(map(narrowed, geometry.axes, box))
        padded = pad(src, list(map(span_of, axes)), geometry.taps, _wants_channels_last(src))
        windows = _windows(padded, groups, axes)
        result = _pixels_by_channels(dst[..., *box], groups)
        own = epilogue._replace(
            residual=None if epilogue.residual is None else epilogue.residual[..., *box]
        )
        nan_flags.append(nan_flag_for(axes))
        contract(windows, filters, result, _PIXEL_AXES, own, nan_flags[-1], panels=panels)
    return nan_flags


class _Phase(NamedTuple):
    """Positions a stride apart, which the same taps reach: a convolution of stride 1 by itself."""

    positions: slice
    taps: slice
    axis: Axis  # whose positions are the windows of the original


def _phases(axis: Axis) -> Iterator[_Phase]:
    common = gcd(axis.stride, axis.dilation)
    period, dilation = axis.stride // common, axis.dilation // common
    for tap in range(min(period, axis.taps)):
        taps = len(range(tap, axis.taps, period))
        origin, reach = tap * axis.dilation - axis.before, (taps - 1) * dilation
        first = max(-(origin // axis.stride), 0)
        end = min(axis.length, origin + (axis.windows + reach) * axis.stride)
        start = origin + first * axis.stride
        if count := len(range(start, end, axis.stride)):
            own = Axis(axis.windows, count, taps, 1, dilation, reach - first)
            yield _Phase(slice(start, end, axis.stride), slice(tap, None, period), own)


def data(
    geometry: Geometry, diff_dst: Tensor, weights: Tensor, diff_src: Tensor
) -> list[Tensor | None]:
    if geometry.has_unit_strides:
        flipped = transposed_weights(weights)
        return forward(geometry.transposed(), diff_dst, flipped, diff_src, NO_EPILOGUE)
    groups, phases = geometry.groups, [list(_phases(axis)) for axis in geometry.axes]
    reached = tuple(sum(phase.axis.windows for phase in each) for each in phases)
    if reached != diff_src.shape[2:]:
        diff_src.assign(0)
    if not all(reached):
        return []
    spans = [[span_of(phase.axis) for phase in each] for each in phases]
    hull = [range(min(s.start for s in each), max(s.stop for s in each)) for each in spans]
    padded = pad(diff_dst, hull, geometry.taps, _wants_channels_last(diff_dst))
    nan_flags = []
    for combination in itertools.product(*phases):
        positions, taps, axes = zip(*combination, strict=True)
        starts = [slice(-a.before - span.start, None) for a, span in zip(axes, hull, strict=True)]
        windows = _windows(padded[..., *starts], groups, axes)
        reversed_taps = weights[..., *taps][..., ::-1, ::-1, ::-1].moveaxis(2, -1)
        result = _pixels_by_channels(diff_src[..., *positions], groups)
        nan_flags.append(nan_flag_for(axes))
        panels = pack_panels(reversed_taps, prod(result.shape[1:-1]))
        contract(
            windows, reversed_taps, result, _PIXEL_AXES, NO_EPILOGUE, nan_flags[-1], panels=panels
        )
    return nan_flags


def weights(
    geometry: Geometry, src: Tensor, diff_dst: Tensor, diff_weights: Tensor
) -> tuple[Tensor, Tensor | None]:
    groups, axes = geometry.groups, geometry.axes
    padded = pad(src, list(map(span_of, axes)), geometry.taps, is_channels_last(src))
    nan_flag = nan_flag_for(axes)
    if geometry.pixels < min(geometry.out_channels, _FEW_PIXELS):
        # Transposing such short sums would take a good part of the time, so they are made in place.
        grads = by_group(diff_dst, 1, groups).moveaxis(0, 2).contiguous()
        windows = _windows(padded, groups, axes)
        contract(grads, windows, diff_weights, 1, NO_EPILOGUE, nan_flag, pixels=Pixels.COLUMNS)
        return reduce_sum(grads, axis=(2, 3, 4, 5)).ravel(), nan_flag
    # The rows of a tile should be neighbours in memory.
    rows = [2, 3, 4, 1] if is_channels_last(src) else [1, 2, 3, 4]
    windows = _windows(padded, groups, axes).transpose([0, *(4 + k for k in rows), 1, 2, 3, 4])
    wanted = diff_weights.moveaxis(1, -1)
    sums = contract_in_chunks(
        windows,
        _pixels_by_channels(diff_dst, groups),
        len(rows),
        lambda part: part.reshape(wanted.shape).transpose([0, *rows, 5]),
        nan_flag,
    )
    wanted.assign(sums[: wanted.size].reshape(wanted.shape))
    return sums[wanted.size :], nan_flag
