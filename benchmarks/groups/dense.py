"""Matrix products: a square one, and one with the few rows of a transformer's layer."""

from functools import partial

from benchmarks.peers import jitted, onnx_node
from benchmarks.row import Row, normal


def _matmul(m: int, k: int, n: int) -> Row:
    return Row(
        "dense",
        f"matmul {m}x{k}x{n}",
        normal((m, k), (k, n)),
        flops=2 * m * k * n,
        declops=lambda ops, x, y: partial(ops.matmul, x, y),
        torch=lambda torch, x, y: partial(torch.mm, x, y),
        onnxruntime=lambda _, x, y: onnx_node("MatMul", x, y),
        jax=lambda jax, x, y: jitted(jax.numpy.matmul, x, y),
        numpy=lambda np, x, y: partial(np.matmul, x, y),
    )


ROWS = [_matmul(1024, 1024, 1024), _matmul(32, 768, 3072)]
