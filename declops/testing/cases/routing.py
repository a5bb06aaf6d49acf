"""ismax, broadcastgradientargs and Switch."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.dtypes import Array
from declops.testing.case import Draw, Sample, reference
from declops.testing.cases.scans import by_slices


def _ismax_samples(draw: Draw) -> Iterator[Sample]:
    for shape, axis in [((), None), ((3, 0), 1), ((4, 37), 1), ((3, 4, 5), (2, 0)), ((99, 257), 0)]:
        yield Sample(draw.normal(*shape).round(1), axis=axis)
    yield Sample([[1, np.nan, np.inf, np.nan], [-np.inf] * 4], axis=1)


@reference(samples=_ismax_samples)
def ismax(x: Array, *, axis: Any) -> Any:
    def mark(rows: Array) -> Any:
        return np.arange(rows.shape[1]) == rows.argmax(1, keepdims=True)

    return by_slices(mark, axis, x) if x.size else x.astype(bool)


def _shape_pairs(draw: Draw) -> Iterator[Sample]:
    for pair in [((2, 3, 1), (4,)), ((), (1, 5)), ((1, 0, 1), (3, 1, 1)), ((2,), (2,))]:
        yield Sample(*[np.array(shape, int) for shape in pair])


@reference(samples=_shape_pairs)
def broadcastgradientargs(x_shape: Array, y_shape: Array) -> Any:
    shapes = [shape.ravel().tolist() for shape in (x_shape, y_shape)]
    result = np.broadcast_shapes(*shapes)
    padded = [[-1] * (len(result) - len(shape)) + shape for shape in shapes]
    return [np.flatnonzero(np.not_equal(shape, result)) for shape in padded]


def _switch_samples(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw.normal(3, 4), condition) for condition in (False, [[-2]], 0))


@reference("Switch", samples=_switch_samples)
def switch(x: Array, condition: Array) -> Any:
    return [None, x] if condition.item() else [x, None]
