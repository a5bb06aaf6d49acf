"""Selecting elements by a condition.

A condition may be of any type. An element is true if it is not zero, so NaN is true and -0.0 is
false. A scalar is any array of exactly one element. Values are only moved: a NaN that is not
selected has no effect.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf, prod
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np

from declops import ops
from declops.base import dtypes
from declops.base.errors import Status, require
from declops.base.layouts import broadcast_shapes, broadcasts_to
from declops.declaration import declare
from declops.ops.common.elementwise import magnitudes
from declops.ops.common.gradient_rules import first_element_gradient, scattered_back, unbroadcast
from declops.ops.pointwise.comparisons import (
    boolean_or,
    equals,
    greater,
    greater_equal,
    less,
    less_equal,
    not_equals,
)
from declops.planning import Fault, Tensor, as_scalar, constant, empty, launch, loops, shapes_only
from declops.schema import splitting
from declops.schema.annotations import I_ARG, Compared, Promoted, Raw, TArg
from declops.schema.descriptor import Trait
from declops.validators import on, validate_input_dimensions_match

# The elements of a mask that share one entry of its running count.
_BLOCK = 4096


def _blend(mask: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """`numpy.where` of a bool mask and two tensors of one type, all broadcast."""
    shape = broadcast_shapes(mask.shape, x.shape, y.shape)
    leader = next((each for each in (x, y, mask) if each.shape == shape and each.is_dense), None)
    z = empty(shape, x.dtype, leader.order if leader is not None else None)
    loops.apply_formula("select", dtypes.bits_of(x.dtype), z, [mask, x, y])
    return z


def count_true(mask: Tensor, limit: int | None = None, fault: Fault | None = None) -> Tensor:
    """The number of true elements before each block of a bool mask, and last their total."""
    starts = empty([-(-mask.size // _BLOCK) + 1], dtypes.INT64)
    limit = mask.size if limit is None else limit
    launch(
        "count_true",
        dtypes.BOOL,
        mask=mask,
        starts=starts,
        count=mask.size,
        block=_BLOCK,
        limit=limit,
        fault=fault,
    )
    return starts


def _walk(kernel: str, mask: Tensor, starts: Tensor, **arrays: Tensor) -> None:
    bits = dtypes.bits_of(arrays["y"].dtype)
    moved: dict[str, Any] = {name: each.reinterpret(bits) for name, each in arrays.items()}
    launch(kernel, bits, mask=mask, starts=starts, count=mask.size, block=_BLOCK, **moved)


def _frozen_mask(condition: Tensor) -> tuple[Tensor, int]:
    """The mask as a constant, so that no run can overflow the output, and its count of trues."""
    values = condition.astype(dtypes.BOOL).values()
    return constant(values.view(dtypes.UINT8)), int(np.count_nonzero(values))


def _select_gradient(grad: Any, z: Any, condition: Any, x: Any, y: Any) -> tuple[Any, ...]:
    if x is None:
        return ()
    zeros = ops.zeros_as(grad)
    return None, select(condition, grad, zeros), select(condition, zeros, grad)


def _select_split(
    inputs: splitting.Shapes, outputs: splitting.Shapes, arguments: Any
) -> splitting.Split:
    condition, x = inputs[0] or (), inputs[1] or ()
    if condition == x or (prod(condition) == 1 and len(condition) <= len(x)):
        return splitting.elementwise(inputs, outputs, arguments)
    rows = {0: 0, 1: 0, 2: 0} if condition == x[:1] else {}
    return splitting.by_batch(rows, {0: 0} if rows else {})(inputs, outputs, arguments)


@declare(
    outputs=["z"],
    validators=[on(validate_input_dimensions_match, "x", "y")],
    gradient=_select_gradient,
    split=_select_split,
)
def select(condition: Raw, x: Promoted, y: Promoted) -> Tensor:
    """`x` where the condition is true, and `y` elsewhere.

    `x` and `y` have one shape. A condition of that shape decides element by element, and a scalar
    for the whole array. Any other is a vector of `x.shape[0]` elements, whose k-th decides for
    `x[k]`: it picks the *rows* of a matrix, where `ops.where` would pick columns.

    libnd4j refuses a scalar condition unless `x.shape[0]` is 1.

    >>> ops.select([1, 0], [[1, 2], [3, 4]], [[5, 6], [7, 8]])
    array([[1, 2],
           [7, 8]])
    """
    mask = condition.astype(dtypes.BOOL)
    if mask.shape != x.shape:
        message = (
            f"condition has shape {mask.shape}, but must have the shape of x, {x.shape}, or be a "
            "scalar, or a vector along its first axis; ops.where broadcasts as NumPy does"
        )
        is_vector = mask.size in (1, *mask.shape)
        require(is_vector and mask.size in (1, *x.shape[:1]), Status.BAD_SHAPE, message)
        mask = mask.reshape([mask.size, *[1] * x.ndim][: x.ndim])
    return _blend(mask, x, y)


def _where_gradient(grad: Any, z: Any, condition: Any, x: Any, y: Any) -> tuple[Any, ...]:
    for_x, for_y = where(condition, grad, 0), where(condition, 0, grad)
    return None, unbroadcast(for_x, x), unbroadcast(for_y, y)


@declare(
    "numpy_where",
    outputs=["z"],
    gradient=_where_gradient,
    split=splitting.elementwise,
    traits=Trait.LINEAR,
)
def where(condition: Raw, x: Promoted, y: Promoted) -> Tensor:
    """`numpy.where`: `x` where the condition is true, and else `y`. All three broadcast.

    In Python this is `ops.where`. The name "where" in the registry is libnd4j's `Where`, which also
    gives the coordinates of a condition's true elements.

    >>> ops.where([True, False, True], [[1, 2, 3], [4, 5, 6]], 0)
    array([[1, 0, 3],
           [4, 0, 6]])
    """
    return _blend(condition.astype(dtypes.BOOL), x, y)


def _require_both(x: Tensor | None, y: Tensor | None) -> None:
    message = "the inputs are (condition) or (condition, x, y), but 2 came"
    require((x is None) == (y is None), Status.BAD_INPUT, message)


@declare(aliases=["where"], outputs=["z"], gradient=_select_gradient)
def Where(condition: Raw, x: Promoted | None = None, y: Promoted | None = None) -> Tensor:
    """The coordinates of the true elements; or, with `x` and `y`, `select`.

    The coordinates are int64 `[n, rank]`, a row for each of the `n` true elements in C order, as
    from `numpy.argwhere`. That shape depends on the values.

    libnd4j fails if nothing is true.

    >>> ops.Where([[0, 5], [7, 0]])
    array([[0, 1],
           [1, 0]])
    """
    _require_both(x, y)
    if x is not None and y is not None:
        return select(condition, x, y)
    mask, found = _frozen_mask(condition)
    coordinates = empty([found, mask.ndim], dtypes.INT64)
    launch(
        "locate_true",
        dtypes.BOOL,
        mask=mask,
        starts=count_true(mask),
        count=mask.size,
        block=_BLOCK,
        rank=mask.ndim,
        shape=mask.shape,
        coordinates=coordinates,
    )
    return coordinates


def _where_np_gradient(grad: Any, z: Any, condition: Any, x: Any, y: Any) -> tuple[Any, ...]:
    if x is None or condition.shape != x.shape:
        return _select_gradient(grad, z, condition, x, y)
    _, replaced, kept = _select_gradient(grad, z, condition, x, y)
    if y.size <= 1:
        return None, kept, first_element_gradient(y, replaced) if y.size else None
    # Where in y each element came from. Those that were kept add their 0 to the first.
    sources = where_np(condition, np.zeros(x.shape, np.int64), np.arange(y.size))
    return None, kept, scattered_back(replaced, sources, 0, y.size).reshape(y.shape)


@declare(outputs=["z"], gradient=_where_np_gradient)
def where_np(condition: Raw, x: Promoted | None = None, y: Promoted | None = None) -> Tensor:
    """`x` with its true positions replaced from `y`. This is not `numpy.where`.

    If the condition has the shape of `x`, a scalar `y` goes to every true position; any other `y`
    is read flat, and must have an element for each true position, taken in C order.

    If it is a vector `[x.shape[0]]` and `x` has more axes, this is `select`, where true *keeps* a
    slice of `x`. With the condition alone, it is `Where`.

    libnd4j takes only positive elements for true, reads past the end of a short `y`, and lets an
    axis of length 1 switch between the two meanings.

    >>> ops.where_np([0, 1, 0, 1], [1, 2, 3, 4], [7, 8, 9])
    array([1, 7, 3, 8])
    """
    _require_both(x, y)
    if x is None or y is None:
        return Where(condition)
    if condition.shape != x.shape:
        message = f"condition has shape {condition.shape}, but must have {x.shape} or {x.shape[:1]}"
        require(x.ndim > 1 and condition.shape == x.shape[:1], Status.BAD_SHAPE, message)
        return select(condition, x, y)
    mask = condition.astype(dtypes.BOOL)
    if y.size == 1:
        return _blend(mask, y.reshape([]), x)
    mask, supply, z = mask.contiguous(), y.size, empty(x.shape, x.dtype)
    fault = Fault(
        Status.BAD_LENGTH,
        lambda _, found: f"y has {supply} elements, but condition has {found} true ones",
    )
    _walk("replace_true", mask, count_true(mask, supply, fault), x=x, replacements=y, y=z)
    return z


Test: TypeAlias = Literal[
    "close", "not close", "<", ">", "<=", ">=", "abs <", "abs >", "inf", "nan", "==", "!=",
    "abs >=", "abs <=",
]  # fmt: skip

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": less, ">": greater, "<=": less_equal, ">=": greater_equal, "==": equals, "!=": not_equals,
}  # fmt: skip
_CLOSE = 1e-5


def _passing(x: Any, y: Any, value: float, mode: Test) -> Any:
    """The mask of `choose`."""
    y_is_whole = value % 1 == 0 if y is None else not dtypes.is_float(y.dtype)
    are_whole = y_is_whole and not dtypes.is_float(x.dtype)
    if y is None:
        y = int(value) if are_whole else value
    elif y.size == 1:
        y = y.reshape(())
    if mode in ("close", "not close"):
        close = equals(x, y)
        if not are_whole:
            close = boolean_or(close, less_equal(magnitudes(x - y), _CLOSE))
        return close if mode == "close" else equals(close, False)
    if mode == "inf":
        return equals(magnitudes(x), inf)
    if mode == "nan":
        return not_equals(x, x)
    return _COMPARISONS[mode.removeprefix("abs ")](magnitudes(x) if "abs" in mode else x, y)


def _choose_gradient(grads: Any, outputs: Any, x: Any, y: Any, *, value: float, mode: Test) -> Any:
    return where_np(_passing(x, y, value, mode), ops.zeros_as(x), grads[0])


@declare(outputs=["chosen", "count"], gradient=_choose_gradient)
def choose(
    x: Compared, y: Compared | None = None, *, value: TArg = 0.0, mode: Annotated[Test, I_ARG]
) -> tuple[Tensor, Tensor]:
    """The vector of the elements of `x` that pass a test, in C order, and their number.

    They are tested against `y`, which is a scalar or broadcasts to `x`, or else against `value`.
    A float `x` meets `value` rounded to its own type. The modes, numbered from 0, are:

        "close"  "not close"  "<"  ">"  "<="  ">="  "abs <"  "abs >"
        "inf"  "nan"  "=="  "!="  "abs >="  "abs <="

    "close" is equal or at most 1e-5 apart, and "abs" is that of `x`. A NaN passes only
    "not close", "nan" and "!=". The first shape depends on the values.

    libnd4j pads the vector to the larger input's shape, compares with 0 unless `y` is a scalar, and
    exchanges the inputs if `x` has one element.

    >>> ops.choose([4, -1, 7, 2], value=3, mode=">")
    ResultSet([array([4, 7]), array(2)])
    """
    if y is not None:
        message = f"y has shape {y.shape}, but must be a scalar or broadcast to {x.shape}"
        require(y.size == 1 or broadcasts_to(y.shape, x.shape), Status.BAD_SHAPE, message)
    mask, found = _frozen_mask(_passing(x, y, value, mode))
    chosen = empty([found], x.dtype)
    _walk("compress", mask, count_true(mask), x=x, y=chosen)
    return chosen, constant(found, dtypes.INT64)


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

    libnd4j reads the first element of a longer `condition`.

    >>> ops.Switch([1, 2], True)
    ResultSet([None, array([1, 2])])
    """
    condition = as_scalar(condition, "condition")
    if shapes_only():
        return [x, x]
    return [None, x] if condition.values() else [x, None]
