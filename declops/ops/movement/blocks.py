"""Moving blocks and patches of images, of any type, into the batch or into the channels."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Annotated, Any

import numpy as np

from declops import ops
from declops.base.errors import Status, require
from declops.base.layouts import Shape
from declops.calls.call import RawCall
from declops.declaration import declare
from declops.ops.common.checks import check_min_rank
from declops.ops.common.gradient_rules import scattered_back
from declops.ops.common.moving import IsOne, Positive, listed
from declops.ops.movement.padding import Margins, in_pairs, padded
from declops.planning import Tensor, empty
from declops.schema.annotations import I_ARG, Flag, IArgs, Range, Raw
from declops.schema.arguments import read_list
from declops.schema.splitting import by_batch
from declops.validators import validate_input_4d

Pair = Annotated[tuple[int, int], I_ARG, Range(1)]

of_images = partial(declare, validators=[validate_input_4d], split=by_batch({0: 0}, {0: 0}))


def _unpack_blocks(name: str, t_args: Sequence[float], i_args: Sequence[int]) -> dict[str, Any]:
    count, surplus = divmod(len(i_args), 3)
    require(not surplus, Status.BAD_PARAMS, f"{len(i_args)} i_args came, not 3 for each axis")
    return {"block_shape": i_args[:count], name: i_args[count:]} if count else {}


def _blocks_and_margins(
    x: Tensor,
    name: str,
    arguments: tuple[Shape, Shape],
    inputs: tuple[Tensor | None, Tensor | None],
) -> tuple[Shape, Margins]:
    blocks = listed(None if inputs[0] is not None else arguments[0], inputs[0], "block_shape")
    message = f"block_shape is {blocks}, but must hold lengths of 1 or more"
    require(min(blocks, default=0) > 0, Status.BAD_PARAMS, message)
    counts = listed(None if inputs[1] is not None else arguments[1], inputs[1], name)
    wanted = len(blocks), 2
    fits = len(counts) == prod(wanted) and (inputs[1] is None or inputs[1].shape == wanted)
    require(fits, Status.BAD_SHAPE, f"{name} is {counts}, but must have the shape {wanted}")
    check_min_rank(x, len(blocks) + 1)
    return blocks, in_pairs(counts, name)


def _offsets_first(space: Tensor, blocks: Shape) -> Tensor:
    """[batch, q * b, ..., rest] as [b, ..., batch, q, ..., rest]; a view if `space` is dense."""
    end = len(blocks) + 1
    halves = [n for size, b in zip(space.shape[1:], blocks, strict=False) for n in (size // b, b)]
    cut = space.reshape((space.shape[0], *halves, *space.shape[end:]))
    offsets = range(2, 2 * end, 2)
    return cut.transpose([*offsets, *[a for a in range(cut.ndim) if a not in offsets]])


def _square_blocks(raw: RawCall) -> RawCall:
    """libnd4j's later form: an image, its margins, and one i_arg for both sides of a block."""
    sides = read_list(I_ARG, raw.i_args)
    if len(raw.inputs) != 2 or len(sides) != 1:
        return raw
    x, margins = raw.inputs
    return raw._replace(inputs=[x, [*sides, *sides], margins], i_args=())


def _to_batch_gradient(
    grad: Any, y: Any, x: Any, *lists: Any, padding: Shape = (), **named: Any
) -> Any:
    return batch_to_space(grad, *lists, crops=padding, **named)


@declare(
    unpack=partial(_unpack_blocks, "padding"), adapt=_square_blocks, gradient=_to_batch_gradient
)
def space_to_batch(
    x: Raw,
    block_shape_input: Raw | None = None,
    padding_input: Raw | None = None,
    *,
    block_shape: IArgs = (),
    padding: IArgs = (),
) -> Tensor:
    """Pad the M axes after the batch with zeros, and make each offset in a block a batch.

        y[o * N + n, j, ...] = padded[n, j * block_shape + offset o, ...]

    `padding` holds a count before and after each axis: flat as an argument, [M, 2] as an input.
    The inputs win. Each block length must divide its padded axis. If there is only one i_arg, it is
    the side of a square block, and the second input is the padding.

    libnd4j drops the remainder of an axis.

    >>> ops.space_to_batch([[1, 2, 3]], block_shape=2, padding=(0, 1))
    array([[1, 3],
           [2, 0]])
    """
    inputs = block_shape_input, padding_input
    blocks, margins = _blocks_and_margins(x, "padding", (block_shape, padding), inputs)
    space = padded(x, [(0, 0), *margins] + [(0, 0)] * (x.ndim - len(blocks) - 1))
    message = f"block_shape is {blocks}, which does not divide the padded shape {space.shape}"
    pairs = zip(space.shape[1:], blocks, strict=False)
    require(not any(size % block for size, block in pairs), Status.BAD_SHAPE, message)
    moved = _offsets_first(space, blocks)
    return moved.reshape((prod(blocks) * x.shape[0], *moved.shape[len(blocks) + 1 :]))


def _to_space_gradient(
    grad: Any, y: Any, x: Any, *lists: Any, crops: Shape = (), **named: Any
) -> Any:
    return space_to_batch(grad, *lists, padding=crops, **named)


@declare(unpack=partial(_unpack_blocks, "crops"), adapt=_square_blocks, gradient=_to_space_gradient)
def batch_to_space(
    x: Raw,
    block_shape_input: Raw | None = None,
    crops_input: Raw | None = None,
    *,
    block_shape: IArgs = (),
    crops: IArgs = (),
) -> Tensor:
    """The inverse of `space_to_batch`, with `crops` cut off where that pads.

    >>> ops.batch_to_space([[1, 3], [2, 0]], block_shape=2, crops=(0, 1))
    array([[1, 2, 3]])
    """
    inputs = block_shape_input, crops_input
    blocks, margins = _blocks_and_margins(x, "crops", (block_shape, crops), inputs)
    batch, surplus = divmod(x.shape[0], prod(blocks))
    message = f"the batch of {x.shape[0]} is no multiple of the size of a block {blocks}"
    require(not surplus, Status.BAD_SHAPE, message)
    sizes = [size * block for size, block in zip(x.shape[1:], blocks, strict=False)]
    kept = [slice(a, size - b) for size, (a, b) in zip(sizes, margins, strict=True)]
    message = f"crops is {margins}, which is more than the lengths {sizes}"
    require(all(part.start <= part.stop for part in kept), Status.BAD_PARAMS, message)
    space = empty((batch, *sizes, *x.shape[len(blocks) + 1 :]), x.dtype)
    moved = _offsets_first(space, blocks)
    moved.assign(x.reshape(moved.shape))
    return space[(slice(None), *kept)]


@declare(kernel="composite", gradient=_to_batch_gradient)
def space_to_batch_nd(x: Raw, block_shape: Raw, padding: Raw) -> Tensor:
    """`space_to_batch`, with its lists as inputs.

    >>> ops.space_to_batch_nd([[1, 2, 3]], [2], [[0, 1]])
    array([[1, 3],
           [2, 0]])
    """
    return space_to_batch(x, block_shape, padding)


@declare(kernel="composite", gradient=_to_space_gradient)
def batch_to_space_nd(x: Raw, block_shape: Raw, crops: Raw) -> Tensor:
    """`batch_to_space`, with its lists as inputs.

    >>> ops.batch_to_space_nd([[1, 3], [2, 0]], [2], [[0, 1]])
    array([[1, 2, 3]])
    """
    return batch_to_space(x, block_shape, crops)


def _swap_blocks(x: Tensor, block: int, channels_last: bool, *, to_depth: bool) -> Tensor:
    nhwc = (0, 1, 2, 3) if channels_last else (0, 2, 3, 1)
    n, h, w, c = x.transpose(nhwc).shape
    if to_depth:
        message = f"block_size is {block}, but must divide the height {h} and the width {w}"
        require(h % block == w % block == 0, Status.BAD_SHAPE, message)
        cut = n, h // block, block, w // block, block, c
        shape = n, h // block, w // block, c * block**2
    else:
        message = f"block_size is {block}, but its square must divide the {c} channels"
        require(c % block**2 == 0, Status.BAD_SHAPE, message)
        cut = n, h, w, block, block, c // block**2
        shape = n, h * block, w * block, c // block**2
    swapped = x.transpose(nhwc).reshape(cut).moveaxis(2, 3)
    y = empty([shape[nhwc.index(axis)] for axis in range(4)], x.dtype)
    y.transpose(nhwc).reshape(swapped.shape).assign(swapped)
    return y


@of_images(gradient=lambda grad, y, x, **arguments: ops.depth_to_space(grad, **arguments))
def space_to_depth(x: Raw, *, block_size: Positive, channels_last: IsOne = True) -> Tensor:
    """Make each square block of pixels one pixel, with all their channels.

        y[n, h, w, (u * b + v) * C + c] = x[n, h * b + u, w * b + v, c]

    Without `channels_last` the channels are axis 1, and are numbered in the same way. As an i_arg,
    only 1 is true.

    >>> ops.space_to_depth([[[[1], [2]], [[3], [4]]]], block_size=2)
    array([[[[1, 2, 3, 4]]]])
    """
    return _swap_blocks(x, block_size, channels_last, to_depth=True)


@of_images(gradient=lambda grad, y, x, **arguments: space_to_depth(grad, **arguments))
def depth_to_space(x: Raw, *, block_size: Positive, channels_last: IsOne = True) -> Tensor:
    """The inverse of `space_to_depth`.

    >>> ops.depth_to_space([[[[1, 2, 3, 4]]]], block_size=2)[0, :, :, 0]
    array([[1, 2],
           [3, 4]])
    """
    return _swap_blocks(x, block_size, channels_last, to_depth=False)


def _patches_gradient(grad: Any, y: Any, x: Any, **window: Any) -> Any:
    batch, height, width, channels = x.shape
    # Pixels are numbered from 1, which leaves 0 for the padding.
    numbers = np.arange(1, height * width + 1).reshape(1, height, width, 1)
    sources = extract_image_patches(numbers, **window)[0]
    taps = grad.reshape((batch, *sources.shape, channels))
    return scattered_back(taps, sources, 1, height * width + 1)[:, 1:].reshape(x.shape)


@of_images(gradient=_patches_gradient)
def extract_image_patches(
    x: Raw,
    *,
    kernel_size: Pair,
    strides: Pair = (1, 1),
    dilations: Pair = (1, 1),
    same: Flag = False,
) -> Tensor:
    """The window around each output pixel of NHWC images, as that pixel's channels.

        y[n, i, j, (u * kernel_w + v) * C + c]
            = x[n, i * stride_h + u * dilation_h - top, j * stride_w + v * dilation_w - left, c]

    With `same`, zeros are added so that each axis has `ceil(length / stride)` windows, the odd
    one at the end. Without, a window must fit the image.

    libnd4j never pads, and scrambles windows that overhang the edge.

    >>> ops.extract_image_patches([[[[1], [2], [3]]]], kernel_size=(1, 2))
    array([[[[1, 2],
             [2, 3]]]])
    """
    counts, margins = [], []
    for size, taps, stride, gap in zip(x.shape[1:3], kernel_size, strides, dilations, strict=True):
        extent = (taps - 1) * gap + 1
        message = f"a window that spans {extent} does not fit an axis of length {size}"
        require(same or extent <= size, Status.BAD_SHAPE, message)
        counts.append(-(-size // stride) if same else (size - extent) // stride + 1)
        extra = max((counts[-1] - 1) * stride + extent - size, 0)
        margins.append((extra // 2, extra - extra // 2))
    x = padded(x, [(0, 0), *margins, (0, 0)])
    (batch, *_, channels), (image, row, column, channel) = x.shape, x.strides
    steps = row * strides[0], column * strides[1], row * dilations[0], column * dilations[1]
    windows = x.restrided((batch, *counts, *kernel_size, channels), (image, *steps, channel))
    return windows.reshape((batch, *counts, prod(kernel_size) * channels))
