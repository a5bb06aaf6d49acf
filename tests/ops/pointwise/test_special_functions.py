"""The gamma, beta and zeta functions over their whole domains, against mpmath."""

import itertools
import math

import mpmath
import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from declops import ops

EXTREMES = [nan, -inf, -1e308, -2.5, -1e-300, -0.0, 0, 5e-324, 1e-300, 1e-20, 0.03, 0.5, 1 - 1e-16]
EXTREMES += [1, 1 + 2e-16, 2, 3, 171, 1.9e7, 1e16, 1e100, 1e300, 1.7e308, inf]


@pytest.fixture(autouse=True)
def many_digits():
    with mpmath.workdps(60):
        yield


def spread(rng, low, high, count):
    """Numbers whose decimal exponents are uniform."""
    return 10 ** rng.uniform(low, high, count)


def assert_agrees(op, exact, *arrays, rtol):
    rows = zip(*np.broadcast_arrays(*arrays), strict=True)
    expected = [float(exact(*[mpmath.mpf(float(value)) for value in row])) for row in rows]
    assert_allclose(op(*arrays), expected, rtol=rtol, atol=1e-305)


def exact_betainc(a, b, x):
    """By the classic continued fraction, which converges where mpmath's series does not."""
    with mpmath.workdps(60 + int(max(abs(mpmath.log10(value)) for value in (a, b, x)))):
        if x > (a + 1) / (a + b + 2):
            return 1 - exact_betainc(b, a, 1 - x)
        total, c, d = 1, 1, 0
        for k in itertools.count(1):
            m = k // 2
            term = (-(a + m) * (a + b + m) if k % 2 else m * (b - m)) * x / (a + k - 1) / (a + k)
            c, d = 1 + term / c, 1 / (1 + term * d)
            total *= c * d
            if k % 2 and abs(c * d - 1) < 1e-30 * min(a, 1):
                break
        return x**a * (1 - x) ** b / (a * mpmath.beta(a, b) * total)


def exact_zeta(x, q):
    """mpmath's error is absolute, so small values need more digits."""
    with mpmath.workdps(40 + int(min(x * mpmath.log10(abs(q) + 1), 700))):
        return mpmath.zeta(x, q)


def exact_polygamma(n, x):
    return (-1) ** (n + 1) * mpmath.factorial(n) * exact_zeta(n + 1, x) if n else mpmath.digamma(x)


@pytest.mark.parametrize(("low", "high"), [(-1.3, 1.5), (-4, 3), (-30, 1)])
def test_betainc_anywhere(low, high):
    rng = np.random.default_rng(0)
    a, b = spread(rng, low, high, (2, 60))
    x = np.concatenate([rng.random(30), spread(rng, -30, 0, 15), 1 - spread(rng, -15, 0, 15)])
    assert_agrees(ops.betainc, exact_betainc, a, b, x, rtol=1e-12)


@pytest.mark.parametrize(("low", "high"), [(1, 4), (4, 7), (7.3, 8)])
def test_betainc_near_the_mean_of_large_parameters(low, high):
    rng = np.random.default_rng(1)
    a, b = spread(rng, low, high, (2, 8))
    deviation = np.sqrt(a * b / (a + b) ** 3)
    scores = np.array([-30, -8, -3, -1, -0.3, 0.1, 1, 4])
    x = np.clip(a / (a + b) + scores * deviation, 1e-9, 1 - 1e-9)
    assert_agrees(ops.betainc, exact_betainc, a, b, x, rtol=1e-12)


def test_betainc_of_one_huge_parameter():
    rng = np.random.default_rng(2)
    a, b = spread(rng, -3, 2.5, 12), spread(rng, 5, 300, 12)
    x = (a + 1) / b * rng.uniform(0.5, 2, 12)
    assert_agrees(ops.betainc, exact_betainc, a, b, x, rtol=1e-12)


def test_betainc_hard_cases():
    a, b, x = np.float32([[3e-25, 2, 2], [1e-25, 3, 3], [0.5, 0, 1]])
    assert_allclose(ops.betainc(a, b, x), [0.25, 0, 1], rtol=1e-6)
    equal = np.array([5e-324, 1e-300, 1.9e7, 1e12, 1e300, 1.7e308])
    assert_allclose(ops.betainc(equal, equal, 0.5), 0.5, rtol=1e-12)
    assert_allclose(ops.betainc(0.25, 1, 5e-324), 5e-324**0.25, rtol=1e-12)


def test_betainc_limits_and_domain():
    assert_array_equal(ops.betainc([0, 1, 1, inf], [1, inf, 0, 1], 0.5), [1, 1, 0, 0])
    assert_array_equal(ops.betainc([[0], [inf]], [[0], [inf]], [0, 0.5, 1]), [[0, nan, 1]] * 2)
    assert np.isnan(ops.betainc([-1, 1, 1, 1, nan], [1, -1, 1, 1, 1], [0, 1, -0.1, 1.1, 0])).all()


def test_betainc_is_a_distribution_function_for_any_parameters():
    values = np.array([value for value in EXTREMES if 0 < value < inf])
    y = ops.betainc(values[:, None, None], values[:, None], np.append(values[values <= 1], [1]))
    assert ((y >= 0) & (y <= 1)).all()
    assert (np.diff(y) >= -1e-12).all()


@pytest.mark.parametrize(
    ("excess", "q"), [((-0.5, 1), (-0.5, 1.5)), ((-15, 0), (-30, 300)), ((1, 2.3), (-1, 2))]
)
def test_zeta(excess, q):
    rng = np.random.default_rng(3)
    x = 1 + spread(rng, *excess, 25)
    assert_agrees(ops.zeta, exact_zeta, x, spread(rng, *q, 25), rtol=4e-15)


def test_zeta_of_negative_q():
    x, q = np.array([[2, 3, 3, 4, 7, 2, 2001], [-0.25, -7.3, -2.5, -100.9, -1e-20, -3.5, -0.5]])
    rows = zip(map(int, x[:-1]), map(mpmath.mpf, q[:-1]), strict=True)
    expected = [
        float(sum((b + k) ** -a for k in range(101)) + mpmath.zeta(a, b + 101)) for a, b in rows
    ]
    assert_allclose(ops.zeta(x, q), [*expected, 0], rtol=1e-14)
    assert_allclose(ops.zeta(2, -1e15 - 0.5), math.pi**2, rtol=1e-14)
    assert_array_equal(ops.zeta([2001, 2001, 2000], [-0.4, -0.6, -0.5]), [-inf, inf, inf])


def test_zeta_limits_and_domain():
    assert_array_equal(ops.zeta(1, [nan, -1.5, 2]), [nan, inf, inf])
    assert_array_equal(
        ops.zeta([0.5, 2.5, 2.5, 2.5, 2], [0, 0, -3, -0.5, inf]), [nan, inf, inf, nan, 0]
    )
    assert_array_equal(ops.zeta([[1e300], [inf]], [0.5, 1, 2]), [[inf, 1, 0]] * 2)


@pytest.mark.parametrize("n", [0, 1, 2, 7, 22, 23, 60])
def test_polygamma(n):
    rng = np.random.default_rng(n)
    x = np.concatenate(
        [spread(rng, -3, 4, 12), -rng.integers(0, 30, 4) - rng.uniform(0.05, 0.3, 4)]
    )
    assert_agrees(ops.polygamma, exact_polygamma, n, x, rtol=1e-14)


def test_digamma_keeps_its_digits_at_its_root_and_ends():
    x = np.array([1.4616321449683622, 1.46163, 1.5, 1e-300, 1.7e308, -1e-30, -1e15 - 0.5])
    assert_agrees(ops.polygamma, exact_polygamma, 0, x, rtol=2e-15)


def test_polygamma_where_the_factorial_is_out_of_range():
    single = ops.polygamma([12, 40], np.float32([4000, 30]))
    assert_allclose(single, np.float32([-2.38279746e-36, -3.04297352e-13]), rtol=2e-7, strict=True)
    assert_allclose(ops.polygamma(180, 100.0), -2.40802170e-33, rtol=1e-8)
    total = mpmath.factorial(1001) * sum((mpmath.mpf(400) + k) ** -1002 for k in range(40))
    assert_allclose(ops.polygamma(1001, 400.0), float(total), rtol=1e-14)
    assert_array_equal(ops.polygamma(1e300, [1e299, 1e300]), [-inf, 0])


def test_polygamma_poles_and_domain():
    assert_array_equal(ops.polygamma([[1], [2]], [0, -4, -37]), [[inf] * 3, [-inf] * 3])
    assert_array_equal(ops.polygamma(0, [0.0, -0.0, -3, inf, -inf]), [-inf, inf, nan, inf, nan])
    assert np.isnan(ops.polygamma([-1, 0.5, nan, inf, 0, 1], [1, 1, 1, 1, nan, nan])).all()


@pytest.mark.parametrize("op", [ops.zeta, ops.polygamma])
def test_extremes_inside_the_domain_are_never_nan(op):
    first = np.array([value for value in EXTREMES if 1 <= value < inf and value != 1 + 2e-16])
    second = np.array([value for value in EXTREMES if not math.isnan(value)])
    assert not np.isnan(op(first[:, None], second)).any()


@pytest.mark.parametrize(("op", "arity"), [(ops.betainc, 3), (ops.zeta, 2), (ops.polygamma, 2)])
def test_neighbours_do_not_matter(op, arity):
    columns = np.array(list(itertools.product(EXTREMES, repeat=arity))).T
    alone = op(*np.repeat(columns, 8, axis=1))[::8]
    order = np.random.default_rng(4).permutation(alone.size)
    assert_array_equal(op(*columns[:, order]), alone[order])


@pytest.mark.parametrize("point", [(2, 3, 0.4), (1e-12, 2, 0.3), (40, 2.5, 0.1), (500, 700, 0.42)])
def test_betainc_gradients(point):
    def slope(k):
        def moved(factor):
            return exact_betainc(
                *[mpmath.mpf(v) * (factor if j == k else 1) for j, v in enumerate(point)]
            )

        step = mpmath.mpf("1e-8")
        return float((moved(1 + step) - moved(1 - step)) / (2 * step * point[k]))

    assert_allclose(list(ops.betainc_bp(*point, 1.0)), [slope(k) for k in range(3)], rtol=1e-8)


@pytest.mark.parametrize(("x", "q"), [(1 + 1e-6, 2), (2.5, 0.01), (8, 1000)])
def test_zeta_slope_along_x(x, q):
    assert_allclose(ops.zeta_bp(x, q, 1.0)[0], float(mpmath.zeta(x, q, 1)), rtol=1e-9)


@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 1e-6), ("float64", 4e-15)])
def test_lgamma_is_relatively_accurate_even_near_its_zeros(rng, dtype, rtol):
    near = rng.choice([-1, 1], 100) * spread(rng, -7, -0.5, 100)
    x = np.concatenate([spread(rng, -30, 30, 100), rng.uniform(0, 15, 300), 1 + near, 2 + near])
    assert_agrees(ops.lgamma, mpmath.loggamma, x.astype(dtype), rtol=rtol)


def test_lgamma_below_zero(rng):
    x = -rng.uniform(0, 200, 300)
    assert_allclose(ops.lgamma(x), special.gammaln(x), rtol=1e-13, atol=1e-13)
    assert_array_equal(ops.lgamma([0, -0.0, -3, -1e300, inf, nan]), [inf] * 5 + [nan])


def test_both_tails_of_the_incomplete_gamma(rng):
    a = spread(rng, -8, 3.5, 200)
    x = np.where(
        rng.random(200) < 0.5, spread(rng, -8, 2.7, 200), abs(a + 3 * a**0.5 * rng.normal(size=200))
    )
    assert_agrees(ops.igamma, lambda a, x: mpmath.gammainc(a, 0, x, True), a, x, rtol=1e-11)
    assert_agrees(ops.igammac, lambda a, x: mpmath.gammainc(a, x, inf, True), a, x, rtol=1e-11)


def test_the_incomplete_gamma_of_extreme_values():
    a, x = np.meshgrid(EXTREMES, EXTREMES)
    lower, upper = ops.igamma(a, x), ops.igammac(a, x)
    defined = (a >= 0) & (x >= 0) & ~((a == x) & ((a == 0) | (a == inf)))
    assert_array_equal(np.isnan(lower), ~defined)
    assert_allclose((lower + upper)[defined], 1, rtol=1e-13)
    assert_allclose(
        ops.igamma([1e6, 1e12, 1e100], [1e6, 1e12, 1e100]),
        [0.500132980760873, 0.5 + 1.32980760e-7, 0.5],
        rtol=1e-11,
    )


def upper_quantile(tail):
    """The z for which erfc(z) is `tail`."""
    with mpmath.workdps(40):
        start, target = mpmath.sqrt(-mpmath.log(float(tail))), mpmath.log(float(tail))
        return float(mpmath.findroot(lambda z: mpmath.log(mpmath.erfc(z)) - target, start))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_inverse_error_functions_are_within_4_ulp(rng, dtype):
    limits = np.finfo(dtype)
    near_ends = np.geomspace(limits.eps, 0.4, 150)
    x = np.r_[rng.random(200), near_ends, 1 - near_ends, limits.tiny * 2].astype(dtype)
    with mpmath.workdps(40):
        exact = np.array([mpmath.erfinv(value) for value in x.tolist()], dtype)
    np.testing.assert_array_max_ulp(ops.erfinv(-x), -exact, 4)
    p = np.r_[np.geomspace(float(limits.smallest_subnormal), 0.4, 200), near_ends].astype(dtype)
    exact = np.array([-(2**0.5) * upper_quantile(2 * value) for value in p], dtype)
    np.testing.assert_array_max_ulp(ops.ndtri(p), exact, 4)
    edges = np.array([0, 1, -2, 2, np.nan, np.inf], dtype)
    np.testing.assert_array_equal(ops.erfinv(edges), [0, np.inf, *[np.nan] * 4])
    np.testing.assert_array_equal(ops.ndtri(edges), [-np.inf, np.inf, *[np.nan] * 4])
