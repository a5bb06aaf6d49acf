"""Rewriting a trace so that it does less work for the same results."""

import collections
from collections.abc import Hashable
from typing import Any

import attrs

from declops.graph.idioms import recognised
from declops.graph.ir import Node, Trace, Value, values_in
from declops.graph.op_calls import call_of
from declops.schema.descriptor import Trait


def simplified(trace: Trace) -> Trace:
    return _pool_before_activating(recognised(_eliminate_common_subexpressions(trace)))


def _cse_key(node: Node) -> Hashable:
    """What is equal for calls with equal results, apart from a workspace that follows them."""
    call = call_of(node)
    if "training" in call.arguments and Trait.WORKSPACE in node.operation.traits:
        return call.op, repr({**call.arguments, "training": None}), *map(id, node.inputs)
    return *call.key, *map(id, node.inputs)


def _eliminate_common_subexpressions(trace: Trace) -> Trace:
    same: dict[Value, Value] = {}
    places: dict[Hashable, int] = {}
    nodes: list[Node] = []

    def renamed(items: Any) -> list[Any]:
        return [same.get(x, x) if type(x) is Value else x for x in items]

    for node in trace.nodes:
        if same:
            node = Node(node.operation, renamed(node.inputs), node.outputs, node.scope)
        place = len(nodes)
        if node.operation.is_pure:
            place = places.setdefault(_cse_key(node), place)
        if place == len(nodes):
            nodes.append(node)
            continue
        first = nodes[place]
        same.update(zip(node.outputs, first.outputs, strict=False))
        if further := node.outputs[len(first.outputs) :]:
            nodes[place] = Node(
                node.operation, node.inputs, [*first.outputs, *further], first.scope
            )
    return Trace(trace.inputs, nodes, renamed(trace.outputs))


def _pool_before_activating(trace: Trace) -> Trace:
    """max(f(x)) == f(max(x)) for monotonic f, so pool first: f then sees fewer elements, and so
    does its gradient."""
    if not any(Trait.MAX_POOL in node.operation.traits for node in trace.nodes):
        return trace
    operands = [x for node in trace.nodes for x in node.inputs]
    uses = collections.Counter(values_in([*operands, *trace.outputs]))
    monotonic = {
        node.outputs[0]: node
        for node in trace.nodes
        if Trait.MONOTONIC in node.operation.traits and uses[node.outputs[0]] == 1
    }
    nodes = []
    for node in trace.nodes:
        activation = monotonic.get(node.inputs[0]) if _thins_out(node) else None
        if activation and activation.inputs[0].aval == node.inputs[0].aval:
            pooled = Value(node.outputs[0].aval, node.operation.name)
            nodes.append(attrs.evolve(node, inputs=activation.inputs, outputs=[pooled]))
            node = attrs.evolve(activation, inputs=[pooled], outputs=node.outputs)
        nodes.append(node)
    return Trace(trace.inputs, nodes, trace.outputs).pruned()


def _thins_out(node: Node) -> bool:
    """Whether it takes fewer maxima than it has elements, and each of at least one of them."""
    if Trait.MAX_POOL not in node.operation.traits:
        return False
    call = call_of(node)
    sizes, padding = call.arguments["kernel_size"], call.arguments["padding"]
    reaches_in = padding == "same" or all(p < k for p, k in zip(padding, sizes, strict=True))
    is_dense = max(call.arguments["dilations"]) == 1 and 0 not in node.inputs[0].aval.shape
    return reaches_in and is_dense and max(call.arguments["strides"]) > 1
