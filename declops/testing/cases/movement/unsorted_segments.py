"""Reductions over segments whose ids come in any order."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, judge, reference
from declops.testing.comparing import assert_close


def _segments(draw: Draw) -> Iterator[Sample]:
    for ids, row, count in (
        ((12,), (), 9),
        ((4, 5), (2, 3), 2),
        ((0,), (3,), 1),
        ((150,), (300,), 40),
    ):
        x = draw.uniform(0.6, 1.6, *ids, *row) * np.sign(draw.normal(*ids, *row))
        yield Sample(x, draw.integers(0, count, *ids), num_segments=count + 1)


def _by_segment(
    function: Callable[..., Any], unused: float, x: Array, ids: Array, *, num_segments: int
) -> Any:
    y = np.full(
        (num_segments, *x.shape[ids.ndim :]), unused, function(np.ones(1, x.dtype), 0).dtype
    )
    for segment in np.unique(ids):
        y[segment] = function(x[ids == segment], 0)
    return y


def _define(name: str, function: Callable[..., Any], unused: int = 0) -> None:
    reference(f"unsorted_segment_{name}", samples=_segments)(partial(_by_segment, function, unused))


def _define_extreme(name: str, function: Callable[..., Any], sign: int) -> None:
    @judge(f"unsorted_segment_{name}", samples=_segments)
    def check(results: Any, *inputs: Array, **arguments: Any) -> None:
        unused = sign * float(np.finfo(results[0].dtype).max)
        assert_close(results, _by_segment(function, unused, *inputs, **arguments), 0)


_define("sum", np.sum)
_define("mean", np.mean)
_define("sqrt_n", lambda rows, axis: rows.sum(axis) / np.sqrt(len(rows)))
_define("prod", np.prod, unused=1)
_define_extreme("max", np.max, -1)
_define_extreme("min", np.min, 1)
