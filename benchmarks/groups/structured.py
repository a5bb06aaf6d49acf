"""Ops with a structure of their own: along an axis, at indices, by matrix, or at random."""

from functools import partial
from math import prod

import numpy as np

from benchmarks.peers import jitted, onnx_graph, onnx_node
from benchmarks.row import Row, normal

_SHAPE = (4096, 1000)


def _on_array(name: str, shape: tuple[int, ...], axis: int | None, **libraries) -> Row:
    name += f" {'x'.join(map(str, shape))}" + f", axis {axis}" * (axis is not None)
    return Row("structured", name, normal(shape), nbytes=8 * prod(shape), **libraries)


def _scipy(name):
    from scipy import special

    return getattr(special, name)


def _softmax(shape: tuple[int, ...], axis: int, name: str = "softmax") -> Row:
    return _on_array(
        name,
        shape,
        axis,
        declops=lambda ops, x: partial(getattr(ops, name), x, axis=axis),
        torch=lambda torch, x: partial(getattr(torch, name), x, axis),
        onnxruntime=lambda _, x: onnx_node(name.title().replace("_", ""), x, axis=axis),
        jax=lambda jax, x: jitted(partial(getattr(jax.nn, name), axis=axis), x),
        numpy=lambda _, x: partial(_scipy(name), x, axis),
    )


def _cumsum(shape: tuple[int, ...], axis: int) -> Row:
    return _on_array(
        "cumsum",
        shape,
        axis,
        declops=lambda ops, x: partial(ops.cumsum, x, axis=axis),
        torch=lambda torch, x: partial(torch.cumsum, x, axis),
        onnxruntime=lambda _, x: onnx_node("CumSum", x, constants=[np.int64(axis)]),
        jax=lambda jax, x: jitted(partial(jax.numpy.cumsum, axis=axis), x),
        numpy=lambda np, x: partial(np.cumsum, x, axis),
    )


def _clip(shape: tuple[int, ...], axis: int | None) -> Row:
    nodes = [
        ("ReduceL2", ["x"] + ["axes"] * (axis is not None), ["norm"], {}),
        ("Max", ["norm", "one"], ["divisor"], {}),
        ("Div", ["x", "divisor"], ["y"], {}),
    ]
    constants = {"one": np.float32(1)} | ({} if axis is None else {"axes": np.array([axis])})

    def clipped(library, x):
        return x * (1 / library.linalg.norm(x, axis=axis, keepdims=True).clip(min=1))

    return _on_array(
        "clipbynorm",
        shape,
        axis,
        declops=lambda ops, x: partial(ops.clipbynorm, x, norm=1.0, axis=axis),
        torch=lambda torch, x: partial(clipped, torch, x),
        onnxruntime=lambda _, x: onnx_graph(nodes, {"x": x}, constants, ["y"]),
        jax=lambda jax, x: jitted(partial(clipped, jax.numpy), x),
        numpy=lambda np, x: partial(clipped, np, x),
    )


def _dropout(shape: tuple[int, ...], keep: float = 0.8) -> Row:
    def with_jax(jax, x):
        def drop(key, x):
            kept = jax.random.bernoulli(key, np.float32(keep), x.shape)
            return jax.numpy.where(kept, x / keep, 0)

        return jitted(drop, jax.random.key(0), x)

    def with_numpy(np, x):
        rng = np.random.default_rng(0)
        return lambda: x * (rng.random(x.shape, np.float32) < keep) / keep

    training = [np.float32(1 - keep), np.True_]
    return _on_array(
        "dropout",
        shape,
        None,
        tolerance=None,
        declops=lambda ops, x: partial(ops.dropout, x, keep=keep),
        torch=lambda torch, x: partial(torch.nn.functional.dropout, x, 1 - keep),
        onnxruntime=lambda _, x: onnx_node("Dropout", x, constants=training),
        jax=with_jax,
        numpy=with_numpy,
    )


def _scatter_add(count: int, rows: int, width: int) -> Row:
    def data(rng):
        x, updates = normal((rows, width), (count, width))(rng)
        return x, rng.integers(0, rows, count), updates

    def with_numpy(np, x, indices, updates):
        y = x.copy()
        np.add.at(y, indices, updates)
        return y

    return Row(
        "structured",
        f"scatter_add {count} rows into {rows}x{width}",
        data,
        nbytes=4 * width * (count + 2 * rows),
        declops=lambda ops, *arrays: partial(ops.scatter_add, *arrays),
        torch=lambda torch, x, indices, updates: partial(torch.index_add, x, 0, indices, updates),
        # ONNX Runtime's ScatterND gives other sums on several threads when indices repeat.
        jax=lambda jax, *arrays: jitted(lambda x, i, updates: x.at[i].add(updates), *arrays),
        numpy=lambda np, *arrays: partial(with_numpy, np, *arrays),
    )


def _inverse(count: int, n: int) -> Row:
    return Row(
        "structured",
        f"matrix_inverse {count}x{n}x{n}",
        # Away from singular, since float32 results could not be compared there.
        lambda rng: [normal((count, n, n))(rng)[0] + 2 * n * np.eye(n, dtype=np.float32)],
        nbytes=8 * count * n * n,
        declops=lambda ops, x: partial(ops.matrix_inverse, x),
        torch=lambda torch, x: partial(torch.linalg.inv, x),
        jax=lambda jax, x: jitted(jax.numpy.linalg.inv, x),
        numpy=lambda np, x: partial(np.linalg.inv, x),
    )


ROWS = [
    *(make(_SHAPE, axis) for axis in (1, 0) for make in (_softmax, _cumsum)),
    *(_clip(_SHAPE, axis) for axis in (None, 1)),
    _dropout(_SHAPE),
    _softmax((102_400, 10), 1, "log_softmax"),
    _scatter_add(200_000, 50_000, 64),
    _inverse(20_000, 4),
]

_ROWS = [(32, 100), (20_000, 49), (700, 517), (300, 32_003), (1, 2_000_003)]
_COLUMNS = [(100, 32), (517, 700), (100_000, 19), (49, 200_000)]
_LINES = [(shape, 1) for shape in _ROWS] + [(shape, 0) for shape in _COLUMNS]

SWEEP = [
    *(make(*lines) for make in (_softmax, _cumsum) for lines in _LINES),
    *(_softmax(shape, 1, "log_softmax") for shape in [(64, 10), (300_000, 3), (40_000, 21)]),
    _softmax((2000, 1531), 1, "log_softmax"),
    *(_clip(shape, None) for shape in [(32, 100), (700, 517), (3000, 4001)]),
    *(_clip(*lines) for lines in [((100_000, 19), 1), ((700, 517), 1), ((3000, 1001), 0)]),
    *(_dropout(shape) for shape in [(32, 100), (700, 517), (3000, 4001)]),
    _scatter_add(300, 100, 16),
    _scatter_add(1_000_000, 100_000, 1),
    _scatter_add(300_000, 1000, 19),
    _scatter_add(100_000, 30_000, 100),
    _scatter_add(10_000, 10_000, 777),
    *(_inverse(*sizes) for sizes in [(50, 3), (30_001, 3), (5000, 7), (1000, 12), (40, 70)]),
]
