"""The logic ops and the list ops in a graph, and the translation of any op's call."""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from declops.base.array_list import NDArrayList
from declops.base.arrays import as_array
from declops.base.cache import cached_attribute
from declops.base.errors import OpError, Status, require
from declops.base.trees import flatten, leaves_like, unflatten
from declops.graph import op_calls
from declops.graph.autodiff import vjp
from declops.graph.ir import AbstractValue, Node, Operation, Trace, Value
from declops.graph.running import Executable
from declops.graph.tracing import apply, aval_of, current_tracer, trace_with
from declops.op import Op
from declops.ops.stateful._eager import EagerOp
from declops.ops.stateful.logic import next_state, require_functions
from declops.registry import registry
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


def trace(
    function: Callable[[list[Any]], Sequence[Any]], avals: Sequence[AbstractValue]
) -> tuple[Trace, list[Value]]:
    """`trace_with` the translation of every op. Control flow is in it, and traces in turn."""
    return trace_with(_translate, function, avals)


def _trace_together(
    functions: Sequence[Callable[[list[Any]], Sequence[Any]]], avals: Sequence[AbstractValue]
) -> tuple[list[Trace], list[Value]]:
    """Traces that all take the same inputs: those of `avals`, then all that any captured."""
    traced = [trace(function, avals) for function in functions]
    shared = list(dict.fromkeys(value for _, captured in traced for value in captured))
    traces = []
    for one, captured in traced:
        own = dict(zip(captured, one.inputs[len(avals) :], strict=True))
        extras = [own[value] if value in own else Value(value.aval, "") for value in shared]
        traces.append(Trace([*one.inputs[: len(avals)], *extras], one.nodes, one.outputs))
    return traces, shared


def _agree(first: AbstractValue, second: AbstractValue) -> bool:
    return first.shape is None or second.shape is None or first[:2] == second[:2]


class _Nesting(Operation):
    is_stateful = True

    def __init__(self, **traces: Trace) -> None:
        self.traces = traces
        self.has_effects = any(each.has_effects for each in traces.values())

    @cached_attribute
    def executables(self) -> list[Executable]:
        return list(map(Executable, self.traces.values()))

    def parts(self) -> dict[str, Trace]:
        return self.traces


class Branch(_Nesting):
    """The inputs are the predicate and then those of both traces."""

    name = "Conditional"

    def infer(self, inputs: Sequence[Any]) -> list[AbstractValue]:
        avals = []
        true, false = (map(aval_of, each.outputs) for each in self.traces.values())
        for k, (a, b) in enumerate(zip(true, false, strict=True)):
            message = f"result {k} is {a} in one branch but {b} in the other"
            require(_agree(a, b), Status.BAD_GRAPH, message)
            avals.append(
                AbstractValue(a.shape, a.dtype) if a.is_static and b.is_static else AbstractValue()
            )
        return avals

    def run(self, inputs: Sequence[Any]) -> Sequence[Any]:
        return self.executables[0 if _predicate(inputs[0], "pred") else 1](inputs[1:])

    def gradients(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        grads: Sequence[Any],
        wanted: list[bool],
    ) -> Sequence[Any]:
        predicate, *operands = inputs
        backward = [_backward(each, grads, wanted[1:]) for each in self.traces.values()]
        seeds = [grad for grad in grads if grad is not None]
        found = iter(
            apply(Branch(true=backward[0], false=backward[1]), [predicate, *operands, *seeds])
        )
        return [None, *(next(found) if yes else None for yes in wanted[1:])]


def _backward(forward: Trace, grads: Sequence[Any], wanted: Sequence[bool]) -> Trace:
    """From a trace's inputs and its outputs' gradients to those of the wanted inputs. It runs the
    forward nodes again, which would not repeat random numbers or the state of a list."""
    for node in _all_nodes(forward):
        operation = node.operation
        name = "a random op" if isinstance(operation, op_calls.DrawKeys) else operation.name
        message = f"there is no gradient through a branch or a loop that holds {name}"
        require(operation.parts() or not operation.is_stateful, Status.BAD_GRADIENTS, message)
    count = len(forward.inputs)

    def function(values: list[Any]) -> list[Any]:
        seeds = iter(values[count:])
        placed = [None if grad is None else next(seeds) for grad in grads]
        return vjp(forward, values[:count], wanted)[1](placed)

    seeds = [aval_of(grad) for grad in grads if grad is not None]
    return trace(function, [value.aval for value in forward.inputs] + seeds)[0]


def _all_nodes(outer: Trace) -> list[Node]:
    inner = [part for node in outer.nodes for part in node.operation.parts().values()]
    return [*outer.nodes, *(node for part in inner for node in _all_nodes(part))]


class Loop(_Nesting):
    """The inputs, of the node and of both traces, are the state and then what was captured."""

    name = "While"

    def infer(self, inputs: Sequence[Any]) -> list[AbstractValue]:
        body = self.traces["body"]
        return [value.aval._replace(is_weak=False) for value in body.inputs[: len(body.outputs)]]

    def run(self, inputs: Sequence[Any]) -> Sequence[Any]:
        *_, last = states = self.states(inputs, keep=False)
        return last if len(states) > 1 else [x.copy() if hasattr(x, "dtype") else x for x in last]

    def states(self, inputs: Sequence[Any], *, keep: bool) -> list[Sequence[Any]]:
        """The first state and the last or, with `keep`, every one."""
        (condition, body), avals = self.executables[:2], self.infer(inputs)
        states, captured = [inputs[: len(avals)]], inputs[len(avals) :]
        while _predicate(condition([*states[-1], *captured])[0], "the result of cond_fn"):
            state = body([*states[-1], *captured])
            _check_state(avals, state)
            states[len(states) if keep else 1 :] = [state]
        return states

    def gradients(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        grads: Sequence[Any],
        wanted: list[bool],
    ) -> Sequence[Any]:
        count = len(outputs)
        carried = [grad is not None for grad in grads] + wanted[count:]
        backward = _backward(self.traces["body"], grads, carried)
        seeds = [grad for grad in grads if grad is not None]
        found = iter(apply(LoopGradient(self, backward, carried), [*inputs, *seeds]))
        return [next(found) if yes else None for yes in carried]


class LoopGradient(_Nesting):
    """Runs a loop again, keeping its states, and then its body's gradient from last to first."""

    name = "While_bp"

    def __init__(self, loop: Loop, backward: Trace, carried: Sequence[bool]) -> None:
        super().__init__(backward=backward)
        self.loop, self.carried = loop, carried

    def infer(self, inputs: Sequence[Any]) -> list[AbstractValue]:
        pairs = zip(inputs, self.carried, strict=False)
        return [aval_of(x).of_gradient for x, yes in pairs if yes]

    def run(self, inputs: Sequence[Any]) -> Sequence[Any]:
        count = len(self.carried)
        forward, grads = inputs[:count], list(map(np.copy, inputs[count:]))
        *states, last = self.loop.states(forward, keep=True)
        captured = forward[len(last) :]
        pairs = zip(captured, self.carried[len(last) :], strict=True)
        totals = [np.zeros_like(x, aval_of(x).of_gradient.dtype) for x, yes in pairs if yes]
        for state in reversed(states):
            found = self.executables[0]([*state, *captured, *grads])
            grads, terms = list(found[: len(grads)]), found[len(grads) :]
            for total, term in zip(totals, terms, strict=True):
                registry["add"](total, term, out=total)
        return grads + totals


def _check_state(avals: Sequence[AbstractValue], state: Sequence[Any]) -> None:
    for k, (before, item) in enumerate(zip(avals, state, strict=True)):
        if not _agree(before, after := aval_of(item)):
            message = f"While: the body turns state value {k} from {before} into {after}"
            raise OpError(Status.BAD_GRAPH, message)


def _predicate(item: Any, name: str) -> Any:
    predicate = item if isinstance(item, Value) else as_array(item, name)
    aval = aval_of(predicate)
    is_scalar = aval.shape is None or all(length == 1 for length in aval.shape)
    require(is_scalar, Status.BAD_SHAPE, f"{name} must have one element, but is {aval}")
    return predicate


def _traced_list(item: Any) -> Any:
    """A list that the function closes over is a constant, of which each run gets its own copy."""
    if not isinstance(item, NDArrayList):
        return item
    tracer = current_tracer()
    assert tracer
    while tracer.outer:
        tracer = tracer.outer
    if id(item) not in tracer.lists:
        (clone,) = tracer.record(Effect(registry["clone_list"], {}), [copy.copy(item)])
        tracer.lists[id(item)] = item, clone
    return tracer.lists[id(item)][1]


def _conditional(predicate: Any, true_fn: Any, false_fn: Any, *operands: Any) -> Any:
    require_functions(true_fn=true_fn, false_fn=false_fn)
    structures = []

    def branch(function: Any, _: list[Any]) -> list[Any]:
        result = function(*operands)  # the operands are captured, like any value that it uses
        structures.append(flatten(result)[1])
        leaves = leaves_like(structures[0], result)
        if leaves is None:
            raise OpError(Status.BAD_GRAPH, "the results of the branches are nested differently")
        return [_as_result(leaf) for leaf in leaves]

    functions = [functools.partial(branch, function) for function in (true_fn, false_fn)]
    (true, false), captured = _trace_together(functions, [])
    predicate = _predicate(predicate, "pred")
    return unflatten(structures[0], apply(Branch(true=true, false=false), [predicate, *captured]))


def _as_result(leaf: Any) -> Any:
    return np.asarray(leaf) if isinstance(leaf, int | float | np.generic) else _traced_list(leaf)


def _while(cond_fn: Any, body_fn: Any, *state: Any) -> Any:
    require_functions(cond_fn=cond_fn, body_fn=body_fn)
    require(state, Status.BAD_INPUT, "at least one state value is needed")
    initial, structure = flatten(state)

    def condition(leaves: list[Any]) -> list[Any]:
        return [_predicate(cond_fn(*unflatten(structure, leaves)), "the result of cond_fn")]

    def body(leaves: list[Any]) -> list[Any]:
        result = body_fn(*unflatten(structure, leaves))
        following = leaves_like(structure, next_state(result, state))
        if following is None:
            message = "the body must return its values nested as it takes them"
            raise OpError(Status.BAD_GRAPH, message)
        return list(map(_as_result, following))

    avals = list(map(aval_of, initial))
    while True:  # a Python number in the state takes the type that the body gives it
        (test, step), captured = _trace_together([condition, body], avals)
        settled = list(map(_settled_aval, avals, map(aval_of, step.outputs)))
        if settled == avals:
            break
        avals = settled
    _check_state(avals, step.outputs)
    for k, aval in enumerate(avals):
        initial[k] = _as_result(initial[k])
        if aval.dtype is not None and aval.dtype != initial[k].dtype:
            initial[k] = initial[k].astype(aval.dtype)
    final = unflatten(structure, apply(Loop(condition=test, body=step), [*initial, *captured]))
    return final[0] if len(state) == 1 else final


def _settled_aval(before: AbstractValue, after: AbstractValue) -> AbstractValue:
    changes = after.dtype is not None and after.dtype != before.dtype
    return AbstractValue((), after.dtype) if before.is_weak and changes else before


def _scope(fn: Any, *operands: Any) -> Any:
    require_functions(fn=fn)
    tracer = current_tracer()
    assert tracer
    with tracer.inside(getattr(fn, "__name__", type(fn).__name__)):
        return fn(*operands)


_LOGIC: dict[str, Callable[..., Any]] = {
    "Conditional": _conditional,
    "While": _while,
    "Scope": _scope,
    "Return": registry["Return"]._planner,
}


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
        arrays = as_arrays(self.op.descriptor, inputs, keep=Value)
        given = [k for k, x in enumerate(arrays) if x is not None]

        def planner(values: list[Any]) -> list[Any]:
            by_position = dict(zip(given, values, strict=True))
            arranged = [by_position.get(k) for k in range(len(arrays))]
            return call_promoted(self.op.descriptor, arranged, self.arguments)

        try:
            traced, _ = trace(planner, [aval_of(arrays[k]) for k in given])
        except Exception as error:  # such as from a kernel's launch, which only tensors allow
            message = f"{self.name} has no gradient, and is not made of other ops alone"
            raise OpError(Status.BAD_GRADIENTS, message) from error
        _, backward = vjp(traced, [arrays[k] for k in given], [wanted[k] for k in given])
        found = iter(backward(grads))
        return [next(found) if yes else None for yes in wanted]


def _translate(
    op: Op[Any], inputs: Sequence[Any], arguments: Mapping[str, Any], rng: Any
) -> Sequence[Any]:
    if op.name in _LOGIC:
        return [_LOGIC[op.name](*inputs)]
    if isinstance(op, EagerOp):
        return apply(Effect(op, arguments), list(map(_traced_list, inputs)))
    is_opaque = op._is_builtin or op.descriptor.gradient is not None
    return op_calls.record(
        (op_calls.OpCall if is_opaque else CompositeCall)(op, arguments), inputs, rng
    )
