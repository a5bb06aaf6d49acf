"""Recurrent ops: padding, empty sequences, types and refusals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from declops import OpError, ops
from declops.ops.common.gradients import input_gradients


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, "float32") for shape in shapes]


def test_nan_padding_reaches_neither_states_nor_gradients():
    x, *weights, h0 = normal((4, 3, 2), (2, 5), (5, 5), 10, (3, 5))
    x[2:, 0] = x[:, 1] = np.nan
    inputs = [x, *weights, *weights, h0, h0, np.array([2, 0, 9])]
    h, *finals = outputs = ops.static_bidirectional_rnn(*inputs)
    assert_array_equal(h[np.isnan(x[..., 0])], 0)
    for final in finals:
        assert_array_equal(final[1], h0[1])
    gradients = input_gradients(ops.static_bidirectional_rnn, inputs, {}, outputs, outputs)
    assert all(np.isfinite(each).all() for each in [h, *gradients[:-1]])


def test_nan_stays_in_its_row_from_its_step_on():
    x, *others = normal((4, 3, 2), (3, 5), (2, 15), (5, 15), 15)
    x[2, 1, 0] = np.nan
    assert np.argwhere(np.isnan(ops.gru(x, *others)).any(2)).tolist() == [[2, 1], [3, 1]]


def test_with_no_steps_the_final_state_is_the_initial_one():
    x, *weights, h0 = normal((0, 3, 2), (2, 5), (5, 5), 10, (3, 5))
    h, final = ops.static_rnn(x, *weights, h0)
    assert h.shape == (0, 3, 5)
    assert_array_equal(final, h0)


def test_lengths_in_the_place_of_the_state_do_not_promote():
    inputs = normal((4, 2, 2), (2, 5), (5, 5), 10)
    assert ops.static_rnn(*inputs, np.array([1, 2]))[0].dtype == np.float32
    assert ops.static_rnn(*inputs, np.zeros((2, 5)))[0].dtype == np.float64


@pytest.mark.parametrize("lengths", [[1, -1], [1, 0.5], [1, np.nan], [1, 2, 3], 1])
def test_bad_lengths_are_refused(lengths):
    with pytest.raises(OpError, match="lengths"):
        ops.static_rnn(*normal((4, 2, 2), (2, 5), (5, 5), 10), lengths)


def test_saturated_gates_and_clipping_from_below():
    state, w = np.zeros((1, 1), "float32"), np.zeros((1, 4), "float32")
    b = np.array([-1e30, 1e30, 0, 1e30], "float32")
    h, c = ops.lstm_cell(state, state, state - 9, w, w, w[0, :3], state, b, cell_clip=2)
    assert c.item() == -2
    assert_allclose(h, np.tanh(-2), 1e-6)


@pytest.mark.parametrize("batch", [1, 5, 30])
def test_a_sequence_is_its_cell_repeated(batch):
    x, h, wx, wh, b = normal((3, batch, 40), (batch, 70), (40, 210), (70, 210), 210)
    weights = wx / 8, np.asfortranarray(wh / 8), b
    for step, expected in zip(x, ops.gru(x, h, *weights), strict=True):
        h = ops.gru_cell(step, h, *weights)
        assert_allclose(h, expected, atol=1e-5)


def test_a_cell_refuses_a_state_by_the_name_and_shape_that_it_was_given():
    x, wx, wr, h, c = normal(2, (2, 12), (3, 12), (1, 3), 3)
    with pytest.raises(OpError, match=r"h has shape \(1, 3\), but must have shape \(3,\)"):
        ops.lstm_layer_cell(x, wx, wr, None, h, c)
