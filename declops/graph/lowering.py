"""A run of nodes as one plan: one arena for the values in between, and one call into C."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from declops.base.arrays import as_array
from declops.base.memory import MemoryDesc, desc_of, storage_of
from declops.base.rng import draw_keys
from declops.graph.constant_folding import fold_constants
from declops.graph.fusing import find_fusions
from declops.graph.ir import Node, Value, values_in
from declops.graph.op_calls import call_of
from declops.planning import Tensor
from declops.planning.plan import Plan
from declops.planning.recording import Recording
from declops.planning.storage import operand_tensor
from declops.planning.view import Buffer, View

_MAX_PLANS = 8  # one for each way that the inputs' strides have come


Seeds: TypeAlias = tuple[int | None, ...]


class Lowered(NamedTuple):
    plan: Plan
    seeds: list[Seeds]  # of each random node


class Segment:
    """Its inputs are the arrays that its nodes need, and then an `rng` for each random node."""

    def __init__(self, nodes: Sequence[Node], needed_later: set[Value]) -> None:
        self.nodes = nodes
        made = [value for node in nodes for value in node.outputs]
        parts = [call_of(node).split_rng(node.inputs) for node in nodes]
        used = dict.fromkeys(value for arrays, _ in parts for value in values_in(arrays))
        inside = set(made)
        self.arrays = [value for value in used if value not in inside]
        self.inputs = self.arrays + [rng for _, rng in parts if rng is not None]
        self.outputs = [value for value in made if value in needed_later]
        self.fusions = find_fusions(nodes, needed_later)
        self._plans: dict[Any, Lowered] = {}

    def lowered_for(self, arrays: Sequence[Any]) -> Lowered:
        key = tuple([(x.shape, x.strides, x.dtype) for x in arrays])
        lowered = self._plans.get(key)
        if lowered is None:
            lowered = self._lower(list(map(desc_of, arrays)))
            self._plans = dict(list(self._plans.items())[1 - _MAX_PLANS :]) | {key: lowered}
        return lowered

    def run(self, inputs: Sequence[Any], seconds: dict[Node | None, float] | None = None) -> Any:
        """The outputs. With `seconds`, each node's time is added there."""
        count = len(self.arrays)
        operands = [as_array(x, "an input of the graph") for x in inputs[:count]]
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
        return outputs

    def _lower(self, descs: Sequence[MemoryDesc]) -> Lowered:
        tensors: dict[Value, Any] = {}

        def tensor_of(item: Any) -> Any:
            return tensors[item] if isinstance(item, Value) else _constant(item)

        # A fusion is planned in the place of its last node, where all its terms are ready.
        fusions = {fusion.last: fusion for fusion in self.fusions}
        deferred = {node for each in self.fusions for node in (each.host, *each.followers[:-1])}
        seeds = []
        with Recording([None] * len(descs)) as recording:
            recording.prefers_channels_last = True
            tensors.update({x: operand_tensor(descs[k], k) for k, x in enumerate(self.arrays)})
            for node in (each for each in self.nodes if each not in deferred):
                first_step, first_seed = len(recording.steps), len(recording.seeds)
                owner = fusions[node].host if node in fusions else node
                call = call_of(owner)
                arrays, rng = call.split_rng(owner.inputs)
                if node in fusions:
                    results = [fusions[node].plan(tensor_of)]
                else:
                    results = call.op._expand(list(map(tensor_of, arrays)), call.arguments)
                tensors.update(zip(node.outputs, results, strict=True))
                if rng is not None:
                    seeds.append(tuple(recording.seeds[first_seed:]))
                recording.steps[first_step:] = [
                    step._replace(owner=owner, op_name=call.name)
                    for step in recording.steps[first_step:]
                ]
        results = [tensors[value] for value in self.outputs]
        views: list[View] = [y for y in results if y is not None]
        views += [y.storage.view for y in views if y.storage]
        recording.steps = fold_constants(recording.steps_for(views), views)
        return Lowered(Plan(recording, results), seeds)


def _constant(item: Any) -> Any:
    """A tensor on the trace's own copy of an array."""
    if not isinstance(item, np.ndarray):
        return item
    strides = tuple(stride // item.itemsize for stride in item.strides)
    return Tensor(Buffer(item.nbytes, value=item), item.dtype, item.shape, strides)
