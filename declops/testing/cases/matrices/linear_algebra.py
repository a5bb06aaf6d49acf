"""Cross products, diagonals, inverses and determinants."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, each_shape, reference


@reference(samples=each_shape([(3,), (0, 3), (2, 19, 3), (4001, 3)], 2))
def cross(x: Array, y: Array) -> Any:
    return np.cross(x, y)


def _diagonal_samples(draw: Draw) -> Iterator[Sample]:
    for shape in (3, 3), (2, 4, 3), (2, 0), (2, 3, 1, 5), (90, 17, 19):
        yield Sample(3 * draw.normal(*shape), 3 * draw.normal(*shape[:-2], min(shape[-2:])))


@reference(samples=_diagonal_samples)
def matrix_set_diag(x: Array, diagonal: Array) -> Any:
    y, k = x.copy(), np.arange(diagonal.shape[-1])
    y[..., k, k] = diagonal
    return y


def square_samples(draw: Draw) -> Iterator[Sample]:
    """Well-conditioned matrices that need pivoting, for each size that has its own code."""
    batches = [(3,), (), (2, 3), (1400,), (19,), (3,), (5,), (20,), ()]
    for n, batch in zip([1, 2, 3, 4, 5, 8, 9, 35, 150], batches, strict=True):
        orthogonal = np.linalg.qr(draw.normal(*batch, n, n)).Q
        yield Sample(orthogonal * np.exp(draw.uniform(-0.5, 0.5, *batch, 1, n)))
    yield Sample(draw.normal(2, 0, 0))


@reference(samples=square_samples, integers=False)
def matrix_inverse(x: Array) -> Any:
    return np.linalg.inv(x)


@reference(samples=square_samples, integers=False)
def matrix_determinant(x: Array) -> Any:
    return np.linalg.det(x)
