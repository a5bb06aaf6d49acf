"""Rewriting a trace so that it does less work for the same results."""

import collections
from collections.abc import Hashable
from typing import Any

import attrs

from declops.base import dtypes
from declops.base.arrays import PYTHON_SCALARS
from declops.graph.ir import Node, Trace, Value, values_in
from declops.graph.op_calls import OpCall
from declops.registry import registry
from declops.schema.arguments import resolve_arguments
from declops.schema.descriptor import Trait


def simplified(trace: Trace) -> Trace:
    for rewrite in _activations_apart, _without_repeats, _slopes_from_results, _pooling_first:
        trace = rewrite(trace)
    return trace


def _plain_call(node: Node) -> OpCall | None:
    """The node's operation, if that is an op whose results follow from its inputs alone."""
    call = node.operation
    if isinstance(call, OpCall) and call.can_be_planned and not call.op.descriptor.uses_rng:
        return call
    return None


def _has_trait(node: Node, trait: Trait) -> bool:
    call = _plain_call(node)
    return call is not None and trait in call.op.descriptor._traits


def _activations_apart(trace: Trace) -> Trace:
    """A convolution's activation as a node of its own, whose gradient then finds its input at hand.
    If nothing needs that input, the two are fused again."""
    nodes = []
    for node in trace.nodes:
        call, y = _plain_call(node), node.outputs[:1]
        name = call and call.name == "convolution_forward" and call.arguments["activation"]
        if call and name and y[0].form.dtype != dtypes.FLOAT16:  # which would be rounded twice
            op, sums = registry[name], Value(y[0].form, call.name)
            convolution = OpCall(call.op, {**call.arguments, "activation": None})
            activation = OpCall(op, resolve_arguments(op.descriptor, (), (), {}))
            convolution.infer(node.inputs)
            activation.infer([sums])
            nodes.append(Node(convolution, node.inputs, [sums], node.scope))
            node = Node(activation, [sums], y, node.scope)
        nodes.append(node)
    return Trace(trace.inputs, nodes, trace.outputs)


def _job(call: OpCall, inputs: list[Any]) -> Hashable:
    """What is equal for calls with equal results. A call of `lstm_forward` for training, such as
    its gradient makes, gives those of the plain one and then a workspace."""
    arguments = (
        {**call.arguments, "training": True} if call.name == "lstm_forward" else call.arguments
    )
    operands = [repr(x) if type(x) in PYTHON_SCALARS else id(x) for x in inputs]
    return call.op, repr(arguments), *operands


def _without_repeats(trace: Trace) -> Trace:
    same: dict[Value, Value] = {}
    places: dict[Hashable, int] = {}
    nodes: list[Node] = []

    def renamed(items: Any) -> list[Any]:
        return [same.get(x, x) if isinstance(x, Value) else x for x in items]

    for node in trace.nodes:
        inputs, call = renamed(node.inputs), _plain_call(node)
        place = places.setdefault(_job(call, inputs), len(nodes)) if call else len(nodes)
        if place == len(nodes):
            nodes.append(attrs.evolve(node, inputs=inputs))
            continue
        first = nodes[place]
        same.update(zip(node.outputs, first.outputs, strict=False))
        if further := node.outputs[len(first.outputs) :]:
            nodes[place] = Node(node.operation, inputs, [*first.outputs, *further], first.scope)
    return Trace(trace.inputs, nodes, renamed(trace.outputs))


def _slopes_from_results(trace: Trace) -> Trace:
    """`relu_bp` is as well served by the result of `relu`, whose input can then be fused away.
    That holds for a `min_value` of 0; another may be rounded up in the result."""
    rectified: dict[int, Value] = {}
    nodes = []
    for node in trace.nodes:
        call = _plain_call(node)
        if call and call.name in ("relu", "relu_bp") and call.arguments["min_value"] == 0:
            x, *grad = node.inputs
            if not grad and x.form.dtype.kind == "f":
                rectified[id(x)] = node.outputs[0]
            elif grad and id(x) in rectified:
                node = attrs.evolve(node, inputs=[rectified[id(x)], *grad])
        nodes.append(node)
    return Trace(trace.inputs, nodes, trace.outputs)


def _pooling_first(trace: Trace) -> Trace:
    """The maximum of a rising function is that function of the maximum, of which there are fewer.

    A gradient then runs backwards through the activation at the smaller size too.
    """
    operands = [x for node in trace.nodes for x in node.inputs]
    uses = collections.Counter(values_in([*operands, *trace.outputs]))
    rising = {
        node.outputs[0]: node
        for node in trace.nodes
        if _has_trait(node, Trait.MONOTONIC) and uses[node.outputs[0]] == 1
    }
    nodes = []
    for node in trace.nodes:
        activation = rising.get(node.inputs[0]) if _thins_out(node) else None
        if activation and activation.inputs[0].form == node.inputs[0].form:
            pooled = Value(node.outputs[0].form, node.operation.name)
            nodes.append(attrs.evolve(node, inputs=activation.inputs, outputs=[pooled]))
            node = attrs.evolve(activation, inputs=[pooled], outputs=node.outputs)
        nodes.append(node)
    return Trace(trace.inputs, nodes, trace.outputs).pruned()


def _thins_out(node: Node) -> bool:
    """Whether it takes fewer maxima than it has elements, and each of at least one of them."""
    call = _plain_call(node)
    if not call or not _has_trait(node, Trait.MAX_POOL):
        return False
    sizes, padding = call.arguments["kernel_size"], call.arguments["padding"]
    reaches_in = padding == "same" or all(p < k for p, k in zip(padding, sizes, strict=True))
    is_dense = max(call.arguments["dilations"]) == 1 and 0 not in node.inputs[0].form.shape
    return reaches_in and is_dense and max(call.arguments["strides"]) > 1
