import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from declops import ops

inf, nan = np.inf, np.nan


@pytest.fixture(params=["short rows", "long rows", "columns"])
def along_lines(request):
    """Applies an op to each line of three, by one of the kernel's three paths."""

    def apply(op, lines):
        x = np.tile(np.float32(lines), (3, 1))
        if request.param == "long rows":
            x = np.pad(x, [(0, 0), (0, 100)], constant_values=-inf)
        y = op(x.T.copy(), axis=0).T if request.param == "columns" else op(x, axis=1)
        return y[: len(lines), :3]

    return apply


def test_the_maximum_is_removed_first(along_lines):
    p = [0.09003057, 0.24472847, 0.66524096]
    result = along_lines(ops.softmax, [[500, 501, 502], [-500, -501, -502]])
    assert_allclose(result, [p, p[::-1]], rtol=3e-7)


def test_the_logarithm_is_not_that_of_an_underflowed_softmax(along_lines):
    result = along_lines(ops.log_softmax, [[0, -150, -300], [2**30] * 3, [0, -20, -inf]])
    expected = [[0, -150, -300], [-1.09861229] * 3, [-2.0611536e-9, -20, -inf]]
    assert_allclose(result, expected, rtol=3e-7)


def test_infinities_and_nan_stay_in_their_line(along_lines):
    result = along_lines(ops.softmax, [[-inf, 2, 2], [-inf] * 3, [inf, 0, 1], [0, nan, 1]])
    assert_array_equal(result, [[0, 0.5, 0.5], [nan] * 3, [nan] * 3, [nan] * 3])
