"""The logarithm and the inverse of `ndtr`, and the inverse of `erf`, as in SciPy.

Outside a function's domain the result is NaN.
"""

from __future__ import annotations

import math
from typing import Any

from declops.base.dtypes import FLOAT64
from declops.ops.common.elementwise import TRANSCENDENTAL, function
from declops.ops.pointwise.conditions import where
from declops.ops.pointwise.elementary import exp, log, log1p, ndtr
from declops.planning import Tensor, elementwise
from declops.schema.annotations import Floats

_ROOT_2_PI = math.sqrt(2 * math.pi)
_FAR_TAIL = -30.0  # ndtr is still a normal float64 here


def _tail_series(x: Any) -> Any:
    """`-x * ndtr(x) / density(x)`, far into the lower tail."""
    r = 1 / (x * x)
    return 1 - r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r * (1 - 9 * r))))


def _log_slope(x: Any) -> Any:
    """The density over `ndtr`."""
    return where(x < _FAR_TAIL, -x / _tail_series(x), exp(-0.5 * x * x) / _ROOT_2_PI / ndtr(x))


@function(
    kernel="composite",
    gradient=lambda grad, y, x: grad * _log_slope(x.astype(FLOAT64)).astype(x.dtype),
)
def log_ndtr(x: Floats) -> Tensor:
    """`log(ndtr(x))`, also where `ndtr` underflows or rounds to 1.

    It is computed in float64, to 12 digits or more.

    >>> ops.log_ndtr([-100.0, 10.0])
    array([-5.00552421e+03, -7.61985302e-24])
    """
    z = x.astype(FLOAT64)
    tail = ndtr(-abs(z))
    far = -0.5 * z * z - log(-z * _ROOT_2_PI / _tail_series(z))
    y: Tensor = where(z > 0, log1p(-tail), where(z < _FAR_TAIL, far, log(tail)))
    return y.astype(x.dtype)


@function(gradient=lambda grad, y, p: grad * _ROOT_2_PI * exp(0.5 * y * y))
def ndtri(p: Floats) -> Tensor:
    """The inverse of `ndtr`: the quantile of the standard normal distribution.

    >>> ops.ndtri([0.0, 0.5, 0.975])
    array([      -inf, 0.        , 1.95996398])
    """
    return elementwise("ndtri", p, cost=2 * TRANSCENDENTAL)


@function(gradient=lambda grad, y, x: grad * (math.sqrt(math.pi) / 2) * exp(y * y))
def erfinv(x: Floats) -> Tensor:
    """The inverse of `erf`.

    >>> ops.erfinv([-1.0, 0.0, 0.5])
    array([      -inf, 0.        , 0.47693628])
    """
    return elementwise("erfinv", x, cost=2 * TRANSCENDENTAL)
