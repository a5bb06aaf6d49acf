"""`compile`: keeping a function's graphs, and finding the one that holds for a call."""

import functools
import sys
import warnings
import weakref
from collections.abc import Callable, Hashable
from typing import Any, cast

from declops.base.errors import OpError, Status
from declops.calls.dispatch import ambient
from declops.graph.graphs import Graph, Profile
from declops.graph.shortcuts import Shortcut, shortcut_for
from declops.graph.signatures import Arguments, is_known_by_identity, sort_arguments
from declops.native import glue

_MAX_GRAPHS = 512  # of one function; the oldest goes first

# So many traces for a changed value, in a tenth of the calls or more, earn a warning.
_RETRACES_TO_WARN = 8


class Compiled:
    """What `compile` gives. No lock is held while tracing, so two threads may both trace a new
    signature; each change to the tables is one operation on a dict."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        functools.update_wrapper(self, fn, updated=())
        self._fn = fn
        self._by_signature: dict[Hashable, tuple[Graph, ...]] = {}
        self._graphs: dict[Graph, list[Any]] = {}  # oldest first, with the objects fixed into each
        self._shortcuts: dict[bytes | None, Shortcut | None] = {}
        self._calls = self._retraces = 0
        self._has_warned = False

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if ambient.get():
            return self._fn(*args, **kwargs)  # it becomes part of the enclosing graph
        self._calls += 1
        key = None if kwargs else glue.describe(args)
        shortcut = self._shortcuts.get(key)
        if shortcut and (y := shortcut.run(args)) is not NotImplemented:
            return y
        arguments = sort_arguments(args, kwargs)
        graph, slots = self._find(arguments)
        result = graph._run(arguments, slots)
        if key and key not in self._shortcuts:
            if len(self._shortcuts) >= _MAX_GRAPHS:
                self._shortcuts.clear()
            self._shortcuts[key] = shortcut_for(graph, arguments, slots)
        return result

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> Any:
        """By name if it took its function's place, as a decorator does; never with its graphs."""
        name = getattr(self, "__qualname__", "")
        is_global = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if is_global else (Compiled, (self._fn,))

    def graph(self, /, *args: Any, **kwargs: Any) -> Graph:
        """The graph for these arguments, which is traced if it must be, but not run."""
        return self._find(sort_arguments(args, kwargs))[0]

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        return self.graph(*args, **kwargs).profile(*args, **kwargs)

    def _find(self, arguments: Arguments) -> tuple[Graph, list[Any]]:
        """A graph that holds, and the slots of its prologue."""
        graphs, change = self._by_signature.get(arguments.signature, ()), None
        for graph in graphs:
            if (slots := graph._admit(arguments)) is not None:
                if not (change := graph._state.change()):
                    return graph, slots
                break
        self._drop_stale()
        graph = Graph(self._fn, arguments)
        self._keep(graph, arguments.objects)
        if change:
            self._note_retrace(f"{change} keeps changing; pass it as an argument")
        elif graphs and graph._prologue.pins_floats:
            self._note_retrace(
                "the value of a float argument is needed, by `math`, `float` or an op's keyword; "
                "use operators, NumPy's functions or an op's inputs on it"
            )
        return graph, graph._prologue.slots

    def _keep(self, graph: Graph, objects: list[Any]) -> None:
        """Until one of the objects dies, or the graph is the oldest of too many."""
        alike = (old for old, held in list(self._graphs.items()) if _are_same(held, objects))
        if (old := next(alike, None)) and not old._state.change():
            graph._state = old._state  # so that one check serves both
        drop = functools.partial(_drop, weakref.ref(self), weakref.ref(graph))
        is_weak = [is_known_by_identity(x) and type(x).__weakrefoffset__ for x in objects]
        self._graphs[graph] = [
            weakref.ref(x, drop) if weak else lambda x=x: x
            for x, weak in zip(objects, is_weak, strict=True)
        ]
        self._by_signature[graph._signature] = graph, *self._by_signature.get(graph._signature, ())
        for oldest in list(self._graphs)[:-_MAX_GRAPHS]:
            self._drop(oldest)

    def _drop(self, graph: Graph) -> None:
        self._graphs.pop(graph, None)
        self._shortcuts.clear()
        graphs = self._by_signature.pop(graph._signature, ())
        if others := tuple(each for each in graphs if each is not graph):
            self._by_signature[graph._signature] = others

    def _drop_stale(self) -> None:
        """Which frees the weights that the function has been given others for."""
        graphs = list(self._graphs)
        stale = {state for state in {graph._state for graph in graphs} if state.change()}
        for graph in graphs:
            if graph._state in stale:
                self._drop(graph)

    def _note_retrace(self, cause: str) -> None:
        self._retraces += 1
        if self._retraces >= max(_RETRACES_TO_WARN, self._calls / 10) and not self._has_warned:
            self._has_warned = True
            name = getattr(self, "__name__", "a compiled function")
            message = f"{name} is traced again and again, which is slow, because {cause}"
            warnings.warn(message, RuntimeWarning, stacklevel=4)


def _are_same(references: list[Callable[[], Any]], objects: list[Any]) -> bool:
    return [id(reference()) for reference in references] == list(map(id, objects))


def _drop(owner: weakref.ref[Compiled], reference: weakref.ref[Graph], _: Any) -> None:
    if (compiled := owner()) and (graph := reference()):
        compiled._drop(graph)


class _Method(functools.partial[Any]):
    """A compiled function, bound to an object."""

    def graph(self, /, *args: Any, **kwargs: Any) -> Graph:
        return cast(Compiled, self.func).graph(*self.args, *args, **kwargs)._bound_to(*self.args)

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        return self.graph(*args, **kwargs).profile(*args, **kwargs)


def compile(fn: Callable[..., Any]) -> Compiled:
    """A function that does what `fn` does, by a graph traced once for each signature.

    It gives what `fn` would give now, in value, type and effect on its arguments, or raises an
    `OpError`. Only Python's own side effects, such as `print`, happen just when it is traced. Make
    weights read-only: they are then neither copied nor checked for changes.

    >>> compile(lambda x, y: ops.relu(x * y))(np.array([-1, 2]), 3)
    array([0, 6])
    """
    if not callable(fn):
        raise OpError(Status.BAD_INPUT, f"compile needs a function, not {type(fn).__name__}")
    return Compiled(fn)
