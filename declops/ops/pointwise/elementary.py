"""Elementary functions, element by element, with the meaning that NumPy and SciPy give them.

Two inputs broadcast against each other. No float is refused: outside a function's domain the result
is NaN. Results are within 4 ulp.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Annotated, Any, TypeAlias

import numpy as np

from declops import ops
from declops.base.dtypes import is_float, is_half
from declops.declaration import declare
from declops.ops.common.checks import check_grad, require_of_settings
from declops.ops.common.elementwise import (
    HALF_MAGNITUDE,
    HALF_SIGN,
    TRANSCENDENTAL,
    activation,
    activation_bp,
    backward,
    bounds_for,
    function,
    on_half_bits,
)
from declops.ops.common.gradient_rules import no_gradient
from declops.ops.common.reducing import sum_to_shape
from declops.planning import Tensor, as_indices, elementwise
from declops.schema import splitting
from declops.schema.annotations import AS_INPUT, Floats, Numbers, Setting
from declops.schema.descriptor import Trait

Bound: TypeAlias = Annotated[Setting, AS_INPUT]

binary = partial(function, family="broadcastable", outputs=["z"])


@function(family="plain", gradient=lambda grad, y, x: 2 * (grad * x))
def square(x: Numbers) -> Tensor:
    """The second power. Integers wrap on overflow.

        y = x²

    >>> ops.square([-2, 3])
    array([4, 9])
    """
    return elementwise("multiply", x, x)


@activation(gradient="cube_bp")
def cube(x: Numbers) -> Tensor:
    """The third power.

        y = x³

    >>> ops.cube([-2, 3])
    array([-8, 27])
    """
    return elementwise("cube", x)


@activation_bp()
def cube_bp(x: Floats, grad: Floats) -> Tensor:
    """The gradient of `cube`.

        grad_x = grad * 3x²

    >>> ops.cube_bp([-2.0, 3.0], 1.0)
    array([12., 27.])
    """
    return backward("cube_bp", x, grad)


@function("Floor", aliases=["floor"], family="plain", gradient=no_gradient)
def floor(x: Numbers) -> Tensor:
    """The largest whole number that is not above `x`, in the type of `x`.

    >>> ops.floor([-1.5, 1.5, 2.0])
    array([-2.,  1.,  2.])
    """
    return elementwise("floor", x) if is_float(x.dtype) else x


@function(gradient=no_gradient)
def ceil(x: Numbers) -> Tensor:
    """The smallest whole number that is not below `x`, in the type of `x`.

    >>> ops.ceil([-1.5, 1.5, 2.0])
    array([-1.,  2.,  2.])
    """
    return elementwise("ceil", x) if is_float(x.dtype) else x


@function(gradient=no_gradient)
def trunc(x: Numbers) -> Tensor:
    """`x` without its fraction, in the type of `x`.

    >>> ops.trunc([-1.5, 1.5, 2.0])
    array([-1.,  1.,  2.])
    """
    return elementwise("trunc", x) if is_float(x.dtype) else x


@function(family="plain", gradient=no_gradient)
def rint(x: Numbers) -> Tensor:
    """The nearest whole number, in the type of `x`. Halves go to the even one.

    >>> ops.rint([0.5, 1.5, 2.5, 2.6])
    array([0., 2., 2., 3.])
    """
    return elementwise("rint", x) if is_float(x.dtype) else x


def _clip_gradient(grad: Any, y: Any, x: Any, *, min_value: float, max_value: float) -> Any:
    return ops.minimum_bp(x, max_value, ops.maximum_bp(x, min_value, grad)[0])[0]


@function(aliases=["ClipByValue"], family="configurable", gradient=_clip_gradient)
def clipbyvalue(x: Numbers, *, min_value: Bound, max_value: Bound) -> Tensor:
    """`x` confined to an interval.

        y = min(max(x, min_value), max_value)

    The bounds may be infinite or equal. Integers become float64 if their type cannot hold the
    result, as for a bound of 0.5. Bounds that are NaN or
    out of order are refused.

    libnd4j does not check the order of the bounds.

    >>> ops.clipbyvalue([-5, 2, 9], min_value=0, max_value=np.inf)
    array([0, 2, 9])
    """
    require_of_settings(min_value <= max_value, "min_value and max_value must be numbers in order")
    return elementwise("clip", x, *bounds_for(x, min_value, max_value))


@function(operator="abs", gradient="abs_bp", traits=Trait.KEEPS_HALVES)
def abs_(x: Numbers) -> Tensor:
    """The magnitude. The lowest value of a signed integer type wraps to itself.

    >>> ops.abs([-2, 0, 3])
    array([2, 0, 3])
    """
    if is_half(x.dtype):
        return on_half_bits("bitwise_and", x, HALF_MAGNITUDE)
    return x if x.dtype.kind == "u" else elementwise("abs", x)


@function(outputs=["grad_x"])
def abs_bp(x: Floats, grad: Floats) -> Tensor:
    """The gradient of `abs`.

        grad_x = grad * sign(x)

    >>> ops.abs_bp([-2.0, 0.0, 3.0], 5.0)
    array([-5.,  0.,  5.])
    """
    return backward("abs_bp", x, grad)


@function(gradient=no_gradient)
def sign(x: Numbers) -> Tensor:
    """-1, 0 or 1, in the type of `x`; NaN for a NaN.

    >>> ops.sign([-2, 0, 3])
    array([-1,  0,  1])
    """
    return elementwise("minimum", x, 1) if x.dtype.kind == "u" else elementwise("sign", x)


@binary(gradient=lambda grad, z, x, y: (grad * sign(x) * sign(z), None), traits=Trait.KEEPS_HALVES)
def copysign(x: Floats, y: Floats) -> Tensor:
    """The magnitude of `x` with the sign bit of `y`.

    >>> ops.copysign([1.0, -2.0], [-0.0, 5.0])
    array([-1.,  2.])
    """
    if is_half(x.dtype):
        return on_half_bits("bitwise_or", abs(x), on_half_bits("bitwise_and", y, HALF_SIGN))
    return elementwise("copysign", x, y)


@function(gradient=lambda grad, y, x: grad / (y + y))
def sqrt(x: Floats) -> Tensor:
    """The square root, correctly rounded.

    >>> ops.sqrt([9.0, 0.25, -1.0])
    array([3. , 0.5, nan])
    """
    return elementwise("sqrt", x, cost=2)


@function(gradient=lambda grad, y, x: grad / (3 * y * y))
def cbrt(x: Floats) -> Tensor:
    """The real cube root.

    >>> ops.cbrt([-27.0, 0.125])
    array([-3. ,  0.5])
    """
    return elementwise("cbrt", x, cost=4 * TRANSCENDENTAL)


def _hypot_gradient(grad: Any, z: Any, x: Any, y: Any) -> tuple[Any, Any]:
    return grad * ops.divide_no_nan(x, z), grad * ops.divide_no_nan(y, z)


@binary(gradient=_hypot_gradient)
def hypot(x: Floats, y: Floats) -> Tensor:
    """`sqrt(x² + y²)`, where the squares need not fit the type. Its gradient at the origin is 0.

    >>> ops.hypot([3.0, 3e300], [4.0, 4e300])
    array([5.e+000, 5.e+300])
    """
    return elementwise("hypot", x, y, cost=TRANSCENDENTAL)


@function(gradient=lambda grad, y, x: grad * y)
def exp(x: Floats) -> Tensor:
    """The exponential.

    >>> ops.exp([-np.inf, 0.0, 1.0])
    array([0.        , 1.        , 2.71828183])
    """
    return elementwise("exp", x, cost=TRANSCENDENTAL)


@function(gradient=lambda grad, y, x: grad * math.log(2) * y)
def exp2(x: Floats) -> Tensor:
    """2 raised to `x`, exactly for a whole `x`.

    >>> ops.exp2([-1.0, 3.0])
    array([0.5, 8. ])
    """
    return elementwise("exp2", x, cost=TRANSCENDENTAL)


@function(gradient=lambda grad, y, x: grad * exp(x))
def expm1(x: Floats) -> Tensor:
    """`exp(x) - 1`, accurate however small `x` is.

    >>> ops.expm1([-np.inf, 1e-30])
    array([-1.e+00,  1.e-30])
    """
    return elementwise("expm1", x, cost=TRANSCENDENTAL)


@function(gradient=lambda grad, y, x: grad / x)
def log(x: Floats) -> Tensor:
    """The natural logarithm.

    >>> ops.log([-1.0, 0.0, 1.0, np.e])
    array([ nan, -inf,   0.,   1.])
    """
    return elementwise("log", x, cost=TRANSCENDENTAL)


@function(gradient=lambda grad, y, x: grad / x / math.log(2))
def log2(x: Floats) -> Tensor:
    """The logarithm to base 2, exactly for a whole power of 2.

    >>> ops.log2([0.5, 8.0])
    array([-1.,  3.])
    """
    return elementwise("log2", x, cost=TRANSCENDENTAL)


@function(gradient=lambda grad, y, x: grad / x / math.log(10))
def log10(x: Floats) -> Tensor:
    """The logarithm to base 10, exactly for a whole power of 10.

    >>> ops.log10([1.0, 1000.0])
    array([0., 3.])
    """
    return elementwise("log10", x, cost=2 * TRANSCENDENTAL)


@function("Log1p", aliases=["log1p"], family="plain", gradient=lambda grad, y, x: grad / (1 + x))
def log1p(x: Floats) -> Tensor:
    """The natural logarithm of `1 + x`, accurate however small `x` is.

    libnd4j declares two inputs, though it reads one.

    >>> ops.log1p([-1.0, 1e-30])
    array([  -inf, 1.e-30])
    """
    return elementwise("log1p", x, cost=TRANSCENDENTAL)


def _logaddexp_gradient(grad: Any, z: Any, x: Any, y: Any) -> tuple[Any, Any]:
    gap = ops.where(ops.isinf(x) * (x == y), 0, x - y)  # equal infinities have none
    return grad * ops.sigmoid(gap), grad * ops.sigmoid(-gap)


@binary(gradient=_logaddexp_gradient)
def logaddexp(x: Floats, y: Floats) -> Tensor:
    """`log(exp(x) + exp(y))`, where the exponentials need not fit the type.

    >>> ops.logaddexp([1000.0, -np.inf], [1000.0, 3.0])
    array([1000.69314718,    3.        ])
    """
    return elementwise("logaddexp", x, y, cost=2 * TRANSCENDENTAL)


@function(outputs=["z"], operator="**", gradient="power_bp")
def power(x: Numbers, y: Numbers) -> Tensor:
    """`x` raised to `y`. The two broadcast against each other.

    Floats follow C's `pow`, within 1 ulp: a negative `x` gives NaN unless `y` is whole, and
    `x ** 0` and `1 ** y` are 1 even for NaN. Integers are exact and wrap on overflow; a negative
    integer exponent is refused.

    >>> ops.power([2, -3], 3)
    array([  8, -27])
    >>> ops.power(4.0, [-1.0, 0.5])
    array([0.25, 2.  ])
    """
    if is_float(x.dtype):
        return elementwise("power", x, y, cost=4 * TRANSCENDENTAL)
    if y.dtype.kind == "i":
        as_indices(y, "the exponent y", low=0)
    signed = np.dtype(f"i{x.dtype.itemsize}")
    powers = elementwise("power", x.reinterpret(signed), y.reinterpret(signed), cost=TRANSCENDENTAL)
    return powers.reinterpret(x.dtype)


@binary(kernel="composite", gradient="power_bp", obscure=True)
def Pow(x: Numbers, y: Numbers) -> Tensor:
    """`power`, under libnd4j's name.

    >>> ops.Pow([2, -3], 3)
    array([  8, -27])
    """
    return power(x, y)


@declare(outputs=["grad_x", "grad_y"], split=splitting.elementwise_summed)
def power_bp(x: Floats, y: Floats, grad: Floats) -> tuple[Tensor, Tensor]:
    """The gradients of `power`, each summed to the shape of its input.

        grad_x = grad * y * x^(y - 1),  grad_y = grad * x^y * log(x)

    `grad_x` is 0 where `y` is 0, and `grad_y` is 0 where `x` is 0 and `y` is not negative.

    >>> list(ops.power_bp([0.0, 1.0], 3.0, 1.0))
    [array([0., 3.]), array(0.)]
    """
    check_grad(grad, x, y)
    by_x = elementwise("power_base_bp", x, y, grad, cost=4 * TRANSCENDENTAL)
    by_y = elementwise("power_exponent_bp", x, y, grad, cost=4 * TRANSCENDENTAL)
    return sum_to_shape(by_x, x.shape), sum_to_shape(by_y, y.shape)


@function(gradient=lambda grad, y, x: grad * exp(-x * x) * (2 / math.sqrt(math.pi)))
def erf(x: Floats) -> Tensor:
    """The error function.

        y = 2 / sqrt(π) * (the integral of exp(-t²) from 0 to x)

    >>> ops.erf([-np.inf, 0.0, 1.0])
    array([-1.        ,  0.        ,  0.84270079])
    """
    return elementwise("erf", x, cost=2 * TRANSCENDENTAL)


@function(gradient=lambda grad, y, x: grad * exp(-x * x) * (-2 / math.sqrt(math.pi)))
def erfc(x: Floats) -> Tensor:
    """`1 - erf(x)`, accurate however small that is.

    >>> ops.erfc([0.0, 10.0])
    array([1.00000000e+00, 2.08848758e-45])
    """
    return elementwise("erfc", x, cost=2 * TRANSCENDENTAL)


@function(gradient=lambda grad, y, x: grad * exp(-0.5 * x * x) / math.sqrt(2 * math.pi))
def ndtr(x: Floats) -> Tensor:
    """The standard normal distribution function, accurate far into its lower tail.

        y = erfc(-x / sqrt(2)) / 2

    >>> ops.ndtr([0.0, 1.0])
    array([0.5       , 0.84134475])
    """
    return elementwise("ndtr", x, cost=2 * TRANSCENDENTAL)
