"""Recognising an op where a trace spells it out in simpler ones.

Unlike the other rewrites, these know ops by name: what an op means is the very thing they match.
"""

from collections.abc import Sequence

from declops.graph.idioms import affine, attention, layers
from declops.graph.idioms.reading import Reader, Writer
from declops.graph.ir import Node, Trace

# By the name of the op that each starts from.
_IDIOMS = layers.IDIOMS | affine.IDIOMS | attention.IDIOMS


def recognised(trace: Trace) -> Trace:
    trace, written = _rewritten(trace, trace.nodes)
    return _rewritten(trace, written)[0]  # a softmax that was just found may be attention's


def _rewritten(trace: Trace, nodes: Sequence[Node]) -> tuple[Trace, list[Node]]:
    """By the idioms that start from these nodes. Also gives the new ones."""
    if not (starts := [node for node in nodes if node.name in _IDIOMS]):
        return trace, []
    reader, replacements = Reader(trace), dict[Node, list[Node]]()
    for start in starts:
        if reader.is_wide_float(start) and (match := _IDIOMS[start.name](reader, start)):
            old = reader.makers[match.result]
            match.write(writer := Writer(old.scope))
            last = writer.nodes[-1]
            if last.outputs[0].aval == match.result.aval:
                last.outputs = [match.result]
                replacements[old] = writer.nodes
    if not replacements:
        return trace, []
    every = [new for node in trace.nodes for new in replacements.get(node, [node])]
    written = [new for each in replacements.values() for new in each]
    return Trace(trace.inputs, every, trace.outputs).pruned(), written
