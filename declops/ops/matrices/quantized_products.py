"""Weights in 8 or 4 bits, and exact products of bytes.

`quantize` gives three plain arrays, whose first axis is that of the weights' rows. So they can be
saved like any others, and slicing or gathering all three gives those of some rows.

- `codes`: int8 [O, K]; or for 4 bits uint8 [O, ⌈K / 2⌉], with two signed codes in each byte, the
  first in its low half.
- `scales`: uint16 [O, ⌈K / block⌉], which are the bits of bfloat16s. Floats are taken too.
- `layout`: [O, K, block, 0]. It has no elements, and only its shape is read.

A weight is its code times the scale of its block.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from math import prod
from typing import Annotated, Any

import numpy as np

from declops.base import dtypes
from declops.base.dtypes import FLOAT32, INT8, INT32, UINT8, UINT16
from declops.base.errors import Status, require
from declops.base.layouts import broadcasts_to
from declops.declaration import declare
from declops.ops.common.checks import check_min_rank, check_rank, check_shape
from declops.ops.common.gemm import with_epilogue
from declops.ops.common.weights import MIN_BLOCK, Weights, times_transposed
from declops.ops.matrices._bytes import Codes, product_of_codes
from declops.ops.matrices.products import matmul, multiply_matrices
from declops.ops.movement.joining import concat
from declops.planning import Fault, Tensor, empty, launch
from declops.planning.epilogue import NO_EPILOGUE, Epilogue
from declops.planning.formats import FORMATS, float_format
from declops.schema.annotations import Range, Raw
from declops.schema.descriptor import Trait
from declops.schema.splitting import Shapes, Split, by_batch

_MAX_BLOCK = 1 << 20


def _check_block(block: int) -> None:
    message = f"block is {block}, but must be a multiple of {MIN_BLOCK}"
    require(block > 0 and block % MIN_BLOCK == 0, Status.BAD_PARAMS, message)


@declare(outputs=["codes", "scales", "layout"], split=by_batch({0: 0}, {0: 0, 1: 0, 2: 0}))
def quantize(
    w: Raw, *, bits: int = 8, block: Annotated[int, Range(MIN_BLOCK, _MAX_BLOCK)] = 32
) -> tuple[Tensor, Tensor, Tensor]:
    """Weights [O, K] in 8 or 4 `bits`, with a scale of 16 bits for each `block` along K.

    Each is rounded to the nearest multiple of its scale, which is about the block's largest
    magnitude over 128, or over 8. None is clipped, and 0 stays 0. `block` is a multiple of 16, and
    need not divide K. The weights must be finite as float32.

    >>> codes, scales, layout = ops.quantize([[-8.0, 0.0, 3.2, 7.0]], bits=4)
    >>> ops.dequantize(codes, scales, layout)
    array([[-8.,  0.,  3.,  7.]], dtype=float32)
    """
    check_rank(w, 2, "w")
    require(bits in (4, 8), Status.BAD_PARAMS, f"bits is {bits}, but must be 8 or 4")
    _check_block(block)
    (n, k), w = w.shape, w if dtypes.is_half(w.dtype) else w.astype(FLOAT32)
    codes = empty([n, k], INT8) if bits == 8 else empty([n, -(-k // 2)], UINT8)
    scales = empty([n, -(-k // block)], UINT16)
    launch(
        "quantize",
        FLOAT32,
        w=w,
        w_format=float_format(w),
        codes=codes,
        scales=scales,
        n=n if k else 0,
        k=k,
        format=FORMATS.INT8 if bits == 8 else FORMATS.INT4,
        block=block,
        fault=Fault(Status.BAD_INPUT, lambda row, _: f"row {row} of w is not finite as float32"),
    )
    return codes, scales, empty([n, k, block, 0], UINT8)


def _unpacked(codes: Tensor, scales: Tensor, layout: Tensor) -> Weights:
    is_layout = layout.ndim == 4 and layout.shape[3] == 0
    message = f"layout has shape {layout.shape}, but must be [O, K, block, 0], as from quantize"
    require(is_layout, Status.BAD_SHAPE, message)
    n, k, block, _ = layout.shape
    _check_block(block)
    message = f"codes holds {codes.dtype}, but must hold int8, or uint8 for 4 bits"
    require(codes.dtype in (INT8, UINT8), Status.BAD_INPUT, message)
    message = f"scales holds {scales.dtype}, but must hold uint16 or floats"
    require(scales.dtype == UINT16 or dtypes.is_float(scales.dtype), Status.BAD_INPUT, message)
    check_shape(codes, (n, k if codes.dtype == INT8 else -(-k // 2)), "codes")
    check_shape(scales, (n, -(-k // block)), "scales")
    scales = scales if scales.dtype == UINT16 else scales.astype(FLOAT32)
    format_ = FORMATS.INT8 if codes.dtype == INT8 else FORMATS.INT4
    return Weights(codes.contiguous(), format_, scales, block)


def _of_scales(grad: Any, codes: Any, scales: Any, layout: Any) -> Any:
    """Their gradient, given that of the weights."""
    if not dtypes.is_float(scales.dtype):
        return None
    (n, k, block, _), blocks = layout.shape, scales.shape[1]
    terms = grad * dequantize(codes, np.ones(scales.shape, FLOAT32), layout)
    terms = concat(terms, np.zeros((n, blocks * block - k), terms.dtype), axis=1)
    return terms.reshape((n, blocks, block)).sum(2)


@declare(
    gradient=lambda grad, w, *packed: (None, _of_scales(grad, *packed)),
    split=by_batch({0: 0, 1: 0, 2: 0}, {0: 0}),
)
def dequantize(codes: Raw, scales: Raw, layout: Raw) -> Tensor:
    """The float32 weights that the arrays from `quantize` stand for.

    >>> ops.dequantize(*ops.quantize([[-1.0, 0.25, 0.3]]))
    array([[-1.      ,  0.25    ,  0.296875]], dtype=float32)
    """
    weights, (n, k) = _unpacked(codes, scales, layout), layout.shape[:2]
    fields = weights.fields | NO_EPILOGUE.fields(FLOAT32)
    w = empty([n, k], FLOAT32)
    launch("dequantize", FLOAT32, x=None, y=w, m=0, n=n, k=k, depth=0, **fields)
    return w


def _product_gradient(grad: Any, y: Any, x: Any, *packed: Any) -> tuple[Any, ...]:
    grad_x, rows = matmul(grad, dequantize(*packed)), prod(x.shape[:-1])
    if not dtypes.is_float(packed[1].dtype):
        return (grad_x,)
    grad, x = (each.reshape((rows, each.shape[-1])) for each in (grad, x))
    return grad_x, None, _of_scales(matmul(grad, x, transpose_x=True), *packed)


def _split_product(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    rows = tuple(range(len(inputs[0] or ()) - 1))
    packed = ("o", None), ("o", None), ("o", None, None, None)
    return Split([(*rows, None), *packed], [(*rows, "o")])


@declare(gradient=_product_gradient, split=_split_product, traits=Trait.TAKES_EPILOGUE)
def quantized_matmul(
    x: Raw, codes: Raw, scales: Raw, layout: Raw, *, epilogue: Epilogue = NO_EPILOGUE
) -> Tensor:
    """The product with weights from `quantize`, which are widened only in registers.

        y = x @ dequantize(codes, scales, layout).T

    `x` is [..., K] and is not quantised, so this holds to float32's rounding. As in that formula,
    `y` is float32 unless the type of `x` needs float64.

    >>> ops.quantized_matmul(np.float32([10, 1]), *ops.quantize([[-1, 0.5], [0, 2]]))
    array([-9.5,  2. ], dtype=float32)
    """
    weights, (n, k) = _unpacked(codes, scales, layout), layout.shape[:2]
    check_min_rank(x, 1)
    check_shape(x, (*x.shape[:-1], k), "x")
    x, shape = x.astype(dtypes.promoted(x.dtype, FLOAT32)), (*x.shape[:-1], n)
    if x.dtype != FLOAT32 or not (x.size and n) or epilogue.is_undecided:
        w = dequantize(codes, scales, layout).astype(x.dtype)
        return multiply_matrices(x, w.T, epilogue=epilogue)
    multiply = partial(times_transposed, x.reshape(-1, k), weights)
    return with_epilogue(multiply, epilogue.with_bias(None, shape, -1), shape, FLOAT32)


def _check_bytes(name: str, x: Tensor, zero: Tensor | None, axis: int) -> None:
    """The zero point is the same all along the axis of the sum."""
    message = f"{name} holds {x.dtype}, but must hold int8 or uint8"
    require(x.dtype in (INT8, UINT8), Status.BAD_INPUT, message)
    check_min_rank(x, 1, name)
    if zero is None:
        return
    message = f"{name}_zero holds {zero.dtype}, but must hold {x.dtype}, as {name} does"
    require(zero.dtype == x.dtype, Status.BAD_INPUT, message)
    shape = tuple(1 if k == max(x.ndim + axis, 0) else n for k, n in enumerate(x.shape))
    message = f"{name}_zero has shape {zero.shape}, but must broadcast to {shape}"
    require(broadcasts_to(zero.shape, shape), Status.BAD_SHAPE, message)


@declare()
def matmul_integer(x: Raw, y: Raw, x_zero: Raw | None = None, y_zero: Raw | None = None) -> Tensor:
    """The product of int8 or uint8 matrices, exactly, as int32.

        z = (x - x_zero) @ (y - y_zero)

    The shapes are those of `matmul`. A zero point has the type of its matrix, and is one number or
    else one for each row of `x`, [..., M, 1], or for each column of `y`. No partial sum saturates,
    and a total beyond int32 wraps. It is quickest where `y` is one matrix in F order.

    >>> ops.matmul_integer(np.uint8([[255, 255]]), np.int8([[127], [127]]))
    array([[64770]], dtype=int32)
    """
    _check_bytes("x", x, x_zero, -1)
    _check_bytes("y", y, y_zero, -2)
    a, b = Codes(x, x_zero), Codes(y, y_zero)
    if y.ndim != 2 or not (x.size and y.size) or x.shape[-1] != len(y):
        return multiply_matrices(a.centred(INT32), b.centred(INT32))
    return product_of_codes(a, b)
