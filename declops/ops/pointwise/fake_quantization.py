"""Rounding floats to the levels of an integer type, for training a model that will be quantised.

The range from `low` to `high` is cut into `2^bits - 1` steps, or one fewer with `narrow_range`, and
is then moved so that 0 is one of its levels. `x` is clipped to that range and rounded to the
nearest level, halves up. The two ends must be finite, and `low` below `high`.

As in TensorFlow, the gradient ignores the rounding: `grad` goes to `x` within the range, and
outside it to the end that `x` was clipped to.
"""

from __future__ import annotations

from functools import partial
from typing import Annotated, Any, TypeAlias

from declops import ops
from declops.base.errors import OpError, Status
from declops.declaration import declare
from declops.ops.common.checks import check_min_rank, check_shape, require_all
from declops.ops.common.gradient_rules import unbroadcast
from declops.planning import Tensor, as_scalar, empty
from declops.schema import splitting
from declops.schema.annotations import I_ARG, BArg, Floats, Range, Setting

Bits: TypeAlias = Annotated[int, I_ARG, Range(2, 16)]

quantizing = partial(declare, family="configurable", kernel="composite", inplace=True)


def _levels(low: Any, high: Any, bits: int, narrow_range: bool) -> tuple[Any, Any, Any]:
    """The lowest level, the highest, and the step between neighbours."""
    count = 2**bits - 1 - narrow_range
    step = (high - low) / count
    below_zero = ops.floor(ops.clipbyvalue(-low / step, min_value=0, max_value=count) + 0.5)
    return -below_zero * step, (count - below_zero) * step, step


def _quantized(x: Tensor, low: Tensor, high: Tensor, bits: int, narrow_range: bool) -> Tensor:
    require_all((low < high) * ops.isfinite(high - low), "the range is empty or not finite")
    low, high, step = _levels(low, high, bits, narrow_range)
    levels = ops.floor((ops.minimum(ops.maximum(x, low), high) - low) / step + 0.5)
    y: Tensor = levels * step + low
    return y


def _straight_through(grad: Any, y: Any, x: Any, *inputs: Any, **arguments: Any) -> list[Any]:
    ends = [
        arguments[name] if end is None else end.reshape(()) if end.size == 1 else end
        for name, end in zip(("low", "high"), inputs, strict=True)
    ]
    low, high, _ = _levels(ends[0], ends[1], arguments["bits"], arguments["narrow_range"])
    clipped = x < low, x > high
    of_ends = [
        None if given is None else unbroadcast(ops.where(mask, grad, 0), end).reshape(given.shape)
        for given, end, mask in zip(inputs, ends, clipped, strict=True)
    ]
    return [ops.where(ops.boolean_or(*clipped), 0, grad), *of_ends]


def _end(given: Tensor | None, argument: Setting | None, name: str, x: Tensor) -> Tensor:
    if given is not None:
        return as_scalar(given, name)
    if argument is None:
        raise OpError(Status.BAD_PARAMS, f"{name} is needed, as an argument or as an input")
    return empty([], x.dtype).assign(argument)


@quantizing(
    aliases=["fake_quant_with_min_max_args"],
    gradient=_straight_through,
    split=splitting.of_first(1),
)
def fake_quant_with_min_max_vars(
    x: Floats,
    low_input: Floats | None = None,
    high_input: Floats | None = None,
    *,
    low: Setting | None = None,
    high: Setting | None = None,
    bits: Bits = 8,
    narrow_range: BArg = False,
) -> Tensor:
    """`x` rounded to the levels of one range. The scalar inputs win over the arguments.

    >>> ops.fake_quant_with_min_max_vars([-5.0, 0.7, 1.4, 9.0], low=-1, high=2, bits=2)
    array([-1.,  1.,  1.,  2.])
    """
    ends = _end(low_input, low, "low", x), _end(high_input, high, "high", x)
    return _quantized(x, *ends, bits, narrow_range)


@quantizing(
    aliases=["fake_quant_with_min_max_args_per_channel"],
    gradient=_straight_through,
    split=splitting.except_last(1),
)
def fake_quant_with_min_max_vars_per_channel(
    x: Floats, low: Floats, high: Floats, *, bits: Bits = 8, narrow_range: BArg = False
) -> Tensor:
    """`x`, which is [..., C], rounded to the levels of a range for each channel.

    >>> ops.fake_quant_with_min_max_vars_per_channel([[1.4, 1.4]], [0, 0], [3, 6], bits=2)
    array([[1., 2.]])
    """
    check_min_rank(x, 1)
    check_shape(low, x.shape[-1:], "low")
    check_shape(high, x.shape[-1:], "high")
    return _quantized(x, low, high, bits, narrow_range)
