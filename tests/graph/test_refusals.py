"""What a traced value cannot do is refused with the user's line, and with what to write there."""

import inspect
import math

import numpy as np
import pytest
import scipy.linalg
import scipy.special

import declops
from declops import OpError

pytestmark = pytest.mark.portable
TABLE = np.arange(5.0)


def branches(x, i):
    return x if x[0] > 0 else -x


def takes_pythons_max(x, i):
    return max(x[0], 0)


def indexes_a_plain_array(x, i):
    return TABLE[i]


def indexes_it_by_one_position(x, i):
    return TABLE[i[0]]


def stores_an_element(x, i):
    np.zeros(3)[0] = x[0]


def stores_a_slice(x, i):
    np.zeros(3)[:] = x


def adds_to_a_plain_array(x, i):
    np.add.at(np.zeros(3), i, x)


def joins_with_array(x, i):
    return np.array([x[0], x[1]])


def uses_math(x, i):
    return math.exp(x[0])


def counts(x, i):
    return list(range(i[0]))


def calls_scipy(x, i):
    return scipy.special.logsumexp(x)


def calls_scipys_linalg(x, i):
    return scipy.linalg.expm(x[:, None] * x)


def needs_a_selections_length(x, i):
    return len(x[x > 0])


def calls_an_unknown_function(x, i):
    return np.roots(x)


def calls_an_unknown_ufunc(x, i):
    return scipy.special.j0(x)


def gives_an_unknown_option(x, i):
    return np.pad(x, 1, "mean", stat_length=2)


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (branches, "np.where(condition, a, b)"),
        (takes_pythons_max, "np.maximum"),
        (indexes_a_plain_array, "np.asarray(table, like=i)[i]"),
        (indexes_it_by_one_position, "np.asarray(table, like=i)[i]"),
        (stores_an_element, "np.zeros(n, like=x)"),
        (stores_a_slice, "np.zeros(n, like=x)"),
        (adds_to_a_plain_array, "np.zeros(n, like=x)"),
        (joins_with_array, "np.stack([x, y])"),
        (uses_math, "np.exp(x)"),
        (counts, "ops.While"),
        (calls_scipy, "np.logaddexp.reduce"),
        (calls_scipys_linalg, "SciPy's `expm`"),
        (needs_a_selections_length, "mask.sum()"),
        (calls_an_unknown_function, "numpy.roots is not supported"),
        (calls_an_unknown_ufunc, "scipy.special.j0 is not supported"),
        (gives_an_unknown_option, "stat_length"),
    ],
)
def test_a_refusal_shows_the_line_and_the_way_out(function, advice):
    with pytest.raises(OpError) as raised:
        declops.compile(function)(np.ones(3), np.array([2, 0, 1]))
    (_, line), first = inspect.getsourcelines(function)
    assert f'"{__file__}", line {first + 1}\n    {line.strip()}' in str(raised.value)
    assert advice in str(raised.value)


@pytest.mark.parametrize("function", [uses_math, joins_with_array, stores_an_element])
def test_a_plain_grad_lets_no_float_escape_its_gradient(function):
    with pytest.raises(OpError, match="would lose its gradient"):
        declops.grad(function)(np.ones(3), None)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x[np.array([3])], "indices holds 3"),
        (lambda x: np.average(x, weights=x - 1), "sum to zero"),
        (lambda x: np.quantile(x, x[0] + 1), "out of range"),
        (lambda x: np.nanargmax(x * np.nan), "all NaN"),
    ],
)
def test_values_that_numpy_refuses_are_refused(function, message):
    with pytest.raises(OpError, match=message):
        declops.compile(function)(np.ones(3))
