"""Elementwise ops, by their slopes."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from declops.graph.numpy_api.table import cast, ops
from declops.graph.second_order.table import Seeded, definition, tangent, times

_PIECEWISE_LINEAR = "abs", "relu", "relu6", "lrelu", "thresholdedrelu", "hardsigmoid", "hardtanh"
_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


@tangent(*[f"{name}_bp" for name in _PIECEWISE_LINEAR], is_flat=True)
def _own_transpose(kernel: Seeded, directions: Any, x: Any, **arguments: Any) -> Any:
    return kernel.op(x, directions[0], **arguments)


@tangent("maximum_bp", "minimum_bp", is_flat=True)
def _winner(kernel: Seeded, directions: Any, x: Any, y: Any) -> Any:
    shares = kernel.op(*np.broadcast_arrays(x, y), 1)
    terms = [times(*pair) for pair in zip(directions, shares, strict=True) if pair[0] is not None]
    return functools.reduce(operator.add, terms)


def _enter(name: str, *slopes: Callable[..., Any]) -> None:
    """With a slope for each input."""

    @tangent(f"{name}_bp")
    def change(kernel: Seeded, directions: Any, *primals: Any, **arguments: Any) -> Any:
        shape = np.broadcast_shapes(*(x.shape for x in primals))
        terms = [
            times(direction, cast(slope(*primals, **arguments), direction.dtype))
            for direction, slope in zip(directions, slopes, strict=True)
            if direction is not None
        ]
        total = functools.reduce(operator.add, terms)
        return total if total.shape == shape else np.broadcast_to(total, shape)


def _bell(x: Any) -> Any:
    return ops.sigmoid(x) * ops.sigmoid(-x)


def _gelu(x: Any, approximate: str) -> Any:
    if approximate == "none":
        return ops.ndtr(x) + x * np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
    scale, cubic = math.sqrt(8 / math.pi), 0.044715
    u = scale * x * (1 + cubic * x * x)
    return ops.sigmoid(u) + x * _bell(u) * scale * (1 + 3 * cubic * x * x)


def _rational_tanh(x: Any) -> Any:
    u = abs(x) * (2 / 3)
    return 1.7159 * 2 / 3 * (1 + 2 * u + 4 * 1.41645 * u**3) / (1 + u + u**2 + 1.41645 * u**4) ** 2


_enter("sigmoid", _bell)
_enter("tanh", lambda x: 4 * _bell(2 * x))
_enter("rectifiedtanh", lambda x: np.where(x > 0, 4 * _bell(2 * x), 0))
_enter("rationaltanh", _rational_tanh)
_enter("softsign", lambda x: (1 + abs(x)) ** -2)
_enter("softplus", ops.sigmoid)
_enter("silu", lambda x: ops.sigmoid(x) + x * _bell(x))
_enter("gelu", _gelu)
_enter("elu", lambda x, alpha: np.where(x < 0, alpha * np.exp(x), 1))
_enter("selu", lambda x: _SELU_SCALE * np.where(x > 0, 1, _SELU_ALPHA * np.exp(x)))
_enter("cube", lambda x: 3 * x * x)

_enter("multiply", lambda x, y: y, lambda x, y: x)
_enter("divide", lambda x, y: 1 / y, lambda x, y: -(x / y) / y)
_enter("squaredsubtract", lambda x, y: 2 * (x - y), lambda x, y: 2 * (y - x))
_enter(
    "tf_atan2",
    lambda y, x: x / np.hypot(x, y) / np.hypot(x, y),
    lambda y, x: -y / np.hypot(x, y) / np.hypot(x, y),
)
_enter(
    "power",
    lambda x, y: np.where((x == 0) & (y == 0), 0, y * x ** (y - 1)),
    lambda x, y: np.where((x == 0) & (y >= 0), 0, x**y * np.log(x)),
)


@definition("prelu_bp")
def _prelu(x: Any, alpha: Any, *, shared_axes: Any) -> Any:
    shared = {0, *(axis % x.ndim for axis in shared_axes)}
    slopes = alpha.reshape([1 if axis in shared else n for axis, n in enumerate(x.shape)])
    return np.where(x < 0, slopes * x, x)


@definition("crelu_bp")
def _crelu(x: Any) -> Any:
    return np.concatenate([ops.relu(x), ops.relu(-x)], -1)


def _by_differences(function: Any, place: int, scale: Callable[[Any], Any]) -> Callable[..., Any]:
    """A slope that has no closed form, as its kernel finds it."""

    def slope(*primals: Any) -> Any:
        wide = [cast(x, float) for x in primals]
        step = ops.stop_gradient(scale(wide[place]) * 2.0**-9)

        def moved(k: int) -> Any:
            return function(*wide[:place], wide[place] + k * step, *wide[place + 1 :])

        return (8 * (moved(1) - moved(-1)) - (moved(2) - moved(-2))) / (12 * step)

    return slope


def _width(a: Any) -> Any:
    return a / np.sqrt(1 + a)


def _beta_density(a: Any, b: Any, x: Any) -> Any:
    log_beta = ops.lgamma(a) + ops.lgamma(b) - ops.lgamma(a + b)
    return np.exp((a - 1) * np.log(x) + (b - 1) * np.log1p(-x) - log_beta)


_enter("betainc", *[_by_differences(ops.betainc, k, _width) for k in (0, 1)], _beta_density)
_enter(
    "igamma",
    _by_differences(ops.igamma, 0, _width),
    lambda a, x: np.exp((a - 1) * np.log(x) - x - ops.lgamma(a)),
)
_enter(
    "zeta", _by_differences(ops.zeta, 0, lambda x: 1 - 1 / x), lambda x, q: -x * ops.zeta(x + 1, q)
)
