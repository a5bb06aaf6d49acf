"""Softmax, its logarithm and their gradients, along any axis; and the logarithm of its divisor.

An element at -inf has probability 0. A line along the axis that holds a NaN or +inf, or only
-inf, is NaN throughout, and other lines are not affected. A 0-d `x` is a line of one element.
"""

from __future__ import annotations

import enum
import math
from functools import partial
from typing import Any

from declops import native, ops
from declops.base import dtypes
from declops.base.layouts import Shape, round_up
from declops.declaration import declare
from declops.ops.common.checks import check_grad
from declops.ops.common.reducing import dropped, kept_shape, reduced_axes
from declops.ops.common.slices import Slices, slices_over
from declops.ops.reductions.reductions import KeepDims, ReducedAxes, by_groups
from declops.planning import Tensor, empty, full, launch
from declops.planning.kernels import constants_for, lanes_of
from declops.schema import splitting
from declops.schema.annotations import Floats, IArg
from declops.schema.descriptor import Trait

along_axis = partial(declare, family="configurable", inplace=True, split=splitting.except_axis)

# With fewer columns than this most lanes would idle, and transposing the data is cheaper.
_MIN_COLUMNS = 4
# Long lines are cut into bands of at least this many rows and elements, for the threads to share.
_BAND_ROWS, _BAND_ELEMENTS = 128, 1 << 14
_ENOUGH_PLANES = 32  # to occupy the threads as they are
_WIDE_STRIP = 512  # columns; in narrower strips, threads fetch each other's memory
_KERNEL = native.constants("softmax")


class Variant(enum.IntEnum):
    """What the softmax kernel computes."""

    SOFTMAX = _KERNEL.SOFTMAX
    LOG_SOFTMAX = _KERNEL.LOG_SOFTMAX
    LOG_SUM_EXP = _KERNEL.LOG_SUM_EXP
    SOFTMAX_BP = _KERNEL.SOFTMAX_BP
    LOG_SOFTMAX_BP = _KERNEL.LOG_SOFTMAX_BP
    CROSS_ENTROPY = _KERNEL.CROSS_ENTROPY


def _count_bands(lines: Slices) -> int:
    """An even number, or 0 if the lines are better left whole."""
    count = min(lines.length // _BAND_ROWS, lines.length * lines.inner // _BAND_ELEMENTS)
    fewest = 4 if lines.inner == 1 else min(lines.inner // _WIDE_STRIP, 8)
    return count // 2 * 2 if count >= fewest and lines.outer < _ENOUGH_PLANES else 0


def along_lines(
    variant: Variant, x: Tensor, axes: Shape, weights: Tensor | None = None
) -> list[Tensor]:
    """`weights` is the gradient or the labels. A variant that reduces keeps `axes`, at length 1.
    LOG_SUM_EXP has two results, whose sum it is: what the lesser elements add, and the peak."""
    lines = slices_over(x, axes)
    if 1 < lines.inner < _MIN_COLUMNS:
        lines = slices_over(x, axes, as_rows=True)
    results = lines.reduced if variant in (Variant.CROSS_ENTROPY, Variant.LOG_SUM_EXP) else lines
    if x.size == 0:
        of_nothing = [0, -math.inf] if variant == Variant.LOG_SUM_EXP else [0]
        return [full(results.shape, value, x.dtype) for value in of_nothing]
    bands = _count_bands(lines)
    columns = round_up(lines.inner, lanes_of(x.dtype))
    note_bytes = constants_for("softmax", x.dtype).NOTE_BYTES
    notes = empty([lines.outer, bands, columns, note_bytes], dtypes.UINT8)
    y = empty([1 + (variant == Variant.LOG_SUM_EXP), *results.lengths.values()], x.dtype)
    launch(
        "softmax",
        x.dtype,
        x=lines.collapse(x),
        weights=None if weights is None else lines.collapse(weights.broadcast_to(x.shape)),
        y=y,
        variant=variant,
        band=-(-lines.length // max(bands, 1)),
        notes=notes if bands else None,
        peak_offset=y[0].size,
        may_overwrite=["x"] if results is lines else [],
        **lines.lengths,
    )
    return list(map(results.restore, y))


def _normalise(variant: Variant, x: Tensor, axis: int, grad: Tensor | None = None) -> Tensor:
    if grad is not None:
        check_grad(grad, x)
    return along_lines(variant, x if x.ndim else x[None], (axis,), grad)[0].reshape(x.shape)


@along_axis(gradient="softmax_bp", traits=Trait.KEEPS_LENGTHS)
def softmax(x: Floats, *, axis: IArg = -1) -> Tensor:
    """Probabilities from logits.

        y = exp(z) / sum(exp(z)),  z = x - max(x)

    libnd4j refuses a 0-d `x`.

    >>> ops.softmax([1000.0, 1000.0 + np.log(3)])
    array([0.25, 0.75])
    """
    return _normalise(Variant.SOFTMAX, x, axis)


@along_axis(outputs=["grad_x"])
def softmax_bp(x: Floats, grad: Floats, *, axis: IArg = -1) -> Tensor:
    """The gradient of `softmax`.

        grad_x = p * (grad - sum(p * grad)),  p = softmax(x)

    >>> ops.softmax_bp([0.0, 0.0], [1.0, 0.0])
    array([ 0.25, -0.25])
    """
    return _normalise(Variant.SOFTMAX_BP, x, axis, grad)


@along_axis(gradient="log_softmax_bp")
def log_softmax(x: Floats, *, axis: IArg = -1) -> Tensor:
    """The logarithm of `softmax`, which stays finite where that underflows.

        y = z - log(sum(exp(z))),  z = x - max(x)

    libnd4j does not subtract the maximum, and so overflows and underflows.

    >>> ops.log_softmax([0.0, -1000.0])
    array([    0., -1000.])
    """
    return _normalise(Variant.LOG_SOFTMAX, x, axis)


@along_axis(outputs=["grad_x"])
def log_softmax_bp(x: Floats, grad: Floats, *, axis: IArg = -1) -> Tensor:
    """The gradient of `log_softmax`.

        grad_x = grad - softmax(x) * sum(grad)

    libnd4j gives `grad - sum(softmax(x) * grad)`, which is not the gradient.

    >>> ops.log_softmax_bp([0.0, 0.0], [1.0, 0.0])
    array([ 0.5, -0.5])
    """
    return _normalise(Variant.LOG_SOFTMAX_BP, x, axis, grad)


def _logsumexp_gradient(grad: Any, y: Any, x: Any, *, axis: Shape | None, keepdims: bool) -> Any:
    # Not exp(x - y), which would magnify the rounding of a large y.
    axes = reduced_axes(axis, x.ndim)
    grad = grad.reshape(kept_shape(x.shape, axes))
    if len(axes) == 1 or not x.size:
        return grad * softmax(x, axis=min(axes, default=0))
    terms = ops.exp(x - ops.reduce_max(x, axis=axes, keepdims=True))
    return terms * (grad / terms.sum(axes, keepdims=True))


@declare(gradient=_logsumexp_gradient, split=by_groups("logaddexp"))
def reduce_logsumexp(x: Floats, *, axis: ReducedAxes = None, keepdims: KeepDims = False) -> Tensor:
    """The logarithm of the sum of the exponentials of each group, as `reduce_sum` forms them.

    It is finite wherever the largest element is, and otherwise equals that; -inf for an empty
    group.

    libnd4j gives -inf for a group that lies far below the others.

    >>> ops.reduce_logsumexp([[1000.0, 1000.0], [-1000.0, -np.inf]], axis=1)
    array([ 1000.69314718, -1000.        ])
    """
    axes = reduced_axes(axis, x.ndim)
    rest, peak = along_lines(Variant.LOG_SUM_EXP, x, axes)
    return dropped(peak + rest, axes, keepdims)
