"""Transposed convolutions, which are the gradient of a convolution's input.

Layouts, arguments, the bias and the gradient ops are as in `conv2d` and `conv2d_bp`.
"""

from __future__ import annotations

from typing import Any

from declops.base.errors import Status, require
from declops.ops.convolutions._layers import Layer, TransposedLayer
from declops.ops.convolutions._windows import Padding2, Padding3, Positive2, Positive3, Window
from declops.ops.convolutions.convolutions import (
    KernelSize2,
    KernelSize3,
    WeightsFormat,
    conv2d,
    conv2d_bp,
    convolution,
    convolution_bp,
)
from declops.planning import Tensor, empty, integers_in
from declops.schema.annotations import Flag, Floats, Raw


@convolution(kind="deconvolution", gradient="deconv2d_bp")
def deconv2d(
    x: Floats,
    weights: Floats,
    bias: Floats | None = None,
    *,
    kernel_size: KernelSize2 = (0, 0),
    strides: Positive2 = (1, 1),
    padding: Padding2 = (0, 0),
    dilations: Positive2 = (1, 1),
    same: Flag = False,
    channels_last: Flag = False,
    weights_format: WeightsFormat = None,
) -> Tensor:
    """The transposed convolution: each pixel of `x` adds a scaled kernel to the result.

        y[n, o, j * stride + t * dilation - pad] += weights[c, o, t] * x[n, c, j]

    The weights are [C, O, kH, kW], or [kH, kW, O, C] with `channels_last`: in any `weights_format`,
    O and C have changed places. An axis of size i grows to `(i - 1) * stride + (kernel - 1) *
    dilation + 1 - 2 * pad`, which must be at least 1, or with "same" to `i * stride`.

    With `same` and a stride above 1, libnd4j's pad is wrong, in the gradient too.

    >>> ops.deconv2d([[[[1.0, 2.0]]]], [[[[1.0, 10.0]]]], strides=2)
    array([[[[ 1., 10.,  2., 20.]]]])
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return TransposedLayer(x, weights, bias, window, channels_last, weights_format).forward()


@convolution_bp(kind="deconvolution", backward_of=deconv2d)
def deconv2d_bp(
    x: Floats,
    weights: Floats,
    bias: Floats | None,
    grad: Floats,
    *,
    channels_last: bool,
    weights_format: str | None,
    **window: Any,
) -> list[Tensor]:
    """The gradients of `deconv2d`.

    >>> tuple(ops.deconv2d_bp([[[[2.0]]]], [[[[3.0, 4.0]]]], [[[[1.0, 10.0]]]]))
    (array([[[[43.]]]]), array([[[[ 2., 20.]]]]))
    """
    layer = TransposedLayer(x, weights, bias, Window(**window), channels_last, weights_format)
    return layer.backward(grad)


@convolution(kind="deconvolution", gradient="deconv3d_bp")
def deconv3d(
    x: Floats,
    weights: Floats,
    bias: Floats | None = None,
    *,
    kernel_size: KernelSize3 = (0, 0, 0),
    strides: Positive3 = (1, 1, 1),
    padding: Padding3 = (0, 0, 0),
    dilations: Positive3 = (1, 1, 1),
    same: Flag = False,
    channels_last: Flag = False,
    weights_format: WeightsFormat = "YXIO",
) -> Tensor:
    """`deconv2d` for volumes. By default the weights are [kD, kH, kW, O, C], whatever the layout.

    >>> ops.deconv3d([[[[[1.0, 2.0]]]]], [[[[[1.0, 10.0]]]]], weights_format="OIYX").ravel()
    array([ 1., 12., 20.])
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return TransposedLayer(x, weights, bias, window, channels_last, weights_format).forward()


@convolution_bp(kind="deconvolution", backward_of=deconv3d, obscure=True)
def deconv3d_bp(
    x: Floats,
    weights: Floats,
    bias: Floats | None,
    grad: Floats,
    *,
    channels_last: bool,
    weights_format: str | None,
    **window: Any,
) -> list[Tensor]:
    """The gradients of `deconv3d`.

    >>> [each.item() for each in ops.deconv3d_bp([[[[[2.0]]]]], [[[[[3.0]]]]], [[[[[10.0]]]]])]
    [30.0, 20.0]
    """
    layer = TransposedLayer(x, weights, bias, Window(**window), channels_last, weights_format)
    return layer.backward(grad)


def _input_gradient(
    input_shape: Tensor,
    weights: Tensor,
    grad: Tensor,
    window: Window,
    channels_last: bool,
    weights_format: str | None,
) -> Tensor:
    message = f"input_shape must have 4 elements, not shape {input_shape.shape}"
    require(input_shape.size == 4, Status.BAD_SHAPE, message)
    unread_x = empty(integers_in(input_shape, "input_shape"), grad.dtype)
    return Layer(unread_x, weights, None, window, channels_last, weights_format).backward(grad)[0]


@convolution(outputs=["grad_x"], split=None, backward_of=conv2d)
def conv2d_input_bp(
    input_shape: Raw,
    weights: Floats,
    grad: Floats,
    *,
    channels_last: bool,
    weights_format: str | None,
    **window: Any,
) -> Tensor:
    """The first result of `conv2d_bp`, for which the shape of `x` is enough.

    >>> ops.conv2d_input_bp([1, 1, 1, 3], [[[[3.0, 4.0]]]], [[[[10.0]]]], strides=2)
    array([[[[30., 40.,  0.]]]])
    """
    return _input_gradient(
        input_shape, weights, grad, Window(**window), channels_last, weights_format
    )


def _gradient_of_deconv2d_tf(
    grad: Any, y: Any, shape: Any, weights: Any, x: Any, **arguments: Any
) -> Any:
    return None, conv2d_bp(grad, weights, x, **arguments)[1], conv2d(grad, weights, **arguments)


@convolution(kind="deconvolution", gradient=_gradient_of_deconv2d_tf, split=None)
def deconv2d_tf(
    input_shape: Raw,
    weights: Floats,
    grad: Floats,
    *,
    kernel_size: KernelSize2 = (0, 0),
    strides: Positive2 = (1, 1),
    padding: Padding2 = (0, 0),
    dilations: Positive2 = (1, 1),
    same: Flag = False,
    channels_last: Flag = False,
    weights_format: WeightsFormat = None,
) -> Tensor:
    """The transposed convolution of `grad`, to a given shape: `conv2d_input_bp` by another name.

    libnd4j refuses sizes that the stride does not divide.

    >>> ops.deconv2d_tf([1, 1, 1, 3], [[[[3.0, 4.0]]]], [[[[10.0]]]], strides=2)
    array([[[[30., 40.,  0.]]]])
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return _input_gradient(input_shape, weights, grad, window, channels_last, weights_format)
