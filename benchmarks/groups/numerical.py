"""Numerical work: factorisations, resizing, segments, losses, an optimiser step and einsum."""

from functools import partial

import numpy as np

from benchmarks.peers import jitted, onnx_graph, onnx_node
from benchmarks.row import Row, Variant, normal

row = partial(Row, "numerical")


def _named(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def _scipy(module: str, name: str):
    return getattr(__import__(f"scipy.{module}", fromlist=[name]), name)


def _cholesky(*shape: int, dtype: str = "float64") -> Row:
    def data(rng):
        x = rng.standard_normal(shape, dtype)
        return [x @ x.mT + np.eye(shape[-1], dtype=dtype) * shape[-1]]

    return row(
        f"cholesky {_named(shape)}, {dtype}",
        data,
        declops=lambda ops, x: partial(ops.cholesky, x),
        torch=lambda torch, x: partial(torch.linalg.cholesky, x),
        jax=lambda jax, x: jitted(jax.numpy.linalg.cholesky, x),
        numpy=lambda np, x: partial(np.linalg.cholesky, x),
    )


def _solve(*shape: int, columns: int = 1, dtype: str = "float64") -> Row:
    def data(rng):
        a = np.linalg.qr(rng.standard_normal(shape, dtype)).Q
        return [np.ascontiguousarray(a), rng.standard_normal((*shape[:-1], columns), dtype)]

    return row(
        f"solve {_named(shape)} for {columns}, {dtype}",
        data,
        declops=lambda ops, a, b: partial(ops.solve, a, b),
        torch=lambda torch, a, b: partial(torch.linalg.solve, a, b),
        jax=lambda jax, a, b: jitted(jax.numpy.linalg.solve, a, b),
        numpy=lambda np, a, b: partial(np.linalg.solve, a, b),
    )


def _resize(shape: tuple[int, ...], size: tuple[int, int]) -> Row:
    result = (shape[0], *size, shape[3])

    def in_torch(torch, x):
        def resized(images):
            call = partial(torch.nn.functional.interpolate, images, size, mode="bilinear")
            return Variant(call, lambda y: y.permute(0, 2, 3, 1))

        return [resized(x.permute(0, 3, 1, 2)), resized(x.permute(0, 3, 1, 2).contiguous())]

    def in_onnx(_, x):
        nodes = [("Resize", ["x", "", "", "sizes"], ["y"], {"mode": "linear"})]
        planar, sizes = {"x": np.moveaxis(x, 3, 1).copy()}, np.array([shape[0], shape[3], *size])
        return [
            onnx_graph(nodes, {"x": x}, {"sizes": np.array(result)}, ["y"]),
            Variant(
                onnx_graph(nodes, planar, {"sizes": sizes}, ["y"]),
                lambda y: np.moveaxis(y[0], 1, 3),
            ),
        ]

    return row(
        f"resize_bilinear {_named(shape)} to {_named(size)}",
        normal(shape),
        declops=lambda ops, x: partial(ops.resize_bilinear, x, size=size, half_pixel=True),
        torch=in_torch,
        onnxruntime=in_onnx,
        jax=lambda jax, x: jitted(
            partial(jax.image.resize, shape=result, method="linear", antialias=False), x
        ),
    )


def _segments(rows: int, width: int, count: int) -> Row:
    return row(
        f"unsorted_segment_sum {rows}x{width} into {count}",
        lambda rng: [*normal((rows, width))(rng), rng.integers(count, size=rows)],
        declops=lambda ops, x, ids: partial(ops.unsorted_segment_sum, x, ids, num_segments=count),
        torch=lambda torch, x, ids: [
            lambda: torch.zeros(count, width).index_add_(0, ids, x),
            lambda: torch.zeros(count, width).scatter_add_(0, ids[:, None].expand_as(x), x),
        ],
        jax=lambda jax, x, ids: jitted(partial(jax.ops.segment_sum, num_segments=count), x, ids),
    )


def _cross_entropy(rows: int, classes: int) -> Row:
    def in_jax(jax, x, labels):
        picked = jax.numpy.take_along_axis(x, labels[:, None], 1)[:, 0]
        return jax.nn.logsumexp(x, 1) - picked

    return row(
        f"sparse cross entropy {rows}x{classes}",
        lambda rng: [*normal((rows, classes))(rng), rng.integers(classes, size=rows)],
        declops=lambda ops, x, labels: partial(
            ops.sparse_softmax_cross_entropy_loss_with_logits, labels, x
        ),
        torch=lambda torch, x, labels: partial(
            torch.nn.functional.cross_entropy, x, labels, reduction="none"
        ),
        onnxruntime=lambda _, x, labels: onnx_node(
            "SoftmaxCrossEntropyLoss", x, labels, reduction="none"
        ),
        jax=lambda jax, x, labels: jitted(partial(in_jax, jax), x, labels),
    )


def _ctc(batch: int, steps: int, classes: int, width: int) -> Row:
    def data(rng):
        x = _scipy("special", "log_softmax")(normal((batch, steps, classes))(rng)[0], -1)
        lengths = [rng.integers(most // 2, most + 1, batch) for most in (width, steps)]
        return [rng.integers(1, classes, (batch, width)), x, *lengths]

    def in_torch(torch, labels, x, label_lengths, lengths):
        inputs = x.transpose(0, 1).contiguous(), labels, lengths, label_lengths
        return partial(torch.nn.functional.ctc_loss, *inputs, reduction="none")

    return row(
        f"ctc_loss {batch}x{steps}x{classes}, {width} labels",
        data,
        declops=lambda ops, *inputs: partial(ops.ctc_loss, *inputs),
        torch=in_torch,
    )


def _adam(size: int) -> Row:
    def step(grad, v, m):
        v, m = 0.999 * v + 0.001 * grad * grad, 0.9 * m + 0.1 * grad
        return 0.001**0.5 / 0.1 * 1e-3 * m / (v**0.5 + 1e-8), v, m

    return row(
        f"adam_updater {size}",
        lambda rng: [abs(x) for x in normal(size, size, size)(rng)],
        declops=lambda ops, *inputs: partial(
            ops.adam_updater.execute, inputs, [1e-3, 0.9, 0.999, 1e-8]
        ),
        torch=lambda _, *inputs: partial(step, *inputs),
        jax=lambda _, *inputs: jitted(step, *inputs),
        numpy=lambda _, *inputs: partial(step, *inputs),
    )


def _lgamma(size: int, dtype: str = "float32") -> Row:
    return row(
        f"lgamma {size}, {dtype}",
        lambda rng: [rng.uniform(0.01, 30, size).astype(dtype)],
        declops=lambda ops, x: partial(ops.lgamma, x),
        torch=lambda torch, x: partial(torch.lgamma, x),
        jax=lambda jax, x: jitted(jax.lax.lgamma, x),
        numpy=lambda _, x: partial(_scipy("special", "gammaln"), x),
    )


def _einsum(subscripts: str, *shapes: tuple[int, ...]) -> Row:
    return row(
        f"einsum {subscripts} {', '.join(map(_named, shapes))}",
        normal(*shapes),
        declops=lambda ops, *xs: partial(ops.einsum, *xs, subscripts=subscripts),
        torch=lambda torch, *xs: partial(torch.einsum, subscripts, *xs),
        onnxruntime=lambda _, *xs: onnx_node("Einsum", *xs, equation=subscripts),
        jax=lambda jax, *xs: jitted(partial(jax.numpy.einsum, subscripts), *xs),
        numpy=lambda np, *xs: partial(np.einsum, subscripts, *xs, optimize=True),
    )


ROWS = [
    _cholesky(500, 500),
    _cholesky(20000, 4, 4),
    _solve(500, 500),
    _solve(20000, 4, 4),
    _resize((8, 224, 224, 3), (384, 384)),
    _segments(100_000, 64, 1000),
    _cross_entropy(4096, 1000),
    _ctc(32, 200, 30, 40),
    _adam(1_000_000),
    _lgamma(1_000_000),
    _einsum("bqhd,bkhd->bhqk", (8, 128, 8, 64), (8, 128, 8, 64)),
    _einsum("ij,jk,kl->il", (512, 64), (64, 512), (512, 32)),
]

SWEEP = [
    *(_cholesky(*shape) for shape in [(40, 40), (130, 130), (2000, 2000), (500, 20, 20)]),
    _cholesky(500, 500, dtype="float32"),
    *(_solve(*shape) for shape in [(40, 40), (130, 130), (2000, 2000), (500, 20, 20)]),
    _solve(500, 500, columns=500),
    _solve(500, 500, columns=10, dtype="float32"),
    _resize((1, 1080, 1920, 3), (224, 224)),
    _resize((4, 64, 64, 64), (128, 128)),
    _resize((16, 256, 256, 1), (300, 200)),
    _segments(1_000_000, 1, 50_000),
    _segments(200_000, 16, 100_000),
    _cross_entropy(100_000, 10),
    _cross_entropy(256, 50_000),
    _ctc(8, 1000, 500, 150),
    _adam(10_000),
    _lgamma(1_000_000, "float64"),
    _einsum("ij,ij->i", (100_000, 32), (100_000, 32)),
    _einsum("bi,ij,bj->b", (10_000, 50), (50, 50), (10_000, 50)),
    _einsum("bij,bj->bi", (100_000, 3, 3), (100_000, 3)),
    _einsum("abcd,cdef->abef", (20, 30, 24, 24), (24, 24, 30, 20)),
]
