"""What the ops that only move elements have in common."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np

from declops.base.dtypes import FLOAT64, INT64, DType, bits_of
from declops.base.errors import Status, require
from declops.base.layouts import Shape, dense_strides
from declops.base.scalars import integer
from declops.planning import Strided, Tensor, constant, empty, integer_in, integers_in, launch
from declops.schema.annotations import I_ARG, Convert, Range
from declops.schema.splitting import Shapes, labelled

Order: TypeAlias = Annotated[Literal["C", "F"], I_ARG]
Count: TypeAlias = Annotated[int, I_ARG, Range(0)]
Positive: TypeAlias = Annotated[int, I_ARG, Range(1)]
# A flag that libnd4j compares with 1, so that any other number is false.
IsOne: TypeAlias = Annotated[bool, I_ARG, Convert(lambda value: integer(value) == 1, "bool")]

_ORDERS: dict[Any, str] = {"C": "C", "F": "F", ord("c"): "C", ord("f"): "F"}
# An order that libnd4j gives by the code of its letter.
OrderLetter: TypeAlias = Annotated[str, I_ARG, Convert(_ORDERS.__getitem__, "'C' | 'F'")]

MAX_OUTPUTS = 1 << 16


def take_order_marker(i_args: Sequence[int]) -> tuple[dict[str, Any], Sequence[int]]:
    """The argument `order` if the list opens with minus the code of "c" or "f"; and the rest."""
    order = {-ord("c"): "C", -ord("f"): "F"}.get(i_args[0]) if i_args else None
    return ({"order": order}, i_args[1:]) if order else ({}, i_args)


def listed(argument: Shape | None, given: Any, name: str) -> Shape:
    """The argument; else the input that stands for it; else nothing. Gradient rules call this
    too, and their inputs may be arrays."""
    if argument is not None or given is None:
        return argument or ()
    if isinstance(given, Tensor):
        return integers_in(given, name)
    return tuple(map(int, np.ravel(given)))


def chosen_axis(argument: int | None, given: Any) -> int:
    """The same for a single axis, which is 0 if neither is there."""
    if argument is not None or given is None:
        return argument or 0
    return integer_in(given, "axis_input") if isinstance(given, Tensor) else int(given.item())


def along(axis: int, start: int | None, stop: int | None) -> tuple[slice, ...]:
    """The index that takes a range of one axis, which is counted from the front."""
    return (*[slice(None)] * axis, slice(start, stop))


def inverse_order(order: Sequence[int]) -> Shape:
    """The axes of the transpose that undoes one by `order`, which has no negative axis."""
    return tuple(map(order.index, range(len(order))))


def dense_empty(shape: Sequence[int], dtype: DType, *, fortran: bool) -> Tensor:
    """`empty` in C or in Fortran order."""
    axes = range(len(shape))
    return empty(shape, dtype, axes[::-1] if fortran else axes)


def main_diagonal(x: Tensor) -> Tensor:
    """A view of the diagonal of each matrix."""
    return x.restrided((*x.shape[:-2], min(x.shape[-2:])), (*x.strides[:-2], sum(x.strides[-2:])))


def check_output_count(count: int) -> None:
    message = f"the call would have {count} outputs; the limit is {MAX_OUTPUTS}"
    require(count <= MAX_OUTPUTS, Status.BAD_PARAMS, message)


def whole(shapes: Shapes) -> list[Any]:
    """For a split rule: the labels of arrays that cannot be cut along any axis."""
    return labelled(shapes, lambda axis, rank: None)


def take(x: Tensor, indices: Tensor, axis: int = 0, axes: int = 1) -> Tensor:
    """The slices of `x` at int64 `indices`, which must be valid. They count the positions on
    `axes` axes from `axis` on, in C order."""
    before, after = x.shape[:axis], x.shape[axis + axes :]
    y = empty((*before, *indices.shape, *after), x.dtype)
    outer, length, inner = prod(before), prod(x.shape[axis : axis + axes]), prod(after)
    table = x.reshape((outer, length, inner))
    if inner > 1 and table.strides[2] != 1 and 4 * indices.size > length:
        table = table.contiguous()  # so much of it is read that the copy pays
    bits = bits_of(x.dtype)
    launch(
        "gather",
        bits,
        x=Strided(table.reinterpret(bits)),
        strides=table.strides,
        indices=indices,
        y=y.reinterpret(bits),
        outer=outer,
        count=indices.size,
        inner=inner,
    )
    return y


def same_bytes(x: Tensor, shape: Shape, dtype: DType) -> Tensor:
    """The bytes of `x`, in C order, as a tensor of another shape and type."""
    is_own = x.buffer.is_temporary and x.is_whole and x.is_contiguous
    buffer = (x if is_own else empty(x.shape, x.dtype).assign(x)).buffer
    return Tensor(buffer, dtype, shape, dense_strides(shape))


def progression(count: int, start: float = 0, step: float = 1, dtype: DType = INT64) -> Tensor:
    """`start + k * step` for k below `count`, in int64, which wraps, or in float64."""
    y = empty([count], dtype)
    terms = [start, step] if dtype == FLOAT64 else np.array([start % 2**64, step % 2**64], "u8")
    given = constant(terms, dtype)
    launch("progression", dtype, start=given[0], step=given[1], y=y, count=count)
    return y
