"""Comparisons, logic and tests of each element. Two arrays broadcast as in NumPy.

The result is bool. There is no tolerance, and integers compare exactly: int64 with uint64 too, and
an array with a Python integer that its type cannot hold. With a NaN, only `not_equals` is
true.
"""

from __future__ import annotations

import numpy as np

from declops.base import dtypes
from declops.ops.common.elementwise import function
from declops.ops.pointwise.arithmetic import broadcasting, maximum, minimum
from declops.planning import Tensor, constant, elementwise
from declops.schema.annotations import Compared, Raw


def _in_one_type(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Two tensors of one type that compare as `x` and `y` do."""
    common = dtypes.promoted(x.dtype, y.dtype)
    if not dtypes.is_float(common) or dtypes.is_float(x.dtype) or dtypes.is_float(y.dtype):
        working = dtypes.widened(common)
        return x.astype(working), y.astype(working)
    # A signed type and uint64, which no integer type holds together.
    if x.dtype == dtypes.UINT64:
        return _in_one_type(y, x)[::-1]
    signed, bits = x.astype(dtypes.INT64), y.reinterpret(dtypes.INT64)
    order = elementwise("order_against_unsigned", signed, bits, dtype=dtypes.INT8)
    return order, constant(0, dtypes.INT8)


def _compare(formula: str, x: Tensor, y: Tensor) -> Tensor:
    x, y = _in_one_type(x, y)
    if formula in ("equal", "not_equal") and x.dtype.kind == "i":
        x, y = (each.reinterpret(dtypes.bits_of(each.dtype)) for each in (x, y))
    return elementwise(formula, x, y, dtype=dtypes.BOOL)


@broadcasting(aliases=["equal"], operator="==")
def equals(x: Compared, y: Compared) -> Tensor:
    """Where `x == y`.

    >>> ops.equals([1, 2, 3], 2)
    array([False,  True, False])
    """
    return _compare("equal", x, y)


@broadcasting(operator="!=")
def not_equals(x: Compared, y: Compared) -> Tensor:
    """Where `x != y`.

    >>> ops.not_equals([1, 2, np.nan], 2)
    array([ True, False,  True])
    """
    return _compare("not_equal", x, y)


@broadcasting(operator="<")
def less(x: Compared, y: Compared) -> Tensor:
    """Where `x < y`.

    >>> ops.less([1, 2, 3], 2)
    array([ True, False, False])
    """
    return _compare("less", x, y)


@broadcasting(operator="<=")
def less_equal(x: Compared, y: Compared) -> Tensor:
    """Where `x <= y`.

    >>> ops.less_equal([1, 2, 3], 2)
    array([ True,  True, False])
    """
    return _compare("less_equal", x, y)


@broadcasting(operator=">")
def greater(x: Compared, y: Compared) -> Tensor:
    """Where `x > y`.

    >>> ops.greater([1, 2, 3], 2)
    array([False, False,  True])
    """
    return _compare("less", y, x)


@broadcasting(operator=">=")
def greater_equal(x: Compared, y: Compared) -> Tensor:
    """Where `x >= y`.

    >>> ops.greater_equal([1, 2, 3], 2)
    array([False,  True,  True])
    """
    return _compare("less_equal", y, x)


@broadcasting(kernel="composite")
def boolean_and(x: Raw, y: Raw) -> Tensor:
    """Where neither is zero. NaN counts as true.

    libnd4j crashes here, or gives `x + y`.

    >>> ops.boolean_and([0, 0, 2], [0, -1, np.nan])
    array([False, False,  True])
    """
    return minimum(x.astype(dtypes.BOOL), y.astype(dtypes.BOOL))


@broadcasting(kernel="composite")
def boolean_or(x: Raw, y: Raw) -> Tensor:
    """Where at least one is not zero. NaN counts as true.

    libnd4j crashes here, or gives `x + y`.

    >>> ops.boolean_or([0, 0, 2], [0, -1, 0])
    array([False,  True,  True])
    """
    return maximum(x.astype(dtypes.BOOL), y.astype(dtypes.BOOL))


@broadcasting(kernel="composite")
def boolean_xor(x: Raw, y: Raw) -> Tensor:
    """Where exactly one is not zero. NaN counts as true.

    >>> ops.boolean_xor([0, 0, 2], [0, -1, 1])
    array([False,  True, False])
    """
    return not_equals(x.astype(dtypes.BOOL), y.astype(dtypes.BOOL))


@function(family="plain", kernel="composite")
def boolean_not(x: Raw) -> Tensor:
    """Where `x` is zero or false.

    >>> ops.boolean_not([0, 2, np.nan])
    array([ True, False, False])
    """
    return equals(x, constant(0, x.dtype))


def _classify(formula: str, x: Tensor, *, of_integers: bool) -> Tensor:
    if not dtypes.is_float(x.dtype):
        return constant(of_integers).broadcast_to(x.shape)
    return elementwise(formula, x.astype(dtypes.widened(x.dtype)), dtype=dtypes.BOOL)


@function(kernel="composite")
def isnan(x: Raw) -> Tensor:
    """Where `x` is NaN.

    >>> ops.isnan([1.0, np.inf, np.nan])
    array([False, False,  True])
    """
    return not_equals(x, x)


@function()
def isinf(x: Raw) -> Tensor:
    """Where `x` is infinite, with either sign.

    >>> ops.isinf([1.0, -np.inf, np.nan])
    array([False,  True, False])
    """
    return _classify("is_infinite", x, of_integers=False)


@function()
def isfinite(x: Raw) -> Tensor:
    """Where `x` is neither infinite nor NaN.

    >>> ops.isfinite([1.0, -np.inf, np.nan])
    array([ True, False, False])
    """
    return _classify("is_finite", x, of_integers=True)


@function(kernel="composite")
def signbit(x: Raw) -> Tensor:
    """Where the sign bit is set: in negative numbers, and in -0.0.

    >>> ops.signbit([-2.0, -0.0, 0.0])
    array([ True,  True, False])
    """
    signed = x.reinterpret(np.dtype(f"i{x.dtype.itemsize}")) if dtypes.is_float(x.dtype) else x
    return less(signed, 0)
