"""Where a NumPy user expects NumPy's result: bools, small integers, empty axes and `where`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import declops
from declops import OpError, ops

ODD = np.uint8([255, 0, 255, 2]).view(bool)
PLAIN = np.array([True, False, True, True])


def same(found, expected):
    assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    ("ours", "numpys"),
    [
        (ops.reduce_sum, np.sum),
        (ops.cumsum, np.cumsum),
        (lambda m: ops.cast(m, dtype="float16"), lambda m: m.astype("f2")),
        (lambda m: ops.multiply(m, np.float32(3)), lambda m: m * np.float32(3)),
        (lambda m: ops.multiply(m, m[::-1]), lambda m: m * m[::-1]),
        (lambda m: ops.equals(m, m[::-1]), lambda m: m == m[::-1]),
        (lambda m: ops.toggle_bits(m)[0], np.invert),
        (lambda m: ops.argmax(m[::-1]), lambda m: np.argmax(m[::-1])),
    ],
)
def test_any_byte_but_0_is_true(ours, numpys):
    for found in ours(ODD), declops.compile(ours)(ODD), declops.compile(lambda: ours(ODD))():
        same(found, numpys(PLAIN))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32"])
def test_scans_widen_unless_written_in_their_own_type(dtype):
    x = np.full(40, 100, dtype)
    same(ops.cumsum(x), np.cumsum(x))
    same(ops.cumprod(x[:8]), np.cumprod(x[:8]))
    wrapped = np.cumsum(x, dtype=dtype)
    same(ops.cumsum(x, out=np.empty_like(x)), wrapped)
    same(ops.cumsum.bind([x], outputs=[np.empty_like(x)])()[0], wrapped)
    same(ops.cumsum(x, inplace=True), wrapped)


def test_sums_of_bools_do_not_wrap():
    x = np.ones((2, 256), bool)
    x[1] = False
    same(ops.matmul(x, x.T), x @ x.T)
    same(ops.tensormmul(x, x, axes_x=1, axes_y=1), x @ x.T)
    same(ops.xw_plus_b(x, x.T, x[1, :2]), x @ x.T)
    same(ops.mergeadd(*x.T), x.sum(1))
    same(ops.scatter_add(x[1, :1], np.zeros(256, int), x[0]), np.array([256]))


def test_a_confusion_matrix_does_not_wrap():
    assert ops.confusion_matrix([0] * 4, [0] * 4, np.uint8([100] * 4)).tolist() == [[400]]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda x: ops.clipbyvalue(x, min_value=0.2, max_value=0.8), [0.2, 0.8, 0.8]),
        (lambda x: ops.clipbyvalue(x, min_value=300, max_value=400), [300.0] * 3),
        (lambda x: ops.relu(x, min_value=0.5), [0.5, 1, 5]),
        (lambda x: ops.relu6(x, min_value=0.5), [0.5, 1, 5]),
        (lambda x: ops.relu(x, min_value=np.nan), [np.nan] * 3),
        (lambda x: ops.clipbyvalue(x, min_value=-np.inf, max_value=2), np.uint8([0, 1, 2])),
        (lambda x: ops.clipbyvalue(x, min_value=1, max_value=300), np.uint8([1, 1, 5])),
    ],
)
def test_integers_are_promoted_by_a_bound_that_they_cannot_hold(call, expected):
    same(call(np.uint8([0, 1, 5])), np.array(expected))


@pytest.mark.parametrize(
    ("op", "numpys"),
    [
        (ops.reduce_sum, np.sum),
        (ops.reduce_mean, np.mean),
        (ops.reduce_prod, np.prod),
        (ops.reduce_max, np.max),
        (ops.reduce_variance, np.var),
        (ops.reduce_norm2, np.linalg.vector_norm),
        (ops.reverse, np.flip),
        (ops.squeeze, np.squeeze),
        (lambda x, axis: ops.moments(x, axis=axis)[0], np.mean),
        (lambda x, axis: ops.roll(x, shift=1, axis=axis), lambda x, axis: np.roll(x, 1, axis)),
        (lambda x, axis: x.sum(axis=axis), np.sum),
    ],
)
@pytest.mark.parametrize("axis", [(), None])
def test_an_empty_axis_means_none(op, numpys, axis):
    x = np.array([[[1.0, -2.0, 4.0]], [[3.0, 5.0, 6.0]]])
    for function in lambda x: op(x, axis=axis), declops.compile(lambda x: op(x, axis=axis)):
        assert_allclose(function(x), numpys(x, axis=axis), strict=True)


def test_no_i_args_and_an_empty_list_of_axes_mean_all():
    x = np.ones((2, 3))
    assert declops.execute("reduce_sum", [x], [], [])[0] == 6
    assert ops.moments(x, np.array([], int))[0].shape == ()
    same(ops.cumsum(x, axis=()), x)
    same(declops.grad(lambda x: ops.reduce_max(x, axis=()).sum())(x), x)


def test_where_is_numpys():
    mask, x = np.array([True, False, True]), np.arange(9, dtype=np.float32).reshape(3, 3)
    same(ops.where(mask, x, -x), np.where(mask, x, -x))
    same(ops.where(x > 4, x, 0), np.where(x > 4, x, 0))
    same(ops.where(mask, 1, 0.5), np.where(mask, 1, 0.5))
    assert declops.registry["where"] is ops.Where
    same(ops.Where(mask, x, -x), np.where(mask[:, None], x, -x))
    with pytest.raises(OpError, match="inputs are"):
        ops.where(mask)


@pytest.mark.parametrize("op", [ops.select, ops.Where])
def test_a_condition_is_not_flattened(op):
    with pytest.raises(OpError, match=r"ops\.where"):
        op(np.eye(2), np.ones((4, 2, 2)), np.zeros((4, 2, 2)))
