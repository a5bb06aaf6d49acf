"""Softmax, its logarithm and their gradients, along any axis.

An element at -inf has probability 0. A line along the axis that holds a NaN or +inf, or only
-inf, is NaN throughout, and other lines are not affected. A 0-d `x` is a line of one element.
"""

from __future__ import annotations

import enum
from functools import partial

from declops import native
from declops.base import dtypes
from declops.base.layouts import round_up
from declops.declaration import declare
from declops.ops.common.checks import check_grad
from declops.ops.common.slices import Slices, slices_over
from declops.planning import Tensor, empty, full, launch
from declops.planning.kernels import constants_for, lanes_of
from declops.schema import splitting
from declops.schema.annotations import Floats, IArg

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
    SOFTMAX_BP = _KERNEL.SOFTMAX_BP
    LOG_SOFTMAX_BP = _KERNEL.LOG_SOFTMAX_BP
    CROSS_ENTROPY = _KERNEL.CROSS_ENTROPY


def _count_bands(lines: Slices) -> int:
    """An even number, or 0 if the lines are better left whole."""
    count = min(lines.length // _BAND_ROWS, lines.length * lines.inner // _BAND_ELEMENTS)
    fewest = 4 if lines.inner == 1 else min(lines.inner // _WIDE_STRIP, 8)
    return count // 2 * 2 if count >= fewest and lines.outer < _ENOUGH_PLANES else 0


def along_lines(variant: Variant, x: Tensor, axis: int, weights: Tensor | None = None) -> Tensor:
    """`weights` is the gradient or the labels. Cross entropy keeps `axis`, at length 1."""
    lines = slices_over(x, [axis])
    if 1 < lines.inner < _MIN_COLUMNS:
        lines = slices_over(x, [axis], as_rows=True)
    results = lines.reduced if variant == Variant.CROSS_ENTROPY else lines
    if x.size == 0:
        return full(results.shape, 0, x.dtype)
    bands = _count_bands(lines)
    columns, note = (
        round_up(lines.inner, lanes_of(x.dtype)),
        constants_for("softmax", x.dtype).NOTE_BYTES,
    )
    notes = empty([lines.outer, bands, columns, note], dtypes.UINT8)
    y = results.empty(x.dtype)
    launch(
        "softmax",
        x.dtype,
        x=lines.collapse(x),
        weights=None if weights is None else lines.collapse(weights.broadcast_to(x.shape)),
        y=y,
        variant=variant,
        band=-(-lines.length // max(bands, 1)),
        notes=notes if bands else None,
        may_overwrite=["x"] if results is lines else [],
        **lines.lengths,
    )
    return results.restore(y)


def _normalise(variant: Variant, x: Tensor, axis: int, grad: Tensor | None = None) -> Tensor:
    if grad is not None:
        check_grad(grad, x)
    return along_lines(variant, x if x.ndim else x[None], axis, grad).reshape(x.shape)


@along_axis(gradient="softmax_bp")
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
