"""Ops on Dask arrays. This is imported when the first one arrives; see docs/dask.md.

`cutting` chooses the chunks from the op's split rule, this module lays out the graph, and `tasks`
is what the workers run.
"""

import functools
import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from declops import executor
from declops.distributed import tasks
from declops.distributed.cutting import Grid, choose_grid
from declops.eager import EagerOp
from declops.generator import draw_keys
from declops.inputs import as_arrays, operands_for
from declops.memory import MemoryDesc
from declops.op import Op
from declops.planning.plan import Plan
from declops.planning.recording import ValuesNeeded
from declops.splitting import Labels
from declops.status import OpError, Status, require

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
    job = tasks.Job(
        op,
        arguments,
        constants=[None if isinstance(x, da.Array) else x for x in arrays],
        lazy=[k for k, x in enumerate(arrays) if isinstance(x, da.Array)],
        whole=np.shape(arrays[0]),
        combine=grid.combine if is_combined else None,
        keys=keys,
    )
    name = f"{op.name}-{tokenize(op.name, repr(arguments), arrays, keys, repr(grid))}"
    graph = _pieces(name, job, arrays, grid)
    return [y and _output(graph, name, k, y, grid) for k, y in enumerate(plan.outputs)]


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
        plan = executor.make_plan(op, described, arguments, shapes_only=True)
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


def _pieces(name: str, job: tasks.Job, arrays: Sequence[Any], grid: Grid) -> HighLevelGraph:
    """A task for each cell of the grid, which gives that cell's part of every output."""
    starts = {label: [0, *itertools.accumulate(each)] for label, each in grid.chunks.items()}
    layer: dict[Any, Task] = {}
    for cell in grid.cells(grid.chunks):
        blocks = [TaskRef((arrays[k].name, *_index(cell, grid.inputs[k]))) for k in job.lazy]
        start = [starts[a][cell[a]] if a in cell else 0 for a in grid.inputs[0]]
        key = (name, *cell.values())
        layer[key] = Task(key, functools.partial(job.run, tuple(start)), *blocks)
    return HighLevelGraph.from_collections(name, layer, [arrays[k] for k in job.lazy])


def _index(cell: Mapping[Hashable, int], labels: Iterable[Hashable]) -> list[int]:
    return [cell.get(label, 0) for label in labels]


def _output(graph: HighLevelGraph, pieces: str, k: int, y: MemoryDesc, grid: Grid) -> da.Array:
    """Output k: each chunk is one piece's part, or the root of a tree that joins several."""
    name, labels = pieces.replace("-", f"-{k}-", 1), grid.outputs[k] or ()
    chunks, combined = grid.chunks_of(y.shape, labels), grid.combined(labels)
    layer: dict[Any, Task] = {}

    def add(key: Any, function: Any, sources: Iterable[Any]) -> Any:
        layer[key] = Task(key, function, *map(TaskRef, sources))
        return key

    def add_step(step: str, function: Any, sources: Iterable[Any]) -> Any:
        return add((f"{step}-{name}", len(layer)), function, sources)

    pick = functools.partial(tasks.pick, k)
    for cell in grid.cells(label for label in labels if label is not None):
        cells = [cell | rest for rest in grid.cells(combined)]
        parts = [add_step("pick", pick, [(pieces, *_index(each, grid.chunks))]) for each in cells]
        while len(parts) > 1:
            groups = [parts[first : first + _FAN_IN] for first in range(0, len(parts), _FAN_IN)]
            parts = [add_step("join", tasks.join, group) for group in groups]
        index = _index(cell, labels)
        shape = tuple(each[n] for each, n in zip(chunks, index, strict=True))
        add((name, *index), functools.partial(tasks.finish, shape, y.dtype), parts)
    graph = HighLevelGraph({**graph.layers, name: layer}, {**graph.dependencies, name: {pieces}})
    return da.Array(graph, name, chunks, meta=np.empty((0,) * y.ndim, y.dtype))
