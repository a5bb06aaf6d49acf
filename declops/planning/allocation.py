"""Making the arrays that a call returns."""

import functools
import math
from collections.abc import Callable

import numpy as np

from declops import layouts
from declops.dtypes import Array, DType
from declops.layouts import Shape
from declops.native import ffi, lib

# From here up, malloc tends to hand out fresh pages, and faulting them in outweighs most ops.
_RECYCLED_BYTES = 1 << 20


def allocator(shape: Shape, dtype: DType, strides: Shape) -> Callable[[], Array]:
    """A function that makes an uninitialised array with these dense strides."""
    nbytes = math.prod(shape) * dtype.itemsize
    byte_strides = tuple(stride * dtype.itemsize for stride in strides)
    if nbytes >= _RECYCLED_BYTES:
        return lambda: np.ndarray(shape, dtype, _recycled_block(nbytes), 0, byte_strides)
    if layouts.same_layout(shape, strides, layouts.dense_strides(shape)):
        return functools.partial(np.empty, shape, dtype)
    return lambda: np.ndarray(shape, dtype, None, 0, byte_strides)


def _recycled_block(nbytes: int) -> memoryview:
    """Memory that goes back to the runtime's store when the last array that views it is gone."""
    block = lib.declops_take_block(nbytes)
    if not block:
        raise MemoryError(f"cannot allocate {nbytes} bytes for a result")
    memory: memoryview = ffi.buffer(ffi.gc(block, lib.declops_return_block), nbytes)
    return memory
