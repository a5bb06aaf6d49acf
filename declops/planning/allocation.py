"""Making the arrays that a call returns."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from declops import layouts
from declops.dtypes import Array
from declops.memory import Memory, MemoryDesc
from declops.native import ffi, lib

# From here up, malloc tends to hand out fresh pages, and faulting them in outweighs most ops.
_RECYCLED_BYTES = 1 << 20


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
    if nbytes >= _RECYCLED_BYTES:
        return lambda: np.ndarray(shape, dtype, _recycled_block(nbytes), 0, byte_strides)
    if desc.layout == "c":
        return functools.partial(np.empty, shape, dtype)
    return lambda: np.ndarray(shape, dtype, None, 0, byte_strides)


def _recycled_block(nbytes: int) -> memoryview:
    """Memory that goes back to the runtime's store when the last array that views it is gone."""
    block = lib.declops_take_block(nbytes)
    if not block:
        raise MemoryError(f"cannot allocate {nbytes} bytes for a result")
    memory: memoryview = ffi.buffer(ffi.gc(block, lib.declops_return_block), nbytes)
    return memory
