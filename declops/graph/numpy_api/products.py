"""Products that sum over axes, and those that do not."""

import functools
import string
from collections.abc import Callable
from typing import Any

import numpy as np

from declops.base import dtypes
from declops.graph.numpy_api.table import (
    Gives,
    asarray,
    cast,
    implements,
    ops,
    supports,
)

product = functools.partial(implements, gives=Gives.SCALAR)


def _contracted(op: Callable[..., Any], *operands: Any, **arguments: Any) -> Any:
    """Of bools, a sum is an `or`."""
    arrays = list(map(asarray, operands))
    if (dtype := dtypes.promoted(*[x.dtype for x in arrays])).kind == "b":
        arrays = [cast(x, np.int64) for x in arrays]
    return cast(op(*arrays, **arguments), dtype)


@implements("linalg.tensordot")
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    first, second = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    axes_x, axes_y = (tuple(np.atleast_1d(each).tolist()) for each in (first, second))
    return _contracted(ops.tensormmul, a, b, axes_x=axes_x, axes_y=axes_y)


@product()
def dot(a: Any, b: Any) -> Any:
    x, y = asarray(a), asarray(b)
    if not (x.ndim and y.ndim):
        return x * y
    return _contracted(ops.matmul, x, y) if y.ndim <= 2 else tensordot(x, y, (-1, -2))


@product()
def vdot(a: Any, b: Any) -> Any:
    return dot(asarray(a).ravel(), asarray(b).ravel())


@product()
def inner(a: Any, b: Any) -> Any:
    x, y = asarray(a), asarray(b)
    return tensordot(x, y, (-1, -1)) if x.ndim and y.ndim else x * y


@implements("linalg.outer")
def outer(a: Any, b: Any) -> Any:
    return asarray(a).reshape(-1, 1) * asarray(b).ravel()


@implements()
def kron(a: Any, b: Any) -> Any:
    x, y = asarray(a), asarray(b)
    first, second = ((1,) * (max(x.ndim, y.ndim) - each.ndim) + each.shape for each in (x, y))
    x = x.reshape([n for length in first for n in (length, 1)])
    y = y.reshape([n for length in second for n in (1, length)])
    return (x * y).reshape([m * n for m, n in zip(first, second, strict=True)])


@implements("linalg.cross")
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = np.moveaxis(asarray(a), axisa, -1), np.moveaxis(asarray(b), axisb, -1)
    if x.shape[-1] == y.shape[-1] == 2:
        return x[..., 0] * y[..., 1] - x[..., 1] * y[..., 0]
    supports(x.shape[-1] == y.shape[-1], "a cross product of vectors of two lengths")
    return np.moveaxis(ops.cross(*np.broadcast_arrays(x, y)), -1, axisc)


@product()
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype)


def _spelled(labels: Any) -> str:
    letters = string.ascii_uppercase + string.ascii_lowercase
    return "".join("..." if label is ... else letters[label] for label in labels)


@implements(gives=Gives.VIEW)
def einsum(*operands: Any, optimize: Any = False, dtype: Any = None) -> Any:
    if isinstance(operands[0], str):
        subscripts, *arrays = operands
    else:
        arrays = list(operands[: len(operands) // 2 * 2 : 2])
        result = f"->{_spelled(operands[-1])}" if len(operands) % 2 else ""
        subscripts = ",".join(map(_spelled, operands[1::2])) + result
    y = _contracted(ops.einsum, *[asarray(x, dtype) for x in arrays], subscripts=subscripts)
    if len(arrays) == 1 and y.ndim:
        y.cell.may_be(asarray(arrays[0]).cell, "a result of einsum, or to its operand")
    return y if y.ndim else y[()]
