"""Activations, on arrays that fit a core's cache and on arrays beyond the last one."""

from collections.abc import Iterator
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


def _activation(name: str, power: int, dtype: str = "float32") -> Row:
    return Row(
        "elementwise",
        f"{name} 2^{power}" + f" {dtype}" * (dtype != "float32"),
        normal(1 << power, dtype=dtype),
        nbytes=2 * np.dtype(dtype).itemsize << power,
        declops=lambda ops, x: partial(getattr(ops, name), x),
        torch=lambda torch, x: partial(getattr(torch, name, torch.nn.functional.softplus), x),
        onnxruntime=lambda _, x: onnx_node(name.title(), x),
        jax=lambda jax, x: jitted(getattr(jax.nn, name), x),
        numpy=lambda _, x: partial(_NUMPY[name], x),
    )


def _tanh_gradient(power: int) -> Row:
    nodes = [
        ("Tanh", ["x"], ["t"], {}),
        ("Mul", ["t", "t"], ["square"], {}),
        ("Sub", ["one", "square"], ["slope"], {}),
        ("Mul", ["grad", "slope"], ["y"], {}),
    ]
    one = {"one": np.float32(1)}
    return Row(
        "elementwise",
        f"tanh_bp 2^{power}",
        normal(1 << power, 1 << power),
        nbytes=12 << power,
        declops=lambda ops, x, grad: partial(ops.tanh_bp, x, grad),
        torch=lambda torch, x, grad: lambda: torch.ops.aten.tanh_backward(grad, torch.tanh(x)),
        onnxruntime=lambda _, x, grad: onnx_graph(nodes, {"x": x, "grad": grad}, one, ["y"]),
        jax=lambda jax, x, grad: jitted(lambda x, g: g * (1 - jax.numpy.tanh(x) ** 2), x, grad),
        numpy=lambda np, x, grad: lambda: grad * (1 - np.tanh(x) ** 2),
    )


def _rows() -> Iterator[Row]:
    for power in 16, 24:
        yield from (_activation(name, power) for name in _NUMPY)
        yield _tanh_gradient(power)
    yield _activation("sigmoid", 20, "float64")


ROWS = list(_rows())
