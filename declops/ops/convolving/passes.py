"""The three passes of a convolution, for planners. Arguments are those of the ops, as tuples."""

from collections.abc import Sequence

from declops import splitting
from declops.op import Op
from declops.ops.convolving import definition
from declops.ops.convolving.definition import Finish, Role
from declops.ops.convolving.geometry import (
    CHANNELS_LAST,
    PLANAR,
    Axis,
    Geometry,
    Pairs,
    as_volume,
    channels_per_group,
    geometry_of,
    is_channels_last,
    per_axis,
    spatial_rank,
    with_rank,
)
from declops.planning import Tensor, empty, full
from declops.registry import registry
from declops.status import OpError, Status, require


def find_activation(name: str) -> Op[Tensor]:
    """The op of that name, which must be an elementwise function of one array."""
    try:
        op = registry[name]
    except KeyError as error:
        raise OpError(Status.BAD_PARAMS, f"activation: {error.args[0]}") from None
    about = op.descriptor
    is_unary = len(about.inputs) == 1 and op.returns_one and not about.uses_rng
    has_defaults = not any(argument.required for argument in about.arguments)
    message = f"activation is {name!r}, but must be an elementwise op of one array, like 'relu'"
    is_elementwise = about.split is splitting.elementwise
    require(is_unary and has_defaults and is_elementwise, Status.BAD_PARAMS, message)
    return op


def convolve(
    src: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    strides: Sequence[int] = (1,),
    padding: Pairs = ((0, 0),),
    dilations: Sequence[int] = (1,),
    groups: int = 1,
    residual: Tensor | None = None,
    activation: str | None = None,
    channels_last: bool = False,
) -> Tensor:
    """activation(convolution + bias + residual), for tensors of one float type.

    `residual` broadcasts to the result, which is channels-last if `src` is or if that is asked for.
    """
    rank = spatial_rank(src=src, weights=weights)
    geometry = geometry_of(src.shape, weights.shape, strides, padding, dilations, groups)
    if bias is not None:
        message = f"bias has shape {bias.shape}, but the weights need {weights.shape[:1]}"
        require(bias.shape == weights.shape[:1], Status.BAD_SHAPE, message)
    function = None if activation is None else find_activation(activation)
    order = _result_order(src, channels_last)
    dst = empty(geometry.dst_shape, src.dtype, order)
    if residual is not None:
        residual = as_volume(residual.broadcast_to(with_rank(dst, rank).shape)).laid_out(order)
    finish = Finish(bias, residual, function is not None and function.name == "relu")
    definition.evaluate(geometry, Role.DST, [as_volume(src), as_volume(weights), dst], finish)
    result = with_rank(dst, rank)
    if function is None or finish.relu:
        return result
    result = function(result)
    message = f"activation is {activation!r}, which gives {result.dtype} and not {src.dtype}"
    require(result.dtype == src.dtype, Status.BAD_PARAMS, message)
    return result


def data_gradient(
    diff_dst: Tensor,
    weights: Tensor,
    *,
    src_size: Sequence[int],
    strides: Sequence[int] = (1,),
    padding: Pairs = ((0, 0),),
    dilations: Sequence[int] = (1,),
    groups: int = 1,
    channels_last: bool = False,
) -> Tensor:
    """diff_src, which is channels-last if `diff_dst` is or if that is asked for."""
    rank = spatial_rank(diff_dst=diff_dst, weights=weights)
    shape = diff_dst.shape[0], weights.shape[1] * groups, *per_axis("src_size", src_size, rank)
    geometry = geometry_of(shape, weights.shape, strides, padding, dilations, groups)
    _check_diff_dst(diff_dst, geometry)
    diff_src = empty(geometry.src_shape, diff_dst.dtype, _result_order(diff_dst, channels_last))
    definition.evaluate(geometry, Role.SRC, [diff_src, as_volume(weights), as_volume(diff_dst)])
    return with_rank(diff_src, rank)


def weight_gradients(
    src: Tensor,
    diff_dst: Tensor,
    *,
    kernel_size: Sequence[int],
    strides: Sequence[int] = (1,),
    padding: Pairs = ((0, 0),),
    dilations: Sequence[int] = (1,),
    groups: int = 1,
) -> tuple[Tensor, Tensor]:
    """diff_weights and diff_bias."""
    rank = spatial_rank(src=src, diff_dst=diff_dst)
    in_channels = channels_per_group("src", src.shape[1], groups)
    shape = diff_dst.shape[1], in_channels, *per_axis("kernel_size", kernel_size, rank)
    geometry = geometry_of(src.shape, shape, strides, padding, dilations, groups)
    _check_diff_dst(diff_dst, geometry)
    diff_weights = empty(geometry.weights_shape, src.dtype)
    src, diff_dst = as_volume(src), as_volume(diff_dst)
    definition.evaluate(geometry, Role.WEIGHTS, [src, diff_weights, diff_dst])
    axes = tuple(Axis(axis.windows, axis.windows) for axis in geometry.axes)
    summing = Geometry(geometry.batch, 1, 1, shape[0], axes)
    diff_bias = empty(summing.weights_shape, src.dtype)
    ones = full((), 1, src.dtype).broadcast_to(summing.src_shape)
    definition.evaluate(summing, Role.WEIGHTS, [ones, diff_bias, diff_dst])
    return with_rank(diff_weights, rank), diff_bias.ravel()


def _result_order(data: Tensor, channels_last: bool) -> Sequence[int]:
    return CHANNELS_LAST if channels_last or is_channels_last(data) else PLANAR


def _check_diff_dst(diff_dst: Tensor, geometry: Geometry) -> None:
    expected = geometry.dst_shape[:2] + geometry.dst_shape[2 - diff_dst.ndim :]
    message = f"diff_dst has shape {diff_dst.shape}, but the convolution gives {expected}"
    require(diff_dst.shape == expected, Status.BAD_SHAPE, message)
