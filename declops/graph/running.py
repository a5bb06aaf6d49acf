"""Running a trace: as few plans as can be, and between them the nodes that no plan can hold."""

import itertools
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from declops.graph.ir import Node, Trace, Value, values_in
from declops.graph.lowering import Segment
from declops.graph.op_calls import DrawKeys, OpCall
from declops.graph.rewrites import simplified


def _can_be_planned(node: Node) -> bool:
    return isinstance(node.operation, OpCall) and node.operation.can_be_planned


def _stages(trace: Trace) -> list[tuple[Segment | Node, set[Value]]]:
    """Segments and single nodes, each with the values that nothing needs after it."""
    # A DrawKeys takes its keys only when they are first used, so it need not cut a segment in two.
    nodes = sorted(trace.nodes, key=lambda node: not isinstance(node.operation, DrawKeys))
    needed = set(values_in(trace.outputs))
    backwards: list[tuple[Segment | Node, set[Value]]] = []
    for is_planned, group in itertools.groupby(reversed(nodes), _can_be_planned):
        run = list(group)
        for stage in [Segment(run[::-1], needed)] if is_planned else run:
            backwards.append((stage, set(values_in(stage.inputs)) - needed))
            needed |= backwards[-1][1]
    return backwards[::-1]


class _Stage(NamedTuple):
    """A run keeps what it knows in a list: the constants, the inputs, and each stage's outputs."""

    work: Segment | Node
    reads: list[int]
    releases: list[int]


class Executable:
    """A trace, ready to be called from any number of threads."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace = simplified(trace)
        stages = _stages(trace)
        used = [*(x for stage, _ in stages for x in stage.inputs), *trace.outputs]
        self._constants = [x for x in used if not isinstance(x, Value)]
        made = [value for stage, _ in stages for value in stage.outputs]
        slots = {id(x): k for k, x in enumerate([*self._constants, *trace.inputs, *made])}

        def slots_of(items: Any) -> list[int]:
            return [slots[id(item)] for item in items]

        self.stages = [_Stage(each, slots_of(each.inputs), slots_of(dead)) for each, dead in stages]
        self._results = slots_of(trace.outputs)
        fresh = set(slots_of(made))
        self._to_copy = []
        for k, slot in enumerate(self._results):
            if slot in fresh:
                fresh.remove(slot)
            else:
                self._to_copy.append(k)

    def __call__(
        self, inputs: Sequence[Any], seconds: dict[Node | None, float] | None = None
    ) -> list[Any]:
        """The outputs, as new arrays. With `seconds`, each node's time is added there."""
        known = [*self._constants, *inputs]
        for work, reads, releases in self.stages:
            operands = [known[slot] for slot in reads]
            if isinstance(work, Segment):
                known += work.run(operands, seconds)
            else:
                start = time.perf_counter()
                results = work.operation.run(operands)
                assert len(results) == len(work.outputs)
                known += results
                if seconds is not None:
                    seconds[work] += time.perf_counter() - start
            for slot in releases:
                known[slot] = None
        outputs = [known[slot] for slot in self._results]
        for k in self._to_copy:
            if isinstance(outputs[k], np.ndarray):
                outputs[k] = outputs[k].copy("K")
        return outputs
