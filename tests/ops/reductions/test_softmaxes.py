import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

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
    result = along_lines(ops.log_softmax, [[0, -150, -300], [2**30] * 3, [0, -50, -inf]])
    expected = [[0, -150, -300], [-1.09861229] * 3, [-1.9287498e-22, -50, -inf]]
    assert_allclose(result, expected, rtol=3e-7)


def test_infinities_and_nan_stay_in_their_line(along_lines):
    result = along_lines(ops.softmax, [[-inf, 2, 2], [-inf] * 3, [inf, 0, 1], [0, nan, 1]])
    assert_array_equal(result, [[0, 0.5, 0.5], [nan] * 3, [nan] * 3, [nan] * 3])


def test_probabilities_underflow_gradually(along_lines):
    lines = [[0, -gap, -inf] for gap in (80, 90, 100, 103, 104.5, 200)]
    expected = np.float32(special.softmax(np.float64(lines), axis=1))
    assert_allclose(along_lines(ops.softmax, lines), expected, rtol=3e-7, atol=1e-46)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(2, 7001, 21), (2, 140_001, 1)])
def test_lines_that_are_cut_into_bands(rng, threads, dtype, shape):
    x, g = rng.standard_normal((2, *shape), dtype)
    x[0, :5000, 0], g[0, :5000, 0], x[1, 6000, -1] = -inf, 0, nan
    log_p = x - special.logsumexp(np.float64(x), axis=1, keepdims=True)
    p = np.exp(log_p)
    for op, inputs, expected in [
        (ops.softmax, [x], p),
        (ops.log_softmax, [x], log_p),
        (ops.softmax_bp, [x, g], p * (g - (p * g).sum(1, keepdims=True))),
        (ops.log_softmax_bp, [x, g], g - p * g.sum(1, float, keepdims=True)),
        (ops.softmax_cross_entropy_loss_with_logits, [x, g * g], -(g * g * log_p.clip(-99)).sum(1)),
    ]:
        threads(3)
        found = op(*inputs, axis=1)
        assert_allclose(found, expected, 1e-5, 1e-6 * np.nanmedian(abs(expected)))
        threads(1)
        assert_array_equal(op(*inputs, axis=1), found)
