"""Scaling arrays down so that their 2-norm is at most `norm`.

`norm` may not be negative or NaN, and infinity clips nothing. Neither the norms nor the factors
overflow or underflow on the way. `axis` lists the axes of one slice, and None means all.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Annotated, Any, TypeAlias

from declops import ops
from declops.base import dtypes
from declops.declaration import declare
from declops.ops.common.reducing import group_size, reduced_axes
from declops.ops.common.slices import Slices, slices_over
from declops.ops.reductions.reductions import Axes
from declops.planning import Tensor, elementwise, empty, launch
from declops.schema import splitting
from declops.schema.annotations import AS_INPUT, Floats, Range, Setting
from declops.validators import validate_input_dimensions_match, validate_non_empty_input

Limit: TypeAlias = Annotated[Setting, Range(0)]
SliceLimit: TypeAlias = Annotated[Limit, AS_INPUT]

clipping = partial(declare, family="configurable", inplace=True, split=splitting.except_axis)

# Rows up to this length are measured and scaled by one thread, while they are in its cache.
_MAX_CACHED_ROW = 1 << 15
# A longer slice is summed in blocks, whose size is fixed so that any threads give the same bits.
_BLOCK = 1 << 13  # elements
_MIN_BLOCK_ROWS = 128


def _clip_rows(
    x: Tensor, grad: Tensor | None, slices: Slices, limit: Limit, divisor: int
) -> Tensor:
    y = slices.empty(x.dtype)
    launch(
        "clip_rows",
        x.dtype,
        x=slices.collapse(x),
        grad=None if grad is None else slices.collapse(grad),
        y=y,
        rows=slices.outer,
        length=slices.length,
        limit=limit,
        divisor=divisor,
        may_overwrite=["x"],
    )
    return slices.restore(y)


def _clip(x: Tensor, axis: Axes, limit: Limit, *, average: bool) -> Tensor:
    slices = slices_over(x, axis)
    divisor = slices.length if average else 1
    if x.size == 0 or (slices.inner == 1 and slices.length <= _MAX_CACHED_ROW):
        return _clip_rows(x, None, slices, limit, divisor)
    collapsed = slices.collapse(x).contiguous()
    block = max(_BLOCK // slices.inner, _MIN_BLOCK_ROWS)
    blocks = -(-slices.length // block)
    sums = empty([slices.outer, blocks, slices.inner], dtypes.FLOAT64)
    first, second = (empty([slices.outer, 1, slices.inner], x.dtype) for _ in range(2))
    launch("square_sums", x.dtype, x=collapsed, sums=sums, block=block, **slices.lengths)
    launch(
        "clip_factors",
        x.dtype,
        x=collapsed,
        sums=sums,
        first=first,
        second=second,
        blocks=blocks,
        limit=limit,
        divisor=divisor,
        **slices.lengths,
    )
    return slices.restore(elementwise("scale_twice", collapsed, first, second))


@clipping(gradient="clipbynorm_bp")
def clipbynorm(x: Floats, *, norm: SliceLimit, axis: Axes = None) -> Tensor:
    """Scale down each slice whose 2-norm exceeds `norm`.

        y = x * min(1, norm / m),  m = sqrt(sum(x²))

    A slice that holds a NaN or an infinity becomes all NaN.

    libnd4j's squares overflow.

    >>> ops.clipbynorm([[3.0, 4.0], [0.3, 0.4]], norm=1, axis=1)
    array([[0.6, 0.8],
           [0.3, 0.4]])
    """
    return _clip(x, axis, norm, average=False)


@declare(
    outputs=["grad_x"], validators=[validate_input_dimensions_match], split=splitting.except_axis
)
def clipbynorm_bp(x: Floats, grad: Floats, *, norm: Limit, axis: Axes = None) -> Tensor:
    """The gradient of `clipbynorm`. It is `grad` in a slice that is not clipped, and elsewhere

        grad_x = (norm / m) * (grad - u * sum(u * grad)),  u = x / m

    >>> ops.clipbynorm_bp([2.0, 0.0], [1.0, 1.0], norm=1)
    array([0. , 0.5])
    """
    return _clip_rows(x, grad, slices_over(x, axis, as_rows=True), norm, 1)


def _average_gradient(grad: Any, y: Any, x: Any, *, norm: float, axis: Axes) -> Any:
    count = group_size(x.shape, reduced_axes(axis, x.ndim))
    return clipbynorm_bp(x, grad, norm=norm * max(count, 1), axis=axis)


@clipping(gradient=_average_gradient)
def clipbyavgnorm(x: Floats, *, norm: SliceLimit, axis: Axes = None) -> Tensor:
    """Scale down each slice whose 2-norm, divided by its number of elements, exceeds `norm`.

        y = x * min(1, norm / m),  m = sqrt(sum(x²)) / n

    A slice that holds a NaN or an infinity becomes all NaN.

    libnd4j's squares overflow, and with axes it writes slices to the wrong place.

    >>> ops.clipbyavgnorm([3.0, 4.0], norm=0.5)
    array([0.6, 0.8])
    """
    return _clip(x, axis, norm, average=True)


def _global_gradient(grads: Any, outputs: Any, *arrays: Any, norm: float) -> list[Any]:
    *grads, grad_norm = grads
    total = outputs[-1] + (outputs[-1] <= 0)  # 1 for arrays of zeros, whose unit vector is then 0
    is_clipped = outputs[-1] > norm
    factor = ops.select(is_clipped, norm / total, ops.ones_as(total))
    if 0 < norm < math.inf:  # the total may have overflowed, but a clipped array has its direction
        sources = [ops.where(is_clipped, y, x) for x, y in zip(arrays, outputs, strict=False)]
        units = [x / ops.where(is_clipped, norm, total) for x in sources]
    else:
        units = [x / total for x in arrays]
    along = sum(ops.reduce_sum(unit * grad) for unit, grad in zip(units, grads, strict=True))
    radial = grad_norm - along * factor * is_clipped
    return [grad * factor + unit * radial for unit, grad in zip(units, grads, strict=True)]


@declare(
    outputs=["*clipped", "global_norm"],
    validators=[validate_non_empty_input],
    inplace=True,
    gradient=_global_gradient,
)
def clip_by_global_norm(*arrays: Floats, norm: Limit) -> list[Tensor]:
    """Scale down several arrays by one factor, if the 2-norm of all their elements exceeds `norm`.

        clipped = x * min(1, norm / global_norm)

    The arrays may have any shapes. The last output is their norm before clipping, 0-d. A NaN
    anywhere makes every output NaN.

    >>> ops.clip_by_global_norm([3.0], [4.0, 0.0], norm=2.5)
    ResultSet([array([1.5]), array([2., 0.]), array(5.)])
    """
    dtype, flat = arrays[0].dtype, [x.transpose(x.order).contiguous() for x in arrays]
    counts = [-(-x.size // _BLOCK) for x in flat]
    sums, start = empty([sum(counts)], dtypes.FLOAT64), 0
    for x, count in zip(flat, counts, strict=True):
        own = sums[start : start + count]
        launch("square_sums", dtype, x=x, sums=own, outer=1, length=x.size, inner=1, block=_BLOCK)
        start += count
    first, second, global_norm = (empty([], dtype) for _ in range(3))
    launch(
        "global_clip_factor",
        dtype,
        arrays=flat,
        sizes=[x.size for x in flat],
        count=len(flat),
        sums=sums,
        blocks=sums.size,
        first=first,
        second=second,
        norm=global_norm,
        limit=norm,
    )
    return [*(elementwise("scale_twice", x, first, second) for x in arrays), global_norm]
