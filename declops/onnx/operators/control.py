"""Branches and loops."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from declops.onnx.reading import supports
from declops.onnx.table import (
    number,
    operator,
    ops,
    turns,
)

operator("OptionalHasElement")(lambda x=None: np.array(x is not None))
operator("OptionalGetElement")(lambda x: x)


@operator("If")
def branch(condition: Any, *, then_branch: Any, else_branch: Any) -> Any:
    return (then_branch if number(condition) else else_branch)()


def _stacked(steps: Sequence[Sequence[Any]], body: Any, first: int) -> list[Any]:
    """Each of the body's outputs from `first` on, over all turns."""
    if steps:
        return [ops.stack(*each) for each in zip(*steps, strict=True)]
    return [np.empty((0, *shape), dtype) for shape, dtype in body.graph.declared[first:]]


@operator("Loop")
def loop(count: Any = None, condition: Any = None, *state: Any, body: Any) -> Any:
    supports(
        count is not None or condition is not None, "a loop with neither a count nor a condition"
    )
    goes_on, steps = np.array(True) if condition is None else condition, []
    for turn in turns(1 << 62 if count is None else number(count)):
        if condition is not None and not number(goes_on):
            break
        goes_on, *results = body(np.array(turn), goes_on, *state)
        state = tuple(results[: len(state)])
        steps.append(results[len(state) :])
    return [*state, *_stacked(steps, body, 1 + len(state))]


def _with_axes(arrays: Any, axes: Any, directions: Any) -> Any:
    """Each array with its axis, and its order along that: 1, or -1 for backwards."""
    orders = (-1 if backwards else 1 for backwards in directions or itertools.repeat(0))
    return zip(arrays, axes or itertools.repeat(0), orders, strict=False)


@operator("Scan", since=9)
def scan(
    *inputs: Any,
    body: Any,
    num_scan_inputs: int,
    scan_input_axes: Any = None,
    scan_input_directions: Any = None,
    scan_output_axes: Any = None,
    scan_output_directions: Any = None,
) -> Any:
    state, steps = inputs[:-num_scan_inputs], []
    scanned = _with_axes(inputs[-num_scan_inputs:], scan_input_axes, scan_input_directions)
    sequences = [np.moveaxis(x, axis, 0)[::order] for x, axis, order in scanned]
    for turn in turns(len(sequences[0])):
        results = body(*state, *[x[turn, ...] for x in sequences])
        state = tuple(results[: len(state)])
        steps.append(results[len(state) :])
    stacked = _stacked(steps, body, len(state))
    placed = _with_axes(stacked, scan_output_axes, scan_output_directions)
    return [*state, *[np.moveaxis(y[::order], 0, axis) for y, axis, order in placed]]


@operator("Scan")
def scan_batches(
    lengths: Any, *inputs: Any, body: Any, num_scan_inputs: int, directions: Any = None
) -> Any:
    supports(lengths is None, "Scan with sequence_lens")
    one = functools.partial(
        scan, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions
    )
    return _stacked([one(*[x[n, ...] for x in inputs]) for n in range(len(inputs[0]))], body, 0)
