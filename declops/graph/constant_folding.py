"""Running, while planning, the steps that read only constants, such as the packing of weights.

What they make is shared by every plan that runs the same steps on the same memory.
"""

import weakref
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.native import glue
from declops.planning.program import Program
from declops.planning.steps import Lifetimes, Step
from declops.planning.view import Buffer

# Winograd's weights are four times the plain ones. Much more than that is a broadcast, which is
# cheaper to make again in a cache than to fetch from memory.
_MAX_GROWTH = 32
_SMALL_BYTES = 4096


class _Work:
    """Steps on constants. Those that do the same, whatever plan they are in, share one."""

    def __init__(self) -> None:
        # By the addresses of the sources, and the place among the results.
        self.results = weakref.WeakValueDictionary[tuple[int, ...], Array]()


_works = weakref.WeakValueDictionary[Hashable, _Work]()


class Folding:
    """The steps of a fragment, divided into those that run once and those that are left."""

    def __init__(self, steps: Sequence[Step], results: set[Buffer]) -> None:
        folded = _constant_buffers(steps)
        self.steps = [step for step in steps if folded.isdisjoint(step.writes)]
        self.made: list[Buffer] = []  # the temporaries that are needed later, as constants
        if folded:
            self._early = [step for step in steps if not folded.isdisjoint(step.writes)]
            needed = results.union(*[step.reads for step in self.steps])
            used = dict.fromkeys(x for step in self._early for x in (*step.reads, *step.writes))
            self.made = [buffer for buffer in used if buffer in folded and buffer in needed]
            self._sources = {x: x.operand for x in used if x.operand is not None}
            self._work = _works.setdefault(_describe(self._early, list(used), self.made), _Work())

    def constants(self, operands: Sequence[Buffer]) -> list[Buffer]:
        """Those that stand for `made`, given the buffers that stand for the fragment's operands."""
        sources: list[Any] = [operands[k].value for k in self._sources.values()]
        addresses, known = (*map(glue.address_of, sources),), self._work.results
        keys = [(*addresses, k) for k in range(len(self.made))]
        arrays: list[Any] = [known.get(key) for key in keys]
        if any(array is None for array in arrays):
            arrays = list(map(known.setdefault, keys, self._run(sources)))
        return [Buffer(array.nbytes, value=array) for array in arrays]

    def _run(self, sources: Sequence[Array]) -> list[Array]:
        arrays = [_aligned(buffer.nbytes) for buffer in self.made]
        operands = {buffer: k for k, buffer in enumerate([*self._sources, *self.made])}
        Program(Lifetimes(self._early), operands, len(operands)).run((*sources, *arrays))
        for array in arrays:  # while it lives, it can be found, and the addresses stay the sources'
            weakref.finalize(array, lambda *_: None, self._work, sources)
        return arrays


def _constant_buffers(steps: Sequence[Step]) -> set[Buffer]:
    if not any(all(buffer.is_constant for buffer in step.reads) for step in steps):
        return set()
    read_bytes = dict.fromkeys((buffer for step in steps for buffer in step.writes), 0)
    for step in steps:
        for buffer in step.writes:
            read_bytes[buffer] += sum(source.nbytes for source in step.reads)
    folded = {b for b, read in read_bytes.items() if b.nbytes <= _MAX_GROWTH * read + _SMALL_BYTES}
    # What a check guards must not run before it.
    guarded = {buffer for step in steps if step.launch.can_fail for buffer in step.reads}
    while True:
        count = len(folded)
        for step in steps:
            is_constant = all(buffer.is_constant or buffer in folded for buffer in step.reads)
            is_free = not step.launch.can_fail and guarded.isdisjoint(step.reads)
            if not (is_constant and is_free and folded.issuperset(step.writes)):
                folded.difference_update(step.writes)
        if len(folded) == count:
            return folded


def _describe(steps: Sequence[Step], buffers: list[Buffer], results: list[Buffer]) -> Hashable:
    numbers = {buffer: k for k, buffer in enumerate(buffers)}
    described: list[Hashable] = [
        (buffer.nbytes, buffer in results) if buffer.value is None else buffer.value.tobytes()
        for buffer in buffers
    ]
    for launch, reads, writes, offsets, *_ in steps:
        used = [numbers[buffer] for buffer in (*reads, *writes)]
        described.append((launch.address, launch.encoding.words.tobytes(), *used, *offsets))
    return tuple(described)


def _aligned(nbytes: int) -> Array:
    room = np.empty(nbytes + 63, np.uint8)
    return room[-glue.address_of(room) % 64 :][:nbytes]
