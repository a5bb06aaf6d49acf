"""The one path of every call: arrange the inputs, find or make a plan, run it."""

import operator
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from declops.base.cache import Cache
from declops.base.errors import OpError, Status, naming, require
from declops.base.memory import Memory, MemoryDesc, storage_of
from declops.base.rng import check_rng
from declops.calls import fast_path
from declops.calls.dispatch import find_handler
from declops.calls.fast_path import MAX_KEYED_BYTES, repeat_call
from declops.calls.outputs import Delivery, requested_outputs
from declops.planning.plan import Plan
from declops.planning.recording import Recording
from declops.planning.storage import operand_tensor, stored_as
from declops.schema.arguments import resolve_arguments
from declops.schema.context import Request
from declops.schema.descriptor import Trait
from declops.schema.expansion import expand
from declops.schema.inputs import arrange, as_arrays, describe

if TYPE_CHECKING:
    from declops.op import Op

_plans: Cache[Plan] = Cache()
_inputs_read: Cache[tuple[int, ...]] = Cache(1 << 20)


def execute(
    op: "Op[Any]",
    inputs: Any,
    t_args: Any,
    i_args: Any,
    named: Mapping[str, Any],
    outputs: Any = None,
    inplace: Any = False,
    rng: Any = None,
) -> Sequence[Any]:
    """Run one call. A repeated one is a look-up, an allocation and a run, all in one C call."""
    call: Any = [op, inputs, t_args, i_args, named, outputs, inplace, rng]
    try:
        if repeat_call(id(call)):
            return call[0]  # type: ignore[no-any-return]
        # After a kernel's fault nothing is written, and the long way finds it again and names it.
        key = None if call[0] is op else call[0]
        return op._run(Request(inputs, t_args, i_args, named, outputs, inplace, rng, key))
    except OpError as error:
        error._op_name = error._op_name or op.name
        raise


def run(op: "Op[Any]", request: Request) -> Sequence[Any]:
    """The long way, for any inputs and options."""
    inputs, t_args, i_args, named, outputs, inplace, rng, key = request
    check_options(request)
    descriptor, allocates = op.descriptor, outputs is None and not inplace
    values, named = arrange(descriptor, inputs, named)
    if handler := find_handler(values, is_stateful=descriptor.uses_rng):
        message = "out= and inplace= need plain arrays, and these are traced or lazy"
        require(allocates, Status.BAD_OUTPUT, message)
        return handler(op, values, resolve_arguments(descriptor, t_args, i_args, named), rng)
    arrays = as_arrays(descriptor, values)
    if allocates and not key and any(map(operator.is_not, values, arrays)):
        return execute(op, arrays, t_args, i_args, named, rng=rng)  # which may have a shortcut
    plan = find_plan(op, arrays, t_args, i_args, named)
    if allocates:
        results, has_copies = plan.run(arrays, rng), False
    else:
        delivery = deliver(op, plan, values, arrays, outputs, inplace)
        plan.run_into(arrays, delivery.written, rng)
        results, has_copies = delivery.finish(), bool(delivery.copies)
    if key:
        fast_path.remember(op, request, arrays, plan, has_copies=has_copies)
    return results


def check_options(request: Request) -> None:
    if request.rng is not None:
        check_rng(request.rng)
    if not isinstance(request.inplace, int | np.bool_ | None):  # "no" would be true
        raise OpError(Status.BAD_OUTPUT, f"inplace must be a bool, not {request.inplace!r}")


def deliver(
    op: "Op[Any]", plan: Plan, values: Any, arrays: Any, outputs: Any, inplace: Any
) -> Delivery:
    requested = requested_outputs(op.descriptor, len(plan.outputs), values, outputs, inplace)
    label = "in place, input" if inplace else "output"
    narrow = arrays[0].dtype if Trait.WRAPS_INTO_INPUT_TYPE in op.descriptor._traits else None
    return Delivery(plan, arrays, requested, label, narrow)


class Steering(NamedTuple):
    """What a primitive descriptor settles beyond the call itself."""

    choices: tuple[tuple[str, str], ...] = ()
    outputs: tuple[MemoryDesc | None, ...] = ()


def find_plan(
    op: "Op[Any]",
    inputs: Sequence[Any],
    t_args: Any,
    i_args: Any,
    named: Mapping[str, Any],
    steering: Steering | None = None,
) -> Plan:
    """The plan for arranged arrays, from the cache if it is there."""
    arrays = list(map(storage_of, inputs))
    blocked = [x.desc if type(x) is Memory else None for x in inputs]
    layouts = [x if x is None else (x.shape, x.strides, x.dtype) for x in arrays]
    arguments = resolve_arguments(op.descriptor, t_args, i_args, named)
    # Arguments are keyed as text, because equality would confuse 0.0 with -0.0.
    key: Hashable = op, repr(arguments), steering, *layouts, *blocked
    if plan := _cached(key, arrays):
        return plan
    plan = make_plan(op, inputs, arguments, steering)
    if not plan.is_reusable:
        return plan
    if plan.inputs_read:
        _inputs_read.put(key, plan.inputs_read, 1024)
        key = _with_values(key, arrays, plan.inputs_read)
    if key is not None:
        _plans.put(key, plan, plan.nbytes + len(repr(key)))
    return plan


def _cached(key: Hashable, arrays: Sequence[Any]) -> Plan | None:
    if plan := _plans.get(key):
        return plan
    read = _inputs_read.get(key)
    return _plans.get(_with_values(key, arrays, read)) if read else None


def _with_values(key: Hashable, arrays: Sequence[Any], read: tuple[int, ...]) -> Hashable:
    if sum(arrays[k].nbytes for k in read) > MAX_KEYED_BYTES:
        return None
    return key, read, *[arrays[k].tobytes() for k in read]


def make_plan(
    op: "Op[Any]",
    inputs: Sequence[Any],
    arguments: Mapping[str, Any],
    steering: Steering | None = None,
    shapes_only: bool = False,
) -> Plan:
    """Run the op's planner on arranged inputs, which are arrays or descriptors."""
    arrays = [None if isinstance(x, MemoryDesc) else storage_of(x) for x in inputs]
    recording, (choices, wanted) = Recording(arrays, shapes_only), steering or Steering()
    recording.overrides = dict(choices)
    with naming(op.name):
        with recording:
            descs = enumerate(map(describe, inputs))
            results = expand(op, [desc and operand_tensor(desc, k) for k, desc in descs], arguments)
            for k, desc in enumerate(wanted):
                if (result := results[k]) is not None and desc:
                    message = f"output {k} is described as {desc}, but has shape {result.shape}"
                    require(result.shape == desc.shape, Status.BAD_INPUT, message)
                    results[k] = stored_as(result, desc)
        return Plan(recording, results)
