"""What the elementwise functions and the activations have in common."""

import math
from functools import partial
from typing import Any

import numpy as np

from declops.base.dtypes import UINT16, bits_of, is_float
from declops.declaration import declare
from declops.ops.common.checks import check_grad
from declops.planning import Tensor, elementwise
from declops.schema import splitting
from declops.schema.descriptor import Trait

function = partial(declare, inplace=True, split=splitting.elementwise)
activation = partial(function, family="configurable", traits=Trait.ACTIVATION)
monotonic_activation = partial(activation, traits=Trait.ACTIVATION | Trait.MONOTONIC)
activation_bp = partial(function, family="configurable", outputs=["grad_x"])

# The time of a formula with an exponential in it, as a multiple of an addition's.
TRANSCENDENTAL = 4
HALF_SIGN, HALF_MAGNITUDE = 0x8000, 0x7FFF


def bounds_for(x: Tensor, low: Any, high: Any = math.inf) -> tuple[Any, Any]:
    """The bounds of a clip. One that no element of `x` can reach is moved to the end of its type,
    so that it does not turn integers into floats."""
    if is_float(x.dtype):
        return low, high
    limits = np.iinfo(x.dtype)
    return max(low, min(limits.min, high)), min(high, max(limits.max, low))


def on_half_bits(formula: str, *halves: Tensor | int) -> Tensor:
    """An integer formula on the bits of 16-bit floats, to change their signs without widening."""
    bits = [x.reinterpret(UINT16) if isinstance(x, Tensor) else x for x in halves]
    dtype = next(x.dtype for x in halves if isinstance(x, Tensor))
    return elementwise(formula, *bits).reinterpret(dtype)


def magnitudes(x: Tensor) -> Tensor:
    """`abs(x)`, unsigned for integers: no signed type holds the magnitude of its lowest value."""
    y = abs(x)
    return y.reinterpret(bits_of(y.dtype)) if y.dtype.kind == "i" else y


def backward(
    formula: str, x: Tensor, grad: Tensor, *arguments: Tensor | float, cost: int = 1
) -> Tensor:
    check_grad(grad, x)
    return elementwise(formula, x, grad, *arguments, cost=cost)


def typed_like(x: Any, setting: Any) -> Any:
    """A setting as a factor or a term of `x`, which leaves that its type, as a number would."""
    return setting.astype(x.dtype) if isinstance(setting, Tensor) else setting


def is_zero(setting: Tensor | float) -> bool:
    """For one that is declared as `SettingUnlessZero`."""
    return not isinstance(setting, Tensor) and setting == 0
