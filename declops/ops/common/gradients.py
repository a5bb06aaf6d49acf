"""Applying the gradient that an op declares."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from declops.op import Op
from declops.ops.common.gradient_rules import unbroadcast
from declops.registry import registry


def input_gradients(
    op: Op[Any],
    inputs: Sequence[Any],
    arguments: Mapping[str, Any],
    outputs: Sequence[Any],
    grads: Sequence[Any],
) -> list[Any]:
    """For each arranged input, its gradient or None, given the gradient of each output."""
    rule = op.descriptor.gradient
    assert rule is not None
    if isinstance(rule, str):
        # A gap stays, or the optional inputs after it would move up into the wrong places.
        given = inputs[: max(k + 1 for k, x in enumerate(inputs) if x is not None)]
        found = iter(registry[rule].execute([*given, grads[0]], **arguments))
        return [None if x is None else next(found, None) for x in inputs]
    grad, output = (grads[0], outputs[0]) if op._returns_one else (tuple(grads), tuple(outputs))
    with np.errstate(all="ignore"):  # on arrays a rule's operators are NumPy's, which warn
        result = rule(grad, output, *inputs, **arguments)
    listed = list(result) if isinstance(result, list | tuple) else [result]
    listed += [None] * (len(inputs) - len(listed))
    if op.descriptor.family == "broadcastable":  # its rule gives gradients in the result's shape
        return [g if g is None else unbroadcast(g, x) for g, x in zip(listed, inputs, strict=True)]
    return listed
