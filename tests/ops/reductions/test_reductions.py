"""Reductions, selections and normalisations: accuracy, special values and refusals."""

import math

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from declops import OpError, ops

NAN, INF = np.nan, np.inf


def f32(values):
    return np.array(values, np.float32)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(1 << 22, 2), (1 << 21,), (1 << 14, 128)])
def test_a_long_sum_keeps_absorbing_its_terms(dtype, shape):
    x = np.full(shape, 0.3, dtype)
    assert_allclose(ops.reduce_sum(x, axis=0), x[0] * shape[0], 2 * np.finfo(dtype).eps)


def test_the_harmonic_sum_is_accurate():
    terms = 1 / np.arange(1, 1_000_004, dtype=np.float32)
    assert_allclose(ops.reduce_sum(terms), math.fsum(terms), 2e-7)


@pytest.mark.parametrize("axis", [0, 1])
def test_norms_and_means_survive_where_their_sums_do_not(axis):
    x = np.moveaxis(f32([[5e25, 12e25], [5e-25, 12e-25], [3, 4], [0, 0]]), 1, axis).copy()
    assert_allclose(ops.reduce_norm2(x, axis=axis), [1.3e26, 1.3e-24, 5, 0], 1e-6)
    assert_allclose(ops.reduce_norm2([5e200, 12e200]), 1.3e201)
    assert_allclose(ops.norm(f32([3e30, 4e30, 5e30]), mode=5, p=3), 6e30, 1e-6)
    assert_allclose(ops.reduce_mean(np.full((300, 300), 3e38, "f"), axis=axis), 3e38, 1e-6)


@pytest.mark.parametrize("axis", [0, 1, None])
def test_a_variance_is_accurate_beside_a_large_mean(axis):
    x = f32(1e6 + np.random.default_rng(0).standard_normal((700, 90)))
    assert_allclose(ops.reduce_variance(x, axis=axis), x.astype(float).var(axis), 1e-5)


def test_normalisations_are_accurate_beside_a_large_mean():
    x = f32(1e6 + np.random.default_rng(0).standard_normal((90, 700)))
    exact = x.astype(float)
    wanted = (exact - exact.mean(1, keepdims=True)) / np.sqrt(exact.var(1, keepdims=True) + 1e-3)
    assert_allclose(ops.layer_norm(x, epsilon=1e-3), wanted, atol=1e-5)
    y = ops.fused_batch_norm(x.T, np.ones(90, "f"), np.zeros(90, "f"))[0]
    assert_allclose(y.T, wanted, atol=1e-5)


@pytest.mark.parametrize(("dtype", "exponent"), [("f", 62), ("f", 124), ("d", 510), ("d", 1020)])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("shape", [(20, 37), (3, 40_001), (9001, 3)])
@pytest.mark.parametrize("axis", [0, 1])
def test_spreads_survive_where_their_squares_do_not(rng, dtype, exponent, sign, shape, axis):
    plain = rng.uniform(1, 6, shape).astype(dtype).astype(float)
    x, unit = np.ldexp(plain, sign * exponent).astype(dtype), 2.0 ** (sign * exponent)
    stdev = plain.std(axis, keepdims=True)
    z = (plain - plain.mean(axis, keepdims=True)) / stdev
    assert_allclose(ops.reduce_stdev(x, axis=axis, keepdims=True), stdev * unit, 1e-5, 1e-44)
    assert_allclose(ops.layer_norm(x, axis=axis, epsilon=0), z, atol=1e-5)
    if exponent in (62, 510):
        assert_allclose(
            ops.moments(x, axis=axis, keepdims=True)[1], (stdev * unit) ** 2, 1e-5, 1e-44
        )
        assert_allclose(ops.reduce_stdev_bp(x, shape[axis], axis=axis), z, atol=1e-5)
        grad = rng.standard_normal(shape, dtype)
        slope = grad - grad.mean(axis, keepdims=True) - z * (grad * z).mean(axis, keepdims=True)
        found = ops.layer_norm_bp(x, grad, axis=axis, epsilon=0)[0]
        assert_allclose(found * stdev * unit, slope, atol=1e-4)
    if sign > 0:
        ones = np.ones(shape[1 - axis], dtype)
        y = ops.fused_batch_norm(np.moveaxis(x, axis, 0), ones, 0 * ones)[0]
        assert_allclose(np.moveaxis(y, 0, axis), z, atol=1e-5)


def test_spreads_of_elements_at_both_ends_of_the_range():
    for count in 1, 20_000:
        x = np.repeat(f32([3e38, -3e38, -3e38, -3e38]), count)
        assert_allclose(ops.reduce_stdev(x), 1.5e38 * 3**0.5, 1e-6)
        assert_allclose(ops.layer_norm(x)[[0, -1]], [3**0.5, -(3**-0.5)], 1e-6)
        assert not ops.layer_norm(abs(x)).any()


@pytest.mark.parametrize("value", [0, 1e-30, 0.3, 1e6 + 0.1, 3e38])
@pytest.mark.parametrize("length", [7, 50_001])
def test_equal_elements_have_no_spread(value, length):
    x = np.full(length, value, "f")
    assert list(ops.moments(x)) == [x[0], 0]
    assert not ops.reduce_stdev_bp(x, 1).any()


@pytest.mark.parametrize("axis", [0, 1])
def test_a_nan_is_found_wherever_it_lies_and_stays_in_its_group(axis):
    x = np.ones((141, 141), "f")
    x[range(140), range(140)] = NAN
    for op in ops.reduce_sum, ops.reduce_max, ops.reduce_min, ops.reduce_norm2, ops.reduce_stdev:
        assert np.isnan(op(x, axis=axis)).tolist() == [True] * 140 + [False]
    for op in ops.argmax, ops.argmin:
        assert op(x, axis=axis).tolist() == [*range(140), 0]


@pytest.mark.parametrize("length", [3, 100, 40_000])
def test_an_infinity_stays_one(length):
    x = np.ones(length, "f")
    x[1] = INF
    assert ops.reduce_sum(x) == ops.reduce_mean(x) == ops.reduce_norm2(x) == INF
    assert_array_equal(list(ops.moments(x)), [INF, NAN])


def test_empty_groups():
    x = np.zeros((0, 3), "f")
    assert_array_equal(ops.reduce_sum(x, axis=0), [0, 0, 0])
    assert_array_equal(ops.reduce_mean(x, axis=0), [NAN] * 3)
    assert ops.reduce_max(x, axis=1).shape == (0,)


def test_a_broadcast_input_is_not_materialised():
    x = np.broadcast_to(np.uint8([1, 2]), (1 << 40, 2))
    assert ops.reduce_sum(x, axis=0).tolist() == [1 << 40, 2 << 40]
    assert ops.reduce_max(x) == 2


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint16", "int64"])
def test_the_first_extreme_is_found_in_rows_of_any_length(rng, dtype):
    for length in [*range(1, 70), 127, 129, 300, 8192, 9000]:
        x = (rng.integers(0, length, (30, length)) < 2).astype(dtype)
        x[0], x[1, :-1], x[1, -1] = 0, 0, 1
        assert_array_equal(ops.argmax(x, axis=1), x.argmax(1))
        assert_array_equal(ops.argmin(1 - x, axis=1), x.argmax(1))


def test_ties_go_to_the_lowest_index_and_nan_ranks_highest():
    x = f32([3, 7, 7, 1, 7, 7, 2, 7])
    assert ops.top_k(x, k=3)[1].tolist() == [1, 2, 4]
    assert ops.argmax(x) == 1
    assert ops.top_k(f32([[NAN, 4, 9, 6], [4, 9, 6, NAN]]), k=2)[1].tolist() == [[0, 2], [3, 1]]


@pytest.mark.parametrize("k", [1, 10, 100, 3000])
def test_top_k_agrees_with_a_stable_sort_on_awkward_rows(k):
    rng = np.random.default_rng(k)
    odd = rng.choice([NAN, -NAN, INF, -INF, 0.0, -0.0, 1, -1], 3000)
    x = f32([odd, np.arange(3000), -np.arange(3000), np.zeros(3000), rng.integers(-9, 9, 3000)])
    keys = np.nan_to_num(x.astype(float), nan=1e301, posinf=1e300, neginf=-1e300)
    assert_array_equal(ops.top_k(x, k=k)[1], np.argsort(-keys, kind="stable")[:, :k])


@pytest.mark.parametrize("dtype", ["int8", "uint8", "bool"])
@pytest.mark.parametrize("shape", [(5, 130), (1, 70_001)])
def test_bytes_are_sorted_stably(dtype, shape, threads):
    threads(3)
    x = np.random.default_rng(0).integers(-128, 128, shape).astype(dtype)
    for descending, keys in (False, x), (True, -x.astype(int)):
        order = np.argsort(keys, kind="stable")
        assert_array_equal(ops.argsort(x, descending=descending), order)
        expected = np.take_along_axis(x, order, 1)
        assert_array_equal(ops.sort(x, descending=descending), expected, strict=True)


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16])
@pytest.mark.parametrize("shape", [(3, 5), (300, 37), (21, 1031), (40_001, 3)])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_halves_are_reduced_as_they_are_stored(dtype, shape, axis):
    x = np.random.default_rng(0).integers(-3, 4, (shape[0] + 1, shape[1])).astype(dtype)[1:]
    for op, exact in (ops.reduce_sum, np.sum), (ops.reduce_max, np.max):
        assert_array_equal(op(x, axis=axis), exact(np.float64(x), axis).astype(dtype))
    assert_allclose(np.float64(ops.reduce_variance(x, axis=axis)), np.float64(x).var(axis), 2**-7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.reduce_max(np.zeros((0, 3)), axis=0), "nothing to choose"),
        (lambda: ops.reduce_sum([1], axis=1), "axis is 1"),
        (lambda: ops.reduce_sum_bp(np.ones((2, 3)), np.ones(3), axis=1), "grad has shape"),
        (lambda: ops.norm([1.0], mode=5), "p is None"),
        (lambda: ops.top_k([1, 2], k=3), "k is 3"),
        (lambda: ops.segment_sum([1, 2], [1, 0]), "must not decrease"),
        (lambda: ops.segment_sum([1], [1 << 62]), "too large"),
        (lambda: ops.bincount([1, NAN]), "finite"),
        (lambda: ops.layer_norm(np.ones((2, 3)), np.ones(2)), "scale has shape"),
        (lambda: ops.fused_batch_norm([[1.0]], [1.0], [0.0], training=False), "inference"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(OpError, match=message):
        call()


def test_batchnorm_bp_along_an_axis_does_not_take_a_lone_offset_for_the_scale(rng):
    x, grad = rng.normal(size=(2, 4, 3))
    mean, variance, offset = rng.uniform(1, 2, (3, 3))
    found = ops.batchnorm_bp(x, mean, variance, offset=offset, grad=grad, axis=1, epsilon=0)
    assert_allclose(found[0], grad / np.sqrt(variance))
    assert_allclose(found[3], grad.sum(0))


@pytest.mark.parametrize("bins", [1, 2, 3, 64])
@pytest.mark.parametrize("low", [0, 2**24])
def test_a_histogram_counts_a_value_on_an_edge_to_its_right(bins, low):
    """From 2^24 on, float32 has only even numbers, and so many edges coincide."""
    x = f32(low + np.arange(0, 2 * bins + 1) % (2 * bins + 1 if low == 0 else 9))
    edges = f32(x.min() + np.arange(1, bins) * (np.ptp(x) / np.float32(bins)))
    expected = np.bincount(np.searchsorted(edges, x, "right"), minlength=bins)
    assert_array_equal(ops.histogram(x, bins=bins), expected)
