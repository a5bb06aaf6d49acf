"""Moving data: a transpose, which every library must materialise, and a gather of rows."""

from functools import partial

import numpy as np

from benchmarks.peers import jitted, onnx_node
from benchmarks.row import Row, normal


def transposition(name: str, rows: int, columns: int, dtype: str = "float32") -> Row:
    return Row(
        "everyday",
        name,
        lambda rng: [rng.uniform(0, 100, (rows, columns)).astype(dtype)],
        nbytes=2 * rows * columns * np.dtype(dtype).itemsize,
        declops=lambda ops, x: partial(ops.transpose, x),
        torch=lambda _, x: lambda: x.T.contiguous(),
        onnxruntime=lambda _, x: onnx_node("Transpose", x),
        jax=lambda jax, x: jitted(jax.numpy.transpose, x),
        numpy=lambda _, x: x.T.copy,
    )


def gathering(name: str, count: int, rows: int, columns: int) -> Row:
    return Row(
        "everyday",
        name,
        lambda rng: [*normal((rows, columns))(rng), rng.integers(0, rows, count)],
        nbytes=8 * count * columns,
        declops=lambda ops, x, indices: partial(ops.gather, x, indices),
        torch=lambda torch, x, indices: partial(torch.index_select, x, 0, indices),
        onnxruntime=lambda _, x, indices: onnx_node("Gather", x, indices),
        jax=lambda _, x, indices: jitted(lambda x, indices: x[indices], x, indices),
        numpy=lambda np, x, indices: partial(np.take, x, indices, 0),
    )


ROWS = [transposition("transpose", 2048, 1024), gathering("gather", 32768, 81920, 64)]

SWEEP = [
    transposition(f"transpose {rows}x{columns} {dtype}", rows, columns, dtype)
    for rows, columns, dtype in [
        (61, 67, "float32"),
        (1531, 1789, "float32"),
        (4096, 4096, "float32"),
        (200_000, 7, "float32"),
        (13, 100_000, "float32"),
        (2048, 1024, "float16"),
        (2047, 1025, "uint8"),
    ]
] + [
    gathering(f"gather {count} of {rows}x{columns}", count, rows, columns)
    for count, rows, columns in [
        (1024, 2560, 64),
        (500_000, 100_000, 3),
        (50_001, 30_011, 37),
        (4096, 30_000, 768),
        (200_000, 400_000, 64),
    ]
]
