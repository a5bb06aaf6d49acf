"""Sorting and selecting at every kind of length, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from declops import ops

TYPES = ["float32", "float64", "int32", "int64", "uint64", "uint8"]


def with_extremes(rng, shape, dtype):
    if np.dtype(dtype).kind == "f":
        x, ends = rng.standard_normal(shape).astype(dtype), [-np.inf, np.inf]
    else:
        ends = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
        x = rng.integers(*ends, shape, dtype)
    return np.where(rng.random(shape) < 0.05, rng.choice(np.array(ends, dtype), shape), x)


@pytest.mark.parametrize("dtype", TYPES)
def test_rows_of_any_length(rng, dtype):
    for length in [*range(1, 140), 255, 256, 257, 700, 1023, 1025, 3000, 4097]:
        x = with_extremes(rng, (3, length), dtype)
        expected, n = np.sort(x), int(rng.integers(length))
        assert_array_equal(ops.sort(x), expected, strict=True)
        assert_array_equal(ops.sort(x, descending=True), expected[:, ::-1], strict=True)
        assert_array_equal(ops.nth_element(x, n), expected[:, n], strict=True)


@pytest.mark.parametrize("dtype", TYPES[:4])
@pytest.mark.parametrize("count", [1, 3])
def test_threads_share_one_long_row(rng, threads, dtype, count):
    threads(count)
    for length in 65_537, 131_072, 300_001:
        x = with_extremes(rng, length, dtype)
        assert_array_equal(ops.sort(x), np.sort(x))


@pytest.mark.parametrize("dtype", TYPES)
def test_values_that_give_lopsided_partitions(rng, dtype):
    length = 40_001
    rare = rng.random(length) < 0.02
    spread, ramp = with_extremes(rng, length, dtype), np.arange(length) % 251
    for x in ramp, ramp // 100, 0 * ramp, np.where(rare, spread, np.ones((), dtype)):
        x = x.astype(dtype)
        expected = np.sort(x)
        assert_array_equal(ops.sort(x), expected)
        for n in 0, 300, length // 2, length - 300, length - 1:
            assert ops.nth_element(x, n) == expected[n]


@pytest.mark.parametrize("dtype", TYPES[:2])
@pytest.mark.parametrize("odd_one", [-0.0, np.nan])
def test_zeros_and_nans_keep_their_order_and_signs(rng, dtype, odd_one):
    x = rng.choice(np.array([-1, 0, 1, odd_one, -odd_one], dtype), 500)
    assert ops.sort(x).tobytes() == np.sort(x, stable=True).tobytes()
