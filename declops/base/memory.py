"""Memory descriptors, and memory in the layouts that an ndarray cannot have."""

import math
import operator
from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import attrs
import numpy as np

from declops.base import layouts
from declops.base.dtypes import Array, DType, as_dtype
from declops.base.errors import OpError, Status, require
from declops.base.layouts import Shape
from declops.base.tags import GENERIC_NAMES, Tag, parse_tag

Layout: TypeAlias = str | Shape


def as_integers(values: Any, name: str) -> Shape:
    listed = [values] if isinstance(values, int | np.integer) else values
    try:
        return tuple(map(operator.index, listed))
    except TypeError:
        raise OpError(Status.BAD_PARAMS, f"{name} must hold integers, not {values!r}") from None


@attrs.frozen(init=False, repr=False)
class MemoryDesc(layouts.Shaped):
    """The logical shape, the type and the layout of an array.

    `layout` is "c", "f", a oneDNN tag, a tuple of strides in elements, or "any" to let a
    primitive choose. Descriptors that put every element in the same place are equal.

    >>> MemoryDesc((2, 3, 4, 5), layout="nhwc") == MemoryDesc((2, 3, 4, 5), layout=(60, 1, 15, 3))
    True
    """

    shape: Shape
    dtype: DType
    layout: Layout = attrs.field(eq=False)
    strides: Shape | None = attrs.field(eq=False)  # of a plain layout
    _blocking: Tag | None  # of a blocked one
    _placement: Shape | None

    def __init__(
        self, shape: Sequence[int], dtype: Any = "float32", layout: str | Sequence[int] = "c"
    ) -> None:
        shape, dtype = as_integers(shape, "the shape"), as_dtype(dtype)
        layouts.check_size(shape, dtype.itemsize)
        strides = blocking = None
        if not isinstance(layout, str):
            layout = strides = as_integers(layout, "the layout")
            message = f"the strides {strides} do not fit the shape {shape}"
            require(len(strides) == len(shape), Status.BAD_RANK, message)
        elif layout != "any":
            layout = layout.lower() if layout in ("C", "F") else layout
            tag = parse_tag(layout, len(shape))
            if tag.blocks:
                blocking = tag
                layouts.check_size(tag.buffer_shape(shape), dtype.itemsize)
            else:
                strides = layouts.dense_strides(shape, tag.order)
        placement = None if strides is None else layouts.moving_strides(shape, strides)
        self.__attrs_init__(shape, dtype, layout, strides, blocking, placement)

    @property
    def is_layout_fixed(self) -> bool:
        return self.layout != "any"

    @property
    def nbytes(self) -> int:
        """The bytes that the elements and their padding span. "any" is no memory, and has 0."""
        if self._blocking:
            return math.prod(self._blocking.buffer_shape(self.shape)) * self.dtype.itemsize
        if self.strides is None or self.size == 0:
            return 0
        reach = sum(abs(step) * (n - 1) for step, n in zip(self.strides, self.shape, strict=True))
        return (reach + 1) * self.dtype.itemsize

    @property
    def _identity(self) -> tuple[Any, ...]:
        """Plain values that equal descriptors share, however their layout was spelt."""
        blocking = self._blocking and tuple(self._blocking)
        return self.shape, self.dtype.name, self._placement, blocking

    def with_shape(self, shape: Sequence[int]) -> Self:
        """The same type and layout. Strides without gaps stand for their order of the axes."""
        layout, shape = self.layout, as_integers(shape, "the shape")
        fits = len(shape) == self.ndim
        if fits and isinstance(layout, tuple) and layouts.is_dense(self.shape, layout):
            layout = layouts.dense_strides(shape, layouts.memory_order(self.shape, layout))
        return type(self)(shape, self.dtype, layout)

    def with_layout(self, layout: str | Sequence[int]) -> Self:
        return type(self)(self.shape, self.dtype, layout)

    def __repr__(self) -> str:
        return f"MemoryDesc({self.shape}, {self.dtype.name!r}, {self.layout!r})"


class Memory:
    """An array in a blocked layout, as `ops.reorder` makes it. Every op accepts one.

    `numpy.asarray` gives a copy of the logical array. `buffer` has the elements as stored, with
    an axis for each letter and each block of the tag; padding is zero.
    """

    __slots__ = ("_buffer", "_desc")

    def __init__(self, desc: MemoryDesc, buffer: Array | None = None) -> None:
        if not isinstance(desc, MemoryDesc) or not desc._blocking:
            message = f"a Memory needs a blocked descriptor, not {desc}; a plain one is an ndarray"
            raise OpError(Status.BAD_PARAMS, message)
        shape = desc._blocking.buffer_shape(desc.shape)
        buffer = np.zeros(shape, desc.dtype) if buffer is None else buffer
        fits = isinstance(buffer, np.ndarray) and buffer.dtype == desc.dtype
        if not (fits and buffer.nbytes == desc.nbytes and buffer.flags.carray):
            message = f"the buffer of {desc} must be {desc.nbytes} contiguous, writable bytes"
            raise OpError(Status.BAD_INPUT, f"{message} of {desc.dtype}")
        self._desc, self._buffer = desc, np.asarray(buffer).reshape(shape)

    @property
    def desc(self) -> MemoryDesc:
        return self._desc

    @property
    def buffer(self) -> Array:
        return self._buffer.view()

    @property
    def shape(self) -> Shape:
        return self._desc.shape

    @property
    def dtype(self) -> DType:
        return self._desc.dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a blocked layout cannot be viewed as an ndarray without a copy")
        tag = self._desc._blocking
        assert tag
        padded = self._buffer.transpose(tag.logical_axes()).reshape(tag.padded_shape(self.shape))
        return np.array(padded[tuple(map(slice, self.shape))], dtype)

    def __repr__(self) -> str:
        return f"Memory({self._desc})"


def desc_of(array: Array | Memory) -> MemoryDesc:
    if isinstance(array, Memory):
        return array.desc
    strides = tuple(stride // array.itemsize for stride in array.strides)
    return strided_desc(array.shape, array.dtype, strides)


def strided_desc(shape: Shape, dtype: DType, strides: Shape) -> MemoryDesc:
    """The descriptor, under the simplest name that its layout has."""
    for tag in "c", "f":
        named = layouts.dense_strides(shape, parse_tag(tag, len(shape)).order)
        if layouts.same_layout(shape, strides, named):
            return MemoryDesc(shape, dtype, tag)
    if len(shape) <= len(GENERIC_NAMES) and layouts.is_dense(shape, strides):
        order = layouts.memory_order(shape, strides)
        return MemoryDesc(shape, dtype, "".join(GENERIC_NAMES[axis] for axis in order))
    return MemoryDesc(shape, dtype, strides)


def storage_of(value: Any) -> Any:
    """The ndarray that holds a Memory's elements; anything else as it is."""
    return value.buffer if type(value) is Memory else value
