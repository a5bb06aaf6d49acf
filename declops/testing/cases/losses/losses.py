"""Losses."""

from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, Samples, reference

_REDUCTIONS = ("none", "sum", "weighted_mean", "mean")
# The shapes of the predictions and of the weights.
_ELEMENTWISE = [((), (1, 1)), ((0, 3), (3,)), ((2, 3, 11), (3, 1)), ((5,), (5,))]
_BY_ROWS = [((7,), ()), ((0, 3), (0, 1)), ((2, 3, 11), (3, 1)), ((4, 40), (4, 1))]


def _weighted(shapes: list[Any], probabilities: bool = False, **arguments: Any) -> Samples:
    def samples(draw: Draw) -> Iterator[Sample]:
        calls = [(*pair, _REDUCTIONS[k % 4]) for k, pair in enumerate(shapes)]
        calls += [(*shapes[2], reduction) for reduction in ("none", "sum", "mean")]
        for k, (shape, weights, reduction) in enumerate([*calls, ((131, 257), (131, 1), "mean")]):
            p = draw.uniform(0.05, 0.95, *shape) if probabilities else 3 * draw.normal(*shape)
            inputs = p, draw.uniform(0.6, 3, *weights), draw.uniform(0, 1, *shape)
            yield Sample(*inputs, reduction=reduction, **arguments if k % 2 else {})
        for mask in [[True], [False]], False:
            yield Sample(draw.uniform(0.1, 0.9, 2, 3), mask, draw.uniform(0, 1, 2, 3))

    return samples


def _reduced(losses: Any, weights: Array, reduction: str) -> Any:
    weights = np.broadcast_to(weights.item() if weights.size == 1 else weights, np.shape(losses))
    if reduction == "none":
        return weights * losses
    divisor = {"sum": 1, "weighted_mean": weights.sum(), "mean": np.count_nonzero(weights)}
    return np.sum(weights * losses) / divisor[reduction] if divisor[reduction] else 0.0


def _define(name: str, losses: Callable[..., Any], samples: Samples, **options: Any) -> None:
    @reference(name, samples=samples, **options)
    def loss(p: Array, weights: Array, z: Array, *, reduction: str, **arguments: Any) -> Any:
        return _reduced(losses(p, z, **arguments), weights, reduction)


def _huber(p: Array, z: Array, delta: float) -> Any:
    return np.where(abs(p - z) <= delta, (p - z) ** 2 / 2, delta * (abs(p - z) - delta / 2))


def _logarithmic(p: Array, z: Array, epsilon: float) -> Any:
    return -z * np.log(p + epsilon) - (1 - z) * np.log(1 - p + epsilon)


def _logistic(p: Array, z: Array, label_smoothing: float) -> Any:
    return np.logaddexp(0, p) - p * (z + label_smoothing * (0.5 - z))


def _poisson(p: Array, z: Array, compute_full_loss: bool) -> Any:
    stirling = np.where(z > 1, z * np.log(z) - z + np.log(2 * np.pi * z) / 2, 0)
    return np.exp(p) - z * p + compute_full_loss * stirling


def _counts(draw: Draw) -> Iterator[Sample]:
    for sample in _weighted(_ELEMENTWISE, compute_full_loss=True)(draw):
        p, weights, z = sample.inputs
        yield Sample(p / 3, weights, 4 * z, **sample.arguments)


_plain = partial(_weighted, _ELEMENTWISE)
_define("absolute_difference_loss", lambda p, z: abs(p - z), _plain())
_define("mean_sqerr_loss", lambda p, z: (p - z) ** 2, _plain())
_define("huber_loss", _huber, _plain(delta=2.5))
_define("hinge_loss", lambda p, z: np.maximum(0, 1 - (2 * z - 1) * p), _plain())
_define("log_loss", _logarithmic, _plain(probabilities=True, epsilon=0.01))
_define("sigm_cross_entropy_loss", _logistic, _plain(label_smoothing=0.2))
_define("log_poisson_loss", _poisson, _counts)
_define(
    "cosine_distance_loss",
    lambda p, z, axis: 1 - np.sum(p * z, axis, keepdims=True),
    _weighted(_BY_ROWS),
)

# Short and long rows, few and many columns, and enough of each to be shared among threads.
_GEOMETRIES = [
    ((3, 0), 1), ((5, 1), -1), ((19, 10), -1), ((11, 77), 1), ((9, 2), 0), ((2, 21, 19), 1),
    ((1500, 7), 1), ((21, 1001), 1), ((41, 600), 0),
]  # fmt: skip


def _lines(draw: Draw) -> Iterator[Sample]:
    for shape, axis in _GEOMETRIES:
        yield Sample(3 * draw.normal(*shape), draw.uniform(0, 1, *shape), axis=axis)


@reference(samples=_lines)
def softmax_cross_entropy_loss_with_logits(p: Array, z: Array, *, axis: int) -> Any:
    return np.sum(z * (np.logaddexp.reduce(p, axis, keepdims=True) - p), axis)


def _numbered_classes(draw: Draw) -> Iterator[Sample]:
    for shape in (4,), (0, 3), (19, 10), (2, 3, 77), (1500, 7), (21, 1001):
        yield Sample(draw.integers(0, shape[-1], *shape[:-1]), 3 * draw.normal(*shape))


@reference(samples=_numbered_classes)
def sparse_softmax_cross_entropy_loss_with_logits(labels: Array, p: Array) -> Any:
    return softmax_cross_entropy_loss_with_logits(p, np.eye(p.shape[-1])[labels], axis=-1)


def _classifications(draw: Draw) -> Iterator[Sample]:
    shapes = [((7,), ()), ((0, 3), (0, 1)), ((2, 3, 11), (3,)), ((4, 40), (4, 1))]
    yield from _weighted(shapes, label_smoothing=0.2)(draw)


@reference(samples=_classifications)
def softmax_cross_entropy_loss(
    p: Array, weights: Array, z: Array, *, label_smoothing: float, reduction: str
) -> Any:
    smoothed = z + label_smoothing * (np.ones_like(z) / z.shape[-1] - z)
    losses = softmax_cross_entropy_loss_with_logits(p, smoothed, axis=-1)
    return _reduced(losses, weights[..., 0] if weights.ndim == p.ndim else weights, reduction)


def _batches(draw: Draw) -> Iterator[Sample]:
    for shape, weights in [*_BY_ROWS, ((3, 5), (3, 5)), ((131, 257), ())]:
        yield Sample(3 * draw.normal(*shape), draw.uniform(0.6, 3, *weights), draw.normal(*shape))
    yield Sample(draw.normal(3, 3), [[0, 0, 0], [0, 2, 1], [1, 1, 1]], draw.normal(3, 3))
    for reduction in _REDUCTIONS:
        yield Sample(
            draw.normal(4, 2, 3),
            draw.uniform(1, 2, 4, 1, 1),
            draw.normal(4, 2, 3),
            reduction=reduction,
        )


@reference(samples=_batches)
def mean_pairwssqerr_loss(p: Array, weights: Array, z: Array, *, reduction: str | None) -> Any:
    axes = tuple(range(1, p.ndim))
    if reduction:  # twice the mean over all pairs
        d = (p - z).reshape(len(p), prod(p.shape[1:]))
        count = max(d.shape[1] ** 2 - d.shape[1], 1)
        pairs = np.sum((d[:, None] - d[..., None]) ** 2, (1, 2)) / count
        losses = 2 * np.expand_dims(pairs if d.size else np.nan * pairs, axes)
        return _reduced(losses, weights, reduction)
    n = np.count_nonzero(np.broadcast_to(weights, p.shape), axes, keepdims=True)
    first, second = (np.sum((p - z) ** power, axes, keepdims=True) / n for power in (1, 2))
    return np.sum(np.where(n, 2 * (second - first**2), 0) * weights)
