"""The one path of every call: arrange the inputs, find or make a plan, run it."""

import contextvars
import importlib
import marshal
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from declops.arguments import resolve_arguments
from declops.cache import Cache
from declops.context import Request
from declops.expansion import expand
from declops.foreign import handler_of
from declops.generator import check_rng
from declops.inputs import arrange, as_arrays, describe
from declops.memory import Memory, MemoryDesc, storage_of
from declops.native import lib
from declops.outputs import Delivery, direct_output, requested_outputs
from declops.planning.plan import Plan
from declops.planning.recording import Recording
from declops.planning.storage import operand_tensor, stored_as
from declops.status import OpError, Status, naming, require

if TYPE_CHECKING:
    from declops.op import Op

# A plan that read its inputs' values is kept under them, if they are this few bytes.
_MAX_KEYED_BYTES = 1024
_NO_ARGS, _SEQUENCES = (), (tuple, list)
_PLAIN_TYPES = (bool, int, float, str, type(None))

_plans: Cache[Plan] = Cache()
_inputs_read: Cache[tuple[int, ...]] = Cache(1 << 20)

# While a function is traced, its tracer.
ambient: contextvars.ContextVar[Any] = contextvars.ContextVar("ambient", default=None)

_ndarray, _cached_plan, _run_on_arrays = np.ndarray, _plans.get, lib.run_on_arrays


def _call_key(op: "Op[Any]", inputs: Any, t_args: Any, i_args: Any, named: Any) -> Hashable:
    """What decides a call's plan, or None if its inputs and arguments need converting first.

    Arguments are marshalled because equality would confuse 0.0 with -0.0, and lists have no hash.
    """
    if len(inputs) == 1 and type(x := inputs[0]) is _ndarray:
        key: tuple[Any, ...] = (op, x.shape, x.strides, x.dtype)
    else:
        key = (op,)
        for x in inputs:
            if type(x) is _ndarray:
                key += (x.shape, x.strides, x.dtype)
            elif x is None:
                key += (None,)
            else:
                return None
    if t_args is i_args is _NO_ARGS and not named:
        return key
    if named and not op._input_names.isdisjoint(named):
        return None
    try:
        return key, marshal.dumps((t_args, i_args, named), 2)
    except ValueError:
        return None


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
    """Run one call. A repeated one on ndarrays is a look-up, an allocation and one C call."""
    try:
        if rng is None and type(inputs) in _SEQUENCES:
            given = (*inputs, *op._absent_inputs[len(inputs) :]) if op._absent_inputs else inputs
            plan = _cached_plan(_call_key(op, given, t_args, i_args, named))
            if plan is not None and (allocate := plan.allocate_sole_output) is not None:
                if outputs is None and not inplace:
                    result = allocate()
                else:
                    result = direct_output(op.descriptor, plan, given, outputs, inplace)
                operands = (*given, result)
                # After a fault nothing is written, and the long path finds it again and names it.
                if result is not None and not _run_on_arrays(plan.address, id(operands)):
                    return (result,)
            elif plan is not None and outputs is None and not inplace and not plan.seeds:
                results = [allocate() for allocate in plan.allocators]
                operands = (*given, *results)
                if not plan.has_blocks and not _run_on_arrays(plan.address, id(operands)):
                    return results
        return op._run(Request(inputs, t_args, i_args, named, outputs, inplace, rng))
    except OpError as error:
        error._op_name = error._op_name or op.name
        raise


def run(op: "Op[Any]", request: Request) -> Sequence[Any]:
    """`execute`, for any inputs and options."""
    inputs, t_args, i_args, named, outputs, inplace, rng = request
    descriptor = op.descriptor
    values, named = arrange(descriptor, inputs, named)
    if rng is not None:
        check_rng(rng)
    if handler := find_handler(values, is_stateful=descriptor.uses_rng):
        message = "out= and inplace= need plain arrays, and these are traced or lazy"
        require(outputs is None and not inplace, Status.BAD_OUTPUT, message)
        return handler(op, values, resolve_arguments(descriptor, t_args, i_args, named), rng)
    arrays = as_arrays(descriptor, values)
    plan = find_plan(op, arrays, t_args, i_args, named)
    if outputs is None and not inplace:
        return plan.run(arrays, rng)
    delivery = deliver(op, plan, values, arrays, outputs, inplace)
    plan.run_into(arrays, delivery.written, rng)
    return delivery.finish()


def deliver(
    op: "Op[Any]", plan: Plan, values: Any, arrays: Any, outputs: Any, inplace: Any
) -> Delivery:
    requested = requested_outputs(op.descriptor, len(plan.outputs), values, outputs, inplace)
    return Delivery(plan, arrays, requested, "in place, input" if inplace else "output")


def find_handler(
    values: Sequence[Any], *, is_stateful: bool
) -> Callable[..., Sequence[Any]] | None:
    """The way in for values that are no plain arrays. The first input that has a method
    `__declops_call__(op, inputs, arguments, rng)` takes the call over and gives its outputs.
    So does one of a type that `foreign` knows. A call that has state, random or other, is offered
    to `ambient` as well."""
    for value in (*values, ambient.get()) if is_stateful else values:
        if (kind := type(value)) is _ndarray or value is None:
            continue
        if hasattr(kind, "__declops_call__"):
            return value.__declops_call__  # type: ignore[no-any-return]
        if handler := handler_of(kind):
            return importlib.import_module(handler.module).call  # type: ignore[no-any-return]
    return None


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
    key = None if steering else _call_key(op, inputs, t_args, i_args, named)
    if plan := _cached(key, inputs):
        return plan
    arrays = list(map(storage_of, inputs))
    arguments = resolve_arguments(op.descriptor, t_args, i_args, named)
    if key is None or not _is_plain([t_args, i_args, *named.values()]):
        # marshal takes any buffer for bytes, so NumPy's scalars are keyed as Python's.
        blocked = tuple(x.desc if isinstance(x, Memory) else None for x in inputs)
        key = _call_key(op, arrays, (), (), {}), repr(arguments), blocked, steering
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


def _is_plain(value: Any) -> bool:
    return (
        all(map(_is_plain, value)) if type(value) in (list, tuple) else type(value) in _PLAIN_TYPES
    )


def _cached(key: Hashable, arrays: Sequence[Any]) -> Plan | None:
    if plan := _cached_plan(key):
        return plan
    read = _inputs_read.get(key)
    return _cached_plan(_with_values(key, arrays, read)) if read else None


def _with_values(key: Hashable, arrays: Sequence[Any], read: tuple[int, ...]) -> Hashable:
    if sum(arrays[k].nbytes for k in read) > _MAX_KEYED_BYTES:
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
                if (result := results[k]) and desc:
                    results[k] = stored_as(result, desc)
        return Plan(recording, results)
