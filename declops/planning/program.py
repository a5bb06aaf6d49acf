"""Linking recorded steps into a program that the runtime executes in one call."""

import array
from collections.abc import Iterable, Mapping
from typing import Any

from declops.base.dtypes import Array
from declops.base.errors import OpError, Status, require
from declops.native import ffi, glue, lib
from declops.planning.arena import grants, place_temporaries
from declops.planning.steps import GUARD_BYTES, Lifetimes
from declops.planning.view import Buffer

_MAX_ARENA_BYTES = 1 << 54  # times the threads, it still fits an int64
_IN_ARENA, _ABSOLUTE = lib.IN_ARENA, lib.ABSOLUTE


def _as_c_array(kind: str, words: list[int]) -> Any:
    return ffi.from_buffer(kind, array.array("q", words))


class Program:
    """`outputs` gives the operand for each temporary that lies in the caller's memory."""

    def __init__(
        self, lifetimes: Lifetimes, outputs: Mapping[Buffer, int], operand_count: int
    ) -> None:
        launches = {step.launch for step in lifetimes.steps}
        offsets, self.arena_bytes = place_temporaries(lifetimes, outputs)
        self.scratch_bytes = max([each.scratch_bytes for each in launches], default=0)
        fits = max(self.arena_bytes, self.scratch_bytes) < _MAX_ARENA_BYTES
        require(fits, Status.BAD_SHAPE, "the temporary arrays would be too large")
        self._encodings = [each.encoding.words for each in launches]
        self._parts: list[Program] = [part for each in launches for part in each.parts]
        self._constants: list[Array] = []
        homes = self._homes(lifetimes.last_use, offsets, outputs)

        steps, places, elided = [], list[int](), set[Buffer]()
        for step in lifetimes.steps:
            launch, reads, writes, shifts, _ = step
            if launch.is_copy and homes[reads[0]] == homes[writes[0]] and shifts[0] == shifts[1]:
                elided.add(writes[0])
                continue
            steps.append(step)
            for buffer, shift in zip(reads + writes, shifts, strict=True):
                base, offset = homes[buffer]
                places += base, offset + shift
        self._owners = [step.owner for step in steps]
        self._faults = {k: step.launch.fault for k, step in enumerate(steps) if step.launch.fault}
        encodings = [step.launch.encoding for step in steps]
        self._word_count = sum([each.argument_count for each in encodings])
        granted = list(grants(steps, offsets, elided)) if GUARD_BYTES else []
        self._arrays = {
            "steps": _as_c_array("Launch *[]", [each.address for each in encodings]),
            "places": _as_c_array("Place[]", places),
            "grants": _as_c_array("Grant[]", granted),
        }
        sizes = {
            "step_count": len(steps),
            "word_count": self._word_count,
            "grant_count": len(granted) // 4,
            "operand_count": operand_count,
            "arena_bytes": self.arena_bytes,
        }
        self._struct = ffi.new("Program *", self._arrays | sizes)
        self.address = int(ffi.cast("uintptr_t", self._struct))

    def _homes(
        self,
        buffers: Iterable[Buffer],
        offsets: Mapping[Buffer, int],
        outputs: Mapping[Buffer, int],
    ) -> dict[Buffer, tuple[Any, int]]:
        """The `Place` of api.h where each starts."""
        homes: dict[Buffer, tuple[Any, int]] = {}
        for buffer in buffers:
            if buffer in offsets:
                homes[buffer] = _IN_ARENA, offsets[buffer]
            elif buffer.value is None:
                homes[buffer] = outputs.get(buffer, buffer.operand), 0
            else:
                homes[buffer] = _ABSOLUTE, glue.address_of(buffer.value)
                self._constants.append(buffer.value)
        return homes

    @property
    def frame_bytes(self) -> int:
        """The arena and the words of a run."""
        return self.arena_bytes + 8 * self._word_count

    @property
    def nbytes(self) -> int:
        """The memory that keeping this program takes."""
        constants = sum(256 + value.nbytes for value in self._constants)
        return sum(128 + 8 * len(words) for words in self._encodings) + constants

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
            nbytes = self.temporary_bytes(threads=1) + 8 * self._word_count
            return MemoryError(f"cannot allocate {nbytes} bytes of temporary memory")
        nested = {part.address: part for part in self._nested()}
        failed = nested.get(lib.declops_fault_program(), self)
        fault, owner = failed._faults[outcome - 1], failed._owners[outcome - 1]
        details = lib.declops_fault_position(), lib.declops_fault_value()
        error = OpError(fault.status, fault.message(*details))
        error._op_name = owner and owner.name
        return error

    def _nested(self) -> list["Program"]:
        return [each for part in self._parts for each in (part, *part._nested())]
