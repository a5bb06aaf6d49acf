"""Changing the shape of an array, or the order of its axes.

These ops take any type, and a result is always a new array. Inside a compiled function or another
op, changing a shape or the order of the axes copies nothing where strides can express it.

A list of sizes or axes can be given by name, or as an input of integers or whole floats that is
read in C order: `ops.reshape(x, shape=(2, -1))` and `ops.reshape(x, (2, -1))` are the same.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from math import prod
from typing import Any

from declops.base.errors import Status, require
from declops.base.layouts import Shape, infer_shape, resolve_axes, resolve_axis
from declops.declaration import declare
from declops.ops.common.moving import (
    IsOne,
    Order,
    chosen_axis,
    dense_empty,
    inverse_order,
    listed,
    take_order_marker,
    whole,
)
from declops.planning import Tensor, integers_in
from declops.schema import splitting
from declops.schema.annotations import IArg, IArgs, Raw
from declops.schema.descriptor import Trait
from declops.schema.splitting import Shapes, Split


def _unpack_reshape(t_args: Sequence[float], i_args: Sequence[int]) -> dict[str, Any]:
    arguments, shape = take_order_marker(i_args)
    return arguments | ({"shape": shape} if shape else {})


def _reshape_back(grad: Any, y: Any, x: Any, *_: Any, order: str = "C", **__: Any) -> Any:
    return reshape(grad, shape=x.shape, order=order)


reshaping = partial(declare, gradient=_reshape_back)


@reshaping(inplace=True, unpack=_unpack_reshape)
def reshape(
    x: Raw, shape_input: Raw | None = None, *, order: Order = "C", shape: IArgs = ()
) -> Tensor:
    """The same elements in another shape, as by `numpy.reshape`.

    One length may be -1, to be inferred. With `order="F"`, elements are read and placed with the
    first index running fastest. The input wins over `shape`. Among the i_args the order is an
    optional first value: -99 for C, -102 for F.

    In libnd4j, the result depends on the layout of `x`.

    >>> ops.reshape([1, 2, 3, 4, 5, 6], (2, -1))
    array([[1, 2, 3],
           [4, 5, 6]])
    """
    wanted = shape if shape_input is None else integers_in(shape_input, "shape")
    shape = infer_shape(wanted, x.shape)
    return x.reshape(shape) if order == "C" else transpose(transpose(x).reshape(shape[::-1]))


@reshaping(aliases=["reshape_as"], inplace=True, outputs=["z"])
def reshapeas(x: Raw, y: Raw) -> Tensor:
    """The elements of `x`, in C order, in the shape of `y`.

    libnd4j changes the shape of `x` too, and follows the memory order of `y`.

    >>> ops.reshapeas([[1, 2], [3, 4]], np.zeros(4))
    array([1, 2, 3, 4])
    """
    return x.reshape(y.shape)


@reshaping()
def flatten_2d(x: Raw, *, axis: IArg = 1) -> Tensor:
    """A matrix whose rows are numbered by the axes before `axis`, and its columns by the others.

    >>> ops.flatten_2d(np.zeros((2, 3, 4)), axis=-1).shape
    (6, 4)
    """
    axis = axis if axis == x.ndim else resolve_axis(axis, x.ndim)
    return x.reshape(prod(x.shape[:axis]), prod(x.shape[axis:]))


def _split_long_axes(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    """Axes longer than 1 keep their order. A piece of length 1 must not be squeezed away."""

    def labels(shape: Shape | None) -> tuple[int | None, ...]:
        counter = iter(range(len(shape or ())))
        return tuple(None if length == 1 else next(counter) for length in shape or ())

    if arguments["axis"] is None:
        return Split(whole(inputs), whole(outputs))
    return Split([labels(inputs[0]), *whole(inputs[1:])], [labels(outputs[0])])


@reshaping(split=_split_long_axes)
def expand_dims(x: Raw, axis_input: Raw | None = None, *, axis: IArg | None = None) -> Tensor:
    """Insert an axis of length 1, which is `axis` of the result.

    Without the argument, the axis is the one element of the second input, or else 0.

    >>> ops.expand_dims([1, 2], axis=-1)
    array([[1],
           [2]])
    """
    return x[None].moveaxis(0, resolve_axis(chosen_axis(axis, axis_input), x.ndim + 1))


@reshaping(inplace=True, split=_split_long_axes)
def squeeze(x: Raw, axis_input: Raw | None = None, *, axis: IArgs | None = None) -> Tensor:
    """Remove the axes listed, which must have length 1; if none are, all that have length 1.

    `axis` wins over the input.

    libnd4j ignores a listed axis that is longer.

    >>> ops.squeeze([[[1], [2]]], axis=0).shape
    (2, 1)
    """
    removed = resolve_axes(listed(axis, axis_input, "axis_input"), x.ndim)
    for a in removed:
        message = f"axis {a} of the shape {x.shape} must have length 1 to be removed"
        require(x.shape[a] == 1, Status.BAD_SHAPE, message)
    if axis is None and not removed:
        removed = tuple(a for a, length in enumerate(x.shape) if length == 1)
    return x.reshape([length for a, length in enumerate(x.shape) if a not in removed])


def _permutation(axis: Shape | None, axis_input: Any, ndim: int) -> Shape:
    given = listed(axis, axis_input, "axis_input")
    if axis is None and not given:
        given = tuple(reversed(range(ndim)))
    resolved = tuple(resolve_axis(a, ndim) for a in given)
    message = f"the axes {given} must name each of the {ndim} axes of x once"
    require(sorted(resolved) == list(range(ndim)), Status.BAD_PARAMS, message)
    return resolved


def _permute_back(grad: Any, y: Any, x: Any, axis_input: Any, *, axis: Shape | None) -> Any:
    return transpose(grad, axis=inverse_order(_permutation(axis, axis_input, x.ndim)))


def _split_permuted(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    if inputs[1] is not None:
        return Split(whole(inputs), whole(outputs))
    ndim = len(inputs[0] or ())
    return Split([tuple(range(ndim)), None], [_permutation(arguments["axis"], None, ndim)])


permuting = partial(
    declare,
    inplace=True,
    gradient=_permute_back,
    split=_split_permuted,
    traits=Trait.TRANSPOSE | Trait.KEEPS_LENGTHS,
)


@permuting()
def transpose(x: Raw, axis_input: Raw | None = None, *, axis: IArgs | None = None) -> Tensor:
    """Reorder the axes: axis k of the result is `axis[k]` of `x`. By default they are reversed.

    The result is a copy in C order. The list may also be the second input, over which `axis` wins.

    libnd4j ignores the i_args, and mishandles some negative axes.

    >>> ops.transpose([[1, 2, 3], [4, 5, 6]])
    array([[1, 4],
           [2, 5],
           [3, 6]])
    """
    return x.transpose(_permutation(axis, axis_input, x.ndim))


@permuting(kernel="composite")
def permute(x: Raw, axis_input: Raw | None = None, *, axis: IArgs | None = None) -> Tensor:
    """`transpose` under another name.

    libnd4j mishandles some negative axes, and a list that is given both ways.

    >>> ops.permute(np.zeros((2, 3, 4)), (1, 2, 0)).shape
    (3, 4, 2)
    """
    return transpose(x, axis_input, axis=axis)


@declare(
    gradient=lambda grad, y, x, fortran: grad, split=splitting.elementwise, traits=Trait.LINEAR
)
def order(x: Raw, *, fortran: IsOne = False) -> Tensor:
    """A copy in Fortran order if `fortran`, and otherwise in C order.

    As an i_arg, only 1 is true.

    >>> ops.order(np.zeros((2, 3)), fortran=True).flags.f_contiguous
    True
    """
    return dense_empty(x.shape, x.dtype, fortran=fortran).assign(x)
