"""Reductions whose groups are cut into pieces: partial results, and how two of them join.

They are small, and are kept in float64 wherever joining them rounds.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from declops import ops
from declops.base.dtypes import Array, is_float
from declops.base.layouts import Shape
from declops.ops.common.multiplying import product_parts
from declops.ops.common.reducing import group_size, kept_shape, reduced_axes
from declops.registry import registry
from declops.schema.splitting import Partial, Piece, partials


def _axes(piece: Piece) -> Shape:
    return reduced_axes(piece.arguments.get("axis"), len(piece.whole))


def _count(piece: Piece) -> int:
    """The elements of each group that the piece holds."""
    return group_size(piece.inputs[0].shape, _axes(piece))


class Mean(NamedTuple):
    """Means are joined, and not sums, which could overflow."""

    size: int
    value: Array

    def join(self, other: Mean) -> Mean:
        size = self.size + other.size
        ours, theirs = self.size / max(size, 1), other.size / max(size, 1)
        with np.errstate(all="ignore"):
            stepped = self.value + theirs * (other.value - self.value)  # exact if they are equal
            weighted = ours * self.value + theirs * other.value
        return Mean(size, np.where(np.isfinite(stepped), stepped, weighted))

    def result(self) -> Array:
        return self.value


def mean(piece: Piece) -> list[Partial]:
    return [Mean(_count(piece), piece.run()[0].astype(np.float64))]


class _Product(NamedTuple):
    """A product of floats in the parts of `multiplying.Product`, which cannot leave the range."""

    mantissa: Array
    counts: Array  # of twos, zeros and infinities among its factors

    def join(self, other: _Product) -> _Product:
        mantissa, exponent = np.frexp(self.mantissa * other.mantissa)
        counts = self.counts + other.counts
        counts[0] += exponent
        return _Product(mantissa, counts)

    def result(self) -> Array:
        exponent, zeros, infinities = self.counts
        with np.errstate(all="ignore"):
            finite = np.ldexp(self.mantissa, np.where(zeros + infinities, 0, exponent).astype(int))
            return np.asarray(finite * np.where(zeros, 0, 1) * np.where(infinities, np.inf, 1))


def product(piece: Piece) -> Sequence[Partial]:
    x, axes = piece.inputs[0], _axes(piece)
    if not is_float(x.dtype):
        return partials(piece, "multiply")
    parts = np.array(product_parts.execute([x], axis=axes), np.float64)
    parts = parts if piece.arguments["keepdims"] else parts.squeeze(tuple(a + 1 for a in axes))
    return [_Product(parts[0], parts[1:])]


class _Spread(NamedTuple):
    """The mean of part of each group, in two terms to be finer than a float, and its standard
    deviation, which stays in range where the variance would not."""

    size: int
    centre: Array
    distance: Array
    stdev: Array
    factor: float = 1.0  # Bessel's correction
    takes_root: bool = False

    def join(self, other: _Spread) -> _Spread:
        """Chan's rule: the spread within the parts plus that between their means."""
        size = self.size + other.size
        ours, theirs = self.size / max(size, 1), other.size / max(size, 1)
        with np.errstate(all="ignore"):
            apart = (other.centre - self.centre) + (other.distance - self.distance)
            within = np.hypot(sqrt(ours) * self.stdev, sqrt(theirs) * other.stdev)
            stdev = np.hypot(within, sqrt(ours * theirs) * apart)
            return self._replace(size=size, distance=self.distance + theirs * apart, stdev=stdev)

    def result(self) -> Array:
        with np.errstate(all="ignore"):
            if self.takes_root:
                return self.stdev * sqrt(self.factor)
            return np.asarray(self.stdev**2 * self.factor)


def _spread(piece: Piece) -> _Spread:
    x, axes = piece.inputs[0], _axes(piece)
    keepdims = piece.arguments["keepdims"]
    centre = ops.reduce_mean(x, axis=axes, keepdims=True)
    deviations = ops.subtract(x, centre)
    distance = ops.reduce_mean(deviations, axis=axes, keepdims=keepdims).astype(float)
    stdev = ops.reduce_stdev(deviations, axis=axes, keepdims=keepdims).astype(float)
    count = group_size(piece.whole, axes)
    factor = count / max(count - 1, 1) if piece.arguments.get("bias_corrected") else 1.0
    centre = centre.astype(float).reshape(stdev.shape)
    return _Spread(_count(piece), centre, distance, stdev, factor)


def variance(piece: Piece) -> list[Partial]:
    return [_spread(piece)]


def stdev(piece: Piece) -> list[Partial]:
    return [_spread(piece)._replace(takes_root=True)]


def moments(piece: Piece) -> list[Partial]:
    spread = _spread(piece)
    return [Mean(spread.size, spread.centre), spread]


class _Norm(NamedTuple):
    """A norm is the norm of its parts' norms, which overflows no sooner than the result does."""

    value: Array
    op_name: str
    arguments: Mapping[str, Any]

    def join(self, other: _Norm) -> _Norm:
        pair = np.stack([self.value, other.value])[None]  # Frobenius wants two axes
        over_pair = {**self.arguments, "axis": (0, 1), "keepdims": False}
        return self._replace(value=registry[self.op_name](pair, **over_pair))

    def result(self) -> Array:
        return self.value


def norm(piece: Piece) -> list[Partial]:
    return [_Norm(piece.run()[0].astype(np.float64), piece.op.name, piece.arguments)]


class Leader(NamedTuple):
    """The extreme of part of each group, and its position in the whole group."""

    value: Array
    position: Array
    largest: bool

    def join(self, other: Leader) -> Leader:
        ours, theirs = self.value, other.value
        ahead = theirs > ours if self.largest else theirs < ours
        ahead |= np.isnan(theirs) & ~np.isnan(ours)
        level = (theirs == ours) | (np.isnan(theirs) & np.isnan(ours))
        wins = ahead | (level & (other.position < self.position))
        position = np.where(wins, other.position, self.position)
        return Leader(np.where(wins, theirs, ours), position, self.largest)

    def result(self) -> Array:
        return self.position


def leader(piece: Piece, axis: Shape | None, *, largest: bool) -> Leader:
    x, (local,) = piece.inputs[0], piece.run()
    axes = reduced_axes(axis, x.ndim)
    index = list(np.indices(kept_shape(x.shape, axes), sparse=True))
    rest = local.reshape(kept_shape(x.shape, axes))
    position = np.zeros_like(rest)
    for k, a in reversed(list(enumerate(axes))):
        rest, index[a] = np.divmod(rest, x.shape[a])
        position = position + (index[a] + piece.start[a]) * group_size(piece.whole, axes[k + 1 :])
    return Leader(x[tuple(index)].reshape(local.shape), position.reshape(local.shape), largest)
