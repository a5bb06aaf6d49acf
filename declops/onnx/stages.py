"""Running a graph by compiled stages. Most models are one.

A stage ends at a node whose shapes depend on traced values, as those of `NonZero` do. That node
runs by plain calls, and the next stage is compiled for the shapes that it turns out to give.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.graph.compiling import compile
from declops.graph.refusals import ContentsNeeded
from declops.graph.traced import Traced
from declops.onnx.graphs import Graph, Scope
from declops.onnx.table import unrolling_briefly

_MAX_FIXED = 64  # elements


class _Fixed:
    """A few numbers that are fixed into a stage, as what follows from shapes must be."""

    def __init__(self, array: Array) -> None:
        self.array = np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)
        self._key = array.dtype, array.shape, array.tobytes()

    def __eq__(self, other: object) -> bool:
        return type(other) is _Fixed and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


def _opened(x: Any) -> Any:
    return x.array if type(x) is _Fixed else x


class Stages:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._stages: dict[int, Callable[..., Any]] = {}  # by their first nodes
        self._last_uses = {name: k for k, node in enumerate(graph.nodes) for name in node.needs}
        self._last_uses |= dict.fromkeys(graph.outputs, len(graph.nodes))

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        graph, start = self._graph, 0
        live = dict(zip(graph.inputs, inputs, strict=True))
        while True:
            if start not in self._stages:
                self._stages[start] = compile(functools.partial(self._trace, start))
            start, live = self._stages[start](live)
            if start == len(graph.nodes):
                return [np.asarray(y, order="C") for y in live]
            node = graph.nodes[start]
            is_branch = "then_branch" in node.bodies
            if is_branch and type(live.get(name := node.inputs[0])) is np.ndarray:
                live[name] = _Fixed(live[name])  # so that the branch is compiled too
                continue
            scope = self._scope(live)
            with np.errstate(all="ignore"):
                node.run(scope)
            live |= {name: scope[name] for name in node.outputs if name}
            live = {name: x for name, x in live.items() if self._last_uses.get(name, 0) > start}
            start += 1

    def _scope(self, live: Mapping[str, Any]) -> Scope:
        return self._graph.constants | {name: _opened(x) for name, x in live.items()}

    def _trace(self, start: int, live: Mapping[str, Any]) -> tuple[int, Any]:
        """Where the stage ends, and the values that are needed after it."""
        graph, scope = self._graph, self._scope(live)
        with np.errstate(all="ignore"), unrolling_briefly():
            for end in range(start, len(graph.nodes)):
                try:
                    graph.nodes[end].run(scope)
                except ContentsNeeded:
                    return end, {
                        name: x if type(x) is Traced or x.size > _MAX_FIXED else _Fixed(x)
                        for name, x in scope.items()
                        if self._last_uses.get(name, -1) >= end and name not in graph.constants
                    }
        return len(graph.nodes), [scope[name] for name in graph.outputs]
