"""Reductions over segments."""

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
