"""libnd4j's convolutions. The primitives under them have large samples of their own."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import prod
from typing import Any

import attrs
import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import CASES, Case, Draw, Sample, Samples, reference
from declops.testing.cases.convolutions._windows import (
    first,
    gather,
    pixel_numbers,
    positions,
    restored,
    scatter,
)
from declops.testing.differences import evaluate, gradient_of

_PLAIN: dict[str, Any] = {"kernel_size": None, "strides": (1, 1), "padding": (0, 0)}


def _standard(
    weights: Array, channels_last: bool, weights_format: str | None = None, **_: Any
) -> Array:
    """As [O, C, ...]."""
    if weights_format == "OYXI":
        return np.moveaxis(weights, -1, 1)
    is_spatial_first = weights_format == "YXIO" if weights_format else channels_last
    return np.moveaxis(weights, (-1, -2), (0, 1)) if is_spatial_first else weights


def _filters(weights: Array) -> Array:
    return weights.reshape(*weights.shape[:2], prod(weights.shape[2:]))


def _finish(y: Array, bias: Array | None, channels_last: bool) -> Array:
    return restored(y if bias is None else y + bias.reshape(-1, *[1] * (y.ndim - 2)), channels_last)


def _samples(rank: int, filters: int = 3, outputs: int = 3, *, transposed: bool = False) -> Samples:
    """Two input channels; the weights' other channel axis has the length `filters`."""

    def samples(draw: Draw) -> Iterator[Sample]:
        sizes, taps = (2, 3, 4)[-rank:], (1, 3, 2)[-rank:]
        channels = (2, filters) if transposed else (filters, 2)
        named = {"weights_format": "OIYX"} if transposed and rank == 3 else {}
        x, weights = draw.normal(2, 2, *sizes), draw.normal(*channels, *taps)
        yield Sample(x, weights, draw.normal(outputs), padding=1, strides=2, **named)
        yield Sample(
            x, weights, padding=(0, 0, -1)[-rank:], kernel_size=taps, weights_format="OIYX"
        )
        if rank == 1:
            yield Sample(x, weights, dilations=2, causal=True)
        other = np.moveaxis(weights, 1, -1).copy()
        x, weights = restored(x[:1], True).copy(), np.moveaxis(weights, (0, 1), (-1, -2)).copy()
        window = {"padding": "same", "strides": (1, 1, 4)[-rank:]}
        yield Sample(x, weights, draw.normal(1, outputs), **window, channels_last=True)
        if rank > 1:
            yield Sample(x, weights, same=True, dilations=2, channels_last=True)
        yield Sample(x, other, channels_last=True, weights_format="OYXI")

    return samples


def _convolve(
    subscripts: str,
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    channels_last: bool = False,
    **window: Any,
) -> Array:
    weights = _standard(weights, channels_last, window.pop("weights_format", None))
    x, window["kernel_size"] = first(x, channels_last), weights.shape[2:]
    pixels = pixel_numbers(x.shape[2:], positions(x.shape[2:], **window))
    y = np.einsum(subscripts, _filters(weights), gather(x, pixels))
    y = y.reshape(len(x), prod(y.shape[1 : 1 - pixels.ndim]), *pixels.shape[1:])
    return _finish(y, bias, channels_last)


_dense = partial(_convolve, "oct,nct...->no...")
_depthwise = partial(_convolve, "mct,nct...->ncm...")

for _name, _rank in ("conv1d", 1), ("conv2d", 2), ("conv3dnew", 3):
    reference(_name, samples=_samples(_rank))(_dense)
reference("depthwise_conv2d", samples=_samples(2, outputs=6))(_depthwise)


def _pointwise_samples(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw.normal(2, 3, 4, 5), draw.normal(6, 3, 1, 1), draw.normal(6, 1))
    yield Sample(draw.normal(2, 30, 40, 9), draw.normal(1, 1, 9, 17), channels_last=True)


reference("pointwise_conv2d", samples=_pointwise_samples)(partial(_dense, **_PLAIN))


def _separable_samples(draw: Draw) -> Iterator[Sample]:
    for k, sample in enumerate(_samples(2, filters=2, outputs=4)(draw)):
        shape = (1, 1, 4, 4) if "channels_last" in sample.arguments else (4, 4, 1, 1)
        shape = (4, 1, 1, 4) if sample.arguments.get("weights_format") == "OYXI" else shape
        point_weights = [draw.normal(*shape)] * (k in (1, 2, 4))
        yield Sample(*sample.inputs[:2], *point_weights, *sample.inputs[2:], **sample.arguments)


@reference(samples=_separable_samples)
def sconv2d(x: Array, depth_weights: Array, point_weights: Any, bias: Any, **window: Any) -> Array:
    if point_weights is None or point_weights.ndim != 4:
        return _depthwise(x, depth_weights, point_weights if bias is None else bias, **window)
    y = _depthwise(x, depth_weights, **window)
    layouts = {name: window[name] for name in ("channels_last", "weights_format")}
    return _dense(y, point_weights, bias, **layouts, **_PLAIN)


def _transposed(
    x: Array,
    weights: Array,
    bias: Array | None,
    sizes: Sequence[int],
    *,
    channels_last: bool = False,
    **window: Any,
) -> Array:
    weights = _standard(weights, channels_last, window.pop("weights_format", None))
    x, window["kernel_size"] = first(x, channels_last), weights.shape[2:]
    pixels = pixel_numbers(sizes, positions(sizes, **window, counts=x.shape[2:]))
    taps = np.einsum("cot,nc...->not...", _filters(weights), x)
    return _finish(scatter(taps, pixels, sizes), bias, channels_last)


def _grown(sizes: Any, taps: Any, *, strides: Any, padding: Any, dilations: Any, **_: Any) -> Any:
    reach = np.subtract(sizes, 1) * strides + np.subtract(taps, 1) * dilations
    return reach + 1 - np.multiply(2, padding)


@reference(samples=_samples(2, transposed=True))
def deconv2d(x: Array, weights: Array, bias: Array | None, **window: Any) -> Array:
    sizes = first(x, window["channels_last"]).shape[2:]
    if window["same"] or window["padding"] == "same":
        return _transposed(x, weights, bias, np.multiply(sizes, window["strides"]), **window)
    taps = _standard(weights, **window).shape[2:]
    return _transposed(x, weights, bias, _grown(sizes, taps, **window), **window)


reference("deconv3d", samples=_samples(3, transposed=True))(deconv2d)

for _name in "conv1d", "conv2d", "conv3dnew", "depthwise_conv2d", "deconv2d", "deconv3d", "sconv2d":
    gradient_of(_name)


def _with_grad_second(case: Case) -> Case:
    def samples(draw: Draw) -> Iterator[Sample]:
        for sample in case.samples(draw):
            x, *parameters, grad = sample.inputs
            yield Sample(x, grad, *parameters, **sample.arguments)

    def differences(x: Array, grad: Array, *parameters: Any, **window: Any) -> Any:
        return case.reference(x, *parameters, grad, **window)

    return attrs.evolve(case, samples=samples, reference=differences)


CASES["sconv2d_bp"] = _with_grad_second(CASES["sconv2d_bp"])


def _input_samples(draw: Draw) -> Iterator[Sample]:
    for sample in CASES["conv2d_bp"].samples(draw):
        x, weights, *_, grad = sample.inputs
        yield Sample(np.asarray(x).shape, weights, grad, **sample.arguments)


@reference("conv2d_input_bp", "deconv2d_tf", samples=_input_samples)
def conv2d_input_bp(input_shape: Array, weights: Array, grad: Array, **window: Any) -> Array:
    sizes = input_shape[1:3] if window["channels_last"] else input_shape[2:]
    return _transposed(grad, weights, None, sizes.tolist(), **window)


def _older_samples(draw: Draw, **arguments: Any) -> Iterator[Sample]:
    x, weights, bias = draw.normal(2, 2, 2, 3, 4), draw.normal(2, 2, 1, 3, 2), draw.normal(2)
    yield Sample(x, weights, bias, strides=(1, 2, 3), padding=(0, 1, 2), **arguments)
    yield Sample(x, weights, bias, use_bias=False)


@reference(samples=_older_samples)
def conv3d(x: Array, weights: Array, bias: Array | None, *, use_bias: bool, **window: Any) -> Array:
    return _dense(x, weights, bias if use_bias else None, **window)


@reference(samples=partial(_older_samples, dilations=(3, 1, 2), output_padding=(2, 1, 0)))
def fullconv3d(
    x: Array, weights: Array, bias: Any, *_: Any, output_padding: Any, use_bias: bool, **window: Any
) -> Array:
    sizes = _grown(x.shape[2:], weights.shape[2:], **window) + output_padding
    return _transposed(x, weights, bias if use_bias else None, sizes, **window)


def _older_gradient_samples(forward: str, *names: str, **arguments: Any) -> Samples:
    def samples(draw: Draw) -> Iterator[Sample]:
        for sample in CASES[forward].samples(draw):
            grad = draw.normal(*evaluate(forward, sample.inputs, sample.arguments)[0].shape)
            arrays = {"x": sample.inputs[0], "weights": sample.inputs[1], "grad": grad}
            yield Sample(*[arrays[name] for name in names], **sample.arguments, **arguments)

    return samples


@reference(samples=_older_gradient_samples("conv3d", "x", "weights", "grad"))
def conv3d_bp(x: Array, weights: Array, grad: Array, *, use_bias: bool, **window: Any) -> Array:
    return _transposed(grad, weights, None, x.shape[2:], **window)


@reference(samples=_older_gradient_samples("fullconv3d", "x", "grad", "weights"))
def fullconv3d_bp(
    x: Array,
    grad: Array,
    weights: Array,
    *_: Any,
    output_padding: Any,
    use_bias: bool,
    **window: Any,
) -> Array:
    return _dense(grad, weights, counts=x.shape[2:], **window)


@reference(samples=_older_gradient_samples("fullconv3d", "x", "grad", scale=0.5))
def fullconv3d_grad(
    x: Array, grad: Array, *_: Any, scale: float, output_padding: Any, use_bias: bool, **window: Any
) -> Any:
    sizes = grad.shape[2:]
    excess = sizes - _grown(x.shape[2:], (1, 1, 1), **window) - output_padding
    taps = excess // window["dilations"] + 1
    pixels = pixel_numbers(sizes, positions(sizes, taps, **window, counts=x.shape[2:]))
    grad_weights = np.einsum("ncdhw,notdhw->cot", x, gather(grad, pixels))
    grad_bias = grad.sum((0, 2, 3, 4))
    return scale * grad_weights.reshape(*grad_weights.shape[:2], *taps), scale * grad_bias
