"""Batch and layer normalisation."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference
from declops.testing.cases.reductions.reductions import distinct_axes, mean
from declops.testing.cases.reductions.statistics import standardize, variance
from declops.testing.differences import gradient_of


def _batchnorm_samples(draw: Draw) -> Iterator[Sample]:
    for x, shared, extras in [
        ((9, 5), (5,), 2), ((2, 3, 35), (3, 1), 1), ((3, 1), (2, 1, 4), 0),
        ((900, 5, 9), (5, 1), 2),
    ]:  # fmt: skip
        statistics = draw.normal(*shared), draw.uniform(1, 3, *shared)
        yield Sample(draw.normal(*x), *statistics, *draw.normal(extras, *shared))
    statistics = draw.normal(3), draw.uniform(1, 3)
    yield Sample(draw.normal(4, 3), *statistics, draw.normal(4, 1), apply_scale=False, epsilon=0.5)
    yield Sample(draw.normal(2, 3, 3), draw.normal(3), *draw.uniform(1, 3, 3, 3), axis=1)


@reference(samples=_batchnorm_samples)
def batchnorm(
    x: Array, mean: Array, variance: Array, scale: Any, offset: Any, *, epsilon: float, **flags: Any
) -> Any:
    if (axis := flags["axis"]) is not None:
        flags["axis"] = None
        moved = np.moveaxis(x, axis, -1), mean, variance, scale, offset
        return np.moveaxis(batchnorm(*moved, epsilon=epsilon, **flags), -1, axis)
    scale, offset = (None, scale) if flags["apply_scale"] is False else (scale, offset)
    y = (x.astype(float) - mean) / np.sqrt(variance + epsilon)
    return y * (1 if scale is None else scale) + (0 if offset is None else offset)


gradient_of("batchnorm")


def _fused_samples(draw: Draw) -> Iterator[Sample]:
    for shape in (6, 3), (2, 3, 7, 5), (4, 9, 40, 33):
        for channels_last, channels in (True, shape[-1]), (False, shape[1]):
            inputs = 2 + 3 * draw.normal(*shape), *draw.normal(2, channels)
            yield Sample(*inputs, channels_last=channels_last, epsilon=0.25)
    yield Sample(draw.normal(5, 4, 3), *draw.normal(3, 3), draw.uniform(1, 3, 3))


@reference(samples=_fused_samples)
def fused_batch_norm(
    x: Array,
    scale: Array,
    offset: Array,
    *given: Any,
    epsilon: float,
    channels_last: bool,
    **_: Any,
) -> Any:
    channel_axis = -1 if channels_last else 1
    x = np.moveaxis(x, channel_axis, -1).astype(float)
    axes = tuple(range(x.ndim - 1))
    statistics = [np.zeros(scale.shape)] * 2
    if given[0] is None:
        given = mean(x, axes), variance(x, axes)
        statistics = [mean(x, axes, False), variance(x, axes, False, bias_corrected=True)]
    y = (x - given[0]) / np.sqrt(given[1] + epsilon) * scale + offset
    return np.moveaxis(y, -1, channel_axis), *statistics


def _layer_samples(draw: Draw) -> Iterator[Sample]:
    yield Sample(3 * draw.normal(40, 5), *draw.normal(2, 5), epsilon=0.1)
    yield Sample(3 * draw.normal(2, 139), draw.normal(139))
    yield Sample(3 * draw.normal(3, 2, 4), axis=(-1, 0))
    yield Sample(3 * draw.normal(70, 20, 30), *draw.normal(2, 20, 30), axis=(1, 2))
    for first, epsilon in (True, 0), (False, 0.1):
        inputs = 3 * draw.normal(2, 4, 3, 4), *draw.normal(2, 4)
        yield Sample(*inputs, axis=(1, 2), epsilon=epsilon, channels_first=first)


@reference(samples=_layer_samples)
def layer_norm(
    x: Array, scale: Any, offset: Any, *, axis: Any, epsilon: float, channels_first: Any
) -> Any:
    axes = distinct_axes(axis, x)
    along = {None: axes, True: [1], False: [x.ndim - 1]}[channels_first]
    shape = [n if a in along else 1 for a, n in enumerate(x.shape)]
    y = (x - mean(x, axes)) / np.sqrt(variance(x, axes) + epsilon)
    y = y if epsilon else standardize(x, axis=axis)
    y = y if scale is None else y * scale.reshape(shape)
    return y if offset is None else y + offset.reshape(shape)


def _layer_gradients(draw: Draw) -> Iterator[Sample]:
    for rows, length in (40, 5), (2, 139), (200, 300):
        yield Sample(
            3 * draw.normal(rows, length), *draw.normal(2, length), draw.normal(rows, length)
        )


@reference(samples=_layer_gradients, tolerance=4, integers=False)
def layer_norm_bp(
    x: Array, scale: Array, offset: Array, grad: Array, *, axis: Any, epsilon: float, **_: Any
) -> Any:
    deviation = np.sqrt(variance(x, axis) + epsilon)
    z, g = (x - mean(x, axis)) / deviation, grad * scale
    return (g - mean(g, axis) - z * mean(g * z, axis)) / deviation, (grad * z).sum(0), grad.sum(0)


def _rms_samples(draw: Draw) -> Iterator[Sample]:
    yield Sample(1 + 3 * draw.normal(40, 5), draw.normal(5), epsilon=0.1)
    yield Sample(3 * draw.normal(3, 2, 4), draw.normal(3, 4), axis=(-1, 0))
    yield Sample(3 * draw.normal(70, 20, 30), axis=(1, 2))


@reference(samples=_rms_samples)
def rms_norm(x: Array, scale: Any, *, epsilon: float, axis: Any) -> Any:
    axes = distinct_axes(axis, x)
    y = x / np.sqrt(mean(x * x, axes) + epsilon)
    shape = [n if a in axes else 1 for a, n in enumerate(x.shape)]
    return y if scale is None else y * scale.reshape(shape)


gradient_of("rms_norm")
