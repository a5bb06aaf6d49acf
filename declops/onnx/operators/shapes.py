"""Shapes, views, and joining."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from declops.base.errors import Status, require
from declops.graph.traced import Traced
from declops.onnx.reading import supports
from declops.onnx.table import (
    composite,
    integers,
    number,
    operator,
    ops,
    padded,
    sized,
)

composite("CenterCropPad")

operator("Shape")(lambda x, *, start=0, end=None: np.array(x.shape[start:end], np.int64))
operator("Size")(lambda x: np.array(x.size, np.int64))
operator("Transpose")(lambda x, *, perm=None: x.transpose(perm) if perm else x.T)


@operator("Reshape")
def reshape(x: Any, shape: Any, *, allowzero: int = 0) -> Any:
    return x.reshape([n or (0 if allowzero else x.shape[k]) for k, n in enumerate(integers(shape))])


@operator("Flatten")
def flatten(x: Any, *, axis: int = 1) -> Any:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze")
def squeeze(x: Any, axes: Any = None) -> Any:
    return x.squeeze(None if axes is None else (*integers(axes),))


@operator("Unsqueeze")
def unsqueeze(x: Any, axes: Any) -> Any:
    listed, shape = integers(axes), list(x.shape)
    for axis in sorted(normalize_axis_index(each, x.ndim + len(listed)) for each in listed):
        shape.insert(axis, 1)
    return x.reshape(shape)


@operator("Expand")
def expand(x: Any, shape: Any) -> Any:
    return np.broadcast_to(x, sized(np.broadcast_shapes(x.shape, sized(integers(shape)))))


@operator("Tile")
def tile(x: Any, repeats: Any) -> Any:
    counts = integers(repeats)
    sized(n * count for n, count in zip(x.shape, counts, strict=True))
    return np.tile(x, counts)


@operator("Concat")
def concat(*xs: Any, axis: int) -> Any:
    sized([sum(x.size for x in xs)])
    return ops.concat(*xs, axis=axis) if Traced in map(type, xs) else np.concatenate(xs, axis)


@operator("Split")
def split(x: Any, split: Any = None, *, axis: int = 0, num_outputs: int = 0, outputs: int) -> Any:
    axis, count = normalize_axis_index(axis, x.ndim), min(num_outputs or outputs, 1 << 16)
    sizes = [-(-x.shape[axis] // count)] * count if split is None else integers(split)
    message = f"the sizes {sizes} do not add up to {x.shape[axis]}"
    adds_up = split is None or (sum(sizes) == x.shape[axis] and min(sizes) >= 0)
    require(adds_up, Status.BAD_SHAPE, message)
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [x[(*[slice(None)] * axis, slice(*each))] for each in edges]


@operator("Slice")
def slice_(x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    starts, key = integers(starts), [slice(None)] * x.ndim
    axes = range(len(starts)) if axes is None else integers(axes)
    steps = [1] * len(starts) if steps is None else integers(steps)
    for axis, start, end, step in zip(axes, starts, integers(ends), steps, strict=True):
        length = x.shape[axis]
        chosen = range(length)[max(start, -length) : end : step]
        stop = None if chosen.stop < 0 else chosen.stop
        step = step if len(chosen) > 1 else np.sign(step).item()
        key[axis] = slice(chosen.start, stop, step) if chosen else slice(0)
    return x[(*key, ...)]


@operator("Pad")
def pad(x: Any, pads: Any, value: Any = None, axes: Any = None, *, mode: str = "constant") -> Any:
    amounts = np.zeros((x.ndim, 2), np.int64)
    amounts[slice(None) if axes is None else integers(axes)] = np.reshape(integers(pads), (2, -1)).T
    if mode == "constant":
        return padded(x, amounts.tolist(), 0 if value is None else number(value))
    supports(mode in ("edge", "reflect", "wrap"), f"padding by {mode!r}")
    x = padded(x, np.minimum(amounts, 0).tolist())
    sized(map(int, amounts.clip(0).sum(1) + x.shape))
    return np.pad(x, amounts.clip(0), mode)  # type: ignore[call-overload]


@operator("DepthToSpace")
def depth_to_space(x: Any, *, blocksize: int, mode: str = "DCR") -> Any:
    n, channels, height, width = x.shape
    b, c = blocksize, channels // blocksize**2
    apart, order = {"DCR": ((b, b, c), (3, 4, 1, 5, 2)), "CRD": ((c, b, b), (1, 4, 2, 5, 3))}[mode]
    return (
        x.reshape(n, *apart, height, width)
        .transpose(0, *order)
        .reshape(n, c, height * b, width * b)
    )


@operator("SpaceToDepth")
def space_to_depth(x: Any, *, blocksize: int, mode: str = "DCR") -> Any:
    (n, c, height, width), b = x.shape, blocksize
    order = {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)}[mode]
    blocks = x.reshape(n, c, height // b, b, width // b, b).transpose(order)
    return blocks.reshape(n, c * b * b, height // b, width // b)


@operator("Trilu")
def triangle(x: Any, k: Any = None, *, upper: int = 1) -> Any:
    return (ops.triu if upper else ops.tril)(x, diagonal=0 if k is None else number(k))


@operator("ReverseSequence")
def reverse_sequence(x: Any, lengths: Any, *, batch_axis: int = 1, time_axis: int = 0) -> Any:
    return ops.reverse_sequence(x, lengths, seq_axis=time_axis, batch_axis=batch_axis)
