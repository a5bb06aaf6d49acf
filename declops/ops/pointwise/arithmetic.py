"""Arithmetic on two arrays.

The inputs broadcast and promote as in NumPy. Integers are exact and wrap on overflow. Floats
follow IEEE 754: a zero divisor gives an infinity or NaN, and NaN in either input gives NaN. Two
bool inputs stay bool in `add`, `multiply`, `maximum`, `minimum` and `assign`, and count as int8
elsewhere.

In libnd4j, an `x` of lower rank than `y` makes the two change places, so that `subtract` gives
`y - x`; and `[1, 1]` against `[n]` gives `[n]`.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from declops import ops
from declops.base import dtypes
from declops.base.layouts import broadcast_shapes
from declops.declaration import declare
from declops.ops.common.elementwise import HALF_SIGN, on_half_bits
from declops.planning import Tensor, elementwise
from declops.schema import splitting
from declops.schema.annotations import Floats, Numbers, Promoted
from declops.schema.descriptor import Trait

broadcasting = partial(declare, family="broadcastable", outputs=["z"], split=splitting.elementwise)


def _keeping_bools(formula: str, x: Tensor, y: Tensor) -> Tensor:
    """For `Promoted` inputs, among which bools and 16-bit floats are not widened."""
    if dtypes.is_half(x.dtype):
        wide = elementwise(formula, x.astype(dtypes.FLOAT32), y.astype(dtypes.FLOAT32))
        return wide.astype(x.dtype)
    if x.dtype == dtypes.BOOL:
        logical = "logical_or" if formula in ("add", "maximum") else "logical_and"
        x, y = x.reinterpret(dtypes.UINT8), y.reinterpret(dtypes.UINT8)
        return elementwise(logical, x, y, dtype=dtypes.BOOL)
    return elementwise(formula, x, y)


@broadcasting(
    operator="+", gradient=lambda g, z, x, y: (g, g), traits=Trait.LINEAR | Trait.ADDITION
)
def add(x: Promoted, y: Promoted) -> Tensor:
    """The sum.

        z = x + y

    >>> ops.add([[10], [20]], [1, 2])
    array([[11, 12],
           [21, 22]])
    """
    return _keeping_bools("add", x, y)


@broadcasting(
    aliases=["Sub", "sub"], operator="-", gradient=lambda g, z, x, y: (g, -g), traits=Trait.LINEAR
)
def subtract(x: Numbers, y: Numbers) -> Tensor:
    """The difference.

        z = x - y

    >>> ops.subtract([10, 20], 1)
    array([ 9, 19])
    """
    return elementwise("subtract", x, y)


@broadcasting(
    aliases=["RSub"], kernel="composite", gradient=lambda g, z, x, y: (-g, g), traits=Trait.LINEAR
)
def reversesubtract(x: Numbers, y: Numbers) -> Tensor:
    """The difference, the other way round.

        z = y - x

    >>> ops.reversesubtract([10, 20], 100)
    array([90, 80])
    """
    return y - x


@broadcasting(
    aliases=["Mul"],
    operator="*",
    gradient=lambda g, z, x, y: (g * y, g * x),
    traits=Trait.MULTIPLICATION,
)
def multiply(x: Promoted, y: Promoted) -> Tensor:
    """The product.

        z = x * y

    >>> ops.multiply([10, 20], 2)
    array([20, 40])
    """
    return _keeping_bools("multiply", x, y)


@broadcasting(aliases=["squareddifference"], gradient="squaredsubtract_bp")
def squaredsubtract(x: Numbers, y: Numbers) -> Tensor:
    """The square of the difference.

        z = (x - y)²

    >>> ops.squaredsubtract([1, 5], 3)
    array([4, 4])
    """
    return elementwise("squared_difference", x, y)


@broadcasting(aliases=["Div"], operator="/", gradient="divide_bp")
def divide(x: Floats, y: Floats) -> Tensor:
    """The true quotient. Integers become float64 first.

        z = x / y

    >>> ops.divide([7, 1], [2, 0])
    array([3.5, inf])
    """
    return elementwise("divide", x, y)


def _no_nan_gradient(grad: Any, z: Any, x: Any, y: Any) -> tuple[Any, Any]:
    return divide_no_nan(grad, y), -grad * divide_no_nan(z, y)


@broadcasting(gradient=_no_nan_gradient)
def divide_no_nan(x: Floats, y: Floats) -> Tensor:
    """The true quotient, but 0 where `y` is 0.

    >>> ops.divide_no_nan([7, 1], [2, 0])
    array([3.5, 0. ])
    """
    return elementwise("divide_no_nan", x, y)


@broadcasting(aliases=["RealDiv"], kernel="composite", gradient="divide_bp")
def realdiv(x: Floats, y: Floats) -> Tensor:
    """`divide`, under TensorFlow's name.

    >>> ops.realdiv([7, 1], 2)
    array([3.5, 0.5])
    """
    return x / y


@broadcasting(
    aliases=["RDiv"], kernel="composite", gradient=lambda g, z, x, y: ops.divide_bp(y, x, g)[::-1]
)
def reversedivide(x: Floats, y: Floats) -> Tensor:
    """The true quotient, the other way round.

        z = y / x

    >>> ops.reversedivide([2, 4], 1)
    array([0.5 , 0.25])
    """
    return y / x


@broadcasting(gradient="maximum_bp")
def maximum(x: Promoted, y: Promoted) -> Tensor:
    """The larger of the two, or NaN if either is.

    libnd4j loses a NaN in `x`.

    >>> ops.maximum([1.0, 5.0, np.nan], 3.0)
    array([ 3.,  5., nan])
    """
    return _keeping_bools("maximum", x, y)


@broadcasting(gradient="minimum_bp")
def minimum(x: Promoted, y: Promoted) -> Tensor:
    """The smaller of the two, or NaN if either is.

    libnd4j loses a NaN in `x`.

    >>> ops.minimum([1.0, 5.0, np.nan], 3.0)
    array([ 1.,  3., nan])
    """
    return _keeping_bools("minimum", x, y)


@broadcasting(aliases=["set", "copy"], gradient=lambda g, z, x, y: (None, g), traits=Trait.LINEAR)
def assign(x: Promoted, y: Promoted) -> Tensor:
    """A new array of `y`, in the shape and type that it has together with `x`.

    The values of `x` are neither read nor written.

    >>> ops.assign(np.zeros((2, 2)), [1, 2])
    array([[1., 2.],
           [1., 2.]])
    """
    return y.broadcast_to(broadcast_shapes(x.shape, y.shape))


@declare(
    inplace=True,
    split=splitting.elementwise,
    operator="negate",
    gradient=lambda g, y, x: -g,
    traits=Trait.LINEAR | Trait.KEEPS_HALVES,
)
def negative(x: Numbers) -> Tensor:
    """The opposite sign.

    >>> ops.negative([1, -2])
    array([-1,  2])
    """
    if dtypes.is_half(x.dtype):
        return on_half_bits("bitwise_xor", x, HALF_SIGN)
    return elementwise("negative", x)
