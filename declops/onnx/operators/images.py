"""Resizing, sampling at points, and boxes."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from declops.base import dtypes
from declops.onnx.operators.convolutions import axes_of
from declops.onnx.reading import supports
from declops.onnx.table import (
    cast,
    composite,
    known,
    number,
    on_axis,
    operator,
    ops,
    sized,
)
from declops.ops.images._resampling import Placement, Sampling, resample

composite("AffineGrid")

_ROUNDINGS = {
    "round_prefer_floor": "half_down",
    "round_prefer_ceil": "half_up",
    "floor": "floor",
    "ceil": "ceil",
}
_METHODS = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}


def _placement(
    mode: str, length: int, size: int, scale: float, start: float, end: float
) -> Placement:
    width = scale * length  # the size before it was rounded
    match mode:
        case "asymmetric":
            return Placement(0, 1, scale, 0, scale)
        case "tf_half_pixel_for_nn":
            return Placement(0.5, 1, scale, 0, scale)
        case "align_corners":
            return Placement(0, length - 1, max(size - 1, 1), 0, scale)
        case "tf_crop_and_resize" if size > 1:
            return Placement(0, (end - start) * (length - 1), size - 1, start * (length - 1), scale)
        case "tf_crop_and_resize":
            return Placement(0, 0, 1, (start + end) * (length - 1) / 2, scale)
        case "pytorch_half_pixel" if size == 1:
            return Placement(0, 0, 1, 0, scale)
        case "half_pixel_symmetric":
            return Placement(0.5, 1, scale, length / 2 * (1 - size / width) - 0.5, scale)
    supports(mode in ("half_pixel", "pytorch_half_pixel"), f"resizing by {mode!r}")
    return Placement(0.5, 1, scale, -0.5, scale)


def _resampled(x: Any, samplings: Mapping[int, Sampling]) -> Any:
    if x.ndim == 4 and samplings.keys() == {2, 3}:
        y = resample(x.transpose(0, 2, 3, 1), samplings=[samplings[2], samplings[3]])
        return y.transpose(0, 3, 1, 2)
    for axis, sampling in samplings.items():
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        rows = x.reshape(math.prod(before), 1, sampling.length, math.prod(after))
        rows = resample(rows, samplings=[Sampling(1, 1, sampling.method), sampling])
        x = rows.reshape(*before, sampling.size, *after)
    return x


@operator("Resize", since=11)
def resize(
    x: Any,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    mode: str = "nearest",
    axes: Any = None,
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    antialias: int = 0,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
) -> Any:
    axes = [normalize_axis_index(axis, x.ndim) for axis in axes or range(x.ndim)]
    lengths, transform = np.array(x.shape)[axes], coordinate_transformation_mode
    is_cropped = transform == "tf_crop_and_resize"
    if sizes is None or not sizes.size:
        factors = known(scales).astype(float)
        sizes = np.floor(known(scales) * lengths.astype(np.float32))
    else:
        factors = (sizes := known(sizes)) / lengths
        if keep_aspect_ratio_policy != "stretch":
            factors[:] = {"not_larger": min, "not_smaller": max}[keep_aspect_ratio_policy](factors)
            sizes = np.floor(factors * lengths + 0.5)
    new = dict(zip(axes, map(int, sizes), strict=True))
    sized(new.get(axis, n) for axis, n in enumerate(x.shape))
    bounds = known(roi).reshape(2, -1).T.tolist() if is_cropped else [(0, 1)] * len(axes)
    filtering = _ROUNDINGS[nearest_mode], cubic_coeff_a, bool(antialias), bool(exclude_outside)
    samplings = {}
    for axis, scale, (start, end) in zip(axes, factors.tolist(), bounds, strict=True):
        length, size = x.shape[axis], new[axis]
        if (size, scale, start, end) != (length, 1, 0, 1):
            placement = _placement(transform, length, size, scale, start, end)
            samplings[axis] = Sampling(length, size, _METHODS[mode], placement, *filtering)
    working = x.dtype if mode == "nearest" else dtypes.promoted(x.dtype, dtypes.FLOAT32)
    y = _resampled(cast(x, working), samplings)
    for axis, sampling in samplings.items() if is_cropped else ():
        is_inside = (sampling.positions() >= 0) & (sampling.positions() <= sampling.length - 1)
        y = ops.where(on_axis(is_inside, axis, x.ndim), y, extrapolation_value)
    return cast(y if dtypes.is_float(x.dtype) else ops.rint(y), x.dtype)


@operator("Upsample", "Resize")
def upsample(x: Any, scales: Any, *, mode: str = "nearest") -> Any:
    scales = np.array(scales, np.float32) if type(scales) is list else scales
    return resize(
        x,
        None,
        scales,
        mode=mode,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )


def _taps(position: Any, mode: str) -> list[tuple[Any, Any]]:
    """The whole positions around it, and their weights."""
    if mode == "nearest":
        return [(np.rint(position), 1)]
    below = np.floor(position)
    part = position - below
    if mode in ("linear", "bilinear"):
        return [(below, 1 - part), (below + 1, part)]
    supports(mode in ("cubic", "bicubic"), f"sampling by {mode!r}")
    near = [(1.25 * t - 2.25) * t * t + 1 for t in (part, 1 - part)]
    far = [-0.75 * t * (1 - t) * (1 - t) for t in (part, 1 - part)]
    return [(below + k, w) for k, w in zip((0, 1, -1, 2), near + far, strict=True)]


def _sampled(
    x: Any,
    samples: Any,
    positions: Sequence[Any],
    mode: str,
    fold: Callable[[Any, int], Any] = lambda at, _: at,
) -> list[Any]:
    """The terms [..., channels] whose sum is x[samples, :, *positions]. Outside of x they are 0."""
    pixels, terms = np.moveaxis(x, 1, -1).reshape(-1, x.shape[1]), []
    for corner in itertools.product(*[_taps(each, mode) for each in positions]):
        row = samples
        weight: Any = 1
        is_inside: Any = True
        for (at, share), length in zip(corner, x.shape[2:], strict=True):
            at = fold(at, length)
            row = row * length + cast(np.clip(at, 0, length - 1), np.int64)
            weight, is_inside = weight * share, is_inside & (at >= 0) & (at < length)
        values = ops.where(is_inside[..., None], ops.gather(pixels, row), 0)
        terms.append(values if mode == "nearest" else values * weight[..., None])
    return terms


def _total(terms: Sequence[Any]) -> Any:
    return functools.reduce(ops.add, terms)


@operator("GridSample")
def grid_sample(
    x: Any, grid: Any, *, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0
) -> Any:
    def fold(at: Any, length: int) -> Any:
        if padding_mode == "reflection":
            low, span = (0, max(length - 1, 1)) if align_corners else (-0.5, length)
            at = low + span - abs((at - low) % (2 * span) - span)
        return at if padding_mode == "zeros" else np.clip(at, 0, length - 1)

    grid, positions = cast(grid, dtypes.widened(grid.dtype)), []
    for k, length in enumerate(x.shape[2:]):
        share = (grid[..., -1 - k] + 1) / 2
        at = share * (length - 1) if align_corners else share * length - 0.5
        positions.append(at if "cubic" in mode else fold(at, length))
    samples = on_axis(np.arange(len(x)), 0, x.ndim - 1)
    return cast(np.moveaxis(_total(_sampled(x, samples, positions, mode, fold)), -1, 1), x.dtype)


@operator("RoiAlign", since=16)
def roi_align(
    x: Any,
    boxes: Any,
    samples: Any,
    *,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1,
    coordinate_transformation_mode: str = "half_pixel",
) -> Any:
    is_centred, size = coordinate_transformation_mode == "half_pixel", (output_height, output_width)
    corners = cast(boxes, dtypes.widened(x.dtype)) * spatial_scale - 0.5 * is_centred
    positions, is_used, count = [], np.array(True), np.array(1, corners.dtype)
    for k, (bins, length) in enumerate(zip(size, x.shape[2:], strict=True)):
        # The axes are the box, and the bin and the point within it, first down and then across.
        start, end = (corners[:, each - k].reshape(-1, 1, 1, 1, 1) for each in (1, 3))
        step = (end - start if is_centred else np.maximum(end - start, 1)) / bins
        points = np.array(sampling_ratio) if sampling_ratio > 0 else np.ceil(known(step)).clip(0)
        _, most = sized([bins, int(points.max(initial=1))])
        first = on_axis(np.arange(bins, dtype=step.dtype), 2 * k + 1, 5)
        within = on_axis(np.arange(most, dtype=step.dtype), 2 * k + 2, 5)
        at = start + (first + (within + 0.5) / points.clip(1).astype(step.dtype)) * step
        is_used = is_used & (within < points) & (at >= -1) & (at <= length)
        positions.append(np.clip(at, 0, length - 1))
        count = count * points.clip(1).astype(step.dtype)
    sized([*np.broadcast_shapes(*[at.shape for at in positions]), x.shape[1]])
    terms = _sampled(x, on_axis(samples, 0, 5), positions, "linear")
    if mode == "max":
        y = ops.where(is_used[..., None], functools.reduce(ops.maximum, terms), 0).max((2, 4))
    else:
        y = (ops.where(is_used[..., None], _total(terms), 0) / count[..., None]).sum((2, 4))
    return cast(np.moveaxis(y, -1, 1), x.dtype)


operator("RoiAlign")(
    functools.partial(roi_align, coordinate_transformation_mode="output_half_pixel")
)


@operator("DeformConv")
def deformable_convolution(
    x: Any,
    weights: Any,
    offsets: Any,
    bias: Any = None,
    mask: Any = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    kernel_shape: Any = None,
    **window: Any,
) -> Any:
    axes = axes_of(x.shape[2:], weights.shape[2:], **window)
    rank, size, count = len(axes), [axis.windows for axis in axes], len(x) * offset_group
    offsets, positions = offsets.reshape(count, *weights.shape[2:], rank, *size), []
    for k, axis in enumerate(axes):
        plain = np.expand_dims(axis.positions().T, [j for j in range(2 * rank) if j % rank != k])
        positions.append(np.take(offsets, k, 1 + rank) + plain.astype(x.dtype))
    samples = on_axis(np.arange(count), 0, 1 + 2 * rank)
    values = _total(_sampled(x.reshape(count, -1, *x.shape[2:]), samples, positions, "linear"))
    values = values if mask is None else values * mask.reshape(*values.shape[:-1], 1)
    columns = np.moveaxis(values, -1, 1).reshape(len(x), group, -1, math.prod(size))
    filters = weights.reshape(group, len(weights) // group, -1)
    y = ops.matmul(filters, columns).reshape(len(x), -1, *size)
    return y if bias is None else ops.add(y, on_axis(bias, 1, y.ndim))


@operator("NonMaxSuppression")
def non_max_suppression(
    boxes: Any,
    scores: Any,
    limit: Any = None,
    overlap: Any = None,
    least: Any = None,
    *,
    center_point_box: int = 0,
) -> Any:
    boxes, scores, rows = known(boxes), known(scores), [np.zeros((0, 3), np.int64)]
    if center_point_box:
        centres, halves = boxes[..., :2], boxes[..., 2:] / 2
        boxes = np.concatenate([centres - halves, centres + halves], -1)
    arguments = {
        "limit": 0 if limit is None else min(number(limit), scores.shape[2]),
        "threshold": 0 if overlap is None else number(overlap),
        "score_threshold": -math.inf if least is None else number(least),
    }
    for n, kind in np.ndindex(scores.shape[:2]):
        kept = ops.non_max_suppression(boxes[n], scores[n, kind], **arguments)
        rows.append(np.stack(np.broadcast_arrays(n, kind, kept), 1))
    return np.concatenate(rows)
