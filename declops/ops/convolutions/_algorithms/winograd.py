"""Winograd's algorithm for float32 and 3×3 taps at stride 1, with any taps along the depth.

A tile of m×m windows takes (m + 2)² multiplications for each pair of channels, not 9m². Groups too
small to fill a vector are merged, with zeros for the weights between them.
"""

from math import prod
from typing import Any

from declops import native
from declops.base import dtypes
from declops.ops.common.reducing import Reducer, reduce_over
from declops.ops.convolutions._algorithms.contraction import (
    add_chunks,
    chunk_length,
    new_nan_flag,
    panel_columns,
    stored_factor,
    walk,
)
from declops.ops.convolutions._algorithms.geometry import (
    CHANNELS_LAST,
    Geometry,
    by_group,
    transposed_weights,
)
from declops.ops.convolutions._algorithms.reference import channels_last_result
from declops.ops.convolutions._windows import Axis, is_channels_last
from declops.planning import Strided, Tensor, empty, full, launch
from declops.planning.epilogue import NO_EPILOGUE, Epilogue
from declops.planning.kernels import lanes_of

_KERNEL = native.constants("winograd")
_GRADIENT_KERNEL = native.constants("winograd_gradients")
_TILE_BLOCKS = {2: 48, 4: 24}  # whose points about fill the second cache


def _applies(geometry: Geometry, x: Tensor) -> bool:
    depth, *plane = geometry.axes
    fits = depth.taps * geometry.in_channels <= _KERNEL.MAX_TERMS
    return fits and x.dtype == dtypes.FLOAT32 and all(a.taps == 3 and a.stride == 1 for a in plane)


def _tiles(geometry: Geometry, m: int) -> int:
    def along(axis: Axis) -> int:
        periods, rest = divmod(axis.windows, m * axis.dilation)
        return periods * axis.dilation + min(rest, axis.dilation)

    depth, down, across = geometry.axes
    return geometry.batch * depth.windows * along(down) * along(across)


def _merged(geometry: Geometry) -> Geometry:
    batch, groups, ins, outs, axes = geometry
    most = _KERNEL.MAX_MERGED // max(ins, outs)
    count = max((k for k in range(1, most + 1) if groups % k == 0), default=1)
    return Geometry(batch, groups // count, ins * count, outs * count, axes)


def _diagonal(merged: Tensor, groups: int) -> Tensor:
    """Of the weights of merged groups, the view (merged group, member, oc, ic, *taps)."""
    count = groups // merged.shape[0]
    blocks = by_group(by_group(merged, 2, count), 1, count)
    shape, strides = list(blocks.shape), list(blocks.strides)
    del shape[3]
    strides[1] += strides.pop(3)
    return blocks.restrided(shape, strides)


def _block_diagonal(weights: Tensor, merged: Geometry) -> Tensor:
    if weights.shape[0] == merged.groups:
        return weights
    blocks = by_group(full(merged.weights_shape, 0, weights.dtype), 0, merged.groups)
    _diagonal(blocks, weights.shape[0]).assign(by_group(weights, 0, merged.groups))
    return blocks


def _transposing_cost(geometry: Geometry, x: Tensor) -> float:
    return 0 if is_channels_last(x) else prod(geometry.src_shape) + prod(geometry.dst_shape)


def forward_cost(geometry: Geometry, src: Tensor, weights: Tensor, *, m: int) -> float | None:
    if not _applies(geometry, src):
        return None
    _, groups, ins, outs, (depth, _, _) = _merged(geometry)
    in_vectors, out_vectors = (-(-channels // lanes_of(src.dtype)) for channels in (ins, outs))
    tiles, terms = _tiles(geometry, m), depth.taps * ins
    # With few tiles, reading or making the transformed weights takes longer than using them.
    per_weight = max(tiles, 12) if weights.is_constant else tiles + 24
    products = per_weight * (terms + 8) * max(out_vectors, 1.4)
    transforms = tiles * (depth.taps * (10 * in_vectors + 8) + 8 * out_vectors + 4)
    return groups * (m + 2) ** 2 * (products + transforms) + _transposing_cost(geometry, src)


def data_cost(geometry: Geometry, diff_dst: Tensor, weights: Tensor, *, m: int) -> float | None:
    if not geometry.has_unit_strides:
        return None
    return forward_cost(geometry.transposed(), diff_dst, weights, m=m)


def weights_cost(geometry: Geometry, src: Tensor, diff_dst: Tensor) -> float | None:
    if not _applies(geometry, src):
        return None
    _, groups, ins, outs, (depth, _, _) = _merged(geometry)
    in_vectors, out_vectors = (-(-channels // lanes_of(src.dtype)) for channels in (ins, outs))
    tiles = _tiles(geometry, 4)
    products = (1.1 * tiles + 12) * ins * max(out_vectors, 1.4)
    in_blocks, out_blocks = (-(-n // _GRADIENT_KERNEL.CHANNEL_LIMIT) for n in (ins, outs))
    transforms = (10 * in_vectors + 8) * out_blocks + (8 * out_vectors + 4) * in_blocks
    per_point: float = products + tiles * transforms
    return groups * depth.taps * 36 * per_point + _transposing_cost(geometry, src)


def _weight_fields(weights: Tensor) -> dict[str, Any]:
    """The weights in their own layout, for kernels that pack them."""
    return {
        **stored_factor(weights),
        "b_group": weights.strides[0],
        "b_depth": walk(weights.moveaxis(3, 2), slice(2, None)),
        "b_columns": walk(weights, slice(1, 2)),
    }


def _transform_weights(weights: Tensor, m: int) -> tuple[Tensor, Tensor]:
    """The points of the weights, and the largest magnitude that each term is multiplied by."""
    groups, outs, ins, depth = weights.shape[:4]
    plane = depth * ins * panel_columns(outs, weights.dtype) + _KERNEL.MAX_SKEW
    points = empty([groups * (m + 2) ** 2 * plane], weights.dtype)
    peaks = empty([groups, -(-outs // lanes_of(weights.dtype)), depth * ins], weights.dtype)
    launch(
        "winograd_weights",
        weights.dtype,
        **_weight_fields(weights),
        points=points,
        peaks=peaks,
        m=m,
        groups=groups,
        terms=depth * ins,
        columns=outs,
        scratch_bytes=_KERNEL.PANEL_BYTES,
    )
    return points, reduce_over(Reducer.MAXIMUM, peaks, (1,))


def forward(
    geometry: Geometry, src: Tensor, weights: Tensor, dst: Tensor, epilogue: Epilogue, *, m: int
) -> list[Tensor | None]:
    groups, geometry = geometry.groups, _merged(geometry)
    weights = _block_diagonal(weights, geometry)
    points, weight_peaks = _transform_weights(weights, m)
    pitch = geometry.axes[0].taps * geometry.in_channels + lanes_of(src.dtype)
    plane = _TILE_BLOCKS[m] * (pitch + _KERNEL.COLUMN_BLOCK) + 2 * _KERNEL.MAX_SKEW
    nan_flag = new_nan_flag()
    with channels_last_result(dst, epilogue) as (y, epilogue):
        launch(
            "winograd",
            src.dtype,
            src=Strided(src.laid_out(CHANNELS_LAST)),
            weights=points,
            weight_peaks=weight_peaks,
            **_weight_fields(weights),
            dst=Strided(y),
            m=m,
            **geometry.fields,
            members=groups // geometry.groups,
            tile_block=_TILE_BLOCKS[m],
            **epilogue.fields(src.dtype),
            nan_flag=nan_flag,
            scratch_bytes=(m + 2) ** 2 * plane * src.dtype.itemsize,
        )
    return [nan_flag]


def data(
    geometry: Geometry, diff_dst: Tensor, weights: Tensor, diff_src: Tensor, *, m: int
) -> list[Tensor | None]:
    return forward(
        geometry.transposed(), diff_dst, transposed_weights(weights), diff_src, NO_EPILOGUE, m=m
    )


def _gradient_scratch_bytes(geometry: Geometry, src: Tensor) -> int:
    """For each point, a block of tiles of both images, and the sums of their products."""
    limit, tiles = _GRADIENT_KERNEL.CHANNEL_LIMIT, _GRADIENT_KERNEL.TILE_BLOCK
    rows = min(geometry.in_channels, limit) + 32  # with the padding of their pitch
    columns = panel_columns(min(geometry.out_channels, limit), src.dtype)
    plane: int = tiles * (rows + columns) + rows * columns + 3 * _KERNEL.MAX_SKEW
    return 36 * plane * src.dtype.itemsize


def weights(
    geometry: Geometry, src: Tensor, diff_dst: Tensor, diff_weights: Tensor
) -> tuple[Tensor, Tensor | None]:
    _, groups, ins, outs, (depth, _, _) = merged = _merged(geometry)
    tiles, size = _tiles(geometry, 4), groups * outs * ins * geometry.taps
    tasks = groups * depth.taps * -(-ins // 32) * -(-outs // 32)
    chunk = chunk_length(tiles, tasks, shortest=96)
    parts, nan_flag = empty([-(-tiles // chunk), size + groups * outs], src.dtype), new_nan_flag()
    launch(
        "winograd_weight_gradients",
        src.dtype,
        src=Strided(src.laid_out(CHANNELS_LAST)),
        diff_dst=Strided(diff_dst.laid_out(CHANNELS_LAST)),
        parts=parts,
        bias_parts=parts[0, size:],
        **merged.fields,
        chunk=chunk,
        part_size=parts.shape[1],
        nan_flag=nan_flag,
        scratch_bytes=_gradient_scratch_bytes(merged, src),
    )
    sums = add_chunks(parts)
    found = sums[:size].reshape([groups, ins, depth.taps, 3, 3, outs]).moveaxis(-1, 1)
    by_group(diff_weights, 0, groups).assign(_diagonal(found, geometry.groups))
    return sums[size:], nan_flag
