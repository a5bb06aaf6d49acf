"""`compile`, and the graphs that it makes."""

import collections
import functools
import os
import sys
import threading
from array import ArrayType
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from declops.base.array_list import NDArrayList
from declops.base.arrays import as_array, is_dask_type
from declops.base.dtypes import as_dtype
from declops.base.errors import OpError, Status, require
from declops.base.trees import flatten, unflatten
from declops.graph.control import trace
from declops.graph.ir import AbstractValue, Node
from declops.graph.lowering import Segment
from declops.graph.printing import Printer
from declops.graph.running import Executable
from declops.graph.tracing import aval_of, current_tracer

MAX_GRAPHS = 64  # of one function; the oldest goes first
_PROFILED_RUNS = 5
_PYTHON_FLOAT = aval_of(0.0)

_tracing = threading.RLock()


def _renew_lock() -> None:
    global _tracing
    _tracing = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


def _is_array_like(leaf: Any) -> bool:
    kind = type(leaf)
    return (
        hasattr(kind, "__array__") or hasattr(kind, "__dlpack__") or kind in (memoryview, ArrayType)
    )


def _signature(args: Any, kwargs: Any) -> tuple[list[Any], Hashable, tuple[Any, ...]]:
    """The operands of a call; how its arguments are nested; and for each leaf its abstract value
    or, in a tuple, the value itself if that is fixed into the graph."""
    leaves, structure = flatten((args, kwargs))
    operands, described = [], []
    for leaf in leaves:
        if type(leaf) is np.ndarray and leaf.dtype.isnative:
            description: Any = (
                leaf.shape,
                leaf.dtype,
                False,
                False,
            )  # its AbstractValue, but quicker
        elif type(leaf) is float:
            description, leaf = _PYTHON_FLOAT, np.array(leaf)
        elif type(leaf) is int:
            description, leaf = aval_of(leaf), as_array(leaf, "an argument")
        elif isinstance(leaf, NDArrayList):
            description = AbstractValue()
        elif _is_array_like(leaf) or is_dask_type(type(leaf)):
            leaf = as_array(leaf, "an argument")
            description = aval_of(leaf)
        else:
            message = f"an argument of type {type(leaf).__name__} is no array and has no hash"
            require(isinstance(leaf, Hashable), Status.BAD_INPUT, message)
            described.append((leaf,))
            continue
        operands.append(leaf)
        described.append(description)
    return operands, structure, tuple(described)


class Graph:
    """A function traced for one signature. Print it to see its nodes."""

    def __init__(self, fn: Callable[..., Any], structure: Any, described: Sequence[Any]) -> None:
        self._name = getattr(fn, "__name__", type(fn).__name__)
        self._key = structure, described

        def function(values: list[Any]) -> list[Any]:
            pending = iter(values)
            leaves = [each[0] if len(each) == 1 else next(pending) for each in described]
            args, kwargs = unflatten(structure, leaves)
            results, self._result_structure = flatten(fn(*args, **kwargs))
            return results

        avals = [AbstractValue(*each) for each in described if len(each) > 1]
        for aval in avals:
            if aval.dtype is not None:
                as_dtype(aval.dtype, Status.BAD_INPUT)
        self._executable = Executable(trace(function, avals)[0])

    def _operands(self, args: Any, kwargs: Any) -> list[Any]:
        operands, *key = _signature(args, kwargs)
        message = f"this graph of {self._name} is for arguments of other shapes or types"
        require(tuple(key) == self._key, Status.BAD_GRAPH, message)
        return operands

    def _run(self, operands: Sequence[Any]) -> Any:
        return unflatten(self._result_structure, self._executable(operands))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._run(self._operands(args, kwargs))

    def _printer(self) -> Printer:
        stages = [each.work for each in self._executable.stages]
        fusions = [each for work in stages if isinstance(work, Segment) for each in work.fusions]
        return Printer({node: fusion.host for fusion in fusions for node in fusion.absorbed})

    def __str__(self) -> str:
        return "\n".join(self._printer().lines(self._name, self._executable.trace))

    __repr__ = __str__

    def profile(self, /, *args: Any, **kwargs: Any) -> "Profile":
        """Run a few times, and give each node's best time."""
        operands, nodes = self._operands(args, kwargs), self._executable.trace.nodes
        runs = [collections.defaultdict[Node | None, float](float) for _ in range(_PROFILED_RUNS)]
        for seconds in runs:
            self._executable(operands, seconds)
        printer = self._printer()
        list(printer.lines(self._name, self._executable.trace))  # numbers the values as str does
        rows = [(printer.line(node), min(run[node] for run in runs)) for node in nodes]
        copying = min(run[None] for run in runs)
        return Profile(rows + [("(copying results)", copying)] * bool(copying))


class Profile(list[tuple[str, float]]):
    """Each node's text and its seconds, in the order of the graph. It prints as a table."""

    def __repr__(self) -> str:
        total = sum(seconds for _, seconds in self)
        rows = [*self, ("total", total)]
        return "\n".join(f"{s * 1e6:9.1f} µs {s / (total or 1):4.0%}  {text}" for text, s in rows)


class Compiled:
    """What `compile` gives: a function that keeps a graph for each signature that it has met."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        functools.update_wrapper(self, fn, updated=())
        self._fn = fn
        self._graphs: dict[Hashable, Graph] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if current_tracer():
            return self._fn(*args, **kwargs)  # it becomes part of the enclosing graph
        operands, structure, described = _signature(args, kwargs)
        return self._graph_for(structure, described)._run(operands)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __reduce__(self) -> Any:
        """By name if it took its function's place, as a decorator does; never with its graphs."""
        name = getattr(self, "__qualname__", "")
        is_global = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if is_global else (Compiled, (self._fn,))

    def graph(self, /, *args: Any, **kwargs: Any) -> Graph:
        """The graph for these arguments, which is traced if it must be, but not run."""
        return self._graph_for(*_signature(args, kwargs)[1:])

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        return self.graph(*args, **kwargs).profile(*args, **kwargs)

    def _graph_for(self, structure: Hashable, described: tuple[Any, ...]) -> Graph:
        key = structure, described
        if graph := self._graphs.get(key):
            return graph
        with _tracing:
            graph = self._graphs.get(key) or Graph(self._fn, structure, described)
            self._graphs = dict(list(self._graphs.items())[1 - MAX_GRAPHS :]) | {key: graph}
        return graph


def compile(fn: Callable[..., Any]) -> Compiled:
    """A function that does what `fn` does, by a graph traced once for each signature.

    Arguments and results may be nested lists, tuples and dicts. Arrays, ints and floats among the
    arguments are traced; bools, strings, None and other objects are fixed into the graph, and so
    are copies of the arrays that `fn` closes over.

    >>> compile(lambda x, y: ops.relu(x * y))(np.array([-1, 2]), 3)
    array([0, 6])
    """
    if not callable(fn):
        raise OpError(Status.BAD_INPUT, f"compile needs a function, not {type(fn).__name__}")
    return Compiled(fn)
