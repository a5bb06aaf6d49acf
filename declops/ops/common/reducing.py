"""The engine under every reduction over axes. It declares no op.

A dense tensor is taken in the order of its memory, with neighbouring axes of one kind, reduced or
kept, joined into runs. Each pass of the kernel shortens the longest reduced run, until none is
left. The passes depend on the shape alone, so threads cannot change a result.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Collection, Sequence
from math import prod, sqrt
from typing import Any, NamedTuple

from declops import native
from declops.base import dtypes
from declops.base.dtypes import DType
from declops.base.errors import Status, require
from declops.base.layouts import Shape, broadcasts_to, resolve_axes
from declops.planning import Tensor, elementwise, empty, full, launch
from declops.planning.formats import as_stored, float_format

_KERNEL = native.constants("reducers")


class Reducer(enum.IntEnum):
    """How the elements of a group are combined. Only the first four take integers, and the
    product takes nothing else: see multiplying.py."""

    SUM = _KERNEL.SUM
    PRODUCT = _KERNEL.PRODUCT
    MAXIMUM = _KERNEL.MAXIMUM
    MINIMUM = _KERNEL.MINIMUM
    NORM1 = _KERNEL.NORM1
    SQUARES = _KERNEL.SQUARES
    NORM2 = _KERNEL.NORM2
    NORM_MAX = _KERNEL.NORM_MAX
    MOMENTS = _KERNEL.MOMENTS


# What combines the partial results of a reducer, if not the reducer itself.
_COMBINERS = {Reducer.NORM1: Reducer.SUM, Reducer.SQUARES: Reducer.SUM}

ALL_AXES = (2**31 - 1,)  # the `axis` by which a few ops of libnd4j mean all of them

_ROW_PIECE = 1 << 14  # elements; a piece stays in the cache and is worth a thread
_COLUMN_PIECE = 1 << 15
_MIN_PIECE_ROWS = 128
_MIN_WIDTH = 64  # narrower rows are read several side by side


def reduced_axes(axis: Sequence[int] | None, rank: int) -> Shape:
    """The axes that an `axis` argument names, ascending. None means all."""
    return resolve_axes(range(rank) if axis is None else axis, rank, repeats=True)


def group_size(shape: Shape, axes: Collection[int]) -> int:
    return prod(shape[a] for a in axes)


def kept_shape(shape: Shape, axes: Collection[int]) -> Shape:
    return tuple(1 if a in axes else length for a, length in enumerate(shape))


def dropped(y: Tensor, axes: Collection[int], keepdims: bool = False) -> Tensor:
    """A result of the kept shape, without `axes` unless `keepdims`."""
    return y if keepdims else y[tuple(0 if a in axes else slice(None) for a in range(y.ndim))]


def sum_dtype(dtype: DType) -> DType:
    """The type of `numpy.sum`."""
    return dtype if dtypes.is_float(dtype) else dtypes.UINT64 if dtype.kind == "u" else dtypes.INT64


def require_members(x: Tensor, axes: Shape) -> None:
    message = f"x has shape {x.shape}, so there is nothing to choose from along the axes {axes}"
    require(group_size(x.shape, axes) > 0, Status.BAD_SHAPE, message)


def reduce_over(how: Reducer, x: Tensor, axes: Shape, *, divisor: float = 1) -> Tensor:
    """`x` reduced over exactly these axes, in the kept shape. A float sum or norm is divided by
    `divisor`, and need not fit the type before that."""
    if dtypes.is_half(x.dtype):
        return reduce_over(how, x.astype(dtypes.FLOAT32), axes, divisor=divisor).astype(x.dtype)
    shape, selects = kept_shape(x.shape, axes), how in (Reducer.MAXIMUM, Reducer.MINIMUM)
    if selects:
        require_members(x, axes)
    if x.size == 0:
        value = float("nan") if divisor == 0 else how == Reducer.PRODUCT
        return full(shape, value, x.dtype if selects else sum_dtype(x.dtype))
    if how == Reducer.PRODUCT:
        x, copies = x.astype(sum_dtype(x.dtype)), 1
    else:
        x, copies = _without_copies(x, axes)

    runs = _Runs(x, axes)
    is_additive = not (selects or how == Reducer.NORM_MAX)
    factor = (sqrt(copies) if how == Reducer.NORM2 else copies) if is_additive else 1
    if divisor != 1:
        divisor, factor = divisor / factor, 1
    y = runs.shorten(how, runs.tensor, divisor)
    while not runs.is_reduced(y):
        y = runs.shorten(_COMBINERS.get(how, how), y, runs.divisor_left)
    if factor != 1:
        y = elementwise("multiply", y, factor)
    y = runs.restore(y)
    return y if y.shape == shape else y.broadcast_to(shape)


class Moments(NamedTuple):
    """Of each group, in the kept shape. The mean is in two parts, to be finer than its type."""

    centre: Tensor
    distance: Tensor  # from the centre to the mean
    squares: Tensor  # the sum of the squares of the deviations from the mean, each times `scale`
    scale: Tensor  # 1, or a power of two that keeps that sum in range

    @property
    def mean(self) -> Tensor:
        return self.centre + self.distance

    def variance(self, divisor: float) -> Tensor:
        return elementwise("variance", self.squares, self.scale, divisor)

    def stdev(self, divisor: float) -> Tensor:
        return elementwise("stdev", self.squares, self.scale, divisor)

    def deviations_times(self, x: Tensor, factor: Tensor, offset: Tensor | float = 0) -> Tensor:
        """(x - mean) * factor + offset"""
        return elementwise("deviation_times", x, self.centre, self.distance, factor, offset)


# The kernel gives the fields of Moments for each piece, and then its number of elements.
_MOMENT_PARTS = len(Moments._fields) + 1


def moments_over(x: Tensor, axes: Shape) -> Moments:
    """The moments of a float32 or float64 tensor, for one reading of it from memory."""
    if x.size == 0:
        undefined = full(kept_shape(x.shape, axes), float("nan"), x.dtype)
        return Moments(undefined, undefined, undefined, undefined)
    runs = _Runs(x, axes)
    parts = runs.shorten(Reducer.MOMENTS, runs.tensor, 1)
    if not runs.is_reduced(parts[0]):
        kept = [k for k in range(runs.tensor.ndim) if k not in runs.reduced]
        by_piece = parts.transpose([0, *(1 + k for k in (*runs.reduced, *kept))])
        pieces, groups = (group_size(parts.shape[1:], each) for each in (runs.reduced, kept))
        parts = empty([len(Moments._fields), groups], x.dtype)
        sizes: dict[str, Any] = {"pieces": pieces, "groups": groups, "count": runs.group_size}
        launch("pool_moments", x.dtype, x=by_piece, y=parts, **sizes)
    return Moments(*(runs.restore(parts[k]) for k in range(len(Moments._fields))))


def _without_copies(x: Tensor, axes: Shape) -> tuple[Tensor, int]:
    """`x` with its broadcast axes cut to length 1, and how often a group repeats each element."""
    distinct = x[tuple(slice(None if stride else 1) for stride in x.strides)]
    return distinct, group_size(x.shape, axes) // group_size(distinct.shape, axes)


class _Runs:
    """A tensor in the order of its memory, whose axes are by turns reduced and kept."""

    def __init__(self, x: Tensor, axes: Shape) -> None:
        self.order, self.result_shape = x.order, kept_shape(x.shape, axes)
        self.group_size = group_size(x.shape, axes)
        moving = [a for a in self.order if x.shape[a] > 1]
        runs = [
            (is_reduced, group_size(x.shape, list(members)))
            for is_reduced, members in itertools.groupby(moving, key=axes.__contains__)
        ]
        if self.group_size == 1:
            runs.insert(0, (True, 1))
        self.reduced = tuple(k for k, (is_reduced, _) in enumerate(runs) if is_reduced)
        self.tensor = x.transpose(self.order).contiguous().reshape([length for _, length in runs])
        self.divisor_left = 1.0

    def is_reduced(self, y: Tensor) -> bool:
        return group_size(y.shape, self.reduced) == 1

    def restore(self, y: Tensor) -> Tensor:
        return y.reshape([self.result_shape[a] for a in self.order]).untranspose(self.order)

    def shorten(self, how: Reducer, x: Tensor, divisor: float) -> Tensor:
        """One pass. It leaves in `divisor_left` what later passes must still divide by."""
        run = max(self.reduced, key=lambda k: x.shape[k])
        length, columns = x.shape[run], prod(x.shape[run + 1 :])
        abreast, rows = _cut(length, columns)
        shape = (*x.shape[:run], -(-length // (abreast * rows)) * abreast, *x.shape[run + 1 :])
        dtype = x.dtype if how in (Reducer.MAXIMUM, Reducer.MINIMUM) else sum_dtype(x.dtype)
        y = empty((_MOMENT_PARTS, *shape) if how == Reducer.MOMENTS else shape, dtype)
        # Partial sums are divided by a power of two, which keeps them in range and is exact.
        is_last = group_size(shape, self.reduced) == 1
        now = divisor if is_last or divisor == 1 else 1 << (rows - 1).bit_length()
        self.divisor_left = divisor / now
        launch(
            "reduce",
            x.dtype,
            x=as_stored(x),
            format=float_format(as_stored(x)),
            y=y,
            reducer=how,
            planes=prod(x.shape[:run]),
            plane=length * columns,
            piece=rows * abreast * columns,
            width=abreast * columns,
            divisor=now,
            part_stride=prod(shape),
        )
        return y


def _cut(length: int, columns: int) -> tuple[int, int]:
    """How many rows the kernel reads side by side as one, and how many of those make a piece."""
    if columns == 1:
        return 1, min(length, _ROW_PIECE)
    abreast = 16 if columns < _MIN_WIDTH and length >= 256 else 1
    most = max(_COLUMN_PIECE // (abreast * columns), _MIN_PIECE_ROWS)
    return abreast, min(-(-length // abreast), 1 << most.bit_length() - 1)


def sum_to_shape(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Undo a broadcast: `x` summed over the axes along which `shape` was stretched to it.

    The result has the type of `x`, and is a view of it if nothing is summed.
    """
    shape = tuple(shape)
    message = f"the shape {shape} does not broadcast to {x.shape}"
    require(broadcasts_to(shape, x.shape), Status.BAD_SHAPE, message)
    added = x.ndim - len(shape)
    axes = tuple(a for a, length in enumerate((1,) * added + shape) if length != x.shape[a])
    return dropped(reduce_over(Reducer.SUM, x, axes).astype(x.dtype) if axes else x, range(added))
