"""Ops that give one truth value, as a 0-d bool. `op.evaluate(inputs)` gives it as a `bool`.

A scalar is any array of exactly one element. Comparisons have no tolerance, and with a NaN only
`neq_scalar` is true.

libnd4j's comparisons look at the first elements of longer inputs, and a NaN passes its tests of
order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from declops.base import dtypes
from declops.base.arrays import is_dask_type
from declops.base.errors import Status, naming, require
from declops.declaration import declare
from declops.op import Op
from declops.ops.pointwise.comparisons import (
    equals,
    greater,
    greater_equal,
    less,
    less_equal,
    not_equals,
)
from declops.ops.pointwise.conditions import count_true
from declops.planning import Tensor, as_scalar, constant
from declops.schema.annotations import Compared, Raw


class BooleanOp(Op[Any]):
    def evaluate(self, inputs: Sequence[Any]) -> bool:
        """The op's answer for these inputs."""
        answer = self.execute(inputs)[0]
        message = "the answer is lazy; call the op itself, and compute its result"
        with naming(self.name):
            require(not is_dask_type(type(answer)), Status.BAD_INPUT, message)
        return bool(answer)


boolean = partial(
    declare, family="boolean", kernel="composite", outputs=["answer"], op_type=BooleanOp
)


def _scalars(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    return as_scalar(x, "x"), as_scalar(y, "y")


@boolean(aliases=["Equals"])
def eq_scalar(x: Compared, y: Compared) -> Tensor:
    """Whether `x == y`, for two scalars.

    >>> ops.eq_scalar.evaluate([[2], 2.0])
    True
    """
    return equals(*_scalars(x, y))


@boolean(aliases=["NotEquals", "notequals"])
def neq_scalar(x: Compared, y: Compared) -> Tensor:
    """Whether `x != y`, for two scalars.

    >>> ops.neq_scalar(np.nan, np.nan)
    array(True)
    """
    return not_equals(*_scalars(x, y))


@boolean()
def lt_scalar(x: Compared, y: Compared) -> Tensor:
    """Whether `x < y`, for two scalars.

    >>> ops.lt_scalar(1, 2)
    array(True)
    """
    return less(*_scalars(x, y))


@boolean(aliases=["LessOrEquals", "lessorequals"])
def lte_scalar(x: Compared, y: Compared) -> Tensor:
    """Whether `x <= y`, for two scalars.

    >>> ops.lte_scalar(2, 2)
    array(True)
    """
    return less_equal(*_scalars(x, y))


@boolean()
def gt_scalar(x: Compared, y: Compared) -> Tensor:
    """Whether `x > y`, for two scalars.

    >>> ops.gt_scalar(1, 2)
    array(False)
    """
    return greater(*_scalars(x, y))


@boolean(aliases=["GreaterOrEquals", "greaterOrEquals"])
def gte_scalar(x: Compared, y: Compared) -> Tensor:
    """Whether `x >= y`, for two scalars.

    >>> ops.gte_scalar(2, 2)
    array(True)
    """
    return greater_equal(*_scalars(x, y))


def _all_neighbours(compare: Callable[[Tensor, Tensor], Tensor], x: Tensor) -> Tensor:
    flat = x.ravel()
    in_order = compare(flat[:-1], flat[1:])
    return equals(count_true(in_order)[-1], in_order.size)


@boolean(kernel="native")
def is_non_decreasing(x: Raw) -> Tensor:
    """Whether each element is at most the next, in C order. Fewer than two elements pass.

    >>> ops.is_non_decreasing([[1, 2], [2, 3]])
    array(True)
    """
    return _all_neighbours(less_equal, x)


@boolean(kernel="native")
def is_strictly_increasing(x: Raw) -> Tensor:
    """Whether each element is less than the next, in C order. Fewer than two elements pass.

    >>> ops.is_strictly_increasing([[1, 2], [2, 3]])
    array(False)
    """
    return _all_neighbours(less, x)


@boolean(kernel="native")
def is_numeric_tensor(x: Raw) -> Tensor:
    """True, for any array that an op accepts.

    >>> ops.is_numeric_tensor([np.nan])
    array(True)
    """
    return constant(True, dtypes.BOOL)
