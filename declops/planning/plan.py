"""A plan: everything about a call that does not depend on its arrays' contents."""

from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

from declops.base import layouts
from declops.base.memory import storage_of, strided_desc
from declops.base.rng import draw_keys
from declops.planning import loops
from declops.planning.allocation import allocator
from declops.planning.fusion import fused
from declops.planning.program import Program
from declops.planning.recording import Recording
from declops.planning.steps import Lifetimes, checks_first, needed_steps
from declops.planning.view import Buffer, Storage, View

_PYTHON_OBJECTS_BYTES = 3072  # a plan and its key, roughly
_MAX_IN_PLACE = 4  # later inputs are not examined, and are overwritten by way of a copy


class Update(NamedTuple):
    """A result that is to be left in one of the operands."""

    target: View
    source: View


def _own_buffers(results: Sequence[View | None]) -> list[Storage | None]:
    """Where each result is written: in its temporary if it is all of one, and else in a copy."""
    owned: list[Storage | None] = []
    taken = set()
    for view in results:
        if view is None:
            owned.append(None)
            continue
        stored = view.storage
        if not (stored and stored.view.buffer.is_temporary) or stored.view.buffer in taken:
            if not (view.buffer.is_temporary and view.is_whole) or view.buffer in taken:
                source, strides = view, layouts.dense_strides(view.shape)
                buffer = Buffer(view.size * view.dtype.itemsize)
                view = View(buffer, view.dtype, view.shape, strides)
                loops.copy(view, source)
            stored = Storage(strided_desc(view.shape, view.dtype, view.strides), view)
        taken.add(stored.view.buffer)
        owned.append(stored)
    return owned


def _versions(
    lifetimes: Lifetimes, update: Update, results: Container[Buffer], start: int
) -> list[Buffer]:
    """The temporaries that can lie in the target itself: the source, what that overwrites, and so
    on back. None is written before the step `start`, or while the old contents are needed."""
    target, source = update
    versions: list[Buffer] = []
    fits = layouts.same_layout(target.shape, target.strides, source.strides)
    new: Buffer | None = source.buffer if fits else None
    while new and (k := lifetimes.first_write.get(new, -1)) >= start:
        if not lifetimes.may_follow(target.buffer, new):
            break
        versions.append(new)
        olds = [x for x in lifetimes.steps[k].reads if x.is_temporary and x not in results]
        alike = [x for x in olds if x.nbytes == new.nbytes]
        new = next((x for x in alike if lifetimes.may_follow(x, new)), None)
        if len(lifetimes.steps[k].writes) > 1:  # the other might claim the same one
            break
    return versions


def _place_updates(
    recording: Recording, updates: Sequence[Update], results: Sequence[View], is_atomic: bool
) -> dict[Buffer, int]:
    """The operand that each temporary lies in. A source that cannot is copied there at the end."""
    if is_atomic:
        recording.steps = checks_first(recording.steps)
    lifetimes, taken = Lifetimes([*recording.steps]), {view.buffer for view in results}
    start = lifetimes.last_check + 1 if is_atomic else 0
    homes: dict[Buffer, int] = {}
    for update in updates:
        target, versions = update.target, _versions(lifetimes, update, taken, start)
        if not versions:
            versions = [Buffer(target.size * target.dtype.itemsize)]
            in_target = View(versions[0], target.dtype, target.shape, target.strides)
            with recording:
                loops.copy(in_target, update.source)
        assert target.buffer.operand is not None
        homes |= dict.fromkeys(versions, target.buffer.operand)
    return homes


class Plan:
    """The program for one call, and how to make its outputs. The operands of the program are the
    inputs, the settings, the random keys if it draws any, and the outputs.

    If it `is_atomic`, no input is updated until every check has passed.
    """

    def __init__(
        self,
        recording: Recording,
        results: Sequence[View | None],
        updates: Sequence[Update] = (),
        *,
        is_atomic: bool = True,
    ) -> None:
        with recording:
            owned = _own_buffers([*(update.source for update in updates), *results])
        views = [each.view for each in owned if each]
        recording.steps = [*fused(needed_steps(recording.steps, views), [y.buffer for y in views])]
        updates = [
            Update(update.target, view) for update, view in zip(updates, views, strict=False)
        ]
        homes = _place_updates(recording, updates, views, is_atomic) if updates else {}
        owned, lifetimes = owned[len(updates) :], Lifetimes(recording.steps)
        self.seeds = tuple(recording.seeds)
        self.inputs_read = tuple(sorted(recording.inputs_read))
        self.readings = recording.readings
        self.shapes_depend_on_values = recording.shapes_depend_on_values
        self.lacks_values = recording.lacks_values
        self.is_reusable = recording.is_reusable
        self.choices = recording.choices
        self.preferred_orders = recording.preferred_orders
        self.kernels = tuple(step.launch.name for step in recording.steps)
        self.can_fail = lifetimes.last_check >= 0

        first = len(recording.arrays) + bool(self.seeds)
        present = {k: each.view.buffer for k, each in enumerate(owned) if each}
        homes |= {buffer: first + k for k, buffer in present.items()}
        self.program = Program(lifetimes, homes, first + len(owned))
        self.outputs = tuple(each.desc if each else None for each in owned)
        self.allocators: tuple[Callable[[], Any], ...] = tuple(
            allocator(desc) if desc else type(None) for desc in self.outputs
        )
        self.has_blocks = recording.has_blocks or any(d and d._blocking for d in self.outputs)

        # What decides whether a supplied output can be written directly.
        inputs = {buffer.operand: buffer for buffer in lifetimes.last_use}
        self.replaceable = frozenset(
            (operand, k)
            for operand in range(min(len(recording.arrays), _MAX_IN_PLACE))
            for k, buffer in present.items()
            if k < _MAX_IN_PLACE
            and (operand not in inputs or lifetimes.may_follow(inputs[operand], buffer))
        )
        written = (lifetimes.first_write[x] for x in present.values() if x in lifetimes.first_write)
        self.fails_late = any(k <= lifetimes.last_check for k in written)

    @property
    def nbytes(self) -> int:
        return _PYTHON_OBJECTS_BYTES + 1024 * len(self.outputs) + self.program.nbytes

    def run_into(self, inputs: Sequence[Any], outputs: Sequence[Any], rng: Any) -> None:
        """Run on aligned arrays that have exactly the planned layouts."""
        keys = [draw_keys(rng, self.seeds)] if self.seeds else []
        operands = (*inputs, *keys, *outputs)
        self.program.run(tuple(map(storage_of, operands)) if self.has_blocks else operands)

    def run(self, inputs: Sequence[Any], rng: Any = None) -> list[Any]:
        outputs = [allocate() for allocate in self.allocators]
        self.run_into(inputs, outputs, rng)
        return outputs
