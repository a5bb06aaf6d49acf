"""The LSTM on random geometries, with lengths that cut off NaN, and its refusals."""

from typing import get_args

import numpy as np
import pytest

import declops
from declops import OpError, ops
from declops.ops.common.gradients import input_gradients
from declops.ops.recurrences.lstm_primitives import Direction
from declops.testing.case import Draw
from declops.testing.cases.recurrences import lstm_primitives as reference
from declops.testing.comparing import assert_close, assert_identical
from declops.testing.differences import is_float64, slope_along


def random_problem(seed):
    draw = Draw(seed)
    pick = draw.rng.choice
    extras = "".join(letter for letter in "bhcvrl" if pick(2))
    layers, cells = pick([1, 1, 2, 3]), pick([0, 1, 2, 7, 16, 19, 33, 70, 130])
    outputs = pick([0, 1, 5, 24, 41]) if "r" in extras else cells
    channels = outputs if layers > 1 else pick([0, 1, 3, 20])
    sizes = pick([0, 1, 1, 2, 3, 9]), pick([0, 1, 1, 2, 5, 8]), channels, layers, cells, outputs
    direction = str(pick(get_args(Direction)))
    inputs = reference.draw_inputs(draw, tuple(map(int, sizes)), direction, extras)
    if pick(2):  # as PyTorch stores its weights
        inputs[1:3] = [np.moveaxis(np.moveaxis(w, 2, -1).copy(), -1, 2) for w in inputs[1:3]]
    return draw, inputs, direction


def backward_inputs(inputs, results, grads):
    return [*inputs[:3], results[3], *grads, *inputs[6:]]


@pytest.mark.parametrize("seed", range(80))
def test_random_geometry(seed):
    draw, inputs, direction = random_problem(seed)
    expected = reference.lstm_forward(*inputs, direction=direction, training=True)
    arrays = backward_inputs(inputs, expected, [draw.normal(*y.shape) for y in expected[:3]])
    gradients = reference.lstm_backward(*arrays, direction=direction)
    for dtype, tolerance in ("float64", 1e-11), ("float32", 1e-4):
        forward, backward = (
            [x.astype(dtype) if is_float64(x) else x for x in each] for each in (inputs, arrays)
        )
        results = list(ops.lstm_forward(*forward, direction=direction, training=True))
        assert_close(results, expected, tolerance)
        assert_identical(list(ops.lstm_forward(*forward, direction=direction)), results[:3])
        assert_close(list(ops.lstm_backward(*backward, direction=direction)), gradients, tolerance)


@pytest.mark.parametrize(("batch", "cells"), [(1, 130), (40, 33), (7, 600)])
def test_each_way_to_share_the_steps(batch, cells, threads):
    """In lockstep, by samples, and by a loop of the pool for each round."""
    draw = Draw(0)
    inputs = reference.draw_inputs(draw, (8, batch, 5, 1, cells, cells - 2), "left2right", "bvrl")
    expected = reference.lstm_forward(*inputs, direction="left2right", training=True)
    arrays = backward_inputs(inputs, expected, [draw.normal(*y.shape) for y in expected[:3]])
    expected += reference.lstm_backward(*arrays, direction="left2right")
    found = []
    for count in 1, 2, 5:
        threads(count)
        found.append([*ops.lstm_forward(*inputs, training=True), *ops.lstm_backward(*arrays)])
    assert_close(found[0], expected, 1e-11)
    for each in found[1:]:
        assert_identical(each, found[0])


@pytest.mark.parametrize("seed", range(100, 125))
def test_gradients_match_differences(seed):
    draw, inputs, direction = random_problem(seed)
    arguments = {"direction": direction, "training": True}
    results = ops.lstm_forward(*inputs, **arguments)
    grads = [draw.normal(*y.shape) if draw.rng.integers(3) else None for y in results[:3]]
    found = input_gradients(ops.lstm_forward, inputs, arguments, results, [*grads, None])

    def forward(moved):
        return list(ops.lstm_forward(*moved, direction=direction))

    for k in (k for k, x in enumerate(inputs) if is_float64(x)):
        change = draw.normal(*inputs[k].shape)
        slope = slope_along(forward, inputs, grads, k, change)
        assert np.sum(found[k] * change) == pytest.approx(slope, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize(
    "sizes", [(9, 1, 8, 1, 260, 90), (9, 40, 8, 1, 50, 70), (2, 3, 8, 1, 400, 90)]
)
@pytest.mark.parametrize("direction", ["right2left", "bidirectional_sum"])
def test_bits_do_not_depend_on_the_threads(sizes, direction):
    inputs = reference.draw_inputs(Draw(0), sizes, direction, "bhcvrl")
    original, found = declops.get_num_threads(), []
    try:
        for threads in 1, 2, 5:
            declops.set_num_threads(threads)
            results = ops.lstm_forward(*inputs, direction=direction, training=True)
            arrays = backward_inputs(inputs, results, results[:3])
            found.append([*results, *ops.lstm_backward(*arrays, direction=direction)])
            assert_identical(found[-1], found[0])
    finally:
        declops.set_num_threads(original)


@pytest.mark.parametrize("direction", get_args(Direction))
def test_steps_beyond_a_length_have_no_effect(direction):
    *inputs, _ = reference.draw_inputs(Draw(0), (3, 3, 4, 2, 5, 4), direction, "bhcvr")
    inputs.append(np.array([3, 0, 1]))
    padding = np.arange(3)[:, None] >= inputs[-1]

    def run(filler):
        inputs[0][padding] = filler
        results = ops.lstm_forward(*inputs, direction=direction, training=True)
        grad = np.where(padding[..., None], filler, results[0])
        arrays = backward_inputs(inputs, results, [grad, None, None])
        return [*results, *ops.lstm_backward(*arrays, direction=direction)]

    y, h, c, _, grad_x, *_ = found = run(np.nan)
    assert_identical(found, run(0))
    assert not y[padding].any() and not grad_x[padding].any()
    assert_identical([h[:, :, 1], c[:, :, 1]], [inputs[4][:, :, 1], inputs[5][:, :, 1]])


def test_lengths_are_checked_at_each_run():
    *inputs, _ = reference.draw_inputs(Draw(0), (3, 2, 4, 1, 5, 5), "left2right", "")
    lengths = np.array([3, 1])
    call = ops.lstm_forward.bind([*inputs, lengths])
    call()
    for lengths[1] in -1, 4:
        with pytest.raises(OpError, match="lengths holds"):
            call()


def test_any_other_shape_is_refused():
    inputs = reference.draw_inputs(Draw(0), (3, 2, 4, 2, 5, 4), "left2right", "bhcvrl")
    results = ops.lstm_forward(*inputs, training=True)
    calls = [(ops.lstm_forward, inputs)]
    calls += [(ops.lstm_backward, backward_inputs(inputs, results, results[:3]))]
    for op, arrays in calls:
        for k, x in enumerate(arrays):
            for wrong in x[None], x[..., :-1]:
                with pytest.raises(OpError, match="shape"):
                    op(*arrays[:k], wrong, *arrays[k + 1 :])


@pytest.mark.parametrize("seed", range(200, 215))
def test_constant_weights(seed):
    _, (x, *rest), direction = random_problem(seed)
    compiled = declops.compile(lambda x: tuple(ops.lstm_forward(x, *rest, direction=direction)))
    expected = reference.lstm_forward(x, *rest, direction=direction, training=False)
    assert_close(list(compiled(x)), expected, 1e-11)
