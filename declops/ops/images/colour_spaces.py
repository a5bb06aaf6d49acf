"""Converting between colour spaces, and adjusting contrast, as TensorFlow does.

The three channels lie along `axis`. The results are floats, on the scale of the input.
"""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Annotated, Any

import numpy as np

from declops import ops
from declops.base.dtypes import Array
from declops.base.errors import Status, require
from declops.base.layouts import resolve_axis
from declops.declaration import declare
from declops.ops.common.checks import check_min_rank
from declops.ops.movement.joining import stack, unstack
from declops.ops.pointwise.conditions import where
from declops.planning import Tensor, elementwise
from declops.schema import splitting
from declops.schema.annotations import AS_INPUT, Floats, IArg, Setting

conversion = partial(
    declare, family="configurable", kernel="composite", inplace=True, split=splitting.except_axis
)

# A row for each channel of the result, from red, green and blue.
_LUMA, (_RED, _, _BLUE) = np.array([0.299, 0.587, 0.114]), np.eye(3)
_YUV = np.array([_LUMA, 0.492111 * (_BLUE - _LUMA), 0.877283 * (_RED - _LUMA)])
_SINE, _COSINE = np.sin(np.radians(33)), np.cos(np.radians(33))
_YIQ = np.array([[1, 0, 0], [0, -_SINE, _COSINE], [0, _COSINE, _SINE]]) @ _YUV
_GREY = np.array([[0.2989, 0.587, 0.114]])
_FROM_YIQ, _FROM_YUV = np.linalg.inv(_YIQ), np.linalg.inv(_YUV)


def _checked(x: Tensor, axis: int) -> Tensor:
    message = f"x has shape {x.shape}, but must have 3 channels along axis {axis}"
    require(x.shape[resolve_axis(axis, x.ndim)] == 3, Status.BAD_SHAPE, message)
    return x


def _mixed(x: Any, matrix: Array, axis: int) -> Any:
    axis %= x.ndim
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    if not after:
        return ops.matmul(x, matrix.T.astype(x.dtype))
    planes = x.reshape((prod(before), x.shape[axis], prod(after)))
    return ops.matmul(matrix.astype(x.dtype), planes).reshape((*before, len(matrix), *after))


def _linear(matrix: Array, **options: Any) -> declare:
    return conversion(gradient=lambda grad, y, x, axis: _mixed(grad, matrix.T, axis), **options)


@_linear(_YIQ)
def rgb_to_yiq(x: Floats, *, axis: IArg = -1) -> Tensor:
    """NTSC's luma and two chroma channels.

    >>> ops.rgb_to_yiq([1, 0, 0]).round(3)
    array([0.299, 0.596, 0.212])
    """
    y: Tensor = _mixed(_checked(x, axis), _YIQ, axis)
    return y


@_linear(_FROM_YIQ)
def yiq_to_rgb(x: Floats, *, axis: IArg = -1) -> Tensor:
    """The inverse of `rgb_to_yiq`.

    >>> ops.yiq_to_rgb([0.5, 0, 0]).round(3)
    array([0.5, 0.5, 0.5])
    """
    y: Tensor = _mixed(_checked(x, axis), _FROM_YIQ, axis)
    return y


@_linear(_YUV)
def rgb_to_yuv(x: Floats, *, axis: IArg = -1) -> Tensor:
    """PAL's luma and two chroma channels.

    >>> ops.rgb_to_yuv([1, 0, 0]).round(3)
    array([ 0.299, -0.147,  0.615])
    """
    y: Tensor = _mixed(_checked(x, axis), _YUV, axis)
    return y


@_linear(_FROM_YUV)
def yuv_to_rgb(x: Floats, *, axis: IArg = -1) -> Tensor:
    """The inverse of `rgb_to_yuv`.

    >>> ops.yuv_to_rgb([0.5, 0, 0]).round(3)
    array([0.5, 0.5, 0.5])
    """
    y: Tensor = _mixed(_checked(x, axis), _FROM_YUV, axis)
    return y


@_linear(_GREY, family="custom", inplace=False)
def rgb_to_grs(x: Floats, *, axis: IArg = -1) -> Tensor:
    """One channel of grey: `0.2989 * red + 0.587 * green + 0.114 * blue`.

    >>> ops.rgb_to_grs([0, 1, 0]).round(3)
    array([0.587])
    """
    y: Tensor = _mixed(_checked(x, axis), _GREY, axis)
    return y


def _hexagon(r: Any, g: Any, b: Any) -> tuple[Any, Any, Any, Any]:
    """The largest channel, the chroma, which channel leads, and how the other two lean."""
    value = ops.maximum(ops.maximum(r, g), b)
    leader = where(r == value, 0, where(g == value, 1, 2))
    lean = where(leader == 0, g - b, where(leader == 1, b - r, r - g))
    chroma = value - ops.minimum(ops.minimum(r, g), b)
    return value, chroma, leader, ops.divide_no_nan(lean, chroma)


def _to_hsv_gradient(grad: Any, y: Any, x: Any, *, axis: int) -> Any:
    value, chroma, leader, lean = _hexagon(*unstack(x, axis=axis))
    of_hue, of_saturation, of_value = unstack(grad, axis=axis)
    of_lean = ops.divide_no_nan(of_hue / 6, chroma)
    of_saturation = where(value > 0, of_saturation / value, 0)
    of_chroma = of_saturation - of_lean * lean
    of_largest = of_value + of_chroma - of_saturation * ops.divide_no_nan(chroma, value)
    least = ops.argmin(x, axis=axis)
    channels = [
        where(leader == k, of_largest, where(leader == (k + 1) % 3, -of_lean, of_lean))
        - where(least == k, of_chroma, 0)
        for k in range(3)
    ]
    return stack(*channels, axis=axis)


@conversion(gradient=_to_hsv_gradient)
def rgb_to_hsv(x: Floats, *, axis: IArg = -1) -> Tensor:
    """Hue, from 0 to 1, saturation and value. Grey has hue 0, and black has saturation 0.

    >>> ops.rgb_to_hsv([0.0, 0.5, 0.5])
    array([0.5, 1. , 0.5])
    """
    value, chroma, leader, lean = _hexagon(*unstack(_checked(x, axis), axis=axis))
    turns = (lean + 2 * leader.astype(x.dtype)) / 6
    saturation = where(value <= 0, 0, chroma / value)
    return stack(where(turns < 0, turns + 1, turns), saturation, value, axis=axis)


def _fading(hue: Any) -> list[tuple[Any, Any]]:
    """For red, green and blue: the sector of the hue as it sees it, and how far it has faded."""
    sectors = [ops.floormod(6 * hue + start, 6) for start in (5, 3, 1)]
    return [(k, ops.clipbyvalue(ops.minimum(k, 4 - k), 0, 1)) for k in sectors]


def _from_hsv_gradient(grad: Any, y: Any, x: Any, *, axis: int) -> Any:
    hue, saturation, value = unstack(x, axis=axis)
    turning: Any = 0
    faded: Any = 0
    for of_channel, (k, fade) in zip(unstack(grad, axis=axis), _fading(hue), strict=True):
        is_moving = ops.boolean_and(fade > 0, fade < 1)
        turning = turning + where(is_moving, where(k < 2, of_channel, -of_channel), 0)
        faded = faded + of_channel * fade
    of_value = grad.sum(axis) - saturation * faded
    return stack(-6 * turning * saturation * value, -value * faded, of_value, axis=axis)


@conversion(gradient=_from_hsv_gradient)
def hsv_to_rgb(x: Floats, *, axis: IArg = -1) -> Tensor:
    """The inverse of `rgb_to_hsv`. The hue goes round, so 1 is red again.

    >>> ops.hsv_to_rgb([0.5, 1.0, 0.5])
    array([0. , 0.5, 0.5])
    """
    hue, saturation, value = unstack(_checked(x, axis), axis=axis)
    return stack(*[value * (1 - saturation * fade) for _, fade in _fading(hue)], axis=axis)


Factor = Annotated[Setting, AS_INPUT]
contrast = partial(declare, family="configurable", kernel="composite", inplace=True)


def _stretched(image: Tensor, factor: Factor, first_axis: int) -> Tensor:
    check_min_rank(image, 3, "image")
    mean = image.mean(tuple(range(image.ndim)[first_axis:-1]), keepdims=True)
    return elementwise("deviation_times", image, mean, 0, factor, mean)


@contrast(gradient=lambda grad, y, image, factor: ops.adjust_contrast(grad, factor=factor))
def adjust_contrast(image: Floats, *, factor: Factor) -> Tensor:
    """Stretch each channel of [..., H, W, C] about its mean over all the images.

        y = (image - mean) * factor + mean

    >>> ops.adjust_contrast([[[1], [3]]], 2).ravel()
    array([0., 4.])
    """
    return _stretched(image, factor, 0)


@contrast(
    gradient=lambda grad, y, image, factor: ops.adjust_contrast_v2(grad, factor=factor),
    split=splitting.leading(3),
)
def adjust_contrast_v2(image: Floats, *, factor: Factor) -> Tensor:
    """`adjust_contrast` with each image's own means.

    >>> ops.adjust_contrast_v2([[[[1], [3]]], [[[5], [5]]]], 2).ravel()
    array([0., 4., 5., 5.])
    """
    return _stretched(image, factor, -3)
