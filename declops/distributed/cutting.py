"""Choosing one set of chunks for all the arrays of a call."""

import collections
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import dask
import dask.array as da
from dask.utils import format_bytes, parse_bytes

from declops.base.errors import OpError, Status
from declops.base.layouts import Shape
from declops.base.memory import MemoryDesc
from declops.op import Op
from declops.schema.splitting import Combine, Labels, Split, labelled

Chunks: TypeAlias = tuple[int, ...]  # along one axis

_SMALL_BYTES = 1 << 20  # a chunk may always grow to this, since smaller tasks are mostly overhead


class Grid(NamedTuple):
    """The labels that are cut. In `inputs` and `outputs`, every other axis has None."""

    chunks: dict[Hashable, Chunks]
    inputs: Sequence[Labels]
    outputs: Sequence[Labels | None]
    combine: Combine | None

    def chunks_of(self, shape: Shape, labels: Labels | None) -> tuple[Chunks, ...]:
        pairs = zip(labels or (), shape, strict=True)
        return tuple(self.chunks.get(label, (length,)) for label, length in pairs)

    def combined(self, labels: Labels | None) -> list[Hashable]:
        """The labels along which an output's parts must be combined."""
        return [] if labels is None else [label for label in self.chunks if label not in labels]

    def largest(self, x: Any, labels: Labels | None) -> int:
        """The elements of an array's largest chunk."""
        return math.prod(map(max, self.chunks_of(x.shape, labels)))


def choose_grid(
    op: Op[Any],
    inputs: Sequence[Any],
    names: Sequence[str],
    outputs: Sequence[MemoryDesc | None],
    arguments: Mapping[str, Any],
    *,
    is_random: bool,
) -> Grid:
    """Keep the inputs' chunks where the op allows it, and let no chunk grow out of bounds."""
    shapes = [[None if x is None else x.shape for x in each] for each in (inputs, outputs)]
    if op.descriptor._split and not is_random:
        split = op.descriptor._split(shapes[0], shapes[1], arguments)
    else:
        _require_single_chunks(inputs, names, is_random)
        split = Split(labelled(shapes[0], lambda *_: None), labelled(shapes[1], lambda *_: None))
    grid = _inherited(split, inputs, outputs)

    # An input's chunks should stay as large as its owner made them. Others may reach Dask's limit.
    limit = parse_bytes(dask.config.get("array.chunk-size"))
    lazy = [x for x in inputs if isinstance(x, da.Array)]
    elements = int(max(math.prod(map(max, x.chunks)) for x in lazy))
    for x, labels in zip([*inputs, *outputs], [*grid.inputs, *grid.outputs], strict=True):
        if x is not None:
            nbytes = min(_SMALL_BYTES, limit) if isinstance(x, da.Array) else limit
            _shrink(grid, x, labels or (), max(elements, nbytes // x.dtype.itemsize))
    for x, labels, name in zip(inputs, grid.inputs, names, strict=True):
        if isinstance(x, da.Array):
            size = grid.largest(x, labels)
            if size > elements and size * x.dtype.itemsize > limit:
                raise _too_large(x, labels, name, size * x.dtype.itemsize, limit)
    return _restricted(grid, {label: each for label, each in grid.chunks.items() if len(each) > 1})


def _require_single_chunks(inputs: Sequence[Any], names: Sequence[str], is_random: bool) -> None:
    for x, name in zip(inputs, names, strict=True):
        if isinstance(x, da.Array) and (count := math.prod(x.numblocks)) > 1:
            reason = "draws from one random stream" if is_random else "needs its inputs whole"
            size = format_bytes(int(x.size) * x.dtype.itemsize)
            message = (
                f"this op {reason} and cannot be split, but {name} has {count} chunks; "
                f"pass {name}.rechunk(-1) if its {size} fit in one task"
            )
            raise OpError(Status.BAD_INPUT, message)


def _without_unit_axes(labels: Labels | None, shape: Shape) -> Labels:
    """An axis of length 1 is broadcast or summed over, and so is no part of its label."""
    return tuple(None if n == 1 else label for label, n in zip(labels or (), shape, strict=True))


def _inherited(split: Split, inputs: Sequence[Any], outputs: Sequence[Any]) -> Grid:
    """Each label that can be cut, in the chunks of the largest Dask array that has it."""
    arrays = [*inputs, *outputs]
    pairs = zip(arrays, [*split.inputs, *split.outputs], strict=True)
    labellings = [None if x is None else _without_unit_axes(each, x.shape) for x, each in pairs]
    of_inputs, of_outputs = labellings[: len(inputs)], labellings[len(inputs) :]
    lengths = collections.defaultdict(set)
    for x, labels in zip(arrays, labellings, strict=True):
        for axis, label in enumerate(labels or ()):
            lengths[label].add(x.shape[axis])

    def can_cut(label: Hashable) -> bool:
        is_kept = all(labels is None or label in labels for labels in of_outputs)
        is_given = any(label in (labels or ()) for labels in of_inputs)
        return is_given and len(lengths[label]) == 1 and (is_kept or bool(split.combine))

    chunks: dict[Hashable, Chunks] = {
        label: tuple(lengths[label]) for label in lengths if label is not None and can_cut(label)
    }
    lazy = [pair for pair in zip(inputs, of_inputs, strict=True) if isinstance(pair[0], da.Array)]
    for x, labels in sorted(lazy, key=lambda pair: (pair[0].size, math.prod(pair[0].numblocks))):
        for label, each in zip(labels or (), x.chunks, strict=True):
            if label in chunks and any(each):
                chunks[label] = tuple(filter(None, each))
    given = [labels or () for labels in of_inputs]
    return _restricted(Grid(chunks, given, of_outputs, split.combine), chunks)


def _restricted(grid: Grid, chunks: dict[Hashable, Chunks]) -> Grid:
    def kept(labels: Labels) -> Labels:
        return tuple(label if label in chunks else None for label in labels)

    outputs = [labels and kept(labels) for labels in grid.outputs]
    return Grid(chunks, list(map(kept, grid.inputs)), outputs, grid.combine)


def _shrink(grid: Grid, x: Any, labels: Labels, allowed: int) -> None:
    """Subdivide the grid until no chunk of `x` exceeds `allowed` elements, or it can no more."""

    def merit(label: Hashable) -> tuple[bool, int]:
        is_free = not any(label in grid.combined(each) for each in grid.outputs)
        return is_free, max(grid.chunks[label])

    for label in sorted(set(labels) - {None}, key=lambda a: (merit(a), repr(a)), reverse=True):
        if (size := grid.largest(x, labels)) > allowed:
            most = max(max(grid.chunks[label]) * allowed // size, 1)
            grid.chunks[label] = tuple(n for each in grid.chunks[label] for n in _parts(each, most))


def _parts(length: int, most: int) -> list[int]:
    count = -(-length // most)
    return [(length + k) // count for k in reversed(range(count))]


def _too_large(x: da.Array, labels: Labels, name: str, nbytes: int, limit: int) -> OpError:
    axes = tuple(axis for axis, label in enumerate(labels) if label is None and x.shape[axis] > 1)
    message = (
        f"{name} has shape {x.shape} and must be whole along the axes {axes}, which takes chunks "
        f"of {format_bytes(nbytes)}, beyond Dask's array.chunk-size of {format_bytes(limit)}; "
        f"if a worker can hold that, raise the setting or rechunk {name} yourself"
    )
    return OpError(Status.BAD_SHAPE, message)
