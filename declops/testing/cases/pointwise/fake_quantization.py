"""Fake quantisation, as the nearest of a list of levels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference, straight_through


def _off_the_ties(draw: Draw, *shape: int) -> Any:
    """The levels of the samples are multiples of 1/4."""
    return np.rint(12 * draw.normal(*shape)) / 4 + draw.uniform(-0.1, 0.1, *shape)


@reference(
    samples=lambda draw: [
        Sample(_off_the_ties(draw, 3, 11), low=-1.05, high=2.7, bits=4),
        Sample(_off_the_ties(draw, 7), 0.5, 2.0, bits=3, narrow_range=True),
        Sample(_off_the_ties(draw, 131, 257), low=-64.75, high=-1.0),
    ],
    integers=False,
)
def fake_quant_with_min_max_vars(
    x: Array, *inputs: Any, low: Any, high: Any, bits: int, narrow_range: bool
) -> Any:
    low, high = (low, high) if inputs[0] is None else inputs
    levels = np.linspace(low, high, 2**bits - narrow_range)
    levels -= levels[abs(levels).argmin()]
    return levels[abs(x[..., None] - levels).argmin(-1)]


def _channels(draw: Draw) -> Iterator[Sample]:
    for rows in 5, 11_000:
        yield Sample(_off_the_ties(draw, rows, 3), [-1.0, 0.0, -3.0], [0.75, 1.75, -1.25], bits=3)


@reference(samples=_channels, integers=False)
def fake_quant_with_min_max_vars_per_channel(x: Array, low: Array, high: Array, **grid: Any) -> Any:
    channels = zip(np.moveaxis(x, -1, 0), low, high, strict=True)
    columns = [fake_quant_with_min_max_vars(*c, low=None, high=None, **grid) for c in channels]
    return np.stack(columns, -1)


straight_through("fake_quant_with_min_max_vars", "fake_quant_with_min_max_vars_per_channel")
