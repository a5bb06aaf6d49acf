"""Applying and updating parameters: a bias, learnt slopes, a step of gradient descent.

A scalar input stands in for the argument of the same meaning. It is read at every call, so it may
change without a new plan being made, and its type never widens the result.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

from declops import ops
from declops.base.errors import OpError, Status, require
from declops.base.layouts import Shape, resolve_axes, resolve_axis
from declops.calls.call import on_flag
from declops.declaration import declare
from declops.ops.common.checks import check_grad
from declops.ops.common.gradient_rules import first_element_gradient, masked
from declops.ops.common.reducing import kept_shape, sum_to_shape
from declops.planning import Tensor, as_scalar, elementwise
from declops.schema import splitting
from declops.schema.annotations import Floats, IArgs, Numbers, Raw, Setting
from declops.schema.descriptor import Trait
from declops.schema.splitting import Shapes, Split
from declops.validators import on, validate_input_dimensions_match

parametric = partial(declare, family="configurable", inplace=True)


def first_element(x: Tensor, name: str) -> Tensor:
    require(x.size > 0, Status.BAD_SHAPE, f"{name} has shape {x.shape}; it must hold a value")
    return x[(0,) * x.ndim]


def _slopes(x: Tensor, alpha: Tensor, shared_axes: tuple[int, ...]) -> Tensor:
    """`alpha` in the shape that broadcasts against `x`."""
    shared = {0, *resolve_axes(shared_axes, x.ndim, repeats=True)}
    shape = kept_shape(x.shape, shared)
    message = f"alpha has shape {alpha.shape}, but must have as many elements as {shape[1:]}"
    require(alpha.size == math.prod(shape), Status.BAD_SHAPE, message)
    return alpha.reshape(shape)


def _prelu_gradient(grad: Any, y: Any, x: Any, alpha: Any, **arguments: Any) -> Any:
    return prelu_bp(masked(x, grad), alpha, grad, **arguments)


@parametric(gradient=_prelu_gradient, split=splitting.by_batch({0: 0}, {0: 0}))
def prelu(x: Floats, alpha: Floats, *, shared_axes: IArgs = ()) -> Tensor:
    """The leaky rectifier with learnt slopes.

        y = alpha * x if x < 0, else x

    There is a slope for each element of one example, `x[0]`, except that one slope serves the whole
    length of each of `shared_axes`. `alpha` holds them in C order, in any shape.

    libnd4j refuses ranks below 2, and its axis 0 is the last and -1 the one before it.

    >>> ops.prelu([[-10.0, -10.0], [3.0, -20.0]], [0.1, 0.5])
    array([[ -1.,  -5.],
           [  3., -10.]])
    """
    return elementwise("lrelu", x, _slopes(x, alpha, shared_axes))


@parametric(outputs=["grad_x", "grad_alpha"], split=splitting.by_batch({0: 0, 2: 0}, {0: 0}, "add"))
def prelu_bp(
    x: Floats, alpha: Floats, grad: Floats, *, shared_axes: IArgs = ()
) -> tuple[Tensor, Tensor]:
    """The gradients of `prelu`. `grad` has the shape of `x` or is 0-d.

        grad_x = grad * alpha if x < 0, else grad
        grad_alpha = sum(grad * x), over the negative x that each slope serves

    >>> list(ops.prelu_bp([-2.0, -3.0, 4.0], [0.5], 1.0))
    [array([0.5, 0.5, 1. ]), array([-5.])]
    """
    check_grad(grad, x)
    slopes = _slopes(x, alpha, shared_axes)
    grad_slopes = sum_to_shape(elementwise("lrelu_alpha_bp", x, grad), slopes.shape)
    return elementwise("lrelu_bp", x, grad, slopes), grad_slopes.reshape(alpha.shape)


def _bias_shape(x: Tensor, bias: Tensor, axis: int) -> Shape:
    """The shape in which `bias` broadcasts against `x`."""
    axis = resolve_axis(axis, x.ndim)
    length = x.shape[axis]
    fits = (bias.shape or (1,)) in [(length,), (1, length), (length, 1)]
    message = (
        f"bias has shape {bias.shape}, but must be a vector of {length}, like axis {axis} of x"
    )
    require(fits, Status.BAD_SHAPE, message)
    return (length,) + (1,) * (x.ndim - 1 - axis)


def _biasadd_gradient(grad: Any, y: Any, x: Any, bias: Any, *, axis: int) -> tuple[Any, Any]:
    others = tuple(each for each in range(x.ndim) if each != axis % x.ndim)
    return grad, ops.reduce_sum(grad, axis=others).reshape(bias.shape)


_CHANNELS_FIRST: dict[str, Any] = {
    "idle_b_args": ["channels_first"],
    "adapt": on_flag("channels_first", lambda raw: raw._replace(named={"axis": 1, **raw.named})),
}


@parametric(
    **_CHANNELS_FIRST,
    aliases=["bias_add"],
    family="plain",
    gradient=_biasadd_gradient,
    traits=Trait.ADDITION,
    split=splitting.of_first(1, splitting.except_axis),
)
def biasadd(x: Numbers, bias: Numbers, *, axis: int = -1) -> Tensor:
    """`x` plus a bias for each position along one axis.

    `bias` has the shape `[C]`, `[1, C]` or `[C, 1]`, where `C` is the length of that axis. The axis
    is never guessed: images in NCHW order need `axis=1`, for which `channels_first` stands.

    If the last axis does not fit, libnd4j cycles the bias over the flattened `x`.

    >>> ops.biasadd([[0, 1], [2, 3]], [10, 20], axis=0)
    array([[10, 11],
           [22, 23]])
    """
    return elementwise("add", x, bias.reshape(_bias_shape(x, bias, axis)))


def _around_bias(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    (x, bias), _, _ = splitting.of_first(1, splitting.except_axis)(inputs[:2], (), arguments)
    return Split([x, bias, x], [x, bias], "add")


@declare(
    **_CHANNELS_FIRST,
    aliases=["BiasAddGrad"],
    split=_around_bias,
    outputs=["grad_x", "grad_bias"],
    validators=[on(validate_input_dimensions_match, "x", "grad")],
)
def biasadd_bp(x: Floats, bias: Floats, grad: Floats, *, axis: int = -1) -> tuple[Tensor, Tensor]:
    """The gradients of `biasadd`: a copy of `grad`, and its sum over all axes but `axis`.

    `bias` is a vector, a row or a column with the length of that axis. Only its shape and that of
    `x` matter.

    libnd4j takes axis 1 at rank 4, and has no `grad_bias` at ranks but 2 and 4.

    >>> ops.biasadd_bp(np.zeros((2, 2)), np.zeros(2), [[1.0, 2.0], [30.0, 40.0]])[1]
    array([31., 42.])
    """
    return grad, sum_to_shape(grad, _bias_shape(x, bias, axis)).reshape(bias.shape)


def _axpy_gradient(grad: Any, z: Any, x: Any, y: Any, alpha_input: Any, *, alpha: float) -> Any:
    scaled = axpy(grad, ops.zeros_as(grad), alpha_input, alpha=alpha)
    return scaled, grad, first_element_gradient(alpha_input, masked(grad * x, grad))


@parametric(
    outputs=["z"],
    inplace=False,
    validators=[on(validate_input_dimensions_match, "x", "y")],
    gradient=_axpy_gradient,
    split=splitting.of_first(2),
)
def axpy(x: Floats, y: Floats, alpha_input: Raw | None = None, *, alpha: Setting = 1.0) -> Tensor:
    """A multiple of `x` plus `y`, which has the same shape.

        z = alpha * x + y

    `alpha_input`, an array of one element, overrides `alpha`.

    Given the third input, libnd4j uses 1 in place of its value.

    >>> ops.axpy([1.0, 2.0], [0.5, 0.5], alpha=10)
    array([10.5, 20.5])
    """
    if alpha_input is not None:
        return elementwise("axpy", x, y, as_scalar(alpha_input, "alpha_input").astype(x.dtype))
    return elementwise("axpy", x, y, alpha)


def _sgd_gradient(outer: Any, y: Any, parameters: Any, grad: Any, rate: Any, **named: Any) -> Any:
    scaled = apply_sgd(ops.zeros_as(outer), outer, rate, **named)
    return outer, scaled, first_element_gradient(rate, masked(-outer * grad, outer))


@parametric(
    aliases=["ApplyGradientDescent"],
    outputs=["updated"],
    validators=[on(validate_input_dimensions_match, "parameters", "grad")],
    gradient=_sgd_gradient,
    split=splitting.of_first(2),
)
def apply_sgd(
    parameters: Floats,
    grad: Floats,
    learning_rate_input: Raw | None = None,
    *,
    learning_rate: Setting | None = None,
) -> Tensor:
    """One step of gradient descent. `inplace=True` takes it in the parameters' own array.

        updated = parameters - learning_rate * grad

    The two arrays have one shape. The first element of `learning_rate_input` overrides
    `learning_rate`, and one of the two must be given.

    >>> ops.apply_sgd([1.0, 2.0], [10.0, -10.0], learning_rate=0.05)
    array([0.5, 2.5])
    """
    if learning_rate_input is not None:
        rate = first_element(learning_rate_input, "learning_rate_input").astype(parameters.dtype)
        return elementwise("axpy", grad, parameters, -rate)
    if learning_rate is None:
        raise OpError(Status.BAD_PARAMS, "learning_rate is needed, as an argument or a third input")
    return elementwise("axpy", grad, parameters, -learning_rate)
