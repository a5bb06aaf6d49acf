"""NumPy's ufuncs, and its other elementwise functions.

A ufunc says itself which types it works in. A formula here gets arrays of those.
"""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from declops.base import dtypes
from declops.graph.numbers import UFUNC_SYMBOLS
from declops.graph.numpy_api.table import (
    TABLE,
    Entry,
    Gives,
    asarray,
    cast,
    floating,
    implements,
    operand,
    ops,
    promoted,
    traced,
    type_of,
)
from declops.graph.traced import Kind, kind_of, operate

Formula = str | Callable[..., Any]  # the name of an op, or a function


def _in_loop_types(ufunc: np.ufunc, inputs: Any, dtype: Any, casting: Any) -> tuple[Any, Any]:
    """The inputs, and the types of the results."""

    def given_type(x: Any) -> Any:
        is_weak = kind_of(x) is Kind.NUMBER and x.__class__ is not bool
        return x.__class__ if is_weak else np.result_type(type_of(x))

    given = map(given_type, inputs)
    fixed: dict[str, Any] = {}
    if dtype:
        fixed["signature"] = (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout
    loop = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), casting=casting, **fixed)
    arrays = [asarray(cast(x, each)) for x, each in zip(inputs, loop, strict=False)]
    return [cast(x, dtypes.widened(x.dtype)) for x in arrays], loop[ufunc.nin :]


def _call(
    formula: Formula, ufunc: np.ufunc, *inputs: Any, dtype: Any = None, casting: str = "same_kind"
) -> Any:
    operands = list(map(operand, inputs))
    if ufunc in UFUNC_SYMBOLS and dtype is None:
        y = operate(UFUNC_SYMBOLS[ufunc], *operands)
        return asarray(y)
    arrays, types = _in_loop_types(ufunc, operands, dtype, casting)
    result = (getattr(ops, formula) if isinstance(formula, str) else formula)(*arrays)
    return cast(result, types[0]) if ufunc.nout == 1 else tuple(map(cast, result, types))


def enter_ufuncs(module: str, formulas: Mapping[str, Formula]) -> None:
    for name, formula in formulas.items():
        TABLE[f"{module}.{name}"] = Entry(functools.partial(_call, formula), Gives.SCALAR)


def _floor_divide(x: Any, y: Any) -> Any:
    """Of floats, it agrees with the exact remainder: 1 // 0.1 is 9."""
    if not dtypes.is_float(x.dtype):
        return ops.floordiv(x, y)
    rest = np.fmod(x, y)
    whole = np.rint((x - rest) / y) - ((rest != 0) & ((y < 0) != (rest < 0)))
    return ops.stop_gradient(np.where(y == 0, x / y, np.copysign(whole, x / y)))


def _unless_nan(choose: Any) -> Callable[[Any, Any], Any]:
    return lambda x, y: choose(np.where(np.isnan(x), y, x), np.where(np.isnan(y), x, y))


def _modf(x: Any) -> tuple[Any, Any]:
    return np.copysign(np.where(np.isinf(x), 0, x - np.trunc(x)), x), np.trunc(x)


def _ldexp(x: Any, n: Any) -> Any:
    """In two steps, since the power alone may not fit."""
    half = cast(n >> 1, x.dtype)
    return np.where(x == 0, x, x * np.exp2(half) * np.exp2(cast(n, x.dtype) - half))


_LOG_2 = math.log(2)
_SAME_NAMES = """add subtract multiply divide power negative square sqrt cbrt exp exp2 expm1 log
log2 log10 sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh hypot
logaddexp ceil trunc rint sign signbit copysign isnan isinf isfinite maximum minimum bitwise_and
bitwise_or bitwise_xor less less_equal greater greater_equal matmul"""

enter_ufuncs("numpy", {name: name for name in _SAME_NAMES.split()})
enter_ufuncs(
    "numpy",
    {
        "absolute": "abs",
        "fabs": "abs",
        "floor": "Floor",
        "log1p": "Log1p",
        "arctan2": "tf_atan2",
        "float_power": "power",
        "remainder": "floormod",
        "fmod": "mod",
        "equal": "equals",
        "not_equal": "not_equals",
        "logical_and": "boolean_and",
        "logical_or": "boolean_or",
        "logical_xor": "boolean_xor",
        "logical_not": "boolean_not",
        "left_shift": "shift_bits",
        "right_shift": "rshift_bits",
        "invert": lambda x: ops.toggle_bits(x)[0],
        "positive": lambda x: x,
        "conjugate": lambda x: x,
        "reciprocal": lambda x: 1 / x,
        "floor_divide": _floor_divide,
        "divmod": lambda x, y: (x // y, x % y),
        "modf": _modf,
        "ldexp": _ldexp,
        "fmax": _unless_nan(np.maximum),
        "fmin": _unless_nan(np.minimum),
        "heaviside": lambda x, at_zero: np.where(x == 0, at_zero, np.maximum(np.sign(x), 0)),
        "logaddexp2": lambda x, y: np.logaddexp(x * _LOG_2, y * _LOG_2) / _LOG_2,
        **dict.fromkeys(["deg2rad", "radians"], lambda x: x * (math.pi / 180)),
        **dict.fromkeys(["rad2deg", "degrees"], lambda x: x * (180 / math.pi)),
        "vecdot": lambda x, y: (x[..., None, :] @ y[..., None])[..., 0, 0],
        "matvec": lambda x, y: (x @ y[..., None])[..., 0],
        "vecmat": lambda x, y: (x[..., None, :] @ y)[..., 0, :],
    },
)


@implements()
def where(condition: Any, *choices: Any) -> Any:
    return ops.where(asarray(condition), *promoted(*choices)) if choices else np.nonzero(condition)


@implements(gives=Gives.SCALAR)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    y = asarray(a)
    if dtypes.is_bfloat16(y.dtype) and all(x is not None for x in (a_min, a_max)):
        y = cast(y, dtypes.FLOAT32)  # NumPy has no loop for it
    for limit, bound in (
        (np.maximum, a_min),
        (np.maximum, min),
        (np.minimum, a_max),
        (np.minimum, max),
    ):
        if type(bound) is int and y.dtype.kind in "iu":  # it may lie beyond the type's ends
            ends = np.iinfo(y.dtype)
            is_idle = bound <= ends.min if limit is np.maximum else bound >= ends.max
            bound = None if is_idle else bound
        y = y if bound is None else limit(y, bound)
    return y


@implements("around", gives=Gives.SCALAR)
def round_(a: Any, decimals: int = 0) -> Any:
    x, scale = asarray(a), 10.0 ** abs(decimals)
    if decimals < 0:
        return cast(np.rint(x / scale) * scale, x.dtype)
    return x if x.dtype.kind in "iu" else np.rint(x * scale) / scale if decimals else np.rint(x)


@implements(gives=Gives.SCALAR)
def fix(x: Any) -> Any:
    return np.trunc(x)


@implements(gives=Gives.SCALAR)
def sinc(x: Any) -> Any:
    y = math.pi * asarray(x)
    is_small = abs(y) < 1e-2  # where the quotient's derivatives would cancel
    series = 1 - y * y / 6 * (1 - y * y / 20 * (1 - y * y / 42))
    return np.where(is_small, series, np.sin(y) / np.where(is_small, 1, y))


@implements(gives=Gives.VIEW)
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    y = np.array(x, like=traced(x), copy=copy or None)
    if dtypes.is_float(y.dtype):
        largest = dtypes.largest(y.dtype)
        is_nan, is_high, is_low = np.isnan(y), y == np.inf, y == -np.inf
        np.copyto(y, nan, where=is_nan)
        np.copyto(y, largest if posinf is None else posinf, where=is_high)
        np.copyto(y, -largest if neginf is None else neginf, where=is_low)
    return y if y.ndim else y[()]


@implements(gives=Gives.SCALAR)
def isposinf(x: Any) -> Any:
    return asarray(x) == np.inf


@implements(gives=Gives.SCALAR)
def isneginf(x: Any) -> Any:
    return asarray(x) == -np.inf


@implements(gives=Gives.SCALAR)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    x, y = operand(a), b * 1.0 if kind_of(b) is Kind.NUMBER else floating(b)
    is_close = (abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y) | (x == y)
    return is_close | np.isnan(x) & np.isnan(y) if equal_nan else is_close


def python_number(y: Any) -> Any:
    y.kind = Kind.NUMBER
    return y


@implements()
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return python_number(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


@implements()
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    x, y = asarray(a1), asarray(a2)
    if x.shape != y.shape:
        return False
    return python_number(np.all((x == y) | np.isnan(x) & np.isnan(y) & equal_nan))


@implements()
def array_equiv(a1: Any, a2: Any) -> Any:
    return python_number(np.all(asarray(a1) == asarray(a2)))


@implements()
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    *choices, y = promoted(*choicelist, default)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        y = np.where(condition, choice, y)
    return y


@implements()
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Any:
    x = asarray(x)
    is_one = not isinstance(condlist, list | tuple) and np.ndim(condlist) <= x.ndim
    conditions = [asarray(each, bool) for each in ([condlist] if is_one else condlist)]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~functools.reduce(np.logical_or, conditions))
    y = np.zeros(x.shape, x.dtype, like=condlist[0] if type(x) is np.ndarray else x)
    for condition, piece in zip(conditions, funclist, strict=True):
        y[condition] = piece(x[condition], *args, **kwargs) if callable(piece) else piece
    return y
