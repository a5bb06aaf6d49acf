"""The logic ops while a function is traced: what their functions return, capture and write."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from declops.base import trees
from declops.base.array_list import NDArrayList
from declops.base.dtypes import promoted
from declops.base.errors import OpError, Status, require
from declops.graph.cells import Cell
from declops.graph.effects import Snapshot, as_kind
from declops.graph.ir import AbstractValue, Trace, Value
from declops.graph.nested import Branch, Loop, as_predicate, check_state
from declops.graph.traced import Kind, Traced, aval_of, kind_of, number_in
from declops.graph.tracing import (
    ListFunction,
    Parameter,
    active_tracer,
    apply,
    is_symbolic,
    trace_with,
)
from declops.ops.stateful.logic import next_state, require_functions
from declops.registry import registry


class _Parts(NamedTuple):
    """Traces that take the same inputs: the parameters, the cells that any of them writes to, and
    what any captured. Their last outputs are the new values of those cells."""

    traces: list[Trace]
    cells: list[Cell]
    captured: list[Value]

    @property
    def inputs(self) -> list[Value]:
        return [cell.value for cell in self.cells] + self.captured

    def store(self, outputs: Sequence[Any]) -> Sequence[Any]:
        """Write the cells. Gives the outputs before theirs."""
        count = len(outputs) - len(self.cells)
        for cell, output in zip(self.cells, outputs[count:], strict=True):
            active_tracer().write(cell, output.value)
        return outputs[:count]


def _trace_together(functions: Sequence[ListFunction], parameters: Sequence[Parameter]) -> _Parts:
    translator, count, cells = active_tracer().translator, len(parameters), list[Cell]()

    def with_cells(function: ListFunction, values: list[Any]) -> Sequence[Any]:
        for cell, x in zip(cells, values[count:], strict=True):
            active_tracer().write(cell, x.value)
        return function(values[:count])

    while True:  # only tracing shows which cells they write
        every = [*parameters, *(Parameter(cell.value.aval) for cell in cells)]
        tracings = [
            trace_with(translator, functools.partial(with_cells, f), every) for f in functions
        ]
        written = list(dict.fromkeys(cell for each in tracings for cell in each.written))
        if written == cells:
            break
        cells = written
    shared = list(dict.fromkeys(value for each in tracings for value in each.captured))
    traces = []
    for one, captured, _ in tracings:
        own = dict(zip(captured, one.inputs[len(every) :], strict=True))
        extras = [own[value] if value in own else Value(value.aval, "") for value in shared]
        traces.append(Trace([*one.inputs[: len(every)], *extras], one.nodes, one.outputs))
    return _Parts(traces, cells, shared)


def _is_data(leaf: Any) -> bool:
    return isinstance(leaf, int | float | np.generic | np.ndarray | NDArrayList)


def _as_array(leaf: Any, aval: AbstractValue | None = None) -> Any:
    """A number as a 0-d array. Python's gets the type of `aval`, if NumPy's rules give it that."""
    dtype = aval_of(leaf).dtype
    if aval and aval.dtype is not None and kind_of(leaf) is Kind.NUMBER:
        dtype = promoted(aval.dtype, leaf.__class__())
    if kind_of(leaf) is Kind.NUMBER and dtype is not None:
        return number_in(dtype, leaf, "a number")
    return np.asarray(leaf) if isinstance(leaf, np.generic) and not is_symbolic(leaf) else leaf


def _cells_in(tree: Any) -> set[Cell]:
    return {x.cell for x in trees.leaves(tree) if type(x) is Traced}


def _unshared(result: Any, operands: Any) -> Any:
    """In a plain call, a result that would share memory with an operand is a copy."""
    cells = _cells_in(operands)

    def unshared(y: Any) -> Any:
        is_shared = type(y) is Traced and y.kind is Kind.ARRAY and y.cell in cells
        return active_tracer().snapshot(y) if is_shared else y

    return trees.tree_map(unshared, result)


def _note_origin(result: Traced, returned: Any, operands: set[Cell]) -> None:
    """A plain call may give the very array that a function returned."""
    if result.kind is not Kind.ARRAY:
        return
    if type(returned) is Traced and returned.cell not in operands:
        result.cell.may_be(returned.cell, "an array that a branch or a loop may have returned")
    elif type(returned) is np.ndarray:
        result.cell.refusal = "a branch or a loop may give a plain array here; write to a .copy()"


def _conditional(predicate: Any, true_fn: Any, false_fn: Any, *operands: Any) -> Any:
    require_functions(true_fn=true_fn, false_fn=false_fn)
    predicate = as_predicate(predicate, "pred")
    if type(predicate) is not Traced:
        return _unshared((true_fn if predicate else false_fn)(*operands), operands)
    structures, returned = [], {}

    def branch(side: int, _: list[Any]) -> list[Any]:
        result = (true_fn, false_fn)[side](*operands)  # they are captured, like any other value
        structures.append(trees.flatten(result)[1])
        if (leaves := trees.leaves_like(structures[0], result)) is None:
            raise OpError(Status.BAD_GRAPH, "the results of the branches are nested differently")
        returned[side] = leaves
        return list(map(_as_array, leaves))

    parts = _trace_together([functools.partial(branch, side) for side in (0, 1)], [])
    pairs = list(zip(returned[0], returned[1], strict=True))
    fixed = {k for k, (a, b) in enumerate(pairs) if a is b and not _is_data(a)}  # such as None
    true, false = (_without(fixed, trace) for trace in parts.traces)
    operation = Branch(active_tracer().translator, true=true, false=false)
    operation.updates = len(parts.cells)
    outputs = iter(parts.store(apply(operation, [predicate, *parts.inputs])))
    results, given = [], _cells_in(operands)
    for k, pair in enumerate(pairs):
        if k in fixed:
            results.append(pair[0])
            continue
        results.append(as_kind(next(outputs), min(map(kind_of, pair))))
        for leaf in pair:
            _note_origin(results[-1], leaf, given)
    return trees.unflatten(structures[0], results)


def _without(places: set[int], trace: Trace) -> Trace:
    outputs = [y for k, y in enumerate(trace.outputs) if k not in places]
    return Trace(trace.inputs, trace.nodes, outputs)


class _While:
    """A loop's functions are traced until what is known of its state has settled."""

    def __init__(self, cond_fn: Any, body_fn: Any, state: tuple[Any, ...]) -> None:
        self._cond_fn, self._body_fn, self._state = cond_fn, body_fn, state
        self._initial, self._structure = trees.flatten(state)
        # By leaf. One that is not here is passed as itself, as if the functions closed over it.
        self._parameters = {
            k: Parameter(aval_of(x), kind_of(x)) for k, x in enumerate(self._initial)
        }
        self._given: list[Any] = []  # the leaves that the body took when it was last traced
        self._returned: list[Any] = []
        self._written: list[int] = []
        self._changed: list[int] = []  # among the state's parts

    def _tree_of(self, values: list[Any]) -> Any:
        by_leaf = dict(zip(self._parameters, values, strict=True))
        leaves = [by_leaf.get(k, x) for k, x in enumerate(self._initial)]
        return trees.unflatten(self._structure, leaves)

    def _condition(self, values: list[Any]) -> list[Any]:
        before = Snapshot(tree := self._tree_of(values))
        cells = {cell: cell.value for cell in active_tracer().overwritten}
        predicate = as_predicate(self._cond_fn(*tree), "the result of cond_fn")
        writes = any(cell.value is not cells.get(cell) for cell in active_tracer().overwritten)
        message = "cond_fn must not write to an array; do that in the body"
        require(not (writes or before.written() or before.changed()), Status.BAD_GRAPH, message)
        return [_as_array(predicate)]

    def _body(self, values: list[Any]) -> list[Any]:
        before = Snapshot(tree := self._tree_of(values))
        following = next_state(self._body_fn(*tree), self._state)
        leaves = trees.leaves_like(self._structure, following)
        if leaves is None:
            raise OpError(
                Status.BAD_GRAPH, "the body must return its values nested as it takes them"
            )
        self._given, self._returned = before.leaves, leaves
        self._written, self._changed = before.written(), list(before.changed())
        parts = trees.parts(following)
        message = "a body that changes a list, dict or record of its state must return that one"
        require(all(parts[k] is before.parts[k] for k in self._changed), Status.BAD_GRAPH, message)
        return [
            _as_array(leaves[k], _settled(each, leaves[k]).aval)
            for k, each in self._parameters.items()
        ]

    def _trace(self) -> _Parts:
        while True:
            before = self._parameters
            parts = _trace_together([self._condition, self._body], list(before.values()))
            has_writes = bool(self._written or parts.cells)
            self._parameters = {
                k: _settled(each, self._returned[k])
                for k, each in before.items()
                if not self._stays_itself(k, has_writes)
            }
            if self._parameters == before:
                return parts

    def _stays_itself(self, k: int, has_writes: bool) -> bool:
        x = self._initial[k]
        if k in self._written:
            message = (
                "the body writes to a plain array of its state; write `a = a + b` for `a += b`, or "
                "start from an argument or from ops.zeros_as(x)"
            )
            require(type(x) is Traced, Status.BAD_GRAPH, message)
        is_passed_on = self._returned[k] is self._given[k]
        return is_passed_on and (has_writes if type(x) is Traced else not _is_data(x))

    def _check_writes(self, cells: list[Cell], captured: list[Value]) -> None:
        """From the second turn on, a state that is written may be another array too."""
        written = [k for k in self._written if k in self._parameters]
        changing = [
            y.cell
            for k in self._parameters
            for y in (self._initial[k], self._returned[k])
            if type(y) is Traced
        ]
        is_apart = set(cells).isdisjoint(changing)
        for k in written:
            first, later = self._initial[k], self._returned[k]
            is_apart &= type(later) is Traced and not later.cell.level.is_open
            is_apart &= is_apart and changing.count(first.cell) == changing.count(later.cell) == 1
            is_apart &= first.cell.value not in captured
        message = (
            "the body writes to an array that its state may share memory with; return a .copy()"
        )
        require(is_apart, Status.BAD_GRAPH, message)

    def result(self) -> Any:
        parts = self._trace()
        condition, body = parts.traces
        avals = [each.aval for each in self._parameters.values()]
        check_state(avals, body.outputs[: len(avals)])
        self._check_writes(parts.cells, parts.captured)
        condition = Trace(condition.inputs, condition.nodes, condition.outputs[:1])
        initial = [_as_array(self._initial[k], each.aval) for k, each in self._parameters.items()]
        operation = Loop(active_tracer().translator, condition=condition, body=body)
        outputs = parts.store(apply(operation, [*initial, *parts.inputs]))

        final, given = list(_unshared(self._initial, self._state)), _cells_in(self._state)
        for (k, parameter), y in zip(self._parameters.items(), outputs, strict=True):
            kind = kind_of(self._returned[k])
            final[k] = as_kind(y, parameter.kind if kind is Kind.NUMBER else kind)
            _note_origin(y, self._returned[k], given)
            if k in self._written:
                self._initial[k].cell.doubt("the state of a loop, in its first turn")
        tree = trees.unflatten(self._structure, final)
        olds, news = trees.parts(self._state), trees.parts(tree)
        for k in self._changed:
            trees.refill(olds[k], *trees.contents(news[k]))
        return tree[0] if len(tree) == 1 else tree


def _settled(parameter: Parameter, returned: Any) -> Parameter:
    """A Python number in the state takes the type that the body gives it."""
    before, after = parameter.aval.dtype, aval_of(returned).dtype
    if parameter.kind is not Kind.NUMBER or before is None or after is None:
        return parameter
    if kind_of(returned) is Kind.NUMBER:
        return parameter._replace(aval=AbstractValue((), np.promote_types(before, after)))
    return Parameter(AbstractValue((), after), Kind.SCALAR)


def _while(cond_fn: Any, body_fn: Any, *state: Any) -> Any:
    require_functions(cond_fn=cond_fn, body_fn=body_fn)
    require(state, Status.BAD_INPUT, "at least one state value is needed")
    return _While(cond_fn, body_fn, state).result()


def _scope(fn: Any, *operands: Any) -> Any:
    require_functions(fn=fn)
    with active_tracer().inside(getattr(fn, "__name__", type(fn).__name__)):
        return _unshared(fn(*operands), operands)


def _return(*values: Any) -> Any:
    return _unshared(registry["Return"]._planner(*values), values)


LOGIC: dict[str, Callable[..., Any]] = {
    "Conditional": _conditional,
    "While": _while,
    "Scope": _scope,
    "Return": _return,
}
