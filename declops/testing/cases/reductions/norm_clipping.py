"""Clipping by a norm."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference
from declops.testing.differences import gradient_of

# Rows, columns, axes apart, and slices that are summed in several blocks.
_GEOMETRIES = [
    ((), None), ((0, 3), 1), ((3, 0), 1), ((6, 37), -1), ((5, 19), 0), ((2, 3, 4), (2, 0)),
    ((3, 4), None), ((600, 41), 1), ((300, 70), 0), ((33001,), 0),
]  # fmt: skip


def _samples(draw: Draw, power: float = 0.5) -> Iterator[Sample]:
    """With a limit near the typical norm, so that some slices are clipped and some are not."""
    for shape, axis in _GEOMETRIES:
        x = 3 * draw.normal(*shape)
        count = max(np.ones(shape).sum(axis).max(initial=0), 1)
        yield Sample(x, norm=2.9 * count**power, axis=axis)


def _norms(x: Array, axis: Any) -> Any:
    return np.sqrt(np.sum(x * x, axis or None, keepdims=True))


@reference(samples=_samples)
def clipbynorm(x: Array, *, norm: float, axis: Any) -> Any:
    return x * np.fmin(1, norm / _norms(x, axis))


@reference(samples=lambda draw: _samples(draw, -0.5))
def clipbyavgnorm(x: Array, *, norm: float, axis: Any) -> Any:
    counts = np.ones_like(x).sum(axis or None, keepdims=True)
    return x * np.fmin(1, norm / (_norms(x, axis) / counts))


gradient_of("clipbynorm")


def _global_samples(draw: Draw) -> Iterator[Sample]:
    for norm in 1, 100:
        yield Sample(
            draw.normal(3, 4), draw.normal(), draw.normal(0, 2), draw.normal(37), norm=norm
        )
    yield Sample(draw.normal(131, 257), draw.normal(9000), norm=50)


@reference(samples=_global_samples)
def clip_by_global_norm(*arrays: Array, norm: float) -> Any:
    total = np.sqrt(sum(np.sum(x * x) for x in arrays))
    return [*(x * np.fmin(1, norm / total) for x in arrays), total]
