"""Sorting, and searching what is sorted.

NaN is above any number, and -0 equals 0. A sort is stable, and no order of the values makes it
slow.
"""

from __future__ import annotations

from typing import Annotated, Any, Literal

from declops import ops
from declops.base.dtypes import INT8, INT64, UINT8
from declops.declaration import declare
from declops.ops.common.checks import check_rank
from declops.ops.common.slices import slices_over
from declops.ops.reductions.ordering import room_for, selectable
from declops.planning import Tensor, empty, launch
from declops.schema import splitting
from declops.schema.annotations import I_ARG, BArg, IArg, Promoted

_MIN_COUNTED = 128  # a shorter row of bytes does not pay for going through all their values


def _sort(x: Tensor, axis: int, descending: bool, *, gives_indices: bool) -> Tensor:
    rows = slices_over(x, [axis], as_rows=True)
    is_counted = x.dtype.itemsize == 1 and rows.length >= _MIN_COUNTED
    keys = x if is_counted else selectable(x)
    y = rows.empty(INT64 if gives_indices else keys.dtype)
    fields: dict[str, Any] = {
        "x": rows.collapse(keys),
        "values": None if gives_indices else y,
        "indices": y if gives_indices else None,
        "rows": rows.outer,
        "length": rows.length,
    }
    if is_counted:
        flip = (0x80 if x.dtype == INT8 else 0) ^ (0xFF if descending else 0)
        launch("sort_bytes", UINT8, flip=flip, **fields)
    else:
        fields |= {"scratch_bytes": 4 * room_for(rows.length), "scratch_users": rows.outer}
        launch("sort", keys.dtype, descending=descending, **fields)
    return rows.restore(y)


def _sort_gradient(grad: Any, y: Any, x: Any, *, axis: int, descending: bool) -> Any:
    return ops.put_along_axis(grad, argsort(x, axis=axis, descending=descending), grad, axis=axis)


@declare(inplace=True, gradient=_sort_gradient, split=splitting.except_axis)
def sort(x: Promoted, *, axis: IArg = -1, descending: BArg = False) -> Tensor:
    """The elements of each line along an axis, in order.

    >>> ops.sort([3.0, np.nan, 1.0])
    array([ 1.,  3., nan])
    """
    return _sort(x, axis, descending, gives_indices=False).astype(x.dtype)


@declare(outputs=["indices"], split=splitting.except_axis)
def argsort(x: Promoted, *, axis: IArg = -1, descending: BArg = False) -> Tensor:
    """The positions that put each line along an axis in order. Equal elements keep theirs.

    >>> ops.argsort([3, 1, 3, 2], descending=True)
    array([0, 2, 3, 1])
    """
    return _sort(x, axis, descending, gives_indices=True)


@declare(outputs=["indices"])
def searchsorted(
    sorted_values: Promoted,
    values: Promoted,
    *,
    side: Annotated[Literal["left", "right"], I_ARG] = "left",
) -> Tensor:
    """For each of `values`, the first or the last position at which inserting it would keep the
    vector `sorted_values` in order. That it is sorted is not checked.

    >>> ops.searchsorted([1, 3, 3, 7], [0, 3, 9], side="right")
    array([0, 3, 4])
    """
    check_rank(sorted_values, 1, "sorted_values")
    keys, positions = selectable(values), empty(values.shape, INT64)
    launch(
        "searchsorted",
        keys.dtype,
        sorted=selectable(sorted_values),
        values=keys,
        positions=positions,
        length=sorted_values.size,
        count=keys.size,
        right=side == "right",
    )
    return positions
