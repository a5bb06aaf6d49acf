"""Reversing and rolling the elements of an array, and inverting a permutation."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from declops import ops
from declops.base.dtypes import INT64
from declops.base.errors import Status, require
from declops.base.layouts import Shape, resolve_axes, resolve_axis
from declops.base.scalars import integer
from declops.declaration import declare
from declops.ops.common.checks import check_shape
from declops.ops.common.moving import take
from declops.ops.common.slices import axes_in, except_axis_argument
from declops.ops.reductions.reductions import Axes
from declops.planning import Fault, Tensor, as_indices, empty, launch
from declops.schema import splitting
from declops.schema.annotations import AS_INPUT, I_ARG, Convert, IArg, Raw, several
from declops.schema.splitting import Shapes, Split

Shifts = Annotated[Shape, I_ARG, AS_INPUT, Convert(several(integer), "int | tuple[int, ...]")]

# Each rolled axis doubles the number of blocks to copy, so more than this take another pass.
_AXES_PER_PASS = 4


def _reverse_gradient(grad: Any, y: Any, x: Any, axis_input: Any, *, axis: Axes) -> Any:
    return reverse(grad, axis_input, axis=axis)


@declare(
    aliases=["reverse_v2"],
    family="configurable",
    inplace=True,
    split=except_axis_argument(1),
    gradient=_reverse_gradient,
)
def reverse(x: Raw, axis_input: Raw | None = None, *, axis: Axes = None) -> Tensor:
    """The elements in the opposite order along each listed axis, as `numpy.flip` gives them.

    With `axis=None` every axis is flipped. `axis_input`, a list, takes the place of `axis`, and
    flips none if it is empty. An axis out of range or listed twice is refused.

    libnd4j flips the axes that are not listed, unless all or none are.

    >>> ops.reverse([[1, 2], [3, 4]], axis=1)
    array([[2, 1],
           [4, 3]])
    """
    listed = range(x.ndim) if axis is None else axis
    listed = listed if axis_input is None else axes_in(axis_input)
    flipped = resolve_axes(listed, x.ndim)
    return x[tuple(slice(None, None, -1 if a in flipped else 1) for a in range(x.ndim))].copy()


@declare(outputs=["grad_x"], kernel="composite")
def reverse_bp(x: Raw, axis_input: Raw | None, grad: Raw, *, axis: Axes = None) -> Tensor:
    """The gradient of `reverse`: `grad`, reversed along the same axes.

    libnd4j reverses the axes that are not listed.

    >>> ops.reverse_bp(np.zeros(3), [1, 2, 3])
    array([3, 2, 1])
    """
    check_shape(grad, x.shape, "grad")
    return reverse(grad, axis_input, axis=axis)


def _split_sequences(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    (x,), _, _ = splitting.except_axis(inputs[:1], (), {"axis": arguments["seq_axis"]})
    return Split([x, (resolve_axis(arguments["batch_axis"], len(x or ())),)], [x])


@declare(
    gradient=lambda grad, y, x, lengths, **axes: ops.reverse_sequence(grad, lengths, **axes),
    split=_split_sequences,
)
def reverse_sequence(x: Raw, lengths: Raw, *, seq_axis: IArg, batch_axis: IArg = 0) -> Tensor:
    """Reverse the first `lengths[b]` steps of each sequence b, and keep the rest in place.

    There is one length for each position along `batch_axis`, from 0 to that of `seq_axis`.

    libnd4j is wrong on some matrices, and accepts negative lengths.

    >>> ops.reverse_sequence([[1, 2, 3], [4, 5, 6]], [2, 3], seq_axis=1)
    array([[2, 1, 3],
           [6, 5, 4]])
    """
    seq_axis = resolve_axis(seq_axis, x.ndim, "seq_axis")
    batch_axis = resolve_axis(batch_axis, x.ndim, "batch_axis")
    message = f"seq_axis and batch_axis are both {seq_axis}, but must differ"
    require(seq_axis != batch_axis, Status.BAD_PARAMS, message)
    steps, batch = x.shape[seq_axis], x.shape[batch_axis]
    check_shape(lengths, [batch], "lengths")
    # With the two axes side by side, it is a gather of their pairs of positions.
    first, second = sorted((seq_axis, batch_axis))
    sources = empty((x.shape[first], x.shape[second]), INT64)
    batch_stride, step_stride = sources.strides[:: 1 if batch_axis == first else -1]
    launch(
        "reversed_positions",
        INT64,
        lengths=as_indices(lengths, "lengths", 0, steps),
        positions=sources,
        batch=batch,
        steps=steps,
        batch_stride=batch_stride,
        step_stride=step_stride,
    )
    return take(x.moveaxis(second, first + 1), sources, first, 2).moveaxis(first + 1, second)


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


def _net_shifts(shape: Shape, shift: Shape, axis: Shape) -> dict[int, int]:
    """The axes that move, and by how much within their lengths."""
    fits = len(shift) == len(axis) or 1 in (len(shift), len(axis))
    require(fits, Status.BAD_PARAMS, f"shift is {shift}, which does not pair with the axes {axis}")
    totals = Counter[int]()
    for each, step in zip(axis * (len(shift) if len(axis) == 1 else 1), itertools.cycle(shift)):
        totals[resolve_axis(each, len(shape))] += step
    return {each: net for each, total in totals.items() if (net := total % max(shape[each], 1))}


def _roll_gradient(grad: Any, y: Any, x: Any, *, shift: Shape, axis: Axes) -> Any:
    return roll(grad, shift=[-step % max(x.size, 1) for step in shift], axis=axis)


@declare(family="configurable", inplace=True, split=splitting.except_axis, gradient=_roll_gradient)
def roll(x: Raw, *, shift: Shifts, axis: Annotated[Axes, AS_INPUT] = None) -> Tensor:
    """The elements moved on by `shift` along each listed axis, coming round at the end.

        y[(k + shift) mod n] = x[k]

    As in `numpy.roll`, there is one shift or one for each axis, and an axis listed twice moves
    twice. With `axis=None`, `x` is rolled as one sequence in C order and keeps its shape.

    >>> ops.roll([1, 2, 3, 4], shift=1)
    array([4, 1, 2, 3])
    """
    if axis is None:
        return roll(x.ravel(), shift=shift, axis=0).reshape(x.shape)
    shifts = list(_net_shifts(x.shape, shift, axis).items())
    for start in range(0, len(shifts), _AXES_PER_PASS):
        x = _roll_axes(x, shifts[start : start + _AXES_PER_PASS])
    return x


@declare(aliases=["InvertPermutation"], family="configurable")
def invert_permutation(p: Raw) -> Tensor:
    """The permutation that undoes `p`, as int64.

        y[p[k]] = k

    `p` may have any shape, which `y` keeps; positions count in C order. A value that is outside
    `[0, p.size)` or present twice is refused.

    libnd4j takes only vectors, and returns floats.

    >>> ops.invert_permutation([2, 0, 1])
    array([1, 2, 0])
    """

    def repeated(position: int, value: int) -> str:
        return f"p holds {value} again at position {position}; each value must come once"

    y, p = empty(p.shape, INT64), as_indices(p, "p", 0, p.size - 1)
    fault = Fault(Status.BAD_INPUT, repeated)
    launch("invert_permutation", INT64, p=p, y=y, count=p.size, fault=fault)
    return y
