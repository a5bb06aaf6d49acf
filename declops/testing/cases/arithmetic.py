"""Arithmetic."""

from collections.abc import Iterator

import numpy as np

from declops.testing.case import ELEMENTWISE_SHAPES, Draw, Sample, each_shape, reference

_SHAPE_PAIRS = [
    ((), ()), ((0, 3), (3,)), ((5,), (5,)), ((4, 1, 3), (2, 1)), ((), (2, 35)),
    ((131, 257), (257,)), ((131, 1), (131, 257)), ((9001, 3), (3,)),
]  # fmt: skip


def broadcast_pairs(draw: Draw) -> Iterator[Sample]:
    for x_shape, y_shape in _SHAPE_PAIRS:
        yield Sample(3 * draw.normal(*x_shape), 3 * draw.normal(*y_shape))


for function in np.add, np.subtract, np.multiply, np.divide:
    reference(samples=broadcast_pairs)(function)
reference(samples=each_shape(ELEMENTWISE_SHAPES))(np.negative)
