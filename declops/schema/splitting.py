"""Along which axes an op can be cut into independent calls, for data too large for one machine."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self, TypeAlias

from declops.base.dtypes import FLOAT64, Array, is_float
from declops.base.layouts import Shape, resolve_axes
from declops.base.op_table import op_table

Labels: TypeAlias = tuple[Hashable, ...]


class Piece(NamedTuple):
    """One of the calls into which a call is cut."""

    op: Any
    inputs: Sequence[Any]
    arguments: Mapping[str, Any]
    start: Shape  # where its first input begins within the uncut one
    whole: Shape  # the shape of that

    def run(self) -> Sequence[Any]:
        results: Sequence[Any] = self.op.execute(self.inputs, **self.arguments)
        return results


class Partial(Protocol):
    """What some of the pieces say about an output. `join` must be associative and commutative."""

    def join(self, other: Self) -> Self: ...

    def result(self) -> Array: ...


class _Mergeable(NamedTuple):
    """A partial result that an op of two arrays merges with another."""

    value: Array
    op_name: str

    def join(self, other: "_Mergeable") -> "_Mergeable":
        op: Any = op_table.find(self.op_name)
        return _Mergeable(op(self.value, other.value), self.op_name)

    def result(self) -> Array:
        return self.value


# The name of such an op, or else a function that gives a piece's Partial for each output.
Combine: TypeAlias = str | Callable[[Piece], Sequence[Partial]]


def partials(piece: Piece, combine: Combine) -> Sequence[Partial]:
    if not isinstance(combine, str):
        return combine(piece)
    # In float64, so that joining neither rounds nor overflows where the whole would not.
    return [
        _Mergeable(y.astype(FLOAT64) if y is not None and is_float(y.dtype) else y, combine)
        for y in piece.run()
    ]


class Split(NamedTuple):
    """A label for each axis of each array, as in einsum; None marks an axis that must stay whole.

    Axes with one label are cut alike, except that a length of 1 broadcasts. Where an output lacks
    a label, or has it at length 1 only, `combine` says how its partial results merge.
    """

    inputs: Sequence[Labels | None]
    outputs: Sequence[Labels | None]
    combine: Combine | None = None


# rule(input shapes, output shapes, arguments). An absent array has None for its shape.
Shapes: TypeAlias = Sequence[Shape | None]
SplitRule: TypeAlias = Callable[[Shapes, Shapes, Mapping[str, Any]], Split]


def labelled(shapes: Shapes, label: Callable[[int, int], Hashable]) -> list[Labels | None]:
    """Labels from `label(axis, rank)`."""
    return [
        None if shape is None else tuple(label(axis, len(shape)) for axis in range(len(shape)))
        for shape in shapes
    ]


def elementwise(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    """Every axis, with the arrays aligned at the right as in broadcasting."""
    return except_last(0)(inputs, outputs, arguments)


def elementwise_summed(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    """The same for a gradient op, which sums over the axes along which an input is broadcast."""
    return elementwise(inputs, outputs, arguments)._replace(combine="add")


def of_first(count: int, rule: SplitRule = elementwise) -> SplitRule:
    """`rule` for the first `count` inputs. The others are parameters, and stay whole."""

    def split(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
        found = rule(inputs[:count], outputs, arguments)
        whole = labelled(inputs[count:], lambda axis, rank: None)
        return found._replace(inputs=[*found.inputs, *whole])

    return split


def except_last(count: int) -> SplitRule:
    """All but the last `count` axes, with the arrays aligned at the right."""

    def rule(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
        def label(axis: int, rank: int) -> int | None:
            return rank - axis if rank - axis > count else None

        return Split(labelled(inputs, label), labelled(outputs, label))

    return rule


def leading(count: int) -> SplitRule:
    """All but the last `count` axes of the first input, with the arrays aligned at the left."""

    def rule(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
        def label(axis: int, rank: int) -> int | None:
            return axis if axis < len(inputs[0] or ()) - count else None

        return Split(labelled(inputs, label), labelled(outputs, label))

    return rule


def except_axis(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    """All axes but those of the argument `axis`, where None means all. The arrays have one rank."""
    axes = arguments["axis"]

    def label(axis: int, rank: int) -> int | None:
        if axes is None:
            return None
        whole = resolve_axes((axes,) if isinstance(axes, int) else axes, rank, repeats=True)
        return None if axis in whole else axis

    return Split(labelled(inputs, label), labelled(outputs, label))


def by_batch(
    inputs: Mapping[int, int], outputs: Mapping[int, int], combine: str | None = None
) -> SplitRule:
    """One axis only. The mappings go from an array's position (negative too) to that axis."""

    def labels(shapes: Shapes, axes: Mapping[int, int]) -> list[Labels | None]:
        batch_axes = [axes.get(k, axes.get(k - len(shapes))) for k in range(len(shapes))]
        return [
            None if shape is None else tuple(0 if a == batch else None for a in range(len(shape)))
            for shape, batch in zip(shapes, batch_axes, strict=True)
        ]

    return lambda ins, outs, _: Split(labels(ins, inputs), labels(outs, outputs), combine)
