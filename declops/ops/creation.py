"""Arrays made from a description: constants, ranges, masks and counts."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np

from declops.declaration import declare
from declops.dtypes import FLOAT64, INT64, DType, bits_of, floating
from declops.layouts import resolve_axis
from declops.ops._moving import Count, Order, Positive, take_order_marker, whole
from declops.ops.indexing import flat_positions, gather_nd
from declops.ops.joining import stack
from declops.ops.tiling import tile_to_shape_bp
from declops.planning import (
    Tensor,
    as_indices,
    as_scalar,
    constant,
    empty,
    full,
    integer_in,
    integers_in,
    launch,
)
from declops.registry import registry
from declops.signature import I_ARG, Convert, IArg, IArgs, Promoted, Raw, TArg, integer, real
from declops.splitting import Shapes, Split
from declops.status import Status, require
from declops.validators import validate_input_dimensions_match


def _total(scalar: Any, grad: Any) -> Any:
    """The gradient of a scalar input that every element of `grad` depends on."""
    return tile_to_shape_bp(scalar.reshape(()), grad).reshape(scalar.shape)


def _fill_gradient(grad: Any, y: Any, shape: Any, value_input: Any, **_: Any) -> Any:
    return None, None if value_input is None else _total(value_input, grad)


@declare(gradient=_fill_gradient)
def fill(
    shape: Raw, value_input: Raw | None = None, *, value: TArg = 0, dtype: DType | None = None
) -> Tensor:
    """An array of one value. The scalar input wins over `value`.

    The type defaults to that of the scalar input, else to that of a float `shape`, else float64.

    >>> ops.fill([3], value=7)
    array([7., 7., 7.])
    """
    dtype = dtype or (value_input.dtype if value_input else floating(shape.dtype))
    y = empty(integers_in(shape, "shape"), dtype)
    return y.assign(as_scalar(value_input, "value") if value_input else value)


def progression(count: int, start: float = 0, step: float = 1, dtype: DType = INT64) -> Tensor:
    """`start + k * step` for k below `count`, in int64, which wraps, or in float64."""
    y = empty([count], dtype)
    terms = [start, step] if dtype == FLOAT64 else np.array([start % 2**64, step % 2**64], "u8")
    given = constant(terms, dtype)
    launch("progression", dtype, start=given[0], step=given[1], y=y, count=count)
    return y


def _number(value: Any) -> float:
    return integer(value) if isinstance(value, int | np.integer) else real(value)


Bound = Annotated[float | None, I_ARG, Convert(_number, "int | float")]


def _name_bounds(values: Sequence[Any]) -> dict[str, Any]:
    message = f"{len(values)} values came, but there are only start, stop and step"
    require(len(values) <= 3, Status.BAD_PARAMS, message)
    names = ["stop"] if len(values) == 1 else ["start", "stop", "step"]
    return dict(zip(names, values, strict=False))


def _range_gradient(grad: Any, y: Any, *bounds: Any, stop: Any, **_: Any) -> Any:
    if stop is not None or len(bounds) < 2:
        return []
    ramp = np.arange(y.shape[0]).astype(grad.dtype)
    return _total(bounds[0], grad), None, *[_total(step, grad * ramp) for step in bounds[2:]]


@declare(unpack=lambda t_args, i_args: _name_bounds(i_args or t_args), gradient=_range_gradient)
def range_(
    *bounds: Promoted,
    start: Bound = None,
    stop: Bound = None,
    step: Bound = None,
    dtype: DType | None = None,
) -> Tensor:
    """The numbers from `start` up to but without `stop`, as by `numpy.arange`.

        y[k] = start + k * step

    One value is `stop`, two are `start` and `stop`, and a third is `step`. They are the i_args,
    else the t_args, else scalar inputs. The type defaults to what they promote to.

    Differs from libnd4j: it descends whenever `start > stop`, and its rounding accumulates.

    >>> ops.range(1, 10, 4)
    array([1, 5, 9])
    """
    given: dict[str, Any] = {"start": start, "stop": stop, "step": step}
    given = {name: value for name, value in given.items() if value is not None}
    if bounds and stop is None:
        given |= _name_bounds([as_scalar(x, "a bound").values().item() for x in bounds])
        if all(isinstance(value, int) for value in given.values()) or bounds[0].dtype.kind == "f":
            dtype = dtype or bounds[0].dtype
    require("stop" in given, Status.BAD_PARAMS, "stop is needed, as an argument or as an input")
    first, end, stride = given.get("start", 0), given["stop"], given.get("step", 1)
    message = f"start, stop and step are {first, end, stride}; they must be finite, and step not 0"
    require(stride and all(map(math.isfinite, given.values())), Status.BAD_PARAMS, message)
    if all(isinstance(value, int) for value in given.values()):
        y = progression(max(-((first - end) // stride), 0), first, stride)
    else:
        count = math.ceil(min(max((end - first) / stride, 0), 2**63))
        y = progression(
            max(count, first < end if stride > 0 else first > end), first, stride, FLOAT64
        )
    return y.astype(dtype or y.dtype)


def _onehot_gradient(grad: Any, y: Any, indices: Any, *scalars: Any, axis: int, **_: Any) -> Any:
    def gradient(scalar: Any, on: int) -> Any:
        mask = onehot(indices, on=on, off=1 - on, axis=axis, depth=y.shape[axis], dtype=y.dtype)
        return None if scalar is None else _total(scalar, grad * mask)

    return None, None, gradient(scalars[1], 1), gradient(scalars[2], 0)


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
    on: TArg = 1,
    off: TArg = 0,
    axis: IArg = -1,
    depth: Positive | None = None,
    dtype: DType | None = None,
) -> Tensor:
    """A new axis of length `depth` that holds `on` at each index, and `off` elsewhere.

    An index outside the axis gives only `off`. The argument `depth` wins over its input. With an
    input for `on`, both t_args are ignored. The type defaults to that of the inputs for `on` and
    `off`, else to that of float indices, else to float64.

    >>> ops.onehot([2, -1], depth=3)
    array([[0., 0., 1.],
           [0., 0., 0.]])
    """
    depth = depth or (integer_in(depth_input, "depth") if depth_input else 0)
    require(depth > 0, Status.BAD_PARAMS, f"a depth of at least 1 is needed, not {depth or None}")
    axis, typed = resolve_axis(axis, indices.ndim + 1), on_input or off_input
    dtype = dtype or (typed.dtype if typed else floating(indices.dtype))
    y = empty((*indices.shape[:axis], depth, *indices.shape[axis:]), dtype)
    y.assign(as_scalar(off_input, "off") if off_input else 0 if on_input else off)
    mark = empty([], dtype).assign(as_scalar(on_input, "on") if on_input else on)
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


def length_to_hold(indices: Tensor) -> int:
    """One more than the largest of some int64 indices, read now; at least 0."""
    return int(indices.values().max(initial=-1)) + 1


@declare(outputs=["mask"])
def sequence_mask(
    lengths: Raw, max_length_input: Raw | None = None, *, max_length: Count | None = None
) -> Tensor:
    """Which steps of padded sequences are real.

        mask[..., j] = j < lengths[...],  j < max_length

    `max_length` wins over its input, and defaults to the longest length.

    Differs from libnd4j: there `max_length` cannot cut the mask, and fractions are truncated.

    >>> ops.sequence_mask([1, 2])
    array([[ True, False],
           [ True,  True]])
    """
    lengths = as_indices(lengths, "lengths")
    if max_length is None and max_length_input:
        max_length = integer_in(max_length_input, "max_length")
    steps = max(length_to_hold(lengths) - 1, 0) if max_length is None else max_length
    return progression(steps) < lengths[..., None]


def _confusion_gradient(
    grad: Any, y: Any, labels: Any, guesses: Any, weights: Any, **_: Any
) -> Any:
    return None, None, None if weights is None else gather_nd(grad, stack(labels, guesses, axis=-1))


@declare(validators=[validate_input_dimensions_match], gradient=_confusion_gradient)
def confusion_matrix(
    labels: Raw, predictions: Raw, weights: Raw | None = None, *, num_classes: Count | None = None
) -> Tensor:
    """How often each label (the row) met each prediction (the column).

    It counts in int64, or sums the weights in their type. `num_classes` defaults to the fewest
    that hold every label and prediction.

    Differs from libnd4j: there a repeated pair overwrites its cell.

    >>> ops.confusion_matrix([0, 1, 1], [0, 0, 0])
    array([[1, 0],
           [2, 0]])
    """
    highest = 2**62 if num_classes is None else num_classes - 1
    rows = as_indices(labels.ravel(), "labels", 0, highest)
    pairs = stack(rows, as_indices(predictions.ravel(), "predictions", 0, highest), axis=1)
    shape = (length_to_hold(pairs) if num_classes is None else num_classes,) * 2
    weights = weights.ravel() if weights else constant(1, INT64).broadcast_to(rows.shape)
    cells = full(shape, 0, weights.dtype).ravel()
    counts: Tensor = registry["scatter_add"](cells, flat_positions(pairs, shape), weights)
    return counts.astype(weights.dtype).reshape(shape)


def _unpack_eye(t_args: Sequence[float], i_args: Sequence[int]) -> dict[str, Any]:
    arguments, sizes = take_order_marker(i_args)
    arguments |= dict(zip(["rows", "cols"], sizes, strict=False))
    return arguments | ({"batch_shape": sizes[2:]} if sizes[2:] else {})


@declare(unpack=_unpack_eye)
def eye(
    *sizes: Raw,
    order: Order = "C",
    rows: IArg | None = None,
    cols: IArg | None = None,
    batch_shape: IArgs = (),
    dtype: DType = FLOAT64,
) -> Tensor:
    """Identity matrices, of shape `batch_shape + (rows, cols)`; `cols` defaults to `rows`.

    Among the i_args the memory order is an optional first value: -99 for C, -102 for F. If there
    are inputs, their elements replace the i_args.

    Differs from libnd4j: it misplaces the ones if a batch axis has length 1.

    >>> ops.eye(2, 3)
    array([[1., 0., 0.],
           [0., 1., 0.]])
    """
    if sizes:
        given = _unpack_eye((), [size for x in sizes for size in integers_in(x, "sizes")])
        rows, cols, order = given.get("rows"), given.get("cols"), given.get("order", order)
        batch_shape = given.get("batch_shape", ())
    require(rows is not None, Status.BAD_PARAMS, "rows is needed, as an argument or as an input")
    shape = (*batch_shape, rows or 0, rows or 0 if cols is None else cols)
    y = empty(shape, dtype, range(len(shape))[:: 1 if order == "C" else -1]).assign(0)
    main_diagonal(y).assign(1)
    return y


def main_diagonal(x: Tensor) -> Tensor:
    """A view of the diagonal of each matrix."""
    return x.restrided((*x.shape[:-2], min(x.shape[-2:])), (*x.strides[:-2], sum(x.strides[-2:])))
