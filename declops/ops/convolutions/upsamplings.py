"""Upsampling by repetition, and its gradient.

Images are [N, H, W, C] and volumes [N, D, H, W, C]; without `channels_last` the channels are axis
1. The i_args are the factors, if the op has any, and then **the opposite of `channels_last`**. The
result is laid out like the input. A gradient op finds the factors by dividing the sizes of
`grad` by those of `x`, and refuses a size that is not a positive multiple.

libnd4j rounds such a quotient down and ignores the rest of `grad`.
"""

from __future__ import annotations

from typing import Any

from declops.base import dtypes
from declops.base.errors import Status, require
from declops.base.layouts import Shape
from declops.declaration import declare
from declops.ops.convolutions import _pooling
from declops.ops.convolutions._windows import (
    Axis,
    Positive2,
    Positive3,
    channels_restored,
    channels_second,
    for_kernels,
    image_order,
    is_channels_last,
    per_channel,
    unpacked_with,
)
from declops.planning import Tensor, empty, launch
from declops.schema.annotations import Flag, Floats, Promoted


def _upsampling(name: str, **traits: Any) -> declare:
    def invert_flag(key: str, value: Any) -> Any:
        return not value if key == "channels_last" else value

    return per_channel(name, unpack=unpacked_with(name, invert_flag), **traits)


def _blocks(size: int, factor: int) -> Axis:
    """An upsampled axis, with a window for the copies of each pixel."""
    return Axis(size * factor, size, taps=factor, stride=factor)


def _repeat(x: Tensor, factors: Shape, channels_last: bool) -> Tensor:
    x = channels_second(x, len(factors), channels_last)
    (examples, channels), axes = x.shape[:2], list(map(_blocks, x.shape[2:], factors))
    # A single pixel has both layouts, and then the flag decides.
    interleaved = is_channels_last(x) or (channels_last and x.size == examples * channels)
    order = image_order(x.ndim, interleaved)
    y = empty([examples, channels, *(axis.length for axis in axes)], x.dtype, order)
    if y.size:
        launch(
            "upsample",
            dtypes.UINT8,
            x=x.transpose(order),
            y=y.transpose(order),
            axes=for_kernels(axes),
            planes=examples if interleaved else examples * channels,
            pixel_bytes=x.dtype.itemsize * (channels if interleaved else 1),
        )
    return channels_restored(y, channels_last)


def _sum_blocks(x: Tensor, grad: Tensor, rank: int, channels_last: bool) -> Tensor:
    message = f"grad has shape {grad.shape}, which is not that of x, {x.shape}, upsampled"
    x = channels_second(x, rank, channels_last)
    grad = channels_second(grad, rank, channels_last, "grad")
    require(grad.shape[:2] == x.shape[:2], Status.BAD_SHAPE, message)
    axes = []
    for size, upsampled in zip(x.shape[2:], grad.shape[2:], strict=True):
        factor = max(upsampled // max(size, 1), 1)
        require(size * factor == upsampled, Status.BAD_SHAPE, message)
        axes.append(_blocks(size, factor))
    return channels_restored(_pooling.sums(grad, axes), channels_last)


def _gradient(grad: Any, y: Any, x: Any, *, factors: Shape, channels_last: bool) -> Any:
    backward = upsampling2d_bp if len(factors) == 2 else upsampling3d_bp
    return backward(x, grad, channels_last=channels_last)


@_upsampling("upsampling2d", aliases=["upsampling"], gradient=_gradient)
def upsampling2d(x: Promoted, *, factors: Positive2 = (2, 2), channels_last: Flag = True) -> Tensor:
    """Each pixel of an image, repeated along the height and the width.

        y[h, w] = x[h // factors[0], w // factors[1]]

    >>> ops.upsampling2d([[[[1, 2]]]], channels_last=False)[0, 0]
    array([[1, 1, 2, 2],
           [1, 1, 2, 2]])
    """
    return _repeat(x, factors, channels_last)


@_upsampling("upsampling2d_bp", aliases=["upsampling_bp"], outputs=["grad_x"])
def upsampling2d_bp(x: Floats, grad: Floats, *, channels_last: Flag = True) -> Tensor:
    """The gradient of `upsampling2d`: the sum of `grad` over the copies of each pixel.

    >>> ops.upsampling2d_bp(np.zeros((1, 1, 1, 1)), np.ones((1, 2, 3, 1))).item()
    6.0
    """
    return _sum_blocks(x, grad, 2, channels_last)


@_upsampling("upsampling3d", gradient=_gradient)
def upsampling3d(
    x: Promoted, *, factors: Positive3 = (2, 2, 2), channels_last: Flag = True
) -> Tensor:
    """Each voxel of a volume, repeated along the depth, the height and the width.

    >>> ops.upsampling3d(np.zeros((1, 1, 2, 3, 4)), factors=(3, 2, 1)).shape
    (1, 3, 4, 3, 4)
    """
    return _repeat(x, factors, channels_last)


@_upsampling("upsampling3d_bp", outputs=["grad_x"])
def upsampling3d_bp(x: Floats, grad: Floats, *, channels_last: Flag = True) -> Tensor:
    """The gradient of `upsampling3d`: the sum of `grad` over the copies of each voxel.

    >>> ops.upsampling3d_bp(np.zeros((1, 1, 1, 1, 1)), np.ones((1, 2, 2, 2, 1))).item()
    8.0
    """
    return _sum_blocks(x, grad, 3, channels_last)
