"""The older 3-D convolutions, which `conv3dnew` and `convolution_backward_data` supersede.

Volumes are [N, C, D, H, W], and named arguments are in that order too, but **each triple of i_args
is in the order D, W, H**. Pads are not negative. A bias counts only if it is passed and `use_bias`
is on. The inputs `columns` and `ones` were once scratch space, and are neither read nor written.
"""

from __future__ import annotations

from typing import Any

from declops.base.errors import Status, require
from declops.base.layouts import Shape
from declops.declaration import declare
from declops.ops.common.checks import check_rank
from declops.ops.convolutions._layers import Layer, TransposedLayer
from declops.ops.convolutions._windows import Natural3, Positive3, Window, in_order_dwh
from declops.ops.convolutions.convolutions import conv3dnew_bp, convolution
from declops.planning import Tensor, empty
from declops.schema import splitting
from declops.schema.annotations import Flag, Floats, Raw, TArg

_ANY_KERNEL = (0, 0, 0)


def _older(name: str, **traits: Any) -> declare:
    return convolution(name, obscure=True, unpack=in_order_dwh(name), **traits)


def _gradient_of_conv3d(
    grad: Any, y: Any, x: Any, weights: Any, bias: Any, *, use_bias: bool, **window: Any
) -> Any:
    return tuple(conv3dnew_bp(x, weights, bias if use_bias else None, grad, **window))


@_older("conv3d", gradient=_gradient_of_conv3d)
def conv3d(
    x: Floats,
    weights: Floats,
    bias: Floats | None = None,
    *,
    use_bias: Flag = True,
    strides: Positive3 = (1, 1, 1),
    padding: Natural3 = (0, 0, 0),
) -> Tensor:
    """`conv3dnew` without dilation, for weights of [O, C, kD, kH, kW].

    libnd4j refuses padding, and without a bias computes only the last example.

    >>> ops.conv3d(np.ones((1, 1, 2, 2, 3)), np.ones((1, 1, 2, 2, 2)), [0.5]).ravel()
    array([8.5, 8.5])
    """
    window = Window(_ANY_KERNEL, strides, padding, (1, 1, 1))
    return Layer(x, weights, bias if use_bias else None, window).forward()


@_older(
    "conv3d_bp",
    family="configurable",
    outputs=["grad_x"],
    split=splitting.by_batch({0: 0, 2: 0}, {0: 0}),
    backward_of=conv3d,
)
def conv3d_bp(x: Floats, weights: Floats, grad: Floats, *, use_bias: bool, **window: Any) -> Tensor:
    """The gradient of the input of `conv3d`. `conv3dnew_bp` gives those of the weights and bias.

    libnd4j declares this op but computes nothing.

    >>> ops.conv3d_bp(np.zeros((1, 1, 1, 1, 2)), [[[[[3.0, 4.0]]]]], [[[[[10.0]]]]])
    array([[[[[30., 40.]]]]])
    """
    layer = Layer(x, weights, None, Window(_ANY_KERNEL, **window, dilations=(1, 1, 1)))
    return layer.backward(grad)[0]


def _transposed(
    x: Tensor, weights: Tensor, bias: Tensor | None, window: Window, output_padding: Shape
) -> Layer:
    limits = tuple(map(max, window.strides, window.dilations))
    message = (
        f"output_padding is {output_padding}, but must be below the strides or dilations, {limits}"
    )
    require(all(map(int.__lt__, output_padding, limits)), Status.BAD_PARAMS, message)
    return TransposedLayer(x, weights, bias, window, output_padding=output_padding)


def _gradient_of_fullconv3d(
    grad: Any, y: Any, x: Any, weights: Any, bias: Any, *_: Any, **arguments: Any
) -> Any:
    grad_weights, grad_bias = fullconv3d_grad(x, grad, **arguments)
    has_bias = bias is not None and arguments["use_bias"]
    grad_x = fullconv3d_bp(x, grad, weights, **arguments)
    return grad_x, grad_weights, grad_bias.reshape(bias.shape) if has_bias else None


@_older("fullconv3d", kind="deconvolution", gradient=_gradient_of_fullconv3d)
def fullconv3d(
    x: Floats,
    weights: Floats,
    bias: Floats | None = None,
    columns: Raw | None = None,
    ones: Raw | None = None,
    *,
    strides: Positive3 = (1, 1, 1),
    padding: Natural3 = (0, 0, 0),
    dilations: Positive3 = (1, 1, 1),
    output_padding: Natural3 = (0, 0, 0),
    use_bias: Flag = True,
) -> Tensor:
    """The transposed convolution of volumes, as `deconv2d`, with weights of [C, O, kD, kH, kW].

    `output_padding` lengthens each axis of the result at its far end. It must be below the larger
    of the stride and the dilation.

    In libnd4j, neither this op nor its gradients work.

    >>> ops.fullconv3d([[[[[1.0, 2.0]]]]], [[[[[1.0, 10.0]]]]], strides=2).ravel()
    array([ 1., 10.,  2., 20.])
    """
    window = Window(_ANY_KERNEL, strides, padding, dilations)
    return _transposed(x, weights, bias if use_bias else None, window, output_padding).forward()


@_older(
    "fullconv3d_bp",
    kind="deconvolution",
    outputs=["grad_x"],
    split=splitting.by_batch({0: 0, 1: 0}, {0: 0}),
    backward_of=fullconv3d,
)
def fullconv3d_bp(
    x: Floats,
    grad: Floats,
    weights: Floats,
    columns: Raw | None = None,
    ones: Raw | None = None,
    *,
    output_padding: Shape,
    use_bias: bool,
    **window: Any,
) -> Tensor:
    """The gradient of the input of `fullconv3d`.

    >>> ops.fullconv3d_bp([[[[[2.0]]]]], [[[[[1.0, 10.0]]]]], [[[[[3.0, 4.0]]]]]).item()
    43.0
    """
    layer = _transposed(x, weights, None, Window(_ANY_KERNEL, **window), output_padding)
    return layer.backward(grad)[0]


@_older(
    "fullconv3d_grad",
    kind="deconvolution",
    outputs=["grad_weights", "grad_bias"],
    split=splitting.by_batch({0: 0, 1: 0}, {}, combine="add"),
)
def fullconv3d_grad(
    x: Floats,
    grad: Floats,
    columns: Raw | None = None,
    ones: Raw | None = None,
    *,
    scale: TArg = 1.0,
    strides: Positive3 = (1, 1, 1),
    padding: Natural3 = (0, 0, 0),
    dilations: Positive3 = (1, 1, 1),
    output_padding: Natural3 = (0, 0, 0),
    use_bias: Flag = True,
) -> list[Tensor]:
    """The gradients of the weights and the bias of `fullconv3d`, times `scale`.

    The kernel size is the one that takes the sizes of `x` to those of `grad`, and the call is
    refused if there is none.

    libnd4j means to add to the outputs that it is given; here they are replaced.

    >>> tuple(ops.fullconv3d_grad([[[[[2.0]]]]], [[[[[1.0, 10.0]]]]]))
    (array([[[[[ 2., 20.]]]]]), array([11.]))
    """
    check_rank(x, 5)
    check_rank(grad, 5, "grad")
    window = Window((1, 1, 1), strides, padding, dilations)
    kernel_size = []
    for axis, extra in zip(window.axes(grad.shape[2:], x.shape[2:]), output_padding, strict=True):
        gaps, rest = divmod(axis.length + 2 * axis.before - extra - axis.reach, axis.dilation)
        message = f"no kernel size takes x, of shape {x.shape}, to grad, of shape {grad.shape}"
        require(gaps >= 0 and not rest, Status.BAD_SHAPE, message)
        kernel_size.append(gaps + 1)
    unread_weights = empty([x.shape[1], grad.shape[1], *kernel_size], x.dtype)
    unread_bias = empty([grad.shape[1]], x.dtype)
    window = window._replace(kernel_size=_ANY_KERNEL)
    layer = _transposed(x, unread_weights, unread_bias, window, output_padding)
    _, *gradients = layer.backward(grad)
    return [each if scale == 1 else each * float(scale) for each in gradients]
