"""The planner of the pooling engine in the pooling kernels. Images here are always [N, C, ...]."""

from __future__ import annotations

from math import prod
from typing import Any, NamedTuple

import numpy as np

from declops import native
from declops.base import dtypes
from declops.base.dtypes import DType
from declops.base.layouts import Shape, round_up
from declops.ops.convolutions._windows import (
    MAX_POSITION,
    WindowAxes,
    counts_of,
    for_kernels,
    image_order,
    is_channels_last,
)
from declops.ops.reductions.reductions import reduce_mean, reduce_sum
from declops.planning import Tensor, empty, launch
from declops.planning.kernels import lanes_of

_MAX_LANES = 16
# Transposed planes should stay in the second cache, and must stay in the last.
_NEAR_BYTES, _FAR_BYTES = 128 << 10, 2 << 20
# A line with fewer windows costs more to set up than transposing its plane does.
_LONG_ROW = 32
# A running float32 total is good for this many terms.
_MAX_FLOAT32_TERMS = 256

# A mean counts the taps that lie within a margin, on each axis, of the input.
REAL_TAPS, ALL_TAPS = (0, 0, 0), (MAX_POSITION * 2,) * 3


class _Traversal(NamedTuple):
    """How the engine goes through the data, as in engine.h. All zeros is by channels."""

    line: int = 0
    staged: int = 0
    scratch_bytes: int = 0


def _line_length(axes: WindowAxes) -> int:
    """The room that the padded line of planar data needs, or 0 if that is out of proportion."""
    across = axes[-1].simplified()
    length = across.reach + across.extent + _MAX_LANES * (across.stride + 1)
    fits = across.windows and length <= 4 * (across.length + across.windows) + 1024
    return round_up(length, _MAX_LANES) if fits else 0


def _staged_planes(planes: int, axes: WindowAxes, dtype: DType) -> tuple[int, int]:
    """How many planes to transpose at a time, and the scratch bytes for that; or zeros."""
    lanes = lanes_of(dtype)
    pixels = prod(axis.length for axis in axes) + prod(counts_of(axes))
    for vectors, limit in (4, _NEAR_BYTES), (1, _FAR_BYTES):
        nbytes = vectors * native.vector_bytes * pixels
        if nbytes <= limit and 2 * planes >= vectors * lanes:
            return vectors * lanes, 2 * nbytes
    return 0, 0


def _planar_traversal(kernel: str, x: Tensor, axes: WindowAxes, dtype: DType) -> _Traversal:
    """By lines or by staged planes; if neither suits, `x` is to be made channels-last."""
    staged, staging_bytes = _staged_planes(x.shape[0] * x.shape[1], axes, dtype)
    # Routing a gradient along a line goes element by element, and norms have no lines.
    is_long = axes[-1].windows >= _LONG_ROW and kernel != "max_pool_bp"
    wants_line = (is_long or not staged) and not kernel.startswith("norm")
    if wants_line and (line := _line_length(axes)):
        return _Traversal(line=line, scratch_bytes=4 * line * dtype.itemsize)
    return _Traversal(staged=staged, scratch_bytes=staging_bytes)


def _is_tiled(axes: WindowAxes) -> bool:
    return all(
        axis.before == 0 and axis.extent == axis.taps == axis.stride and axis.reach == axis.length
        for axis in axes
    )


def _run(
    kernel: str,
    x: Tensor,
    axes: WindowAxes,
    dtype: DType,
    *,
    grad: Tensor | None = None,
    weights: Tensor | None = None,
    margins: Shape | None = None,
    power: int = 0,
    with_winners: bool = False,
) -> list[Tensor]:
    """A pooling kernel's results, computed in `dtype` and laid out like `x`."""
    examples, channels = x.shape[:2]
    shape = x.shape if grad is not None else (examples, channels, *counts_of(axes))
    traversal = (
        _Traversal()
        if is_channels_last(x) or weights is not None
        else _planar_traversal(kernel, x, axes, dtype)
    )
    is_planar = bool(traversal.line or traversal.staged)
    order = image_order(x.ndim, not is_planar)

    def placed(image: Tensor) -> Tensor:
        return image.astype(dtype).laid_out(order).transpose(order)

    operand = weights if grad is None else placed(grad)
    result_types = [dtype, np.dtype(f"i{dtype.itemsize}")][: 1 + with_winners]
    results = [empty(shape, each, order) for each in result_types]
    launch(
        kernel,
        dtype,
        x=None if kernel == "sum_pool_bp" else placed(x),
        operand=None if operand is None else operand.astype(dtype),
        y=results[0].transpose(order),
        winners=results[1].transpose(order) if with_winners else None,
        axes=for_kernels(axes),
        planes=examples * channels if is_planar else examples,
        channels=1 if is_planar else channels,
        margins=margins,
        power=power,
        unit=0.5 ** _most_taps(axes).bit_length() if margins else 1,
        tiled=_is_tiled(axes) and not (traversal.line and kernel == "max_pool_bp"),
        **traversal._asdict(),
    )
    return [y.laid_out(image_order(x.ndim, is_channels_last(x))) for y in results]


def _for_comparing(x: Tensor) -> DType:
    """A type with kernels that holds the values of `x`, and is as wide as its pixel numbers."""
    if x.dtype.itemsize == 8:
        return x.dtype
    is_short = prod(x.shape[2:]) < 1 << 31
    return dtypes.promoted(x.dtype, dtypes.FLOAT32) if is_short else dtypes.FLOAT64


def _for_adding(dtype: DType, terms: int) -> DType:
    return dtypes.FLOAT64 if terms > _MAX_FLOAT32_TERMS else dtype


def _most_taps(axes: WindowAxes) -> int:
    return prod(min(axis.taps, axis.length) for axis in axes)


def for_gradient(dtype: DType, axes: WindowAxes) -> DType:
    """The type in which to add up what all the windows over one position pass back."""
    overlaps = (min(axis.taps, axis.windows, -(-axis.extent // axis.stride)) for axis in axes)
    return _for_adding(dtype, prod(overlaps))


def _compare(kernel: str, x: Tensor, axes: WindowAxes, **options: Any) -> list[Tensor]:
    """Maxima in the type of `x`, and then any other results of the kernel."""
    if x.dtype == dtypes.UINT64:  # flipping the top bit keeps the order, and gives an int64
        shifted = (x + (1 << 63)).reinterpret(dtypes.INT64)
        y, *others = _compare(kernel, shifted, axes, **options)
        return [y.reinterpret(x.dtype) + (1 << 63), *others]
    y, *others = _run(kernel, x, axes, _for_comparing(x), **options)
    return [y.astype(x.dtype), *others]


def maxima(x: Tensor, axes: WindowAxes) -> Tensor:
    return _compare("max_pool", x, axes)[0]


def maxima_and_winners(x: Tensor, axes: WindowAxes) -> tuple[Tensor, Tensor]:
    """The winners are int64 pixel numbers within a channel, or -1."""
    y, winners = _compare("max_pool", x, axes, with_winners=True)
    return y, winners.astype(dtypes.INT64)


def maxima_bp(x: Tensor, grad: Tensor, axes: WindowAxes) -> Tensor:
    dtype = for_gradient(_for_comparing(x), axes)
    return _run("max_pool_bp", x, axes, dtype, grad=grad)[0].astype(x.dtype)


def dilated(x: Tensor, weights: Tensor, axes: WindowAxes) -> Tensor:
    """The maxima of the taps plus `weights`, which is [kH, kW, C]."""
    return _compare("greyscale_dilation", x, axes, weights=weights)[0]


def sums(x: Tensor, axes: WindowAxes, margins: Shape | None = None) -> Tensor:
    """With `margins`, the means."""
    if all(a.windows == 1 and a.before == 0 and a.taps == a.extent == a.length for a in axes):
        return (reduce_mean if margins else reduce_sum)(x, axis=range(2, x.ndim), keepdims=True)
    dtype = _for_adding(x.dtype, _most_taps(axes))
    return _run("sum_pool", x, axes, dtype, margins=margins)[0].astype(x.dtype)


def sums_bp(x: Tensor, grad: Tensor, axes: WindowAxes, margins: Shape | None = None) -> Tensor:
    dtype = for_gradient(x.dtype, axes)
    return _run("sum_pool_bp", x, axes, dtype, grad=grad, margins=margins)[0].astype(x.dtype)


def norms(x: Tensor, axes: WindowAxes, p: int) -> Tensor:
    dtype = _for_adding(x.dtype, _most_taps(axes))
    return _run("norm_pool", x, axes, dtype, power=p)[0].astype(x.dtype)


def norms_bp(x: Tensor, grad: Tensor, axes: WindowAxes, p: int) -> Tensor:
    dtype = _for_adding(x.dtype, max(_most_taps(axes), p))  # a power multiplies errors as well
    return _run("norm_pool_bp", x, axes, dtype, grad=grad, power=p)[0].astype(x.dtype)
