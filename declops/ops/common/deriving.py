"""The planner of an op that gives another's gradients, from that op's gradient rule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from declops.base.errors import Status, require
from declops.op import Op
from declops.ops.common.checks import check_grad
from declops.ops.common.gradients import input_gradients
from declops.planning import Tensor, full
from declops.planning.recording import Recording


def derived_gradients(
    forward: Op[Any],
    inputs: Sequence[Any],
    arguments: Mapping[str, Any],
    grads: Sequence[Tensor | None],
) -> list[Any]:
    """For each input that came, its gradient, which is zeros if nothing flows back.

    Each of `grads` has the shape of its output, or is 0-d. Those that are missing are 0.
    """
    seeds = Recording.current().seeds
    drawn = len(seeds)
    # Its steps are dropped, unless the rule reads its results.
    outputs = list(forward.execute(inputs, **arguments))
    del seeds[drawn:]  # so that the rule draws the same numbers
    message = f"{len(grads)} gradients came for {len(outputs)} output(s)"
    require(len(grads) <= len(outputs), Status.BAD_INPUT, message)
    stretched = []
    for y, grad in zip_longest(outputs, grads):
        grad = full([], 0, y.dtype) if grad is None else grad
        check_grad(grad, y)
        stretched.append(grad.broadcast_to(y.shape))
    found = input_gradients(forward, inputs, arguments, outputs, stretched)
    return [
        None if x is None else full(x.shape, 0, x.dtype) if grad is None else grad
        for x, grad in zip(inputs, found, strict=True)
    ]
