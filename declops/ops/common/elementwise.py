"""What the elementwise functions and the activations have in common."""

import math
from functools import partial

import numpy as np

from declops.base.dtypes import is_float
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


def bounds_for(x: Tensor, low: float, high: float = math.inf) -> tuple[float, float]:
    """The bounds of a clip. One that no element of `x` can reach is moved to the end of its type,
    so that it does not turn integers into floats."""
    if is_float(x.dtype):
        return low, high
    limits = np.iinfo(x.dtype)
    return max(low, min(limits.min, high)), min(high, max(limits.max, low))


def backward(formula: str, x: Tensor, grad: Tensor, *arguments: float, cost: int = 1) -> Tensor:
    check_grad(grad, x)
    return elementwise(formula, x, grad, *arguments, cost=cost)
