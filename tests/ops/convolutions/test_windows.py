"""Poolings and libnd4j's convolutions: edge cases, refusals and unusual geometry."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import declops
from declops import OpError, ops
from declops.testing.differences import evaluate
from declops.testing.suite import load_builtin_cases

NAN, INF, HUGE = np.nan, np.inf, 2**63 - 1


def planar(x):
    return np.ascontiguousarray(x)


def channels_last(x):
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)


def row(*values, dtype="float32"):
    return np.array(values, dtype).reshape(1, 1, 1, -1)


@pytest.mark.parametrize("layout", [planar, channels_last])
@pytest.mark.parametrize("name", ["maxpool2d", "avgpool2d", "pnormpool2d"])
def test_random_geometries_with_ties_and_special_values(name, layout):
    load_builtin_cases()
    rng = np.random.default_rng(0)
    values = [-1, 0, 1, 2] * 8 + [-INF, -INF, NAN] * (name == "maxpool2d")
    for _ in range(60):
        shape = (
            rng.integers(1, 3),
            rng.choice([1, 3, 8, 37]),
            rng.integers(7, 10),
            rng.choice([7, 12, 75]),
        )
        x = layout(rng.choice(values, shape).astype("float32"))
        window = {
            key: tuple(rng.integers(1, 4, 2)) for key in ("kernel_size", "strides", "dilations")
        }
        window["padding"] = "same" if rng.random() < 0.2 else tuple(rng.integers(0, 4, 2))
        y = getattr(ops, name)(x, **window)
        assert_allclose(y, evaluate(name, [x], window)[0], 1e-5, 1e-6)
        grad = rng.standard_normal(y.shape, "float32")
        expected = evaluate(f"{name}_bp", [x, grad], window)[0]
        assert_allclose(getattr(ops, f"{name}_bp")(x, grad, **window), expected, 1e-4, 1e-5)
        if name == "maxpool2d":
            expected = evaluate("max_pool_with_argmax", [x], window)[1]
            assert_array_equal(ops.max_pool_with_argmax(x, **window)[1], expected)


@pytest.mark.parametrize("layout", [planar, channels_last])
def test_results_keep_the_layout(layout):
    x = layout(np.ones((2, 5, 6, 6), "float32"))
    y = ops.maxpool2d(x, kernel_size=2, strides=2)
    assert y.strides == layout(y).strides == ops.pnormpool2d(x, kernel_size=4).strides
    assert ops.maxpool2d_bp(x, y, kernel_size=2, strides=2).strides == x.strides
    assert ops.upsampling2d(y, channels_last=False).strides == x.strides


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "uint32", "uint64"])
def test_integer_maxima_are_exact_and_empty_windows_are_lowest(dtype):
    limits = np.iinfo(dtype)
    y = ops.maxpool2d(row(limits.max - 1, dtype=dtype), kernel_size=1, padding=(0, 1))
    assert y.dtype == dtype
    assert y.ravel().tolist() == [limits.min, limits.max - 1, limits.min]


@pytest.mark.parametrize("layout", [planar, channels_last])
def test_upsampling_copies_special_values(layout):
    x = layout(np.array([-0.0, NAN, INF, 1e-44], "float32").reshape(1, 2, 1, 2))
    y = ops.upsampling2d(x, factors=(1, 3), channels_last=False)
    assert y.tobytes() == x.repeat(3, 3).tobytes()


def test_upsampling_takes_the_opposite_flag_by_position():
    x = np.zeros((1, 2, 3, 4))
    assert ops.upsampling2d.execute([x], [], [2, 3])[0].shape == (1, 4, 9, 4)
    assert ops.upsampling2d.execute([x], [], [2, 3, 0])[0].shape == (1, 4, 9, 4)
    assert ops.upsampling2d.execute([x], [], [2, 3, 1])[0].shape == (1, 2, 6, 12)


@pytest.mark.parametrize(("dtype", "wanted"), [("uint8", 255), ("int32", 2**31 - 1), ("uint64", 0)])
def test_dilation_of_integers_at_the_end_of_their_range(dtype, wanted):
    x = row(np.iinfo(dtype).max, dtype=dtype)
    assert ops.dilation2d(x, np.ones((1, 1, 1), dtype)).item() == wanted


def test_the_mean_of_a_whole_image():
    x = np.arange(24.0).reshape(1, 3, 4, 2)
    assert ops.avgpool2d(x, kernel_size=(3, 4), channels_last=True).tolist() == [[[[11, 12]]]]


def test_a_negative_same_pad_is_not_clamped():
    y = ops.maxpool2d(row(*range(8)), kernel_size=(1, 2), strides=4, padding="same")
    assert y.ravel().tolist() == [2, 6]


def test_a_large_window_keeps_absorbing_terms():
    x = np.full((1, 1, 1024, 1024), 0.3, "float32")
    assert_allclose(ops.avgpool2d(x, kernel_size=(1024, 1023)), 0.3, 2e-7)


@pytest.mark.parametrize("scale", [1e25, 1e-25])
def test_norms_neither_overflow_nor_underflow(scale):
    x = row(5 * scale, -12 * scale)
    assert_allclose(ops.pnormpool2d(x, kernel_size=(1, 2)), 13 * scale, 1e-6)
    assert_allclose(ops.pnormpool2d(x, kernel_size=(1, 2), p=HUGE), 12 * scale, 1e-6)
    assert_allclose(ops.pnormpool2d_bp(x, row(13), kernel_size=(1, 2)), row(5, -12), 1e-6)


def test_norms_of_zeros_infinities_and_nan():
    x, window = row(0, 0, 1, -INF, NAN, 1), {"kernel_size": (1, 2), "strides": 2, "p": 3}
    assert_array_equal(ops.pnormpool2d(x, **window), row(0, INF, NAN))
    assert_array_equal(ops.pnormpool2d_bp(x, row(1, 1, 1), **window)[..., :2], 0)


def test_a_gradient_takes_its_windows_from_grad():
    x = row(1, 2, 3, 4)
    assert_array_equal(ops.maxpool2d_bp(x, row(7), kernel_size=(1, 2)), row(0, 7, 0, 0))
    assert_array_equal(ops.avgpool2d_bp(x, row(*[2] * 9), kernel_size=(1, 2)), row(1, 2, 2, 3))
    assert_array_equal(ops.avgpool2d_bp(x, row(), kernel_size=(1, 2)), 0 * x)


def test_huge_arguments_work_or_are_refused_quickly():
    x = row(1, 5, 2)
    assert ops.maxpool2d(x, kernel_size=1, strides=HUGE, dilations=HUGE).item() == 1
    assert_array_equal(ops.maxpool2d(x, kernel_size=2**59, padding="same"), row(5, 5, 5))
    y = ops.avgpool2d(x, kernel_size=1, strides=2**50, padding=(0, 2**50))
    assert_array_equal(y, row(NAN, 1, NAN))
    with pytest.raises(OpError, match="limit"):
        ops.maxpool2d(x, kernel_size=HUGE, dilations=HUGE, padding="same")
    with pytest.raises(OpError, match="too large"):
        ops.upsampling2d(x, factors=HUGE)
    with pytest.raises(OpError, match="too large"):
        ops.deconv2d(x, row(1), strides=HUGE, padding="same")


def test_a_window_that_does_not_fit_is_refused():
    weights, i_args = np.ones((1, 1, 3, 3)), [3, 3, 4, 4, 0, 0, 3, 3, 0]
    assert declops.execute("conv2d", [np.ones((1, 1, 7, 7)), weights], [], i_args)[0].item() == 9
    with pytest.raises(OpError, match=r"spans 7 .* size of 6"):
        declops.execute("conv2d", [np.ones((1, 1, 6, 6)), weights], [], i_args)
    with pytest.raises(OpError, match="strides must be at least 1"):
        ops.conv2d(np.ones((1, 1, 7, 7)), weights, strides=0)


def test_an_empty_batch_gives_zero_gradients():
    x, weights, grad = np.ones((0, 2, 3, 3)), np.ones((4, 2, 2, 2)), np.ones((0, 4, 2, 2))
    grad_x, grad_weights, grad_bias = ops.conv2d_bp(x, weights, np.ones((1, 4)), grad)
    assert grad_x.shape == x.shape
    assert_array_equal(grad_weights, 0 * weights, strict=True)
    assert_array_equal(grad_bias, np.zeros((1, 4)), strict=True)


def test_older_ops_put_the_width_first_only_by_position():
    x = np.zeros((1, 1, 4, 4, 4))
    assert ops.avgpool3d(x, kernel_size=(1, 2, 3)).shape == (1, 1, 4, 3, 2)
    assert ops.avgpool3d.execute([x], [], [1, 2, 3])[0].shape == (1, 1, 4, 2, 3)


@pytest.mark.parametrize("index", [0, 3, -2, 1.5, 2**40])
def test_an_index_must_name_a_real_tap(index):
    x, out = np.ones((1,) * 5), np.full((1,) * 5, 9.0)
    with pytest.raises(OpError, match="indices holds"):
        ops.maxpool3d_bp(x, x, x * index, kernel_size=(1, 1, 3), padding=(0, 0, 1), out=out)
    assert out.item() == 9
