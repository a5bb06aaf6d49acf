"""Running, while planning, the steps that read only constants, such as the packing of weights."""

from collections.abc import Sequence

import numpy as np

from declops.native._glue import address_of
from declops.planning.program import Program
from declops.planning.recording import Step
from declops.planning.view import Buffer, View

# Winograd's weights are four times the plain ones. Much more than that is a broadcast, which is
# cheaper to make again in a cache than to fetch from memory.
_MAX_GROWTH = 32
_SMALL_BYTES = 4096


def fold_constants(steps: Sequence[Step], results: Sequence[View]) -> list[Step]:
    """The steps that remain. The temporaries that the others wrote become constants."""
    folded = _constant_buffers(steps, {view.buffer for view in results})
    early = [step for step in steps if step.writes and step.writes[0].buffer in folded]
    late = [step for step in steps if not (step.writes and step.writes[0].buffer in folded)]
    kept = list({view.buffer for step in late for view in step.reads} & folded)
    arrays = tuple(_aligned(buffer.nbytes) for buffer in kept)
    Program(early, {buffer: k for k, buffer in enumerate(kept)}, len(kept)).run(arrays)
    for buffer, array in zip(kept, arrays, strict=True):
        buffer.value = array
    return late


def _constant_buffers(steps: Sequence[Step], results: set[Buffer]) -> set[Buffer]:
    read_bytes = dict.fromkeys((view.buffer for step in steps for view in step.writes), 0)
    for step in steps:
        for view in step.writes:
            read_bytes[view.buffer] += sum(source.buffer.nbytes for source in step.reads)
    folded = {b for b, read in read_bytes.items() if b.nbytes <= _MAX_GROWTH * read + _SMALL_BYTES}
    folded -= results
    # What a check guards must not run before it.
    guarded = {view.buffer for step in steps if step.fault for view in step.reads}
    while True:
        count = len(folded)
        for step in steps:
            reads, writes = ({view.buffer for view in each} for each in (step.reads, step.writes))
            is_constant = all(buffer.value is not None or buffer in folded for buffer in reads)
            if step.fault or not (is_constant and guarded.isdisjoint(reads) and writes <= folded):
                folded -= writes
        if len(folded) == count:
            return folded


def _aligned(nbytes: int) -> np.ndarray[tuple[int], np.dtype[np.uint8]]:
    room = np.empty(nbytes + 63, np.uint8)
    return room[-address_of(room) % 64 :][:nbytes]
