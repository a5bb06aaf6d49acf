"""Whole distributions against SciPy's, from tiny parameters to huge ones."""

import numpy as np
import pytest
from scipy import stats

from declops import OpError, ops


@pytest.mark.parametrize("alpha", [0.05, 0.9, 1, 2.5, 1e3, 1e12, 1e17])
def test_gamma(alpha):
    expected = stats.gamma(alpha) if alpha < 1e9 else stats.norm(alpha, alpha**0.5)
    assert stats.kstest(ops.random_gamma([100_000], alpha, rng=3), expected.cdf).pvalue > 1e-4


@pytest.mark.parametrize("rate", [0.01, 4, 9.99, 10, 12.5, 300, 1e6, 1e14])
def test_poisson(rate, rng):
    y = ops.random_poisson([200_000], float(rate), rng=3)
    cdf = (stats.poisson(rate) if rate < 1e9 else stats.norm(rate, rate**0.5)).cdf
    spread_out = rng.uniform(cdf(y - 1), cdf(y))  # each count, over its own share of [0, 1]
    assert stats.kstest(spread_out, "uniform").pvalue > 1e-4


@pytest.mark.parametrize("value", [-1.0, np.nan, np.inf])
def test_parameters_out_of_range_are_refused(value):
    for draw in ops.random_gamma, ops.random_poisson:
        with pytest.raises(OpError, match=r"finite.*at \[1\]"):
            draw([3], [1.0, value])
