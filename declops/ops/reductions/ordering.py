"""Finding elements by their rank: extremes, the largest few, and percentiles.

Axes and groups are as for `reduce_sum`. The time is linear in the size of the input, whatever its
values. Positions are int64, and of equal elements the first is taken.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from math import prod
from typing import Annotated, Any, Literal

from declops import ops
from declops.base import dtypes
from declops.base.errors import Status, require
from declops.base.layouts import Shape, round_up
from declops.declaration import declare
from declops.ops.common import partials
from declops.ops.common.checks import as_index_type, check_min_rank, check_shape
from declops.ops.common.elementwise import magnitudes
from declops.ops.common.moving import Count
from declops.ops.common.reducing import ALL_AXES, dropped, group_size, reduced_axes, require_members
from declops.ops.common.slices import slices_over
from declops.ops.reductions.reductions import (
    Axes,
    ReducedAxes,
    by_groups,
    count_ties,
    listed_axes,
    per_group,
)
from declops.planning import Tensor, as_indices, elementwise, empty, launch
from declops.schema import splitting
from declops.schema.annotations import (
    AS_INPUT,
    B_ARG,
    T_ARG,
    BArg,
    DArg,
    Flag,
    Floats,
    Numbers,
    Promoted,
    Range,
    Raw,
)
from declops.schema.splitting import Piece, Shapes, Split
from declops.validators import on, validate_input_2d, validate_input_dimensions

Percent = Annotated[float, T_ARG, Range(0, 100)]
Interpolation = Annotated[Literal["lower", "higher", "nearest"], T_ARG]

_ROW_PIECE = 1 << 13  # elements, which the second look at a piece finds in the cache
_COLUMN_PIECE = 127  # rows, whose numbers must fit a lane of any type


def _find_extremes(
    x: Tensor,
    axis_input: Tensor | None,
    axis: Shape | None,
    keepdims: bool,
    dtype: dtypes.DType,
    *,
    largest: bool,
) -> Tensor:
    listed = axis_input if axis is None else None
    over = listed_axes(listed, None if axis == ALL_AXES else axis, x.ndim)
    require_members(x, over)
    groups = slices_over(x, over)
    winners = groups.collapse(x.astype(dtypes.widened(x.dtype)))
    planes, length, columns = winners.shape
    positions = None
    while positions is None or length > 1:
        piece = min(length, _ROW_PIECE if columns == 1 else _COLUMN_PIECE)
        shape = planes, -(-length // piece), columns
        field, origins = winners, positions
        winners, positions = empty(shape, field.dtype), empty(shape, dtypes.INT64)
        launch(
            "find_extremes",
            field.dtype,
            x=field,
            origins=origins,
            winners=winners if piece < length else None,
            positions=positions,
            largest=largest,
            planes=planes,
            length=length,
            columns=columns,
            piece=piece,
        )
        length = shape[1]
    positions = as_index_type(positions, dtype, groups.length)
    return dropped(groups.reduced.restore(positions), over, keepdims)


def _searched_axes(arguments: Mapping[str, Any]) -> Shape | None:
    return None if arguments["axis"] == ALL_AXES else arguments["axis"]


def _leader(piece: Piece) -> list[partials.Leader]:
    return [partials.leader(piece, _searched_axes(piece.arguments), largest=piece.op is argmax)]


def _by_searched_groups(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    combine = _leader if arguments["dtype"] == dtypes.INT64 else None
    rule = by_groups(combine, has_axis_input=True)
    return rule(inputs, outputs, {"axis": _searched_axes(arguments)})


@declare(outputs=["indices"], split=_by_searched_groups)
def argmax(
    x: Promoted,
    axis_input: Raw | None = None,
    *,
    axis: Axes = None,
    keepdims: BArg = False,
    dtype: DArg = dtypes.INT64,
) -> Tensor:
    """The position of the largest element within each group, or of its first NaN.

    Over several axes it is a flat position among those, in C order. `axis_input` is used if
    `axis` names none. Empty groups are refused.

    >>> ops.argmax([[3, 7, 7], [9, 1, 2]], axis=1)
    array([1, 0])
    """
    return _find_extremes(x, axis_input, axis, keepdims, dtype, largest=True)


@declare(family="reduction", outputs=["indices"], split=_by_searched_groups)
def argmin(
    x: Promoted,
    axis_input: Raw | None = None,
    *,
    axis: Axes = None,
    keepdims: BArg = False,
    dtype: DArg = dtypes.INT64,
) -> Tensor:
    """The position of the smallest element within each group, or of its first NaN.

    Everything else is as for `argmax`.

    libnd4j pads the result to rank 2.

    >>> ops.argmin([[3, 7, 7], [9, 1, 2]], axis=1)
    array([0, 1])
    """
    return _find_extremes(x, axis_input, axis, keepdims, dtype, largest=False)


@declare(outputs=["indices"], kernel="composite", split=by_groups())
def argamax(
    x: Numbers, *, axis: ReducedAxes = None, keepdims: BArg = False, dtype: DArg = dtypes.INT64
) -> Tensor:
    """`argmax` of the magnitudes.

    >>> ops.argamax([3, -7, 5])
    array(1)
    """
    return argmax(magnitudes(x), axis=axis, keepdims=keepdims, dtype=dtype)


@declare(outputs=["indices"], kernel="composite", split=by_groups())
def argamin(
    x: Numbers, *, axis: ReducedAxes = None, keepdims: BArg = False, dtype: DArg = dtypes.INT64
) -> Tensor:
    """`argmin` of the magnitudes.

    >>> ops.argamin([3, -7, 5])
    array(0)
    """
    return argmin(magnitudes(x), axis=axis, keepdims=keepdims, dtype=dtype)


def selectable(x: Tensor) -> Tensor:
    """`x` in a type that the selecting kernels are built for, and that holds it exactly."""
    if dtypes.is_half(x.dtype):
        return x.astype(dtypes.FLOAT32)
    if x.dtype == "uint32":
        return x.astype(dtypes.INT64)
    return x.astype(dtypes.INT32) if x.dtype.itemsize < 4 else x


def room_for(length: int) -> int:
    """The bytes of one of the kernels' lists in scratch memory."""
    return 8 * round_up(length, 64)


@declare(outputs=["values", "indices"], gradient="top_k_bp", split=splitting.except_last(1))
def top_k(
    x: Promoted, *, k: Annotated[Count, AS_INPUT] = 1, sorted: Annotated[Flag, B_ARG] = True
) -> tuple[Tensor, Tensor]:
    """The `k` largest elements along the last axis, and their positions. NaN is above any number.

    They come from the largest down if `sorted`, and otherwise in the order of their positions.

    libnd4j loses repeated values, and its unsorted order is arbitrary.

    >>> values, indices = ops.top_k([3, 7, 9, 7], k=2)
    >>> values, indices
    (array([9, 7]), array([2, 1]))
    """
    check_min_rank(x, 1)
    *batch, length = x.shape
    require(k <= length, Status.BAD_PARAMS, f"k is {k}, but the last axis has length {length}")
    keys = selectable(x)
    values, indices = empty((*batch, k), keys.dtype), empty((*batch, k), dtypes.INT64)
    launch(
        "top_k",
        keys.dtype,
        x=keys,
        values=values,
        indices=indices,
        rows=prod(batch),
        length=length,
        k=k,
        sorted=sorted,
        scratch_bytes=4 * room_for(length),
        scratch_users=prod(batch),
    )
    return values.astype(x.dtype), indices


@declare(outputs=["grad_x"], backward_of=top_k, split=splitting.except_last(1))
def top_k_bp(x: Floats, grad: Floats, *, k: int, sorted: bool) -> Tensor:
    """The gradient of the values of `top_k`: `grad` at the chosen positions, and 0 elsewhere.

    >>> ops.top_k_bp([3.0, 7.0, 9.0], [10.0, 20.0], k=2)
    array([ 0., 20., 10.])
    """
    _, indices = top_k(x, k=k, sorted=sorted)
    check_shape(grad, indices.shape, "grad")
    y, (*batch, length) = empty(x.shape, x.dtype), x.shape
    launch(
        "top_k_bp", x.dtype, values=grad, indices=indices, y=y, rows=prod(batch), length=length, k=k
    )
    return y


@declare(
    inplace=True,
    validators=[
        on(validate_input_2d, "predictions"),
        on(validate_input_dimensions, "labels", rank=1),
    ],
    split=splitting.by_batch({0: 0, 1: 0}, {0: 0}),
)
def in_top_k(predictions: Promoted, labels: Raw, *, k: Count) -> Tensor:
    """Whether fewer than `k` classes have a higher prediction than each row's label.

    `predictions` is [batch, classes] and `labels` [batch]. All classes that tie at the boundary
    are in. The answer is false for a label that is no class, and for a row that holds a NaN.

    libnd4j admits at most `k` classes, however they tie.

    >>> ops.in_top_k([[0.1, 0.6, 0.3], [0.1, 0.6, 0.3]], [2, 0], k=2)
    array([ True, False])
    """
    rows, length = predictions.shape
    message = f"predictions has {rows} rows, but there are {labels.size} labels"
    require(labels.size == rows, Status.BAD_SHAPE, message)
    x, labels = selectable(predictions), as_indices(labels, "labels")
    y = empty([rows], dtypes.BOOL)
    launch("in_top_k", x.dtype, x=x, labels=labels, y=y, rows=rows, length=length, k=k)
    return y


def _select(x: Tensor, axes: Shape, position: int, *, nan_wins: bool) -> Tensor:
    """The element at a position in each sorted group, in the kept shape."""
    rows, keys = slices_over(x, axes, as_rows=True), selectable(x)
    y = rows.reduced.empty(keys.dtype)
    launch(
        "select_by_rank",
        keys.dtype,
        x=rows.collapse(keys),
        y=y,
        rows=rows.outer,
        length=rows.length,
        rank=max(rows.length - 1 - position, 0),
        nan_wins=nan_wins,
        scratch_bytes=2 * room_for(rows.length),
        scratch_users=rows.outer,
    )
    return rows.reduced.restore(y).astype(x.dtype)


def _nth_gradient(grad: Any, y: Any, x: Any, **_: Any) -> Any:
    is_tied = x == y[..., None]
    return ops.where(is_tied, (grad / is_tied.astype(grad.dtype).sum(-1))[..., None], 0)


@declare(gradient=_nth_gradient, split=splitting.leading(1))
def nth_element(
    x: Promoted, *, n: Annotated[int, AS_INPUT, Range(0)], descending: Flag = False
) -> Tensor:
    """The element that would be at position `n`, from 0, if the last axis were sorted.

    NaN is above any number. Elements that equal the result share its gradient.

    >>> ops.nth_element([[5, 1, 3], [7, 9, 8]], 1)
    array([3, 8])
    """
    check_min_rank(x, 1)
    length = x.shape[-1]
    require(n < length, Status.BAD_PARAMS, f"n is {n}, but the last axis has length {length}")
    return _select(x, (x.ndim - 1,), length - 1 - n if descending else n, nan_wins=False)[..., 0]


@declare(gradient="percentile_bp", split=by_groups())
def percentile(
    x: Promoted,
    *,
    q: Percent,
    interpolation: Interpolation = "nearest",
    keepdims: Annotated[bool, T_ARG] = False,
    axis: Axes = None,
) -> Tensor:
    """The element that lies `q` percent of the way up each sorted group; never a blend of two.

        h = (n - 1) * q / 100

    "lower" takes the position `floor(h)`, "higher" `ceil(h)`, and "nearest" the nearer, with a
    half going down. A group that holds a NaN gives NaN, and empty groups are refused.

    In libnd4j, rounding can move the result one place when `h` is whole, and it refuses a 0-d `x`.

    >>> ops.percentile([50, 10, 40, 20, 30], q=75)
    array(40)
    """
    axes = reduced_axes(axis, x.ndim)
    require_members(x, axes)
    h = (group_size(x.shape, axes) - 1) * q / 100
    position = {"lower": math.floor(h), "higher": math.ceil(h), "nearest": math.ceil(h - 0.5)}
    return dropped(_select(x, axes, position[interpolation], nan_wins=True), axes, keepdims)


@declare(outputs=["grad_x"], split=by_groups())
def percentile_bp(
    x: Floats,
    grad: Floats,
    *,
    q: Percent,
    interpolation: Interpolation = "nearest",
    keepdims: Annotated[bool, T_ARG] = False,
    axis: Axes = None,
) -> Tensor:
    """The gradient of `percentile`. The elements that equal it share `grad` equally.

    >>> ops.percentile_bp([5.0, 1.0, 3.0], 2.0, q=50)
    array([0., 0., 2.])
    """
    axes = reduced_axes(axis, x.ndim)
    y = percentile(x, q=q, interpolation=interpolation, keepdims=True, axis=axis)
    return elementwise("where_tied", x, y, per_group(grad, x, axes) / count_ties(x, y, axes))
