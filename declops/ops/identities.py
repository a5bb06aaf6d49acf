"""Copies, constants shaped like an array, and other ops that hardly compute. Any type is kept."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from declops import dtypes, splitting
from declops.declaration import declare
from declops.ops._checks import check_gradient_shape
from declops.ops.elementary import no_gradient
from declops.ops.parameters import first_element, first_element_gradient
from declops.planning import Tensor, elementwise, empty
from declops.signature import Floats, Raw, TArg
from declops.status import Status, require

plain = partial(declare, family="plain", inplace=True)
by_element = partial(plain, split=splitting.elementwise)


def _filled(x: Tensor, value: Tensor | float) -> Tensor:
    return empty(x.shape, x.dtype, x.order).assign(value)


@by_element(aliases=["linear"], gradient=lambda grad, y, x: grad)
def identity(x: Raw) -> Tensor:
    """A copy of `x`.

    >>> ops.identity([1, 2])
    array([1, 2])
    """
    return x


@by_element(aliases=["LinearGrad"], outputs=["grad_x"])
def identity_bp(x: Floats, grad: Floats) -> Tensor:
    """The gradient of `identity`: `grad`, which is 0-d or has the shape of `x`, in that shape.

    >>> ops.identity_bp([np.nan, 1.0], 5.0)
    array([5., 5.])
    """
    check_gradient_shape(x, grad)
    return _filled(x, grad)


@by_element(aliases=["StopGradient"], gradient=no_gradient)
def stop_gradient(x: Raw) -> Tensor:
    """A copy of `x` that differentiation treats as a constant.

    >>> ops.stop_gradient([1.0, 2.0])
    array([1., 2.])
    """
    return x


@by_element(inplace=False, gradient=no_gradient)
def ones_as(x: Raw) -> Tensor:
    """Ones in the shape and type of `x`, whose values are not read.

    >>> ops.ones_as([np.nan, 5.0])
    array([1., 1.])
    """
    return _filled(x, 1)


@by_element(aliases=["zeroslike", "zeros_like"], inplace=False, gradient=no_gradient)
def zeros_as(x: Raw) -> Tensor:
    """Zeros in the shape and type of `x`, whose values are not read.

    >>> ops.zeros_as([np.nan, 5.0])
    array([0., 0.])
    """
    return _filled(x, 0)


def _fill_gradient(grad: Any, y: Any, x: Any, value_input: Any, *, value: float) -> Any:
    return None, first_element_gradient(value_input, grad)


@plain(
    aliases=["filllike", "fill_like"],
    family="configurable",
    gradient=_fill_gradient,
    split=splitting.of_first(1),
)
def fill_as(x: Raw, value_input: Raw | None = None, *, value: TArg = 0.0) -> Tensor:
    """One value, cast to the type of `x`, in the shape of `x`, whose values are not read.

    The first element of `value_input` overrides `value`.

    >>> ops.fill_as([1, 2, 3], value=7.9)
    array([7, 7, 7])
    """
    if value_input:
        return _filled(x, first_element(value_input, "value_input").astype(x.dtype))
    return _filled(x, value)


@plain(outputs=["*flipped"])
def toggle_bits(*arrays: Raw) -> list[Tensor]:
    """Each of one or more integer or bool arrays with every bit flipped, as by `~x`.

    Their shapes and types may differ. Floats are refused.

    Differs from libnd4j: there it is a stub.

    >>> list(ops.toggle_bits([0, 5], [True, False]))
    [array([-1, -6]), array([False,  True])]
    """
    require(bool(arrays), Status.BAD_INPUT, "at least one input is needed")
    flipped = []
    for k, x in enumerate(arrays):
        message = f"input {k} is {x.dtype}, but must hold integers or bools"
        require(x.dtype.kind != "f", Status.BAD_INPUT, message)
        bits = dtypes.bits_of(x.dtype)
        all_set = 1 if x.dtype == dtypes.BOOL else np.iinfo(bits).max
        flipped.append(elementwise("subtract", all_set, x.reinterpret(bits)).reinterpret(x.dtype))
    return flipped


@plain(outputs=[])
def noop(*arrays: Raw) -> list[Tensor]:
    """Nothing: it takes any number of inputs and has no outputs.

    Differs from libnd4j: it wants at least one input.

    >>> len(ops.noop([1.0, 2.0]))
    0
    """
    return []


@plain(obscure=True, gradient=lambda grad, y, x: grad.reshape(x.shape))
def test_output_reshape(x: Raw) -> Tensor:
    """A copy of `x`, flattened in C order.

    >>> ops.test_output_reshape([[1, 2], [3, 4]])
    array([1, 2, 3, 4])
    """
    return x.ravel()


@plain(
    aliases=["TestOp2i2o"],
    outputs=["x_plus_1", "y_plus_2"],
    kernel="composite",
    obscure=True,
    gradient=lambda grads, outputs, x, y: grads,
)
def testop2i2o(x: Raw, y: Raw) -> tuple[Tensor, Tensor]:
    """`x + 1` and `y + 2`, for arrays of unrelated shapes and types.

    >>> list(ops.testop2i2o([0, 10], [0.5]))
    [array([ 1, 11]), array([2.5])]
    """
    return x + 1, y + 2
