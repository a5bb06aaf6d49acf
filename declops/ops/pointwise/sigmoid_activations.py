"""Activations with the shape of an S, which level off at both ends.

A gradient op `f_bp` takes the input of `f`, never its output, and then `grad`, which has the shape
of `x` or is 0-d. NaN gives NaN, and at an infinity a function and its slope take their limits.
"""

from __future__ import annotations

from declops.ops.common.elementwise import (
    TRANSCENDENTAL,
    activation,
    activation_bp,
    backward,
    monotonic_activation,
)
from declops.planning import Tensor, elementwise
from declops.schema.annotations import Floats, Numbers


@monotonic_activation(gradient="sigmoid_bp")
def sigmoid(x: Floats) -> Tensor:
    """The logistic function.

        y = 1 / (1 + exp(-x))

    >>> ops.sigmoid([0.0, np.log(3), 800.0])
    array([0.5 , 0.75, 1.  ])
    """
    return elementwise("sigmoid", x, cost=TRANSCENDENTAL)


@activation_bp()
def sigmoid_bp(x: Floats, grad: Floats) -> Tensor:
    """The gradient of `sigmoid`.

        grad_x = grad * sigmoid(x) * sigmoid(-x)

    >>> ops.sigmoid_bp([0.0, np.log(3)], 1.0)
    array([0.25  , 0.1875])
    """
    return backward("sigmoid_bp", x, grad, cost=TRANSCENDENTAL)


@monotonic_activation(gradient="hardsigmoid_bp")
def hardsigmoid(x: Floats) -> Tensor:
    """A piecewise linear sigmoid.

        y = clip(0.2x + 0.5, 0, 1)

    >>> ops.hardsigmoid([-3.0, 1.0, 3.0])
    array([0. , 0.7, 1. ])
    """
    return elementwise("hardsigmoid", x)


@activation_bp()
def hardsigmoid_bp(x: Floats, grad: Floats) -> Tensor:
    """The gradient of `hardsigmoid`.

        grad_x = grad * 0.2 if -2.5 <= x <= 2.5, else 0

    >>> ops.hardsigmoid_bp([-3.0, 1.0, 2.5], 1.0)
    array([0. , 0.2, 0.2])
    """
    return backward("hardsigmoid_bp", x, grad)


@monotonic_activation(gradient="tanh_bp")
def tanh(x: Floats) -> Tensor:
    """The hyperbolic tangent.

        y = tanh(x)

    >>> ops.tanh([0.0, np.log(2), np.inf])
    array([0. , 0.6, 1. ])
    """
    return elementwise("tanh", x, cost=TRANSCENDENTAL)


@activation_bp(aliases=["TanhGrad"])
def tanh_bp(x: Floats, grad: Floats) -> Tensor:
    """The gradient of `tanh`.

        grad_x = grad * (1 - tanh(x)²)

    >>> ops.tanh_bp([0.0, np.log(2)], 1.0)
    array([1.  , 0.64])
    """
    return backward("tanh_bp", x, grad, cost=TRANSCENDENTAL)


@monotonic_activation(gradient="hardtanh_bp")
def hardtanh(x: Numbers) -> Tensor:
    """A piecewise linear tanh.

        y = clip(x, -1, 1)

    >>> ops.hardtanh([-3.0, 0.5, 3.0])
    array([-1. ,  0.5,  1. ])
    """
    return elementwise("clip", x, -1, 1)


@activation_bp()
def hardtanh_bp(x: Floats, grad: Floats) -> Tensor:
    """The gradient of `hardtanh`.

        grad_x = grad if -1 <= x <= 1, else 0

    >>> ops.hardtanh_bp([-3.0, 0.5, 1.0], 2.0)
    array([0., 2., 2.])
    """
    return backward("hardtanh_bp", x, grad)


@activation(gradient="rectifiedtanh_bp")
def rectifiedtanh(x: Floats) -> Tensor:
    """The positive part of tanh.

        y = max(tanh(x), 0)

    >>> ops.rectifiedtanh([-1.0, np.log(2)])
    array([0. , 0.6])
    """
    return elementwise("rectifiedtanh", x, cost=TRANSCENDENTAL)


@activation_bp()
def rectifiedtanh_bp(x: Floats, grad: Floats) -> Tensor:
    """The gradient of `rectifiedtanh`.

        grad_x = grad * (1 - tanh(x)²) if x > 0, else 0

    >>> ops.rectifiedtanh_bp([-1.0, np.log(2)], 1.0)
    array([0.  , 0.64])
    """
    return backward("rectifiedtanh_bp", x, grad, cost=TRANSCENDENTAL)


@activation(gradient="rationaltanh_bp")
def rationaltanh(x: Floats) -> Tensor:
    """A rational approximation of 1.7159 tanh(2x / 3).

        y = 1.7159 * sign(x) * (1 - 1/d),  d = 1 + u + u² + 1.41645u⁴,  u = 2 abs(x) / 3

    >>> ops.rationaltanh([0.0, np.inf])
    array([0.    , 1.7159])
    """
    return elementwise("rationaltanh", x, cost=TRANSCENDENTAL)


@activation_bp()
def rationaltanh_bp(x: Floats, grad: Floats) -> Tensor:
    """The gradient of `rationaltanh`.

        grad_x = grad * 1.7159 * (2/3) * (1 + 2u + 4 * 1.41645u³) / d²

    `u` and `d` are those of `rationaltanh`.

    In libnd4j, an infinite `x` gives NaN.

    >>> ops.rationaltanh_bp([0.0, np.inf], 3.0)
    array([3.4318, 0.    ])
    """
    return backward("rationaltanh_bp", x, grad, cost=TRANSCENDENTAL)


@activation(gradient="softsign_bp")
def softsign(x: Floats) -> Tensor:
    """A sigmoid curve with slowly falling slopes.

        y = x / (1 + abs(x))

    In libnd4j, an infinite `x` gives NaN.

    >>> ops.softsign([-1.0, 3.0, np.inf])
    array([-0.5 ,  0.75,  1.  ])
    """
    return elementwise("softsign", x)


@activation_bp(aliases=["SoftsignGrad"])
def softsign_bp(x: Floats, grad: Floats) -> Tensor:
    """The gradient of `softsign`.

        grad_x = grad / (1 + abs(x))²

    >>> ops.softsign_bp([-1.0, 3.0], 1.0)
    array([0.25  , 0.0625])
    """
    return backward("softsign_bp", x, grad)
