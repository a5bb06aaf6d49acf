"""Results that fit their type, though a sum or a product on the way to them does not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import declops
from declops import ops


@pytest.fixture(params=[np.float32, np.float64])
def huge(request):
    """Nine tenths of a type's largest value."""
    return np.finfo(request.param).max * request.param(0.9)


def gradient(function, x):
    return declops.grad(lambda x: ops.reduce_sum(function(x)))(x)


@pytest.mark.parametrize("count", [2, 9, 100])
def test_means_of_huge_values(huge, count):
    x = np.full((count, 11), huge)
    assert_allclose(ops.segment_mean(x, [0] * count), x[:1], 1e-6)
    for image in np.full((1, 1, 4, 40), huge), np.full((1, 4, 4, 9), huge).transpose(0, 3, 1, 2):
        assert_allclose(ops.avgpool2d(image, kernel_size=3), huge, 1e-6)
    assert_allclose(
        ops.absolute_difference_loss(x, 8, 0 * x, reduction="weighted_mean"), huge, 1e-6
    )


def test_sums_that_come_back_into_range(huge):
    x = np.array([huge, huge, -huge])
    assert ops.segment_sum(x, [0, 0, 0]) == huge
    assert_array_equal(ops.reduce_sum(np.stack([x, x, x[::-1]], 1), axis=0), huge)


def test_squares_that_are_divided(huge):
    root = np.sqrt(huge) * 1.25
    assert_allclose(ops.l2_loss([root]), root / 2 * root, 1e-6)
    p = np.array([root, 0, 0, 0], huge.dtype)
    assert_allclose(ops.mean_sqerr_loss(p, 1, 0 * p), root / 4 * root, 1e-6)


def test_huge_weights_of_a_mean_loss(huge):
    p, weights = np.array([1, 3], huge.dtype), np.full(2, huge)
    run = declops.value_and_grad(lambda p: ops.mean_sqerr_loss(p, weights, 0 * p, reduction=2))
    assert_allclose(np.hstack(run(p)), [5, 1, 3], 1e-6)


@pytest.mark.parametrize("count", [2, 8, 200])
def test_products_of_huge_and_tiny_factors(huge, count):
    large = np.ldexp(huge.dtype.type(1), np.finfo(huge.dtype).maxexp - 10)
    for x in np.repeat([large, 1 / large], count), np.tile([large, 1 / large], count):
        assert ops.reduce_prod(x) == ops.segment_prod(x, [0] * x.size) == 1
        assert_array_equal(ops.reduce_prod(np.stack([x, -x[::-1]], 1), axis=0), [1, 1])
        assert_array_equal(gradient(ops.reduce_prod, x), 1 / x)


@pytest.mark.parametrize(
    "product",
    [
        ops.reduce_prod,
        lambda x: ops.segment_prod(x, [0, 0]),
        lambda x: ops.scatter_mul(np.ones(1, np.float32), [0, 0], x),
    ],
)
@pytest.mark.parametrize(
    "factors", [(1e-30, 1e-20), (1e30, 1e20), (1e-42, 3), (0, 5), (0, 0), (np.inf, -2), (np.nan, 2)]
)
def test_the_gradient_of_a_product_is_the_other_factor(product, factors):
    x = np.float32(factors)
    assert_allclose(gradient(product, x), x[::-1], 1e-6)


def test_the_gradient_of_a_norm_that_overflows(huge):
    assert_allclose(gradient(ops.reduce_norm2, np.full(4, huge)), 0.5, 1e-6)


def test_batch_normalisation_of_a_huge_spread(huge):
    small = np.array([[1.0], [-1.0], [-1.0], [-0.5]])
    x, ones = (small * huge).astype(huge.dtype), np.ones(1, huge.dtype)
    standard = (small - small.mean()) / small.std()
    assert_allclose(ops.fused_batch_norm(x, ones, 0 * ones)[0], standard, 1e-5)
    picked = np.array([[0], [1], [0], [0]], huge.dtype)
    found = gradient(lambda x: ops.fused_batch_norm(x, ones, 0 * ones)[0] * picked, x / 1e9)
    expected = (picked - picked.mean() - standard * (picked * standard).mean()) / small.std()
    assert_allclose(found * (huge / 1e9), expected, 1e-4, 1e-6)


def test_long_sums_by_index_do_not_drift(threads):
    x, ids = np.full(10**7, 0.1, np.float32), np.zeros(10**7, np.int64)
    assert_allclose(ops.scatter_add(np.float32([0]), ids, x), 1e6, 1e-6)
    assert_allclose(ops.scatter_sub(np.float32([0]), ids, x), -1e6, 1e-6)
    assert_allclose(ops.segment_mean(x, ids), 0.1, 1e-6)
    assert_allclose(gradient(lambda table: ops.gather(table, ids) * 0.1, x[:1]), 1e6, 1e-6)


@pytest.mark.parametrize(("rows", "width"), [(50, 1), (300, 19), (10**6, 2), (4, 1100)])
def test_crowded_rows_among_others(rng, threads, rows, width):
    count = 3000 if width > 100 else 40_000
    ids = np.minimum(rng.zipf(1.5, count), rows) - 1
    x, updates = rng.random((rows, width), np.float32), rng.random((count, width), np.float32)
    expected = x.astype(float)
    np.add.at(expected, ids, updates)
    threads(1)
    found = ops.scatter_add(x, ids, updates)
    assert_allclose(found, expected, 1e-6)
    threads(5)
    assert_array_equal(ops.scatter_add(x, ids, updates, inplace=True), found)
