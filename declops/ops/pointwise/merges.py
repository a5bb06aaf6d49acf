"""Combining any number of arrays, element by element.

There is at least one array, and all have one shape: nothing is broadcast. Their types promote
together, and integers are compared and added exactly.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

import numpy as np

from declops import ops
from declops.base import dtypes
from declops.declaration import declare
from declops.ops.common.checks import as_index_type
from declops.planning import Tensor, empty, launch
from declops.schema import splitting
from declops.schema.annotations import I_ARG, Floats, Numbers
from declops.schema.descriptor import Trait
from declops.validators import validate_input_dimensions_match, validate_non_empty_input

merge = partial(
    declare,
    family="plain",
    validators=[validate_non_empty_input, validate_input_dimensions_match],
    split=splitting.elementwise,
)

_SUM, _MEAN, _MAXIMUM, _INDEX_OF_MAXIMUM = range(4)


def _merge(mode: int, arrays: Sequence[Tensor]) -> Tensor:
    first = arrays[0]
    has_kernel = dtypes.is_float(first.dtype) or first.dtype == dtypes.UINT64
    working = first.dtype if has_kernel else np.promote_types(first.dtype, np.int32)
    is_index = mode == _INDEX_OF_MAXIMUM
    y = empty(first.shape, dtypes.INT64 if is_index else working, first.order)
    launch(
        "merge",
        working,
        arrays=[x.astype(working).transpose(first.order) for x in arrays],
        array_count=len(arrays),
        y=y.transpose(first.order),
        count=y.size,
        mode=mode,
    )
    return y if is_index else y.astype(first.dtype)


@merge(
    aliases=["mergesum", "add_n", "addn", "accumulaten", "accumulate_n"],
    gradient=lambda grad, y, *arrays: [grad] * len(arrays),
    bools="int64",
    traits=Trait.LINEAR,
)
def mergeadd(*arrays: Numbers) -> Tensor:
    """The sum of the arrays. Floats are added in float64, and integers wrap around.

    >>> ops.mergeadd([1, 2], [10, 20], [100, 200])
    array([111, 222])
    """
    return _merge(_SUM, arrays)


@merge(gradient=lambda grad, y, *arrays: [grad / len(arrays)] * len(arrays), traits=Trait.LINEAR)
def mergeavg(*arrays: Floats) -> Tensor:
    """The mean of the arrays, which does not overflow where it is finite.

    >>> ops.mergeavg([1, 2], [2, 6])
    array([1.5, 4. ])
    """
    return _merge(_MEAN, arrays)


def _maximum_gradient(grad: Any, y: Any, *arrays: Any) -> list[Any]:
    wins = [ops.equals(x, y) for x in arrays]
    share = grad / mergeadd(*wins).astype(grad.dtype)
    return [ops.where(each, share, 0) for each in wins]


@merge(aliases=["MergeMax"], gradient=_maximum_gradient)
def mergemax(*arrays: Numbers) -> Tensor:
    """The maximum of the arrays; NaN if any is. Tied values share the gradient.

    libnd4j passes over NaN, and starts from the lowest float32.

    >>> ops.mergemax([1, 9], [5, 2])
    array([5, 9])
    """
    return _merge(_MAXIMUM, arrays)


@merge(aliases=["MergeMaxIndex"])
def mergemaxindex(*arrays: Numbers, dtype: Annotated[dtypes.DType, I_ARG] = dtypes.INT64) -> Tensor:
    """Which array is the first to hold the maximum. NaN ranks highest.

    libnd4j passes over NaN, and gives floats.

    >>> ops.mergemaxindex([1, 9, 3], [5, 2, 3])
    array([1, 0, 0])
    """
    return as_index_type(_merge(_INDEX_OF_MAXIMUM, arrays), dtype, len(arrays))
