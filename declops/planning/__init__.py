"""A planner runs once, on symbolic tensors, and leaves a program that runs in one C call."""

from declops.planning.indices import as_indices, as_scalar, integer_in, integers_in
from declops.planning.launching import Strided, choose, elementwise, launch, random_key
from declops.planning.steps import Fault
from declops.planning.tensor import Tensor, constant, empty, full, shapes_only

__all__ = [
    "Fault",
    "Strided",
    "Tensor",
    "as_indices",
    "as_scalar",
    "choose",
    "constant",
    "elementwise",
    "empty",
    "full",
    "integer_in",
    "integers_in",
    "launch",
    "random_key",
    "shapes_only",
]
