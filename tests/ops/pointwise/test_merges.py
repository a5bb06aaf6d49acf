"""Merges of awkward values."""

import numpy as np
from numpy.testing import assert_array_equal

from declops import ops

FLOATS = [np.float32, np.float64]


def test_merges_of_awkward_values():
    x = np.arange(6.0).reshape(2, 3)
    assert_array_equal(ops.mergeadd(x, np.asfortranarray(10 * x)), 11 * x)
    for dtype in FLOATS:
        huge = np.full(67, np.finfo(dtype).max)
        assert_array_equal(ops.mergeavg(huge, huge), huge)
    arrays = [1, np.nan, 2], [np.nan, np.nan, 2], [np.inf, 5, 1]
    assert_array_equal(ops.mergemax(*arrays), [np.nan, np.nan, 2])
    assert_array_equal(ops.mergemaxindex(*arrays), [1, 0, 0])
    assert ops.mergemaxindex([2**62], [2**62 + 1]) == 1
