"""Boxes, one at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference


def _crops(draw: Draw) -> Iterator[Sample]:
    for method, size in product(["bilinear", "nearest"], [(3, 4), (1, 2)]):
        inputs = 3 * draw.normal(2, 5, 6, 3), draw.uniform(-0.2, 1.2, 7, 4), draw.integers(0, 2, 7)
        yield Sample(*inputs, size=size, method=method, outside=2)


@reference(samples=_crops, integers=False)
def crop_and_resize(
    image: Array, boxes: Array, sources: Array, *, size: Any, method: str, outside: float
) -> Any:
    def weights(first: float, second: float, count: int, length: int) -> Any:
        shares = np.linspace(first, second, count) if count > 1 else [(first + second) / 2]
        at, pixels = np.reshape(shares, (-1, 1)) * (length - 1), np.arange(length)
        is_nearest = pixels == np.floor(at + 0.5)
        rows = is_nearest if method == "nearest" else np.maximum(1 - abs(at - pixels), 0)
        return np.where((at >= 0) & (at <= length - 1), rows, np.nan)

    y = np.zeros((len(boxes), *size, image.shape[3]))
    for k, (y1, x1, y2, x2) in enumerate(boxes):
        rows = weights(y1, y2, size[0], image.shape[1])
        columns = weights(x1, x2, size[1], image.shape[2])
        y[k] = np.einsum("ih,jw,hwc->ijc", rows, columns, image[sources[k]])
    return np.nan_to_num(y, nan=outside)


def _overlaps(boxes: Array) -> Any:
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    shared = (np.minimum(high, high[:, None]) - np.maximum(low, low[:, None])).clip(0).prod(-1)
    areas = (high - low).prod(-1)
    return shared / np.maximum(areas + areas[:, None] - shared, 1e-30)


def _candidates(draw: Draw, form: Callable[[Array], Array] = np.asarray) -> Iterator[Sample]:
    for count, limit, threshold, least in (
        (0, 3, 0.5, 0),
        (9, 20, 0.1, -1),
        (60, 50, 0.31, -9),
        (30, 4, 0.5, 0),
    ):
        boxes = form(draw.integers(0, 12, count, 4).astype(float))
        yield Sample(
            boxes,
            draw.normal(count).round(1),
            limit=limit,
            threshold=threshold + 0.013,
            score_threshold=least,
        )


@reference("non_max_suppression_overlaps", samples=partial(_candidates, form=_overlaps))
def _suppress(
    overlaps: Array, scores: Array, *, limit: int, threshold: float, score_threshold: float
) -> Any:
    kept: list[int] = []
    for k in np.argsort(-scores, kind="stable"):
        if scores[k] > score_threshold and not (overlaps[k, kept] > threshold).any():
            kept.append(k)
    return np.array(kept[:limit], int)


@reference("non_max_suppression", "non_max_suppression_v3", samples=_candidates)
def non_max_suppression(boxes: Array, scores: Array, **arguments: Any) -> Any:
    return _suppress(_overlaps(boxes), scores, **arguments)


def _drawings(draw: Draw) -> Iterator[Sample]:
    for channels in 1, 3:
        corners = np.sort(draw.integers(-2, 11, 2, 5, 2, 2) + 0.5, 2).reshape(2, 5, 4) / 8
        corners[0, 0] = corners[0, 0, [2, 3, 0, 1]]
        yield Sample(3 * draw.normal(2, 9, 9, channels), corners, 3 * draw.normal(2, 3))


@reference(samples=_drawings)
def draw_bounding_boxes(images: Array, boxes: Array, colours: Array) -> Any:
    y, (height, width, channels) = images.copy(), images.shape[1:]
    rows, columns = np.mgrid[:height, :width]
    for n, k in np.ndindex(boxes.shape[:2]):
        top, left, bottom, right = (boxes[n, k] * ([height - 1, width - 1] * 2)).astype(int)
        within = (top <= rows) & (rows <= bottom) & (left <= columns) & (columns <= right)
        on_edge = np.isin(rows, [top, bottom]) | np.isin(columns, [left, right])
        y[n, within & on_edge] = colours[k % len(colours), :channels]
    return y
