"""Choosing epilogues: the scale, additions and activation that join the product before them."""

from __future__ import annotations

import collections
import functools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from declops.base import dtypes
from declops.base.layouts import Shape, is_vector
from declops.graph.fragments import find_fragment
from declops.graph.ir import Node, Value, look_up, shape_of
from declops.graph.op_calls import call_of
from declops.planning import Tensor
from declops.planning.epilogue import Epilogue
from declops.schema.descriptor import Trait

_FUSING_TRAITS = {
    Trait.TAKES_EPILOGUE,
    Trait.TRANSPOSE,
    Trait.MULTIPLICATION,
    Trait.ADDITION,
    Trait.ACTIVATION,
}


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
        return [node for node in self.followers if Trait.TRANSPOSE not in node.operation.traits]

    def plan(self, known: dict[Value, Any]) -> Tensor:
        """The last node's result, given the tensor of each value."""
        x = self.host.outputs[0]
        order = list(range(len(shape_of(x))))
        axes, terms, activation = order, [], None  # x is the host's result, transposed by `axes`
        for node in self.followers:
            call = call_of(node)
            if Trait.TRANSPOSE in node.operation.traits:
                axes = [axes[k] for k in call.arguments["axis"] or reversed(order)]
            elif Trait.ACTIVATION not in node.operation.traits:
                terms.append(_Term(_other_input(node, x), call.arguments.get("axis"), tuple(axes)))
            else:
                activation = call
            x = node.outputs[0]
        host, count, dtype = call_of(self.host), len(self.host.inputs), x.aval.dtype
        shape, places = shape_of(self.host.outputs[0]), tuple(term[1:] for term in terms)

        is_scaled = Trait.MULTIPLICATION in self.followers[0].operation.traits

        def planner(tensors: list[Any]) -> list[Tensor]:
            pairs = zip([y.astype(dtype) for y in tensors[count:]], places, strict=True)
            placed = [_placed(y, *place, shape) for y, place in pairs]
            scale = placed.pop(0) if is_scaled else None
            bias, residual, *_ = *placed, None, None
            activate = (
                functools.partial(activation.op, **activation.arguments) if activation else None
            )
            arguments = {**host.arguments, "epilogue": Epilogue(bias, residual, activate, scale)}
            return [host.op._expand(tensors[:count], arguments)[0].transpose(axes)]

        inputs = look_up([*self.host.inputs, *(term.item for term in terms)], known)
        key = host.key, places, is_scaled, activation and activation.key, *axes
        (result,) = find_fragment(key, planner, inputs).add_to_plan(inputs, self.host)
        assert result is not None
        return result


class _Term(NamedTuple):
    item: Any
    axis: int | None  # along which it lies, if it is a vector
    axes: tuple[int, ...]  # by which the host's result is transposed where this is added


def _placed(term: Tensor, axis: int | None, axes: tuple[int, ...], shape: Shape) -> Tensor:
    """As a view in the shape of the host's result."""
    if axis is not None:
        term = term.ravel()[..., *[None] * (len(axes) - 1 - axis % len(axes))]
    return term.broadcast_to([shape[k] for k in axes]).untranspose(axes)


def find_fusions(nodes: Sequence[Node], needed_later: Collection[Value]) -> list[Fusion]:
    uses = collections.Counter([id(x) for node in nodes for x in node.inputs])
    growing: dict[int, Fusion] = {}  # by the id of the result that a further follower would take
    found: dict[Node, Fusion] = {}  # by host
    for node in nodes:
        traits = node.operation.traits
        if traits.isdisjoint(_FUSING_TRAITS):
            continue
        candidates = [growing[key] for key in map(id, node.inputs) if key in growing]
        if fusion := next((each for each in candidates if _can_follow(each, node)), None):
            fusion = Fusion(fusion.host, (*fusion.followers, node))
            if Trait.TRANSPOSE not in traits:
                found[fusion.host] = fusion
        elif Trait.TAKES_EPILOGUE in traits and _can_host(node):
            fusion = Fusion(node)
        else:
            continue
        (y,) = node.outputs
        if uses[id(y)] == 1 and y not in needed_later and Trait.ACTIVATION not in traits:
            growing[id(y)] = fusion
    return list(found.values())


def _can_host(node: Node) -> bool:
    """An epilogue cannot convert the sums, so they must be of the type that they are made in."""
    is_wide = node.outputs[0].aval.dtype in (dtypes.FLOAT32, dtypes.FLOAT64)
    return is_wide and not call_of(node).arguments.get("activation")


def _can_follow(fusion: Fusion, node: Node) -> bool:
    (x,) = fusion.last.outputs
    if node.outputs[0].aval.dtype != x.aval.dtype:
        return False
    if Trait.MULTIPLICATION in node.operation.traits:
        return not fusion.followers and _can_scale_weights(fusion.host, node)
    if Trait.ADDITION not in node.operation.traits:
        return Trait.ACTIVATION in node.operation.traits or Trait.TRANSPOSE in node.operation.traits
    is_the_vector = "axis" in call_of(node).arguments and x is not node.inputs[0]
    if is_the_vector or x.aval.shape != node.outputs[0].aval.shape:
        return False
    # An epilogue has room for one term of any shape, and for a vector.
    earlier = [each for each in fusion.followers if Trait.ADDITION in each.operation.traits]
    return not earlier or (len(earlier) == 1 and any(map(_has_a_vector, [*earlier, node])))


def _can_scale_weights(host: Node, product: Node) -> bool:
    """If they and the factors are constants, so that it is done once."""
    factors = _other_input(product, host.outputs[0])
    are_fixed = Value not in map(type, [factors, *host.inputs[1:]])
    fits = are_fixed and host.outputs[0].aval == product.outputs[0].aval and _has_a_vector(product)
    return fits and Trait.SCALES_WEIGHTS in host.operation.traits


def _has_a_vector(node: Node) -> bool:
    return any(is_vector(shape_of(x)) for x in node.inputs)


def _other_input(addition: Node, x: Value) -> Any:
    first, second = addition.inputs
    return second if first is x else first
