"""Every conversion at the edges of every type, against exact arithmetic."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import declops
from declops import OpError, ops
from declops.base.dtypes import BY_CODE


def edges(dtype):
    """Values on and beside each power of two, and each point where a narrower float has a tie."""
    powers = [2**k for k in range(65)]
    ties = [p + (p * odd >> bits) for p in powers for bits in (11, 24, 53) for odd in (1, 3)]
    whole = [
        sign * (n + step)
        for n in powers + ties + [65520]
        for step in (-1, 0, 1)
        for sign in (1, -1)
    ]
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        return np.array([n for n in whole if limits.min <= n <= limits.max], dtype)
    small = [
        odd * 2.0**k for k in (-1074, -150, -149, -126, -25, -24, -14, -1) for odd in (1, 3, -5)
    ]
    with np.errstate(over="ignore"):
        x = np.array(
            [*whole, *small, 2.0**128 - 2.0**103, -0.0, math.inf, -math.inf, math.nan], float
        ).astype(dtype)
        return np.concatenate([x, np.nextafter(x, math.inf), np.nextafter(x, -math.inf)])


def converted(value, dtype):
    if dtype.kind == "b":
        return value != 0
    if dtype.kind == "f":
        if value == 0 or not math.isfinite(value):
            return value
        limits = np.finfo(dtype)
        exponent = abs(int(value)).bit_length() if abs(value) >= 1 else math.frexp(value)[1]
        spacing = Fraction(2) ** (max(exponent - 1, limits.minexp) - limits.nmant)
        size = round(abs(Fraction(value)) / spacing) * spacing
        return math.copysign(size if size <= float(limits.max) else math.inf, value)
    limits = np.iinfo(dtype)
    if isinstance(value, float):
        return 0 if math.isnan(value) else int(min(max(value, limits.min), limits.max))
    return (value - limits.min) % 2**limits.bits + limits.min


@pytest.mark.parametrize(
    ("source", "target"), list(itertools.product(BY_CODE.values(), repeat=2)), ids=str
)
def test_edges(source, target):
    x = edges(source)
    expected = np.array([converted(value, target) for value in x.tolist()], target)
    result = ops.cast(x, dtype=target)
    assert_array_equal(result, expected, strict=True)
    assert_array_equal(np.signbit(result[result == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("wide", ["float32", "float64"])
def test_every_float16_and_the_midpoints_between_them(wide):
    halves = np.arange(0x7C00, dtype="uint16").view("float16")
    exact = ops.cast(halves, dtype=wide)
    assert_array_equal(exact, halves.astype(wide), strict=True)
    assert_array_equal(ops.to_float16(-exact), -halves)
    middles = (exact[:-1] + exact[1:]) / 2
    assert_array_equal(ops.to_float16(np.nextafter(middles, 0)), halves[:-1])
    assert_array_equal(ops.to_float16(np.nextafter(middles, np.inf)), halves[1:])
    assert_array_equal(ops.to_float16(middles), halves[2 * (np.arange(1, halves.size) // 2)])


def test_a_code_names_the_type():
    x = np.float32([3e9, -3e9, np.inf, np.nan, -2.75])
    expected = np.int32([2**31 - 1, -(2**31), 2**31 - 1, 0, -2])
    assert_array_equal(declops.execute("cast", [x], [], [9])[0], expected, strict=True)


@pytest.mark.parametrize("dtype", [0, 2, 15, -1, "complex64", "U3", "nonsense", None])
def test_other_types_are_refused(dtype):
    with pytest.raises(OpError, match="cast"):
        ops.cast([1.0], dtype=dtype)


def test_bfloat16_is_a_d_arg_and_no_i_arg():
    assert ops.cast.execute([1.0], d_args=[17])[0].dtype.name == "bfloat16"
    with pytest.raises(OpError, match="as a d_arg or by name"):
        ops.cast.execute([1.0], i_args=[17])
