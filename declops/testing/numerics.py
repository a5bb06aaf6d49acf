"""The checks of gradients, and of values at the ends of a type's range."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from declops.base.dtypes import is_float
from declops.base.errors import OpError
from declops.base.rng import replaying
from declops.graph.rules import op_vjp
from declops.ops.common.gradients import input_gradients
from declops.schema.descriptor import Trait
from declops.schema.inputs import PROMOTING
from declops.testing.case import Draw
from declops.testing.comparing import as_outputs, assert_close, expect
from declops.testing.differences import is_float64, slope_along
from declops.testing.trial import SEED, Trial

# Powers of two: near the top of float32's range, and either side of what can be squared in it.
_EXTREMES = (127, 70, -70, -100)
_FITS = 1e-33, 1e38


def _is_float(x: Any) -> bool:
    return x is not None and is_float(x.dtype)


def is_differentiable(trial: Trial) -> bool:
    has_floats = any(map(is_float64, trial.inputs)) and any(map(is_float64, trial.results))
    return bool(trial.op.descriptor.gradient) and has_floats


def _gradients(trial: Trial, inputs: Sequence[Any], grads: Sequence[Any]) -> list[Any]:
    """As `declops.grad` finds them."""
    outputs, wanted = trial.run(inputs), list(map(_is_float, inputs))
    with replaying(SEED):
        found = op_vjp(trial.op, inputs, trial.arguments, outputs, grads, wanted)
    return as_outputs([grad if yes else None for grad, yes in zip(found, wanted, strict=True)])


def _as_type(arrays: Sequence[Any], dtype: str) -> list[Any]:
    return [x.astype(dtype) if _is_float(x) else x for x in arrays]


def check_gradient(trial: Trial) -> bool:
    """The declared gradient against differences of the op itself, along random directions."""
    # In a large sample, some step would cross a kink.
    if not (is_differentiable(trial) and trial.is_small and trial.case.has_slope):
        return False
    draw = Draw(1)
    grads = [draw.normal(*y.shape) if is_float64(y) else None for y in trial.results]
    with replaying(SEED):
        found = input_gradients(trial.op, trial.inputs, trial.arguments, trial.results, grads)
    for k, (x, gradient) in enumerate(zip(trial.inputs, found, strict=True)):
        if not is_float64(x) or (gradient is None and trial.operands[k].kind not in PROMOTING):
            continue
        gradient = np.zeros_like(x) if gradient is None else gradient
        expect(gradient.shape == x.shape, f"the gradient of input {k} has shape {gradient.shape}")
        direction = draw.normal(*x.shape)
        terms = gradient * direction
        slope = slope_along(trial.run, trial.inputs, grads, k, direction)
        agrees = abs(terms.sum() - slope) <= 1e-5 * (np.abs(terms).sum() + 0.1)
        expect(agrees, f"input {k} has the slope {slope}, but its gradient gives {terms.sum()}")
    return True


def check_float16_gradient(trial: Trial) -> bool:
    """It is the float64 gradient rounded, on the large samples too, where counts and sums would
    leave float16's range."""
    if not is_differentiable(trial):
        return False
    inputs, draw = trial.retyped("float16"), Draw(1)
    grads = [
        draw.normal(*y.shape).astype("f2") if _is_float(y) else None for y in trial.run(inputs)
    ]
    expected = _gradients(trial, _as_type(inputs, "float64"), _as_type(grads, "float64"))
    for got, wanted in zip(_gradients(trial, inputs, grads), expected, strict=True):
        # Scaled up, so that the comparison's floor does not excuse small gradients.
        if wanted is not None and (peak := np.abs(wanted[np.isfinite(wanted)]).max(initial=0)):
            scale = min(max(peak, 2.0**-14), 1)
            assert_close(got / scale, wanted / scale, trial.tolerance(inputs))
    return True


def check_unused_elements(trial: Trial) -> bool:
    """An element of an elementwise op whose gradient is 0 passes back 0, even if it is NaN."""
    if not is_differentiable(trial) or Trait.ELEMENTWISE not in trial.op.descriptor._traits:
        return False
    inputs = trial.each(lambda x: np.full_like(x, np.nan) if is_float64(x) else x)
    try:
        found = _gradients(trial, inputs, trial.each(np.zeros_like, trial.results))
    except OpError:
        return False
    expect(not any(grad.any() for grad in found if grad is not None), f"the gradients are {found}")
    return True


def _expect_kept(what: str, results: Sequence[Any], exact: Sequence[Any]) -> None:
    """Cancellation aside, nothing that fits float32 may be lost to overflow or underflow."""
    for k, (got, wanted) in enumerate(zip(results, exact, strict=True)):
        if _is_float(got) and got.size and _FITS[0] < np.abs(wanted).max() < _FITS[1]:
            expect(np.isfinite(got).all(), f"{what} {k} overflows, though it fits")
            expect(got.any(), f"{what} {k} underflows, though it fits")


def check_extremes(trial: Trial) -> bool:
    """With the first input huge or tiny, float32 against float64, for which that is ordinary."""
    first: Any = trial.inputs[0] if trial.inputs else None
    is_data = is_float64(first) and first.any() and np.isfinite(first).all()
    if not (trial.case.extremes and trial.is_small and is_data):
        return False
    for exponent in _EXTREMES:
        inputs = trial.each(lambda x: np.asarray(abs(x)) if is_float64(x) else x)
        inputs[0] = np.asarray(inputs[0] / inputs[0].max() * 2.0**exponent)
        narrow = _as_type(inputs, "float32")
        wide = _as_type(narrow, "float64")
        try:
            results, exact = trial.run(narrow), trial.run(wide)
        except OpError:
            continue
        _expect_kept(f"at 2^{exponent}, output", results, exact)
        if is_differentiable(trial):
            found = [
                _gradients(trial, each, trial.each(np.ones_like, outputs))[:1]
                for each, outputs in [(narrow, results), (wide, exact)]
            ]
            _expect_kept(f"at 2^{exponent}, gradient", *found)
    return True
