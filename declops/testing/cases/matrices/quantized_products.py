"""Quantised weights, and products of bytes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, judge, reference
from declops.testing.comparing import expect

_LAYOUTS = (3, 5, 8, 32), (4, 37, 4, 16), (5, 96, 4, 32), (7, 100, 8, 48), (300, 530, 4, 64)


def _packed(draw: Draw, rows: int, length: int, bits: int, block: int) -> list[Array]:
    codes = draw.integers(0, 256, rows, length if bits == 8 else -(-length // 2)).astype(np.uint8)
    scales = draw.normal(rows, -(-length // block)).astype(np.float32) / 2**bits
    return [
        codes.view(np.int8) if bits == 8 else codes,
        (scales.view(np.uint32) >> 16).astype(np.uint16),
        np.empty((rows, length, block, 0), np.uint8),
    ]


def _scales(scales: Array, layout: Array) -> Array:
    if scales.dtype == np.uint16:
        scales = (scales.astype(np.uint32) << 16).view(np.float32)
    return np.repeat(scales, layout.shape[2], 1)[:, : layout.shape[1]].astype(float)


@reference(samples=lambda draw: (Sample(*_packed(draw, *each)) for each in _LAYOUTS))
def dequantize(codes: Array, scales: Array, layout: Array) -> Any:
    if codes.dtype == np.uint8:
        halves = np.stack([codes % 16, codes // 16], -1).reshape(len(codes), 2 * codes.shape[1])
        codes = (halves[:, : layout.shape[1]].astype(int) + 8) % 16 - 8
    return codes * _scales(scales, layout)


def _weights(draw: Draw) -> Iterator[Sample]:
    for rows, length, bits, block in _LAYOUTS:
        yield Sample(draw.normal(rows, length), bits=bits, block=block)


@judge(samples=_weights)
def quantize(packed: Any, w: Array, *, bits: int, block: int) -> None:
    steps = abs(_scales(*packed[1:]))
    expect((abs(dequantize(*packed) - w) <= 0.5001 * steps).all(), "a code is not the nearest")
    for start in range(0, w.shape[1], block):
        widest = abs(w[:, start : start + block]).max(1) / (2 ** (bits - 1) - 1)
        expect((steps[:, start] <= 1.008 * widest).all(), "a scale is larger than it need be")


def _products(draw: Draw) -> Iterator[Sample]:
    for batch, layout in zip([(), (2,), (2, 3), (21,), (70,)], _LAYOUTS, strict=True):
        yield Sample(draw.normal(*batch, layout[1]), *_packed(draw, *layout))


@reference(samples=_products, extremes=False)
def quantized_matmul(x: Array, *packed: Array) -> Any:
    return x @ dequantize(*packed).T


def _bytes(draw: Draw) -> Iterator[Sample]:
    def of(dtype: str, *shape: int) -> Array:
        return draw.integers(0, 256, *shape).astype(dtype)

    yield Sample(of("u1", 2, 5), of("i1", 5, 3))
    yield Sample(of("i1", 40), of("u1", 40, 7), of("i1"), of("u1", 7))
    yield Sample(of("u1", 2, 3, 4), of("u1", 2, 4, 5), of("u1", 3, 1), of("u1", 2, 1, 5))
    yield Sample(of("u1", 3, 23, 801), of("i1", 801, 130), of("u1"), of("i1"))
    yield Sample(of("i1", 300, 35), of("u1", 35, 21), of("i1", 300, 1), of("u1", 21))


@reference(samples=_bytes)
def matmul_integer(x: Array, y: Array, x_zero: Any, y_zero: Any) -> Any:
    a, b = (m.astype(int) - (0 if zero is None else zero) for m, zero in ((x, x_zero), (y, y_zero)))
    return np.asarray(a @ b)
