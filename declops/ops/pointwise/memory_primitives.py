"""oneDNN's primitives that move and add memory of any layout."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated, Any, TypeAlias

from declops import native
from declops.base import layouts
from declops.base.dtypes import DType
from declops.base.errors import Status, require
from declops.base.memory import MemoryDesc, as_integers
from declops.base.scalars import real
from declops.declaration import declare
from declops.planning import Strided, Tensor, empty, launch
from declops.planning.storage import as_blocks, from_blocks, stored_as
from declops.schema import splitting
from declops.schema.annotations import SETTING, T_ARG, Convert, Floats, Raw, several
from declops.schema.descriptor import Trait
from declops.validators import validate_input_dimensions_match, validate_non_empty_input

_TILE_ELEMENTS = native.constants("scaled_sum").TILE_ELEMENTS


def _layout(value: Any) -> Any:
    return value if isinstance(value, str | MemoryDesc) else as_integers(value, "layout")


@declare(outputs=["dst"], gradient=lambda grad, y, src, **_: grad)
def reorder(
    src: Raw,
    *,
    layout: Annotated[Any, Convert(_layout, "str | tuple[int, ...] | MemoryDesc")] = "c",
    dtype: DType | None = None,
) -> Tensor:
    """A copy in another layout and, as by `cast`, in another type.

    `layout` is what `MemoryDesc` takes, or a descriptor, which then gives the type too. A plain
    layout gives an ndarray, and a blocked one a `Memory` whose padding is zero.

    >>> ops.reorder(np.zeros((2, 3, 4, 5), "int8"), layout="nhwc").strides
    (60, 1, 15, 3)
    >>> ops.reorder(np.zeros((2, 17, 5, 4), "float32"), layout="nChw8c").buffer.shape
    (2, 3, 5, 4, 8)
    """
    if isinstance(layout, MemoryDesc):
        message = f"layout describes the shape {layout.shape}, but src has {src.shape}"
        require(layout.shape == src.shape, Status.BAD_SHAPE, message)
        layout, dtype = layout.layout, dtype or layout.dtype
    require(layout != "any", Status.BAD_PARAMS, "the layout 'any' describes no memory")
    return stored_as(src, MemoryDesc(src.shape, dtype or src.dtype, layout))


def _scaled_sum_gradient(grad: Any, y: Any, *srcs: Any, scales: Any) -> list[Any]:
    return [grad * scale for scale in scales] if scales else [grad] * len(srcs)


@declare(
    aliases=["sum"],
    kind="sum",
    outputs=["dst"],
    validators=[validate_non_empty_input, validate_input_dimensions_match],
    inplace=True,
    gradient=_scaled_sum_gradient,
    traits=Trait.LINEAR,
    split=splitting.elementwise,
)
def scaled_sum(*srcs: Floats, scales: Scales | None = None) -> Tensor:
    """A weighted sum of arrays of one shape and any layouts, in one pass over them.

        dst = scales[0] * srcs[0] + scales[1] * srcs[1] + ...

    The scales default to 1. The result has the layout of the first blocked source, or else that
    of the first source.

    >>> ops.scaled_sum([1.0, 2.0], [10.0, 20.0], scales=(3, 0.5))
    array([ 8., 16.])
    """
    scales = (1.0,) * len(srcs) if scales is None else scales
    message = f"there are {len(srcs)} sources but {len(scales)} scales"
    require(len(scales) == len(srcs), Status.BAD_PARAMS, message)
    first = srcs[0]
    layout = next((x.storage.desc.layout for x in srcs if x.storage), None)
    if layout is None:
        return _sum_into(empty(first.shape, first.dtype, first.order), srcs, scales)
    desc = MemoryDesc(first.shape, first.dtype, layout)
    keeps_padding_zero = isinstance(scales, Tensor) or all(map(math.isfinite, scales))
    if not desc._blocking or not keeps_padding_zero:
        return stored_as(_sum_into(empty(first.shape, first.dtype), srcs, scales), desc)
    blocks = [as_blocks(x, desc) for x in srcs]
    return from_blocks(_sum_into(empty(blocks[0].shape, first.dtype), blocks, scales), desc)


_REALS = Convert(several(real), "float | tuple[float, ...]", None)
Scales: TypeAlias = Annotated[tuple[float, ...] | Tensor, T_ARG, _REALS, SETTING]


def _sum_into(dst: Tensor, srcs: Sequence[Tensor], scales: Scales) -> Tensor:
    """The kernel sees a stack of matrices, whose columns are the fastest axis of `dst` and whose
    rows are that of the first source that differs."""
    views = [x.transpose(dst.order) for x in (dst, *srcs)]
    shape, strides = layouts.merge_axes(views[0].shape, [view.strides for view in views])
    padding = max(2 - len(shape), 0)
    shape, strides = (1,) * padding + shape, [(1,) * padding + steps for steps in strides]
    crossing = [steps for steps in strides if steps[-1] != 1]
    rows = next((steps.index(1) for steps in crossing if 1 in steps), len(shape) - 2)
    axes = [*(axis for axis in range(len(shape) - 1) if axis != rows), rows, len(shape) - 1]
    launch(
        "scaled_sum",
        dst.dtype,
        srcs=list(map(Strided, srcs)),
        scales=scales,
        count=len(srcs),
        dst=Strided(dst),
        rank=len(axes),
        shape=[shape[axis] for axis in axes],
        strides=[steps[axis] for steps in strides for axis in axes],
        crossing=len(crossing),
        scratch_bytes=len(crossing) * _TILE_ELEMENTS * dst.dtype.itemsize + 32 * len(srcs),
        may_overwrite=["srcs"],
    )
    return dst
