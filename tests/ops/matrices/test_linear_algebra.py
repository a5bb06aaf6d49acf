"""Inverses, determinants and singular vectors of awkward matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from declops import OpError, ops

FLOATS = [np.float32, np.float64]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("n", [3, 7, 20])
def test_a_singular_matrix_is_named_and_nothing_is_written(dtype, n):
    x = np.tile(np.eye(n, dtype=dtype), (2, 9, 1, 1))
    x[1, 4, :3, :3] = [[3, 7, 10], [5, 11, 16], [13, 2, 15]]
    x[1, 7, 0] = 0
    before = x.copy()
    with pytest.raises(OpError, match=r"x\[1, 4\] is singular"):
        ops.matrix_inverse(x, inplace=True)
    assert_array_equal(x, before)
    with pytest.raises(OpError, match="x is singular"):
        ops.matrix_inverse(x[1, 7])


@pytest.mark.parametrize("n", [2, 4, 7, 20])
def test_inversion_ignores_the_scale_of_rows_and_columns(rng, n):
    core = np.linalg.qr(rng.standard_normal((n, n))).Q
    rows, columns = 10.0 ** rng.integers(-12, 12, (2, n, 1))
    inverse = ops.matrix_inverse(np.float32(rows * core * columns.T))
    assert_allclose(columns * inverse * rows.T, core.T, atol=1e-4)


@pytest.mark.parametrize("n", [2, 5, 17])
def test_a_matrix_that_is_not_finite_spoils_only_itself(n):
    x = np.tile(np.eye(n), (4, 1, 1))
    x[1, -1, 0], x[2, 0, -1], x[1, :, 1] = np.nan, np.inf, 0
    for y in ops.matrix_inverse(x), *ops.svd(x, compute_uv=True):
        assert np.isnan(y[1:3]).all()
        assert np.isfinite(y[::3]).all()
    assert_array_equal(ops.matrix_determinant(x)[[0, 1, 3]], [1, np.nan, 1])


@pytest.mark.parametrize("n", [4, 12])
def test_determinants_at_the_ends_of_the_range(rng, n):
    assert_allclose(ops.matrix_determinant(np.diag(np.repeat([1e200, 1e-200], n // 2))), 1)
    x = rng.standard_normal((n, n))
    x[-1] = x[1]
    assert ops.matrix_determinant(x) == 0


@pytest.mark.parametrize(("m", "n"), [(5, 2), (2, 5), (0, 3)])
def test_full_singular_vectors_are_orthonormal(m, n):
    s, u, v = ops.svd(np.ones((m, n)), compute_uv=True, full_matrices=True)
    assert_allclose(u.T @ u, np.eye(m), atol=1e-14)
    assert_allclose(v.T @ v, np.eye(n), atol=1e-14)
    assert_allclose(u[:, : s.size] * s @ v[:, : s.size].T, np.ones((m, n)))
