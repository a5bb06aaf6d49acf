"""Softmax, its logarithm and their gradients, along any axis.

An element at -inf has probability 0. A line along the axis that holds a NaN or +inf, or only
-inf, is NaN throughout, and other lines are not affected. A 0-d `x` is a line of one element.
"""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Any

from declops import dtypes, splitting
from declops.declaration import declare
from declops.layouts import resolve_axis, round_up
from declops.ops._checks import check_grad
from declops.planning import Tensor, empty, launch
from declops.signature import Floats, IArg

along_axis = partial(declare, family="configurable", inplace=True, split=splitting.except_axis)

# With fewer columns than this most lanes would idle, and transposing the data is cheaper.
_MIN_COLUMNS = 4
# Columns are cut into bands of at least this many rows and elements, if that makes enough of them.
_BAND_ROWS, _BAND_ELEMENTS, _MIN_BANDS = 256, 1 << 15, 4


def lines_along(x: Tensor, axis: int) -> tuple[list[int], dict[str, Any]]:
    """An order of the axes in which `x` is [outer, length, inner], and those three numbers."""
    order = list(x.order)
    inner = prod(x.shape[a] for a in order[order.index(axis) + 1 :]) if order else 1
    if 1 < inner < _MIN_COLUMNS:
        order.sort(key=lambda a: a == axis)
        inner = 1
    length = x.shape[axis] if order else 1
    return order, {"outer": x.size // max(length * inner, 1), "length": length, "inner": inner}


def _bands(outer: int, length: int, inner: int) -> dict[str, Any]:
    """The further fields of the kernel for tall columns, or none if these are not tall."""
    count = min(length // _BAND_ROWS, length * inner // _BAND_ELEMENTS)
    if inner == 1 or count < _MIN_BANDS:
        return {}
    lines = empty([outer, count, round_up(inner, 16), 40], dtypes.UINT8)
    return {"band": -(-length // count), "lines": lines}


def _normalise(x: Tensor, grad: Tensor | None, axis: int, *, logarithm: bool) -> Tensor:
    if grad is not None:
        check_grad(grad, x)
    order, geometry = lines_along(x, resolve_axis(axis, max(x.ndim, 1)))
    y = empty(x.shape, x.dtype, order)
    bands = _bands(**geometry)
    launch(
        "tall_softmax" if bands else "softmax",
        x.dtype,
        x=x.transpose(order),
        grad=grad and grad.broadcast_to(x.shape).transpose(order),
        y=y.transpose(order),
        logarithm=logarithm,
        may_overwrite=["x"],
        **geometry,
        **bands,
    )
    return y


@along_axis(gradient="softmax_bp")
def softmax(x: Floats, *, axis: IArg = -1) -> Tensor:
    """Probabilities from logits.

        y = exp(z) / sum(exp(z)),  z = x - max(x)

    Differs from libnd4j: it refuses a 0-d `x`.

    >>> ops.softmax([1000.0, 1000.0 + np.log(3)])
    array([0.25, 0.75])
    """
    return _normalise(x, None, axis, logarithm=False)


@along_axis(outputs=["grad_x"])
def softmax_bp(x: Floats, grad: Floats, *, axis: IArg = -1) -> Tensor:
    """The gradient of `softmax`.

        grad_x = p * (grad - sum(p * grad)),  p = softmax(x)

    >>> ops.softmax_bp([0.0, 0.0], [1.0, 0.0])
    array([ 0.25, -0.25])
    """
    return _normalise(x, grad, axis, logarithm=False)


@along_axis(gradient="log_softmax_bp")
def log_softmax(x: Floats, *, axis: IArg = -1) -> Tensor:
    """The logarithm of `softmax`, which stays finite where that underflows.

        y = z - log(sum(exp(z))),  z = x - max(x)

    Differs from libnd4j: it does not subtract the maximum, and so overflows and underflows.

    >>> ops.log_softmax([0.0, -1000.0])
    array([    0., -1000.])
    """
    return _normalise(x, None, axis, logarithm=True)


@along_axis(outputs=["grad_x"])
def log_softmax_bp(x: Floats, grad: Floats, *, axis: IArg = -1) -> Tensor:
    """The gradient of `log_softmax`.

        grad_x = grad - softmax(x) * sum(grad)

    Differs from libnd4j: it gives `grad - sum(softmax(x) * grad)`, which is not the gradient.

    >>> ops.log_softmax_bp([0.0, 0.0], [1.0, 0.0])
    array([ 0.5, -0.5])
    """
    return _normalise(x, grad, axis, logarithm=True)
