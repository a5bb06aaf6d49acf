import itertools
import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from declops import OpError, Status, ops

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
COMPARISONS = {
    ops.equals: operator.eq,
    ops.not_equals: operator.ne,
    ops.less: operator.lt,
    ops.less_equal: operator.le,
    ops.greater: operator.gt,
    ops.greater_equal: operator.ge,
}


def extremes(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = {low, low + 1, -7, -1, 0, 1, 2, 7, high // 2, high // 2 + 1, high - 1, high}
    return np.array(sorted(value for value in values if value >= low), dtype)


def test_an_output_may_overlap_an_input():
    a = np.arange(1, 7, dtype="f4")
    ops.add(a[1:], a[:-1], out=a[1:])
    assert a.tolist() == [1, 3, 5, 7, 9, 11]


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
@pytest.mark.parametrize("length", [1, 2, 3, 5, 9, 17, 33, 257, 512, 513, 1001, 4099])
def test_broadcasting_at_every_row_length(dtype, length):
    rng = np.random.default_rng(length)
    shape = (3, 12_000 // length + 2, length)
    whole = rng.integers(0, 100, (3, shape[1] + 1, length + 2)).astype(dtype)
    x = whole[:, 1:, 2:]
    others = [x[0, 0], x[0], x[:, :1], x[:, :1, :1], x[0, :, :1], x[..., :1], x[::-1, ::-1, ::-1]]
    for a, b in itertools.product([x, x.copy(), x[..., :1]], others):
        assert_array_equal(ops.subtract(a, b), a - b, strict=True)
        assert_array_equal(ops.less(b, a), b < a, strict=True)
        choice = np.broadcast_arrays(b % 2 == 0, a, b)
        assert_array_equal(ops.select(*choice), np.where(*choice), strict=True)
    for b in others:  # in place, where no element may be computed twice or outside the slice
        expected, b = whole.copy(), b.copy()
        expected[:, 1:, 2:] -= b
        ops.subtract(x, b, out=x)
        assert_array_equal(whole, expected)


def test_bools_stay_bool_where_numpy_keeps_them():
    x, y = np.array([[False], [True]]), np.array([False, True])
    for name in "add", "multiply", "maximum", "minimum":
        result = getattr(ops, name)(x, y)
        assert result.dtype == bool
        assert_array_equal(result.view("u1"), getattr(np, name)(x, y))
    assert ops.assign(x, y).dtype == bool
    assert_array_equal(ops.subtract(x, y), np.int8([[0, -1], [1, 0]]), strict=True)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_division_at_the_extremes(dtype):
    x = extremes(dtype)[:, None]
    y = x[x != 0]
    with np.errstate(over="ignore"):
        assert_array_equal(ops.floordiv(x, y), x // y, strict=True)
        assert_array_equal(ops.truncatediv(x, y), (x - np.fmod(x, y)) // y, strict=True)
    assert_array_equal(ops.floormod(x, y), x % y, strict=True)
    assert_array_equal(ops.mod(x, y), np.fmod(x, y), strict=True)


@pytest.mark.parametrize("op", [ops.floordiv, ops.truncatediv, ops.floormod, ops.mod])
def test_a_zero_divisor_is_refused_at_each_run_before_any_write(op):
    x, y, out = np.int32([7]), np.ones(100_001, "i4"), np.empty(100_001, "i4")
    call = op.bind([x, y], outputs=[out])
    call()
    y[-1], out[:] = 0, 9
    for attempt in call, lambda: op(x, y, out=out):
        with pytest.raises(OpError, match="y holds 0 at position 100000"):
            attempt()
    assert (out == 9).all()
    assert op(np.zeros((0, 2), "i4"), [2, 0]).shape == (0, 2)


def test_reversemod_checks_its_first_input():
    assert ops.reversemod([3], [0]) == 0
    with pytest.raises(OpError, match="x holds 0"):
        ops.reversemod([False], [True])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_remainders_are_exact(dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    special = np.array([0, 0.1, 1, 3, limits.smallest_subnormal, limits.max, np.inf, np.nan], dtype)
    special = np.concatenate([special, -special])
    y = rng.standard_normal(20_000).astype(dtype)
    near_multiples = y * np.rint(np.geomspace(1, 4 / limits.eps, y.size)).astype(dtype)
    for a, b in (special[:, None], special), (near_multiples, y), (y[::-1] * 50, y):
        for op, expected in (ops.mod, np.fmod), (ops.floormod, np.mod):
            with np.errstate(all="ignore"):
                found, wanted = op(a, b), expected(a, b)
            assert_array_equal(found, wanted, strict=True)
            assert (np.signbit(found) == np.signbit(wanted))[~np.isnan(wanted)].all()


def test_floordiv_rounds_the_quotient_first():
    assert ops.floordiv([1.0, 1.0], [0.1, 0.0]).tolist() == [10, np.inf]


@pytest.mark.parametrize(("op", "exact"), COMPARISONS.items())
def test_integers_compare_exactly(op, exact):
    for first, second in itertools.product(["int8", "uint32", "int64", "uint64"], repeat=2):
        x, y = extremes(first), extremes(second)
        assert op(x[:, None], y).tolist() == [[exact(a, b) for b in y.tolist()] for a in x.tolist()]
        for b in -(10**400), -1, 300, 2**63 - 1, 2**63, 2**64 - 1, 2**64:
            assert op(x, b).tolist() == [exact(a, b) for a in x.tolist()]
            assert op(b, x).tolist() == [exact(b, a) for a in x.tolist()]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_python_float_is_compared_in_the_arrays_type(dtype):
    assert ops.equals(np.array(0.1, dtype), 0.1)


def test_extremes_keep_nan_and_give_a_tie_to_x():
    x, y = np.tile([np.nan, 1, 2], 23), np.tile([1, np.nan, 2], 23)
    for op, backward in (ops.maximum, ops.maximum_bp), (ops.minimum, ops.minimum_bp):
        results = np.reshape([op(x, y), *backward(x, y, 5)], (3, 23, 3))
        assert np.isnan(results[..., :2]).all()
        assert (results[..., 2].T == [2, 5, 0]).all()


def test_the_divisors_gradient_does_not_square_it():
    _, grad_y = ops.divide_bp(np.float32(1e30), np.float32(1e30), 1)
    assert grad_y == pytest.approx(-1e-30, rel=1e-6, abs=0)


@pytest.mark.parametrize("op", [ops.add_bp, ops.floordiv_bp, ops.reversedivide_bp])
def test_grad_may_not_enlarge_the_result(op):
    with pytest.raises(OpError, match="grad has shape") as refusal:
        op(np.ones(3), np.ones(1), np.ones((2, 3)))
    assert refusal.value.status == Status.BAD_SHAPE


def test_meshgrid_keeps_types_and_refuses_too_many_axes():
    assert [grid.dtype for grid in ops.meshgrid([True], np.float16([1, 2]))] == [bool, "float16"]
    for count in 0, 65:
        with pytest.raises(OpError):
            ops.meshgrid(*[[1]] * count)
