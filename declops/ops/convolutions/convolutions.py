"""Convolutions with libnd4j's layouts and arguments, on top of `convolution_forward` and its kin.

Images are [N, C, H, W] and weights [O, C, kH, kW]. With `channels_last` they are [N, H, W, C] and
[kH, kW, C, O]. `weights_format` picks the weights' layout whatever the images': "YXIO" is
[kH, kW, C, O], "OIYX" [O, C, kH, kW] and "OYXI" [O, kH, kW, C]. The kernel is not flipped, and taps
outside the input are left out:

    y[n, o, j] = bias[o] + sum(weights[o, c, t] * x[n, c, j * stride + t * dilation - pad])

`strides`, `padding` and `dilations` are an int, or one for each spatial axis, and `padding` may be
"same": all as in the poolings. `kernel_size` is read from the weights, and must match them where it
is given and above 0. The bias is optional, and is [O], [1, O] or [O, 1].

A gradient op takes the inputs of its forward op and then `grad`, in the shape of y. It gives a
gradient for each input that was passed, shaped like that input.

libnd4j fails on empty batches, accepts a window that overhangs by less than a stride, does not
always check the shape of `grad`, and is wrong for some axes of length 1.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, Literal, TypeAlias

from declops.base.errors import Status, require
from declops.declaration import declare
from declops.ops.convolutions._layers import Layer
from declops.ops.convolutions._windows import (
    Padding1,
    Padding2,
    Padding3,
    Positive1,
    Positive2,
    Positive3,
    Window,
)
from declops.planning import Tensor
from declops.planning.epilogue import NO_EPILOGUE, Epilogue
from declops.schema import splitting
from declops.schema.annotations import I_ARG, Flag, Floats, Range
from declops.schema.arguments import in_declared_order
from declops.schema.descriptor import Trait

convolution = partial(
    declare, kind="convolution", kernel="composite", split=splitting.by_batch({0: 0}, {0: 0})
)
convolution_bp = partial(
    convolution,
    outputs=["grad_x", "grad_weights", "grad_bias?"],
    split=splitting.by_batch({0: 0, -1: 0}, {0: 0}, combine="add"),
)

KernelSize1: TypeAlias = Annotated[tuple[int], I_ARG]
KernelSize2: TypeAlias = Annotated[tuple[int, int], I_ARG]
KernelSize3: TypeAlias = Annotated[tuple[int, int, int], I_ARG]

WeightsFormat: TypeAlias = Annotated[Literal["YXIO", "OIYX", "OYXI"] | None, I_ARG]

POINT = Window((1, 1), (1, 1), (0, 0), (1, 1))


def _unpack_1d(t_args: Sequence[float], i_args: Sequence[int]) -> dict[str, Any]:
    if len(i_args) < 6:
        return in_declared_order(conv1d.descriptor, t_args, i_args)
    names = (
        "kernel_size",
        "strides",
        "padding",
        "dilations",
        "mode",
        "channels_last",
        "weights_format",
    )
    given = dict(zip(names, [*i_args, 0], strict=False))
    mode = given.pop("mode")
    require(0 <= mode <= 2, Status.BAD_PARAMS, f"the fifth i_arg is {mode}, but must be 0, 1 or 2")
    return given | {"same": mode == 1, "causal": mode == 2}


@convolution(
    unpack=_unpack_1d, gradient="conv1d_bp", traits=Trait.TAKES_EPILOGUE | Trait.SCALES_WEIGHTS
)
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
    weights_format: Literal["YXIO", "OIYX", "OYXI"] | None = None,
    dilations: Annotated[tuple[int], Range(1)] = (1,),
    causal: bool = False,
    epilogue: Epilogue = NO_EPILOGUE,
) -> Tensor:
    """The convolution of sequences, [N, C, W], with weights of [O, C, kW].

    `causal` is like "same", but puts all the padding in front, so that no output sees a later
    input.

    Six or seven i_args are those of libnd4j's later form: the kernel size, stride, padding and
    dilation; 0 for valid, 1 for same or 2 for causal; `channels_last`; and `weights_format`, which
    there defaults to "YXIO".

    >>> ops.conv1d([[[1.0, 2.0, 3.0]]], [[[1.0, 10.0]]])
    array([[[21., 32.]]])
    """
    window = Window(kernel_size, strides, padding, dilations, same, causal)
    return Layer(x, weights, bias, window, channels_last, weights_format).forward(epilogue)


@convolution_bp(backward_of=conv1d)
def conv1d_bp(
    x: Floats,
    weights: Floats,
    bias: Floats | None,
    grad: Floats,
    *,
    channels_last: bool,
    weights_format: str | None,
    **window: Any,
) -> list[Tensor]:
    """The gradients of `conv1d`.

    >>> tuple(ops.conv1d_bp([[[1.0, 2.0]]], [[[3.0, 4.0]]], [[[10.0]]]))
    (array([[[30., 40.]]]), array([[[10., 20.]]]))
    """
    return Layer(x, weights, bias, Window(**window), channels_last, weights_format).backward(grad)


@convolution(gradient="conv2d_bp", traits=Trait.TAKES_EPILOGUE | Trait.SCALES_WEIGHTS)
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
    weights_format: WeightsFormat = None,
    epilogue: Epilogue = NO_EPILOGUE,
) -> Tensor:
    """The convolution of images.

    >>> ops.conv2d(np.ones((1, 1, 2, 3)), np.ones((1, 1, 3, 3)), padding="same")[0, 0]
    array([[4., 6., 4.],
           [4., 6., 4.]])
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return Layer(x, weights, bias, window, channels_last, weights_format).forward(epilogue)


@convolution_bp(backward_of=conv2d)
def conv2d_bp(
    x: Floats,
    weights: Floats,
    bias: Floats | None,
    grad: Floats,
    *,
    channels_last: bool,
    weights_format: str | None,
    **window: Any,
) -> list[Tensor]:
    """The gradients of `conv2d`.

    >>> tuple(ops.conv2d_bp([[[[1.0, 2.0]]]], [[[[3.0, 4.0]]]], [0.0], [[[[10.0]]]]))
    (array([[[[30., 40.]]]]), array([[[[10., 20.]]]]), array([10.]))
    """
    return Layer(x, weights, bias, Window(**window), channels_last, weights_format).backward(grad)


@convolution(gradient="conv3dnew_bp", traits=Trait.TAKES_EPILOGUE | Trait.SCALES_WEIGHTS)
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
    weights_format: WeightsFormat = None,
    epilogue: Epilogue = NO_EPILOGUE,
) -> Tensor:
    """The convolution of volumes, [N, C, D, H, W], with weights of [O, C, kD, kH, kW].

    >>> ops.conv3dnew(np.ones((1, 1, 2, 2, 3)), np.ones((1, 1, 2, 2, 2)), [0.5]).ravel()
    array([8.5, 8.5])
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return Layer(x, weights, bias, window, channels_last, weights_format).forward(epilogue)


@convolution_bp(backward_of=conv3dnew)
def conv3dnew_bp(
    x: Floats,
    weights: Floats,
    bias: Floats | None,
    grad: Floats,
    *,
    channels_last: bool,
    weights_format: str | None,
    **window: Any,
) -> list[Tensor]:
    """The gradients of `conv3dnew`.

    >>> tuple(ops.conv3dnew_bp([[[[[1.0, 2.0]]]]], [[[[[3.0, 4.0]]]]], [[[[[10.0]]]]]))
    (array([[[[[30., 40.]]]]]), array([[[[[10., 20.]]]]]))
    """
    return Layer(x, weights, bias, Window(**window), channels_last, weights_format).backward(grad)


@convolution(gradient="conv2d_bp", traits=Trait.TAKES_EPILOGUE | Trait.SCALES_WEIGHTS)
def pointwise_conv2d(
    x: Floats,
    weights: Floats,
    bias: Floats | None = None,
    *,
    channels_last: Flag = False,
    weights_format: WeightsFormat = None,
    epilogue: Epilogue = NO_EPILOGUE,
) -> Tensor:
    """`conv2d` with a kernel of 1×1: a dense layer on the channels of each pixel.

    >>> ops.pointwise_conv2d([[[[1.0, 2.0]]]], [[[[1.0], [10.0]]]], channels_last=True).item()
    21.0
    """
    return Layer(x, weights, bias, POINT, channels_last, weights_format).forward(epilogue)
