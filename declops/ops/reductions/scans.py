"""Running sums and products, and their gradients.

Each slice over `axis` is scanned as one sequence in C order, so several axes make one scan and not
one scan each. `axis=None` means all axes, and the result still has the shape of `x`. `axis_input`,
a list, takes the place of `axis`; an axis out of range or listed twice is refused.

`exclusive` leaves each element out of its own result, and `reverse` runs from the end. The running
value of a float scan is a float64, rounded once for each result; a very long float32 sum takes it
from the sums of pieces. Integers and bools widen to 64 bits, as in NumPy; but a result that is
written in place, or to an array of the type of `x`, wraps around in that type.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from declops.base import dtypes
from declops.declaration import declare
from declops.ops.common.reducing import sum_dtype
from declops.ops.common.slices import Slices, axes_in, except_axis_argument, slices_over
from declops.ops.reductions.reductions import Axes
from declops.planning import Tensor, empty, full, launch
from declops.schema.annotations import Flag, Floats, Promoted, Raw
from declops.schema.descriptor import Trait
from declops.validators import on, validate_input_dimensions_match

scan = partial(
    declare,
    family="configurable",
    inplace=True,
    split=except_axis_argument(1),
    traits=Trait.WRAPS_INTO_INPUT_TYPE,
)
scan_bp = partial(
    declare,
    outputs=["grad_x", "grad_axis_input?"],
    validators=[on(validate_input_dimensions_match, "x", "grad")],
    split=except_axis_argument(2),
)

# A few long rows of sums are cut into pieces, for the threads and lanes to share. The length is
# no multiple of a page, or the pieces would share a set of the cache.
_PIECE, _MIN_PIECES, _FEW_ROWS = 1040, 32, 8


def _slices(x: Tensor, axis_input: Tensor | None, axis: Axes) -> Slices:
    return slices_over(x, axis if axis_input is None else axes_in(axis_input) or None)


def _scan_lines(x: Tensor, slices: Slices, **options: bool) -> Tensor:
    """The scan of a collapsed `x`."""
    y = slices.empty(x.dtype)
    # A product or a float64 sum of one piece could overflow where the running value does not.
    may_regroup = not options["product"] and x.dtype != dtypes.FLOAT64
    are_few = slices.inner == 1 and slices.outer < _FEW_ROWS
    pieces, starts = slices.length // _PIECE, None
    if may_regroup and are_few and pieces >= _MIN_PIECES:
        starts = empty([pieces], dtypes.FLOAT64)
    piece = 0 if starts is None else _PIECE
    fields: dict[str, Any] = {**slices.lengths, **options, "piece": piece}
    launch("scan", x.dtype, x=x, y=y, starts=starts, **fields, may_overwrite=["x"])
    return y


def _scan(x: Tensor, slices: Slices, **options: bool) -> Tensor:
    dtype = sum_dtype(x.dtype)
    # The bits of an integer sum or product do not depend on the sign.
    working = dtypes.widened(dtype) if dtypes.is_float(dtype) else dtypes.UINT64
    lines = slices.collapse(x)
    lines = lines.reinterpret(working) if x.dtype == dtypes.INT64 else lines.astype(working)
    y = _scan_lines(lines, slices, **options)
    return slices.restore(y.astype(dtype) if dtypes.is_float(dtype) else y.reinterpret(dtype))


def _with_axes_gradient(grad_x: Tensor, axis_input: Tensor | None) -> list[Tensor]:
    return [grad_x, full(axis_input.shape, 1, grad_x.dtype)] if axis_input is not None else [grad_x]


def _cumsum_gradient(
    grad: Any, y: Any, x: Any, axis_input: Any, *, reverse: bool, **options: Any
) -> list[Any]:
    return [cumsum(grad, axis_input, reverse=not reverse, **options)]


def _cumprod_gradient(grad: Any, y: Any, x: Any, axis_input: Any, **options: Any) -> list[Any]:
    return [cumprod_bp(x, axis_input, grad, **options)[0]]


@scan(gradient=_cumsum_gradient)
def cumsum(
    x: Promoted,
    axis_input: Raw | None = None,
    *,
    exclusive: Flag = False,
    reverse: Flag = False,
    axis: Axes = None,
) -> Tensor:
    """The running sum.

        y[k] = x[0] + ... + x[k]

    An exclusive scan opens with 0. It never subtracts, so an infinity or a NaN affects only the
    results after it.

    libnd4j's running value has the type of `x`, and stops absorbing small terms.

    >>> ops.cumsum([1, 2, 3])
    array([1, 3, 6])
    >>> ops.cumsum([1, 2, 3], exclusive=True, reverse=True)
    array([5, 3, 0])
    """
    slices = _slices(x, axis_input, axis)
    return _scan(x, slices, product=False, exclusive=exclusive, reverse=reverse)


@scan_bp(inplace=True)
def cumsum_bp(
    x: Floats,
    axis_input: Raw | None,
    grad: Floats,
    *,
    exclusive: Flag = False,
    reverse: Flag = False,
    axis: Axes = None,
) -> list[Tensor]:
    """The gradient of `cumsum`: the running sum of `grad` in the opposite direction.

    `grad` has the shape of `x`. With `axis_input` there is a second output, of ones.

    >>> ops.cumsum_bp([0.0, 0.0, 0.0], [1.0, 2.0, 3.0])[0]
    array([6., 5., 3.])
    """
    slices = _slices(grad, axis_input, axis)
    grad_x = _scan(grad, slices, product=False, exclusive=exclusive, reverse=not reverse)
    return _with_axes_gradient(grad_x, axis_input)


@scan(gradient=_cumprod_gradient)
def cumprod(
    x: Promoted,
    axis_input: Raw | None = None,
    *,
    exclusive: Flag = False,
    reverse: Flag = False,
    axis: Axes = None,
) -> Tensor:
    """The running product.

        y[k] = x[0] * ... * x[k]

    An exclusive scan opens with 1. It never divides, so a zero, an infinity or a NaN affects only
    the results after it.

    libnd4j's running value has the type of `x`.

    >>> ops.cumprod([[1, 2], [3, 4]], axis=0)
    array([[1, 2],
           [3, 8]])
    """
    slices = _slices(x, axis_input, axis)
    return _scan(x, slices, product=True, exclusive=exclusive, reverse=reverse)


@scan_bp()
def cumprod_bp(
    x: Floats,
    axis_input: Raw | None,
    grad: Floats,
    *,
    exclusive: Flag = False,
    reverse: Flag = False,
    axis: Axes = None,
) -> list[Tensor]:
    """The gradient of `cumprod`, which is right where `x` holds zeros too.

        grad_x[k] = sum over j >= k of grad[j] * (the product of x[0..j] without x[k])

    `grad` has the shape of `x`. With `axis_input` there is a second output, of ones.

    libnd4j divides by `x`, and in some modes sums in the wrong direction.

    >>> ops.cumprod_bp([2.0, 0.0, 5.0], [1.0, 1.0, 1.0])[0]
    array([ 1., 12.,  0.])
    """
    slices = _slices(x, axis_input, axis)
    lines = slices.collapse(x)
    wide = lines.astype(dtypes.FLOAT64)
    grad_x = slices.empty(x.dtype)
    launch(
        "product_gradient",
        x.dtype,
        x=lines,
        before=_scan_lines(wide, slices, product=True, exclusive=True, reverse=reverse),
        grad=slices.collapse(grad),
        grad_x=grad_x,
        exclusive=exclusive,
        reverse=reverse,
        **slices.lengths,
    )
    return _with_axes_gradient(slices.restore(grad_x), axis_input)
