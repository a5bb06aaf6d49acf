"""Reversing, rolling and inverting."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference

_GEOMETRIES = [((), None), ((0, 3), 0), ((3, 4), None), ((2, 3, 19), (-1, 0)), ((131, 257), 1)]


def _reverse_samples(draw: Draw) -> Iterator[Sample]:
    for shape, axis in _GEOMETRIES:
        yield Sample(3 * draw.normal(*shape), axis=axis)
    yield Sample(draw.normal(3, 4), [0], axis=1)
    yield Sample(draw.normal(3, 4), np.zeros(0, int))


@reference(samples=_reverse_samples)
def reverse(x: Array, axes: Any, *, axis: Any) -> Any:
    return np.flip(x, axis or None if axes is None else axes.ravel().tolist())


def _roll_samples(draw: Draw) -> Iterator[Sample]:
    for shape, axis in [*_GEOMETRIES, ((7, 3), (0, 0)), ((3,) * 6, range(6))]:
        yield Sample(3 * draw.normal(*shape), shift=-5, axis=axis)
    yield Sample(draw.normal(3, 4, 5), shift=(1, -2), axis=(2, 0))
    yield Sample(draw.normal(7), shift=-(1 << 63))


@reference(samples=_roll_samples)
def roll(x: Array, *, shift: Any, axis: Any) -> Any:
    return np.roll(x, [each % max(x.size, 1) for each in shift], axis or None)


def _permutations(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw.rng.permutation(n)) for n in (0, 1, 1000))
    yield Sample(draw.rng.permutation(6).reshape(2, 3).astype(np.float32))


@reference(samples=_permutations)
def invert_permutation(p: Array) -> Any:
    return np.argsort(p, None).reshape(p.shape)
