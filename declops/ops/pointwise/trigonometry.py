"""The circular and hyperbolic functions and their inverses, with NumPy's meaning.

Angles are in radians. No float is refused: outside a function's domain the result is NaN. Results
are within 4 ulp. `tanh` is among the activations.
"""

from __future__ import annotations

from typing import Any

from declops.declaration import declare
from declops.ops.common.checks import check_grad
from declops.ops.common.elementwise import TRANSCENDENTAL, function
from declops.ops.common.reducing import sum_to_shape
from declops.ops.pointwise.elementary import hypot, sqrt
from declops.planning import Tensor, elementwise
from declops.schema import splitting
from declops.schema.annotations import Floats


def _sine_gradient(grad: Any, y: Any, x: Any) -> Any:
    return grad * cos(x)


@function(gradient=_sine_gradient)
def sin(x: Floats) -> Tensor:
    """The sine of an angle, accurate however large the angle is.

    >>> ops.sin([0.0, np.pi / 6, -np.pi / 2])
    array([ 0. ,  0.5, -1. ])
    """
    return elementwise("sin", x, cost=TRANSCENDENTAL)


@function(gradient=lambda grad, y, x: -grad * sin(x))
def cos(x: Floats) -> Tensor:
    """The cosine of an angle, accurate however large the angle is.

    >>> ops.cos([0.0, np.pi / 3, np.pi])
    array([ 1. ,  0.5, -1. ])
    """
    return elementwise("cos", x, cost=TRANSCENDENTAL)


@function(gradient=lambda grad, y, x: grad * (1 + y * y))
def tan(x: Floats) -> Tensor:
    """The tangent of an angle, accurate however large the angle is.

    >>> ops.tan([0.0, np.pi / 4])
    array([0., 1.])
    """
    return elementwise("tan", x, cost=2 * TRANSCENDENTAL)


@function(gradient=lambda grad, y, x: grad / sqrt((1 - x) * (1 + x)))
def arcsin(x: Floats) -> Tensor:
    """The angle from -π/2 to π/2 whose sine is `x`.

    >>> ops.arcsin([-1.0, 0.0, 2.0]) / np.pi
    array([-0.5,  0. ,  nan])
    """
    return elementwise("arcsin", x, cost=TRANSCENDENTAL)


@function(gradient=lambda grad, y, x: -grad / sqrt((1 - x) * (1 + x)))
def arccos(x: Floats) -> Tensor:
    """The angle from 0 to π whose cosine is `x`.

    >>> ops.arccos([-1.0, 0.0, 1.0]) / np.pi
    array([1. , 0.5, 0. ])
    """
    return elementwise("arccos", x, cost=TRANSCENDENTAL)


@function(gradient=lambda grad, y, x: grad / (1 + x * x))
def arctan(x: Floats) -> Tensor:
    """The angle from -π/2 to π/2 whose tangent is `x`.

    >>> ops.arctan([-np.inf, 0.0, 1.0]) / np.pi
    array([-0.5 ,  0.  ,  0.25])
    """
    return elementwise("atan2", x, 1, cost=TRANSCENDENTAL)


@function(family="plain", outputs=["angle"], gradient="tf_atan2_bp")
def tf_atan2(y: Floats, x: Floats) -> Tensor:
    """The angle of the point `(x, y)`, from -π to π. The two broadcast against each other.

    Zeros and infinities give what C's `atan2` gives.

    >>> ops.tf_atan2([0.0, 1.0, 0.0], [1.0, 1.0, -1.0]) / np.pi
    array([0.  , 0.25, 1.  ])
    """
    return elementwise("atan2", y, x, cost=TRANSCENDENTAL)


@declare(outputs=["grad_y", "grad_x"], split=splitting.elementwise_summed)
def tf_atan2_bp(y: Floats, x: Floats, grad: Floats) -> tuple[Tensor, Tensor]:
    """The gradients of `tf_atan2`, each summed to the shape of its input.

        grad_y = grad * x / (x² + y²),  grad_x = -grad * y / (x² + y²)

    >>> list(ops.tf_atan2_bp([1.0], [2.0], 5.0))
    [array([2.]), array([-1.])]
    """
    check_grad(grad, y, x)
    by_y = elementwise("atan2_bp", y, x, grad, cost=TRANSCENDENTAL)
    by_x = elementwise("atan2_bp", x, y, -grad, cost=TRANSCENDENTAL)
    return sum_to_shape(by_y, y.shape), sum_to_shape(by_x, x.shape)


def _sinh_gradient(grad: Any, y: Any, x: Any) -> Any:
    return grad * cosh(x)


@function(gradient=_sinh_gradient)
def sinh(x: Floats) -> Tensor:
    """The hyperbolic sine.

        y = (exp(x) - exp(-x)) / 2

    >>> ops.sinh([0.0, np.log(2)])
    array([0.  , 0.75])
    """
    return elementwise("sinh", x, cost=TRANSCENDENTAL)


@function(gradient=lambda grad, y, x: grad * sinh(x))
def cosh(x: Floats) -> Tensor:
    """The hyperbolic cosine.

        y = (exp(x) + exp(-x)) / 2

    >>> ops.cosh([0.0, np.log(2)])
    array([1.  , 1.25])
    """
    return elementwise("cosh", x, cost=TRANSCENDENTAL)


@function(gradient=lambda grad, y, x: grad / hypot(x, 1))
def arcsinh(x: Floats) -> Tensor:
    """The inverse of `sinh`.

    >>> ops.arcsinh([-0.75, 0.0]) / np.log(2)
    array([-1.,  0.])
    """
    return elementwise("arcsinh", x, cost=2 * TRANSCENDENTAL)


@function(gradient=lambda grad, y, x: grad / sqrt(x - 1) / sqrt(x + 1))
def arccosh(x: Floats) -> Tensor:
    """The inverse of `cosh` that is not negative.

    >>> ops.arccosh([0.0, 1.0, 1.25]) / np.log(2)
    array([nan,  0.,  1.])
    """
    return elementwise("arccosh", x, cost=2 * TRANSCENDENTAL)


@function(gradient=lambda grad, y, x: grad / ((1 - x) * (1 + x)))
def arctanh(x: Floats) -> Tensor:
    """The inverse of `tanh`.

    >>> ops.arctanh([0.0, 0.6, 1.0]) / np.log(2)
    array([ 0.,  1., inf])
    """
    return elementwise("arctanh", x, cost=TRANSCENDENTAL)
