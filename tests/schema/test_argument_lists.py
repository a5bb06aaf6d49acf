"""b_args, d_args, and arguments that come as inputs."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import declops
from declops import Context, OpArgsHolder, OpError, Status, ops
from declops.authoring import BArg, DArg, Floats, Tensor

X = np.array([[3.0, 7.0], [9.0, 1.0]])
LISTS = {"b_args": [True], "d_args": [9]}


def by_context():
    ctx = Context([X], [], [1], **LISTS)
    assert ops.argmax.execute_context(ctx) == Status.OK
    return ctx.outputs


@pytest.mark.parametrize(
    "call",
    [
        lambda: declops.execute("argmax", [X], [], [1], **LISTS),
        lambda: declops.execute("argmax", [X], [], [1], b_args=[1], d_args=[np.int32]),
        lambda: ops.argmax.execute(OpArgsHolder([X], [], [1], **LISTS)),
        lambda: ops.argmax.bind([X], [], [1], **LISTS)(),
        lambda: declops.compile(lambda x: list(declops.execute("argmax", [x], [], [1], **LISTS)))(
            X
        ),
        by_context,
    ],
)
def test_every_way_to_call_takes_the_lists(call):
    for _ in range(2):
        assert_array_equal(call()[0], np.int32([[1], [0]]), strict=True)


def test_the_lists_are_part_of_the_plan():
    shapes = [ops.argmax.execute([X], [], [1], b_args=[flag])[0].shape for flag in (1, 0, 1, 0)]
    assert shapes == [(2, 1), (2,), (2, 1), (2,)]
    (desc,) = ops.argmax.calculate_output_shape([X], [], [1], **LISTS)
    assert (desc.shape, desc.dtype) == ((2, 1), np.int32)


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        ({"b_args": [True, True]}, r"the b_args are \(keepdims\), but 2 came"),
        ({"d_args": [50]}, "d_args must be a list of types"),
        ({"d_args": ["float32"]}, "must be an integer type"),
        ({"b_args": [True], "keepdims": True}, "both by position and by name"),
    ],
)
def test_lists_that_do_not_fit_are_refused(lists, message):
    with pytest.raises(OpError, match=message):
        ops.argmax.execute([X], **lists)


def test_an_argument_that_is_an_input_is_read_at_every_call():
    axis = np.array([0])
    for value, expected in [(0, [12, 8]), (1, [10, 10])] * 2:
        axis[0] = value
        assert_array_equal(ops.reduce_sum(X, axis), expected)
        assert_array_equal(declops.execute("reduce_sum", [X, axis])[0], expected)


def test_it_cannot_be_bound_or_traced():
    with pytest.raises(OpError, match="cannot be bound"):
        ops.reduce_sum.bind([X, np.array([0])])
    with pytest.raises(OpError, match="depends on the values of axis"):
        declops.compile(lambda x, axis: ops.reduce_sum(x, axis))(X, np.array([0]))


def test_a_users_op_takes_them(own_registry):
    @declops.declare()
    def flipped(x: Floats, *, negate: BArg = False, dtype: DArg | None = None) -> Tensor:
        """`x` or `-x`."""
        return (-x if negate else x).astype(dtype or x.dtype)

    assert_array_equal(declops.execute("flipped", [X], **LISTS)[0], np.int32(-X), strict=True)
