"""Calls of ops as operations of a graph."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from declops.base import dtypes
from declops.base.arrays import PYTHON_SCALARS, as_array
from declops.base.cache import Cache
from declops.base.errors import OpError, Status, require
from declops.base.memory import MemoryDesc
from declops.base.op_table import op_table
from declops.base.rng import Replay, replayed, replaying
from declops.calls.call import Call
from declops.calls.plans import make_plan
from declops.graph.ir import AbstractValue, Node, Operation, Value, values_in
from declops.graph.rules import op_vjp
from declops.graph.tracing import apply, aval_of
from declops.op import Op
from declops.planning.recording import ValuesNeeded
from declops.schema.descriptor import InputKind, Trait
from declops.schema.inputs import as_arrays, describe, operands_for

_WIDE_FLOATS = dtypes.FLOAT32, dtypes.FLOAT64

_inferred: Cache[tuple[list[AbstractValue], bool]] = Cache(1 << 21)


class DrawKeys(Operation):
    """Takes a random op's keys, once a run, so that its gradient can draw the same numbers."""

    name = "draw"
    is_stateful = True

    def __init__(self, rng: Any) -> None:
        self.rng = rng

    def infer(self, inputs: Sequence[Any]) -> list[AbstractValue]:
        return [AbstractValue()]

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        return [Replay(self.rng)]


class OpCall(Operation):
    """An op with its arguments. If it is random, its last input is the result of a DrawKeys."""

    def __init__(self, op: Op[Any], arguments: Mapping[str, Any]) -> None:
        self.name, self.op, self.arguments = op.name, op, arguments
        self.count = 0  # of its outputs
        self.absent: list[bool] = []  # the optional inputs that were left out
        self.can_be_planned = False  # as part of a larger program, without values

    def split_rng(self, inputs: Sequence[Any]) -> tuple[Sequence[Any], Any]:
        return (inputs[:-1], inputs[-1]) if self.op.descriptor.uses_rng else (inputs, None)

    def infer(self, inputs: Sequence[Any]) -> list[AbstractValue]:
        inputs, rng = self.split_rng(inputs)
        given = [aval_of(x) for x in inputs if x is not None]
        if all(aval.shape is not None for aval in given):
            avals, needs_no_values = self._infer_from_shapes(inputs)
        else:
            avals, needs_no_values = self._unknown_avals(), False
        is_weak = bool(given) and all(aval.is_weak for aval in given) and rng is None
        may_be_absent = self.op.descriptor.family == "divergent" or any(
            aval.may_be_absent for aval in given
        )
        self.count, self.absent = len(avals), [x is None for x in inputs]
        self.can_be_planned = needs_no_values and not may_be_absent
        is_operator = self.op in op_table.by_operator.values()
        extras = {"is_weak": is_weak and is_operator, "may_be_absent": may_be_absent}
        return [AbstractValue(aval.shape, aval.dtype, **extras) for aval in avals]

    def _infer_from_shapes(self, inputs: Sequence[Any]) -> tuple[list[AbstractValue], bool]:
        described = [x.aval.desc if isinstance(x, Value) else x for x in inputs]
        described = as_arrays(self.op.descriptor, described, keep=MemoryDesc)
        key = self.op, repr(self.arguments), *[(type(x), describe(x)) for x in described]
        if found := _inferred.get(key):
            return found
        try:
            plan = make_plan(Call(self.op.descriptor, described, self.arguments), shapes_only=True)
        except ValuesNeeded:
            return self._unknown_avals(), False
        avals = [
            AbstractValue(desc.shape, desc.dtype) if desc else AbstractValue()
            for desc in plan.outputs
        ]
        found = avals, not plan.lacks_values
        if not plan.inputs_read:
            _inferred.put(key, found, 512 + 256 * (len(key) + len(avals)))
        return found

    def _unknown_avals(self) -> list[AbstractValue]:
        outputs = self.op.descriptor.outputs
        message = "cannot be traced here, since the number of its outputs may depend on values"
        require(not any(y.variadic or y.optional for y in outputs), Status.BAD_GRAPH, message)
        return [AbstractValue()] * len(outputs)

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
            found = op_vjp(self.op, arrays, self.arguments, outputs, grads, wanted[: len(arrays)])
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

    def infer(self, inputs: Sequence[Any]) -> list[AbstractValue]:
        return [aval_of(x).of_gradient for x in compress(inputs, self.wanted)]

    def run(self, inputs: Sequence[Any]) -> Sequence[Any]:
        first, count = len(self.wanted), self.call.count
        given, outputs, grads = inputs[:first], inputs[first:-count], inputs[-count:]
        if self.call.lacks_inputs(given):
            return [None] * sum(self.wanted)
        pairs = zip(given, self.call.apply_rule(given, outputs, grads, self.wanted), strict=True)
        return [
            np.array(np.zeros_like(x) if grad is None else grad, aval_of(x).of_gradient.dtype)
            for x, grad in compress(pairs, self.wanted)
        ]


def call_of(node: Node) -> OpCall:
    assert isinstance(node.operation, OpCall)
    return node.operation


def is_pure_call(node: Node) -> bool:
    """Whether it calls an op that can be planned, and whose results follow from its inputs."""
    call = node.operation
    return isinstance(call, OpCall) and call.can_be_planned and not call.op.descriptor.uses_rng


def has_trait(node: Node, trait: Trait) -> bool:
    return is_pure_call(node) and trait in call_of(node).op.descriptor._traits


def _is_typed(inputs: Sequence[Any]) -> bool:
    return all(x.aval.dtype is not None for x in inputs if isinstance(x, Value))


def record(call: OpCall, inputs: Sequence[Any], rng: Any) -> Sequence[Any]:
    """Apply a call to arranged inputs, of which some may be traced."""
    op = call.op
    inputs = _settled(op, inputs)
    if activation := _separable_activation(call, inputs):
        (sums,) = record(OpCall(op, {**call.arguments, "activation": None}), inputs, rng)
        return [activation(sums)]
    if op.descriptor.uses_rng:
        rng = replayed.get() if rng is None else rng
        inputs += [rng] if isinstance(rng, Value | Replay) else apply(DrawKeys(rng), [])
    try:
        return apply(call, inputs)
    except OpError as error:
        error._op_name = op.name
        raise


def _separable_activation(call: OpCall, inputs: Sequence[Any]) -> Op[Any] | None:
    """The op that a call's `activation` names, which a graph keeps as a node of its own for the
    rewrites and the gradient to see. Not so in float16, where the sums would be rounded first."""
    name = Trait.TAKES_EPILOGUE in call.op.descriptor._traits and call.arguments.get("activation")
    op = op_table.find(name) if name else None
    is_wide = not {x.aval.dtype for x in values_in(inputs)}.isdisjoint(_WIDE_FLOATS)
    return op if op and is_wide and Trait.ACTIVATION in op.descriptor._traits else None


def _settled(op: Op[Any], inputs: Sequence[Any]) -> list[Any]:
    """Constants as arrays or Python numbers, and weak values in the type of what they meet."""
    operands = operands_for(op.descriptor, len(inputs))
    settled: list[Any] = [
        x if type(x) in PYTHON_SCALARS or isinstance(x, Value | None) else as_array(x, operand.name)
        for operand, x in zip(operands, inputs, strict=True)
    ]
    weak = [k for k, x in enumerate(settled) if isinstance(x, Value) and x.aval.is_weak]
    if weak and _is_typed(settled):
        probes = as_arrays(op.descriptor, [x if x is None else _zero_like(x) for x in settled])
        for k in weak:
            dtype = probes[k].dtype
            is_exact_as_it_is = operands[k].kind is InputKind.COMPARED and dtype.kind != "f"
            if dtype != settled[k].dtype and not is_exact_as_it_is:
                is_weak = all(x is None or aval_of(x).is_weak for x in settled)
                settled[k] = settled[k].astype(dtype)
                settled[k].aval = settled[k].aval._replace(is_weak=is_weak)
    return settled


def _zero_like(item: Any) -> Any:
    """A stand-in that promotes as `item` does."""
    aval = aval_of(item)
    zero = np.zeros((), aval.dtype)
    return zero.item() if aval.is_weak else zero
