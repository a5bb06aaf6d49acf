"""The element types that ops work on."""

import functools
import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from declops.base.errors import OpError, Status

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = NDArray[Any]

BOOL, UINT8, UINT64 = map(np.dtype, ("bool", "uint8", "uint64"))
INT8, INT32, INT64 = map(np.dtype, ("int8", "int32", "int64"))
FLOAT16, FLOAT32, FLOAT64 = map(np.dtype, ("float16", "float32", "float64"))

# libnd4j's code for each.
BY_CODE: dict[int, DType] = {
    code: np.dtype(name)
    for code, name in {
        1: "bool", 3: "float16", 5: "float32", 6: "float64",
        7: "int8", 8: "int16", 9: "int32", 10: "int64",
        11: "uint8", 12: "uint16", 13: "uint32", 14: "uint64",
    }.items()
}  # fmt: skip
SUPPORTED = frozenset(BY_CODE.values())


def as_dtype(value: Any, status: Status = Status.BAD_PARAMS) -> DType:
    """The supported type that NumPy understands by `value`, in native byte order."""
    try:
        dtype: DType = np.dtype(value).newbyteorder("=")
    except (TypeError, ValueError, SyntaxError):
        raise OpError(status, f"{value!r} is not a NumPy type") from None
    if dtype not in SUPPORTED:
        raise OpError(status, f"the type must be bool, an integer or float16/32/64, not {dtype}")
    return np.dtype(dtype.name)


@functools.cache
def c_name(dtype: DType) -> str:
    """The kernels' name for a type. They know bool as u8."""
    return "u8" if dtype == BOOL else f"{dtype.kind}{8 * dtype.itemsize}"


def bits_of(dtype: DType) -> DType:
    """The unsigned type of the same width, for kernels that only move elements."""
    return np.dtype(f"u{dtype.itemsize}")


def widened(dtype: DType) -> DType:
    """The type that arithmetic is done in: float16 has no kernels."""
    return FLOAT32 if dtype == FLOAT16 else dtype


def floating(dtype: DType) -> DType:
    """The type of a result that is no whole number."""
    return dtype if dtype.kind == "f" else FLOAT64


def can_hold(dtype: DType, value: float) -> bool:
    """Whether a number keeps its value in this type, a float's rounding aside."""
    return dtype.kind == "f" or cast_scalar(value, dtype).item() == value


def cast_scalar(value: float, dtype: DType) -> Array:
    """A 0-d array, by the rules of a float's cast: to an integer type it saturates."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        value = 0 if math.isnan(value) else int(min(max(value, limits.min), limits.max))
    with np.errstate(over="ignore"):
        return np.array(value, dtype)
