"""Extremes, the largest few, and percentiles."""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference
from declops.testing.cases.reductions.reductions import distinct_axes, groups
from declops.testing.differences import gradient_of


def _flat_groups(x: Array, axis: Any, keepdims: bool) -> Array:
    """The result's shape, and then one axis for the group."""
    axes = distinct_axes(axis, x)
    moved = np.moveaxis(x, axes, range(-len(axes), 0))
    shape = [1 if a in axes else n for a, n in enumerate(x.shape) if keepdims or a not in axes]
    return moved.reshape(*shape, prod(x.shape[a] for a in axes))


def _searches(draw: Draw) -> Iterator[Sample]:
    yield from groups(draw)
    yield Sample(draw.normal(3, 40), axis=1, dtype="uint8")


def _search(name: str, find: Callable[[Array], Any]) -> None:
    @reference(name, samples=_searches)
    def positions(x: Array, *_: None, axis: Any, keepdims: bool, dtype: Any) -> Any:
        return find(_flat_groups(x, axis, keepdims))


_search("argmax", lambda rows: rows.argmax(-1))
_search("argmin", lambda rows: rows.argmin(-1))
_search("argamax", lambda rows: abs(rows.astype(float)).argmax(-1))
_search("argamin", lambda rows: abs(rows.astype(float)).argmin(-1))


def _nth_samples(draw: Draw) -> Iterator[Sample]:
    for shape, n in ((2, 3, 5), 4), ((3, 90), 0), ((30, 1100), 400):
        yield from (Sample(3 * draw.normal(*shape), n=n, descending=flag) for flag in (0, 1))


@reference(samples=_nth_samples)
def nth_element(x: Array, *, n: int, descending: bool) -> Any:
    return np.sort(x)[..., -1 - n if descending else n]


def _top_samples(draw: Draw) -> Iterator[Sample]:
    for shape, k in ((2, 3, 5), 5), ((4, 0), 0), ((1, 90), 70), ((3, 290), 3), ((30, 1100), 40):
        for in_order in True, False:
            yield Sample(3 * draw.normal(*shape), k=k, sorted=in_order)


@reference(samples=_top_samples)
def top_k(x: Array, *, k: int, sorted: bool) -> Any:
    indices = x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1][..., :k]
    indices = indices if sorted else np.sort(indices)
    return np.take_along_axis(x, indices, -1), indices


gradient_of("top_k")


def _labels(draw: Draw) -> Iterator[Sample]:
    for rows, classes, k in (9, 5, 2), (20, 37, 20), (400, 100, 30):
        yield Sample(draw.normal(rows, classes), draw.integers(-1, classes + 1, rows), k=k)


@reference(samples=_labels)
def in_top_k(predictions: Array, labels: Array, *, k: int) -> Any:
    pairs = zip(predictions, labels, strict=True)
    return np.array([0 <= t < row.size and np.sum(row > row[t]) < k for row, t in pairs], bool)


def _percentiles(draw: Draw) -> Iterator[Sample]:
    yield from groups(draw, q=37.5)
    for interpolation in "lower", "higher", "nearest":
        yield Sample(draw.normal(2, 4), q=50, interpolation=interpolation, axis=1)


@reference(samples=_percentiles)
def percentile(x: Array, *, q: float, interpolation: str, keepdims: bool, axis: Any) -> Any:
    ordered = np.sort(_flat_groups(x, axis, keepdims))
    h = (ordered.shape[-1] - 1) * q / 100
    position = {"lower": np.floor(h), "higher": np.ceil(h), "nearest": np.ceil(h - 0.5)}
    return ordered[..., int(position[interpolation])]


gradient_of("percentile")
