"""Padding an array of any type.

Row a of `padding`, which has shape [rank, 2], says how many elements to add before and after
axis a. For a vector, any two numbers will do. The modes are those of `numpy.pad`:

| mode | `[a, b, c]` padded by 2 and 1 | the most that a side of an axis of length n takes |
|---|---|---|
| constant | `v v a b c v` | any number |
| reflect | `c b a b c b` | n - 1 |
| symmetric | `b a a b c c` | n |
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np

from declops.base.errors import Status, require
from declops.base.layouts import Shape
from declops.declaration import declare
from declops.ops.common.gradient_rules import scattered_back
from declops.ops.common.moving import along, listed
from declops.planning import Tensor, empty
from declops.schema.annotations import AS_INPUT, I_ARG, Flag, Raw, Setting

Mode = Annotated[Literal["constant", "reflect", "symmetric"], I_ARG]
Margins = Sequence[tuple[int, int]]


def in_pairs(counts: Shape, name: str) -> Margins:
    message = f"{name} holds {min(counts, default=0)}; a count cannot be negative"
    require(min(counts, default=0) >= 0, Status.BAD_PARAMS, message)
    return list(zip(counts[::2], counts[1::2], strict=True))


def padded(x: Tensor, margins: Margins, mode: str = "constant", value: Setting = 0) -> Tensor:
    """`x` with a margin before and after each axis. With no margins it is `x` itself."""
    if not any(map(any, margins)):
        return x
    sizes = list(zip(x.shape, margins, strict=True))
    y = empty([before + n + after for n, (before, after) in sizes], x.dtype, x.order)
    filled = [slice(before, before + n) for n, (before, _) in sizes]
    y[tuple(filled)].assign(x)
    # The slowest axis comes last, when its margins are whole blocks of memory.
    for axis in reversed(x.order):
        filled[axis] = slice(None)
        band = y[tuple(filled)].moveaxis(axis, 0)
        length, (before, after) = sizes[axis]
        edge = int(mode == "reflect")  # how much of each end is not mirrored
        mirror = band[before : before + length][::-1]
        head, tail = mirror[length - edge - before :][:before], mirror[edge:][:after]
        band[:before].assign(value if mode == "constant" else head)
        band[before + length :].assign(value if mode == "constant" else tail)
    return y


def _margins(shape: Shape, padding: Any, mode: str) -> Margins:
    rank = len(shape)
    fits = padding.shape == (rank, 2) or (rank < 2 and padding.size == 2 * rank)
    message = f"padding has shape {padding.shape}, but must have the shape {(rank, 2)}"
    require(fits, Status.BAD_SHAPE, message)
    margins = in_pairs(listed(None, padding, "padding"), "padding")
    for axis, (length, margin) in enumerate(zip(shape, margins, strict=True)):
        limit = max(length - (mode == "reflect"), 0)
        message = f"axis {axis} is padded by {margin}, but in {mode} mode its limit is {limit}"
        require(mode == "constant" or max(margin) <= limit, Status.BAD_PARAMS, message)
    return margins


def _pad_gradient(grad: Any, y: Any, x: Any, padding: Any, *, mode: Any, **_: Any) -> Any:
    margins = _margins(x.shape, padding, mode)
    for axis, (length, margin) in enumerate(zip(x.shape, margins, strict=True)):
        if mode == "constant":
            grad = grad[along(axis, margin[0], margin[0] + length)]
        elif any(margin):
            grad = scattered_back(grad, np.pad(np.arange(length), margin, mode), axis, length)
    return grad


@declare(gradient=_pad_gradient)
def pad(
    x: Raw, padding: Raw, *, value: Annotated[Setting, AS_INPUT] = 0, mode: Mode = "constant"
) -> Tensor:
    """Add elements around `x`: copies of `value`, or a mirror image of its edge.

    libnd4j fails on vectors and many other sizes, and has no `value`.

    >>> ops.pad([1, 2, 3], [2, 1], mode="reflect")
    array([3, 2, 1, 2, 3, 2])
    """
    return padded(x, _margins(x.shape, padding, mode), mode, value)


def _mirror_mode(symmetric: bool) -> str:
    return "symmetric" if symmetric else "reflect"


@declare(
    kernel="composite",
    gradient=lambda *arrays, symmetric: _pad_gradient(*arrays, mode=_mirror_mode(symmetric)),
)
def mirror_pad(x: Raw, padding: Raw, *, symmetric: Flag = False) -> Tensor:
    """`pad` in the reflect mode, or in the symmetric one.

    libnd4j is wrong on some vectors whose two counts differ.

    >>> ops.mirror_pad([1, 2, 3], [2, 1], symmetric=True)
    array([2, 1, 1, 2, 3, 3])
    """
    return pad(x, padding, mode=_mirror_mode(symmetric))
