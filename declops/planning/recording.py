"""The list of kernel calls that a planner builds up."""

import contextvars
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from declops.base.dtypes import Array
from declops.base.errors import OpError, Status
from declops.base.layouts import Shape, moving_strides
from declops.native import lib
from declops.planning.view import Buffer, View


class Fault(NamedTuple):
    """The error to raise if a kernel reports one. `message` gets its position and its value."""

    status: Status
    message: Callable[[int, int], str]


class Step(NamedTuple):
    """One kernel call. A field is a number, a View, a list of either, a Fault or None."""

    name: str
    address: int
    fields: Mapping[str, Any]  # in the order of the kernel's struct
    reads: Sequence[View]
    writes: Sequence[View]
    replaceable: Sequence[View]  # the reads that may be the very memory of a write
    scratch_bytes: int
    scratch_users: int  # the most threads that can touch their scratch
    fault: Fault | None
    owner: Any = None  # in a graph, the node that is charged for its time
    op_name: str | None = None  # and the op that its fault names

    def may_overwrite(self, reads: Sequence[View], writes: Sequence[View]) -> bool:
        """Whether it is right even if the buffers of these views start at one address."""
        in_step = len({_placement(view) for view in (*reads, *writes)}) == 1
        return in_step and set(reads) <= set(self.replaceable)


def _placement(view: View) -> tuple[object, ...]:
    strides = moving_strides(view.shape, view.strides)
    return view.offset, view.shape, strides, view.dtype.itemsize


class ValuesNeeded(OpError):
    """Descriptors alone were given where a shape depends on values."""


class Choice(NamedTuple):
    """A decision of a planner that changes only the speed, and the last bits of a result."""

    taken: str
    candidates: tuple[str, ...]


_current: contextvars.ContextVar["Recording"] = contextvars.ContextVar("recording")


class Recording:
    """While this is entered, launched kernels are noted here."""

    def __init__(self, arrays: Sequence[Array | None], shapes_only: bool = False) -> None:
        self.arrays = arrays  # None where the input is absent, or is only described
        self.shapes_only = shapes_only  # the plan will not be run
        self.prefers_channels_last = False  # for the images that convolutions make
        self.steps: list[Step] = []
        self.seeds: list[int | None] = []
        self.keys = Buffer(operand=len(arrays))  # the random keys follow the inputs
        self.overrides: Mapping[str, str] = {}  # the choices that tuning or a cache blob makes
        self.choices: dict[str, Choice] = {}
        self.preferred_orders: dict[int, Shape] = {}  # by input
        self.has_blocks = False  # whether an input is a Memory
        self.inputs_read: set[int] = set()
        self.shapes_depend_on_values = False
        self.is_reusable = True  # not if it holds what a user's function gave for this one call
        self.lacks_values = False  # the planner did without values that a real call would give it

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        # A plan outlives the caller's flush-to-zero mode, so its constants must not depend on it.
        self._float_mode = lib.declops_default_float_mode()
        return self

    def __exit__(self, *exception: object) -> None:
        lib.declops_restore_float_mode(self._float_mode)
        _current.reset(self._token)

    @staticmethod
    def current() -> "Recording":
        return _current.get()

    def steps_for(self, results: Sequence[View], *, all_checks: bool = True) -> list[Step]:
        """The steps that `results` depend on, with the checks of what those read, or all checks."""
        needed = {view.buffer for view in results}
        kept = []
        for step in reversed(self.steps):
            guards = step.fault and (
                all_checks or any(view.buffer in needed for view in step.reads)
            )
            if guards or any(view.buffer in needed for view in step.writes):
                kept.append(step)
                needed.update(view.buffer for view in (*step.reads, *step.writes))
        return kept[::-1]
