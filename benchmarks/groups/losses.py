"""A classifier's loss."""

from functools import partial

import numpy as np

from benchmarks.peers import jitted, onnx_graph
from benchmarks.row import Row, normal


def _numpy(x, z):
    shifted = x - x.max(1, keepdims=True)
    return z.sum(1) * np.log(np.exp(shifted).sum(1)) - np.einsum("ij,ij->i", z, shifted)


_NODES = [
    ("LogSoftmax", ["x"], ["logarithms"], {}),
    ("Mul", ["logarithms", "z"], ["terms"], {}),
    ("ReduceSum", ["terms", "axes"], ["sums"], {"keepdims": 0}),
    ("Neg", ["sums"], ["y"], {}),
]


def _cross_entropy(rows: int, classes: int) -> Row:
    return Row(
        "everyday",
        f"softmax cross entropy {rows}x{classes}",
        normal((rows, classes), (rows, classes)),
        nbytes=8 * rows * classes,
        declops=lambda ops, x, z: partial(ops.softmax_cross_entropy_loss_with_logits, x, z),
        torch=lambda torch, x, z: partial(
            torch.nn.functional.cross_entropy, x, z, reduction="none"
        ),
        onnxruntime=lambda _, x, z: onnx_graph(_NODES, {"x": x, "z": z}, {"axes": [1]}, ["y"]),
        jax=lambda jax, x, z: jitted(lambda x, z: -(z * jax.nn.log_softmax(x)).sum(1), x, z),
        numpy=lambda _, x, z: partial(_numpy, x, z),
    )


ROWS = [_cross_entropy(2048, 1024)]
SWEEP = [
    _cross_entropy(*shape)
    for shape in [(64, 10), (100_000, 10), (20_000, 49), (700, 517), (130, 50_257)]
]
