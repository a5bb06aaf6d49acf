"""Sums, means, products and extremes over axes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, each_shape, reference
from declops.testing.differences import gradient_of

# Short and long rows, few and many columns, several runs of axes, and pieces for the threads.
GEOMETRIES = [
    ((), None), ((19, 3), -1), ((3, 77), 1), ((21, 11), 0), ((3, 4, 2, 5), (3, 0, -1)),
    ((7001, 3), 0), ((70, 1100), 0), ((2, 35001), None),
]  # fmt: skip


def groups(draw: Draw, **arguments: Any) -> Iterator[Sample]:
    for k, (shape, axis) in enumerate(GEOMETRIES):
        yield Sample(3 * draw.normal(*shape), axis=axis, keepdims=k % 2, **arguments)


def _factors(draw: Draw) -> Iterator[Sample]:
    for shape, axis in GEOMETRIES:
        yield Sample(np.exp(0.02 * draw.normal(*shape)) * np.sign(draw.normal(*shape)), axis=axis)
    yield Sample([[2.0, 0.0, 5.0], [0.0, 3.0, 0.0], [2.0, 3.0, -4.0]], axis=1)


def distinct_axes(axis: tuple[int, ...] | None, x: Array) -> tuple[int, ...]:
    return tuple(sorted({a % x.ndim for a in axis or range(x.ndim)}))


def define(name: str, function: Callable[..., Any], samples: Any = groups) -> None:
    """A reduction and its gradient op, from a function with NumPy's `axis` and `keepdims`."""

    @reference(name, samples=samples)
    def reduce(x: Array, *, axis: Any, **arguments: Any) -> Any:
        return function(x, axis=distinct_axes(axis, x), **arguments)

    gradient_of(name)


def mean(x: Array, axis: tuple[int, ...], keepdims: bool = True) -> Any:
    """`numpy.mean`, without its warning at an empty group."""
    count = np.prod([x.shape[a] for a in axis], dtype=float)
    return np.sum(x, axis, float, keepdims=keepdims) / count


define("reduce_sum", np.sum)
define("reduce_mean", mean)
define("reduce_prod", np.prod, _factors)
define("reduce_max", np.max)
define("reduce_min", np.min)


def _dot_samples(draw: Draw) -> Iterator[Sample]:
    sample = partial(Sample, draw.normal(3, 4, 5), draw.normal(3, 4, 5))
    yield sample(draw.normal(3, 5), axis=1)
    yield sample(draw.normal(1, 4, 1), axis=(0, 2))
    yield sample(draw.normal(), axis=0)


@reference(samples=_dot_samples)
def reduce_dot_bp(x: Array, y: Array, grad: Array, *, axis: Any, keepdims: bool) -> Any:
    kept = np.sum(x, distinct_axes(axis, x), keepdims=True).shape
    return y * grad.reshape(kept if grad.size != 1 else ()).astype(float)


@reference(samples=each_shape([(3, 3), (2, 5, 4), (2, 3, 2, 7), (600, 60, 2)]))
def trace(x: Array) -> Any:
    return np.trace(x, axis1=-2, axis2=-1)


def _truths(draw: Draw, share: float) -> Iterator[Sample]:
    for sample in groups(draw):
        (x,) = sample.inputs
        yield Sample(x * (draw.uniform(0, 1, *x.shape) < share), **sample.arguments)


@reference(samples=partial(_truths, share=0.05))
def any_(x: Array, *, axis: Any, keepdims: bool) -> Any:
    return np.any(x, distinct_axes(axis, x), keepdims=keepdims)


@reference(samples=partial(_truths, share=0.95))
def all_(x: Array, *, axis: Any, keepdims: bool) -> Any:
    return np.all(x, distinct_axes(axis, x), keepdims=keepdims)
