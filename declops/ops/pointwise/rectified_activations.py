"""Activations that pass positive values and suppress negative ones.

A gradient op `f_bp` takes the input of `f`, never its output, and then `grad`, which has the shape
of `x` or is 0-d. NaN gives NaN, and at an infinity a function and its slope take their limits.
"""

from __future__ import annotations

import math
from typing import Annotated, Any

from declops.declaration import declare
from declops.ops.common.checks import check_min_rank, check_shape
from declops.ops.common.elementwise import (
    TRANSCENDENTAL,
    activation,
    activation_bp,
    backward,
    bounds_for,
    monotonic_activation,
)
from declops.ops.common.gradient_rules import masked
from declops.planning import Tensor, elementwise, empty
from declops.schema import splitting
from declops.schema.annotations import (
    FINITE,
    Floats,
    Numbers,
    Range,
    Setting,
    SettingUnlessZero,
)


def _relu_gradient(grad: Any, y: Any, x: Any, *, min_value: float) -> Any:
    # Reading y lets x be fused away. Any floor but 0 may have been rounded up in y.
    return relu_bp(x if min_value else y, grad, min_value=min_value)


@monotonic_activation(gradient=_relu_gradient)
def relu(x: Numbers, *, min_value: SettingUnlessZero = 0.0) -> Tensor:
    """The rectifier.

        y = max(x, min_value)

    `min_value` is a floor, not a threshold: smaller values become `min_value`, not 0.

    libnd4j demands the t_arg.

    >>> ops.relu([-1, 0, 2])
    array([0, 0, 2])
    """
    if isinstance(min_value, float) and min_value == 0 and math.copysign(1, min_value) > 0:
        return elementwise("rectify", x)
    return elementwise("maximum", x, bounds_for(x, min_value)[0])


@activation_bp(aliases=["ReluGrad"])
def relu_bp(x: Floats, grad: Floats, *, min_value: SettingUnlessZero = 0.0) -> Tensor:
    """The gradient of `relu`.

        grad_x = grad if x > min_value, else 0

    libnd4j ignores `min_value`, and turns NaN into a number.

    >>> ops.relu_bp([-1.0, 0.0, 2.0], 5.0)
    array([0., 0., 5.])
    """
    return backward("relu_bp", x, grad, min_value)


@monotonic_activation(gradient="relu6_bp")
def relu6(x: Numbers, *, min_value: SettingUnlessZero = 0.0) -> Tensor:
    """The rectifier, capped at 6.

        y = min(max(x, min_value), 6)

    libnd4j demands the t_arg, and turns NaN into a number.

    >>> ops.relu6([-1, 2, 9])
    array([0, 2, 6])
    """
    return elementwise("clip", x, *bounds_for(x, min_value, 6))


@activation_bp()
def relu6_bp(x: Floats, grad: Floats, *, min_value: SettingUnlessZero = 0.0) -> Tensor:
    """The gradient of `relu6`.

        grad_x = grad if min_value < x < 6, else 0

    libnd4j ignores `min_value`, and turns NaN into a number.

    >>> ops.relu6_bp([-1.0, 2.0, 9.0], 5.0)
    array([0., 5., 0.])
    """
    return backward("relu6_bp", x, grad, min_value)


@activation(gradient="lrelu_bp")
def lrelu(x: Floats, *, alpha: Setting = 0.01) -> Tensor:
    """The leaky rectifier.

        y = alpha * x if x < 0, else x

    libnd4j demands the t_arg.

    >>> ops.lrelu([-10.0, 5.0], alpha=0.1)
    array([-1.,  5.])
    """
    return elementwise("lrelu", x, alpha)


@activation_bp()
def lrelu_bp(x: Floats, grad: Floats, *, alpha: Setting = 0.01) -> Tensor:
    """The gradient of `lrelu`.

        grad_x = grad * alpha if x < 0, else grad

    libnd4j ignores `alpha` and gives 0 for negative `x`.

    >>> ops.lrelu_bp([-10.0, 5.0], 1.0, alpha=0.1)
    array([0.1, 1. ])
    """
    return backward("lrelu_bp", x, grad, alpha)


@activation(gradient="thresholdedrelu_bp")
def thresholdedrelu(x: Floats, *, theta: Setting = 1.0) -> Tensor:
    """Zero up to a threshold, and the identity above it.

        y = x if x > theta, else 0

    libnd4j turns NaN into 0.

    >>> ops.thresholdedrelu([0.5, 1.0, 1.5])
    array([0. , 0. , 1.5])
    """
    return elementwise("thresholdedrelu", x, theta)


@activation_bp()
def thresholdedrelu_bp(x: Floats, grad: Floats, *, theta: Setting = 1.0) -> Tensor:
    """The gradient of `thresholdedrelu`.

        grad_x = grad if x > theta, else 0

    >>> ops.thresholdedrelu_bp([0.5, 1.0, 1.5], 2.0)
    array([0., 0., 2.])
    """
    return backward("relu_bp", x, grad, theta)


@monotonic_activation(gradient="elu_bp")
def elu(x: Floats, *, alpha: Annotated[Setting, Range(0, FINITE.maximum)] = 1.0) -> Tensor:
    """The exponential linear unit.

        y = x if x >= 0, else alpha * (exp(x) - 1)

    >>> ops.elu([np.log(0.25), 2.0])
    array([-0.75,  2.  ])
    """
    return elementwise("elu", x, alpha, cost=TRANSCENDENTAL)


@activation_bp(backward_of=elu)
def elu_bp(x: Floats, grad: Floats, *, alpha: Setting) -> Tensor:
    """The gradient of `elu`.

        grad_x = grad if x >= 0, else grad * alpha * exp(x)

    >>> ops.elu_bp([np.log(0.25), 2.0], 1.0)
    array([0.25, 1.  ])
    """
    return backward("elu_bp", x, grad, alpha, cost=TRANSCENDENTAL)


@monotonic_activation(gradient="selu_bp")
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


@monotonic_activation(gradient="softplus_bp")
def softplus(x: Floats) -> Tensor:
    """A smooth rectifier.

        y = log(1 + exp(x))

    In libnd4j, a large `x` gives infinity.

    >>> ops.softplus([-np.inf, 800.0])
    array([  0., 800.])
    """
    return elementwise("softplus", x, cost=TRANSCENDENTAL)


@activation_bp(aliases=["SoftplusGrad"])
def softplus_bp(x: Floats, grad: Floats) -> Tensor:
    """The gradient of `softplus`.

        grad_x = grad * sigmoid(x)

    In libnd4j, a large `x` gives NaN.

    >>> ops.softplus_bp([0.0, 800.0], 1.0)
    array([0.5, 1. ])
    """
    return backward("softplus_bp", x, grad, cost=TRANSCENDENTAL)


def _doubled(x: Tensor) -> tuple[int, ...]:
    check_min_rank(x, 1)
    return (*x.shape[:-1], 2 * x.shape[-1])


def _crelu_gradient(grad: Any, y: Any, x: Any) -> Any:
    positive, negative = grad[..., : x.shape[-1]], grad[..., x.shape[-1] :]
    return masked(crelu_bp(x, grad), abs(positive) + abs(negative))


@declare(gradient=_crelu_gradient, split=splitting.except_last(1))
def crelu(x: Numbers) -> Tensor:
    """The rectifier of `x` and that of `-x`, joined along the last axis: [..., C] gives [..., 2C].

    >>> ops.crelu([-2, 3])
    array([0, 3, 2, 0])
    """
    y = empty(_doubled(x), x.dtype)
    elementwise("rectify", x, out=y[..., : x.shape[-1]])
    elementwise("subtract", 0, elementwise("minimum", x, 0), out=y[..., x.shape[-1] :])
    return y


@declare(outputs=["grad_x"], split=splitting.except_last(1))
def crelu_bp(x: Floats, grad: Floats) -> Tensor:
    """The gradient of `crelu`: the first half of `grad` where `x` is positive, minus the second
    where it is negative, and 0 at 0. Here `grad` has the shape of the result.

    >>> ops.crelu_bp([-2.0, 3.0], [1.0, 2.0, 30.0, 40.0])
    array([-30.,   2.])
    """
    check_shape(grad, _doubled(x), "grad")
    return elementwise("crelu_bp", x, grad[..., : x.shape[-1]], grad[..., x.shape[-1] :])
