"""Activations, on arrays that fit a core's cache and on arrays beyond the last one."""

from functools import partial

import numpy as np

from benchmarks.peers import jitted, onnx_graph, onnx_node
from benchmarks.row import Row, normal


def _expit(x):
    from scipy.special import expit

    return expit(x)


_NUMPY = {
    "sigmoid": _expit,
    "tanh": np.tanh,
    "selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
    "softplus": lambda x: np.logaddexp(0, x),
    "relu": lambda x: np.maximum(x, 0),
}


def _spelled(length: int) -> str:
    return f"2^{length.bit_length() - 1}" if length.bit_count() == 1 else str(length)


def _activation(name: str, length: int, dtype: str = "float32") -> Row:
    return Row(
        "elementwise",
        f"{name} {_spelled(length)}" + f" {dtype}" * (dtype != "float32"),
        normal(length, dtype=dtype),
        nbytes=2 * np.dtype(dtype).itemsize * length,
        declops=lambda ops, x: partial(getattr(ops, name), x),
        torch=lambda torch, x: partial(getattr(torch, name, torch.nn.functional.softplus), x),
        onnxruntime=lambda _, x: onnx_node(name.title(), x),
        jax=lambda jax, x: jitted(getattr(jax.nn, name), x),
        numpy=lambda _, x: partial(_NUMPY[name], x),
    )


def _tanh_gradient(length: int) -> Row:
    nodes = [
        ("Tanh", ["x"], ["t"], {}),
        ("Mul", ["t", "t"], ["square"], {}),
        ("Sub", ["one", "square"], ["slope"], {}),
        ("Mul", ["grad", "slope"], ["y"], {}),
    ]
    one = {"one": np.float32(1)}
    return Row(
        "elementwise",
        f"tanh_bp {_spelled(length)}",
        normal(length, length),
        nbytes=12 * length,
        declops=lambda ops, x, grad: partial(ops.tanh_bp, x, grad),
        torch=lambda torch, x, grad: lambda: torch.ops.aten.tanh_backward(grad, torch.tanh(x)),
        onnxruntime=lambda _, x, grad: onnx_graph(nodes, {"x": x, "grad": grad}, one, ["y"]),
        jax=lambda jax, x, grad: jitted(lambda x, g: g * (1 - jax.numpy.tanh(x) ** 2), x, grad),
        numpy=lambda np, x, grad: lambda: grad * (1 - np.tanh(x) ** 2),
    )


def _rows(length: int) -> list[Row]:
    return [*(_activation(name, length) for name in _NUMPY), _tanh_gradient(length)]


ROWS = [*_rows(1 << 16), *_rows(1 << 24), _activation("sigmoid", 1 << 20, "float64")]
SWEEP = [
    *(row for length in (3001, 20011, 200003, 2500009) for row in _rows(length)),
    *(_activation("sigmoid", length, "float64") for length in (10007, 5000011)),
]
