"""The gated activations, by their textbook formulas."""

import math
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import ELEMENTWISE_SHAPES, each_shape, reference
from declops.testing.cases.pointwise.activations import activation, sigmoid
from declops.testing.cases.pointwise.elementary import erfc
from declops.testing.differences import gradient_of


@reference(samples=each_shape(ELEMENTWISE_SHAPES, 1, {}, {"approximate": "tanh"}))
def gelu(x: Array, *, approximate: str) -> Any:
    if approximate == "tanh":
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * erfc(-x / math.sqrt(2)) / 2


gradient_of("gelu")
activation("silu", lambda x: x * sigmoid(x), lambda x: sigmoid(x) * (1 + x * sigmoid(-x)))
