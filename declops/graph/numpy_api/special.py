"""The common ufuncs of `scipy.special`. They are known by name, so SciPy is never imported."""

import math
from typing import Any

import numpy as np

from declops.graph.numpy_api.table import cast, ops
from declops.graph.numpy_api.ufuncs import enter_ufuncs


def _times(x: Any, logarithm: Any, y: Any) -> Any:
    """0 where `x` is, unless `y` is NaN."""
    return np.where((x == 0) & ~np.isfinite(logarithm) & ~np.isnan(y), 0, x * logarithm)


def _rel_entr(x: Any, y: Any) -> Any:
    is_outside = ((x < 0) | (y < 0)) & ~np.isnan(x + y)
    return np.where(is_outside, np.inf, _times(x, np.log(x) - np.log(y), y))


def _gamma_sign(x: Any) -> Any:
    sign = np.where(x < 0, 1 - 2 * (np.floor(x) % 2), np.copysign(1, x))
    return ops.stop_gradient(np.where((x < 0) & (x == np.floor(x)) | np.isnan(x), np.nan, sign))


def _is_pole(x: Any) -> Any:
    return (x <= 0) & (x == np.floor(x))


def _log_beta(a: Any, b: Any) -> tuple[Any, Any]:
    """The logarithm of the magnitude, and the sign. In float64, since the terms cancel."""
    a, b = cast(np.minimum(a, b), float), cast(np.maximum(a, b), float)
    cancels = _is_pole(a) & (b == np.floor(b)) & (b > 0) & (a + b < 1)  # with the pole at a + b
    flips = cancels & (b % 2 == 1)
    a = np.where(cancels, 1 - a - b, a)
    y = ops.lgamma(a) + ops.lgamma(b) - ops.lgamma(a + b)
    rest = a * (1 - a) / (2 * b) * (1 + (1 - 2 * a) / (6 * b))
    y = np.where(b > 1e5 * np.maximum(abs(a), 1), ops.lgamma(a) - a * np.log(b) + rest, y)
    sign = np.nan_to_num(_gamma_sign(a) * _gamma_sign(b) * _gamma_sign(a + b), nan=1)
    is_infinite = _is_pole(a) | _is_pole(b)
    return np.where(is_infinite, np.inf, y), np.where(is_infinite, 1, np.where(flips, -sign, sign))


def _beta(a: Any, b: Any) -> Any:
    logarithm, sign = _log_beta(a, b)
    return sign * np.exp(logarithm)


def _logit(p: Any) -> Any:
    return np.where(abs(p - 0.5) < 0.2, 2 * np.arctanh(2 * p - 1), np.log(p / (1 - p)))


def _huber(delta: Any, r: Any) -> Any:
    y = np.where(abs(r) <= delta, r * r / 2, delta * (abs(r) - delta / 2))
    return np.where(delta < 0, np.inf, y)


def _boxcox(logarithm: Any, power: Any) -> Any:
    near_zero = logarithm + _times(power, logarithm**2 / 2, power)  # with the slope along `power`
    return np.where(power == 0, near_zero, np.expm1(power * logarithm) / power)


enter_ufuncs(
    "scipy.special",
    {
        **{name: name for name in "erf erfc erfinv ndtr ndtri log_ndtr betainc zeta".split()},  # noqa: SIM905
        **{name: name for name in ("cbrt", "exp2", "expm1")},
        "log1p": "Log1p",
        "expit": "sigmoid",
        "gammaln": "lgamma",
        "psi": "digamma",
        "gammainc": "igamma",
        "gammaincc": "igammac",
        "erfcinv": lambda y: ops.ndtri(y / 2) / -math.sqrt(2),
        "exp10": lambda x: 10**x,
        "logit": _logit,
        "log_expit": lambda x: -ops.softplus(-x),
        "gammasgn": _gamma_sign,
        "gamma": lambda x: _gamma_sign(x) * np.exp(ops.lgamma(cast(x, float))),
        "betaln": lambda a, b: _log_beta(a, b)[0],
        "beta": _beta,
        "xlogy": lambda x, y: _times(x, np.log(y), y),
        "xlog1py": lambda x, y: _times(x, np.log1p(y), y),
        "entr": lambda x: np.where(x < 0, -np.inf, -_times(x, np.log(x), x)),
        "rel_entr": _rel_entr,
        "kl_div": lambda x, y: _rel_entr(x, y) - x + y,
        "huber": _huber,
        "boxcox": lambda x, power: _boxcox(np.log(x), power),
        "boxcox1p": lambda x, power: _boxcox(np.log1p(x), power),
    },
)
