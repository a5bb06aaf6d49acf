"""A run of nodes as one plan: one arena for the values in between, and one call into C."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from declops.graph.calls import Call
from declops.graph.folding import fold_constants
from declops.graph.fusing import FusingRecording
from declops.graph.nodes import Node, Value, values_in
from declops.inputs import as_array
from declops.memory import MemoryDesc, storage_of
from declops.planning import Tensor
from declops.planning.plan import Plan
from declops.planning.recording import Recording, Step
from declops.planning.storage import operand_tensor
from declops.planning.view import Buffer

_MAX_PLANS = 8  # one for each way that the inputs' strides have come


class Lowered(NamedTuple):
    plan: Plan
    fused_into: dict[Node, Node]


class _Fusion(NamedTuple):
    """A node that became part of the product that the node `host` began."""

    absorbed: Buffer  # the input that need no longer exist
    maker: Node  # of that input
    host: Node


class Segment:
    def __init__(self, nodes: Sequence[Node], needed_later: set[Value]) -> None:
        self.nodes = nodes
        made = [value for node in nodes for value in node.outputs]
        used = dict.fromkeys(value for node in nodes for value in values_in(node.inputs))
        inside = set(made)
        self.inputs = [value for value in used if value not in inside]
        self.outputs = [value for value in made if value in needed_later]
        self._plans: dict[Any, Lowered] = {}

    def lowered_for(self, arrays: Sequence[Any]) -> Lowered:
        key = tuple([(x.shape, x.strides, x.dtype) for x in arrays])
        lowered = self._plans.get(key)
        if lowered is None:
            lowered = self.lower(list(map(MemoryDesc.of, arrays)))
            self._plans = dict(list(self._plans.items())[1 - _MAX_PLANS :]) | {key: lowered}
        return lowered

    def run(self, inputs: Sequence[Any], seconds: dict[Node | None, float] | None = None) -> Any:
        """The outputs. With `seconds`, each node's time is added there."""
        arrays = [as_array(x, "an input of the graph") for x in inputs]
        plan = self.lowered_for(arrays).plan
        if seconds is None:
            return plan.run(arrays)
        outputs = [allocate() for allocate in plan.allocators]
        for owner, time in plan.program.time_steps((*arrays, *map(storage_of, outputs))):
            seconds[owner] += time
        return outputs

    def lower(self, descs: Sequence[MemoryDesc]) -> Lowered:
        """Fuses all that it can, and then again without the products that this would compute twice.

        Only the steps tell which those are: many gradients take a value merely for its shape.
        """
        shared: set[Node] = set()
        while True:
            recording, results, fusions = self._record(descs, shared)
            views = [*results, *(y.storage.view for y in results if y.storage)]
            steps = recording.steps_for(views)
            live = {view.buffer for step in steps for view in step.writes}
            if not (repeated := {each.maker for each in fusions.values() if each.absorbed in live}):
                break
            shared |= repeated
        recording.steps = fold_constants(steps, views)
        return Lowered(Plan(recording, results), {n: each.host for n, each in fusions.items()})

    def _record(
        self, descs: Sequence[MemoryDesc], shared: set[Node]
    ) -> tuple[Recording, list[Tensor], dict[Node, _Fusion]]:
        """Plan every node, and fuse nothing into the results of those that are `shared`."""
        recording = FusingRecording([None] * len(descs))
        makers: dict[Buffer, Node] = {}
        fusions: dict[Node, _Fusion] = {}
        with recording:
            tensors = {value: operand_tensor(descs[k], k) for k, value in enumerate(self.inputs)}
            for node in self.nodes:
                call, first_step, owner = node.operation, len(recording.steps), node
                assert isinstance(call, Call)
                inputs = [tensors[x] if isinstance(x, Value) else _constant(x) for x in node.inputs]
                if fused := recording.fuse(call.op, inputs, call.arguments):
                    absorbed, *results = fused
                    maker = makers[absorbed.buffer]
                    owner = fusions[maker].host if maker in fusions else maker
                    fusions[node] = _Fusion(absorbed.buffer, maker, owner)
                else:
                    results = recording.inline(call.op, inputs, call.arguments)
                for value, tensor in zip(node.outputs, results, strict=True):
                    tensors[value] = tensor
                    if makers.setdefault(tensor.buffer, node) in shared:
                        recording.share(tensor)
                steps = recording.steps
                steps[first_step:] = [_owned(step, owner) for step in steps[first_step:]]
        return recording, [tensors[value] for value in self.outputs], fusions


def _constant(item: Any) -> Any:
    """A tensor on the trace's own copy of an array."""
    if not isinstance(item, np.ndarray):
        return item
    strides = tuple(stride // item.itemsize for stride in item.strides)
    return Tensor(Buffer(item.nbytes, value=item), item.dtype, item.shape, strides)


def _owned(step: Step, node: Node) -> Step:
    """The step, with the node to charge for its time and to name in its error."""
    fault = step.fault and step.fault._replace(op_name=node.operation.name)
    return step._replace(owner=node, fault=fault)
