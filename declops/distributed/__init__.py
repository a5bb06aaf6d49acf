"""Ops on Dask arrays. This is imported when the first one arrives; see docs/dask.md.

`cutting` chooses the chunks from the op's split rule, this module lays out the graph, and `tasks`
is what the workers run. The graph is made by `blockwise` and `reduction`, which both of Dask's back
ends have.
"""

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np

from declops.base.errors import OpError, Status, require
from declops.base.memory import MemoryDesc
from declops.base.rng import draw_keys
from declops.calls.call import Call
from declops.calls.plans import make_plan
from declops.distributed import tasks
from declops.distributed.cutting import Grid, choose_grid
from declops.op import Op
from declops.ops.stateful._eager import EagerOp
from declops.planning.plan import Plan
from declops.planning.recording import ValuesNeeded
from declops.schema.inputs import as_arrays, operands_for
from declops.schema.splitting import Labels

_FAN_IN = 4  # partial results that one task joins, and so holds at once
_INLINED_BYTES = 1 << 14  # a NumPy input up to this size travels within each task


def call(op: Op[Any], inputs: Sequence[Any], arguments: Mapping[str, Any], rng: Any) -> list[Any]:
    """The op's outputs as Dask arrays. Nothing is computed."""
    message = "this op runs at once on real values, so compute its Dask arrays first"
    require(not isinstance(op, EagerOp), Status.BAD_INPUT, message)
    names = [operand.name for operand in operands_for(op.descriptor, len(inputs))]
    described = as_arrays(op.descriptor, list(map(_described, inputs, names)), keep=MemoryDesc)
    plan = _plan(op, described, arguments)
    arrays: list[Any] = [
        x if isinstance(x, da.Array | None) else np.asarray(settled)
        for x, settled in zip(inputs, described, strict=True)
    ]
    grid = choose_grid(op, arrays, names, plan.outputs, arguments, is_random=bool(plan.seeds))
    arrays = [_cut(x, labels, grid) for x, labels in zip(arrays, grid.inputs, strict=True)]
    keys = draw_keys(rng, plan.seeds) if plan.seeds else None
    is_combined = any(map(grid.combined, grid.outputs))
    whole = () if arrays[0] is None else arrays[0].shape
    job = tasks.Job(
        op,
        arguments,
        constants=[None if isinstance(x, da.Array) else x for x in arrays],
        lazy=[k for k, x in enumerate(arrays) if isinstance(x, da.Array)],
        whole=whole,
        first_chunks=grid.chunks_of(whole, grid.inputs[0]),
        combine=grid.combine if is_combined else None,
        keys=keys,
    )
    pieces = _pieces(job, arrays, grid)
    return [y and _output(pieces, op.name, k, y, grid) for k, y in enumerate(plan.outputs)]


def _described(x: Any, name: str) -> Any:
    if not isinstance(x, da.Array):
        return x
    message = f"{name} has chunks of unknown size; call its .compute_chunk_sizes() first"
    require(not np.isnan(x.shape).any(), Status.BAD_SHAPE, message)
    message = f"{name} has masked chunks; masks are not read, so pass da.ma.filled({name}, value)"
    require(not isinstance(x._meta, np.ma.MaskedArray), Status.BAD_INPUT, message)
    return MemoryDesc(x.shape, x.dtype)


def _plan(op: Op[Any], described: Sequence[Any], arguments: Mapping[str, Any]) -> Plan:
    """The uncut call's plan, for its checks and its outputs' shapes."""
    try:
        plan = make_plan(Call(op.descriptor, described, arguments), shapes_only=True)
    except ValuesNeeded:
        message = "the shapes depend on the values of a Dask array, so compute that first"
        raise OpError(Status.BAD_INPUT, message) from None
    is_blocked = any(y and y._blocking for y in plan.outputs)
    require(not is_blocked, Status.BAD_OUTPUT, "a Dask array cannot have a blocked layout")
    return plan


def _cut(x: Any, labels: Labels, grid: Grid) -> Any:
    """An input in the grid's chunks. NumPy's arrays are copied, since they may change later."""
    if x is None:
        return None
    chunks = grid.chunks_of(x.shape, labels)
    if isinstance(x, da.Array):
        if x.size == 0 and x.chunks != chunks:  # which Dask would not rechunk
            return da.empty(x.shape, dtype=x.dtype, chunks=chunks)
        return x.rechunk(chunks)
    is_inlined = x.nbytes <= _INLINED_BYTES and all(len(each) == 1 for each in chunks)
    return x.copy() if is_inlined else da.from_array(x, chunks)


def _indices(grid: Grid, labels: Labels, owner: str) -> tuple[str, ...]:
    """An array's axes in the notation of `blockwise`, where one that is not cut is its own."""
    cut = list(grid.chunks)
    return tuple(
        f"{owner}.{axis}" if label is None else f"cut{cut.index(label)}"
        for axis, label in enumerate(labels)
    )


def _chunk_numbers(grid: Grid, labels: Labels) -> list[Any]:
    """Arguments for `blockwise` that tell a task which chunk it has along each axis."""
    arguments: list[Any] = []
    for label, index in zip(labels, _indices(grid, labels, ""), strict=True):
        if label is None:
            arguments += [0, None]
        else:
            arguments += [da.arange(len(grid.chunks[label]), chunks=1), (index,)]
    return arguments


def _blockwise(function: Any, index: Sequence[str], *arguments: Any, **options: Any) -> Any:
    """Unless the options say otherwise, each block of the result is one Python object."""
    as_objects: dict[str, Any] = {
        "dtype": np.dtype(object),
        "adjust_chunks": dict.fromkeys(index, 1),
    }
    options = as_objects | options
    meta = np.empty((0,) * len(index), options["dtype"])
    return da.blockwise(function, index, *arguments, align_arrays=False, meta=meta, **options)


def _pieces(job: tasks.Job, arrays: Sequence[Any], grid: Grid) -> Any:
    """A block for each cell of the grid, which holds that cell's part of every output."""
    arguments = [x for k in job.lazy for x in (arrays[k], _indices(grid, grid.inputs[k], f"in{k}"))]
    if job.combine:
        arguments += _chunk_numbers(grid, grid.inputs[0])
    return _blockwise(job, _indices(grid, tuple(grid.chunks), ""), *arguments, token=job.op.name)


def _output(pieces: Any, name: str, k: int, y: MemoryDesc, grid: Grid) -> Any:
    """Output k: each chunk is one piece's part, or the root of a tree that joins several."""
    labels, cells = grid.outputs[k] or (), _indices(grid, tuple(grid.chunks), "")
    parts = _blockwise(operator.getitem, cells, pieces, cells, k, None, token=f"pick-{name}")
    if combined := grid.combined(labels):
        parts = da.reduction(
            parts,
            tasks.join,
            tasks.join,
            axis=tuple(map(list(grid.chunks).index, combined)),
            keepdims=True,
            dtype=parts.dtype,
            split_every=_FAN_IN,
            name=f"join-{name}",
            concatenate=False,
            meta=np.empty((0,) * parts.ndim, parts.dtype),
        )
    index, chunks = _indices(grid, labels, "out"), grid.chunks_of(y.shape, labels)
    axes = list(zip(index, labels, chunks, strict=True))
    return _blockwise(
        functools.partial(tasks.finish, chunks, y.dtype),
        index,
        parts,
        cells,
        *_chunk_numbers(grid, labels),
        token=name,
        dtype=y.dtype,
        adjust_chunks={i: lengths for i, label, lengths in axes if label is not None},
        new_axes={i: lengths[0] for i, label, lengths in axes if label is None},
    )
