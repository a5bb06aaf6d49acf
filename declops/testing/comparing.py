"""Comparing results with what they should be."""

import importlib.util
from collections.abc import Sequence
from typing import Any

import numpy as np

from declops.base.dtypes import Array, is_float

# Relative to each value, and also to a tenth of the largest, since sums cancel.
TOLERANCES = {"bfloat16": 3e-2, "float16": 4e-3, "float32": 5e-5, "float64": 1e-11}


HALF_TYPES = ["float16", *["bfloat16"] * bool(importlib.util.find_spec("ml_dtypes"))]


class Mismatch(AssertionError):
    """An op failed a check."""


def expect(holds: object, message: str) -> None:
    if not holds:
        raise Mismatch(message)


def as_outputs(results: Any) -> list[Any]:
    listed = results if isinstance(results, list | tuple) else [results]
    return [y if y is None else np.asarray(y) for y in listed]


def assert_close(results: Any, expected: Any, tolerance: float) -> None:
    """Floats within `tolerance`, with NaN and infinities in the same places; the rest exactly."""
    results, expected = as_outputs(results), as_outputs(expected)
    expect(len(results) == len(expected), f"{len(results)} outputs, expected {len(expected)}")
    for k, (got, wanted) in enumerate(zip(results, expected, strict=True)):
        if got is None or wanted is None:
            expect(got is wanted, f"output {k} is {'' if got is None else 'not '}absent")
            continue
        expect(got.shape == wanted.shape, f"output {k} is {got.shape}, expected {wanted.shape}")
        agree = _close(got, wanted, tolerance) if is_float(got.dtype) else got == wanted
        if not agree.all():
            at = tuple(map(int, np.argwhere(~agree)[0]))
            raise Mismatch(f"output {k} at {at} is {got[at]}, expected {wanted[at]}")


def _close(got: Array, wanted: Array, tolerance: float) -> Any:
    with np.errstate(over="ignore"):
        rounded = wanted.astype(got.dtype).astype(np.float64)
    scale = max(0.1 * np.abs(rounded[np.isfinite(rounded)]).max(initial=0), 0.01)
    return np.isclose(got.astype(np.float64), rounded, tolerance, tolerance * scale, equal_nan=True)


def assert_identical(results: Sequence[Any], expected: Sequence[Any]) -> None:
    """The same types and bits, except that any NaN stands for any other."""
    assert_close(results, expected, 0)
    for k, (got, wanted) in enumerate(zip(as_outputs(results), as_outputs(expected), strict=True)):
        if got is not None:
            expect(got.dtype == wanted.dtype, f"output {k} is {got.dtype}, expected {wanted.dtype}")
            signs_agree = np.signbit(got[got == 0]) == np.signbit(wanted[got == 0])
            expect(signs_agree.all(), f"output {k} has a zero of the other sign")
