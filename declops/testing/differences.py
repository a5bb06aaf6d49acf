"""Gradients by central differences, as an independent check of the declared ones."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.registry import registry
from declops.schema.inputs import arrange
from declops.testing.case import CASES, Case, Draw, Sample
from declops.testing.comparing import as_outputs

STEP = 1e-6
# The error of a difference, as a multiple of the float64 tolerance.
DIFFERENCE_TOLERANCE = 2e5
# An element-by-element gradient costs two evaluations each, so only small samples get one.
MAX_ELEMENTS = 600


def is_float64(x: Any) -> bool:
    return x is not None and x.dtype == np.float64


def _moved(a: Array, b: Array) -> Any:
    """An output that stays infinite or NaN has no slope to add."""
    return (a != b) & ~(np.isnan(a) & np.isnan(b))


def slope_along(
    function: Callable[[Sequence[Any]], Any],
    inputs: Sequence[Any],
    grads: Sequence[Any],
    which: int,
    direction: Array,
) -> float:
    """The derivative of sum(grads * outputs) as input `which` moves in `direction`."""

    def outputs_at(step: float) -> list[Any]:
        moved = [x + step * direction if k == which else x for k, x in enumerate(inputs)]
        return as_outputs(function([x if x is None else np.asarray(x) for x in moved]))

    triples = zip(grads, outputs_at(STEP), outputs_at(-STEP), strict=False)
    with np.errstate(invalid="ignore"):
        changes = [
            np.asarray(g * (a - b))[_moved(a, b)].sum() for g, a, b in triples if g is not None
        ]
    return float(sum(changes)) / (2 * STEP)


def gradient_by_differences(
    function: Callable[[Sequence[Any]], Any],
    inputs: Sequence[Any],
    grads: Sequence[Any],
    which: int,
) -> Array:
    """The same slope, for each element of that input."""
    shape, size = inputs[which].shape, inputs[which].size
    directions = np.eye(size).reshape(size, *shape)
    return np.reshape(
        [slope_along(function, inputs, grads, which, each) for each in directions], shape
    )


def evaluate(name: str, inputs: Sequence[Any], arguments: Mapping[str, Any]) -> list[Any]:
    """The reference of an op, with defaults filled in."""
    descriptor = registry[name].descriptor
    defaults = {each.name: each.default for each in descriptor.arguments}
    converted = {
        each.name: each._convert(arguments[each.name])
        for each in descriptor.arguments
        if arguments.get(each.name) is not None
    }
    arranged, _ = arrange(descriptor, list(inputs), {})
    with np.errstate(all="ignore"):
        return as_outputs(CASES[name].reference(*arranged, **defaults | converted))


def gradient_of(forward: str, *, wrt: Sequence[int] | None = None) -> None:
    """Define the op `forward`_bp by differences of the reference of `forward`.

    It takes that op's inputs and then `grad`, and gives the gradients of the inputs that were
    passed, or of those at the positions `wrt`. Its samples are the small ones of `forward`.
    """

    def samples(draw: Draw) -> Iterator[Sample]:
        for sample in CASES[forward].samples(draw):
            given = [x for x in sample.inputs if x is not None]
            if sum(x.size for x in given) <= MAX_ELEMENTS and is_float64(given[0]):
                output = evaluate(forward, given, sample.arguments)[0]
                yield Sample(*given, draw.normal(*output.shape), **sample.arguments)

    def differences(*arrays: Any, **arguments: Any) -> list[Array]:
        *inputs, grad = [x for x in arrays if x is not None]

        def function(moved: Sequence[Any]) -> Any:
            return evaluate(forward, moved, arguments)

        return [
            gradient_by_differences(function, inputs, [grad], k) for k in wrt or range(len(inputs))
        ]

    case = Case(samples, differences, integers=False, extremes=False, by_differences=True)
    CASES[f"{forward}_bp"] = case
