"""Variances, moments and other statistics."""

from collections.abc import Iterator
from functools import partial
from math import prod
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import ELEMENTWISE_SHAPES, Draw, Sample, reference
from declops.testing.cases.reductions.reductions import define, distinct_axes, groups, mean


def variance(x: Array, axis: Any, keepdims: bool = True, bias_corrected: bool = False) -> Any:
    count = prod(x.shape[a] for a in axis)
    biased = mean((x - mean(x, axis)) ** 2, axis, keepdims)
    return biased * count / max(count - bias_corrected, 1)


define("reduce_variance", variance, partial(groups, bias_corrected=True))
define("reduce_stdev", lambda x, **over: np.sqrt(variance(x, **over)))


def _standardize_samples(draw: Draw) -> Iterator[Sample]:
    for shape, axis in ((5, 7), 1), ((3, 4, 2, 5), (0, -1)), ((700, 60), 0):
        yield Sample(9 + 3 * draw.normal(*shape), axis=axis)


@reference(samples=_standardize_samples)
def standardize(x: Array, *, axis: Any) -> Any:
    axes = distinct_axes(axis, x)
    stdev = np.sqrt(variance(x, axes))
    return np.where(stdev == 0, 0, (x - mean(x, axes)) / stdev)


def _moments_samples(draw: Draw) -> Iterator[Sample]:
    yield from groups(draw)
    yield Sample(draw.normal(3, 4, 5), [2, 0])


@reference(samples=_moments_samples)
def moments(x: Array, axes: Any, *, axis: Any, keepdims: bool) -> Any:
    over = distinct_axes(axis if axis or axes is None else tuple(axes.ravel()), x)
    return mean(x, over, keepdims), variance(x, over, keepdims)


def _two_gradients(draw: Draw, **arguments: Any) -> Iterator[Sample]:
    for shape in (5, 7), (40, 1000):
        grads = draw.normal(2, shape[0], 1)
        yield Sample(draw.normal(*shape), [1], *grads, **arguments)


def _over(x: Array, axes: Array) -> tuple[int, ...]:
    return distinct_axes(tuple(axes.ravel()), x)


@reference(samples=_two_gradients)
def moments_bp(x: Array, axes: Array, grad_mean: Array, grad_variance: Array, **_: Any) -> Any:
    over = _over(x, axes)
    return (grad_mean + 2 * (x - mean(x, over)) * grad_variance) / prod(x.shape[a] for a in over)


def _statistics_samples(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw.normal(3, 4, 5), [2, 0])
    yield Sample(draw.normal(3, 4), [1], shift=0.0, keepdims=True)
    yield Sample(draw.normal(300, 200), [0], shift=-1.5)


@reference(samples=_statistics_samples)
def sufficient_statistics(x: Array, axes: Array, *, shift: Any, keepdims: bool) -> Any:
    over, shifted = _over(x, axes), x - float(shift or 0)
    sums = [np.sum(shifted**power, over, keepdims=keepdims) for power in (1, 2)]
    return [prod(x.shape[a] for a in over), *sums, *([] if shift is None else [shift])]


@reference(samples=partial(_two_gradients, shift=0.5))
def sufficient_statistics_bp(
    x: Array, axes: Array, grad_sums: Array, grad_squares: Array, *, shift: float, keepdims: bool
) -> Any:
    return grad_sums + 2 * (x - shift) * grad_squares


def _sums(draw: Draw) -> Iterator[Sample]:
    for counts, shape in ((1, 1), (5,)), ((4,), (3, 4)), ((), (200, 200)):
        yield Sample(draw.uniform(2, 9, *counts), *draw.normal(2, *shape), shift=0.5)


@reference(samples=_sums)
def normalize_moments(counts: Array, sums: Array, squares: Array, *, shift: float) -> Any:
    counts = counts.reshape(()) if counts.size == 1 else counts
    return sums / counts + shift, squares / counts - (sums / counts) ** 2


def _sparse(draw: Draw) -> Iterator[Sample]:
    return (Sample(np.rint(draw.normal(*shape))) for shape in ELEMENTWISE_SHAPES)


@reference(samples=_sparse)
def zero_fraction(x: Array) -> Any:
    return np.float64(np.sum(x == 0)) / x.size
