"""Small parts of layers: the concatenated rectifier, and the gradient of adding a bias."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from declops import splitting
from declops.declaration import declare
from declops.layouts import resolve_axis
from declops.ops._checks import check_min_rank
from declops.ops.reductions import sum_to_shape
from declops.planning import Tensor, elementwise, empty
from declops.signature import Floats, Numbers
from declops.splitting import Shapes, Split
from declops.status import Status, require
from declops.validators import on, validate_input_dimensions_match


def _doubled(x: Tensor) -> tuple[int, ...]:
    check_min_rank(x, 1)
    return (*x.shape[:-1], 2 * x.shape[-1])


@declare(gradient="crelu_bp", split=splitting.except_last(1))
def crelu(x: Numbers) -> Tensor:
    """The rectifier of `x` and that of `-x`, joined along the last axis: [..., C] gives [..., 2C].

    >>> ops.crelu([-2, 3])
    array([0, 3, 2, 0])
    """
    y = empty(_doubled(x), x.dtype)
    elementwise("relu", x, 0, out=y[..., : x.shape[-1]])
    elementwise("subtract", 0, elementwise("minimum", x, 0), out=y[..., x.shape[-1] :])
    return y


@declare(outputs=["grad_x"], split=splitting.except_last(1))
def crelu_bp(x: Floats, grad: Floats) -> Tensor:
    """The gradient of `crelu`: the first half of `grad` where `x` is positive, minus the second
    where it is negative, and 0 at 0.

    >>> ops.crelu_bp([-2.0, 3.0], [1.0, 2.0, 30.0, 40.0])
    array([-30.,   2.])
    """
    message = f"grad has shape {grad.shape}, but must have {_doubled(x)}"
    require(grad.shape == _doubled(x), Status.BAD_SHAPE, message)
    return elementwise("crelu_bp", x, grad[..., : x.shape[-1]], grad[..., x.shape[-1] :])


def _around_bias(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    (x, bias), _, _ = splitting.of_first(1, splitting.except_axis)(inputs[:2], (), arguments)
    return Split([x, bias, x], [x, bias], "add")


@declare(
    aliases=["BiasAddGrad"],
    split=_around_bias,
    outputs=["grad_x", "grad_bias"],
    validators=[on(validate_input_dimensions_match, "x", "grad")],
)
def biasadd_bp(x: Floats, bias: Floats, grad: Floats, *, axis: int = -1) -> tuple[Tensor, Tensor]:
    """The gradients of `biasadd`: a copy of `grad`, and its sum over all axes but `axis`.

    `bias` is a vector, a row or a column with the length of that axis. Only its shape and that of
    `x` matter.

    Differs from libnd4j: it takes axis 1 at rank 4, and has no `grad_bias` at ranks but 2 and 4.

    >>> ops.biasadd_bp(np.zeros((2, 2)), np.zeros(2), [[1.0, 2.0], [30.0, 40.0]])[1]
    array([31., 42.])
    """
    axis = resolve_axis(axis, x.ndim)
    length = x.shape[axis]
    is_vector = bias.shape in ((length,), (1, length), (length, 1)) or (bias.ndim, length) == (0, 1)
    message = f"bias has shape {bias.shape}, but must be a vector of length {length}"
    require(is_vector, Status.BAD_SHAPE, message)
    return grad, sum_to_shape(grad, (length,) + (1,) * (x.ndim - 1 - axis)).reshape(bias.shape)
