"""Windows of images as arrays of their own, and the ops that are defined by way of them.

Window arguments are those of the poolings. `im2col`, `im2col_bp` and `pooling2d` take [N, C, H, W]
and have the flag `same_count`, which gives as many windows as `padding="same"` does but leaves the
pads as they were given.
"""

from __future__ import annotations

from functools import partial
from typing import Annotated, Any, Literal, TypeAlias

from declops.base import dtypes
from declops.base.errors import Status, require
from declops.base.layouts import Shape
from declops.base.scalars import integer
from declops.declaration import declare
from declops.ops.common.checks import check_rank, check_shape
from declops.ops.convolutions import _pooling
from declops.ops.convolutions._windows import (
    Axis,
    Padding2,
    Positive2,
    Window,
    WindowAxes,
    channels_second,
    counts_of,
    for_kernels,
    per_channel,
)
from declops.ops.convolutions.poolings import avgpool2d_bp, maxpool2d_bp, pnormpool2d_bp
from declops.planning import Tensor, constant, empty, integers_in, launch
from declops.registry import registry
from declops.schema import splitting
from declops.schema.annotations import (
    I_ARG,
    Convert,
    Flag,
    Floats,
    IArg,
    Numbers,
    Promoted,
    Range,
    Raw,
    TArg,
    several,
)


def _axes(x: Tensor, window: Window, same_count: bool) -> WindowAxes:
    check_rank(x, 4)
    counted = window._replace(same=same_count).over(x.shape[2:])
    return window.axes(x.shape[2:], counts_of(counted))


def _columns_shape(x: Tensor, axes: WindowAxes) -> Shape:
    return (*x.shape[:2], *(axis.taps for axis in axes), *counts_of(axes))


def _sum_columns(columns: Tensor, axes: WindowAxes) -> Tensor:
    is_float = dtypes.is_float(columns.dtype)
    dtype = _pooling.for_gradient(columns.dtype, axes) if is_float else dtypes.UINT64
    examples, channels = columns.shape[:2]
    y = empty((examples, channels, *(axis.length for axis in axes)), dtype)
    geometry: dict[str, Any] = {"axes": for_kernels(axes), "planes": examples * channels}
    launch("col2im", dtype, columns=columns.astype(dtype), y=y, **geometry)
    return y.astype(columns.dtype)


@per_channel(gradient="im2col_bp")
def im2col(
    x: Promoted,
    *,
    pad_value: TArg = 0.0,
    kernel_size: Positive2,
    strides: Positive2 = (1, 1),
    padding: Padding2 = (0, 0),
    dilations: Positive2 = (1, 1),
    same_count: Flag = False,
) -> Tensor:
    """The taps of every window, as [N, C, kH, kW, oH, oW]. Those outside `x` are `pad_value`.

    >>> ops.im2col([[[[1, 2, 3]]]], kernel_size=(1, 2), padding=(0, 1))[0, 0, 0, :, 0]
    array([[0, 1, 2, 3],
           [1, 2, 3, 0]])
    """
    axes = _axes(x, Window(kernel_size, strides, padding, dilations), same_count)
    columns, bits = empty(_columns_shape(x, axes), x.dtype), dtypes.bits_of(x.dtype)
    launch(
        "im2col",
        bits,
        x=x.reinterpret(bits),
        pad_value=constant(dtypes.cast_scalar(pad_value, x.dtype)).reinterpret(bits),
        columns=columns.reinterpret(bits),
        axes=for_kernels(axes),
        planes=x.shape[0] * x.shape[1],
    )
    return columns


@per_channel(outputs=["grad_x"], backward_of=im2col)
def im2col_bp(
    x: Floats, grad: Floats, *, pad_value: float, same_count: bool, **window: Any
) -> Tensor:
    """The gradient of `im2col`: each element of `grad` is added at the position that its tap reads.

    >>> ops.im2col_bp(np.zeros((1, 1, 1, 3)), np.ones((1, 1, 1, 2, 1, 2)), kernel_size=(1, 2))
    array([[[[1., 2., 1.]]]])
    """
    axes = _axes(x, Window(**window), same_count)
    check_shape(grad, _columns_shape(x, axes), "grad")
    return _sum_columns(grad, axes)


def _gradient_of_col2im(
    grad: Any, y: Any, columns: Any, *, strides: Shape, padding: Shape, dilations: Shape, **_: Any
) -> Any:
    """`im2col` of `grad`, which grows at the far ends until it has room for every window."""
    kernel_size, counts = columns.shape[2:4], columns.shape[4:]
    if 0 in columns.shape:
        return None
    axes = Window(kernel_size, strides, padding, dilations).axes(grad.shape[2:], counts)
    growth = [(0, max(axis.reach - axis.length - 2 * axis.before, 0)) for axis in axes]
    grown = registry["pad"](grad, [(0, 0), (0, 0), *growth])
    taps = im2col(
        grown, kernel_size=kernel_size, strides=strides, padding=padding, dilations=dilations
    )
    return taps[..., : counts[0], : counts[1]]


@per_channel(gradient=_gradient_of_col2im, bools="int64")
def col2im(
    columns: Numbers,
    *,
    strides: Positive2 = (1, 1),
    padding: Annotated[tuple[int, int], I_ARG] = (0, 0),
    height: Annotated[IArg, Range(0)],
    width: Annotated[IArg, Range(0)],
    dilations: Positive2 = (1, 1),
    unused: IArg = 0,
) -> Tensor:
    """Images of [N, C, height, width], as the sum of the taps in [N, C, kH, kW, oH, oW].

    The windows need not suit `height` and `width`: taps that fall outside are dropped.

    >>> ops.col2im(np.ones((1, 1, 1, 2, 1, 2)), height=1, width=4)
    array([[[[1., 2., 1., 0.]]]])
    """
    check_rank(columns, 6, "columns")
    message = f"columns has shape {columns.shape}, but its kernel sizes must be at least 1"
    require(0 not in columns.shape[2:4], Status.BAD_SHAPE, message)
    window = Window(columns.shape[2:4], strides, padding, dilations)
    return _sum_columns(columns, window.axes((height, width), columns.shape[4:]))


def _stacked(columns: Any) -> Any:
    """Columns as images in which each window's taps lie one above the other."""
    examples, channels, kernel_h, kernel_w, rows, width = columns.shape
    return columns.reshape([examples, channels, kernel_h * kernel_w, rows * width])


def _gradient_of_pooling2d(grad: Any, y: Any, x: Any, *, mode: str, p: int, **window: Any) -> Any:
    columns = im2col(x, **window)
    taps = _stacked(columns)
    pool_bp: dict[str, Any] = {
        "max": maxpool2d_bp,
        "mean": avgpool2d_bp,
        "pnorm": partial(pnormpool2d_bp, p=p),
    }
    grad = grad.reshape([*taps.shape[:2], 1, taps.shape[3]])
    grad_taps = pool_bp[mode](taps, grad, kernel_size=(taps.shape[2], 1))
    return im2col_bp(x, grad_taps.reshape(columns.shape), **window)


@per_channel(aliases=["Pooling2D"], gradient=_gradient_of_pooling2d, obscure=True)
def pooling2d(
    x: Numbers,
    *,
    kernel_size: Positive2,
    strides: Positive2 = (1, 1),
    padding: Padding2 = (0, 0),
    dilations: Positive2 = (1, 1),
    same_count: Flag = False,
    mode: Annotated[Literal["max", "mean", "pnorm"], I_ARG] = "max",
    p: IArg = 2,
) -> Tensor:
    """`im2col`, reduced over the taps of each window.

    So unlike in the other poolings, taps outside `x` are zeros: they can be the maximum, and a
    mean is divided by the number of all taps. `p` is read only for a norm, and is at least 1.

    >>> ops.pooling2d([[[[-1.0, -2.0]]]], kernel_size=(1, 2), padding=(0, 1))
    array([[[[ 0., -1.,  0.]]]])
    """
    window = Window(kernel_size, strides, padding, dilations)
    axes, floats = _axes(x, window, same_count), x.astype(dtypes.floating(x.dtype))
    if mode == "mean":
        return _pooling.sums(floats, axes, _pooling.ALL_TAPS)
    if mode == "pnorm":
        require(p >= 1, Status.BAD_PARAMS, f"p must be at least 1, not {p}")
        return _pooling.norms(floats, axes, p)
    columns = im2col(
        x,
        kernel_size=kernel_size,
        strides=strides,
        padding=padding,
        dilations=dilations,
        same_count=same_count,
    )
    taps = _stacked(columns)
    count, windows = taps.shape[2:]
    y = _pooling.maxima(taps, [Axis(count, 1, count), Axis(windows, windows)])
    return y.reshape(x.shape[:2] + counts_of(axes))


def _dilation_axes(sizes: Shape, window: Window) -> WindowAxes:
    return [axis._replace(before=max(axis.before, 0)) for axis in window.over(sizes)]


def _spatial_entries(x: Tensor, name: str) -> tuple[int, int]:
    require(x.size == 4, Status.BAD_SHAPE, f"{name} must have 4 elements, not shape {x.shape}")
    _, height, width, _ = integers_in(x, name)
    entries = height, width
    message = f"{name} has {entries} for the height and the width; they must be at least 1"
    require(min(entries) >= 1, Status.BAD_INPUT, message)
    return entries


MiddleOfFour: TypeAlias = Annotated[
    tuple[int, int], I_ARG, Range(1), Convert(several(integer, 2), "int | tuple[int, int]", 4)
]


def _unpack_dilation(t_args: Any, i_args: Any) -> dict[str, Any]:
    given = [*i_args, *(0, 1, 1, 1, 1, 1, 1, 1, 1)[len(i_args) :]]
    places = {"same": (0, given[0]), "dilations": (2, given[2:4]), "strides": (6, given[6:8])}
    return {name: value for name, (position, value) in places.items() if position < len(i_args)}


def _gradient_of_dilation(
    grad: Any,
    y: Any,
    x: Any,
    weights: Any,
    dilations_input: Any,
    strides_input: Any,
    *,
    same: bool,
    dilations: Shape,
    strides: Shape,
) -> Any:
    """That of a maximum over the taps of `im2col`, with the weights added."""
    if dilations_input is not None:
        dilations, strides = (
            tuple(map(int, each.reshape([4])[1:3])) for each in (dilations_input, strides_input)
        )
    permute, kernel_size = registry["permute"], weights.shape[:2]
    axes = _dilation_axes(x.shape[1:3], Window(kernel_size, strides, (0, 0), dilations, same))
    window: dict[str, Any] = {
        "kernel_size": kernel_size,
        "strides": strides,
        "padding": [axis.before for axis in axes],
        "dilations": dilations,
        "same_count": same,
    }
    x, grad = permute(x, axis=(0, 3, 1, 2)), permute(grad, axis=(0, 3, 1, 2))
    columns = im2col(x, pad_value=-float("inf"), **window)
    taps = _stacked(columns + permute(weights, axis=(2, 0, 1))[..., None, None])
    grad = grad.reshape([*taps.shape[:2], 1, taps.shape[3]])
    routed = maxpool2d_bp(taps, grad, kernel_size=(taps.shape[2], 1)).reshape(columns.shape)
    grad_weights = registry["reduce_sum"](routed, axis=(0, 4, 5))
    grad_x = im2col_bp(x, routed, **window)
    return permute(grad_x, axis=(0, 2, 3, 1)), permute(grad_weights, axis=(1, 2, 0))


@declare(
    gradient=_gradient_of_dilation,
    split=splitting.by_batch({0: 0}, {0: 0}),
    unpack=_unpack_dilation,
)
def dilation2d(
    x: Numbers,
    weights: Numbers,
    dilations_input: Raw | None = None,
    strides_input: Raw | None = None,
    *,
    same: Flag = False,
    dilations: MiddleOfFour = (1, 1),
    strides: MiddleOfFour = (1, 1),
) -> Tensor:
    """Greyscale dilation of [N, H, W, C] by weights of [kH, kW, C].

        y = max over the real taps of (x + weights)

    There is no padding without `same`, and with it the pad is never negative. The i_args are
    `same`, then four dilations, then four strides, in the order N, H, W, C, of which N and C are
    ignored. The last two inputs, given together and in that form, replace those arguments.

    Integers of up to 32 bits saturate where a sum leaves their range; those of 64 bits wrap.

    >>> x, weights = np.reshape([1, 5, 2], (1, 1, 3, 1)), np.reshape([10, 0], (1, 2, 1))
    >>> ops.dilation2d(x, weights).ravel()
    array([11, 15])
    """
    x = channels_second(x, 2, channels_last=True)
    check_rank(weights, 3, "weights")
    check_shape(weights, (*(max(k, 1) for k in weights.shape[:2]), x.shape[1]), "weights")
    message = "dilations_input and strides_input must come together, but only one came"
    require((dilations_input is None) == (strides_input is None), Status.BAD_INPUT, message)
    if dilations_input is not None and strides_input is not None:
        dilations = _spatial_entries(dilations_input, "dilations_input")
        strides = _spatial_entries(strides_input, "strides_input")
    axes = _dilation_axes(x.shape[2:], Window(weights.shape[:2], strides, (0, 0), dilations, same))
    return _pooling.dilated(x, weights, axes).moveaxis(1, -1)
