"""libnd4j's own test ops.

They are here so that every one of its names resolves.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from declops.base import dtypes
from declops.base.errors import Status, require
from declops.declaration import declare
from declops.ops.common.gradient_rules import first_element_gradient, no_gradient
from declops.ops.common.reducing import ALL_AXES, reduced_axes, sum_dtype
from declops.ops.movement.joining import stack
from declops.ops.pointwise.arithmetic import assign
from declops.ops.pointwise.comparisons import equals
from declops.ops.pointwise.conditions import select
from declops.ops.pointwise.identities import zeros_as
from declops.ops.reductions.reductions import reduce_sum
from declops.ops.reductions.scans import cumsum
from declops.planning import Fault, Tensor, empty, full, launch
from declops.schema.annotations import Floats, IArgs, Raw
from declops.validators import validate_input_2d

oddity = partial(declare, obscure=True)


@oddity(kernel="composite", gradient=lambda grad, y, x: first_element_gradient(x, grad))
def test_scalar(x: Floats) -> Tensor:
    """The first element plus 2, in the shape `[1, 1]`.

    >>> ops.test_scalar([5, 9])
    array([[7.]])
    """
    require(x.size, Status.BAD_SHAPE, f"x has shape {x.shape}, but must not be empty")
    return x[(0,) * x.ndim].reshape([1, 1]) + 2


@oddity(family="plain", inplace=True, gradient=lambda grad, y, x: grad.reshape(x.shape))
def test_output_reshape(x: Raw) -> Tensor:
    """A copy of `x`, flattened in C order.

    >>> ops.test_output_reshape([[1, 2], [3, 4]])
    array([1, 2, 3, 4])
    """
    return x.ravel()


@oddity(
    aliases=["TestOp2i2o"],
    family="plain",
    inplace=True,
    outputs=["x_plus_1", "y_plus_2"],
    kernel="composite",
    gradient=lambda grads, outputs, x, y: grads,
)
def testop2i2o(x: Raw, y: Raw) -> tuple[Tensor, Tensor]:
    """`x + 1` and `y + 2`, for arrays of unrelated shapes and types.

    >>> list(ops.testop2i2o([0, 10], [0.5]))
    [array([ 1, 11]), array([2.5])]
    """
    return x + 1, y + 2


@oddity(gradient=no_gradient)
def testcustom(x: Raw) -> Tensor:
    """Zeros of the type of `x`, with each of its lengths doubled.

    >>> ops.testcustom([5, 9])
    array([0, 0, 0, 0])
    """
    return full([2 * length for length in x.shape], 0, x.dtype)


@oddity(family="reduction", gradient=no_gradient)
def testreduction(x: Raw, *, axis: IArgs | None = None) -> Tensor:
    """Zeros of the type of `x`, in its shape without `axis`. None, or 2147483647, means all axes.

    libnd4j pads the shape to rank 2.

    >>> ops.testreduction(np.ones((2, 3)), axis=0)
    array([0., 0., 0.])
    """
    axes = reduced_axes(None if axis == ALL_AXES else axis, x.ndim)
    return full([length for a, length in enumerate(x.shape) if a not in axes], 0, x.dtype)


def _first_columns(ids: tuple[int, ...]) -> dict[int, int]:
    """The first column that has each id, in ascending order of the ids."""
    columns: dict[int, int] = {}
    for column, id_ in enumerate(ids):
        columns.setdefault(id_, column)
    return dict(sorted(columns.items()))


def _sparse_gradient(grad: Any, y: Any, x: Any, *, ids: tuple[int, ...]) -> Any:
    keys, columns = x[:, ::2, None], _first_columns(ids)
    table = np.array([each if columns[each] == k else np.nan for k, each in enumerate(ids)])
    matches = equals(keys, table) * equals(cumsum(keys < 0, axis=1), 0)  # [rows, pairs, ids]
    spread = assign(matches, grad[:, None, :])
    of_values = reduce_sum(select(matches, spread, zeros_as(spread)), axis=2)
    return stack(zeros_as(of_values), of_values, axis=2).reshape(x.shape)


@oddity(validators=[validate_input_2d], gradient=_sparse_gradient)
def firas_sparse(x: Raw, *, ids: IArgs) -> Tensor:
    """For each row of pairs of an id and a value, the sum of the values of each of `ids`.

    A negative id ends its row, and any other must be one of `ids`. Of repeats in `ids`, the first
    gets the sum and the others 0.

    libnd4j truncates a fractional id, and aborts on an unknown one.

    >>> ops.firas_sparse([[7, 10, 3, 20, 7, 5, -1, 99]], ids=[3, 5, 7])
    array([[20,  0, 15]])
    """
    rows, length = x.shape
    require(length % 2 == 0, Status.BAD_SHAPE, f"x has {length} columns, but must hold pairs")
    require(ids, Status.BAD_PARAMS, "ids must have at least one element")
    wide = dtypes.FLOAT64 if dtypes.is_float(x.dtype) else sum_dtype(x.dtype)

    def message(position: int, bits: int) -> str:
        found = np.array(bits, np.int64).view(wide)
        return f"x holds the id {found} at {divmod(position, length)}; it must be one of ids"

    columns, y = _first_columns(ids), empty([rows, len(ids)], wide)
    launch(
        "sum_by_id",
        wide,
        x=x.astype(wide),
        y=y,
        rows=rows,
        pairs=length // 2,
        width=len(ids),
        ids=list(columns),
        columns=list(columns.values()),
        id_count=len(columns),
        fault=Fault(Status.BAD_INPUT, message),
    )
    return y.astype(x.dtype)
