"""Memory descriptors: the shape, type and layout of an array, without its data."""

import math
import operator
from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import attrs

from declops import layouts
from declops.dtypes import Array, DType, as_dtype
from declops.layouts import Shape
from declops.status import OpError, Status, require

Layout: TypeAlias = str | Shape

# oneDNN's names for the logical axes. A plain tag lists one of these from slowest to fastest.
_AXIS_NAMES = (
    "x", "nc", "ncw", "nchw", "ncdhw", "oi", "oiw", "oihw", "oidhw", "goiw", "goihw", "goidhw",
    "tnc", "ldnc", "ldigo", "ldgo", "ldio",
)  # fmt: skip
_GENERIC_NAMES = "abcdefghijkl"


def _axis_order(tag: str, rank: int) -> Sequence[int]:
    if tag in ("c", "f"):
        return range(rank) if tag == "c" else range(rank - 1, -1, -1)
    for names in (*_AXIS_NAMES, _GENERIC_NAMES[: len(tag)]):
        if sorted(tag) == sorted(names):
            message = f"the layout {tag!r} has {len(tag)} axes, but the shape has {rank}"
            require(len(tag) == rank, Status.BAD_RANK, message)
            return [names.index(letter) for letter in tag]
    expected = "'c', 'f', 'any', a oneDNN tag such as 'nhwc', or a tuple of strides"
    raise OpError(Status.BAD_PARAMS, f"the layout must be {expected}, not {tag!r}")


def _integers(values: Any, name: str) -> Shape:
    try:
        return tuple(map(operator.index, [values] if isinstance(values, int) else values))
    except TypeError:
        raise OpError(Status.BAD_PARAMS, f"{name} must hold integers, not {values!r}") from None


@attrs.frozen(init=False, repr=False)
class MemoryDesc:
    """The logical shape, the type and the layout of an array.

    `layout` is "c", "f", a oneDNN tag, a tuple of strides in elements, or "any" to let a
    primitive choose. Descriptors that put every element in the same place are equal.

    >>> MemoryDesc((2, 3, 4, 5), layout="nhwc") == MemoryDesc((2, 3, 4, 5), layout=(60, 1, 15, 3))
    True
    """

    shape: Shape
    dtype: DType
    layout: Layout = attrs.field(eq=False)
    strides: Shape | None = attrs.field(eq=False)
    _placement: Shape | None

    def __init__(
        self, shape: Sequence[int], dtype: Any = "float32", layout: str | Sequence[int] = "c"
    ) -> None:
        shape, dtype = _integers(shape, "the shape"), as_dtype(dtype)
        layouts.check_size(shape, dtype.itemsize)
        strides = None
        if not isinstance(layout, str):
            layout = strides = _integers(layout, "the layout")
            message = f"the strides {strides} do not fit the shape {shape}"
            require(len(strides) == len(shape), Status.BAD_RANK, message)
        elif layout != "any":
            layout = layout.lower() if layout in ("C", "F") else layout
            strides = layouts.dense_strides(shape, _axis_order(layout, len(shape)))
        placement = None if strides is None else layouts.moving_strides(shape, strides)
        self.__attrs_init__(shape, dtype, layout, strides, placement)

    @classmethod
    def of(cls, array: Array) -> Self:
        """The descriptor of an array."""
        strides = tuple(stride // array.itemsize for stride in array.strides)
        return cls.from_strides(array.shape, array.dtype, strides)

    @classmethod
    def from_strides(cls, shape: Shape, dtype: DType, strides: Shape) -> Self:
        """The descriptor, under the simplest name that its layout has."""
        for tag in "c", "f":
            named = layouts.dense_strides(shape, _axis_order(tag, len(shape)))
            if layouts.same_layout(shape, strides, named):
                return cls(shape, dtype, tag)
        if len(shape) <= len(_GENERIC_NAMES) and layouts.is_dense(shape, strides):
            order = layouts.memory_order(shape, strides)
            return cls(shape, dtype, "".join(_GENERIC_NAMES[axis] for axis in order))
        return cls(shape, dtype, strides)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_layout_fixed(self) -> bool:
        return self.layout != "any"

    @property
    def nbytes(self) -> int:
        """The bytes from the first element to the last. "any" describes no memory, and has 0."""
        if self.strides is None or self.size == 0:
            return 0
        reach = sum(abs(step) * (n - 1) for step, n in zip(self.strides, self.shape, strict=True))
        return (reach + 1) * self.dtype.itemsize

    def with_shape(self, shape: Sequence[int]) -> Self:
        return type(self)(shape, self.dtype, self.layout)

    def with_layout(self, layout: str | Sequence[int]) -> Self:
        return type(self)(self.shape, self.dtype, layout)

    def __repr__(self) -> str:
        return f"MemoryDesc({self.shape}, {self.dtype.name!r}, {self.layout!r})"
