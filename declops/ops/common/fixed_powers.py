"""`x ** 2` and its kin in a graph, where the exponent is known, by products and a square root."""

from typing import Any

from declops.declaration import declare
from declops.planning import Tensor, elementwise
from declops.schema import splitting
from declops.schema.annotations import Floats
from declops.schema.descriptor import Trait

_MAX_EXPONENT = 4  # the error grows by half an ulp with each product


def is_cheap(exponent: float) -> bool:
    return 0 < abs(exponent) <= _MAX_EXPONENT and exponent % 0.5 == 0


def _gradient(grad: Any, y: Any, x: Any, *, exponent: float) -> Any:
    if exponent in (1, 2):
        return grad if exponent == 1 else grad * x * 2
    return grad * fixed_power(x, exponent=exponent - 1) * exponent


@declare(gradient=_gradient, split=splitting.elementwise, traits=Trait.INTERNAL)
def fixed_power(x: Floats, *, exponent: float) -> Tensor:
    if not is_cheap(exponent):
        return elementwise("power", x, exponent, cost=16)
    whole, half = divmod(abs(exponent), 1)
    base = abs(x) if half else x
    y = elementwise("power_of_a_half", x, cost=2) if half else x
    for _ in range(int(whole) - (not half)):
        y = y * base
    return 1 / y if exponent < 0 else y
