"""What the elementwise functions and the activations have in common."""

from functools import partial

from declops import splitting
from declops.declaration import declare
from declops.ops._checks import check_grad
from declops.planning import Tensor, elementwise

function = partial(declare, inplace=True, split=splitting.elementwise)
activation = partial(function, family="configurable")
activation_bp = partial(activation, outputs=["grad_x"])

# The time of a formula with an exponential in it, as a multiple of an addition's.
TRANSCENDENTAL = 4


def backward(formula: str, x: Tensor, grad: Tensor, *arguments: float, cost: int = 1) -> Tensor:
    check_grad(grad, x)
    return elementwise(formula, x, grad, *arguments, cost=cost)
