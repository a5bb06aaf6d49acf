"""The optimisers' steps, from their papers."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import ELEMENTWISE_SHAPES, Draw, Sample, reference

_ADAM = {"learning_rate": 0.3, "beta1": 0.9, "beta2": 0.99, "epsilon": 0.01, "iteration": 4}


def _updater(states: int, **settings: float) -> Callable[[Callable[..., Any]], None]:
    """Define an op by a function of the gradient, the states and the settings."""

    def samples(draw: Draw) -> Iterator[Sample]:
        for shape in ELEMENTWISE_SHAPES:
            yield Sample(3 * draw.normal(*shape), *draw.uniform(1, 3, states, *shape), **settings)
        scalars = np.array(list(settings.values()), np.float32)
        yield Sample(draw.normal(9), *draw.uniform(1, 3, states, 9), *scalars)

    def define(step: Callable[..., Any]) -> None:
        # A state of squares cannot hold those of an extreme gradient.
        @reference(step.__name__, samples=samples, extremes=False)
        def with_settings(*inputs: Array, **arguments: Any) -> Any:
            return step(*inputs, *list(arguments.values())[len(inputs) - states - 1 :])

    return define


@_updater(0, learning_rate=0.3)
def sgd_updater(g: Any, rate: Any) -> Any:
    return rate * g


@_updater(1, learning_rate=0.3, momentum=0.9)
def nesterovs_updater(g: Any, v: Any, rate: Any, momentum: Any) -> Any:
    new = momentum * v - rate * g
    return momentum * v - (1 + momentum) * new, new


@_updater(1, learning_rate=0.3, epsilon=0.01)
def ada_grad_updater(g: Any, h: Any, rate: Any, epsilon: Any) -> Any:
    return rate * g / (np.sqrt(h + g**2) + epsilon), h + g**2


def _towards(target: Any, average: Any, decay: Any) -> Any:
    return target + decay * (average - target)


@_updater(1, learning_rate=0.3, decay=0.9, epsilon=0.01)
def rms_prop_updater(g: Any, s: Any, rate: Any, decay: Any, epsilon: Any) -> Any:
    s = _towards(g**2, s, decay)
    return rate * g / (np.sqrt(s) + epsilon), s


@_updater(2, decay=0.9, epsilon=0.01)
def ada_delta_updater(g: Any, s: Any, d: Any, decay: Any, epsilon: Any) -> Any:
    s = _towards(g**2, s, decay)
    update = g * np.sqrt((d + epsilon) / (s + epsilon))
    return update, s, _towards(update**2, d, decay)


def _adam_step(m: Any, v: Any, rate: Any, beta1: Any, beta2: Any, epsilon: Any, t: Any) -> Any:
    return rate * np.sqrt(1 - beta2 ** (t + 1)) / (1 - beta1 ** (t + 1)) * m / (v**0.5 + epsilon)


@_updater(2, **_ADAM)
def adam_updater(g: Any, v: Any, m: Any, *settings: Any) -> Any:
    m, v = _towards(g, m, settings[1]), _towards(g**2, v, settings[2])
    return _adam_step(m, v, *settings), v, m


@_updater(3, **_ADAM)
def ams_grad_updater(g: Any, v: Any, m: Any, h: Any, *settings: Any) -> Any:
    m, v = _towards(g, m, settings[1]), _towards(g**2, v, settings[2])
    return _adam_step(m, np.maximum(h, v), *settings), v, m, np.maximum(h, v)


@_updater(2, **_ADAM)
def ada_max_updater(g: Any, w: Any, m: Any, *settings: Any) -> Any:
    rate, beta1, beta2, _, t = settings
    m, w = _towards(g, m, beta1), np.maximum(beta2 * w, abs(g)) + 1e-32
    return rate / (1 - beta1 ** (t + 1)) * m / w, w, m


@_updater(2, **_ADAM)
def nadam_updater(g: Any, v: Any, m: Any, *settings: Any) -> Any:
    rate, beta1, beta2, epsilon, t = settings
    m, v = _towards(g, m, beta1), _towards(g**2, v, beta2)
    return _adam_step(_towards(g, m, beta1), v, rate, beta1, 0, epsilon, t), v, m


@_updater(2, **_ADAM)
def adabelief_updater(g: Any, s: Any, m: Any, *settings: Any) -> Any:
    m = _towards(g, m, settings[1])
    s = _towards((g - m) ** 2, s, settings[2]) + settings[3]
    return _adam_step(m, s, *settings), s, m
