"""Grouping the elements of an array of any type by their values, or by keys.

The results' shapes depend on the inputs' values, and the time is linear in their number.
`unique` and `listdiff` read their inputs flat in C order, sort nothing, and compare by `==`:
-0 equals 0, and a NaN equals nothing, not even another NaN.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from declops.base.dtypes import BOOL, FLOAT64, INT64, is_float
from declops.base.errors import Status, require
from declops.declaration import declare
from declops.op import Op
from declops.ops.common.checks import check_shape
from declops.ops.common.gradient_rules import scattered_back
from declops.ops.common.moving import Positive, check_output_count, progression, take
from declops.ops.movement.creation import range_
from declops.ops.movement.encodings import length_to_hold
from declops.ops.movement.joining import concat, split_v
from declops.ops.movement.scatters import scatter_add, scatter_upd
from declops.planning import Tensor, as_indices, constant, empty, full, launch
from declops.schema.annotations import Promoted, Raw


def _as_keys(x: Tensor) -> Tensor:
    return x.ravel().astype(FLOAT64 if is_float(x.dtype) else INT64)


def _hashed(x: Tensor, spare_bits: int = 1) -> tuple[Tensor, dict[str, Any]]:
    """For each element the position of the first that equals it, and the fields of the table."""
    keys, bits = _as_keys(x), x.size.bit_length() + spare_bits
    firsts = empty(keys.shape, INT64)
    table: dict[str, Any] = {"x": keys, "slots": full([1 << bits], -1, INT64), "bits": bits}
    launch("first_occurrences", keys.dtype, count=x.size, firsts=firsts, **table)
    return firsts, table


def _back_to(x: Any, grad: Any, positions: Any) -> Any:
    return scattered_back(grad, positions, 0, x.size).reshape(x.shape)


def _unique_gradient(grads: Any, outputs: Any, x: Any) -> Any:
    # The last write wins, so going backwards leaves each value's first position.
    firsts = dynamic_stitch(outputs[1][::-1], range_(stop=x.size)[::-1])
    return _back_to(x, grads[0], firsts)


@declare(outputs=["values", "inverse"], gradient=_unique_gradient)
def unique(x: Raw) -> tuple[Tensor, Tensor]:
    """The distinct elements in order of first appearance, and each element's place among them.

    libnd4j's second output holds positions in `x`, and a NaN corrupts it.

    >>> list(ops.unique([5, 2, 5]))
    [array([5, 2]), array([0, 1, 0])]
    """
    firsts = _hashed(x)[0].values()
    positions = np.flatnonzero(firsts == np.arange(x.size))
    numbers = _scattered(x.size, constant(positions), progression(positions.size))
    return take(x.ravel(), constant(positions)), take(numbers, constant(firsts))


def _scattered(length: int, indices: Tensor, rows: Tensor, op: Op[Tensor] = scatter_upd) -> Tensor:
    """`length` rows of zeros, with `rows` put in at the indices."""
    return op(full((length, *rows.shape[1:]), 0, rows.dtype), indices, rows).astype(rows.dtype)


def _histogram(keys: Tensor, length: int) -> Tensor:
    return _scattered(length, keys, constant(1, INT64).broadcast_to(keys.shape), scatter_add)


@declare(outputs=["values", "inverse", "counts"], kernel="composite", gradient=_unique_gradient)
def unique_with_counts(x: Raw) -> tuple[Tensor, Tensor, Tensor]:
    """`unique`, and how often each value occurs.

    libnd4j has the same faults here as in `unique`.

    >>> list(ops.unique_with_counts([5, 2, 5]))
    [array([5, 2]), array([0, 1, 0]), array([2, 1])]
    """
    values, inverse = unique(x)
    return values, inverse, _histogram(inverse, values.size)


@declare(
    outputs=["values", "positions"],
    gradient=lambda grads, outputs, x, exclude: _back_to(x, grads[0], outputs[1]),
)
def listdiff(x: Promoted, exclude: Promoted) -> tuple[Tensor, Tensor]:
    """The elements of `x` that equal none of `exclude`, with repeats; and their positions.

    libnd4j takes only vectors.

    >>> list(ops.listdiff([5, 2, 5], [2]))
    [array([5, 5]), array([0, 2])]
    """
    # Most searches fail, which they do soonest in a table that is nearly empty.
    _, table = _hashed(exclude, 3 if 4 * exclude.size < x.size else 1)
    keys, absent = _as_keys(x), empty([x.size], BOOL)
    launch("find_absent", keys.dtype, values=keys, absent=absent, count=x.size, **table)
    positions = constant(np.flatnonzero(absent.values()))
    return take(x.ravel(), positions), positions


def _partition_gradient(grads: Any, parts: Any, x: Any, keys: Any, *, num_partitions: int) -> Any:
    positions = range_(stop=keys.size).reshape(keys.shape)
    origins = dynamic_partition(positions, keys, num_partitions=num_partitions)
    return dynamic_stitch(*origins, *grads).reshape(x.shape)


@declare(outputs=["*parts"], gradient=_partition_gradient)
def dynamic_partition(x: Raw, partitions: Raw, *, num_partitions: Positive) -> list[Tensor]:
    """Distribute the slices `x[I]` to the outputs `partitions[I]`, keeping their order.

    The shape of `x` must start with that of `partitions`. There are at most 65536 outputs.

    libnd4j misreads many shapes, and drops slices of a partition out of range.

    >>> list(ops.dynamic_partition([10, 20, 30], [1, 0, 1], num_partitions=2))
    [array([20]), array([10, 30])]
    """
    message = f"x has shape {x.shape}, which must start with that of partitions, {partitions.shape}"
    require(x.shape[: partitions.ndim] == partitions.shape, Status.BAD_SHAPE, message)
    check_output_count(num_partitions)
    keys = as_indices(partitions.ravel(), "partitions", 0, num_partitions - 1)
    edges = [0, *_histogram(keys, num_partitions).values().cumsum().tolist()]
    starts, order = constant(edges).copy(), empty(keys.shape, INT64)
    launch("counting_sort", INT64, keys=keys, count=keys.size, starts=starts, positions=order)
    rows = x.reshape((keys.size, *x.shape[partitions.ndim :]))
    return [take(rows, order[start:stop]) for start, stop in pairwise(edges)]


def _stitch_gradient(grad: Any, y: Any, *arrays: Any) -> Sequence[Any]:
    indices, data = arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :]
    sizes = [each.size for each in indices]
    joined = concat(*[each.reshape((n,)) for each, n in zip(indices, sizes, strict=True)])
    # Each row's last writer is numbered from 1, which leaves 0 for the rows that have none.
    writers = dynamic_stitch(joined, range_(start=1, stop=sum(sizes) + 1))
    pieces = split_v(scattered_back(grad, writers, 0, sum(sizes) + 1)[1:], np.array(sizes))
    return [None] * len(data) + [p.reshape(x.shape) for p, x in zip(pieces, data, strict=True)]


@declare(kernel="composite", gradient=_stitch_gradient)
def dynamic_stitch(*arrays: Raw) -> Tensor:
    """Merge slices by index. The inputs are m arrays of indices, then m arrays of data.

        y[indices[k][I]] = data[k][I]

    The last write wins, and rows that are never written are 0.

    libnd4j's first array of indices must be a vector.

    >>> ops.dynamic_stitch([1], [0, 3], [10], [20, 30])
    array([20, 10,  0, 30])
    """
    half = len(arrays) // 2
    message = f"{len(arrays)} inputs came, but indices and as many arrays of data are needed"
    require(half and len(arrays) == 2 * half, Status.BAD_INPUT, message)
    tail = arrays[half].shape[arrays[0].ndim :]
    places, rows = [], []
    for k, (indices, data) in enumerate(zip(arrays[:half], arrays[half:], strict=True)):
        check_shape(data, indices.shape + tail, f"data {k}")
        places.append(as_indices(indices.ravel(), f"indices {k}", 0))
        rows.append(data.reshape((indices.size, *tail)))
    targets = concat(*places)
    return _scattered(length_to_hold(targets), targets, concat(*rows))
