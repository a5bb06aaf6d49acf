"""A function as it was traced for one signature, and what has to hold for that to serve again."""

import collections
import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from declops.base import trees
from declops.base.cache import without_collection
from declops.base.errors import OpError, Status
from declops.graph.effects import Effects, observe
from declops.graph.ir import Node
from declops.graph.lowering import Segment
from declops.graph.numbers import Number, Prologue, plain
from declops.graph.printing import Printer
from declops.graph.running import Executable
from declops.graph.signatures import LIST, Arguments, Fixed, sort_arguments
from declops.graph.state.resources import Resources
from declops.graph.state.undoing import undoing_escapes
from declops.graph.state.walking import Walk
from declops.graph.state.watches import State
from declops.graph.traced import Traced
from declops.graph.tracing import active_tracer, parameter_for
from declops.graph.translation import trace
from declops.graph.writing_back import Targets

_PROFILED_RUNS = 5


class Graph:
    """A function traced for one signature. Print it to see its nodes."""

    _leading: tuple[Any, ...] = ()  # the object, in a method's graph
    _effects: Effects
    _feeds: list[int]  # the prologue's slots that are inputs
    _strides: list[Any] | None  # of the arguments, if they decide what a write reaches

    @without_collection()
    def __init__(self, fn: Callable[..., Any], arguments: Arguments) -> None:
        self._fn, self._name = fn, getattr(fn, "__name__", type(fn).__name__)
        self._signature = arguments.signature
        self._prologue = Prologue(arguments.numbers)
        walk = Walk([fn, *arguments.objects])
        self._state = State(walk.watches)
        resources = Resources(walk, self._prologue)

        def function(values: list[Any]) -> list[Any]:
            tracer = active_tracer()
            tracer.renewed = resources.renewed
            args, kwargs = tree = self._stand_ins(arguments, values, resources)
            self._effects, outputs = observe(lambda: fn(*args, **kwargs), tree)
            resources.check()
            if any(map(_may_hide_a_number, outputs)):
                for slot, number in enumerate(arguments.numbers):
                    if isinstance(number, int | float | np.generic):
                        plain(Number(self._prologue, slot))
            outputs = list(map(tracer.own, outputs))
            self._feeds = list(tracer.feeds)
            self._strides = _strides_of(arguments) if tracer.has_writes else None
            return outputs

        parameters = list(map(parameter_for, arguments.operands))
        try:
            with undoing_escapes(walk.stores):
                traced = trace(function, parameters).trace
        finally:
            self._prologue.close()
        is_operand = [type(each) is tuple or each is LIST for each in arguments.signature[1:]]
        self._operand_leaves = [k for k, yes in enumerate(is_operand) if yes]
        self._written = list(map(self._operand_leaves.index, self._effects.written))
        self._executable = Executable(traced, self._written)

    def _stand_ins(self, arguments: Arguments, values: list[Any], resources: Resources) -> Any:
        structure, *described = arguments.signature
        operands, objects = iter(values), iter(arguments.objects)
        slots = iter(range(len(arguments.numbers)))

        def stand_in(description: Any) -> Any:
            if isinstance(description, Fixed):
                return next(objects)
            if not isinstance(description, type):
                return next(operands)
            if issubclass(description, int | float | np.generic):
                return Number(self._prologue, next(slots))
            return resources.stand_in(next(slots))

        return trees.unflatten(structure, map(stand_in, described))

    def _admit(self, arguments: Arguments) -> list[Any] | None:
        """The prologue's slots, if the graph holds for these arguments of its signature."""
        if self._strides is not None and self._strides != _strides_of(arguments):
            return None
        return self._prologue.run(arguments.numbers)

    def _run(self, arguments: Arguments, slots: Sequence[Any]) -> Any:
        inputs = [*arguments.operands, *map(slots.__getitem__, self._feeds)]
        if self._effects.changed:
            self._effects.check(arguments.tree)
        if not self._written:
            return self._effects.deliver(self._executable(inputs), arguments.tree)
        given = [arguments.leaves[k] for k in self._operand_leaves]
        others = [
            x if isinstance(x, np.ndarray) else y for x, y in zip(given, inputs, strict=False)
        ]
        for k in self._written:
            others[k] = None
        written = [given[k] for k in self._written], [inputs[k] for k in self._written]
        targets = Targets(*written, others + self._state.arrays)
        for k, array in zip(self._written, targets.arrays, strict=True):
            inputs[k] = array
        outputs = self._executable(inputs)
        targets.finish()
        return self._effects.deliver(outputs, arguments.tree)

    def _checked(self, args: Any, kwargs: Any) -> tuple[Arguments, list[Any]]:
        arguments = sort_arguments((*self._leading, *args), kwargs)
        slots = self._admit(arguments) if arguments.signature == self._signature else None
        if slots is None:
            message = (
                f"this graph of {self._name} is for arguments of other shapes, types or values"
            )
            raise OpError(Status.BAD_GRAPH, message)
        if name := self._state.change():
            message = f"{name} has changed since this graph of {self._name} was traced"
            raise OpError(Status.BAD_GRAPH, f"{message}; call the compiled function itself")
        return arguments, slots

    def _bound_to(self, instance: Any) -> Self:
        bound = copy.copy(self)
        bound._leading = (instance,)
        return bound

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._run(*self._checked(args, kwargs))

    def _printer(self) -> Printer:
        stages = [each.work for each in self._executable.stages]
        fusions = [each for work in stages if isinstance(work, Segment) for each in work.fusions]
        return Printer({node: fusion.host for fusion in fusions for node in fusion.absorbed})

    def __str__(self) -> str:
        return "\n".join(self._printer().lines(self._name, self._executable.trace))

    __repr__ = __str__

    def profile(self, /, *args: Any, **kwargs: Any) -> "Profile":
        """Run a few times, on copies of what it writes to, and give each node's best time."""
        arguments, slots = self._checked(args, kwargs)
        runs = [collections.defaultdict[Node | None, float](float) for _ in range(_PROFILED_RUNS)]
        for seconds in runs:
            operands = [
                x.copy("K") if k in self._written else x for k, x in enumerate(arguments.operands)
            ]
            self._executable([*operands, *[slots[k] for k in self._feeds]], seconds)
        printer, traced = self._printer(), self._executable.trace
        list(printer.lines(self._name, traced))  # numbers the values as str does
        rows = [
            (node.name, printer.line(node), min(run[node] for run in runs)) for node in traced.nodes
        ]
        copying = min(run[None] for run in runs)
        return Profile(rows + [("(copying results)", "(copying results)", copying)] * bool(copying))


def _strides_of(arguments: Arguments) -> list[Any]:
    return [x.strides for x in arguments.operands if type(x) is np.ndarray]


def _may_hide_a_number(result: Any) -> bool:
    """Whether it is an object that is no tree, and so is returned as it was traced."""
    return type(result) not in (Traced, Number) and not (
        result is None or isinstance(result, str | int | float | np.ndarray | np.generic)
    )


class Profile(list[tuple[str, float]]):
    """Each node's text and its seconds, in the order of the graph. It prints as a table.

    `by_op` has the seconds of all the nodes of each op, largest first, and prints likewise.
    """

    def __init__(self, rows: Sequence[tuple[str, str, float]]) -> None:
        super().__init__((text, seconds) for _, text, seconds in rows)
        totals = collections.defaultdict[str, float](float)
        for name, _, seconds in rows:
            totals[name] += seconds
        self.by_op = _Totals(sorted(totals.items(), key=lambda pair: -pair[1]))

    def __repr__(self) -> str:
        has_repeats = len(self.by_op) < len(self)
        return _table(self) + f"\n\nBy op:\n{self.by_op!r}" * has_repeats


class _Totals(dict[str, float]):
    def __repr__(self) -> str:
        return _table(list(self.items()))


def _table(rows: Sequence[tuple[str, float]]) -> str:
    total = sum(seconds for _, seconds in rows)
    rows = [*rows, ("total", total)]
    return "\n".join(f"{s * 1e6:9.1f} µs {s / (total or 1):4.0%}  {text}" for text, s in rows)
