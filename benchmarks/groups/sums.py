"""The sum primitive."""

from functools import partial

import numpy as np

from benchmarks.peers import jitted, onnx_graph
from benchmarks.row import Row, normal

SCALES = (0.5, -1.5, 2.0, 0.25, -0.75, 3.0, 1.25)


def _expression(first, *others):
    total = SCALES[0] * first
    for scale, x in zip(SCALES[1:], others, strict=False):
        total += scale * x
    return total


def _torch(first, *others):
    total = SCALES[0] * first
    for scale, x in zip(SCALES[1:], others, strict=False):
        total.add_(x, alpha=scale)
    return total


def _onnx(_, *arrays):
    numbers = range(len(arrays))
    nodes = [("Mul", [f"x{k}", f"s{k}"], [f"t{k}"], {}) for k in numbers]
    nodes.append(("Sum", [f"t{k}" for k in numbers], ["y"], {}))
    scales = {f"s{k}": np.float32(SCALES[k]) for k in numbers}
    return onnx_graph(nodes, {f"x{k}": arrays[k] for k in numbers}, scales, ["y"])


def _sum(count: int, length: int) -> Row:
    return Row(
        "dense",
        f"scaled_sum of {count} x {length}",
        normal(*[length] * count),
        nbytes=4 * (count + 1) * length,
        declops=lambda ops, *arrays: partial(ops.scaled_sum, *arrays, scales=SCALES[:count]),
        torch=lambda _, *arrays: partial(_torch, *arrays),
        onnxruntime=_onnx,
        jax=lambda _, *arrays: jitted(_expression, *arrays),
        numpy=lambda _, *arrays: partial(_expression, *arrays),
    )


ROWS = [_sum(4, 1 << 22)]
SWEEP = [_sum(2, 10007), _sum(3, 500009), _sum(7, 3000017)]
