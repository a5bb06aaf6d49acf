"""Sorting and searching."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference


def _lines(draw: Draw) -> Iterator[Sample]:
    for shape, axis in ((0, 3), 1), ((7,), 0), ((2, 19, 3), 1), ((1, 500), -1), ((900, 40), 0):
        yield from (Sample(3 * draw.normal(*shape), axis=axis, descending=flag) for flag in (0, 1))


@reference(samples=_lines)
def argsort(x: Array, *, axis: int, descending: bool) -> Any:
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


@reference(samples=_lines)
def sort(x: Array, *, axis: int, descending: bool) -> Any:
    return np.flip(np.sort(x, axis), axis) if descending else np.sort(x, axis)


def _searches(draw: Draw) -> Iterator[Sample]:
    for length, shape in (0, (3,)), (1, ()), (20, (5, 7)), (1000, (9000,)):
        table = np.sort(draw.uniform(0, 20, length).round())
        for side in "left", "right":
            yield Sample(table, draw.uniform(-1, 21, *shape).round(), side=side)


reference("searchsorted", samples=_searches)(np.searchsorted)
