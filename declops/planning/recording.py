"""The list of kernel calls that a planner builds up."""

import contextvars
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from declops.base.dtypes import Array
from declops.base.errors import OpError
from declops.base.layouts import Shape
from declops.native import lib
from declops.planning.steps import Step
from declops.planning.view import Buffer

# A plan that depends on values is kept under them, if they are this few bytes.
MAX_KEYED_BYTES = 1024


class ValuesNeeded(OpError):
    """Descriptors alone were given where a shape depends on values."""


class Choice(NamedTuple):
    """A decision of a planner that changes only the speed, and the last bits of a result."""

    taken: str
    candidates: tuple[str, ...]


class Reading(NamedTuple):
    """Values that a planner looked at. `read` gets the same from the arrays of another call."""

    read: Callable[[Sequence[Any]], Array]
    found: bytes | None  # None if they are too many to keep a plan under
    nbytes: int  # that keeping `read` takes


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
        self.readings: list[Reading] = []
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

    def take_reading(self, read: Callable[[Sequence[Any]], Array], nbytes: int = 0) -> Array:
        values = read(self.arrays)
        found = values.tobytes() if values.nbytes <= MAX_KEYED_BYTES else None
        self.readings.append(Reading(read, found, nbytes))
        return values

    @staticmethod
    def current() -> "Recording":
        return _current.get()
