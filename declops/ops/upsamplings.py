"""Upsampling by repetition, and its gradient.

The layout flag here is `channels_first`, so the default is [N, H, W, C], or [N, D, H, W, C]. The
result lies in memory as the input does. A gradient op finds the factors by dividing the sizes of
`grad` by those of `x`, and refuses a size that is not a positive multiple.

Differs from libnd4j: it rounds such a quotient down and ignores the rest of `grad`.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from declops import dtypes
from declops.declaration import declare
from declops.layouts import Shape
from declops.ops import _pooling
from declops.ops._windows import (
    Axis,
    Positive2,
    Positive3,
    by_example_and_channel,
    channels_restored,
    channels_second,
)
from declops.planning import Tensor, empty
from declops.signature import Flag, Floats, Promoted
from declops.status import Status, require

per_channel = partial(declare, split=by_example_and_channel)


def _repeat(x: Tensor, factors: Shape, channels_first: bool) -> Tensor:
    x = channels_second(x, len(factors), not channels_first)
    blocks = list(zip(x.shape[2:], factors, strict=True))
    shape = [*x.shape[:2], *(size * factor for size, factor in blocks)]
    y = empty(shape, x.dtype, _pooling.image_order(x.ndim, _pooling.has_channels_last(x)))
    if x.dtype in (dtypes.FLOAT32, dtypes.FLOAT64) and _pooling.has_channels_last(x):
        # Sharing out a sum is the same copy, and stays quick when a pixel has few channels.
        axes = [Axis(size * factor, size, factor, factor) for size, factor in blocks]
        y = _pooling.sums_bp(y, x, axes)
    elif y.size:
        copies = y.reshape([*x.shape[:2], *(length for block in blocks for length in block)])
        copies.assign(x[(slice(None), slice(None), *(slice(None), None) * len(factors))])
    return channels_restored(y, not channels_first)


def _sum_blocks(x: Tensor, grad: Tensor, rank: int, channels_first: bool) -> Tensor:
    message = f"grad has shape {grad.shape}, which is not that of x, {x.shape}, upsampled"
    x = channels_second(x, rank, not channels_first)
    grad = channels_second(grad, rank, not channels_first, "grad")
    require(grad.shape[:2] == x.shape[:2], Status.BAD_SHAPE, message)
    axes = []
    for size, upsampled in zip(x.shape[2:], grad.shape[2:], strict=True):
        factor = max(upsampled // max(size, 1), 1)
        require(size * factor == upsampled, Status.BAD_SHAPE, message)
        axes.append(Axis(upsampled, size, kernel=factor, stride=factor))
    return channels_restored(_pooling.sums(grad, axes), not channels_first)


def _gradient(grad: Any, y: Any, x: Any, *, factors: Shape, channels_first: bool) -> Any:
    backward = upsampling2d_bp if len(factors) == 2 else upsampling3d_bp
    return backward(x, grad, channels_first=channels_first)


@per_channel(aliases=["upsampling"], gradient=_gradient)
def upsampling2d(
    x: Promoted, *, factors: Positive2 = (2, 2), channels_first: Flag = False
) -> Tensor:
    """Each pixel of an image, repeated along the height and the width.

        y[h, w] = x[h // factors[0], w // factors[1]]

    >>> ops.upsampling2d([[[[1, 2]]]], channels_first=True)[0, 0]
    array([[1, 1, 2, 2],
           [1, 1, 2, 2]])
    """
    return _repeat(x, factors, channels_first)


@per_channel(aliases=["upsampling_bp"], outputs=["grad_x"])
def upsampling2d_bp(x: Floats, grad: Floats, *, channels_first: Flag = False) -> Tensor:
    """The gradient of `upsampling2d`: the sum of `grad` over the copies of each pixel.

    >>> ops.upsampling2d_bp(np.zeros((1, 1, 1, 1)), np.ones((1, 2, 3, 1))).item()
    6.0
    """
    return _sum_blocks(x, grad, 2, channels_first)


@per_channel(gradient=_gradient)
def upsampling3d(
    x: Promoted, *, factors: Positive3 = (2, 2, 2), channels_first: Flag = False
) -> Tensor:
    """Each voxel of a volume, repeated along the depth, the height and the width.

    >>> ops.upsampling3d(np.zeros((1, 1, 2, 3, 4)), factors=(3, 2, 1)).shape
    (1, 3, 4, 3, 4)
    """
    return _repeat(x, factors, channels_first)


@per_channel(outputs=["grad_x"])
def upsampling3d_bp(x: Floats, grad: Floats, *, channels_first: Flag = False) -> Tensor:
    """The gradient of `upsampling3d`: the sum of `grad` over the copies of each voxel.

    >>> ops.upsampling3d_bp(np.zeros((1, 1, 1, 1, 1)), np.ones((1, 2, 2, 2, 1))).item()
    8.0
    """
    return _sum_blocks(x, grad, 3, channels_first)
