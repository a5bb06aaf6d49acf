"""Poolings: the maximum, mean or norm of each window of each channel.

Images are [N, C, H, W] or, with `channels_last`, [N, H, W, C]; volumes have D before H. The flag
only names the axes: the result is laid out like `x`, and both layouts have vector kernels.

`kernel_size`, `strides`, `padding` and `dilations` are an int, or one for each spatial axis. Tap t
of window j reads position `j * stride + t * dilation - pad`, and only the *real* taps, those inside
the input, take part. A negative pad crops, and a window that does not fit is refused.
`padding="same"`, or the flag `same`, gives `ceil(size / stride)` windows and centres them. Unlike
in TensorFlow that pad may be negative: with size 8, kernel 2 and stride 4 they start at 1 and 5.

The *winner* of a window is its first maximum in row-major order, or its first NaN. A window with
no real tap has the maximum -inf (the lowest value, for integers) and the sum and norm 0.

A gradient op takes the number of windows from `grad`, of which only N and C must match `x`.

libnd4j fails on empty batches, accepts a window that overhangs by less than a stride, and its
maxima skip NaN and start from the lowest float32.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Annotated, Any, TypeAlias

from declops.base import dtypes
from declops.base.errors import Status, require
from declops.base.layouts import Shape
from declops.ops.common.checks import as_index_type
from declops.ops.convolutions import _pooling
from declops.ops.convolutions._windows import (
    Padding2,
    Padding3,
    Positive2,
    Positive3,
    Window,
    WindowAxes,
    channels_restored,
    channels_second,
    for_kernels,
    per_channel,
)
from declops.planning import Tensor, empty, launch
from declops.schema import splitting
from declops.schema.annotations import I_ARG, DArg, Flag, Floats, IArg, Numbers, Range, TArg
from declops.schema.descriptor import Trait

pooling = partial(per_channel, kind="pooling")
pooling_bp = partial(pooling, outputs=["grad_x"])

Power: TypeAlias = Annotated[int, I_ARG, Range(1)]


def _forward(
    pool: Callable[..., Tensor], x: Tensor, window: Window, channels_last: bool, *options: Any
) -> Tensor:
    x = channels_second(x, len(window.strides), channels_last)
    return channels_restored(pool(x, window.over(x.shape[2:]), *options), channels_last)


def _backward(
    pool_bp: Callable[..., Tensor],
    x: Tensor,
    grad: Tensor,
    window: Window,
    channels_last: bool,
    *options: Any,
) -> Tensor:
    message = f"grad has shape {grad.shape}, but needs the batch and channels of x, {x.shape}"
    x = channels_second(x, len(window.strides), channels_last)
    grad = channels_second(grad, len(window.strides), channels_last, "grad")
    require(grad.shape[:2] == x.shape[:2], Status.BAD_SHAPE, message)
    axes = window.axes(x.shape[2:], grad.shape[2:])
    return channels_restored(pool_bp(x, grad, axes, *options), channels_last)


def _margins(divisor_mode: int) -> Shape | None:
    return {0: _pooling.REAL_TAPS, 1: _pooling.ALL_TAPS}.get(divisor_mode)


@pooling(
    aliases=["MaxPool2D", "MaxPool", "maxpool"], gradient="maxpool2d_bp", traits=Trait.MAX_POOL
)
def maxpool2d(
    x: Numbers,
    *,
    kernel_size: Positive2,
    strides: Positive2 = (1, 1),
    padding: Padding2 = (0, 0),
    dilations: Positive2 = (1, 1),
    same: Flag = False,
    unused: IArg = 0,
    channels_last: Flag = False,
) -> Tensor:
    """The maximum of each window of an image.

    >>> ops.maxpool2d([[[[1, 2, 5, 0], [4, 3, 0, 0]]]], kernel_size=2, strides=2)
    array([[[[4, 5]]]])
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return _forward(_pooling.maxima, x, window, channels_last)


@pooling_bp(aliases=["MaxPool2D_bp", "MaxPool_bp"], backward_of=maxpool2d)
def maxpool2d_bp(
    x: Floats, grad: Floats, *, unused: int, channels_last: bool, **window: Any
) -> Tensor:
    """The gradient of `maxpool2d`: each element of `grad` is added at the winner of its window.

    >>> ops.maxpool2d_bp([[[[1.0, 4.0], [4.0, 3.0]]]], [[[[7.0]]]], kernel_size=2)[0, 0]
    array([[0., 7.],
           [0., 0.]])
    """
    return _backward(_pooling.maxima_bp, x, grad, Window(**window), channels_last)


@pooling(aliases=["AvgPool2D", "AvgPool", "avgpool"], gradient="avgpool2d_bp")
def avgpool2d(
    x: Floats,
    *,
    kernel_size: Positive2,
    strides: Positive2 = (1, 1),
    padding: Padding2 = (0, 0),
    dilations: Positive2 = (1, 1),
    same: Flag = False,
    divisor_mode: IArg = 0,
    channels_last: Flag = False,
) -> Tensor:
    """The mean of each window of an image.

    The sum is divided by the number of real taps if `divisor_mode` is 0 (which gives NaN where
    there is none), by the number of all taps if it is 1, and otherwise not at all.

    >>> ops.avgpool2d([[[[2.0, 4.0, 8.0]]]], kernel_size=(1, 2), padding="same")
    array([[[[3., 6., 8.]]]])
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return _forward(_pooling.sums, x, window, channels_last, _margins(divisor_mode))


@pooling_bp(backward_of=avgpool2d)
def avgpool2d_bp(
    x: Floats, grad: Floats, *, divisor_mode: int, channels_last: bool, **window: Any
) -> Tensor:
    """The gradient of `avgpool2d`: each real tap gets `grad` over its window's divisor.

    >>> ops.avgpool2d_bp(np.zeros((1, 1, 1, 3)), [[[[2.0, 4.0]]]], kernel_size=(1, 2))
    array([[[[1., 3., 2.]]]])
    """
    return _backward(
        _pooling.sums_bp, x, grad, Window(**window), channels_last, _margins(divisor_mode)
    )


@pooling(aliases=["PnormPool2D", "PnormPool", "pnormpool"], gradient="pnormpool2d_bp")
def pnormpool2d(
    x: Floats,
    *,
    kernel_size: Positive2,
    strides: Positive2 = (1, 1),
    padding: Padding2 = (0, 0),
    dilations: Positive2 = (1, 1),
    same: Flag = False,
    p: Power = 2,
    channels_last: Flag = False,
) -> Tensor:
    """The p-norm of each window of an image. The powers do not overflow where the norm fits.

        y = sum(|x|^p)^(1/p)

    >>> ops.pnormpool2d([[[[3.0, -4.0]]]], kernel_size=(1, 2))
    array([[[[5.]]]])
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return _forward(_pooling.norms, x, window, channels_last, p)


@pooling_bp()
def pnormpool2d_bp(
    x: Floats,
    grad: Floats,
    *,
    unused: TArg = 0.0,
    kernel_size: Positive2,
    strides: Positive2 = (1, 1),
    padding: Padding2 = (0, 0),
    dilations: Positive2 = (1, 1),
    same: Flag = False,
    p: Power = 2,
    channels_last: Flag = False,
) -> Tensor:
    """The gradient of `pnormpool2d`. A window with the norm y adds to each real tap

        grad * sign(x) * (|x| / y)^(p - 1),  or 0 where x is 0

    libnd4j loses the sign, ignores the pad of `same`, and gives NaN for a window of zeros.

    >>> ops.pnormpool2d_bp([[[[3.0, -4.0]]]], [[[[1.0]]]], kernel_size=(1, 2))
    array([[[[ 0.6, -0.8]]]])
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return _backward(_pooling.norms_bp, x, grad, window, channels_last, p)


@pooling(gradient="maxpool3dnew_bp", traits=Trait.MAX_POOL)
def maxpool3dnew(
    x: Numbers,
    *,
    kernel_size: Positive3,
    strides: Positive3 = (1, 1, 1),
    padding: Padding3 = (0, 0, 0),
    dilations: Positive3 = (1, 1, 1),
    same: Flag = False,
    unused: IArg = 0,
    channels_last: Flag = False,
) -> Tensor:
    """The maximum of each window of a volume.

    >>> ops.maxpool3dnew(np.arange(8).reshape(1, 1, 2, 2, 2), kernel_size=2).item()
    7
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return _forward(_pooling.maxima, x, window, channels_last)


@pooling_bp(backward_of=maxpool3dnew)
def maxpool3dnew_bp(
    x: Floats, grad: Floats, *, unused: int, channels_last: bool, **window: Any
) -> Tensor:
    """The gradient of `maxpool3dnew`: each element of `grad` is added at the winner of its window.

    >>> ops.maxpool3dnew_bp([[[[[1.0, 3.0, 2.0]]]]], [[[[[1.0, 1.0]]]]], kernel_size=(1, 1, 2))
    array([[[[[0., 2., 0.]]]]])
    """
    return _backward(_pooling.maxima_bp, x, grad, Window(**window), channels_last)


@pooling(gradient="avgpool3dnew_bp")
def avgpool3dnew(
    x: Floats,
    *,
    kernel_size: Positive3,
    strides: Positive3 = (1, 1, 1),
    padding: Padding3 = (0, 0, 0),
    dilations: Positive3 = (1, 1, 1),
    same: Flag = False,
    divisor_mode: IArg = 0,
    channels_last: Flag = False,
) -> Tensor:
    """The mean of each window of a volume, with `divisor_mode` as in `avgpool2d`.

    >>> ops.avgpool3dnew(np.arange(8).reshape(1, 1, 2, 2, 2), kernel_size=2).item()
    3.5
    """
    window = Window(kernel_size, strides, padding, dilations, same)
    return _forward(_pooling.sums, x, window, channels_last, _margins(divisor_mode))


@pooling_bp(backward_of=avgpool3dnew)
def avgpool3dnew_bp(
    x: Floats, grad: Floats, *, divisor_mode: int, channels_last: bool, **window: Any
) -> Tensor:
    """The gradient of `avgpool3dnew`: each real tap gets `grad` over its window's divisor.

    >>> ops.avgpool3dnew_bp(np.zeros((1, 1, 1, 1, 3)), [[[[[2.0, 4.0]]]]], kernel_size=(1, 1, 2))
    array([[[[[1., 3., 2.]]]]])
    """
    return _backward(
        _pooling.sums_bp, x, grad, Window(**window), channels_last, _margins(divisor_mode)
    )


def _gradient_of_maxima(grads: Any, outputs: Any, x: Any, *, dtype: Any, **arguments: Any) -> Any:
    return maxpool2d_bp(x, grads[0], **arguments)


@pooling(
    outputs=["y", "indices"],
    gradient=_gradient_of_maxima,
    split=splitting.by_batch({0: 0}, {0: 0, 1: 0}),
)
def max_pool_with_argmax(
    x: Numbers,
    *,
    kernel_size: Positive2,
    strides: Positive2 = (1, 1),
    padding: Padding2 = (0, 0),
    dilations: Positive2 = (1, 1),
    same: Flag = False,
    dtype: DArg = dtypes.INT64,
) -> tuple[Tensor, Tensor]:
    """`maxpool2d` of [N, C, H, W], and where in its example each winner is, in a signed `dtype`.

        index = (c * H + h) * W + w,  or -1 for a window with no real tap

    libnd4j shapes both outputs like `x`, and its indices just count upward.

    >>> y, indices = ops.max_pool_with_argmax([[[[1, 9]], [[7, 3]]]], kernel_size=(1, 2))
    >>> y.ravel(), indices.ravel()
    (array([9, 7]), array([1, 2]))
    """
    x = channels_second(x, 2, channels_last=False)
    axes = Window(kernel_size, strides, padding, dilations, same).over(x.shape[2:])
    require(dtype.kind != "u", Status.BAD_PARAMS, f"dtype is {dtype}, but must be able to hold -1")
    y, indices = numbered_maxima("winners_in_examples", x, axes)
    return y, as_index_type(indices, dtype, prod(x.shape[1:]))


def numbered_maxima(numbering: str, x: Tensor, axes: WindowAxes) -> tuple[Tensor, Tensor]:
    """The maxima, and their indices as the kernel `numbering` counts them."""
    y, winners = _pooling.maxima_and_winners(x, axes)
    indices = empty(y.shape, dtypes.INT64)
    launch(
        numbering,
        dtypes.FLOAT64,
        winners=winners,
        indices=indices,
        axes=for_kernels(axes),
        planes=x.shape[0] * x.shape[1],
        channels=x.shape[1],
    )
    return y, indices
