"""Refusals and extreme arguments of the ops that move elements."""

import numpy as np
import pytest

from declops import OpError, ops

HUGE = 2**63 - 1


@pytest.mark.parametrize("index", [3, -4, 2**32])
def test_a_bad_index_is_named_before_anything_is_written(index):
    out = np.zeros(2, np.int64)
    with pytest.raises(OpError, match=rf"gather: indices holds {index} .* \[0, 3\)"):
        ops.gather([10, 20, 30], [0, index], out=out)
    assert not out.any()


def test_concat_takes_an_empty_array():
    assert ops.concat(np.zeros((0, 3)), [[7, 8, 9]]).tolist() == [[7, 8, 9]]


@pytest.mark.parametrize(
    "call",
    [
        lambda: ops.unstack(np.zeros((2**40, 0))),
        lambda: ops.split(np.zeros(0), num_splits=HUGE),
        lambda: ops.tile([1, 2], reps=HUGE),
        lambda: ops.repeat([1, 2], repeats=(HUGE, 1), axis=0),
        lambda: ops.pad([1], [HUGE, HUGE]),
        lambda: ops.range(-1e308, 1e308, 1e-300),
        lambda: ops.onehot([1], depth=HUGE),
        lambda: ops.dynamic_stitch([HUGE], [1.0]),
        lambda: ops.confusion_matrix([2**61], [0]),
    ],
)
def test_a_huge_result_is_refused(call):
    with pytest.raises(OpError):
        call()


def test_range_is_exact_across_int64():
    assert ops.range(start=-HUGE, stop=HUGE, step=HUGE).tolist() == [-HUGE, 0]


def test_unique_joins_zeros_and_keeps_nans_apart():
    values, inverse = ops.unique([-0.0, np.nan, 0.0, np.nan])
    assert inverse.tolist() == [0, 1, 0, 2]
    assert np.signbit(values[0])


def test_triu_clears_nan():
    assert ops.triu(np.full((2, 2), np.nan))[1, 0] == 0
