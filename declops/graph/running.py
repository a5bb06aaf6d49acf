"""Running a trace: as few plans as can be, and between them the nodes that no plan can hold."""

import itertools
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from declops.graph.constants import as_tensor
from declops.graph.ir import Node, Trace, Value, look_up, values_in
from declops.graph.lowering import Segment
from declops.graph.op_calls import DrawKeys
from declops.graph.rewrites import simplified
from declops.planning import Tensor


def _stages(trace: Trace, homes: Mapping[Value, Value]) -> list[tuple[Segment | Node, set[Value]]]:
    """Segments and single nodes, each with the values that nothing needs after it."""
    # A DrawKeys takes its keys only when they are first used, so it need not cut a segment in two.
    nodes = sorted(trace.nodes, key=lambda node: not isinstance(node.operation, DrawKeys))
    needed = set(values_in([*trace.outputs, *homes.values()]))
    backwards: list[tuple[Segment | Node, set[Value]]] = []
    groups = itertools.groupby(reversed(nodes), lambda node: node.operation.can_be_planned)
    for is_planned, group in groups:
        run = list(group)
        # Only the last stage writes to the inputs, since nothing can fail after it.
        own_homes = {} if backwards else homes
        for stage in [Segment(run[::-1], needed, own_homes)] if is_planned else run:
            backwards.append((stage, set(values_in(stage.inputs)) - needed))
            needed |= backwards[-1][1]
    return backwards[::-1]


class _Stage(NamedTuple):
    """A run keeps what it knows in a list: the constants, the inputs, and each stage's outputs."""

    work: Segment | Node
    reads: list[int]
    releases: list[int]


class Executable:
    """A trace, ready to be called from any number of threads. Its first outputs are left in the
    inputs that `updated` numbers."""

    def __init__(self, trace: Trace, updated: Sequence[int] = ()) -> None:
        self.trace = trace = simplified(trace)
        self._updated = updated
        homes = {trace.outputs[place]: trace.inputs[k] for place, k in enumerate(updated)}
        returned = set(values_in(trace.outputs))  # an input among these is needed to the end
        stages = _stages(trace, {y: x for y, x in homes.items() if x not in returned})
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

    @property
    def can_be_planned(self) -> bool:
        """Whether it can be a part of a loop or a branch in the runtime."""
        ends = [*self.trace.inputs, *self.trace.outputs]
        is_static = all(
            type(x) is np.ndarray or (type(x) is Value and x.aval.is_static) for x in ends
        )
        return is_static and all(isinstance(stage.work, Segment) for stage in self.stages)

    @property
    def is_one_plan(self) -> bool:
        """Whether one call into C, on the inputs alone, makes all the results."""
        work = self.stages[0].work if len(self.stages) == 1 else None
        return isinstance(work, Segment) and work.inputs == work.arrays and not self._to_copy

    def plan(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        known: dict[Value, Any] = dict(zip(self.trace.inputs, inputs, strict=True))
        for stage in self.stages:
            assert isinstance(stage.work, Segment)
            stage.work.add_to_plan(known)
        return list(map(as_tensor, look_up(self.trace.outputs, known)))

    def __call__(
        self, inputs: Sequence[Any], seconds: dict[Node | None, float] | None = None
    ) -> list[Any]:
        """The other outputs, as new arrays. With `seconds`, each node's time is added there."""
        known = [*self._constants, *inputs]
        for work, reads, releases in self.stages:
            operands = [*map(known.__getitem__, reads)]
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
        outputs = [*map(known.__getitem__, self._results)]
        for k in self._to_copy:
            if isinstance(outputs[k], np.ndarray):
                outputs[k] = outputs[k].copy("K")
        if not self._updated:
            return outputs
        for k, output in zip(self._updated, outputs, strict=False):
            if output is not inputs[k]:
                inputs[k][...] = output
        return outputs[len(self._updated) :]
