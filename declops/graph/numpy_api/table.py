"""The table, and what its entries share."""

import enum
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from declops import ops as _ops
from declops.base import trees
from declops.base.arrays import as_array
from declops.base.dtypes import FLOAT64, as_dtype, is_float
from declops.base.errors import OpError
from declops.graph.ir import Selection
from declops.graph.late import put_off
from declops.graph.numbers import Number, plain
from declops.graph.op_calls import as_traced
from declops.graph.refusals import refusal
from declops.graph.traced import Kind, Traced, kind_of, number_in
from declops.graph.tracing import active_tracer, is_symbolic

_Function = TypeVar("_Function", bound=Callable[..., Any])
ops: Any = _ops  # their stub speaks of ndarrays


class Gives(enum.Enum):
    """How the result of NumPy's function stands to its first argument."""

    NEW = enum.auto()
    SCALAR = enum.auto()  # new, and a NumPy scalar if it has no axes
    VIEW = enum.auto()  # the entry makes the same view
    ALIAS = enum.auto()  # a view, which the entry can only copy
    NOTHING = enum.auto()  # it writes to that argument


class Entry(NamedTuple):
    function: Callable[..., Any]
    gives: Gives


TABLE: dict[str, Entry] = {}


def implements(
    *aliases: str, gives: Gives = Gives.NEW, module: str = "numpy"
) -> Callable[[_Function], _Function]:
    """Enter a function under its own name in that module, and under further names in `numpy`."""

    def enter(function: _Function) -> _Function:
        own = f"{module}.{function.__name__.removesuffix('_')}"
        for name in own, *(f"numpy.{alias}" for alias in aliases):
            TABLE[name] = Entry(function, gives)
        return function

    return enter


def name_of(function: Any) -> str:
    name = function.__name__
    if isinstance(getattr(function, "__self__", None), np.ufunc):
        return f"numpy.ufunc.{name}"
    if not isinstance(function, np.ufunc):
        return f"{function.__module__.lstrip('_')}.{name}"
    if getattr(sys.modules.get("scipy.special._ufuncs"), name, None) is function:
        return f"scipy.special.{name.lstrip('_')}"
    return f"numpy.{name}" if getattr(np, name, None) is function else str(name)


def unsupported(what: str, advice: str | None = None) -> OpError:
    usual = (
        "Compute it outside the function, or from the functions that docs/numpy-functions.md lists."
    )
    return refusal(f"{what} is not supported on traced values", advice or usual)


def supports(holds: object, what: str) -> None:
    if not holds:
        raise unsupported(what)


def asarray(item: Any, dtype: Any = None) -> Any:
    """An array, traced or constant. A Python number no longer adapts to the types that it meets."""
    if type(item) is Number and item.is_live:
        item = active_tracer().fed(item.prologue.compute(np.asarray, item))
    elif type(item) is Traced:
        item = active_tracer().snapshot(item, Kind.ARRAY) if item.is_immutable else item
    elif isinstance(item, list | tuple) and any(map(is_symbolic, trees.leaves(item))):
        item = ops.stack(*map(asarray, item))
    else:
        item = as_array(plain(item), "an argument")
    return item if dtype is None else cast(item, dtype)


def operand(item: Any) -> Any:
    """As `asarray`, but a Python number stays one."""
    return item if kind_of(item) is Kind.NUMBER else asarray(item)


def traced(item: Any) -> Any:
    """As `asarray`, and a constant too is made into a new array that can take traced values."""
    array = asarray(item)
    return array if type(array) is Traced else as_traced(array)


def selected(whole: Any, mask: Any, axis: int) -> Any:
    """`numpy.compress`, with a note that lets most uses of it go without; see selections.py."""
    whole, mask = traced(whole), traced(mask)
    y = put_off(np.compress, (mask, whole, axis), {}, like=None)
    y.value.selection = Selection(whole.value, mask.value, axis % whole.ndim - whole.ndim)
    return y


def cast(x: Any, dtype: Any) -> Any:
    dtype = as_dtype(dtype)
    if kind_of(x) is Kind.NUMBER:
        return number_in(dtype, x, "a number")
    return x if x.dtype == dtype else ops.cast(x, dtype=dtype)


def floating(item: Any) -> Any:
    x = asarray(item)
    return x if is_float(x.dtype) else cast(x, FLOAT64)


def type_of(item: Any) -> Any:
    """What stands for it in `numpy.result_type`."""
    if kind_of(item) is Kind.NUMBER:
        return item.__class__()
    return item.dtype if is_symbolic(item) else item


def promoted(*items: Any) -> list[Any]:
    operands = list(map(operand, items))
    dtype = np.result_type(*map(type_of, operands))
    return [asarray(cast(x, dtype)) for x in operands]


def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def key_along(axis: int, index: Any) -> tuple[Any, ...]:
    """The key that applies an index to one axis, which is counted from the front."""
    return (*[slice(None)] * axis, index)


def contents(item: Any) -> Any:
    """Raises `ContentsNeeded` if only a run can tell, and the call is then put off until that."""
    x = asarray(item)
    return x.contents() if type(x) is Traced else x
