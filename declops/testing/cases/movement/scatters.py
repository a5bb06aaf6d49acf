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

# The shapes of x and of the indices. The last four are shared among threads in each of the ways.
_GEOMETRIES = [
    ((4,), ()), ((5,), (7,)), ((3, 2), (0,)), ((6, 2, 19), (2, 3)), ((900, 37), (1100,)),
    ((3, 9001), (4,)), ((3, 27), (2600,)), ((2, 530), (140,)),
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
    yield Sample(draw.normal(3), [-1, 2, -3], _away_from_zero(draw, 3), allow_negative=True)


def _in_turn(
    combine: Callable[[Any, Any], Any], x: Array, indices: Array, updates: Array, **_: Any
) -> Array:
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


def _coordinates(draw: Draw) -> Iterator[Sample]:
    for shape, depth, batch in (
        ((4, 3), 2, (9,)),
        ((3, 2, 5), 1, (2, 2)),
        ((2, 3), 0, (2,)),
        ((40, 30, 37), 2, (1100,)),
    ):
        indices = draw.integers(0, 1000, *batch, depth) % shape[:depth]
        yield Sample(
            3 * draw.normal(*shape), indices.astype(int), 3 * draw.normal(*batch, *shape[depth:])
        )
    yield Sample(draw.normal(3, 2), [[-1, 0], [2, -2]], draw.normal(2), allow_negative=True)


def _at_coordinates(
    combine: Callable[[Any, Any], Any], x: Array, indices: Array, updates: Array, **_: Any
) -> Array:
    y = x.copy()
    for k in np.ndindex(indices.shape[:-1]):
        y[tuple(indices[k])] = combine(y[tuple(indices[k])], updates[k])
    return y


for _name, _mode in ("add", "add"), ("sub", "subtract"), ("update", "set"):
    reference(f"scatter_nd_{_name}", samples=_coordinates)(
        partial(_at_coordinates, _COMBINE[_mode])
    )


def _onto_zeros(draw: Draw) -> Iterator[Sample]:
    for sample in _coordinates(draw):
        x, indices, updates = sample.inputs
        yield Sample(indices, updates, np.shape(x), **sample.arguments)


@reference(samples=_onto_zeros)
def scatter_nd(indices: Array, updates: Array, shape: Array, **_: Any) -> Array:
    return _at_coordinates(np.add, np.zeros(shape.ravel(), updates.dtype), indices, updates)


_PUT = _COMBINE | {"max": np.maximum, "min": np.minimum}


def _lines(draw: Draw) -> Iterator[Sample]:
    for mode in "set", "add", "multiply", "max", "min":
        indices = draw.integers(-3, 3, 2, 5, 1)
        yield Sample(
            3 * draw.normal(2, 3, 4), indices, _away_from_zero(draw, 5, 4), axis=1, mode=mode
        )
    yield Sample(draw.normal(131, 257), draw.integers(0, 257, 131, 9), draw.normal())


@reference(samples=_lines)
def put_along_axis(x: Array, indices: Array, updates: Array, *, axis: int, mode: str) -> Array:
    places = np.take_along_axis(np.arange(x.size).reshape(x.shape), indices, axis)
    return _in_turn(_PUT[mode], x.ravel(), places, np.broadcast_to(updates, places.shape)).reshape(
        x.shape
    )
