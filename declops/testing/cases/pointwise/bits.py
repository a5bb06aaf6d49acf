"""Operations on bits, by NumPy's and by Python's integers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import BY_CODE, Array
from declops.testing.case import Draw, Sample, reference

_INTEGERS = [dtype for dtype in BY_CODE.values() if dtype.kind in "iu"]


def _any_bits(draw: Draw, dtype: Any, *shape: int) -> Array:
    return draw.integers(-(2**63), 2**63 - 1, *shape).astype(dtype)


def _pairs(draw: Draw) -> Iterator[Sample]:
    for dtype in _INTEGERS:
        yield Sample(_any_bits(draw, dtype, 3, 37), _any_bits(draw, dtype, 3, 37))
    yield Sample(_any_bits(draw, "int8", 131, 257), _any_bits(draw, "uint8", 131, 257))


def _shifts(draw: Draw) -> Iterator[Sample]:
    for dtype in _INTEGERS:
        yield Sample(_any_bits(draw, dtype, 3, 1), np.arange(-3, 70).astype(dtype))
    yield Sample(_any_bits(draw, "int16", 131, 257), draw.integers(0, 16, 257))


for name in "bitwise_and", "bitwise_or", "bitwise_xor":
    reference(name, samples=_pairs)(getattr(np, name))
reference("shift_bits", samples=_shifts)(np.left_shift)
reference("rshift_bits", samples=_shifts)(np.right_shift)


@reference(samples=_shifts)
def cyclic_shift_bits(x: Array, n: Array) -> Any:
    width = 8 * x.itemsize

    def rotate(value: int, places: int) -> int:
        digits = f"{value % 2**width:0{width}b}"
        return int(digits[places % width :] + digits[: places % width], 2)

    return np.vectorize(rotate, otypes=[np.uint64])(x, n).astype(x.dtype)


reference("cyclic_rshift_bits", samples=_shifts)(lambda x, n: cyclic_shift_bits(x, -n))


@reference(samples=_pairs)
def bits_hamming_distance(x: Array, y: Array) -> Any:
    return np.unpackbits((x ^ y).ravel().view(np.uint8)).sum()


def _casts(draw: Draw) -> Iterator[Sample]:
    for dtype in "uint8", "int32", "uint64":
        yield Sample(_any_bits(draw, "uint32", 3, 2), dtype=dtype)
    yield Sample(draw.normal(131, 257).astype("float32"), dtype="int32")


@reference(samples=_casts)
def bitcast(x: Array, *, dtype: Any) -> Any:
    read = np.frombuffer(x.astype("float32" if x.dtype.kind == "f" else x.dtype).tobytes(), dtype)
    if read.size == x.size:
        return read.reshape(x.shape)
    return read.reshape(x.shape[:-1] if read.size < x.size else (*x.shape, -1))


def _octets(draw: Draw) -> Iterator[Sample]:
    for shape in (8,), (3, 40), (0, 16), (131, 256):
        yield Sample(3 * draw.normal(*shape), draw.normal())


@reference(samples=_octets)
def compare_and_bitpack(x: Array, threshold: Array) -> Any:
    return np.packbits(x > threshold, axis=-1)
