"""Calls of ops as operations of a graph."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from declops.base.arrays import PYTHON_SCALARS, as_array
from declops.base.cache import Cache
from declops.base.errors import OpError, Status, require
from declops.base.memory import MemoryDesc
from declops.base.op_table import op_table
from declops.base.rng import Replay, replayed, replaying
from declops.calls.call import Call
from declops.calls.plans import make_plan
from declops.graph.ir import Form, Operation, Value
from declops.graph.rules import vjp
from declops.graph.tracing import apply, form_of
from declops.op import Op
from declops.planning.recording import ValuesNeeded
from declops.schema.descriptor import InputKind
from declops.schema.inputs import as_arrays, describe, operands_for

_inferred: Cache[tuple[list[Form], bool]] = Cache(1 << 21)


class Draw(Operation):
    """Takes a random op's keys, once a run, so that its gradient can draw the same numbers."""

    name = "draw"
    is_stateful = True

    def __init__(self, rng: Any) -> None:
        self.rng = rng

    def infer(self, inputs: Sequence[Any]) -> list[Form]:
        return [Form()]

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        return [Replay(self.rng)]


class OpCall(Operation):
    """An op with its arguments. If it is random, its last input is the result of a Draw."""

    def __init__(self, op: Op[Any], arguments: Mapping[str, Any]) -> None:
        self.name, self.op, self.arguments = op.name, op, arguments
        self.count = 0  # of its outputs
        self.absent: list[bool] = []  # the optional inputs that were left out
        self.can_be_planned = False  # as part of a larger program, without values

    def split_rng(self, inputs: Sequence[Any]) -> tuple[Sequence[Any], Any]:
        return (inputs[:-1], inputs[-1]) if self.op.descriptor.uses_rng else (inputs, None)

    def infer(self, inputs: Sequence[Any]) -> list[Form]:
        inputs, rng = self.split_rng(inputs)
        given = [form_of(x) for x in inputs if x is not None]
        if all(form.shape is not None for form in given):
            forms, needs_no_values = self._infer_from_shapes(inputs)
        else:
            forms, needs_no_values = self._unknown_forms(), False
        is_weak = bool(given) and all(form.is_weak for form in given) and rng is None
        may_be_absent = self.op.descriptor.family == "divergent" or any(
            form.may_be_absent for form in given
        )
        self.count, self.absent = len(forms), [x is None for x in inputs]
        self.can_be_planned = needs_no_values and not may_be_absent
        is_operator = self.op in op_table.by_operator.values()
        extras = {"is_weak": is_weak and is_operator, "may_be_absent": may_be_absent}
        return [Form(form.shape, form.dtype, **extras) for form in forms]

    def _infer_from_shapes(self, inputs: Sequence[Any]) -> tuple[list[Form], bool]:
        described = [x.form.desc if isinstance(x, Value) else x for x in inputs]
        described = as_arrays(self.op.descriptor, described, keep=MemoryDesc)
        key = self.op, repr(self.arguments), *[(type(x), describe(x)) for x in described]
        if found := _inferred.get(key):
            return found
        try:
            plan = make_plan(Call(self.op.descriptor, described, self.arguments), shapes_only=True)
        except ValuesNeeded:
            return self._unknown_forms(), False
        forms = [Form(desc.shape, desc.dtype) if desc else Form() for desc in plan.outputs]
        found = forms, not plan.lacks_values
        if not plan.inputs_read:
            _inferred.put(key, found, 512 + 256 * (len(key) + len(forms)))
        return found

    def _unknown_forms(self) -> list[Form]:
        outputs = self.op.descriptor.outputs
        message = "cannot be traced here, since the number of its outputs may depend on values"
        require(not any(y.variadic or y.optional for y in outputs), Status.BAD_GRAPH, message)
        return [Form()] * len(outputs)

    def lacks_inputs(self, inputs: Sequence[Any]) -> bool:
        """Whether it stands on the side that a Switch did not take."""
        return any(x is None and not absent for x, absent in zip(inputs, self.absent, strict=False))

    def run(self, inputs: Sequence[Any]) -> Sequence[Any]:
        if self.lacks_inputs(inputs):
            return [None] * self.count
        inputs, rng = self.split_rng(inputs)
        return self.op.execute(list(inputs), rng=rng, **self.arguments)

    def gradients(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        grads: Sequence[Any],
        wanted: list[bool],
    ) -> Sequence[Any]:
        if self.op.descriptor.gradient is None:
            return super().gradients(inputs, outputs, grads, wanted)
        if self.op.descriptor.family != "divergent" and _is_typed(inputs):
            try:
                return self.apply_rule(inputs, outputs, grads, wanted)
            except OpError as error:
                if error.status is not Status.BAD_GRAPH:  # else it asked what a trace cannot know
                    raise
        found = iter(apply(LateGradient(self, wanted), [*inputs, *outputs, *grads]))
        return [next(found) if yes else None for yes in wanted]

    def apply_rule(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        grads: Sequence[Any],
        wanted: Sequence[bool],
    ) -> Sequence[Any]:
        inputs, rng = self.split_rng(inputs)
        arrays = as_arrays(self.op.descriptor, inputs, keep=Value)
        with replaying(rng):
            found = vjp(self.op, arrays, self.arguments, outputs, grads, wanted[: len(arrays)])
        return [*found, None] if rng is not None else found

    def details(self) -> list[str]:
        declared = self.op.descriptor.arguments
        changed = [a.name for a in declared if repr(self.arguments[a.name]) != repr(a.default)]
        return [f"{name}={self.arguments[name]!r}" for name in changed]


class LateGradient(Operation):
    """A call's gradient rule, put off until the graph runs because it needs to see values, or
    which side a Switch took. The inputs are the call's, its outputs, and their gradients."""

    def __init__(self, call: OpCall, wanted: Sequence[bool]) -> None:
        self.name, self.call, self.wanted = f"gradient of {call.name}", call, wanted

    def infer(self, inputs: Sequence[Any]) -> list[Form]:
        return [form_of(x).of_gradient for x in compress(inputs, self.wanted)]

    def run(self, inputs: Sequence[Any]) -> Sequence[Any]:
        first, count = len(self.wanted), self.call.count
        given, outputs, grads = inputs[:first], inputs[first:-count], inputs[-count:]
        if self.call.lacks_inputs(given):
            return [None] * sum(self.wanted)
        pairs = zip(given, self.call.apply_rule(given, outputs, grads, self.wanted), strict=True)
        return [
            np.array(np.zeros_like(x) if grad is None else grad, form_of(x).of_gradient.dtype)
            for x, grad in compress(pairs, self.wanted)
        ]


def _is_typed(inputs: Sequence[Any]) -> bool:
    return all(x.form.dtype is not None for x in inputs if isinstance(x, Value))


def record(call: OpCall, inputs: Sequence[Any], rng: Any) -> Sequence[Any]:
    """Apply a call to arranged inputs, of which some may be traced."""
    op = call.op
    inputs = _settled(op, inputs)
    if op.descriptor.uses_rng:
        rng = replayed.get() if rng is None else rng
        inputs += [rng] if isinstance(rng, Value | Replay) else apply(Draw(rng), [])
    try:
        return apply(call, inputs)
    except OpError as error:
        error._op_name = op.name
        raise


def _settled(op: Op[Any], inputs: Sequence[Any]) -> list[Any]:
    """Constants as arrays or Python numbers, and weak values in the type of what they meet."""
    operands = operands_for(op.descriptor, len(inputs))
    settled: list[Any] = [
        x if type(x) in PYTHON_SCALARS or isinstance(x, Value | None) else as_array(x, operand.name)
        for operand, x in zip(operands, inputs, strict=True)
    ]
    weak = [k for k, x in enumerate(settled) if isinstance(x, Value) and x.form.is_weak]
    if weak and _is_typed(settled):
        probes = as_arrays(op.descriptor, [x if x is None else _zero_like(x) for x in settled])
        for k in weak:
            dtype = probes[k].dtype
            is_exact_as_it_is = operands[k].kind is InputKind.COMPARED and dtype.kind != "f"
            if dtype != settled[k].dtype and not is_exact_as_it_is:
                is_weak = all(x is None or form_of(x).is_weak for x in settled)
                settled[k] = settled[k].astype(dtype)
                settled[k].form = settled[k].form._replace(is_weak=is_weak)
    return settled


def _zero_like(item: Any) -> Any:
    """A stand-in that promotes as `item` does."""
    form = form_of(item)
    zero = np.zeros((), form.dtype)
    return zero.item() if form.is_weak else zero
