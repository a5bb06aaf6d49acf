"""A model's graph as a list of calls, and evaluating it on arrays or traced values."""

import itertools
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from declops.base.errors import OpError, Status
from declops.graph.refusals import ContentsNeeded
from declops.graph.traced import Traced
from declops.onnx.reading import Unsupported, shown

Scope: TypeAlias = MutableMapping[str, Any]

# What NumPy and Python raise when a node's inputs or attributes make no sense.
SYMPTOMS = ValueError, TypeError, LookupError, ArithmeticError, AttributeError, MemoryError


class Node(NamedTuple):
    """The name "" stands for an absent input or output."""

    function: Callable[..., Any]
    inputs: Sequence[str]
    outputs: Sequence[str]
    label: str
    bodies: Mapping[str, "Graph"] = {}

    @property
    def needs(self) -> list[str]:
        return [*self.inputs, *(name for body in self.bodies.values() for name in body.captured)]

    def run(self, scope: Scope) -> None:
        bodies = {name: Body(graph, scope) for name, graph in self.bodies.items()}
        try:
            results = self.function(*map(scope.__getitem__, self.inputs), **bodies)
        except ContentsNeeded:
            raise
        except SYMPTOMS as error:
            status = error.status if isinstance(error, OpError) else Status.BAD_GRAPH
            raise OpError(status, f"{self.label}: {str(error) or type(error).__name__}") from error
        results = results if isinstance(results, list | tuple) else (results,)
        for name, y in itertools.zip_longest(self.outputs, results):
            if name and y is None:
                raise Unsupported(f"the output {shown(name)} of {self.label}")
            if name:
                scope[name] = y if type(y) in (Traced, np.ndarray) else np.asarray(y)


class Graph(NamedTuple):
    inputs: Sequence[str]
    constants: dict[str, Any]
    nodes: Sequence[Node]
    outputs: Sequence[str]
    captured: Sequence[str]  # of the graphs around it
    declared: Sequence[tuple[list[int], Any]]  # the outputs' shapes and types, as far as it says


class Body(NamedTuple):
    """A graph, as a function."""

    graph: Graph
    outer: Scope

    def __call__(self, *inputs: Any) -> list[Any]:
        scope = {name: self.outer[name] for name in self.graph.captured} | self.graph.constants
        scope.update(zip(self.graph.inputs, inputs, strict=True))
        for node in self.graph.nodes:
            node.run(scope)
        return [scope[name] for name in self.graph.outputs]
