"""Hue and saturation, by way of the usual conversion to HSV and back."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference


def _samples(draw: Draw, name: str, amounts: list[float]) -> Iterator[Sample]:
    shapes = [(3, 5, 7), (2, 4, 5, 3), (2, 3, 0, 4), (90, 91, 3), (3, 3, 50, 51)]
    for shape, amount in zip(shapes, amounts, strict=True):
        yield Sample(draw.uniform(0, 9, *shape), channels_last=shape[-1] == 3, **{name: amount})
    yield Sample(draw.uniform(0, 9, 3, 4, 5), [1.3])
    yield Sample(draw.uniform(0, 9, 3, 1, 1))


def _adjust(image: Array, channels_last: bool, turn: Any = 0, factor: Any = 1) -> Any:
    axis = -1 if channels_last else -3
    r, g, b = rgb = np.moveaxis(image, axis, 0)
    v, c = rgb.max(0), np.ptp(rgb, 0)
    sixths = np.select([c == 0, v == r, v == g], [0, (g - b) / c, 2 + (b - r) / c], 4 + (r - g) / c)
    sector, part = np.divmod((sixths + 6 * turn) % 6, 1)
    s = np.where(c == 0, 0, np.clip(factor * c / v, 0, 1))
    p, q, t = v * (1 - s), v * (1 - s * part), v * (1 - s * (1 - part))
    table = [(v, t, p), (q, v, p), (p, v, t), (p, q, v), (t, p, v), (v, p, q)]
    return np.moveaxis(np.choose(sector.astype(int) % 6, np.array(table)), 0, axis)


def _amount(argument: Any, given: Any, default: float) -> Any:
    return argument if argument is not None else default if given is None else given.item()


@reference(samples=partial(_samples, name="delta", amounts=[0.3, -2.45, 0.1, 0.9, -0.05]))
def adjust_hue(image: Array, delta_input: Any, *, delta: Any, channels_last: bool) -> Any:
    return _adjust(image, channels_last, turn=_amount(delta, delta_input, 0))


@reference(samples=partial(_samples, name="factor", amounts=[0.3, 1.7, 1.0, -1.0, 2.0]))
def adjust_saturation(image: Array, factor_input: Any, *, factor: Any, channels_last: bool) -> Any:
    return _adjust(image, channels_last, factor=_amount(factor, factor_input, 1))
