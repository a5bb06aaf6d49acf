"""Copies, constants shaped like an array, and other ops that hardly compute. Any type is kept."""

from __future__ import annotations

from functools import partial
from typing import Annotated, Any

import numpy as np

from declops.base import dtypes
from declops.base.dtypes import DType
from declops.base.errors import Status, require
from declops.calls.call import RawCall
from declops.declaration import declare
from declops.ops.common.checks import check_grad, require_all
from declops.ops.common.gradient_rules import first_element_gradient, no_gradient
from declops.ops.pointwise.comparisons import isfinite
from declops.ops.pointwise.parameters import first_element
from declops.planning import Tensor, elementwise, empty
from declops.schema import splitting
from declops.schema.annotations import I_ARG, DArg, Floats, Raw, Setting, Text
from declops.schema.descriptor import Trait
from declops.validators import validate_non_empty_input

plain = partial(declare, family="plain", inplace=True)
by_element = partial(plain, split=splitting.elementwise)


def _filled(x: Tensor, value: Tensor | float, dtype: DType | None = None) -> Tensor:
    return empty(x.shape, dtype or x.dtype, x.order).assign(value)


@by_element(aliases=["linear"], gradient=lambda grad, y, x: grad, traits=Trait.LINEAR)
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
    check_grad(grad, x)
    return _filled(x, grad)


@by_element(aliases=["StopGradient"], gradient=no_gradient)
def stop_gradient(x: Raw) -> Tensor:
    """A copy of `x` that differentiation treats as a constant.

    >>> ops.stop_gradient([1.0, 2.0])
    array([1., 2.])
    """
    return x


def _message_last(raw: RawCall) -> RawCall:
    if len(raw.inputs) != 2:
        return raw
    return raw._replace(inputs=raw.inputs[:1], named={"message": raw.inputs[1], **raw.named})


@by_element(
    family="custom",
    adapt=_message_last,
    gradient=lambda grad, y, x, message: grad,
    traits=Trait.LINEAR,
)
def check_numerics(x: Raw, *, message: Text = "") -> Tensor:
    """A copy of `x`, which is refused if it holds a NaN or an infinity.

    The error has the `message`, which may also be a second input.

    >>> ops.check_numerics([1.0, 2.0], "the loss")
    array([1., 2.])
    """
    require_all(isfinite(x), f"{message}{': ' * bool(message)}x is not finite")
    return x


copying = partial(
    declare,
    outputs=["*copies"],
    validators=[validate_non_empty_input],
    inplace=True,
    gradient=lambda grads, copies, *arrays: grads,
)


@copying()
def identity_n(*arrays: Raw) -> list[Tensor]:
    """A copy of each input.

    >>> list(ops.identity_n([1, 2], 0.5))
    [array([1, 2]), array(0.5)]
    """
    return list(arrays)


@copying(aliases=["Enter", "enter"], obscure=True)
def expose(*arrays: Raw) -> list[Tensor]:
    """A copy of each input. It marks the entry to a loop in libnd4j's graphs.

    >>> list(ops.expose([1, 2], 0.5))
    [array([1, 2]), array(0.5)]
    """
    return list(arrays)


@by_element(inplace=False, gradient=no_gradient)
def ones_as(x: Raw, *, dtype: DArg | None = None) -> Tensor:
    """Ones in the shape of `x`, whose values are not read, and by default in its type.

    >>> ops.ones_as([np.nan, 5.0])
    array([1., 1.])
    """
    return _filled(x, 1, dtype)


@by_element(aliases=["zeroslike", "zeros_like"], inplace=False, gradient=no_gradient)
def zeros_as(x: Raw, *, dtype: DArg | None = None) -> Tensor:
    """Zeros in the shape of `x`, whose values are not read, and by default in its type.

    >>> ops.zeros_as([np.nan, 5.0])
    array([0., 0.])
    """
    return _filled(x, 0, dtype)


def _fill_gradient(grad: Any, y: Any, x: Any, value_input: Any, *, value: float) -> Any:
    return None, first_element_gradient(value_input, grad)


@plain(
    aliases=["filllike", "fill_like"],
    family="configurable",
    gradient=_fill_gradient,
    split=splitting.of_first(1),
)
def fill_as(
    x: Raw, value_input: Raw | None = None, *, value: Annotated[Setting, I_ARG] = 0.0
) -> Tensor:
    """One value, cast to the type of `x`, in the shape of `x`, whose values are not read.

    The first element of `value_input` overrides `value`.

    >>> ops.fill_as([1, 2, 3], value=7.9)
    array([7, 7, 7])
    """
    if value_input is not None:
        return _filled(x, first_element(value_input, "value_input").astype(x.dtype))
    return _filled(x, value)


@plain(outputs=["*flipped"], validators=[validate_non_empty_input])
def toggle_bits(*arrays: Raw) -> list[Tensor]:
    """Each of one or more integer or bool arrays with every bit flipped, as by `~x`.

    Their shapes and types may differ. Floats are refused.

    In libnd4j it is a stub.

    >>> list(ops.toggle_bits([0, 5], [True, False]))
    [array([-1, -6]), array([False,  True])]
    """
    flipped = []
    for k, x in enumerate(arrays):
        message = f"input {k} is {x.dtype}, but must hold integers or bools"
        require(not dtypes.is_float(x.dtype), Status.BAD_INPUT, message)
        bits = dtypes.bits_of(x.dtype)
        if x.dtype == dtypes.BOOL:
            flipped.append(elementwise("equal", x.reinterpret(bits), 0, dtype=x.dtype))
        else:
            complement = elementwise("subtract", np.iinfo(bits).max, x.reinterpret(bits))
            flipped.append(complement.reinterpret(x.dtype))
    return flipped


@plain(outputs=[])
def noop(*arrays: Raw) -> list[Tensor]:
    """Nothing: it takes any number of inputs and has no outputs.

    libnd4j wants at least one input.

    >>> len(ops.noop([1.0, 2.0]))
    0
    """
    return []
