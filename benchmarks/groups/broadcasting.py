"""Scaling a matrix by a row or by a column."""

from functools import partial

from benchmarks.peers import jitted, onnx_node
from benchmarks.row import Row, normal


def _multiplications(rows: int, columns: int) -> list[Row]:
    return [
        Row(
            "everyday",
            f"multiply {rows}x{columns} by a {name}",
            normal((rows, columns), shape),
            nbytes=8 * rows * columns,
            declops=lambda ops, x, y: partial(ops.multiply, x, y),
            torch=lambda torch, x, y: partial(torch.mul, x, y),
            onnxruntime=lambda _, x, y: onnx_node("Mul", x, y),
            jax=lambda jax, x, y: jitted(jax.numpy.multiply, x, y),
            numpy=lambda np, x, y: partial(np.multiply, x, y),
        )
        for name, shape in [("row", (columns,)), ("column", (rows, 1))]
    ]


ROWS = _multiplications(2048, 1024)
SWEEP = [
    row
    for shape in [(61, 67), (301, 333), (100003, 13), (1531, 1777), (37, 250007)]
    for row in _multiplications(*shape)
]
