"""Inputs that hold indices, axes or sizes, as integers or as whole floats."""

import numpy as np

from declops.base import dtypes
from declops.base.errors import Status, require
from declops.base.layouts import Shape
from declops.planning.launching import launch
from declops.planning.steps import Fault
from declops.planning.tensor import Tensor

INT64_MIN, INT64_MAX = -(1 << 63), (1 << 63) - 1
# Each becomes a Python object, however few bytes a broadcast input has.
MAX_LISTED = 1 << 16


def as_indices(x: Tensor, name: str, low: int = INT64_MIN, high: int = INT64_MAX) -> Tensor:
    """`x` as int64. At each run, before anything is written, the call is refused unless every
    element is a whole number from `low` to `high` inclusive."""
    if dtypes.is_half(x.dtype):
        x = x.astype(dtypes.FLOAT32)
    elif not dtypes.is_float(x.dtype) and x.dtype != dtypes.UINT64:
        x = x.astype(dtypes.INT64)
    dtype = x.dtype

    def message(position: int, bits: int) -> str:
        value = np.array([bits], np.int64).view(dtype)[0]
        return f"{name} holds {value} at position {position}; {_expectation(low, high)}"

    if dtype != dtypes.INT64 or (low, high) != (INT64_MIN, INT64_MAX):
        fault = Fault(Status.BAD_INPUT, message)
        launch("check_whole", dtype, x=x, count=x.size, low=low, high=high, fault=fault)
    return x.astype(dtypes.INT64)


def _expectation(low: int, high: int) -> str:
    if high == INT64_MAX:
        return "it must be a whole number" + (f" of at least {low}" if low > INT64_MIN else "")
    return f"it must be a whole number in [{low}, {high + 1})"


def integers_in(x: Tensor, name: str, *, decides_shape: bool = True) -> Shape:
    """The elements of a short list, in C order, read now as by `Tensor.values`."""
    message = f"{name} has {x.size} elements, but may have {MAX_LISTED} at most"
    require(x.size <= MAX_LISTED, Status.BAD_LENGTH, message)
    return whole_numbers(x.values(decides_shape=decides_shape), name)


def whole_numbers(array: dtypes.Array, name: str) -> Shape:
    """The elements in C order, each of which must be a whole number within int64."""
    values = array.ravel().tolist()
    for value in values:
        whole = INT64_MIN <= value <= INT64_MAX and value == int(value)
        require(whole, Status.BAD_INPUT, f"{name} holds {value}; it must hold whole numbers")
    return tuple(map(int, values))


def as_scalar(x: Tensor, name: str) -> Tensor:
    """An input of exactly one element, as a 0-d tensor."""
    require(x.size == 1, Status.BAD_SHAPE, f"{name} must have one element, not shape {x.shape}")
    return x.reshape([])


def integer_in(x: Tensor, name: str, *, decides_shape: bool = True) -> int:
    """The one element of a scalar input, read now as by `Tensor.values`."""
    return integers_in(as_scalar(x, name), name, decides_shape=decides_shape)[0]
