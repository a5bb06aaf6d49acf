"""The caller's arrays that a function writes to."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from declops.base.arrays import is_ready
from declops.base.errors import OpError, Status
from declops.base.memory import desc_of, storage_of
from declops.calls.outputs import announce_writes, as_target, copy_into, overlap
from declops.native import glue

_LABEL = "an argument that the function writes to"


class Targets:
    """Making this refuses what cannot be written. `arrays` are `given` as kernels take them."""

    def __init__(self, given: Sequence[Any], arrays: Sequence[Any], others: Sequence[Any]) -> None:
        self._given = given
        self._targets = [
            x if x is array and array.flags.carray else as_target(x, desc_of(array), _LABEL)
            for x, array in zip(given, arrays, strict=True)
        ]
        pairs = zip(self._targets, arrays, strict=True)
        self.arrays = [x if x is array or is_ready(x) else array for x, array in pairs]
        memory = [*map(storage_of, self._targets), *others]
        memory = [
            x if type(x) is np.ndarray else np.asarray(x)
            for x in memory
            if isinstance(x, np.ndarray)
        ]
        if any(overlap(memory[j], memory[k]) for j, k in glue.near_pairs(memory, len(given))):
            raise OpError(
                Status.BAD_INPUT,
                f"{_LABEL} overlaps another argument, or an array that the function closes over; "
                "pass a copy of one, or take the views inside the function",
            )

    def finish(self) -> None:
        """Once the new values are in `arrays`."""
        for target, array in zip(self._targets, self.arrays, strict=True):
            if target is not array:
                copy_into(target, array)
        announce_writes([x for x in self._given if type(x) is not np.ndarray])
