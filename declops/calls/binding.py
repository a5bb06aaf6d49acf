"""A call that is fixed to its arrays, so that repeating it costs only the kernel."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from declops.base.errors import Status, naming, require
from declops.base.memory import storage_of
from declops.calls.executor import check_options, deliver, execute, find_plan, make_plan
from declops.calls.outputs import announce_writes
from declops.native import lib
from declops.schema.arguments import resolve_arguments
from declops.schema.context import Request, ResultSet
from declops.schema.inputs import arrange, as_arrays

if TYPE_CHECKING:
    from declops.op import Op


def bind(op: "Op[Any]", request: Request) -> Callable[[], ResultSet]:
    """A function that runs this call again on the arrays' present contents."""
    values, named = arrange(op.descriptor, request.inputs, request.named)
    check_options(request)
    # Views of their own, so that reshaping one of the caller's arrays does not reach the call.
    held = [x.view() if isinstance(x, np.ndarray) else x for x in values]
    arrays = as_arrays(op.descriptor, held)
    arguments = resolve_arguments(op.descriptor, request.t_args, request.i_args, named)
    # Planning in full would call a user's function, on arrays that may not be filled yet.
    plan = make_plan(op, arrays, arguments, shapes_only=True)
    if plan.lacks_values and plan.is_reusable:
        plan = find_plan(op, arrays, (), (), arguments)
    message = "cannot be bound, since the outputs' shapes depend on the inputs' values"
    require(not plan.shapes_depend_on_values, Status.BAD_INPUT, message)
    delivery = deliver(op, plan, values, arrays, request.outputs, request.inplace)
    results = ResultSet(delivery.results)

    converted = any(
        x is not array and hasattr(x, "shape") and not np.may_share_memory(x, array)
        for x, array in zip(held, arrays, strict=True)
    )
    needs_python = plan.inputs_read or plan.seeds or delivery.copies or delivery.foreign
    if converted or needs_python or not plan.is_reusable:

        def call_in_full() -> ResultSet:
            execute(op, held, (), (), arguments, delivery.results, rng=request.rng)
            announce_writes(delivery.foreign)
            return results

        return call_in_full

    operands = tuple(x if x is None else storage_of(x).view() for x in (*arrays, *delivery.written))
    run, program = lib.run_on_arrays, plan.program
    program_address, operands_address = program.address, id(operands)

    def call() -> ResultSet:
        if outcome := run(program_address, operands_address):
            with naming(op.name):
                raise program.error_for(outcome)
        return results

    call.operands = operands  # type: ignore[attr-defined]  # alive for as long as their address is
    return call
