"""Finding the fastest of the ways that a planner offers, by timing them."""

import functools
import timeit
from collections.abc import Mapping
from typing import Any

import numpy as np

from declops.base.memory import MemoryDesc
from declops.calls.call import Call
from declops.calls.outputs import copy_into
from declops.calls.plans import Overrides, make_plan
from declops.planning.allocation import allocator
from declops.planning.plan import Plan

_REPEATS = 5
_MIN_BATCH_SECONDS = 1e-3
_MARGIN = 0.97  # a candidate must be clearly faster, or noise would decide


def _stand_in(value: Any) -> Any:
    """An array for a descriptor. Integers are 0, the one value that suits any index."""
    if not isinstance(value, MemoryDesc):
        return value
    data = np.random.default_rng(0).uniform(-1, 1, value.shape).astype(value.dtype)
    return copy_into(allocator(value)(), data)


def fastest_choices(call: Call, outputs: tuple[MemoryDesc | None, ...]) -> dict[str, str]:
    """Settle one choice at a time, since each may open further ones."""
    if not make_plan(call, shapes_only=True).choices:
        return {}
    arrays = list(map(_stand_in, call.inputs))

    def plan_with(choices: Mapping[str, str]) -> Plan:
        return make_plan(call._replace(inputs=arrays), Overrides(tuple(choices.items()), outputs))

    def seconds(choices: Mapping[str, str]) -> float:
        timer = timeit.Timer(functools.partial(plan_with(choices).run, arrays, 0))
        calls = 1 + int(_MIN_BATCH_SECONDS / timer.timeit(1))
        return min(timer.repeat(_REPEATS, calls)) / calls

    settled: dict[str, str] = {}
    while unsettled := [
        item for item in plan_with(settled).choices.items() if item[0] not in settled
    ]:
        name, (default, candidates) = unsettled[0]
        times = {each: seconds(settled | {name: each}) for each in candidates}
        times[default] *= _MARGIN
        settled[name] = min(times, key=times.__getitem__)
    return settled
