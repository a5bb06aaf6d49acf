"""Scans of long lines and of extreme values."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from declops import ops


@pytest.mark.parametrize("shape", [(3, 1001), (37, 75), (35, 1024), (2, 5000, 3)])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_float32_scan_is_a_float64_one_rounded_once(rng, shape, axis):
    x = rng.standard_normal(shape, np.float32)
    assert_array_equal(ops.cumsum(x, axis=axis), np.cumsum(x, axis, float).astype(np.float32))
    backward = ops.cumsum(np.flip(x, axis).copy(), axis=axis, reverse=True)
    assert_array_equal(np.flip(backward, axis), ops.cumsum(x, axis=axis))


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint64])
@pytest.mark.parametrize("shape", [(2, 40_001), (1, 33_280)])
def test_a_few_long_sums_are_cut_into_pieces(rng, dtype, shape):
    x = rng.integers(0, 1 << 20, shape).astype(dtype)
    sums = np.cumsum(x, 1, np.int64)
    for exclusive in False, True:
        expected = (sums - exclusive * x.astype(np.int64)).astype(dtype)
        wide = (sums - exclusive * x.astype(np.int64)).astype(np.cumsum(x).dtype)
        assert_array_equal(ops.cumsum(x, axis=1, exclusive=exclusive), wide, strict=True)
        flipped = x[:, ::-1].copy()
        ops.cumsum(flipped, axis=1, exclusive=exclusive, reverse=True, inplace=True)
        assert_array_equal(flipped[:, ::-1], expected)


@pytest.mark.parametrize("count", [2, 3, 9])
def test_threads_that_share_columns_by_rows_keep_their_order(rng, threads, count):
    threads(count)
    x = 1 + rng.standard_normal((4001, 19)) / 100
    assert_array_equal(ops.cumsum(x, axis=0), np.cumsum(x, 0))
    assert_array_equal(ops.cumprod(x, axis=0, reverse=True)[::-1], np.cumprod(x[::-1], 0))


def test_scans_of_awkward_values():
    totals = ops.cumsum(np.float32([2**24] + [1] * 8))
    assert_array_equal(totals - 2**24, [0, 0, 2, 4, 4, 4, 6, 8, 8])
    assert_array_equal(ops.cumsum(np.float32([1, 2, 4, 8])[::-1]), [8, 12, 14, 15])
    assert_array_equal(ops.cumsum([1, np.inf, 2], exclusive=True), [0, 1, np.inf])
    assert_array_equal(ops.cumprod([2, 0, np.nan], exclusive=True), [1, 2, 0])
    assert_array_equal(ops.cumprod_bp([2, 3, np.inf], np.ones(3), exclusive=True)[0], [4, 2, 0])


def test_results_that_pass_the_caches_by_equal_those_that_do_not(rng):
    x = rng.random((3200, 1008), np.float32)
    assert np.array_equal(ops.cumsum(x, axis=0), ops.cumsum(x.copy(), axis=0, inplace=True))
