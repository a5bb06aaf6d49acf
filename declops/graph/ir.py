"""What a graph is made of: values, and nodes that apply an operation to them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs

from declops.base.dtypes import DType, widened
from declops.base.errors import OpError, Status
from declops.base.layouts import Shape
from declops.base.memory import MemoryDesc


class AbstractValue(NamedTuple):
    """What tracing knows of a value. Without a shape, all of it is known only at run time."""

    shape: Shape | None = None
    dtype: DType | None = None
    is_weak: bool = False  # a Python number, which widens no array
    may_be_absent: bool = False  # it comes from one side of a Switch

    @property
    def is_static(self) -> bool:
        return self.shape is not None and not self.may_be_absent

    @property
    def desc(self) -> MemoryDesc:
        assert self.shape is not None
        return MemoryDesc(self.shape, self.dtype)

    @property
    def of_gradient(self) -> "AbstractValue":
        """For float16 it is float32 throughout a backward pass, and is rounded once at the end."""
        return self._replace(
            dtype=None if self.dtype is None else widened(self.dtype), is_weak=False
        )

    def __str__(self) -> str:
        return "?" if self.shape is None else f"{self.dtype}{list(self.shape)}"


class Value:
    """An input of a trace, or an output of one of its nodes."""

    __slots__ = ("aval", "origin")

    def __init__(self, aval: AbstractValue, origin: str) -> None:
        self.aval = aval
        self.origin = origin


class Operation:
    """What a node does. Among its inputs, whatever is not a Value is a constant."""

    name: str
    is_stateful = False  # it is recorded even if all its inputs are constants
    has_effects = False  # it is kept even if nothing uses its outputs

    def infer(self, inputs: Sequence[Any]) -> list[AbstractValue]:
        raise NotImplementedError

    def run(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """The outputs, which share no memory with the inputs."""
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


@attrs.frozen(eq=False)
class Node:
    operation: Operation
    inputs: Sequence[Any]
    outputs: Sequence[Value]
    scope: tuple[str, ...]


@attrs.frozen(eq=False)
class Trace:
    """A function as a list of nodes. An output is a Value or a constant."""

    inputs: Sequence[Value]
    nodes: Sequence[Node]
    outputs: Sequence[Any]

    @property
    def has_effects(self) -> bool:
        return any(node.operation.has_effects for node in self.nodes)

    def pruned(self) -> "Trace":
        """Without the nodes that nothing needs."""
        needed, kept = set(values_in(self.outputs)), []
        for node in reversed(self.nodes):
            if node.operation.has_effects or not needed.isdisjoint(node.outputs):
                kept.append(node)
                needed.update(values_in(node.inputs))
        return Trace(self.inputs, kept[::-1], self.outputs)


def values_in(items: Sequence[Any]) -> list[Value]:
    return [item for item in items if isinstance(item, Value)]


def look_up(items: Sequence[Any], known: dict[Value, Any]) -> list[Any]:
    """What each Value stands for; constants as they are."""
    return [known[item] if isinstance(item, Value) else item for item in items]
