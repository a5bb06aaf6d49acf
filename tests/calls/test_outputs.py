"""Supplied outputs, overlap and running in place."""

import array

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import declops
from declops import OpError, Status, ops


def test_the_supplied_array_is_filled_and_returned():
    for _ in range(2):
        out = np.zeros(2)
        assert ops.relu(np.array([-1.0, 2.0]), out=out) is out
        assert_array_equal(out, [0, 2])


def test_a_byte_swapped_output_works():
    assert_array_equal(ops.relu([-1.0, 2.0], out=np.ones(2, ">f8")), [0, 2])


def test_an_overlapping_output_gives_the_result_of_a_call_on_copies():
    a = np.arange(1, 7, dtype=np.float32)
    ops.add(a[1:], a[:-1], out=a[1:])
    assert_array_equal(a, [1, 3, 5, 7, 9, 11])


views = st.tuples(st.integers(0, 3), st.sampled_from([1, -1]), st.booleans())


@given(views, views, views)
def test_any_overlap_does(x_view, y_view, out_view):
    memory = np.arange(403.0)

    def view(start, step, transposed):
        matrix = memory[start : start + 400][::step].reshape(20, 20)
        return matrix.T if transposed else matrix

    x, y, out = view(*x_view), view(*y_view), view(*out_view)
    expected = x - y[0]
    assert_array_equal(ops.subtract(x, y[0], out=out), expected)
    expected = x - y
    assert_array_equal(ops.subtract(x, y, out=out), expected)


def read_only(x):
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros(4), r"float64 of shape \(4,\), but the result is float64 of shape \(2, 2\)"),
        (np.zeros((2, 2), np.float32), "is float32"),
        (read_only(np.zeros((2, 2))), "read-only"),
        (as_strided(np.zeros(3), (2, 2), (8, 8)), "share memory"),
        (np.ma.zeros((2, 2)), "is a masked array"),
        ("text", "must be an array"),
        ((np.zeros((2, 2)), np.zeros((2, 2))), "2 were supplied"),
    ],
)
def test_a_bad_output_is_refused_untouched(out, message):
    x = np.ones((2, 2))
    ops.relu(x)
    with pytest.raises(OpError, match=message) as raised:
        ops.relu(x, out=out)
    assert raised.value.status is Status.BAD_OUTPUT
    assert isinstance(out, str) or not np.any(out)


def test_outputs_that_overlap_each_other_are_refused():
    out = np.zeros(3)
    with pytest.raises(OpError, match="overlaps another"):
        ops.testop2i2o(np.ones(2), np.ones(2), out=(out[:2], out[1:]))
    assert not out.any()


def test_in_place_on_a_broadcast_view_is_refused():
    cell = np.array([0.5], np.float32)
    for view in np.broadcast_to(cell, (4,)), as_strided(cell, (4,), (0,)):
        with pytest.raises(OpError, match="share memory"):
            ops.tanh(view, inplace=True)
    assert cell[0] == 0.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.sigmoid(np.array([1, 2]), inplace=True), "is int64"),
        (lambda: ops.sigmoid([1.0], inplace=True), "must be an array, not list"),
        (lambda: ops.ones_as(np.zeros(2), inplace=True), "cannot run in place"),
        (lambda: ops.relu(np.zeros(2), inplace="no"), "must be a bool"),
        (lambda: ops.relu(np.zeros(2), out=np.zeros(2), inplace=True), "not both"),
    ],
)
def test_in_place_is_refused_where_it_cannot_work(call, message):
    with pytest.raises(OpError, match=message) as raised:
        call()
    assert raised.value.status is Status.BAD_OUTPUT


def test_in_place_on_a_gapped_view_leaves_the_gaps():
    a = -np.ones(6)
    ops.relu(a[::2], inplace=True)
    assert_array_equal(a, [0, -1] * 3)


def test_recycled_memory_is_never_that_of_a_living_view():
    x = np.ones(1 << 19, np.float32)
    kept = ops.relu(x)[::2]
    for _ in range(3):
        ops.negative(x)
    assert (kept == 1).all()


@pytest.mark.parametrize("length", [5, 1 << 15, 1 << 19])  # from NumPy, from malloc, recycled
def test_a_result_is_an_ordinary_array(length):
    y = ops.negative(np.arange(length, dtype=np.float32))
    assert y.flags.owndata and (length < 100 or y.ctypes.data % 64 == 0)
    y.flags.writeable = False
    y.flags.writeable = True
    for new_length in 40 * length, 3:
        y.resize(new_length, refcheck=False)
        assert_array_equal(y[: length + 2], [*range(0, -length, -1), 0, 0][:new_length])


def test_a_buffer_can_be_written():
    values = array.array("f", [-1, 2])
    ops.relu(values, inplace=True)
    assert list(values) == [0, 2]


def test_a_switch_in_place_gives_its_data_and_spares_its_condition():
    x, condition = np.array(5.0), np.array(1.0)
    assert ops.Switch(x, condition, inplace=True)[1] is x
    assert (x, condition) == (5, 1)


def test_a_traced_output_that_does_not_fit_is_named_by_its_position():
    def largest(x):
        return ops.top_k(x, k=1, out=[None, x + 1])

    with pytest.raises(OpError, match="output 1 is float64"):
        declops.compile(largest)(np.arange(3.0))
