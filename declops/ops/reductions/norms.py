"""Norms over axes, and their gradients.

Axes, groups, `keepdims` and `grad` are as for `reduce_sum`. Every norm takes its group as a flat
vector, and that of an empty group is 0. A norm that fits the type is found even if the powers of
its elements do not.
"""

from __future__ import annotations

import math
from typing import Annotated

from declops.base import dtypes
from declops.base.errors import Status, require
from declops.base.layouts import Shape
from declops.declaration import declare
from declops.ops.common import partials
from declops.ops.common.reducing import (
    Reducer,
    dropped,
    group_size,
    kept_shape,
    reduce_over,
    reduced_axes,
)
from declops.ops.reductions.reductions import (
    Axes,
    KeepDims,
    ReducedAxes,
    by_groups,
    count_ties,
    listed_axes,
    over_all,
    per_group,
    reduced,
    reduction,
    reduction_gradient,
)
from declops.planning import Tensor, elementwise, full
from declops.schema.annotations import T_ARG, Floats, Range, Raw

_POWER_COST = 16


@reduction(gradient="reduce_norm1_bp", split=by_groups("add"))
def reduce_norm1(x: Floats, *, axis: ReducedAxes = None, keepdims: KeepDims = False) -> Tensor:
    """The sum of the magnitudes.

    >>> ops.reduce_norm1([3.0, -4.0])
    array(7.)
    """
    return reduced(Reducer.NORM1, x, axis, keepdims)


@reduction_gradient()
def reduce_norm1_bp(
    x: Floats, grad: Floats, *, axis: ReducedAxes = None, keepdims: KeepDims = False
) -> Tensor:
    """The gradient of `reduce_norm1`: `-grad` where `x` is negative, else `grad`, even at 0.

    >>> ops.reduce_norm1_bp([3.0, -4.0, 0.0], 2.0)
    array([ 2., -2.,  2.])
    """
    return elementwise("norm1_bp", x, per_group(grad, x, reduced_axes(axis, x.ndim)))


def _norm2_gradient(x: Tensor, grad: Tensor, axes: Shape) -> Tensor:
    # The gradient is finite even where the norm is not, and so is a fraction of the norm.
    fraction = 2 ** (group_size(x.shape, axes).bit_length() // 2 + 1)
    norm = reduce_over(Reducer.NORM2, x, axes, divisor=fraction)
    return elementwise("slope_of_norm", x, norm, grad / fraction)


@reduction(gradient="reduce_norm2_bp", split=by_groups(partials.norm))
def reduce_norm2(x: Floats, *, axis: ReducedAxes = None, keepdims: KeepDims = False) -> Tensor:
    """The Euclidean norm.

        y = sqrt(sum(x²))

    >>> ops.reduce_norm2([3.0, -4.0])
    array(5.)
    """
    return reduced(Reducer.NORM2, x, axis, keepdims)


@reduction_gradient()
def reduce_norm2_bp(
    x: Floats, grad: Floats, *, axis: ReducedAxes = None, keepdims: KeepDims = False
) -> Tensor:
    """The gradient of `reduce_norm2`; 0 in a group of zeros.

        grad_x = grad * x / y

    libnd4j divides by a norm of 0.

    >>> ops.reduce_norm2_bp([3.0, -4.0], 1.0)
    array([ 0.6, -0.8])
    """
    axes = reduced_axes(axis, x.ndim)
    return _norm2_gradient(x, per_group(grad, x, axes), axes)


@reduction(gradient="reduce_sqnorm_bp", split=by_groups("add"))
def reduce_sqnorm(x: Floats, *, axis: ReducedAxes = None, keepdims: KeepDims = False) -> Tensor:
    """The sum of the squares.

    >>> ops.reduce_sqnorm([3.0, -4.0])
    array(25.)
    """
    return reduced(Reducer.SQUARES, x, axis, keepdims)


@reduction_gradient()
def reduce_sqnorm_bp(
    x: Floats, grad: Floats, *, axis: ReducedAxes = None, keepdims: KeepDims = False
) -> Tensor:
    """The gradient of `reduce_sqnorm`.

        grad_x = grad * 2x

    >>> ops.reduce_sqnorm_bp([3.0, -4.0], 1.0)
    array([ 6., -8.])
    """
    return x * (2 * per_group(grad, x, reduced_axes(axis, x.ndim)))


@reduction(gradient="reduce_norm_max_bp", split=by_groups("maximum"))
def reduce_norm_max(x: Floats, *, axis: ReducedAxes = None, keepdims: KeepDims = False) -> Tensor:
    """The largest magnitude.

    >>> ops.reduce_norm_max([3.0, -4.0])
    array(4.)
    """
    return reduced(Reducer.NORM_MAX, x, axis, keepdims)


@reduction_gradient()
def reduce_norm_max_bp(
    x: Floats, grad: Floats, *, axis: ReducedAxes = None, keepdims: KeepDims = False
) -> Tensor:
    """The gradient of `reduce_norm_max`. The elements of the largest magnitude share `grad`
    equally, each with its own sign, which is 0 at 0. A group that holds a NaN is NaN throughout.

    libnd4j gives all of `grad` to any element within 1e-5 of any group's norm.

    >>> ops.reduce_norm_max_bp([4.0, 3.0, -4.0], 1.0)
    array([ 0.5,  0. , -0.5])
    """
    return _p_norm_gradient(x, grad, reduced_axes(axis, x.ndim), math.inf)


@declare(gradient=lambda grad, y, x: grad * x, split=over_all("add"))
def l2_loss(x: Floats) -> Tensor:
    """Half the sum of the squares of a whole array, as weight decay uses it.

    >>> ops.l2_loss([3.0, -4.0])
    array(12.5)
    """
    return reduce_over(Reducer.SQUARES, x, tuple(range(x.ndim)), divisor=2).reshape([])


Mode = Annotated[int, T_ARG, Range(0)]
Exponent = Annotated[float | None, T_ARG]


def _exponent(mode: int, p: float | None, axes: Shape) -> float:
    message = f"mode 0, the Frobenius norm, needs exactly two axes, not {axes}"
    require(mode or len(axes) == 2, Status.BAD_PARAMS, message)
    if mode < 5:
        return {2: 1, 4: math.inf}.get(mode, 2)
    message = f"p is {p}, but mode {mode} needs a number other than 0"
    require(p and not math.isnan(p), Status.BAD_PARAMS, message)
    return float(p or 0)


def _p_norm(x: Tensor, axes: Shape, p: float) -> Tensor:
    if how := {1.0: Reducer.NORM1, 2.0: Reducer.NORM2, math.inf: Reducer.NORM_MAX}.get(p):
        return reduce_over(how, x, axes)
    if group_size(x.shape, axes) == 0:
        return full(kept_shape(x.shape, axes), 0 if p > 0 else math.inf, x.dtype)
    if abs(p) < 1 and x.dtype != dtypes.FLOAT64:  # the root magnifies the sum's rounding error
        return _p_norm(x.astype(dtypes.FLOAT64), axes, p).astype(x.dtype)
    # In units of the element that dominates the sum, no power exceeds 1.
    if p > 0:
        unit = reduce_over(Reducer.NORM_MAX, x, axes)
    else:
        unit = reduce_over(Reducer.MINIMUM, abs(x), axes)
    if p == -math.inf:
        return unit
    powers = elementwise("power", elementwise("in_units", x, unit), p, cost=_POWER_COST)
    root = elementwise("power", reduce_over(Reducer.SUM, powers, axes), 1 / p, cost=_POWER_COST)
    return elementwise("from_units", root, unit)


def _p_norm_gradient(x: Tensor, grad: Tensor, axes: Shape, p: float) -> Tensor:
    grad = per_group(grad, x, axes)
    if p == 2:
        return _norm2_gradient(x, grad, axes)
    y = _p_norm(x, axes, p)
    if math.isinf(p):
        return elementwise("signed_where_tied", x, y, grad / count_ties(abs(x), y, axes))
    slope = elementwise("power", elementwise("in_units", x, y), p - 1, cost=_POWER_COST)
    return elementwise("p_norm_bp", x, slope, y, grad)


@declare(
    family="reduction", gradient="norm_bp", split=by_groups(partials.norm, has_axis_input=True)
)
def norm(
    x: Floats,
    axis_input: Raw | None = None,
    *,
    mode: Mode,
    p: Exponent = None,
    axis: Axes = None,
    keepdims: bool = False,
) -> Tensor:
    """A vector norm of each group, chosen by `mode`. `axis_input` overrides `axis`.

        0      sqrt(sum(x²)), over exactly two axes (Frobenius)
        1, 3   sqrt(sum(x²))
        2      sum(|x|)
        4      max(|x|)
        5      sum(|x| ** p) ** (1 / p)

    `p` is any number but 0. At inf and -inf the norm is the largest and the smallest magnitude,
    and with a negative `p` that of an empty group is infinite.

    libnd4j pads the result to rank 2, overflows in the squares, and refuses a p-norm over fewer
    than two axes.

    >>> ops.norm([9.0, -16.0], mode=5, p=0.5)
    array(49.)
    """
    over = listed_axes(axis_input, axis, x.ndim)
    return dropped(_p_norm(x, over, _exponent(mode, p, over)), over, keepdims)


@declare(outputs=["grad_x"], split=by_groups(has_axis_input=True))
def norm_bp(
    x: Floats,
    axis_input: Raw | None,
    grad: Floats,
    *,
    mode: Mode,
    p: Exponent = None,
    axis: Axes = None,
    keepdims: bool = False,
) -> Tensor:
    """The gradient of `norm`. It is 0 where `x` or the norm is 0, and ties share it equally.

        grad_x = grad * sign(x) * (|x| / y) ** (p - 1)

    >>> ops.norm_bp([3.0, -4.0], 1.0, mode=1)
    array([ 0.6, -0.8])
    """
    over = listed_axes(axis_input, axis, x.ndim)
    return _p_norm_gradient(x, grad, over, _exponent(mode, p, over))
