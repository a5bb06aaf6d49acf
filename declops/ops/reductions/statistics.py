"""Variances, moments and other statistics over axes.

Axes, groups, `keepdims` and `grad` are as for `reduce_sum`. A variance stays accurate when the
mean is large beside the spread, and that of an empty group is NaN. With `bias_corrected` it is
divided by `max(n - 1, 1)` instead of `n`, so one element has variance 0 either way.
"""

from __future__ import annotations

from typing import Annotated, Any

from declops import ops
from declops.base import dtypes
from declops.base.errors import Status, require
from declops.base.layouts import Shape, broadcasts_to
from declops.declaration import declare
from declops.ops.common import partials
from declops.ops.common.elementwise import typed_like
from declops.ops.common.gradient_rules import no_gradient
from declops.ops.common.reducing import (
    Reducer,
    dropped,
    group_size,
    moments_over,
    reduce_over,
    reduced_axes,
)
from declops.ops.pointwise.arithmetic import divide_no_nan
from declops.ops.reductions.reductions import (
    Axes,
    KeepDims,
    ReducedAxes,
    by_groups,
    listed_axes,
    over_all,
    per_group,
    reduce_sum,
    reduction,
    reduction_gradient,
)
from declops.planning import Tensor, elementwise, full
from declops.schema import splitting
from declops.schema.annotations import (
    AS_INPUT,
    B_ARG,
    T_ARG,
    Flag,
    Floats,
    IArgs,
    Promoted,
    Raw,
    Setting,
)
from declops.validators import on, validate_input_dimensions_match

Corrected = Annotated[bool, T_ARG, B_ARG]
Shift = Annotated[float | None, T_ARG]


def _divisor(x: Tensor, axes: Shape, bias_corrected: bool = False) -> float:
    return float(max(group_size(x.shape, axes) - bias_corrected, 1))


@reduction(gradient="reduce_variance_bp", split=by_groups(partials.variance))
def reduce_variance(
    x: Floats,
    *,
    axis: ReducedAxes = None,
    keepdims: KeepDims = False,
    bias_corrected: Corrected = False,
) -> Tensor:
    """The variance of each group.

        y = sum((x - mean(x))²) / n

    >>> ops.reduce_variance([1.0, 5.0]), ops.reduce_variance([1.0, 5.0], bias_corrected=True)
    (array(4.), array(8.))
    """
    axes = reduced_axes(axis, x.ndim)
    variance = moments_over(x, axes).variance(_divisor(x, axes, bias_corrected))
    return dropped(variance, axes, keepdims)


@reduction_gradient()
def reduce_variance_bp(
    x: Floats,
    grad: Floats,
    *,
    axis: ReducedAxes = None,
    keepdims: KeepDims = False,
    bias_corrected: Corrected = False,
) -> Tensor:
    """The gradient of `reduce_variance`.

        grad_x = grad * 2 (x - mean(x)) / n

    libnd4j divides by 0 for a corrected variance of one element.

    >>> ops.reduce_variance_bp([1.0, 5.0], 1.0)
    array([-2.,  2.])
    """
    axes = reduced_axes(axis, x.ndim)
    factor = per_group(grad, x, axes) / (_divisor(x, axes, bias_corrected) / 2)
    return moments_over(x, axes).deviations_times(x, factor)


@reduction(gradient="reduce_stdev_bp", split=by_groups(partials.stdev))
def reduce_stdev(
    x: Floats,
    *,
    axis: ReducedAxes = None,
    keepdims: KeepDims = False,
    bias_corrected: Corrected = False,
) -> Tensor:
    """The standard deviation of each group: the root of its variance, which need not fit the type.

    >>> ops.reduce_stdev([1.0, 5.0])
    array(2.)
    """
    axes = reduced_axes(axis, x.ndim)
    stdev = moments_over(x, axes).stdev(_divisor(x, axes, bias_corrected))
    return dropped(stdev, axes, keepdims)


@reduction_gradient()
def reduce_stdev_bp(
    x: Floats,
    grad: Floats,
    *,
    axis: ReducedAxes = None,
    keepdims: KeepDims = False,
    bias_corrected: Corrected = False,
) -> Tensor:
    """The gradient of `reduce_stdev`; 0 in a group of equal elements.

        grad_x = grad * (x - mean(x)) / (n y)

    libnd4j divides by a deviation of 0.

    >>> ops.reduce_stdev_bp([1.0, 5.0], 1.0)
    array([-0.5,  0.5])
    """
    axes = reduced_axes(axis, x.ndim)
    found, divisor = moments_over(x, axes), _divisor(x, axes, bias_corrected)
    grad, y = per_group(grad, x, axes), found.stdev(divisor)
    return found.deviations_times(x, elementwise("slope_of_norm", 1 / divisor, y, grad))


def _standardize_gradient(grad: Any, y: Any, x: Any, *, axis: Shape) -> Any:
    def mean(each: Any) -> Any:
        return ops.reduce_mean(each, axis=axis, keepdims=True)

    stdev = reduce_stdev(x, axis=axis, keepdims=True)
    return divide_no_nan(grad - mean(grad) - y * mean(grad * y), stdev)


@declare(
    family="configurable", inplace=True, gradient=_standardize_gradient, split=splitting.except_axis
)
def standardize(x: Floats, *, axis: Annotated[IArgs, AS_INPUT]) -> Tensor:
    """The z-score of each element within its group; 0 in a group of equal elements.

        y = (x - mean(x)) / stdev(x)

    libnd4j also gives 0 for a group that holds a NaN.

    >>> ops.standardize([[1.0, 5.0], [2.0, 2.0]], axis=1)
    array([[-1.,  1.],
           [ 0.,  0.]])
    """
    axes = reduced_axes(axis, x.ndim)
    found = moments_over(x, axes)
    return found.deviations_times(x, divide_no_nan(1, found.stdev(_divisor(x, axes))))


def _moments_gradient(grads: Any, outputs: Any, x: Any, axis_input: Any, **arguments: Any) -> Any:
    return moments_bp(x, axis_input, *grads, **arguments)


@declare(
    outputs=["mean", "variance"],
    gradient=_moments_gradient,
    split=by_groups(partials.moments, has_axis_input=True),
)
def moments(
    x: Floats, axis_input: Raw | None = None, *, axis: Axes = None, keepdims: KeepDims = False
) -> tuple[Tensor, Tensor]:
    """The mean and the variance of each group, for one reading of `x`.

    `axis_input` is used if `axis` names none.

    >>> mean, variance = ops.moments([[1.0, 5.0], [2.0, 2.0]], axis=1)
    >>> mean, variance
    (array([3., 2.]), array([4., 0.]))
    """
    over = listed_axes(axis_input if axis is None else None, axis, x.ndim)
    found = moments_over(x, over)
    variance = found.variance(_divisor(x, over))
    return dropped(found.mean, over, keepdims), dropped(variance, over, keepdims)


@declare(outputs=["grad_x"], split=by_groups(has_axis_input=True))
def moments_bp(
    x: Floats,
    axis_input: Raw | None,
    grad_mean: Floats,
    grad_variance: Floats,
    *,
    axis: Axes = None,
    keepdims: KeepDims = False,
) -> Tensor:
    """The gradient of `moments`.

        grad_x = (grad_mean + grad_variance * 2 (x - mean(x))) / n

    >>> ops.moments_bp([1.0, 5.0], 1.0, 1.0)
    array([-1.5,  2.5])
    """
    over = listed_axes(axis_input if axis is None else None, axis, x.ndim)
    count = _divisor(x, over)
    factor = per_group(grad_variance, x, over) / (count / 2)
    return moments_over(x, over).deviations_times(x, factor, per_group(grad_mean, x, over) / count)


def _statistics_gradient(grads: Any, outputs: Any, x: Any, axes: Any, **arguments: Any) -> Any:
    return sufficient_statistics_bp(x, axes, *grads[1:3], **arguments)


@declare(outputs=["count", "sums", "squares", "*shift"], gradient=_statistics_gradient)
def sufficient_statistics(
    x: Floats, axes: Raw, *, shift: Shift = None, keepdims: Flag = False
) -> list[Tensor]:
    """The sums from which `normalize_moments` finds a mean and a variance.

        count = n,  sums = sum(x - shift),  squares = sum((x - shift)²)

    `count` is 0-d. If `shift` is given, a fourth output holds it.

    libnd4j returns `shift` without having subtracted it, and has no `keepdims`.

    >>> [each.item() for each in ops.sufficient_statistics([11.0, 15.0], [0], shift=10)]
    [2.0, 6.0, 26.0, 10.0]
    """
    over = listed_axes(axes, None, x.ndim, "axes")
    shifted = x - shift if shift else x
    sums = [
        dropped(reduce_over(how, shifted, over), over, keepdims)
        for how in (Reducer.SUM, Reducer.SQUARES)
    ]
    echo = [] if shift is None else [full((), shift, x.dtype)]
    return [full((), group_size(x.shape, over), x.dtype), *sums, *echo]


@declare(outputs=["grad_x"])
def sufficient_statistics_bp(
    x: Floats,
    axes: Raw,
    grad_sums: Floats,
    grad_squares: Floats,
    *,
    shift: Shift = None,
    keepdims: Flag = False,
) -> Tensor:
    """The gradient of `sufficient_statistics`.

        grad_x = grad_sums + grad_squares * 2 (x - shift)

    >>> ops.sufficient_statistics_bp([11.0, 15.0], [0], 1.0, 1.0, shift=10)
    array([ 3., 11.])
    """
    over = listed_axes(axes, None, x.ndim, "axes")
    factor, offset = 2 * per_group(grad_squares, x, over), per_group(grad_sums, x, over)
    return elementwise("deviation_times", x, shift or 0, 0, factor, offset)


def _normalize_gradient(
    grads: Any, outputs: Any, counts: Any, sums: Any, squares: Any, *, shift: float
) -> Any:
    is_single = all(length == 1 for length in counts.shape)
    n = counts.reshape(()) if is_single else counts
    grad_mean, grad_variance = grads
    grad_sums, grad_squares = (grad_mean - 2 * grad_variance * sums / n) / n, grad_variance / n
    grad_n = ops.tile_to_shape_bp(n, -(grad_sums * sums + grad_squares * squares) / n)
    return grad_n.reshape(counts.shape), grad_sums, grad_squares


@declare(
    outputs=["mean", "variance"],
    validators=[on(validate_input_dimensions_match, "sums", "squares")],
    kernel="composite",
    gradient=_normalize_gradient,
    split=splitting.elementwise,
)
def normalize_moments(
    counts: Floats, sums: Floats, squares: Floats, *, shift: Setting = 0.0
) -> tuple[Tensor, Tensor]:
    """A mean and a variance from the outputs of `sufficient_statistics`.

        mean = sums / counts + shift,  variance = squares / counts - (sums / counts)²

    `counts` has one element or broadcasts to `sums`. The variance is not clamped at 0.

    libnd4j reads only the first count, and requires `shift`.

    >>> [each.item() for each in ops.normalize_moments(2.0, 6.0, 26.0, shift=10)]
    [13.0, 4.0]
    """
    counts = counts.reshape(()) if counts.size == 1 else counts
    message = f"counts has shape {counts.shape}, which does not broadcast to sums, {sums.shape}"
    require(broadcasts_to(counts.shape, sums.shape), Status.BAD_SHAPE, message)
    mean = sums / counts
    return mean + typed_like(mean, shift), squares / counts - mean * mean


@declare(kernel="composite", gradient=no_gradient, split=over_all(partials.mean))
def zero_fraction(x: Promoted) -> Tensor:
    """The share of the elements of a whole array that are 0 or false; NaN if there are none.

    >>> ops.zero_fraction([0.0, -0.0, 3.0, np.nan])
    array(0.5)
    """
    nonzero = reduce_sum(x.astype(dtypes.BOOL))
    return ((x.size - nonzero) / x.size).astype(dtypes.floating(x.dtype))
