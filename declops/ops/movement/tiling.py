"""Repeating an array of any type: as a whole, by broadcasting, or slice by slice."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np

from declops.base.errors import Status, require
from declops.base.layouts import Shape, broadcasts_to, resolve_axis
from declops.declaration import declare
from declops.ops.common.checks import check_shape
from declops.ops.common.gradient_rules import scattered_back
from declops.ops.common.moving import listed, take, whole
from declops.ops.common.reducing import sum_to_shape
from declops.planning import Tensor, constant, empty, full, shapes_only
from declops.schema import splitting
from declops.schema.annotations import AS_INPUT, IArg, IArgs, Numbers, Range, Raw
from declops.schema.splitting import Shapes, Split


def _tiled_shape(shape: Shape, reps: Shape) -> Shape:
    message = f"reps is {reps}, but must hold a count of 0 or more for each axis of {shape}"
    require(len(reps) == len(shape) and min(reps, default=0) >= 0, Status.BAD_PARAMS, message)
    return tuple(count * length for count, length in zip(reps, shape, strict=True))


def _as_broadcast(shape: Shape, reps: Shape) -> tuple[Shape, Shape]:
    """A tiling is a broadcast, once each axis is split in two: the shapes before and after."""
    pairs = zip(shape, reps, strict=True)
    axes = [axis for n, count in pairs for axis in ((1, count), (n, n)) if axis != (1, 1)]
    return tuple(before for before, _ in axes), tuple(after for _, after in axes)


def _split_untiled(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    lengths = zip(inputs[0] or (), outputs[0] or (), strict=True)
    labels = tuple(axis if n == m else None for axis, (n, m) in enumerate(lengths))
    return Split([labels, *whole(inputs[1:])], [labels])


@declare(gradient="tile_bp", split=_split_untiled)
def tile(x: Raw, reps_input: Raw | None = None, *, reps: IArgs | None = None) -> Tensor:
    """The whole of `x`, laid end to end `reps[a]` times along each axis a.

    There must be one count for each axis. The argument wins over the input.

    >>> ops.tile([[1, 2]], (2, 2))
    array([[1, 2, 1, 2],
           [1, 2, 1, 2]])
    """
    reps = listed(reps, reps_input, "reps")
    y = empty(_tiled_shape(x.shape, reps), x.dtype)
    if y.size:
        before, after = _as_broadcast(x.shape, reps)
        y.reshape(after).assign(x.reshape(before))
    return y


@declare(outputs=["grad_x"], bools="int64")
def tile_bp(x: Raw, reps_input: Raw | None, grad: Numbers, *, reps: IArgs | None = None) -> Tensor:
    """The gradient of `tile`: the sum of the tiles of `grad`.

    Without `reps`, the counts follow from the two shapes.

    libnd4j cannot take `reps` as an input.

    >>> ops.tile_bp([0, 0], [1, 2, 10, 20])
    array([11, 22])
    """
    if reps is None and reps_input is None:
        lengths = zip(grad.shape + (0,) * x.ndim, x.shape, strict=False)
        reps = tuple(tiled // max(length, 1) for tiled, length in lengths)
    reps = listed(reps, reps_input, "reps")
    check_shape(grad, _tiled_shape(x.shape, reps), "grad")
    if not grad.size:
        return full(x.shape, 0, grad.dtype)
    before, after = _as_broadcast(x.shape, reps)
    return sum_to_shape(grad.reshape(after), before).reshape(x.shape)


@declare(inplace=True, gradient="tile_to_shape_bp")
def tile_to_shape(x: Raw, *, shape: IArgs = ()) -> Tensor:
    """`x` broadcast to a shape: axes are added in front, and those of length 1 are stretched.

    libnd4j returns zeros.

    >>> ops.tile_to_shape([1, 2], shape=(2, 2))
    array([[1, 2],
           [1, 2]])
    """
    return x.broadcast_to(shape)


@declare(inplace=True, outputs=["grad_x"], split=splitting.elementwise_summed, bools="int64")
def tile_to_shape_bp(x: Raw, grad: Numbers, *, shape: IArgs = ()) -> Tensor:
    """The gradient of any broadcast of `x`: `grad`, summed over the added and stretched axes.

    `shape` is ignored, since `grad` has it.

    >>> ops.tile_to_shape_bp([0, 0], [[1, 2], [10, 20]])
    array([11, 22])
    """
    message = f"x has shape {x.shape}, which does not broadcast to that of grad, {grad.shape}"
    require(broadcasts_to(x.shape, grad.shape), Status.BAD_SHAPE, message)
    return sum_to_shape(grad, x.shape)


@declare(gradient=lambda grad, y, x, shape: tile_to_shape_bp(x, grad))
def broadcast_to(x: Raw, *, shape: Annotated[IArgs, AS_INPUT]) -> Tensor:
    """`tile_to_shape` under NumPy's name, with a shape that may be the second input.

    >>> ops.broadcast_to([1, 2], (2, 2))
    array([[1, 2],
           [1, 2]])
    """
    return x.broadcast_to(shape)


def _unpack_repeat(t_args: Sequence[float], i_args: Sequence[int]) -> dict[str, Any]:
    if len(i_args) > 1:
        return {"repeats": i_args[:-1], "axis": i_args[-1]}
    return {"axis": i_args[0]} if i_args else {}


def _repeat_gradient(grad: Any, y: Any, x: Any, *, repeats: Shape, axis: int) -> Any:
    axis %= x.ndim
    length = x.shape[axis]
    if len(repeats) != 1:
        return scattered_back(grad, np.repeat(np.arange(length), repeats), axis, length)
    before, after = x.shape[: axis + 1], x.shape[axis + 1 :]
    copies = grad.reshape((*before, *repeats, *after))
    return tile_to_shape_bp(x.reshape((*before, 1, *after)), copies).reshape(x.shape)


@declare(
    inplace=True, unpack=_unpack_repeat, gradient=_repeat_gradient, split=splitting.except_axis
)
def repeat(x: Raw, *, repeats: Annotated[IArgs, Range(0)] = (1,), axis: IArg) -> Tensor:
    """Each slice along an axis, followed by its copies, as by `numpy.repeat`.

    `repeats` is one count for all slices, or one for each. The axis is the last of the i_args.

    libnd4j fails on a middle axis, and on a list of counts.

    >>> ops.repeat([1, 2], repeats=(3, 1), axis=0)
    array([1, 1, 1, 2])
    """
    axis = resolve_axis(axis, x.ndim)
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    message = f"repeats holds {len(repeats)} counts, but must hold 1 or {length}"
    require(len(repeats) in (1, length), Status.BAD_PARAMS, message)
    uniform = len(repeats) == 1
    y = empty((*before, length * repeats[0] if uniform else sum(repeats), *after), x.dtype)
    if not y.size or shapes_only():
        return y
    if not uniform:
        return take(x, constant(np.repeat(np.arange(length), repeats)), axis)
    y.reshape((*before, length, *repeats, *after)).assign(x.reshape((*before, length, 1, *after)))
    return y
