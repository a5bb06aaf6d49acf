"""Images with a border of zeros, for algorithms that multiply by every tap of every window."""

from collections.abc import Sequence
from math import prod

from declops import native
from declops.ops.convolutions._algorithms.contraction import new_nan_flag
from declops.ops.convolutions._algorithms.geometry import Geometry
from declops.ops.convolutions._windows import Axis, for_kernels, image_order, is_channels_last
from declops.planning import Strided, Tensor, empty, launch
from declops.planning.kernels import lanes_of

# A padded copy of more than this goes through memory, and no longer costs next to nothing.
_CACHED_BYTES = 2 * native.L2_BYTES


def _collides(x: Tensor) -> bool:
    """Pixels that are a multiple of 1 KiB apart evict each other from the first cache."""
    return x.shape[1] * x.dtype.itemsize % 1024 == 0


def pad(x: Tensor, spans: Sequence[range], taps: int, channels_last: bool) -> Tensor:
    """The positions `spans` of the spatial axes, with zeros where they are outside `x`. They are
    laid out for windows of so many `taps`."""
    pairs = list(zip(spans, x.shape[2:], strict=True))
    kept = x[:, :, *(slice(min(max(s.start, 0), n), max(min(s.stop, n), 0)) for s, n in pairs)]
    lengths = tuple(map(len, spans))
    lies_well = not channels_last or (is_channels_last(x) and not (taps > 1 and _collides(x)))
    if kept.shape[2:] == lengths and lies_well:
        return kept
    (batch, channels), order = x.shape[:2], image_order(x.ndim, channels_last)
    spare = 64 // x.dtype.itemsize if channels_last and _collides(x) else 0
    whole = empty([batch, channels + spare, *lengths], x.dtype, order)
    sizes = zip(kept.shape[2:], spans, strict=True)
    axes = [Axis(n, len(span), before=max(-span.start, 0)) for n, span in sizes]
    pixel = channels + spare if channels_last else 1
    has_runs = not spare and kept[:1, :pixel, :1, :1].transpose(order).is_contiguous
    launch(
        "pad_images",
        x.dtype,
        x=Strided(kept) if has_runs else None,
        y=Strided(whole),
        x_strides=kept.strides[:4],
        axes=for_kernels(axes),
        batch=batch,
        planes=1 if channels_last else channels,
        pixel=pixel,
    )
    if kept.size and not has_runs:
        whole[:, :channels, *(slice(a.before, a.before + a.length) for a in axes)].assign(kept)
    return whole[:, :channels]


def span_of(axis: Axis) -> range:
    return range(-axis.before, axis.reach - axis.before)


def nan_flag_for(axes: Sequence[Axis]) -> Tensor | None:
    """Padding is multiplied, which goes wrong only if the other factor is not finite."""
    return new_nan_flag() if any(axis.is_padded for axis in axes) else None


def _framed(axes: Sequence[Axis]) -> list[list[slice]]:
    """The windows that need no padding, and then the sides of the frame around them."""
    inside, sides = [slice(0, axis.windows) for axis in axes], []
    for k, axis in enumerate(axes):
        first = min(max(-(-axis.before // axis.stride), 0), axis.windows)
        end = max(axis.windows - max(-(-axis.after // axis.stride), 0), first)
        for side in slice(0, first), slice(end, axis.windows):
            sides.append([*inside[:k], side, *inside[k + 1 :]])
        inside[k] = slice(first, end)
    return [box for box in (inside, *sides) if all(part.stop > part.start for part in box)]


def narrowed(axis: Axis, windows: slice) -> Axis:
    before = axis.before - windows.start * axis.stride
    return axis._replace(windows=windows.stop - windows.start, before=before)


def _pads_only_frame(geometry: Geometry, src: Tensor, dst: Tensor) -> bool:
    """Whether to copy only the edges of the images, at the cost of a product for each side. That
    pays where a whole copy would be a good part of the work, and the frame is narrow."""
    is_large = src.size * src.dtype.itemsize >= _CACHED_BYTES
    vectors = -(-geometry.out_channels // lanes_of(src.dtype))
    is_light = vectors * geometry.taps <= 64 * prod(axis.stride for axis in geometry.axes)
    is_narrow = all(a.length >= 8 * a.extent for a in geometry.axes if a.is_padded)
    lie_well = is_channels_last(src) and is_channels_last(dst) and not _collides(src)
    return is_large and is_light and is_narrow and lie_well


def regions(geometry: Geometry, src: Tensor, dst: Tensor) -> list[list[slice]]:
    """Boxes of windows that are each padded and convolved by themselves."""
    whole = [slice(0, axis.windows) for axis in geometry.axes]
    return _framed(geometry.axes) if _pads_only_frame(geometry, src, dst) else [whole]
