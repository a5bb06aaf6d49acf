"""Choosing epilogues: the additions and the activation that join the product before them."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from declops.base import dtypes
from declops.graph.ir import Node, Value, values_in
from declops.graph.op_calls import call_of, has_trait
from declops.graph.tracing import aval_of
from declops.planning import Tensor
from declops.planning.epilogue import Epilogue
from declops.schema.descriptor import Trait


class Fusion(NamedTuple):
    """Nodes that are planned as one. Each follower is the only user of the result before it."""

    host: Node
    followers: tuple[Node, ...] = ()

    @property
    def last(self) -> Node:
        return self.followers[-1] if self.followers else self.host

    @property
    def absorbed(self) -> list[Node]:
        """The followers that are more than a view."""
        return [node for node in self.followers if not has_trait(node, Trait.TRANSPOSE)]

    def plan(self, tensor_of: Callable[[Any], Any]) -> Tensor:
        """The last node's result."""
        x = self.host.outputs[0]
        axes = list(range(len(x.aval.desc.shape)))  # x is the host's result, transposed by these
        terms, activation = [], None
        for node in self.followers:
            call = call_of(node)
            if has_trait(node, Trait.TRANSPOSE):
                axes = [axes[k] for k in call.arguments["axis"] or reversed(range(len(axes)))]
            elif has_trait(node, Trait.ADDITION):
                term = tensor_of(_other_input(node, x))
                if (axis := call.arguments.get("axis")) is not None:
                    term = term.ravel()[..., *[None] * (len(axes) - 1 - axis % len(axes))]
                terms.append(term.broadcast_to(x.aval.shape).untranspose(axes))
            else:
                activation = functools.partial(call.op, **call.arguments)
            x = node.outputs[0]
        bias, residual, *_ = *terms, None, None
        call = call_of(self.host)
        arguments = {**call.arguments, "epilogue": Epilogue(bias, residual, activation)}
        result: Tensor = call.op._expand(list(map(tensor_of, self.host.inputs)), arguments)[0]
        return result.transpose(axes)


def find_fusions(nodes: Sequence[Node], needed_later: Collection[Value]) -> list[Fusion]:
    uses = collections.Counter(value for node in nodes for value in values_in(node.inputs))
    growing: dict[Value, Fusion] = {}  # by the result that a further follower would take
    found: dict[Node, Fusion] = {}  # by host
    for node in nodes:
        candidates = [growing[x] for x in values_in(node.inputs) if x in growing]
        if fusion := next((each for each in candidates if _can_follow(each, node)), None):
            fusion = Fusion(fusion.host, (*fusion.followers, node))
            if not has_trait(node, Trait.TRANSPOSE):
                found[fusion.host] = fusion
        elif _can_host(node):
            fusion = Fusion(node)
        else:
            continue
        (y,) = node.outputs
        if uses[y] == 1 and y not in needed_later and not has_trait(node, Trait.ACTIVATION):
            growing[y] = fusion
    return list(found.values())


def _has_one_float_type(node: Node) -> bool:
    """Whether nothing is converted on the way in or out, which an epilogue could not do."""
    avals = [aval_of(x) for x in (*node.inputs, *node.outputs) if x is not None]
    types = {None if aval.is_weak else aval.dtype for aval in avals}
    return types in ({dtypes.FLOAT32}, {dtypes.FLOAT64})


def _can_host(node: Node) -> bool:
    is_open = has_trait(node, Trait.TAKES_EPILOGUE) and not call_of(node).arguments.get(
        "activation"
    )
    return is_open and _has_one_float_type(node)


def _can_follow(fusion: Fusion, node: Node) -> bool:
    (x,) = fusion.last.outputs
    if not _has_one_float_type(node):
        return False
    if not has_trait(node, Trait.ADDITION):
        return has_trait(node, Trait.ACTIVATION) or has_trait(node, Trait.TRANSPOSE)
    is_the_vector = "axis" in call_of(node).arguments and x is not node.inputs[0]
    if is_the_vector or x.aval.shape != node.outputs[0].aval.shape:
        return False
    # An epilogue has room for one term of any shape, and for a vector.
    earlier = [each for each in fusion.followers if has_trait(each, Trait.ADDITION)]
    return not earlier or (len(earlier) == 1 and any(map(_adds_a_vector, [*earlier, node])))


def _adds_a_vector(addition: Node) -> bool:
    shapes = [aval_of(x).desc.shape for x in addition.inputs]
    return any(sum(length > 1 for length in shape) <= 1 for shape in shapes)


def _other_input(addition: Node, x: Value) -> Any:
    first, second = addition.inputs
    return second if first is x else first
