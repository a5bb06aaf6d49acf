import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import declops
from declops import OpError, ops
from declops.ops.common.gradients import input_gradients

cross_entropy = ops.softmax_cross_entropy_loss_with_logits
ELEMENTWISE = [
    ops.absolute_difference_loss,
    ops.mean_sqerr_loss,
    ops.huber_loss,
    ops.hinge_loss,
    ops.log_loss,
    ops.sigm_cross_entropy_loss,
]


def in_every_geometry(logits, labels, dtype="float32"):
    """One line's loss as a short row, a long row and a column, padded with impossible classes."""
    for padding in 0, 131:
        x = np.tile(np.array([*logits, *[-np.inf] * padding], dtype), (9, 1))
        z = np.tile(np.array([*labels, *[0] * padding], dtype), (9, 1))
        yield from cross_entropy(x, z)
        yield from cross_entropy(x.T.copy(), z.T.copy(), axis=0)


@pytest.mark.parametrize(
    ("logits", "labels", "expected"),
    [
        ([0, -150, -300], [0, 0, 1], 300),
        ([2**30] * 3, [0, 1, 0], np.log(3)),
        ([-np.inf, 2, 2], [0, 1, 0], np.log(2)),
        ([-np.inf, 2, 2], [1, 0, 0], np.inf),
        ([3e38, -3e38], [0.75, 0.25], 1.5e38),
        ([-np.inf, -np.inf], [0, 0], np.nan),
        ([np.inf, 0], [0, 0], np.nan),
        ([1, np.nan], [1, 0], np.nan),
        ([1, 2], [np.nan, 0], np.nan),
    ],
)
def test_cross_entropy_at_the_extremes(logits, labels, expected):
    assert_allclose(list(in_every_geometry(logits, labels)), expected, rtol=1e-6)


@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 1e-6), ("float64", 1e-14)])
def test_a_confident_prediction_keeps_its_tiny_loss(dtype, rtol):
    assert_allclose(list(in_every_geometry([0, 50], [0, 1], dtype)), np.exp(-50), rtol=rtol)
    logistic = ops.sigm_cross_entropy_loss(np.array(50, dtype), 1, 1)
    assert_allclose(logistic, np.exp(-50), rtol=rtol)


def test_cross_entropy_of_very_many_classes():
    count = 1 << 20
    x, z = np.full(count, 0.3, "f4"), np.full(count, 0.3, "f4")
    x[0] = 0.31
    expected = np.sum(z * (np.log(np.exp(x.astype("f8")).sum()) - x.astype("f8")))
    assert_allclose(cross_entropy(x, z), expected, rtol=1e-6)


def test_log_loss_is_accurate_near_0_and_1():
    p = np.float32([0, 1e-9, 1e-4, 0.3, 1 - 1e-4, 1])
    with mpmath.workdps(40):
        exact = [mpmath.mpf(float(each)) for each in p]
        for label, chances in (1, exact), (0, [1 - each for each in exact]):
            expected = [float(-mpmath.log(each + 1e-7)) for each in chances]
            found = ops.log_loss(p, 1, np.full_like(p, label), reduction="none")
            assert_allclose(found, expected, rtol=1e-6)


def test_a_label_of_0_cancels_an_infinite_logarithm():
    labels, expected = [0, 1, 1, 0], [0, 0, np.inf, np.inf]
    assert_array_equal(ops.log_loss([0, 1, 0, 1], 1, labels, epsilon=0, reduction=0), expected)
    logits = [-np.inf, np.inf] * 2
    assert_array_equal(ops.sigm_cross_entropy_loss(logits, 1, labels, reduction=0), expected)


@pytest.mark.parametrize("op", ELEMENTWISE)
@pytest.mark.parametrize("reduction", ["none", "sum", "weighted_mean", "mean"])
@pytest.mark.parametrize("spoilt", [np.nan, np.inf])
def test_a_weight_of_0_masks_its_loss(op, reduction, spoilt):
    def total(p, z):
        return ops.reduce_sum(op(p, [2.0, 0.0], z, reduction=reduction))

    run = declops.value_and_grad(total, argnums=(0, 1))
    expected = run(np.array([0.25, 0.5]), np.array([1.0, 0.0]))
    for p, z in ([0.25, spoilt], [1.0, 0.0]), ([0.25, 0.5], [1.0, spoilt]):
        value, grads = run(np.array(p), np.array(z))
        assert value == expected[0]
        assert_array_equal(grads, expected[1])
        assert grads[0][1] == grads[1][1] == 0
    assert np.isnan(op([0.5, np.nan], [1, 1], [1, 0], reduction="sum"))


def test_a_masked_square_has_the_gradient_of_the_rest():
    run = declops.value_and_grad(lambda p: ops.mean_sqerr_loss(p, [1, 0], [1, np.nan]))
    value, grad = run(np.array([3.0, 3.0]))
    assert (value, grad.tolist()) == (4, [4, 0])


@pytest.mark.parametrize(
    "op", [ops.softmax_cross_entropy_loss, ops.cosine_distance_loss, ops.mean_pairwssqerr_loss]
)
def test_a_weight_of_0_masks_a_whole_row(op):
    p, z = np.array([[0.5, 1.0], [np.nan, 2.0]]), np.array([[0.0, 1.0], [1.0, 0.0]])
    value, grad = declops.value_and_grad(lambda p: op(p, [[1.0], [0.0]], z))(p)
    alone, first = declops.value_and_grad(lambda p: op(p, 1.0, z[:1]))(p[:1])
    assert_allclose(value, alone)
    assert_allclose(grad, [first[0], [0, 0]])


@pytest.mark.parametrize(("reduction", "weights"), [("mean", [0, 0]), ("weighted_mean", [2, -2])])
def test_a_divisor_of_0_gives_0_and_no_gradient(reduction, weights):
    inputs = [np.array(each, "f4") for each in ([1, 5], weights, [0, 0])]
    loss, arguments = ops.mean_sqerr_loss(*inputs, reduction=reduction), {"reduction": reduction}
    assert loss == 0
    for grad in input_gradients(ops.mean_sqerr_loss, inputs, arguments, [loss], [loss + 1]):
        assert_array_equal(grad, np.zeros(2, "f4"), strict=True)


@pytest.mark.parametrize("op", [*ELEMENTWISE, ops.softmax_cross_entropy_loss])
def test_narrow_integer_inputs_neither_wrap_nor_widen_the_gradient(op):
    inputs = [np.float32([[0.2, 0.7]]), np.array(True), np.uint8([[0, 1]])]
    arguments = {each.name: each.default for each in op.descriptor.arguments}

    def gradient(arrays):
        return input_gradients(op, arrays, arguments, [op(*arrays)], [np.ones((), "f4")])[0]

    assert_array_equal(gradient(inputs), gradient([x.astype("f4") for x in inputs]), strict=True)
    assert gradient(inputs).dtype == "float32"


def test_a_mean_is_finite_where_its_sum_is_not():
    p = np.full(1000, 3e38, "f4")
    for reduction in "mean", "weighted_mean":
        assert_allclose(ops.absolute_difference_loss(p, 1, 0 * p, reduction=reduction), 3e38, 1e-6)


def test_pairwise_errors_survive_a_large_common_part():
    assert (
        ops.mean_pairwssqerr_loss(np.float32([[1e6 + 1, 1e6 + 3]]), 1, np.zeros((1, 2), "f4")) == 2
    )


@pytest.mark.parametrize(
    ("op", "shapes", "arguments"),
    [
        (ops.huber_loss, [(2, 3), (), (3,)], {}),
        (ops.huber_loss, [(3,), (2, 3), (3,)], {}),
        (ops.huber_loss, [(3,), (), (3,)], {"reduction": 4}),
        (ops.cosine_distance_loss, [(2, 3), (2, 3), (2, 3)], {}),
        (ops.cosine_distance_loss, [(), (), ()], {}),
        (ops.softmax_cross_entropy_loss, [(2, 3), (2, 3), (2, 3)], {}),
        (ops.softmax_cross_entropy_loss, [(2, 3), (1, 2), (2, 3)], {}),
        (ops.softmax_cross_entropy_loss, [(), (), ()], {}),
        (cross_entropy, [(2, 3), (2, 3)], {"axis": 2}),
        (ops.mean_pairwssqerr_loss, [(), (), ()], {}),
    ],
)
def test_refusals(op, shapes, arguments):
    with pytest.raises(OpError, match=op.name):
        op(*map(np.ones, shapes), **arguments)
