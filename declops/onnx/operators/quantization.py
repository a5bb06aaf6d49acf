"""Quantised models, in the integer form and in the quantise-dequantise form."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from declops.base import dtypes
from declops.onnx.operators.convolutions import convolve
from declops.onnx.operators.indexing import gather
from declops.onnx.operators.layers import by_columns
from declops.onnx.reading import dtype_of, frozen, supports
from declops.onnx.table import (
    MICROSOFT,
    cast,
    entry_for,
    microsoft,
    on_axis,
    operator,
    ops,
    padded,
    plus,
)


def _spread(parameter: Any, x: Any, axis: int, block_size: int = 0) -> Any:
    """A scale or a zero point, so that it broadcasts to x."""
    if parameter is None or parameter.size == 1:
        return None if parameter is None else parameter.reshape(())
    if not block_size:
        return on_axis(parameter, axis, x.ndim)
    return ops.gather(parameter, np.arange(x.shape[axis]) // block_size, axis=axis)


def _whole(x: Any, attributes: Any = None) -> Any:
    return x if x is None or dtypes.is_supported(x.dtype) else x.astype(np.int8)  # from 4 bits


def _centred(codes: Any, zero: Any, dtype: Any) -> Any:
    codes = cast(codes, dtype)
    return codes if zero is None else ops.subtract(codes, cast(zero, dtype))


def dequantized(codes: Any, scale: Any, zero: Any = None) -> Any:
    centred = _centred(codes, zero, dtypes.widened(scale.dtype))
    return cast(ops.multiply(centred, scale), scale.dtype)


def _rounded(x: Any, zero: Any, dtype: Any = np.uint8) -> Any:
    """The cast saturates."""
    if zero is None:
        return cast(ops.rint(x), dtype)
    return cast(ops.add(ops.rint(x), cast(zero, x.dtype)), zero.dtype)


def _quantized(x: Any, scale: Any, zero: Any, dtype: Any = np.uint8) -> Any:
    return _rounded(ops.divide(x, scale), zero, dtype)


@operator("QuantizeLinear", f"{MICROSOFT}.QuantizeLinear")
def quantize(
    x: Any,
    scale: Any,
    zero: Any = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Any:
    x, scale = (
        cast(each, dtype_of(precision) if precision else scale.dtype) for each in (x, scale)
    )
    ratio = cast(ops.divide(x, _spread(scale, x, axis, block_size)), dtypes.widened(x.dtype))
    return _rounded(ratio, _spread(zero, x, axis, block_size), dtype_of(output_dtype or 2))


@operator("DequantizeLinear", f"{MICROSOFT}.DequantizeLinear")
def dequantize(
    x: Any,
    scale: Any,
    zero: Any = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Any:
    scale = cast(scale, dtype_of(output_dtype)) if output_dtype else scale
    return dequantized(
        _whole(x), *[_spread(each, x, axis, block_size) for each in (scale, _whole(zero))]
    )


@operator("DynamicQuantizeLinear")
def quantize_dynamically(x: Any) -> Any:
    low, high = ops.minimum(ops.reduce_min(x), 0), ops.maximum(ops.reduce_max(x), 0)
    scale = ops.where(ops.equals(low, high), 1, ops.divide(ops.subtract(high, low), 255))
    zero = _quantized(ops.negative(low), scale, None)
    return _quantized(x, scale, zero), scale, zero


def _by_row(parameter: Any) -> Any:
    if parameter is None or parameter.ndim != 1:
        return parameter
    return parameter.reshape((-1, 1) if parameter.size > 1 else ())


@operator("MatMulInteger", prepared={1: by_columns})
def matmul_integer(a: Any, b: Any, a_zero: Any = None, b_zero: Any = None) -> Any:
    b_zero = None if type(b_zero) is np.ndarray and not b_zero.any() else b_zero
    return ops.matmul_integer(a, b, _by_row(a_zero), b_zero)


@microsoft("MatMulIntegerToFloat", prepared={1: by_columns})
def matmul_to_float(
    a: Any,
    b: Any,
    a_scale: Any,
    b_scale: Any,
    a_zero: Any = None,
    b_zero: Any = None,
    bias: Any = None,
) -> Any:
    scale = ops.multiply(_by_row(a_scale), b_scale)
    return plus(dequantized(matmul_integer(a, b, a_zero, b_zero), scale), bias)


@microsoft("DynamicQuantizeMatMul", prepared={1: by_columns})
def matmul_dynamically(a: Any, b: Any, b_scale: Any, b_zero: Any = None, bias: Any = None) -> Any:
    a, a_scale, a_zero = quantize_dynamically(a)
    return matmul_to_float(a, b, a_scale, b_scale, a_zero, b_zero, bias)


@operator("QLinearMatMul", prepared={3: by_columns})
def quantized_matmul(
    a: Any, a_scale: Any, a_zero: Any, b: Any, b_scale: Any, b_zero: Any, y_scale: Any, y_zero: Any
) -> Any:
    a_scale, b_scale, y_scale = (cast(each, np.float32) for each in (a_scale, b_scale, y_scale))
    scale = ops.divide(ops.multiply(_by_row(a_scale), b_scale), y_scale)
    return _rounded(dequantized(matmul_integer(a, b, a_zero, b_zero), scale), y_zero)


@microsoft("QGemm", prepared={3: by_columns})
def quantized_gemm(
    a: Any,
    a_scale: Any,
    a_zero: Any,
    b: Any,
    b_scale: Any,
    b_zero: Any,
    bias: Any = None,
    y_scale: Any = None,
    y_zero: Any = None,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    sums = plus(matmul_integer(a.T if transA else a, b.T if transB else b, a_zero, b_zero), bias)
    y = dequantized(sums, ops.multiply(ops.multiply(a_scale, alpha), b_scale))
    return y if y_scale is None else _quantized(y, y_scale, y_zero)


@operator("ConvInteger")
def convolve_integer(
    x: Any, weights: Any, x_zero: Any = None, w_zero: Any = None, **attributes: Any
) -> Any:
    """In float64, which holds every sum exactly."""
    x = _centred(x, _spread(x_zero, x, 0), np.float64)
    weights = _centred(weights, _spread(w_zero, weights, 0), np.float64)
    return cast(ops.rint(convolve(x, weights, **attributes)), np.int32)


@operator("QLinearConv")
def quantized_convolution(
    x: Any,
    x_scale: Any,
    x_zero: Any,
    weights: Any,
    w_scale: Any,
    w_zero: Any,
    y_scale: Any,
    y_zero: Any,
    bias: Any = None,
    **attributes: Any,
) -> Any:
    sums = plus(convolve_integer(x, weights, x_zero, w_zero, **attributes), _spread(bias, x, 1))
    scale = ops.divide(ops.multiply(x_scale, w_scale), y_scale)
    return _rounded(dequantized(sums, _spread(scale, x, 1)), y_zero)


def _on_codes(
    name: str, *inputs: Any, channels_last: int = 0, opset: int = 13, **attributes: Any
) -> Any:
    """The float operator, on triples of codes, scale and zero point. The scale and the zero point
    of the result come last, or for Concat first."""
    inputs += (None,) * (len(inputs) % 3 == 1)
    *rest, scale, zero = inputs[2:] + inputs[:2] if name == "Concat" else inputs
    xs = [dequantized(*rest[k : k + 3]) for k in range(0, len(rest), 3)]
    plain: Any = entry_for(name, opset).function
    y = plain(*[np.moveaxis(x, -1, 1) if channels_last else x for x in xs], **attributes)
    return _quantized(np.moveaxis(y, 1, -1) if channels_last else y, scale, zero, rest[0].dtype)


def _enter_quantized(names: str) -> None:
    for name in names.split():
        microsoft(f"QLinear{name}")(functools.partial(_on_codes, name))


_enter_quantized("Add Mul Sigmoid LeakyRelu Softmax Concat AveragePool GlobalAveragePool")


def _nibbles(packed: Any, count: int) -> Any:
    """The first `count` along the last axis."""
    halves = ops.stack(ops.bitwise_and(packed, 15), ops.rshift_bits(packed, 4), axis=-1)
    return halves.reshape(*packed.shape[:-1], 2 * packed.shape[-1])[..., :count]


def _signed_codes(packed: Any, attributes: Mapping[str, Any]) -> Any:
    """As `ops.quantize` has them."""
    bits, rows = attributes.get("bits", 4), packed.reshape(attributes["N"], -1)
    supports(bits in (4, 8), f"MatMulNBits of {bits} bits")
    codes = ops.bitwise_xor(rows[:, : -(-attributes["K"] * bits // 8)], 0x88 if bits == 4 else 0x80)
    return codes if bits == 4 else ops.bitcast(codes, dtype=np.int8)


@microsoft("MatMulNBits", prepared={1: _signed_codes})
def matmul_n_bits(
    x: Any,
    codes: Any,
    scales: Any,
    zeros: Any = None,
    order: Any = None,
    bias: Any = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> Any:
    supports(order is None, "MatMulNBits with g_idx")
    scales = scales.reshape(N, -1)
    y = ops.quantized_matmul(x, codes, scales, frozen(np.empty((N, K, block_size, 0), np.uint8)))
    if zeros is not None:  # each is a further term, of the sum of its block of x
        blocks, zeros = scales.shape[1], zeros.reshape(N, -1)
        zeros = _nibbles(zeros, blocks) if zeros.dtype == np.uint8 and bits == 4 else zeros
        shifts = ops.multiply(ops.subtract(2 ** (bits - 1), cast(zeros, np.float32)), scales)
        whole = padded(
            cast(x, np.float32), [(0, 0)] * (x.ndim - 1) + [(0, blocks * block_size - K)]
        )
        sums = ops.reduce_sum(whole.reshape(*x.shape[:-1], blocks, block_size), axis=-1)
        y = ops.add(y, ops.matmul(sums, shifts, transpose_y=True))
    return cast(plus(y, bias), x.dtype)


@microsoft("GatherBlockQuantized", prepared={0: _whole, 3: _whole})
def gather_quantized(
    table: Any,
    indices: Any,
    scales: Any,
    zeros: Any = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Any:
    is_usual = (
        gather_axis == 0 and quantize_axis % table.ndim == table.ndim - 1 > 0 and bits in (4, 8)
    )
    supports(is_usual, "GatherBlockQuantized along other axes than the first and the last")
    codes, scales = gather(table, indices), gather(scales, indices)
    zeros = None if zeros is None else gather(zeros, indices)
    if table.dtype == np.uint8 and bits == 4:
        codes = _nibbles(codes, 2 * codes.shape[-1])
        zeros = None if zeros is None else _nibbles(zeros, scales.shape[-1])
    if table.dtype == np.uint8 and zeros is None:
        zeros = np.array(2 ** (bits - 1))
    return dequantize(codes, scales, zeros, axis=-1, block_size=block_size)
