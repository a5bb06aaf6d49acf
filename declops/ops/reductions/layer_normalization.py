"""Layer and RMS normalisation, and their gradients.

The mean and the variance stay accurate when the mean is large beside the spread, and the variance
need not fit the type.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from declops.base.layouts import Shape, resolve_axis
from declops.calls.call import RawCall
from declops.declaration import declare
from declops.ops.common.checks import check_grad, check_shape
from declops.ops.common.elementwise import is_zero
from declops.ops.common.gradients import input_gradients
from declops.ops.common.moving import whole
from declops.ops.common.reducing import reduced_axes, sum_to_shape
from declops.ops.common.slices import slices_over
from declops.ops.reductions.statistics import standardize
from declops.planning import Tensor, empty, full, launch
from declops.schema import splitting
from declops.schema.annotations import B_ARG, BArg, Floats, IArgs, Setting, SettingUnlessZero
from declops.schema.arguments import is_omitted
from declops.schema.splitting import Shapes, Split

_GRADIENT_PIECE = 32  # rows whose parameter gradients are summed one after the other


def _layer_parameter(
    name: str, given: Tensor | None, default: float, x: Tensor, axes: Shape
) -> Tensor:
    shape = tuple(x.shape[a] for a in axes)
    if given is not None:
        check_shape(given, shape, name)
    return full(shape, default, x.dtype) if given is None else given


def _normalise(
    x: Tensor,
    scale: Tensor | None,
    offset: Tensor | None,
    axis: Shape,
    epsilon: Setting,
    centres: bool,
) -> Tensor:
    axes = reduced_axes(axis, x.ndim)
    rows = slices_over(x, axes, as_rows=True)
    y = rows.empty(x.dtype)
    launch(
        "layer_norm",
        x.dtype,
        x=rows.collapse(x),
        scale=_layer_parameter("scale", scale, 1, x, axes),
        offset=_layer_parameter("offset", offset, 0, x, axes),
        y=y,
        rows=rows.outer,
        length=rows.length,
        epsilon=epsilon,
        centres=centres,
        may_overwrite=["x"],
    )
    return rows.restore(y)


def _by_rows(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    axes = arguments["axis"] if arguments.get("channels_first") is None else None
    x, y = splitting.except_axis(inputs[:1], outputs, {"axis": axes})[:2]
    return Split([*x, *whole(inputs[1:])], y)


def _by_channel(
    name: str, given: Tensor | None, default: float, x: Tensor, channels_first: bool
) -> Tensor:
    axis = resolve_axis(1 if channels_first else -1, x.ndim)
    vector = _layer_parameter(name, given, default, x, (axis,))
    return vector.reshape(x.shape[axis], *[1] * (x.ndim - 1 - axis))


def _z_scores(x: Tensor, axis: Shape, epsilon: Setting) -> Tensor:
    return (
        standardize(x, axis=axis) if is_zero(epsilon) else layer_norm(x, axis=axis, epsilon=epsilon)
    )


def _without_epsilon(raw: RawCall) -> RawCall:
    """Only libnd4j's form of the op has a b_arg, and that form has no epsilon."""
    is_theirs = B_ARG in raw.named and is_omitted(raw.t_args) and "epsilon" not in raw.named
    return raw._replace(t_args=[0.0]) if is_theirs else raw


def _layer_gradient(grad: Any, y: Any, *inputs: Any, **arguments: Any) -> Any:
    return list(layer_norm_bp(*inputs, grad, **arguments))


@declare(
    kind="layer_normalization",
    inplace=True,
    adapt=_without_epsilon,
    gradient=_layer_gradient,
    split=_by_rows,
)
def layer_norm(
    x: Floats,
    scale: Floats | None = None,
    offset: Floats | None = None,
    *,
    axis: IArgs = (-1,),
    epsilon: SettingUnlessZero = 1e-5,
    channels_first: BArg | None = None,
) -> Tensor:
    """Normalisation of each group along `axis` by its own mean and variance, as in PyTorch.

        y = (x - mean(x)) / sqrt(variance(x) + epsilon) * scale + offset

    `scale` and `offset` have the lengths of those axes, in ascending order of the axes.

    Given `channels_first`, they are instead vectors along axis 1 or else the last, as in libnd4j.
    If that comes as a b_arg, `epsilon` defaults to 0, and equal elements are then normalised to 0.

    >>> ops.layer_norm([[1.0, 5.0], [20.0, 0.0]], offset=[0.0, 100.0], epsilon=0)
    array([[ -1., 101.],
           [  1.,  99.]])
    """
    if channels_first is not None:
        scaled = _z_scores(x, axis, epsilon) * _by_channel("scale", scale, 1, x, channels_first)
        return scaled + _by_channel("offset", offset, 0, x, channels_first)
    return _normalise(x, scale, offset, axis, epsilon, centres=True)


def _by_rows_summed(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    forward = _by_rows(inputs[:-1], outputs[:1], arguments)
    grad = forward.inputs[0] if inputs[-1] == inputs[0] else (None,) * len(inputs[-1] or ())
    return Split([*forward.inputs, grad], forward.inputs, "add")


def _gradients_by_channel(
    x: Tensor,
    scale: Tensor | None,
    grad: Tensor,
    axis: Shape,
    epsilon: Setting,
    channels_first: bool,
) -> list[Tensor]:
    factor, z = _by_channel("scale", scale, 1, x, channels_first), _z_scores(x, axis, epsilon)
    if not is_zero(epsilon):
        grad_x = layer_norm_bp(x, grad * factor, axis=axis, epsilon=epsilon)[0]
    else:
        grad_x = input_gradients(standardize, [x], {"axis": axis}, [z], [grad * factor])[0]
    return [grad_x, *(sum_to_shape(each, factor.shape).ravel() for each in (grad * z, grad))]


def _gradients(
    x: Tensor,
    scale: Tensor | None,
    grad: Tensor,
    axis: Shape,
    epsilon: Setting,
    centres: bool = True,
) -> list[Tensor]:
    axes = reduced_axes(axis, x.ndim)
    factor, rows = _layer_parameter("scale", scale, 1, x, axes), slices_over(x, axes, as_rows=True)
    grad_x = rows.empty(x.dtype)
    sums = [empty((-(-rows.outer // _GRADIENT_PIECE), rows.length), x.dtype) for _ in range(2)]
    launch(
        "layer_norm_bp",
        x.dtype,
        x=rows.collapse(x),
        scale=factor,
        grad=rows.collapse(grad),
        grad_x=grad_x,
        scale_sums=sums[0],
        offset_sums=sums[1],
        rows=rows.outer,
        length=rows.length,
        piece=_GRADIENT_PIECE,
        centres=centres,
        epsilon=epsilon,
    )
    totals = [sum_to_shape(each, [rows.length]).reshape(factor.shape) for each in sums]
    return [rows.restore(grad_x), *totals]


@declare(
    outputs=["grad_x", "grad_scale?", "grad_offset?"],
    backward_of=layer_norm,
    adapt=_without_epsilon,
    split=_by_rows_summed,
)
def layer_norm_bp(
    x: Floats,
    scale: Floats | None,
    offset: Floats | None,
    grad: Floats,
    *,
    axis: Shape,
    epsilon: Setting,
    channels_first: bool | None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """The gradients of `layer_norm`. That of a parameter that was not given is absent.

        grad_x = (g - mean(g) - z * mean(g * z)) / sqrt(variance(x) + epsilon)

    Here `z` is the normalised `x`, and `g = grad * scale`.

    >>> ops.layer_norm_bp([1.0, 5.0], [1.0, 1.0], [3.0, 4.0], epsilon=0)[1]
    array([-3.,  4.])
    """
    check_grad(grad, x)
    operands = x, scale, grad.broadcast_to(x.shape), axis, epsilon
    if channels_first is None:
        grad_x, grad_scale, grad_offset = _gradients(*operands)
    else:
        grad_x, grad_scale, grad_offset = _gradients_by_channel(*operands, channels_first)
    if offset is not None:
        check_shape(offset, grad_offset.shape, "offset")
    return grad_x, None if scale is None else grad_scale, None if offset is None else grad_offset


def _rms_gradient(grad: Any, y: Any, *inputs: Any, **arguments: Any) -> Any:
    return list(rms_norm_bp(*inputs, grad, **arguments))


@declare(inplace=True, gradient=_rms_gradient, split=_by_rows)
def rms_norm(
    x: Floats,
    scale: Floats | None = None,
    *,
    epsilon: SettingUnlessZero = 1e-5,
    axis: IArgs = (-1,),
) -> Tensor:
    """Normalisation of each group along `axis` by its root mean square, as in PyTorch.

        y = x / sqrt(mean(x²) + epsilon) * scale

    `scale` has the lengths of those axes, in ascending order of the axes.

    >>> ops.rms_norm([1.0, -7.0], epsilon=0)
    array([ 0.2, -1.4])
    """
    return _normalise(x, scale, None, axis, epsilon, centres=False)


@declare(outputs=["grad_x", "grad_scale?"], backward_of=rms_norm, split=_by_rows_summed)
def rms_norm_bp(
    x: Floats, scale: Floats | None, grad: Floats, *, epsilon: Setting, axis: Shape
) -> tuple[Tensor, Tensor | None]:
    """The gradients of `rms_norm`. That of a scale that was not given is absent.

        grad_x = (g - z * mean(g * z)) / sqrt(mean(x²) + epsilon)

    Here `z` is the normalised `x`, and `g = grad * scale`.

    >>> ops.rms_norm_bp([1.0, -7.0], [1.0, 1.0], [10.0, 10.0], epsilon=0)[1]
    array([  2., -14.])
    """
    check_grad(grad, x)
    grad_x, grad_scale, _ = _gradients(x, scale, grad.broadcast_to(x.shape), axis, epsilon, False)
    return grad_x, None if scale is None else grad_scale
