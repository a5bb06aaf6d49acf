"""The three passes of a convolution, for planners. Arguments are those of the ops, as tuples."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from declops.base.errors import Status, require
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
from declops.ops.convolutions._algorithms.reference import Role
from declops.ops.convolutions._windows import image_order, is_channels_last
from declops.ops.reductions.reductions import reduce_sum
from declops.planning import Tensor, choose, empty
from declops.planning.epilogue import NO_EPILOGUE, Epilogue, as_vector
from declops.planning.recording import Recording


class Algorithm(NamedTuple):
    """One way to do a pass. Both functions take the geometry and the two factors, of which weights
    are (group, oc, ic, *taps). `cost` estimates the time in vector multiplications, or is None if
    the algorithm does not apply. `run` fills its next argument, and gives the NaN flags that it
    sets if the result needs a fix-up."""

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
    """The algorithm to use, or None if the pass is left to the reference kernel."""
    if not geometry.is_compact:
        return None
    estimates = {name: each.cost(geometry, *factors) for name, each in algorithms.items()}
    costs = {name: cost for name, cost in estimates.items() if cost is not None}
    ranked = sorted(costs, key=costs.__getitem__)
    hopeful = [name for name in ranked if costs[name] <= _HOPELESS * costs[ranked[0]]]
    return algorithms[choose("algorithm", hopeful)] if hopeful else None


def _fix_up(
    geometry: Geometry,
    role: Role,
    arrays: Sequence[Tensor],
    nan_flags: Sequence[Tensor | None],
    epilogue: Epilogue = NO_EPILOGUE,
) -> None:
    if flags := [nan_flag for nan_flag in nan_flags if nan_flag is not None]:
        reference.evaluate(geometry, role, arrays, epilogue, flags)


def convolve(
    src: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    strides: Sequence[int] = (1,),
    padding: Pairs = ((0, 0),),
    dilations: Sequence[int] = (1,),
    groups: int = 1,
    epilogue: Epilogue = NO_EPILOGUE,
) -> Tensor:
    """The epilogue of convolution + bias, for tensors of one float type."""
    rank = spatial_rank(src=src, weights=weights)
    geometry = geometry_of(src.shape, weights.shape, strides, padding, dilations, groups)
    if bias is not None:
        message = f"bias has shape {bias.shape}, but the weights need {weights.shape[:1]}"
        require(bias.shape == weights.shape[:1], Status.BAD_SHAPE, message)
    order = _result_order(src)
    dst = empty(geometry.dst_shape, src.dtype, order)
    if epilogue.is_undecided:
        return with_rank(dst, rank)
    if epilogue.scale is not None:
        if (factors := as_vector(epilogue.scale, 1)) is None:
            sums = convolve(
                src,
                weights,
                bias,
                strides=strides,
                padding=padding,
                dilations=dilations,
                groups=groups,
            )
            return epilogue.apply(sums)
        weights = weights * factors[:, *[None] * (1 + rank)]
        bias = None if bias is None else bias * factors
    epilogue = epilogue.with_bias(bias, with_rank(dst, rank).shape, axis=1)
    if epilogue.residual is not None:
        epilogue = epilogue._replace(residual=as_volume(epilogue.residual).laid_out(order))
    # A kernel finishes one group's channels at a time, or all of them if it is depthwise.
    run = geometry.out_channels * (groups if geometry.in_channels == 1 else 1)
    epilogue, rest = epilogue.split(src.dtype, run if is_channels_last(dst) else 1)
    src, weights = _preferably_channels_last(src), as_volume(weights)
    arrays, grouped = (src, weights, dst), by_group(weights, 0, groups)
    if algorithm := _pick(_FORWARD, geometry, src, grouped):
        nan_flags = algorithm.run(geometry, src, grouped, dst, epilogue)
        _fix_up(geometry, Role.DST, arrays, nan_flags, epilogue)
    else:
        reference.evaluate(geometry, Role.DST, arrays, epilogue)
    return rest.apply(with_rank(dst, rank))


def data_gradient(
    diff_dst: Tensor,
    weights: Tensor,
    *,
    src_size: Sequence[int],
    strides: Sequence[int] = (1,),
    padding: Pairs = ((0, 0),),
    dilations: Sequence[int] = (1,),
    groups: int = 1,
) -> Tensor:
    """diff_src, from `diff_dst`."""
    rank = spatial_rank(diff_dst=diff_dst, weights=weights)
    shape = diff_dst.shape[0], weights.shape[1] * groups, *per_axis("src_size", src_size, rank)
    geometry = geometry_of(shape, weights.shape, strides, padding, dilations, groups)
    _check_diff_dst(diff_dst, geometry)
    diff_src = empty(geometry.src_shape, diff_dst.dtype, _result_order(diff_dst))
    weights, diff_dst = as_volume(weights), _preferably_channels_last(diff_dst)
    arrays, grouped = (diff_src, weights, diff_dst), by_group(weights, 0, groups)
    if algorithm := _pick(_DATA, geometry, diff_dst, grouped):
        _fix_up(geometry, Role.SRC, arrays, algorithm.run(geometry, diff_dst, grouped, diff_src))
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
        diff_bias, nan_flag = algorithm.run(
            geometry, src, diff_dst, by_group(diff_weights, 0, groups)
        )
        _fix_up(geometry, Role.WEIGHTS, arrays, [nan_flag])
    else:
        reference.evaluate(geometry, Role.WEIGHTS, arrays)
        diff_bias = reduce_sum(diff_dst, axis=(0, 2, 3, 4))
    return with_rank(diff_weights, rank), diff_bias


def _preferably_channels_last(data: Tensor) -> Tensor:
    """`data` as a volume in its own layout. A layout of "any" is told to become channels-last."""
    # The call only notes the preference: a copy that nothing reads is dropped.
    data.laid_out(image_order(data.ndim, channels_last=True))
    return as_volume(data)


def _result_order(data: Tensor) -> Sequence[int]:
    channels_last = Recording.current().prefers_channels_last
    return image_order(2 + SPATIAL, channels_last or is_channels_last(data))


def _check_diff_dst(diff_dst: Tensor, geometry: Geometry) -> None:
    expected = geometry.dst_shape[:2] + geometry.dst_shape[2 - diff_dst.ndim :]
    message = f"diff_dst has shape {diff_dst.shape}, but the convolution gives {expected}"
    require(diff_dst.shape == expected, Status.BAD_SHAPE, message)
