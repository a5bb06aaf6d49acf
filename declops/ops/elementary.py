"""Elementary functions, element by element, with the meaning that NumPy gives them.

No float is refused: outside a function's domain the result is NaN. Results are within 4 ulp.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from declops import splitting
from declops.declaration import declare
from declops.ops.activations import TRANSCENDENTAL, backward
from declops.planning import Tensor, as_indices, elementwise
from declops.signature import Floats, Numbers

function = partial(declare, inplace=True, split=splitting.elementwise)


def no_gradient(*_: Any, **__: Any) -> None:
    """The gradient rule of an op whose result is piecewise constant."""


@function(family="plain", gradient=lambda grad, y, x: grad * (x + x))
def square(x: Numbers) -> Tensor:
    """The second power. Integers wrap on overflow.

        y = x²

    >>> ops.square([-2, 3])
    array([4, 9])
    """
    return elementwise("multiply", x, x)


@function("Floor", aliases=["floor"], family="plain", gradient=no_gradient)
def floor(x: Numbers) -> Tensor:
    """The largest whole number that is not above `x`, in the type of `x`.

    >>> ops.floor([-1.5, 1.5, 2.0])
    array([-2.,  1.,  2.])
    """
    return elementwise("floor", x) if x.dtype.kind == "f" else x


@function(family="plain", gradient=no_gradient)
def rint(x: Numbers) -> Tensor:
    """The nearest whole number, in the type of `x`. Halves go to the even one.

    >>> ops.rint([0.5, 1.5, 2.5, 2.6])
    array([0., 2., 2., 3.])
    """
    return elementwise("rint", x) if x.dtype.kind == "f" else x


@function(operator="abs", gradient="abs_bp")
def abs_(x: Numbers) -> Tensor:
    """The magnitude. The lowest value of a signed integer type wraps to itself.

    >>> ops.abs([-2, 0, 3])
    array([2, 0, 3])
    """
    return x if x.dtype.kind == "u" else elementwise("abs", x)


@function(outputs=["grad_x"])
def abs_bp(x: Floats, grad: Floats) -> Tensor:
    """The gradient of `abs`.

        grad_x = grad * sign(x)

    >>> ops.abs_bp([-2.0, 0.0, 3.0], 5.0)
    array([-5.,  0.,  5.])
    """
    return backward("abs_bp", x, grad)


@function(gradient=lambda grad, y, x: grad / (y + y))
def sqrt(x: Floats) -> Tensor:
    """The square root, correctly rounded.

    >>> ops.sqrt([9.0, 0.25, -1.0])
    array([3. , 0.5, nan])
    """
    return elementwise("sqrt", x, cost=2)


@function(gradient=lambda grad, y, x: grad * y)
def exp(x: Floats) -> Tensor:
    """The exponential.

    >>> ops.exp([-np.inf, 0.0, 1.0])
    array([0.        , 1.        , 2.71828183])
    """
    return elementwise("exp", x, cost=TRANSCENDENTAL)


@function(gradient=lambda grad, y, x: grad / x)
def log(x: Floats) -> Tensor:
    """The natural logarithm.

    >>> ops.log([-1.0, 0.0, 1.0, np.e])
    array([ nan, -inf,   0.,   1.])
    """
    return elementwise("log", x, cost=TRANSCENDENTAL)


@function("Log1p", aliases=["log1p"], family="plain", gradient=lambda grad, y, x: grad / (1 + x))
def log1p(x: Floats) -> Tensor:
    """The natural logarithm of `1 + x`, accurate however small `x` is.

    Differs from libnd4j: it declares two inputs, though it reads one.

    >>> ops.log1p([-1.0, 1e-30])
    array([  -inf, 1.e-30])
    """
    return elementwise("log1p", x, cost=TRANSCENDENTAL)


@function(outputs=["z"], operator="**")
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
    if x.dtype.kind == "f":
        return elementwise("power", x, y, cost=4 * TRANSCENDENTAL)
    if y.dtype.kind == "i":
        as_indices(y, "the exponent y", low=0)
    signed = np.dtype(f"i{x.dtype.itemsize}")
    powers = elementwise("power", x.reinterpret(signed), y.reinterpret(signed), cost=TRANSCENDENTAL)
    return powers.reinterpret(x.dtype)
