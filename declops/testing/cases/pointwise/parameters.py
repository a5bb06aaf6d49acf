"""Biases, learnt slopes and descent steps."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import ELEMENTWISE_SHAPES, Draw, Sample, each_shape, reference
from declops.testing.differences import gradient_of


def slopes(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw.normal(7), draw.normal())
    yield Sample(draw.normal(2, 3, 4), draw.normal(4, 3))
    yield Sample(draw.normal(2, 3, 4, 5), draw.normal(3), shared_axes=(2, -1, 0, 3))
    yield Sample(draw.normal(131, 257), draw.normal(257))


@reference(samples=slopes)
def prelu(x: Array, alpha: Array, *, shared_axes: tuple[int, ...]) -> Any:
    shape = np.array(x.shape, int)
    shape[:1] = shape[list(shared_axes)] = 1
    return np.where(x < 0, alpha.reshape(shape) * x, x)


gradient_of("prelu")


def biases(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw.normal(5), draw.normal(5, 1))
    yield Sample(draw.normal(4, 1), draw.normal())
    yield Sample(draw.normal(2, 3, 3, 3), draw.normal(1, 3), axis=1)
    yield Sample(draw.normal(131, 257), draw.normal(257))


@reference(samples=biases)
def biasadd(x: Array, bias: Array, *, axis: int) -> Any:
    return np.moveaxis(np.moveaxis(x, axis, -1) + bias.ravel(), -1, axis)


def biases_and_grads(draw: Draw) -> Iterator[Sample]:
    for shape, bias, axis in ((5,), (5, 1), 0), ((2, 3, 4), (3,), 1), ((900, 40), (1, 40), -1):
        yield Sample(draw.normal(*shape), draw.normal(*bias), draw.normal(*shape), axis=axis)


@reference(samples=biases_and_grads)
def biasadd_bp(x: Array, bias: Array, grad: Array, *, axis: int) -> Any:
    others = tuple(a for a in range(x.ndim) if a != axis % x.ndim)
    return grad, grad.sum(others, float).reshape(bias.shape)


def axpy_samples(draw: Draw) -> Iterator[Sample]:
    yield from each_shape(ELEMENTWISE_SHAPES, 2, {"alpha": -1.5})(draw)
    yield Sample(draw.normal(5), draw.normal(5), draw.normal(1, 1))


@reference(samples=axpy_samples)
def axpy(x: Array, y: Array, alpha_input: Array | None, *, alpha: float) -> Any:
    return (alpha if alpha_input is None else alpha_input.item()) * x + y


def steps(draw: Draw) -> Iterator[Sample]:
    yield from each_shape(ELEMENTWISE_SHAPES, 2, {"learning_rate": 0.25})(draw)
    yield Sample(draw.normal(2, 3), draw.normal(2, 3), draw.normal(3))


@reference(samples=steps)
def apply_sgd(x: Array, grad: Array, rate: Array | None, *, learning_rate: Any) -> Any:
    return x - (learning_rate if rate is None else rate.flat[0]) * grad
