"""The scatters."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference

_COMBINE: dict[str, Callable[[Any, Any], Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "subtract_from": lambda a, u: np.subtract(u, a),
    "divide_into": lambda a, u: np.divide(u, a),
    "set": lambda a, u: u,
}

# The shapes of x and of the indices. The last two are shared among threads, by rows and lengthwise.
_GEOMETRIES = [
    ((4,), ()), ((5,), (7,)), ((3, 2), (0,)), ((6, 2, 19), (2, 3)), ((900, 37), (1100,)),
    ((3, 9001), (4,)),
]  # fmt: skip


def _away_from_zero(draw: Draw, *shape: int) -> Array:
    return draw.uniform(0.6, 3, *shape) * np.sign(draw.normal(*shape))


def _samples(draw: Draw) -> Iterator[Sample]:
    for shape, index_shape in _GEOMETRIES:
        indices = draw.integers(0, shape[0], *index_shape)
        yield Sample(
            3 * draw.normal(*shape), indices, _away_from_zero(draw, *index_shape, *shape[1:])
        )
    yield Sample(draw.normal(3, 2), [[0, 2], [2, 2]], _away_from_zero(draw, 4, 2))


def _in_turn(combine: Callable[[Any, Any], Any], x: Array, indices: Array, updates: Array) -> Array:
    y = x.copy()
    for index, update in zip(
        indices.flat, updates.reshape(indices.size, *x.shape[1:]), strict=True
    ):
        y[index] = combine(y[index], update)
    return y


_BY_OP: dict[str, Callable[[Any, Any], Any]] = {
    "scatter_add": np.add,
    "scatter_sub": np.subtract,
    "scatter_mul": np.multiply,
    "scatter_div": np.divide,
    "scatter_max": np.maximum,
    "scatter_min": np.minimum,
    "scatter_upd": _COMBINE["set"],
}
for _name, _combine in _BY_OP.items():
    reference(_name, samples=_samples)(partial(_in_turn, _combine))


def _slice_samples(draw: Draw) -> Iterator[Sample]:
    for mode in _COMBINE:
        x, updates = _away_from_zero(draw, 2, 5, 3), _away_from_zero(draw, 4, 5, 1)
        yield Sample(x, updates, mode=mode, axis=1, indices=[4, 0, 4, 4])
    yield Sample(draw.normal(2, 3), draw.normal(2, 3), mode="add", axis=(1, 0), indices=[0])


@reference(samples=_slice_samples)
def scatter_update(x: Array, updates: Array, *, mode: str, axis: Any, indices: Any) -> Array:
    axes = sorted(each % x.ndim for each in axis)
    last = range(-len(axes), 0)
    y = x.astype(float if "divide" in mode else x.dtype)
    slices, others = np.moveaxis(y, axes, last), np.moveaxis(updates, axes, last)
    for index, source in zip(indices, np.ndindex(others.shape[: -len(axes)]), strict=True):
        target = np.unravel_index(index, slices.shape[: -len(axes)])
        slices[target] = _COMBINE[mode](slices[target], others[source])
    return y
