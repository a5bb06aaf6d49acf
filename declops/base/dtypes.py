"""The element types that ops work on."""

import functools
import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from declops.base.errors import OpError, Status

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = NDArray[Any]

BOOL, UINT8, UINT16, UINT64 = map(np.dtype, ("bool", "uint8", "uint16", "uint64"))
INT8, INT16, INT32, INT64 = map(np.dtype, ("int8", "int16", "int32", "int64"))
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
BFLOAT16_CODE = 17
_NUMPYS = frozenset(BY_CODE.values())


def is_bfloat16(dtype: DType) -> bool:
    """Told by name, since the type is `ml_dtypes`', which may not be installed."""
    return dtype.type.__name__ == "bfloat16"


def bfloat16() -> DType:
    try:
        import ml_dtypes
    except ImportError:
        message = "NumPy gets bfloat16 from ml_dtypes; pip install ml_dtypes"
        raise OpError(Status.BAD_INPUT, message) from None
    dtype: DType = np.dtype(ml_dtypes.bfloat16)
    return dtype


def is_supported(dtype: DType) -> bool:
    return dtype in _NUMPYS or (is_bfloat16(dtype) and dtype.isnative)


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


def is_half(dtype: DType | None) -> bool:
    """Whether it is a float of 16 bits. Those have no kernels, and are computed in float32."""
    return dtype is not None and dtype.itemsize == 2 and is_float(dtype)


def largest(dtype: DType) -> float:
    """The largest finite float."""
    return float.fromhex("0x1.fep127") if is_bfloat16(dtype) else float(np.finfo(dtype).max)


def promoted(*members: Any) -> DType:
    """`numpy.result_type` of types and Python numbers. bfloat16 counts as float16 does, except that
    the two together give float32."""
    own = [x for x in members if isinstance(x, np.dtype) and is_bfloat16(x)]
    if not own:
        return np.result_type(*members)
    others = [x for x in members if not (isinstance(x, np.dtype) and is_bfloat16(x))]
    if (common := np.result_type(FLOAT16, *others)) != FLOAT16:
        return common
    return FLOAT32 if any(isinstance(x, np.dtype) and x == FLOAT16 for x in others) else own[0]


def as_dtype(value: Any, status: Status = Status.BAD_PARAMS) -> DType:
    """The supported type that NumPy understands by `value`, in native byte order."""
    if isinstance(value, str) and value == "bfloat16":
        return bfloat16()
    try:
        dtype: DType = np.dtype(value).newbyteorder("=")
    except (TypeError, ValueError, SyntaxError):
        raise OpError(status, f"{value!r} is not a NumPy type") from None
    if not is_supported(dtype):
        message = f"the type must be bool, an integer, bfloat16 or float16/32/64, not {dtype}"
        raise OpError(status, message)
    return np.dtype(dtype.name)


@functools.cache
def c_name(dtype: DType) -> str:
    """The kernels' name for a type. They know bool as u8."""
    if is_bfloat16(dtype):
        return "bf16"
    return "u8" if dtype == BOOL else f"{dtype.kind}{8 * dtype.itemsize}"


def bits_of(dtype: DType) -> DType:
    """The unsigned type of the same width, for kernels that only move elements."""
    return np.dtype(f"u{dtype.itemsize}")


def widened(dtype: DType) -> DType:
    """The type that arithmetic is done in."""
    return FLOAT32 if is_half(dtype) else dtype


def floating(dtype: DType) -> DType:
    """The type of a result that is no whole number."""
    return dtype if is_float(dtype) else FLOAT64


def can_hold(dtype: DType, value: float) -> bool:
    """Whether a number keeps its value in this type, a float's rounding aside."""
    return is_float(dtype) or cast_scalar(value, dtype).item() == value


def cast_scalar(value: float, dtype: DType) -> Array:
    """A 0-d array, by the rules of a float's cast: to an integer type it saturates."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        value = 0 if math.isnan(value) else int(min(max(value, limits.min), limits.max))
    with np.errstate(over="ignore"):
        return np.array(float(value) if is_float(dtype) else value, dtype)
