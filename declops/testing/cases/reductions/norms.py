"""Norms over axes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import ELEMENTWISE_SHAPES, Draw, Sample, each_shape, reference
from declops.testing.cases.reductions.reductions import define, distinct_axes
from declops.testing.differences import gradient_of


def _p_norm(x: Array, p: float, **over: Any) -> Any:
    magnitudes = abs(x.astype(float))
    if np.isinf(p):
        return (
            magnitudes.max(initial=0, **over) if p > 0 else magnitudes.min(initial=np.inf, **over)
        )
    return np.sum(magnitudes**p, **over) ** (1 / p)


define("reduce_norm1", lambda x, **over: _p_norm(x, 1, **over))
define("reduce_norm2", lambda x, **over: _p_norm(x, 2, **over))
define("reduce_norm_max", lambda x, **over: _p_norm(x, np.inf, **over))
define("reduce_sqnorm", lambda x, **over: np.sum(x.astype(float) ** 2, **over))


@reference(samples=each_shape(ELEMENTWISE_SHAPES))
def l2_loss(x: Array) -> Any:
    return np.sum(x.astype(float) ** 2) / 2


def _norm_samples(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw.normal(3, 4, 5), mode=0, axis=(0, 2))
    yield Sample(draw.normal(3, 4, 5), [1], mode=2, axis=0)
    yield Sample(draw.normal(70, 600), mode=5, p=2.5, axis=1)
    for p in 3, 0.75, -2, np.inf, -np.inf:
        yield Sample(3 * draw.normal(3, 5), mode=5, p=p, axis=-1)


@reference(samples=_norm_samples)
def norm(x: Array, axes: Any, *, mode: int, p: Any, axis: Any, keepdims: bool) -> Any:
    over = distinct_axes(axis if axes is None else tuple(axes.ravel()), x)
    return _p_norm(x, [2, 2, 1, 2, np.inf, p][mode], axis=over, keepdims=keepdims)


gradient_of("norm", wrt=[0])
