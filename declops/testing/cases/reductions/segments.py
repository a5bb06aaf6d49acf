"""Reductions over segments and bins."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference


def _segments(draw: Draw) -> Iterator[Sample]:
    for shape, count in ((12,), 9), ((45, 2, 5), 2), ((0, 3), 1), ((150, 300), 40):
        ids = np.sort(draw.integers(1, 1 + count, shape[0]))
        yield Sample(draw.uniform(0.6, 1.6, *shape) * np.sign(draw.normal(*shape)), ids)
    yield Sample([0.0, 2.0, 3.0, 0.5, -4.0], [0, 0, 0, 2, 2])


def _define(name: str, function: Callable[..., Any], unused: int = 0) -> None:
    @reference(name, samples=_segments)
    def reduce(x: Array, segment_ids: Array) -> Any:
        dtype = function(np.ones(1, x.dtype)).dtype
        y = np.full((segment_ids.max(initial=-1) + 1, *x.shape[1:]), unused, dtype)
        for segment in set(segment_ids):
            y[segment] = function(x[segment_ids == segment], axis=0)
        return y


_define("segment_sum", np.sum)
_define("segment_mean", np.mean)
_define("segment_prod", np.prod, unused=1)
_define("segment_max", np.max)
_define("segment_min", np.min)


def _values(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw.uniform(0, 6, 4, 5), min_length=9)
    yield Sample(draw.integers(0, 9, 30), draw.normal(30), min_length=20, max_length=6)
    yield Sample(draw.integers(0, 50, 70_000), draw.normal(70_000))


@reference(samples=_values)
def bincount(values: Array, weights: Any, *, min_length: int, max_length: Any) -> Any:
    bins = values.astype(np.int64).ravel()
    weights = np.ones_like(bins) if weights is None else weights.ravel()
    y = np.zeros(max(bins.max(initial=-1) + 1, min_length), weights.sum().dtype)
    np.add.at(y, bins, weights)
    return y[:max_length]
