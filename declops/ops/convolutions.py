"""Convolutions with libnd4j's layouts and arguments, on top of `convolution_forward` and its kin.

Images are [N, C, H, W] and weights [O, C, kH, kW]. With `channels_last` they are [N, H, W, C] and
[kH, kW, C, O]. The kernel is not flipped, and taps outside the input are left out:

    y[n, o, j] = bias[o] + sum(weights[o, c, t] * x[n, c, j * stride + t * dilation - pad])

`strides`, `padding` and `dilations` are an int, or one for each spatial axis, and `padding` may be
"same": all as in the poolings. `kernel_size` is read from the weights, and must match them where it
is given and above 0. The bias is optional, and is [O], [1, O] or [O, 1].

A gradient op takes the inputs of its forward op and then `grad`, in the shape of y. It gives a
gradient for each input that was passed, shaped like that input.

Differs from libnd4j: it fails on empty batches, accepts a window that overhangs by less than a
stride, does not always check the shape of `grad`, and is wrong for some axes of length 1.
"""

from __future__ import annotations

from functools import partial
from typing import Annotated, Any, TypeAlias

from declops import splitting
from declops.declaration import declare
from declops.ops._convolutions import DepthwiseLayer, Layer, TransposedLayer
from declops.ops._windows import (
    Padding1,
    Padding2,
    Padding3,
    Positive1,
    Positive2,
    Positive3,
    Window,
)
from declops.planning import Tensor, empty, integers_in
from declops.signature import I_ARG, Flag, Floats, Raw
from declops.status import Status, require

_convolution = partial(declare, kind="convolution", kernel="composite")
convolution = partial(_convolution, split=splitting.by_batch({0: 0}, {0: 0}))
convolution_bp = partial(
    _convolution,
    outputs=["grad_x", "grad_weights", "grad_bias?"],
    split=splitting.by_batch({0: 0, -1: 0}, {0: 0}, combine="add"),
)

KernelSize1: TypeAlias = Annotated[tuple[int], I_ARG]
KernelSize2: TypeAlias = Annotated[tuple[int, int], I_ARG]
KernelSize3: TypeAlias = Annotated[tuple[int, int, int], I_ARG]

_POINT = Window((1, 1), (1, 1), (0, 0), (1, 1))


@convolution(gradient="conv1d_bp")
def conv1d(
    x: Floats,
    weights: Floats,
    bias: Floats | None = None,
    *,
    kernel_size: KernelSize1 = (0,),
    strides: Positive1 = (1,),
    padding: Padding1 = (0,),
    same: Flag = False,
    channels_last: Flag = False,
) -> Tensor:
    """The convolution of sequences, [N, C, W], with weights of [O, C, kW].

    >>> ops.conv1d([[[1.0, 2.0, 3.0]]], [[[1.0, 10.0]]])
    array([[[21., 32.]]])
    """
    window = Window(kernel_size, strides, padding, (1,), same)
    return Layer(x, weights, bias, window, channels_last).forward()


@convolution_bp()
def conv1d_bp(
    x: Floats,
    weights: Floats,
    bias: Floats | None,
    grad: Floats,
    *,
    kernel_size: KernelSize1 = (0,),
    strides: Positive1 = (1,),
    padding: Padding1 = (0,),
    same: Flag = False,
    channels_last: Flag = False,
) -> list[Tensor]:
    """The gradients of `conv1d`.

    >>> tuple(ops.conv1d_bp([[[1.0, 2.0]]], [[[3.0, 4.0]]], [[[10.0]]]))
    (array([[[30., 40.]]]), array([[[10., 20.]]]))
    """
    window = Window(kernel_size, strides, padding, (1,), same)
    return Layer(x, weights, bias, window, channels_last).backward(grad)


@convolution(gradient="conv2d_bp")
def conv2d(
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
) -> Tensor:
    """The convolution of images.

    >>> ops.conv2d(np.ones((1, 1, 2, 3)), np.ones((1, 1, 3, 3)), padding="same")[0, 0]
    array([[4., 6., 4.],
           [4., 6., 4.]])
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return Layer(x, weights, bias, window, channels_last).forward()


@convolution_bp()
def conv2d_bp(
    x: Floats,
    weights: Floats,
    bias: Floats | None,
    grad: Floats,
    *,
    kernel_size: KernelSize2 = (0, 0),
    strides: Positive2 = (1, 1),
    padding: Padding2 = (0, 0),
    dilations: Positive2 = (1, 1),
    same: Flag = False,
    channels_last: Flag = False,
) -> list[Tensor]:
    """The gradients of `conv2d`.

    >>> tuple(ops.conv2d_bp([[[[1.0, 2.0]]]], [[[[3.0, 4.0]]]], [0.0], [[[[10.0]]]]))
    (array([[[[30., 40.]]]]), array([[[[10., 20.]]]]), array([10.]))
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return Layer(x, weights, bias, window, channels_last).backward(grad)


@convolution(gradient="conv3dnew_bp")
def conv3dnew(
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
) -> Tensor:
    """The convolution of volumes, [N, C, D, H, W], with weights of [O, C, kD, kH, kW].

    >>> ops.conv3dnew(np.ones((1, 1, 2, 2, 3)), np.ones((1, 1, 2, 2, 2)), [0.5]).ravel()
    array([8.5, 8.5])
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return Layer(x, weights, bias, window, channels_last).forward()


@convolution_bp()
def conv3dnew_bp(
    x: Floats,
    weights: Floats,
    bias: Floats | None,
    grad: Floats,
    *,
    kernel_size: KernelSize3 = (0, 0, 0),
    strides: Positive3 = (1, 1, 1),
    padding: Padding3 = (0, 0, 0),
    dilations: Positive3 = (1, 1, 1),
    same: Flag = False,
    channels_last: Flag = False,
) -> list[Tensor]:
    """The gradients of `conv3dnew`.

    >>> tuple(ops.conv3dnew_bp([[[[[1.0, 2.0]]]]], [[[[[3.0, 4.0]]]]], [[[[[10.0]]]]]))
    (array([[[[[30., 40.]]]]]), array([[[[[10., 20.]]]]]))
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return Layer(x, weights, bias, window, channels_last).backward(grad)


@convolution(gradient="conv2d_bp")
def pointwise_conv2d(
    x: Floats, weights: Floats, bias: Floats | None = None, *, channels_last: Flag = False
) -> Tensor:
    """`conv2d` with a kernel of 1×1: a dense layer on the channels of each pixel.

    >>> ops.pointwise_conv2d([[[[1.0, 2.0]]]], [[[[1.0], [10.0]]]], channels_last=True).item()
    21.0
    """
    return Layer(x, weights, bias, _POINT, channels_last).forward()


@convolution(gradient="depthwise_conv2d_bp")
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
) -> Tensor:
    """The convolution of each channel with M filters of its own.

    The weights are [M, C, kH, kW], or [kH, kW, C, M] with `channels_last`. Filter m of channel c
    gives the output channel `c * M + m`.

    >>> ops.depthwise_conv2d([[[[1.0, 10.0]]]], [[[[1, 2], [3, 4]]]], channels_last=True)
    array([[[[ 1.,  2., 30., 40.]]]])
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return DepthwiseLayer(x, weights, bias, window, channels_last).forward()


@convolution_bp()
def depthwise_conv2d_bp(
    x: Floats,
    weights: Floats,
    bias: Floats | None,
    grad: Floats,
    *,
    kernel_size: KernelSize2 = (0, 0),
    strides: Positive2 = (1, 1),
    padding: Padding2 = (0, 0),
    dilations: Positive2 = (1, 1),
    same: Flag = False,
    channels_last: Flag = False,
) -> list[Tensor]:
    """The gradients of `depthwise_conv2d`.

    >>> tuple(ops.depthwise_conv2d_bp([[[[1.0, 2.0]]]], [[[[3.0, 4.0]]]], [[[[10.0]]]]))
    (array([[[[30., 40.]]]]), array([[[[10., 20.]]]]))
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return DepthwiseLayer(x, weights, bias, window, channels_last).backward(grad)


def _separable(
    x: Tensor,
    depth_weights: Tensor,
    point_weights: Tensor | None,
    bias: Tensor | None,
    window: Window,
    channels_last: bool,
) -> list[Layer]:
    if point_weights and not bias and point_weights.ndim != 4:
        point_weights, bias = None, point_weights
    if not point_weights:
        return [DepthwiseLayer(x, depth_weights, bias, window, channels_last)]
    first = DepthwiseLayer(x, depth_weights, None, window, channels_last)
    return [first, Layer(first.forward(), point_weights, bias, _POINT, channels_last)]


def _gradient_of_sconv2d(grad: Any, y: Any, x: Any, *parameters: Any, **arguments: Any) -> Any:
    found = iter(sconv2d_bp(x, grad, *parameters, **arguments))
    return [None if each is None else next(found) for each in (x, *parameters)]


@convolution(gradient=_gradient_of_sconv2d)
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
) -> Tensor:
    """A separable convolution: `depthwise_conv2d`, then `pointwise_conv2d`, then the bias.

    Without `point_weights` there is no second step. A third and last input is the bias unless its
    rank is 4.

    Differs from libnd4j: it skips the second step if `x` has one channel.

    >>> ops.sconv2d([[[[1.0, 2.0]]]], [[[[1.0, 1.0]]]], [[[[10.0]]]], [0.5]).item()
    30.5
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return _separable(x, depth_weights, point_weights, bias, window, channels_last)[-1].forward()


@convolution_bp(
    outputs=["grad_x", "grad_depth_weights", "grad_point_weights?", "grad_bias?"],
    split=splitting.by_batch({0: 0, 1: 0}, {0: 0}, combine="add"),
)
def sconv2d_bp(
    x: Floats,
    grad: Floats,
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
) -> list[Tensor]:
    """The gradients of `sconv2d`. Here `grad` is the second input, not the last.

    >>> tuple(ops.sconv2d_bp([[[[2.0]]]], [[[[1.0]]]], [[[[3.0]]]], [[[[5.0]]]]))
    (array([[[[15.]]]]), array([[[[10.]]]]), array([[[[6.]]]]))
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    gradients = [grad]
    for layer in _separable(x, depth_weights, point_weights, bias, window, channels_last)[::-1]:
        gradients[:1] = layer.backward(gradients[0])
    return gradients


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
) -> Tensor:
    """The transposed convolution: each pixel of `x` adds a scaled kernel to the result.

        y[n, o, j * stride + t * dilation - pad] += weights[c, o, t] * x[n, c, j]

    The weights are [C, O, kH, kW], or [kH, kW, O, C] with `channels_last`. An axis of size i grows
    to `(i - 1) * stride + (kernel - 1) * dilation + 1 - 2 * pad`, which must be at least 1, or with
    "same" to `i * stride`.

    Differs from libnd4j: with `same` and a stride above 1 its pad is wrong, in the gradient too.

    >>> ops.deconv2d([[[[1.0, 2.0]]]], [[[[1.0, 10.0]]]], strides=2)
    array([[[[ 1., 10.,  2., 20.]]]])
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return TransposedLayer(x, weights, bias, window, channels_last).forward()


@convolution_bp(kind="deconvolution")
def deconv2d_bp(
    x: Floats,
    weights: Floats,
    bias: Floats | None,
    grad: Floats,
    *,
    kernel_size: KernelSize2 = (0, 0),
    strides: Positive2 = (1, 1),
    padding: Padding2 = (0, 0),
    dilations: Positive2 = (1, 1),
    same: Flag = False,
    channels_last: Flag = False,
) -> list[Tensor]:
    """The gradients of `deconv2d`.

    >>> tuple(ops.deconv2d_bp([[[[2.0]]]], [[[[3.0, 4.0]]]], [[[[1.0, 10.0]]]]))
    (array([[[[43.]]]]), array([[[[ 2., 20.]]]]))
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return TransposedLayer(x, weights, bias, window, channels_last).backward(grad)


def _input_gradient(
    input_shape: Tensor, weights: Tensor, grad: Tensor, window: Window, channels_last: bool
) -> Tensor:
    message = f"input_shape must have 4 elements, not shape {input_shape.shape}"
    require(input_shape.size == 4, Status.BAD_SHAPE, message)
    unread_x = empty(integers_in(input_shape, "input_shape"), grad.dtype)
    return Layer(unread_x, weights, None, window, channels_last).backward(grad)[0]


@_convolution(outputs=["grad_x"])
def conv2d_input_bp(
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
) -> Tensor:
    """The first result of `conv2d_bp`, for which the shape of `x` is enough.

    >>> ops.conv2d_input_bp([1, 1, 1, 3], [[[[3.0, 4.0]]]], [[[[10.0]]]], strides=2)
    array([[[[30., 40.,  0.]]]])
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return _input_gradient(input_shape, weights, grad, window, channels_last)


def _gradient_of_deconv2d_tf(
    grad: Any, y: Any, shape: Any, weights: Any, x: Any, **arguments: Any
) -> Any:
    return None, conv2d_bp(grad, weights, x, **arguments)[1], conv2d(grad, weights, **arguments)


@_convolution(kind="deconvolution", gradient=_gradient_of_deconv2d_tf)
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
) -> Tensor:
    """The transposed convolution of `grad`, to a given shape: `conv2d_input_bp` by another name.

    Differs from libnd4j: it refuses sizes that the stride does not divide.

    >>> ops.deconv2d_tf([1, 1, 1, 3], [[[[3.0, 4.0]]]], [[[[10.0]]]], strides=2)
    array([[[[30., 40.,  0.]]]])
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return _input_gradient(input_shape, weights, grad, window, channels_last)
