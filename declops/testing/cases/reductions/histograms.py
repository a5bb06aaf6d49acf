"""Counts of bins."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference


def _values(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw.uniform(0, 6, 4, 5), min_length=9)
    yield Sample(draw.integers(0, 9, 30), draw.normal(30), min_length=20, max_length=6)
    yield Sample(draw.integers(0, 50, 70_000), draw.normal(70_000))


@reference(samples=_values)
def bincount(values: Array, weights: Any, *, min_length: int, max_length: Any, dtype: Any) -> Any:
    bins = values.astype(np.int64).ravel()
    weights = np.ones_like(bins) if weights is None else weights.ravel()
    y = np.zeros(max(bins.max(initial=-1) + 1, min_length), weights.sum().dtype)
    np.add.at(y, bins, weights)
    return y[:max_length]


def _spread(draw: Draw) -> Iterator[Sample]:
    # Eighths, and a power of two of bins: no edge is rounded, so every type agrees.
    for shape, bins in ((), 3), ((0, 2), 2), ((4, 9), 1), ((50,), 8), ((70_000,), 64):
        yield Sample(draw.integers(-80, 80, *shape) / 8, bins=bins)


@reference(samples=_spread)
def histogram(x: Array, *, bins: int) -> Any:
    return np.histogram(x, bins)[0]


def _bounded(draw: Draw) -> Iterator[Sample]:
    return (Sample(*sample.inputs, [-3, 5], **sample.arguments) for sample in _spread(draw))


@reference(samples=_bounded)
def histogram_fixed_width(x: Array, bounds: Array, *, bins: int) -> Any:
    return np.histogram(np.clip(x.astype(float), *bounds), bins, tuple(bounds))[0]
