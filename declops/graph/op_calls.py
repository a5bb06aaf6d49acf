"""Calls of ops as operations of a graph."""

import contextlib
import copy
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from declops.base import dtypes, layouts
from declops.base.arrays import PYTHON_SCALARS, as_array
from declops.base.cache import Cache
from declops.base.dtypes import Array
from declops.base.errors import OpError, Status, naming, require
from declops.base.op_table import op_table
from declops.base.rng import Replay, replayed, replaying
from declops.graph.fragments import Fragment, find_fragment
from declops.graph.ir import AbstractValue, Node, Operation, Value, values_in
from declops.graph.late import late_rule
from declops.graph.numbers import Number, plain
from declops.graph.rules import op_vjp
from declops.graph.traced import Kind, Traced, aval_of, converted, kind_of, number_in
from declops.graph.tracing import active_tracer, apply
from declops.op import Op
from declops.ops.common import indexing
from declops.planning import Tensor
from declops.planning.epilogue import Epilogue
from declops.planning.recording import ValuesNeeded
from declops.planning.view import Buffer
from declops.schema.descriptor import InputKind, Trait
from declops.schema.inputs import as_arrays, operands_for, scalar_converter

_WIDE_FLOATS = dtypes.FLOAT32, dtypes.FLOAT64


_specialised: Cache["OpCall"] = Cache(1 << 20)


class DrawKeys(Operation):
    """Takes a random op's keys from its input, an `rng`. It does so once a run, so that the
    gradient can draw the same numbers."""

    name = "draw"
    is_stateful = True

    def infer(self, inputs: Sequence[Any]) -> list[AbstractValue]:
        return [AbstractValue()]

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        return [Replay(inputs[0])]


class OpCall(Operation):
    """An op with its arguments. If it is random, its last input is the result of a DrawKeys.

    Once it is `specialised` it knows its outputs, and all nodes with such inputs share it.
    """

    avals: list[AbstractValue]
    absent: list[bool]  # the optional inputs that were left out
    _lengths: list[int]

    def __init__(self, op: Op[Any], arguments: Mapping[str, Any], key: Any = None) -> None:
        self.name, self.op, self.arguments = op.name, op, arguments
        self.key = key or (op, repr(arguments))  # as text: equality would confuse 0.0 with -0.0
        self.draws = op.descriptor.uses_rng
        self.is_stateful |= self.draws

    def split_rng(self, inputs: Sequence[Any]) -> tuple[Sequence[Any], Any]:
        return (inputs[:-1], inputs[-1]) if self.draws else (inputs, None)

    def specialised(self, inputs: Sequence[Any]) -> "OpCall":
        inputs = inputs[:-1] if self.draws else inputs
        described = [
            x.aval if type(x) is Value else (x.shape, x.dtype) if type(x) is np.ndarray else type(x)
            for x in inputs
        ]
        key: tuple[Any, ...] = self.key, *described
        if call := _specialised.get(key):
            return call
        # Such an op need not be planned for each new length: an idiom or an epilogue may yet take
        # its place, or it may get other strides.
        is_alike = self.op.descriptor._traits & (Trait.ELEMENTWISE | Trait.KEEPS_LENGTHS)
        lengths, pattern = _pattern_of(described) if is_alike else ([], ())
        if lengths and (call := _specialised.get((self.key, pattern))):
            call = call._for_lengths(lengths)
        else:
            call = type(self)(self.op, self.arguments, self.key)
            with naming(self.name):
                call._learn(inputs)
            if lengths and call.is_pure and not call.inputs_read:
                call._lengths = lengths
                _specialised.put((self.key, pattern), call, 1024)
        if not call.inputs_read:
            _specialised.put(key, call, 512 + 128 * (len(key) + len(call.avals)))
        return call

    def _for_lengths(self, lengths: list[int]) -> "OpCall":
        call, new = copy.copy(self), dict(zip(self._lengths, lengths, strict=True))
        call.avals = [
            y._replace(shape=y.shape and tuple([new.get(n, n) for n in y.shape]))
            for y in self.avals
        ]
        return call

    def infer(self, inputs: Sequence[Any]) -> list[AbstractValue]:
        return self.avals

    def _learn(self, inputs: Sequence[Any]) -> None:
        self.absent, given = [x is None for x in inputs], [x.aval for x in values_in(inputs)]
        fragment = None
        if all(aval.shape is not None for aval in given):
            with contextlib.suppress(ValuesNeeded):
                fragment = self._outline(
                    [_in_c_order(x) if type(x) is Value else x for x in inputs]
                )
        descriptor = self.op.descriptor
        may_be_absent = descriptor.family == "divergent" or any(x.may_be_absent for x in given)
        if fragment is None:
            is_counted = not any(y.variadic or y.optional for y in descriptor.outputs)
            message = "cannot be traced here, since the number of its outputs may depend on values"
            require(is_counted, Status.BAD_GRAPH, message)
            self.avals = [AbstractValue(None, None, may_be_absent)] * len(descriptor.outputs)
            return
        results = fragment.results
        pairs = [(None, None) if y is None else (y.shape, y.dtype) for y in results]
        self.avals = [AbstractValue(shape, dtype, may_be_absent) for shape, dtype in pairs]
        self.inputs_read = fragment.inputs_read
        self.can_be_planned = not (fragment.lacks_values or may_be_absent)
        # A plain call copies a view into C order.
        self.keeps_c_order = all(y is None or y.is_contiguous or not y.is_whole for y in results)
        self.is_pure = self.can_be_planned and not self.draws
        self.traits = _members(descriptor._traits) if self.is_pure else frozenset()

    def _outline(self, inputs: Sequence[Any]) -> Fragment:
        """One with the right results. Unless it is a product's, the plan may well use it too."""
        if Trait.TAKES_EPILOGUE not in self.op.descriptor._traits:
            return self._fragment(inputs)
        arguments = {**self.arguments, "epilogue": Epilogue(is_undecided=True)}
        return find_fragment((self.key,), lambda xs: self.op._expand(xs, arguments), inputs)

    def _fragment(self, inputs: Sequence[Any]) -> Fragment:
        return find_fragment(self.key, lambda xs: self.op._expand(xs, self.arguments), inputs)

    def plan(self, inputs: Sequence[Any], node: Node) -> Sequence[Tensor | None]:
        return self._fragment(inputs).add_to_plan(inputs, node)

    def lacks_inputs(self, inputs: Sequence[Any]) -> bool:
        """Whether it stands on the side that a Switch did not take."""
        return any(x is None and not absent for x, absent in zip(inputs, self.absent, strict=False))

    def run(self, inputs: Sequence[Any]) -> Sequence[Any]:
        if self.lacks_inputs(inputs):
            return [None] * len(self.avals)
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
        rule = functools.partial(self._late_rule, wanted)
        return late_rule(self.name, rule, inputs, [*outputs, *grads], wanted)

    def _late_rule(self, wanted: Sequence[bool], values: list[Any]) -> Sequence[Any]:
        """For a rule that needs to see values, or which side a Switch took."""
        first, count = len(wanted), len(self.avals)
        given, outputs, grads = values[:first], values[first:-count], values[-count:]
        if self.lacks_inputs(given):
            return [None] * first
        return self.apply_rule(given, outputs, grads, wanted)

    def apply_rule(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        grads: Sequence[Any],
        wanted: Sequence[bool],
    ) -> Sequence[Any]:
        inputs, rng = self.split_rng(inputs)
        arrays = as_arrays(self.op.descriptor, inputs, keep=Traced)
        with replaying(rng):
            found = op_vjp(self.op, arrays, self.arguments, outputs, grads, wanted[: len(arrays)])
        return [*found, None] if rng is not None else found

    def details(self) -> list[str]:
        declared = self.op.descriptor.arguments
        changed = [a.name for a in declared if repr(self.arguments[a.name]) != repr(a.default)]
        return [f"{name}={self.arguments[name]!r}" for name in changed]


def _pattern_of(described: Sequence[Any]) -> tuple[list[int], tuple[Any, ...]]:
    """The distinct lengths above 1, and the inputs with those numbered."""
    numbers: dict[int, int] = {}

    def numbered(shape: Any) -> Any:
        return shape and tuple(
            [n if n < 2 else numbers.setdefault(n, 2 + len(numbers)) for n in shape]
        )

    pattern = [(numbered(x[0]), *x[1:]) if isinstance(x, tuple) else x for x in described]
    return list(numbers), tuple(pattern)


def _in_c_order(value: Value) -> Tensor:
    shape, dtype, _ = value.aval
    assert shape is not None and dtype is not None
    return Tensor(Buffer(), dtype, shape, layouts.dense_strides(shape))


class _Constant(OpCall):
    is_stateful = True


def as_traced(array: Array) -> Traced:
    """A new array of the trace, which starts with these contents."""
    (y,) = active_tracer().record(_Constant(indexing.copy, {}, ("constant",)), [array])
    return y


def call_of(node: Node) -> OpCall:
    assert isinstance(node.operation, OpCall)
    return node.operation


_members = functools.cache(frozenset[Trait])


def _is_typed(inputs: Sequence[Any]) -> bool:
    return all(x.aval.dtype is not None for x in inputs if type(x) is Traced)


def record(call: OpCall, inputs: Sequence[Any], rng: Any) -> Sequence[Any]:
    """Apply a call to arranged inputs, of which some may be traced."""
    op = call.op
    try:
        if not all(x is None or (type(x) is Traced and x.kind is not Kind.NUMBER) for x in inputs):
            inputs = _settled(call, inputs)
        reads_shapes_only = Trait.READS_SHAPES_ONLY in op.descriptor._traits
        if reads_shapes_only and all(aval_of(x).is_static for x in inputs):
            return op.execute([np.broadcast_to(False, x.shape) for x in inputs], **call.arguments)
        if activation := _separable_activation(call, inputs):
            (sums,) = record(OpCall(op, {**call.arguments, "activation": None}), inputs, rng)
            return [activation(sums)]
        if call.draws:
            rng = replayed.get() if rng is None else rng
            if type(rng) not in (Traced, Replay):
                (rng,) = apply(DrawKeys(), [rng])
            inputs = [*inputs, rng]
        return apply(call, inputs)
    except OpError as error:
        error._op_name = op.name
        raise


def _separable_activation(call: OpCall, inputs: Sequence[Any]) -> Op[Any] | None:
    """The op that a call's `activation` names, which a graph keeps as a node of its own for the
    rewrites and the gradient to see. Not so in float16, where the sums would be rounded first."""
    name = call.arguments.get("activation")
    if not name or Trait.TAKES_EPILOGUE not in call.op.descriptor._traits:
        return None
    op = op_table.find(name)
    is_wide = not {x.aval.dtype for x in inputs if type(x) is Traced}.isdisjoint(_WIDE_FLOATS)
    return op if op and is_wide and Trait.ACTIVATION in op.descriptor._traits else None


def _settled(call: OpCall, inputs: Sequence[Any]) -> list[Any]:
    """Constants as arrays, and Python numbers in the type of what they meet, if that is known."""
    operands = operands_for(call.op.descriptor, len(inputs))
    settled: list[Any] = [
        x
        if x is None or type(x) in (Traced, Number, *PYTHON_SCALARS)
        else as_array(x, operand.name)
        for operand, x in zip(operands, inputs, strict=True)
    ]
    weak = [k for k, x in enumerate(settled) if kind_of(x) is Kind.NUMBER]
    if weak and _is_typed(settled):
        probes = [x.__class__() if k in weak else x for k, x in enumerate(settled)]
        for k in weak:
            convert, number = scalar_converter(operands, probes, k), settled[k]
            if type(number) is Traced:
                dtype = convert(probes[k]).dtype
                # Integers are compared exactly as they are.
                if operands[k].kind is not InputKind.COMPARED or dtypes.is_float(dtype):
                    settled[k] = number_in(dtype, number, convert.name)
            else:
                settled[k] = converted(convert, number)
    return _pinned(call, settled) if Number in map(type, settled) else settled


def _pinned(call: OpCall, inputs: Sequence[Any]) -> list[Any]:
    """Numbers as inputs of the graph; but as constants if the planner reads them, as a length."""
    tracer = active_tracer()
    if not _is_typed(inputs):
        return [plain(x) if type(x) is Number and not x.is_live else x for x in inputs]
    present = [
        as_array(x.value, "a number") if type(x) is Number else x.value if type(x) is Traced else x
        for x in inputs
    ]
    read = call.specialised([*present, *[None] * call.draws]).inputs_read
    pinned = list(inputs)
    for k, x in enumerate(inputs):
        if type(x) is Number:
            pinned[k] = tracer.fed(x) if x.is_live and k not in read else np.asarray(plain(x))
    return pinned
