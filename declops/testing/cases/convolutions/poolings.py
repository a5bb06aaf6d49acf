"""Poolings, im2col and its kin, and upsampling."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import cycle
from math import prod
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import CASES, Draw, Sample, Samples, reference
from declops.testing.cases.convolutions._windows import (
    first,
    gather,
    pixel_numbers,
    positions,
    restored,
    scatter,
)
from declops.testing.differences import evaluate

# The suite also lays each sample out channels-last, so both the rows and the channels range from
# less than a vector to several blocks of them.
_IMAGES: list[tuple[tuple[int, ...], dict[str, Any]]] = [
    ((2, 3, 4, 6), {"kernel_size": 2, "strides": 2}),
    ((1, 2, 5, 59), {"kernel_size": (2, 3), "padding": "same"}),
    ((1, 59, 3, 5), {"kernel_size": 3, "strides": 2, "padding": 1}),
    ((2, 1, 9, 31), {"kernel_size": (2, 3), "strides": 3, "padding": (-1, 2), "dilations": 2}),
    ((1, 2, 2, 3), {"kernel_size": (1, 2), "padding": (1, 3)}),
    ((1, 3, 71, 101), {"kernel_size": 3, "strides": 2, "padding": 1}),
]
_VOLUMES: list[tuple[tuple[int, ...], dict[str, Any]]] = [
    ((2, 3, 4, 2, 8), {"kernel_size": 2, "strides": 2}),
    ((1, 9, 3, 4, 5), {"kernel_size": (2, 3, 2), "strides": (1, 2, 3), "padding": (1, 0, 1)}),
    ((1, 2, 21, 20, 25), {"kernel_size": 3, "strides": (2, 1, 2), "padding": 1}),
]


def _samples(geometries: Any, *variants: Mapping[str, Any]) -> Samples:
    def samples(draw: Draw) -> Iterator[Sample]:
        for (shape, window), variant in zip(geometries, cycle(variants or [{}])):
            x = restored(3 * draw.normal(*shape), variant.get("channels_last", False))
            yield Sample(x.copy(), **window, **variant)

    return samples


def _with_grad(forward: str, *more: int) -> Samples:
    """The samples of `forward` with a gradient, and then with its outputs at `more`."""

    def samples(draw: Draw) -> Iterator[Sample]:
        for sample in CASES[forward].samples(draw):
            y = evaluate(forward, sample.inputs, sample.arguments)
            extra = [y[k] for k in more]
            yield Sample(*sample.inputs, draw.normal(*y[0].shape), *extra, **sample.arguments)

    return samples


def _lowest(x: Array) -> Any:
    return -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min


def _maxima(x: Array, pixels: Array) -> tuple[Array, Array]:
    """And the winning taps."""
    taps = gather(x, pixels, _lowest(x))
    y = taps.max(2)
    holds_it = ((taps == y[:, :, None]) | (taps != taps)) & (pixels >= 0)
    return y, np.where(holds_it.any(2), holds_it.argmax(2), -1)


def _is_tap(taps: Array, pixels: Array) -> Any:
    return taps[:, :, None] == np.indices(pixels.shape)[0]


def _divisors(pixels: Array, divisor_mode: int) -> Any:
    return {0: np.sum(pixels >= 0, 0), 1: len(pixels)}.get(divisor_mode, 1)


def _norms(x: Array, pixels: Array, p: int) -> Any:
    return np.sum(np.abs(gather(x, pixels)) ** p, 2) ** (1 / p)


def _norm_slopes(x: Array, pixels: Array, p: int) -> Any:
    taps = gather(x, pixels)
    ratios = np.abs(taps) / _norms(x, pixels, p)[:, :, None]
    return np.where(taps == 0, 0, np.sign(taps) * ratios ** (p - 1))


def _define(
    name: str, samples: Samples, values: Callable[..., Any], slopes: Callable[..., Any]
) -> None:
    """A pooling and its gradient, from functions of x, the taps' pixels and the op's option."""

    def pool(
        x: Array, grad: Array | None = None, *, channels_last: bool, unused: int = 0, **window: Any
    ) -> Array:
        x = first(x, channels_last)
        options = [window.pop(k) for k in ("p", "divisor_mode") if k in window]
        if grad is None:
            pixels = pixel_numbers(x.shape[2:], positions(x.shape[2:], **window))
            return restored(values(x, pixels, *options), channels_last)
        grad = first(grad, channels_last)
        pixels = pixel_numbers(x.shape[2:], positions(x.shape[2:], **window, counts=grad.shape[2:]))
        taps = grad[:, :, None] * slopes(x, pixels, *options)
        return restored(scatter(taps, pixels, x.shape[2:]), channels_last)

    reference(name, samples=samples)(pool)
    reference(f"{name}_bp", samples=_with_grad(name), integers=False)(pool)


_LAST = {"channels_last": True}
for _name, _geometries in ("2d", _IMAGES), ("3dnew", _VOLUMES):
    _define(
        f"maxpool{_name}",
        _samples(_geometries, _LAST, {}),
        lambda x, pixels: _maxima(x, pixels)[0],
        lambda x, pixels: _is_tap(_maxima(x, pixels)[1], pixels),
    )
    _define(
        f"avgpool{_name}",
        _samples(_geometries, {}, {"divisor_mode": 1} | _LAST, {"divisor_mode": 2}),
        lambda x, pixels, mode: gather(x, pixels).sum(2) / _divisors(pixels, mode),
        lambda x, pixels, mode: np.ones(pixels.shape) / _divisors(pixels, mode),
    )
_define("pnormpool2d", _samples(_IMAGES, {"p": 1}, _LAST, {"p": 5}), _norms, _norm_slopes)


@reference(samples=_samples(_IMAGES))
def max_pool_with_argmax(x: Array, *, dtype: Any, **window: Any) -> Any:
    pixels = pixel_numbers(x.shape[2:], positions(x.shape[2:], **window))
    y, taps = _maxima(x, pixels)
    numbers = np.broadcast_to(np.arange(prod(x.shape[1:])).reshape(x.shape[1:]), x.shape)
    return y, np.where(taps < 0, -1, np.sum(gather(numbers, pixels) * _is_tap(taps, pixels), 2))


def _older_positions(x: Array, ceil_mode: bool, **window: Any) -> list[Array]:
    counts = []
    for axis, size in enumerate(x.shape[2:]):
        taps, stride, pad = (window[name][axis] for name in ("kernel_size", "strides", "padding"))
        room = size + 2 * pad - (taps - 1) * window.get("dilations", (1, 1, 1))[axis] - 1
        count = int((np.ceil if ceil_mode else np.floor)(room / stride)) + 1
        counts.append(count - ((count - 1) * stride >= size + pad))
    return positions(x.shape[2:], **window, counts=counts)


@reference("avgpool3d_bp", samples=_with_grad("avgpool3d"))
@reference(samples=_samples(_VOLUMES, {}, {"ceil_mode": True, "count_include_pad": True}))
def avgpool3d(
    x: Array, grad: Array | None = None, *, count_include_pad: bool, **window: Any
) -> Any:
    sizes, per_axis = x.shape[2:], _older_positions(x, **window)
    pixels = counted = pixel_numbers(sizes, per_axis)
    if count_include_pad:
        pads = window["padding"]
        shifted = [at + pad for at, pad in zip(per_axis, pads, strict=True)]
        counted = pixel_numbers(np.add(sizes, np.multiply(2, pads)), shifted)
    if grad is None:
        return gather(x, pixels).sum(2) / _divisors(counted, 0)
    return scatter(grad[:, :, None] * np.ones(pixels.shape) / _divisors(counted, 0), pixels, sizes)


@reference(samples=_samples(_VOLUMES, {}, {"ceil_mode": True}, {"dilations": (1, 2, 3)}))
def maxpool3d(x: Array, **window: Any) -> Any:
    return _maxima(x, pixel_numbers(x.shape[2:], _older_positions(x, **window)))


@reference(samples=_with_grad("maxpool3d", 1))
def maxpool3d_bp(x: Array, grad: Array, indices: Array, **window: Any) -> Array:
    pixels = pixel_numbers(x.shape[2:], _older_positions(x, **window))
    return scatter(grad[:, :, None] * _is_tap(indices, pixels), pixels, x.shape[2:])


def _column_pixels(x: Array, *, same_count: bool, **window: Any) -> Array:
    counts = [at.shape[1] for at in positions(x.shape[2:], **window, same=same_count)]
    return pixel_numbers(x.shape[2:], positions(x.shape[2:], **window, counts=counts))


@reference(samples=_samples(_IMAGES, {"pad_value": 1}, {}, {"same_count": True}))
def im2col(x: Array, *, pad_value: float, **window: Any) -> Array:
    taps = gather(x, _column_pixels(x, **window), pad_value)
    return taps.reshape(*x.shape[:2], *window["kernel_size"], *taps.shape[3:])


@reference(samples=_with_grad("im2col"))
def im2col_bp(x: Array, grad: Array, *, pad_value: float, **window: Any) -> Array:
    pixels = _column_pixels(x, **window)
    return scatter(grad.reshape(x.shape[:2] + pixels.shape), pixels, x.shape[2:])


def _column_samples(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw.normal(2, 3, 2, 3, 4, 19), height=5, width=21)
    yield Sample(draw.normal(1, 2, 2, 2, 3, 4), strides=2, padding=(1, -1), height=2, width=13)
    yield Sample(draw.normal(2, 4, 3, 3, 30, 30), dilations=2, padding=2, height=30, width=30)


@reference(samples=_column_samples)
def col2im(columns: Array, *, height: int, width: int, unused: int, **window: Any) -> Array:
    sizes = height, width
    per_axis = positions(sizes, columns.shape[2:4], **window, counts=columns.shape[4:])
    pixels = pixel_numbers(sizes, per_axis)
    return scatter(columns.reshape(columns.shape[:2] + pixels.shape), pixels, sizes)


@reference(
    samples=_samples(_IMAGES, {"mode": "pnorm", "p": 3}, {}, {"mode": "mean", "same_count": True})
)
def pooling2d(x: Array, *, mode: str, p: int, **window: Any) -> Any:
    pixels = _column_pixels(x, **window)
    if mode == "pnorm":
        return _norms(x.astype(np.float64), pixels, p)
    return {"max": np.max, "mean": np.mean}[mode](gather(x, pixels), 2)  # type: ignore[operator]


def _dilation_samples(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw.normal(2, 5, 6, 3), draw.normal(2, 3, 3), dilations=(2, 1), strides=(1, 2))
    yield Sample(draw.normal(1, 8, 4, 59), draw.normal(2, 3, 59), same=True, strides=(4, 1))
    yield Sample(
        draw.normal(1, 4, 5, 2), draw.normal(2, 2, 2), [1, 1, 2, 1], [1, 2, 1, 1], same=True
    )
    yield Sample(draw.normal(2, 40, 40, 8), draw.normal(3, 3, 8), same=True)


@reference(samples=_dilation_samples)
def dilation2d(
    x: Array, weights: Array, dilations_input: Any, strides_input: Any, **window: Any
) -> Array:
    if dilations_input is not None:
        window |= {"dilations": dilations_input[1:3], "strides": strides_input[1:3]}
    per_axis = positions(x.shape[1:3], weights.shape[:2], padding=(0, 0), **window)
    pixels = pixel_numbers(x.shape[1:3], [at - at.min(initial=2**62).clip(0) for at in per_axis])
    per_tap = weights.reshape(len(pixels), x.shape[3]).T[..., None, None]
    sums = gather(first(x, True), pixels) + per_tap
    return restored(sums.max(2, where=pixels >= 0, initial=_lowest(x)), True)


def _upsampling_samples(draw: Draw, rank: int) -> Iterator[Sample]:
    yield Sample(draw.normal(2, *(2, 3, 4)[:rank], 5))
    yield Sample(
        draw.normal(2, 3, *(2, 3, 19)[-rank:]), factors=(2, 1, 3)[-rank:], channels_last=False
    )
    yield Sample(draw.normal(2, 8, *(2, 30, 45)[-rank:]), channels_last=False)
    yield Sample(draw.normal(2, *(2, 3, 41)[-rank:], 3), factors=(1, 3, 2)[-rank:])


def _upsampled(x: Array, *, factors: tuple[int, ...], channels_last: bool) -> Array:
    for axis, factor in enumerate(factors, 2 - channels_last):
        x = x.repeat(factor, axis)
    return x


def _block_sums(x: Array, grad: Array, *, channels_last: bool) -> Any:
    pairs = [(n, whole // max(n, 1)) for n, whole in zip(x.shape, grad.shape, strict=True)]
    return grad.reshape([n for pair in pairs for n in pair]).sum(tuple(range(1, 2 * x.ndim, 2)))


def _block_samples(draw: Draw, forward: str) -> Iterator[Sample]:
    for sample in _with_grad(forward)(draw):
        yield Sample(*sample.inputs, channels_last="channels_last" not in sample.arguments)


for _rank in 2, 3:
    _name = f"upsampling{_rank}d"
    reference(_name, samples=partial(_upsampling_samples, rank=_rank))(_upsampled)
    reference(f"{_name}_bp", samples=partial(_block_samples, forward=_name))(_block_sums)
