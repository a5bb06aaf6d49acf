"""A run of nodes as one plan: one arena for the values in between, and one call into C."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from declops.base.arrays import as_array
from declops.base.memory import MemoryDesc, desc_of, storage_of
from declops.base.rng import draw_keys
from declops.graph.constant_folding import fold_constants
from declops.graph.fusing import FusingRecording
from declops.graph.ir import Node, Value, values_in
from declops.graph.op_calls import OpCall
from declops.planning import Tensor
from declops.planning.plan import Plan
from declops.planning.storage import operand_tensor
from declops.planning.view import Buffer

_MAX_PLANS = 8  # one for each way that the inputs' strides have come


Seeds: TypeAlias = tuple[int | None, ...]


class Lowered(NamedTuple):
    plan: Plan
    fused_into: dict[Node, Node]
    seeds: list[Seeds]  # of each random node


class Segment:
    """Its inputs are the arrays that its nodes need, and then an `rng` for each random node."""

    def __init__(self, nodes: Sequence[Node], needed_later: set[Value]) -> None:
        self.nodes = nodes
        made = [value for node in nodes for value in node.outputs]
        parts = [_call_of(node).split_rng(node.inputs) for node in nodes]
        used = dict.fromkeys(value for arrays, _ in parts for value in values_in(arrays))
        inside = set(made)
        self.arrays = [value for value in used if value not in inside]
        self.inputs = self.arrays + [rng for _, rng in parts if rng is not None]
        self.outputs = [value for value in made if value in needed_later]
        self._plans: dict[Any, Lowered] = {}

    def lowered_for(self, arrays: Sequence[Any]) -> Lowered:
        key = tuple([(x.shape, x.strides, x.dtype) for x in arrays])
        lowered = self._plans.get(key)
        if lowered is None:
            lowered = self.lower(list(map(desc_of, arrays)))
            self._plans = dict(list(self._plans.items())[1 - _MAX_PLANS :]) | {key: lowered}
        return lowered

    def run(self, inputs: Sequence[Any], seconds: dict[Node | None, float] | None = None) -> Any:
        """The outputs. With `seconds`, each node's time is added there."""
        count = len(self.arrays)
        operands = [as_array(x, "an input of the graph") for x in inputs[:count]]
        plan, _, seeds = self.lowered_for(operands)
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

    def lower(self, descs: Sequence[MemoryDesc]) -> Lowered:
        """Fuses all that it can, and then again without the products that this would compute twice.

        Only the steps tell which those are: many gradients take a value merely for its shape.
        """
        shared: set[Node] = set()
        while True:
            with FusingRecording([None] * len(descs)) as recording:
                inputs = {x: operand_tensor(descs[k], k) for k, x in enumerate(self.arrays)}
                draft = _Draft(recording, inputs, shared)
                for node in self.nodes:
                    draft.add(node)
            results = [draft.tensors[value] for value in self.outputs]
            views = [y for y in results if y is not None]
            views += [y.storage.view for y in views if y.storage]
            steps = recording.steps_for(views)
            live = {view.buffer for step in steps for view in step.writes}
            if not (repeated := {draft.makers[buffer] for buffer in draft.absorbed & live}):
                break
            shared |= repeated
        recording.steps = fold_constants(steps, views)
        return Lowered(Plan(recording, results), draft.fused_into, draft.seeds)


class _Draft:
    """Plans node after node, and fuses nothing into the results of those that are `shared`."""

    def __init__(
        self, recording: FusingRecording, inputs: dict[Value, Any], shared: set[Node]
    ) -> None:
        self.recording, self.tensors, self.shared = recording, inputs, shared
        self.makers: dict[Buffer, Node] = {}
        self.absorbed: set[Buffer] = set()  # the results that fusion should have made needless
        self.fused_into: dict[Node, Node] = {}
        self.seeds: list[Seeds] = []

    def add(self, node: Node) -> None:
        call, recording, owner = _call_of(node), self.recording, node
        first_step, first_seed = len(recording.steps), len(recording.seeds)
        arrays, rng = call.split_rng(node.inputs)
        inputs = [self.tensors[x] if isinstance(x, Value) else _constant(x) for x in arrays]
        if fused := recording.fuse(call.op, inputs, call.arguments):
            absorbed, *results = fused
            self.absorbed.add(absorbed.buffer)
            maker = self.makers[absorbed.buffer]
            owner = self.fused_into[node] = self.fused_into.get(maker, maker)
        else:
            results = recording.inline(call.op, inputs, call.arguments)
        self.tensors.update(zip(node.outputs, results, strict=True))
        for tensor in results:
            if tensor is not None and self.makers.setdefault(tensor.buffer, node) in self.shared:
                recording.share(tensor)
        if rng is not None:
            self.seeds.append(tuple(recording.seeds[first_seed:]))
        steps = recording.steps
        steps[first_step:] = [
            each._replace(owner=owner, op_name=call.name) for each in steps[first_step:]
        ]


def _call_of(node: Node) -> OpCall:
    assert isinstance(node.operation, OpCall)
    return node.operation


def _constant(item: Any) -> Any:
    """A tensor on the trace's own copy of an array."""
    if not isinstance(item, np.ndarray):
        return item
    strides = tuple(stride // item.itemsize for stride in item.strides)
    return Tensor(Buffer(item.nbytes, value=item), item.dtype, item.shape, strides)
