"""A run of nodes as one plan: one arena for the values in between, and one call into C."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy import ndarray

from declops.base.cache import without_collection
from declops.base.memory import storage_of
from declops.base.rng import draw_keys
from declops.graph.fusing import find_fusions
from declops.graph.ir import Node, Value, look_up, values_in
from declops.planning import Tensor
from declops.planning.plan import Plan, Update
from declops.planning.recording import Recording
from declops.planning.view import Buffer

_MAX_PLANS = 8  # one for each way that the inputs' strides have come


Seeds: TypeAlias = tuple[int | None, ...]


class Lowered(NamedTuple):
    plan: Plan
    seeds: list[Seeds]  # of each random node


class Segment:
    """Its inputs are the arrays that its nodes need, and then an `rng` for each random node.

    `homes` has, for a value that may be left in one of the graph's inputs, that input. Such outputs
    come first.
    """

    def __init__(
        self, nodes: Sequence[Node], needed_later: set[Value], homes: Mapping[Value, Value]
    ) -> None:
        self.nodes = nodes
        made = dict.fromkeys(value for node in nodes for value in node.outputs)
        self._homes = {value: home for value, home in homes.items() if value in made}
        rngs = [node.inputs[-1] for node in nodes if node.operation.draws]
        used = [*self._homes.values(), *(x for node in nodes for x in _arrays_of(node))]
        self.arrays = [value for value in dict.fromkeys(values_in(used)) if value not in made]
        self.inputs = self.arrays + rngs
        self._results = [y for y in made if y in needed_later and y not in self._homes]
        self.outputs = [*self._homes, *self._results]
        self.fusions = find_fusions(nodes, needed_later)
        self._plans: dict[Any, Lowered] = {}

    def lowered_for(self, arrays: Sequence[Any]) -> Lowered:
        key = tuple([(x.shape, x.strides, x.dtype) for x in arrays])
        lowered = self._plans.get(key)
        if lowered is None:
            lowered = self._lower(arrays)
            self._plans = dict(list(self._plans.items())[1 - _MAX_PLANS :]) | {key: lowered}
        return lowered

    def run(self, inputs: Sequence[Any], seconds: dict[Node | None, float] | None = None) -> Any:
        """The outputs. With `seconds`, each node's time is added there."""
        count = len(self.arrays)
        # They were checked when they came in. A NumPy scalar or a Memory is still to be converted.
        operands = [x if type(x) is ndarray else np.asarray(x) for x in inputs[:count]]
        plan, seeds = self.lowered_for(operands)
        if plan.seeds:
            pairs = zip(inputs[count:], seeds, strict=True)
            operands.append(np.concatenate([draw_keys(rng, own) for rng, own in pairs if own]))
        outputs = [allocate() for allocate in plan.allocators]
        operands += map(storage_of, outputs) if plan.has_blocks else outputs
        if seconds is None:
            plan.program.run(tuple(operands))
        else:
            for owner, time in plan.program.time_steps(tuple(operands)):
                seconds[owner] += time
        return operands[: len(self._homes)] + outputs if self._homes else outputs

    def add_to_plan(self, known: dict[Value, Any]) -> list[Seeds]:
        """Record the nodes' steps. `known` has a tensor for each input, and gets the others'."""
        # A fusion is planned in the place of its last node, where all its terms are ready.
        fusions = {fusion.last: fusion for fusion in self.fusions}
        deferred = {node for each in self.fusions for node in (each.host, *each.followers[:-1])}
        drawn, seeds = Recording.current().seeds, []
        for node in self.nodes:
            if node in fusions:
                known[node.outputs[0]] = fusions[node].plan(known)
            elif node not in deferred:
                first_seed = len(drawn)
                results = node.operation.plan(look_up(_arrays_of(node), known), node)
                known.update(zip(node.outputs, results, strict=True))
                if node.operation.draws:
                    seeds.append(tuple(drawn[first_seed:]))
        return seeds

    @without_collection()
    def _lower(self, arrays: Sequence[Any]) -> Lowered:
        known: dict[Value, Any] = {}
        for k, (value, x) in enumerate(zip(self.arrays, arrays, strict=True)):
            strides = tuple([stride // x.itemsize for stride in x.strides])
            known[value] = Tensor(Buffer(operand=k), x.dtype, x.shape, strides)
        with Recording([None] * len(arrays)) as recording:
            seeds = self.add_to_plan(known)
        updates = [Update(known[home], known[value]) for value, home in self._homes.items()]
        return Lowered(Plan(recording, look_up(self._results, known), updates), seeds)


def _arrays_of(node: Node) -> Sequence[Any]:
    return node.inputs[:-1] if node.operation.draws else node.inputs
