"""Conversions between types. Each takes any float, integer or bool array and gives a copy.

- To a float, a value is rounded once to the nearest, ties to even. One too large becomes infinite.
- From a float to an integer, it is truncated toward zero and saturates at the ends of the type.
  NaN gives 0.
- From an integer to an integer, it keeps its low bits.
- To bool, it is `x != 0`, so NaN is true.

In libnd4j, all these ops only copy `x`.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

import numpy as np

from declops.base.dtypes import BFLOAT16_CODE, DType, is_float
from declops.base.errors import Status, require
from declops.declaration import declare
from declops.planning import Tensor
from declops.schema import splitting
from declops.schema.annotations import D_ARG, I_ARG, Raw
from declops.schema.descriptor import Trait


def _cast_back(grad: Any, y: Any, x: Any, **_: Any) -> Any:
    return cast(grad, dtype=x.dtype) if is_float(x.dtype) and is_float(y.dtype) else None


conversion = partial(declare, split=splitting.elementwise, gradient=_cast_back, traits=Trait.LINEAR)
fixed_conversion = partial(conversion, family="plain", inplace=True)


def _unpack_type(t_args: Sequence[float], i_args: Sequence[int]) -> dict[str, Any]:
    message = "the i_arg names one of NumPy's own types; give bfloat16 as a d_arg or by name"
    require(BFLOAT16_CODE not in i_args[:1], Status.BAD_PARAMS, message)
    return {"dtype": i_args[0]} if i_args else {}


@conversion(aliases=["Cast"], unpack=_unpack_type)
def cast(x: Raw, *, dtype: Annotated[DType, I_ARG, D_ARG]) -> Tensor:
    """`x` in another type.

    `dtype` is whatever `numpy.dtype` takes, or libnd4j's code: 1 for bool; 3, 5 and 6 for float16,
    float32 and float64; 7 to 10 for int8 to int64; 11 to 14 for uint8 to uint64. As a d_arg or by
    name, it may also be 17, for bfloat16.

    >>> ops.cast([-2.75, 300.0, np.nan], dtype="int8")
    array([ -2, 127,   0], dtype=int8)
    """
    return x.astype(dtype)


@fixed_conversion()
def to_double(x: Raw) -> Tensor:
    """`x` as float64.

    >>> ops.to_double([1, 2])
    array([1., 2.])
    """
    return x.astype(np.dtype("float64"))


@fixed_conversion()
def to_float32(x: Raw) -> Tensor:
    """`x` as float32.

    >>> ops.to_float32([0.5, 1e300])
    array([0.5, inf], dtype=float32)
    """
    return x.astype(np.dtype("float32"))


@fixed_conversion()
def to_float16(x: Raw) -> Tensor:
    """`x` as float16.

    >>> ops.to_float16([0.5, 1e5])
    array([0.5, inf], dtype=float16)
    """
    return x.astype(np.dtype("float16"))


@fixed_conversion()
def to_int32(x: Raw) -> Tensor:
    """`x` as int32.

    >>> ops.to_int32([-2.75, 3e9])
    array([        -2, 2147483647], dtype=int32)
    """
    return x.astype(np.dtype("int32"))


@fixed_conversion()
def to_int64(x: Raw) -> Tensor:
    """`x` as int64.

    >>> ops.to_int64([-2.75, np.nan])
    array([-2,  0])
    """
    return x.astype(np.dtype("int64"))


@fixed_conversion()
def to_uint32(x: Raw) -> Tensor:
    """`x` as uint32.

    >>> ops.to_uint32([-1, 7])
    array([4294967295,          7], dtype=uint32)
    """
    return x.astype(np.dtype("uint32"))


@fixed_conversion()
def to_uint64(x: Raw) -> Tensor:
    """`x` as uint64.

    >>> ops.to_uint64([-1.0, 7.5])
    array([0, 7], dtype=uint64)
    """
    return x.astype(np.dtype("uint64"))
