"""Cropping, choosing and drawing boxes in images of [N, H, W, C].

A box is (y1, x1, y2, x2). To crop and to draw, 0 is the first pixel of an axis and 1 is its last.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import product
from math import inf
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from declops import ops
from declops.base.dtypes import FLOAT64, INT64, floating, widened
from declops.base.errors import Status, require
from declops.declaration import declare
from declops.ops.common.checks import check_rank, check_shape
from declops.ops.common.gradient_rules import scattered_back
from declops.ops.common.moving import Count
from declops.ops.images.resizing import InputSize
from declops.ops.movement.indexing import gather
from declops.ops.pointwise.conditions import where
from declops.planning import Tensor, as_indices, constant, empty, launch
from declops.schema.annotations import AS_INPUT, I_ARG, Floats, Range, Raw, Setting, TArg
from declops.schema.descriptor import Trait

Limit = Annotated[Count, AS_INPUT]
Threshold = Annotated[TArg, AS_INPUT, Range()]


class _Grid(NamedTuple):
    """The outputs of all boxes along one axis, in shapes that broadcast to [boxes, h, w, 1]."""

    shares: Any  # of the way from a box's first edge to its second
    inside: Any
    pixels: list[Any]
    weights: list[Any]


def _grid(boxes: Any, axis: int, length: int, size: int, method: str) -> _Grid:
    shares = np.linspace(0, 1, size) if size > 1 else np.array([0.5])
    shares = shares.reshape(size, *[1] * (2 - axis))
    first, second = (boxes[:, k, None, None, None].astype(FLOAT64) for k in (axis, axis + 2))
    positions = (first * (1 - shares) + second * shares) * (length - 1)
    inside = ops.boolean_and(positions >= 0, positions <= length - 1)
    positions = where(inside, positions, 0)
    if method == "nearest":
        return _Grid(shares, inside, [ops.floor(positions + 0.5)], [ops.ones_as(positions)])
    low = ops.floor(positions)
    fraction = positions - low
    return _Grid(shares, inside, [low, ops.ceil(positions)], [1 - fraction, fraction])


def _grids(shape: Any, boxes: Any, size: Any, method: str) -> list[_Grid]:
    return [_grid(boxes, axis, shape[1 + axis], size[axis], method) for axis in range(2)]


def _corners(
    shape: Any, sources: Any, rows: _Grid, columns: _Grid
) -> Iterator[tuple[int, int, Any]]:
    """For each of the neighbours of an output, which it is, and its place among all pixels."""
    top = sources[:, None, None, None].astype(FLOAT64) * shape[1]
    for (i, y), (j, x) in product(enumerate(rows.pixels), enumerate(columns.pixels)):
        yield i, j, ((top + y) * shape[2] + x).astype(INT64)[..., 0]


def _pixels(image: Any) -> Any:
    return image.reshape((image.shape[0] * image.shape[1] * image.shape[2], image.shape[3]))


def _crop_gradient(
    grad: Any, y: Any, image: Any, boxes: Any, sources: Any, *, size: Any, method: str, **_: Any
) -> Any:
    rows, columns = grids = _grids(image.shape, boxes, size, method)
    grad, pixels = where(ops.boolean_and(rows.inside, columns.inside), grad, 0), _pixels(image)
    of_image, slopes = [], [0, 0]
    for i, j, places in _corners(image.shape, sources, rows, columns):
        weight = (rows.weights[i] * columns.weights[j]).astype(grad.dtype)
        of_image.append(scattered_back(grad * weight, places, 0, len(pixels)))
        seen = (grad * gather(pixels, places)).sum(-1, keepdims=True)
        slopes = [
            slopes[0] + (2 * i - 1) * seen * columns.weights[j],
            slopes[1] + (2 * j - 1) * seen * rows.weights[i],
        ]
    of_edges = [
        (slopes[axis] * (grids[axis].shares if edge else 1 - grids[axis].shares)).sum((1, 2))
        * (image.shape[1 + axis] - 1)
        for edge, axis in product(range(2), range(2))
    ]
    of_boxes = ops.concat(*of_edges, axis=1) if method == "bilinear" else None
    return ops.mergeadd(*of_image).reshape(image.shape), of_boxes


@declare(kernel="composite", gradient=_crop_gradient)
def crop_and_resize(
    image: Raw,
    boxes: Raw,
    sources: Raw,
    *,
    size: InputSize,
    method: Annotated[Literal["bilinear", "nearest"], I_ARG] = "bilinear",
    outside: Setting = 0.0,
) -> Tensor:
    """Each of the `boxes` [B, 4] of the image that `sources` [B] names, resized to `size`.

    The first and the last output lie on the box's edges, or a single one at its middle. One that
    lies beyond the image is `outside`. The result has the type of the image.

    >>> ops.crop_and_resize([[[[0.0], [4.0]]]], [[0, 0.5, 0, 1.5]], [0], (1, 3), outside=-1).ravel()
    array([ 2.,  4., -1.])
    """
    check_rank(image, 4, "image")
    check_rank(sources, 1, "sources")
    check_shape(boxes, [len(sources), 4], "boxes")
    message = f"image has shape {image.shape}, and so no pixels"
    require(min(image.shape[1:3]), Status.BAD_SHAPE, message)
    y = empty((len(boxes), *size, image.shape[3]), image.dtype)
    sources = as_indices(sources, "sources", 0, len(image) - 1)
    rows, columns = _grids(image.shape, boxes, size, method)
    working = widened(floating(image.dtype))
    taps = {
        (i, j): gather(_pixels(image), places)
        for i, j, places in _corners(image.shape, sources, rows, columns)
    }

    def between(first: Tensor, second: Tensor, grid: _Grid) -> Tensor:
        first, share = first.astype(working), grid.weights[1].astype(working)
        blend: Tensor = first + (second.astype(working) - first) * share
        return blend

    crops = taps[0, 0]
    if method == "bilinear":
        upper, lower = (between(taps[i, 0], taps[i, 1], columns) for i in range(2))
        crops = between(upper, lower, rows)
    beyond = empty([], image.dtype).assign(outside)
    is_inside = ops.boolean_and(rows.inside, columns.inside)
    return y.assign(where(is_inside, crops.astype(image.dtype), beyond))


def _suppress(
    scores: Tensor, limit: int, threshold: float, score_threshold: float, **given: Any
) -> Tensor:
    kept = empty([min(limit, scores.size)], INT64)
    launch(
        "suppress",
        scores.dtype,
        order=ops.argsort(scores, descending=True),
        eligible=scores > score_threshold,
        kept=kept,
        count=scores.size,
        limit=kept.size,
        threshold=threshold,
        scratch_bytes=5 * kept.size * scores.dtype.itemsize,
        scratch_users=1,
        **given,
    )
    found = kept.values()
    return constant(found[found >= 0])


suppression = partial(declare, outputs=["indices"])


@suppression()
def non_max_suppression(
    boxes: Floats,
    scores: Floats,
    *,
    limit: Limit,
    threshold: Annotated[TArg, AS_INPUT, Range(0, 1)] = 0.5,
    score_threshold: Threshold = -inf,
) -> Tensor:
    """The positions of up to `limit` boxes, best first, that no better one of them overlaps much.

    A box is dropped if its intersection over union with one that is kept exceeds `threshold`, or
    if its score is not above `score_threshold`. Of equal scores, the first is the better.

    libnd4j sizes the result before it drops any box.

    >>> ops.non_max_suppression([[0, 0, 2, 2], [0, 0, 2, 3], [5, 5, 6, 6]], [0.8, 0.9, 0.1], 3)
    array([1, 2])
    """
    check_rank(scores, 1, "scores")
    check_shape(boxes, [scores.size, 4], "boxes")
    return _suppress(scores, limit, threshold, score_threshold, boxes=boxes, overlaps=None)


@suppression(kernel="composite", obscure=True)
def non_max_suppression_v3(
    boxes: Floats,
    scores: Floats,
    *,
    limit: Limit,
    threshold: Annotated[TArg, AS_INPUT, Range(0, 1)] = 0.5,
    score_threshold: Threshold = -inf,
) -> Tensor:
    """`non_max_suppression` under another name.

    >>> ops.non_max_suppression_v3([[0, 0, 2, 2], [5, 5, 6, 6]], [0.8, 0.1], 2, score_threshold=0.5)
    array([0])
    """
    return non_max_suppression(
        boxes, scores, limit=limit, threshold=threshold, score_threshold=score_threshold
    )


@suppression()
def non_max_suppression_overlaps(
    overlaps: Floats,
    scores: Floats,
    *,
    limit: Limit,
    threshold: Threshold = 0.5,
    score_threshold: Threshold = -inf,
) -> Tensor:
    """`non_max_suppression`, where `overlaps[i, j]` is how much box i is overlapped by box j.

    libnd4j sizes the result by other thresholds than those given.

    >>> ops.non_max_suppression_overlaps([[1, 0.7], [0.7, 1]], [0.8, 0.9], 2)
    array([1])
    """
    check_rank(scores, 1, "scores")
    check_shape(overlaps, scores.shape * 2, "overlaps")
    return _suppress(scores, limit, threshold, score_threshold, boxes=None, overlaps=overlaps)


@declare(traits=Trait.INTERNAL)
def outlines(boxes: Floats, *, size: tuple[int, int]) -> Tensor:
    """For each pixel, the last box whose outline covers it, or -1."""
    (images, count, _), (height, width) = boxes.shape, size
    owners = empty([images, *size], INT64)
    corners = boxes * np.array([height - 1, width - 1] * 2, boxes.dtype)
    launch(
        "outline_boxes",
        boxes.dtype,
        corners=corners,
        owners=owners,
        images=images,
        boxes=count,
        height=height,
        width=width,
    )
    return owners


def _drawing_gradient(grad: Any, y: Any, images: Any, boxes: Any, colours: Any) -> Any:
    owners = outlines(boxes, size=images.shape[1:3])
    is_drawn, count = (owners >= 0)[..., None], len(colours)
    of_used = scattered_back(where(is_drawn, grad, 0), ops.floormod(owners, count), 0, count)
    of_colours = ops.pad(of_used, [(0, 0), (0, colours.shape[1] - y.shape[3])])
    return where(is_drawn, 0, grad), None, of_colours


@declare(family="plain", inplace=True, gradient=_drawing_gradient)
def draw_bounding_boxes(images: Raw, boxes: Raw, colours: Raw) -> Tensor:
    """The images with the outlines of their `boxes` [N, B, 4], one pixel wide.

    The boxes take the rows of `colours` in turn, of which the first C columns count. A later box
    covers an earlier one, and one whose corners are the wrong way round is left out.

    >>> ops.draw_bounding_boxes(np.zeros((1, 3, 4, 1), int), [[[0, 0, 1, 0.7]]], [[7]])[0, :, :, 0]
    array([[7, 7, 7, 0],
           [7, 0, 7, 0],
           [7, 7, 7, 0]])
    """
    check_rank(images, 4, "images")
    check_rank(boxes, 3, "boxes")
    check_rank(colours, 2, "colours")
    check_shape(boxes, [len(images), boxes.shape[1], 4], "boxes")
    channels = images.shape[3]
    message = f"colours has shape {colours.shape}, but needs a row of at least {channels} channels"
    require(len(colours) and colours.shape[1] >= channels, Status.BAD_SHAPE, message)
    owners = outlines(boxes, size=images.shape[1:3])
    paint = gather(colours[:, :channels].astype(images.dtype), ops.floormod(owners, len(colours)))
    return where((owners >= 0)[..., None], paint, images)
