"""Everyday work on a matrix: scaling it by a row or a column, and a classifier's loss."""

from functools import partial

import numpy as np

from benchmarks.peers import jitted, onnx_graph, onnx_node
from benchmarks.row import Row, normal

_ROWS, _COLUMNS = _SHAPE = 2048, 1024
_BYTES = 4 * _ROWS * _COLUMNS


def _multiply(name: str, shape: tuple[int, ...]) -> Row:
    return Row(
        "everyday",
        f"multiply by a {name}",
        normal(_SHAPE, shape),
        nbytes=2 * _BYTES,
        declops=lambda ops, x, y: partial(ops.multiply, x, y),
        torch=lambda torch, x, y: partial(torch.mul, x, y),
        onnxruntime=lambda _, x, y: onnx_node("Mul", x, y),
        jax=lambda jax, x, y: jitted(jax.numpy.multiply, x, y),
        numpy=lambda np, x, y: partial(np.multiply, x, y),
    )


def _numpy_cross_entropy(x, z):
    shifted = x - x.max(1, keepdims=True)
    return z.sum(1) * np.log(np.exp(shifted).sum(1)) - np.einsum("ij,ij->i", z, shifted)


_CROSS_ENTROPY_NODES = [
    ("LogSoftmax", ["x"], ["logarithms"], {}),
    ("Mul", ["logarithms", "z"], ["terms"], {}),
    ("ReduceSum", ["terms", "axes"], ["sums"], {"keepdims": 0}),
    ("Neg", ["sums"], ["y"], {}),
]

_CROSS_ENTROPY = Row(
    "everyday",
    "softmax_cross_entropy_loss_with_logits",
    normal(_SHAPE, _SHAPE),
    nbytes=2 * _BYTES,
    declops=lambda ops, x, z: partial(ops.softmax_cross_entropy_loss_with_logits, x, z),
    torch=lambda torch, x, z: partial(torch.nn.functional.cross_entropy, x, z, reduction="none"),
    onnxruntime=lambda _, x, z: onnx_graph(
        _CROSS_ENTROPY_NODES, {"x": x, "z": z}, {"axes": [1]}, ["y"]
    ),
    jax=lambda jax, x, z: jitted(lambda x, z: -(z * jax.nn.log_softmax(x)).sum(1), x, z),
    numpy=lambda _, x, z: partial(_numpy_cross_entropy, x, z),
)

ROWS = [_multiply("row", (_COLUMNS,)), _multiply("column", (_ROWS, 1)), _CROSS_ENTROPY]
