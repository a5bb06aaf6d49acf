"""A call that is fixed to its arrays, so that repeating it costs only the kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np

from declops.base.errors import Status, naming, require
from declops.base.memory import storage_of
from declops.calls.call import Call, RawCall
from declops.calls.outputs import OutputBinding, announce_writes
from declops.calls.plans import find_plan, make_plan
from declops.native import glue
from declops.schema.context import ResultSet


def bind(call: Call, raw: RawCall, execute: Callable[..., Any]) -> Callable[[], ResultSet]:
    """A function that runs this call again on the arrays' present contents. `execute` is the op's,
    for a call that has to be checked or converted each time."""
    kept = set(map(id, call.inputs))
    is_read = any(isinstance(x, np.ndarray) and id(x) not in kept for x in raw.inputs)
    message = "cannot be bound, since the plan depends on an input's values; give that by name"
    require(not is_read, Status.BAD_INPUT, message)
    # Views of their own, so that reshaping one of the caller's arrays does not reach the call.
    held = [x.view() if isinstance(x, np.ndarray) else x for x in call.inputs]
    on_arrays = call._replace(inputs=held).with_arrays()
    arrays = on_arrays.inputs
    # Planning in full would call a user's function, on arrays that may not be filled yet.
    plan = make_plan(on_arrays, shapes_only=True)
    if plan.lacks_values and plan.is_reusable:
        plan = find_plan(on_arrays)
    message = "cannot be bound, since the outputs' shapes depend on the inputs' values"
    require(not plan.shapes_depend_on_values, Status.BAD_INPUT, message)
    outputs = OutputBinding(plan, call, arrays, raw)
    results = ResultSet(outputs.results)

    converted = any(
        x is not array and hasattr(x, "shape") and not np.may_share_memory(x, array)
        for x, array in zip(held, arrays, strict=True)
    )
    needs_python = plan.inputs_read or plan.seeds or outputs.copies or outputs.foreign
    if converted or needs_python or not plan.is_reusable:

        def call_in_full() -> ResultSet:
            execute(held, outputs=outputs.results, rng=raw.rng, **call.arguments)
            announce_writes(outputs.foreign)
            return results

        return call_in_full

    operands = tuple(x if x is None else storage_of(x).view() for x in (*arrays, *outputs.written))
    run, program, address = glue.run, plan.program, plan.program.address

    def call_directly() -> ResultSet:
        if outcome := run(address, operands):
            with naming(call.descriptor.name):
                raise program.error_for(outcome)
        return results

    return call_directly
