"""Sums, means, products, extremes and truths over axes, and their gradients.

`axis` is one axis or several, in any order; None means all, and `()` none. The elements that
differ only along those axes are a group, and each group gives one result. The result lacks these
axes, or with `keepdims` has them at length 1. A NaN in a group makes its result NaN.

Sums and products have the type of `numpy.sum`: floats stay, and integers widen to 64 bits and
wrap around. The error of a float sum does not grow with the number of terms.

A `_bp` op takes `x` and `grad`, which has the result's shape, with or without `keepdims`, or else
one element for all groups.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, TypeAlias

import numpy as np

from declops import ops
from declops.base.dtypes import BOOL, UINT8, is_float, widened
from declops.base.errors import Status, require
from declops.base.layouts import Shape
from declops.declaration import declare
from declops.ops.common import partials
from declops.ops.common.checks import check_min_rank
from declops.ops.common.moving import main_diagonal
from declops.ops.common.multiplying import product_over
from declops.ops.common.reducing import (
    Reducer,
    dropped,
    group_size,
    kept_shape,
    reduce_over,
    reduced_axes,
)
from declops.planning import Tensor, elementwise, full, integers_in
from declops.schema.annotations import AS_INPUT, B_ARG, T_ARG, Floats, IArgs, Promoted, Raw
from declops.schema.descriptor import Trait
from declops.schema.splitting import Combine, Labels, Shapes, Split, SplitRule
from declops.validators import on, validate_input_dimensions_match

Axes: TypeAlias = IArgs | None
ReducedAxes: TypeAlias = Annotated[Axes, AS_INPUT]
KeepDims: TypeAlias = Annotated[bool, T_ARG, B_ARG]


def by_groups(combine: Combine | None = None, *, has_axis_input: bool = False) -> SplitRule:
    """The kept axes of a reduction, and the reduced ones too if the parts can `combine`.

    With `has_axis_input`, the op's second input is an optional list of axes.
    """

    def rule(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
        x, axis = inputs[0] or (), arguments["axis"]
        is_listed = has_axis_input and inputs[1] is not None  # and unknown here, so nothing is cut
        axes = reduced_axes(None if is_listed else axis, len(x))
        cuts_groups = combine is not None and not is_listed
        every = tuple(a if cuts_groups or a not in axes else None for a in range(len(x)))
        kept = tuple(a for a in range(len(x)) if a not in axes)

        def labels(shape: Shape | None) -> Labels | None:
            if shape is None:
                return None
            if len(shape) == len(x):
                return every
            return kept if len(shape) == len(kept) else (None,) * len(shape)

        return Split(list(map(labels, inputs)), list(map(labels, outputs)), combine)

    return rule


def over_all(combine: Combine) -> SplitRule:
    """For a reduction of a whole array, which has no `axis`."""
    return lambda inputs, outputs, _: by_groups(combine)(inputs, outputs, {"axis": None})


reduction = partial(declare, family="custom", split=by_groups(), traits=Trait.KEEPS_LENGTHS)
reduction_gradient = partial(reduction, outputs=["grad_x"], traits=Trait.NONE)


def reduced(how: Reducer, x: Tensor, axis: Shape | None, keepdims: bool) -> Tensor:
    """`reduce_over` by an op's arguments."""
    axes = reduced_axes(axis, x.ndim)
    return dropped(reduce_over(how, x, axes), axes, keepdims)


def listed_axes(
    listed: Tensor | None, axis: Shape | None, rank: int, name: str = "axis_input"
) -> Shape:
    """The axes that the input of this name holds if there is one, else those of the argument.
    As in libnd4j, an empty input means all."""
    return reduced_axes(axis if listed is None else integers_in(listed, name) or None, rank)


def per_group(grad: Tensor, x: Tensor, axes: Shape) -> Tensor:
    """A reduction's gradient, in a shape that broadcasts against `x`."""
    if grad.size == 1:
        return grad.reshape([])
    kept = kept_shape(x.shape, axes)
    reduced = tuple(length for a, length in enumerate(x.shape) if a not in axes)
    message = f"grad has shape {grad.shape}, but must have {reduced}, {kept} or one element"
    require(grad.shape in (kept, reduced), Status.BAD_SHAPE, message)
    return grad.reshape(kept)


@reduction(gradient="reduce_sum_bp", split=by_groups("add"))
def reduce_sum(x: Promoted, *, axis: ReducedAxes = None, keepdims: KeepDims = False) -> Tensor:
    """The sum of each group; 0 for an empty one.

    >>> ops.reduce_sum([[1, 2], [30, 40]], axis=0)
    array([31, 42])
    """
    return reduced(Reducer.SUM, x, axis, keepdims)


@reduction_gradient()
def reduce_sum_bp(
    x: Floats, grad: Floats, *, axis: ReducedAxes = None, keepdims: KeepDims = False
) -> Tensor:
    """The gradient of `reduce_sum`: each element gets its group's `grad`.

    >>> ops.reduce_sum_bp(np.zeros((2, 2)), [1, 5], axis=1)
    array([[1., 1.],
           [5., 5.]])
    """
    return per_group(grad, x, reduced_axes(axis, x.ndim)).broadcast_to(x.shape)


@reduction(gradient="reduce_mean_bp", split=by_groups(partials.mean))
def reduce_mean(x: Floats, *, axis: ReducedAxes = None, keepdims: KeepDims = False) -> Tensor:
    """The mean of each group; NaN for an empty one. It is finite even if the sum is not.

    >>> ops.reduce_mean([[1, 2], [30, 40]], axis=1, keepdims=True)
    array([[ 1.5],
           [35. ]])
    """
    axes = reduced_axes(axis, x.ndim)
    mean = reduce_over(Reducer.SUM, x, axes, divisor=group_size(x.shape, axes))
    return dropped(mean, axes, keepdims)


@reduction_gradient()
def reduce_mean_bp(
    x: Floats, grad: Floats, *, axis: ReducedAxes = None, keepdims: KeepDims = False
) -> Tensor:
    """The gradient of `reduce_mean`: a group's elements share its `grad` equally.

    >>> ops.reduce_mean_bp(np.zeros(4), 2.0)
    array([0.5, 0.5, 0.5, 0.5])
    """
    axes = reduced_axes(axis, x.ndim)
    share = elementwise("divide", per_group(grad, x, axes), group_size(x.shape, axes))
    return share.broadcast_to(x.shape)


@reduction(gradient="reduce_prod_bp", split=by_groups(partials.product))
def reduce_prod(x: Promoted, *, axis: ReducedAxes = None, keepdims: KeepDims = False) -> Tensor:
    """The product of each group; 1 for an empty one.

    >>> ops.reduce_prod([[1, 2], [30, 40]], axis=0)
    array([30, 80])
    """
    if not is_float(x.dtype):
        return reduced(Reducer.PRODUCT, x, axis, keepdims)
    axes = reduced_axes(axis, x.ndim)
    y = product_over(x.astype(widened(x.dtype)), axes).value().astype(x.dtype)
    return dropped(y, axes, keepdims)


@reduction_gradient()
def reduce_prod_bp(
    x: Floats, grad: Floats, *, axis: ReducedAxes = None, keepdims: KeepDims = False
) -> Tensor:
    """The gradient of `reduce_prod`: `grad` times the product of the group's other elements.

    libnd4j divides the product by the element, which fails at 0.

    >>> ops.reduce_prod_bp([2.0, 0.0, 5.0], 1.0)
    array([ 0., 10.,  0.])
    """
    axes = reduced_axes(axis, x.ndim)
    return product_over(x, axes).gradient(x, per_group(grad, x, axes))


def count_ties(x: Tensor, chosen: Tensor, axes: Shape) -> Tensor:
    """How many elements of each group equal its `chosen` one; NaN if that is."""
    return reduce_over(Reducer.SUM, elementwise("where_tied", x, chosen, 1), axes)


def _extreme_gradient(how: Reducer, x: Tensor, grad: Tensor, axis: Shape | None) -> Tensor:
    axes = reduced_axes(axis, x.ndim)
    grad = per_group(grad, x, axes)
    if x.size == 0:
        return x
    extreme = reduce_over(how, x, axes)
    return elementwise("where_tied", x, extreme, grad / count_ties(x, extreme, axes))


@reduction(gradient="reduce_max_bp", split=by_groups("maximum"))
def reduce_max(x: Promoted, *, axis: ReducedAxes = None, keepdims: KeepDims = False) -> Tensor:
    """The largest element of each group. Empty groups are refused.

    libnd4j can skip a NaN.

    >>> ops.reduce_max([[1, 7], [4, 2]], axis=1)
    array([7, 4])
    """
    return reduced(Reducer.MAXIMUM, x, axis, keepdims)


@reduction_gradient()
def reduce_max_bp(
    x: Floats, grad: Floats, *, axis: ReducedAxes = None, keepdims: KeepDims = False
) -> Tensor:
    """The gradient of `reduce_max`. Elements that tie for the maximum share `grad` equally.

    A group that holds a NaN is NaN throughout.

    libnd4j gives all of `grad` to any element within 1e-5 of any group's maximum.

    >>> ops.reduce_max_bp([7.0, 1.0, 7.0], 1.0)
    array([0.5, 0. , 0.5])
    """
    return _extreme_gradient(Reducer.MAXIMUM, x, grad, axis)


@reduction(gradient="reduce_min_bp", split=by_groups("minimum"))
def reduce_min(x: Promoted, *, axis: ReducedAxes = None, keepdims: KeepDims = False) -> Tensor:
    """The smallest element of each group. Empty groups are refused.

    libnd4j can skip a NaN.

    >>> ops.reduce_min([[1, 7], [4, 2]], axis=1)
    array([1, 2])
    """
    return reduced(Reducer.MINIMUM, x, axis, keepdims)


@reduction_gradient()
def reduce_min_bp(
    x: Floats, grad: Floats, *, axis: ReducedAxes = None, keepdims: KeepDims = False
) -> Tensor:
    """The gradient of `reduce_min`. Elements that tie for the minimum share `grad` equally.

    A group that holds a NaN is NaN throughout.

    libnd4j gives all of `grad` to any element within 1e-5 of any group's minimum.

    >>> ops.reduce_min_bp([7.0, 1.0, 7.0], 1.0)
    array([0., 1., 0.])
    """
    return _extreme_gradient(Reducer.MINIMUM, x, grad, axis)


@reduction_gradient(validators=[on(validate_input_dimensions_match, "x", "y")])
def reduce_dot_bp(
    x: Floats,
    y: Floats,
    grad: Floats,
    *,
    axis: Axes = None,
    keepdims: Annotated[bool, T_ARG] = False,
) -> Tensor:
    """The gradient of `reduce_sum(x * y)` with respect to `x`: `y` times its group's `grad`.

    `x` and `y` have one shape.

    >>> ops.reduce_dot_bp([0.0, 0.0], [3.0, 4.0], 10.0)
    array([30., 40.])
    """
    return y * per_group(grad, x, reduced_axes(axis, x.ndim))


def _truth(how: Reducer, x: Tensor, axis: Shape | None, keepdims: bool) -> Tensor:
    axes = reduced_axes(axis, x.ndim)
    if x.size == 0:
        of_nothing = full(kept_shape(x.shape, axes), how == Reducer.MINIMUM, BOOL)
        return dropped(of_nothing, axes, keepdims)
    return reduced(how, x.astype(BOOL).reinterpret(UINT8), axes, keepdims).astype(BOOL)


@reduction(split=by_groups("boolean_or"))
def any_(x: Raw, *, axis: ReducedAxes = None, keepdims: KeepDims = False) -> Tensor:
    """Whether some element of each group is not 0; false for an empty one.

    >>> ops.any([[0, 3], [0, 0]], axis=1)
    array([ True, False])
    """
    return _truth(Reducer.MAXIMUM, x, axis, keepdims)


@reduction(split=by_groups("boolean_and"))
def all_(x: Raw, *, axis: ReducedAxes = None, keepdims: KeepDims = False) -> Tensor:
    """Whether no element of each group is 0; true for an empty one.

    >>> ops.all([[2, 3], [2, 0]], axis=1)
    array([ True, False])
    """
    return _truth(Reducer.MINIMUM, x, axis, keepdims)


def _by_matrices(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    return by_groups()(inputs, outputs, {"axis": (-2, -1)})


def _trace_gradient(grad: Any, y: Any, x: Any) -> Any:
    return ops.where(np.eye(x.shape[-2], x.shape[-1], dtype=np.bool_), grad[..., None, None], 0)


@declare(gradient=_trace_gradient, split=_by_matrices)
def trace(x: Promoted) -> Tensor:
    """The sum of the main diagonal of each matrix: [..., m, n] gives [...].

    >>> ops.trace([[1, 2, 3], [4, 50, 6]])
    array(51)
    """
    check_min_rank(x, 2)
    return reduced(Reducer.SUM, main_diagonal(x), (-1,), keepdims=False)
