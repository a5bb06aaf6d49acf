"""Clipping by norm, at the ends of the range."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from declops import ops

FLOATS = [np.float32, np.float64]


@pytest.mark.parametrize(
    ("dtype", "scale", "norm"),
    [
        (np.float32, 1e20, 1),
        (np.float32, 5e37, 1e-30),
        (np.float32, 1e-25, 1e-30),
        (np.float64, 1e200, 1),
        (np.float64, 4e307, 1e-300),
        (np.float64, 1e-200, 1e-250),
    ],
)
def test_clipping_neither_overflows_nor_underflows(dtype, scale, norm):
    x, expected = np.array([3 * scale, 4 * scale], dtype), np.array([0.6, 0.8]) * norm
    assert_allclose(ops.clipbynorm(x, norm=norm), expected, 1e-6)
    assert_allclose(ops.clipbyavgnorm(x, norm=norm / 2), expected, 1e-6)
    assert_allclose(ops.clipbynorm(np.stack([x, x], 1), norm=norm, axis=0)[:, 1], expected, 1e-6)
    assert_allclose(ops.clipbynorm(np.pad(x, (0, 40_000)), norm=norm)[:2], expected, 1e-6)
    first, second, total = ops.clip_by_global_norm(x[:1], x[1:], norm=norm)
    assert_allclose([*first, *second, total], [*expected, 5 * scale], 1e-6)
    grad_x = ops.clipbynorm_bp(x, x[::-1] / 4, norm=norm)
    assert_allclose(grad_x, [0.056 * norm, -0.042 * norm], 1e-5)
    assert_array_equal(ops.clipbynorm(x, norm=np.inf), x)


@pytest.mark.parametrize("dtype", FLOATS)
def test_clipping_keeps_zeros_and_spreads_nan(dtype):
    x = np.array([[0, 0], [1, np.inf], [np.nan, 1], [3, 4]], dtype)
    expected = [[0, 0], [np.nan] * 2, [np.nan] * 2, [0, 0]]
    assert_array_equal(ops.clipbynorm(x, norm=0, axis=1), expected)
    assert all(np.isnan(y).all() for y in ops.clip_by_global_norm(x[2], x[3], norm=np.inf))
