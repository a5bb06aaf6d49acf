"""Running a trace: as few plans as can be, and between them the nodes that no plan can hold."""

import itertools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from declops.graph.calls import Call
from declops.graph.nodes import Node, Trace, Value, look_up, values_in
from declops.graph.segments import Segment
from declops.graph.simplifying import simplified


def _can_be_planned(node: Node) -> bool:
    return isinstance(node.operation, Call) and node.operation.can_be_planned


class Executable:
    """A trace, ready to be called from any number of threads."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace = simplified(trace)
        needed = set(values_in(trace.outputs))
        backwards: list[tuple[Segment | Node, list[Value]]] = []
        for is_planned, group in itertools.groupby(reversed(trace.nodes), _can_be_planned):
            nodes = list(group)
            for stage in [Segment(nodes[::-1], needed)] if is_planned else nodes:
                last_used = set(values_in(stage.inputs)) - needed
                backwards.append((stage, list(last_used)))
                needed |= last_used
        self.stages = backwards[::-1]  # each with the values that nothing needs after it

        fresh = {value for node in trace.nodes for value in node.outputs}
        self._to_copy = []
        for k, output in enumerate(trace.outputs):
            if isinstance(output, Value) and output in fresh:
                fresh.remove(output)
            else:
                self._to_copy.append(k)

    def __call__(
        self, inputs: Sequence[Any], seconds: dict[Node | None, float] | None = None
    ) -> list[Any]:
        """The outputs, as new arrays. With `seconds`, each node's time is added there."""
        known = dict(zip(self.trace.inputs, inputs, strict=True))
        for stage, last_used in self.stages:
            operands = look_up(stage.inputs, known)
            if isinstance(stage, Segment):
                results = stage.run(operands, seconds)
            else:
                start = time.perf_counter()
                results = stage.operation.run(operands)
                if seconds is not None:
                    seconds[stage] += time.perf_counter() - start
            known.update(zip(stage.outputs, results, strict=True))
            for value in last_used:
                del known[value]
        outputs = look_up(self.trace.outputs, known)
        for k in self._to_copy:
            if isinstance(outputs[k], np.ndarray):
                outputs[k] = outputs[k].copy("K")
        return outputs
