"""The formats in which kernels can read an array without its being widened first."""

from declops import native
from declops.base import dtypes
from declops.planning.tensor import Tensor

FORMATS = native.constants("formats")


def as_stored(x: Tensor) -> Tensor:
    """The same view of the 16-bit floats that `x` was widened from, or else `x`. If every kernel
    reads that in its place, the widening is dropped from the plan."""
    if (narrow := x.buffer.narrow) is None:
        return x
    return Tensor(narrow.buffer, narrow.dtype, x.shape, x.strides, narrow.offset + x.offset)


def float_format(x: Tensor) -> int:
    """The format of stored.h for an array of floats."""
    if not dtypes.is_half(x.dtype):
        return int(FORMATS.PLAIN)
    return int(FORMATS.BFLOAT16 if dtypes.is_bfloat16(x.dtype) else FORMATS.FLOAT16)
