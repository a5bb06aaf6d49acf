"""Special values, exactness, result types and refusals of the simple elementwise ops."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

from declops import OpError, grad, ops
from declops.base.dtypes import BY_CODE

FLOATS = ["float32", "float64"]
SPECIAL = [nan, -inf, -3e38, -3, -2, -1, -0.5, -1e-45, -0.0, 0.0, 1e-45, 0.5, 1, 2, 3, 3e38, inf]


def assert_same(result, expected, rtol=0.0):
    """Equal in type and value, and in the signs of zeros."""
    assert_allclose(result, expected, rtol=rtol, strict=True)
    assert_array_equal(np.signbit(result[expected == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "name", ["floor", "rint", "abs", "sqrt", "log", "log1p", "sin", "cos", "tanh"]
)
def test_special_values(name, dtype):
    x = np.array([*SPECIAL, 2.5, -1.5, 2**23 - 0.5, 2**52 - 0.5, 2**52 + 1], dtype)
    with np.errstate(all="ignore"):
        assert_same(
            getattr(ops, name)(x),
            getattr(np, name)(x),
            4 * np.finfo(dtype).eps * (name not in ("floor", "rint")),
        )


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("op", "in_numpy"), [(ops.power, np.power), (ops.tf_atan2, np.arctan2)])
def test_special_pairs(op, in_numpy, dtype):
    x, y = np.array(np.meshgrid(SPECIAL, SPECIAL), dtype)
    with np.errstate(all="ignore"):
        assert_same(op(x, y), in_numpy(x, y), 4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_powers_are_exact_where_they_can_be(dtype):
    limit = 2 / np.finfo(dtype).eps
    rows = [(x, y, x**y) for x in range(-200, 200) for y in range(54) if abs(x**y) <= int(limit)]
    x, y, expected = np.array(rows, dtype).T
    assert_array_equal(ops.power(x, y), expected)
    assert_array_equal(ops.power(x * x, 0.5), abs(x))


def test_integer_powers_wrap_and_take_any_exponent():
    assert ops.power(3, [39, 2**63 - 1]).tolist() == [3**39, pow(3, 2**63 - 1, 2**64) - 2**64]
    assert ops.power(np.uint8([3]), np.uint8(255)).tolist() == [pow(3, 255, 256)]


def test_the_base_of_a_power_has_a_gradient_at_zero_and_below():
    grad_x, _ = ops.power_bp([0.0, 0.0, -2.0], [0.0, 2.0, 3.0], 1.0)
    assert_array_equal(grad_x, [0, 0, 12])


def test_the_gradient_of_a_square_is_finite_where_it_can_be():
    assert grad(lambda x: ops.square(x) / 4)(np.float32(2**127)) == 2**126


def test_softplus_far_from_zero():
    x = np.float32([95, 3e38, -30, -5e7])
    assert_allclose(ops.softplus(x), [95, 3e38, 9.357623e-14, 0], rtol=3e-7)


@pytest.mark.parametrize("dtype", BY_CODE.values(), ids=str)
def test_copies_and_fills_keep_every_type(dtype):
    x = np.ones(3, dtype)
    for y in ops.identity(x), ops.stop_gradient(x), ops.ones_as(x), ops.fill_as(x, np.float16(1)):
        assert_array_equal(y, x, strict=True)
    assert_array_equal(ops.zeros_as(x), np.zeros(3, dtype), strict=True)


def test_int64_stays_exact():
    big = 2**62 + 1
    for y in ops.floor([big]), ops.rint([big]), ops.abs([-big]), ops.fill_as([0], value=big):
        assert y.tolist() == [big]
    assert ops.clipbyvalue([big + 1, 0], min_value=-inf, max_value=big).tolist() == [big, 0]


def test_scalar_inputs_are_read_at_each_run_and_do_not_widen():
    x, rate = np.float32([8, 16]), np.array([0.5])
    assert_array_equal(ops.axpy(x, x, rate), np.float32([12, 24]), strict=True)
    step = ops.apply_sgd.bind([x, x, rate])
    assert_array_equal(step()[0], np.float32([4, 8]), strict=True)
    rate[0] = 0.25
    assert_array_equal(step()[0], [6, 12])


def test_prelu_gradients_keep_nan():
    grad_x, grad_alpha = ops.prelu_bp([[nan, -1.0], [1.0, -2.0]], [0.5, 0.5], 1.0)
    assert_array_equal(grad_x, [[nan, 0.5], [1, 0.5]])
    assert_array_equal(grad_alpha, [nan, -3])


def test_the_gradient_of_clipping_keeps_nan_and_passes_at_the_bounds():
    slope = grad(lambda x: ops.clipbyvalue(x, min_value=1, max_value=2).sum())
    assert_array_equal(slope(np.array([0, 1, 2, 3, nan])), [0, 1, 1, 0, nan])


def test_losses_at_extreme_logits():
    targets, logits = np.float32([[0, 1, 1, 0, 1], [3e38, -1e38, inf, -inf, nan]])
    loss = ops.weighted_cross_entropy_with_logits(targets, logits, 2.0)
    assert_allclose(loss, [3e38, 2e38, 0, 0, nan], rtol=1e-6)
    loss = ops.log_poison_loss([0, 0, 2, -1], [-inf, 0, inf, 0], compute_full_loss=True)
    assert_array_equal(loss, [0, 1, inf, nan])


@pytest.mark.parametrize(
    ("message", "name", "inputs", "arguments"),
    [
        ("exponent y holds -1", "power", [[2, 3], [1, -1]], {}),
        ("grad has shape", "power_bp", [[2.0, 3.0], 2.0, [1.0]], {}),
        ("grad has shape", "identity_bp", [[2.0, 3.0], [1.0]], {}),
        ("in order", "clipbyvalue", [[1.0]], {"min_value": 2, "max_value": 1}),
        ("in order", "clipbyvalue", [[1.0]], {"min_value": nan, "max_value": 1}),
        ("approximate", "gelu", [[1.0]], {"approximate": "erf"}),
        ("must hold a value", "fill_as", [[1.0], []], {}),
        ("integers or bools", "toggle_bits", [[1], [1.0]], {}),
        ("at least one input", "toggle_bits", [], {}),
        ("alpha has shape", "prelu", [np.ones((2, 3)), [1.0, 2.0]], {}),
        ("axis is 2", "prelu", [np.ones((2, 3)), [1.0]], {"shared_axes": 2}),
        ("bias has shape", "biasadd", [np.ones((2, 3)), [1.0, 2.0]], {}),
        ("bias has shape", "biasadd", [np.ones((2, 4)), np.ones((2, 2))], {}),
        ("0-d", "biasadd", [1.0, 1.0], {}),
        ("must match", "axpy", [[1.0, 2.0], [1.0]], {}),
        ("one element", "axpy", [[1.0], [1.0], [1.0, 2.0]], {}),
        ("learning_rate is needed", "apply_sgd", [[1.0], [1.0]], {}),
        ("must match", "log_poison_loss", [[1.0, 2.0], [1.0]], {}),
        ("pos_weight has 2", "weighted_cross_entropy_with_logits", [[1.0], [1.0], [1, 2]], {}),
        ("do not broadcast", "zeta", [[2.0, 3.0], [1.0, 2.0, 3.0]], {}),
    ],
)
def test_refusals(message, name, inputs, arguments):
    with pytest.raises(OpError, match=message):
        getattr(ops, name)(*inputs, **arguments)


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_float32_angles_of_millions(rng, name):
    near_zeros = np.pi / 2 * rng.integers(1000, 20_000_000, 100_000)
    x = np.r_[near_zeros, -np.geomspace(1e3, 1e9, 10_000)].astype("float32")
    exact = getattr(np, name)(x.astype("float64")).astype("float32")
    np.testing.assert_array_max_ulp(getattr(ops, name)(x), exact, 4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_whole_powers_are_exact(dtype):
    limits = np.finfo(dtype)
    twos = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    assert ops.exp2(twos.astype(dtype)).tolist() == [2.0**k for k in twos.tolist()]
    tens = range(int(np.log10(limits.tiny)), int(np.log10(limits.max)) + 1)
    assert ops.log10(np.array([f"1e{k}" for k in tens], dtype)).tolist() == list(tens)


def test_the_sign_of_every_float16(rng):
    x = np.arange(1 << 16).astype("uint16").view("float16")
    y = rng.permutation(x)
    assert ops.abs(x).tobytes() == np.abs(x).tobytes()
    assert ops.negative(x).tobytes() == (-x).tobytes()
    assert ops.copysign(x, y).tobytes() == np.copysign(x, y).tobytes()
