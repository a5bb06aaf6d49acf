"""Convolutions of each channel by itself, alone or followed by a pointwise one.

Layouts, arguments, the bias and the gradient ops are as in `conv2d` and `conv2d_bp`.
"""

from __future__ import annotations

from typing import Any

from declops.ops.convolutions._layers import DepthwiseLayer, Layer
from declops.ops.convolutions._windows import Padding2, Positive2, Window
from declops.ops.convolutions.convolutions import (
    POINT,
    KernelSize2,
    WeightsFormat,
    convolution,
    convolution_bp,
)
from declops.planning import Tensor
from declops.planning.epilogue import NO_EPILOGUE, Epilogue
from declops.schema import splitting
from declops.schema.annotations import Flag, Floats
from declops.schema.descriptor import Trait


@convolution(gradient="depthwise_conv2d_bp", traits=Trait.TAKES_EPILOGUE | Trait.SCALES_WEIGHTS)
def depthwise_conv2d(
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
    epilogue: Epilogue = NO_EPILOGUE,
) -> Tensor:
    """The convolution of each channel with M filters of its own.

    The weights are [M, C, kH, kW], or [kH, kW, C, M] with `channels_last`. Filter m of channel c
    gives the output channel `c * M + m`.

    >>> ops.depthwise_conv2d([[[[1.0, 10.0]]]], [[[[1, 2], [3, 4]]]], channels_last=True)
    array([[[[ 1.,  2., 30., 40.]]]])
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return DepthwiseLayer(x, weights, bias, window, channels_last, weights_format).forward(epilogue)


@convolution_bp(backward_of=depthwise_conv2d)
def depthwise_conv2d_bp(
    x: Floats,
    weights: Floats,
    bias: Floats | None,
    grad: Floats,
    *,
    channels_last: bool,
    weights_format: str | None,
    **window: Any,
) -> list[Tensor]:
    """The gradients of `depthwise_conv2d`.

    >>> tuple(ops.depthwise_conv2d_bp([[[[1.0, 2.0]]]], [[[[3.0, 4.0]]]], [[[[10.0]]]]))
    (array([[[[30., 40.]]]]), array([[[[10., 20.]]]]))
    """
    layer = DepthwiseLayer(x, weights, bias, Window(**window), channels_last, weights_format)
    return layer.backward(grad)


def _separable(
    x: Tensor,
    depth_weights: Tensor,
    point_weights: Tensor | None,
    bias: Tensor | None,
    window: Window,
    channels_last: bool,
    weights_format: str | None,
) -> list[Layer]:
    if point_weights is not None and bias is None and point_weights.ndim != 4:
        point_weights, bias = None, point_weights
    if point_weights is None:
        return [DepthwiseLayer(x, depth_weights, bias, window, channels_last, weights_format)]
    first = DepthwiseLayer(x, depth_weights, None, window, channels_last, weights_format)
    second = Layer(first.forward(), point_weights, bias, POINT, channels_last, weights_format)
    return [first, second]


def _gradient_of_sconv2d(grad: Any, y: Any, x: Any, *parameters: Any, **arguments: Any) -> Any:
    found = iter(sconv2d_bp(x, grad, *parameters, **arguments))
    return [None if each is None else next(found) for each in (x, *parameters)]


@convolution(gradient=_gradient_of_sconv2d, traits=Trait.TAKES_EPILOGUE)
def sconv2d(
    x: Floats,
    depth_weights: Floats,
    point_weights: Floats | None = None,
    bias: Floats | None = None,
    *,
    kernel_size: KernelSize2 = (0, 0),
    strides: Positive2 = (1, 1),
    padding: Padding2 = (0, 0),
    dilations: Positive2 = (1, 1),
    same: Flag = False,
    channels_last: Flag = False,
    weights_format: WeightsFormat = None,
    epilogue: Epilogue = NO_EPILOGUE,
) -> Tensor:
    """A separable convolution: `depthwise_conv2d`, then `pointwise_conv2d`, then the bias.

    Without `point_weights` there is no second step. A third and last input is the bias unless its
    rank is 4.

    libnd4j skips the second step if `x` has one channel.

    >>> ops.sconv2d([[[[1.0, 2.0]]]], [[[[1.0, 1.0]]]], [[[[10.0]]]], [0.5]).item()
    30.5
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    parameters = depth_weights, point_weights, bias
    layers = _separable(x, *parameters, window, channels_last, weights_format)
    return layers[-1].forward(epilogue)


@convolution_bp(
    outputs=["grad_x", "grad_depth_weights", "grad_point_weights?", "grad_bias?"],
    split=splitting.by_batch({0: 0, 1: 0}, {0: 0}, combine="add"),
    backward_of=sconv2d,
)
def sconv2d_bp(
    x: Floats,
    grad: Floats,
    depth_weights: Floats,
    point_weights: Floats | None = None,
    bias: Floats | None = None,
    *,
    channels_last: bool,
    weights_format: str | None,
    **window: Any,
) -> list[Tensor]:
    """The gradients of `sconv2d`. Here `grad` is the second input, not the last.

    >>> tuple(ops.sconv2d_bp([[[[2.0]]]], [[[[1.0]]]], [[[[3.0]]]], [[[[5.0]]]]))
    (array([[[[15.]]]]), array([[[[10.]]]]), array([[[[6.]]]]))
    """
    layers = _separable(
        x, depth_weights, point_weights, bias, Window(**window), channels_last, weights_format
    )
    gradients = [grad]
    for layer in reversed(layers):
        gradients[:1] = layer.backward(gradients[0])
    return gradients
