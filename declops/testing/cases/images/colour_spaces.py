"""Colour spaces, pixel by pixel, and contrast."""

import colorsys
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference


def _images(draw: Draw) -> Iterator[Sample]:
    for shape, axis in ((3,), 0), ((2, 5, 3), -1), ((2, 3, 4, 5), 1), ((0, 3), 1), ((7000, 3), 1):
        yield Sample(draw.uniform(0, 1, *shape), axis=axis)


def _define(name: str, function: Callable[..., Any], **options: Any) -> None:
    @reference(name, samples=_images, **options)
    def convert(x: Array, *, axis: int) -> Any:
        pixels = np.moveaxis(x, axis, -1)
        found = np.array([function(*pixel) for pixel in [*pixels.reshape(-1, 3), (0, 0, 0)]])
        return np.moveaxis(found[:-1].reshape(*pixels.shape[:-1], found.shape[1]), -1, axis)


# The spaces by their definitions. YIQ is YUV with its chroma turned and mirrored.
_U, _V, _TURN = 0.492111, 0.877283, math.radians(33)


def _to_yuv(r: float, g: float, b: float) -> Any:
    y = 0.299 * r + 0.587 * g + 0.114 * b
    return y, _U * (b - y), _V * (r - y)


def _from_yuv(y: float, u: float, v: float) -> Any:
    r, b = y + v / _V, y + u / _U
    return r, (y - 0.299 * r - 0.114 * b) / 0.587, b


def _turned(y: float, u: float, v: float) -> Any:
    """Between YUV and YIQ, either way."""
    return y, v * math.cos(_TURN) - u * math.sin(_TURN), v * math.sin(_TURN) + u * math.cos(_TURN)


_define("rgb_to_yuv", _to_yuv)
_define("yuv_to_rgb", _from_yuv)
_define("rgb_to_yiq", lambda *rgb: _turned(*_to_yuv(*rgb)))
_define("yiq_to_rgb", lambda *yiq: _from_yuv(*_turned(*yiq)))
_define("rgb_to_grs", lambda r, g, b: [0.2989 * r + 0.587 * g + 0.114 * b])
_define("rgb_to_hsv", colorsys.rgb_to_hsv)
_define("hsv_to_rgb", colorsys.hsv_to_rgb, extremes=False)


def _contrasts(draw: Draw) -> Iterator[Sample]:
    return (
        Sample(3 * draw.normal(*shape), factor=1.5)
        for shape in ((4, 5, 2), (2, 3, 4, 3), (4, 50, 60, 3))
    )


def _stretch(first_axis: int, image: Array, *, factor: float) -> Any:
    mean = image.mean(tuple(range(image.ndim)[first_axis:-1]), keepdims=True)
    return mean + factor * (image - mean)


reference("adjust_contrast", samples=_contrasts)(partial(_stretch, 0))
reference("adjust_contrast_v2", samples=_contrasts)(partial(_stretch, -3))
