"""The convolution primitives, by a loop over the taps."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference

# The shapes of src and of the weights, and the arguments.
_LAYERS: list[tuple[tuple[int, ...], tuple[int, ...], dict[str, Any]]] = [
    ((2, 3, 11), (5, 3, 4), {"strides": 2, "padding": [(3, 1)]}),
    ((0, 2, 5, 5), (3, 2, 2, 2), {}),
    ((1, 6, 7, 9), (20, 3, 3, 2), {"strides": (1, 3), "dilations": (2, 1), "groups": 2}),
    ((2, 9, 6, 7), (9, 1, 3, 3), {"strides": 2, "padding": 1, "groups": 9}),
    ((1, 2, 3, 4, 5), (3, 2, 2, 3, 1), {"padding": (1, 2, 0)}),
    ((3, 32, 15, 14), (36, 32, 3, 3), {"padding": 1}),
    ((4, 40, 13, 13), (24, 40, 1, 1), {}),
]


def _per_axis(values: Any, rank: int) -> Any:
    return values * (rank // len(values))


def window_counts(
    lengths: Any, taps: Any, strides: Any = 1, padding: Any = 0, dilations: Any = 1, **_: Any
) -> tuple[int, ...]:
    amounts = np.asarray(padding)
    padded = lengths + (amounts.sum(1) if amounts.ndim == 2 else 2 * amounts)
    return tuple(((padded - np.subtract(taps, 1) * dilations - 1) // strides + 1).tolist())


def _terms(
    lengths: Any, taps: Any, counts: Any, strides: Any, padding: Any, dilations: Any
) -> Iterator[tuple[Any, Any, Any]]:
    """For each tap, the indices into src, weights and dst of the terms that are not padding."""
    steps = [_per_axis(values, len(taps)) for values in (strides, padding, dilations)]
    for tap in itertools.product(*map(range, taps)):
        positions, windows = [], []
        for k, length, count, stride, (before, _), dilation in zip(
            tap, lengths, counts, *steps, strict=True
        ):
            read = np.arange(count) * stride + k * dilation - before
            windows.append(np.flatnonzero((read >= 0) & (read < length)))
            positions.append(read[windows[-1]])
        yield (..., *np.ix_(*positions)), (..., *tap), (..., *np.ix_(*windows))


def _split(x: Array, axis: int, groups: int) -> Array:
    return x.reshape(*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :])


def _forward_samples(draw: Draw) -> Iterator[Sample]:
    activations = itertools.cycle([None, "relu", "tanh"])
    for k, (src, weights, arguments) in enumerate(_LAYERS):
        scale = np.prod(weights[1:]) ** -0.5  # keeps the sums where an activation bends
        arrays = draw.normal(*src), scale * draw.normal(*weights), draw.normal(weights[0])
        yield Sample(*arrays[: 3 - k % 2], **arguments, activation=next(activations))


def _backward_samples(draw: Draw) -> Iterator[tuple[Array, Array, Array, dict[str, Any]]]:
    for src, weights, arguments in _LAYERS:
        counts = window_counts(src[2:], weights[2:], **arguments)
        diff_dst = draw.normal(src[0], weights[0], *counts)
        yield draw.normal(*src), draw.normal(*weights), diff_dst, arguments


def _data_samples(draw: Draw) -> Iterator[Sample]:
    for src, weights, diff_dst, arguments in _backward_samples(draw):
        yield Sample(diff_dst, weights, src_size=src.shape[2:], **arguments)


def _weights_samples(draw: Draw) -> Iterator[Sample]:
    for src, weights, diff_dst, arguments in _backward_samples(draw):
        yield Sample(src, diff_dst, kernel_size=weights.shape[2:], **arguments)


@reference(samples=_forward_samples)
def convolution_forward(
    src: Array, weights: Array, bias: Array | None, *, groups: int, activation: Any, **window: Any
) -> Any:
    lengths, taps = src.shape[2:], weights.shape[2:]
    counts = window_counts(lengths, taps, **window)
    dst = np.zeros((len(src), len(weights), *counts))
    x, w, y = _split(src, 1, groups), _split(weights, 0, groups), _split(dst, 1, groups)
    for positions, tap, windows in _terms(lengths, taps, counts, **window):
        y[windows] += np.einsum("ngi...,goi->ngo...", x[positions], w[tap])
    if bias is not None:
        dst += bias.reshape(-1, *[1] * len(taps))
    return {None: dst, "relu": np.maximum(dst, 0), "tanh": np.tanh(dst)}[activation]


@reference(samples=_data_samples)
def convolution_backward_data(
    diff_dst: Array, weights: Array, *, src_size: Any, groups: int, **window: Any
) -> Any:
    lengths = _per_axis(src_size, weights.ndim - 2)
    diff_src = np.zeros((len(diff_dst), groups * weights.shape[1], *lengths))
    x, w, y = _split(diff_src, 1, groups), _split(weights, 0, groups), _split(diff_dst, 1, groups)
    for positions, tap, windows in _terms(lengths, w.shape[3:], y.shape[3:], **window):
        x[positions] += np.einsum("ngo...,goi->ngi...", y[windows], w[tap])
    return diff_src


@reference(samples=_weights_samples)
def convolution_backward_weights(
    src: Array, diff_dst: Array, *, kernel_size: Any, groups: int, **window: Any
) -> Any:
    taps = _per_axis(kernel_size, src.ndim - 2)
    diff_weights = np.zeros((diff_dst.shape[1], src.shape[1] // groups, *taps))
    x, w, y = _split(src, 1, groups), _split(diff_weights, 0, groups), _split(diff_dst, 1, groups)
    pixels = "dhw"[: len(taps)]
    for positions, tap, windows in _terms(src.shape[2:], taps, y.shape[3:], **window):
        w[tap] = np.einsum(f"ngi{pixels},ngo{pixels}->goi", x[positions], y[windows])
    return diff_weights, diff_dst.sum((0, *range(2, diff_dst.ndim)))
