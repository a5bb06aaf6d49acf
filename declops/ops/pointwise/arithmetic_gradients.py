"""The gradients of arithmetic on two arrays.

`f_bp` takes the inputs of `f` and then `grad`, which broadcasts to the result's shape. It gives the
gradients of `x` and of `y`, each summed over the axes along which that input was stretched.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from declops.base.errors import Status, require
from declops.base.layouts import broadcast_shapes, broadcasts_to
from declops.declaration import declare
from declops.op import Op
from declops.ops.common.deriving import derived_gradients
from declops.ops.common.reducing import sum_to_shape
from declops.ops.pointwise import arithmetic, remainders
from declops.planning import Tensor, elementwise
from declops.schema import splitting
from declops.schema.annotations import Floats

Gradients: TypeAlias = tuple[Tensor, Tensor]

binary_bp = partial(declare, outputs=["grad_x", "grad_y"], split=splitting.elementwise_summed)


def _stretched(x: Tensor, y: Tensor, grad: Tensor) -> Tensor:
    """`grad`, broadcast to the shape of the result."""
    shape = broadcast_shapes(x.shape, y.shape)
    message = f"grad has shape {grad.shape}, but must broadcast to that of the result, {shape}"
    require(broadcasts_to(grad.shape, shape), Status.BAD_SHAPE, message)
    return grad.broadcast_to(shape)


def _unbroadcast(x: Tensor, y: Tensor, for_x: Tensor, for_y: Tensor) -> Gradients:
    """Each has steps of its own, so a plan that needs only one computes only that."""
    return sum_to_shape(for_x, x.shape), sum_to_shape(for_y, y.shape)


def _derived_from(forward: Op[Tensor]) -> Callable[[Callable[[], None]], Op[Gradients]]:
    """Declare a `_bp` op from the gradient rule of its forward op. The decorated function
    gives only the name and the docstring."""

    def planner(x: Floats, y: Floats, grad: Floats) -> Gradients:
        of_x, of_y = derived_gradients(forward, [x, y], {}, [_stretched(x, y, grad)])
        return of_x, of_y

    def decorate(page: Callable[[], None]) -> Op[Gradients]:
        for attribute in "__module__", "__name__", "__doc__":
            setattr(planner, attribute, getattr(page, attribute))
        return binary_bp(kernel="composite")(planner)

    return decorate


@_derived_from(arithmetic.add)
def add_bp() -> None:
    """The gradients of `add`.

        grad_x = grad,  grad_y = grad

    >>> ops.add_bp([1, 2], 5, [10, 20])
    ResultSet([array([10., 20.]), array(30.)])
    """


@_derived_from(arithmetic.subtract)
def subtract_bp() -> None:
    """The gradients of `subtract`.

        grad_x = grad,  grad_y = -grad

    >>> ops.subtract_bp([1, 2], 5, [10, 20])
    ResultSet([array([10., 20.]), array(-30.)])
    """


@_derived_from(arithmetic.reversesubtract)
def reversesubtract_bp() -> None:
    """The gradients of `reversesubtract`.

        grad_x = -grad,  grad_y = grad

    >>> ops.reversesubtract_bp([1, 2], 5, [10, 20])
    ResultSet([array([-10., -20.]), array(30.)])
    """


@_derived_from(arithmetic.multiply)
def multiply_bp() -> None:
    """The gradients of `multiply`.

        grad_x = grad * y,  grad_y = grad * x

    >>> ops.multiply_bp([1, 2], 5, [10, 20])
    ResultSet([array([ 50., 100.]), array(50.)])
    """


@binary_bp()
def squaredsubtract_bp(x: Floats, y: Floats, grad: Floats) -> Gradients:
    """The gradients of `squaredsubtract`.

        grad_x = 2 * grad * (x - y),  grad_y = -grad_x

    libnd4j fails, or is wrong, if the shapes differ.

    >>> ops.squaredsubtract_bp([1, 2], 5, 1)
    ResultSet([array([-8., -6.]), array(14.)])
    """
    return subtract_bp(x, y, elementwise("squared_difference_bp", x, y, _stretched(x, y, grad)))


@binary_bp()
def divide_bp(x: Floats, y: Floats, grad: Floats) -> Gradients:
    """The gradients of `divide`.

        grad_x = grad / y,  grad_y = -grad * (x / y) / y

    libnd4j's `grad_y` is wrong for a scalar `y`.

    >>> ops.divide_bp([4, 8], 2, 1)
    ResultSet([array([0.5, 0.5]), array(-3.)])
    """
    grad = _stretched(x, y, grad)
    return _unbroadcast(x, y, grad / y, elementwise("divisor_bp", x, y, grad))


@_derived_from(arithmetic.realdiv)
def realdiv_bp() -> None:
    """The gradients of `realdiv`, which are those of `divide`.

    libnd4j's `grad_y` is wrong for a scalar `y`.

    >>> ops.realdiv_bp([4, 8], 2, 1)
    ResultSet([array([0.5, 0.5]), array(-3.)])
    """


@_derived_from(arithmetic.reversedivide)
def reversedivide_bp() -> None:
    """The gradients of `reversedivide`.

        grad_x = -grad * (y / x) / x,  grad_y = grad / x

    libnd4j's `grad_y` is wrong for a scalar `y`.

    >>> ops.reversedivide_bp(2, [4, 8], 1)
    ResultSet([array(-3.), array([0.5, 0.5])])
    """


def _to_the_winner(first: Tensor, second: Tensor, grad: Tensor) -> Gradients:
    ahead = elementwise("grad_if_at_least", first, second, grad)
    return ahead, elementwise("grad_if_below", first, second, grad)


@binary_bp()
def maximum_bp(x: Floats, y: Floats, grad: Floats) -> Gradients:
    """The gradients of `maximum`: `grad` goes to the larger input, and at a tie to `x`.

    Both are NaN where either input is.

    libnd4j gives a tie to both, and its `grad_y` is wrong if the shapes differ.

    >>> ops.maximum_bp([1, 2, 3], 2, 1)
    ResultSet([array([0., 1., 1.]), array(1.)])
    """
    return _unbroadcast(x, y, *_to_the_winner(x, y, _stretched(x, y, grad)))


@binary_bp()
def minimum_bp(x: Floats, y: Floats, grad: Floats) -> Gradients:
    """The gradients of `minimum`: `grad` goes to the smaller input, and at a tie to `x`.

    Both are NaN where either input is.

    libnd4j gives a tie to both, and its `grad_y` is wrong if the shapes differ.

    >>> ops.minimum_bp([1, 2, 3], 2, 1)
    ResultSet([array([1., 1., 0.]), array(1.)])
    """
    return _unbroadcast(x, y, *_to_the_winner(y, x, _stretched(x, y, grad)))


@_derived_from(arithmetic.assign)
def assign_bp() -> None:
    """The gradients of `assign`.

        grad_x = 0,  grad_y = grad

    >>> ops.assign_bp([1, 2], 5, [10, 20])
    ResultSet([array([0., 0.]), array(30.)])
    """


@_derived_from(remainders.floordiv)
def floordiv_bp() -> None:
    """The gradients of `floordiv`, which are 0.

    >>> ops.floordiv_bp([7, 8], 3, 1)
    ResultSet([array([0., 0.]), array(0.)])
    """


@_derived_from(remainders.floormod)
def floormod_bp() -> None:
    """The gradients of `floormod`.

        grad_x = grad,  grad_y = -grad * floor(x / y)

    libnd4j's `grad_y` is `grad * floormod(x, y)`, and it sums nothing.

    >>> ops.floormod_bp(-7, 3, 1)
    ResultSet([array(1.), array(3.)])
    """


@_derived_from(remainders.mod)
def mod_bp() -> None:
    """The gradients of `mod`.

        grad_x = grad,  grad_y = -grad * trunc(x / y)

    libnd4j gives zeros.

    >>> ops.mod_bp(-7, 3, 1)
    ResultSet([array(1.), array(2.)])
    """


@_derived_from(remainders.reversemod)
def reversemod_bp() -> None:
    """The gradients of `reversemod`.

        grad_x = -grad * trunc(y / x),  grad_y = grad

    libnd4j gives zeros.

    >>> ops.reversemod_bp(3, -7, 1)
    ResultSet([array(2.), array(1.)])
    """
