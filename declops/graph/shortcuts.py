"""A repeated call of a compiled function on plain arrays and numbers, straight to its one plan.

The usual way, by signature, graph and stages, takes longer than NumPy does for a small function.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from declops.graph.graphs import Graph
from declops.graph.lowering import Segment
from declops.graph.signatures import Arguments
from declops.native import glue
from declops.planning.plan import Plan


class Shortcut:
    """It holds for all arguments that `glue.describe` describes alike."""

    def __init__(self, graph: Graph, args: Sequence[Any], segment: Segment, slots: Any) -> None:
        self._watches, self._prologue = graph._state.watches, graph._prologue
        self._numbers = [k for k, x in enumerate(args) if type(x) is not np.ndarray]
        # Among the arguments, and after them the slots of the prologue.
        places = [k for k in range(len(args)) if k not in self._numbers]
        places += [len(args) + slot for slot in graph._feeds]
        traced = graph._executable.trace
        self._operands = [places[traced.inputs.index(value)] for value in segment.arrays]
        self.plan: Plan = segment.lowered_for(
            [np.asarray([*args, *slots][k]) for k in self._operands]
        ).plan
        self._order = list(map(segment.outputs.index, traced.outputs))
        effects = graph._effects
        self._deliver = effects.deliver if effects.structure or effects.kinds else None

    def run(self, args: Sequence[Any]) -> Any:
        """NotImplemented if the graph no longer holds."""
        if glue.first_change(self._watches) is not None:
            return NotImplemented
        if not self._numbers:
            operands = [*map(args.__getitem__, self._operands)]
        elif (slots := self._prologue.run([*map(args.__getitem__, self._numbers)])) is not None:
            operands = [*map(np.asarray, map([*args, *slots].__getitem__, self._operands))]
        else:
            return NotImplemented
        outputs = [*map(operator.call, self.plan.allocators)]
        self.plan.program.run((*operands, *outputs))
        if self._deliver:
            return self._deliver([*map(outputs.__getitem__, self._order)], None)
        return outputs[0]


def shortcut_for(graph: Graph, arguments: Arguments, slots: Any) -> Shortcut | None:
    """If the graph is one plan, which gives all its results and changes nothing."""
    args, executable, effects = arguments.tree[0], graph._executable, graph._effects
    arrays = [id(x) for x in args if type(x) is np.ndarray]
    numbers = [x for x in args if type(x) in (int, float) or isinstance(x, np.number | np.bool_)]
    is_plain = arrays == [*map(id, arguments.operands)] and len(arrays + numbers) == len(args)
    if not is_plain or effects.written or effects.changed or not executable.is_one_plan:
        return None
    segment = executable.stages[0].work
    assert isinstance(segment, Segment)
    shortcut = Shortcut(graph, args, segment, slots)
    return None if shortcut.plan.has_blocks else shortcut
