"""The activations, each as its value and its slope."""

from collections.abc import Callable
from typing import Any

import numpy as np

from declops.base.dtypes import Array, cast_scalar
from declops.testing.case import ELEMENTWISE_SHAPES, each_shape, reference
from declops.testing.differences import gradient_of

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def sigmoid(x: Array) -> Any:
    return np.exp(-np.logaddexp(0, -x))


def _rational_tanh(x: Array) -> tuple[Any, Any]:
    u = 2 * abs(x) / 3
    d = 1 + u + u**2 + 1.41645 * u**4
    slope = 1.7159 * (2 / 3) * (1 + 2 * u + 4 * 1.41645 * u**3) / d**2
    return 1.7159 * np.sign(x) * (1 - 1 / d), slope


def activation(
    name: str, value: Callable[..., Any], slope: Callable[..., Any], **varied: float
) -> None:
    """`varied` is an argument to try beside its default."""
    variants = [{}, varied] if varied else []
    reference(name, samples=each_shape(ELEMENTWISE_SHAPES, 1, *variants))(value)
    reference(f"{name}_bp", samples=each_shape(ELEMENTWISE_SHAPES, 2, *variants))(
        lambda x, grad, **arguments: grad * slope(x, **arguments)
    )


activation("cube", lambda x: x * x * x, lambda x: 3 * x**2)
activation(
    "relu",
    lambda x, min_value: np.maximum(x, min_value),
    lambda x, min_value: x > min_value,
    min_value=1.5,
)
activation(
    "relu6",
    lambda x, min_value: np.clip(x, min_value, 6),
    lambda x, min_value: (min_value < x) & (x < 6),
    min_value=-1.5,
)
activation(
    "lrelu",
    lambda x, alpha: np.where(x < 0, alpha * x, x),
    lambda x, alpha: np.where(x < 0, alpha, 1),
    alpha=-2.5,
)
activation(
    "thresholdedrelu",
    lambda x, theta: np.where(x > theta, x, 0),
    lambda x, theta: x > theta,
    theta=-0.5,
)
activation(
    "elu",
    lambda x, alpha: np.where(x >= 0, x, alpha * np.expm1(x)),
    lambda x, alpha: np.where(x >= 0, 1, alpha * np.exp(x)),
    alpha=0.5,
)
activation(
    "selu",
    lambda x: SELU_SCALE * np.where(x > 0, x, SELU_ALPHA * np.expm1(x)),
    lambda x: SELU_SCALE * np.where(x > 0, 1, SELU_ALPHA * np.exp(x)),
)
activation("sigmoid", sigmoid, lambda x: sigmoid(x) * sigmoid(-x))
activation("hardsigmoid", lambda x: np.clip(0.2 * x + 0.5, 0, 1), lambda x: 0.2 * (abs(x) <= 2.5))
activation("tanh", np.tanh, lambda x: np.cosh(x) ** -2)
activation("hardtanh", lambda x: np.clip(x, cast_scalar(-1, x.dtype), 1), lambda x: abs(x) <= 1)
activation("rectifiedtanh", lambda x: np.tanh(x).clip(0), lambda x: (x > 0) * np.cosh(x) ** -2)
activation("rationaltanh", lambda x: _rational_tanh(x)[0], lambda x: _rational_tanh(x)[1])
activation("softplus", lambda x: np.logaddexp(0, x), sigmoid)
activation("softsign", lambda x: x / (1 + abs(x)), lambda x: (1 + abs(x)) ** -2)


@reference(samples=each_shape(ELEMENTWISE_SHAPES[1:]))
def crelu(x: Array) -> Any:
    return np.concatenate([np.where(x > 0, x, 0), np.where(x < 0, -x, 0)], -1)


gradient_of("crelu")
