"""crelu, and the gradient of adding a bias."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.dtypes import Array
from declops.testing.case import ELEMENTWISE_SHAPES, Draw, Sample, each_shape, reference
from declops.testing.differences import gradient_of


@reference(samples=each_shape(ELEMENTWISE_SHAPES[1:]))
def crelu(x: Array) -> Any:
    return np.concatenate([np.where(x > 0, x, 0), np.where(x < 0, -x, 0)], -1)


gradient_of("crelu")


def _bias_samples(draw: Draw) -> Iterator[Sample]:
    for shape, bias, axis in ((5,), (5, 1), 0), ((2, 3, 4), (3,), 1), ((900, 40), (1, 40), -1):
        yield Sample(draw.normal(*shape), draw.normal(*bias), draw.normal(*shape), axis=axis)


@reference(samples=_bias_samples)
def biasadd_bp(x: Array, bias: Array, grad: Array, *, axis: int) -> Any:
    others = tuple(a for a in range(x.ndim) if a != axis % x.ndim)
    return grad, grad.sum(others, float).reshape(bias.shape)
