"""Ops that say where a value or a gradient goes."""

from __future__ import annotations

from typing import Any

from declops import dtypes, layouts, splitting
from declops.declaration import declare
from declops.ops._slices import slices_over
from declops.ops.ordering import argmax
from declops.ops.reductions import Axes
from declops.planning import Tensor, as_scalar, constant, integers_in, launch, shapes_only
from declops.signature import Raw
from declops.status import Status, require


@declare(aliases=["IsMax"], family="configurable", inplace=True, split=splitting.except_axis)
def ismax(x: Raw, *, axis: Axes = None) -> Tensor:
    """A mask that is true at the first maximum of each slice over `axis`, and nowhere else.

    No axes means all axes. NaN ranks highest. The result is bool, so only bool runs in place.

    Differs from libnd4j: it gives 1 and 0 in the type of `x`, needs an axis, and passes over NaN.

    >>> ops.ismax([[1, 7, 7], [9, 0, 3]], axis=1)
    array([[False,  True, False],
           [ True, False, False]])
    """
    slices = slices_over(x, axis)
    y = slices.empty(dtypes.BOOL)
    if x.size:
        positions = argmax(slices.fold(x), axis=1)
        launch("mark", dtypes.INT64, positions=positions, y=y.assign(0), **slices.lengths)
    return slices.unfold(y)


@declare(
    aliases=["BroadcastGradientArgs"], family="plain", outputs=["x_axes", "y_axes"], inplace=True
)
def broadcastgradientargs(x_shape: Raw, y_shape: Raw) -> list[Tensor]:
    """For two shapes that broadcast, the axes of the result along which each was stretched.

    Summing a gradient over those axes and reshaping it gives that operand's gradient. The outputs
    are ascending int64 vectors, and include the axes that a shape lacks.

    Differs from libnd4j: it declares this op, but always fails.

    >>> ops.broadcastgradientargs([2, 3, 1], [4])
    ResultSet([array([2]), array([0, 1])])
    """
    shapes = integers_in(x_shape, "x_shape"), integers_in(y_shape, "y_shape")
    message = f"the shapes are {shapes[0]} and {shapes[1]}, but no length may be negative"
    require(all(length >= 0 for shape in shapes for length in shape), Status.BAD_SHAPE, message)
    result = layouts.broadcast_shapes(*shapes)

    def stretched(shape: layouts.Shape) -> Tensor:
        aligned = (None,) * (len(result) - len(shape)) + shape
        return constant([k for k, n in enumerate(aligned) if n != result[k]], dtypes.INT64)

    return [stretched(shape) for shape in shapes]


def _switch_gradient(grads: Any, outputs: Any, x: Any, condition: Any) -> Any:
    return grads[outputs[0] is None]


@declare(
    "Switch",
    aliases=["switch", "if"],
    family="divergent",
    outputs=["if_false?", "if_true?"],
    inplace=True,
    gradient=_switch_gradient,
)
def switch(x: Raw, condition: Raw) -> list[Tensor | None]:
    """A copy of `x` in one of two outputs: the first if `condition` is zero, and else the second.

    The other output is None, and an array that is supplied for it is left as it was. `condition`
    has one element, and NaN is true. Shape inference describes both outputs.

    Differs from libnd4j: it reads the first element of a longer `condition`.

    >>> ops.Switch([1, 2], True)
    ResultSet([None, array([1, 2])])
    """
    condition = as_scalar(condition, "condition")
    if shapes_only():
        return [x, x]
    return [None, x] if condition.values() else [x, None]
