"""Convolutions and poolings."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from declops.base.dtypes import Array
from declops.onnx.reading import supports
from declops.onnx.table import (
    cast,
    composite,
    integers,
    on_axis,
    operator,
    ops,
    padded,
    sized,
)

composite("CausalConvWithState")


class Axis(NamedTuple):
    length: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int
    windows: int

    @property
    def overhang(self) -> int:
        """How far the last window reaches beyond the end."""
        last = (self.windows - 1) * self.stride + (self.taps - 1) * self.dilation
        return last + 1 - self.before - self.length

    def positions(self) -> Array:
        """[windows, taps]"""
        sized([self.windows, self.taps])
        starts = np.arange(self.windows)[:, None] * self.stride - self.before
        return starts + np.arange(self.taps) * self.dilation


def axes_of(
    lengths: Sequence[int],
    kernel_shape: Sequence[int],
    strides: Any = None,
    dilations: Any = None,
    pads: Any = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
) -> list[Axis]:
    rank, axes = len(lengths), []
    pads = pads if pads and auto_pad in ("NOTSET", "") else [0] * 2 * rank
    steps = strides or [1] * rank, dilations or [1] * rank
    for length, taps, stride, dilation, before, after in zip(
        lengths, kernel_shape, *steps, pads[:rank], pads[rank:], strict=True
    ):
        reach = (taps - 1) * dilation + 1
        if auto_pad.startswith("SAME"):
            total = max((-(-length // stride) - 1) * stride + reach - length, 0)
            before = (total + (auto_pad == "SAME_LOWER")) // 2
            after = total - before
        windows = (length + before + after - reach + bool(ceil_mode) * (stride - 1)) // stride + 1
        windows -= bool(ceil_mode) and (windows - 1) * stride >= length + before
        axes.append(Axis(length, taps, stride, dilation, before, after, windows))
    sized(axis.windows for axis in axes)
    return axes


def _window_table(axes: Sequence[Axis]) -> Array:
    """[windows, taps], each of all axes in C order: the flat position, or -1 in the padding."""
    sized([*(axis.windows for axis in axes), *(axis.taps for axis in axes)])
    table = np.zeros((1, 1), np.int64)
    for axis in axes:
        own, outer = axis.positions()[:, None], table[:, None, :, None]
        is_real = (outer >= 0) & (own >= 0) & (own < axis.length)
        table = np.where(is_real, outer * axis.length + own, -1)
        table = table.reshape(len(table) * axis.windows, -1)
    return table


@operator("Conv")
def convolve(
    x: Any,
    weights: Any,
    bias: Any = None,
    *,
    group: int = 1,
    kernel_shape: Any = None,
    strides: Any = None,
    dilations: Any = None,
    pads: Any = None,
    auto_pad: str = "NOTSET",
) -> Any:
    axes = axes_of(x.shape[2:], weights.shape[2:], strides, dilations, pads, auto_pad)
    padding = [(axis.before, axis.after) for axis in axes]
    return ops.convolution_forward(
        x,
        weights,
        bias,
        strides=strides or 1,
        dilations=dilations or 1,
        padding=padding,
        groups=group,
    )


@operator("ConvTranspose")
def convolve_transposed(
    x: Any,
    weights: Any,
    bias: Any = None,
    *,
    group: int = 1,
    kernel_shape: Any = None,
    strides: Any = None,
    dilations: Any = None,
    pads: Any = None,
    auto_pad: str = "NOTSET",
    output_padding: Any = None,
    output_shape: Any = None,
) -> Any:
    rank, lengths = x.ndim - 2, np.array(x.shape[2:])
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    reach = (lengths - 1) * strides + (np.array(weights.shape[2:]) - 1) * dilations + 1
    extra = np.array(output_padding or [0] * rank)
    before, after = np.reshape(pads or [0] * 2 * rank, (2, rank))
    if output_shape or auto_pad.startswith("SAME"):
        total = reach + extra - (output_shape[-rank:] if output_shape else lengths * strides)
        before = ((total + (auto_pad != "SAME_UPPER")) // 2).clip(0)
        after = total - before
    _, _, *size = sized([len(x), weights.shape[1] * group, *reach.tolist()])
    y = ops.convolution_backward_data(
        x, weights, src_size=size, strides=strides, dilations=dilations, groups=group
    )
    y = padded(y, [(0, 0), (0, 0), *np.stack([-before, extra - after], 1).tolist()])
    return y if bias is None else ops.add(y, on_axis(bias, 1, y.ndim))


def _pooled(kind: str, x: Any, axes: Sequence[Axis], **arguments: Any) -> Any:
    """The ops pad both ends alike. So a longer end is met by whole strides more at the start, and
    the windows that this adds are dropped."""
    if len(axes) == 1:
        unit = Axis(length=1, taps=1, stride=1, dilation=1, before=0, after=0, windows=1)
        return _pooled(kind, x[:, :, None], [unit, *axes], **arguments)[:, :, 0]
    supports(len(axes) <= 3, "pooling over more than three axes")
    extras = [max(-((axis.before - axis.overhang) // axis.stride), 0) for axis in axes]
    _, taps, strides, dilations, *_ = zip(*axes, strict=True)
    padding = [axis.before + extra * axis.stride for axis, extra in zip(axes, extras, strict=True)]
    op = getattr(ops, f"{kind}pool2d" if len(axes) == 2 else f"{kind}pool3dnew")
    y = op(x, kernel_size=taps, strides=strides, dilations=dilations, padding=padding, **arguments)
    pairs = zip(axes, extras, strict=True)
    wanted = y[:, :, *[slice(extra, extra + axis.windows) for axis, extra in pairs]]
    return y if wanted.shape == y.shape else wanted


@operator("MaxPool")
def max_pool(
    x: Any, *, kernel_shape: Any, storage_order: int = 0, outputs: int, **window: Any
) -> Any:
    axes = axes_of(x.shape[2:], kernel_shape, **window)
    y = _pooled("max", x, axes)
    if outputs == 1:
        return y
    table, planes = _window_table(axes), x.reshape(math.prod(x.shape[:2]), -1)
    windows = ops.gather(planes, table.clip(0), axis=1)
    is_maximal = ops.equals(windows, y.reshape(len(planes), -1, 1))
    taps = ops.argmax(ops.boolean_and(is_maximal, table >= 0), axis=-1)
    numbers = np.arange(planes.shape[1]).reshape(x.shape[2:], order="F" if storage_order else "C")
    entries = ops.add(taps, np.arange(len(table)) * table.shape[1])
    winners = ops.gather(numbers.ravel()[table].ravel(), entries)
    return y, ops.add(winners, np.arange(len(planes))[:, None] * planes.shape[1]).reshape(y.shape)


@operator("AveragePool")
def average_pool(x: Any, *, kernel_shape: Any, count_include_pad: int = 0, **window: Any) -> Any:
    axes = axes_of(x.shape[2:], kernel_shape, **window)
    y = _pooled("avg", x, axes, divisor_mode=int(bool(count_include_pad)))
    for k, axis in enumerate(axes):
        # What lies beyond the pad does not count.
        if count_include_pad and axis.overhang > axis.after:
            # With dilations, ONNX's own test counts it and ONNX Runtime does not.
            supports(axis.dilation == 1, "count_include_pad with both ceil_mode and dilations")
            counts = (axis.positions() < axis.length + axis.after).sum(1)
            y = ops.multiply(y, on_axis((axis.taps / counts).astype(x.dtype), 2 + k, x.ndim))
    return y


@operator("LpPool")
def lp_pool(x: Any, *, kernel_shape: Any, p: int = 2, **window: Any) -> Any:
    axes = axes_of(x.shape[2:], kernel_shape, **window)
    means = _pooled("avg", ops.power(ops.abs(cast(x, np.float64)), p), axes, divisor_mode=1)
    return cast(ops.power(ops.multiply(means, math.prod(kernel_shape)), 1 / p), x.dtype)


def _over_planes(op: Any, x: Any, **arguments: Any) -> Any:
    return op(x, axis=range(2, x.ndim), keepdims=True, **arguments)


operator("GlobalAveragePool")(lambda x: _over_planes(ops.reduce_mean, x))
operator("GlobalMaxPool")(lambda x: _over_planes(ops.reduce_max, x))


@operator("GlobalLpPool")
def global_lp_pool(x: Any, *, p: int = 2) -> Any:
    powers = ops.power(ops.abs(cast(x, np.float64)), p)
    return cast(ops.power(_over_planes(ops.reduce_sum, powers), 1 / p), x.dtype)


@operator("MaxUnpool")
def max_unpool(
    x: Any,
    places: Any,
    output_shape: Any = None,
    *,
    kernel_shape: Any,
    strides: Any = None,
    pads: Any = None,
) -> Any:
    trimmed = np.reshape(pads, (2, -1)).sum(0) if pads else 0
    size = (np.array(x.shape[2:]) - 1) * (strides or 1) + kernel_shape - trimmed
    shape = sized(
        [*x.shape[:2], *size.tolist()] if output_shape is None else integers(output_shape)
    )
    zeros = np.broadcast_to(np.zeros((), x.dtype), math.prod(shape))
    return ops.scatter_upd(zeros, places.reshape(-1), x.reshape(-1)).reshape(shape)


@operator("Col2Im")
def columns_to_image(columns: Any, image_shape: Any, block_shape: Any, **window: Any) -> Any:
    _, *size = sized([len(columns), *integers(image_shape)])
    table = _window_table(axes_of(size, integers(block_shape), **window)).T
    planes, count = columns.reshape(-1, table.size).T, math.prod(size)
    sums = ops.unsorted_segment_sum(planes, table.ravel() % (count + 1), num_segments=count + 1)
    return cast(sums[:count].T.reshape(len(columns), -1, *size), columns.dtype)
