"""Ops on lists of arrays, against Python's own lists."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference
from declops.testing.eager import ObjectSample, Slots

_FLOW = np.array(0.0)


def _full(draw: Draw, *shape: int) -> Slots:
    return Slots(draw.uniform(-9, 9, *shape) for _ in range(4))


def _ragged(draw: Draw) -> Slots:
    return Slots(9 * draw.normal(length, 3) for length in (2, 0, 1, 5))


def _gapped(draw: Draw) -> Slots:
    return Slots([None, 9 * draw.normal(2, 3), None])


def _creations(draw: Draw) -> list[Sample]:
    return [ObjectSample(), ObjectSample(_FLOW, size=3, expandable=False)]


@reference(samples=_creations)
def create_list(flow: Any, *, size: int, expandable: bool) -> Slots:
    return Slots([None] * size)


def _lists(draw: Draw) -> list[Sample]:
    return [ObjectSample(each) for each in (Slots(), _ragged(draw), _gapped(draw))]


reference("clone_list", samples=_lists)(Slots)
reference("size_list", samples=_lists)(lambda slots, flow: np.array(len(slots), np.int64))


def _reads(draw: Draw) -> Iterator[Sample]:
    yield ObjectSample(_gapped(draw), index=1)
    yield ObjectSample(_ragged(draw), np.array([[3.0]]), _FLOW)
    yield ObjectSample(_full(draw), np.array(3), index=0)


@reference(samples=_reads)
def read_list(slots: Slots, index_input: Any, flow: Any, *, index: int | None) -> Any:
    return slots[int(index_input.item()) if index is None else index]


def _writes(draw: Draw) -> Iterator[Sample]:
    yield ObjectSample(Slots(), draw.normal(), index=2)
    yield ObjectSample(_gapped(draw), draw.normal(4, 3), np.array([1.0]))
    yield ObjectSample(_ragged(draw), _FLOW, draw.normal(1, 3), np.array(6))
    yield ObjectSample(_ragged(draw), draw.normal(1, 3), np.array(6), index=0)


@reference(samples=_writes)
def write_list(slots: Slots, flow: Any, x: Array, index_input: Any, *, index: int | None) -> Slots:
    index = int(index_input.item()) if index is None else index
    slots += [None] * (index + 1 - len(slots))
    slots[index] = x
    return slots


@reference(samples=lambda draw: [Sample(draw.normal(*s)) for s in [(3,), (0, 2), (2, 3, 4)]])
def unstack_list(x: Array, axis: int = 0) -> Slots:
    return Slots(map(np.asarray, np.moveaxis(x, axis, 0)))


@reference(samples=lambda draw: [ObjectSample(_full(draw)), ObjectSample(_full(draw, 2, 3), _FLOW)])
def stack_list(slots: Slots, flow: Any) -> Any:
    return np.stack(slots)


def _gathers(draw: Draw) -> Iterator[Sample]:
    for indices in [3, 0, 3], [[1.0], [2.0]], []:
        yield ObjectSample(_full(draw, 2, 3), np.array(indices))


@reference(samples=_gathers)
def gather_list(slots: Slots, indices: Array, flow: Any) -> Any:
    return np.stack(slots)[indices.ravel().astype(int)]


def _scatters(draw: Draw) -> Iterator[Sample]:
    yield ObjectSample(Slots(), np.array([2, 0, 2]), 9 * draw.normal(3))
    yield ObjectSample(_gapped(draw), np.array([[5.0, 1.0]]), draw.normal(2, 1, 3), _FLOW)


@reference(samples=_scatters)
def scatter_list(slots: Slots, indices: Array, x: Array, flow: Any) -> Slots:
    for index, piece in zip(indices.ravel(), unstack_list(x), strict=True):
        write_list(slots, None, piece, index, index=None)
    return slots


def _splits(draw: Draw) -> Iterator[Sample]:
    yield ObjectSample(9 * draw.normal(6), np.array([2, 0, 3]))
    yield ObjectSample(_ragged(draw), 9 * draw.normal(4, 3), np.array([1.0, 3.0]))


@reference(samples=_splits)
def split_list(slots: Slots | None, x: Array, sizes: Array) -> Slots:
    return Slots(np.split(x, np.cumsum(sizes, dtype=int))[:-1] + (slots or [])[sizes.size :])


def _picks(draw: Draw) -> Iterator[Sample]:
    yield ObjectSample(_ragged(draw))
    yield ObjectSample(_ragged(draw), indices=[3, 1, 3])
    yield ObjectSample(_gapped(draw), np.array([1.0]), indices=[0])
    yield ObjectSample(_ragged(draw), np.array([]))


@reference(samples=_picks)
def pick_list(slots: Slots, indices_input: Any, *, indices: Any) -> Any:
    chosen = (indices or range(len(slots))) if indices_input is None else indices_input
    nothing = next(x for x in slots if x is not None)[:0]
    return np.concatenate([nothing, *[slots[int(k)] for k in chosen]])
