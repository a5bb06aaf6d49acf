"""Groups of one input channel. With several output channels each, the input is repeated."""

from math import prod

from declops.ops._gemm import lanes_of
from declops.ops.convolving.contraction import add_chunks, chunk_length
from declops.ops.convolving.definition import PLAIN, Finish, channels_last_result
from declops.ops.convolving.geometry import CHANNELS_LAST, Geometry, by_group, is_channels_last
from declops.ops.reductions import reduce_sum
from declops.planning import Strided, Tensor, empty, launch

_TAP_BYTES = 24
_STRETCH = 256  # pixels that are summed in one go
_MAX_STRETCHES = 256  # in one chunk


def cost(geometry: Geometry, x: Tensor, other: Tensor) -> float | None:
    if geometry.in_channels > 1:
        return None
    channels = geometry.groups * geometry.out_channels
    vectors = -(-channels // lanes_of(x.dtype))
    repeated = prod(geometry.src_shape) * geometry.out_channels
    copied = repeated * (geometry.out_channels > 1)
    if not is_channels_last(x):
        copied += repeated + prod(geometry.dst_shape)
    return 1.3 * geometry.pixels * vectors * (geometry.taps + 4) * (5 if vectors < 2 else 1) + copied


def _repeated(geometry: Geometry, src: Tensor) -> Tensor:
    """Channels-last, with one channel for each output channel."""
    if geometry.out_channels == 1:
        return src.laid_out(CHANNELS_LAST)
    copies = _like_src(geometry, src)
    by_group(copies, 1, geometry.groups).assign(src[:, :, None])
    return copies


def _like_src(geometry: Geometry, x: Tensor) -> Tensor:
    return empty([*geometry.dst_shape[:2], *geometry.src_shape[2:]], x.dtype, CHANNELS_LAST)


def _filter(
    geometry: Geometry, x: Tensor, weights: Tensor, y: Tensor, finish: Finish, *, transposed: bool
) -> None:
    launch(
        "convolve_depthwise",
        x.dtype,
        x=Strided(x),
        weights=weights.transpose([2, 3, 4, 5, 0, 1]),
        y=Strided(y),
        axes=geometry.packed_axes,
        batch=geometry.batch,
        channels=y.shape[1],
        transposed=transposed,
        **finish.fields,
        scratch_bytes=_TAP_BYTES * geometry.taps,
    )


def forward(
    geometry: Geometry, src: Tensor, weights: Tensor, dst: Tensor, finish: Finish
) -> list[Tensor | None]:
    with channels_last_result(dst, finish) as (y, finish):
        _filter(geometry, _repeated(geometry, src), weights, y, finish, transposed=False)
    return []


def data(
    geometry: Geometry, diff_dst: Tensor, weights: Tensor, diff_src: Tensor
) -> list[Tensor | None]:
    diff_dst = diff_dst.laid_out(CHANNELS_LAST)
    if geometry.out_channels == 1:
        with channels_last_result(diff_src, PLAIN) as (y, _):
            _filter(geometry, diff_dst, weights, y, PLAIN, transposed=True)
    else:
        copies = _like_src(geometry, diff_dst)
        _filter(geometry, diff_dst, weights, copies, PLAIN, transposed=True)
        diff_src.assign(reduce_sum(by_group(copies, 1, geometry.groups), axis=2))
    return []


def weights(
    geometry: Geometry, src: Tensor, diff_dst: Tensor, diff_weights: Tensor
) -> tuple[Tensor, Tensor | None]:
    channels, width = diff_dst.shape[1], geometry.axes[-1].windows
    stretch = min(width, _STRETCH)
    stretches = geometry.pixels // width * -(-width // stretch)
    chunk = min(chunk_length(stretches, 1, shortest=-(-32 // stretch)), _MAX_STRETCHES)
    parts = empty([-(-stretches // chunk), (geometry.taps + 1) * channels], src.dtype)
    launch(
        "depthwise_weight_gradients",
        src.dtype,
        src=Strided(_repeated(geometry, src)),
        diff_dst=Strided(diff_dst.laid_out(CHANNELS_LAST)),
        parts=parts,
        axes=geometry.packed_axes,
        batch=geometry.batch,
        channels=channels,
        stretch=stretch,
        chunk=chunk,
    )
    sums, wanted = add_chunks(parts), diff_weights.transpose([2, 3, 4, 5, 0, 1])
    wanted.assign(sums[:-channels].reshape(wanted.shape))
    return sums[-channels:], None
