"""The sizes of a convolution, and which arguments and shapes describe one."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple, TypeAlias, TypeVar

from declops.base.errors import Status, require
from declops.base.layouts import Shape
from declops.base.scalars import integer
from declops.ops.convolutions._windows import Axis, for_kernels, image_order
from declops.planning import Tensor
from declops.schema.annotations import several

Pairs: TypeAlias = tuple[tuple[int, int], ...]
_Value = TypeVar("_Value")

# Algorithms see three spatial axes, of which the leading ones may have length 1.
SPATIAL = 3
CHANNELS_LAST = image_order(2 + SPATIAL, channels_last=True)


class Geometry(NamedTuple):
    """A convolution that has been checked. Channels are counted within one group."""

    batch: int
    groups: int
    in_channels: int
    out_channels: int
    axes: tuple[Axis, ...]

    @property
    def src_shape(self) -> Shape:
        return self.batch, self.groups * self.in_channels, *(a.length for a in self.axes)

    @property
    def weights_shape(self) -> Shape:
        return self.groups * self.out_channels, self.in_channels, *(a.taps for a in self.axes)

    @property
    def dst_shape(self) -> Shape:
        return self.batch, self.groups * self.out_channels, *(a.windows for a in self.axes)

    @property
    def taps(self) -> int:
        return prod(axis.taps for axis in self.axes)

    @property
    def pixels(self) -> int:
        """The windows of the whole batch."""
        return self.batch * prod(axis.windows for axis in self.axes)

    @property
    def has_unit_strides(self) -> bool:
        return all(axis.stride == 1 for axis in self.axes)

    @property
    def is_compact(self) -> bool:
        """Whether there is data, and padding it would not make it vastly larger."""
        real = prod(axis.length for axis in self.axes)
        needed = real + prod(axis.windows for axis in self.axes) + self.taps
        padded = prod(
            max(axis.reach, axis.before + axis.length) + axis.stride for axis in self.axes
        )
        return self.batch * real > 0 and padded <= 64 * needed + (1 << 16)

    def transposed(self) -> "Geometry":
        """At stride 1, the convolution that takes diff_dst to diff_src, by `transposed_weights`."""
        axes = tuple(axis.transposed() for axis in self.axes)
        return Geometry(self.batch, self.groups, self.out_channels, self.in_channels, axes)

    @property
    def fields(self) -> dict[str, Any]:
        return self._asdict() | {"axes": for_kernels(self.axes)}


def read_padding(value: Any) -> Pairs:
    """(before, after) pairs from an int, or from an int or a pair for each axis."""
    pairs: Pairs = several(several(integer, 2))(value)
    return pairs


def per_axis(name: str, values: Sequence[_Value], rank: int) -> tuple[_Value, ...]:
    message = f"{name} is {tuple(values)}, but must be one value or one for each of {rank} axes"
    require(len(values) in (1, rank), Status.BAD_PARAMS, message)
    return tuple(values) * (rank // len(values))


def spatial_rank(**tensors: Tensor) -> int:
    """The number of spatial axes, on which the two named tensors must agree."""
    (first, x), (second, y) = tensors.items()
    message = f"{first} has shape {x.shape}, but must have two axes and then 1 to 3 spatial ones"
    require(3 <= x.ndim <= 2 + SPATIAL, Status.BAD_RANK, message)
    message = f"{first} has shape {x.shape} but {second} has shape {y.shape}; the ranks must match"
    require(x.ndim == y.ndim, Status.BAD_RANK, message)
    return x.ndim - 2


def channels_per_group(name: str, channels: int, groups: int) -> int:
    message = f"groups is {groups}, which does not divide the {channels} channels of {name}"
    require(channels % groups == 0, Status.BAD_SHAPE, message)
    return channels // groups


def geometry_of(
    src_shape: Shape,
    weights_shape: Shape,
    strides: Sequence[int],
    padding: Pairs,
    dilations: Sequence[int],
    groups: int,
) -> Geometry:
    """The convolution of arrays with these shapes, which have one rank."""
    (batch, channels, *lengths), (filters, depth, *taps) = src_shape, weights_shape
    in_channels = channels_per_group("src", channels, groups)
    out_channels = channels_per_group("dst", filters, groups)
    message = f"the weights, of shape {weights_shape}, must not be empty"
    require(0 not in weights_shape, Status.BAD_SHAPE, message)
    message = f"weights have {depth} input channels, but src has {in_channels} in each group"
    require(depth == in_channels, Status.BAD_SHAPE, message)
    rank = len(lengths)
    strides, dilations = per_axis("strides", strides, rank), per_axis("dilations", dilations, rank)
    padding = per_axis("padding", padding, rank)
    axes = map(_fit_axis, range(rank), lengths, taps, strides, dilations, padding)
    return Geometry(batch, groups, in_channels, out_channels, (*[Axis()] * (SPATIAL - rank), *axes))


def _fit_axis(
    number: int, length: int, taps: int, stride: int, dilation: int, padding: tuple[int, int]
) -> Axis:
    axis = Axis(length, 1, taps, stride, dilation, padding[0])
    found = f"spatial axis {number} has length {length} and padding {padding}"
    require(min(padding) >= 0, Status.BAD_PARAMS, f"{found}, which must not be negative")
    count = axis.count_windows(padding[1])
    window = f"a window of {taps} taps at dilation {dilation}"
    require(count >= 1, Status.BAD_SHAPE, f"{found}, but {window} needs {axis.extent} positions")
    return axis._replace(windows=count).simplified()


def as_volume(x: Tensor) -> Tensor:
    """The view with three spatial axes."""
    return x[:, :, *[None] * (2 + SPATIAL - x.ndim)]


def with_rank(volume: Tensor, rank: int) -> Tensor:
    """Undo `as_volume`, for `rank` spatial axes."""
    return volume[:, :, *[0] * (SPATIAL - rank)]


def by_group(x: Tensor, axis: int, groups: int) -> Tensor:
    """The view in which an axis of channels is two: the group, and the channel within it."""
    return x.reshape([*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :]])


def transposed_weights(grouped: Tensor) -> Tensor:
    """(group, oc, ic, *taps) with the roles of the channels swapped and the taps reversed."""
    return grouped.moveaxis(1, 2)[..., ::-1, ::-1, ::-1]
