"""Running a function on traced values, and noting the operations that it applies."""

import contextlib
import gc
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from declops.base.arrays import is_ready
from declops.base.errors import OpError, Status
from declops.calls import dispatch
from declops.graph import repeats
from declops.graph.cells import Cell, Strides
from declops.graph.constants import as_constant
from declops.graph.ir import AbstractValue, Level, Node, Operation, Trace, Value, look_up
from declops.graph.lookback import Lookback
from declops.graph.numbers import Number, plain
from declops.graph.refusals import ContentsNeeded
from declops.graph.traced import Kind, Traced, aval_of, escaped, is_in_c_order, kind_of
from declops.op import Op

ListFunction: TypeAlias = Callable[[list[Any]], Sequence[Any]]


class Translator(NamedTuple):
    """How calls become operations. Each gives the call's results."""

    op: Callable[[Op[Any], Sequence[Any], Mapping[str, Any], Any], Sequence[Any]]  # ..., rng
    numpy: Callable[[Any, Sequence[Any], Mapping[str, Any]], Any]  # function, args, kwargs


class Parameter(NamedTuple):
    """What a function is traced for."""

    aval: AbstractValue
    kind: Kind = Kind.ARRAY
    strides: Strides = None


def parameter_for(item: Any) -> Parameter:
    """One that stands for this array, number or traced value, in the layout that it has."""
    strides: Strides = "c" if is_in_c_order(item) else None
    if type(item) is np.ndarray and not strides:
        strides = tuple(stride // item.itemsize for stride in item.strides)
    return Parameter(aval_of(item), kind_of(item), strides)


class Tracing(NamedTuple):
    """The trace's inputs are the parameters and then what it `captured` of enclosing traces. Its
    outputs are the function's, and then the last values of their cells that it has `written`."""

    trace: Trace
    captured: list[Value]
    written: list[Cell]


class _Life:
    """Every traced value refers to it, so it outlives the trace only if one of them does."""


class Tracer:
    """The trace under way. A value of an enclosing one that it meets becomes a further input."""

    def __init__(self, translator: Translator, life: _Life) -> None:
        self.translator = translator
        self.outer = current_tracer()
        self.root: Tracer | None = self.outer and (self.outer.root or self.outer)
        self.level = Level()
        self.life: _Life | None = life
        self.nodes: list[Node] = []
        self.lookback = Lookback(self.nodes)
        self.sources: dict[Value, Any] = {}  # what inputs stand for: arrays, or enclosing values
        self.captured: dict[Value, Value] = {}
        self.overwritten: dict[Cell, Value] = {}  # what cells of enclosing traces held before
        self.scope: tuple[str, ...] = ()
        self.writes_in_place = True  # or else `a += b` makes a new value, as on a planner's tensor
        # Only in the outermost:
        self.has_writes = False
        self.feeds: dict[int, Value] = {}  # further inputs, by their slots in the prologue
        self.renewed: Callable[[Any], Any] = lambda item: item  # see `Resources`

    @property
    def outermost(self) -> "Tracer":
        return self.root or self

    def __declops_call__(
        self, op: Op[Any], inputs: Sequence[Any], arguments: Mapping[str, Any], rng: Any
    ) -> Sequence[Any]:
        return self.translator.op(op, inputs, arguments, rng)

    def call(
        self, op: Op[Any], inputs: Sequence[Any], keywords: Mapping[str, Any] | None
    ) -> Sequence[Any]:
        """Any call of an op that the fast path has left. Most repeat one of an earlier layer."""
        key = repeats.key_of(op, inputs, keywords)
        if key and (repeat := repeats.find(key)):
            return self.record(repeat.operation, repeat.inputs(inputs))
        count = len(self.nodes)
        results = op._call_in_full(inputs, keywords)
        if key and len(self.nodes) == count + 1:
            repeats.remember(key, op, inputs, self.nodes[-1])
        return results

    def wrap(self, value: Value, kind: Kind = Kind.ARRAY, strides: Strides = None) -> Traced:
        """A new array that holds this value."""
        return Traced(Cell(value, self.level, strides), self.life, kind)

    def snapshot(self, item: Any, kind: Kind | None = None) -> Any:
        """What later writes to `item` do not reach."""
        return self.wrap(item.value, kind or item.kind) if type(item) is Traced else item

    def contents(self, item: Any) -> Any:
        """What a value holds, if it all goes back to arrays, as under a plain `grad`. Else None."""
        if type(item) is not Value:
            return item
        if item.level is self.level:
            return self.lookback.contents(item, lambda x: self.contents(self.sources.get(x)))
        if not (item.level and item.level.is_open and self.outer):
            raise escaped()
        return self.outer.contents(item)

    def are_equal(self, first: Value, second: Value) -> bool:
        if self.level not in (first.level, second.level) and self.outer:
            return self.outer.are_equal(first, second)
        return self.lookback.are_equal(first, second)

    def fed(self, number: Number) -> Traced:
        """What the prologue computes, as an input. A Python object has no shape or type here."""
        outermost = self.outermost
        if number.slot not in outermost.feeds:
            aval = AbstractValue() if kind_of(number) is Kind.NUMBER else aval_of(number)
            outermost.feeds[number.slot] = Value(aval, "an argument", outermost.level)
        return self.wrap(outermost.feeds[number.slot])

    def own(self, item: Any) -> Any:
        """A value of this trace, or a constant that nobody else can change."""
        if type(item) is Traced:
            item = item.value
        elif item is None:
            return None
        elif type(item) is np.ndarray:
            return as_constant(item) if is_ready(item) else item.copy()
        elif type(item) is Number:
            return self.own(self.fed(item)) if item.is_live else plain(item)
        elif type(item) is not Value:
            renewed = self.outermost.renewed(item)
            return item if renewed is item else self.own(renewed)
        if item.level is self.level:
            return item
        if not (item.level.is_open and self.outer):
            raise escaped()
        if item not in self.captured:
            self.outer.own(item)
            self.captured[item] = Value(item.aval, item.origin, self.level)
            self.sources[self.captured[item]] = item
        return self.captured[item]

    def record(self, operation: Operation, inputs: Sequence[Any]) -> list[Traced]:
        owned, level = (*map(self.own, inputs),), self.level
        operation = operation.specialised(owned)
        strides: Strides = (
            "c" if operation.keeps_c_order and all(map(is_in_c_order, inputs)) else None
        )
        outputs, results = [], []
        for aval in operation.infer(owned):
            outputs.append(y := Value(aval, operation.name, level))
            results.append(Traced(Cell(y, level, strides), self.life))
        self.nodes.append(Node(operation, owned, (*outputs,), self.scope))
        return results

    def write(self, cell: Cell, value: Value) -> None:
        before = cell.value
        cell.write(value)
        self.outermost.has_writes = True
        if cell.level is not self.level:
            self.overwritten.setdefault(cell, before)

    @contextlib.contextmanager
    def inside(self, *names: str) -> Iterator[None]:
        outside, self.scope = self.scope, (*self.scope, *names)
        try:
            yield
        finally:
            self.scope = outside

    def trace(
        self, function: ListFunction, parameters: Sequence[Parameter], sources: Sequence[Any]
    ) -> Tracing:
        inputs = [Value(each.aval, "an argument", self.level) for each in parameters]
        for x, source in zip(inputs, sources, strict=False):
            self.sources[x] = source.value if type(source) is Traced else source
        token = dispatch.ambient.set(self)
        try:
            pairs = zip(inputs, parameters, strict=True)
            results = function([self.wrap(x, each.kind, each.strides) for x, each in pairs])
            outputs = list(map(self.own, [*results, *(cell.value for cell in self.overwritten)]))
        except ValueError as error:
            if isinstance(error.__cause__, ContentsNeeded):  # NumPy blames it on a sequence
                raise error.__cause__ from None
            raise
        finally:
            dispatch.ambient.reset(token)
            self.level.is_open, self.life = False, None
            for cell, before in self.overwritten.items():
                cell.restore(before)
        inputs += [*self.captured.values(), *self.feeds.values()]
        whole = Trace(inputs, self.nodes, outputs)
        return Tracing(whole.pruned(), list(self.captured), list(self.overwritten))


def current_tracer() -> Tracer | None:
    tracer: Tracer | None = dispatch.ambient.get()
    return tracer


def active_tracer() -> Tracer:
    tracer = current_tracer()
    assert tracer
    return tracer


def is_symbolic(item: Any) -> bool:
    return type(item) in (Traced, Value) or (type(item) is Number and item.is_live)


def apply(operation: Operation, inputs: Sequence[Any]) -> Sequence[Any]:
    """Record the operation if it has to wait for the graph to run, and else run it now."""
    tracer = current_tracer()
    if tracer and (operation.is_stateful or any(map(is_symbolic, inputs))):
        return tracer.record(operation, inputs)
    return operation.run(inputs)


def trace_with(
    translator: Translator,
    function: ListFunction,
    parameters: Sequence[Parameter],
    sources: Sequence[Any] = (),
) -> Tracing:
    """With `sources`, the arrays or traced values that the parameters stand for, the function may
    ask for contents."""
    if outer := current_tracer():
        assert outer.life
        return Tracer(translator, outer.life).trace(function, parameters, sources)
    tracer = Tracer(translator, _Life())
    life = weakref.ref(tracer.life)
    tracing = tracer.trace(function, parameters, sources)
    for generation in range(3):  # what is left may be garbage
        if life():
            gc.collect(generation)
    if life():
        raise OpError(
            Status.BAD_GRAPH,
            "the function keeps a traced value, which has no contents, in an attribute, a global "
            "or an object that is no list, dict or dataclass; return it, or write it into an "
            "argument",
        )
    return tracing


def replay(traced: Trace, inputs: Sequence[Any]) -> dict[Value, Any]:
    """Apply a trace's operations to other inputs, be they arrays or traced. Gives every value."""
    known = dict(zip(traced.inputs, inputs, strict=True))
    for node in traced.nodes:
        with same_scope(node):
            outputs = apply(node.operation, look_up(node.inputs, known))
        known.update(zip(node.outputs, outputs, strict=True))
    return known


def same_scope(node: Node) -> contextlib.AbstractContextManager[None]:
    tracer = current_tracer()
    return tracer.inside(*node.scope) if tracer and node.scope else contextlib.nullcontext()
