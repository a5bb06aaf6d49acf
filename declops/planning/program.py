"""Linking recorded steps into a program that the runtime executes in one call."""

import array
import bisect
import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from declops.base.dtypes import Array
from declops.base.errors import OpError, Status, require
from declops.base.layouts import round_up
from declops.native import ffi, glue, lib
from declops.planning.recording import Fault, Step
from declops.planning.view import Buffer, View

_CACHE_LINE = 64
_MAX_ARENA_BYTES = 1 << 54  # times the threads, it still fits an int64
_GUARD_BYTES: int = lib.declops_guard_bytes()


def _successor(step: Step, source: Buffer) -> Buffer | None:
    """The buffer that the step writes, if that may be the very memory of `source`."""
    if len(step.writes) != 1 or not step.replaceable:
        return None
    reads = [view for view in step.reads if view.buffer is source]
    return step.writes[0].buffer if reads and step.may_overwrite(reads, step.writes) else None


class _Arena:
    """Hands out the first gap that is long enough. The last gap has no end."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, float]] = [(0, math.inf)]

    def take(self, length: int) -> int:
        k = next(k for k, (start, end) in enumerate(self._gaps) if start + length <= end)
        start, end = self._gaps[k]
        self._gaps[k : k + 1] = [(start + length, end)] if start + length < end else []
        self.size = max(self.size, start + length)
        return start

    def release(self, start: int, length: int) -> None:
        gaps, k = self._gaps, bisect.bisect(self._gaps, (start,))
        end = gaps.pop(k)[1] if gaps[k][0] == start + length else start + length
        if k and gaps[k - 1][1] == start:
            gaps[k - 1] = gaps[k - 1][0], end
        else:
            gaps.insert(k, (start, end))


def _room_for(buffer: Buffer) -> int:
    return round_up(max(buffer.nbytes, 1), _CACHE_LINE) + _GUARD_BYTES


def _place_temporaries(
    steps: Sequence[Step], outputs: Mapping[Buffer, int]
) -> tuple[dict[Buffer, int], int]:
    """An arena offset for each temporary, and the arena's size. Dead ones' room is reused."""
    last_use = {view.buffer: k for k, s in enumerate(steps) for view in (*s.reads, *s.writes)}
    offsets: dict[Buffer, int] = {}
    arena = _Arena()
    for k, step in enumerate(steps):
        buffers = dict.fromkeys(view.buffer for view in (*step.reads, *step.writes))
        used = [buffer for buffer in buffers if buffer.is_temporary and buffer not in outputs]
        dying = [buffer for buffer in used if last_use[buffer] == k]
        for buffer in (buffer for buffer in used if buffer not in offsets):
            # Writing over an operand that dies here touches half as much of the cache.
            fitting = (x for x in dying if x in offsets and _room_for(x) == _room_for(buffer))
            if source := next((x for x in fitting if _successor(step, x) is buffer), None):
                dying.remove(source)
            offsets[buffer] = offsets[source] if source else arena.take(_room_for(buffer))
        for buffer in dying:
            arena.release(offsets[buffer], _room_for(buffer))
    return offsets, arena.size


def _grants(steps: Sequence[Step], offsets: Mapping[Buffer, int]) -> Iterator[int]:
    """The fields of every `Grant`, for a sanitized build."""
    seen: set[Buffer] = set()
    for k, step in enumerate(steps):
        yield from (k, lib.SCRATCH, 0, step.scratch_bytes)
        used = {view.buffer for view in (*step.reads, *step.writes)} & offsets.keys()
        written = {offsets[buffer] for buffer in used & seen}  # a new one may take such a place
        for buffer in used:
            kind = lib.OLD_TEMPORARY if offsets[buffer] in written else lib.NEW_TEMPORARY
            yield from (k, kind, offsets[buffer], buffer.nbytes)
        seen |= used


class Program:
    """`outputs` gives the operand that stands for each temporary that the caller receives."""

    def __init__(
        self, steps: Sequence[Step], outputs: Mapping[Buffer, int], operand_count: int
    ) -> None:
        self._faults = [(step.fault, step.op_name) for step in steps]
        self._owners = [step.owner for step in steps]
        self._constants: dict[Buffer, Array] = {}
        self._words, self._relocations, starts = (array.array("q") for _ in range(3))
        offsets, self.arena_bytes = _place_temporaries(steps, outputs)
        fits = max([self.arena_bytes, *(step.scratch_bytes for step in steps)]) < _MAX_ARENA_BYTES
        require(fits, Status.BAD_SHAPE, "the temporary arrays would be too large")
        homes = {buffer: (lib.FROM_ARENA, offset) for buffer, offset in offsets.items()}
        homes |= {buffer: (operand, 0) for buffer, operand in outputs.items()}
        for step in steps:
            scratch = step.scratch_bytes + _GUARD_BYTES, step.scratch_users
            starts.extend([step.address, self._emit([*step.fields.values()], homes), *scratch])
        grants = array.array("q", _grants(steps, offsets) if _GUARD_BYTES else ())
        self._arrays = {
            "words": ffi.from_buffer("int64_t[]", self._words),
            "relocations": ffi.from_buffer("Relocation[]", self._relocations),
            "steps": ffi.from_buffer("Step[]", starts),
            "grants": ffi.from_buffer("Grant[]", grants),
        }
        sizes = {
            "word_count": len(self._words),
            "relocation_count": len(self._relocations) // 2,
            "step_count": len(steps),
            "grant_count": len(grants) // 4,
            "operand_count": operand_count,
            "arena_bytes": self.arena_bytes,
        }
        self._struct = ffi.new("Program *", self._arrays | sizes)
        self.address = int(ffi.cast("uintptr_t", self._struct))

    def _emit(self, values: Sequence[Any], homes: Mapping[Buffer, tuple[int, int]]) -> int:
        """Append a word for each value, then the lists among them. Gives the first word's index."""
        first = len(self._words)
        self._words.extend([0] * len(values))
        for word, value in enumerate(values, first):
            base = None
            if isinstance(value, View):
                base, start = homes.get(value.buffer) or self._home_of(value.buffer)
                value = start + value.offset * value.dtype.itemsize
            elif isinstance(value, Fault):
                base, value = lib.FROM_FAULT, 0
            elif isinstance(value, list | tuple):
                base, value = lib.FROM_WORDS, 8 * self._emit(value, homes)
            elif isinstance(value, float):
                (value,) = struct.unpack("q", struct.pack("d", value))
            try:
                self._words[word] = value or 0
            except OverflowError:
                raise OpError(Status.BAD_PARAMS, f"the size {value} is too large") from None
            if base is not None:
                self._relocations.extend([word, base])
        return first

    def _home_of(self, buffer: Buffer) -> tuple[int | None, int]:
        if buffer.value is None:
            return buffer.operand, 0
        self._constants[buffer] = buffer.value
        return None, glue.address_of(buffer.value)

    @property
    def nbytes(self) -> int:
        """The memory that keeping this program takes."""
        constants = sum(256 + value.nbytes for value in self._constants.values())
        return 8 * (len(self._words) + len(self._relocations)) + constants

    def temporary_bytes(self, threads: int) -> int:
        """The arena and the scratch of a run on this many threads."""
        return self.arena_bytes + int(lib.declops_scratch_bytes(self._struct, threads))

    def run(self, operands: tuple[Array | None, ...]) -> None:
        if outcome := glue.run(self.address, operands):
            raise self.error_for(outcome)

    def time_steps(self, operands: tuple[Array | None, ...]) -> list[tuple[Any, float]]:
        """Run, and give each step's owner and seconds."""
        timed = ffi.new("Program *", self._struct[0])
        timed.seconds = seconds = ffi.new("double[]", len(self._owners))
        if outcome := glue.run(int(ffi.cast("uintptr_t", timed)), operands):
            raise self.error_for(outcome)
        return list(zip(self._owners, seconds, strict=True))

    def error_for(self, outcome: int) -> Exception:
        if outcome == lib.RUN_NO_MEMORY:
            nbytes = self.temporary_bytes(threads=1) + 8 * len(self._words)
            return MemoryError(f"cannot allocate {nbytes} bytes of temporary memory")
        fault, op_name = self._faults[outcome - 1]
        assert outcome > 0 and fault
        details = lib.declops_fault_position(), lib.declops_fault_value()
        error = OpError(fault.status, fault.message(*details))
        error._op_name = op_name
        return error
