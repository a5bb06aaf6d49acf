"""The older 3-D poolings, which `avgpool3dnew` and `maxpool3dnew` supersede.

Volumes are [N, C, D, H, W], and named arguments are in that order too, but **each triple of i_args
is in the order D, W, H**. Along an axis there are

    (size + 2 * pad - extent) / stride + 1

windows, rounded up with `ceil_mode` and down without, less one if the last would start past the
input. There must be at least one. Taps and winners are as in the other poolings.

libnd4j can keep a window that starts past the input.
"""

from __future__ import annotations

from math import prod
from typing import Any

from declops.base import dtypes
from declops.base.errors import Status, require
from declops.declaration import declare
from declops.ops.common.checks import check_rank, check_shape
from declops.ops.convolutions import _pooling
from declops.ops.convolutions._windows import (
    Natural3,
    Positive3,
    Window,
    WindowAxes,
    counts_of,
    for_kernels,
    in_order_dwh,
)
from declops.ops.convolutions.poolings import numbered_maxima, pooling
from declops.planning import Fault, Tensor, as_indices, empty, launch
from declops.schema.annotations import Flag, Floats, Numbers, Raw


def _older(name: str, **traits: Any) -> declare:
    return pooling(name, inplace=True, obscure=True, unpack=in_order_dwh(name), **traits)


def _axes(x: Tensor, window: Window, ceil_mode: bool) -> WindowAxes:
    check_rank(x, 5)
    counts = []
    for axis in window.axes(x.shape[2:], x.shape[2:]):
        count = axis.count_windows(axis.before, may_overhang=ceil_mode)
        count -= (count - 1) * axis.stride >= axis.length + axis.before
        require(count >= 1, Status.BAD_SHAPE, axis.describe_misfit())
        counts.append(count)
    return window.axes(x.shape[2:], tuple(counts))


def _maximum_axes(x: Tensor, window: Window, ceil_mode: bool) -> WindowAxes:
    axes = _axes(x, window, ceil_mode)
    message = f"padding is {window.padding}, over half of kernel_size, {window.kernel_size}"
    require(all(axis.before <= axis.taps // 2 for axis in axes), Status.BAD_PARAMS, message)
    message = f"kernel_size is {window.kernel_size}, which has more taps than int64 can number"
    require(prod(window.kernel_size) < 1 << 63, Status.BAD_PARAMS, message)
    return axes


@_older("avgpool3d", gradient="avgpool3d_bp")
def avgpool3d(
    x: Floats,
    *,
    kernel_size: Positive3,
    strides: Positive3 = (1, 1, 1),
    padding: Natural3 = (0, 0, 0),
    ceil_mode: Flag = False,
    count_include_pad: Flag = False,
) -> Tensor:
    """The mean of each window of a volume.

    The divisor is the number of real taps. With `count_include_pad` the taps in the padding count
    too, but not those that `ceil_mode` lets hang beyond it.

    >>> ops.avgpool3d([[[[[2.0, 4.0, 8.0]]]]], kernel_size=(1, 1, 2), strides=2, ceil_mode=True)
    array([[[[[3., 8.]]]]])
    """
    axes = _axes(x, Window(kernel_size, strides, padding, (1, 1, 1)), ceil_mode)
    return _pooling.sums(x, axes, padding if count_include_pad else _pooling.REAL_TAPS)


@_older("avgpool3d_bp", outputs=["grad_x"], backward_of=avgpool3d)
def avgpool3d_bp(
    x: Floats, grad: Floats, *, ceil_mode: bool, count_include_pad: bool, **window: Any
) -> Tensor:
    """The gradient of `avgpool3d`, whose result has the shape that `grad` must have.

    libnd4j swaps the arguments for the height and the width.

    >>> ops.avgpool3d_bp(np.zeros((1, 1, 1, 1, 3)), [[[[[2.0, 4.0]]]]], kernel_size=(1, 1, 2))
    array([[[[[1., 3., 2.]]]]])
    """
    axes = _axes(x, Window(**window, dilations=(1, 1, 1)), ceil_mode)
    check_shape(grad, x.shape[:2] + counts_of(axes), "grad")
    return _pooling.sums_bp(
        x, grad, axes, window["padding"] if count_include_pad else _pooling.REAL_TAPS
    )


def _gradient_of_maxima(grads: Any, outputs: Any, x: Any, **arguments: Any) -> Any:
    return maxpool3d_bp(x, grads[0], outputs[1], **arguments)


@_older(
    "maxpool3d",
    aliases=["MaxPool3D", "MaxPool3d"],
    outputs=["y", "indices"],
    gradient=_gradient_of_maxima,
)
def maxpool3d(
    x: Numbers,
    *,
    kernel_size: Positive3,
    strides: Positive3 = (1, 1, 1),
    padding: Natural3 = (0, 0, 0),
    dilations: Positive3 = (1, 1, 1),
    ceil_mode: Flag = False,
) -> tuple[Tensor, Tensor]:
    """The maximum of each window of a volume, and the number of the tap that won.

        index = (tap_d * kH + tap_h) * kW + tap_w,  or -1 for a window with no real tap

    A pad of more than half the kernel is refused.

    libnd4j packs the three taps into the bytes of a float, and skips real taps where padding meets
    dilation.

    >>> y, indices = ops.maxpool3d([[[[[1, 9, 4]]]]], kernel_size=(1, 1, 2))
    >>> y.ravel(), indices.ravel()
    (array([9, 9]), array([1, 0]))
    """
    axes = _maximum_axes(x, Window(kernel_size, strides, padding, dilations), ceil_mode)
    return numbered_maxima("winners_in_windows", x, axes)


def _describe_stray_tap(position: int, tap: int) -> str:
    return f"indices holds {tap} at position {position}; it must be -1 or a real tap of its window"


@_older("maxpool3d_bp", outputs=["grad_x"], backward_of=maxpool3d)
def maxpool3d_bp(
    x: Floats, grad: Floats, indices: Raw, *, ceil_mode: bool, **window: Any
) -> Tensor:
    """The gradient of `maxpool3d`: each element of `grad` is added at the tap that its index names.

    The values of `x` are not read. An index of -1 adds nothing, and any other that is not a real
    tap of its window is refused.

    libnd4j demands indices that are shaped like `x`, not like `grad`.

    >>> x, grad = np.zeros((1, 1, 1, 1, 3)), [[[[[2.0, 5.0]]]]]
    >>> ops.maxpool3d_bp(x, grad, [[[[[1, 0]]]]], kernel_size=(1, 1, 2))
    array([[[[[0., 7., 0.]]]]])
    """
    axes = _maximum_axes(x, Window(**window), ceil_mode)
    check_shape(grad, x.shape[:2] + counts_of(axes), "grad")
    check_shape(indices, grad.shape, "indices")
    geometry: dict[str, Any] = {"axes": for_kernels(axes), "planes": x.shape[0] * x.shape[1]}
    winners = empty(grad.shape, dtypes.INT64)
    launch(
        "locate_winners",
        dtypes.FLOAT64,
        indices=as_indices(indices, "indices"),
        winners=winners,
        fault=Fault(Status.BAD_INPUT, _describe_stray_tap),
        **geometry,
    )
    dtype = _pooling.for_gradient(x.dtype, axes)
    grad, grad_x = grad.astype(dtype), empty(x.shape, dtype)
    launch("scatter_to_winners", dtype, winners=winners, grad=grad, grad_x=grad_x, **geometry)
    return grad_x.astype(x.dtype)
