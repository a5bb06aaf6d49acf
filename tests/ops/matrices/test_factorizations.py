"""Factors and solutions at every size where the kernels change their ways, and what is refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg

import declops
from declops import OpError, ops

ORDERS = [*range(1, 20), 31, 32, 33, 63, 65, 127, 129, 200, 391]


def covariance(rng, *shape):
    x = rng.normal(size=shape)
    return x @ x.mT / shape[-1] + np.eye(shape[-1])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("n", ORDERS)
def test_residuals_are_as_small_as_rounding_allows(rng, n, dtype):
    bound = 8 * n**0.5 * np.finfo(dtype).eps
    a, b, c = (x.astype(dtype) for x in (*rng.normal(size=(2, n, n)), covariance(rng, n, n)))
    factor, x = ops.cholesky(c).astype(float), ops.solve(a, b[:, : n // 2 + 1]).astype(float)
    assert abs(factor @ factor.T - c).max() <= bound * c.max() and not np.triu(factor, 1).any()
    assert abs(a @ x - b[:, : n // 2 + 1]).max() <= bound * (abs(a) @ abs(x)).max()


@pytest.mark.parametrize("n", [2, 7, 9, 70])
def test_lu_pivots_as_lapack_does(rng, n):
    a = rng.normal(size=(n, n))
    (factors, rows), (order, lower, upper) = ops.lu(a), linalg.lu(a, p_indices=True)
    assert_array_equal(rows, np.argsort(order))
    assert_allclose(factors, np.tril(lower, -1) + upper, atol=1e-12)


@pytest.mark.parametrize("n", [3, 40])
def test_the_matrix_at_fault_is_named_and_nothing_is_written(rng, n):
    good, out = covariance(rng, 2, 19, n, n), np.full((2, 19, n, n), 7.0)
    for place, value, message in [
        ((n - 1, n - 1), -1, r"x\[1, 17\] is not positive definite"),
        ((0, n - 1), 5, r"x\[1, 17\] is not symmetric"),
    ]:
        bad = good.copy()
        bad[1, 17][place] = value
        with pytest.raises(OpError, match=message):
            ops.cholesky(bad, out=out)
    good[1, 17, :, 1] = 0
    with pytest.raises(OpError, match=r"a\[1, 17\] is singular"):
        ops.solve(good, good, out=out)
    with pytest.raises(OpError, match=r"holds a 0, at \[1, 17, 1\]"):
        ops.triangular_solve(good, good, out=out)
    assert (out == 7).all()
    assert ops.log_matrix_determinant(good)[1, 17] == -np.inf


@pytest.mark.parametrize("n", [3, 40])
@pytest.mark.parametrize("name", ["cholesky", "logdet", "log_matrix_determinant", "sqrtm"])
def test_a_nan_stays_in_its_matrix(rng, name, n):
    x = covariance(rng, 3, n, n)
    clean = getattr(ops, name)(x)
    x[1, 0, 1] = x[1, 1, 0] = np.nan
    y = getattr(ops, name)(x)
    assert np.isnan(y[1]).any()
    assert_array_equal(y[::2], clean[::2])


@pytest.mark.parametrize("n", [3, 40])
@pytest.mark.parametrize("lower", [False, True])
def test_the_other_triangle_is_not_read(rng, n, lower):
    a, b = covariance(rng, n, n), rng.normal(size=(n, 2))
    spoiled = np.where(np.tri(n) if lower else np.tri(n).T, a, np.nan)
    expected = linalg.solve_triangular(a, b, lower=lower)
    assert_allclose(ops.triangular_solve(spoiled, b, lower=lower), expected, atol=1e-13)


def test_a_gaussian_process_is_fitted_by_its_gradient(rng):
    x, y = rng.normal(size=30), rng.normal(size=(30, 1))
    gaps = (x[:, None] - x) ** 2

    def surprise(scale):
        k = ops.exp(-gaps * scale) + 0.1 * np.eye(30)
        z = ops.triangular_solve(ops.cholesky(k), y)
        return ((z * z).sum() + ops.logdet(k)) / 2

    k = np.exp(-gaps * 0.7) + 0.1 * np.eye(30)
    weights = linalg.solve(k, y)
    slope = ((linalg.inv(k) - weights @ weights.T) * -gaps * np.exp(-gaps * 0.7)).sum() / 2
    assert_allclose(declops.compile(declops.grad(surprise))(np.array(0.7)), slope, 1e-9)


def test_least_squares_of_a_deficient_rank_are_the_shortest(rng):
    a, b = rng.normal(size=(9, 2)) @ rng.normal(size=(2, 4)), rng.normal(size=(9, 3))
    assert_allclose(ops.lstsq(a, b), linalg.lstsq(a, b, 1e-12)[0], atol=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_roots_of_singular_covariances_and_of_their_products(rng, dtype):
    first, second = (x @ x.T for x in rng.normal(size=(2, 12, 5)))
    for x in first.astype(dtype), (first @ second).astype(dtype):
        root = ops.sqrtm(x)
        assert_allclose(root @ root, x, atol=1e3 * np.finfo(dtype).eps * abs(x).max())


@pytest.mark.parametrize("x", [[[-1, 0], [0, 4]], [[0, 1], [0, 0]]])
def test_a_matrix_without_a_real_root_is_refused(x):
    with pytest.raises(OpError, match="no real principal square root"):
        ops.sqrtm(x)
