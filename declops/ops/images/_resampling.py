"""The engine under every resize: each axis in turn is multiplied by a sparse matrix of taps."""

from __future__ import annotations

from collections.abc import Callable
from math import ceil, prod
from typing import Annotated, Any, NamedTuple

import numpy as np

from declops import native
from declops.base.dtypes import INT64, Array, DType
from declops.declaration import declare
from declops.ops.common.moving import take
from declops.planning import Tensor, constant, empty, launch, shapes_only
from declops.schema.annotations import Convert, Raw
from declops.schema.descriptor import Trait

_FEW_CHANNELS = native.constants("resampling").FEW


def _cubic(x: Array, b: float, c: float) -> Any:
    """Mitchell and Netravali's family, which holds Keys' at b = 0."""
    near = ((12 - 9 * b - 6 * c) * x + 12 * b + 6 * c - 18) * x * x + 6 - 2 * b
    return np.where(x < 1, near, (2 - x) ** 2 * (2 * b + 6 * c - (b + 6 * c) * x)) / 6


def _lanczos(x: Array, radius: int) -> Any:
    return np.sinc(x) * np.sinc(x / radius) * ((x % 1 != 0) | (x == 0))


_ROUNDINGS: dict[str, Callable[[Array], Any]] = {
    "floor": np.floor,
    "half_down": lambda x: np.ceil(x - 0.5),
    "half_up": lambda x: np.floor(x + 0.5),
    "ceil": np.ceil,
}


class Placement(NamedTuple):
    """Output i lies at (i + shift) * above / below + offset. `scale` is only for antialiasing."""

    shift: float
    above: float
    below: float
    offset: float
    scale: float


class Sampling(NamedTuple):
    """How an axis of `length` elements becomes one of `size`."""

    length: int
    size: int
    method: str
    mode: str | Placement = "asymmetric"  # or "half_pixel", "centre" or "align_corners"
    rounding: str = "floor"
    coefficient: float = -0.5
    antialias: bool = False
    exclude_outside: bool = False

    @property
    def ratio(self) -> tuple[int, int]:
        """The distance between neighbouring outputs, as a fraction."""
        is_aligned = self.mode == "align_corners" and self.size > 1
        return self.length - is_aligned, self.size - is_aligned

    def positions(self) -> Any:
        """Where each output lies in the input. One division leaves wholes and halves exact."""
        if isinstance(at := self.mode, Placement):
            return (np.arange(self.size) + at.shift) * at.above / at.below + at.offset
        above, below = self.ratio
        halves = 2.0 * np.arange(self.size) + (self.mode in ("half_pixel", "centre"))
        return (halves * above - below * (self.mode == "half_pixel")) / (2 * below)

    def nearest(self) -> Array:
        sources: Array = _ROUNDINGS[self.rounding](self.positions()).clip(0, self.length - 1)
        return sources.astype(INT64)

    def _filter(self) -> tuple[float, Callable[[Array], Any]]:
        """Its radius, and its weight at a distance below that."""
        filters: dict[str, tuple[float, Callable[[Array], Any]]] = {
            "bilinear": (1, lambda x: 1 - x),
            "bicubic": (2, lambda x: _cubic(x, 0, -self.coefficient)),
            "mitchell": (2, lambda x: _cubic(x, 1 / 3, 1 / 3)),
            "gaussian": (1.5, lambda x: np.exp(-2 * x * x)),
            "lanczos3": (3, lambda x: _lanczos(x, 3)),
            "lanczos5": (5, lambda x: _lanczos(x, 5)),
        }
        return filters[self.method]

    def _windows(self) -> tuple[Array, Array]:
        """The sources and their weights, as [size, taps]. A source may lie outside the input."""
        above, below = self.ratio
        if self.method == "nearest" or not above:
            return self.nearest()[:, None], np.ones((self.size, 1))
        if self.method == "area":  # in units of 1 / below, in which every edge is whole
            starts = np.arange(self.size)[:, None] * above
            sources = starts // below + np.arange(above // below + 2)
            ends = np.minimum((sources + 1) * below, starts + above)
            return sources, (ends - np.maximum(sources * below, starts)).clip(0)
        (radius, weight), centres = self._filter(), self.positions()[:, None]
        shrinking = 1 / self.mode.scale if isinstance(self.mode, Placement) else above / below
        spread = max(shrinking, 1) if self.antialias else 1
        reach = radius * spread
        sources = np.ceil(centres - reach).astype(INT64) + np.arange(ceil(2 * reach) + 1)
        distances = abs(sources - centres) / spread
        return sources, np.where(distances < radius, weight(distances), 0)

    def taps(self) -> tuple[Array, Array, Array]:
        """The outputs, sources and weights. No weight is 0, so a NaN goes only where it counts."""
        sources, weights = self._windows()
        inside = sources.clip(0, self.length - 1)
        if self.exclude_outside:
            counted = weights * (inside == sources)
            weights = np.where(counted.sum(1, keepdims=True) != 0, counted, weights)
        used = np.nonzero(weights)
        return used[0], inside[used], (weights / weights.sum(1, keepdims=True))[used]


class _Taps(NamedTuple):
    """The struct of that name in resampling.c."""

    starts: Tensor | None = None
    sources: Tensor | None = None
    weights: Tensor | None = None

    def fields(self, prefix: str) -> dict[str, Any]:
        return {f"{prefix}_{name}": value for name, value in self._asdict().items()}


_UNCHANGED = _Taps()


def _taps(sampling: Sampling, dtype: DType, transposed: bool) -> _Taps:
    outputs, sources, weights = sampling.taps()
    if sampling.size == sampling.length and np.array_equal(outputs, sources):
        return _UNCHANGED
    if transposed:
        order = np.argsort(sources, kind="stable")
        outputs, sources, weights = sources[order], outputs[order], weights[order]
    size = sampling.length if transposed else sampling.size
    starts = np.searchsorted(outputs, np.arange(size + 1))
    return _Taps(constant(starts), constant(sources), constant(weights, dtype))


def _blend(x: Tensor, down: _Taps, across: _Taps) -> Tensor:
    if down is across is _UNCHANGED:
        return x
    *batch, height, width, channels = x.shape
    rows = height if down.starts is None else down.starts.size - 1
    columns = width if across.starts is None else across.starts.size - 1
    y = empty([*batch, rows, columns, channels], x.dtype)
    launch(
        "resample",
        x.dtype,
        x=x,
        y=y,
        images=prod(batch),
        height=height,
        width=width,
        channels=channels,
        rows=rows,
        columns=columns,
        scratch_bytes=(width * channels + _FEW_CHANNELS) * x.dtype.itemsize,
        **down.fields("row"),
        **across.fields("column"),
    )
    return y


Samplings = Annotated[Any, Convert(lambda given: tuple(Sampling(*each) for each in given), "tuple")]


def _resample_gradient(grad: Any, y: Any, x: Any, *, samplings: Any, transposed: bool) -> Any:
    return resample(grad, samplings=samplings, transposed=not transposed)


@declare(gradient=_resample_gradient, traits=Trait.INTERNAL | Trait.LINEAR)
def resample(x: Raw, *, samplings: Samplings, transposed: bool = False) -> Tensor:
    """[..., H, W, C] by the samplings of its two axes. Unless those are "nearest", it is float32 or
    float64."""
    sizes = [each.length if transposed else each.size for each in samplings]
    y = empty([*x.shape[:-3], *sizes, x.shape[-1]], x.dtype)
    if not y.size or shapes_only():
        return y
    if samplings[0].method == "nearest" and not transposed:
        # Gathering along a row is the slow pass, so do it where the image has fewer rows.
        for axis in (1, 0) if sizes[0] > x.shape[-3] else (0, 1):
            x = take(x, constant(samplings[axis].nearest()), x.ndim - 3 + axis)
        return x
    down, across = (_taps(each, x.dtype, transposed) for each in samplings)
    if sizes[0] > x.shape[-3] and x.shape[-1] <= _FEW_CHANNELS:  # likewise, along the rows first
        return _blend(_blend(x, _UNCHANGED, across), down, _UNCHANGED)
    return _blend(x, down, across)
