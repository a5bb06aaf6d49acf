"""Looking back over a trace under way, at how a value was made."""

from collections.abc import Callable, Sequence
from typing import Any

from declops.calls import dispatch
from declops.graph.ir import Node, Value, look_up, values_in


class Lookback:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes, self._indexed = nodes, 0
        self._producers: dict[Value, Node] = {}
        self._contents: dict[Value, Any] = {}

    def producer(self, value: Value) -> Node | None:
        for node in self._nodes[self._indexed :]:
            self._producers.update(dict.fromkeys(node.outputs, node))
        self._indexed = len(self._nodes)
        return self._producers.get(value)

    def contents(self, value: Value, of_input: Callable[[Value], Any]) -> Any:
        """By running the nodes that lead to it, each once. None if an input has no contents, or if
        one of the nodes cannot be run twice."""
        known, pending = self._contents, [value]
        while pending:
            if (last := pending[-1]) in known:
                pending.pop()
            elif (node := self.producer(last)) is None:
                if (contents := of_input(last)) is None:
                    return None
                known[last] = contents
            elif node.operation.has_side_effects:
                return None
            elif missing := [x for x in values_in(node.inputs) if x not in known]:
                pending += missing
            else:
                with dispatch.untraced():
                    results = node.operation.run(look_up(node.inputs, known))
                known.update(zip(node.outputs, results, strict=True))
        return known[value]

    def are_equal(self, first: Value, second: Value) -> bool:
        """Whether the same calls made them, as when `x > 0` is written twice."""
        pending: list[tuple[Any, Any]] = [(first, second)]
        seen = set[tuple[Value, Value]]()
        while pending:
            a, b = pair = pending.pop()
            if a is b or (type(a) is type(b) is Value and pair in seen):
                continue
            p, q = (self.producer(x) if type(x) is Value else None for x in pair)
            if not (p and q and p.operation.is_pure and p.operation is q.operation):
                return False
            if p.outputs.index(a) != q.outputs.index(b):
                return False
            seen.add(pair)
            pending += zip(p.inputs, q.inputs, strict=True)
        return True
