"""Packing a program's temporaries into one block of memory, by their lifetimes."""

import bisect
import math
from collections.abc import Container, Iterator, Mapping, Sequence

from declops.base.layouts import round_up
from declops.native import lib
from declops.planning.steps import GUARD_BYTES, Lifetimes, Step
from declops.planning.view import Buffer

_CACHE_LINE = 64


class _Arena:
    """Hands out the first gap that is long enough. The last gap has no end."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, float]] = [(0, math.inf)]

    def take(self, length: int) -> int:
        for k, (start, end) in enumerate(self._gaps):
            if start + length <= end:
                self._gaps[k : k + 1] = [(start + length, end)] if start + length < end else []
                break
        self.size = max(self.size, start + length)
        return start

    def release(self, start: int, length: int) -> None:
        gaps, k = self._gaps, bisect.bisect(self._gaps, (start,))
        end = gaps.pop(k)[1] if gaps[k][0] == start + length else start + length
        if k and gaps[k - 1][1] == start:
            gaps[k - 1] = gaps[k - 1][0], end
        else:
            gaps.insert(k, (start, end))


def place_temporaries(
    lifetimes: Lifetimes, outputs: Container[Buffer]
) -> tuple[dict[Buffer, int], int]:
    """An arena offset for each temporary, and the arena's size. Dead ones' room is reused."""
    last_use, arena = lifetimes.last_use, _Arena()
    offsets: dict[Buffer, int] = {}
    rooms: dict[Buffer, int] = {}  # of those that are alive
    for k, step in enumerate(lifetimes.steps):
        used = step.reads + step.writes
        for new in used:
            if not new.is_temporary or new in offsets or new in outputs:
                continue
            room = round_up(new.nbytes or 1, _CACHE_LINE) + GUARD_BYTES
            # Writing over an operand that dies here touches half as much of the cache.
            for old in step.reads if step.writes == (new,) else ():
                if rooms.get(old) == room and last_use[old] == k and step.may_overwrite(old, new):
                    offsets[new], rooms[new] = offsets[old], rooms.pop(old)
                    break
            else:
                offsets[new], rooms[new] = arena.take(room), room
        for old in used:
            if old in rooms and last_use[old] == k:
                arena.release(offsets[old], rooms.pop(old))
    return offsets, arena.size


def grants(
    steps: Sequence[Step], offsets: Mapping[Buffer, int], copies: set[Buffer]
) -> Iterator[int]:
    """The fields of every `Grant`, for a sanitized build. No step fills the `copies`."""
    seen = set(copies)
    for k, step in enumerate(steps):
        yield from (k, lib.SCRATCH, 0, step.launch.scratch_bytes)
        used = {*step.reads, *step.writes} & offsets.keys()
        written = {offsets[buffer] for buffer in used & seen}  # a new one may take such a place
        for buffer in used:
            kind = lib.OLD_TEMPORARY if offsets[buffer] in written else lib.NEW_TEMPORARY
            yield from (k, kind, offsets[buffer], buffer.nbytes)
        seen |= used
