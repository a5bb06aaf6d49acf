"""The geometry of sliding windows, and the arguments that describe it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple, TypeAlias

from declops import splitting
from declops.arguments import deal
from declops.descriptor import Unpack
from declops.layouts import Shape
from declops.ops._checks import check_rank
from declops.planning import Tensor
from declops.registry import registry
from declops.signature import I_ARG, Convert, Range, integer, several
from declops.status import Status, require

Padding: TypeAlias = Shape | str


def _padding(rank: int) -> Convert:
    def read(value: Any) -> Any:
        if not isinstance(value, str):
            return several(integer, rank)(value)
        return {"same": "same", "valid": (0,) * rank}[value]

    return Convert(read, f"int | tuple[{', '.join(['int'] * rank)}] | 'same' | 'valid'", rank)


Positive1: TypeAlias = Annotated[tuple[int], I_ARG, Range(1)]
Positive2: TypeAlias = Annotated[tuple[int, int], I_ARG, Range(1)]
Positive3: TypeAlias = Annotated[tuple[int, int, int], I_ARG, Range(1)]
Natural3: TypeAlias = Annotated[tuple[int, int, int], I_ARG, Range(0)]
Padding1: TypeAlias = Annotated[Padding, I_ARG, _padding(1)]
Padding2: TypeAlias = Annotated[Padding, I_ARG, _padding(2)]
Padding3: TypeAlias = Annotated[Padding, I_ARG, _padding(3)]

# Kernels add a few positions together, so each stays well below 2^63.
MAX_POSITION = 1 << 60


class Axis(NamedTuple):
    """Tap t of window j reads position `j * stride + t * dilation - pad`, and is real if that lies
    within `size`. A mean counts the taps that are no further than `margin` outside."""

    size: int
    windows: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    pad: int = 0
    margin: int = 0

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def span(self) -> int:
        """From the first tap of the first window to the last of the last."""
        return (self.windows - 1) * self.stride + self.extent

    def describe_misfit(self) -> str:
        size = f"a size of {self.size} with padding {self.pad}"
        return f"a window that spans {self.extent} does not fit in {size}"

    def centred(self) -> Axis:
        """With the overhang shared between the two ends, and the front's rounded toward zero."""
        excess = self.span - self.size
        return self._replace(pad=excess // 2 if excess > 0 else -(-excess // 2))

    def simplified(self) -> Axis:
        """Without the steps that are never taken; refused if it still reaches absurdly far."""
        axis = self._replace(
            stride=self.stride if self.windows > 1 else 1,
            dilation=self.dilation if self.kernel > 1 else 1,
        )
        reach = max(abs(axis.span), axis.extent, abs(axis.pad))
        message = f"the windows and their padding cover {reach} positions; the limit is 2^60"
        require(reach <= MAX_POSITION, Status.BAD_PARAMS, message)
        return axis


Axes: TypeAlias = Sequence[Axis]


class Window(NamedTuple):
    """An op's window arguments, each with one entry for each spatial axis."""

    kernel_size: Shape
    strides: Shape
    padding: Padding
    dilations: Shape
    same: bool = False

    @property
    def is_same(self) -> bool:
        return self.same or self.padding == "same"

    def axes(self, sizes: Shape, counts: Shape) -> list[Axis]:
        """The geometry of `counts` windows, whether or not they fit."""
        pads = (0,) * len(sizes) if isinstance(self.padding, str) else self.padding
        axes = map(Axis, sizes, counts, self.kernel_size, self.strides, self.dilations, pads)
        return [axis.centred() if self.is_same else axis for axis in axes]

    def over(self, sizes: Shape) -> list[Axis]:
        """The geometry of as many windows as an input of these sizes has."""
        counts = []
        for axis in self.axes(sizes, sizes):
            room = axis.size - 1 if self.is_same else axis.size + 2 * axis.pad - axis.extent
            require(self.is_same or room >= 0, Status.BAD_SHAPE, axis.describe_misfit())
            counts.append(room // axis.stride + 1)
        return self.axes(sizes, tuple(counts))


def counts_of(axes: Axes) -> Shape:
    return tuple(axis.windows for axis in axes)


def for_kernels(axes: Axes) -> list[int]:
    """The three `Axis` of kernels/pooling/window.h. Images lack the middle one."""
    *outer, last = axes
    filled = [*outer, *[Axis(1, 1)] * (2 - len(outer)), last]
    return [number for axis in filled for number in axis.simplified()]


def channels_second(x: Tensor, spatial_rank: int, channels_last: bool, name: str = "x") -> Tensor:
    """The view [N, C, ...] of a batch of images."""
    check_rank(x, spatial_rank + 2, name)
    return x.moveaxis(-1, 1) if channels_last else x


def channels_restored(y: Tensor, channels_last: bool) -> Tensor:
    """Undo `channels_second`."""
    return y.moveaxis(1, -1) if channels_last else y


def by_example_and_channel(
    inputs: splitting.Shapes, outputs: splitting.Shapes, arguments: Mapping[str, Any]
) -> splitting.Split:
    """The split rule of ops that treat each channel of each example by itself."""
    channels_last = arguments.get("channels_last", not arguments.get("channels_first", True))

    def label(axis: int, rank: int) -> str | None:
        return {0: "example", rank - 1 if channels_last else 1: "channel"}.get(axis)

    return splitting.Split(splitting.labelled(inputs, label), splitting.labelled(outputs, label))


def in_order_dwh(name: str) -> Unpack:
    """For the older 3-D ops, each of whose triples of i_args puts the width before the height."""

    def unpack(t_args: Sequence[float], i_args: Sequence[int]) -> dict[str, Any]:
        descriptor = registry[name].descriptor
        given = dict(deal(descriptor.t_args, t_args)) | dict(deal(descriptor.i_args, i_args))
        return {
            key: (value[0], *value[:0:-1]) if isinstance(value, tuple) else value
            for key, value in given.items()
        }

    return unpack
