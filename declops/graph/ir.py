"""What a graph is made of: values, and nodes that apply an operation to them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs

from declops.base.dtypes import DType, widened
from declops.base.errors import OpError, Status
from declops.base.layouts import Shape
from declops.planning import Tensor
from declops.schema.descriptor import Trait


class AbstractValue(NamedTuple):
    """What tracing knows of a value. Without a shape, all of it is known only at run time."""

    shape: Shape | None = None
    dtype: DType | None = None
    may_be_absent: bool = False  # it comes from one side of a Switch

    @property
    def is_static(self) -> bool:
        return self.shape is not None and not self.may_be_absent

    @property
    def of_gradient(self) -> "AbstractValue":
        """For 16 bits it is float32 throughout a backward pass, and is rounded once at the end."""
        return self._replace(dtype=None if self.dtype is None else widened(self.dtype))

    def __str__(self) -> str:
        return "?" if self.shape is None else f"{self.dtype}{list(self.shape)}"


class Level:
    """Stands for one of the traces that are under way within each other."""

    is_open = True


class Value:
    """An input of a trace, or an output of one of its nodes. It never changes."""

    __slots__ = ("aval", "level", "linear", "origin", "selection")

    def __init__(self, aval: AbstractValue, origin: str, level: Level | None = None) -> None:
        self.aval = aval
        self.origin = origin
        self.level = level
        self.linear: dict[Value | None, Any] | None = None  # see keys.py
        self.selection: Selection | None = None


class Selection(NamedTuple):
    """Says that a value is `numpy.compress(mask, whole, axis)`, for a negative `axis`."""

    whole: Value
    mask: Value
    axis: int


class Operation:
    """What a node does. Among its inputs, whatever is not a Value is a constant."""

    name: str
    is_stateful = False  # it is recorded even if all its inputs are constants
    uses_lists = False  # it reads or changes an NDArrayList
    draws = False  # from the generator that is its last input, which it advances
    draws_within = False  # its parts do
    can_be_planned = False  # as part of a larger program, without values
    keeps_c_order = False  # called on arrays in C order, it gives such arrays
    inputs_read: tuple[int, ...] = ()  # the constants whose values it was planned for
    skips_zeros = False  # `gradients` takes None for an output that nothing depends on
    is_pure = False  # it calls an op that can be planned, and whose results follow from its inputs
    traits: frozenset[Trait] = frozenset()  # of that op, if so

    @property
    def has_side_effects(self) -> bool:
        """Whether it does more than to give its results."""
        return self.uses_lists or self.draws or self.draws_within

    def specialised(self, inputs: Sequence[Any]) -> "Operation":
        """The operation of a node with these inputs."""
        return self

    def infer(self, inputs: Sequence[Any]) -> list[AbstractValue]:
        raise NotImplementedError

    def run(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """The outputs, which share no memory with the inputs."""
        raise NotImplementedError

    def plan(self, inputs: Sequence[Any], node: "Node") -> Sequence[Tensor | None]:
        """Add its steps to the plan that is being recorded. The inputs are tensors or constants."""
        raise NotImplementedError

    def gradients(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        grads: Sequence[Any],
        wanted: list[bool],
    ) -> Sequence[Any]:
        """For each input, at least for the `wanted`, its gradient or None for zero."""
        raise OpError(Status.BAD_GRADIENTS, f"{self.name} has no gradient")

    def details(self) -> list[str]:
        """What to print after the inputs."""
        return []

    def parts(self) -> dict[str, "Trace"]:
        """The traces that it runs."""
        return {}


@attrs.define(eq=False, weakref_slot=False)
class Node:
    operation: Operation
    inputs: Sequence[Any]
    outputs: Sequence[Value]
    scope: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.operation.name


@attrs.frozen(eq=False)
class Trace:
    """A function as a list of nodes. An output is a Value or a constant."""

    inputs: Sequence[Value]
    nodes: Sequence[Node]
    outputs: Sequence[Any]

    def pruned(self) -> "Trace":
        """Without the nodes that nothing needs."""
        needed, kept = set(map(id, self.outputs)), []
        for node in reversed(self.nodes):
            if node.operation.has_side_effects or not needed.isdisjoint(map(id, node.outputs)):
                kept.append(node)
                needed.update(map(id, node.inputs))
        return Trace(self.inputs, kept[::-1], self.outputs)


def values_in(items: Sequence[Any]) -> list[Value]:
    return [item for item in items if type(item) is Value]


def look_up(items: Sequence[Any], known: dict[Value, Any]) -> list[Any]:
    """What each Value stands for; constants as they are."""
    return [known[item] if type(item) is Value else item for item in items]


def shape_of(item: Any) -> Shape:
    """Of a value or a constant."""
    return (item.aval if type(item) is Value else item).shape or ()
