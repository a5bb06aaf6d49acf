"""The checks of an op under nested derivatives, and under `vmap`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from declops.base.errors import OpError, Status
from declops.base.trees import tree_map
from declops.graph import jvp, vjp, vmap
from declops.schema.inputs import PROMOTING
from declops.testing.case import Draw
from declops.testing.comparing import assert_close, expect
from declops.testing.differences import STEP, is_float64
from declops.testing.numerics import is_differentiable
from declops.testing.trial import SEED, Trial

_MAX_ELEMENTS = 2_000


def _is_tiny(trial: Trial) -> bool:
    return sum(x.size for x in trial.inputs if x is not None) <= _MAX_ELEMENTS


def _of_some(trial: Trial, places: Sequence[int]) -> Callable[..., list[Any]]:
    """The op as a function of these inputs."""

    def function(*arrays: Any) -> list[Any]:
        given = dict(zip(places, arrays, strict=True))
        inputs = [given.get(k, x) for k, x in enumerate(trial.inputs)]
        rng = SEED if trial.op.descriptor.uses_rng else None
        ys = trial.op.execute(inputs, rng=rng, **trial.arguments)
        return [y for y, known in zip(ys, trial.results, strict=True) if known is not None]

    return function


def _data(trial: Trial) -> list[int]:
    """The places of the floats that are no indices or sizes."""
    floats = [k for k, x in enumerate(trial.inputs) if is_float64(x)]
    has_fractions = [k for k in floats if (trial.inputs[k] != np.rint(trial.inputs[k])).any()]
    return [k for k in floats if trial.operands[k].kind in PROMOTING or k in has_fractions]


def check_second_derivative(trial: Trial) -> bool:
    """The gradient's own derivative, by the inputs and by the outputs' gradients at once, against
    differences of that gradient."""
    if not (is_differentiable(trial) and _is_tiny(trial) and trial.case.has_slope):
        return False
    if not (places := _data(trial)):
        return False
    function, draw = _of_some(trial, places), Draw(2)

    def gradient(primals: list[Any], grads: list[Any]) -> Any:
        return vjp(function, *primals)[1](grads)

    results = [y for y in trial.results if y is not None]
    grads = [draw.normal(*y.shape) if is_float64(y) else None for y in results]
    point = [trial.inputs[k] for k in places], grads
    direction = tree_map(lambda x: draw.normal(*x.shape), point)

    def moved(step: float) -> Any:
        return gradient(*tree_map(lambda x, v: x + step * v, point, direction))

    try:
        ahead, behind = moved(STEP), moved(-STEP)
    except OpError:  # the sample is at the edge of the op's domain
        return False
    try:
        _, changes = jvp(gradient, point, direction)
    except OpError as error:
        if error.status is Status.BAD_GRADIENTS and not trial.op._is_builtin:
            return False  # a user's `_bp` op need not have a gradient
        raise
    for k, change, a, b in zip(places, changes, ahead, behind, strict=True):
        slope, is_finite = (a - b) / (2 * STEP), np.isfinite(a - b)
        miss = np.abs(change - slope).max(initial=0, where=is_finite)
        scale = np.abs(slope).max(initial=0, where=is_finite) + 0.1
        expect(miss <= 1e-4 * scale, f"the second derivative by input {k} is off by {miss}")
    return True


def check_vmap(trial: Trial) -> bool:
    """With the first input mapped, with the last, and with all, against a call for each example."""
    places, draw = _data(trial), Draw(3)
    if not (places and _is_tiny(trial)):
        return False
    for chosen in {(places[0],), (places[-1],), (*places,)}:
        function = _of_some(trial, chosen)
        # Another example that the op takes: a common factor keeps symmetry, signs and order.
        stacks = [np.stack([x := trial.inputs[k], x * draw.uniform(0.8, 0.9), x]) for k in chosen]
        try:
            rows = [function(*xs) for xs in zip(*stacks, strict=True)]
            expected = [np.stack(ys) for ys in zip(*rows, strict=True)]
        except ValueError:  # the values decide the shapes
            continue
        assert_close(vmap(function)(*stacks), expected, trial.tolerance(expected))
    return True
