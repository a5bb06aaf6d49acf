"""Slices of an array of any type, and their gradients.

The bounds of a slice can be given by name, or as inputs of integers or whole floats.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from declops.base.errors import Status, require
from declops.base.layouts import Shape
from declops.declaration import declare
from declops.ops.common.checks import check_shape
from declops.ops.common.moving import listed
from declops.planning import Tensor, full, integers_in
from declops.planning.view import Index
from declops.schema.annotations import IArg, IArgs, Raw

_MASKS = ("begin_mask", "ellipsis_mask", "end_mask", "new_axis_mask", "shrink_axis_mask")


def _unpack_lists(values: Sequence[int], *names: str) -> dict[str, Any]:
    """The i_args as consecutive lists of one length, one for each name."""
    count, surplus = divmod(len(values), len(names))
    message = f"{len(values)} i_args cannot be shared evenly among {', '.join(names)}"
    require(not surplus, Status.BAD_PARAMS, message)
    return {name: values[k * count : (k + 1) * count] for k, name in enumerate(names) if count}


def _spread(grad: Tensor, shape: Shape, index: tuple[Index, ...]) -> Tensor:
    """Zeros, with `grad` at the index."""
    grad_x = full(shape, 0, grad.dtype)
    check_shape(grad, grad_x[index].shape, "grad")
    grad_x[index].assign(grad)
    return grad_x


def _box(
    shape: Shape, begin: Shape, size: Shape, begin_input: Tensor | None, size_input: Tensor | None
) -> tuple[Index, ...]:
    begin = integers_in(begin_input, "begin") if begin_input is not None else begin
    size = integers_in(size_input, "size") if size_input is not None else size
    found = f"begin is {begin} and size is {size}"
    message = f"{found}, but each needs one value for each axis of {shape}"
    require(len(begin) == len(size) == len(shape), Status.BAD_PARAMS, message)
    box = []
    for length, start, count in zip(shape, begin, size, strict=True):
        stop = length if count == -1 else start + count
        message = f"{found}, which is no part of the shape {shape}"
        require(0 <= start <= stop <= length, Status.BAD_PARAMS, message)
        box.append(slice(start, stop))
    return tuple(box)


boxed = partial(declare, unpack=lambda t_args, i_args: _unpack_lists(i_args, "begin", "size"))


@boxed(gradient="slice_bp")
def slice_(
    x: Raw,
    begin_input: Raw | None = None,
    size_input: Raw | None = None,
    *,
    begin: IArgs = (),
    size: IArgs = (),
) -> Tensor:
    """The part of `x` that has `size[a]` elements from `begin[a]` on, along each axis a.

    A size of -1 runs to the end. A part that is not all inside `x` is refused. The inputs win
    over the arguments; the i_args are all of `begin`, then all of `size`.

    libnd4j fails on a size of -1.

    >>> ops.slice([[1, 2, 3], [4, 5, 6]], begin=(1, 1), size=(1, -1))
    array([[5, 6]])
    """
    return x[_box(x.shape, begin, size, begin_input, size_input)]


@boxed(outputs=["grad_x"])
def slice_bp(
    x: Raw,
    begin_input: Raw | None,
    size_input: Raw | None,
    grad: Raw,
    *,
    begin: IArgs = (),
    size: IArgs = (),
) -> Tensor:
    """The gradient of `slice`: `grad` where the slice was taken, and zeros around it.

    libnd4j does not check the shape of `grad`, and always wants an i_arg.

    >>> ops.slice_bp(np.zeros(4), [7, 8], begin=1, size=2)
    array([0, 7, 8, 0])
    """
    return _spread(grad, x.shape, _box(x.shape, begin, size, begin_input, size_input))


def _unpack_strided(t_args: Sequence[float], i_args: Sequence[int]) -> dict[str, Any]:
    masks = dict(zip(_MASKS, i_args, strict=False))
    return masks | _unpack_lists(i_args[len(_MASKS) :], "begin", "end", "strides")


def _entries(
    masks: Sequence[int], arguments: Sequence[Shape | None], inputs: Sequence[Tensor | None]
) -> list[Index]:
    """The NumPy index that the masks and the lists begin, end and strides spell."""
    missing = arguments[0] is None and inputs[0] is None
    require(not missing, Status.BAD_PARAMS, "begin and end are needed, as arguments or as inputs")
    begin, end, strides = map(listed, arguments, inputs, ("begin", "end", "strides"))
    if arguments[2] is None and inputs[2] is None:
        strides = (1,) * len(begin)
    message = f"begin {begin}, end {end} and strides {strides} must have one length"
    require(len(begin) == len(end) == len(strides), Status.BAD_PARAMS, message)
    entries: list[Index] = []
    for k, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        no_start, ellipsis, no_stop, new_axis, shrink = (mask >> k & 1 for mask in masks)
        if ellipsis or new_axis or shrink:
            entries.append(... if ellipsis else None if new_axis else start)
        else:
            require(step, Status.BAD_PARAMS, f"strides is {strides}, but a range cannot step by 0")
            entries.append(slice(None if no_start else start, None if no_stop else stop, step))
    return entries


def _checked(entries: Sequence[Index], shape: Shape) -> tuple[Index, ...]:
    require(entries.count(...) < 2, Status.BAD_PARAMS, "ellipsis_mask marks more than one entry")
    reaching = [entry for entry in entries if entry is not None]
    spare = len(shape) - len(reaching) + (... in reaching)
    message = f"{len(shape) - spare} ranges and integers are too many for the shape {shape}"
    require(spare >= 0, Status.BAD_PARAMS, message)
    if ... in reaching:
        gap = reaching.index(...)
        reaching[gap : gap + 1] = [slice(None)] * spare
    for axis, entry in enumerate(reaching):
        inside = not isinstance(entry, int) or -shape[axis] <= entry < shape[axis]
        require(inside, Status.BAD_PARAMS, f"the index {entry} is outside axis {axis} of {shape}")
    return tuple(entries)


def _strided_gradient(grad: Any, y: Any, x: Any, *lists: Any, **arguments: Any) -> Any:
    return strided_slice_bp(x, grad, *lists, **arguments)


@declare(aliases=["stridedslice"], unpack=_unpack_strided, gradient=_strided_gradient)
def strided_slice(
    x: Raw,
    begin_input: Raw | None = None,
    end_input: Raw | None = None,
    strides_input: Raw | None = None,
    *,
    begin_mask: IArg = 0,
    ellipsis_mask: IArg = 0,
    end_mask: IArg = 0,
    new_axis_mask: IArg = 0,
    shrink_axis_mask: IArg = 0,
    begin: IArgs | None = None,
    end: IArgs | None = None,
    strides: IArgs | None = None,
) -> Tensor:
    """NumPy's basic indexing, spelled with lists and bit masks.

    Entry k of the index is the first of these that applies:

        ...                                if bit k of ellipsis_mask is set
        None                               if that of new_axis_mask is
        begin[k]                           if that of shrink_axis_mask is
        begin[k] : end[k] : strides[k]     otherwise

    Bit k of `begin_mask` or `end_mask` leaves that bound out, and the strides default to 1. The
    arguments win over the inputs. After the masks, the i_args are all of `begin`, of `end` and of
    `strides`.

    libnd4j fails on negative strides, and on entries after an ellipsis.

    >>> ops.strided_slice([[1, 2, 3], [4, 5, 6]], begin=(1, -1), end=(0, 0), strides=(1, -1),
    ...                   shrink_axis_mask=0b01)
    array([6, 5])
    """
    masks = begin_mask, ellipsis_mask, end_mask, new_axis_mask, shrink_axis_mask
    entries = _entries(masks, (begin, end, strides), (begin_input, end_input, strides_input))
    return x[_checked(entries, x.shape)]


@declare(outputs=["grad_x"], unpack=_unpack_strided)
def strided_slice_bp(
    x: Raw,
    grad: Raw,
    begin_input: Raw | None = None,
    end_input: Raw | None = None,
    strides_input: Raw | None = None,
    *,
    begin_mask: IArg = 0,
    ellipsis_mask: IArg = 0,
    end_mask: IArg = 0,
    new_axis_mask: IArg = 0,
    shrink_axis_mask: IArg = 0,
    begin: IArgs | None = None,
    end: IArgs | None = None,
    strides: IArgs | None = None,
) -> Tensor:
    """The gradient of `strided_slice`: `grad` at the elements selected, and zeros elsewhere.

    libnd4j reads the second input both as `grad` and as `begin`.

    >>> ops.strided_slice_bp(np.zeros(4), [7, 8], begin=0, end=4, strides=2)
    array([7, 0, 8, 0])
    """
    masks = begin_mask, ellipsis_mask, end_mask, new_axis_mask, shrink_axis_mask
    entries = _entries(masks, (begin, end, strides), (begin_input, end_input, strides_input))
    return _spread(grad, x.shape, _checked(entries, x.shape))
