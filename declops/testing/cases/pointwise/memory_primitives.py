"""reorder and scaled_sum. Blocked layouts have tests of their own."""

from collections.abc import Iterator
from typing import Any

from declops.base.dtypes import Array
from declops.testing.case import ELEMENTWISE_SHAPES, Draw, Sample, each_shape, reference


@reference(samples=each_shape([(2, 3, 4, 5), (0, 3, 1, 2), (3, 35, 17, 19)], 1, {"layout": "nhwc"}))
def reorder(src: Array, **_: Any) -> Array:
    return src


def _sums(draw: Draw) -> Iterator[Sample]:
    for shape in ELEMENTWISE_SHAPES:
        yield Sample(draw.normal(*shape))
        crossing = draw.normal(*shape[::-1]).T
        yield Sample(draw.normal(*shape), crossing, draw.normal(*shape), scales=(2.0, -0.5, 3.0))


@reference(samples=_sums)
def scaled_sum(*srcs: Array, scales: tuple[float, ...] | None) -> Any:
    return sum(scale * x for scale, x in zip(scales or [1] * len(srcs), srcs, strict=True))
