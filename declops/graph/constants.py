"""The arrays that a graph holds on to. No two graphs keep the same contents twice."""

import functools
import weakref
from typing import Any

import numpy as np

from declops.base.dtypes import Array, bits_of
from declops.native import glue
from declops.planning import Tensor
from declops.planning.view import Buffer
from declops.schema.inputs import ScalarConverter

_copies: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()


def is_read_only(array: Array) -> bool:
    """Whether nothing that it is a view of can be written either."""
    base: Any = array
    while isinstance(base, np.ndarray):
        if base.flags.writeable:
            return False
        base = base.base
    if base is None:
        return True
    try:
        with memoryview(base) as memory, memoryview(memory.obj) as exported:
            return exported.readonly
    except TypeError:  # it only owns the memory, unless it is another library's tensor
        return not hasattr(base, "__dlpack__")


def as_constant(array: Array) -> Array:
    """A read-only array as it is, and for any other a read-only copy of its present contents."""
    if is_read_only(array):
        return array
    key = glue.checksum(array)
    copy = _copies.get(key)
    if copy is None or not _is_same(copy, array):
        _copies[key] = copy = array.copy("K")
        copy.flags.writeable = False
    return copy


def _is_same(first: Array, second: Array) -> bool:
    bits = bits_of(first.dtype)
    return first.dtype == second.dtype and np.array_equal(first.view(bits), second.view(bits))


def scalar_constant(convert: ScalarConverter, number: float) -> Array:
    return _scalar_constant(convert, number, repr(number))


@functools.lru_cache(maxsize=1024)
def _scalar_constant(convert: ScalarConverter, number: float, text: str) -> Array:
    """`text` tells apart numbers that are equal, such as 1 and 1.0, or 0.0 and -0.0."""
    return as_constant(convert(number))


def as_tensor(item: Any) -> Any:
    """A constant as a tensor on its own memory, and anything else as it is."""
    if type(item) is not np.ndarray:
        return item
    strides = tuple([stride // item.itemsize for stride in item.strides])
    return Tensor(Buffer(item.nbytes, value=item), item.dtype, item.shape, strides)
