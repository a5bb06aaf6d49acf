"""What the ops that work on each slice over some axes have in common."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

from declops.base.dtypes import DType
from declops.base.layouts import Shape, resolve_axes
from declops.ops.common.reducing import kept_shape
from declops.planning import Tensor, empty, integers_in, shapes_only
from declops.schema import splitting


class Slices(NamedTuple):
    """An array seen as `[outer, length, inner]`, with one slice along the middle axis."""

    shape: Shape
    axes: Shape
    order: Shape
    outer: int
    length: int
    inner: int

    @property
    def lengths(self) -> dict[str, Any]:
        """The three lengths, as a kernel's fields."""
        return {"outer": self.outer, "length": self.length, "inner": self.inner}

    def collapse(self, x: Tensor) -> Tensor:
        """`x` under those three axes; a view if `x` was made by `empty`."""
        return x.transpose(self.order).reshape([self.outer, self.length, self.inner])

    def restore(self, collapsed: Tensor) -> Tensor:
        return collapsed.reshape([self.shape[axis] for axis in self.order]).untranspose(self.order)

    @property
    def reduced(self) -> Slices:
        """The same for a result that has one element for each slice, and keeps the axes."""
        return self._replace(shape=kept_shape(self.shape, self.axes), length=1)

    def empty(self, dtype: DType) -> Tensor:
        return empty([self.outer, self.length, self.inner], dtype)


def slices_over(x: Tensor, axes: Sequence[int] | None, *, as_rows: bool = False) -> Slices:
    """The slices of `x` over `axes`, or over all, each in C order. They stay where they lie in
    memory if they can; otherwise, or if `as_rows`, they become rows."""
    chosen = resolve_axes(range(x.ndim) if axes is None else axes, x.ndim)
    long = [axis for axis in chosen if x.shape[axis] != 1]
    order = sorted(x.order, key=lambda axis: x.shape[axis] != 1)
    start = order.index(long[0]) if long else x.ndim
    if as_rows or order[start : start + len(long)] != long:
        order, start = [axis for axis in order if axis not in long] + long, x.ndim - len(long)
    lengths, stop = [x.shape[axis] for axis in order], start + len(long)
    sizes = prod(lengths[:start]), prod(lengths[start:stop]), prod(lengths[stop:])
    return Slices(x.shape, chosen, tuple(order), *sizes)


def axes_in(axes: Tensor) -> Shape:
    """The values of an `axis_input` on which no shape depends."""
    if shapes_only() and not axes.is_known:
        return ()
    return integers_in(axes, "axis_input", decides_shape=False)


def except_axis_argument(data_inputs: int) -> splitting.SplitRule:
    """`splitting.except_axis` for an op with an optional `axis_input` beside its data inputs.
    The rule cannot see the values of that input, so with it nothing is split."""

    def rule(
        inputs: splitting.Shapes, outputs: splitting.Shapes, arguments: Mapping[str, Any]
    ) -> splitting.Split:
        has_axes = sum(shape is not None for shape in inputs) > data_inputs
        return splitting.except_axis(inputs, outputs, {"axis": None} if has_axes else arguments)

    return rule
