"""Making the arrays that a call returns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from declops.base import layouts
from declops.base.dtypes import Array
from declops.base.memory import Memory, MemoryDesc
from declops.native import glue


def allocator(desc: MemoryDesc) -> Callable[[], Array | Memory]:
    """A function that makes an array, with its elements unset, as the descriptor describes it."""
    shape, dtype, nbytes = desc.shape, desc.dtype, desc.nbytes
    if desc._blocking:
        allocate_buffer: Any = allocator(MemoryDesc(desc._blocking.buffer_shape(shape), dtype))
        return lambda: Memory(desc, allocate_buffer())
    strides = desc.strides or ()
    byte_strides = tuple(stride * dtype.itemsize for stride in strides)
    if not layouts.is_dense(shape, strides):
        pairs = zip(shape, byte_strides, strict=True)
        start = sum(-stride * (length - 1) for length, stride in pairs if stride < 0)
        return lambda: np.ndarray(shape, dtype, np.zeros(nbytes, np.uint8), start, byte_strides)
    kind = dtype, np.array([nbytes, len(shape), *shape, *byte_strides], np.intp).tobytes()
    return glue.array_maker(kind)
