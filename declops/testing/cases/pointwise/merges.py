"""The merges."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import ELEMENTWISE_SHAPES, Draw, Sample, reference


def _samples(draw: Draw) -> Iterator[Sample]:
    for shape, count in zip(ELEMENTWISE_SHAPES, [2, 2, 1, 7, 3], strict=True):
        yield Sample(*[3 * draw.normal(*shape) for _ in range(count)])


@reference(samples=_samples)
def mergeadd(*arrays: Array) -> Any:
    return np.sum(arrays, 0, arrays[0].dtype)


@reference(samples=_samples)
def mergeavg(*arrays: Array) -> Any:
    return np.mean(arrays, 0)


@reference(samples=_samples)
def mergemax(*arrays: Array) -> Any:
    return np.max(arrays, 0)


@reference(samples=_samples)
def mergemaxindex(*arrays: Array, dtype: Any) -> Any:
    return np.argmax(arrays, 0)
