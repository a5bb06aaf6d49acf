"""Whole quotients and remainders of two arrays, which broadcast and promote as in NumPy.

Integers are exact: a zero divisor is refused unless the result is empty, and the lowest integer
over -1 is itself, with remainder 0. With floats a zero divisor gives the infinity or NaN of `x / y`
as a quotient and NaN as a remainder, and remainders are exact however large the quotient is.

libnd4j's `truncatediv`, `mod` and `reversemod` first cut both inputs to int32.
"""

from __future__ import annotations

from declops.base import dtypes
from declops.base.errors import Status
from declops.ops.common.gradient_rules import no_gradient
from declops.ops.pointwise.arithmetic import broadcasting
from declops.planning import Fault, Tensor, elementwise, launch
from declops.schema.annotations import Numbers

# Without negative numbers, rounding down is rounding towards zero.
_UNSIGNED_FORMULAS = {"floordiv": "truncatediv", "floormod": "mod"}


def _divide(formula: str, dividend: Tensor, divisor: Tensor, divisor_name: str = "y") -> Tensor:
    def message(position: int, _: int) -> str:
        return f"{divisor_name} holds 0 at position {position}; an integer divisor must not be 0"

    if not dtypes.is_float(divisor.dtype) and dividend.size and divisor.size:
        bits = divisor.reinterpret(dtypes.bits_of(divisor.dtype))
        fault = Fault(Status.BAD_INPUT, message)
        launch("check_divisors", bits.dtype, y=bits, count=bits.size, fault=fault)
    if divisor.dtype.kind == "u":
        formula = _UNSIGNED_FORMULAS.get(formula, formula)
    return elementwise(formula, dividend, divisor, cost=4)


@broadcasting(gradient=no_gradient)
def floordiv(x: Numbers, y: Numbers) -> Tensor:
    """The quotient, rounded down.

        z = floor(x / y)

    With floats it is the rounded quotient that is rounded down: 1.0 over 0.1 gives 10, where
    NumPy's `//` gives 9.

    >>> ops.floordiv([7, -7], 3)
    array([ 2, -3])
    """
    return _divide("floordiv", x, y)


@broadcasting(gradient=no_gradient)
def truncatediv(x: Numbers, y: Numbers) -> Tensor:
    """The quotient, rounded towards zero.

        z = trunc(x / y)

    >>> ops.truncatediv([7, -7], 3)
    array([ 2, -2])
    """
    return _divide("truncatediv", x, y)


@broadcasting(gradient=lambda g, z, x, y: (g, -(g * floordiv(x, y))))
def floormod(x: Numbers, y: Numbers) -> Tensor:
    """The remainder that has the sign of `y`, as Python's `%` gives it.

    >>> ops.floormod([7, -7], 3)
    array([1, 2])
    """
    return _divide("floormod", x, y)


@broadcasting(gradient=lambda g, z, x, y: (g, -(g * truncatediv(x, y))))
def mod(x: Numbers, y: Numbers) -> Tensor:
    """The remainder that has the sign of `x`: `numpy.fmod`. For `numpy.mod`, see `floormod`.

    >>> ops.mod([7, -7], 3)
    array([ 1, -1])
    """
    return _divide("mod", x, y)


@broadcasting(gradient=lambda g, z, x, y: (-(g * truncatediv(y, x)), g))
def reversemod(x: Numbers, y: Numbers) -> Tensor:
    """`mod(y, x)`: the divisor comes first.

    >>> ops.reversemod(3, [7, -7])
    array([ 1, -1])
    """
    return _divide("mod", y, x, divisor_name="x")
