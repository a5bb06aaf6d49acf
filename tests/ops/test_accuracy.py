"""Elementwise functions are within 4 ulp over the whole range, and the same at every position.

References are computed in long double, or by mpmath where NumPy lacks the function. Where a
formula cancels, its reference gives the terms, and the error counts in ulps of their total size.
"""

import math

import mpmath
import numpy as np
import pytest

from declops import ops

Long = np.longdouble
FLOATS = ["float32", "float64"]
SELU_SCALE = Long("1.0507009873554804934193349852946")
SELU_ALPHA = Long("1.6732632423543772848170429916717")


def by_mpmath(function):
    def one(x):
        with mpmath.workprec(100):
            mantissa, exponent = mpmath.frexp(function(mpmath.mpf(float(np.clip(x, -150, 150)))))
            high = float(mantissa)
            return np.ldexp(Long(high) + float(mantissa - high), exponent)

    return np.vectorize(one, otypes=[Long])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def rational_tanh(x):
    u = 2 * abs(x) / 3
    excess = u + u**2 + Long("1.41645") * u**4
    slope = 2 * (1 + 2 * u + 4 * Long("1.41645") * u**3) / 3 / (1 + excess) ** 2
    return Long("1.7159") * np.sign(x) * excess / (1 + excess), Long("1.7159") * slope


def tanh_gate(x):
    """The gate of the approximate gelu, and x times its slope."""
    scale, cubic = Long("1.5957691216057307117597842397375"), Long("0.044715")
    w = scale * (x + cubic * x**3)
    return sigmoid(w), sigmoid(w) * sigmoid(-w) * scale * (x + 3 * cubic * x**3)


normal_cdf, normal_pdf = by_mpmath(mpmath.ncdf), by_mpmath(mpmath.npdf)

BY_NUMPY = [
    "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "arcsinh", "arccosh", "arctanh", "cbrt",
    "exp2", "log2", "log10", "ceil", "trunc", "sign",
]  # fmt: skip

# The name of an op, with "~" for approximate="tanh". A gradient op is given a gradient of 1.
REFERENCES = {
    "cube": lambda x: x**3,
    "cube_bp": lambda x: 3 * x**2,
    "relu": lambda x: np.maximum(x, 0),
    "relu_bp": lambda x: Long(x > 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "relu6_bp": lambda x: Long((x > 0) & (x < 6)),
    "lrelu": lambda x: np.where(x < 0, x / 100, x),
    "lrelu_bp": lambda x: np.where(x < 0, Long("0.01"), 1),
    "thresholdedrelu": lambda x: np.where(x > 1, x, 0),
    "thresholdedrelu_bp": lambda x: Long(x > 1),
    "elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "elu_bp": lambda x: np.exp(np.minimum(x, 0)),
    "selu": lambda x: SELU_SCALE * np.where(x > 0, x, SELU_ALPHA * np.expm1(x)),
    "selu_bp": lambda x: SELU_SCALE * np.where(x > 0, 1, SELU_ALPHA * np.exp(x)),
    "sigmoid": sigmoid,
    "sigmoid_bp": lambda x: sigmoid(x) * sigmoid(-x),
    "hardsigmoid": lambda x: np.clip((x + 2.5) / 5, 0, 1),
    "hardsigmoid_bp": lambda x: Long(abs(x) <= 2.5) / 5,
    "tanh": np.tanh,
    "tanh_bp": lambda x: np.cosh(x) ** -2,
    "hardtanh": lambda x: np.clip(x, -1, 1),
    "hardtanh_bp": lambda x: Long(abs(x) <= 1),
    "rectifiedtanh": lambda x: np.tanh(np.maximum(x, 0)),
    "rectifiedtanh_bp": lambda x: (x > 0) * np.cosh(x) ** -2,
    "rationaltanh": lambda x: rational_tanh(x)[0],
    "rationaltanh_bp": lambda x: rational_tanh(x)[1],
    "softplus": lambda x: np.logaddexp(0, x),
    "softplus_bp": sigmoid,
    "softsign": lambda x: x / (1 + abs(x)),
    "softsign_bp": lambda x: (1 + abs(x)) ** -2,
    "silu": lambda x: x * sigmoid(x),
    "silu_bp": lambda x: (sigmoid(x), x * sigmoid(x) * sigmoid(-x)),
    "gelu": lambda x: x * normal_cdf(x),
    "gelu_bp": lambda x: (normal_cdf(x), x * normal_pdf(x)),
    "gelu~": lambda x: x * tanh_gate(x)[0],
    "gelu_bp~": tanh_gate,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "sin": np.sin,
    "cos": np.cos,
    "erf": by_mpmath(mpmath.erf),
    "erfc": by_mpmath(mpmath.erfc),
    "ndtr": normal_cdf,
    **{name: getattr(np, name) for name in BY_NUMPY},
}
BY_MPMATH = {"gelu", "gelu_bp", "erf", "erfc", "ndtr"}
PERIODIC = {"sin", "cos", "tan"}
UNBOUNDED = ("log", "sqr", "cbr", "arc")


def run(name, x):
    op = getattr(ops, name.rstrip("~"))
    return op(x, *[1] * ("_bp" in name), **({"approximate": "tanh"} if "~" in name else {}))


def sweep(dtype, count, seed=0):
    """Numbers of every magnitude, and more of them where the functions bend and underflow."""
    rng, limits = np.random.default_rng(seed), np.finfo(dtype)
    edge = -math.log(limits.smallest_subnormal)
    sizes = [
        2 ** rng.uniform(limits.minexp - limits.nmant, limits.maxexp, count),
        2 ** rng.uniform(-30, 30, count),
        1 + rng.uniform(-1, 1, count) * 2 ** rng.uniform(-limits.nmant, 0, count),
        *(rng.uniform(0, end, count) for end in (4, 40, edge)),
    ]
    with np.errstate(over="ignore"):
        x = (np.concatenate(sizes) * rng.choice([-1, 1], len(sizes) * count)).astype(dtype)
    return x[np.isfinite(x)]


def ulps(result, reference):
    """The error of each result. Below the normal numbers it counts in their last place."""
    if result.dtype == np.float64 and np.finfo(Long).nmant <= 52:
        pytest.skip("long double is no wider than float64 here")
    terms = np.array(reference if isinstance(reference, tuple) else [reference])
    exact, limits = terms.sum(0), np.finfo(result.dtype)
    size = np.clip(abs(terms).sum(0), limits.smallest_normal, limits.max)
    with np.errstate(all="ignore"):
        error = abs(result - exact) / np.ldexp(Long(limits.eps), np.frexp(size)[1] - 1)
        same = (result == exact.astype(result.dtype)) | (np.isnan(result) & np.isnan(exact))
    return np.where(same, 0, np.nan_to_num(error, nan=np.inf))


def errors(name, x):
    with np.errstate(all="ignore"):
        reference = REFERENCES[name](Long(x))
    return ulps(run(name, x), reference)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", REFERENCES)
def test_within_four_ulp(name, dtype):
    x = sweep(dtype, 150 if name in BY_MPMATH else 3000)
    found = errors(name, x)
    assert found.max() <= 4, f"at {x[found.argmax()]!r}"


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", REFERENCES)
def test_nan_gives_nan(name, dtype):
    assert np.isnan(run(name, np.full(67, np.nan, dtype))).all()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", [name for name in REFERENCES if name not in PERIODIC])
def test_infinities_give_the_limits(name, dtype):
    if np.finfo(Long).maxexp <= 1024:
        pytest.skip("long double has no more range than float64 here")
    far = Long("1e1000") if name[:3] not in UNBOUNDED else Long("inf")
    with np.errstate(all="ignore"):
        reference = REFERENCES[name](np.array([-far, far]))
        limits = (sum(reference) if isinstance(reference, tuple) else reference).astype(dtype)
    np.testing.assert_allclose(run(name, np.array([-np.inf, np.inf], dtype)), limits, rtol=1e-6)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", REFERENCES)
def test_position_and_neighbours_do_not_matter(name, dtype):
    x = np.append(sweep(dtype, 3), [-1.75]).astype(dtype)
    copies = run(name, np.repeat(x, 67)).reshape(-1, 67)
    np.testing.assert_array_equal(copies, np.broadcast_to(run(name, x)[:, None], copies.shape))


def test_sigmoid_rounds_alike_in_body_and_tail():
    assert set(ops.sigmoid(np.full(67, -1.75, "float32")).tolist()) == {np.float32(0.148047198)}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", sorted(PERIODIC))
def test_sines_near_their_zeros(name, dtype):
    quarters = np.concatenate([np.arange(70000), np.arange(70000, 2**25, 1009)])
    assert errors(name, (quarters * np.arccos(Long(0))).astype(dtype)).max() <= 4


@pytest.mark.parametrize("dtype", FLOATS)
def test_hypot_is_within_four_ulp(dtype):
    x = sweep(dtype, 3000)
    with np.errstate(over="ignore"):
        y = (x * np.random.default_rng(1).lognormal(0, 3, x.size)).astype(dtype)
    assert ulps(ops.hypot(x, y), np.hypot(Long(x), Long(y))).max() <= 4


def power_errors(dtype, count):
    """With exponents that spread the results over the whole range."""
    x = abs(sweep(dtype, count))
    x = x[(x != 0) & (x != 1)]
    edge = -math.log(np.finfo(dtype).smallest_subnormal)
    y = (np.random.default_rng(1).uniform(-edge, edge, x.size) / np.log(x)).astype(dtype)
    with np.errstate(over="ignore"):  # where long double is float64
        exact = Long(x) ** Long(y)
    return ulps(ops.power(x, y), exact)


@pytest.mark.parametrize("dtype", FLOATS)
def test_power_is_within_one_ulp(dtype):
    assert power_errors(dtype, 3000).max() <= 1


def angle_errors(dtype, count):
    x = sweep(dtype, count)
    y = np.roll(x, 1)
    return ulps(ops.tf_atan2(y, x), np.arctan2(Long(y), Long(x)))


@pytest.mark.parametrize("dtype", FLOATS)
def test_atan2_is_within_four_ulp(dtype):
    assert angle_errors(dtype, 3000).max() <= 4
