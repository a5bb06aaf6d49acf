"""Ops with a structure of their own: along an axis, at indices, by matrix, or at random."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.peers import jitted, onnx_graph, onnx_node
from benchmarks.row import Row, normal

_SHAPE = (4096, 1000)
_on_matrix = partial(Row, "structured", data=normal(_SHAPE), nbytes=8 * np.prod(_SHAPE))


def _scipy(name):
    from scipy import special

    return getattr(special, name)


def _softmax(name: str, shape: tuple[int, int], axis: int) -> Row:
    return Row(
        "structured",
        f"{name} {shape[0]}x{shape[1]}, axis {axis}",
        normal(shape),
        nbytes=8 * np.prod(shape),
        declops=lambda ops, x: partial(getattr(ops, name), x, axis=axis),
        torch=lambda torch, x: partial(getattr(torch, name), x, axis),
        onnxruntime=lambda _, x: onnx_node(name.title().replace("_", ""), x, axis=axis),
        jax=lambda jax, x: jitted(partial(getattr(jax.nn, name), axis=axis), x),
        numpy=lambda _, x: partial(_scipy(name), x, axis),
    )


def _cumsum(axis: int) -> Row:
    return _on_matrix(
        f"cumsum 4096x1000, axis {axis}",
        declops=lambda ops, x: partial(ops.cumsum, x, axis=axis),
        torch=lambda torch, x: partial(torch.cumsum, x, axis),
        onnxruntime=lambda _, x: onnx_node("CumSum", x, constants=[np.int64(axis)]),
        jax=lambda jax, x: jitted(partial(jax.numpy.cumsum, axis=axis), x),
        numpy=lambda np, x: partial(np.cumsum, x, axis),
    )


def _clip(axis: int | None) -> Row:
    nodes = [
        ("ReduceL2", ["x"] + ["axes"] * (axis is not None), ["norm"], {}),
        ("Max", ["norm", "one"], ["divisor"], {}),
        ("Div", ["x", "divisor"], ["y"], {}),
    ]
    constants = {"one": np.float32(1)} | ({} if axis is None else {"axes": np.array([axis])})

    def clipped(library, x):
        return x * (1 / library.linalg.norm(x, axis=axis, keepdims=True).clip(min=1))

    return _on_matrix(
        "clipbynorm 4096x1000" + f", axis {axis}" * (axis is not None),
        declops=lambda ops, x: partial(ops.clipbynorm, x, norm=1.0, axis=axis),
        torch=lambda torch, x: partial(clipped, torch, x),
        onnxruntime=lambda _, x: onnx_graph(nodes, {"x": x}, constants, ["y"]),
        jax=lambda jax, x: jitted(partial(clipped, jax.numpy), x),
        numpy=lambda np, x: partial(clipped, np, x),
    )


def _dropout(keep: float = 0.8) -> Row:
    def with_jax(jax, x):
        def drop(key, x):
            kept = jax.random.bernoulli(key, np.float32(keep), x.shape)
            return jax.numpy.where(kept, x / keep, 0)

        return jitted(drop, jax.random.key(0), x)

    def with_numpy(np, x):
        rng = np.random.default_rng(0)
        return lambda: x * (rng.random(x.shape, np.float32) < keep) / keep

    training = [np.float32(1 - keep), np.True_]
    return _on_matrix(
        "dropout 4096x1000",
        tolerance=None,
        declops=lambda ops, x: partial(ops.dropout, x, keep=keep),
        torch=lambda torch, x: partial(torch.nn.functional.dropout, x, 1 - keep),
        onnxruntime=lambda _, x: onnx_node("Dropout", x, constants=training),
        jax=with_jax,
        numpy=with_numpy,
    )


def _scatter_add(count: int = 200_000, rows: int = 50_000, width: int = 64) -> Row:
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


def _inverse(count: int = 20_000, n: int = 4) -> Row:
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


def _rows() -> Iterator[Row]:
    for axis in 1, 0:
        yield _softmax("softmax", _SHAPE, axis)
        yield _cumsum(axis)
    yield from (_clip(axis) for axis in (None, 1))
    yield _dropout()
    yield _softmax("log_softmax", (102_400, 10), 1)
    yield _scatter_add()
    yield _inverse()


ROWS = list(_rows())
