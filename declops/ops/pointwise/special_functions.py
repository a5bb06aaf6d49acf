"""The gamma, beta and zeta functions and their relatives. Inputs broadcast against each other.

No value is refused: outside the domain the result is NaN. All but `lgamma` are computed in float64,
in a time that is bounded whatever the values.

libnd4j does not broadcast, and refuses the whole call if one value is outside a narrower domain.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from declops.base.dtypes import FLOAT64
from declops.declaration import declare
from declops.ops.common.checks import check_grad
from declops.ops.common.elementwise import TRANSCENDENTAL
from declops.ops.common.gradient_rules import unbroadcast
from declops.ops.common.reducing import sum_to_shape
from declops.ops.pointwise.casts import to_double
from declops.ops.pointwise.elementary import rint, sqrt
from declops.planning import Tensor, elementwise
from declops.schema import splitting
from declops.schema.annotations import Floats, Raw
from declops.schema.descriptor import Trait

special = partial(declare, family="configurable", split=splitting.elementwise)


def _in_float64(formula: str, *operands: Tensor | float) -> Tensor:
    widened = [x.astype(FLOAT64) if isinstance(x, Tensor) else x for x in operands]
    return elementwise(formula, *widened, cost=64)


def _slope(function: Callable[[Tensor], Tensor], x: Tensor, scale: Tensor) -> Tensor:
    """A derivative that has no closed form, by central differences of the fourth order.

    `scale` is the distance over which the function changes markedly.
    """
    step = (x + scale * 2.0**-11) - x  # so that the points lie exactly where they are meant to
    near, far = (function(x + k * step) - function(x - k * step) for k in (1, 2))
    return (8 * near - far) / (12 * step)


def _chained(grad: Tensor, slope: Tensor, x: Tensor) -> Tensor:
    return sum_to_shape(grad * slope, x.shape).astype(grad.dtype)


@special(aliases=["BetaInc", "betaInc"], gradient="betainc_bp")
def betainc(a: Floats, b: Floats, x: Floats) -> Tensor:
    """The regularised incomplete beta function.

        y = (the integral of t^(a-1) (1-t)^(b-1) from 0 to x) / B(a, b)

    Its domain is `a, b >= 0` and `0 <= x <= 1`. It is 0 at `x = 0` and 1 at `x = 1`. In between it
    is 1 if `a = 0` or `b = inf`, 0 if `b = 0` or `a = inf`, and NaN if both apply. The relative
    error in float64 is about 1e-14, and below 1e-12 in the far tails and for extreme parameters.

    libnd4j's continued fraction skips terms, and can be wrong in the second digit.

    >>> ops.betainc(2.0, 1.0, [0.0, 0.5, 1.0])
    array([0.  , 0.25, 1.  ])
    """
    return _in_float64("betainc", a, b, x, 0).astype(x.dtype)


@declare(outputs=["grad_a", "grad_b", "grad_x"], split=splitting.elementwise_summed)
def betainc_bp(a: Floats, b: Floats, x: Floats, grad: Floats) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of `betainc`, each summed to the shape of its input.

        grad_x = grad * x^(a-1) (1-x)^(b-1) / B(a, b)

    The slopes along `a` and `b` are numerical derivatives, good to about 9 digits.

    >>> ops.betainc_bp(2.0, 1.0, [0.25, 0.5], 1.0)[2]
    array([0.5, 1. ])
    """
    check_grad(grad, a, b, x)
    a, b, x = (each.astype(FLOAT64) for each in (a, b, x))
    # Differences of the smaller tail keep their digits.
    complement = rint(betainc(a, b, x))
    by_a = _slope(lambda a: _in_float64("betainc", a, b, x, complement), a, a / sqrt(1 + a))
    by_b = _slope(lambda b: _in_float64("betainc", a, b, x, complement), b, b / sqrt(1 + b))
    sign, by_x = 1 - 2 * complement, _in_float64("beta_density", a, b, x)
    return _chained(grad, sign * by_a, a), _chained(grad, sign * by_b, b), _chained(grad, by_x, x)


@special(aliases=["Zeta"], gradient="zeta_bp")
def zeta(x: Floats, q: Floats) -> Tensor:
    """The Hurwitz zeta function.

        y = q^-x + (q + 1)^-x + (q + 2)^-x + ...

    It is infinite at `x = 1` and NaN below. Otherwise a whole `q <= 0` gives infinity, and any
    other negative `q` needs a whole `x`.

    >>> 6 * ops.zeta(2.0, [1.0, 0.5]) / np.pi**2
    array([1., 3.])
    """
    return _in_float64("zeta", x, q).astype(x.dtype)


@declare(outputs=["grad_x", "grad_q"], split=splitting.elementwise_summed)
def zeta_bp(x: Floats, q: Floats, grad: Floats) -> tuple[Tensor, Tensor]:
    """The gradients of `zeta`, each summed to the shape of its input.

        grad_q = -grad * x * zeta(x + 1, q)

    The slope along `x` is a numerical derivative, good to about 9 digits, and NaN for negative `q`.

    >>> ops.zeta_bp(3.0, [1.0], 30.0)[1] / np.pi**4
    array([-1.])
    """
    check_grad(grad, x, q)
    x, q = x.astype(FLOAT64), q.astype(FLOAT64)
    by_x = _slope(lambda x: zeta(x, q), x, 1 - 1 / x)
    return _chained(grad, by_x, x), _chained(grad, -x * zeta(x + 1, q), q)


def _polygamma_gradient(grad: Any, y: Any, n: Any, x: Any) -> tuple[None, Any]:
    return None, unbroadcast(grad * polygamma(to_double(n) + 1, x), x)


@special(aliases=["polyGamma", "PolyGamma"], gradient=_polygamma_gradient)
def polygamma(n: Raw, x: Floats) -> Tensor:
    """The `n`-th derivative of the digamma function, in the type of `x`.

        y = (-1)^(n+1) * n! * zeta(n + 1, x),  for n >= 1

    `n = 0` is digamma itself, and a negative or fractional `n` gives NaN. The poles are at the
    whole `x <= 0`: there an odd `n` gives `inf` and an even one `-inf`, except that digamma is NaN
    below zero and `inf` at -0.0.

    libnd4j truncates a fractional `n`.

    >>> ops.polygamma([0, 1], 1.0)
    array([-0.57721566,  1.64493407])
    """
    return _in_float64("polygamma", n, x).astype(x.dtype)


@special(gradient=lambda grad, y, x: grad * polygamma(1, x), inplace=True, kernel="composite")
def digamma(x: Floats) -> Tensor:
    """The derivative of `lgamma`, which is `polygamma(0, x)`.

    >>> ops.digamma([1.0, 2.0]) + np.euler_gamma
    array([0., 1.])
    """
    return polygamma(0, x)


@special(gradient=lambda grad, y, x: grad * digamma(x), inplace=True)
def lgamma(x: Floats) -> Tensor:
    """The logarithm of the gamma function's magnitude; infinite at the whole `x <= 0`.

    For a negative `x` the error is relative to `lgamma(1 - x)`, and not to the result.

    >>> np.exp(ops.lgamma([1.0, 2.0, 5.0]))
    array([ 1.,  1., 24.])
    """
    return elementwise("lgamma", x, cost=3 * TRANSCENDENTAL)


@declare(outputs=["grad_a", "grad_x"], traits=Trait.INTERNAL)
def igamma_bp(a: Floats, x: Floats, grad: Floats) -> tuple[Tensor, Tensor]:
    a, x = a.astype(FLOAT64), x.astype(FLOAT64)
    complement = rint(igamma(a, x))  # differences of the smaller tail keep their digits
    by_a = _slope(lambda a: _in_float64("gammainc", a, x, complement), a, a / sqrt(1 + a))
    by_x = _in_float64("gamma_density", a, x)
    return _chained(grad, (1 - 2 * complement) * by_a, a), _chained(grad, by_x, x)


@special(family="broadcastable", gradient=lambda grad, y, a, x: igamma_bp(a, x, grad))
def igamma(a: Floats, x: Floats) -> Tensor:
    """The regularised lower incomplete gamma function, SciPy's `gammainc`.

        y = (the integral of t^(a-1) exp(-t) from 0 to x) / gamma(a)

    Its domain is `a, x >= 0`, but not both 0 or both infinite. Its accuracy, and that of its slope
    along `a`, are as for `betainc`.

    libnd4j's series overflows for large arguments, and gives 0 for `a` up to 1e-6.

    >>> ops.igamma(1.0, [0.0, np.log(4), np.inf])
    array([0.  , 0.75, 1.  ])
    """
    return _in_float64("gammainc", a, x, 0).astype(x.dtype)


@special(family="broadcastable", gradient=lambda grad, y, a, x: igamma_bp(a, x, -grad))
def igammac(a: Floats, x: Floats) -> Tensor:
    """`1 - igamma(a, x)`, accurate however small that is: SciPy's `gammaincc`.

    libnd4j subtracts, and so loses the tail.

    >>> np.log(ops.igammac(1.0, [0.5, 500.0]))
    array([  -0.5, -500. ])
    """
    return _in_float64("gammainc", a, x, 1).astype(x.dtype)
