"""Strided views of memory that does not exist yet. Making one costs nothing at run time."""

from collections.abc import Sequence
from types import EllipsisType
from typing import NamedTuple, Self, TypeAlias

from declops.base import layouts
from declops.base.dtypes import Array, DType
from declops.base.errors import OpError, Status
from declops.base.layouts import Shape
from declops.base.memory import MemoryDesc

Index: TypeAlias = int | slice | EllipsisType | None


class Buffer:
    """A block of memory in a plan: an operand of the call, a constant, or else a temporary."""

    __slots__ = ("is_constant", "is_temporary", "narrow", "nbytes", "operand", "value")

    def __init__(self, nbytes: int = 0, operand: int | None = None, value: Array | None = None):
        self.nbytes = nbytes
        self.operand = operand
        self.value = value
        self.is_temporary = operand is None and value is None
        self.is_constant = value is not None  # also an operand that stands for a constant
        self.narrow: View | None = None  # the dense 16-bit floats that it is the widened copy of


class Storage(NamedTuple):
    """Where the elements of a view also lie, in a layout with blocks or gaps."""

    desc: MemoryDesc
    view: "View"


class View(layouts.Shaped):
    """Where the elements of an array lie in a buffer. The offset and strides count elements."""

    __slots__ = ("buffer", "dtype", "offset", "shape", "storage", "strides")

    def __init__(
        self, buffer: Buffer, dtype: DType, shape: Shape, strides: Shape, offset: int = 0
    ) -> None:
        self.buffer = buffer
        self.dtype = dtype
        self.shape = shape
        self.strides = strides
        self.offset = offset
        self.storage: Storage | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.dtype}{list(self.shape)}, strides {self.strides}>"

    @property
    def order(self) -> Shape:
        """The axes from slowest to fastest in memory."""
        return layouts.memory_order(self.shape, self.strides)

    @property
    def is_contiguous(self) -> bool:
        return layouts.same_layout(self.shape, self.strides, layouts.dense_strides(self.shape))

    @property
    def is_dense(self) -> bool:
        """Whether it is contiguous in some order of its axes."""
        return layouts.is_dense(self.shape, self.strides)

    @property
    def is_whole(self) -> bool:
        """Whether it is dense and fills its buffer."""
        fills = self.offset == 0 and self.buffer.nbytes == self.size * self.dtype.itemsize
        return fills and self.is_dense

    def restrided(self, shape: Sequence[int], strides: Sequence[int], skip: int = 0) -> Self:
        """Any view of the same memory, from `skip` elements on. Nothing checks its bounds."""
        layouts.check_size(shape, self.dtype.itemsize)
        offset = self.offset + skip
        return type(self)(self.buffer, self.dtype, tuple(shape), tuple(strides), offset)

    def reinterpret(self, dtype: DType) -> Self:
        """The same bits as another type of the same width."""
        assert dtype.itemsize == self.dtype.itemsize
        return type(self)(self.buffer, dtype, self.shape, self.strides, self.offset)

    def permuted(self, axes: Sequence[int]) -> Self:
        rank = len(self.shape)
        if sorted([a + rank if a < 0 else a for a in axes]) != [*range(rank)]:
            raise OpError(Status.BAD_PARAMS, f"{tuple(axes)} is no order of {rank} axes")
        shape = tuple([self.shape[a] for a in axes])
        strides = tuple([self.strides[a] for a in axes])
        return type(self)(self.buffer, self.dtype, shape, strides, self.offset)

    def broadcast_to(self, shape: Sequence[int]) -> Self:
        if self.shape == tuple(shape) and 1 not in shape:
            return type(self)(self.buffer, self.dtype, self.shape, self.strides, self.offset)
        if not layouts.broadcasts_to(self.shape, tuple(shape)):
            message = f"the shape {self.shape} does not broadcast to {tuple(shape)}"
            raise OpError(Status.BAD_SHAPE, message)
        kept = [0 if n == 1 else step for n, step in zip(self.shape, self.strides, strict=True)]
        return self.restrided(shape, [0] * (len(shape) - self.ndim) + kept)

    def __getitem__(self, key: Index | tuple[Index, ...]) -> Self:
        """NumPy's basic indexing."""
        entries = list(key) if isinstance(key, tuple) else [key]
        unnamed = self.ndim - sum(entry not in (None, ...) for entry in entries)
        if unnamed < 0:
            raise IndexError(f"too many indices for the shape {self.shape}")
        gap = entries.index(...) if ... in entries else len(entries)
        entries[gap : gap + 1] = [slice(None)] * unnamed
        axes = zip(self.shape, self.strides, strict=True)
        shape, strides, skip = [], [], 0
        for entry in entries:
            length, stride = (1, 0) if entry is None else next(axes)
            chosen = range(length)[slice(None) if entry is None or entry is ... else entry]
            if isinstance(chosen, range):
                shape.append(len(chosen))
                strides.append(stride * chosen.step if len(chosen) > 1 else stride)
                skip += stride * chosen.start if chosen else 0
            else:
                skip += stride * chosen
        return self.restrided(shape, strides, skip)

    def try_reshape(self, shape: Sequence[int]) -> Self | None:
        """The same elements in C order under a shape of the same size, if a view can do that."""
        if self.size == 0:
            return self.restrided(shape, layouts.dense_strides(shape))
        runs, (steps,) = layouts.merge_axes(self.shape, [self.strides])
        pending = list(zip(runs, steps, strict=True))
        strides, left, step = [], 1, 1
        for length in reversed(shape):
            if left == 1 and length != 1:
                left, step = pending.pop()
            if left % length:
                return None
            strides.append(step)
            left, step = left // length, step * length
        return self.restrided(shape, strides[::-1])
