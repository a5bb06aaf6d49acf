"""Softmaxes, attention, and the layers that normalise."""

from typing import Any

import numpy as np

from declops.graph.numpy_api.table import axes_of, ops
from declops.graph.second_order.reductions import root
from declops.graph.second_order.table import Seeded, definition, tangent, times
from declops.ops.matrices._attending import Attention


@tangent("softmax_bp", "log_softmax_bp")
def _softmax(kernel: Seeded, directions: Any, x: Any, *, axis: Any) -> Any:
    shares = ops.softmax(x, axis=axis or 0)
    change = directions[0] - times(shares, directions[0]).sum(axis, keepdims=True)
    return shares * change if kernel.op.name == "softmax_bp" else change


def _aligned(parameter: Any, x: Any, axis: Any) -> Any:
    axes = axes_of(axis, x.ndim)
    return parameter.reshape([n if k in axes else 1 for k, n in enumerate(x.shape)])


def _standardised(x: Any, axis: Any, epsilon: float) -> Any:
    centred = x - x.mean(axis, keepdims=True)
    deviation = root(np.square(centred).mean(axis, keepdims=True) + epsilon)
    return np.where(deviation == 0, 0, centred / deviation)


@definition("layer_norm_bp")
def _layer_norm(
    x: Any, scale: Any, offset: Any, *, axis: Any, epsilon: float, channels_first: bool | None
) -> Any:
    y = _standardised(x, axis, epsilon)
    own = axis if channels_first is None else 1 if channels_first else -1
    y = y if scale is None else y * _aligned(scale, x, own)
    return y if offset is None else y + _aligned(offset, x, own)


@definition("rms_norm_bp")
def _rms_norm(x: Any, scale: Any, *, epsilon: float, axis: Any) -> Any:
    y = x / root(np.square(x).mean(axis, keepdims=True) + epsilon)
    return y if scale is None else y * _aligned(scale, x, axis)


@definition("attention_bp", "literal_attention_bp")
def _attention(*inputs: Any, **arguments: Any) -> Any:
    call = Attention(*inputs, **arguments)
    return call.weights() @ call.for_each_head(call.v)


@definition("batchnorm_bp")
def _batchnorm(
    x: Any, *parameters: Any, epsilon: float, axis: Any, apply_scale: Any, **_: Any
) -> Any:
    mean, variance, scale, offset = (
        each if each is None or axis is None else _aligned(each, x, axis) for each in parameters
    )
    if apply_scale is not None and not apply_scale and offset is None:
        scale, offset = None, scale
    y = (x - mean) / np.sqrt(variance + epsilon)
    return y * (1 if scale is None else scale) + (0 if offset is None else offset)


@definition("fused_batch_norm_bp")
def _fused_batch_norm(x: Any, scale: Any, offset: Any, *, axis: Any, epsilon: float) -> Any:
    squares = np.square(x - x.mean(axis, keepdims=True)).sum(axis)
    variance = squares / max(x.size // max(squares.size, 1) - 1, 1)
    return _standardised(x, axis, epsilon) * scale + offset, x.mean(axis), variance


@definition("lrn_bp")
def _local_response(x: Any, *, bias: float, alpha: float, beta: float, depth: int) -> Any:
    channels = np.arange(x.shape[-1])
    band = (abs(channels[:, None] - channels) <= depth).astype(x.dtype)
    return x * (bias + alpha * (np.square(x) @ band)) ** -beta


@definition("clipbynorm_bp")
def _clip_by_norm(x: Any, *, norm: float, axis: Any) -> Any:
    size = ops.reduce_norm2(x, axis=axis, keepdims=True)
    return np.where(size > norm, x * (norm / size), x)
