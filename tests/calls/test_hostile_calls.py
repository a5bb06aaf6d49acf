"""No call, however bad, ends in anything but a result, an OpError or a MemoryError.

To search more widely: HOSTILE_EXAMPLES=1000 pytest tests/calls/test_hostile_calls.py
"""

import faulthandler
import os
import sys

import hostile
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from declops import OpError, grad, ops

EXAMPLES = int(os.environ.get("HOSTILE_EXAMPLES", 10))
HANG_SECONDS = 120

pytestmark = pytest.mark.usefixtures("little_memory")


def check(call):
    # Only another thread can end a loop in C.
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True, file=sys.__stderr__)
    try:
        hostile.check(call)
    except Exception as error:
        error.add_note(f"The call was {call}")
        raise
    finally:
        faulthandler.cancel_dump_traceback_later()


@pytest.mark.parametrize("name", hostile.OPS)
@pytest.mark.parametrize(
    "variants", [hostile.extreme_arguments, hostile.other_ranks, hostile.vast_emptiness]
)
def test_extremes(name, variants):
    for call in variants(max(hostile.valid_calls(name), key=lambda c: c.size)):
        check(call)


@pytest.mark.parametrize("name", hostile.OPS)
@settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_mutated_samples(name, data):
    def pick(options):
        return options[data.draw(st.integers(0, len(options) - 1))]

    call = pick(hostile.valid_calls(name)).copy()
    for _ in range(pick([1, 2, 3])):
        pick(hostile.MUTATIONS)(call, pick)
    check(call)


ENDLESS = np.broadcast_to(1, 2**40)


@pytest.mark.parametrize("values", [range(2**62), range(2**64), ENDLESS, np.ones((2**40, 0))])
def test_an_argument_too_long_to_list_is_refused_unread(values):
    with pytest.raises(OpError, match="axis must be"):
        ops.reduce_sum([1.0], axis=values)


def test_an_input_too_long_to_list_is_refused_unread():
    with pytest.raises(OpError, match="at most"):
        ops.reshape([1.0], ENDLESS)


def test_a_gradient_that_overflows_does_not_warn():
    assert grad(ops.log)(np.array(5e-324)) == np.inf


def test_a_gradient_takes_no_steps_through_an_empty_batch():
    x, others = np.ones((0, 4, 2**40)), (np.ones((12, 4)), np.ones(8), np.ones((0, 4)))
    assert grad(lambda x: ops.reduce_sum(ops.sru(x, *others)[0]))(x).shape == x.shape


def test_a_convolution_visits_no_windows_of_an_empty_batch():
    x, weights = np.ones((0, 3, 2**40)), np.ones((5, 3, 4))
    assert not grad(lambda w: ops.reduce_sum(ops.convolution_forward(x, w)))(weights).any()


def test_an_empty_matrix_still_has_a_full_basis():
    assert ops.svd(np.ones((2, 0, 3)), full_matrices=True, compute_uv=True)[2].shape == (2, 3, 3)


def test_a_gradient_through_endless_time_is_refused_unplanned():
    x, h = np.ones((2**36, 1, 0)), np.ones((1, 1))
    with pytest.raises(OpError, match="65536 steps at most"):
        ops.gru_bp.calculate_output_shape([x, h, np.ones((0, 3)), np.ones((1, 3)), np.ones(3), 1.0])
