"""Which operation each op's call becomes in a graph."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from declops.base.errors import OpError, Status
from declops.graph import op_calls
from declops.graph.autodiff import vjp
from declops.graph.control import LOGIC
from declops.graph.ir import AbstractValue, Operation
from declops.graph.traced import Traced, aval_of
from declops.graph.tracing import Parameter, Tracing, active_tracer, apply, trace_with
from declops.op import Op
from declops.ops.stateful._eager import EagerOp
from declops.schema.expansion import call_promoted
from declops.schema.inputs import as_arrays


class Effect(Operation):
    """An op on a list. These all run, and in the order of the program."""

    is_stateful = has_effects = True

    def __init__(self, op: Op[Any], arguments: Mapping[str, Any]) -> None:
        self.name, self.op, self.arguments = op.name, op, arguments

    def infer(self, inputs: Sequence[Any]) -> list[AbstractValue]:
        return [AbstractValue()] * len(self.op.descriptor.outputs)

    def run(self, inputs: Sequence[Any]) -> Sequence[Any]:
        return self.op.execute(list(inputs), **self.arguments)


class CompositeCall(op_calls.OpCall):
    """A user's op that declares no gradient. If its planner keeps to ops and to what tensors share
    with traced values, it can be traced as any function, and has the gradient of that."""

    def gradients(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        grads: Sequence[Any],
        wanted: list[bool],
    ) -> Sequence[Any]:
        arrays = as_arrays(self.op.descriptor, inputs, keep=Traced)
        given = [k for k, x in enumerate(arrays) if x is not None]

        def planner(values: list[Any]) -> list[Any]:
            active_tracer().writes_in_place = False
            by_position = dict(zip(given, values, strict=True))
            arranged = [by_position.get(k) for k in range(len(arrays))]
            return call_promoted(self.op.descriptor, arranged, self.arguments)

        try:
            traced = trace(planner, [Parameter(aval_of(arrays[k])) for k in given]).trace
        except Exception as error:  # such as from a kernel's launch, which only tensors allow
            message = f"{self.name} has no gradient, and is not made of other ops alone"
            raise OpError(Status.BAD_GRADIENTS, message) from error
        _, backward = vjp(traced, [arrays[k] for k in given], [wanted[k] for k in given])
        found = iter(backward(grads))
        return [next(found) if yes else None for yes in wanted]


def _translate(
    op: Op[Any], inputs: Sequence[Any], arguments: Mapping[str, Any], rng: Any
) -> Sequence[Any]:
    if isinstance(op, EagerOp):
        return (
            [LOGIC[op.name](*inputs)] if op.name in LOGIC else apply(Effect(op, arguments), inputs)
        )
    is_opaque = op.descriptor.gradient is not None or op._is_builtin
    call = (op_calls.OpCall if is_opaque else CompositeCall)(op, arguments)
    return op_calls.record(call, inputs, rng)


def trace(
    function: Callable[[list[Any]], Sequence[Any]], parameters: Sequence[Parameter]
) -> Tracing:
    """Trace a function from a list to a list."""
    return trace_with(_translate, function, parameters)
