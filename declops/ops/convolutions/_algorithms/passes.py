"""The three passes of a convolution, for planners. Arguments are those of the ops, as tuples."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from declops.base.errors import OpError, Status, require
from declops.op import Op
from declops.ops.convolutions._algorithms import depthwise, direct, reference, spreading, winograd
from declops.ops.convolutions._algorithms.geometry import (
    SPATIAL,
    Geometry,
    Pairs,
    as_volume,
    by_group,
    channels_per_group,
    geometry_of,
    per_axis,
    spatial_rank,
    with_rank,
)
from declops.ops.convolutions._algorithms.reference import PLAIN, Finish, Role
from declops.ops.convolutions._windows import image_order, is_channels_last
from declops.ops.reductions.reductions import reduce_sum
from declops.planning import Tensor, choose, empty
from declops.registry import registry
from declops.schema.descriptor import Trait


class Algorithm(NamedTuple):
    """One way to do a pass. Both functions take the geometry and the two factors, of which weights
    are (group, oc, ic, *taps). `cost` estimates the time in vector multiplications, or is None if
    the algorithm does not apply. `run` fills its next argument, and gives the flags that it sets
    if some NaN there needs a second look."""

    cost: Callable[..., float | None]
    run: Callable[..., Any]


def _winograd(cost: Any, run: Any) -> dict[str, Algorithm]:
    return {f"winograd{m}": Algorithm(partial(cost, m=m), partial(run, m=m)) for m in (2, 4)}


_FORWARD = {
    "direct": Algorithm(direct.forward_cost, direct.forward),
    "depthwise": Algorithm(depthwise.cost, depthwise.forward),
    "spreading": Algorithm(spreading.forward_cost, spreading.forward),
    **_winograd(winograd.forward_cost, winograd.forward),
}
_DATA = {
    "direct": Algorithm(direct.data_cost, direct.data),
    "depthwise": Algorithm(depthwise.cost, depthwise.data),
    "spreading": Algorithm(spreading.data_cost, spreading.data),
    **_winograd(winograd.data_cost, winograd.data),
}
# These give the gradient of the bias too.
_WEIGHTS = {
    "direct": Algorithm(direct.weights_cost, direct.weights),
    "depthwise": Algorithm(depthwise.cost, depthwise.weights),
    "winograd4": Algorithm(winograd.weights_cost, winograd.weights),
}
# Tuning need not try what is estimated to be this many times slower than the best.
_HOPELESS = 8


def _pick(
    algorithms: Mapping[str, Algorithm], geometry: Geometry, *factors: Tensor
) -> Algorithm | None:
    """The algorithm to use, or None if the pass is left to its definition."""
    if not geometry.is_compact:
        return None
    estimates = {name: each.cost(geometry, *factors) for name, each in algorithms.items()}
    costs = {name: cost for name, cost in estimates.items() if cost is not None}
    ranked = sorted(costs, key=costs.__getitem__)
    hopeful = [name for name in ranked if costs[name] <= _HOPELESS * costs[ranked[0]]]
    return algorithms[choose("algorithm", hopeful)] if hopeful else None


def _mend(
    geometry: Geometry,
    role: Role,
    arrays: Sequence[Tensor],
    doubts: Sequence[Tensor | None],
    finish: Finish = PLAIN,
) -> None:
    if flags := [doubt for doubt in doubts if doubt is not None]:
        reference.evaluate(geometry, role, arrays, finish, flags)


def find_activation(name: str) -> Op[Tensor]:
    """The op of that name, which must be an elementwise function of one array."""
    try:
        op = registry[name]
    except KeyError as error:
        raise OpError(Status.BAD_PARAMS, f"activation: {error.args[0]}") from None
    about = op.descriptor
    is_unary = len(about.inputs) == 1 and op._returns_one and not about.uses_rng
    has_defaults = not any(argument.required for argument in about.arguments)
    message = f"activation is {name!r}, but must be an elementwise op of one array, like 'relu'"
    is_elementwise = Trait.ELEMENTWISE in about._traits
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
    src, weights = _preferably_channels_last(src), as_volume(weights)
    arrays, grouped = (src, weights, dst), by_group(weights, 0, groups)
    if algorithm := _pick(_FORWARD, geometry, src, grouped):
        doubts = algorithm.run(geometry, src, grouped, dst, finish)
        _mend(geometry, Role.DST, arrays, doubts, finish)
    else:
        reference.evaluate(geometry, Role.DST, arrays, finish)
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
    weights, diff_dst = as_volume(weights), _preferably_channels_last(diff_dst)
    arrays, grouped = (diff_src, weights, diff_dst), by_group(weights, 0, groups)
    if algorithm := _pick(_DATA, geometry, diff_dst, grouped):
        _mend(geometry, Role.SRC, arrays, algorithm.run(geometry, diff_dst, grouped, diff_src))
    else:
        reference.evaluate(geometry, Role.SRC, arrays)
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
    src, diff_dst = _preferably_channels_last(src), _preferably_channels_last(diff_dst)
    arrays = src, diff_weights, diff_dst
    if algorithm := _pick(_WEIGHTS, geometry, src, diff_dst):
        diff_bias, doubt = algorithm.run(geometry, src, diff_dst, by_group(diff_weights, 0, groups))
        _mend(geometry, Role.WEIGHTS, arrays, [doubt])
    else:
        reference.evaluate(geometry, Role.WEIGHTS, arrays)
        diff_bias = reduce_sum(diff_dst, axis=(0, 2, 3, 4))
    return with_rank(diff_weights, rank), diff_bias


def _preferably_channels_last(data: Tensor) -> Tensor:
    """`data` as a volume, as it lies; but a layout of "any" is told to become channels-last."""
    data.laid_out(
        image_order(data.ndim, channels_last=True)
    )  # a copy that nothing reads is dropped
    return as_volume(data)


def _result_order(data: Tensor, channels_last: bool) -> Sequence[int]:
    return image_order(2 + SPATIAL, channels_last or is_channels_last(data))


def _check_diff_dst(diff_dst: Tensor, geometry: Geometry) -> None:
    expected = geometry.dst_shape[:2] + geometry.dst_shape[2 - diff_dst.ndim :]
    message = f"diff_dst has shape {diff_dst.shape}, but the convolution gives {expected}"
    require(diff_dst.shape == expected, Status.BAD_SHAPE, message)
