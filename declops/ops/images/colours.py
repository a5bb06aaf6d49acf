"""Adjusting the hue and the saturation of images.

An image is `[3, H, W]` or `[N, 3, H, W]`; with `channels_last`, `[H, W, 3]` or `[N, H, W, 3]`. The
channels are red, green and blue, on any scale. Below, `v` is a pixel's largest channel and `c` is
`v` less its smallest. A grey pixel is copied, and one that holds a NaN or an infinity becomes NaN.

The amount must be finite. It is an argument, or else a second input of one element.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, NamedTuple, TypeAlias

from declops import ops
from declops.base import dtypes
from declops.base.errors import Status, require
from declops.declaration import declare
from declops.ops.common.gradient_rules import first_element_gradient
from declops.ops.common.slices import slices_over
from declops.planning import Fault, Tensor, as_scalar, constant, launch
from declops.schema import splitting
from declops.schema.annotations import FINITE, Flag, Floats, Raw, Setting
from declops.schema.splitting import Shapes, Split

Amount: TypeAlias = Annotated[Setting | None, FINITE]


def _channel_axis(channels_last: bool) -> int:
    return -1 if channels_last else -3


def _by_pixel(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    rule = splitting.of_first(1, splitting.except_axis)
    return rule(inputs, outputs, {"axis": _channel_axis(arguments["channels_last"])})


adjustment = partial(declare, family="configurable", inplace=True, split=_by_pixel)


def _amount(name: str, argument: Amount, given: Tensor | None, default: float) -> Tensor:
    def not_finite(position: int, sign: int) -> str:
        return f"{name} is {sign * float('inf')}, but must be finite"

    given = None if given is None else as_scalar(given, name).astype(dtypes.FLOAT64)
    if isinstance(argument, Tensor):
        return argument
    if argument is not None or given is None:
        return constant(default if argument is None else argument, dtypes.FLOAT64)
    launch("check_amount", given.dtype, amount=given, fault=Fault(Status.BAD_INPUT, not_finite))
    return given


def _adjust(image: Tensor, amount: Tensor, channels_last: bool, *, hue: bool) -> Tensor:
    axis, expected = _channel_axis(channels_last), "H, W, 3" if channels_last else "3, H, W"
    message = f"image has shape {image.shape}, but must be [{expected}] or [N, {expected}]"
    require(image.ndim in (3, 4), Status.BAD_RANK, message)
    require(image.shape[axis] == 3, Status.BAD_SHAPE, message)
    pixels = slices_over(image, [axis])
    y = pixels.empty(image.dtype)
    launch(
        "adjust_colours",
        image.dtype,
        x=pixels.collapse(image),
        y=y,
        outer=pixels.outer,
        inner=pixels.inner,
        amount=amount,
        hue=hue,
        may_overwrite=["x"],
    )
    return pixels.restore(y)


class _Pixels(NamedTuple):
    """An image as the gradient rules see it. The masks hold 1 and 0."""

    axis: int
    is_largest: Any
    is_smallest: Any
    value: Any
    chroma: Any  # 1 for a grey pixel
    is_grey: Any

    @classmethod
    def of(cls, image: Any, channels_last: bool) -> _Pixels:
        axis = _channel_axis(channels_last)
        masks = [ops.cast(ops.ismax(x, axis=axis), dtype=image.dtype) for x in (image, -image)]
        value = ops.reduce_max(image, axis=axis, keepdims=True)
        chroma = value - ops.reduce_min(image, axis=axis, keepdims=True)
        is_grey = ops.cast(chroma <= 0, dtype=image.dtype)
        return cls(axis, masks[0], masks[1], value, chroma + is_grey, is_grey)

    def total(self, x: Any) -> Any:
        return ops.reduce_sum(x, axis=self.axis, keepdims=True)

    @property
    def lean(self) -> Any:
        """+1 at the channel after the largest and -1 at the one before: they decide the hue."""
        after, before = (ops.roll(self.is_largest, shift=k, axis=self.axis) for k in (1, -1))
        return after - before

    def combine(self, grad: Any, direct: Any, by_value: Any, by_chroma: Any) -> Any:
        """The image's gradient, from what reaches the channels directly and through `v` and `c`."""
        through = self.is_largest * (by_value + by_chroma) - self.is_smallest * by_chroma
        return (direct + through) * (1 - self.is_grey) + grad * self.is_grey


def _hue_gradient(
    grad: Any, y: Any, image: Any, delta_input: Any, *, delta: Amount, channels_last: bool
) -> tuple[Any, Any]:
    before, after = _Pixels.of(image, channels_last), _Pixels.of(y, channels_last)
    # Only the middle channel of the result follows the hue, with a slope of c or -c.
    pull = after.total(grad * after.lean * (1 - after.is_smallest))
    drop, level = (y - before.value) / before.chroma, (image - before.value) / before.chroma
    by_chroma = before.total(grad * drop - pull * before.lean * level)
    grad_image = before.combine(grad, pull * before.lean, before.total(grad), by_chroma)
    if delta_input is None or delta is not None:
        return grad_image, None
    by_delta = 6 * pull * before.chroma * (1 - before.is_grey)
    return grad_image, first_element_gradient(delta_input, by_delta)


@adjustment(gradient=_hue_gradient)
def adjust_hue(
    image: Floats,
    delta_input: Raw | None = None,
    *,
    delta: Amount = None,
    channels_last: Flag = False,
) -> Tensor:
    """Turn the hue by `delta` full turns, 0 by default, keeping `v` and `c`.

    A third of a turn takes red to green, green to blue, and blue to red.

    libnd4j ignores the second input, and mixes up the pixels of batches and of channels-first
    images.

    >>> ops.adjust_hue([[[200, 0, 0]]], delta=0.5, channels_last=True)
    array([[[  0., 200., 200.]]])
    """
    return _adjust(image, _amount("delta_input", delta, delta_input, 0), channels_last, hue=True)


def _saturation_gradient(
    grad: Any, y: Any, image: Any, factor_input: Any, *, factor: Amount, channels_last: bool
) -> tuple[Any, Any]:
    pixels = _Pixels.of(image, channels_last)
    wanted: Any = 1 if factor is None else factor
    uses_input = factor is None and factor_input is not None
    if uses_input:
        wanted = ops.cast(factor_input.reshape(()), dtype=grad.dtype)
    limit = pixels.value / pixels.chroma
    stretch = ops.relu(ops.minimum(limit, wanted))
    by_stretch = pixels.total(grad * (image - pixels.value)) * (stretch > 0)
    by_limit = by_stretch * (limit < wanted) / pixels.chroma
    by_value = pixels.total(grad) * (1 - stretch) + by_limit
    grad_image = pixels.combine(grad, grad * stretch, by_value, -by_limit * limit)
    if not uses_input:
        return grad_image, None
    return grad_image, first_element_gradient(factor_input, by_stretch * (limit >= wanted))


@adjustment(gradient=_saturation_gradient)
def adjust_saturation(
    image: Floats,
    factor_input: Raw | None = None,
    *,
    factor: Amount = None,
    channels_last: Flag = False,
) -> Tensor:
    """Multiply the saturation by `factor`, 1 by default, keeping `v` and the hue.

        y = v - (v - x) * s * v / c,  s = clip(factor * c / v, 0, 1), or 0 if v <= 0

    libnd4j ignores the second input, defaults `factor` to 0, and mixes up the pixels of batches and
    of channels-first images.

    >>> ops.adjust_saturation([[[200, 100, 0]]], factor=0.5, channels_last=True)
    array([[[200., 150., 100.]]])
    """
    amount = _amount("factor_input", factor, factor_input, 1)
    return _adjust(image, amount, channels_last, hue=False)
