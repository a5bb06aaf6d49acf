"""Transposed convolution onto few channels, which would leave most lanes of a vector idle."""

from math import prod
from typing import NamedTuple

from declops.base.layouts import round_up
from declops.ops.convolutions._algorithms.contraction import new_nan_flag
from declops.ops.convolutions._algorithms.geometry import Geometry, transposed_weights
from declops.ops.convolutions._windows import Axis
from declops.planning import Strided, Tensor, launch
from declops.planning.epilogue import NO_EPILOGUE, Epilogue
from declops.planning.kernels import constants_for, lanes_of

_PATCH_ELEMENTS = 1 << 17
_MAX_SCRATCH_BYTES = 8 << 20
_WIDEST_PATCH = 2048
_MAX_LANES = 16


class _Patch(NamedTuple):
    """The positions that one task finds at most, and their room in its scratch."""

    height: int
    width: int
    pitch: int
    plane: int


def _halo(axis: Axis) -> int:
    return axis.extent - 1


def _room(axis: Axis, positions: int) -> int:
    return max(_halo(axis), axis.stride - 1) + positions + _halo(axis)


def _patch(geometry: Geometry) -> _Patch:
    _, down, across = geometry.axes
    columns = -(-across.length // _WIDEST_PATCH)
    width = -(-across.length // columns)
    pitch = -(-_room(across, width) // across.stride)
    fitting = _PATCH_ELEMENTS // (geometry.in_channels * pitch * across.stride)
    height = min(max(fitting, 3 * _halo(down), down.stride), down.length)
    plane = _room(down, height) * across.stride * pitch + _MAX_LANES  # for the spare ones
    return _Patch(height, width, pitch, round_up(plane, _MAX_LANES))


def _scratch_bytes(geometry: Geometry, x: Tensor) -> int:
    table = 16 * prod(axis.taps for axis in geometry.axes[1:])
    panel: int = constants_for("spreading", x.dtype).PANEL_BYTES
    return panel + geometry.in_channels * (_patch(geometry).plane * x.dtype.itemsize + table)


def data_cost(geometry: Geometry, diff_dst: Tensor, weights: Tensor) -> float | None:
    if _scratch_bytes(geometry, diff_dst) > _MAX_SCRATCH_BYTES:
        return None
    _, groups, ins, outs, (depth, down, across) = geometry
    height, rows = _patch(geometry).height, ins * down.taps * across.taps
    repeats = 1 + _halo(down) / height * (height < down.length)
    vectors = geometry.pixels // across.windows * -(-across.windows // lanes_of(diff_dst.dtype))
    per_vector = 1.1 * (max(rows, 4) * (outs + 6) + 12 * outs + 60)
    return groups * depth.taps * vectors * repeats * per_vector + 4 * prod(geometry.src_shape)


def forward_cost(geometry: Geometry, src: Tensor, weights: Tensor) -> float | None:
    is_reversible = geometry.has_unit_strides and all(a.before <= _halo(a) for a in geometry.axes)
    return data_cost(geometry.transposed(), src, weights) if is_reversible else None


def data(
    geometry: Geometry,
    diff_dst: Tensor,
    weights: Tensor,
    diff_src: Tensor,
    epilogue: Epilogue = NO_EPILOGUE,
) -> list[Tensor | None]:
    patch, nan_flag = _patch(geometry), new_nan_flag()
    launch(
        "spread_windows",
        diff_dst.dtype,
        y=Strided(diff_dst),
        weights=weights.transpose([0, 3, 5, 2, 4, 1]),
        x=Strided(diff_src),
        y_strides=diff_dst.strides,
        x_strides=diff_src.strides,
        **geometry.fields,
        patch_height=patch.height,
        patch_width=patch.width,
        pitch=patch.pitch,
        plane=patch.plane,
        **epilogue.fields(diff_dst.dtype),
        nan_flag=nan_flag,
        scratch_bytes=_scratch_bytes(geometry, diff_dst),
    )
    return [nan_flag]


def forward(
    geometry: Geometry, src: Tensor, weights: Tensor, dst: Tensor, epilogue: Epilogue
) -> list[Tensor | None]:
    return data(geometry.transposed(), src, transposed_weights(weights), dst, epilogue)
