"""Activations that scale `x` by a gate between 0 and 1, with the meaning that PyTorch gives them.

They keep their relative accuracy far into the negative tail. A gradient op takes `x` and then
`grad`, which has the shape of `x` or is 0-d. At an infinity each takes its limit.
"""

from __future__ import annotations

from typing import Literal

from declops.ops.common.elementwise import TRANSCENDENTAL, backward, function
from declops.planning import Tensor, elementwise
from declops.schema.annotations import Floats
from declops.schema.descriptor import Trait

_GELU_FORMULAS = {"none": "gelu", "tanh": "gelu_tanh"}


@function(traits=Trait.ACTIVATION, gradient="gelu_bp")
def gelu(x: Floats, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    """The Gaussian error linear unit.

        y = x * (1 + erf(x / sqrt(2))) / 2

    With `approximate="tanh"`, `tanh(sqrt(2 / π) * (x + 0.044715x³))` stands in for the `erf`.

    >>> ops.gelu([0.0, 1.0, 10.0])
    array([ 0.        ,  0.84134475, 10.        ])
    """
    return elementwise(_GELU_FORMULAS[approximate], x, cost=2 * TRANSCENDENTAL)


@function(outputs=["grad_x"])
def gelu_bp(x: Floats, grad: Floats, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    """The gradient of `gelu`.

        grad_x = grad * (gate(x) + x * gate'(x)),  where gelu(x) = x * gate(x)

    >>> ops.gelu_bp([-np.inf, 0.0, np.inf], 1.0)
    array([0. , 0.5, 1. ])
    """
    return backward(f"{_GELU_FORMULAS[approximate]}_bp", x, grad, cost=2 * TRANSCENDENTAL)


@function(traits=Trait.ACTIVATION, gradient="silu_bp")
def silu(x: Floats) -> Tensor:
    """The sigmoid linear unit, also known as swish.

        y = x * sigmoid(x)

    >>> ops.silu([0.0, 1.0, 100.0])
    array([  0.        ,   0.73105858, 100.        ])
    """
    return elementwise("silu", x, cost=TRANSCENDENTAL)


@function(outputs=["grad_x"])
def silu_bp(x: Floats, grad: Floats) -> Tensor:
    """The gradient of `silu`.

        grad_x = grad * sigmoid(x) * (1 + x * sigmoid(-x))

    >>> ops.silu_bp([-np.inf, 0.0, np.inf], 1.0)
    array([0. , 0.5, 1. ])
    """
    return backward("silu_bp", x, grad, cost=2 * TRANSCENDENTAL)
