"""Activations and their gradients.

A gradient op `f_bp` takes the input of `f`, never its output, and then `grad`, which has the shape
of `x` or is 0-d. NaN gives NaN, and at an infinity a function and its slope take their limits.
"""

from __future__ import annotations

from functools import partial

from declops import splitting
from declops.declaration import declare
from declops.ops._checks import check_gradient_shape
from declops.planning import Tensor, elementwise
from declops.signature import Floats, Numbers, TArg

activation = partial(declare, family="configurable", inplace=True, split=splitting.elementwise)
activation_bp = partial(activation, outputs=["grad_x"])

# The time of a formula with an exponential in it, as a multiple of an addition's.
TRANSCENDENTAL = 4


def backward(formula: str, x: Tensor, grad: Tensor, *arguments: float, cost: int = 1) -> Tensor:
    check_gradient_shape(x, grad)
    return elementwise(formula, x, grad, *arguments, cost=cost)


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


@activation(gradient="relu_bp")
def relu(x: Numbers, *, min_value: TArg = 0.0) -> Tensor:
    """The rectifier.

        y = max(x, min_value)

    `min_value` is a floor, not a threshold: smaller values become `min_value`, not 0.

    Differs from libnd4j: it demands the t_arg.

    >>> ops.relu([-1, 0, 2])
    array([0, 0, 2])
    """
    return elementwise("relu", x, min_value)


@activation_bp(aliases=["ReluGrad"])
def relu_bp(x: Floats, grad: Floats, *, min_value: TArg = 0.0) -> Tensor:
    """The gradient of `relu`.

        grad_x = grad if x > min_value, else 0

    Differs from libnd4j: it ignores `min_value`, and turns NaN into a number.

    >>> ops.relu_bp([-1.0, 0.0, 2.0], 5.0)
    array([0., 0., 5.])
    """
    return backward("relu_bp", x, grad, min_value)


@activation(gradient="relu6_bp")
def relu6(x: Numbers, *, min_value: TArg = 0.0) -> Tensor:
    """The rectifier, capped at 6.

        y = min(max(x, min_value), 6)

    Differs from libnd4j: it demands the t_arg, and turns NaN into a number.

    >>> ops.relu6([-1, 2, 9])
    array([0, 2, 6])
    """
    return elementwise("clip", x, min_value, 6)


@activation_bp()
def relu6_bp(x: Floats, grad: Floats, *, min_value: TArg = 0.0) -> Tensor:
    """The gradient of `relu6`.

        grad_x = grad if min_value < x < 6, else 0

    Differs from libnd4j: it ignores `min_value`, and turns NaN into a number.

    >>> ops.relu6_bp([-1.0, 2.0, 9.0], 5.0)
    array([0., 5., 0.])
    """
    return backward("relu6_bp", x, grad, min_value)


@activation(gradient="lrelu_bp")
def lrelu(x: Floats, *, alpha: TArg = 0.01) -> Tensor:
    """The leaky rectifier.

        y = alpha * x if x < 0, else x

    Differs from libnd4j: it demands the t_arg.

    >>> ops.lrelu([-10.0, 5.0], alpha=0.1)
    array([-1.,  5.])
    """
    return elementwise("lrelu", x, alpha)


@activation_bp()
def lrelu_bp(x: Floats, grad: Floats, *, alpha: TArg = 0.01) -> Tensor:
    """The gradient of `lrelu`.

        grad_x = grad * alpha if x < 0, else grad

    Differs from libnd4j: it ignores `alpha` and gives 0 for negative `x`.

    >>> ops.lrelu_bp([-10.0, 5.0], 1.0, alpha=0.1)
    array([0.1, 1. ])
    """
    return backward("lrelu_bp", x, grad, alpha)


@activation(gradient="thresholdedrelu_bp")
def thresholdedrelu(x: Floats, *, theta: TArg = 1.0) -> Tensor:
    """Zero up to a threshold, and the identity above it.

        y = x if x > theta, else 0

    Differs from libnd4j: it turns NaN into 0.

    >>> ops.thresholdedrelu([0.5, 1.0, 1.5])
    array([0. , 0. , 1.5])
    """
    return elementwise("thresholdedrelu", x, theta)


@activation_bp()
def thresholdedrelu_bp(x: Floats, grad: Floats, *, theta: TArg = 1.0) -> Tensor:
    """The gradient of `thresholdedrelu`.

        grad_x = grad if x > theta, else 0

    >>> ops.thresholdedrelu_bp([0.5, 1.0, 1.5], 2.0)
    array([0., 0., 2.])
    """
    return backward("relu_bp", x, grad, theta)


@activation(gradient="elu_bp")
def elu(x: Floats) -> Tensor:
    """The exponential linear unit.

        y = x if x >= 0, else exp(x) - 1

    >>> ops.elu([np.log(0.25), 2.0])
    array([-0.75,  2.  ])
    """
    return elementwise("elu", x, cost=TRANSCENDENTAL)


@activation_bp()
def elu_bp(x: Floats, grad: Floats) -> Tensor:
    """The gradient of `elu`.

        grad_x = grad if x >= 0, else grad * exp(x)

    >>> ops.elu_bp([np.log(0.25), 2.0], 1.0)
    array([0.25, 1.  ])
    """
    return backward("elu_bp", x, grad, cost=TRANSCENDENTAL)


@activation(gradient="selu_bp")
def selu(x: Floats) -> Tensor:
    """The scaled exponential linear unit.

        y = L * x if x > 0, else L * A * (exp(x) - 1)

    `A` is 1.6732632423543772 and `L` is 1.0507009873554805.

    >>> ops.selu([-np.inf, 0.0, 1.0])
    array([-1.75809934,  0.        ,  1.05070099])
    """
    return elementwise("selu", x, cost=TRANSCENDENTAL)


@activation_bp()
def selu_bp(x: Floats, grad: Floats) -> Tensor:
    """The gradient of `selu`.

        grad_x = grad * L if x > 0, else grad * L * A * exp(x)

    >>> ops.selu_bp([0.0, 1.0], 1.0)
    array([1.75809934, 1.05070099])
    """
    return backward("selu_bp", x, grad, cost=TRANSCENDENTAL)


@activation(gradient="sigmoid_bp")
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


@activation(gradient="hardsigmoid_bp")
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


@activation(gradient="tanh_bp")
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


@activation(gradient="hardtanh_bp")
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

    Differs from libnd4j: there an infinite `x` gives NaN.

    >>> ops.rationaltanh_bp([0.0, np.inf], 3.0)
    array([3.4318, 0.    ])
    """
    return backward("rationaltanh_bp", x, grad, cost=TRANSCENDENTAL)


@activation(gradient="softplus_bp")
def softplus(x: Floats) -> Tensor:
    """A smooth rectifier.

        y = log(1 + exp(x))

    Differs from libnd4j: there a large `x` gives infinity.

    >>> ops.softplus([-np.inf, 800.0])
    array([  0., 800.])
    """
    return elementwise("softplus", x, cost=TRANSCENDENTAL)


@activation_bp(aliases=["SoftplusGrad"])
def softplus_bp(x: Floats, grad: Floats) -> Tensor:
    """The gradient of `softplus`.

        grad_x = grad * sigmoid(x)

    Differs from libnd4j: there a large `x` gives NaN.

    >>> ops.softplus_bp([0.0, 800.0], 1.0)
    array([0.5, 1. ])
    """
    return backward("softplus_bp", x, grad, cost=TRANSCENDENTAL)


@activation(gradient="softsign_bp")
def softsign(x: Floats) -> Tensor:
    """A sigmoid curve with slowly falling slopes.

        y = x / (1 + abs(x))

    Differs from libnd4j: there an infinite `x` gives NaN.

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
