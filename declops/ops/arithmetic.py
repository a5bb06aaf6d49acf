"""Arithmetic on two arrays that broadcast against each other. Integers wrap on overflow."""

from __future__ import annotations

from functools import partial

from declops import splitting
from declops.declaration import declare
from declops.planning import Tensor, elementwise
from declops.signature import Floats, Numbers

broadcasting = partial(declare, family="broadcastable", outputs=["z"], split=splitting.elementwise)


@broadcasting(operator="+")
def add(x: Numbers, y: Numbers) -> Tensor:
    """The sum.

    >>> ops.add([[10], [20]], [1, 2])
    array([[11, 12],
           [21, 22]])
    """
    return elementwise("add", x, y)


@broadcasting(aliases=["Sub", "sub"], operator="-")
def subtract(x: Numbers, y: Numbers) -> Tensor:
    """The difference.

    >>> ops.subtract([10, 20], 1)
    array([ 9, 19])
    """
    return elementwise("subtract", x, y)


@broadcasting(aliases=["Mul"], operator="*")
def multiply(x: Numbers, y: Numbers) -> Tensor:
    """The product.

    >>> ops.multiply([10, 20], 2)
    array([20, 40])
    """
    return elementwise("multiply", x, y)


@broadcasting(aliases=["Div"], operator="/")
def divide(x: Floats, y: Floats) -> Tensor:
    """The true quotient.

    >>> ops.divide([7, 1], [2, 0])
    array([3.5, inf])
    """
    return elementwise("divide", x, y)


@declare(inplace=True, split=splitting.elementwise, operator="negate", gradient=lambda g, y, x: -g)
def negative(x: Numbers) -> Tensor:
    """The opposite sign.

    >>> ops.negative([1, -2])
    array([-1,  2])
    """
    return elementwise("negative", x)
