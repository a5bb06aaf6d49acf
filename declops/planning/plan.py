"""A plan: everything about a call that does not depend on its arrays' contents."""

from collections.abc import Callable, Sequence
from typing import Any

from declops.base import layouts
from declops.base.memory import storage_of, strided_desc
from declops.base.rng import draw_keys
from declops.planning import loops
from declops.planning.allocation import allocator
from declops.planning.program import Program
from declops.planning.recording import Recording, Step
from declops.planning.view import Buffer, Storage, View

_PYTHON_OBJECTS_BYTES = 3072  # a plan and its key, roughly
_MAX_IN_PLACE = 4  # later inputs are not examined, and are overwritten by way of a copy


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
                view = View(
                    Buffer(view.size * view.dtype.itemsize), view.dtype, view.shape, strides
                )
                loops.copy(view, source)
            stored = Storage(strided_desc(view.shape, view.dtype, view.strides), view)
        taken.add(stored.view.buffer)
        owned.append(stored)
    return owned


def _may_replace(steps: Sequence[Step], operand: int, output: Buffer) -> bool:
    """Whether the output may start at the address of that input, and so overwrite it."""
    written = False
    for step in steps:
        reads = [view for view in step.reads if view.buffer.operand == operand]
        writes = [view for view in step.writes if view.buffer is output]
        if reads and (written or (writes and not step.may_overwrite(reads, writes))):
            return False
        written = written or bool(writes)
    return True


class Plan:
    """The program for one call, and how to make its outputs. The operands of the program are the
    inputs, the random keys if it draws any, and the outputs."""

    def __init__(self, recording: Recording, results: Sequence[View | None]) -> None:
        with recording:
            owned = _own_buffers(results)
        present = {k: each.view for k, each in enumerate(owned) if each}
        steps = recording.steps_for(list(present.values()))
        self.seeds = tuple(recording.seeds)
        self.inputs_read = tuple(sorted(recording.inputs_read))
        self.shapes_depend_on_values = recording.shapes_depend_on_values
        self.lacks_values = recording.lacks_values
        self.is_reusable = recording.is_reusable
        self.choices = recording.choices
        self.preferred_orders = recording.preferred_orders
        self.kernels = tuple(step.name for step in steps)

        first = len(recording.arrays) + bool(self.seeds)
        operands = {view.buffer: first + k for k, view in present.items()}
        self.program = Program(steps, operands, first + len(owned))
        self.outputs = tuple(each.desc if each else None for each in owned)
        self.allocators: tuple[Callable[[], Any], ...] = tuple(
            allocator(desc) if desc else type(None) for desc in self.outputs
        )
        self.has_blocks = recording.has_blocks or any(d and d._blocking for d in self.outputs)

        # What decides whether a supplied output can be written directly.
        self.replaceable = frozenset(
            (operand, k)
            for operand in range(min(len(recording.arrays), _MAX_IN_PLACE))
            for k, view in present.items()
            if k < _MAX_IN_PLACE and _may_replace(steps, operand, view.buffer)
        )
        last_check = max((k for k, step in enumerate(steps) if step.fault), default=-1)
        early_writes = (view for step in steps[: last_check + 1] for view in step.writes)
        self.fails_late = any(view.buffer in operands for view in early_writes)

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
