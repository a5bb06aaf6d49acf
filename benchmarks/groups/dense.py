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
SWEEP = [
    _matmul(*sizes)
    for sizes in [
        (64, 64, 64),
        (197, 203, 211),
        (512, 512, 512),
        (777, 1201, 999),
        (2048, 2048, 2048),
        (1, 2048, 4096),
        (8, 1000, 1000),
        (24, 1024, 4096),
        (48, 3072, 768),
        (128, 768, 2304),
        (20000, 64, 50),
        (2000, 16, 2000),
        (100, 20000, 100),
    ]
]
