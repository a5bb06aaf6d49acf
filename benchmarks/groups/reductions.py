"""Reductions, selections and normalisations that every model has."""

from functools import partial
from math import prod

import numpy as np

from benchmarks.peers import jitted, onnx_graph, onnx_node
from benchmarks.row import Row, Variant, normal

_MATRIX = 2048, 1024
_EPSILON = 1e-3


def _matrix_row(name: str, shape: tuple[int, int], **libraries) -> Row:
    name += f" {shape[0]}x{shape[1]}"
    return Row("everyday", name, normal(shape), nbytes=4 * prod(shape), **libraries)


def _sum(shape: tuple[int, int], axis: int) -> Row:
    return _matrix_row(
        f"reduce_sum axis {axis}",
        shape,
        declops=lambda ops, x: partial(ops.reduce_sum, x, axis=axis),
        torch=lambda torch, x: partial(torch.sum, x, axis),
        onnxruntime=lambda _, x: onnx_node("ReduceSum", x, constants=[[axis]], keepdims=0),
        jax=lambda jax, x: jitted(lambda x: x.sum(axis), x),
        numpy=lambda np, x: partial(np.sum, x, axis),
    )


def _argmax(shape: tuple[int, int]) -> Row:
    return _matrix_row(
        "argmax",
        shape,
        declops=lambda ops, x: partial(ops.argmax, x, axis=1),
        torch=lambda torch, x: partial(torch.argmax, x, 1),
        onnxruntime=lambda _, x: onnx_node("ArgMax", x, axis=1, keepdims=0),
        jax=lambda jax, x: jitted(lambda x: x.argmax(1), x),
        numpy=lambda np, x: partial(np.argmax, x, 1),
    )


def _onnx_moments(_, x):
    nodes = [
        ("ReduceMean", ["x", "axes"], ["centre"], {}),
        ("Sub", ["x", "centre"], ["deviation"], {}),
        ("ReduceSumSquare", ["deviation", "axes"], ["squares"], {"keepdims": 0}),
        ("Div", ["squares", "count"], ["variance"], {}),
        ("Squeeze", ["centre", "axes"], ["mean"], {}),
    ]
    constants = {"axes": [1], "count": np.float32(x.shape[1])}
    return onnx_graph(nodes, {"x": x}, constants, ["mean", "variance"])


def _torch_moments(torch, x):
    def in_two_passes():
        mean = x.mean(1)
        return mean, torch.linalg.vector_norm(x - mean[:, None], dim=1) ** 2 / x.shape[1]

    return [lambda: torch.var_mean(x, 1, correction=0)[::-1], in_two_passes]


def _moments(shape: tuple[int, int]) -> Row:
    return _matrix_row(
        "moments",
        shape,
        declops=lambda ops, x: partial(ops.moments, x, axis=1),
        torch=_torch_moments,
        onnxruntime=_onnx_moments,
        jax=lambda jax, x: jitted(lambda x: (x.mean(1), x.var(1)), x),
        numpy=lambda _, x: lambda: (x.mean(1), x.var(1)),
    )


def _numpy_top(np, x, k):
    def call():
        chosen = np.argpartition(x, -k)[:, -k:]
        indices = np.take_along_axis(chosen, np.argsort(-np.take_along_axis(x, chosen, 1)), 1)
        return np.take_along_axis(x, indices, 1), indices

    return call


def _top(shape: tuple[int, int], k: int) -> Row:
    """Only the values are compared, since the peers order equal ones as they like."""
    return _matrix_row(
        f"top_k {k}",
        shape,
        declops=lambda ops, x: Variant(partial(ops.top_k, x, k=k), _first),
        torch=lambda torch, x: Variant(partial(torch.topk, x, k), _first),
        onnxruntime=lambda _, x: Variant(onnx_node("TopK", x, constants=[[k]], outputs=2), _first),
        jax=lambda jax, x: Variant(jitted(lambda x: jax.lax.top_k(x, k), x), _first),
        numpy=lambda np, x: Variant(_numpy_top(np, x, k), _first),
    )


def _first(results):
    return results[0]


def _planar(y):
    return np.moveaxis(np.asarray(y), -1, 1)


def _declops_batch_norm(ops, x, scale, offset):
    call = partial(ops.fused_batch_norm, epsilon=_EPSILON)
    interleaved = np.moveaxis(x, 1, -1).copy()
    return [
        Variant(partial(call, x, scale, offset, channels_last=False), _first),
        Variant(partial(call, interleaved, scale, offset), lambda results: _planar(results[0])),
    ]


def _torch_batch_norm(torch, x, scale, offset):
    arguments = scale, offset, None, None, True, 0.1, _EPSILON
    layouts = x, x.contiguous(memory_format=torch.channels_last)
    return [Variant(partial(torch.native_batch_norm, each, *arguments), _first) for each in layouts]


def _onnx_batch_norm(_, x, scale, offset):
    options = {"outputs": 3, "training_mode": 1, "epsilon": _EPSILON}
    running = np.zeros_like(scale), np.ones_like(scale)
    return Variant(onnx_node("BatchNormalization", x, scale, offset, *running, **options), _first)


def _by_definition(axes, x, scale, offset):
    mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
    factor = scale.reshape(mean.shape) / (variance + _EPSILON) ** 0.5
    return (x - mean) * factor + offset.reshape(mean.shape)


def _jax_batch_norm(jax, x, *vectors):
    interleaved = jax.numpy.moveaxis(x, 1, -1)
    return [
        jitted(partial(_by_definition, (0, 2, 3)), x, *vectors),
        Variant(jitted(partial(_by_definition, (0, 1, 2)), interleaved, *vectors), _planar),
    ]


def _batch_norm(*shape: int) -> Row:
    return Row(
        "everyday",
        f"fused_batch_norm {'x'.join(map(str, shape))}",
        normal(shape, shape[1], shape[1]),
        nbytes=8 * prod(shape),
        declops=_declops_batch_norm,
        torch=_torch_batch_norm,
        onnxruntime=_onnx_batch_norm,
        jax=_jax_batch_norm,
        numpy=lambda _, *arrays: partial(_by_definition, (0, 2, 3), *arrays),
    )


ROWS = [
    _sum(_MATRIX, 0),
    _sum(_MATRIX, 1),
    _argmax(_MATRIX),
    _moments(_MATRIX),
    _top(_MATRIX, 10),
    _batch_norm(8, 64, 112, 112),
]

_MATRICES = [(32, 100), (100_000, 10), (20_000, 49), (700, 517), (3000, 4001), (3, 700_001)]

SWEEP = [
    *(_sum(shape, axis) for axis in (0, 1) for shape in _MATRICES),
    *(make(shape) for make in (_argmax, _moments) for shape in _MATRICES),
    *(_top(shape, 5) for shape in _MATRICES),
    _top((1, 1_000_003), 100),
    _top((700, 517), 100),
    _batch_norm(4, 16, 8, 8),
    _batch_norm(32, 3, 65, 65),
    _batch_norm(16, 100, 27, 27),
    _batch_norm(32, 512, 7, 7),
]
