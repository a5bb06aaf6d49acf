"""Recognising an op where a trace spells it out in simpler ones.

Unlike the other rewrites, these know ops by name: what an op means is the very thing they match.
"""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from declops.graph.idioms import affine, attention, layers
from declops.graph.idioms.reading import Match, Reader, Writer
from declops.graph.ir import Node, Trace

# By the name of the op that each starts from. Attention comes second, since it needs its softmax.
Idioms: TypeAlias = Mapping[str, Callable[[Reader, Node], Match | None]]
_PASSES: tuple[Idioms, ...] = layers.IDIOMS | affine.IDIOMS, attention.IDIOMS


def recognised(trace: Trace) -> Trace:
    for idioms in _PASSES:
        if starts := [node for node in trace.nodes if node.name in idioms]:
            trace = _rewritten(trace, starts, idioms)
    return trace


def _rewritten(trace: Trace, starts: list[Node], idioms: Idioms) -> Trace:
    reader, replacements = Reader(trace), dict[Node, list[Node]]()
    for start in starts:
        if reader.is_wide_float(start) and (match := idioms[start.name](reader, start)):
            old = reader.makers[match.result]
            match.write(writer := Writer(old.scope))
            last = writer.nodes[-1]
            if last.outputs[0].aval == match.result.aval:
                last.outputs = [match.result]
                replacements[old] = writer.nodes
    if not replacements:
        return trace
    nodes = [new for node in trace.nodes for new in replacements.get(node, [node])]
    return Trace(trace.inputs, nodes, trace.outputs).pruned()
