"""Which operation each op's call becomes in a graph."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from declops.base.errors import OpError, Status
from declops.graph import op_calls
from declops.graph.autodiff import function_vjp
from declops.graph.control import LOGIC
from declops.graph.ir import AbstractValue, Operation
from declops.graph.late import late_rule
from declops.graph.numpy_api import dispatch
from declops.graph.op_calls import as_traced
from declops.graph.traced import Traced, aval_of
from declops.graph.tracing import (
    ListFunction,
    Parameter,
    Tracing,
    Translator,
    active_tracer,
    apply,
    trace_with,
)
from declops.op import Op
from declops.ops.stateful._eager import EagerOp
from declops.schema.expansion import call_promoted
from declops.schema.inputs import as_arrays


class _ListCall(Operation):
    """An op on a list. These all run, and in the order of the program."""

    is_stateful = uses_lists = True

    def __init__(self, op: Op[Any], arguments: Mapping[str, Any]) -> None:
        self.name, self.op, self.arguments = op.name, op, arguments

    def infer(self, inputs: Sequence[Any]) -> list[AbstractValue]:
        return [AbstractValue()] * len(self.op.descriptor.outputs)

    def run(self, inputs: Sequence[Any]) -> Sequence[Any]:
        return self.op.execute(list(inputs), **self.arguments)


class _CompositeCall(op_calls.OpCall):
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

        def planner(values: list[Any]) -> list[Any]:
            active_tracer().writes_in_place = False
            symbolic = [as_traced(x) if type(x) is np.ndarray else x for x in values]
            return call_promoted(self.op.descriptor, symbolic, self.arguments)

        try:
            return function_vjp(_TRANSLATOR, planner, arrays, wanted)[1](grads)
        except Exception as error:  # such as from a kernel's launch, which only tensors allow
            if isinstance(error, OpError) and error.status is Status.BAD_GRADIENTS:
                raise
            message = f"{self.name} has no gradient, and is not made of other ops alone"
            raise OpError(Status.BAD_GRADIENTS, message) from error


class _GradientKernelCall(op_calls.OpCall):
    """A built-in op that declares no gradient. For a `_bp` kernel, `second_order/` has one."""

    skips_zeros = True

    def gradients(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        grads: Sequence[Any],
        wanted: list[bool],
    ) -> Sequence[Any]:
        from declops.graph.second_order import RULES, Kernel  # late, since it loads many ops

        if self.name not in RULES:
            return super().gradients(inputs, outputs, grads, wanted)

        def rule(values: list[Any]) -> Sequence[Any]:
            given, outers = values[: len(wanted)], values[len(wanted) :]
            with np.errstate(all="ignore"):
                return RULES[self.name](
                    Kernel(self.op, self.arguments, _TRANSLATOR), given, outers, wanted
                )

        if all(aval_of(x).is_static for x in [*inputs, *outputs] if type(x) is Traced):
            return rule([*inputs, *grads])
        return late_rule(self.name, rule, inputs, grads, wanted)


def _translate(
    op: Op[Any], inputs: Sequence[Any], arguments: Mapping[str, Any], rng: Any
) -> Sequence[Any]:
    if isinstance(op, EagerOp):
        if op.name in LOGIC:
            return [LOGIC[op.name](*inputs)]
        return apply(_ListCall(op, arguments), inputs)
    kind: type[op_calls.OpCall] = _GradientKernelCall if op._is_builtin else _CompositeCall
    call = (kind if op.descriptor.gradient is None else op_calls.OpCall)(op, arguments)
    return op_calls.record(call, inputs, rng)


_TRANSLATOR = Translator(_translate, dispatch.call)


def trace(
    function: ListFunction, parameters: Sequence[Parameter], sources: Sequence[Any] = ()
) -> Tracing:
    return trace_with(_TRANSLATOR, function, parameters, sources)
