"""Extreme values and refusals of the scans, scatters, clips, merges and matrix ops."""

import colorsys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from declops import OpError, ops

FLOATS = [np.float32, np.float64]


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


def test_threads_share_a_scatter_into_a_long_vector(rng, threads):
    threads(3)
    indices, updates = rng.integers(0, 200_000, 50_000), rng.standard_normal(50_000)
    y = ops.scatter_add(np.zeros(200_000), indices, updates)
    assert_array_equal(y, np.bincount(indices, updates, 200_000))


def test_the_last_update_wins():
    turns = np.arange(200_000)
    assert_array_equal(ops.scatter_upd([0, 0], turns % 2, turns), [199_998, 199_999])


@pytest.mark.parametrize("index", [3, -1, 1 << 32, 0.5, np.nan])
def test_a_bad_index_is_refused_before_any_write(index):
    x = np.float32([10, 20, 30])
    with pytest.raises(OpError, match=rf"scatter_add: indices holds {index} .* \[0, 3\)"):
        ops.scatter_add(x, [0, index], np.ones(2, np.float32), inplace=True)
    assert_array_equal(x, [10, 20, 30])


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


def test_a_nan_or_a_huge_value_stays_within_its_windows():
    x = np.ones((1, 1, 2, 20), np.float32)
    x[0, 0, 0, 19], x[0, 0, 1, 0] = np.nan, 1e30
    y = ops.lrn(x, depth=1)[0, 0]
    assert_array_equal(np.flatnonzero(np.isnan(y)), [18, 19])
    assert_allclose(y[1, :4], [1, 1e-30, 0.5, 0.5], 1e-6)
    assert_array_equal(np.flatnonzero(np.isnan(ops.lrn_bp(x, x, depth=1))), [17, 18, 19])


def test_hue_agrees_with_colorsys(rng):
    pixels = rng.random((1, 50, 3))
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in pixels[0]]
    expected = [colorsys.hsv_to_rgb((h + 0.25) % 1, s, v) for h, s, v in hsv]
    assert_allclose(ops.adjust_hue(pixels, delta=1e9 + 0.25, channels_last=True)[0], expected)


@pytest.mark.parametrize("op", [ops.adjust_hue, ops.adjust_saturation])
def test_grey_pixels_are_copied_and_others_that_are_not_finite_become_nan(op):
    pixels = [[[-2, -2, -2], [1, np.nan, 0], [1, 0, -np.inf], [np.inf] * 3]]
    assert_array_equal(op(pixels, 0.5, channels_last=True)[0], [[-2] * 3] + [[np.nan] * 3] * 3)
    with pytest.raises(OpError, match="is inf, but must be finite"):
        op(pixels, np.inf, channels_last=True)


def test_a_repeated_position_is_no_permutation():
    with pytest.raises(OpError, match="holds 1 again at position 2"):
        ops.invert_permutation([1, 0, 1])


def test_switch_leaves_the_dead_output_alone():
    outputs = np.zeros(2), np.zeros(2)
    assert ops.Switch([1.0, 2.0], np.nan, out=outputs)[0] is None
    assert_array_equal(outputs, [[0, 0], [1, 2]])
