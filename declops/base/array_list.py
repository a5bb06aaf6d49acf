"""NDArrayList: the operand of the list ops."""

from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, Self

from declops.base.arrays import as_array
from declops.base.dtypes import Array, DType
from declops.base.errors import OpError, Status
from declops.base.layouts import Shape
from declops.base.scalars import integer

_MAX_SIZE = (1 << 63) - 1  # what `len` can give


def _natural(value: Any, name: str) -> int:
    try:
        if (number := integer(value)) >= 0:
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    message = f"{name} is {value!r}; it must be a whole number from 0 to {_MAX_SIZE}"
    raise OpError(Status.BAD_INPUT, message)


class NDArrayList:
    """A row of numbered slots, each unwritten or holding an array. Arrays are copied in and out.

    The first array written fixes the type, the rank and every length but the first. Writing past
    the end grows an expandable list, and is refused by any other. Refusals are `OpError`s and
    change nothing. Unwritten slots take no memory.

    >>> rows = NDArrayList()
    >>> rows[2] = [1.0, 2.0]
    >>> len(rows), rows.is_written(0), rows[2]
    (3, False, array([1., 2.]))
    """

    def __init__(self, size: int = 0, expandable: bool = True) -> None:
        self._size = _natural(size, "size")
        self._expandable = bool(expandable)
        self._slots: dict[int, Array] = {}  # never changed or handed out, so copies share them
        self._first: tuple[Shape, DType] | None = None

    @property
    def expandable(self) -> bool:
        return self._expandable

    def __len__(self) -> int:
        return self._size

    def is_written(self, index: int) -> bool:
        return _natural(index, "the index") in self._slots

    def __getitem__(self, index: int) -> Array:
        return self._peek(index).copy()

    def __setitem__(self, index: int, x: Any) -> None:
        self._store({_natural(index, "the index"): as_array(x, "x").copy()})

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(self._size))

    def __copy__(self) -> Self:
        twin = type(self)(self._size, self._expandable)
        twin._slots, twin._first = self._slots.copy(), self._first
        return twin

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("an NDArrayList becomes an array by ops.stack_list")

    def __repr__(self) -> str:
        return f"<NDArrayList of {self._size} slots, {len(self._slots)} written>"

    # For the list ops, which copy only once.

    def _peek(self, index: int) -> Array:
        index = _natural(index, "the index")
        if index not in self._slots:
            fault = "is unwritten" if index < self._size else f"is past the {self._size} there are"
            raise OpError(Status.BAD_INPUT, f"slot {index} {fault}")
        return self._slots[index]

    def _store(self, arrays: Mapping[int, Array]) -> None:
        """Take over all of these arrays, or none."""
        first, limit = self._first, _MAX_SIZE if self._expandable else self._size
        for index, x in arrays.items():
            shape, dtype = first = first or (x.shape, x.dtype)
            if not 0 <= index < limit:
                message = f"the index is {index}, but the list's slots are those in [0, {limit})"
                raise OpError(Status.BAD_INPUT, message)
            if (x.dtype, x.ndim, x.shape[1:]) != (dtype, len(shape), shape[1:]):
                message = (
                    f"the array is {x.dtype} of shape {x.shape}, but the list's first was {dtype} "
                    f"of shape {shape}, and only the first length may differ"
                )
                raise OpError(Status.BAD_SHAPE if x.dtype == dtype else Status.BAD_INPUT, message)
        self._slots.update(arrays)
        self._size, self._first = max(self._size, max(arrays, default=-1) + 1), first
