"""Turning indices into int64 positions that count from the front, checked at each run.

These are ops so that gradient rules can call them too.
"""

from __future__ import annotations

from functools import partial
from math import prod

from declops.base.dtypes import INT64
from declops.base.errors import Status, require
from declops.base.layouts import resolve_axis
from declops.declaration import declare
from declops.ops.common.checks import check_min_rank
from declops.ops.common.moving import progression
from declops.planning import Fault, Tensor, as_indices, elementwise, empty, launch
from declops.schema.annotations import Raw
from declops.schema.descriptor import Trait

internal = partial(declare, traits=Trait.INTERNAL)


@internal()
def on_axis(indices: Raw, *, length: int, allow_negative: bool) -> Tensor:
    """The positions on an axis of this length."""
    checked = as_indices(indices, "indices", -length if allow_negative else 0, length - 1)
    return elementwise("place", checked, length, 1, 0, 0) if allow_negative else checked


@internal()
def flat_positions(indices: Raw, *, shape: tuple[int, ...], allow_negative: bool = False) -> Tensor:
    """The place of each row of coordinates in C order, within as many leading axes of `shape`."""
    check_min_rank(indices, 1, "indices")
    depth = indices.shape[-1]
    message = f"the rows of indices have {depth} elements, but x has only {len(shape)} axes"
    require(depth <= len(shape), Status.BAD_SHAPE, message)

    def outside(position: int, value: int) -> str:
        length = shape[position % depth]
        where = f"indices holds {value} at position {position}"
        allowed = f"[{-length * allow_negative}, {length})"
        return f"{where}; on axis {position % depth} it must be in {allowed}"

    positions = empty(indices.shape[:-1], INT64)
    launch(
        "flat_positions",
        INT64,
        coordinates=as_indices(indices, "indices"),
        positions=positions,
        count=positions.size,
        rank=depth,
        shape=shape[:depth],
        allow_negative=allow_negative,
        fault=Fault(Status.BAD_INPUT, outside),
    )
    return positions


@internal()
def along_axis(indices: Raw, *, shape: tuple[int, ...], axis: int) -> Tensor:
    """The place in C order, within `shape`, of each index into the line along `axis` that it
    stands in. On the other axes, `indices` and `shape` broadcast."""
    message = f"indices has shape {indices.shape}, but must have the rank of x, {len(shape)}"
    require(indices.ndim == len(shape), Status.BAD_RANK, message)
    axis = resolve_axis(axis, len(shape))
    before, length, after = shape[:axis], shape[axis], shape[axis + 1 :]
    starts = progression(prod(before), step=length * prod(after))
    outer = starts.reshape(*before, 1, *[1] * len(after))
    inner = progression(prod(after)).reshape(after)
    checked = as_indices(indices, "indices", -length, length - 1)
    return elementwise("place", checked, length, prod(after), outer, inner)
