"""Reversing and rolling the elements of an array, and inverting a permutation."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

from declops import dtypes, splitting
from declops.declaration import declare
from declops.layouts import resolve_axes, resolve_axis
from declops.ops._slices import axes_in, except_axis_argument
from declops.ops.reductions import Axes
from declops.planning import Fault, Tensor, as_indices, empty, launch
from declops.signature import IArg, Raw
from declops.status import Status

# Each rolled axis doubles the number of blocks to copy, so more than this take another pass.
_AXES_PER_PASS = 4


def _reverse_gradient(grad: Any, y: Any, x: Any, axes: Any, *, axis: Axes) -> Any:
    return reverse(grad, axes, axis=axis)


@declare(
    aliases=["reverse_v2"],
    family="configurable",
    inplace=True,
    split=except_axis_argument(1),
    gradient=_reverse_gradient,
)
def reverse(x: Raw, axes: Raw | None = None, *, axis: Axes = None) -> Tensor:
    """The elements in the opposite order along each listed axis, as `numpy.flip` gives them.

    With no axes every axis is flipped. The input `axes`, a list, takes the place of `axis`, and
    flips none if it is empty. An axis out of range or listed twice is refused.

    Differs from libnd4j: it flips the axes that are not listed, unless all or none are.

    >>> ops.reverse([[1, 2], [3, 4]], axis=1)
    array([[2, 1],
           [4, 3]])
    """
    flipped = resolve_axes(axes_in(axes) if axes else axis or range(x.ndim), x.ndim)
    return x[tuple(slice(None, None, -1 if a in flipped else 1) for a in range(x.ndim))].copy()


def _roll_axes(x: Tensor, shifts: Sequence[tuple[int, int]]) -> Tensor:
    """One pass, for pairs of an axis and a shift within its length."""
    y = empty(x.shape, x.dtype, x.order)
    for wrapped in itertools.product((False, True), repeat=len(shifts)):
        source, target = [slice(None)] * x.ndim, [slice(None)] * x.ndim
        for (axis, shift), wraps in zip(shifts, wrapped, strict=True):
            source[axis] = slice(-shift, None) if wraps else slice(-shift)
            target[axis] = slice(shift) if wraps else slice(shift, None)
        y[tuple(target)].assign(x[tuple(source)])
    return y


def _roll_gradient(grad: Any, y: Any, x: Any, *, shift: int, axis: Axes) -> Any:
    if shift == -(1 << 63):  # whose opposite is no int64
        return roll(roll(grad, shift=1, axis=axis), shift=~shift, axis=axis)
    return roll(grad, shift=-shift, axis=axis)


@declare(family="configurable", inplace=True, split=splitting.except_axis, gradient=_roll_gradient)
def roll(x: Raw, *, shift: IArg, axis: Axes = None) -> Tensor:
    """The elements moved on by `shift` along each listed axis, coming round at the end.

        y[(k + shift) mod n] = x[k]

    As in `numpy.roll`, an axis listed twice moves twice, and with no axes `x` is rolled as one
    sequence in C order and keeps its shape.

    >>> ops.roll([1, 2, 3, 4], shift=1)
    array([4, 1, 2, 3])
    """
    if not axis:
        return roll(x.ravel(), shift=shift, axis=0).reshape(x.shape)
    repeats = Counter(resolve_axis(each, x.ndim) for each in axis)
    shifts = [(each, times * shift % max(x.shape[each], 1)) for each, times in repeats.items()]
    shifts = [pair for pair in shifts if pair[1]]
    for start in range(0, len(shifts), _AXES_PER_PASS):
        x = _roll_axes(x, shifts[start : start + _AXES_PER_PASS])
    return x


@declare(aliases=["InvertPermutation"], family="configurable")
def invert_permutation(p: Raw) -> Tensor:
    """The permutation that undoes `p`, as int64.

        y[p[k]] = k

    `p` may have any shape, which `y` keeps; positions count in C order. A value that is outside
    `[0, p.size)` or present twice is refused.

    Differs from libnd4j: it takes only vectors, and returns floats.

    >>> ops.invert_permutation([2, 0, 1])
    array([1, 2, 0])
    """

    def repeated(position: int, value: int) -> str:
        return f"p holds {value} again at position {position}; each value must come once"

    y, p = empty(p.shape, dtypes.INT64), as_indices(p, "p", 0, p.size - 1)
    fault = Fault(Status.BAD_INPUT, repeated)
    launch("invert_permutation", dtypes.INT64, p=p, y=y, count=p.size, fault=fault)
    return y
