"""Making the plan for a call, and keeping it for the next."""

import math
from collections.abc import Container, Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from declops.base.cache import MAX_BYTES, Cache
from declops.base.dtypes import FLOAT64, Array, is_float
from declops.base.errors import Status, naming, require
from declops.base.memory import Memory, MemoryDesc, storage_of
from declops.calls.call import Call
from declops.planning.plan import Plan
from declops.planning.recording import MAX_KEYED_BYTES, Reading, Recording
from declops.planning.storage import operand_tensor, stored_as
from declops.schema.descriptor import Argument, InputKind
from declops.schema.expansion import expand
from declops.schema.inputs import describe

_NO_SETTINGS: Mapping[str, Array] = MappingProxyType({})

_Planned = TypeVar("_Planned")


class PlanCache(Generic[_Planned]):
    """What planners made, by a key that describes the call and by the values that they read."""

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self._planned: Cache[_Planned] = Cache(max_bytes)
        self._readings: Cache[Reading] = Cache(max_bytes // 4)

    def get(self, key: Hashable, arrays: Sequence[Any]) -> _Planned | None:
        while not (planned := self._planned.get(key)) and (reading := self._readings.get(key)):
            key = key, reading.read(arrays).tobytes()
        return planned

    def put(
        self, key: Hashable, readings: Sequence[Reading], planned: _Planned, nbytes: int
    ) -> None:
        if any(reading.found is None for reading in readings):
            return
        for reading in readings:
            self._readings.put(key, reading, MAX_KEYED_BYTES + reading.nbytes)
            key, nbytes = (key, reading.found), nbytes + MAX_KEYED_BYTES + reading.nbytes
        self._planned.put(key, planned, nbytes)


_plans: PlanCache[Plan] = PlanCache()


class Overrides(NamedTuple):
    """What a primitive descriptor settles beyond the call itself."""

    choices: tuple[tuple[str, str], ...] = ()
    outputs: tuple[MemoryDesc | None, ...] = ()


def as_operand(argument: Argument, value: Any) -> Array | None:
    """A setting's number, or its tuple of them; or None if the planner has to see it."""
    if value is None or (argument._plans_zero and value == 0):
        return None
    if type(value) is float:
        return np.array(value) if math.isfinite(value) else None
    array = np.array(value, FLOAT64)
    is_exact = type(value) is not int or array.item() == value
    return array if is_exact and np.isfinite(array).all() else None


def settings_of(call: Call, keywords: Container[str]) -> dict[str, Array]:
    """The arguments that a plan is to read as it runs, so that one plan serves all their values.

    A planner gets the number itself where that may decide its steps: if it is a default that was
    not among the `keywords`, if it is not finite, or if the op is to compute in integers.
    """
    declared, inputs = call.descriptor._settings, call.descriptor.inputs
    if not declared or (inputs[0].kind is InputKind.NUMBERS and not is_float(call.inputs[0].dtype)):
        return {}
    given = [(each, call.arguments[each.name]) for each in declared]
    chosen = [(each, x) for each, x in given if each.name in keywords or x != each.default]
    operands = {each.name: as_operand(each, x) for each, x in chosen}
    return {name: x for name, x in operands.items() if x is not None}


def _as_key(value: Any) -> Hashable:
    """Text, because equality would confuse 0.0 with -0.0; but integers are quicker as they are."""
    return value if type(value) is tuple and set(map(type, value)) == {int} else repr(value)


def find_plan(
    call: Call, overrides: Overrides | None = None, settings: Mapping[str, Array] = _NO_SETTINGS
) -> Plan:
    """The plan for a call on arrays, from the cache if it is there."""
    arrays = [*map(storage_of, call.inputs), *[None] * len(settings)]
    blocked = [x.desc if type(x) is Memory else None for x in call.inputs]
    layouts = [x if x is None else (x.shape, x.strides, x.dtype) for x in arrays]
    arguments = {**call.arguments, **{name: [x.shape] for name, x in settings.items()}}
    keyed = (*map(_as_key, arguments.values()),)
    key: Hashable = call.descriptor, keyed, overrides, *layouts, *blocked
    if plan := _plans.get(key, arrays):
        return plan
    plan = make_plan(call, overrides, settings)
    if plan.is_reusable:
        _plans.put(key, plan.readings, plan, plan.nbytes + len(repr(keyed)) + 128 * len(arrays))
    return plan


def make_plan(
    call: Call,
    overrides: Overrides | None = None,
    settings: Mapping[str, Array] = _NO_SETTINGS,
    *,
    shapes_only: bool = False,
) -> Plan:
    """Run the op's planner. The call's inputs are arrays or descriptors. The arguments that
    `settings` names become operands, after the inputs."""
    arrays = [None if isinstance(x, MemoryDesc) else storage_of(x) for x in call.inputs]
    recording = Recording(arrays + [None] * len(settings), shapes_only)
    choices, wanted = overrides or Overrides()
    recording.overrides = dict(choices)
    with naming(call.descriptor.name):
        with recording:
            descs = enumerate(map(describe, call.inputs))
            tensors = [desc and operand_tensor(desc, k) for k, desc in descs]
            scalars = {
                name: operand_tensor(MemoryDesc(x.shape, FLOAT64), k)
                for k, (name, x) in enumerate(settings.items(), len(arrays))
            }
            results = expand(call.descriptor, tensors, {**call.arguments, **scalars})
            for k, desc in enumerate(wanted):
                if (result := results[k]) is not None and desc:
                    message = f"output {k} is described as {desc}, but has shape {result.shape}"
                    require(result.shape == desc.shape, Status.BAD_INPUT, message)
                    results[k] = stored_as(result, desc)
        return Plan(recording, results)
