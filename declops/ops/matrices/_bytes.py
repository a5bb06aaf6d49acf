"""Planning the exact product of matrices of bytes that have zero points.

The kernels multiply int32 words that each hold several terms of a sum: two int16, or with VNNI
four bytes. A byte has no room for its zero point, which is then taken off the sums.
"""

from __future__ import annotations

from typing import NamedTuple

from declops import native
from declops.base.dtypes import INT8, INT16, INT32, UINT8, DType
from declops.ops.common import gemm
from declops.ops.common.moving import same_bytes
from declops.ops.common.weights import MAX_ROWS, Weights, times_transposed
from declops.ops.movement.padding import padded
from declops.planning import Tensor, constant, elementwise
from declops.planning.formats import FORMATS

_FEW_ROWS = 8  # do not pay for packing the other factor


class Codes(NamedTuple):
    """Bytes that stand for `values - zero`."""

    values: Tensor
    zero: Tensor | None

    def centred(self, dtype: DType) -> Tensor:
        values = self.values.astype(dtype)
        return values if self.zero is None else values - self.zero.astype(dtype)

    def recoded(self, dtype: DType) -> Codes:
        """The same numbers in that type of byte, with a zero point in int32."""
        zero = None if self.zero is None else self.zero.astype(INT32)
        if dtype == self.values.dtype:
            return Codes(self.values, zero)
        flipped = elementwise("add", self.values.reinterpret(INT8), -128).reinterpret(dtype)
        shift = constant(128 if dtype == UINT8 else -128, INT32)
        return Codes(flipped, shift if zero is None else zero + shift)


def _padded(x: Tensor, multiple: int) -> Tensor:
    """The rows of `x`, contiguous, with zeros up to a multiple of that many elements."""
    rows = x.reshape(-1, k := x.shape[-1])
    return padded(rows, [(0, 0), (0, -k % multiple)]).contiguous()


def _as_words(x: Tensor) -> Tensor:
    terms = INT32.itemsize // x.dtype.itemsize
    rows = _padded(x, terms)
    return same_bytes(rows, (len(rows), rows.shape[1] // terms), INT32)


def _totals(x: Tensor) -> Tensor:
    return x.sum(-1, keepdims=True).astype(INT32)


def _by_pairs(x: Codes, y: Codes) -> Tensor:
    rows, shape = x.centred(INT16), (*x.values.shape[:-1], y.values.shape[1])
    words = _as_words(rows)
    if len(words) > MAX_ROWS:
        return gemm.product_of_pairs(words, _as_words(y.centred(INT16).T).T).reshape(shape)
    columns, zero = y.recoded(INT8)
    z = times_transposed(words, Weights(_padded(columns.T, 2), FORMATS.INT8)).reshape(shape)
    return z if zero is None else z - _totals(rows) * zero.ravel()


def _by_quads(x: Codes, y: Codes) -> Tensor:
    (rows, x_zero), (columns, y_zero) = x.recoded(UINT8), y.recoded(INT8)
    k, n = columns.shape
    bias = by_row = None
    if x_zero is not None:
        negated = -_totals(columns.T).ravel()
        if x_zero.size == 1:
            bias = negated * x_zero.ravel()
        else:
            by_row = negated * x_zero
    z = gemm.product_of_quads(_as_words(rows), _as_words(columns.T).T, bias)
    z = z.reshape(*rows.shape[:-1], n)
    z = z if by_row is None else z + by_row
    if y_zero is None:
        return z
    totals = _totals(rows) if x_zero is None else _totals(rows) - x_zero * k
    return z - totals * y_zero.ravel()


def product_of_codes(x: Codes, y: Codes) -> Tensor:
    """Of [..., k] and [k, n], which are not empty, as int32."""
    is_worth_packing = y.values.is_constant or x.values.size > _FEW_ROWS * len(y.values)
    return _by_quads(x, y) if native.has_vnni and is_worth_packing else _by_pairs(x, y)
