"""A trace as text."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from declops.graph.ir import Node, Trace, Value
from declops.graph.traced import aval_of


class Printer:
    """Numbers the values in the order that they appear."""

    def __init__(self, fused_into: Mapping[Node, Node]) -> None:
        self._fused_into = fused_into
        self._numbers: dict[Value, int] = {}

    def name(self, item: Any) -> str:
        if isinstance(item, Value):
            return f"%{self._numbers.setdefault(item, len(self._numbers))}"
        if isinstance(item, np.ndarray):
            return f"{item.tolist()}" if 0 < item.size <= 4 else f"constant {aval_of(item)}"
        return repr(item)

    def typed(self, values: Any) -> str:
        return ", ".join(f"{self.name(value)}: {value.aval}" for value in values)

    def line(self, node: Node) -> str:
        inputs = list(itertools.dropwhile(lambda x: x is None, reversed(node.inputs)))[::-1]
        operands = ", ".join([*map(self.name, inputs), *node.operation.details()])
        text = f"{self.typed(node.outputs)} = {node.operation.name}({operands})"
        host = self._fused_into.get(node)
        return f"{text}  # fused into {self.name(host.outputs[0])}" if host else text

    def lines(self, name: str, trace: Trace, indent: str = "") -> Iterator[str]:
        yield f"{indent}{name}({self.typed(trace.inputs)}):"
        scope: tuple[str, ...] = ()
        for node in trace.nodes:
            for depth, label in enumerate(node.scope, 1):
                if node.scope[:depth] != scope[:depth]:
                    yield f"{indent}{'    ' * depth}scope {label}:"
            scope = node.scope
            inner = indent + "    " * (1 + len(scope))
            yield inner + self.line(node)
            for label, part in node.operation.parts().items():
                yield from self.lines(label, part, inner + "    ")
        yield f"{indent}    return {', '.join(map(self.name, trace.outputs))}"
