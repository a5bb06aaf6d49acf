"""The sum primitive."""

from functools import partial

import numpy as np

from benchmarks.peers import jitted, onnx_graph
from benchmarks.row import Row, normal

SCALES = (0.5, -1.5, 2.0, 0.25)


def _expression(*arrays):
    total = SCALES[0] * arrays[0]
    for scale, x in zip(SCALES[1:], arrays[1:], strict=True):
        total += scale * x
    return total


def _torch(*arrays):
    total = SCALES[0] * arrays[0]
    for scale, x in zip(SCALES[1:], arrays[1:], strict=True):
        total.add_(x, alpha=scale)
    return total


def _onnx(_, *arrays):
    nodes = [("Mul", [f"x{k}", f"s{k}"], [f"t{k}"], {}) for k in range(len(arrays))]
    nodes.append(("Sum", [f"t{k}" for k in range(len(arrays))], ["y"], {}))
    scales = {f"s{k}": np.float32(scale) for k, scale in enumerate(SCALES)}
    return onnx_graph(nodes, {f"x{k}": x for k, x in enumerate(arrays)}, scales, ["y"])


ROWS = [
    Row(
        "dense",
        "scaled_sum 4 x 2^22",
        normal(*[1 << 22] * 4),
        nbytes=20 << 22,
        declops=lambda ops, *arrays: partial(ops.scaled_sum, *arrays, scales=SCALES),
        torch=lambda _, *arrays: partial(_torch, *arrays),
        onnxruntime=_onnx,
        jax=lambda _, *arrays: jitted(_expression, *arrays),
        numpy=lambda _, *arrays: partial(_expression, *arrays),
    )
]
