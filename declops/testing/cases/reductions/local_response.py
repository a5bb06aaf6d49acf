"""Local response normalisation."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference
from declops.testing.differences import gradient_of


def _base(x: Array, bias: float, alpha: float, depth: int) -> Any:
    sums = np.empty_like(x)
    for c in range(x.shape[-1]):
        sums[..., c] = np.square(x[..., max(c - depth, 0) : c + depth + 1]).sum(-1)
    return bias + alpha * sums


def _samples(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw.normal(1, 2, 3, 13))
    yield Sample(draw.normal(2, 1, 2, 3), depth=1 << 62, beta=1.0)
    yield Sample(draw.normal(1, 2, 2, 5), depth=0, bias=2.0, beta=-0.3)
    yield Sample(draw.normal(1, 1, 2, 37), depth=7, alpha=0.1, beta=0.6)
    yield Sample(draw.normal(2, 11, 13, 75), depth=2, bias=2.0, alpha=0.01, beta=0.75)


@reference(samples=_samples)
def lrn(x: Array, *, bias: float, alpha: float, beta: float, depth: int) -> Any:
    return x * _base(x, bias, alpha, depth) ** -beta


gradient_of("lrn")


def _old_samples(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw.normal(2, 7, 3, 4))
    yield Sample(draw.normal(3, 4), window_size=np.inf, alpha=0.2, beta=0.7, bias=3.0)
    yield Sample(draw.normal(2, 3, 5), window_size=-1.0)
    yield Sample(draw.normal(3, 20, 400), window_size=3.9)


@reference(samples=_old_samples)
def lrn_old(x: Array, *, alpha: float, beta: float, bias: float, window_size: float) -> Any:
    half = int(np.clip(window_size, 0, x.shape[1]) / 2)
    base = _base(x.swapaxes(1, -1), bias, alpha, half).swapaxes(1, -1)
    return x * base**-beta, base, base**-beta
