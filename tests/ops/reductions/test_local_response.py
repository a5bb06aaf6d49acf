"""Local response normalisation of extreme values."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from declops import ops


def test_a_nan_or_a_huge_value_stays_within_its_windows():
    x = np.ones((1, 1, 2, 20), np.float32)
    x[0, 0, 0, 19], x[0, 0, 1, 0] = np.nan, 1e30
    y = ops.lrn(x, depth=1)[0, 0]
    assert_array_equal(np.flatnonzero(np.isnan(y)), [18, 19])
    assert_allclose(y[1, :4], [1, 1e-30, 0.5, 0.5], 1e-6)
    assert_array_equal(np.flatnonzero(np.isnan(ops.lrn_bp(x, x, depth=1))), [17, 18, 19])
