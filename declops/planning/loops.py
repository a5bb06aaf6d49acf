"""Recording elementwise loops: formulas, copies and conversions between types."""

import math
from collections.abc import Sequence

from declops.base import dtypes, layouts
from declops.base.dtypes import DType
from declops.planning.kernels import UserSymbol, find_symbol, record
from declops.planning.view import View

# Shorter axes than this are not worth a transposing kernel.
_MIN_TRANSPOSED = 8


def apply_formula(
    formula: str | UserSymbol,
    dtype: DType,
    result: View,
    operands: Sequence[View],
    cost: int = 1,
    shifts: Sequence[View | None] | None = None,
) -> None:
    """Fill `result` by the formula, built for `dtype`, from operands that broadcast to it.

    `shifts` has, for the result and each operand, None or the bytes by which a run moves it.
    """
    symbol = find_symbol("formula", formula, dtype)
    if symbol.signature.count(",") + 1 != len(operands):
        raise TypeError(f"the formula {formula} takes ({symbol.signature})")
    operands = [operand.broadcast_to(result.shape) for operand in operands]
    views, order = (result, *operands), result.order
    ordered = [tuple([view.strides[axis] for axis in order]) for view in views]
    shape, strides = layouts.merge_axes(tuple([result.shape[axis] for axis in order]), ordered)
    if not shape:
        shape, strides = (1,), [(1,)] * len(views)
    itemsizes = [view.dtype.itemsize for view in views]
    is_copy = formula == "copy" and not shifts
    fields = {
        "result": result,
        "operands": operands,
        "operand_count": len(operands),
        "itemsizes": itemsizes,
        "rank": len(shape),
        "shape": shape,
        "strides": [
            s * size for steps, size in zip(strides, itemsizes, strict=True) for s in steps
        ],
        "count": result.size,
        "formula": symbol.address,
        "cost": cost,
        "shifts": shifts,
        "is_copy": is_copy,
    }
    replaceable = () if shifts else operands
    record("elementwise", dtypes.UINT8, fields, replaceable=replaceable, is_copy=is_copy)


def copy(result: View, source: View, shifts: Sequence[View | None] | None = None) -> None:
    """Fill `result` from a source of the same width that broadcasts to it."""
    bits = dtypes.bits_of(result.dtype)
    source = source.broadcast_to(result.shape).reinterpret(bits)
    if shifts or not _try_transposing(result.reinterpret(bits), source):
        apply_formula("copy", bits, result, [source], shifts=shifts)


def _try_transposing(result: View, source: View) -> bool:
    """Copy by tiles, if the two arrays run along different axes."""
    y, x = result.permuted(result.order), source.permuted(result.order)
    shape, (y_strides, x_strides) = layouts.merge_axes(y.shape, [y.strides, x.strides])
    if 1 not in x_strides[:-1] or y_strides[-1] != 1 or abs(x_strides[-1]) <= 1:
        return False
    along = x_strides.index(1)
    if max(shape[along], shape[-1]) < _MIN_TRANSPOSED:
        return False
    stack = [axis for axis in range(len(shape) - 1) if axis != along]
    fields = {
        "x": source,
        "y": result,
        "rank": len(stack),
        "shape": [shape[axis] for axis in stack],
        "x_strides": [x_strides[axis] for axis in stack],
        "y_strides": [y_strides[axis] for axis in stack],
        "matrices": math.prod(shape[axis] for axis in stack),
        "rows": shape[-1],
        "columns": shape[along],
        "x_pitch": x_strides[-1],
        "y_pitch": y_strides[along],
    }
    record("transpose", result.dtype, fields)
    return True


def convert(result: View, source: View) -> None:
    """Fill `result` from a source of any type. One of 16-bit floats converts to float32 only."""
    have, want = source.dtype, result.dtype
    between_integers = not dtypes.is_float(have) and want.kind in "iu"
    if have == dtypes.BOOL != want:
        target = dtypes.c_name(dtypes.bits_of(want) if between_integers else want)
        apply_formula("to_bool" if target == "u8" else f"bool_to_{target}", have, result, [source])
    elif have == want or (between_integers and have.itemsize == want.itemsize):
        copy(result, source)
    elif dtypes.is_half(have):
        assert want == dtypes.FLOAT32
        apply_formula(f"from_{dtypes.c_name(have)}", want, result, [source])
    else:
        target = dtypes.c_name(dtypes.bits_of(want) if between_integers else want)
        apply_formula("to_bool" if want == dtypes.BOOL else f"to_{target}", have, result, [source])
