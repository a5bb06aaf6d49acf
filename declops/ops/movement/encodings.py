"""Arrays that spell out indices and lengths: one-hot codes, masks and counts."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Annotated, Any

from declops import ops
from declops.base.dtypes import BOOL, INT64, bits_of, floating
from declops.base.errors import Status, require
from declops.base.layouts import check_size, resolve_axis
from declops.declaration import declare
from declops.ops.common.gradient_rules import first_element_gradient
from declops.ops.common.moving import Count, Positive, progression, whole
from declops.ops.common.reducing import sum_dtype
from declops.ops.common.slices import slices_over
from declops.ops.movement.indexing import gather_nd
from declops.ops.movement.joining import stack
from declops.ops.pointwise.arithmetic import maximum
from declops.ops.reductions.histograms import count_bins
from declops.ops.reductions.ordering import argmax
from declops.ops.reductions.reductions import Axes, reduce_max
from declops.planning import (
    Tensor,
    as_indices,
    as_scalar,
    empty,
    integer_in,
    launch,
)
from declops.schema import splitting
from declops.schema.annotations import I_ARG, DArg, IArg, Promoted, Raw, Setting
from declops.schema.splitting import Shapes, Split
from declops.validators import validate_input_dimensions_match


def _onehot_gradient(
    grad: Any, y: Any, indices: Any, depth_input: Any, on_input: Any, off_input: Any, **named: Any
) -> Any:
    axis, zeros = named["axis"], ops.zeros_as(grad)
    is_on: Any = onehot(indices, axis=axis, depth=y.shape[axis], dtype=BOOL)
    of_on = first_element_gradient(on_input, ops.select(is_on, grad, zeros))
    return None, None, of_on, first_element_gradient(off_input, ops.select(is_on, zeros, grad))


def _split_indices(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    labels = tuple(range(len(inputs[0] or ())))
    axis = resolve_axis(arguments["axis"], len(labels) + 1)
    return Split([labels, *whole(inputs[1:])], [(*labels[:axis], None, *labels[axis:])])


@declare(gradient=_onehot_gradient, split=_split_indices)
def onehot(
    indices: Raw,
    depth_input: Raw | None = None,
    on_input: Promoted | None = None,
    off_input: Promoted | None = None,
    *,
    on: Setting = 1,
    off: Setting = 0,
    axis: IArg = -1,
    depth: Positive | None = None,
    dtype: DArg | None = None,
) -> Tensor:
    """A new axis of length `depth` that holds `on` at each index, and `off` elsewhere.

    An index outside the axis gives only `off`. The argument `depth` wins over its input. With an
    input for `on`, both t_args are ignored. The type defaults to that of the inputs for `on` and
    `off`, else to that of float indices, else to float64.

    >>> ops.onehot([2, -1], depth=3)
    array([[0., 0., 1.],
           [0., 0., 0.]])
    """
    depth = depth or (integer_in(depth_input, "depth") if depth_input is not None else 0)
    require(depth > 0, Status.BAD_PARAMS, f"a depth of at least 1 is needed, not {depth or None}")
    axis = resolve_axis(axis, indices.ndim + 1)
    typed = off_input if on_input is None else on_input
    dtype = dtype or (typed.dtype if typed is not None else floating(indices.dtype))
    y = empty((*indices.shape[:axis], depth, *indices.shape[axis:]), dtype)
    off = 0 if on_input is not None else off
    y.assign(as_scalar(off_input, "off") if off_input is not None else off)
    mark = empty([], dtype).assign(as_scalar(on_input, "on") if on_input is not None else on)
    bits = bits_of(dtype)
    launch(
        "mark_indices",
        bits,
        indices=as_indices(indices, "indices"),
        on=mark.reinterpret(bits),
        y=y.reinterpret(bits),
        count=indices.size,
        depth=depth,
        inner=math.prod(indices.shape[axis:]),
    )
    return y


@declare(
    aliases=["IsMax"],
    family="configurable",
    inplace=True,
    kernel="composite",
    split=splitting.except_axis,
)
def ismax(x: Raw, *, axis: Axes = None) -> Tensor:
    """A mask that is true at the first maximum of each slice over `axis`, and nowhere else.

    `axis=None` means all axes. NaN ranks highest. The result is bool, so only bool runs in place.

    libnd4j gives 1 and 0 in the type of `x`, needs an axis, and passes over NaN.

    >>> ops.ismax([[1, 7, 7], [9, 0, 3]], axis=1)
    array([[False,  True, False],
           [ True, False, False]])
    """
    slices = slices_over(x, axis)
    if not x.size:
        return empty(x.shape, BOOL)
    positions = argmax(slices.collapse(x), axis=1)
    return slices.restore(onehot(positions, axis=1, depth=slices.length, dtype=BOOL))


def length_to_hold(indices: Tensor) -> int:
    """One more than the largest of some int64 indices, read now; at least 0."""
    return int(indices.values().max(initial=-1)) + 1


@declare(outputs=["mask"])
def sequence_mask(
    lengths: Raw,
    max_length_input: Raw | None = None,
    *,
    max_length: Count | None = None,
    dtype: Annotated[DArg, I_ARG] = BOOL,
) -> Tensor:
    """Which steps of padded sequences are real.

        mask[..., j] = j < lengths[...],  j < max_length

    `max_length` wins over its input, and defaults to the longest length.

    In libnd4j, `max_length` cannot cut the mask, and fractions are truncated.

    >>> ops.sequence_mask([1, 2])
    array([[ True, False],
           [ True,  True]])
    """
    lengths = as_indices(lengths, "lengths")
    if max_length is None and max_length_input is not None:
        max_length = integer_in(max_length_input, "max_length")
    steps = max(length_to_hold(lengths) - 1, 0) if max_length is None else max_length
    return (progression(steps) < lengths[..., None]).astype(dtype)


def _confusion_gradient(
    grad: Any, y: Any, labels: Any, guesses: Any, weights: Any, **_: Any
) -> Any:
    return None, None, None if weights is None else gather_nd(grad, stack(labels, guesses, axis=-1))


@declare(validators=[validate_input_dimensions_match], gradient=_confusion_gradient)
def confusion_matrix(
    labels: Raw,
    predictions: Raw,
    weights: Raw | None = None,
    *,
    num_classes: Count | None = None,
    dtype: DArg | None = None,
) -> Tensor:
    """How often each label (the row) met each prediction (the column).

    It counts, or sums the weights. `dtype` defaults to int64, or to the type of their sum in NumPy,
    and `num_classes` to the fewest that hold every label and prediction.

    In libnd4j, a repeated pair overwrites its cell.

    >>> ops.confusion_matrix([0, 1, 1], [0, 0, 0])
    array([[1, 0],
           [2, 0]])
    """
    highest = 2**62 if num_classes is None else num_classes - 1
    rows = as_indices(labels.ravel(), "labels", 0, highest)
    columns = as_indices(predictions.ravel(), "predictions", 0, highest)
    if num_classes is None:
        num_classes = length_to_hold(reduce_max(maximum(rows, columns))) if rows.size else 0
    check_size((num_classes, num_classes), INT64.itemsize)
    counts = count_bins(rows * num_classes + columns, num_classes**2, weights)
    summed = INT64 if weights is None else weights.dtype
    dtype = dtype or (BOOL if summed == BOOL else sum_dtype(summed))
    return counts.astype(dtype).reshape(num_classes, num_classes)
