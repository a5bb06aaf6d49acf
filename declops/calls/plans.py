"""Making the plan for a call, and keeping it for the next."""

from collections.abc import Hashable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from declops.base.cache import MAX_BYTES, Cache
from declops.base.errors import Status, naming, require
from declops.base.memory import Memory, MemoryDesc, storage_of
from declops.calls.call import Call
from declops.planning.plan import Plan
from declops.planning.recording import Recording
from declops.planning.storage import operand_tensor, stored_as
from declops.schema.expansion import expand
from declops.schema.inputs import describe

# A plan that read its inputs' values is kept under them, if they are this few bytes.
MAX_KEYED_BYTES = 1024

_Planned = TypeVar("_Planned")


class PlanCache(Generic[_Planned]):
    """What planners made, by a key that describes the call and by the values that they read."""

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self._planned: Cache[_Planned] = Cache(max_bytes)
        self._inputs_read: Cache[tuple[int, ...]] = Cache(max_bytes // 16)

    def get(self, key: Hashable, arrays: Sequence[Any]) -> _Planned | None:
        if planned := self._planned.get(key):
            return planned
        read = self._inputs_read.get(key)
        return self._planned.get(_with_values(key, arrays, read)) if read else None

    def put(
        self,
        key: Hashable,
        arrays: Sequence[Any],
        read: tuple[int, ...],
        planned: _Planned,
        nbytes: int,
    ) -> None:
        if read:
            self._inputs_read.put(key, read, 1024)
            key, nbytes = _with_values(key, arrays, read), nbytes + MAX_KEYED_BYTES
        if key is not None:
            self._planned.put(key, planned, nbytes + 128 * len(arrays))


_plans: PlanCache[Plan] = PlanCache()


class Overrides(NamedTuple):
    """What a primitive descriptor settles beyond the call itself."""

    choices: tuple[tuple[str, str], ...] = ()
    outputs: tuple[MemoryDesc | None, ...] = ()


def find_plan(call: Call, overrides: Overrides | None = None) -> Plan:
    """The plan for a call on arrays, from the cache if it is there."""
    arrays = list(map(storage_of, call.inputs))
    blocked = [x.desc if type(x) is Memory else None for x in call.inputs]
    layouts = [x if x is None else (x.shape, x.strides, x.dtype) for x in arrays]
    # Arguments are keyed as text, because equality would confuse 0.0 with -0.0.
    text = repr(call.arguments)
    key: Hashable = call.descriptor, text, overrides, *layouts, *blocked
    if plan := _plans.get(key, arrays):
        return plan
    plan = make_plan(call, overrides)
    if plan.is_reusable:
        _plans.put(key, arrays, plan.inputs_read, plan, plan.nbytes + len(text))
    return plan


def _with_values(key: Hashable, arrays: Sequence[Any], read: tuple[int, ...]) -> Hashable:
    if sum(arrays[k].nbytes for k in read) > MAX_KEYED_BYTES:
        return None
    return key, read, *[arrays[k].tobytes() for k in read]


def make_plan(call: Call, overrides: Overrides | None = None, *, shapes_only: bool = False) -> Plan:
    """Run the op's planner. The call's inputs are arrays or descriptors."""
    arrays = [None if isinstance(x, MemoryDesc) else storage_of(x) for x in call.inputs]
    recording, (choices, wanted) = Recording(arrays, shapes_only), overrides or Overrides()
    recording.overrides = dict(choices)
    with naming(call.descriptor.name):
        with recording:
            descs = enumerate(map(describe, call.inputs))
            tensors = [desc and operand_tensor(desc, k) for k, desc in descs]
            results = expand(call.descriptor, tensors, call.arguments)
            for k, desc in enumerate(wanted):
                if (result := results[k]) is not None and desc:
                    message = f"output {k} is described as {desc}, but has shape {result.shape}"
                    require(result.shape == desc.shape, Status.BAD_INPUT, message)
                    results[k] = stored_as(result, desc)
        return Plan(recording, results)
