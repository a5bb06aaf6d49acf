"""Moving data: a transpose, which every library must materialise, and a gather of rows."""

from functools import partial

from benchmarks.peers import jitted, onnx_node
from benchmarks.row import Row, normal

ROWS = [
    Row(
        "everyday",
        "transpose",
        normal((2048, 1024)),
        nbytes=8 * 2048 * 1024,
        declops=lambda ops, x: partial(ops.transpose, x),
        torch=lambda _, x: lambda: x.T.contiguous(),
        onnxruntime=lambda _, x: onnx_node("Transpose", x),
        jax=lambda jax, x: jitted(jax.numpy.transpose, x),
        numpy=lambda _, x: x.T.copy,
    ),
    Row(
        "everyday",
        "gather",
        lambda rng: [*normal((81920, 64))(rng), rng.integers(0, 81920, 32768)],
        nbytes=8 * 32768 * 64,
        declops=lambda ops, x, rows: partial(ops.gather, x, rows),
        torch=lambda torch, x, rows: partial(torch.index_select, x, 0, rows),
        onnxruntime=lambda _, x, rows: onnx_node("Gather", x, rows),
        jax=lambda _, x, rows: jitted(lambda x, rows: x[rows], x, rows),
        numpy=lambda np, x, rows: partial(np.take, x, rows, 0),
    ),
]
