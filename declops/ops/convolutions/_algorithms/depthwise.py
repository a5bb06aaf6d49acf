"""Groups of one input channel; with several output channels each, the input is repeated. Also
square groups of 2, 4 or more channels that fit a vector, as depthwise.h explains."""

from math import prod

import numpy as np

from declops import native
from declops.base.layouts import round_up
from declops.ops.common.moving import take
from declops.ops.convolutions._algorithms.contraction import add_chunks, chunk_length
from declops.ops.convolutions._algorithms.geometry import CHANNELS_LAST, Geometry, by_group
from declops.ops.convolutions._algorithms.reference import channels_last_result
from declops.ops.convolutions._windows import for_kernels, is_channels_last
from declops.ops.reductions.reductions import reduce_sum
from declops.planning import Strided, Tensor, constant, empty, launch
from declops.planning.epilogue import NO_EPILOGUE, Epilogue
from declops.planning.kernels import constants_for, lanes_of

_ROW_BYTES = native.constants("depthwise").ROW_BYTES  # the kernel lists a row for each tap and swap
_GROUPS_LAST = (1, 3, 4, 5, 0, 2)
_TASKS = 16
_MAX_STAGING_BYTES = 4 << 20
_STRETCH = 256  # pixels that are summed in one go
_MAX_STRETCHES = 256  # in one chunk


def _copies(geometry: Geometry) -> int:
    """How often each input channel is repeated."""
    return geometry.out_channels // geometry.in_channels


def _by_swaps(weights: Tensor, *, transposed: bool) -> Tensor:
    """[groups, out, in, *taps] as [groups, swap, lane, *taps], where a lane is an output channel,
    or if `transposed` an input channel. In that case it is its own inverse."""
    groups, outs, ins, *taps = weights.shape
    if ins == 1:
        return weights.moveaxis(2, 1)
    lane = np.arange(ins)
    other = lane ^ lane[:, None]
    places = other * ins + lane if transposed else lane * ins + other
    return take(weights.reshape(groups, outs * ins, *taps), constant(places), 1)


def _staging_bytes(geometry: Geometry, *images: Tensor) -> int:
    """The scratch in which the kernel transposes planar images, or 0 if it had better not."""
    pixels = prod(geometry.src_shape[2:]) + prod(geometry.dst_shape[2:])
    planes = constants_for("depthwise", images[0].dtype).PLANES
    size = pixels * planes * images[0].dtype.itemsize
    is_planar = _copies(geometry) == 1 and pixels > 2 and all(x.is_contiguous for x in images)
    channels = geometry.src_shape[1]
    has_tasks = channels >= planes and geometry.batch * channels >= _TASKS * planes
    return size if is_planar and has_tasks and size <= _MAX_STAGING_BYTES else 0


def cost(geometry: Geometry, x: Tensor, other: Tensor) -> float | None:
    group, most = geometry.in_channels, constants_for("depthwise", x.dtype).MAX_GROUP
    if group > 1 and (most % group or geometry.out_channels != group):
        return None
    channels, lanes = geometry.groups * geometry.out_channels, lanes_of(x.dtype)
    vectors = -(-channels // lanes) if channels >= lanes else 6  # a partial one is that slow
    repeated = prod(geometry.src_shape) * _copies(geometry)
    copied = 3 * repeated * (_copies(geometry) > 1)
    if channels > 1 and not is_channels_last(x):
        copied += (repeated + prod(geometry.dst_shape)) * (1 if channels >= lanes else 3)
    return 1.3 * geometry.pixels * vectors * (geometry.taps * group + 4) + copied


def _repeated(geometry: Geometry, src: Tensor) -> Tensor:
    """With one channel for each output channel."""
    if _copies(geometry) == 1:
        return src
    copies = _like_src(geometry, src)
    by_group(copies, 1, geometry.groups).assign(src[:, :, None])
    return copies


def _like_src(geometry: Geometry, x: Tensor) -> Tensor:
    return empty([*geometry.dst_shape[:2], *geometry.src_shape[2:]], x.dtype, CHANNELS_LAST)


def _filter(
    geometry: Geometry,
    x: Tensor,
    weights: Tensor,
    y: Tensor,
    epilogue: Epilogue,
    *,
    transposed: bool,
) -> None:
    def run(x: Tensor, y: Tensor, epilogue: Epilogue) -> None:
        launch(
            "convolve_depthwise",
            x.dtype,
            x=Strided(x),
            weights=_by_swaps(weights, transposed=transposed).transpose(_GROUPS_LAST),
            y=Strided(y),
            axes=for_kernels(geometry.axes),
            batch=geometry.batch,
            channels=y.shape[1],
            group=geometry.in_channels,
            pitch=y.shape[1],
            transposed=transposed,
            planar=staging > 0,
            **epilogue.fields(x.dtype),
            scratch_bytes=round_up(_ROW_BYTES * geometry.taps * geometry.in_channels, 64) + staging,
        )

    staging = _staging_bytes(geometry, x, y) if epilogue.residual is None else 0
    if staging:
        run(x, y, epilogue)
    else:
        with channels_last_result(y, epilogue) as result:
            run(x.laid_out(CHANNELS_LAST), *result)


def forward(
    geometry: Geometry, src: Tensor, weights: Tensor, dst: Tensor, epilogue: Epilogue
) -> list[Tensor | None]:
    _filter(geometry, _repeated(geometry, src), weights, dst, epilogue, transposed=False)
    return []


def data(
    geometry: Geometry, diff_dst: Tensor, weights: Tensor, diff_src: Tensor
) -> list[Tensor | None]:
    copies = diff_src if _copies(geometry) == 1 else _like_src(geometry, diff_dst)
    _filter(geometry, diff_dst, weights, copies, NO_EPILOGUE, transposed=True)
    if copies is not diff_src:
        diff_src.assign(reduce_sum(by_group(copies, 1, geometry.groups), axis=2))
    return []


def weights(
    geometry: Geometry, src: Tensor, diff_dst: Tensor, diff_weights: Tensor
) -> tuple[Tensor, Tensor | None]:
    channels, width = diff_dst.shape[1], geometry.axes[-1].windows
    stretch = min(width, _STRETCH)
    stretches = geometry.pixels // width * -(-width // stretch)
    src = _repeated(geometry, src)
    if staging := _staging_bytes(geometry, src, diff_dst):
        chunk = stretches // geometry.batch
    else:
        src, diff_dst = src.laid_out(CHANNELS_LAST), diff_dst.laid_out(CHANNELS_LAST)
        chunk = min(chunk_length(stretches, 1, shortest=-(-32 // stretch)), _MAX_STRETCHES)
    parts = empty(
        [-(-stretches // chunk), (geometry.in_channels * geometry.taps + 1) * channels], src.dtype
    )
    launch(
        "depthwise_weight_gradients",
        src.dtype,
        src=Strided(src),
        diff_dst=Strided(diff_dst),
        parts=parts,
        axes=for_kernels(geometry.axes),
        batch=geometry.batch,
        channels=channels,
        group=geometry.in_channels,
        pitch=channels,
        stretch=stretch,
        chunk=chunk,
        planar=staging > 0,
        scratch_bytes=staging,
    )
    groups, outs, ins, *taps = diff_weights.shape
    sums = add_chunks(parts)
    found = sums[:-channels].reshape(ins, *taps, groups, outs).untranspose(_GROUPS_LAST)
    diff_weights.assign(_by_swaps(found, transposed=True) if ins > 1 else found.moveaxis(1, 2))
    return sums[-channels:], None
