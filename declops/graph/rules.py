"""Applying an op's gradient rule, with what `grad` promises for every op."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from declops import ops
from declops.base import dtypes
from declops.base.layouts import Shape
from declops.op import Op
from declops.ops.common.gradient_rules import masked, unbroadcast
from declops.ops.common.gradients import input_gradients
from declops.schema.descriptor import Trait


def op_vjp(
    op: Op[Any],
    inputs: Sequence[Any],
    arguments: Mapping[str, Any],
    outputs: Sequence[Any],
    grads: Sequence[Any],
    wanted: Sequence[bool],
) -> list[Any]:
    """The gradient of each wanted input, or None. That of a 16-bit input is left in float32."""
    if any(map(_is_half, inputs)):
        # The outputs are rounded too, and may have overflowed where the gradient does not.
        inputs = list(map(widened, inputs))
        outputs = op.execute(inputs, **arguments)
    grads = list(map(widened, grads))
    traits = op.descriptor._traits
    if Trait.ELEMENTWISE not in traits or Trait.LINEAR in traits:
        return input_gradients(op, inputs, arguments, outputs, grads)

    # An element that nothing depends on passes back 0, even where the slope is infinite or NaN.
    # That has to be settled for each element, before a broadcast input's gradient is summed.
    used = grads[0] if len(grads) == 1 else ops.mergemax(*map(abs, grads))
    pairs = zip(inputs, wanted, strict=True)
    stretched = [_broadcast(x, used.shape) if is_wanted else x for x, is_wanted in pairs]
    found = input_gradients(op, stretched, arguments, outputs, grads)
    return [
        _summed(masked(grad, used), x) if is_wanted and grad is not None else None
        for grad, x, is_wanted in zip(found, inputs, wanted, strict=True)
    ]


def _is_half(x: Any) -> bool:
    return x is not None and dtypes.is_half(x.dtype)


def widened(x: Any) -> Any:
    return ops.cast(x, dtype=dtypes.FLOAT32) if _is_half(x) else x


def _broadcast(x: Any, shape: Shape) -> Any:
    if x.shape == shape:
        return x
    x = x.reshape(()) if x.ndim > len(shape) else x  # some ops take one element at any rank
    return np.broadcast_to(x, shape) if type(x) is np.ndarray else x.broadcast_to(shape)


def _summed(grad: Any, x: Any) -> Any:
    """Undo `_broadcast`."""
    return ops.reduce_sum(grad).reshape(x.shape) if x.ndim > grad.ndim else unbroadcast(grad, x)
