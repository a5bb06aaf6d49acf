"""Softmax and its kin."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference
from declops.testing.cases.reductions.reductions import distinct_axes, groups

# Short and long rows, few and many columns, and enough of each to be shared among threads.
_GEOMETRIES = [
    ((), 0), ((0, 3), 1), ((5, 1), -1), ((19, 10), -1), ((3, 77), 1), ((9, 2), 0),
    ((70, 19), 1), ((2, 700), 1),
    ((2, 5, 19), 1), ((2, 3, 4, 5), -4), ((1500, 7), 1), ((40, 301), 1), ((31, 1100), 0),
]  # fmt: skip


def _samples(draw: Draw, arrays: int = 1) -> Iterator[Sample]:
    for shape, axis in _GEOMETRIES:
        yield Sample(*[3 * draw.normal(*shape) for _ in range(arrays)], axis=axis)


@reference(samples=_samples)
def log_softmax(x: Array, *, axis: int) -> Any:
    return x - np.logaddexp.reduce(x, axis, keepdims=True)


@reference(samples=_samples)
def softmax(x: Array, *, axis: int) -> Any:
    return np.exp(log_softmax(x, axis=axis))


@reference(samples=partial(_samples, arrays=2))
def softmax_bp(x: Array, grad: Array, *, axis: int) -> Any:
    p = softmax(x, axis=axis)
    return p * (grad - np.sum(p * grad, axis, keepdims=True))


@reference(samples=partial(_samples, arrays=2))
def log_softmax_bp(x: Array, grad: Array, *, axis: int) -> Any:
    return grad - softmax(x, axis=axis) * np.sum(grad, axis, keepdims=True)


def _logsumexp_samples(draw: Draw) -> Iterator[Sample]:
    yield from groups(draw)
    yield from (sample for sample in _samples(draw) if sample.inputs[0].ndim)


@reference(samples=_logsumexp_samples)
def reduce_logsumexp(x: Array, *, axis: Any, keepdims: Any) -> Any:
    return np.logaddexp.reduce(x, distinct_axes(axis, x), keepdims=keepdims)
