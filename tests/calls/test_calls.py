"""The ways to call an op, and what they refuse."""

import array
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import declops
from declops import Context, MemoryDesc, OpArgsHolder, OpError, ResultSet, Status, ops

X, LEAKED = np.array([-10.0, 5.0]), [-1.0, 5.0]


def through_context():
    ctx = Context([X], [0.1])
    assert ops.lrelu.execute_context(ctx) is Status.OK
    return ctx.outputs


@pytest.mark.parametrize(
    "call",
    [
        lambda: declops.execute("lrelu", [X], [0.1], []),
        lambda: declops.execute(ops.lrelu.hash, (X,), alpha=0.1),
        lambda: declops.execute("lrelu", [X], np.array([0.1])),
        lambda: ops.lrelu.execute(OpArgsHolder([X], [0.1])),
        lambda: ops.lrelu.execute([], x=X, alpha=np.float64(0.1)),
        lambda: ops.lrelu.bind([X], [0.1])(),
        lambda: declops.Primitive(ops.lrelu.primitive_desc([X], alpha=0.1)).execute([X]),
        through_context,
    ],
)
def test_every_door_leads_to_one_result(call):
    for _ in range(2):  # planned, then cached
        results = call()
        assert isinstance(results, ResultSet)
        assert results.status is Status.OK
        assert_array_equal(results, [LEAKED])


class OnlyDLPack:
    def __dlpack__(self, **options):
        return X.__dlpack__(**options)

    def __dlpack_device__(self):
        return X.__dlpack_device__()


@pytest.mark.parametrize(
    "value",
    [[-10, 5], (-10.0, 5), array.array("d", X), memoryview(X), OnlyDLPack(), X.astype(">f8")],
)
def test_whatever_is_like_an_array_is_accepted(value):
    assert_array_equal(ops.lrelu(value, alpha=0.1), LEAKED)


def test_an_unaligned_array_is_not_mistaken_for_the_aligned_one_in_the_cache():
    unaligned = np.ndarray(2, X.dtype, np.zeros(17, np.uint8), 1)
    unaligned[...] = X
    for x in X, unaligned, X, unaligned:
        assert_array_equal(ops.relu(x), [0, 5])


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        (np.float32([1]), 2.5, "float32"),
        (np.int8([1]), 2, "int8"),
        (np.int8([1]), 2.5, "float64"),
        (np.float16([1]), 1e9, "float16"),
        (np.float32([1]), np.float64(2), "float64"),
        (np.uint8([1]), np.int8([1]), "int16"),
        (1, 2, "int64"),
    ],
)
def test_promotion_is_that_of_numpy_2(x, y, expected):
    assert ops.add(x, y).dtype == expected


def test_equal_arguments_with_different_meanings_get_different_plans():
    x = np.float32([-1])
    assert [np.signbit(ops.relu(x, min_value=zero)[0]) for zero in (0.0, -0.0)] == [False, True]
    same_bytes = np.float32(1), np.int32(0x3F800000)
    assert [ops.relu(x, min_value=each)[0] for each in same_bytes] == [1, 0x3F800000]


def test_an_int64_argument_does_not_pass_through_a_double():
    assert ops.relu(np.int64([0]), min_value=2**62 + 1).tolist() == [2**62 + 1]


@pytest.mark.parametrize("axes", [(3, 2, 1, 0), (0, 2, 3, 1)])
def test_a_permuted_input_is_not_copied_and_its_layout_is_kept(axes):
    x = np.ones((2, 3, 4, 5), np.float32).transpose(np.argsort(axes))
    assert ops.sigmoid(x).strides == x.strides
    assert ops.sigmoid.primitive_desc([x]).scratchpad_size == 0


@pytest.mark.parametrize(
    ("call", "status", "message"),
    [
        (lambda: ops.relu(), Status.BAD_INPUT, r"relu: the inputs are \(x\), but 0 came"),
        (lambda: ops.lrelu(X, 0.1), Status.BAD_INPUT, "by name, as in alpha="),
        (lambda: ops.relu(None), Status.BAD_INPUT, "x is missing"),
        (lambda: ops.relu(X, x=X), Status.BAD_INPUT, "both by position and by name"),
        (lambda: ops.relu([[1], [2, 3]]), Status.BAD_INPUT, "x is not an array of numbers"),
        (lambda: ops.relu("1.5"), Status.BAD_INPUT, "x holds text"),
        (lambda: ops.relu([1, None]), Status.BAD_INPUT, "x holds Python objects"),
        (lambda: ops.relu([1j]), Status.BAD_INPUT, "x holds complex128"),
        (lambda: ops.relu(np.ma.masked_less(X, 0)), Status.BAD_INPUT, "masked array"),
        (lambda: ops.relu(2**70), Status.BAD_INPUT, "int64 cannot hold"),
        (lambda: ops.add(np.uint8([1]), 300), Status.BAD_INPUT, "uint8 cannot hold"),
        (lambda: ops.add(X, [1, 2, 3]), Status.BAD_SHAPE, r"\(2,\) and \(3,\) do not broadcast"),
        (lambda: declops.execute("relu", X), Status.BAD_INPUT, "must be a list of arrays"),
        (lambda: ops.lrelu(X, alpah=1), Status.BAD_PARAMS, "did you mean alpha"),
        (lambda: ops.lrelu(X, alpha="1"), Status.BAD_PARAMS, "alpha must be float, not '1'"),
        (lambda: ops.lrelu(X, alpha=None), Status.BAD_PARAMS, "not None"),
        (lambda: ops.lrelu.execute([X], [1], alpha=1), Status.BAD_PARAMS, "both by position"),
        (lambda: ops.lrelu.execute([X], "1"), Status.BAD_PARAMS, "t_args must be a list"),
        (lambda: ops.lrelu.execute(OpArgsHolder([X]), [1]), Status.BAD_PARAMS, "not beside it"),
        (lambda: ops.softmax(X, axis=0.5), Status.BAD_PARAMS, "axis must be int"),
        (lambda: ops.softmax(X, axis=1), Status.BAD_PARAMS, "must be from -1 to 0"),
        (lambda: ops.softmax.execute([X], [], [2**63]), Status.BAD_PARAMS, "within int64"),
        (lambda: ops.clipbyvalue(X), Status.BAD_PARAMS, "min_value is missing"),
        (lambda: ops.relu(X, rng="seed"), Status.BAD_RNG, "rng must be"),
    ],
)
def test_a_refusal_says_what_to_change(call, status, message):
    with pytest.raises(OpError, match=message) as raised:
        call()
    assert raised.value.status is status
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_a_context_reports_instead_of_raising():
    ctx = Context([X], i_args=[3])
    assert ops.softmax.execute_context(ctx) is Status.BAD_PARAMS
    assert "axis is 3" in ctx.message
    ctx.i_args = [0]
    assert ops.softmax.execute_context(ctx) is Status.OK
    assert ctx.message == ""


def test_a_context_that_runs_again_leaves_earlier_results_alone():
    ctx = Context([X])
    ops.relu.execute_context(ctx)
    first = ctx.outputs[0]
    ops.negative.execute_context(ctx)
    assert_array_equal(first, [0, 5])


def test_shapes_come_from_descriptors_alone():
    descs = [MemoryDesc((10**6, 1), "int32"), MemoryDesc((10**6,), "float32")]
    assert ops.add.calculate_output_shape(descs) == [MemoryDesc((10**6, 10**6), "float64")]


def test_a_shape_that_depends_on_values_needs_them():
    with pytest.raises(OpError, match="pass that input as an array"):
        ops.reshape.calculate_output_shape([MemoryDesc((6,)), MemoryDesc((2,), "int64")])
    assert ops.reshape.calculate_output_shape([MemoryDesc((6,)), [3, 2]]) == [MemoryDesc((3, 2))]
    assert [ops.reshape(np.zeros(6), s).shape for s in ([3, 2], [2, 3])] == [(3, 2), (2, 3)]


@pytest.mark.parametrize("dtype", ["<f8", ">f8"])
def test_a_bound_call_reads_present_contents_into_one_result_set(dtype):
    x = X.astype(dtype)
    call = ops.relu.bind([x])
    first = call()
    x[0] = 7
    x.resize((1, 2), refcheck=False)  # the same memory under another shape
    assert call() is first
    assert_array_equal(first[0], [7, 5])


def test_binding_runs_nothing_and_checks_values_at_each_call():
    x, indices = np.zeros(3), np.array([0])
    call = ops.scatter_add.bind([x, indices, np.ones(1)], inplace=True)
    assert_array_equal(x, [0, 0, 0])
    call()
    indices[0] = 3
    with pytest.raises(OpError, match=r"scatter_add: indices holds 3"):
        call()
    assert_array_equal(x, [1, 0, 0])


def test_a_call_whose_shape_depends_on_values_cannot_be_bound():
    with pytest.raises(OpError, match="cannot be bound"):
        ops.reshape.bind([np.zeros(6), np.array([2, 3])])


def test_several_arrays_may_come_in_one_list():
    assert_array_equal(ops.concat([X, [7]]), [-10, 5, 7])
    assert_array_equal(declops.compile(lambda x: ops.stack((x, x), axis=1))(X), np.c_[X, X])
    assert_array_equal(ops.mergeadd([1, 2]), [1, 2])  # numbers make one array
