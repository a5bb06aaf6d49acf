"""The operations that run traces of their own: branches, loops, and their gradients."""

import copy
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from declops.base.arrays import as_array
from declops.base.cache import cached_attribute
from declops.base.errors import OpError, Status, require
from declops.graph.autodiff import placed, vjp
from declops.graph.constants import as_tensor
from declops.graph.ir import AbstractValue, Node, Operation, Trace, look_up
from declops.graph.late import late_gradients
from declops.graph.running import Executable
from declops.graph.traced import aval_of
from declops.graph.tracing import (
    Parameter,
    Translator,
    apply,
    current_tracer,
    is_symbolic,
    replay,
    trace_with,
)
from declops.planning import Tensor, empty, nesting
from declops.planning.recording import Recording
from declops.registry import registry


def _agree(first: AbstractValue, second: AbstractValue) -> bool:
    return first.shape is None or second.shape is None or first[:2] == second[:2]


def as_predicate(item: Any, name: str) -> Any:
    predicate = item if is_symbolic(item) else as_array(item, name)
    aval = aval_of(predicate)
    is_scalar = aval.shape is None or all(length == 1 for length in aval.shape)
    require(is_scalar, Status.BAD_SHAPE, f"{name} must have one element, but is {aval}")
    return predicate


class _Nesting(Operation):
    """It runs in the runtime if its traces can, and else from Python."""

    is_stateful = True

    def __init__(self, translator: Translator, **traces: Trace) -> None:
        self.translator, self.traces = translator, traces
        operations = [node.operation for each in traces.values() for node in each.nodes]
        self.uses_lists = any(each.uses_lists for each in operations)
        self.draws_within = any(each.draws or each.draws_within for each in operations)

    @cached_attribute
    def executables(self) -> list[Executable]:
        return list(map(Executable, self.traces.values()))

    def parts(self) -> dict[str, Trace]:
        return self.traces

    def _settle_planning(self, inputs: Sequence[Any]) -> None:
        is_static = all(aval_of(x).is_static for x in inputs)
        self.can_be_planned = is_static and all(each.can_be_planned for each in self.executables)

    def plan(self, inputs: Sequence[Any], node: Node) -> Sequence[Tensor]:
        steps = Recording.current().steps
        first, results = len(steps), self._plan(list(map(as_tensor, inputs)), node)
        steps[first:] = [step._replace(owner=node) for step in steps[first:]]
        return results

    def _plan(self, inputs: Sequence[Tensor], node: Node) -> Sequence[Tensor]:
        raise NotImplementedError

    def _traced(self, function: Any, items: Sequence[Any]) -> Trace:
        return trace_with(self.translator, function, [Parameter(aval_of(x)) for x in items]).trace

    def _backward(self, forward: Trace, grads: Sequence[Any], wanted: Sequence[bool]) -> Trace:
        """From a trace's inputs and its outputs' gradients to those of the wanted inputs. It runs
        the forward nodes again, which would not repeat random numbers or the state of a list."""
        held = "a random op" if self.draws_within else "an op on a list"
        message = f"there is no gradient through a branch or a loop that holds {held}"
        require(not (self.draws_within or self.uses_lists), Status.BAD_GRADIENTS, message)
        count = len(forward.inputs)

        def function(values: list[Any]) -> list[Any]:
            seeds = placed(values[count:], [grad is not None for grad in grads])
            return vjp(forward, values[:count], wanted)[1](seeds)

        return self._traced(function, [*forward.inputs, *(x for x in grads if x is not None)])


class Branch(_Nesting):
    """The inputs are the predicate and then those of both traces. Of these, the first `updates`
    are arrays that it writes to, whose new values are its last outputs."""

    name = "Conditional"
    updates = 0

    def infer(self, inputs: Sequence[Any]) -> list[AbstractValue]:
        avals = []
        true, false = (map(aval_of, each.outputs) for each in self.traces.values())
        for k, (a, b) in enumerate(zip(true, false, strict=True)):
            message = f"result {k} is {a} in one branch but {b} in the other"
            require(_agree(a, b), Status.BAD_GRAPH, message)
            avals.append(a if a.is_static and b.is_static else AbstractValue())
        self._settle_planning(inputs)
        return avals

    def run(self, inputs: Sequence[Any]) -> Sequence[Any]:
        return self.executables[0 if as_predicate(inputs[0], "pred") else 1](inputs[1:])

    def _plan(self, inputs: Sequence[Tensor], node: Node) -> Sequence[Tensor]:
        (predicate, *operands), (true, false) = inputs, self.executables
        avals = [y.aval for y in node.outputs[: len(node.outputs) - self.updates]]
        results = [empty(aval.shape or (), np.dtype(aval.dtype)) for aval in avals]
        state, captured = operands[: self.updates], operands[self.updates :]
        return nesting.branch(predicate, (true.plan, false.plan), state, captured, results)

    def gradients(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        grads: Sequence[Any],
        wanted: list[bool],
    ) -> Sequence[Any]:
        true, false = (self._backward(each, grads, wanted[1:]) for each in self.traces.values())
        seeds = [grad for grad in grads if grad is not None]
        found = apply(Branch(self.translator, true=true, false=false), [*inputs, *seeds])
        return [None, *placed(found, wanted[1:])]


def check_state(avals: Sequence[AbstractValue], state: Sequence[Any]) -> None:
    for k, (before, item) in enumerate(zip(avals, state, strict=True)):
        if not _agree(before, after := aval_of(item)):
            message = f"While: the body turns state value {k} from {before} into {after}"
            raise OpError(Status.BAD_GRAPH, message)


class Loop(_Nesting):
    """The inputs, of the node and of both traces, are the state and then what was captured."""

    name = "While"

    @property
    def avals(self) -> list[AbstractValue]:
        body = self.traces["body"]
        return [value.aval for value in body.inputs[: len(body.outputs)]]

    def infer(self, inputs: Sequence[Any]) -> list[AbstractValue]:
        self._settle_planning(inputs)
        return self.avals

    @cached_attribute
    def _alone(self) -> Executable:
        """A graph of only this loop."""
        inputs = self.traces["body"].inputs
        return Executable(self._traced(lambda values: apply(copy.copy(self), values), inputs))

    def run(self, inputs: Sequence[Any]) -> Sequence[Any]:
        if self.can_be_planned:  # under a plain `grad`
            return self._alone(inputs)
        (condition, body), avals = self.executables, self.avals
        state = first = inputs[: len(avals)]
        captured = inputs[len(avals) :]
        while as_predicate(condition([*state, *captured])[0], "the result of cond_fn"):
            check_state(avals, state := body([*state, *captured]))
        return [x.copy() if hasattr(x, "dtype") else x for x in first] if state is first else state

    def _plan(self, inputs: Sequence[Tensor], node: Node) -> Sequence[Tensor]:
        (condition, body), count = self.executables, len(node.outputs)
        return nesting.loop(condition.plan, body.plan, inputs[:count], inputs[count:])

    def gradients(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        grads: Sequence[Any],
        wanted: list[bool],
    ) -> Sequence[Any]:
        carried = [grad is not None for grad in grads] + wanted[len(outputs) :]
        backward = self._backward(self.traces["body"], grads, carried)
        seeds = [grad for grad in grads if grad is not None]
        return placed(apply(_LoopGradient(self, backward, carried), [*inputs, *seeds]), carried)


def _call(trace: Trace, *inputs: Any) -> list[Any]:
    return look_up(trace.outputs, replay(trace, inputs))


class _LoopGradient(_Nesting):
    """Runs a loop again, keeping its states, and then its body's gradient from last to first.

    In the runtime the states need their room beforehand, so the turns are counted first.
    """

    name = "While_bp"

    def __init__(self, loop: Loop, backward: Trace, carried: Sequence[bool]) -> None:
        super().__init__(loop.translator, backward=backward)
        self._loop, self._carried, self._count = loop, carried, len(loop.avals)
        self._by_room: dict[int, Executable] = {}

    def infer(self, inputs: Sequence[Any]) -> list[AbstractValue]:
        pairs = zip(inputs, self._carried, strict=False)
        return [aval_of(x).of_gradient for x, yes in pairs if yes]

    def run(self, inputs: Sequence[Any]) -> Sequence[Any]:
        if not (self._loop.can_be_planned and self.executables[0].can_be_planned):
            return list(map(np.copy, self._unrolled(inputs)))
        (turns,) = self._counter(inputs[: len(self._carried)])
        room = 1 << max(int(turns) - 1, 0).bit_length()
        if room not in self._by_room:
            unwind = functools.partial(self._unwind, room)
            self._by_room[room] = Executable(self._traced(unwind, [turns, *inputs]))
        return self._by_room[room]([turns, *inputs])

    def gradients(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        grads: Sequence[Any],
        wanted: list[bool],
    ) -> Sequence[Any]:
        return late_gradients(self.name, self.translator, self._unrolled, inputs, grads, wanted)

    def _split(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Any], list[Any], list[Any]]:
        """The first state, what is captured, the gradients of the last state, and the captured
        values that have gradients."""
        count, end = self._count, len(self._carried)
        varying = list(itertools.compress(inputs[count:end], self._carried[count:]))
        return [*inputs[:count]], [*inputs[count:end]], [*inputs[end:]], varying

    @cached_attribute
    def _counter(self) -> Executable:
        condition, body = self._loop.traces.values()

        def count(values: list[Any]) -> list[Any]:
            state, captured, *_ = self._split(values)
            turns, _ = registry["While"](
                lambda k, state: _call(condition, *state, *captured)[0],
                lambda k, state: (k + 1, _call(body, *state, *captured)),
                np.array(0),
                state,
            )
            return [turns]

        return Executable(self._traced(count, body.inputs))

    def _unwind(self, room: int, values: list[Any]) -> list[Any]:
        turns, (state, captured, grads, varying) = values[0], self._split(values[1:])
        stacks = [x.broadcast_to((room, *x.shape)) for x in state]

        def forward(k: Any, state: list[Any]) -> Any:
            for stack, x in zip(stacks, state, strict=True):
                stack[k] = x
            return k + 1, _call(self._loop.traces["body"], *state, *captured)

        def backward(k: Any, grads: list[Any], totals: list[Any]) -> Any:
            found = _call(self.traces["backward"], *[x[k] for x in stacks], *captured, *grads)
            return k - 1, found[: len(grads)], [*map(registry["add"], totals, found[len(grads) :])]

        registry["While"](lambda k, _: k < turns, forward, np.array(0), state)
        zeros = [registry["zeros_as"](x).astype(x.aval.of_gradient.dtype) for x in varying]
        _, grads, totals = registry["While"](
            lambda k, *_: k >= 0, backward, turns - 1, grads, zeros
        )
        return [*grads, *totals]

    def _unrolled(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """From Python, on arrays or on traced values whose contents are known."""
        state, captured, grads, varying = self._split(inputs)
        condition, body, backward = (
            functools.partial(_call, each.trace) if current_tracer() else lambda *xs, f=each: f(xs)
            for each in [*self._loop.executables, *self.executables]
        )
        states = []
        while condition(*state, *captured)[0]:
            states.append(state)
            state = body(*state, *captured)
        totals = [np.zeros_like(x, aval_of(x).of_gradient.dtype) for x in varying]
        for state in reversed(states):
            found = backward(*state, *captured, *grads)
            totals = [*map(registry["add"], totals, found[len(grads) :])]
            grads = found[: len(grads)]
        return grads + totals
