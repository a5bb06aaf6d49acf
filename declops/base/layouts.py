"""Arithmetic on shapes and strides. Strides count elements."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Protocol, TypeAlias

from declops.base.errors import OpError, Status, require

Shape: TypeAlias = tuple[int, ...]

MAX_RANK = 64  # NumPy's
MAX_BYTES = 1 << 48  # beyond any address space, and far from overflowing an int64


class _HasShape(Protocol):
    @property
    def shape(self) -> Shape: ...


class Shaped:
    """NumPy's `ndim` and `size`, for whatever has a `shape`."""

    __slots__ = ()

    @property
    def ndim(self: _HasShape) -> int:
        return len(self.shape)

    @property
    def size(self: _HasShape) -> int:
        return math.prod(self.shape)


def is_vector(shape: Shape) -> bool:
    """Whether one axis at most is longer than 1."""
    return sum(length > 1 for length in shape) <= 1


def even_block(length: int, limit: int, unit: int) -> int:
    """The size that cuts `length` into the fewest blocks of about `limit`, all about equal."""
    blocks = -(-length // limit)
    return round_up(-(-length // blocks), unit)


def round_up(length: int, unit: int) -> int:
    return -(-length // unit) * unit


def check_size(shape: Sequence[int], itemsize: int) -> None:
    """Refuse a shape that no array can have."""
    if len(shape) > MAX_RANK:
        raise OpError(Status.BAD_RANK, f"an array has at most {MAX_RANK} axes, not {len(shape)}")
    if shape and min(shape) < 0:
        raise OpError(Status.BAD_SHAPE, f"the shape {tuple(shape)} has a negative length")
    if math.prod(filter(None, shape)) * itemsize >= MAX_BYTES:
        raise OpError(Status.BAD_SHAPE, f"an array of shape {tuple(shape)} is too large")


def infer_shape(shape: Shape, old: Shape) -> Shape:
    """A new shape for an array of the `old` one, with its -1 replaced by the length that fits."""
    count, known = math.prod(old), [length for length in shape if length != -1]
    if min(known, default=0) < 0 or len(known) < len(shape) - 1:
        message = f"shape is {shape}; it may have one -1 and no other negative"
        raise OpError(Status.BAD_PARAMS, message)
    product = math.prod(known)
    if len(known) < len(shape):
        if not product or count % product:
            message = f"shape is {shape}, and no single length for its -1 gives {count} elements"
            raise OpError(Status.BAD_SHAPE, message)
        return tuple(count // product if length == -1 else length for length in shape)
    if product != count:
        message = f"the shape {old} has {count} elements, which do not fill the shape {shape}"
        raise OpError(Status.BAD_SHAPE, message)
    return shape


def dense_strides(shape: Sequence[int], order: Sequence[int] | None = None) -> Shape:
    """Strides without gaps. `order` lists the axes from slowest to fastest, and defaults to C's."""
    strides, span = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = span
        span *= shape[axis] or 1
    return tuple(strides)


@functools.lru_cache(maxsize=256)
def memory_order(shape: Shape, strides: Shape) -> Shape:
    """The axes from slowest to fastest. One that does not move in memory keeps its place."""
    moving = [axis for axis, length in enumerate(shape) if length > 1 and strides[axis]]
    by_stride = iter(sorted(moving, key=lambda axis: -abs(strides[axis])))
    return tuple(next(by_stride) if axis in moving else axis for axis in range(len(shape)))


def moving_strides(shape: Shape, strides: Shape) -> Shape:
    """The strides that place any element: those of the axes longer than 1."""
    if 0 in shape:
        return ()
    return tuple([strides[k] for k, n in enumerate(shape) if n > 1] if 1 in shape else strides)


def same_layout(shape: Shape, first: Shape, second: Shape) -> bool:
    """Whether two sets of strides put every element in the same place."""
    return first == second or moving_strides(shape, first) == moving_strides(shape, second)


def is_dense(shape: Shape, strides: Shape) -> bool:
    """Whether the elements fill a block of memory, forwards, in some order of the axes."""
    return same_layout(shape, strides, dense_strides(shape, memory_order(shape, strides)))


def merge_axes(shape: Shape, strides: Sequence[Shape]) -> tuple[Shape, list[Shape]]:
    """Drop axes of length 1, and join neighbours that every array steps through as one."""
    lengths: list[int] = []
    merged: list[Shape] = []
    for length, steps in zip(shape, zip(*strides, strict=True), strict=True):
        if length == 1:
            continue
        if merged and merged[-1] == tuple([step * length for step in steps]):
            lengths[-1] *= length
            merged[-1] = steps
        else:
            lengths.append(length)
            merged.append(steps)
    return tuple(lengths), [*zip(*merged, strict=True)] or [()] * len(strides)


@functools.lru_cache(maxsize=256)
def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's rule."""
    rank = max(map(len, shapes), default=0)
    result = []
    for lengths in zip(*[(1,) * (rank - len(shape)) + shape for shape in shapes], strict=True):
        stretched = set(lengths) - {1}
        if len(stretched) > 1:
            listed = " and ".join(map(str, shapes))
            raise OpError(Status.BAD_SHAPE, f"the shapes {listed} do not broadcast")
        result.append(stretched.pop() if stretched else 1)
    return tuple(result)


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    """Whether `shape` can be stretched to `target` without enlarging it."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(length in (1, wanted) for length, wanted in pairs)


def resolve_axis(axis: int, rank: int, name: str = "axis") -> int:
    """The axis counted from the front."""
    if not -rank <= axis < rank:
        expected = f"from {-rank} to {rank - 1}" if rank else "an axis, but a 0-d array has none"
        raise OpError(Status.BAD_PARAMS, f"{name} is {axis}; at rank {rank} it must be {expected}")
    return axis % rank


def resolve_axes(axes: Iterable[int], rank: int, *, repeats: bool = False) -> Shape:
    """The axes counted from the front, ascending and each once. `repeats` tolerates duplicates."""
    given = tuple(axes)
    distinct = {resolve_axis(axis, rank) for axis in given}
    require(repeats or len(distinct) == len(given), Status.BAD_PARAMS, f"{given} repeats an axis")
    return tuple(sorted(distinct))
