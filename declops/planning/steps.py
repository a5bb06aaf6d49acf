"""A step of a plan: one call of a kernel, on certain buffers."""

import array
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from declops.base.cache import cached_attribute
from declops.base.errors import OpError, Status
from declops.base.layouts import moving_strides
from declops.native import lib
from declops.planning.view import Buffer, View

GUARD_BYTES: int = lib.declops_guard_bytes()


class Fault(NamedTuple):
    """The error to raise if a kernel reports one. `message` gets its position and its value."""

    status: Status
    message: Callable[[int, int], str]


class Encoding(NamedTuple):
    """The `Launch` of api.h."""

    words: "array.array[int]"
    address: int
    argument_count: int


@attrs.define(eq=False, slots=False)
class Launch:
    """A kernel with its arguments. A field is a number, a View, a list of either, a Fault or None.

    The views say how each array is walked, and a `Step` says where it lies. So the layers of a
    model share their launches.
    """

    name: str
    address: int
    fields: Mapping[str, Any]  # in the order of the kernel's struct
    reads: Sequence[View]
    writes: Sequence[View]
    replaceable: Sequence[View] = ()  # the reads that may be the very memory of a write
    scratch_bytes: int = 0
    scratch_users: int = 0  # the most threads that can touch their scratch
    fault: Fault | None = None
    is_copy: bool = False  # it need not run if it would write where it reads
    parts: Sequence[Any] = ()  # the programs that a loop or a branch runs
    can_fail: bool = attrs.field(
        default=attrs.Factory(lambda self: self.fault is not None, takes_self=True)
    )

    @cached_attribute
    def encoding(self) -> Encoding:
        views, arguments, relocations = (*self.reads, *self.writes), list[int](), list[int]()
        places = {id(view): k for k, view in enumerate(views)}
        _encode([*self.fields.values()], places, arguments, relocations)
        scratch = self.scratch_bytes + GUARD_BYTES, self.scratch_users
        counts = len(arguments), len(relocations) // 2, len(views)
        try:
            words = array.array("q", [self.address, *scratch, *counts, *arguments, *relocations])
        except OverflowError:
            size = max(self.scratch_bytes, *arguments, key=abs)
            raise OpError(Status.BAD_PARAMS, f"the size {size} is too large") from None
        return Encoding(words, words.buffer_info()[0], len(arguments))

    @cached_attribute
    def overwritable(self) -> set[tuple[int, int]]:
        """The pairs of a read and a write that may start at one address."""
        replaceable = set(map(id, self.replaceable))
        return {
            (r, w)
            for r, read in enumerate(self.reads)
            for w, write in enumerate(self.writes)
            if id(read) in replaceable and _walk(read) == _walk(write)
        }

    def step(self) -> "Step":
        """On the buffers of its own views."""
        reads, writes = (tuple([x.buffer for x in each]) for each in (self.reads, self.writes))
        offsets = [view.offset * view.dtype.itemsize for view in (*self.reads, *self.writes)]
        return Step(self, reads, writes, offsets)


def _walk(view: View) -> tuple[object, ...]:
    return view.shape, moving_strides(view.shape, view.strides), view.dtype.itemsize


def _encode(
    values: Sequence[Any], places: Mapping[int, int], words: list[int], relocations: list[int]
) -> int:
    """Append a word for each value, then the lists among them. Gives the first word's index."""
    first = len(words)
    words += [value if type(value) is int else 0 for value in values]
    for word, value in enumerate(values, first):
        if type(value) is int or value is None:
            continue
        if isinstance(value, View):
            relocations += word, places[id(value)]
        elif isinstance(value, Fault):
            relocations += word, lib.TO_FAULT
        elif isinstance(value, list | tuple):
            relocations += word, lib.TO_WORDS
            words[word] = 8 * _encode(value, places, words, relocations)
        elif isinstance(value, float):
            (words[word],) = struct.unpack("q", struct.pack("d", value))
        else:
            words[word] = value
    return first


class Step(NamedTuple):
    launch: Launch
    reads: tuple[Buffer, ...]
    writes: tuple[Buffer, ...]
    offsets: Sequence[int]  # in bytes, of the reads and then of the writes
    owner: Any = None  # in a graph, the node that is charged for its time, and named by its fault

    def may_overwrite(self, old: Buffer, new: Buffer) -> bool:
        """Whether it is right even if the two start at one address."""
        launch, reads, writes, offsets, _ = self
        for r, read in enumerate(reads):
            for w, write in enumerate(writes) if read is old else ():
                is_in_step = (r, w) in launch.overwritable and offsets[r] == offsets[len(reads) + w]
                if write is new and not is_in_step:
                    return False
        return old not in writes


class Lifetimes:
    """When each buffer is first written, and when it is last used, as numbers of steps."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = steps
        self.first_write: dict[Buffer, int] = {}
        self.last_use: dict[Buffer, int] = {}
        self.last_check = -1
        for k, step in enumerate(steps):
            for buffer in step.reads:
                self.last_use[buffer] = k
            for buffer in step.writes:
                self.last_use[buffer] = k
                self.first_write.setdefault(buffer, k)
            if step.launch.can_fail:
                self.last_check = k

    def may_follow(self, old: Buffer, new: Buffer) -> bool:
        """Whether `new` may start at the address of `old`, and so overwrite it."""
        end, start = self.last_use.get(old, -1), self.first_write.get(new, len(self.steps))
        return end < start or (end == start and self.steps[start].may_overwrite(old, new))


def needed_steps(
    steps: Sequence[Step], results: Sequence[View], *, all_checks: bool = True
) -> list[Step]:
    """The steps that `results` depend on, with the checks of what those read, or all checks."""
    needed = {view.buffer for view in results}
    kept = []
    for step in reversed(steps):
        guards = step.launch.can_fail and (all_checks or not needed.isdisjoint(step.reads))
        if guards or not needed.isdisjoint(step.writes):
            kept.append(step)
            needed.update(step.reads, step.writes)
    return kept[::-1]


def checks_first(steps: Sequence[Step]) -> list[Step]:
    """The same steps, with those that can fail as early as they can be."""
    used: set[Buffer] = set()
    written: set[Buffer] = set()
    early, late = [], []
    for step in reversed(steps):
        comes_before = not (used.isdisjoint(step.writes) and written.isdisjoint(step.reads))
        if step.launch.can_fail or comes_before:
            early.append(step)
            used.update(step.reads, step.writes)
            written.update(step.writes)
        else:
            late.append(step)
    return [*reversed(early), *reversed(late)]
