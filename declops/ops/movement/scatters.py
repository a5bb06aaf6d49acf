"""Combining rows of an array with updates, at indices.

`x` is `[n, ...]`, and `indices` has any shape. `updates` holds one row for each index, so its shape
is `indices.shape + x.shape[1:]` or `[indices.size] + x.shape[1:]`; nothing is broadcast. The result
starts as `x`, and takes the updates one after another in C order: repeated indices accumulate, in
the same order on any number of threads. A float32 row that is added to very often is summed in
float64, so its error does not grow. Integers keep their type and wrap around.

An index outside `[0, n)`, or with `allow_negative` outside `[-n, n)`, is refused before anything is
written. In place, only the rows that are named are touched. (libnd4j checks indices only if it is
asked to, and applies repeated ones in whatever order its threads reach them.)
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from math import prod
from typing import Annotated, Any, Literal, TypeAlias, get_args

import numpy as np

from declops.base import dtypes
from declops.base.errors import Status, require
from declops.base.layouts import Shape, resolve_axes
from declops.declaration import declare
from declops.ops.common.checks import check_min_rank
from declops.ops.common.moving import progression, take
from declops.ops.movement import _scatter_gradients as gradients
from declops.ops.movement._positions import on_axis
from declops.planning import Tensor, constant, empty, full, launch
from declops.schema import splitting
from declops.schema.annotations import I_ARG, Floats, IArgs, Numbers, Promoted, Raw
from declops.schema.descriptor import GradientRule, Trait

Mode: TypeAlias = Literal[
    "add", "subtract", "multiply", "divide", "subtract_from", "divide_into", "set"
]
_KERNEL_MODES = (*get_args(Mode), "max", "min")
# A float32 sum of this many terms is within 1e-5. The kernel takes longer ones in float64.
_CROWD_LIMIT = 128
_UPDATES_PER_TOTAL, _MIN_PIECE, _MAX_PIECES = 32, 1 << 15, 16


def _within_rows(
    inputs: splitting.Shapes, outputs: splitting.Shapes, arguments: Mapping[str, Any]
) -> splitting.Split:
    x, indices, updates = (shape or () for shape in inputs)
    row = tuple(range(1, len(x)))
    leading = (None,) * (len(updates) - len(row))
    return splitting.Split([(None, *row), (None,) * len(indices), leading + row], [(None, *row)])


scatter = partial(
    declare,
    family="plain",
    inplace=True,
    idle_b_args=["lock", "check_indices"],
    split=_within_rows,
    traits=Trait.KEEPS_HALVES,
)


def _gradient(mode: str) -> GradientRule:
    def rule(grad: Any, y: Any, x: Any, indices: Any, updates: Any, *, allow_negative: bool) -> Any:
        if allow_negative:
            indices = on_axis(indices, length=x.shape[0], allow_negative=True)
        return gradients.BY_MODE[mode](grad, y, x, indices, updates)

    return rule


def _add_by_pieces(x: Tensor, indices: Tensor, updates: Tensor, sign: int) -> Tensor:
    rows, width, count = len(x), prod(x.shape[1:]), indices.size
    # A piece's totals take time to clear and to merge, so it should have many updates for each.
    worthwhile = min(count // (_UPDATES_PER_TOTAL * rows), count * width // _MIN_PIECE, _MAX_PIECES)
    pieces, y = 1 << max(worthwhile.bit_length() - 1, 0), empty(x.shape, x.dtype)
    launch(
        "scatter_totals",
        x.dtype,
        x=x,
        indices=indices,
        updates=updates,
        y=y,
        totals=empty([pieces, rows, width], dtypes.FLOAT64),
        rows=rows,
        width=width,
        count=count,
        pieces=pieces,
        sign=sign,
        may_overwrite=["x"],
    )
    return y


def _scatter_halves(mode: str, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """In float32, rounded once. Of a large `x`, only the rows that are named are widened."""
    updates = updates.reshape((indices.size, *x.shape[1:]))
    if 4 * indices.size >= len(x):
        return scatter_rows(mode, x.astype(updates.dtype), indices, updates).astype(x.dtype)
    # A row's updates all go to its last copy, which is the one that is written back last.
    last = scatter_rows("set", full([len(x)], 0, dtypes.INT64), indices, progression(indices.size))
    named = take(x, indices).astype(updates.dtype)
    combined = scatter_rows(mode, named, take(last, indices), updates)
    return scatter_rows("set", x, indices, combined.astype(x.dtype))


def scatter_rows(
    mode: str, x: Tensor, indices: Tensor, updates: Tensor, allow_negative: bool = False
) -> Tensor:
    check_min_rank(x, 1)
    allowed = dict.fromkeys([indices.shape + x.shape[1:], (indices.size, *x.shape[1:])])
    message = f"updates has shape {updates.shape}, but must have {' or '.join(map(str, allowed))}"
    require(updates.shape in allowed, Status.BAD_SHAPE, message)
    indices = on_axis(indices, length=x.shape[0], allow_negative=allow_negative)
    if dtypes.is_half(x.dtype) and mode != "set":
        return _scatter_halves(mode, x, indices.ravel(), updates.astype(dtypes.FLOAT32))
    rows, width, count = len(x), prod(x.shape[1:]), indices.size
    # Counting a row's updates takes as long as adding up a short row.
    if _may_drift(mode, x, count) and x.size and count >= rows * min(4 * width, _CROWD_LIMIT // 2):
        return _add_by_pieces(x, indices, updates, 1 if mode == "add" else -1)
    y = scatter_in_batches(mode, x.reshape(1, rows, width), indices.reshape(1, count), updates)
    return y.reshape(x.shape)


def _may_drift(mode: str, x: Tensor, count: int) -> bool:
    return mode in ("add", "subtract") and x.dtype == dtypes.FLOAT32 and count > _CROWD_LIMIT


def scatter_in_batches(mode: str, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """For `x` of [batches, rows, ...], and valid `indices` of [batches, count]."""
    (batches, count), rows, width = indices.shape, x.shape[1], prod(x.shape[2:])
    y, may_drift = empty(x.shape, x.dtype), _may_drift(mode, x, count)
    element = dtypes.bits_of(x.dtype) if mode == "set" else x.dtype
    launch(
        "scatter",
        element,
        x=(x if x.is_contiguous else y.assign(x)).reinterpret(element),
        indices=indices,
        updates=updates.reinterpret(element),
        y=y.reinterpret(element),
        rows=rows,
        width=width,
        count=count,
        mode=_KERNEL_MODES.index(mode),
        may_overwrite=["x"],
        crowd_limit=_CROWD_LIMIT * may_drift,
        scratch_bytes=(8 * (count // _CROWD_LIMIT) * (1 + width) + 4 * rows) * may_drift,
        batches=batches,
        scratch_users=batches,
    )
    return y


@scatter(aliases=["ScatterAdd"], gradient=_gradient("add"), bools="int64")
def scatter_add(
    x: Numbers, indices: Raw, updates: Numbers, *, allow_negative: bool = False
) -> Tensor:
    """Add updates to rows.

        y[indices[k]] += updates[k]

    >>> ops.scatter_add([10, 20, 30], [2, 0, 2], [1, 2, 3])
    array([12, 20, 34])
    """
    return scatter_rows("add", x, indices, updates, allow_negative)


@scatter(aliases=["ScatterSub"], gradient=_gradient("subtract"), bools="int64")
def scatter_sub(
    x: Numbers, indices: Raw, updates: Numbers, *, allow_negative: bool = False
) -> Tensor:
    """Subtract updates from rows.

        y[indices[k]] -= updates[k]

    >>> ops.scatter_sub([10, 20, 30], [2, 0, 2], [1, 2, 3])
    array([ 8, 20, 26])
    """
    return scatter_rows("subtract", x, indices, updates, allow_negative)


@scatter(aliases=["ScatterMul"], gradient=_gradient("multiply"))
def scatter_mul(
    x: Numbers, indices: Raw, updates: Numbers, *, allow_negative: bool = False
) -> Tensor:
    """Multiply rows by updates.

        y[indices[k]] *= updates[k]

    >>> ops.scatter_mul([10, 20, 30], [0, 0], [2, 3])
    array([60, 20, 30])
    """
    return scatter_rows("multiply", x, indices, updates, allow_negative)


@scatter(aliases=["ScatterDiv"], gradient=_gradient("divide"))
def scatter_div(
    x: Floats, indices: Raw, updates: Floats, *, allow_negative: bool = False
) -> Tensor:
    """Divide rows by updates, in floats; a zero divisor gives an infinity or NaN.

        y[indices[k]] /= updates[k]

    >>> ops.scatter_div([10, 20, 30], [0, 0], [2, 2])
    array([ 2.5, 20. , 30. ])
    """
    return scatter_rows("divide", x, indices, updates, allow_negative)


@scatter(aliases=["ScatterMax"], gradient=_gradient("max"))
def scatter_max(
    x: Numbers, indices: Raw, updates: Numbers, *, allow_negative: bool = False
) -> Tensor:
    """Raise rows to their updates. NaN propagates, and tied values share the gradient.

        y[indices[k]] = max(y[indices[k]], updates[k])

    >>> ops.scatter_max([10, 20, 30], [0, 1], [15, 15])
    array([15, 20, 30])
    """
    return scatter_rows("max", x, indices, updates, allow_negative)


@scatter(aliases=["ScatterMin"], gradient=_gradient("min"))
def scatter_min(
    x: Numbers, indices: Raw, updates: Numbers, *, allow_negative: bool = False
) -> Tensor:
    """Lower rows to their updates. NaN propagates, and tied values share the gradient.

        y[indices[k]] = min(y[indices[k]], updates[k])

    >>> ops.scatter_min([10, 20, 30], [0, 1], [15, 15])
    array([10, 15, 30])
    """
    return scatter_rows("min", x, indices, updates, allow_negative)


@scatter(aliases=["ScatterUpdate"], gradient=_gradient("set"))
def scatter_upd(
    x: Promoted, indices: Raw, updates: Promoted, *, allow_negative: bool = False
) -> Tensor:
    """Replace rows by updates. Of those with one index, the last wins.

        y[indices[k]] = updates[k]

    >>> ops.scatter_upd([10, 20, 30], [2, 0, 2], [1, 2, 3])
    array([ 2, 20,  3])
    """
    return scatter_rows("set", x, indices, updates, allow_negative)


def _unpack_spec(t_args: Sequence[float], i_args: Sequence[int]) -> dict[str, Any]:
    """The mode, then the axes and the indices, each after its count."""
    if len(i_args) <= 1:
        return {"mode": i_args[0]} if i_args else {}
    mode, axis_count, *rest = i_args
    fits = 0 < axis_count < len(rest) and rest[axis_count] == len(rest) - axis_count - 1
    expected = "a mode, A >= 1, A axes, K and K indices"
    require(fits, Status.BAD_PARAMS, f"the {len(i_args)} i_args are not {expected}")
    return {"mode": mode, "axis": rest[:axis_count], "indices": rest[axis_count + 1 :]}


def _slices_as_rows(rank: int, axis: Shape) -> tuple[Shape, int]:
    """The order of axes in which each slice is a row, and how many of them number the rows."""
    within = resolve_axes(axis, rank)
    numbering = tuple(each for each in range(rank) if each not in within)
    return numbering + within, len(numbering)


def _scatter_update_gradient(
    grad: Any, y: Any, x: Any, updates: Any, *, mode: str, axis: Shape, indices: Shape
) -> tuple[Any, Any]:
    order, numbering = _slices_as_rows(x.ndim, axis)
    return gradients.of_slices(mode, order, numbering, grad, y, x, np.array(indices, int), updates)


@declare(
    aliases=["scatterupdate"],
    family="configurable",
    inplace=True,
    unpack=_unpack_spec,
    gradient=_scatter_update_gradient,
    obscure=True,
)
def scatter_update(
    x: Numbers, updates: Numbers, *, mode: Annotated[Mode, I_ARG], axis: IArgs, indices: IArgs
) -> Tensor:
    """Combine slices with updates, at indices that are arguments. This is not `scatter_upd`.

    The slices of `x` over `axis` are numbered in C order of the other axes, and those of `updates`
    likewise. Slice `indices[k]`, called `a`, meets slice `k` of `updates`, called `u`:

        mode       add    subtract  multiply  divide  subtract_from  divide_into  set
        a becomes  a + u  a - u     a * u     a / u   u - a          u / a        u

    The two divisions compute in floats. The i_args are the mode's number, the number of axes, the
    axes, the number of indices and the indices. `updates` has the rank of `x`, its lengths along
    `axis`, and one slice for each index.

    libnd4j always writes into `x`, and skips what it does not understand.

    >>> ops.scatter_update([[1, 2], [3, 4]], [[10], [20]], mode="add", axis=0, indices=[1])
    array([[ 1, 12],
           [ 3, 24]])
    """
    require(axis, Status.BAD_PARAMS, "axis is empty, but must list at least one axis")
    order, numbering = _slices_as_rows(x.ndim, axis)
    message = f"updates has shape {updates.shape}, but must have the rank of x, {x.ndim}"
    require(updates.ndim == x.ndim, Status.BAD_RANK, message)
    if mode.startswith("divide"):
        x, updates = (each.astype(dtypes.floating(x.dtype)) for each in (x, updates))
    x, updates = x.transpose(order), updates.transpose(order)
    found = prod(updates.shape[:numbering]), updates.shape[numbering:]
    wanted = len(indices), x.shape[numbering:]
    message = "updates has {} slices of shape {}, but must have {} of shape {}"
    require(found == wanted, Status.BAD_SHAPE, message.format(*found, *wanted))
    width = prod(x.shape[numbering:])
    rows = x.reshape([prod(x.shape[:numbering]), width])
    update_rows = updates.reshape([len(indices), width])
    y = scatter_rows(mode, rows, constant(indices, dtypes.INT64), update_rows)
    return y.reshape(x.shape).untranspose(order)
