"""Windows by their definition, for the references of poolings and convolutions."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from declops.base.dtypes import Array


def positions(
    sizes: Sequence[int],
    kernel_size: Sequence[int],
    strides: Sequence[int],
    padding: Any,
    dilations: Sequence[int] = (1, 1, 1),
    same: bool = False,
    counts: Sequence[int] | None = None,
    causal: bool = False,
) -> list[Array]:
    """For each axis, the position that each tap of each window reads, as [taps, windows]."""
    found = []
    for axis, (size, taps, stride) in enumerate(zip(sizes, kernel_size, strides, strict=True)):
        extent = (taps - 1) * dilations[axis] + 1
        if causal:
            count, pad = -(-size // stride), extent - 1
        elif same or padding == "same":
            count = counts[axis] if counts else -(-size // stride)
            pad = int(((count - 1) * stride + extent - size) / 2)
        else:
            pad = padding[axis]
            count = counts[axis] if counts else (size + 2 * pad - extent) // stride + 1
        found.append(
            np.add.outer(np.arange(taps) * dilations[axis], np.arange(count) * stride - pad)
        )
    return found


def pixel_numbers(sizes: Sequence[int], per_axis: Sequence[Array]) -> Array:
    """The pixel that each tap reads, or -1 if it is outside, as [all taps, *windows]."""
    rank = len(sizes)
    number, real = np.array(0), np.array(True)
    for axis, (size, at) in enumerate(zip(sizes, per_axis, strict=True)):
        at = np.expand_dims(at, [k for k in range(2 * rank) if k % rank != axis])
        number, real = number * size + at, real & (at >= 0) & (at < size)
    return np.where(real, number, -1).reshape(prod(number.shape[:rank]), *number.shape[rank:])


def gather(x: Array, pixels: Array, outside: Any = 0) -> Array:
    """The taps of [N, C, ...], as [N, C, all taps, *windows]."""
    flat = x.reshape(*x.shape[:2], prod(x.shape[2:]))
    return np.concatenate([flat, np.full((*x.shape[:2], 1), outside, x.dtype)], 2)[:, :, pixels]


def scatter(taps: Array, pixels: Array, sizes: Sequence[int]) -> Array:
    """The transpose of `gather`."""
    flat = np.zeros((*taps.shape[:2], prod(sizes) + 1), taps.dtype)
    where: Any = np.s_[:, :, pixels]
    np.add.at(flat, where, taps)
    return flat[..., :-1].reshape(*taps.shape[:2], *sizes)


def first(x: Array, channels_last: bool) -> Array:
    return np.moveaxis(x, -1, 1) if channels_last else x


def restored(y: Array, channels_last: bool) -> Array:
    return np.moveaxis(y, 1, -1) if channels_last else y
