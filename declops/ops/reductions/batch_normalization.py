"""Batch normalisation, and its gradient.

Means and variances that these ops find themselves stay accurate when the mean is large beside the
spread, and such a variance need not fit the type. Inputs are read in their own layout,
so channels-last data may keep its planar shape.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import Annotated, Any

from declops.base.errors import Status, require
from declops.base.layouts import Shape, broadcast_shapes
from declops.declaration import declare
from declops.ops.common.checks import check_min_rank, check_shape
from declops.ops.common.moving import whole
from declops.ops.common.reducing import (
    group_size,
    kept_shape,
    moments_over,
    reduced_axes,
    sum_to_shape,
)
from declops.planning import Tensor, elementwise, empty, full, launch
from declops.planning.formats import as_stored
from declops.schema import splitting
from declops.schema.annotations import I_ARG, Flag, Floats, IArgs, Setting
from declops.schema.descriptor import Trait
from declops.schema.splitting import Shapes, Split, labelled

Switch = Annotated[bool | None, I_ARG]

_MIN_EPSILON = 1.001e-5  # cuDNN's limit, which fused_batch_norm inherits through TensorFlow
_MIN_RUN = 32  # elements; the kernel takes parameters that change more often as vectors
_MIN_PERIOD = 512


def _standardise(x: Tensor, centre: Tensor, factor: Tensor, offset: Tensor) -> Tensor:
    """(x - centre) * factor + offset, where all broadcast."""
    if as_stored(x).dtype == "float16":  # nothing overflows, and this fuses with the conversions
        return elementwise("add", (x - centre) * factor, offset)
    shape = broadcast_shapes(centre.shape, factor.shape, offset.shape, (1,) * x.ndim)
    if broadcast_shapes(shape, x.shape) != x.shape or not x.is_dense or x.size == 0:
        return elementwise("deviation_times", x, centre, 0, factor, offset)
    # The parameters are laid out for the axes from `first` up to `last`, in the order of memory.
    order, lengths = x.order, x.transpose(x.order).shape
    varying = [k for k, a in enumerate(order) if shape[a] > 1]
    first, last = (varying[0], varying[-1] + 1) if varying else (0, 0)
    last = x.ndim if varying and prod(lengths[last:]) < _MIN_RUN else last
    channels, run = prod(lengths[first:last]), prod(lengths[last:])
    if 4 * channels > x.size:
        return elementwise("deviation_times", x, centre, 0, factor, offset)
    copies = 16 if run == 1 and channels < _MIN_PERIOD else 1
    window = tuple(slice(None) if first <= k < last else 0 for k in range(x.ndim))

    def table(parameter: Tensor) -> Tensor:
        period = parameter.broadcast_to(x.shape).transpose(order)[window]
        return period.broadcast_to((copies, *period.shape))

    y = empty(x.shape, x.dtype, order)
    launch(
        "standardise",
        x.dtype,
        x=x.transpose(order),
        centre=table(centre),
        factor=table(factor),
        offset=table(offset),
        y=y.transpose(order),
        count=x.size,
        channels=copies * channels,
        run=run,
        may_overwrite=["x"],
    )
    return y


def _resolve_flags(
    count: int, apply_scale: bool | None, apply_offset: bool | None
) -> tuple[bool, bool]:
    """Whether scale and offset are among `count` inputs. A flag not given is on if one is left."""
    has_scale = count > 0 if apply_scale is None else apply_scale
    return has_scale, count > has_scale if apply_offset is None else apply_offset


def _scale_and_offset(
    given: Sequence[Tensor | None], apply_scale: bool | None, apply_offset: bool | None
) -> tuple[Tensor | None, Tensor | None]:
    if apply_scale is None and given[0] is None:  # offset alone, by name
        return None, given[1] if apply_offset is not False else None
    present = [each for each in given if each is not None]
    has_scale, has_offset = _resolve_flags(len(present), apply_scale, apply_offset)
    wanted = has_scale + has_offset
    message = f"the flags ask for {wanted} inputs after variance, but {len(present)} came"
    require(len(present) >= wanted, Status.BAD_INPUT, message)
    return present[0] if has_scale else None, present[has_scale] if has_offset else None


def _batchnorm_gradient(grad: Any, y: Any, *inputs: Any, **arguments: Any) -> Any:
    flags = arguments["apply_scale"], arguments["apply_offset"]
    if inputs[3] is None and flags[0] is None:
        flags = False, flags[1]
    given = [k for k, each in enumerate(inputs) if each is not None]
    has_scale, has_offset = _resolve_flags(len(given) - 3, *flags)
    used = given[: 3 + has_scale + has_offset]
    arguments |= {"apply_scale": has_scale, "apply_offset": has_offset}
    gradients = batchnorm_bp(*[inputs[k] for k in used], grad, **arguments)
    found = dict(zip(used, gradients, strict=True))
    return [found.get(k) for k in range(len(inputs))]


def _aligned(parameter: Tensor, x: Tensor, axis: Shape | None) -> Tensor:
    """A parameter that has the lengths of some axes of `x`, in the shape that broadcasts."""
    if axis is None:
        return parameter
    axes = reduced_axes(axis, x.ndim)
    shape = tuple(length if a in axes else 1 for a, length in enumerate(x.shape))
    allowed = tuple(x.shape[a] for a in axes), shape
    message = f"a parameter has shape {parameter.shape}, but must have {allowed[0]} or {shape}"
    require(parameter.shape in allowed, Status.BAD_SHAPE, message)
    return parameter.reshape(shape)


def _unless_along_axes(rule: splitting.SplitRule) -> splitting.SplitRule:
    def split(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
        if arguments["axis"] is None:
            return rule(inputs, outputs, arguments)
        return Split(whole(inputs), whole(outputs))

    return split


@declare(gradient=_batchnorm_gradient, split=_unless_along_axes(splitting.elementwise))
def batchnorm(
    x: Floats,
    mean: Floats,
    variance: Floats,
    scale: Floats | None = None,
    offset: Floats | None = None,
    *,
    epsilon: Setting = 1e-5,
    apply_scale: Switch = None,
    apply_offset: Switch = None,
    axis: IArgs | None = None,
) -> Tensor:
    """Normalisation by given statistics. The inputs broadcast, or else lie along `axis` of `x`.

        y = (x - mean) / sqrt(variance + epsilon) * scale + offset

    A flag that is not given is on if there is an input for it. With `apply_scale=False` the
    fourth input is `offset`. An input that the flags do not ask for is ignored.

    >>> ops.batchnorm([1.0, 5.0], 3.0, 4.0, 10.0, epsilon=0)
    array([-10.,  10.])
    """
    given = [each if each is None else _aligned(each, x, axis) for each in (scale, offset)]
    scale, offset = _scale_and_offset(given, apply_scale, apply_offset)
    mean, variance = _aligned(mean, x, axis), _aligned(variance, x, axis)
    factor = elementwise("over_deviation", 1 if scale is None else scale, variance, epsilon)
    return _standardise(x, mean, factor, full((), 0, x.dtype) if offset is None else offset)


@declare(
    outputs=["grad_x", "grad_mean", "grad_variance", "*grad_parameters"],
    backward_of=batchnorm,
    split=_unless_along_axes(splitting.elementwise_summed),
)
def batchnorm_bp(
    x: Floats,
    mean: Floats,
    variance: Floats,
    scale: Floats | None,
    offset: Floats | None,
    grad: Floats,
    *,
    epsilon: Setting,
    axis: Shape | None,
    **arguments: Any,
) -> list[Tensor]:
    """The gradients of `batchnorm`, one for each input before `grad`, in that input's shape.

    `mean` and `variance` count as inputs of their own, not as functions of `x`.

    >>> [each.item() for each in ops.batchnorm_bp(5.0, 3.0, 4.0, 1.0, epsilon=0)]
    [0.5, -0.5, -0.125]
    """
    if axis is not None:
        # An absent scale keeps its place, or the offset would be taken for it.
        inputs = mean, variance, scale, offset
        aligned = [None if each is None else _aligned(each, x, axis) for each in inputs]
        grad_x, *found = batchnorm_bp(x, *aligned, grad, epsilon=epsilon, **arguments)
        shapes = [each.shape for each in inputs if each is not None]
        return [grad_x, *(g.reshape(shape) for g, shape in zip(found, shapes, strict=True))]
    given = [scale, offset]
    scale, offset = _scale_and_offset(given, arguments["apply_scale"], arguments["apply_offset"])
    parameters = [each for each in (mean, variance, scale, offset) if each is not None]
    uses_all = len(parameters) == 2 + sum(each is not None for each in given)
    message = "an input came that the flags apply_scale and apply_offset do not ask for"
    require(uses_all, Status.BAD_INPUT, message)
    shared = broadcast_shapes(*[each.shape for each in parameters])
    grad = grad.broadcast_to(broadcast_shapes(x.shape, shared, grad.shape))

    # The two large sums are taken once, and the parameters' gradients follow from them.
    grad_sum = sum_to_shape(grad, shared)
    moment = sum_to_shape(elementwise("deviation_times", x, mean, 0, grad, 0), shared)
    reciprocal, zero = elementwise("over_deviation", 1, variance, epsilon), full((), 0, x.dtype)
    factor = reciprocal * scale if scale is not None else reciprocal
    pairs = [
        (x, _standardise(grad, zero, factor, zero)),
        (mean, -grad_sum * factor),
        (variance, -0.5 * moment * factor * reciprocal * reciprocal),
        (scale, moment * reciprocal),
        (offset, grad_sum),
    ]
    return [sum_to_shape(gradient, each.shape) for each, gradient in pairs if each is not None]


def _unpack_fused(t_args: Sequence[float], i_args: Sequence[int]) -> dict[str, Any]:
    flags = [not flag for flag in i_args[:1]] + list(i_args[1:])
    positions = zip(["epsilon"], t_args, strict=False)
    return dict([*positions, *zip(["channels_last", "training"], flags, strict=False)])


def _around_channels(shape: Shape, channels_last: bool) -> tuple[Shape, Shape]:
    """The axes other than the channels', and the shape in which a channel vector broadcasts."""
    channel_axis = len(shape) - 1 if channels_last else 1
    others = tuple(a for a in range(len(shape)) if a != channel_axis)
    return others, kept_shape(shape, others)


@declare(outputs=["grad_x", "grad_scale", "grad_offset"], traits=Trait.INTERNAL)
def fused_batch_norm_bp(
    x: Floats,
    scale: Floats,
    offset: Floats,
    grad: Floats,
    grad_mean: Floats,
    grad_variance: Floats,
    *,
    axis: tuple[int, ...],
    epsilon: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """Those of `fused_batch_norm`. They go by way of the standardised x, and not of the variance,
    which need not fit the type."""
    found, count = moments_over(x, axis), group_size(x.shape, axis)
    reciprocal = elementwise("over_found_deviation", 1, found.squares, found.scale, count, epsilon)
    standard = _standardise(x, found.centre, reciprocal, -found.distance * reciprocal)
    grad_scale, grad_offset = (sum_to_shape(each, scale.shape) for each in (grad * standard, grad))
    factor, zero = scale * reciprocal, full((), 0, x.dtype)
    slope = grad_variance / reciprocal / (max(count - 1, 1) / 2) - factor * (grad_scale / count)
    intercept = (grad_mean - factor * grad_offset) / count
    through_moments = _standardise(standard, zero, slope, intercept)
    return elementwise("axpy", grad, through_moments, factor), grad_scale, grad_offset


def _fused_gradient(
    grads: Any, outputs: Any, x: Any, *vectors: Any, epsilon: float, channels_last: bool, **_: Any
) -> Any:
    axes, shape = _around_channels(x.shape, channels_last)
    scale, offset, *given = [each.reshape(shape) for each in vectors if each is not None]
    epsilon = max(epsilon, _MIN_EPSILON)
    if given:
        grad_x, *of_given, of_scale, of_offset = batchnorm_bp(
            x, *given, scale, offset, grads[0], epsilon=epsilon
        )
        rest = [of_scale, of_offset, *of_given]
    else:
        of_moments = [grad.reshape(shape) for grad in grads[1:]]
        grad_x, *rest = fused_batch_norm_bp(
            x, scale, offset, grads[0], *of_moments, axis=axes, epsilon=epsilon
        )
    return grad_x, *(each.reshape(vectors[0].shape) for each in rest)


def _by_channels(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    others, _ = _around_channels(inputs[0] or (), arguments["channels_last"])

    def label(axis: int, rank: int) -> str | None:
        return "channel" if rank == 1 or axis not in others else None

    return Split(labelled(inputs, label), labelled(outputs, label))


@declare(
    outputs=["y", "batch_mean", "batch_variance"],
    unpack=_unpack_fused,
    gradient=_fused_gradient,
    split=_by_channels,
)
def fused_batch_norm(
    x: Floats,
    scale: Floats,
    offset: Floats,
    mean: Floats | None = None,
    variance: Floats | None = None,
    *,
    epsilon: Setting = 0.001,
    channels_last: Flag = True,
    training: Switch = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Batch normalisation, channel by channel, as in TensorFlow.

        y = (x - mean) / sqrt(variance + epsilon) * scale + offset

    `x` has rank 2 or more, with the channels last or else on axis 1; the other inputs have one
    value for each channel. `epsilon` is raised to 1.001e-5 if it is smaller. The first i_arg is
    the opposite of `channels_last`: 0 for NHWC and 1 for NCHW.

    In training `mean` and `variance` are left out, and are those of each channel's n values.
    `batch_mean` is that mean, and `batch_variance` the variance times `n / max(n - 1, 1)`. In
    inference they are given, and both of these outputs are zeros.

    libnd4j reads NCHW data as though the channels were last.

    >>> y, mean, variance = ops.fused_batch_norm([[1.0], [7.0]], [10.0], [0.0], epsilon=16)
    >>> y.ravel(), mean, variance
    (array([-6.,  6.]), array([4.]), array([18.]))
    """
    check_min_rank(x, 2)
    training = mean is None and variance is None if training is None else training
    message = "training takes neither mean nor variance, and inference needs both"
    require((mean is None) == (variance is None) == training, Status.BAD_INPUT, message)
    axes, shape = _around_channels(x.shape, channels_last)
    channels = (prod(shape),)
    if isinstance(epsilon, Tensor):
        epsilon = elementwise("maximum", epsilon, _MIN_EPSILON)
    else:
        epsilon = max(epsilon, _MIN_EPSILON)
    vectors = {"scale": scale, "offset": offset, "mean": mean, "variance": variance}
    for name, each in vectors.items():
        if each is not None:
            check_shape(each, channels, name)
    scale, offset = scale.reshape(shape), offset.reshape(shape)

    if mean is not None and variance is not None:
        y = batchnorm(
            x, mean.reshape(shape), variance.reshape(shape), scale, offset, epsilon=epsilon
        )
        return y, full(channels, 0, x.dtype), full(channels, 0, x.dtype)
    found, count = moments_over(x, axes), group_size(x.shape, axes)
    factor = elementwise("over_found_deviation", scale, found.squares, found.scale, count, epsilon)
    y = _standardise(x, found.centre, factor, offset - found.distance * factor)
    return y, found.mean.reshape(channels), found.variance(max(count - 1, 1)).reshape(channels)
