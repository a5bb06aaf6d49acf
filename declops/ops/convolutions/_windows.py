"""The geometry of sliding windows, and the arguments that describe it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple, TypeAlias

from declops.base.errors import Status, require
from declops.base.layouts import Shape
from declops.base.scalars import integer
from declops.declaration import declare
from declops.ops.common.checks import check_rank
from declops.planning import Tensor
from declops.registry import registry
from declops.schema import splitting
from declops.schema.annotations import I_ARG, Convert, Range, several
from declops.schema.arguments import in_declared_order
from declops.schema.descriptor import Unpack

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
MAX_POSITION = 1 << 61


class Axis(NamedTuple):
    """Tap t of window j reads position `j * stride + t * dilation - before`, and is real if that
    lies within `length`. As in windows.h."""

    length: int = 1
    windows: int = 1
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0

    @property
    def extent(self) -> int:
        """The positions from the first tap of a window to its last."""
        return (self.taps - 1) * self.dilation + 1

    @property
    def reach(self) -> int:
        """The positions from the first tap of the first window to the last tap of the last."""
        return (self.windows - 1) * self.stride + self.extent

    @property
    def after(self) -> int:
        """The padding that the last window needs; negative if it leaves positions unread."""
        return self.reach - self.before - self.length

    @property
    def is_padded(self) -> bool:
        return self.before > 0 or self.after > 0

    def count_windows(self, after: int, *, may_overhang: bool = False) -> int:
        """How many fit with this padding at the end, which is below 1 if none does. With
        `may_overhang`, the last may reach beyond the padding by less than a stride."""
        room = self.before + self.length + after - self.extent
        return (room + (self.stride - 1) * may_overhang) // self.stride + 1

    def describe_misfit(self) -> str:
        size = f"a size of {self.length} with padding {self.before}"
        return f"a window that spans {self.extent} does not fit in {size}"

    def centred(self) -> Axis:
        """With the overhang shared between the two ends, and the front's rounded toward zero."""
        excess = self.reach - self.length
        return self._replace(before=excess // 2 if excess > 0 else -(-excess // 2))

    def transposed(self) -> Axis:
        """At stride 1, the axis on which windows and positions trade places; taps are reversed."""
        before = self.extent - 1 - self.before
        return self._replace(length=self.windows, windows=self.length, before=before)

    def simplified(self) -> Axis:
        """Without the steps that are never taken; refused if it still reaches absurdly far."""
        axis = self._replace(
            stride=self.stride if self.windows > 1 else 1,
            dilation=self.dilation if self.taps > 1 else 1,
        )
        reach = max(abs(axis.reach), axis.extent, abs(axis.before))
        message = f"the windows and their padding cover {reach} positions; the limit is 2^61"
        require(reach <= MAX_POSITION, Status.BAD_PARAMS, message)
        return axis


WindowAxes: TypeAlias = Sequence[Axis]


class Window(NamedTuple):
    """An op's window arguments, each with one entry for each spatial axis."""

    kernel_size: Shape
    strides: Shape
    padding: Padding
    dilations: Shape
    same: bool = False
    causal: bool = False  # as `same`, with all the padding in front

    @property
    def is_same(self) -> bool:
        return self.same or self.causal or self.padding == "same"

    def axes(self, sizes: Shape, counts: Shape) -> list[Axis]:
        """The geometry of `counts` windows, whether or not they fit."""
        pads = (0,) * len(sizes) if isinstance(self.padding, str) else self.padding
        axes = map(Axis, sizes, counts, self.kernel_size, self.strides, self.dilations, pads)
        if self.causal:
            return [axis._replace(before=axis.extent - 1) for axis in axes]
        return [axis.centred() if self.is_same else axis for axis in axes]

    def over(self, sizes: Shape) -> list[Axis]:
        """The geometry of as many windows as an input of these sizes has."""
        counts = []
        for axis in self.axes(sizes, sizes):
            count = axis.count_windows(
                axis.extent - 1 - axis.before if self.is_same else axis.before
            )
            require(self.is_same or count >= 1, Status.BAD_SHAPE, axis.describe_misfit())
            counts.append(count)
        return self.axes(sizes, tuple(counts))


def counts_of(axes: WindowAxes) -> Shape:
    return tuple(axis.windows for axis in axes)


def for_kernels(axes: WindowAxes) -> list[int]:
    """Three axes as kernels take them. To an image's two, the middle one is added."""
    *outer, last = axes
    filled = [*outer, *[Axis()] * (2 - len(outer)), last]
    return [number for axis in filled for number in axis.simplified()]


def is_channels_last(x: Tensor) -> bool:
    """Whether the channels of [N, C, ...] lie closer together than its pixels do."""
    pixel_steps = [abs(x.strides[axis]) for axis in range(2, x.ndim) if x.shape[axis] > 1]
    return x.shape[1] > 1 and 0 < abs(x.strides[1]) <= min(pixel_steps, default=0)


def image_order(rank: int, channels_last: bool) -> Shape:
    """The axes of [N, C, ...] from slowest to fastest."""
    return (0, *range(2, rank), 1) if channels_last else tuple(range(rank))


def channels_second(x: Tensor, spatial_rank: int, channels_last: bool, name: str = "x") -> Tensor:
    """The view [N, C, ...] of a batch of images."""
    check_rank(x, spatial_rank + 2, name)
    return x.moveaxis(-1, 1) if channels_last else x


def channels_restored(y: Tensor, channels_last: bool) -> Tensor:
    """Undo `channels_second`."""
    return y.moveaxis(1, -1) if channels_last else y


def _by_example_and_channel(
    inputs: splitting.Shapes, outputs: splitting.Shapes, arguments: Mapping[str, Any]
) -> splitting.Split:
    """The split rule of ops that treat each channel of each example by itself."""
    channels_last = arguments.get("channels_last", False)

    def label(axis: int, rank: int) -> str | None:
        return {0: "example", rank - 1 if channels_last else 1: "channel"}.get(axis)

    return splitting.Split(splitting.labelled(inputs, label), splitting.labelled(outputs, label))


per_channel = partial(declare, split=_by_example_and_channel)


def unpacked_with(name: str, translate: Callable[[str, Any], Any]) -> Unpack:
    """For an op whose positions are the usual ones, but encode some argument in their own way."""

    def unpack(t_args: Sequence[float], i_args: Sequence[int]) -> dict[str, Any]:
        given = in_declared_order(registry[name].descriptor, t_args, i_args)
        return {key: translate(key, value) for key, value in given.items()}

    return unpack


def in_order_dwh(name: str) -> Unpack:
    """For the older 3-D ops, each of whose triples of i_args puts the width before the height."""

    def swap(key: str, value: Any) -> Any:
        return (value[0], *value[:0:-1]) if isinstance(value, tuple) else value

    return unpacked_with(name, swap)
