"""Attention, and the rotary embedding."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference


def _operands(
    draw: Draw,
    batch: int,
    heads: int,
    groups: int,
    queries: int,
    keys: int,
    width: int,
    values: int,
) -> list[Array]:
    shapes = (heads, queries, width), (groups, keys, width), (groups, keys, values)
    return [draw.normal(batch, *shape) for shape in shapes]


def _samples(draw: Draw) -> Iterator[Sample]:
    yield Sample(*_operands(draw, 2, 2, 2, 3, 5, 4, 6))
    yield Sample(*_operands(draw, 2, 6, 3, 1, 7, 5, 16), None, [7, 2], scale=0.3)
    yield Sample(*_operands(draw, 2, 4, 2, 9, 6, 3, 2), draw.normal(4, 9, 6), [4, 6], causal=True)
    yield Sample(*_operands(draw, 3, 3, 1, 7, 5, 2, 3), draw.normal(3, 1, 7, 5) > 0.5)
    yield Sample(*_operands(draw, 2, 4, 2, 1, 600, 32, 32), draw.normal(600) > -1, [600, 257])
    yield Sample(*_operands(draw, 2, 4, 2, 150, 211, 24, 19), None, [211, 170], causal=True)


@reference(samples=_samples, integers=False, extremes=False)
def attention(
    q: Array, k: Array, v: Array, mask: Any, lengths: Any, *, causal: bool, scale: float | None
) -> Any:
    k, v = (np.repeat(x, q.shape[1] // max(x.shape[1], 1), 1) for x in (k, v))
    scores = q @ k.mT * (max(q.shape[3], 1) ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    for n, sample in enumerate(scores):
        length = k.shape[2] if lengths is None else int(lengths[n])
        for t in range(q.shape[2]):
            sample[:, t, max(length - (q.shape[2] - 1 - t) * causal, 0) :] = -np.inf
    total = np.logaddexp.reduce(scores, -1, keepdims=True)
    return np.exp(scores - np.where(total == -np.inf, 0, total)) @ v


def _gradient_samples(draw: Draw) -> Iterator[Sample]:
    for sample in _samples(draw):
        (q, _, v, *_), inputs = sample.inputs, [*sample.inputs, None, None][:5]
        yield Sample(*inputs, draw.normal(*q.shape[:3], v.shape[3]), **sample.arguments)


@reference(samples=_gradient_samples, integers=False, extremes=False, tolerance=2)
def attention_bp(
    q: Array, k: Array, v: Array, mask: Any, lengths: Any, grad: Array, **arguments: Any
) -> Any:
    (batch, groups, keys, _), share = k.shape, q.shape[1] // max(k.shape[1], 1)
    each_key = np.broadcast_to(np.eye(keys), (batch, groups, keys, keys))
    weights = attention(q, k, each_key, mask, lengths, **arguments)
    grad = np.broadcast_to(grad, (*q.shape[:3], v.shape[3]))
    of_weights = grad @ np.repeat(v, share, 1).mT
    of_scores = weights * (of_weights - (weights * of_weights).sum(-1, keepdims=True))
    of_scores *= arguments["scale"] or max(q.shape[3], 1) ** -0.5
    by_head = of_scores.mT @ q, weights.mT @ grad
    by_group = [x.reshape(batch, groups, share, *x.shape[2:]).sum(2) for x in by_head]
    return [of_scores @ np.repeat(k, share, 1), *by_group]


def _rotations(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw.normal(3, 6), [0, 1, 7])
    yield Sample(draw.normal(2, 3, 4, 8), draw.integers(0, 5000, 2, 4), interleaved=True)
    yield Sample(draw.normal(2, 3, 4), draw.normal(2, 3), base=100.0)
    yield Sample(draw.normal(2, 5, 70, 64), np.arange(70))


@reference(samples=_rotations, extremes=False)
def rope(x: Array, positions: Array, *, base: float, interleaved: bool) -> Any:
    pairs = np.arange(half := x.shape[-1] // 2)
    first, second = (2 * pairs, 2 * pairs + 1) if interleaved else (pairs, pairs + half)
    if positions.ndim == 2:
        positions = np.expand_dims(positions, tuple(range(1, x.ndim - 2)))
    turns = np.exp(1j * (positions[..., None] / base ** (pairs / max(half, 1))))
    points, y = (x[..., first] + 1j * x[..., second]) * turns, np.empty(x.shape)
    y[..., first], y[..., second] = points.real, points.imag
    return y
