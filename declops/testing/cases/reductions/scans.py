"""Running sums and products."""

from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference
from declops.testing.differences import evaluate

# Rows with and without whole squares, columns, axes apart, and enough for several threads.
_GEOMETRIES = [
    ((), None), ((0, 3), 1), ((7,), 0), ((19, 21), -1), ((5, 19), 0), ((2, 3, 4), (2, 0)),
    ((2, 3, 4, 5), (1, 2)), ((3, 4), None), ((1500, 21), 1), ((17, 1610), 0),
]  # fmt: skip


def by_slices(function: Callable[..., Any], axis: Any, *arrays: Array) -> Any:
    """Call `function` on matrices whose rows are the slices over `axis`, and restore its result."""
    rank = arrays[0].ndim
    axes = sorted(each % rank for each in axis) if axis else list(range(rank))
    last, kept = range(rank - len(axes), rank), rank - len(axes)
    moved = [np.moveaxis(x, axes, last) for x in arrays]
    shape = moved[0].shape
    rows = function(*[x.reshape(prod(shape[:kept]), prod(shape[kept:])) for x in moved])
    return np.moveaxis(rows.reshape(shape), last, axes)


def _samples(draw: Draw, *, product: bool, backward: bool = False) -> Iterator[Sample]:
    def arrays(shape: tuple[int, ...]) -> tuple[Array, list[Array]]:
        x = draw.normal(*shape)
        factors = np.sign(x) * np.exp(x / 8) * (draw.uniform(0, 1, *shape) > 0.02)
        return factors if product else 3 * x, [draw.normal(*shape)] * backward

    for k, (shape, axis) in enumerate(_GEOMETRIES * 2):
        x, grad = arrays(shape)
        if k < len(_GEOMETRIES) or 20 < x.size < 1000:
            reverse = k >= len(_GEOMETRIES)
            yield Sample(x, *grad, axis=axis, exclusive=(k + reverse) % 2, reverse=reverse)
    x, grad = arrays((3, 4))
    yield Sample(x, [-2], *grad, axis=1)


def _scan(
    ufunc: np.ufunc, x: Array, axes: Any, *, exclusive: bool, reverse: bool, axis: Any
) -> Any:
    def scan(rows: Array) -> Any:
        step = -1 if reverse else 1
        opened = np.insert(rows[:, ::step], 0, ufunc.identity, 1)
        totals = ufunc.accumulate(opened, 1, np.int64 if x.dtype == bool else x.dtype)
        return (totals[:, :-1] if exclusive else totals[:, 1:])[:, ::step]

    return by_slices(scan, axis if axes is None else axes.ravel().tolist(), x)


reference("cumsum", samples=partial(_samples, product=False))(partial(_scan, np.add))
reference("cumprod", samples=partial(_samples, product=True))(partial(_scan, np.multiply))


def _scan_gradient(name: str, x: Array, axes: Any, grad: Array, *, axis: Any, **flags: Any) -> Any:
    """A scan is linear in each element, so a step from 0 to 1 gives the exact slope."""

    def slopes(rows: Array, grads: Array) -> Array:
        result = np.empty_like(rows)
        for k in range(rows.shape[1]):
            is_k = np.arange(rows.shape[1]) == k
            ends = [
                evaluate(name, [np.where(is_k, end, rows)], flags | {"axis": 1}) for end in (0, 1)
            ]
            result[:, k] = (grads * (ends[1][0] - ends[0][0])).sum(1)
        return result

    if axes is None:
        return by_slices(slopes, axis, x, grad)
    return by_slices(slopes, axes.ravel().tolist(), x, grad), np.ones(axes.shape)


for _name in "cumsum", "cumprod":
    _backward = partial(_samples, product=_name == "cumprod", backward=True)
    reference(f"{_name}_bp", samples=_backward, integers=False)(partial(_scan_gradient, _name))
