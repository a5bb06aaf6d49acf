"""An op from outside the package: the Mish of examples/custom_op.py."""

import importlib
from functools import partial

from benchmarks.peers import jitted, onnx_node
from benchmarks.row import Row, normal


def _example():
    return importlib.import_module("examples.custom_op")


def _in_numpy(np, x):
    """The usual expression, and the example's algebra, which needs only one exponential."""

    def rational():
        e = np.exp(np.minimum(x, 20))
        n = e * (e + 2)
        return x * n / (n + 2)

    return [lambda: x * np.tanh(np.log1p(np.exp(x))), rational]


def _rows(power: int) -> list[Row]:
    forward = Row(
        "custom",
        f"mish 2^{power}",
        normal(1 << power),
        nbytes=8 << power,
        declops=lambda _, x: partial(_example().mish, x),
        torch=lambda torch, x: partial(torch.nn.functional.mish, x),
        onnxruntime=lambda _, x: onnx_node("Mish", x),
        jax=lambda jax, x: jitted(jax.nn.mish, x),
        numpy=_in_numpy,
    )
    backward = Row(
        "custom",
        f"mish_bp 2^{power}",
        normal(1 << power, 1 << power),
        nbytes=12 << power,
        declops=lambda _, x, grad: partial(_example().mish_bp, x, grad),
        torch=lambda torch, x, grad: partial(torch.ops.aten.mish_backward, grad, x),
        jax=lambda jax, x, grad: jitted(lambda x, g: jax.vjp(jax.nn.mish, x)[1](g)[0], x, grad),
    )
    return [forward, backward]


ROWS = [*_rows(16), *_rows(24)]
