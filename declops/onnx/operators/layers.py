"""Products, normalisations, softmaxes and losses."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from declops.onnx.reading import dtype_of, supports
from declops.onnx.table import (
    cast,
    composite,
    microsoft,
    on_axis,
    operator,
    ops,
    plus,
    same_as_ops,
)

composite("""
    GroupedMatMul MeanVarianceNormalization NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss
""")
same_as_ops("Det=matrix_determinant")


def by_columns(weights: Any, attributes: Mapping[str, Any]) -> Any:
    """A constant right factor in the order in which products read it without a packed copy."""
    if type(weights) is not np.ndarray or weights.ndim != 2 or weights.flags.writeable:
        return weights
    if attributes.get("transB") or weights.flags.f_contiguous:
        return weights
    return ops.identity(weights, out=np.empty_like(weights, order="F"))


operator("MatMul", prepared={1: by_columns})(lambda x, y: ops.matmul(x, y))


@operator("Gemm", prepared={1: by_columns})
def gemm(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    y = ops.matmul(a, b, transpose_x=transA, transpose_y=transB, alpha=alpha)
    if c is not None and beta:
        y = ops.add(y, c if beta == 1 else ops.multiply(c, beta))
    return cast(y, a.dtype)


@microsoft("FusedMatMul")
def fused_matmul(
    a: Any,
    b: Any,
    *,
    transBatchA: int = 0,
    transBatchB: int = 0,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    a = np.moveaxis(a, 0, -2) if transBatchA else a
    b = np.moveaxis(b, 0, -2) if transBatchB else b
    y = ops.matmul(a, b, transpose_x=transA, transpose_y=transB)
    return y if alpha == 1 else ops.multiply(y, alpha)


@operator("Einsum")
def einsum(*xs: Any, equation: str) -> Any:
    return ops.einsum(*xs, subscripts=equation.replace(" ", ""))


def _hardmax(x: Any, *, axis: int) -> Any:
    places = on_axis(np.arange(x.shape[axis]), axis, x.ndim)
    return cast(ops.equals(ops.argmax(x, axis=axis, keepdims=True), places), x.dtype)


def _enter_softmax(name: str, function: Callable[..., Any]) -> None:
    @operator(name)
    def over_trailing_axes(x: Any, *, axis: int = 1) -> Any:
        if normalize_axis_index(axis, x.ndim) == x.ndim - 1:
            return function(x, axis=-1)
        rows = x.reshape(*x.shape[:axis], math.prod(x.shape[axis:]))
        return function(rows, axis=-1).reshape(x.shape)

    operator(name, since=13)(lambda x, *, axis=-1: function(x, axis=axis))


_enter_softmax("Softmax", lambda x, axis: ops.softmax(x, axis=axis))
_enter_softmax("LogSoftmax", lambda x, axis: ops.log_softmax(x, axis=axis))
_enter_softmax("Hardmax", _hardmax)


@operator("BatchNormalization")
def batch_norm(
    x: Any,
    *parameters: Any,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Any:
    supports(not training_mode, "training")
    scale, offset, mean, variance = parameters
    axis = 1 if spatial and x.ndim > 1 else None
    return cast(
        ops.batchnorm(x, mean, variance, scale, offset, epsilon=epsilon, axis=axis), x.dtype
    )


def _by_channel(y: Any, scale: Any, offset: Any) -> Any:
    return ops.add(ops.multiply(y, on_axis(scale, 1, y.ndim)), on_axis(offset, 1, y.ndim))


@operator("InstanceNormalization")
def instance_norm(x: Any, scale: Any, offset: Any, *, epsilon: float = 1e-5) -> Any:
    return _by_channel(ops.layer_norm(x, axis=range(2, x.ndim), epsilon=epsilon), scale, offset)


@operator("GroupNormalization")
def group_norm(
    x: Any, scale: Any, offset: Any, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Any:
    groups = x.reshape(len(x), num_groups, math.prod(x.shape[1:]) // num_groups)
    y = ops.layer_norm(groups, epsilon=epsilon)
    if scale.size == num_groups:  # as in opset 18
        return _by_channel(y, scale, offset).reshape(x.shape)
    return _by_channel(y.reshape(x.shape), scale, offset)


def _normalised(op: Any, x: Any, axis: int, epsilon: float, scale: Any, *offset: Any) -> Any:
    axes = range(normalize_axis_index(axis, x.ndim), x.ndim)
    offset = tuple(each for each in offset if each is not None)
    if all(each.shape == x.shape[axis:] for each in (scale, *offset)):
        return op(x, scale, *offset, axis=axes, epsilon=epsilon)
    return functools.reduce(ops.add, offset, ops.multiply(op(x, axis=axes, epsilon=epsilon), scale))


@operator("LayerNormalization")
def layer_norm(
    x: Any,
    scale: Any,
    offset: Any = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    outputs: int = 1,
) -> Any:
    y = _normalised(ops.layer_norm, x, axis, epsilon, scale, offset)
    if outputs == 1:
        return y
    axes = range(axis % x.ndim, x.ndim)
    mean, variance = ops.moments(cast(x, dtype_of(stash_type)), axis=axes, keepdims=True)
    return y, mean, ops.divide(1, ops.sqrt(ops.add(variance, epsilon)))


@operator("RMSNormalization", "SimplifiedLayerNormalization")
def rms_norm(
    x: Any, scale: Any, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Any:
    return cast(_normalised(ops.rms_norm, x, axis, epsilon, scale), scale.dtype)


@microsoft("SkipLayerNormalization")
def skip_layer_norm(
    x: Any, skip: Any, scale: Any, offset: Any = None, bias: Any = None, *, epsilon: float = 1e-12
) -> Any:
    total = ops.add(plus(x, bias), skip)
    return layer_norm(total, scale, offset, epsilon=epsilon), None, None, total


@microsoft("SkipSimplifiedLayerNormalization")
def skip_rms_norm(
    x: Any, skip: Any, scale: Any, bias: Any = None, *, epsilon: float = 1e-12
) -> Any:
    total = ops.add(plus(x, bias), skip)
    return rms_norm(total, scale, epsilon=epsilon), None, None, total


@operator("LpNormalization")
def lp_norm(x: Any, *, axis: int = -1, p: int = 2) -> Any:
    norm = {1: ops.reduce_norm1, 2: ops.reduce_norm2}[p](x, axis=axis, keepdims=True)
    return ops.divide_no_nan(x, norm)


@operator("LRN")
def local_response(
    x: Any, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Any:
    if size % 2 and x.ndim == 4:
        y = ops.lrn(
            np.moveaxis(x, 1, -1), bias=bias, alpha=alpha / size, beta=beta, depth=size // 2
        )
        return np.moveaxis(y, -1, 1)
    apart = np.arange(x.shape[1])[:, None] - np.arange(x.shape[1])
    band = (-((size - 1) // 2) <= apart) & (apart <= size // 2)
    sums = np.moveaxis(ops.matmul(np.moveaxis(ops.square(x), 1, -1), band), -1, 1)
    return ops.multiply(x, ops.power(ops.add(ops.multiply(sums, alpha / size), bias), -beta))
