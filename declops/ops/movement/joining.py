"""Joining arrays, and cutting one into several.

These ops take any type, and arrays that are joined are promoted to one. A call has at most 65536
outputs. Where the axis can be an argument or a scalar input, the argument wins.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise, product
from math import prod
from typing import Any

from declops import ops
from declops.base.errors import Status, require
from declops.base.layouts import Shape, resolve_axes, resolve_axis
from declops.calls.call import RawCall, on_flag, with_inputs_as
from declops.declaration import declare
from declops.ops.common.checks import check_shape
from declops.ops.common.moving import (
    OrderLetter,
    Positive,
    along,
    check_output_count,
    chosen_axis,
    inverse_order,
    whole,
)
from declops.ops.movement import _many_pieces
from declops.ops.movement.reshaping import reshape, transpose
from declops.planning import Tensor, empty, integers_in
from declops.schema.annotations import IArg, IArgs, Promoted, Raw
from declops.schema.splitting import Labels, Shapes, Split, except_axis
from declops.validators import validate_input_dimensions_match, validate_non_empty_input

_MIN_TRANSPOSED = 256


def _pieces(x: Any, axis: int, lengths: Sequence[int]) -> list[Any]:
    return [x[along(axis, *ends)] for ends in pairwise(accumulate(lengths, initial=0))]


def _joined_shape(arrays: Sequence[Tensor], axis: int) -> tuple[Shape, int]:
    """The shape of the concatenation, and its axis counted from the front."""
    require(arrays, Status.BAD_INPUT, "at least one array is needed")
    first = arrays[0].shape
    axis = resolve_axis(axis, len(first))
    before, after = first[:axis], first[axis + 1 :]
    for k, x in enumerate(arrays):
        fits = x.ndim == len(first) and (x.shape[:axis], x.shape[axis + 1 :]) == (before, after)
        message = f"array {k} has shape {x.shape}, but must match {first} except on axis {axis}"
        require(fits, Status.BAD_SHAPE, message)
    return (*before, sum(x.shape[axis] for x in arrays), *after), axis


def _joined(arrays: Sequence[Tensor], shape: Shape, axis: int, order: Sequence[int]) -> Tensor:
    lengths = [x.shape[axis] for x in arrays]
    # Single columns are sooner joined as rows, and those transposed, than written with gaps.
    fastest = [a for a in order if shape[a] > 1][-1:]
    are_columns = fastest == [axis] and max(lengths) == 1 and arrays[0].size >= _MIN_TRANSPOSED
    rows_first = sorted(order, key=lambda a: a != axis)
    y = empty(shape, arrays[0].dtype, rows_first if are_columns else order)
    for piece, x in zip(_pieces(y, axis, lengths), arrays, strict=True):
        piece.assign(x)
    return y.laid_out(order)


def _concat_gradient(grad: Any, y: Any, *arrays: Any, axis: int) -> list[Any]:
    return _pieces(grad, axis % y.ndim, [x.shape[axis] for x in arrays])


def _axis_last(raw: RawCall) -> RawCall:
    return with_inputs_as(concat.descriptor.i_args, raw, len(raw.inputs) - 1)


concatenating = partial(
    declare,
    idle_b_args=["axis_is_input"],
    adapt=on_flag("axis_is_input", _axis_last),
    split=except_axis,
)


@concatenating(
    aliases=["ParallelConcat", "concat_v2", "concatv2"],
    gradient=_concat_gradient,
    unplanned=_many_pieces.concatenated,
)
def concat(*arrays: Promoted, axis: IArg = 0) -> Tensor:
    """Join arrays along an axis that they have. Their other lengths must agree.

    With `axis_is_input`, the last input is the axis.

    >>> ops.concat([[1, 2]], [[3, 4], [5, 6]])
    array([[1, 2],
           [3, 4],
           [5, 6]])
    """
    shape, axis = _joined_shape(arrays, axis)
    return _joined(arrays, shape, axis, max(arrays, key=lambda x: x.size).order)


@concatenating(outputs=["*grad_arrays"])
def concat_bp(*arrays: Raw, grad: Raw, axis: IArg = 0) -> list[Tensor]:
    """The gradients of `concat`: the piece of `grad` that each array filled.

    >>> list(ops.concat_bp([0], [0, 0], [1, 2, 3]))
    [array([1]), array([2, 3])]
    """
    shape, axis = _joined_shape(arrays, axis)
    check_shape(grad, shape, "grad")
    return _pieces(grad, axis, [x.shape[axis] for x in arrays])


def _flatten_gradient(grad: Any, y: Any, *arrays: Any, order: str) -> list[Any]:
    pieces = _pieces(grad, 0, [x.size for x in arrays])
    return [
        reshape(piece, shape=x.shape, order=order) for piece, x in zip(pieces, arrays, strict=True)
    ]


@declare(kernel="composite", gradient=_flatten_gradient)
def flatten(*arrays: Promoted, order: OrderLetter = "C") -> Tensor:
    """One vector of the elements of all the arrays. As an i_arg, the order is 99 or 102.

    >>> ops.flatten([[1, 2], [3, 4]], 5, order="F")
    array([1, 3, 2, 4, 5])
    """
    return concat(*[(x if order == "C" else x.T).ravel() for x in arrays])


def _stacked_labels(rank: int, axis: int) -> tuple[Labels, Labels]:
    """Those of a stack of this rank, and those of its layers."""
    labels = tuple(None if a == axis % rank else a for a in range(rank))
    return labels, tuple(label for label in labels if label is not None)


def _split_stack(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    stacked, layer = _stacked_labels(len(outputs[0] or ()), arguments.get("axis", 0))
    return Split([layer] * len(inputs), [stacked])


def _split_unstack(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    stacked, layer = _stacked_labels(len(inputs[0] or ()), arguments["axis"])
    return Split([stacked], [layer] * len(outputs))


stacking = partial(
    declare,
    validators=[validate_non_empty_input, validate_input_dimensions_match],
    gradient=lambda grad, y, *arrays, axis=0: list(ops.unstack(grad, axis=axis)),
    split=_split_stack,
)


@stacking(aliases=["pack", "Pack"], unplanned=_many_pieces.stacked)
def stack(*arrays: Promoted, axis: IArg = 0) -> Tensor:
    """Join arrays of one shape along a new axis, which is `axis` of the result.

    >>> ops.stack([1, 2], [3, 4], axis=1)
    array([[1, 3],
           [2, 4]])
    """
    shape = arrays[0].shape
    axis = resolve_axis(axis, len(shape) + 1)
    layers = [x[(slice(None),) * axis + (None,)] for x in arrays]
    joined = *shape[:axis], len(arrays), *shape[axis:]
    return _joined(layers, joined, axis, range(len(joined)))


@stacking(kernel="composite", obscure=True)
def parallel_stack(*arrays: Promoted) -> Tensor:
    """`stack` along a new first axis.

    >>> ops.parallel_stack([1, 2], [3, 4])
    array([[1, 2],
           [3, 4]])
    """
    return stack(*arrays)


@declare(
    aliases=["unpack"],
    outputs=["*layers"],
    gradient=lambda grads, layers, x, axis: stack(*grads, axis=axis),
    split=_split_unstack,
    unplanned=_many_pieces.unstacked,
)
def unstack(x: Raw, *, axis: IArg = 0) -> list[Tensor]:
    """The slices of `x` along an axis, each without that axis.

    >>> list(ops.unstack([[1, 2], [3, 4]], axis=1))
    [array([1, 3]), array([2, 4])]
    """
    layers = x.moveaxis(resolve_axis(axis, x.ndim), 0)
    check_output_count(layers.shape[0])
    return [layers[k] for k in range(layers.shape[0])]


def _split_cutting(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    if (arguments["axis"] is None and inputs[-1] is not None) or not inputs[0]:
        return Split(whole(inputs), whole(outputs))
    cut = except_axis(inputs[:1], outputs, {"axis": arguments["axis"] or 0})
    return Split([*cut.inputs, *whole(inputs[1:])], cut.outputs)


def _split_gradient(grads: Any, parts: Any, x: Any, *lists: Any, axis: Any, **_: Any) -> Any:
    if x.ndim == 0:  # the axis came first
        return None, concat(*grads, axis=chosen_axis(axis, x))
    return concat(*grads, axis=chosen_axis(axis, lists[-1]))


cutting = partial(declare, outputs=["*parts"], gradient=_split_gradient, split=_split_cutting)


@cutting(unplanned=_many_pieces.evenly_split)
def split(
    x: Raw, axis_input: Raw | None = None, *, num_splits: Positive, axis: IArg | None = None
) -> list[Tensor]:
    """Cut an axis, by default the first, into `num_splits` parts of equal length.

    An axis input that is 0-d may also come before `x`.

    libnd4j fails on a negative axis.

    >>> list(ops.split([1, 2, 3, 4], num_splits=2))
    [array([1, 2]), array([3, 4])]
    """
    if axis_input is not None and x.ndim == 0:
        x, axis_input = axis_input, x
    axis = resolve_axis(chosen_axis(axis, axis_input), x.ndim)
    length = x.shape[axis]
    message = f"num_splits is {num_splits}, which does not divide the length {length}"
    require(length % num_splits == 0, Status.BAD_PARAMS, message)
    check_output_count(num_splits)
    return _pieces(x, axis, [length // num_splits] * num_splits)


@cutting()
def split_v(
    x: Raw, sizes: Raw, axis_input: Raw | None = None, *, axis: IArg | None = None
) -> list[Tensor]:
    """Cut an axis, by default the first, into parts of the given sizes.

    The sizes must add up to its length. One of them may be -1, for all that the others leave.

    libnd4j checks neither the sizes nor the axis, and does not know -1.

    >>> list(ops.split_v([1, 2, 3, 4], [1, -1]))
    [array([1]), array([2, 3, 4])]
    """
    axis = resolve_axis(chosen_axis(axis, axis_input), x.ndim)
    check_output_count(sizes.size)
    given, length = integers_in(sizes, "sizes"), x.shape[axis]
    lengths = list(given)
    if -1 in given:
        lengths[given.index(-1)] = length - (sum(given) + 1)
    message = f"sizes is {given}; they must add up to {length}, and only one may be -1"
    require(min(lengths, default=-1) >= 0 and sum(lengths) == length, Status.BAD_INPUT, message)
    return _pieces(x, axis, lengths)


def _kept_last(kept: Shape, rank: int) -> tuple[list[int], int]:
    """The axes with the kept ones moved to the end, and the number of the others."""
    require(kept, Status.BAD_PARAMS, "axis must list at least one axis to keep")
    kept = resolve_axes(kept, rank, repeats=True)
    return sorted(range(rank), key=kept.__contains__), rank - len(kept)


def _tear_gradient(grads: Any, pieces: Any, x: Any, *, axis: Shape) -> Any:
    order, _ = _kept_last(axis, x.ndim)
    joined = stack(*grads).reshape(tuple(x.shape[a] for a in order))
    return transpose(joined, axis=inverse_order(order))


@declare(outputs=["*pieces"], gradient=_tear_gradient)
def tear(x: Raw, *, axis: IArgs) -> list[Tensor]:
    """A piece with the axes in `axis` for each index of the other axes, taken in C order.

    The order of the axes listed, and repeats among them, do not matter.

    >>> list(ops.tear([[1, 2], [3, 4]], axis=0))
    [array([1, 3]), array([2, 4])]
    """
    order, others = _kept_last(axis, x.ndim)
    x = x.transpose(order)
    count = prod(x.shape[:others])
    check_output_count(count)
    return [x[index] for index in product(*map(range, x.shape[:others]))] if count else []
